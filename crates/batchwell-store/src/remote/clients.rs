//! One process's connections: its runtime, and a client for each bucket.

use std::{collections::HashMap, future::Future, str::FromStr, sync::Arc};

use batchwell_column::{Context, Result, bail, ensure, error};
use futures_util::{FutureExt, future::BoxFuture};
use object_store::{
    ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    client::{HttpClient, HttpConnector, ReqwestConnector},
    gcp::GoogleCloudStorageBuilder,
    http::HttpBuilder,
};
use tokio::{
    runtime::Runtime,
    sync::{Mutex, Semaphore},
};

use super::{
    profile,
    retry::{Failure, Retries},
};
use crate::StorageOptions;

const DEFAULT_MAX_REQUESTS: usize = 128;
const DEFAULT_RETRIES: u32 = 8;
/// What fsspec calls the options that `object_store` has too.
const ALIASES: [(&str, &str); 5] = [
    ("key", "access_key_id"),
    ("secret", "secret_access_key"),
    ("anon", "skip_signature"),
    ("anonymous", "skip_signature"),
    ("region_name", "region"),
];

/// A URL, taken apart.
#[derive(Clone)]
pub(super) struct Address {
    /// The scheme and the bucket; for HTTP, the whole URL.
    pub(super) root: String,
    pub(super) key: String,
    /// The URL without a query, which may hold a signature.
    pub(super) name: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let has_password = bucket
            .rsplit_once('@')
            .is_some_and(|(user, _)| user.contains(':') || !scheme.starts_with("abfs"));
        // A secret key may have a slash, which hides its `@` from the test above.
        let has_key = !scheme.starts_with("http") && bucket.contains(':');
        ensure!(
            !has_password && !has_key,
            Value,
            suggest = ["storage_options"],
            "a URL must not hold a user or a password; use storage_options, or a signed URL"
        );
        let name = url.split(['?', '#']).next().unwrap_or_default().to_owned();
        match scheme {
            "http" | "https" => Ok(Self { root: url.into(), key: String::new(), name }),
            "s3" | "s3a" | "gs" | "az" | "abfs" | "abfss" => {
                Ok(Self { root: format!("{scheme}://{bucket}"), key: key.into(), name: url.into() })
            }
            _ => bail!(
                Value,
                file = name,
                "the scheme is not known; use s3, gs, az, http or https, or a plain path"
            ),
        }
    }

    /// The part of the query that may select the object: everything but a signature and its expiry.
    pub(super) fn choice(&self) -> String {
        let query = self.root.split_once('?').unwrap_or_default().1;
        let signs = |pair: &&str| {
            let name = pair.split('=').next().unwrap_or_default().to_lowercase();
            name.starts_with("x-amz-")
                || name.starts_with("x-goog-")
                || ["signature", "sig", "expires"].contains(&&*name)
        };
        query.split('&').filter(|pair| !signs(pair)).collect::<Vec<_>>().join("&")
    }

    pub(super) fn is_http(&self) -> bool {
        self.root.starts_with("http")
    }

    pub(super) fn key_of(key: &str) -> Result<object_store::path::Path> {
        object_store::path::Path::parse(key)
            .map_err(|cause| error!(Value, "{key:?} cannot be an object's name ({cause})"))
    }
}

/// Gives every URL the same connections.
#[derive(Clone, Debug, Default)]
struct SharedClient(Arc<std::sync::OnceLock<HttpClient>>);

impl HttpConnector for SharedClient {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let made = self
            .0
            .get()
            .cloned()
            .map_or_else(|| ReqwestConnector::default().connect(options), Ok)?;
        Ok(self.0.get_or_init(|| made).clone())
    }
}

struct Shared {
    settings: Vec<(String, String)>,
    profile: Option<String>,
    retries: Retries,
    requests: Semaphore,
    stores: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    http: SharedClient,
}

pub(super) struct Clients {
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
    shared: Arc<Shared>,
}

