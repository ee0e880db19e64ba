//! Keeps one release from deleting an object while another takes it over.
//!
//! Helm deletes without looking at the owner, some time after the agent has looked. Each release has a lock of its own,
//! so that does not order the two.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::handover::{self, Identity};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::helm::programs::Place;

/// What one run of Helm may do.
pub struct Claim {
    writes: HashSet<Identity>,
    deletes: HashSet<Identity>,
}

impl Claim {
    /// For a run that turns the objects `before` into those `after`.
    pub async fn new(cluster: &Downstream, release: &ReleaseKey, before: &[Value], after: &[Value]) -> Self {
        let (before, mut writes) =
            (identities(cluster, release, before).await, identities(cluster, release, after).await);
        // A Namespace takes along what is written into it, and that includes Helm's record.
        let used = writes.iter().flat_map(|(_, _, namespace, _)| [namespace, &release.namespace]);
        let namespaces: HashSet<Identity> =
            used.map(|name| (String::new(), "Namespace".into(), String::new(), name.clone())).collect();
        writes.extend(namespaces);
        Self { deletes: &before - &writes, writes }
    }

    fn clashes_with(&self, other: &Self) -> bool {
        !self.writes.is_disjoint(&other.deletes) || !self.deletes.is_disjoint(&other.writes)
    }
}

async fn identities(cluster: &Downstream, release: &ReleaseKey, objects: &[Value]) -> HashSet<Identity> {
    let bare = |object: &Value| {
        let metadata = json!({"name": object.name(), "namespace": object.namespace()});
        json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
    };
    let mut objects: Vec<Value> = objects.iter().map(bare).collect();
    // A kind that is not served has no objects to lose.
    cluster.place(&mut objects, &release.namespace).await;
    objects.iter().map(|object| handover::identity(&ObjectKey::of(object))).collect()
}

#[derive(Default)]
pub struct Claims(watch::Sender<Vec<Arc<Claim>>>);

/// Dropping it ends the claim.
pub struct Held<'a> {
    claims: &'a Claims,
    claim: Arc<Claim>,
    /// If so, what was known before may be minutes old.
    pub has_waited: bool,
}

impl Claims {
    /// Waits until no run that clashes is under way. That may be waiting for a hook, so `place` is given up meanwhile.
    pub async fn hold(&self, claim: Claim, place: &mut Place) -> Held<'_> {
        let (claim, mut changes) = (Arc::new(claim), self.0.subscribe());
        let add_if_free = |held: &mut Vec<Arc<Claim>>| {
            let is_free = !held.iter().any(|other| other.clashes_with(&claim));
            held.extend(is_free.then(|| claim.clone()));
            is_free
        };
        let mut has_waited = false;
        while !self.0.send_if_modified(add_if_free) {
            has_waited = true;
            tracing::debug!("waiting for another release's work on the same objects");
            place.give_up();
            // The sender is `self`, so it cannot be gone.
            let _ = changes.changed().await;
        }
        Held { claims: self, claim, has_waited }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.claims.0.send_modify(|held| held.retain(|claim| !Arc::ptr_eq(claim, &self.claim)));
    }
}
