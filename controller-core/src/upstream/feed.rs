//! Follows the manager's BundleDeployments: every change of each, whole and in order.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;

use super::manager::Upstream;
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{Event, Item, Scope, watch};

/// How often the watch is opened anew. Without HTTP/2's pings, only this reveals a dead link.
const RENEWAL_SECONDS: u32 = 45;
const CATCH_UP_LIMIT: Duration = Duration::from_secs(6);

pub enum News<'a> {
    Seen(Value),
    /// Its last state was `Seen` just before. That is no proof yet.
    Deleted(&'a str),
    /// All that there are; each was `Seen` just before.
    Listed(&'a HashSet<String>),
    /// Nothing is seen until the next `Listed`.
    Failed(&'a ApiError),
}

impl Upstream {
    /// Whether changes may be missing, as they are until a list is complete.
    pub fn has_unread(&self, _name: &str) -> bool {
        !*self.is_listed.borrow()
    }

    /// Waits some seconds for a list that is under way. Returns whether it is complete.
    pub async fn catch_up(&self) -> bool {
        tokio::time::timeout(CATCH_UP_LIMIT, self.is_listed.subscribe().wait_for(|is_listed| *is_listed)).await.is_ok()
    }

    /// Calls `handle` for ever. It must not block.
    pub async fn follow(&self, mut handle: impl FnMut(News<'_>) + Send) {
        let all = Scope::new(Kind::bundle_deployments(), &self.namespace);
        let scope = Scope { renewal_seconds: Some(RENEWAL_SECONDS), ..all };
        let mut listed: Option<HashSet<String>> = None;
        let translate = |event: Event<'_>| match event {
            Event::Listing => {
                self.is_listed.send_replace(false);
                listed = Some(HashSet::new());
            }
            Event::Seen(item) => {
                if let Some(names) = &mut listed {
                    names.insert(item.name.into());
                }
                deliver(&item, &mut handle);
            }
            Event::Deleted(item) => {
                deliver(&item, &mut handle);
                handle(News::Deleted(item.name));
            }
            Event::Listed => {
                handle(News::Listed(&listed.take().unwrap_or_default()));
                self.is_listed.send_replace(true);
            }
            Event::Failed(error) => {
                self.is_listed.send_replace(false);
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
