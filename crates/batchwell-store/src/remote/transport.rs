//! Sits between `object_store` and the network. It mends answers that HTTP allows and the library
//! refuses, remembers redirects, and reports the headers that the library leaves out of its errors.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::{Duration, SystemTime},
};

use batchwell_column::{Context, Result, ensure, error};
use http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use object_store::{
    Certificate, ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
        ReqwestConnector,
    },
};
use tower_http::follow_redirect::RequestUri;

/// What the last refusal said in its headers.
#[derive(Default)]
pub(super) struct Hints {
    /// How long the server wants to be left alone.
    pub(super) retry_after: Option<Duration>,
    /// The region that an S3 bucket is in.
    pub(super) region: Option<String>,
}

tokio::task_local! {
    static HINTS: RefCell<Hints>;
}

/// Runs `request`, and returns the hints of its answers too.
pub(super) async fn with_hints<T>(request: impl Future<Output = T>) -> (T, Hints) {
    HINTS.scope(RefCell::default(), async { (request.await, HINTS.with(RefCell::take)) }).await
}

/// Makes the connections of a store.
#[derive(Clone, Debug, Default)]
pub(super) struct Connector {
    trusted: Vec<Certificate>,
    /// For plain URLs, which all share one client.
    shared: Option<Arc<OnceLock<HttpClient>>>,
}

impl Connector {
    /// A connector that trusts the certificates in `ca_bundle` beside the system's.
    pub(super) fn new(ca_bundle: Option<&Path>) -> Result<Self> {
        let Some(file) = ca_bundle else { return Ok(Self::default()) };
        let read = || {
            let trusted = Certificate::from_pem_bundle(&std::fs::read(file)?)
                .map_err(|cause| error!(Value, "{cause}"))?;
            ensure!(!trusted.is_empty(), Value, "it holds no certificate in the PEM format");
            Ok(Self { trusted, shared: None })
        };
        // A missing bundle must not pass for a missing object.
        let named = read().at(|| format!("the certificates in {}", file.display()));
        named.map_err(|failure| error!(Value, "{failure}"))
    }

    /// The same connector for plain URLs, whose redirects it remembers.
    pub(super) fn for_urls(self, shared: &Arc<OnceLock<HttpClient>>) -> Self {
        Self { shared: Some(shared.clone()), ..self }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        if let Some(known) = self.shared.as_ref().and_then(|shared| shared.get()) {
            return Ok(known.clone());
        }
        let trusted = self.trusted.iter().cloned();
        let options = trusted.fold(options.clone(), ClientOptions::with_root_certificate);
        let made = HttpClient::new(Transport {
            network: ReqwestConnector::default().connect(&options)?,
            redirects: self.shared.as_ref().map(|_| Mutex::default()),
        });
        Ok(self.shared.as_ref().map_or(made.clone(), |shared| shared.get_or_init(|| made).clone()))
    }
}

#[derive(Debug)]
struct Transport {
    network: HttpClient,
    /// Where each URL last led.
    redirects: Option<Mutex<HashMap<Uri, Uri>>>,
}

impl Transport {
    fn redirects(&self) -> Option<MutexGuard<'_, HashMap<Uri, Uri>>> {
        Some(self.redirects.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Asks where the URL last led, until that place refuses, as a signed URL does once it expires.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let url = request.uri().clone();
        let known = self.redirects().and_then(|all| all.get(&url).cloned());
        if let Some(target) = known {
            let mut direct = request.clone();
            *direct.uri_mut() = target;
            let is_final = |answer: &HttpResponse| {
                let status = answer.status();
                status.is_success()
                    || status == StatusCode::TOO_MANY_REQUESTS
                    || answer.headers().contains_key(header::RETRY_AFTER)
            };
            match self.network.execute(direct).await {
                Ok(answer) if is_final(&answer) => return Ok(answer),
                _ => drop(self.redirects().and_then(|mut all| all.remove(&url))),
            }
        }
        let answer = self.network.execute(request).await?;
        if let Some(RequestUri(target)) = answer.extensions().get()
            && *target != url
            && answer.status().is_success()
            && let Some(mut all) = self.redirects()
        {
            all.insert(url, target.clone());
        }
        Ok(answer)
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let range = request.headers().get(header::RANGE).cloned();
        let mut answer = self.send(request).await?;
        if answer.status().is_success() {
            drop_foreign_headers(&mut answer);
            range.iter().for_each(|range| mark_whole_range(range, &mut answer));
        } else {
            let _outside_a_request = HINTS.try_with(|hints| hints.replace(hints_of(&answer)));
        }
        Ok(answer)
    }
}

fn text_of(answer: &HttpResponse, name: impl header::AsHeaderName) -> Option<&str> {
    Some(answer.headers().get(name)?.to_str().ok()?.trim())
}

fn hints_of(answer: &HttpResponse) -> Hints {
    let wait = |text: &str| {
        let date = || {
            SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?)
                .duration_since(SystemTime::now())
                .ok()
        };
        text.parse().ok().map(Duration::from_secs).or_else(date)
    };
    let is_name = |region: &&str| {
        !region.is_empty()
            && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_misdirected = [301, 307, 400].contains(&answer.status().as_u16());
    Hints {
        retry_after: text_of(answer, header::RETRY_AFTER).and_then(wait),
        region: text_of(answer, "x-amz-bucket-region")
            .filter(is_name)
            .filter(|_| is_misdirected)
            .map(String::from),
    }
}

/// The library refuses a header that is not ASCII, such as a file's name with an accent.
fn drop_foreign_headers(answer: &mut HttpResponse) {
    let foreign = answer.headers().iter().filter(|(_, value)| value.to_str().is_err());
    let names: Vec<HeaderName> = foreign.map(|(name, _)| name.clone()).collect();
    names.into_iter().for_each(|name| drop(answer.headers_mut().remove(name)));
}

/// A server may answer with the whole file where the range covers it, or where the file is empty.
fn mark_whole_range(range: &HeaderValue, answer: &mut HttpResponse) {
    let size = text_of(answer, header::CONTENT_LENGTH).and_then(|text| text.parse::<u64>().ok());
    match size.filter(|_| answer.status() == StatusCode::OK) {
        Some(0) => *answer.status_mut() = StatusCode::RANGE_NOT_SATISFIABLE,
        Some(size) if *range == format!("bytes=0-{}", size - 1) => {
            *answer.status_mut() = StatusCode::PARTIAL_CONTENT;
            let whole = HeaderValue::try_from(format!("bytes 0-{}/{size}", size - 1));
            answer.headers_mut().extend(whole.map(|whole| (header::CONTENT_RANGE, whole)));
        }
        _ => {}
    }
}
