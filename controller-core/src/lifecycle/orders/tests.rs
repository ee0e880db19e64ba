use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::api::caller::Caller;
use crate::api::drift_monitor::{RESUMED_AT, SUSPEND_REASON, SUSPEND_UNTIL};
use crate::api::order::OrderResult::{Done, Lapsed, Refused, Superseded, Underway, Waiting};
use crate::api::{marks, status::BundleStatus};
use crate::lifecycle::admission::{Write, admit};
use crate::lifecycle::controls::Controls;
use crate::lifecycle::fixture::{Fixture, revision};
use crate::lifecycle::view::Presence;

/// The machine, with a DriftMonitor that takes its writes.
struct Site {
    machine: OrderMachine,
    fixture: Fixture,
    monitor: Value,
    writes: usize,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn order(verb: Verb, second: i64) -> HubOrder {
    let (id, deployment_id) = (format!("{verb}-{second}"), "new".into());
    HubOrder { verb, id, time: at(second), deployment_id, reason: "why".into(), ..HubOrder::default() }
}

impl Site {
    fn new(fixture: Fixture) -> Self {
        let mut this = Self { machine: OrderMachine::default(), fixture, monitor: json!({}), writes: 0 };
        this.annotate(&json!({}));
        this
    }

    fn send(&mut self, message: OrderMessage) {
        let (deploy, verify) = (&DeployMachine::default(), &VerifyMachine::default());
        let sources =
            OrderSources { deploy, verify, remedy: &RemedyMachine::default(), examine: &ExamineMachine::default() };
        self.fixture.with(|bundle, cx| self.machine.step(message, bundle, sources, cx));
    }

    fn annotate(&mut self, patch: &Value) {
        json_patch::merge(&mut self.monitor, patch);
        self.fixture.bundle.set_controls(Controls::of(&self.monitor));
        self.send(OrderMessage::MonitorSeen(Some(self.monitor.to_string())));
    }

    fn edit_deployment(&mut self, edit: impl FnOnce(&mut crate::api::bundle_deployment::BundleDeployment)) {
        let mut deployment = (**self.fixture.bundle.deployment().unwrap()).clone();
        edit(&mut deployment);
        self.fixture.bundle.set_presence(Presence::Listed(Arc::new(deployment).into()));
    }

    fn receive(&mut self, orders: &[HubOrder]) {
        let annotations = orders.iter().map(|each| (each.annotation(), json!(each).to_string())).collect();
        self.edit_deployment(|deployment| deployment.metadata.annotations = Some(annotations));
        self.send(OrderMessage::Advance);
    }

    fn settle(&mut self) -> Vec<OrderResult> {
        self.send(OrderMessage::Advance);
        while let Some(Job::WriteControls(write)) = self.fixture.take_job() {
            self.writes += 1;
            self.send(OrderMessage::Written(Ok(())));
            self.annotate(&write.patch);
            self.send(OrderMessage::Advance);
        }
        self.machine.outcomes().iter().map(|each| each.result).collect()
    }

    fn take(&mut self, orders: &[HubOrder]) -> Vec<OrderResult> {
        self.receive(orders);
        self.settle()
    }

    fn may_deploy(&mut self) -> bool {
        self.fixture.with(|bundle, cx| admit(Write::Deploy(bundle), cx).is_ok())
    }