/// Cancels a request that no one waits for.
struct Running<T>(tokio::task::JoinHandle<T>);

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Clients {
    pub(super) fn new(options: &StorageOptions) -> Result<Self> {
        #[allow(deprecated, reason = "the other provider needs cmake on some systems")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let named = |(name, value): &(String, String)| {
            let name = name.to_lowercase();
            (
                ALIASES
                    .iter()
                    .find(|(alias, _)| *alias == name)
                    .map_or(name.clone(), |(_, own)| (*own).into()),
                value.clone(),
            )
        };
        let mut settings: Vec<(String, String)> = options.settings.iter().map(named).collect();
        let mut own = |name: &str| {
            settings.extract_if(.., |(known, _)| known == name).last().map(|(_, value)| value)
        };
        let mut count = |name| {
            own(name)
                .map(|text| {
                    text.parse::<u16>().map_err(|_| {
                        error!(
                            Value,
                            suggest = ["storage_options"],
                            "{name} in storage_options must be a count"
                        )
                    })
                })
                .transpose()
        };
        let (retries, requests) = (
            count("retries")?.map_or(DEFAULT_RETRIES, u32::from),
            count("max_requests")?.map_or(DEFAULT_MAX_REQUESTS, usize::from),
        );
        let (profile, workers) = (own("profile"), crate::default_threads().div_ceil(4));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(workers)
            .max_blocking_threads(16)
            .thread_name("batchwell-net")
            .enable_all()
            .build()?;
        let (stores, http, retries) =
            (Mutex::default(), SharedClient::default(), Retries::new(retries, &settings));
        let shared = Shared {
            settings,
            profile,
            retries,
            requests: Semaphore::new(requests.max(1)),
            stores,
            http,
        };
        Ok(Self { runtime: Some(runtime), shared: Arc::new(shared) })
    }

    /// Starts `work` on the runtime.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let running = self.runtime.as_ref().map(|runtime| Running(runtime.spawn(work)));
        async move {
            let stopped = || error!(Io, "a request was stopped");
            let mut running = running.ok_or_else(stopped)?;
            (&mut running.0).await.map_err(|_| stopped())?
        }
        .boxed()
    }

    /// Starts a request, which is retried after a transient failure.
    pub(super) fn request<T: Send + 'static, F: Future<Output = Result<T, Failure>> + Send>(
        &self,
        address: &Address,
        attempt: impl Fn(Arc<dyn ObjectStore>) -> F + Send + Sync + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let (shared, address) = (self.shared.clone(), address.clone());
        self.spawn(async move {
            let outcome = async {
                let store = shared.store(&address).await?;
                let _permit = shared.requests.acquire().await;
                shared.retries.run(|| attempt(store.clone())).await
            };
            outcome.await.in_file(|| &address.name)
        })
    }
}

impl Shared {
    /// Parses the settings into a builder's keys. An unknown name is an error, since the builder
    /// would ignore it.
    fn keyed<K: FromStr>(&self) -> Result<Vec<(K, &String)>> {
        Self::parsed(self.settings.iter())
    }

