//! Whether a new revision proves healthy. The agent watches it itself, with no Helm process and no manager.
//!
//! This machine only reaches the verdict. [`super::remedy`] stores it on Helm's record, and undoes a failed revision.

use std::time::Duration;

use super::context::{Context, MachineSignal};
use super::journal::Reason;
use super::time::Moment;
use super::view::BundleView;
use crate::api::revision::{Revision, Trust, Verdict};
use crate::health::evidence::Evidence;

/// Only the verdict is stored. After a restart the watch begins anew.
#[derive(Debug, Default)]
pub(super) struct VerifyMachine {
    current: Option<Box<Verification>>,
    /// The revision that a failed run of Helm was to make, and the cause, until Helm's records have been read.
    failed_run: Option<(u32, String)>,
}

#[derive(Debug)]
struct Verification {
    revision: u32,
    stage: VerifyStage,
    is_tested: bool,
    /// Once it has been healthy, a Pod that has yet to start no longer counts against it.
    was_healthy: bool,
    /// Since when there has been evidence against it without a break.
    suspect_since: Option<Moment>,
    /// How much of the soak was over when it last paused.
    soaked: Duration,
    /// Some object cannot be read, although Helm's records can.
    is_blind: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum VerifyStage {
    /// It is not healthy yet, or the soak is paused.
    Watching,
    /// The revision looks as if it had failed, and every object is being read once more.
    Confirming,
    /// The revision has failed, and cannot be undone. It still passes if it gets healthy.
    Overdue,
    Testing,
    /// The revision has failed its tests, which are not run again, and cannot be undone.
    TestFailed(String),
    Soaking {
        until: Moment,
    },
    /// The verdict is on its way to Helm's record.
    Concluded(Verdict),
}

pub(super) enum VerifyMessage {
    /// Judge the newest revision by what is known now.
    Advance {
        is_helm_running: bool,
    },
    RunFailed {
        revision: u32,
        cause: String,
    },
    TestsEnded {
        revision: u32,
        failure: Option<String>,
    },
    /// The cluster's API server has been away, which is no verdict on a release, either way.
    Outage,
    /// The bundle has turned to another release.
    Reset,
}

impl VerifyMachine {
    pub fn stage(&self) -> Option<&VerifyStage> {
        self.current.as_ref().map(|current| &current.stage)
    }

    pub fn awaits_tests(&self, revision: u32) -> bool {
        self.of(revision).is_some_and(|current| current.stage == VerifyStage::Testing && !current.is_tested)
    }

    pub fn verdict_on(&self, revision: u32) -> Option<&Verdict> {
        if let VerifyStage::Concluded(verdict) = &self.of(revision)?.stage { Some(verdict) } else { None }
    }

    fn of(&self, revision: u32) -> Option<&Verification> {
        self.current.as_deref().filter(|current| current.revision == revision)
    }

    pub fn step(&mut self, message: VerifyMessage, bundle: &BundleView, cx: &mut Context<'_>) {
        match (message, &mut self.current) {
            (VerifyMessage::Advance { is_helm_running }, _) if !is_helm_running && bundle.is_read() => {
                self.advance(bundle, cx);
            }
            (VerifyMessage::RunFailed { revision, cause }, _) => {
                self.failed_run = bundle.desired().rollout.rolls_back().then_some((revision, cause));
            }
            (VerifyMessage::TestsEnded { revision, failure }, Some(current)) if current.revision == revision => {
                current.is_tested = true;
                let Some(cause) = failure else { return };
                if bundle.revision(Some(revision)).is_some_and(|tested| bundle.can_undo(tested)) {
                    current.stage = VerifyStage::Concluded(Verdict::Failed(cause));
                } else {
                    let message = format!("revision {revision} has failed its tests, and stays: {cause}");
                    cx.record(Reason::VerificationFailed, message, revision);
                    current.stage = VerifyStage::TestFailed(cause);
                }
            }
            (VerifyMessage::Outage, Some(current)) => current.restart(),
            (VerifyMessage::Reset, _) => *self = Self::default(),
            (VerifyMessage::Advance { .. } | VerifyMessage::TestsEnded { .. } | VerifyMessage::Outage, _) => {}
        }
    }

