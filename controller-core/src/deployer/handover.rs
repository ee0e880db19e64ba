//! Changes of ownership around a run of Helm: of objects between releases, and of fields between managers.

use serde_json::{Value, json};

use super::candidates::look_up;
use crate::api::error::ApiError;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::cluster::downstream::Downstream;
use crate::lifecycle::gate::{Candidate, Role};
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// Leaves the object owned as an apply by Helm would.
pub async fn consolidate(cluster: &Downstream, key: &ObjectKey, live: &Value, applied: &Value) -> Result<(), ApiError> {
    let mut newer = None;
    for _ in 0..4 {
        let Some(patch) = ownership::consolidation(newer.as_ref().unwrap_or(live), applied) else { break };
        match cluster.merge(&cluster.url(key).await?.by(marks::HELM_MANAGER), &patch).await {
            Err(error) if error.is_conflict() => {
                newer = Some(cluster.as_account(None).get(&cluster.url(key).await?).await?);
            }
            written => return written.map(drop),
        }
    }
    Ok(())
}

/// Marks an object as another release's, which may then install over it. Nothing else about it changes.
pub async fn give_to(cluster: &Downstream, key: &ObjectKey, live: &Value, heir: &ReleaseKey) -> Result<(), ApiError> {
    let mut patch = json!({"metadata": {"uid": live.uid()}});
    desired::mark_as_part_of(&mut patch, heir);
    cluster.merge(&cluster.url(key).await?.by(marks::HELM_MANAGER), &patch).await.map(drop)
}

/// Makes a second owner of `replicas`, so that the count stays when Helm stops setting it.
pub async fn share_replicas(cluster: &Downstream, key: &ObjectKey) -> Result<(), ApiError> {
    let Some(live) = cluster.as_account(None).read(key).await?.filter(|live| live["spec"]["replicas"].is_number())
    else {
        return Ok(());
    };
    let metadata = json!({"name": key.name, "resourceVersion": live.resource_version()});
    let share = json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": metadata, "spec": {"replicas": live["spec"]["replicas"]}});
    cluster.apply(cluster.url(key).await?.by("mooring-handover"), &share).await.map(drop)
}

/// Whether any of `objects` is there already, with the marks by which Helm would adopt it.
pub async fn finds_own(cluster: &Downstream, release: &ReleaseKey, objects: &[Value]) -> Result<bool, ApiError> {
    let named = objects.iter().filter(|object| !object.name().is_empty()).cloned().collect();
    let mut live = look_up(cluster, release, Role::Leaving, named).await?.into_iter().filter_map(|found| found.live);
    Ok(live.any(|live| ownership::holder(&live, release, "") == Holder::Us))
}

/// The first of `objects` that is there already and that Helm would refuse to install over.
pub async fn first_foreign(
    cluster: &Downstream,
    release: &ReleaseKey,
    objects: &[Value],
) -> Result<Option<ObjectKey>, ApiError> {
    let members = objects.iter().filter(|object| !post_render::is_hook(object)).cloned().collect();
    let is_foreign = |found: &Candidate| {
        found.live.as_ref().is_some_and(|live| {
            ownership::holder(live, release, "") != Holder::Us
                && !ownership::is_of_same_bundle(live, &found.stored)
                && live.annotation(marks::CREATED_FOR) != release.name
        })
    };
    Ok(look_up(cluster, release, Role::Leaving, members).await?.into_iter().find(is_foreign).map(|found| found.key))
}

/// Marks as kept those of `objects` that were made before the time `began`: undoing their adoption must not delete them.
pub async fn keep_adopted(
    cluster: &Downstream,
    release: &ReleaseKey,
    objects: Vec<Value>,
    began: &str,
) -> Result<(), ApiError> {
    // The API server writes all such times in one form, which sorts as text.
    let is_adopted = |live: &Value| {
        live.text("/metadata/creationTimestamp") < began && ownership::holder(live, release, "") == Holder::Us
    };
    for found in look_up(cluster, release, Role::Leaving, objects).await? {
        if let Some(live) = found.live.filter(is_adopted) {
            let keep = json!({"metadata": {"uid": live.uid(), "annotations": {marks::RESOURCE_POLICY: "keep"}}});
            cluster.merge(&cluster.url(&found.key).await?.by(marks::OWN_MANAGER), &keep).await?;
        }
    }
    Ok(())
}

/// Lets an install take over what is the bundle's own already: the objects of its `former` releases, and the
/// namespace that was created for it.
pub async fn adopt(
    cluster: &Downstream,
    release: &ReleaseKey,
    former: &[ReleaseKey],
    objects: &[Value],
) -> Result<(), ApiError> {
    let is_own_namespace = |object: &Value| object.kind() == "Namespace" && object.name() == release.namespace;
    let candidates =
        objects.iter().filter(|object| !object.name().is_empty() && (!former.is_empty() || is_own_namespace(object)));
    for found in look_up(cluster, release, Role::Leaving, candidates.cloned().collect()).await? {
        let Some(live) = &found.live else { continue };
        let is_fresh = ownership::holder(live, release, "") == Holder::Nobody
            && live.annotation(marks::CREATED_FOR) == release.name
            && is_own_namespace(&found.stored)
            && !cluster.as_account(None).has_release_in(&release.namespace, Some(&release.name)).await?;
        if is_fresh || former.iter().any(|old| ownership::holder(live, old, "") == Holder::Us) {
            give_to(cluster, &found.key, live, release).await?;
        }
    }
    Ok(())
}
