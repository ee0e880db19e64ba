//! A small blocking Kubernetes client. An empty namespace means none, or all.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts};

use super::{Kind, Watch};
use crate::host::{client_trusting, lock};

/// The field manager of the rig's writes, which stand for a person's.
pub const EDITOR: &str = "kubectl-edit";

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{request} is answered with {code}: {message}")]
    Refused { request: String, code: u16, message: String },
    #[error("{request} gets no answer: {cause}")]
    Unanswered { request: String, cause: String },
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unanswered { .. } => None,
        }
    }
}

/// A method whose name does not begin with `try_` panics on an error.
#[derive(Clone)]
pub struct Api {
    http: ureq::Agent,
    server: String,
    token: String,
    /// For each `apiVersion` and `kind`: the plural, and whether it is namespaced.
    resources: Arc<Mutex<HashMap<String, (String, bool)>>>,
}

impl Api {
    pub fn new(server: &str, ca: &str, token: &str) -> Self {
        let ca = Certificate::from_pem(ca.as_bytes()).expect("the authority is PEM");
        let config = client_trusting(RootCerts::new_with_certs(&[ca]))
            .http_status_as_error(false)
            .proxy(None)
            .max_idle_connections(32)
            .max_idle_connections_per_host(32)
            .timeout_connect(Some(Duration::from_secs(30)));
        let http = config.build().new_agent();
        Self { http, server: server.into(), token: token.into(), resources: Arc::default() }
    }

