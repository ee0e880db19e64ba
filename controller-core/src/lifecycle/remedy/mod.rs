//! Carries out the remedy that is [`due`]: unlocking a release, storing a verdict, running tests, or a rollback.

mod due;
#[cfg(test)]
mod tests;

use self::due::{Remedy, remedy};
pub(super) use self::due::{comes_first, is_due};
use super::admission::{Write, admit};
use super::arbiter::{Claim, Needs};
use super::context::{Context, MachineSignal};
use super::effect::{Job, JobId, Mark, Order, ReturnOrder, Undo};
use super::event::{Failure, Outcome, RemedyReport};
use super::gate::purpose;
use super::journal::Reason;
use super::new_owners::new_owners;
use super::time::Moment;
use super::verify::VerifyMachine;
use super::view::BundleView;
use crate::api::keys::ReleaseKey;
use crate::change::refusal::Fault;
use crate::retry::Backoff;

#[derive(Debug, Default)]
pub(super) struct RemedyMachine {
    state: RemedyState,
    /// How many jobs in a row have failed.
    failures: u32,
}

#[derive(Debug, Default)]
enum RemedyState {
    #[default]
    Idle,
    Running(Box<RemedyJob>),
    Failed {
        message: String,
        retry_at: Moment,
    },
}

/// It holds the release's lock throughout.
#[derive(Debug)]
struct RemedyJob {
    id: JobId,
    release: ReleaseKey,
    step: RemedyStep,
}

#[derive(Debug)]
enum RemedyStep {
    Reading,
    /// The records are read, and corrections that are under way are awaited.
    Queued,
    Marking(u32, Mark),
    Testing {
        revision: u32,
        is_yielding: bool,
    },
    /// The worker finds out which objects the undoing writes and deletes.
    Preparing(Undo, Undone),
    /// It waits for a Helm permit, and for other releases' work on those objects.
    Claiming(Undo, Undone, Box<Claim>),
    Undoing(Undo, Undone),
}

#[derive(Clone, Debug)]
struct Undone {
    revision: u32,
    cause: String,
}

pub(super) enum RemedyMessage {
    /// Start or go on with whatever is due. Tests make way for a deploy that is waiting.
    Advance {
        is_deploy_waiting: bool,
    },
    Worker(RemedyReport),
}

impl RemedyMachine {
    fn running(&self) -> Option<&RemedyJob> {
        if let RemedyState::Running(job) = &self.state { Some(job) } else { None }
    }

    pub fn job(&self) -> Option<&JobId> {
        self.running().map(|job| &job.id)
    }

    pub fn is_testing(&self) -> bool {
        self.running().is_some_and(|job| matches!(job.step, RemedyStep::Testing { .. }))
    }

    /// Whether a worker is marking the newest revision as failed.
    pub fn is_marking_failure(&self) -> bool {
        self.running().is_some_and(|job| matches!(&job.step, RemedyStep::Marking(_, mark) if mark.failure().is_some()))
    }

    pub fn failure(&self) -> Option<&str> {
        if let RemedyState::Failed { message, .. } = &self.state { Some(message) } else { None }
    }

