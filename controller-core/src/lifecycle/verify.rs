//! Whether a new revision proves healthy. The agent watches it itself, with no Helm process and no manager.

use std::time::Duration;

use super::bundle::Bundle;
use super::context::Context;
use super::effect::Undo;
use super::journal::Reason;
use super::phase::Phase;
use super::time::Moment;
use super::verdicts::Verdicts;
use crate::api::drift_monitor::Health;
use crate::api::keys::ObjectKey;
use crate::api::revision::{self, Revision, Trust, Verdict, Verify};
use crate::detect::finding::FindingId;
use crate::detect::release_state::{has_run, last_deploy, past_revisions};

/// During the soak, for a lapse that no Pod gives a cause for: a node may be draining, or a workload scaling up.
const LAPSE_GRACE: Duration = Duration::from_secs(30);
/// A release that flaps is not healthy, however soon it recovers.
const MAX_LAPSES: u32 = 3;

/// Only the verdict is stored, on the revision's record. After a restart the watch begins anew.
#[derive(Debug)]
pub(super) struct Verification {
    pub revision: u32,
    pub stage: Stage,
    pub is_tested: bool,
    /// How often it has stopped being healthy during the soak.
    lapses: u32,
    /// Some object cannot be read, although Helm's records can.
    is_blind: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stage {
    Watching {
        deadline: Moment,
    },
    /// It looks as if it had failed, and every object is being read once more.
    Confirming,
    /// It has failed, and cannot be undone. It still passes if it gets healthy.
    Overdue,
    Testing,
    /// The same for its tests, which are not run again.
    TestFailed(String),
    Soaking {
        until: Moment,
    },
    /// The verdict is on its way to the record.
    Concluded(Verdict),
}

/// Of the objects that could not go back, to follow the words "was rolled back".
fn describe_stayed(stayed: &[ObjectKey]) -> String {
    const MAX_NAMED: usize = 5;
    let mut names: Vec<String> = stayed.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    names.extend((stayed.len() > MAX_NAMED).then(|| format!("{} more", stayed.len() - MAX_NAMED)));
    if names.is_empty() { String::new() } else { format!(", but for what cannot go back ({})", names.join(", ")) }
}

impl Verification {
    fn new(revision: u32, stage: Stage) -> Self {
        Self { revision, stage, is_tested: false, lapses: 0, is_blind: false }
    }
}

impl Bundle {
    /// The newest revision, if it has yet to prove healthy.
    pub(super) fn unverified(&self) -> Option<&Revision> {
        let newest = self.revisions().last().filter(|newest| self.has_made(newest) && newest.is_original())?;
        let is_open = newest.phase == revision::Phase::Deployed && newest.verdict.is_none() && !newest.removing;
        (is_open && newest.verify().is_some() && self.desired.rollout.verifies()).then_some(newest)
    }

    /// How the next revision is to be verified.
    pub(super) fn plan_verification(&self) -> Option<Verify> {
        let is_failed_install =
            |each: &Revision| each.verify().is_some_and(|verify| verify.uninstall) && !has_run(each);
        self.desired.rollout.verifies().then(|| Verify {
            fallback: self.last_good(),
            // Undoing an install uninstalls, which would delete objects that were there before.
            uninstall: self.desired.rollout.atomic
                && self.revisions().iter().all(is_failed_install)
                && self.stale.is_empty(),
            test: self.desired.rollout.test,
        })
    }

    /// The newest revision that has passed. One that was never verified passes by being ready when it is replaced.
    fn last_good(&self) -> Option<u32> {
        let is_ready = self.observed.verdicts.as_ref().is_some_and(Verdicts::is_ready);
        let is_vouched = |each: &Revision| {
            self.revisions()
                .iter()
                .any(|later| later.verify().is_some_and(|verify| verify.fallback == Some(each.number)))
        };
        let has_passed = |each: &&Revision| match each.verify() {
            Some(_) => each.verdict == Some(Verdict::Passed),
            None => {
                self.desired.rollout.atomic || is_vouched(each) || (is_ready && each.phase == revision::Phase::Deployed)
            }
        };
        let own = past_revisions(self.revisions(), (&self.agent_namespace, &self.name));
        // A person's release, which this bundle takes over or has taken over without success so far.
        let has_none = own.clone().all(|each| each.verify().is_some_and(|verify| verify.fallback.is_some()));
        let since_uninstall =
            self.revisions().iter().rev().take_while(|each| each.phase != revision::Phase::Uninstalled);
        let taken_over = since_uninstall.filter(|each| has_none && each.stated_origin().is_none() && has_run(each));
        let can_return = |each: &&Revision| match each.trust {
            Trust::Unknown => each.phase == revision::Phase::Deployed,
            trust => trust != Trust::Damaged,
        };
        own.filter(can_return)
            .find(has_passed)
            .or_else(|| taken_over.into_iter().find(can_return))
            .map(|each| each.number)
    }

