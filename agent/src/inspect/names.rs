//! The names that a shell can complete, and a slip can be held against.

use controller_core::api::error::ApiError;
use controller_core::api::object::Object;
use controller_core::cluster::client::Client;
use controller_core::cluster::resource::Kind;
use futures::TryStreamExt;
use std::collections::BTreeSet;

use super::agents::Inspector;

/// In order, and each once. An empty namespace is all.
pub(super) async fn list(client: &Client, kind: &Kind, namespace: &str) -> Result<Vec<String>, ApiError> {
    let names = client.list_metadata(kind, kind.all(namespace)).map_ok(|each| each.name().to_owned());
    Ok(names.try_collect::<BTreeSet<_>>().await?.into_iter().collect())
}

impl Inspector {
    pub async fn bundle_names(&self) -> Result<Vec<String>, ApiError> {
        list(&self.client, &Kind::drift_monitors(), self.agent_namespace.as_deref().unwrap_or_default()).await
    }
}