    fn advance(&mut self, bundle: &BundleView, cx: &mut Context<'_>) {
        // If Helm has made no revision, the one that runs is still being verified.
        if let Some((revision, cause)) = self.failed_run.take()
            && bundle.revision(Some(revision)).is_some()
        {
            self.current = Some(Verification::new(revision, VerifyStage::Concluded(Verdict::Failed(cause))).into());
        }
        let awaits_its_mark = |newest: &Revision| {
            let is_due = |verdict: &Verdict| *verdict == Verdict::Passed || bundle.can_undo(newest);
            bundle.has_made(newest) && self.verdict_on(newest.number).is_some_and(|it| newest.lacks(it) && is_due(it))
        };
        if bundle.revisions().last().is_some_and(awaits_its_mark) {
            return;
        }
        self.current.take_if(|current| matches!(current.stage, VerifyStage::Concluded(_)));
        let Some(newest) = bundle.unverified() else {
            return self.current = end_of_probation(bundle, cx).map(Box::new);
        };
        // With objects missing from its record, all that is left may look healthy.
        if bundle.error().is_some() || newest.trust == Trust::Damaged {
            return self.step(VerifyMessage::Outage, bundle, cx);
        }
        if bundle.settled().is_some() {
            self.current.take_if(|current| current.revision != newest.number);
            self.current
                .get_or_insert_with(|| Verification::new(newest.number, VerifyStage::Watching).into())
                .judge(newest, bundle, cx);
        }
    }
}

/// The failure of a revision that crashes soon after it has passed.
fn end_of_probation(bundle: &BundleView, cx: &mut Context<'_>) -> Option<Verification> {
    let (revision, end) = bundle.on_probation(cx.now)?;
    cx.wake_at(cx.now.moment_of(end));
    bundle.settled().filter(|verdicts| verdicts.evidence == Evidence::Crashes)?;
    let verdict = Verdict::Failed(format!("it crashed soon after it had passed: {}", bundle.complaint()?));
    Some(Verification::new(revision.number, VerifyStage::Concluded(verdict)))
}

impl Verification {
    fn new(revision: u32, stage: VerifyStage) -> Self {
        let (suspect_since, soaked) = (None, Duration::ZERO);
        Self { revision, stage, is_tested: false, was_healthy: false, suspect_since, soaked, is_blind: false }
    }

    fn restart(&mut self) {
        if matches!(self.stage, VerifyStage::Watching | VerifyStage::Confirming | VerifyStage::Soaking { .. }) {
            (self.stage, self.suspect_since, self.soaked) = (VerifyStage::Watching, None, Duration::ZERO);
        }
    }

    fn judge(&mut self, revision: &Revision, bundle: &BundleView, cx: &mut Context<'_>) {
        let is_blind = bundle.blind_spot().is_some();
        // An outage may begin so. But the release itself may have broken a kind, so it counts if it outlasts the timeout.
        if std::mem::replace(&mut self.is_blind, is_blind) != is_blind {
            self.restart();
        }
        let complaint = bundle.blind_spot().map(str::to_owned).or_else(|| bundle.complaint());
        let next = match &complaint {
            _ if is_blind && self.stage == VerifyStage::Testing => None,
            None => {
                (self.was_healthy, self.suspect_since) = (true, None);
                self.stage_when_healthy(revision, bundle, cx)
            }
            Some(cause) => self.stage_when_unhealthy(revision, cause, bundle, cx),
        };
        if let Some(next) = next {
            match (&next, complaint) {
                (VerifyStage::Confirming, _) => cx.signal(MachineSignal::ExamineThoroughly),
                (VerifyStage::Overdue, Some(cause)) => {
                    let message = format!("revision {} is not healthy, and stays: {cause}", self.revision);
                    cx.record(Reason::VerificationFailed, message, self.revision);
                }
                _ => {}
            }
            self.stage = next;
            cx.signal(MachineSignal::Report);
        }
        if let VerifyStage::Soaking { until } = self.stage {
            cx.wake_at(until);
        }
    }