    /// Whether a revision that fails would be undone.
    fn can_undo(&self, revision: &Revision) -> bool {
        let rollout = &self.desired.rollout;
        self.way_back(revision)
            .is_some_and(|undo| if undo == Undo::Uninstall { rollout.atomic } else { rollout.rolls_back() })
    }

    /// How the revision's stamp says that it is undone, if that is still possible.
    pub(super) fn way_back(&self, revision: &Revision) -> Option<Undo> {
        let (stamp, verify) = (revision.stamp()?, revision.verify()?);
        let fallback = self.revision(verify.fallback).filter(|target| target.trust != Trust::Damaged);
        let predecessor = stamp.predecessor.clone().filter(|predecessor| self.stale.contains_key(&predecessor.release));
        let rollback = fallback.map(|target| Undo::Rollback(target.number));
        rollback.or(predecessor.map(Undo::Return)).or(verify.uninstall.then_some(Undo::Uninstall))
    }

    /// For a run of Helm that has failed through the bundle's own fault.
    pub(super) fn fail_verification(&mut self, revision: u32, cause: &str) {
        self.failed_run = self.desired.rollout.rolls_back().then(|| (revision, cause.into()));
    }

    pub(super) fn tests_ended(&mut self, revision: u32, failure: Option<String>, cx: &mut Context<'_>) {
        let can_undo = self.revision(Some(revision)).is_some_and(|tested| self.can_undo(tested));
        let Some(verification) = self.verification.as_mut().filter(|each| each.revision == revision) else { return };
        verification.is_tested = true;
        match failure {
            Some(cause) if can_undo => verification.stage = Stage::Concluded(Verdict::Failed(cause)),
            Some(cause) => {
                let message = format!("revision {revision} has failed its tests, and stays: {cause}");
                verification.stage = Stage::TestFailed(cause);
                self.record(Reason::VerificationFailed, &message, revision, cx);
            }
            None => {}
        }
    }

    /// An outage of the cluster's own API server is no verdict on a release, either way.
    pub(super) fn restart_verification(&mut self, cx: &mut Context<'_>) {
        if let Some(Verification {
            stage: stage @ (Stage::Watching { .. } | Stage::Confirming | Stage::Soaking { .. }),
            lapses,
            ..
        }) = &mut self.verification
        {
            (*stage, *lapses) = (Stage::Watching { deadline: cx.now.after(self.desired.rollout.verify_timeout()) }, 0);
        }
    }

    /// The first thing that keeps the revision from passing.
    pub(super) fn complaint(&self, verdicts: &Verdicts) -> Option<String> {
        let missing =
            || verdicts.findings.iter().find(|each| each.id == FindingId::ObjectMissing).map(|each| each.title.clone());
        let degraded =
            verdicts.unhealthy.iter().find(|each| each.health == Health::Degraded && self.desired.rollout.is_gated());
        verdicts
            .complaint
            .clone()
            .or_else(missing)
            .or_else(|| degraded.map(|each| format!("{} {}", each.object, each.message)))
    }

