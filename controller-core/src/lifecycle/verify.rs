//! Whether a new revision proves healthy. The agent watches it itself, with no Helm process and no manager.

use super::bundle::Bundle;
use super::context::Context;
use super::phase::Phase;
use super::time::Moment;
use crate::api::revision::{self, Revision, Verdict, Verify};
use crate::detect::finding::FindingId;
use crate::detect::release_state::{has_run, last_deploy};

/// Only the verdict is stored, on the revision's record. After a restart the watch begins anew.
#[derive(Debug)]
pub(super) struct Verification {
    pub revision: u32,
    pub stage: Stage,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stage {
    Watching {
        deadline: Moment,
    },
    /// The time is up, and every object is being read once more.
    Confirming,
    /// It has failed, and cannot be undone. It still passes if it gets healthy.
    Overdue,
    /// The verdict is on its way to the record.
    Concluded(Verdict),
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
        let is_first =
            self.revisions().iter().all(|each| each.verify().is_some_and(|verify| verify.uninstall) && !has_run(each));
        self.desired.rollout.verifies().then(|| Verify {
            fallback: self.last_good(),
            // Undoing an install uninstalls, which would delete objects that were there before.
            uninstall: self.desired.rollout.atomic && is_first && self.stale.is_empty(),
        })
    }

    /// The newest revision of this bundle that ran, and that passed if it had to.
    fn last_good(&self) -> Option<u32> {
        let since_uninstall =
            self.revisions().iter().rev().take_while(|each| each.phase != revision::Phase::Uninstalled);
        let has_passed = |each: &Revision| each.verify().is_none() || each.verdict == Some(Verdict::Passed);
        let mut good = since_uninstall.filter(|each| self.has_made(each) && has_run(each) && !each.removing);
        good.find(|each| has_passed(each)).map(|each| each.number)
    }

    /// Whether a revision that fails would be undone.
    pub(super) fn can_undo(&self, revision: &Revision) -> bool {
        let verify = revision.verify().unwrap_or_default();
        let rollout = &self.desired.rollout;
        (rollout.rolls_back() && self.revision(verify.fallback).is_some()) || (rollout.atomic && verify.uninstall)
    }

    /// For a run of Helm that has failed through the bundle's own fault.
    pub(super) fn fail_verification(&mut self, revision: u32, cause: &str) {
        if self.desired.rollout.rolls_back() {
            self.verification = Some(Verification { revision, stage: Stage::Concluded(Verdict::Failed(cause.into())) });
        }
    }

    /// An outage of the cluster's own API server is no verdict on a release.
    pub(super) fn restart_verification(&mut self, _: &mut Context<'_>) {
        self.verification.take_if(|each| matches!(each.stage, Stage::Watching { .. } | Stage::Confirming));
    }

    pub(super) fn advance_verification(&mut self, cx: &mut Context<'_>) {
        if !self.observed.is_read() || matches!(self.phase, Phase::Deploying(..)) {
            return;
        }
        if let Some(Verification { revision, stage: Stage::Concluded(verdict) }) = &self.verification {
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
        let (revision, can_undo, timeout) =
            (newest.number, self.can_undo(newest), self.desired.rollout.verify_timeout());
        if self.observed.blind_spot().is_some() {
            return self.restart_verification(cx);
        }
        let Some(verdicts) = self.observed.settled() else { return };
        let missing = || verdicts.findings.iter().find(|each| each.id == FindingId::ObjectMissing);
        let complaint = verdicts.complaint.clone().or_else(|| missing().map(|finding| finding.title.clone()));
        let before = self.verification.take().filter(|each| each.revision == revision).map(|each| each.stage);
        let stage = match (before.unwrap_or(Stage::Watching { deadline: cx.now.after(timeout) }), complaint) {
            (_, None) => Stage::Concluded(Verdict::Passed),
            (Stage::Watching { deadline }, _) if cx.is_due(deadline) => {
                self.observed.is_doubted = true;
                self.distrust_release(cx.now);
                Stage::Confirming
            }
            (Stage::Confirming | Stage::Overdue, Some(cause)) if can_undo => {
                Stage::Concluded(Verdict::Failed(format!("it was not healthy within {} s: {cause}", timeout.as_secs())))
            }
            (Stage::Confirming, _) => {
                self.report_soon(cx);
                Stage::Overdue
            }
            (stage, _) => stage,
        };
        self.verification = Some(Verification { revision, stage });
    }

    /// The last revision that was deployed, if it has failed its verification.
    pub(super) fn condemned(&self) -> Option<(&Revision, &str)> {
        let last = last_deploy(self.revisions()).filter(|last| self.has_made(last))?;
        Some((last, last.failure()?))
    }

    /// The rollback that has undone [`Self::condemned`].
    pub(super) fn restored(&self) -> Option<&Revision> {
        self.revisions().last().filter(|newest| newest.rollback && newest.phase == revision::Phase::Deployed)
    }

    /// What has become of the wanted version, if it has failed its verification.
    pub(super) fn describe_undoing(&self) -> Option<String> {
        let (condemned, cause) = self.condemned()?;
        let stamp = condemned.stamp()?;
        let has_same_inputs = self.inputs.as_ref().is_none_or(|inputs| inputs.hash == stamp.inputs);
        if stamp.deployment_id != self.desired.deployment_id || !has_same_inputs {
            return None;
        }
        let fate = match (self.restored(), stamp.verify.and_then(|verify| verify.fallback)) {
            (Some(restored), _) => format!("was rolled back, as revision {}", restored.number),
            (None, Some(_)) => "is being undone".into(),
            (None, None) => "is being uninstalled".into(),
        };
        Some(format!("revision {} {fate}: {cause}", condemned.number))
    }
}
