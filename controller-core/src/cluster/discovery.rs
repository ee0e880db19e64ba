//! Which URL serves a kind. One API group is read at a time, when it is first needed.
//!
//! kube's discovery has no cache to forget from, fails as a whole if one group is down, and does not escape an
//! `apiVersion`, which here comes from a bundle.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::client::Client;
use super::resource::{Kind, Url};
use crate::api::error::ApiError;
use crate::api::object::Object;

#[derive(Default)]
pub struct Discovery {
    known: Mutex<HashMap<(String, String), Arc<Kind>>>,
    /// Many bundles ask for the same group at start-up; one request answers them all.
    reading: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Discovery {
    /// A miss is never remembered: the CRD may be on its way.
    pub async fn kind(&self, client: &Client, api_version: &str, name: &str) -> Result<Arc<Kind>, ApiError> {
        let key = (api_version.to_owned(), name.to_owned());
        if let Some(kind) = self.known.lock().get(&key) {
            return Ok(kind.clone());
        }
        let turn = self.reading.lock().entry(api_version.into()).or_default().clone();
        let _turn = turn.lock().await;
        if let Some(kind) = self.known.lock().get(&key) {
            return Ok(kind.clone());
        }
        let group = client.find(&Url::of_group(api_version)).await?.unwrap_or_default();
        let mut known = self.known.lock();
        known.extend(
            kinds_in(&group, api_version)
                .map(|(kind, _)| ((api_version.to_owned(), kind.name.clone()), Arc::new(kind))),
        );
        known.get(&key).cloned().ok_or(ApiError::UnknownKind { api_version: key.0, kind: key.1 })
    }

    /// For a kind whose CRD may have been deleted or replaced.
    pub fn forget(&self, api_version: &str, name: &str) {
        self.known.lock().remove(&(api_version.to_owned(), name.to_owned()));
    }
}

/// Every kind that can be listed, in its preferred version, and the API versions that could not be read.
pub async fn listable_kinds(client: &Client) -> Result<(Vec<Kind>, Vec<(String, ApiError)>), ApiError> {
    let groups = client.get(&Url::fixed("/apis")).await?;
    let versions = groups.items("/groups").iter().map(|group| group.text("/preferredVersion/groupVersion"));
    let (mut kinds, mut unreadable) = (Vec::new(), Vec::new());
    for api_version in std::iter::once("v1").chain(versions).filter(|version| !version.is_empty()) {
        match client.get(&Url::of_group(api_version)).await {
            Ok(group) => {
                let can_list = |resource: &Value| resource.items("/verbs").iter().any(|verb| verb == "list");
                kinds.extend(
                    kinds_in(&group, api_version).filter(|(_, resource)| can_list(resource)).map(|(kind, _)| kind),
                );
            }
            Err(error) => unreadable.push((api_version.to_owned(), error)),
        }
    }
    Ok((kinds, unreadable))
}

fn kinds_in<'a>(group: &'a Value, api_version: &'a str) -> impl Iterator<Item = (Kind, &'a Value)> {
    group.items("/resources").iter().filter(|resource| !resource.text("/name").contains('/')).map(move |resource| {
        let kind = Kind::namespaced(api_version, resource.text("/kind"), resource.text("/name"));
        (Kind { namespaced: resource["namespaced"] == true, ..kind }, resource)
    })
}
