//! Requests to one API server, on objects of any kind.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use governor::{Quota, RateLimiter};
use http::{Method, Request, header};
use kube::core::WatchEvent;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::answer::{self, Page, items};
use super::error::{ApiError, causes};
use super::kubeconfig::{ConfigError, Target};
use super::resource::{Kind, Url};
use super::transport::Transport;
use crate::api::object::Object;

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1,application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// An API server allows 100 streams on a connection, and a watch keeps its stream.
const WATCHES_PER_CONNECTION: usize = 32;

struct Shared {
    transport: Transport,
    requests: kube::Client,
    /// The first is `requests`. The count of each tells how many watches use it.
    lanes: Mutex<Vec<Arc<kube::Client>>>,
}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// The user to act as, in place of the agent.
    impersonated: Option<Arc<str>>,
    compresses: bool,
}

impl Client {
    /// `cluster` labels the metrics. Bursts may reach twice `per_second`.
    pub fn new(target: Target, cluster: &'static str, per_second: NonZeroU32) -> Result<Self, ConfigError> {
        let quota = Quota::per_second(per_second).allow_burst(per_second.saturating_add(per_second.get()));
        let limiter = Arc::new(RateLimiter::direct(quota));
        let transport = Transport { config: target.config, proxy_roots: target.proxy_roots, cluster, limiter };
        let requests = transport.connect().map_err(|error| ConfigError::Connect(causes(error.as_ref())))?;
        let lanes = Mutex::new(vec![Arc::new(requests.clone())]);
        Ok(Self { shared: Arc::new(Shared { transport, requests, lanes }), impersonated: None, compresses: false })
    }

    /// Asks for large answers to be compressed. That costs both sides time, so it is only for a thin link.
    pub fn compressing(self) -> Self {
        Self { compresses: true, ..self }
    }

    pub fn config(&self) -> &kube::Config {
        &self.shared.transport.config
    }

    pub fn impersonating(&self, user: Option<&str>) -> Self {
        Self { impersonated: user.map(Arc::from), ..self.clone() }
    }

    pub fn impersonated(&self) -> Option<&str> {
        self.impersonated.as_deref()
    }

    /// A connection with room for one more watch. Keep it for as long as the watch runs.
    pub(super) fn watch_lane(&self) -> Result<Arc<kube::Client>, ApiError> {
        let mut lanes = self.shared.lanes.lock();
        if let Some(lane) = lanes.iter().find(|lane| Arc::strong_count(lane) <= WATCHES_PER_CONNECTION) {
            return Ok(lane.clone());
        }
        let lane =
            Arc::new(self.shared.transport.connect().map_err(|error| ApiError::Unreachable(causes(error.as_ref())))?);
        lanes.push(lane.clone());
        Ok(lane)
    }

    pub async fn get(&self, url: &Url) -> Result<Value, ApiError> {
        self.send(Method::GET, url, JSON, None).await
    }

    /// `None` on a 404, which is not proof enough to delete something for.
    pub async fn find(&self, url: &Url) -> Result<Option<Value>, ApiError> {
        optional(self.get(url).await)
    }

    pub async fn find_metadata(&self, url: &Url) -> Result<Option<Value>, ApiError> {
        optional(self.send(Method::GET, url, METADATA, None).await)
    }

    /// The objects at `url`, a page at a time.
    pub fn list<'a>(&'a self, kind: &'a Kind, url: Url) -> impl Stream<Item = Result<Value, ApiError>> + 'a {
        items(self.pages(url), kind)
    }

    pub fn list_metadata<'a>(&'a self, kind: &'a Kind, url: Url) -> impl Stream<Item = Result<Value, ApiError>> + 'a {
        items(self.pages_as(url, METADATA_LIST), kind)
    }

    /// One answer to a list request.
    pub async fn page(&self, url: &Url) -> Result<Page, ApiError> {
        self.get(url).await.and_then(Page::of)
    }

    pub fn pages(&self, url: Url) -> impl Stream<Item = Result<Page, ApiError>> {
        self.pages_as(url, JSON)
    }