    pub(super) fn advance_verification(&mut self, cx: &mut Context<'_>) {
        if !self.observed.is_read() || matches!(self.phase, Phase::Deploying(..)) {
            return;
        }
        // If Helm has made no revision, the one that runs is still being verified.
        if let Some((revision, cause)) = self.failed_run.take()
            && self.revision(Some(revision)).is_some()
        {
            self.verification = Some(Verification::new(revision, Stage::Concluded(Verdict::Failed(cause))));
        }
        if let Some(Verification { revision, stage: Stage::Concluded(verdict), .. }) = &self.verification {
            let newest =
                self.revisions().last().filter(|newest| newest.number == *revision && newest.verdict.is_none());
            let holds =
                |newest: &Revision| self.has_made(newest) && (*verdict == Verdict::Passed || self.can_undo(newest));
            if newest.is_some_and(holds) {
                return;
            }
            self.verification = None;
        }
        let Some(newest) = self.unverified() else { return self.verification = None };
        let (revision, can_undo) = (newest.number, self.can_undo(newest));
        // With objects missing from its record, all that is left may look healthy.
        if self.observed.error.is_some() || newest.trust == Trust::Damaged {
            return self.restart_verification(cx);
        }
        let Some(verdicts) = self.observed.settled() else { return };
        let (is_blind, is_broken) = (verdicts.blind_spot.is_some(), verdicts.is_broken);
        let complaint = verdicts.blind_spot.clone().or_else(|| self.complaint(verdicts));
        // An outage may begin so. But the release itself may have broken a kind, so it counts if it outlasts the timeout.
        if self.verification.as_mut().is_some_and(|each| std::mem::replace(&mut each.is_blind, is_blind) != is_blind) {
            self.restart_verification(cx);
        }
        let watching = Stage::Watching { deadline: cx.now.after(self.desired.rollout.verify_timeout()) };
        let mut verification = self
            .verification
            .take()
            .filter(|each| each.revision == revision)
            .unwrap_or(Verification::new(revision, watching));
        verification.is_blind = is_blind;
        let next = match &complaint {
            _ if is_blind && verification.stage == Stage::Testing => None,
            None => self.stage_when_healthy(&verification, cx),
            Some(cause) => self.stage_when_unhealthy(&mut verification, (cause, is_broken), can_undo, cx),
        };
        if let Some(next) = next {
            if next == Stage::Confirming {
                self.observed.is_doubted = true;
                self.distrust_release(cx.now);
            }
            if let (Stage::Overdue, Some(cause)) = (&next, complaint) {
                let message = format!("revision {revision} is not healthy, and stays: {cause}");
                self.record(Reason::VerificationFailed, &message, revision, cx);
            }
            verification.stage = next;
            self.report_soon(cx);
        }
        if let Stage::Watching { deadline } = &mut verification.stage {
            // The label may have been shortened meanwhile.
            *deadline = cx.now.after(self.desired.rollout.verify_timeout()).min(*deadline);
        }
        if let Stage::Watching { deadline: at } | Stage::Soaking { until: at } = verification.stage {
            cx.is_due(at);
        }
        self.verification = Some(verification);
    }

    fn stage_when_healthy(&self, verification: &Verification, cx: &mut Context<'_>) -> Option<Stage> {
        let (rollout, soak) = (&self.desired.rollout, Duration::from_secs(self.desired.rollout.soak_seconds));
        // The labels of a later version do not excuse this one from its tests.
        let stamp = self.revision(Some(verification.revision)).and_then(Revision::stamp);
        let earlier = stamp.filter(|stamp| stamp.deployment_id != self.desired.deployment_id);
        let needs_tests = rollout.test || earlier.and_then(|stamp| stamp.verify).is_some_and(|verify| verify.test);
        match verification.stage {
            Stage::TestFailed(_) if needs_tests => None,
            _ if needs_tests && !verification.is_tested => {
                Some(Stage::Testing).filter(|next| *next != verification.stage)
            }
            // The label may have been shortened meanwhile.
            Stage::Soaking { until } if until > cx.now.after(soak) => {
                Some(Stage::Soaking { until: cx.now.after(soak) })
                    .filter(|_| !soak.is_zero())
                    .or(Some(Stage::Concluded(Verdict::Passed)))
            }
            Stage::Soaking { until } if !cx.is_due(until) => None,
            Stage::Soaking { .. } => Some(Stage::Concluded(Verdict::Passed)),
            _ if soak.is_zero() => Some(Stage::Concluded(Verdict::Passed)),
            _ => Some(Stage::Soaking { until: cx.now.after(soak) }),
        }
    }

