//! Which Namespaces must not be deleted, because they would take something along that has to stay.

use std::collections::HashSet;

use futures::TryStreamExt;
use serde_json::Value;

use super::handover::Found;
use crate::api::keys::ReleaseKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::cluster::discovery;
use crate::cluster::downstream::Downstream;
use crate::cluster::error::ApiError;
use crate::plan::ownership::{self, Holder};

/// Marks each of the release's Namespaces that `is_needed`, holds an object that `stays`, or has tenants.
pub async fn spare_namespaces(
    cluster: &Downstream,
    release: &ReleaseKey,
    found: &mut [Found],
    stays: impl Fn(&Found) -> bool,
    is_needed: impl Fn(&Found) -> bool,
) -> Result<(), ApiError> {
    let occupied: HashSet<String> =
        found.iter().filter(|each| each.live.is_some() && stays(each)).map(|each| each.key.namespace.clone()).collect();
    for each in found.iter_mut().filter(|each| each.key.is("", "Namespace") && each.is_deletable_by(release)) {
        each.shelters_others = is_needed(each)
            || occupied.contains(&each.key.name)
            || has_tenants(cluster, &each.key.name, release).await?;
    }
    Ok(())
}

/// Whether the namespace holds an object of another release than `besides`.
///
/// Only the cluster knows: that release may be deploying, held, forgotten, or another agent's.
pub async fn has_tenants(cluster: &Downstream, namespace: &str, besides: &ReleaseKey) -> Result<bool, ApiError> {
    let cluster = cluster.as_account(None);
    // A metrics server that is down must not block every removal, so a group that cannot be read is passed over.
    let (kinds, _) = discovery::listable_kinds(&cluster).await?;
    for kind in kinds.iter().filter(|kind| kind.namespaced && kind.name != "Event") {
        let url = kind.all(namespace).query("labelSelector", &format!("{}=Helm", marks::MANAGED_BY));
        let mut objects = std::pin::pin!(cluster.list_metadata(kind, url));
        loop {
            match objects.try_next().await {
                Ok(Some(object)) if is_tenant(&object, besides) => return Ok(true),
                Ok(Some(_)) => {}
                Ok(None) => break,
                // The kind has gone meanwhile, or is one of those views that take no selector.
                Err(error) if matches!(error.code(), 400 | 404 | 405) => break,
                Err(error) => return Err(error),
            }
        }
    }
    Ok(false)
}

fn is_tenant(object: &Value, besides: &ReleaseKey) -> bool {
    // Controllers copy the marks to what they make, and that goes with its owner.
    let is_made = object.items("/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true);
    matches!(ownership::holder(object, besides, ""), Holder::Other(_)) && !is_made && !object.is_terminating()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tenant_is_what_another_release_deployed_and_is_not_leaving() {
        let of = |release: &str| json!({"metadata": {"annotations": {marks::RELEASE_NAME: release, marks::RELEASE_NAMESPACE: "ns"}}});
        let (mut made, mut leaving) = (of("other"), of("other"));
        made.set_meta("ownerReferences", json!([{"controller": true}]));
        leaving.set_meta("deletionTimestamp", "2026-01-01T00:00:00Z");
        let objects = [of("other"), of("own"), json!({}), made, leaving];
        let own = ReleaseKey::new("ns", "own");
        assert_eq!(objects.map(|object| is_tenant(&object, &own)), [true, false, false, false, false]);
    }
}