    fn pages_as(&self, url: Url, accept: &'static str) -> impl Stream<Item = Result<Page, ApiError>> {
        let url = url.query("limit", "100");
        futures::stream::try_unfold(Some(url.clone()), move |next| {
            let url = url.clone();
            async move {
                let Some(next) = next else { return Ok(None) };
                let page = Page::of(self.send(Method::GET, &next, accept, None).await?)?;
                let next = (!page.next.is_empty()).then(|| url.query("continue", &page.next));
                Ok(Some((page, next)))
            }
        })
    }

    pub async fn create(&self, url: &Url, object: &Value) -> Result<Value, ApiError> {
        self.send(Method::POST, url, JSON, Some((JSON, object))).await
    }

    pub async fn replace(&self, url: &Url, object: &Value) -> Result<Value, ApiError> {
        self.send(Method::PUT, url, JSON, Some((JSON, object))).await
    }

    pub async fn merge(&self, url: &Url, patch: &Value) -> Result<Value, ApiError> {
        self.send(Method::PATCH, url, JSON, Some((MERGE_PATCH, patch))).await
    }

    /// A list is a JSON patch, and a map a merge patch. The answer is a bare table row, which spares a thin link.
    ///
    /// Returns the new resource version.
    pub async fn patch_quietly(&self, url: Url, patch: &Value) -> Result<String, ApiError> {
        let style = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        // The server reads the option `NoHeaders` under its JSON tag, `-`. One that stops doing so only sends more.
        let url = url.query("includeObject", "None").query("-", "true");
        let row = self.send(Method::PATCH, &url, TABLE, Some((style, patch))).await?;
        Ok(row.resource_version().into())
    }

    /// One watch whose events are bare table rows. The server ends it after `duration`.
    pub async fn watch_rows(
        &self,
        url: Url,
        from: &str,
        duration: Duration,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Value>, ApiError>> + use<>, ApiError> {
        let url = url.query("watch", "true").query("allowWatchBookmarks", "true").query("includeObject", "None");
        let url = url.query("resourceVersion", from).query("timeoutSeconds", &duration.as_secs().to_string());
        let request = Request::get(url.as_str())
            .header(header::ACCEPT, TABLE)
            .body(Vec::new())
            .map_err(|error| bad_request(&error))?;
        Ok(self.shared.requests.request_events(request).await?.map(|event| event.map_err(ApiError::from)))
    }

    /// A forced server-side apply.
    pub async fn apply(&self, url: Url, object: &Value) -> Result<Value, ApiError> {
        self.send(Method::PATCH, &url.query("force", "true"), JSON, Some(("application/apply-patch+yaml", object)))
            .await
    }

    /// Deletes `seen`, unless it has been changed or replaced since. One that is gone already is no error.
    pub async fn delete(&self, url: &Url, seen: &Value, propagation: &str, dry_run: bool) -> Result<(), ApiError> {
        let options = json!({
            "propagationPolicy": propagation,
            "preconditions": {"uid": seen.uid(), "resourceVersion": seen.resource_version()},
            "dryRun": dry_run.then_some(["All"]),
        });
        optional(self.send(Method::DELETE, url, JSON, Some((JSON, &options))).await).map(drop)
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, ApiError> {
        let mut request = Request::builder().method(&method).uri(url.as_str()).header(header::ACCEPT, accept);
        if let Some(user) = self.impersonated() {
            request = request.header("Impersonate-User", user);
        }
        if self.compresses {
            request = request.header(header::ACCEPT_ENCODING, "gzip");
        }
        if let Some((content_type, _)) = body {
            request = request.header(header::CONTENT_TYPE, content_type);
        }
        let bytes = body.map(|(_, body)| body.to_string().into_bytes()).unwrap_or_default();
        let sent = bytes.len();
        let request = request.body(bytes.into()).map_err(|error| bad_request(&error))?;
        let (head, body) = self.shared.requests.send(request).await?.into_parts();
        let bytes = answer::receive(body).await?;
        let (cluster, code) = (self.shared.transport.cluster, head.status.as_u16());
        tracing::debug!(cluster, %method, url = url.as_str(), code, sent, received = bytes.len(), "request");
        answer::decode(&head, bytes).await
    }
}

fn bad_request(error: &http::Error) -> ApiError {
    ApiError::Unreachable(format!("bad request: {error}"))
}

fn optional(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(error) if error.code() == 404 => Ok(None),
        answer => answer.map(Some),
    }
}
