use controller_core::api::order::Verb;
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::addressing::{Address, Target, address, commit_to_undo};
use super::state::Outcome;
use super::turn::Turn;
use super::*;

pub const NOW: &str = "2030-01-01T12:00:00Z";

/// Each patch applies to a BundleDeployment that is ready at the commit `beef`, on a cluster of its own.
pub fn fleet(last_seen: &str, patches: &[Value]) -> Fleet {
    let mut fleet = Fleet::default();
    for (index, patch) in patches.iter().enumerate() {
        let (name, home) = (format!("edge-{index}"), format!("cluster-{index}"));
        let metadata = json!({"name": name, "namespace": "shops", "labels": {"wave": index.to_string()}});
        let cluster = json!({"metadata": metadata, "status": {"namespace": home, "agent": {"lastSeen": last_seen}}});
        fleet.clusters.insert(serde_json::from_value(cluster).unwrap());
        let labels = json!({"fleet.cattle.io/commit": "beef", "fleet.cattle.io/bundle-namespace": "shops"});
        let mut deployment = json!({
            "metadata": {"name": "shop", "namespace": home, "labels": labels},
            "spec": {"deploymentID": "a", "stagedDeploymentID": "a", "paused": null},
            "status": {"appliedDeploymentID": "a", "ready": true, "nonModified": true, "conditions": null},
        });
        json_patch::merge(&mut deployment, patch);
        fleet.deployments.insert(serde_json::from_value(deployment).unwrap());
    }
    fleet
}

fn members(fleet: &Fleet) -> Vec<Member<'_>> {
    fleet.rollouts(&HubQuery::default(), NOW.parse().unwrap()).remove(0).members
}

fn groups(fleet: &Fleet) -> Vec<HubGroup> {
    fleet.rollouts(&HubQuery::default(), NOW.parse().unwrap())[0].summary().groups
}

fn waited_for(fleet: &Fleet, goal: &Goal) -> (Outcome, String) {
    let (outcome, seen) = wait::judge(fleet, &HubQuery::default(), goal, NOW.parse().unwrap());
    (outcome, seen.message)
}

fn waited(fleet: &Fleet, commit: &str) -> (Outcome, String) {
    waited_for(fleet, &Goal { commit: commit.into(), ..Goal::default() })
}

/// Mooring's report on a BundleDeployment of Fleet's manager. The patch applies to that of a bundle that is ready.
pub fn reported(patch: Value) -> Value {
    let mut report =
        json!({"deploymentID": "a", "commit": "beef", "runs": true, "runningCommit": "beef", "state": "Ready"});
    json_patch::merge(&mut report, &{ patch });
    let mut status = with("MooringReport", "True", "V1", &report.to_string());
    status["metadata"] = json!({"labels": {"fleet.cattle.io/managed": "true"}});
    status
}

/// It still runs the version that the commit before has brought.
fn untouched() -> Value {
    let mut patch = reported(json!({"deploymentID": "z", "commit": "0ld", "runningCommit": "0ld"}));
    (patch["spec"], patch["status"]["appliedDeploymentID"]) =
        (json!({"deploymentID": "z", "stagedDeploymentID": "z"}), "z".into());
    patch
}

/// Two partitions. `behind` is how many clusters of the second lack the newest version, by the manager's count.
pub fn with_bundle(mut fleet: Fleet, spec: &Value, is_first_available: bool, behind: usize) -> Fleet {
    let rest = fleet.deployments.items.len() - 1;
    let partitions = json!([
        {"name": "canary", "count": 1, "summary": {"desiredReady": 1, "ready": usize::from(is_first_available)}},
        {"name": "rest", "count": rest, "summary": {"desiredReady": rest, "ready": rest - behind, "waitApplied": behind}},
    ]);
    let summary = json!({"desiredReady": rest + 1, "waitApplied": behind});
    let status = json!({"partitions": partitions, "summary": summary, "unavailablePartitions": usize::from(!is_first_available)});
    let bundle = json!({"metadata": {"name": "shop", "namespace": "shops"}, "spec": spec, "status": status});
    fleet.bundles.insert(serde_json::from_value(bundle).unwrap());
    fleet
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
        (with("Deployed", "False", "Error", ""), ErrApplied, Pending),
        (sent(with("Deployed", "Unknown", "", "")), Deploying, Pending),
        (sent(rollout("AwaitingApproval")), AwaitingApproval, Pending),
        (sent(rollout("AwaitingWindow")), HubState::AwaitingWindow, Pending),
        (sent(rollout("Suspended")), Suspended, Pending),
        (rollout("Suspended"), Suspended, Outcome::Ready),
        (rollout("Soaking"), Soaking, Pending),
        (reported(json!({"state": "ErrApplied"})), ErrApplied, Pending),
        (reported(json!({"state": "Rejected"})), Rejected, Failed),
        (sent(reported(json!({"state": "Rejected"}))), WaitApplied, Pending),
        (json!({"metadata": {"labels": {"fleet.cattle.io/content-name": "b"}}}), OutOfSync, Pending),
        (not_ready(""), NotReady, Pending),
        (json!({"status": {"nonModified": false}}), Modified, Pending),
        (json!({"spec": {"deploymentID": null}, "status": null}), OutOfSync, Pending),
    ] {
        let fleet = fleet(NOW, std::slice::from_ref(&patch));
        assert_eq!((groups(&fleet)[0].state, waited(&fleet, "BE").0), (state, outcome), "{patch}");
    }
}

