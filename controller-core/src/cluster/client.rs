//! Requests to one API server, on objects of any kind.
//!
//! kube's `Api` is not used here: it cannot impersonate per request, its `DynamicObject` drops or refuses metadata that
//! a bundle may hold, and it logs an answer that it cannot decode, Secrets included.

use crate::helm::run::HelmAccess;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::num::NonZeroU32;
use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use http::{Method, Request, header};
use kube::core::ObjectList;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::answer::typed;
use super::kubeconfig::{ConfigError, Target};
use super::resource::{Kind, Url};
use super::transport::Transport;
use crate::api::error::{ApiError, causes};
use crate::api::object::Object;
use crate::api::yaml;
use crate::compute;
use crate::lifecycle::gate::Deletion;

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
/// An API server allows 100 streams on a connection, and a watch keeps its stream.
const WATCHES_PER_CONNECTION: usize = 32;

struct Shared {
    transport: Arc<Transport>,
    requests: kube::Client,
    /// The first is `requests`. The count of each tells how many watches use it.
    lanes: Mutex<Vec<Arc<kube::Client>>>,
}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// The user to act as, in place of the agent.
    impersonated: Option<Arc<str>>,
}

impl Client {
    /// `cluster` labels the metrics. Bursts may reach twice `per_second`.
    pub fn new(target: Target, cluster: &'static str, per_second: NonZeroU32) -> Result<Self, ConfigError> {
        Self::over(Arc::new(Transport::new(target, cluster, per_second)))
    }

    /// The same server and rate limit over a connection of its own, on the runtime that is current.
    pub fn with_own_connection(&self) -> Result<Self, ConfigError> {
        Self::over(self.shared.transport.clone())
    }

    fn over(transport: Arc<Transport>) -> Result<Self, ConfigError> {
        let requests = transport.connect().map_err(|error| ConfigError::Connect(causes(error.as_ref())))?;
        let lanes = Mutex::new(vec![Arc::new(requests.clone())]);
        Ok(Self { shared: Arc::new(Shared { transport, requests, lanes }), impersonated: None })
    }

    pub fn config(&self) -> &kube::Config {
        &self.shared.transport.target.config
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

    /// For a large answer, of which `T` keeps a part.
    pub async fn get_as<T: DeserializeOwned>(&self, url: &Url) -> Result<T, ApiError> {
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
        self.list_as(kind, url.query("limit", "100"), JSON)
    }

    /// For objects that may each be as large as etcd allows.
    pub fn list_large<'a>(&'a self, kind: &'a Kind, url: Url) -> impl Stream<Item = Result<Value, ApiError>> + 'a {
        self.list_as(kind, url.query("limit", "16"), JSON)
    }

    pub fn list_metadata<'a>(&'a self, kind: &'a Kind, url: Url) -> impl Stream<Item = Result<Value, ApiError>> + 'a {
        self.list_as(kind, url.query("limit", "100"), METADATA_LIST)
    }

    /// kube follows `continue` only inside its watcher.
    fn list_as<'a>(&'a self, kind: &'a Kind, url: Url, accept: &'a str) -> impl Stream<Item = Result<Value, ApiError>> {
        let pages = stream::try_unfold(Some(url.clone()), move |next| {
            let url = url.clone();
            async move {
                let Some(next) = next else { return Ok::<_, ApiError>(None) };
                let page: ObjectList<Value> = self.send(Method::GET, &next, accept, None).await?;
                let token = page.metadata.continue_.filter(|token| !token.is_empty());
                let items = stream::iter(page.items.into_iter().map(Ok));
                Ok(Some((items, token.map(|token| url.query("continue", &token)))))
            }
        });
        pages.try_flatten().map_ok(|item| typed(item, &kind.api_version, &kind.name))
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

    /// A list is a JSON patch, and a map a merge patch. Only metadata comes back; returns the new resource version.
    pub async fn patch_quietly(&self, url: Url, patch: &Value) -> Result<String, ApiError> {
        let style = if patch.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        let written: Value = self.send(Method::PATCH, &url, METADATA, Some((style, patch))).await?;
        Ok(written.resource_version().into())
    }

    /// A forced server-side apply.
    pub async fn apply(&self, url: Url, object: &Value) -> Result<Value, ApiError> {
        self.send(Method::PATCH, &url.query("force", "true"), JSON, Some((APPLY_PATCH, object))).await
    }

    /// Deletes the object as the gate saw it, unless it has changed since. One that is gone already is no error.
    pub async fn delete(&self, kind: &Kind, deletion: &Deletion, dry_run: bool) -> Result<(), ApiError> {
        let (Some(seen), key) = (&deletion.live, &deletion.key) else { return Ok(()) };
        let options = json!({
            "propagationPolicy": if deletion.leaves_dependents() { "Orphan" } else { "Background" },
            "preconditions": {"uid": seen.uid(), "resourceVersion": seen.resource_version()},
            "dryRun": dry_run.then_some(["All"]),
        });
        optional(self.send(Method::DELETE, &kind.one(&key.namespace, &key.name), JSON, Some((JSON, &options))).await)
            .map(drop)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<T, ApiError> {
        let mut request = Request::builder().method(method).uri(url.as_str()).header(header::ACCEPT, accept);
        if let Some(user) = self.impersonated() {
            request = request.header("Impersonate-User", user);
        }
        let encode = |style, body: &Value| match style {
            // YAML refuses or folds some characters that JSON leaves as they are.
            APPLY_PATCH => yaml::one_line_of(body),
            _ => body.to_string(),
        };
        let request = match body {
            Some((style, body)) => request.header(header::CONTENT_TYPE, style).body(encode(style, body).into()),
            None => request.body(Vec::new()),
        };
        let text = self.shared.requests.request_text(request.map_err(kube::Error::HttpError)?).await?;
        compute::weigh(text.len()).await;
        serde_json::from_str(&text).map_err(|error| ApiError::unreadable(&error))
    }
}

fn optional(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(error) if error.is_absent() => Ok(None),
        answer => answer.map(Some),
    }
}

impl Client {
    /// This client's identity for a child process.
    ///
    /// Always a file: in a pod, client-go would ignore a flag that asks it to impersonate.
    pub fn helm_access(&self) -> HelmAccess {
        let config = self.config();
        let pem = |der: &Vec<u8>| {
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der))
        };
        let roots =
            config.root_cert.as_ref().filter(|_| config.root_cert_file.is_none() && !config.accept_invalid_certs);
        let cluster = json!({
            "server": config.cluster_url.to_string().trim_end_matches('/'),
            "certificate-authority": config.root_cert_file,
            "certificate-authority-data": roots.map(|roots| BASE64_STANDARD.encode(roots.iter().map(pem).collect::<String>())),
            "insecure-skip-tls-verify": config.accept_invalid_certs,
            "tls-server-name": config.tls_server_name,
            "proxy-url": config.proxy_url.as_ref().map(ToString::to_string),
            "disable-compression": true,
        });
        let mut user = config.auth_info.clone();
        if let Some(name) = self.impersonated() {
            (user.impersonate, user.impersonate_groups) = (Some(name.into()), None);
        }
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        let inherited = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        HelmAccess { kubeconfig: kubeconfig.to_string(), no_proxy: format!("{host},{inherited}") }
    }
}
