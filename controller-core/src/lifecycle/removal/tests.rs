use super::*;
use crate::lifecycle::controls::Controls;
use crate::lifecycle::event::{Answer, RemovalSurvey};
use crate::lifecycle::fixture::Fixture;
use crate::lifecycle::view::Presence;

struct Example {
    machine: RemovalMachine,
    fixture: Fixture,
}

impl Example {
    /// The bundle is proven gone, and the worker has surveyed its release and been ordered to ask the manager again.
    fn proving() -> Self {
        let mut this = Self { machine: RemovalMachine::default(), fixture: Fixture::deployed(None) };
        this.fixture.bundle.set_presence(Presence::Gone);
        this.send(RemovalMessage::GivenUp(&this.fixture.bundle.desired().clone()));
        let survey = RemovalSurvey { revisions: this.fixture.bundle.revisions().to_vec(), ..RemovalSurvey::default() };
        assert!(matches!(this.report(RemovalReport::Surveyed(survey)), Some(Order::Prove)));
        this
    }

    fn send(&mut self, message: RemovalMessage<'_>) {
        for message in [message, RemovalMessage::Advance] {
            self.fixture.with(|bundle, cx| self.machine.step(message, bundle, cx));
        }
    }

    fn report(&mut self, report: RemovalReport) -> Option<Order> {
        let job = self.machine.0.values().find_map(|each| each.1.job()).unwrap().clone();
        self.send(RemovalMessage::Worker(&job, report));
        self.fixture.take_order()
    }

    fn cancel(&mut self) {
        self.fixture.bundle.set_controls(Controls { removal: Some(RemovalChoice::Cancel), ..Controls::default() });
    }
}

#[test]
fn a_release_is_uninstalled_on_fresh_proof_and_then_its_remains_go() {
    let mut example = Example::proving();
    assert!(matches!(example.report(RemovalReport::Answered(Answer::ProvenGone)), Some(Order::Remove(_))));
    assert!(matches!(example.report(RemovalReport::Uninstalled), Some(Order::Clean(_))));
    example.report(RemovalReport::Ended(Ok(crate::lifecycle::event::Outcome::Done)));
    assert!(example.fixture.bundle.former_releases().is_empty());
}

#[test]
fn a_bundle_that_is_back_by_the_time_of_the_proof_loses_nothing() {
    let back = Fixture::listed().bundle.deployment().unwrap().as_ref().clone();
    let order = Example::proving().report(RemovalReport::Answered(Answer::Present(Box::new(back))));
    assert!(matches!(order, Some(Order::Stop)));
}

#[test]
fn a_cancellation_counts_until_the_last_step() {
    let mut early = Example::proving();
    early.cancel();
    assert!(matches!(early.report(RemovalReport::Answered(Answer::ProvenGone)), Some(Order::Stop)));
    assert_eq!(early.machine.held().next().unwrap().reason, HoldReason::Cancelled);

    let mut late = Example::proving();
    late.report(RemovalReport::Answered(Answer::ProvenGone));
    late.cancel();
    assert!(matches!(late.report(RemovalReport::Uninstalled), Some(Order::Stop)));
}
