//! One process's connections: its runtime, and a client for each bucket.

use std::{
    collections::HashMap,
    future::Future,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use batchwell_column::{Context, Result, error};
use futures_util::{FutureExt, future::BoxFuture};
use object_store::{
    ClientConfigKey, ObjectStore, RetryConfig, aws::AmazonS3ConfigKey, azure::AzureConfigKey,
    client::HttpClient, gcp::GoogleConfigKey, http::HttpBuilder, list::PaginatedListStore,
};
use tokio::{
    runtime::Runtime,
    sync::{Mutex, Semaphore},
};

use super::{
    address::Address,
    azure, google,
    retry::{Failure, Retries},
    s3,
    settings::{Settings, variable},
    transport::{Connector, with_hints},
};
use crate::StorageOptions;

/// The client of one bucket, or of one URL.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) objects: Arc<dyn ObjectStore>,
    /// `None` for HTTP, which has no listings.
    pub(super) listings: Option<Arc<dyn PaginatedListStore>>,
    /// For S3, the region that it signs for.
    region: Option<String>,
}

impl Client {
    fn of_bucket(store: impl ObjectStore + PaginatedListStore) -> Self {
        let store = Arc::new(store);
        Self { objects: store.clone(), listings: Some(store), region: None }
    }
}

struct Shared {
    settings: Settings,
    retries: Retries,
    requests: Semaphore,
    clients: Mutex<HashMap<String, Client>>,
    http: Arc<OnceLock<HttpClient>>,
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
        let (settings, workers) = (Settings::new(options)?, crate::default_threads().div_ceil(4));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(workers)
            .max_blocking_threads(16)
            .thread_name("batchwell-net")
            .enable_all()
            .build()?;
        let shared = Shared {
            retries: Retries::new(settings.retries, &settings.named.0),
            requests: Semaphore::new(settings.max_requests),
            clients: Mutex::default(),
            http: Arc::default(),
            settings,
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
        work: impl Fn(Client) -> F + Send + Sync + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let (shared, address) = (self.shared.clone(), address.clone());
        self.spawn(async move {
            let _permit = shared.requests.acquire().await;
            shared.retries.run(|| shared.attempt(&address, &work)).await.in_file(|| &address.name)
        })
    }
}

impl Shared {
    /// Tries `work` once, and again if S3 says that the bucket is in another region. A failure comes
    /// with the wait that the server asks for.
    async fn attempt<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        address: &Address,
        work: &impl Fn(Client) -> F,
    ) -> Result<T, (Failure, Option<Duration>)> {
        let mut region = None;
        loop {
            let client = self.client(address, region.as_deref()).await;
            let client = client.map_err(|failure| (Failure::Lasting(failure), None))?;
            let signed_for = client.region.clone();
            let (outcome, hints) = with_hints(work(client)).await;
            let has_moved =
                signed_for.is_some() && hints.region.is_some() && hints.region != signed_for;
            if outcome.is_ok() || !has_moved || region.is_some() {
                return outcome.map_err(|failure| (failure, hints.retry_after));
            }
            region = hints.region;
        }
    }

    /// The client for `address`. Naming a `region` moves it there for good.
    async fn client(&self, address: &Address, region: Option<&str>) -> Result<Client> {
        let mut clients = self.clients.lock().await;
        let fits = |known: &&Client| region.is_none() || known.region.as_deref() == region;
        if let Some(known) = clients.get(&address.root).filter(fits) {
            return Ok(known.clone());
        }
        let made = self.build(&address.root, region).await?.map_err(|cause| {
            let told = self.retries.describe(&cause);
            error!(Value, suggest = ["storage_options"], "{told}; check storage_options")
        })?;
        clients.insert(address.root.clone(), made.clone());
        Ok(made)
    }

    async fn build(
        &self,
        root: &str,
        region: Option<&str>,
    ) -> Result<object_store::Result<Client>> {
        let (settings, (scheme, bucket)) =
            (&self.settings, root.split_once("://").unwrap_or_default());
        // `Retries` does the retrying, since it also retries a response whose body is cut short.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let of_amazon = variable("AWS_CA_BUNDLE").filter(|_| scheme.starts_with("s3"));
        let ca_bundle = settings.ca_bundle.clone().or(of_amazon.map(PathBuf::from));
        let connector = Connector::new(ca_bundle.as_deref())?;
        Ok(match scheme {
            "s3" | "s3a" => {
                let builder = s3::builder(settings, bucket).await?;
                let builder =
                    region.into_iter().fold(builder, |own, region| own.with_region(region));
                let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
                let builder =
                    builder.with_url(root).with_retry(once).with_http_connector(connector);
                builder.build().map(|store| Client { region, ..Client::of_bucket(store) })
            }
            "gs" => {
                let builder = google::builder(settings)?.with_url(root).with_retry(once);
                builder.with_http_connector(connector).build().map(Client::of_bucket)
            }
            "http" | "https" => {
                let mut builder =
                    HttpBuilder::new().with_config(ClientConfigKey::AllowHttp, "true");
                let mut named = settings.named.clone();
                named.0.retain(|(name, _)| !is_for_buckets(name));
                for (key, value) in named.keyed()? {
                    builder = builder.with_config(key, value);
                }
                let builder = builder.with_http_connector(connector.for_urls(&self.http));
                let store = builder.with_url(root).with_retry(once).build();
                store.map(|store| Client { objects: Arc::new(store), listings: None, region: None })
            }
            _ => {
                let builder = azure::builder(settings)?.with_url(root).with_retry(once);
                builder.with_http_connector(connector).build().map(Client::of_bucket)
            }
        })
    }
}

/// Such a setting may be meant for other files of the dataset, or for its index.
fn is_for_buckets(name: &str) -> bool {
    name.parse::<ClientConfigKey>().is_err()
        && (name.parse::<AmazonS3ConfigKey>().is_ok()
            || name.parse::<GoogleConfigKey>().is_ok()
            || name.parse::<AzureConfigKey>().is_ok()
            || ["addressing_style", "signature_version", "connection_string"].contains(&name))
}
