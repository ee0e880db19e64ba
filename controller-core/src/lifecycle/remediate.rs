//! What a release's own records call for: unlocking it, noting a verdict, undoing a failure. No manager is needed.

use std::time::Duration;

use super::arbiter::Claim;
use super::bundle::Bundle;
use super::context::Context;
use super::effect::{Job, JobId, Mark, Order, ReturnOrder, Undo};
use super::event::{Failure, Outcome, Report};
use super::gate::purpose;
use super::journal::Reason;
use super::phase::Phase;
use super::time::Moment;
use super::verify::{Stage, Verification};
use crate::api::drift_monitor::{Rejected, RollbackRequest};
use crate::api::keys::ReleaseKey;
use crate::api::revision::{self, Revision, Trust, Verdict};
use crate::change::refusal::Fault;
use crate::detect::release_state::{State, past_revisions};

/// How the cause begins of a revision that an operator has turned down.
pub(super) const BY_HAND: &str = "an operator asked for it";

#[derive(Debug, Default)]
pub(super) enum Remediation {
    #[default]
    Idle,
    Running {
        job: JobId,
        release: ReleaseKey,
        step: Step,
        failures: u32,
    },
    Failed {
        message: String,
        failures: u32,
        retry_at: Moment,
    },
}

#[derive(Debug)]
pub(super) enum Step {
    Reading,
    /// For corrections that are under way.
    Read,
    Ordered(Remedy),
    Claiming(Remedy, Box<Claim>),
    Undoing(Remedy),
    /// With whether it has been asked to make way for a newer version.
    Testing(u32, bool),
}

/// What is to be done about the revision with this number.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Remedy {
    Mark(u32, Mark),
    Test(u32),
    Undo { revision: u32, how: Undo, cause: String },
}

impl Remediation {
    pub fn job(&self) -> Option<&JobId> {
        if let Self::Running { job, .. } = self { Some(job) } else { None }
    }

    pub fn is_testing(&self) -> bool {
        matches!(self, Self::Running { step: Step::Testing(..), .. })
    }

    /// Whether a worker is turning the newest revision down.
    pub fn is_undoing(&self) -> bool {
        matches!(self, Self::Running { step: Step::Ordered(Remedy::Mark(_, Mark::Verdict(Verdict::Failed(_)))), .. })
    }

    pub fn failure(&self) -> Option<&str> {
        if let Self::Failed { message, .. } = self { Some(message) } else { None }
    }
}

/// Where an operator's rollback of `from` leads: to the revision `asked`, or to the last other version that ran.
pub fn rollback_target(
    history: &[Revision],
    owner: (&str, &str),
    from: u32,
    asked: Option<u32>,
) -> Result<u32, String> {
    let version = |each: &Revision| each.stamp().map(|stamp| (stamp.deployment_id.clone(), stamp.inputs.clone()));
    let undone = history.iter().find(|each| each.number == from && each.is_made_by(owner));
    let undone = version(undone.ok_or("this bundle did not deploy it")?);
    let mut earlier = past_revisions(history, owner).filter(|each| each.number < from && each.trust != Trust::Damaged);
    let target = match asked {
        Some(to) => {
            earlier.find(|each| each.number == to).ok_or(format!("revision {to} is not an earlier one that has run"))
        }
        None => earlier
            .find(|each| undone.is_none() || version(each) != undone)
            .ok_or("Helm has no earlier version that has run".into()),
    };
    target.map(|each| each.number)
}

impl Bundle {
    fn remedy(&self, cx: &Context<'_>) -> Option<Remedy> {
        let newest = self.revisions().last().filter(|_| self.is_wanted())?;
        // A verification that has begun is seen through, also if the manager pauses the bundle or its window closes.
        if newest.phase.is_unfinished() {
            let is_undoing = self.condemned().is_some();
            return (self.release_state(cx).state == State::Stuck && (is_undoing || !self.desired.paused))
                .then_some(Remedy::Mark(newest.number, Mark::Interrupted));
        }
        if let Some(request) = self.rollback_request(newest.number)
            // Numbers begin anew when a release is installed again.
            && ["", &*self.desired.deployment_id].contains(&&*request.deployment_id)
            && newest.failure().is_none()
            && self.rollback_problem().is_none()
        {
            return Some(Remedy::Mark(
                newest.number,
                Mark::Verdict(Verdict::Failed(format!("{BY_HAND}: {}", request.reason))),
            ));
        }
        if self
            .verification
            .as_ref()
            .is_some_and(|each| each.stage == Stage::Testing && !each.is_tested && each.revision == newest.number)
        {
            return Some(Remedy::Test(newest.number));
        }
        if let Some(Verification { revision, stage: Stage::Concluded(verdict), .. }) = &self.verification
            && (newest.number, &newest.verdict) == (*revision, &None)
        {
            return Some(Remedy::Mark(*revision, Mark::Verdict(verdict.clone())));
        }
        let (condemned, cause) = self.condemned().filter(|_| self.restored().is_none())?;
        let how = if cause.starts_with(BY_HAND) {
            Undo::Rollback(self.rollback_target(condemned.number)?.ok()?)
        } else {
            self.way_back(condemned)?
        };
        let is_open = newest.phase != revision::Phase::Uninstalled || newest.removing;
        is_open.then(|| Remedy::Undo { revision: condemned.number, how, cause: cause.into() })
    }

