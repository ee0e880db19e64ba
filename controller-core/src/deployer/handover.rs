//! Changes of ownership around a run of Helm, which itself deletes whatever its last manifest lists.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::error::DeployError;
use super::{PARALLEL_REQUESTS, shelter};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::post_render;
use crate::cluster::downstream::Downstream;
use crate::cluster::error::ApiError;
use crate::helm::record::Record;
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// An object of a manifest, and what is on the cluster under its name.
pub struct Found {
    /// As the manifest has it.
    pub stored: Value,
    pub key: ObjectKey,
    /// The metadata of the live object.
    pub live: Option<Value>,
    pub is_served: bool,
    /// It is a namespace, and would take something with it that must stay.
    pub shelters_others: bool,
}

impl Found {
    /// Whether the release may dispose of the object. A kind that is no longer served would make Helm fail.
    pub fn is_own(&self, release: &ReleaseKey) -> bool {
        let is_ours = |live| ownership::holder(live, release, "") == Holder::Us && !desired::is_kept(live);
        self.is_served && self.live.as_ref().is_none_or(is_ours)
    }

    pub fn is_deletable_by(&self, release: &ReleaseKey) -> bool {
        self.is_own(release) && !self.shelters_others
    }
}

/// Looks up each object, as the agent.
pub async fn look_up(cluster: &Downstream, release: &ReleaseKey, objects: Vec<Value>) -> Result<Vec<Found>, ApiError> {
    let cluster = &cluster.as_account(None);
    let one = |stored: Value| async move {
        let mut key = ObjectKey::of(&stored);
        let Some(kind) = cluster.served_kind(&key.api_version, &key.kind).await? else {
            return Ok(Found { stored, key, live: None, is_served: false, shelters_others: false });
        };
        key.namespace = namespace_of(&key, kind.namespaced, release).into();
        let live = cluster.find_metadata(&kind.one(&key.namespace, &key.name)).await?;
        if live.is_some() {
            let own = (key.name == release.namespace).then_some(release.name.as_str());
            let shelters_others = key.is("", "Namespace") && cluster.has_release_in(&key.name, own).await?;
            return Ok(Found { stored, key, live, is_served: true, shelters_others });
        }
        // Its CRD may have gone since the kind was looked up.
        cluster.forget_kind(&key.api_version, &key.kind);
        let is_served = cluster.served_kind(&key.api_version, &key.kind).await?.is_some();
        Ok(Found { stored, key, live, is_served, shelters_others: false })
    };
    stream::iter(objects).map(one).buffered(PARALLEL_REQUESTS).try_collect().await
}

fn namespace_of<'a>(key: &'a ObjectKey, namespaced: bool, release: &'a ReleaseKey) -> &'a str {
    match key.namespace.as_str() {
        _ if !namespaced => "",
        "" => &release.namespace,
        own => own,
    }
}

/// Group, kind, namespace and name: what is the same for an object in every API version.
pub type Identity = (String, String, String, String);

pub fn identity(key: &ObjectKey) -> Identity {
    let (group, kind, namespace, name) = key.identity();
    (group.into(), kind.into(), namespace.into(), name.into())
}

/// The objects that a deploy is about to apply, for telling which older ones stay.
pub struct Staying(HashSet<Identity>);

impl Staying {
    pub fn new(objects: &[Value], release: &ReleaseKey) -> Self {
        let keys = objects.iter().filter(|object| !post_render::is_hook(object)).map(ObjectKey::of);
        // The scope may not be known yet, and no kind has objects of both scopes.
        let placed = |key: &ObjectKey, namespaced| {
            identity(&ObjectKey { namespace: namespace_of(key, namespaced, release).into(), ..key.clone() })
        };
        Self(keys.flat_map(|key| [true, false].map(|namespaced| placed(&key, namespaced))).collect())
    }

    pub fn has(&self, key: &ObjectKey) -> bool {
        self.0.contains(&identity(key))
    }

    fn has_any_in(&self, namespace: &str) -> bool {
        self.0.iter().any(|(_, _, own, _)| own == namespace)
    }
}

/// Makes `base`, whose objects are `stored`, safe to upgrade from.
///
/// Returns whether its record was rewritten, which a running Helm has not seen.
pub async fn prepare_upgrade(
    cluster: &Downstream,
    release: &ReleaseKey,
    base: &Record,
    stored: Vec<Value>,
    staying: &Staying,
    server_side: bool,
) -> Result<bool, DeployError> {
    let mut found =
        look_up(cluster, release, stored.clone()).await.map_err(DeployError::during("read the release's objects"))?;
    let is_needed = |namespace: &Found| {
        staying.has(&namespace.key)
            || namespace.key.name == release.namespace
            || staying.has_any_in(&namespace.key.name)
    };
    (shelter::spare_namespaces(cluster, release, &mut found, |each| !each.is_deletable_by(release), is_needed).await)
        .map_err(DeployError::during("look into the namespaces that leave the release"))?;
    let mut safe = Vec::new();
    for each in found.into_iter().filter(|each| {
        if staying.has(&each.key) { each.is_served } else { each.is_deletable_by(release) || is_kept(each) }
    }) {
        if let Some(live) = each
            .live
            .as_ref()
            .filter(|live| server_side && !matches!(ownership::holder(live, release, ""), Holder::Other(_)))
        {
            let applied = desired::as_applied(each.stored.clone(), release);
            consolidate(cluster, &each.key, live, &applied)
                .await
                .map_err(DeployError::during(format!("take over the fields of {}", each.key)))?;
        }
        safe.push(each.stored);
    }
    // A client-side upgrade patches from the old manifest, so that must be in the same form as the new one.
    safe.iter_mut().for_each(desired::normalise);
    if safe == stored {
        return Ok(false);
    }
    cluster.write_record(&base.with_objects(&safe)?).await?;
    Ok(true)
}

/// Helm spares these by itself on an upgrade.
fn is_kept(found: &Found) -> bool {
    found.live.as_ref().is_some_and(|live| live.annotation(marks::RESOURCE_POLICY) == "keep")
}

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

/// Whether any of `objects` is there already, with the marks by which Helm would adopt it.
pub async fn finds_own(cluster: &Downstream, release: &ReleaseKey, objects: &[Value]) -> Result<bool, ApiError> {
    let named = objects.iter().filter(|object| !object.name().is_empty()).cloned().collect();
    let mut live = look_up(cluster, release, named).await?.into_iter().filter_map(|found| found.live);
    Ok(live.any(|live| ownership::holder(&live, release, "") == Holder::Us))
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
    for found in look_up(cluster, release, candidates.cloned().collect()).await? {
        let Some(live) = &found.live else { continue };
        let is_fresh = ownership::holder(live, release, "") == Holder::Nobody
            && live.annotation(marks::CREATED_FOR) == release.name
            && !found.shelters_others;
        if (is_fresh && is_own_namespace(&found.stored))
            || former.iter().any(|old| ownership::holder(live, old, "") == Holder::Us)
        {
            give_to(cluster, &found.key, live, release).await?;
        }
    }
    Ok(())
}