    fn parsed<'a, K: FromStr>(
        settings: impl Iterator<Item = &'a (String, String)>,
    ) -> Result<Vec<(K, &'a String)>> {
        let known = |name: &str| {
            name.parse().map_err(|_| {
                error!(
                    Value,
                    suggest = ["storage_options"],
                    "storage_options has {name:?}, which this kind of store does not take"
                )
            })
        };
        settings.map(|(name, value)| Ok((known(name)?, value))).collect()
    }

    async fn store(&self, address: &Address) -> Result<Arc<dyn ObjectStore>> {
        let (mut stores, root) = (self.stores.lock().await, &address.root);
        if let Some(store) = stores.get(root) {
            return Ok(store.clone());
        }
        // `Retries` does the retrying, since it also retries a response whose body is cut short.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
            Arc::new(store)
        }
        let built = match &root[..2] {
            "s3" => self.s3().await?.with_url(root).with_retry(once).build().map(shared),
            "gs" => self
                .keyed()?
                .into_iter()
                .fold(GoogleCloudStorageBuilder::from_env(), |own, (key, value)| {
                    own.with_config(key, value)
                })
                .with_url(root)
                .with_retry(once)
                .build()
                .map(shared),
            "ht" => {
                let start = HttpBuilder::new()
                    .with_config(ClientConfigKey::AllowHttp, "true")
                    .with_http_connector(self.http.clone());
                // Settings for S3 may be meant for other files of the dataset, or for its index.
                let is_own = |name: &str| {
                    name.parse::<ClientConfigKey>().is_ok() || name.parse::<S3Key>().is_err()
                };
                Self::parsed(self.settings.iter().filter(|(name, _)| is_own(name)))?
                    .into_iter()
                    .fold(start, |own, (key, value)| own.with_config(key, value))
                    .with_url(root)
                    .with_retry(once)
                    .build()
                    .map(shared)
            }
            _ => self
                .keyed::<AzureConfigKey>()?
                .into_iter()
                .fold(MicrosoftAzureBuilder::from_env(), |own, (key, value)| {
                    own.with_config(key, value)
                })
                .with_url(root)
                .with_retry(once)
                .build()
                .map(shared),
        };
        let store = built.map_err(|cause| {
            error!(
                Value,
                suggest = ["storage_options"],
                "{}; check storage_options",
                self.retries.describe(&cause)
            )
        })?;
        Ok(stores.entry(root.clone()).or_insert(store).clone())
    }

    /// The options come first, then the environment, then a profile.
    async fn s3(&self) -> Result<AmazonS3Builder> {
        let given = self.keyed::<S3Key>()?;
        let has = |keys: &[S3Key]| given.iter().any(|(key, _)| keys.contains(key));
        let is_overridden = |key: &S3Key| match key {
            S3Key::AccessKeyId | S3Key::SecretAccessKey | S3Key::Token => {
                has(&[S3Key::AccessKeyId]) || self.profile.is_some()
            }
            S3Key::S3Endpoint => has(&[S3Key::Endpoint]),
            _ => false,
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((
                name.to_str()
                    .filter(|name| name.starts_with("AWS_"))?
                    .to_lowercase()
                    .parse()
                    .ok()?,
                value.into_string().ok()?,
            ))
        });
        let all: Vec<(S3Key, String)> = variables
            .filter(|(key, value)| !is_overridden(key) && !value.is_empty())
            .chain(given.iter().map(|&(key, value)| (key, value.clone())))
            .collect();
        // `object_store` panics on what cannot go into a URL or a header.
        for (key, value) in &all {
            let name = key.as_ref().trim_start_matches("aws_");
            ensure!(
                value.trim() == value && !value.contains(char::is_control),
                Value,
                "the {name} has a line end or a space around it; take that out"
            );
            let host = value.strip_prefix("http://").or(value.strip_prefix("https://"));
            ensure!(
                !matches!(key, S3Key::Endpoint | S3Key::S3Endpoint)
                    || host.is_some_and(|host| !host.is_empty() && !host.contains(['@', ' '])),
                Value,
                "the endpoint must be like https://host:port, with no user or password"
            );
        }
        let mut builder = all
            .into_iter()
            .fold(AmazonS3Builder::new(), |own, (key, value)| own.with_config(key, value));

        let is_anonymous = builder
            .get_config_value(&S3Key::SkipSignature)
            .is_some_and(|flag| ["true", "1", "yes", "on", "y"].contains(&&*flag.to_lowercase()));
        if builder.get_config_value(&S3Key::AccessKeyId).is_none() && !is_anonymous {
            let name = self
                .profile
                .clone()
                .or_else(|| std::env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty()));
            builder = profile::apply(builder, name).await?;
        }
        let is_plain = [S3Key::S3Endpoint, S3Key::Endpoint]
            .iter()
            .find_map(|key| builder.get_config_value(key))
            .is_some_and(|url| url.starts_with("http://"));
        Ok(if is_plain { builder.with_allow_http(true) } else { builder })
    }
}