    fn stage_when_unhealthy(
        &self,
        verification: &mut Verification,
        (cause, is_broken): (&str, bool),
        can_undo: bool,
        cx: &mut Context<'_>,
    ) -> Option<Stage> {
        let timeout = self.desired.rollout.verify_timeout();
        let has_lapsed = verification.lapses > 0;
        match verification.stage {
            Stage::Soaking { .. } | Stage::Testing => {
                verification.lapses += 1;
                let is_over = is_broken || verification.lapses >= MAX_LAPSES;
                Some(if is_over {
                    Stage::Confirming
                } else {
                    Stage::Watching { deadline: cx.now.after(timeout.min(LAPSE_GRACE)) }
                })
            }
            Stage::Watching { deadline } if (has_lapsed && is_broken) || cx.is_due(deadline) => Some(Stage::Confirming),
            Stage::Confirming | Stage::Overdue if can_undo => {
                let is_new_release = self
                    .revision(Some(verification.revision))
                    .and_then(Revision::stamp)
                    .is_some_and(|stamp| stamp.predecessor.is_some());
                let when = if has_lapsed {
                    "it failed during the soak".into()
                } else if is_new_release {
                    format!("its install timed out after {} s", timeout.as_secs())
                } else {
                    format!("it was not healthy within {} s", timeout.as_secs())
                };
                Some(Stage::Concluded(Verdict::Failed(format!("{when}: {cause}"))))
            }
            Stage::Confirming => Some(Stage::Overdue),
            _ => None,
        }
    }

    /// The last revision that was deployed, if it has failed its verification or an operator has turned it down.
    pub(super) fn condemned(&self) -> Option<(&Revision, &str)> {
        let last = last_deploy(self.revisions()).filter(|last| self.has_made(last))?;
        Some((last, last.failure()?))
    }

    /// The rollback that has undone [`Self::condemned`].
    pub(super) fn restored(&self) -> Option<&Revision> {
        self.revisions().last().filter(|newest| newest.rollback && newest.phase == revision::Phase::Deployed)
    }

    /// Numbers begin anew when a release is installed again, so the record's UID is part of it.
    fn failure_id(&self, failed: &Revision) -> String {
        format!("{} {}", self.desired.release.at(failed.number), failed.uid)
    }

    /// Once the manager has asked for something else, a return to the version that failed is a new decision.
    pub(super) fn note_superseded_failure(&mut self, cx: &Context<'_>) {
        let is_superseded = |failed: &&Revision| {
            self.is_wanted() && failed.stamp().is_some_and(|stamp| stamp.deployment_id != self.desired.deployment_id)
        };
        let id = self.condemned().map(|(failed, _)| failed).filter(is_superseded).map(|failed| self.failure_id(failed));
        if let Some(id) = id.filter(|id| *id != self.report.superseded_failure) {
            self.report.superseded_failure = id;
            self.monitor.due.by(cx.now.moment);
        }
    }

    /// What has become of the wanted version, if it is not to be deployed again.
    pub(super) fn describe_undoing(&self) -> Option<String> {
        // Another bundle that deploys the same release gives no reason to try this version again.
        let since_uninstall =
            self.revisions().iter().rev().take_while(|each| each.phase != revision::Phase::Uninstalled);
        let own = since_uninstall.filter(|each| !each.rollback).find(|each| self.has_made(each));
        let condemned = self.condemned().map(|(last, _)| last).or(own)?;
        let cause = condemned.failure()?;
        let holds = if cause.starts_with(super::remediate::BY_HAND) {
            self.controls.rollback.as_ref().is_some_and(|request| {
                request.from == condemned.number && request.is_for(&self.desired.deployment_id, condemned)
            })
        } else {
            let stamp = condemned.stamp()?;
            stamp.deployment_id == self.desired.deployment_id
                && self.report.superseded_failure != self.failure_id(condemned)
                && self.inputs.as_ref().is_none_or(|inputs| inputs.hash == stamp.inputs)
        };
        let fate = match self.restored() {
            _ if self.condemned().is_none() => "has failed, and another has taken its place".into(),
            Some(restored) => {
                format!("was rolled back, as revision {}{}", restored.number, describe_stayed(&restored.stayed))
            }
            None => "is being undone".into(),
        };
        holds.then(|| format!("revision {} {fate}: {cause}", condemned.number))
    }
}
