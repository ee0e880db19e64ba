//! The managed cluster, as the agent or as one bundle's service account.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

use super::client::Client;
use super::discovery::Discovery;
use super::resource::{Kind, Url};
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::change::deletion::Role;
use crate::change::transition::Declared;
use crate::lifecycle::gate::{Clearance, Deletion};

/// Used by bundles that name no service account, if it exists.
pub const DEFAULT_ACCOUNT: &str = "fleet-default";

#[derive(Clone)]
pub struct Downstream {
    client: Client,
    discovery: Arc<Discovery>,
    agent_namespace: Arc<str>,
    vouching: Vouching,
}

/// Which of Helm's records count as the agent's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vouching {
    Ledger,
    /// For commands, which may look at an agent that keeps no ledger.
    LedgerIfAny,
    /// As a takeover would find them.
    AsFound,
}

impl Deref for Downstream {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Downstream {
    pub fn new(client: Client, agent_namespace: &str) -> Self {
        Self { client, discovery: Arc::default(), agent_namespace: agent_namespace.into(), vouching: Vouching::Ledger }
    }

    pub fn vouching_by(&self, vouching: Vouching) -> Self {
        Self { vouching, ..self.clone() }
    }

    pub(super) fn vouching(&self) -> Vouching {
        self.vouching
    }

    pub fn agent_namespace(&self) -> &str {
        &self.agent_namespace
    }

    /// Acts as this service account of the agent's namespace, or as the agent for `None`.
    pub fn as_account(&self, account: Option<&str>) -> Self {
        let user = account.map(|name| format!("system:serviceaccount:{}:{name}", self.agent_namespace));
        Self { client: self.client.impersonating(user.as_deref()), ..self.clone() }
    }

    pub async fn has_account(&self, name: &str) -> Result<bool, ApiError> {
        let url = Kind::service_accounts().one(&self.agent_namespace, name);
        Ok(self.client.impersonating(None).find_metadata(&url).await?.is_some())
    }

    /// Acts as the account that a bundle names, else as `fleet-default` if that exists, else as the agent.
    pub async fn for_bundle(&self, named: &str) -> Result<Self, ApiError> {
        if !named.is_empty() {
            return Ok(self.as_account(Some(named)));
        }
        Ok(self.as_account(self.has_account(DEFAULT_ACCOUNT).await?.then_some(DEFAULT_ACCOUNT)))
    }

    pub async fn kind(&self, api_version: &str, name: &str) -> Result<Arc<Kind>, ApiError> {
        self.discovery.kind(&self.client.impersonating(None), api_version, name).await
    }

    /// `None` if the cluster does not serve the kind.
    pub async fn served_kind(&self, api_version: &str, name: &str) -> Result<Option<Arc<Kind>>, ApiError> {
        match self.kind(api_version, name).await {
            Err(ApiError::UnknownKind { .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub fn forget_kind(&self, api_version: &str, name: &str) {
        self.discovery.forget(api_version, name);
    }

    pub async fn url(&self, key: &ObjectKey) -> Result<Url, ApiError> {
        Ok(self.kind(&key.api_version, &key.kind).await?.one(&key.namespace, &key.name))
    }

    pub async fn delete_one(&self, deletion: &Deletion, dry_run: bool) -> Result<(), ApiError> {
        let kind = self.kind(&deletion.key.api_version, &deletion.key.kind).await?;
        self.delete(&kind, deletion, dry_run).await
    }

    /// One that has changed since the gate saw it stays, and is an error once the others are gone.
    pub async fn delete_all<P>(&self, clearance: &Clearance<P>, dry_run: bool) -> Result<(), ApiError> {
        let mut result = Ok(());
        for deletion in clearance.deletions() {
            match self.delete_one(deletion, dry_run).await {
                // Records go in order, so that an interruption leaves the release recognisable.
                Err(error) if error.is_conflict() && deletion.role != Role::Record => result = Err(error),
                deleted => deleted?,
            }
        }
        result
    }

    /// `None` if the object does not exist, or its kind does not.
    pub async fn read(&self, key: &ObjectKey) -> Result<Option<Value>, ApiError> {
        let Some(kind) = self.served_kind(&key.api_version, &key.kind).await? else { return Ok(None) };
        self.find(&kind.one(&key.namespace, &key.name)).await
    }

    /// Gives each object the namespace that it lands in: its own, else `default`, and none if it is cluster-scoped.
    ///
    /// Returns the `(apiVersion, kind)` that are not served or cannot be looked up now. They are taken for namespaced.
    pub async fn place(&self, objects: &mut [Value], default: &str) -> Vec<(String, String)> {
        let mut unknown = Vec::new();
        for object in objects {
            let kind = (object.api_version().to_owned(), object.kind().to_owned());
            let served = if unknown.contains(&kind) { None } else { self.kind(&kind.0, &kind.1).await.ok() };
            if served.is_none() && !unknown.contains(&kind) {
                unknown.push(kind);
            }
            if served.is_some_and(|kind| !kind.namespaced) {
                object.section("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("namespace"));
            } else if object.namespace().is_empty() {
                object.set_meta("namespace", default);
            }
        }
        unknown
    }

    /// Each object with the key that it has on the cluster.
    pub async fn declare(&self, objects: Vec<Value>, default: &str) -> Vec<Declared> {
        let bare = |object: &Value| {
            let metadata = json!({"name": object.name(), "namespace": object.namespace()});
            json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
        };
        let mut placed: Vec<Value> = objects.iter().map(bare).collect();
        self.place(&mut placed, default).await;
        placed.iter().zip(objects).map(|(placed, body)| Declared { key: ObjectKey::of(placed), body }).collect()
    }

    /// The version whose APIs the server offers. That is an older one than its own while it emulates.
    pub async fn version(&self) -> Result<String, ApiError> {
        let info = self.get(&Url::fixed("/version")).await?;
        let (major, minor) = (info.text("/emulationMajor"), info.text("/emulationMinor"));
        let emulates = !minor.is_empty() && minor != info.text("/minor").trim_end_matches('+');
        Ok(if emulates { format!("v{major}.{minor}.0") } else { info.text("/gitVersion").into() })
    }
}
