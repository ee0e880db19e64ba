//! Follows the manager's BundleDeployments: every change of each, whole and in order.

use std::collections::HashSet;

use serde_json::Value;

use super::manager::Upstream;
use crate::api::error::ApiError;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{Item, Scope, WatchEvent, watch};

/// How often the watch is opened anew. Without HTTP/2's pings, only this reveals a dead link.
const RENEWAL_SECONDS: u32 = 45;

pub enum News<'a> {
    /// Some may be unknown until `Listed`.
    Listing,
    Seen(Value),
    /// Its last state was `Seen` just before. That is no proof yet.
    Deleted(&'a str),
    /// All that there are; each was `Seen` just before.
    Listed(&'a HashSet<String>),
    /// Nothing is seen until the next `Listed`.
    Failed(&'a ApiError),
}

impl Upstream {
    /// Calls `handle` for ever. It must not block.
    pub async fn follow(&self, mut handle: impl FnMut(News<'_>) + Send) {
        let all = Scope::new(Kind::bundle_deployments(), &self.namespace);
        let scope = Scope { renewal_seconds: Some(RENEWAL_SECONDS), ..all };
        let mut listed: Option<HashSet<String>> = None;
        let translate = |event: WatchEvent<'_>| match event {
            WatchEvent::Listing => {
                handle(News::Listing);
                listed = Some(HashSet::new());
            }
            WatchEvent::Seen(item) => {
                if let Some(names) = &mut listed {
                    names.insert(item.name.into());
                }
                deliver(&item, &mut handle);
            }
            WatchEvent::Deleted(item) => {
                deliver(&item, &mut handle);
                handle(News::Deleted(item.name));
            }
            WatchEvent::Listed => {
                handle(News::Listed(&listed.take().unwrap_or_default()));
            }
            WatchEvent::Failed(error) => {
                handle(News::Failed(&error));
            }
        };
        watch(self.client.clone(), scope, translate).await;
    }
}

fn deliver(item: &Item<'_>, handle: &mut impl FnMut(News<'_>)) {
    match item.decode() {
        Ok(object) => handle(News::Seen(object)),
        Err(error) => {
            tracing::error!(bundle = item.name, %error, "cannot read the BundleDeployment; it is left as it is");
        }
    }
}
