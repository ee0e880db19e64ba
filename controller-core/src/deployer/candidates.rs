//! Gathers from the cluster what the gate must know about objects that are up for deletion.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::session::Session;
use super::{PARALLEL_REQUESTS, handover};
use crate::api::error::ApiError;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::{marks, names};
use crate::cluster::discovery;
use crate::cluster::downstream::Downstream;
use crate::lifecycle::event::{Identities, Report};
use crate::lifecycle::gate::{self, Candidate, Clearance, Heir, Role, Warrant};
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// The key of each object as it lands on the cluster.
pub async fn keys(cluster: &Downstream, release: &ReleaseKey, objects: &[Value]) -> Vec<ObjectKey> {
    let bare = |object: &Value| {
        let metadata = json!({"name": object.name(), "namespace": object.namespace()});
        json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
    };
    let mut objects: Vec<Value> = objects.iter().map(bare).collect();
    cluster.place(&mut objects, &release.namespace).await;
    objects.iter().map(ObjectKey::of).collect()
}

pub async fn identities(cluster: &Downstream, release: &ReleaseKey, objects: &[Value]) -> Identities {
    keys(cluster, release, objects).await.iter().map(ObjectKey::to_identity).collect()
}

/// Reads the metadata of each object of a manifest, as the agent.
pub async fn look_up(
    cluster: &Downstream,
    release: &ReleaseKey,
    role: Role,
    objects: Vec<Value>,
) -> Result<Vec<Candidate>, ApiError> {
    let cluster = &cluster.as_account(None);
    let one = |stored: Value| async move {
        let (mut key, mut live) = (ObjectKey::of(&stored), None);
        let mut kind = cluster.served_kind(&key.api_version, &key.kind).await?;
        if kind.as_ref().is_some_and(|kind| !kind.namespaced) {
            key.namespace.clear();
        } else if key.namespace.is_empty() {
            key.namespace.clone_from(&release.namespace);
        }
        if let Some(served) = &kind {
            live = cluster.find_metadata(&served.one(&key.namespace, &key.name)).await?;
            if live.is_none() {
                // Its CRD may have gone since the kind was looked up.
                cluster.forget_kind(&key.api_version, &key.kind);
                kind = cluster.served_kind(&key.api_version, &key.kind).await?;
            }
        }
        Ok(Candidate { key, live, stored, is_served: kind.is_some(), ..Candidate::new(role, Value::Null) })
    };
    stream::iter(objects).map(one).buffered(PARALLEL_REQUESTS).try_collect().await
}

/// Hands on what other releases need, completes the candidates, and asks the gate.
pub async fn clear(
    cluster: &Downstream,
    warrant: &Warrant,
    mut candidates: Vec<Candidate>,
    session: &Session,
) -> Result<Clearance, ApiError> {
    for candidate in candidates.iter_mut().filter(|candidate| !candidate.is_needed) {
        for heir in warrant.heirs_of(&candidate.key) {
            if bequeath(cluster, candidate, warrant.release(), heir).await? {
                (session.report)(Report::Bequeathed(heir.bundle.clone()));
                candidate.is_needed = true;
                break;
            }
        }
    }
    let cluster = &cluster.as_account(None);
    let mut has_records = BTreeMap::new();
    for candidate in candidates.iter_mut().filter(|candidate| !candidate.is_needed) {
        let Some(live) = &candidate.live else { continue };
        let named = ownership::release_of(live);
        let can_exist = names::is_dns_label(&named.namespace) && names::is_release_name(&named.name);
        if named != *warrant.release() && can_exist && ownership::is_of_same_bundle(live, &candidate.stored) {
            if !has_records.contains_key(&named) {
                has_records.insert(named.clone(), cluster.has_records(&named).await?);
            }
            candidate.is_abandoned = has_records.get(&named) == Some(&false);
        }
        if candidate.key.is("", "Namespace") {
            candidate.contents = Some(contents(cluster, &candidate.key.name).await?);
        }
    }
    Ok(gate::clear(warrant, candidates))
}

/// Returns whether the object is the heir's now. A bundle inherits only what its own account may write.
async fn bequeath(
    cluster: &Downstream,
    found: &Candidate,
    release: &ReleaseKey,
    heir: &Heir,
) -> Result<bool, ApiError> {
    let is_ours = |live: &&Value| ownership::holder(live, release, "") == Holder::Us && !desired::is_kept(live);
    let Some(live) = found.live.as_ref().filter(is_ours) else { return Ok(false) };
    let (account, url) = (cluster.for_bundle(&heir.account).await?, cluster.url(&found.key).await?);
    if account.impersonated().is_some() {
        let touch = json!({"metadata": {"uid": live.uid()}});
        match account.merge(&url.by(marks::HELM_MANAGER).dry_run(true), &touch).await {
            Err(error) if error.lacks_rights() => return Ok(false),
            answer => drop(answer?),
        }
    }
    handover::give_to(cluster, &found.key, live, &heir.release).await.map(|()| true)
}

/// Only the cluster knows what is in a namespace: another release may be deploying, held, forgotten, or another agent's.
async fn contents(cluster: &Downstream, namespace: &str) -> Result<Vec<Value>, ApiError> {
    // A metrics server that is down must not block every removal, so a group that cannot be read is passed over.
    let (kinds, _) = discovery::listable_kinds(cluster).await?;
    let mut contents = Vec::new();
    for kind in kinds.iter().filter(|kind| kind.namespaced && kind.name != "Event") {
        let slim = |mut object: Value| {
            object.set_meta("managedFields", Value::Null);
            object
        };
        match cluster.list_metadata(kind, kind.all(namespace)).map_ok(slim).try_collect::<Vec<_>>().await {
            Ok(objects) => contents.extend(objects),
            // The kind has gone meanwhile, or is one of those views that cannot be listed so.
            Err(error) if matches!(error.code(), 400 | 404 | 405) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(contents)
}

/// Returns whether all are gone within a few seconds. A finalizer may hold one.
pub async fn delete_and_wait(cluster: &Downstream, clearance: &Clearance) -> Result<bool, ApiError> {
    cluster.delete_all(clearance, false).await?;
    let (agent, mut looks) = (cluster.as_account(None), 0..50);
    for deletion in clearance.deletions() {
        let (url, uid) = (agent.url(&deletion.key).await?, deletion.live.as_ref().map(Object::uid));
        while agent.find_metadata(&url).await?.is_some_and(|found| Some(found.uid()) == uid) {
            if looks.next().is_none() {
                return Ok(false);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(true)
}