    pub fn step(
        &mut self,
        message: RemedyMessage,
        bundle: &mut BundleView,
        verify: &VerifyMachine,
        cx: &mut Context<'_>,
    ) {
        let is_admitted = admit(Write::Remedy, cx).is_ok();
        let due = remedy(bundle, verify, cx.now).filter(|_| is_admitted);
        self.state = match (message, std::mem::take(&mut self.state)) {
            (RemedyMessage::Advance { is_deploy_waiting }, RemedyState::Running(mut job)) => {
                let due = due.filter(|_| job.release == *bundle.release());
                if due.is_none() && matches!(job.step, RemedyStep::Queued | RemedyStep::Claiming(..)) {
                    cx.shared.order(&job.id, Order::Stop);
                    RemedyState::Idle
                } else {
                    job.go_on(due.as_ref(), is_deploy_waiting, bundle, cx);
                    RemedyState::Running(job)
                }
            }
            (RemedyMessage::Advance { .. }, state) if !bundle.is_read() || !is_admitted => state,
            (RemedyMessage::Advance { .. }, _) if due.is_none() => RemedyState::Idle,
            (RemedyMessage::Advance { .. }, state @ RemedyState::Failed { retry_at, .. }) if !cx.is_due(retry_at) => {
                state
            }
            (RemedyMessage::Advance { .. }, state) => RemedyJob::start(bundle, cx).map_or(state, RemedyState::Running),

            (RemedyMessage::Worker(RemedyReport::Ended(result)), RemedyState::Running(job)) => {
                match job.end(result, bundle, cx) {
                    Ok(()) => RemedyState::Idle,
                    Err(failure) => {
                        self.failures = self.failures.saturating_add(1);
                        let backoff = if failure.is_costly() { Backoff::HOOKS } else { Backoff::HELM };
                        RemedyState::Failed {
                            message: failure.message,
                            retry_at: cx.now.retry_at(backoff, self.failures),
                        }
                    }
                }
            }
            (RemedyMessage::Worker(report), RemedyState::Running(mut job)) => {
                job.take_report(report, bundle, cx);
                RemedyState::Running(job)
            }
            (RemedyMessage::Worker(_), state) => state,
        };
        if matches!(self.state, RemedyState::Idle) {
            self.failures = 0;
        }
    }
}

impl RemedyJob {
    fn start(bundle: &BundleView, cx: &mut Context<'_>) -> Option<Box<Self>> {
        let (desired, release) = (bundle.desired(), bundle.release().clone());
        let job = Job::Remedy {
            release: release.clone(),
            account: desired.service_account.clone(),
            rollout: desired.rollout.clone(),
        };
        let id = cx.shared.start_locked(bundle.name(), &release, job)?;
        Some(Box::new(Self { id, release, step: RemedyStep::Reading }))
    }

    fn take_report(&mut self, report: RemedyReport, bundle: &mut BundleView, cx: &mut Context<'_>) {
        self.step = match (report, &self.step) {
            (RemedyReport::Read(revisions), RemedyStep::Reading) => {
                if self.release == *bundle.release()
                    && bundle.take_revisions(revisions, cx.now, &cx.shared.kube_version)
                {
                    cx.signal(MachineSignal::RevisionsChanged);
                }
                RemedyStep::Queued
            }
            (RemedyReport::Claims(claim), RemedyStep::Preparing(how, undone)) => {
                RemedyStep::Claiming(how.clone(), undone.clone(), Box::new(claim))
            }
            _ => return cx.shared.reject_report(&self.id),
        };
    }

    /// Gives the order that the worker waits for, once the arbiter allows it.
    fn go_on(&mut self, due: Option<&Remedy>, is_deploy_waiting: bool, bundle: &BundleView, cx: &mut Context<'_>) {
        let (id, release) = (&self.id, &self.release);
        let tested = bundle.revisions().last().and_then(|newest| newest.stamp());
        let is_replaced = !bundle.is_wanted()
            || (is_deploy_waiting && tested.is_some_and(|stamp| stamp.deployment_id != bundle.desired().deployment_id));
        let mut acquire = |release, needs| cx.shared.arbiter.acquire(id, release, needs);
        let (step, order) = match (&self.step, due) {
            (&RemedyStep::Testing { revision, is_yielding: false }, _) if is_replaced => {
                (RemedyStep::Testing { revision, is_yielding: true }, Order::Yield)
            }
            (RemedyStep::Queued, Some(Remedy::Test(revision))) if acquire(release, Needs::HELM) => {
                let request = cx.delete_request(bundle, release, purpose::Test);
                (RemedyStep::Testing { revision: *revision, is_yielding: false }, Order::Test(request))
            }
            (RemedyStep::Queued, Some(Remedy::Mark(revision, mark))) if acquire(release, Needs::LOCK) => {
                let request = cx.delete_request(bundle, release, purpose::Recovery);
                (RemedyStep::Marking(*revision, mark.clone()), Order::Mark(mark.clone(), request))
            }
            (RemedyStep::Queued, Some(Remedy::Undo { revision, how, cause }))
                if acquire(release, Needs::LOCK)
                    && how.other_release().is_none_or(|other| acquire(other, Needs::LOCK)) =>
            {
                let undone = Undone { revision: *revision, cause: cause.clone() };
                (RemedyStep::Preparing(how.clone(), undone), Order::Undo(how.clone()))
            }
            (RemedyStep::Claiming(how, undone, claim), _) if acquire(release, Needs::HELM.and(claim)) => {
                (RemedyStep::Undoing(how.clone(), undone.clone()), order_to_undo(release, how, claim, bundle, cx))
            }
            _ => return,
        };
        cx.shared.order(id, order);
        self.step = step;
    }

