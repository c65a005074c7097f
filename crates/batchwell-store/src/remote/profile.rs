//! AWS profiles, and the credentials of some containers, which `object_store` does not read.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{
    BehaviorVersion, Region,
    ecs::EcsCredentialsProvider,
    meta::region::ProvideRegion,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError},
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use batchwell_column::{Result, bail, error};
use object_store::{CredentialProvider, aws::AwsCredential};
use tokio::sync::Mutex;

use super::settings::variable;

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(super) struct Renewing {
    provider: SharedCredentialsProvider,
    current: Mutex<Credentials>,
}

#[async_trait::async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if current.expiry().is_some_and(|expiry| expiry < SystemTime::now() + MARGIN) {
            let renewed = self.provider.provide_credentials().await;
            *current = renewed.map_err(|cause| object_store::Error::Generic {
                store: "S3",
                source: cause.into(),
            })?;
        }
        let (key_id, secret_key) =
            (current.access_key_id().into(), current.secret_access_key().into());
        Ok(Arc::new(AwsCredential {
            key_id,
            secret_key,
            token: current.session_token().map(String::from),
        }))
    }
}

fn http_client() -> SharedHttpClient {
    let builder = aws_smithy_http_client::Builder::new();
    builder.tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https()
}

impl Renewing {
    async fn start(provider: impl ProvideCredentials + 'static) -> Result<Self, CredentialsError> {
        let current = provider.provide_credentials().await?.into();
        Ok(Self { provider: SharedCredentialsProvider::new(provider), current })
    }
}

/// The credentials that a container's agent gives out.
pub(super) async fn of_container() -> Result<Renewing> {
    let config = ProviderConfig::without_region().with_http_client(http_client());
    let started =
        Renewing::start(EcsCredentialsProvider::builder().configure(&config).build()).await;
    started.map_err(|cause| {
        error!(Permission, "AWS_CONTAINER_CREDENTIALS_FULL_URI gives no credentials ({cause})")
    })
}

pub(super) struct Profile {
    name: String,
    /// Whether the user named it, so that it must exist.
    is_named: bool,
}

impl Profile {
    /// The profile that was given, else that of `AWS_PROFILE`, else the default one.
    pub(super) fn new(given: Option<String>) -> Self {
        let name = given.or_else(|| variable("AWS_PROFILE"));
        Self { is_named: name.is_some(), name: name.unwrap_or_else(|| "default".into()) }
    }

    /// Its region and its endpoint. This reads the files, and asks no service.
    pub(super) async fn place(&self) -> (Option<String>, Option<String>) {
        let files = ProfileFileRegionProvider::builder().profile_name(&self.name).build();
        let region = files.region().await;
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(http_client())
            .profile_name(&self.name)
            .region(region.clone().unwrap_or(Region::new("us-east-1")))
            .no_credentials();
        (
            region.map(|region| region.to_string()),
            loader.load().await.endpoint_url().map(String::from),
        )
    }

    /// Its credentials, or `None` if it only holds settings. The default profile need not exist.
    pub(super) async fn credentials(&self, region: &str) -> Result<Option<Renewing>> {
        let (name, region) = (&self.name, Some(Region::new(region.to_owned())));
        let config = ProviderConfig::without_region().with_http_client(http_client());
        let provider = ProfileFileCredentialsProvider::builder()
            .configure(&config.with_region(region))
            .profile_name(name);
        match Renewing::start(provider.build()).await {
            Ok(credentials) => Ok(Some(credentials)),
            Err(CredentialsError::CredentialsNotLoaded(_))
                if !self.is_named || self.place().await.0.is_some() =>
            {
                Ok(None)
            }
            // Its causes may quote the file, and so a secret.
            Err(cause) => bail!(
                Permission,
                "the AWS profile {name:?} gives no credentials ({cause}); try `aws sts get-caller-identity --profile {name}`"
            ),
        }
    }
}
