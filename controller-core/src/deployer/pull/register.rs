//! Which Pods and Secrets the agent's pulls are using. Any others of theirs are left over, as from a kill, and go.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use futures::TryStreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::change::deletion::{Candidate, Role};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::lifecycle::gate::DeleteRequest;

/// For all bundles together. Each Pod takes an address and one of the node's places.
const PODS_PER_NODE: usize = 10;

#[derive(Default)]
pub struct PullRegister {
    in_use: Mutex<HashSet<String>>,
    places: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// Something may have been left over.
    pub abandoned: Notify,
}

/// The name of one Pod or Secret. Dropping it without [`Self::delete`] has the object cleared away.
pub struct Reservation<'a> {
    register: &'a PullRegister,
    pub name: String,
    is_deleted: bool,
}

impl PullRegister {
    pub(super) fn reserve(&self) -> Reservation<'_> {
        let name = format!("{}{:012x}", marks::PULL_PREFIX, fastrand::u64(..) >> 16);
        self.in_use.lock().insert(name.clone());
        Reservation { register: self, name, is_deleted: false }
    }

    pub(super) async fn place_on(&self, node: &str) -> Option<OwnedSemaphorePermit> {
        let semaphore = {
            let mut places = self.places.lock();
            places.retain(|_, each| each.strong_count() > 0);
            let semaphore =
                places.get(node).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(PODS_PER_NODE)));
            places.insert(node.into(), Arc::downgrade(&semaphore));
            semaphore
        };
        semaphore.acquire_owned().await.ok()
    }

    /// `cluster` acts as the agent.
    pub async fn clear_leftovers(&self, cluster: &Downstream) -> Result<(), ApiError> {
        let label = format!("{}={}", marks::PULLED_BY, cluster.agent_namespace());
        let mut found: Vec<Value> = Vec::new();
        for kind in [Kind::pods(), Kind::secrets()] {
            found.extend(
                cluster
                    .list_metadata(&kind, kind.all("").query("labelSelector", &label))
                    .try_collect::<Vec<_>>()
                    .await?,
            );
        }
        found.retain(|each| !self.in_use.lock().contains(each.name()));
        delete(cluster, found).await
    }
}

impl Reservation<'_> {
    /// `live` is the object as it was last seen, if it exists. `cluster` acts as the agent.
    pub(super) async fn delete(mut self, cluster: &Downstream, live: Option<Value>) {
        self.is_deleted = delete(cluster, live.into_iter().collect()).await.is_ok();
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.register.in_use.lock().remove(&self.name);
        if !self.is_deleted {
            self.register.abandoned.notify_one();
        }
    }
}

async fn delete(cluster: &Downstream, objects: Vec<Value>) -> Result<(), ApiError> {
    let candidates = objects.into_iter().map(|live| Candidate::new(Role::Own, live)).collect();
    cluster.delete_all(&DeleteRequest::for_pulls(cluster.agent_namespace()).clear(candidates), false).await
}