    /// Returns the failure if the remedy is to be tried again.
    fn end(
        self,
        result: Result<Outcome, Failure>,
        bundle: &mut BundleView,
        cx: &mut Context<'_>,
    ) -> Result<(), Failure> {
        match (self.step, result) {
            (RemedyStep::Marking(revision, Mark::Interrupted), Ok(Outcome::Done)) => {
                cx.record(Reason::Recovered, format!("marked the unfinished revision {revision} as failed"), revision);
            }
            (
                RemedyStep::Testing { revision, .. },
                result @ (Ok(Outcome::Done) | Err(Failure { fault: Fault::Workload, .. })),
            ) => {
                cx.signal(MachineSignal::TestsEnded { revision, failure: result.err().map(|failure| failure.message) });
            }
            (RemedyStep::Undoing(how, undone), Ok(Outcome::Done)) => note_undone(&how, undone, bundle, cx),
            (RemedyStep::Undoing(_, undone), Err(failure)) => {
                cx.record(Reason::RollbackFailed, &failure.message, undone.revision);
                return Err(failure);
            }
            (_, result) => return result.map(drop),
        }
        Ok(())
    }
}

fn order_to_undo(release: &ReleaseKey, how: &Undo, claim: &Claim, bundle: &BundleView, cx: &Context<'_>) -> Order {
    let owners = || new_owners(bundle, release, claim.deletes(), cx);
    let rollback = |release, to| cx.delete_request(bundle, release, purpose::Rollback { to }).with_new_owners(owners());
    let uninstall = || cx.delete_request(bundle, release, purpose::Uninstall::FailedInstall).with_new_owners(owners());
    match how {
        Undo::Rollback(to) => Order::Rollback(rollback(release, *to)),
        Undo::Uninstall => Order::UndoInstall(uninstall()),
        Undo::Return(to) => Order::Return(Box::new(ReturnOrder {
            rollback: rollback(&to.release, to.revision),
            recovery: cx.delete_request(bundle, release, purpose::Recovery),
            uninstall: uninstall(),
        })),
    }
}

fn note_undone(how: &Undo, Undone { revision, cause }: Undone, bundle: &mut BundleView, cx: &mut Context<'_>) {
    let message = match how {
        Undo::Rollback(to) => format!("revision {revision} was rolled back to revision {to}: {cause}"),
        Undo::Return(to) => format!("the release failed, and was rolled back to the release {}: {cause}", to.release),
        Undo::Uninstall => format!("the release failed, and was uninstalled: {cause}"),
    };
    cx.record(Reason::RolledBack, &message, revision);
    if !matches!(how, Undo::Rollback(_)) && bundle.undoing().is_some() {
        bundle.forget_revisions();
        cx.signal(MachineSignal::InstallUndone { message, has_returned: matches!(how, Undo::Return(_)) });
    }
}
