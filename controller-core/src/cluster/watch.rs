//! A watch that keeps going: with deadlines, a back-off that grows, and objects that are decoded only on demand.

use std::borrow::Cow;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, watcher};
use kube::{Api, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::answer::typed;
use super::client::Client;
use super::resource::Kind;
use crate::api::error::{ApiError, causes};
use crate::metrics::{Counted, METRICS};
use crate::retry::Backoff;

#[derive(Clone, Debug)]
pub struct Scope {
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
    pub labels: Option<String>,
    pub name: Option<String>,
    pub metadata_only: bool,
    /// How often the watch is opened anew, if not at kube's five minutes.
    pub renewal_seconds: Option<u32>,
}

impl Scope {
    pub fn new(kind: Kind, namespace: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            labels: None,
            name: None,
            metadata_only: false,
            renewal_seconds: None,
        }
    }

    /// Only the existence and version of one object.
    pub fn named(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { name: Some(name.into()), metadata_only: true, ..Self::new(kind, namespace) }
    }
}

pub enum WatchEvent<'a> {
    /// A list begins. Whatever it does not name before `Listed` is gone, though no `Deleted` says so.
    Listing,
    Seen(Item<'a>),
    /// The object was deleted, or no longer has the labels.
    Deleted(Item<'a>),
    Listed,
    /// Nothing is seen until the next `Listed`.
    Failed(ApiError),
}

pub struct Item<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub resource_version: &'a str,
    kind: &'a Kind,
    json: &'a RawValue,
}

impl Item<'_> {
    pub fn json(&self) -> &str {
        self.json.get()
    }

    pub fn decode(&self) -> Result<Value, ApiError> {
        let object = serde_json::from_str(self.json()).map_err(|error| ApiError::unreadable(&error))?;
        Ok(typed(object, &self.kind.api_version, &self.kind.name))
    }
}

/// A task that ends when this is dropped.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The pauses between the attempts of a watch. They grow until an attempt has lasted.
struct Pacer {
    failures: u32,
    attempt_began: Instant,
}

impl Pacer {
    fn new() -> Self {
        Self { failures: 0, attempt_began: Instant::now() }
    }

    async fn pause(&mut self) {
        if self.attempt_began.elapsed() > Duration::from_secs(30) {
            *self = Self::new();
        }
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(
            Backoff { first: Duration::from_millis(100), ceiling: Duration::from_secs(5) }.delay(self.failures),
        )
        .await;
        self.attempt_began = Instant::now();
    }
}

/// Calls `handle` for every event, for ever. `handle` must not block.
pub async fn watch(client: Client, scope: Scope, mut handle: impl FnMut(WatchEvent<'_>) + Send) {
    let _counted = Counted::new(METRICS.watches.clone());
    let mut pacer = Pacer::new();
    loop {
        let error = if scope.metadata_only {
            follow::<true>(&client, &scope, &mut handle).await
        } else {
            follow::<false>(&client, &scope, &mut handle).await
        };
        // An expired resource version is routine.
        if error.code() != 410 {
            tracing::debug!(kind = scope.kind.name, %error, "watch failed");
            handle(WatchEvent::Failed(error));
        }
        pacer.pause().await;
    }
}

/// Lists, then watches until the first error. Starting over after that also covers a server restored from a backup.
async fn follow<const METADATA: bool>(
    client: &Client,
    scope: &Scope,
    handle: &mut (impl FnMut(WatchEvent<'_>) + Send),
) -> ApiError {
    let lane = match client.watch_lane() {
        Ok(lane) => lane,
        Err(error) => return error,
    };
    let (connection, resource) = ((*lane).clone(), scope.kind.api_resource());
    let api: Api<Raw<METADATA>> = match scope.namespace.as_str() {
        "" => Api::all_with(connection, &resource),
        namespace => Api::namespaced_with(connection, namespace, &resource),
    };
    let config = watcher::Config {
        label_selector: scope.labels.clone(),
        field_selector: scope.name.as_ref().map(|name| format!("metadata.name={name}")),
        timeout: scope.renewal_seconds,
        page_size: Some(200),
        ..watcher::Config::default()
    };
    let mut events = std::pin::pin!(watcher(api, config));
    loop {
        match events.next().await {
            Some(Ok(watcher::Event::Init)) => handle(WatchEvent::Listing),
            Some(Ok(watcher::Event::InitApply(raw) | watcher::Event::Apply(raw))) => {
                handle(WatchEvent::Seen(raw.item(&scope.kind)));
            }
            Some(Ok(watcher::Event::Delete(raw))) => handle(WatchEvent::Deleted(raw.item(&scope.kind))),
            Some(Ok(watcher::Event::InitDone)) => handle(WatchEvent::Listed),
            Some(Err(
                watcher::Error::InitialListFailed(error)
                | watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error),
            )) => {
                return error.into();
            }
            Some(Err(watcher::Error::WatchError(status))) => return ApiError::Refused(status),
            Some(Err(other)) => return ApiError::Unreadable(causes(&other)),
            None => return ApiError::Unreachable("the watch has ended".into()),
        }
    }
}

/// An object's JSON with only its identity decoded, so that no object can block the watch or cost more than a scan.
#[derive(Clone, Debug)]
struct Raw<const METADATA: bool> {
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl<const METADATA: bool> Raw<METADATA> {
    fn item<'a>(&'a self, kind: &'a Kind) -> Item<'a> {
        let text = |field: &'a Option<String>| field.as_deref().unwrap_or_default();
        let ObjectMeta { namespace, name, resource_version, .. } = &self.metadata;
        Item {
            namespace: text(namespace),
            name: text(name),
            resource_version: text(resource_version),
            kind,
            json: &self.json,
        }
    }
}

impl<'de, const METADATA: bool> Deserialize<'de> for Raw<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        let Identity { name, namespace, resource_version } = head.metadata;
        Ok(Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl<const METADATA: bool> Resource for Raw<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn metadata_api() -> bool {
        METADATA
    }
}
