//! How an attempt to deploy ends, and when the next one comes.

use super::DeployMachine;
use super::phase::{Attempt, AttemptStep, DeployPhase, PhaseChange, Retry};
use crate::api::drift_monitor::Rejected;
use crate::api::revision::{Phase, Revision};
use crate::change::refusal::Fault;
use crate::lifecycle::context::{Context, MachineSignal};
use crate::lifecycle::event::{DeployOutcome, Failure};
use crate::lifecycle::journal::{JournalEntry, Reason};
use crate::lifecycle::view::BundleView;
use crate::retry::Backoff;

impl DeployMachine {
    pub(super) fn end_attempt(
        &mut self,
        result: Result<DeployOutcome, Failure>,
        bundle: &mut BundleView,
        cx: &mut Context<'_>,
    ) -> PhaseChange {
        let Some(attempt) = self.attempt.take() else { return PhaseChange::Stay };
        let revision = if let AttemptStep::Running(run) = &attempt.step { Some(run.revision) } else { None };
        let number = revision.unwrap_or_default();
        let made = attempt.deployment.release().at(number);
        let now = cx.now.wall;
        // The manager may have sent another commit meanwhile.
        let is_wanted = bundle.desired().deployment_id == attempt.deployment.spec.deployment_id;
        let commit = if is_wanted { &bundle.desired().commit } else { attempt.deployment.commit() }.to_owned();
        let record = |reason, message: &str, revision| {
            let commit = commit.clone();
            MachineSignal::Record(JournalEntry { revision, commit, ..JournalEntry::new(reason, message, now) })
        };
        match &result {
            Ok(DeployOutcome::Installed) => cx.signal(record(Reason::Deployed, &format!("installed {made}"), number)),
            Ok(DeployOutcome::Upgraded) => cx.signal(record(Reason::Deployed, &format!("upgraded to {made}"), number)),
            Ok(_) => {}
            Err(failure) => {
                if !matches!(failure.fault, Fault::Incomplete | Fault::MissingKey) {
                    cx.signal(record(Reason::DeployFailed, &failure.message, 0));
                }
                if let Some(revision) = self.revision_to_undo(&attempt, revision, failure, bundle, cx) {
                    cx.signal(MachineSignal::RunFailed { revision, cause: failure.message.clone() });
                }
            }
        }
        // How a version has fared that is no longer wanted says nothing about the one that is.
        if !bundle.is_wanted() || bundle.desired().deployment_id != attempt.deployment.spec.deployment_id {
            return PhaseChange::Recheck;
        }
        match result {
            Ok(DeployOutcome::Stopped) => PhaseChange::Recheck,
            Ok(DeployOutcome::Copied) => PhaseChange::Settle(DeployPhase::Deployed),
            Ok(DeployOutcome::Installed | DeployOutcome::Upgraded | DeployOutcome::Unchanged) => {
                self.rejected = None;
                bundle.note_deploy(&cx.shared.kube_version);
                cx.signal(MachineSignal::Deployed { has_run_helm: revision.is_some() });
                PhaseChange::Settle(DeployPhase::Deployed)
            }
            Err(failure) => PhaseChange::Settle(self.phase_after(*attempt, failure, bundle, cx)),
        }
    }

    /// The revision that has failed with this attempt, if another try would not mend it.
    fn revision_to_undo(
        &self,
        attempt: &Attempt,
        revision: Option<u32>,
        failure: &Failure,
        bundle: &BundleView,
        cx: &Context<'_>,
    ) -> Option<u32> {
        if self.is_stranded(&attempt.id, failure, bundle, cx) {
            return revision.filter(|_| failure.has_run_hooks).or(bundle.revisions().last().map(|each| each.number));
        }
        let is_own_fault = matches!(failure.fault, Fault::Workload | Fault::Bundle);
        revision.filter(|_| is_own_fault && attempt.deployment.release() == *bundle.release())
    }

    /// Whether an upgrade has written some of its objects, and the rest has been denied for as long as a revision has
    /// to get healthy.
    fn is_stranded(&self, attempt: &str, failure: &Failure, bundle: &BundleView, cx: &Context<'_>) -> bool {
        let DeployPhase::Retrying(retry) = &self.phase else { return false };
        let is_half_applied = |each: &Revision| bundle.has_made(each) && each.is_original() && each.reached_objects;
        let mut failed = bundle.revisions().iter().rev().take_while(|each| each.phase == Phase::Failed);
        failure.is_denial
            && retry.attempt == attempt
            && retry.since + bundle.desired().rollout.verify_timeout() <= cx.now.moment
            && failed.any(is_half_applied)
    }

    fn phase_after(
        &mut self,
        attempt: Attempt,
        failure: Failure,
        bundle: &BundleView,
        cx: &Context<'_>,
    ) -> DeployPhase {
        let is_costly = failure.is_costly();
        let Failure { fault, awaits_kinds, is_denial, message, .. } = failure;
        let backoff = match fault {
            Fault::Transient if is_costly => Backoff::HOOKS,
            Fault::Workload => Backoff::HOOKS,
            Fault::Transient => Backoff::HELM,
            Fault::Incomplete => Backoff::seconds(1, 15),
            // The key's Secret is watched, so its arrival brings the retry.
            Fault::MissingKey => Backoff::seconds(60, 1800),
            Fault::Bundle => {
                // Without resolved inputs, the fault is found again at no cost.
                let rejected =
                    Rejected { attempt: attempt.id, message: message.clone(), awaits_kinds, rolled_back: false };
                self.rejected = Some(rejected).filter(|rejected| !rejected.attempt.is_empty());
                return DeployPhase::Rejected(message);
            }
        };
        let (failures, since) = match &self.phase {
            DeployPhase::Retrying(last)
                if last.attempt == attempt.id && (last.fault, last.is_costly) == (fault, is_costly) =>
            {
                (last.failures.saturating_add(1), last.since)
            }
            _ => (1, cx.now.moment),
        };
        let mut at =
            if attempt.is_overtaken && !is_costly { cx.now.moment } else { cx.now.retry_at(backoff, failures) };
        let rollout = &bundle.desired().rollout;
        let deadline = since + rollout.verify_timeout();
        // The try that decides on a rollback is not put off by a long back-off.
        if is_denial && rollout.rolls_back() && deadline > cx.now.moment {
            at = at.min(deadline.max(cx.now.after(backoff.first)));
        }
        self.rejected.take_if(|_| !attempt.id.is_empty());
        DeployPhase::Retrying(Retry {
            attempt: attempt.id,
            failures,
            at,
            fault,
            awaits_kinds,
            is_costly,
            since,
            message,
        })
    }
}