    /// The same server, as another user.
    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// `None` if the object, or its kind, does not exist.
    #[track_caller]
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
        must(absent_as_none(self.try_get(kind, namespace, name)))
    }

    pub fn try_get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Value, ApiError> {
        self.try_request("GET", &self.try_path(kind, namespace, name)?, None)
    }

    /// `labels` is a label selector, or empty.
    #[track_caller]
    pub fn list(&self, kind: Kind, namespace: &str, labels: &str) -> Vec<Value> {
        must(absent_as_none(self.try_list(kind, namespace, labels))).unwrap_or_default()
    }

    pub fn try_list(&self, kind: Kind, namespace: &str, labels: &str) -> Result<Vec<Value>, ApiError> {
        let path = format!("{}?labelSelector={}", self.try_path(kind, namespace, "")?, escaped(labels));
        match self.try_request("GET", &path, None)?["items"].take() {
            Value::Array(items) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// The object's own namespace, if it names one, wins over `namespace`.
    #[track_caller]
    pub fn create(&self, namespace: &str, object: &Value) -> Value {
        must(self.try_create(namespace, object))
    }

    pub fn try_create(&self, namespace: &str, object: &Value) -> Result<Value, ApiError> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let path = self.try_path(Kind::of(object), namespace, "")?;
        self.try_request("POST", &format!("{path}?fieldManager={EDITOR}"), Some(("application/json", object)))
    }

    /// Creates it unless it exists.
    #[track_caller]
    pub fn ensure(&self, namespace: &str, object: &Value) {
        let result = self.try_create(namespace, object);
        if result.as_ref().err().and_then(ApiError::code) != Some(409) {
            must(result);
        }
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, manager: &str, namespace: &str, object: &Value) -> Value {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let path = self.path(Kind::of(object), namespace, object["metadata"]["name"].as_str().unwrap_or_default());
        let body = Some(("application/apply-patch+yaml", object));
        must(self.try_request("PATCH", &format!("{path}?force=true&fieldManager={}", escaped(manager)), body))
    }

    /// A list is a JSON patch, and a map a merge patch. `name` may end in a subresource, as in `web/status`.
    #[track_caller]
    pub fn patch(&self, kind: Kind, namespace: &str, name: &str, patch: &Value) -> Value {
        self.patch_as(EDITOR, kind, namespace, name, patch)
    }

    #[track_caller]
    pub fn patch_as(&self, manager: &str, kind: Kind, namespace: &str, name: &str, patch: &Value) -> Value {
        must(self.try_patch_as(manager, kind, namespace, name, patch))
    }

    pub fn try_patch_as(
        &self,
        manager: &str,
        kind: Kind,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value, ApiError> {
        let style = if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        let uri = format!("{}?fieldManager={}", self.try_path(kind, namespace, name)?, escaped(manager));
        self.try_request("PATCH", &uri, Some((style, patch)))
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, namespace: &str, name: &str) {
        must(self.try_delete(kind, namespace, name));
    }

    pub fn try_delete(&self, kind: Kind, namespace: &str, name: &str) -> Result<Value, ApiError> {
        let body = json!({"propagationPolicy": "Background"});
        self.try_request("DELETE", &self.try_path(kind, namespace, name)?, Some(("application/json", &body)))
    }

    /// Reports each object that exists as added, then every change.
    #[track_caller]
    pub fn watch(&self, kind: Kind, namespace: &str, labels: &str) -> Watch {
        must(self.try_watch(kind, namespace, labels))
    }

    pub fn try_watch(&self, kind: Kind, namespace: &str, labels: &str) -> Result<Watch, ApiError> {
        let path = self.try_path(kind, namespace, "")?;
        let path = format!("{path}?watch=true&timeoutSeconds=86400&labelSelector={}", escaped(labels));
        let (first, api) = (self.send("GET", &path, None, None)?, self.clone());
        Ok(Watch::follow(first, move |version| {
            api.send("GET", &format!("{path}&resourceVersion={version}"), None, None).ok()
        }))
    }

    /// Any request, with an optional content type and body. An answer that is not JSON comes as a string.
    pub fn try_request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Value, ApiError> {
        let mut answer = Vec::new();
        self.send(method, path, body, Some(Duration::from_secs(90)))?
            .read_to_end(&mut answer)
            .map_err(|error| ApiError::Unanswered { request: format!("{method} {path}"), cause: error.to_string() })?;
        Ok(serde_json::from_slice(&answer).unwrap_or_else(|_| String::from_utf8_lossy(&answer).into()))
    }

    #[track_caller]
    pub fn path(&self, kind: Kind, namespace: &str, name: &str) -> String {
        must(self.try_path(kind, namespace, name))
    }

    fn try_path(&self, Kind(version, kind): Kind, namespace: &str, name: &str) -> Result<String, ApiError> {
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let known = || lock(&self.resources).get(&format!("{version} {kind}")).cloned();
        if known().is_none() {
            let served = self.try_request("GET", &root, None)?;
            lock(&self.resources).extend(served["resources"].as_array().into_iter().flatten().filter_map(|resource| {
                let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
                let key = format!("{version} {}", resource["kind"].as_str()?);
                Some((key, (plural.to_owned(), resource["namespaced"] == true)))
            }));
        }
        let (plural, namespaced) = known().ok_or_else(|| ApiError::Refused {
            request: format!("GET {root}"),
            code: 404,
            message: format!("{kind} is not served"),
        })?;
        let scope =
            if namespaced && !namespace.is_empty() { format!("/namespaces/{namespace}") } else { String::new() };
        Ok(format!("{root}{scope}/{plural}/{name}").trim_end_matches('/').to_owned())
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
        limit: Option<Duration>,
    ) -> Result<impl Read + Send + use<>, ApiError> {
        let line = || format!("{method} {path}");
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", body.map_or("application/json", |(style, _)| style))
            .body(body.map(|(_, body)| body.to_string()).unwrap_or_default())
            .map_err(|error| ApiError::Unanswered { request: line(), cause: error.to_string() })?;
        let response = (self.http.run(self.http.configure_request(request).timeout_global(limit).build()))
            .map_err(|error| ApiError::Unanswered { request: line(), cause: error.to_string() })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body().into_reader());
        }
        let message = response.into_body().read_to_string().unwrap_or_default();
        Err(ApiError::Refused { request: line(), code: status.as_u16(), message })
    }
}

#[track_caller]
fn must<T>(result: Result<T, ApiError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

fn absent_as_none<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError::Refused { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn escaped(text: &str) -> String {
    let escape = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    text.bytes().map(escape).collect()
}
