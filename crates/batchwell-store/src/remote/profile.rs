//! AWS profiles, which `object_store` does not read.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{
    BehaviorVersion, Region,
    meta::region::ProvideRegion,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use batchwell_column::{Result, bail};
use object_store::{
    CredentialProvider,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential},
};
use tokio::sync::Mutex;

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(Debug)]
struct Renewing {
    provider: ProfileFileCredentialsProvider,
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

/// Adds a profile's credentials, and its region and endpoint where there are none. The default profile need not exist.
pub(super) async fn apply(
    mut builder: AmazonS3Builder,
    name: Option<String>,
) -> Result<AmazonS3Builder> {
    let profile = name.as_deref().unwrap_or("default");
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let config = ProviderConfig::without_region().with_http_client(http.clone());
    let region = match builder.get_config_value(&Key::Region) {
        Some(region) => Region::new(region),
        None => ProfileFileRegionProvider::builder()
            .configure(&config)
            .profile_name(profile)
            .build()
            .region()
            .await
            .unwrap_or(Region::new("us-east-1")),
    };
    let config = config.with_region(Some(region.clone()));
    let provider =
        ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile).build();
    builder = match provider.provide_credentials().await {
        Ok(current) => {
            builder.with_credentials(Arc::new(Renewing { provider, current: current.into() }))
        }
        Err(CredentialsError::CredentialsNotLoaded(_)) if name.is_none() => builder,
        // Its causes may quote the file, and so a secret.
        Err(cause) => bail!(
            Permission,
            "the AWS profile {profile:?} gives no credentials ({cause}); try `aws sts get-caller-identity --profile {profile}`"
        ),
    };
    if [Key::Endpoint, Key::S3Endpoint].iter().all(|key| builder.get_config_value(key).is_none()) {
        // With the region and the credentials given, this reads the files and asks no service.
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(http)
            .profile_name(profile)
            .region(region.clone())
            .no_credentials();
        builder = loader
            .load()
            .await
            .endpoint_url()
            .into_iter()
            .fold(builder, AmazonS3Builder::with_endpoint);
    }
    Ok(builder.with_region(region.to_string()))
}