    fn send_version(&mut self, id: &str, commit: &str) {
        self.edit_deployment(|deployment| {
            deployment.spec.deployment_id = id.into();
            deployment.metadata.labels = Some([(marks::COMMIT.into(), commit.into())].into());
        });
        self.fixture.desire(|spec| (spec.deployment_id, spec.commit) = (id.into(), commit.into()));
    }
}

#[test]
fn a_suspension_holds_from_its_arrival_also_against_a_version_that_came_with_it() {
    let mut site = Site::new(Fixture::deployed(None));
    site.send_version("newer", "c");
    site.receive(&[order(Verb::Suspend, 1)]);
    assert!(!site.may_deploy());
    assert_eq!(site.settle(), [Done]);
    assert!(!site.may_deploy());
}

#[test]
fn an_order_is_carried_out_once_whatever_is_restored_or_lost() {
    let mut site = Site::new(Fixture::deployed(None));
    site.take(&[order(Verb::Suspend, 1)]);
    site.take(&[order(Verb::Suspend, 2)]);
    site.annotate(&json!({"metadata": {"annotations": {SUSPEND_REASON: null}}}));
    site.take(&[order(Verb::Suspend, 1)]);
    site.take(&[order(Verb::Suspend, 2)]);
    assert_eq!((site.writes, site.may_deploy()), (2, true));

    let report = AgentReport { orders: site.machine.outcomes().to_vec(), ..AgentReport::default() };
    let mut anew = Site::new(Fixture::deployed(None));
    let status = BundleStatus { conditions: vec![report.to_condition()], ..BundleStatus::default() };
    anew.edit_deployment(|deployment| deployment.status = Some(status));
    anew.take(&[order(Verb::Suspend, 2)]);
    assert_eq!(anew.writes, 0);
}

#[test]
fn a_write_whose_outcome_was_never_stored_is_not_repeated() {
    let mut site = Site::new(Fixture::deployed(None));
    site.take(&[order(Verb::Rollback, 1)]);
    site.send(OrderMessage::Recalled(Vec::new()));
    assert_eq!((site.settle(), site.writes), (vec![Underway], 1));
}

#[test]
fn a_write_that_fails_is_tried_again_later() {
    let mut site = Site::new(Fixture::deployed(None));
    site.receive(&[order(Verb::Suspend, 1)]);
    site.fixture.take_job().unwrap();
    site.send(OrderMessage::Written(Err(Failure::transient("away"))));
    assert_eq!((site.settle(), site.may_deploy()), (vec![], false));
    site.fixture.pass(Duration::from_mins(1));
    assert_eq!(site.settle(), [Done]);
}

#[test]
fn an_order_lapses_with_its_version_and_does_not_return_with_it() {
    let mut site = Site::new(Fixture::deployed(None));
    site.send_version("newer", "c");
    assert_eq!(site.take(&[order(Verb::Rollback, 1)]), [Lapsed]);
    site.send_version("new", "d");
    assert_eq!((site.settle(), site.writes), (vec![Lapsed], 0));
}

#[test]
fn an_approval_ahead_of_a_clusters_turn_is_for_that_commit_alone() {
    for (commit, result) in [("c", Done), ("d", Lapsed)] {
        let mut site = Site::new(Fixture::deployed(None));
        site.fixture.desire(|spec| spec.rollout.approval = true);
        site.send_version("new", "c");
        assert_eq!(site.take(&[HubOrder { next_commit: "c".into(), ..order(Verb::Approve, 1) }]), [Waiting]);
        site.send_version("newer", commit);
        assert_eq!((site.settle(), site.may_deploy()), (vec![result], result == Done));
    }
}

#[test]
fn a_rollback_keeps_out_a_version_that_has_yet_to_run_and_leaves_the_one_that_does() {
    let mut site = Site::new(Fixture::deployed(None));
    site.send_version("newer", "c");
    assert_eq!(site.take(&[HubOrder { deployment_id: "newer".into(), ..order(Verb::Rollback, 1) }]), [Done]);
    assert!(!site.may_deploy() && site.fixture.bundle.rollback_request(2).is_none());
    site.send_version("newest", "d");
    assert!(site.may_deploy());
}

#[test]
fn a_rollback_ahead_of_a_clusters_turn_outlasts_a_commit_that_brings_the_same_files_and_replaces_no_other() {
    let ahead = HubOrder { next_commit: "c".into(), next_content: "bad".into(), ..order(Verb::Rollback, 2) };
    for (version, result) in [("bad:1", Done), ("mended:1", Lapsed)] {
        let mut site = Site::new(Fixture::deployed(None));
        site.send_version("new", "c");
        assert_eq!(site.take(&[order(Verb::Rollback, 1), ahead.clone()]), [Underway, Waiting]);
        site.send_version(version, "d");
        assert_eq!((site.settle().pop(), site.may_deploy()), (Some(result), result == Lapsed));
    }
}

#[test]
fn a_rollback_goes_past_every_revision_of_the_commit() {
    let mut site = Site::new(Fixture::listed());
    site.send_version("new", "b");
    let made = [(1, "old", "a"), (2, "unforced", "b"), (3, "new", "b"), (4, "new", "b")].map(|(number, id, commit)| {
        let mut made = revision(number, id, None);
        made.origin.as_mut().unwrap().commit = commit.into();
        made
    });
    site.fixture.observe(made.into(), None);
    site.take(&[order(Verb::Rollback, 1)]);
    assert_eq!(site.fixture.bundle.requested_target(4), Some(Ok(1)));
}

#[test]
fn a_first_install_cannot_be_rolled_back() {
    let mut site = Site::new(Fixture::listed());
    site.fixture.observe(vec![revision(1, "new", None)], None);
    assert_eq!((site.take(&[order(Verb::Rollback, 1)]), site.may_deploy()), (vec![Refused], true));
}

#[test]
fn the_later_of_the_hubs_order_and_the_sites_stands() {
    let on_site = |second| {
        let caller = Caller { order: "site".into(), time: Some(at(second)), ..Caller::default() };
        caller.patch(&json!({SUSPEND_REASON: "stock taking", SUSPEND_UNTIL: null}))
    };
    for (second, result) in [(1, Done), (3, Superseded)] {
        let mut site = Site::new(Fixture::deployed(None));
        site.annotate(&on_site(second));
        assert_eq!((site.take(&[order(Verb::Resume, 2)]), site.may_deploy()), (vec![result], result == Done));

        let mut site = Site::new(Fixture::deployed(None));
        site.annotate(&json!({"metadata": {"annotations": {RESUMED_AT: at(second)}}}));
        assert_eq!((site.take(&[order(Verb::Suspend, 2)]), site.may_deploy()), (vec![result], result != Done));
    }
}

#[test]
fn what_was_ordered_and_taken_back_while_the_cluster_was_away_does_not_happen() {
    let mut site = Site::new(Fixture::deployed(None));
    assert_eq!(
        (site.take(&[order(Verb::Rollback, 1), order(Verb::Resume, 2)]), site.writes),
        (vec![Superseded, Done], 0)
    );
}