    fn stage_when_healthy(
        &self,
        revision: &Revision,
        bundle: &BundleView,
        cx: &mut Context<'_>,
    ) -> Option<VerifyStage> {
        let desired = bundle.desired();
        let soak = Duration::from_secs(desired.rollout.soak_seconds);
        // The labels of a later version do not excuse this one from its tests.
        let earlier = revision.stamp().filter(|stamp| stamp.deployment_id != desired.deployment_id);
        let needs_tests =
            desired.rollout.test || earlier.and_then(|stamp| stamp.verify).is_some_and(|verify| verify.test);
        let passed = Some(VerifyStage::Concluded(Verdict::Passed));
        match self.stage {
            VerifyStage::TestFailed(_) if needs_tests => None,
            _ if needs_tests && !self.is_tested => Some(VerifyStage::Testing).filter(|next| *next != self.stage),
            _ if soak.is_zero() => passed,
            // Otherwise the label has been shortened.
            VerifyStage::Soaking { until } if until <= cx.now.after(soak) => passed.filter(|_| cx.is_due(until)),
            _ => Some(VerifyStage::Soaking { until: cx.now.after(soak.saturating_sub(self.soaked)) }),
        }
    }

    fn stage_when_unhealthy(
        &mut self,
        revision: &Revision,
        cause: &str,
        bundle: &BundleView,
        cx: &mut Context<'_>,
    ) -> Option<VerifyStage> {
        let (rollout, has_lapsed) = (&bundle.desired().rollout, self.was_healthy);
        let timeout = rollout.verify_timeout();
        let evidence = bundle.verdicts().filter(|_| !self.is_blind).map_or(Evidence::Fails, |each| each.evidence);
        let is_suspect = evidence >= if has_lapsed { Evidence::Fails } else { Evidence::Waits };
        self.suspect_since = is_suspect.then(|| self.suspect_since.unwrap_or(cx.now.moment));
        let is_proven = evidence == Evidence::Conclusive
            || (has_lapsed && evidence == Evidence::Crashes)
            || self.suspect_since.is_some_and(|since| cx.is_due(since + timeout));
        if let VerifyStage::Soaking { until } = self.stage {
            self.soaked = Duration::from_secs(rollout.soak_seconds).saturating_sub(until.saturating_sub(cx.now.moment));
        }
        match self.stage {
            VerifyStage::Watching | VerifyStage::Soaking { .. } | VerifyStage::Testing if is_proven => {
                Some(VerifyStage::Confirming)
            }
            VerifyStage::Soaking { .. } | VerifyStage::Testing | VerifyStage::Confirming if !is_proven => {
                Some(VerifyStage::Watching)
            }
            VerifyStage::Overdue if !is_proven => None,
            VerifyStage::Confirming | VerifyStage::Overdue if bundle.can_undo(revision) => {
                let when = if evidence == Evidence::Conclusive {
                    "it failed a check".into()
                } else if has_lapsed && rollout.soak_seconds == 0 {
                    "it failed during its tests".into()
                } else if has_lapsed {
                    "it failed during the soak".into()
                } else if revision.stamp().is_some_and(|stamp| stamp.predecessor.is_some()) {
                    format!("its install timed out after {} s", timeout.as_secs())
                } else {
                    format!("it was not healthy within {} s", timeout.as_secs())
                };
                Some(VerifyStage::Concluded(Verdict::Failed(format!("{when}: {cause}"))))
            }
            VerifyStage::Confirming => Some(VerifyStage::Overdue),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::revision::Verify;
    use crate::api::rollout::DEFAULT_TIMEOUT;
    use crate::lifecycle::fixture::Fixture;
    use crate::lifecycle::verdicts::Verdicts;

    /// Lets the time pass, and ends a pass with this complaint.
    fn look(machine: &mut VerifyMachine, fixture: &mut Fixture, after: Duration, complaint: Option<&str>) {
        fixture.pass(after);
        fixture.observe(fixture.bundle.revisions().to_vec(), complaint);
        fixture.with(|bundle, cx| machine.step(VerifyMessage::Advance { is_helm_running: false }, bundle, cx));
    }

    fn start(fallback: Option<u32>) -> (VerifyMachine, Fixture) {
        (VerifyMachine::default(), Fixture::deployed(Some(Verify { fallback, ..Verify::default() })))
    }

    #[test]
    fn a_revision_that_times_out_is_read_once_more_and_fails_only_if_it_can_be_undone() {
        let failed = VerifyStage::Concluded(Verdict::Failed("it was not healthy within 300 s: it crashes".into()));
        for (fallback, end) in [(Some(1), failed), (None, VerifyStage::Overdue)] {
            let (mut machine, mut fixture) = start(fallback);
            look(&mut machine, &mut fixture, Duration::ZERO, Some("it crashes"));
            look(&mut machine, &mut fixture, DEFAULT_TIMEOUT, Some("it crashes"));
            assert!(fixture.signals.contains(&MachineSignal::ExamineThoroughly));
            look(&mut machine, &mut fixture, Duration::ZERO, Some("it crashes"));
            assert_eq!(machine.stage(), Some(&end));
        }
    }

    /// The verdict after these passes in a soak of 60 s. Each comes after so many seconds, and is healthy or has evidence.
    fn soak(passes: &[(u64, Option<Evidence>)]) -> Option<Verdict> {
        let (mut machine, mut fixture) = start(Some(1));
        fixture.desire(|spec| spec.rollout.soak_seconds = 60);
        for (after, evidence) in passes {
            look_at(&mut machine, &mut fixture, Duration::from_secs(*after), *evidence);
        }
        machine.verdict_on(2).cloned()
    }

    /// Twice, as when a failure is confirmed.
    fn look_at(machine: &mut VerifyMachine, fixture: &mut Fixture, after: Duration, evidence: Option<Evidence>) {
        fixture.pass(after);
        for _ in 0..2 {
            let complaint = evidence.map(|_| "why".into());
            fixture.bundle.take_verdicts(Verdicts {
                complaint,
                evidence: evidence.unwrap_or_default(),
                ..Verdicts::default()
            });
            fixture.with(|bundle, cx| machine.step(VerifyMessage::Advance { is_helm_running: false }, bundle, cx));
        }
    }

    #[test]
    fn a_lapse_pauses_the_soak_and_fails_it_only_on_evidence() {
        let [nothing, waits, fails, crashes] =
            [Evidence::Nothing, Evidence::Waits, Evidence::Fails, Evidence::Crashes].map(Some);
        let failed = Some(Verdict::Failed("it failed during the soak: why".into()));
        assert_eq!(soak(&[(0, None), (50, waits), (999, nothing), (999, None), (9, None)]), None);
        assert_eq!(soak(&[(0, None), (50, waits), (999, waits), (1, None), (10, None)]), Some(Verdict::Passed));
        assert_eq!(soak(&[(0, None), (1, fails), (299, None), (1, fails), (299, fails)]), None);
        assert_eq!(soak(&[(0, None), (1, fails), (300, fails)]), failed);
        assert_eq!(soak(&[(0, None), (1, crashes)]), failed);
        assert_eq!(soak(&[(0, nothing), (999, nothing)]), None, "a node is down from the start");
        assert_eq!(
            soak(&[(0, crashes), (299, None), (60, None)]),
            Some(Verdict::Passed),
            "it had awaited its database"
        );
    }

    #[test]
    fn a_crash_undoes_a_revision_until_its_probation_ends() {
        for (after, evidence, is_undone) in
            [(299, Evidence::Crashes, true), (300, Evidence::Crashes, false), (1, Evidence::Fails, false)]
        {
            let (mut machine, mut fixture) = start(Some(1));
            let mut revisions = fixture.bundle.revisions().to_vec();
            (revisions[1].verdict, revisions[1].passed_at) = (Some(Verdict::Passed), Some(fixture.now.wall));
            fixture.observe(revisions, None);
            assert!(!fixture.bundle.is_final(fixture.now));
            look_at(&mut machine, &mut fixture, Duration::from_secs(after), Some(evidence));
            assert_eq!(matches!(machine.verdict_on(2), Some(Verdict::Failed(_))), is_undone, "{after} {evidence:?}");
        }
    }

    #[test]
    fn an_outage_of_the_api_server_uses_up_no_time() {
        let (mut machine, mut fixture) = start(Some(1));
        look(&mut machine, &mut fixture, Duration::ZERO, Some("it starts"));
        fixture.pass(DEFAULT_TIMEOUT);
        fixture.with(|bundle, cx| machine.step(VerifyMessage::Outage, bundle, cx));
        look(&mut machine, &mut fixture, Duration::ZERO, Some("it starts"));
        assert!(matches!(machine.stage(), Some(VerifyStage::Watching)));
    }
}
