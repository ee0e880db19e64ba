use std::time::Duration;

use super::*;
use crate::api::drift_monitor::RollbackRequest;
use crate::api::revision::{Phase, Revision, Verdict, Verify};
use crate::lifecycle::controls::Controls;
use crate::lifecycle::fixture::Fixture;

struct Example {
    machine: RemedyMachine,
    fixture: Fixture,
}

impl Example {
    /// Revision 2 is changed by `edit`, and falls back to revision 1.
    fn new(edit: impl FnOnce(&mut Revision)) -> Self {
        let mut fixture = Fixture::deployed(Some(Verify { fallback: Some(1), ..Verify::default() }));
        let mut revisions = fixture.bundle.revisions().to_vec();
        edit(&mut revisions[1]);
        fixture.observe(revisions, None);
        Self { machine: RemedyMachine::default(), fixture }
    }

    fn failed() -> Self {
        Self::new(|newest| (newest.phase, newest.verdict) = (Phase::Failed, Some(Verdict::Failed("it crashes".into()))))
    }

    fn advance(&mut self) {
        let advance = RemedyMessage::Advance { is_deploy_waiting: false };
        self.fixture.with(|bundle, cx| self.machine.step(advance, bundle, &VerifyMachine::default(), cx));
    }

    fn report(&mut self, report: RemedyReport) -> Option<Order> {
        if matches!(report, RemedyReport::Ended(_)) {
            self.fixture.shared.arbiter.end(self.machine.job().unwrap());
        }
        let message = RemedyMessage::Worker(report);
        self.fixture.with(|bundle, cx| self.machine.step(message, bundle, &VerifyMachine::default(), cx));
        self.advance();
        self.fixture.take_order()
    }

    /// Starts a job, and returns its first order.
    fn begin(&mut self) -> Option<Order> {
        self.advance();
        self.fixture.take_job()?;
        self.report(RemedyReport::Read(self.fixture.bundle.revisions().into()))
    }
}

#[test]
fn a_revision_that_is_marked_as_failed_goes_back_to_its_fallback() {
    let mut example = Example::failed();
    assert!(matches!(example.begin(), Some(Order::Undo(Undo::Rollback(1)))));
    assert!(matches!(example.report(RemedyReport::Claims(Claim::default())), Some(Order::Rollback(_))));
    example.report(RemedyReport::Ended(Ok(Outcome::Done)));
    assert!(
        matches!(&example.fixture.signals[..], [MachineSignal::Record(entry)] if entry.reason == Reason::RolledBack)
    );
}

#[test]
fn a_rollback_whose_hooks_have_run_is_tried_again_slowly() {
    let mut example = Example::failed();
    example.begin();
    example.report(RemedyReport::Ended(Err(Failure { has_run_hooks: true, ..Failure::transient("no") })));
    example.fixture.pass(Duration::from_secs(29));
    assert!(example.begin().is_none() && example.machine.failure() == Some("no"));
    example.fixture.pass(Duration::from_secs(5));
    assert!(example.begin().is_some());
}

#[test]
fn a_dead_helm_is_marked_and_so_is_an_operators_rollback() {
    let mut stuck = Example::new(|newest| newest.phase = Phase::PendingUpgrade);
    assert!(matches!(stuck.begin(), Some(Order::Mark(Mark::Interrupted, _))));

    let mut healthy = Example::new(|_| {});
    assert!(healthy.begin().is_none());
    let rollback = Some(RollbackRequest { from: 2, ..RollbackRequest::default() });
    healthy.fixture.bundle.set_controls(Controls { rollback, ..Controls::default() });
    assert!(matches!(healthy.begin(), Some(Order::Mark(Mark::TurnedDown(_), _))));
}
