//! A bundle's objects as the agent judged them, with what their controllers have made below them.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use serde::Serialize;
use serde_json::Value;

use super::agents::{Inspector, Monitor};
use super::observe::Release;
use controller_core::api::drift_monitor::{DriftMonitorStatus, Health};
use controller_core::api::keys::ObjectKey;
use controller_core::api::object::Object;
use controller_core::bundle::redact::Redactor;
use controller_core::cluster::resource::Kind;
use controller_core::detect::finding::FindingId;
use controller_core::health::{self, HealthRules};
use controller_core::lifecycle::verdicts::MAX_IN_MONITOR;

/// A CronJob has Jobs, and they have Pods. It also ends a circle of owners.
const DEPTH: usize = 2;

/// One object of a bundle, or one that such an object owns.
#[derive(Debug, Serialize)]
pub struct Node {
    pub object: ObjectKey,
    /// `Synced`, `Modified`, `Missing`, `NotOwned`, `Extra` or `Unknown`. Absent for what a controller made.
    pub state: Option<&'static str>,
    pub health: Health,
    pub message: String,
    pub children: Vec<Node>,
}

impl Inspector {
    pub(super) async fn tree(&self, monitor: &Monitor, warnings: &mut Vec<String>) -> Vec<Node> {
        let report = &monitor.report;
        let mut keys: BTreeSet<ObjectKey> = report.findings.iter().filter_map(|each| each.object.clone()).collect();
        keys.extend(report.unhealthy.iter().map(|each| each.object.clone()));
        let release = match Release::read(&self.cluster(monitor.agent_namespace()), monitor).await {
            Ok(release) => release,
            Err(error) => {
                warnings.push(format!("only objects with a problem are listed: {error}"));
                return keys.into_iter().map(|key| judged(key, report)).collect();
            }
        };
        keys.extend(release.wanted.objects.iter().map(ObjectKey::of));
        let workloads = keys.iter().filter(|key| ["apps", "batch"].contains(&key.group()));
        let owned = self.owned_in(workloads.map(|key| &*key.namespace).collect(), warnings).await;
        let node =
            |key| Node { children: children(&key, &owned, &release.wanted.redactor, DEPTH), ..judged(key, report) };
        let mut nodes: Vec<Node> = keys.into_iter().map(node).collect();
        nodes.sort_by(|one, other| one.object.kind.cmp(&other.object.kind));
        nodes
    }

    async fn owned_in(&self, namespaces: BTreeSet<&str>, warnings: &mut Vec<String>) -> Vec<Value> {
        let kinds = [("apps/v1", "ReplicaSet", "replicasets"), ("batch/v1", "Job", "jobs"), ("v1", "Pod", "pods")];
        let mut owned = Vec::new();
        for kind in kinds.map(|(api_version, name, plural)| Kind::namespaced(api_version, name, plural)) {
            for namespace in &namespaces {
                match self.client.list(&kind, kind.all(namespace)).try_collect::<Vec<_>>().await {
                    Ok(found) => owned.extend(found),
                    Err(error) => warnings.push(format!("{} are not listed: {error}", kind.plural)),
                }
            }
        }
        // A Deployment keeps its old ReplicaSets, scaled to nothing.
        owned.retain(|each| each["spec"]["replicas"] != 0 || each["status"]["replicas"] != 0);
        owned
    }
}

/// The agent lists only what is wrong, and only so much: where it did not look or ran out of room, silence is Unknown.
fn judged(object: ObjectKey, report: &DriftMonitorStatus) -> Node {
    let states = [
        (FindingId::ObjectModified, "Modified"),
        (FindingId::ObjectMissing, "Missing"),
        (FindingId::ObjectNotOwned, "NotOwned"),
        (FindingId::ObjectExtra, "Extra"),
    ];
    let has = |id: FindingId| {
        report.findings.iter().any(|each| each.object.as_ref() == Some(&object) && each.id == id.name())
    };
    let is_whole = |listed: usize| listed < MAX_IN_MONITOR && report.health != Health::Unknown;
    let silence = if is_whole(report.findings.len()) { "Synced" } else { "Unknown" };
    let state = states.into_iter().find(|(id, _)| has(*id)).map_or(silence, |(_, state)| state);
    let (health, message) = match report.unhealthy.iter().find(|each| each.object == object) {
        Some(listed) if listed.health == Health::Missing => (listed.health, String::new()),
        Some(listed) => (listed.health, listed.message.clone()),
        None if is_whole(report.unhealthy.len()) => (Health::Healthy, String::new()),
        None => (Health::Unknown, String::new()),
    };
    Node { object, state: Some(state), health, message, children: Vec::new() }
}

fn children(parent: &ObjectKey, owned: &[Value], redactor: &Redactor, depth: usize) -> Vec<Node> {
    let Some(below) = depth.checked_sub(1) else { return Vec::new() };
    let is_parent = |owner: &Value| owner.kind() == parent.kind && owner.text("/name") == parent.name;
    let is_child = |each: &&Value| {
        each.namespace() == parent.namespace && each.items("/metadata/ownerReferences").iter().any(is_parent)
    };
    let node = |live: &Value| {
        let (object, verdict) = (ObjectKey::of(live), health::assess(live, &[], &HealthRules::default()));
        let message =
            if verdict.health == Health::Healthy { String::new() } else { redactor.text(&verdict.describe()).into() };
        Node {
            children: children(&object, owned, redactor, below),
            object,
            state: None,
            health: verdict.health,
            message,
        }
    };
    owned.iter().filter(is_child).map(node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use controller_core::detect::finding::Finding;

    #[test]
    fn an_object_beyond_the_agents_list_is_not_called_synced() {
        let key = |name: &str| ObjectKey::new("v1", "ConfigMap", "ns", name);
        let modified = Finding::about(FindingId::ObjectModified, &key("a"), "modified").report();
        let report = |count| DriftMonitorStatus {
            health: Health::Healthy,
            findings: vec![modified.clone(); count],
            ..DriftMonitorStatus::default()
        };
        assert_eq!(judged(key("a"), &report(1)).state, Some("Modified"));
        assert_eq!(judged(key("b"), &report(1)).state, Some("Synced"));
        assert_eq!(judged(key("b"), &report(MAX_IN_MONITOR)).state, Some("Unknown"));
    }
}