    /// An operator's request to undo the revision `from`.
    fn rollback_request(&self, from: u32) -> Option<&RollbackRequest> {
        self.controls.rollback.as_ref().filter(|request| request.from == from)
    }

    fn rollback_target(&self, from: u32) -> Option<Result<u32, String>> {
        let owner = (&*self.agent_namespace, &*self.name);
        Some(rollback_target(self.revisions(), owner, from, self.rollback_request(from)?.to))
    }

    /// Why an operator's rollback that is still open cannot be carried out.
    pub(super) fn rollback_problem(&self) -> Option<String> {
        let from = self.revisions().last()?.number;
        let why = self.rollback_target(from)?.err()?;
        Some(format!("revision {from} cannot be rolled back: {why}"))
    }

    /// Whether a deploy must wait. An undoing that keeps failing must not keep out the version that mends it.
    pub(super) fn is_remedy_first(&self, cx: &Context<'_>) -> bool {
        matches!(self.remedy(cx), Some(Remedy::Mark(..)))
    }

    pub(super) fn advance_remediation(&mut self, cx: &mut Context<'_>) {
        let failures = match &self.remediation {
            Remediation::Running { .. } => return self.drive_remediation(cx),
            _ if !self.observed.is_read() || !cx.is_working() => return,
            _ if self.remedy(cx).is_none() => return self.remediation = Remediation::Idle,
            Remediation::Failed { retry_at, .. } if !cx.is_due(*retry_at) => return,
            Remediation::Failed { failures, .. } => *failures,
            Remediation::Idle => 0,
        };
        let (release, desired) = (self.desired.release.clone(), &self.desired);
        if cx.shared.arbiter.is_free(&release, &self.name) {
            let (account, rollout) = (desired.service_account.clone(), desired.rollout.clone());
            let job = cx.shared.start(&self.name, Job::Remediate { release: release.clone(), account, rollout });
            cx.shared.arbiter.lock(&release, &job);
            self.remediation = Remediation::Running { job, release, step: Step::Reading, failures };
        }
    }

    fn drive_remediation(&mut self, cx: &mut Context<'_>) {
        let remedy = self.remedy(cx).filter(|_| cx.is_working());
        let tested = self.revisions().last().and_then(|newest| newest.stamp());
        let is_replaced = !self.is_wanted()
            || tested.is_some_and(|stamp| {
                stamp.deployment_id != self.desired.deployment_id && self.phase.attempt().is_some()
            });
        let Remediation::Running { job, release, mut step, failures } = std::mem::take(&mut self.remediation) else {
            return;
        };
        let remedy = remedy.filter(|_| release == self.desired.release);
        let order = self.next_order(&job, &release, &mut step, (remedy, is_replaced), cx);
        if !matches!(order, Some(Order::Stop)) {
            self.remediation = Remediation::Running { job: job.clone(), release, step, failures };
        }
        if let Some(order) = order {
            cx.shared.order(&job, order);
        }
    }

    fn next_order(
        &self,
        job: &JobId,
        release: &ReleaseKey,
        step: &mut Step,
        (remedy, is_replaced): (Option<Remedy>, bool),
        cx: &mut Context<'_>,
    ) -> Option<Order> {
        let arbiter = &mut cx.shared.arbiter;
        match (&*step, remedy) {
            (Step::Read | Step::Claiming(..), None) => Some(Order::Stop),
            (Step::Testing(revision, false), _) if is_replaced => {
                *step = Step::Testing(*revision, true);
                Some(Order::Yield)
            }
            (Step::Read, Some(remedy)) if arbiter.is_calm(release, &self.name) => {
                let order = match &remedy {
                    Remedy::Test(revision) => {
                        *step = arbiter.take_permit(job).then_some(Step::Testing(*revision, false))?;
                        return Some(Order::Test(self.delete_request(release, purpose::Test, cx)));
                    }
                    Remedy::Mark(_, mark) => {
                        Order::Mark(mark.clone(), self.delete_request(release, purpose::Recovery, cx))
                    }
                    Remedy::Undo { how: Undo::Return(to), .. } if !arbiter.is_free(&to.release, &self.name) => {
                        return None;
                    }
                    Remedy::Undo { how, .. } => {
                        if let Undo::Return(to) = how {
                            arbiter.lock(&to.release, job);
                        }
                        Order::Undo(how.clone())
                    }
                };
                *step = Step::Ordered(remedy);
                Some(order)
            }
            (Step::Claiming(remedy @ Remedy::Undo { how, .. }, claim), _)
                if arbiter.claim(job, claim) && arbiter.take_permit(job) =>
            {
                let order = self.order_to_undo(release, how, claim, cx);
                *step = Step::Undoing(remedy.clone());
                Some(order)
            }
            _ => None,
        }
    }

