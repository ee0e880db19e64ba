use super::*;
use crate::change::refusal::Fault;
use crate::lifecycle::arbiter::Claim;
use crate::lifecycle::controls::{Controls, Suspension};
use crate::lifecycle::effect::{Effect, Order};
use crate::lifecycle::event::{DeployOutcome, Failure, Resolved};
use crate::lifecycle::fixture::{Fixture, revision};

struct Example {
    machine: DeployMachine,
    fixture: Fixture,
}

impl Example {
    /// A first install whose worker has just been started.
    fn begun() -> Self {
        let mut this = Self { machine: DeployMachine::default(), fixture: Fixture::listed() };
        this.send(DeployMessage::Recheck);
        assert!(matches!(this.fixture.take_job(), Some(Job::Deploy { .. })));
        this
    }

    /// The same, when its files have been rendered.
    fn rendered() -> Self {
        let mut this = Self::begun();
        assert!(matches!(this.report(DeployReport::Resolved(Resolved::default())), Some(Order::Fetch)));
        assert!(matches!(this.report(DeployReport::Fetched), Some(Order::Read)));
        assert!(matches!(this.report(DeployReport::Read([].into())), Some(Order::Render(_))));
        this
    }

    fn send(&mut self, message: DeployMessage) {
        for message in [message, DeployMessage::Advance] {
            self.fixture.with(|bundle, cx| self.machine.step(message, bundle, &VerifyMachine::default(), cx));
        }
    }

    fn report(&mut self, report: DeployReport) -> Option<Order> {
        self.send(DeployMessage::Worker(report));
        self.fixture.take_order()
    }
}

#[test]
fn after_a_deploy_only_records_that_no_longer_hold_the_version_take_a_worker() {
    for (deployed, takes_worker) in [("new", false), ("other", true)] {
        let mut example = Example::rendered();
        assert!(matches!(example.report(DeployReport::Claims(Claim::default())), Some(Order::Deploy(_))));
        example.report(DeployReport::Ended(Ok(DeployOutcome::Installed)));
        assert_eq!(example.machine.phase(), &DeployPhase::Deployed);
        example.fixture.observe(vec![revision(1, deployed, None)], None);
        example.send(DeployMessage::RevisionsChanged);
        assert_eq!(example.fixture.take_job().is_some(), takes_worker, "{deployed}");
    }
}

#[test]
fn an_input_that_changes_while_an_attempt_is_failing_brings_the_retry_at_once() {
    for has_changed in [false, true] {
        let mut example = Example::begun();
        example.report(DeployReport::Resolved(Resolved::default()));
        if has_changed {
            example.send(DeployMessage::RetryNow);
        }
        example.report(DeployReport::Ended(Err(Failure::new(Fault::MissingKey, "no key"))));
        let order = example.report(DeployReport::Resolved(Resolved::default()));
        assert_eq!(matches!(order, Some(Order::Fetch)), has_changed);
    }
}

#[test]
fn a_suspension_stops_an_attempt_until_helm_has_begun() {
    let mut example = Example::rendered();
    let suspension = Some(Suspension { until: None, reason: String::new() });
    example.fixture.bundle.set_controls(Controls { suspension, ..Controls::default() });
    assert!(matches!(example.report(DeployReport::Claims(Claim::default())), Some(Order::Stop)));
    assert!(matches!(example.machine.phase(), DeployPhase::Waiting(Wait::Suspended(_))));
}

#[test]
fn a_closed_window_takes_no_worker_and_is_found_open_also_after_the_clock_has_jumped() {
    let mut example = Example { machine: DeployMachine::default(), fixture: Fixture::listed() };
    example.fixture.close_window();
    example.fixture.observe(vec![revision(1, "old", None)], None);
    example.send(DeployMessage::Recheck);
    for jump in [Duration::ZERO, Duration::from_hours(3), Duration::from_hours(22)] {
        assert!(matches!(example.machine.phase(), DeployPhase::Waiting(Wait::Window { .. })));
        let timer = example.fixture.with(|bundle, cx| {
            example.machine.step(DeployMessage::Advance, bundle, &VerifyMachine::default(), cx);
            cx.timer()
        });
        assert!(example.fixture.take_job().is_none());
        assert_eq!(timer, Some(example.fixture.now.moment + Duration::from_secs(30)));
        example.fixture.pass(Duration::from_secs(30));
        example.fixture.now.wall += jump;
        example.send(DeployMessage::Advance);
    }
    assert!(matches!(example.fixture.take_job(), Some(Job::Deploy { .. })));
}

#[test]
fn a_deploy_that_has_been_rendered_goes_on_when_its_window_closes() {
    let mut example = Example::rendered();
    example.fixture.close_window();
    example.fixture.observe(vec![revision(1, "old", None)], None);
    assert!(matches!(example.report(DeployReport::Claims(Claim::default())), Some(Order::Deploy(_))));
}

#[test]
fn a_bundle_that_is_wrong_is_not_tried_again_until_an_operator_asks() {
    let mut example = Example::rendered();
    example.report(DeployReport::Ended(Err(Failure::new(Fault::Bundle, "bad YAML"))));
    example.send(DeployMessage::RetryNow);
    assert!(matches!(example.report(DeployReport::Resolved(Resolved::default())), Some(Order::Stop)));
    assert_eq!(example.machine.phase(), &DeployPhase::Rejected("bad YAML".into()));
    example.send(DeployMessage::Sync("one".into()));
    assert!(matches!(example.report(DeployReport::Resolved(Resolved::default())), Some(Order::Fetch)));
}

#[test]
fn a_report_out_of_turn_stops_the_worker_and_is_logged() {
    let mut example = Example::begun();
    example.send(DeployMessage::Worker(DeployReport::Claims(Claim::default())));
    assert!(matches!(example.fixture.shared.effects[..], [Effect::UnexpectedReport(_), Effect::Order(_, Order::Stop)]));
}