#[test]
fn neither_another_commit_nor_no_cluster_at_all_ends_a_wait() {
    let patches = [json!({}), with("Installed", "False", "Error", "")];
    let said = "0 of 2 clusters ready, 2 at another commit".into();
    assert_eq!(waited(&fleet(NOW, &patches), "cafe"), (Outcome::Pending, said));
    assert_eq!(waited(&fleet(NOW, &[]), "").0, Outcome::Pending);
}

#[test]
fn a_change_of_values_alone_shows_in_the_bundles_status_or_is_unknown() {
    use Turn::{Come, Unknown, Waits};
    let three = || fleet(NOW, &[reported(json!({})), untouched(), untouched()]);
    let declared = json!({"rolloutStrategy": {"partitions": [{"clusterName": "edge-0"}, {"clusterSelector": {}}]}});
    for spec in [json!({}), declared] {
        for (is_first_available, behind, rest) in
            [(true, 0, Come), (false, 2, Waits), (false, 1, Unknown), (false, 0, Unknown)]
        {
            let fleet = with_bundle(three(), &spec, is_first_available, behind);
            let turns: Vec<_> = members(&fleet).iter().map(|member| (member.partition, member.turn)).collect();
            assert_eq!(turns, [(Some(0), Come), (Some(1), rest), (Some(1), rest)]);
            assert_eq!(waited(&fleet, "beef").0 == Outcome::Ready, rest == Come);
            assert_eq!(members(&fleet)[1].running_commit(), if rest == Come { "beef" } else { "0ld" });
        }
    }
    assert_eq!(waited(&three(), "beef").1, "1 of 3 clusters ready, 2 not known to have been sent it");
}

/// So Fleet's manager counts while the first of two pilots waits for approval.
#[test]
fn a_partition_holds_the_next_back_although_its_own_count_is_within_its_limit() {
    let mut fleet = fleet(NOW, &[reported(json!({})), untouched(), untouched()]);
    let partitions = json!([
        {"count": 2, "maxUnavailable": 1, "unavailable": 1, "summary": {"desiredReady": 2, "waitApplied": 2}},
        {"count": 1, "maxUnavailable": 1, "summary": {"desiredReady": 1, "waitApplied": 1}},
    ]);
    let status = json!({"partitions": partitions, "unavailablePartitions": 1, "maxUnavailablePartitions": 0});
    let bundle = json!({"metadata": {"name": "shop", "namespace": "shops"}, "status": status});
    fleet.bundles.insert(serde_json::from_value(bundle).unwrap());
    assert_eq!(members(&fleet)[2].turn, Turn::Waits);
}

#[test]
fn a_partition_may_name_a_cluster_group() {
    let partitions = json!([{"clusterGroup": "pilots"}, {"clusterName": "edge-0"}]);
    let mut fleet = with_bundle(
        fleet(NOW, &[json!({}), json!({}), json!({})]),
        &json!({"rolloutStrategy": {"partitions": partitions}}),
        true,
        0,
    );
    let group = json!({"metadata": {"name": "pilots", "namespace": "shops"}, "spec": {"selector": {"matchLabels": {"wave": "1"}}}});
    fleet.groups.insert(serde_json::from_value(group).unwrap());
    assert_eq!(members(&fleet).iter().map(|member| member.partition).collect::<Vec<_>>(), [Some(1), Some(0), None]);
}

#[test]
fn a_share_of_the_clusters_can_be_enough_and_too_many_failures_end_the_wait() {
    let failed = reported(json!({"state": "RolledBack"}));
    let fleet = fleet(NOW, &[json!({}), json!({}), not_ready(""), failed]);
    let outcome = |text: &str| waited_for(&fleet, &Goal { min_ready: text.parse().unwrap(), ..Goal::default() }).0;
    assert_eq!(
        ["50%", "2", "50.1%", "76%"].map(outcome),
        [Outcome::Ready, Outcome::Ready, Outcome::Pending, Outcome::Failed]
    );
    assert!(["0", "0%", "101%", "NaN%", "most"].iter().all(|text| text.parse::<MinReady>().is_err()));
}

#[test]
fn the_report_of_a_cluster_that_has_not_been_heard_from_does_not_count() {
    let (long_ago, ignoring) = ("2030-01-01T11:00:00Z", Goal { ignore_silent: true, ..Goal::default() });
    let fresh = json!({"status": {"conditions": [{"type": "Ready", "lastUpdateTime": NOW}]}});
    let two = fleet(long_ago, &[json!({}), fresh]);
    let found: Vec<_> = groups(&two).into_iter().map(|each| (each.state, each.clusters[0].name.clone())).collect();
    assert_eq!(found, [(HubState::Silent, "edge-0".into()), (HubState::Ready, "edge-1".into())]);
    assert_eq!([waited(&two, "").0, waited_for(&two, &ignoring).0], [Outcome::Pending, Outcome::Ready]);
    assert_eq!(waited_for(&fleet(long_ago, &[json!({})]), &ignoring).0, Outcome::Pending);
}