    fn order_to_undo(&self, release: &ReleaseKey, how: &Undo, claim: &Claim, cx: &Context<'_>) -> Order {
        let new_owners = || self.new_owners(release, claim.deletes(), cx);
        let rollback =
            |release, to| self.delete_request(release, purpose::Rollback { to }, cx).with_new_owners(new_owners());
        let uninstall =
            || self.delete_request(release, purpose::Uninstall::FailedInstall, cx).with_new_owners(new_owners());
        match how {
            Undo::Rollback(to) => Order::Rollback(rollback(release, *to)),
            Undo::Uninstall => Order::UndoInstall(uninstall()),
            Undo::Return(to) => Order::Return(Box::new(ReturnOrder {
                rollback: rollback(&to.release, to.revision),
                recovery: self.delete_request(release, purpose::Recovery, cx),
                uninstall: uninstall(),
            })),
        }
    }

    pub(super) fn remediation_reported(&mut self, _: &JobId, report: Report, cx: &mut Context<'_>) {
        let Remediation::Running { release, step, failures, .. } = &mut self.remediation else { return };
        let (is_current, failures) = (*release == self.desired.release, *failures + 1);
        match (report, std::mem::replace(step, Step::Read)) {
            (Report::Read(revisions), _) if is_current => self.take_revisions(revisions, cx),
            (Report::Read(_), _) => {}
            (Report::Claims(claim), Step::Ordered(remedy)) => *step = Step::Claiming(remedy, Box::new(claim)),
            (Report::Ended(Ok(Outcome::Done)), Step::Ordered(remedy) | Step::Undoing(remedy)) => {
                self.remediation = Remediation::Idle;
                self.remedied(remedy, cx);
            }
            (
                Report::Ended(result @ (Ok(Outcome::Done) | Err(Failure { fault: Fault::Workload, .. }))),
                Step::Testing(revision, _),
            ) => {
                self.remediation = Remediation::Idle;
                self.tests_ended(revision, result.err().map(|failure| failure.message), cx);
            }
            (Report::Ended(Ok(_)), _) => self.remediation = Remediation::Idle,
            (Report::Ended(Err(failure)), step) => {
                if let Step::Undoing(Remedy::Undo { revision, .. }) = step {
                    self.record(Reason::RollbackFailed, &failure.message, revision, cx);
                }
                let retry_at = if failure.is_costly() {
                    cx.now.after_hooks(failures)
                } else {
                    cx.now.after_backoff(Duration::from_secs(1), failures, Duration::from_mins(2))
                };
                self.remediation = Remediation::Failed { message: failure.message, failures, retry_at };
            }
            (_, unchanged) => *step = unchanged,
        }
    }

    fn remedied(&mut self, remedy: Remedy, cx: &mut Context<'_>) {
        match remedy {
            Remedy::Mark(revision, Mark::Interrupted) => {
                let message = format!("marked the unfinished revision {revision} as failed");
                self.record(Reason::Recovered, &message, revision, cx);
            }
            Remedy::Mark(_, Mark::Verdict(_)) | Remedy::Test(_) => {}
            Remedy::Undo { revision, how: Undo::Rollback(to), cause } => {
                let message = format!("revision {revision} was rolled back to revision {to}: {cause}");
                self.record(Reason::RolledBack, &message, revision, cx);
            }
            Remedy::Undo { revision, how, cause } => {
                let message = match how {
                    Undo::Return(to) => {
                        format!("the release failed, and was rolled back to the release {}: {cause}", to.release)
                    }
                    _ => format!("the release failed, and was uninstalled: {cause}"),
                };
                self.record(Reason::RolledBack, &message, revision, cx);
                // With the records gone, only this says that the version is not to be tried again.
                if self.describe_undoing().is_some() {
                    let attempt = self.inputs.as_ref().map_or(&self.desired.deployment_id, |inputs| &inputs.attempt);
                    let rejected = Rejected { attempt: attempt.clone(), message: message.clone(), awaits_kinds: false };
                    (self.report.rejected, self.observed.revisions) = (Some(rejected), None);
                    *self.phase.at_rest_mut() = Phase::Rejected(message);
                }
            }
        }
    }
}
