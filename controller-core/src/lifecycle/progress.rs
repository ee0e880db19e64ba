//! How far a rollout has got, in words.

use k8s_openapi::jiff::Timestamp;

use super::bundle::Bundle;
use super::context::Context;
use super::phase::{Phase, Step, Wait};
use super::verify::Stage;
use crate::api::condition::{Condition, REHEARSED, ROLLOUT, format_time};

fn with(text: String, cause: &str) -> String {
    if cause.is_empty() { text } else { format!("{text}: {cause}") }
}

impl Bundle {
    /// What the attempt that is under way waits for, since when, and why.
    pub(super) fn describe_attempt(&self) -> Option<String> {
        let waiting = |since, what: &str| format!("waiting since {} for {what}", format_time(since));
        let what = match &self.phase {
            Phase::Deploying(_, run) if let Some((progress, since)) = &run.waits_for => {
                return Some(with(waiting(*since, &progress.what), &progress.cause));
            }
            Phase::Preparing(_, Step::Resolving | Step::Fetching) => "its files to be downloaded",
            Phase::Preparing(_, Step::Queued | Step::Claiming(_)) => "its turn",
            Phase::Preparing(_, Step::Reading | Step::Rendering) => "its files to be rendered",
            _ => "its objects to be written",
        };
        Some(waiting(self.phase.attempt()?.slow_since?, what))
    }

    /// The same, or else what the verification of a revision waits for.
    pub(super) fn describe_progress(&self) -> Option<String> {
        let of_attempt = self.describe_attempt();
        if of_attempt.is_some() || matches!(self.phase, Phase::Deploying(..)) {
            return of_attempt;
        }
        let revision =
            self.unverified().filter(|_| matches!(self.phase.at_rest(), Phase::Pending | Phase::Deployed))?;
        let (number, since) =
            (revision.number, Timestamp::from_second(revision.written_at).map(format_time).unwrap_or_default());
        let complaint =
            self.observed.verdicts.as_ref().and_then(|verdicts| self.complaint(verdicts)).unwrap_or_default();
        let waiting = format!("waiting since {since} for revision {number}");
        Some(match self.stage() {
            Some(Stage::Testing) => format!("{waiting} to pass its tests"),
            Some(Stage::TestFailed(cause)) => format!("revision {number} has failed its tests: {cause}"),
            Some(Stage::Soaking { .. }) => {
                format!("{waiting} to soak: it must stay healthy for {} s", self.desired.rollout.soak_seconds)
            }
            Some(Stage::Overdue) => with(format!("timed out, and still {waiting} to be ready"), &complaint),
            _ => with(format!("{waiting} to be ready"), &complaint),
        })
    }

    fn stage(&self) -> Option<&Stage> {
        self.verification.as_ref().map(|verification| &verification.stage)
    }

    /// Whether the revision has failed its verification, and stays because it cannot be undone.
    pub(super) fn is_overdue(&self) -> bool {
        matches!(self.stage(), Some(Stage::Overdue | Stage::TestFailed(_)))
    }

    /// Sets or removes `Rollout` and `Rehearsed`.
    pub(super) fn set_rollout_conditions(&self, conditions: &mut Vec<Condition>, cx: &Context<'_>) {
        let rehearsed = self.rehearsal.as_deref().map(super::rehearse::Rehearsal::condition);
        for (kind, condition) in [(ROLLOUT, self.rollout_condition(cx)), (REHEARSED, rehearsed)] {
            match condition {
                Some(condition) => condition.set_in(conditions, cx.now.wall),
                None => conditions.retain(|condition| condition.kind != kind),
            }
        }
    }

    fn rollout_condition(&self, cx: &Context<'_>) -> Option<Condition> {
        let verifying = self.describe_progress().filter(|_| self.describe_attempt().is_none());
        let (status, reason, message) = match (self.phase.at_rest(), verifying, self.stage()) {
            (Phase::RolledBack(cause), ..) => (Some(false), "RolledBack", cause.clone()),
            (_, Some(text), _) if self.is_overdue() => (Some(false), "Failed", text),
            (_, Some(text), Some(Stage::Testing)) => (None, "Testing", text),
            (_, Some(text), Some(Stage::Soaking { .. })) => (None, "Soaking", text),
            (_, Some(text), _) => (None, "Verifying", text),
            (Phase::Waiting(Wait::Approval(text)), ..) => (None, "AwaitingApproval", text.clone()),
            _ => (None, "Suspended", self.controls.suspension_at(cx.now.wall)?.describe()),
        };
        Some(Condition::new(ROLLOUT, status, reason, &message))
    }
}