#[test]
fn clusters_share_a_group_if_their_causes_differ_only_in_names_and_numbers() {
    let messages = ["out of memory", "web-5ffcd6597-9srzw crashes on edge-1", "web-7c9d8b6f4-xkqzw crashes on edge-2"];
    let groups = groups(&fleet(NOW, &messages.map(not_ready)));
    let found: Vec<_> = groups.iter().map(|each| (each.clusters.len(), &*each.message)).collect();
    assert_eq!(found, [(2, messages[1]), (1, messages[0])]);
    assert_eq!(groups[0].clusters[1].message, messages[2]);
}

#[test]
fn drift_is_told_by_its_fields_whichever_agent_reports_it() {
    let object = json!({"kind": "ConfigMap", "namespace": "shop", "name": "settings"});
    let mut entry = object.clone();
    entry["patch"] = r#"{"data":{"mode":"blue"}}"#.into();
    let drift = json!([{"object": object, "change": "modified", "fields": ["/data/mode"], "authors": ["vi"]}]);
    let patches = [
        json!({"status": {"nonModified": false, "modifiedStatus": [entry]}}),
        reported(json!({"state": "Modified", "cause": "it is held", "drift": drift})),
    ];
    let fleet = fleet(NOW, &patches);
    assert_eq!(
        members(&fleet).into_iter().map(|member| member.verdict.message).collect::<Vec<_>>(),
        [
            "ConfigMap shop/settings is modified: /data/mode",
            "it is held; ConfigMap shop/settings is modified by vi: /data/mode"
        ]
    );
}

#[test]
fn a_rollback_undoes_only_the_commit_that_is_meant() {
    let addresses = |fleet: &Fleet| {
        let members = members(fleet);
        let commit = commit_to_undo(&members).unwrap();
        members
            .iter()
            .map(|member| address(Verb::Rollback, &Target::new(&commit, &members), member))
            .collect::<Vec<_>>()
    };
    let two = || fleet(NOW, &[reported(json!({})), untouched()]);
    assert_eq!(addresses(&with_bundle(two(), &json!({}), false, 1)), [Address::Sent, Address::Next]);
    assert!(matches!(addresses(&with_bundle(two(), &json!({}), true, 0))[..], [Address::Sent, Address::Nobody(_)]));
    let late =
        with_bundle(fleet(NOW, &[reported(json!({"commit": "ear1y"})), reported(json!({}))]), &json!({}), true, 0);
    assert_eq!(addresses(&late), [Address::Sent, Address::Sent]);
    let unchanged = with_bundle(fleet(NOW, &[untouched(), untouched()]), &json!({}), true, 0);
    assert_eq!(addresses(&unchanged), [Address::Sent, Address::Sent]);
    let mixed = with_bundle(fleet(NOW, &[untouched(), reported(json!({"commit": "f00"}))]), &json!({}), true, 0);
    assert!(commit_to_undo(&members(&mixed)).unwrap_err().contains("--commit: 0ld, f00"));
}

#[test]
fn an_approval_is_for_the_commit_that_it_names_and_needs_an_agent_that_takes_orders() {
    let fleet = with_bundle(fleet(NOW, &[reported(json!({})), untouched(), json!({})]), &json!({}), false, 2);
    let addresses = |commit| {
        members(&fleet)
            .iter()
            .map(|member| address(Verb::Approve, &Target::new(commit, &members(&fleet)), member))
            .collect::<Vec<_>>()
    };
    assert!(matches!(addresses("beef")[..], [Address::Sent, Address::Next, Address::Refused(_)]));
    assert!(matches!(addresses("0ld")[..], [Address::Refused(_), Address::Sent, Address::Refused(_)]));
}

#[test]
fn a_commit_that_a_cluster_has_made_up_reaches_no_command() {
    let fleet = fleet(NOW, &[reported(json!({"commit": "$(reboot)", "runningCommit": "`id`"}))]);
    assert_eq!((members(&fleet)[0].own_commit(), members(&fleet)[0].running_commit()), (None, ""));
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
    let state = |theirs: &str, mooring: &str| {
        let mut patch = with("Rollout", "Unknown", "AwaitingApproval", "it waits");
        let writes = json!([{"manager": "fleetagent", "time": theirs}, {"manager": "mooring", "time": mooring}]);
        patch["metadata"] = json!({"managedFields": writes});
        groups(&fleet(NOW, &[patch]))[0].state
    };
    let earlier = "2030-01-01T11:00:00Z";
    assert_eq!((state(earlier, NOW), state(NOW, earlier)), (HubState::AwaitingApproval, HubState::Ready));
}
