//! Objects that this agent deployed and that have outlived their release.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use serde::Serialize;
use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::{marks, names};
use crate::cluster::discovery;
use crate::cluster::downstream::Downstream;
use crate::plan::{desired, ownership};

/// What the sweep does with what it finds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OrphanMode {
    /// No sweep runs.
    Off,
    /// Orphans are logged and counted.
    Report,
    /// Orphans in the allowed namespaces are deleted, at their second sighting.
    Delete,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    pub object: ObjectKey,
    /// The release that it was part of.
    pub release: ReleaseKey,
    pub created_at: String,
    /// False for what the sweep only ever reports: claims, cluster-scoped objects, and what a backup has restored.
    pub deletable: bool,
    #[serde(skip)]
    pub(crate) metadata: Value,
}

pub struct Survey {
    pub orphans: Vec<Orphan>,
    /// The kinds that could not be listed.
    pub unreadable: Vec<String>,
}

/// Lists metadata only, in pages. `wanted` are releases that some bundle names, installed or not.
pub async fn survey(cluster: &Downstream, wanted: &HashSet<ReleaseKey>) -> Result<Survey, ApiError> {
    let (kinds, groups) = discovery::listable_kinds(cluster).await?;
    let mut unreadable: Vec<_> = groups.iter().map(|(api_version, error)| format!("{api_version}: {error}")).collect();
    let retained: HashSet<String> = cluster.retained().await?.into_iter().map(|each| each.uid).collect();
    let mut is_installed: HashMap<ReleaseKey, bool> = HashMap::new();
    let mut orphans = Vec::new();
    for kind in kinds.iter().filter(|kind| kind.name != "Event") {
        let mut objects =
            std::pin::pin!(cluster.list_metadata(kind, kind.all("").query("labelSelector", marks::SET_HASH)));
        while let Some(object) = objects.try_next().await.unwrap_or_else(|error| {
            unreadable.push(format!("{}: {error}", kind.name));
            None
        }) {
            let Some(orphan) = candidate(object, cluster.agent_namespace())
                .filter(|each| !wanted.contains(&each.release) && !retained.contains(each.metadata.uid()))
            else {
                continue;
            };
            if !is_installed.contains_key(&orphan.release) {
                is_installed.insert(orphan.release.clone(), cluster.has_records(&orphan.release).await?);
            }
            orphans.extend((is_installed.get(&orphan.release) == Some(&false)).then_some(orphan));
        }
    }
    Ok(Survey { orphans, unreadable })
}

/// The object, if this agent's Helm made it and nothing says that it should stay.
fn candidate(object: Value, agent_namespace: &str) -> Option<Orphan> {
    let key = ObjectKey::of(&object);
    let release = ownership::release_of(&object);
    let is_ours = object.annotation(marks::AGENT) == agent_namespace
        && object.label(marks::SET_HASH) == names::set_hash(object.annotation(marks::SET_ID))
        && ownership::we_set_label(&object, marks::SET_HASH)
        && names::is_dns_label(&release.namespace)
        && names::is_release_name(&release.name);
    let should_stay =
        desired::is_kept(&object) || !object.items("/metadata/ownerReferences").is_empty() || object.is_terminating();
    (is_ours && !should_stay).then(|| Orphan {
        deletable: !key.namespace.is_empty() && !desired::is_irreplaceable(&key) && !ownership::is_restored(&object),
        created_at: object.text("/metadata/creationTimestamp").into(),
        object: key,
        release,
        metadata: object,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployed(kind: &str, manager: &str) -> Value {
        let label = format!("f:{}", marks::SET_HASH);
        json!({"apiVersion": "v1", "kind": kind, "metadata": {
            "name": "a", "namespace": "ns",
            "labels": {marks::SET_HASH: names::set_hash("default-a")},
            "annotations": {marks::SET_ID: "default-a", marks::AGENT: "agent", marks::RELEASE_NAME: "a", marks::RELEASE_NAMESPACE: "ns"},
            "managedFields": [{"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": {label: {}}}}}],
        }})
    }

    #[test]
    fn only_what_this_agents_helm_made_is_a_candidate() {
        assert!(candidate(deployed("ConfigMap", "helm"), "agent").unwrap().deletable);
        assert!(!candidate(deployed("PersistentVolumeClaim", "helm"), "agent").unwrap().deletable);
        assert!(candidate(deployed("ConfigMap", "helm"), "other-agent").is_none());
        assert!(candidate(deployed("ConfigMap", "copier"), "agent").is_none());
        let (mut kept, mut owned) = (deployed("ConfigMap", "helm"), deployed("ConfigMap", "helm"));
        kept.set_annotation(marks::RESOURCE_POLICY, "keep");
        owned.set_meta("ownerReferences", json!([{"uid": "1"}]));
        assert!(candidate(kept, "agent").is_none() && candidate(owned, "agent").is_none());
    }
}
