use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::state::Outcome;
use super::*;

const NOW: &str = "2030-01-01T12:00:00Z";

/// Each patch applies to a BundleDeployment that is ready at the commit `beef`, on a cluster of its own.
fn status(last_seen: &str, patches: &[Value]) -> HubStatus {
    let query = HubQuery::default();
    let mut tally = Tally::new(&query, selector::parse("").unwrap(), NOW.parse().unwrap());
    for (index, patch) in patches.iter().enumerate() {
        let (name, namespace) = (format!("edge-{index}"), format!("cluster-{index}"));
        let cluster =
            json!({"metadata": {"name": name}, "status": {"namespace": namespace, "agent": {"lastSeen": last_seen}}});
        tally.add_cluster(serde_json::from_value(cluster).unwrap());
        let mut deployment = json!({
            "metadata": {"name": "shop", "namespace": namespace, "labels": {"fleet.cattle.io/commit": "beef"}},
            "spec": {"deploymentID": "a", "stagedDeploymentID": "a", "paused": null},
            "status": {"appliedDeploymentID": "a", "ready": true, "nonModified": true, "conditions": null},
        });
        json_patch::merge(&mut deployment, patch);
        tally.add_deployment(serde_json::from_value(deployment).unwrap());
    }
    tally.finish()
}

fn with(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": status, "reason": reason, "message": message}]}})
}

fn not_ready(message: &str) -> Value {
    let mut patch = with("Ready", "False", "Error", message);
    patch["status"]["ready"] = false.into();
    patch
}

#[test]
fn each_report_has_its_state_and_only_a_verdict_on_this_version_ends_a_wait() {
    use HubState::*;
    use Outcome::{Failed, Pending};
    let changed = |mut patch: Value, spec: Value| {
        patch["spec"] = spec;
        patch
    };
    let sent = |patch| changed(patch, json!({"deploymentID": "b", "stagedDeploymentID": "b"}));
    let staged = |patch| changed(patch, json!({"stagedDeploymentID": "b"}));
    let rolled_back = with(
        "Installed",
        "False",
        "Error",
        "not installed: release shop failed, and has been rolled back due to atomic being set",
    );
    let rollout = |reason| with("Rollout", "True", reason, "");
    for (patch, state, outcome) in [
        (json!({}), Ready, Outcome::Ready),
        (rolled_back.clone(), RolledBack, Failed),
        (rollout("RolledBack"), RolledBack, Failed),
        (sent(rolled_back.clone()), WaitApplied, Pending),
        (staged(rolled_back), RolledBack, Pending),
        (with("Installed", "False", "Error", "bad YAML"), Rejected, Failed),
        (staged(json!({})), OutOfSync, Pending),
        (staged(with("Rehearsed", "False", "Error", "")), RehearsalFailed, Pending),
        (sent(with("Deployed", "False", "Error", "")), ErrApplied, Pending),
        (sent(with("Deployed", "Unknown", "", "")), Deploying, Pending),
        (sent(rollout("AwaitingApproval")), AwaitingApproval, Pending),
        (sent(rollout("AwaitingWindow")), HubState::AwaitingWindow, Pending),
        (sent(rollout("Suspended")), Suspended, Pending),
        (rollout("Suspended"), Suspended, Outcome::Ready),
        (rollout("Soaking"), Soaking, Pending),
        (not_ready(""), NotReady, Pending),
        (json!({"status": {"nonModified": false}}), Modified, Pending),
        (json!({"spec": {"deploymentID": null}, "status": null}), OutOfSync, Pending),
    ] {
        let status = status(NOW, std::slice::from_ref(&patch));
        assert_eq!((status.bundles[0].groups[0].state, wait::judge(status, "BE").0), (state, outcome), "{patch}");
    }
}

#[test]
fn neither_another_commit_nor_no_cluster_at_all_ends_a_wait() {
    let patches = [json!({}), with("Installed", "False", "Error", "")];
    let (outcome, seen) = wait::judge(status(NOW, &patches), "cafe");
    assert_eq!((outcome, seen.message.as_str()), (Outcome::Pending, "0 of 2 clusters ready, 2 at another commit"));
    assert_eq!(wait::judge(status(NOW, &[]), "").0, Outcome::Pending);
}

#[test]
fn the_report_of_a_cluster_that_has_not_been_heard_from_does_not_count() {
    let fresh = json!({"status": {"conditions": [{"type": "Ready", "lastUpdateTime": NOW}]}});
    let status = status("2030-01-01T11:00:00Z", &[json!({}), fresh]);
    let found: Vec<_> = status.bundles[0].groups.iter().map(|each| (each.state, &*each.clusters[0].name)).collect();
    assert_eq!(found, [(HubState::Silent, "edge-0"), (HubState::Ready, "edge-1")]);
    assert_eq!(wait::judge(status, "").0, Outcome::Pending);
}

#[test]
fn clusters_share_a_group_if_their_causes_differ_only_in_names_and_numbers() {
    let messages = ["out of memory", "web-5ffcd6597-9srzw crashes on edge-1", "web-7c9d8b6f4-xkqzw crashes on edge-2"];
    let status = status(NOW, &messages.map(not_ready));
    let found: Vec<_> = status.bundles[0].groups.iter().map(|each| (each.clusters.len(), &*each.message)).collect();
    assert_eq!(found, [(2, messages[1]), (1, messages[0])]);
}

#[test]
fn a_selector_is_read_as_kubectl_reads_it() {
    let labels = [("env", "prod"), ("example.com/zone", "a")].map(|(key, value)| (key.into(), value.into())).into();
    for (text, selects) in [
        ("env=prod, example.com/zone in (a, b),!canary", true),
        ("env,tier!=web,env notin (dev)", true),
        ("env==dev", false),
        ("env=prod,tier", false),
    ] {
        assert_eq!(selector::parse(text).unwrap().matches(&labels), selects, "{text}");
    }
    for text in ["env prod", "=a", "env in a", "!env=a"] {
        assert!(selector::parse(text).is_err(), "{text}");
    }
}

#[test]
fn what_mooring_has_said_counts_only_until_fleets_agent_reports() {
    let state = |fleet: &str, mooring: &str| {
        let mut patch = with("Rollout", "Unknown", "AwaitingApproval", "it waits");
        let writes = json!([{"manager": "fleetagent", "time": fleet}, {"manager": "mooring", "time": mooring}]);
        patch["metadata"] = json!({"managedFields": writes});
        status(NOW, &[patch]).bundles[0].groups[0].state
    };
    let earlier = "2030-01-01T11:00:00Z";
    assert_eq!((state(earlier, NOW), state(NOW, earlier)), (HubState::AwaitingApproval, HubState::Ready));
}
