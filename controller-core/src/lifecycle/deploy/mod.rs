//! From a new version to a deployed one: resolve the inputs, see where the release stands, and deploy at most once.
//!
//! [`DeployMachine::step`] takes every message, and only `change_phase` sets the phase.

mod attempt;
mod decide;
mod outcome;
mod pace;
mod phase;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::pace::Pace;
pub(super) use self::phase::{Attempt, AttemptStep, DeployPhase, RunningHelm};
use self::phase::{PhaseChange, RedeployRequest};
use super::admission::{Wait, Write, admit};
use super::context::{Context, MachineSignal};
use super::effect::{Job, JobId};
use super::event::{DeployReport, HelmWait};
use super::journal::Reason;
use super::remedy;
use super::verify::VerifyMachine;
use super::view::BundleView;
use crate::api::drift_monitor::{Rejected, SyncReport, SyncResult};
use crate::api::revision::{Phase, Revision};
use crate::detect::finding::Remediation;
use crate::detect::release_state::State;

#[derive(Debug, Default)]
pub(super) struct DeployMachine {
    phase: DeployPhase,
    attempt: Option<Box<Attempt>>,
    /// Something that the phase depends on may have changed.
    needs_check: bool,
    request: Option<RedeployRequest>,
    /// The revision that Helm was last started for, unless another request has come since.
    answering: Option<u32>,
    /// The inputs that have failed for good. The DriftMonitor remembers them.
    rejected: Option<Rejected>,
    /// Why the wanted version was rolled back, for when the records that say so are lost.
    undone: Option<String>,
    /// A DriftMonitor from before this process has said what is rejected.
    is_recalled: bool,
    pace: Pace,
}

pub(super) enum DeployMessage {
    /// Start whatever is due.
    Advance,
    /// Something that a wait depends on may have changed.
    Recheck,
    /// Something that may mend a failure has happened, so the back-off is over.
    RetryNow,
    NewVersion,
    RevisionsChanged,
    /// The cluster serves other kinds than before.
    KindsChanged,
    Redeploy(Remediation),
    /// An operator's sync, by its ID.
    Sync(String),
    InstallUndone {
        message: String,
        has_returned: bool,
    },
    Recalled {
        rejected: Option<Rejected>,
        /// What the status said of a version that was rolled back.
        undone: Option<String>,
    },
    Worker(DeployReport),
    HelmWaits(HelmWait),
    /// The worker's step has outlasted its turn.
    Slow,
}

impl DeployMachine {
    pub fn phase(&self) -> &DeployPhase {
        &self.phase
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_deref()
    }

    pub fn job(&self) -> Option<&JobId> {
        self.attempt().map(|attempt| &attempt.job)
    }

    pub fn helm_run(&self) -> Option<&RunningHelm> {
        if let AttemptStep::Running(run) = &self.attempt()?.step { Some(run) } else { None }
    }

    pub fn rejected(&self) -> Option<&Rejected> {
        self.rejected.as_ref()
    }

    pub fn is_requested(&self) -> bool {
        self.request.is_some()
    }

    /// The ID of the operator's sync that waits for this deploy.
    pub fn open_sync(&self) -> Option<&str> {
        if let Some(RedeployRequest::Sync(id)) = &self.request { Some(id) } else { None }
    }

    pub fn step(
        &mut self,
        message: DeployMessage,
        bundle: &mut BundleView,
        verify: &VerifyMachine,
        cx: &mut Context<'_>,
    ) {
        let change = match message {
            DeployMessage::Advance => return self.advance(bundle, verify, cx),
            DeployMessage::Recheck => PhaseChange::Recheck,
            DeployMessage::RetryNow => self.end_back_off(cx),
            DeployMessage::NewVersion => {
                self.undone = None;
                PhaseChange::Follow(DeployPhase::Pending)
            }
            DeployMessage::RevisionsChanged => {
                self.drop_fulfilled_request(bundle);
                // The inputs have their own events, so a release that is still as wanted leaves a worker nothing to do.
                let is_as_wanted =
                    self.phase == DeployPhase::Deployed && bundle.release_state(cx.now).state == State::Current;
                if self.attempt.is_some() || is_as_wanted { PhaseChange::Stay } else { PhaseChange::Recheck }
            }
            DeployMessage::KindsChanged => {
                if matches!(self.phase, DeployPhase::Rejected(_)) {
                    self.request_redeploy(Remediation::Rerender);
                }
                self.end_back_off(cx)
            }
            DeployMessage::Redeploy(remediation) => {
                self.request_redeploy(remediation);
                PhaseChange::Recheck
            }
            DeployMessage::Sync(id) => {
                (self.request, self.answering, self.rejected) = (Some(RedeployRequest::Sync(id)), None, None);
                self.undone = None;
                self.change_phase(PhaseChange::Follow(DeployPhase::Pending), cx);
                PhaseChange::Recheck
            }
            DeployMessage::InstallUndone { message, has_returned } => {
                let attempt = bundle.inputs().map_or(&bundle.desired().deployment_id, |inputs| &inputs.attempt).clone();
                self.rejected = Some(Rejected {
                    attempt,
                    message: message.clone(),
                    awaits_kinds: false,
                    rolled_back: has_returned,
                });
                PhaseChange::Follow(DeployPhase::Rejected(message))
            }
            DeployMessage::Recalled { rejected, undone } => {
                (self.rejected, self.undone, self.is_recalled) = (rejected, undone, true);
                PhaseChange::Stay
            }
            DeployMessage::Worker(report) => self.take_report(report, bundle, verify, cx),
            DeployMessage::HelmWaits(wait) => self.note_wait(wait, cx),
            DeployMessage::Slow => self.note_slow(bundle, cx),
        };
        self.change_phase(change, cx);
    }

    fn advance(&mut self, bundle: &mut BundleView, verify: &VerifyMachine, cx: &mut Context<'_>) {
        let change = self.drive_attempt(bundle, cx);
        self.change_phase(change, cx);
        if self.attempt.is_none() {
            self.follow_release(bundle, cx);
            let change = self.check(bundle, verify, cx);
            self.change_phase(change, cx);
            // A wait that has just begun needs its timer too.
            self.has_waited_enough(bundle, cx);
        }
        self.register_what_is_awaited(bundle, cx);
    }

    fn change_phase(&mut self, change: PhaseChange, cx: &mut Context<'_>) {
        match change {
            PhaseChange::Stay => {}
            PhaseChange::Recheck => self.needs_check = true,
            PhaseChange::Follow(phase) => self.phase = phase,
            PhaseChange::Settle(phase) => {
                // What a pass may do about drift depends on the phase.
                if self.phase.allows_redeploy() != phase.allows_redeploy() {
                    cx.signal(MachineSignal::Examine);
                }
                if let DeployPhase::Waiting(wait @ Wait::Approval { .. }) = &phase
                    && !matches!(self.phase, DeployPhase::Waiting(Wait::Approval { .. }))
                {
                    cx.record(Reason::AwaitingApproval, wait.to_string(), 0);
                }
                self.phase = phase;
                self.answer_request(cx);
                cx.signal(MachineSignal::Report);
            }
        }
    }

    /// A sync is answered at once, however it has fared. Its deploy stays due, but no longer overrides a rollback.
    fn answer_request(&mut self, cx: &mut Context<'_>) {
        if let Some(id) = self.open_sync().map(str::to_owned) {
            let failure = match &self.phase {
                DeployPhase::Deployed => None,
                DeployPhase::Retrying(retry) => Some(retry.message.clone()),
                DeployPhase::Waiting(wait) => Some(wait.to_string()),
                other => other.refusal().or_else(|| Some("the bundle is paused".into())),
            };
            let succeeded = failure.is_none();
            let result = if succeeded { "done" } else { "failed" }.into();
            let result =
                SyncResult { object: None, action: "deploy".into(), result, message: failure.unwrap_or_default() };
            cx.signal(MachineSignal::SyncAnswered(SyncReport {
                id,
                succeeded,
                message: String::new(),
                results: vec![result],
            }));
            self.request = Some(RedeployRequest::Drift(Remediation::Redeploy));
        }
        if matches!(self.phase, DeployPhase::Deployed | DeployPhase::Rejected(_) | DeployPhase::RolledBack(_)) {
            self.request = None;
        }
    }

    /// Enters the phases that follow from what is known, with no manager and no worker.
    fn follow_release(&mut self, bundle: &mut BundleView, cx: &mut Context<'_>) {
        if let Some(id) = bundle.newly_superseded_failure() {
            bundle.note_superseded_failure(id);
            cx.signal(MachineSignal::Remember(Duration::ZERO));
        }
        self.keep_verdict_of_lost_release(bundle);
        let phase = match (&self.phase, bundle.undoing().filter(|_| self.open_sync().is_none())) {
            _ if bundle.is_gone() => DeployPhase::Removing,
            (DeployPhase::RolledBack(known), Some(undoing)) if *known == undoing => return,
            (_, Some(undoing)) => {
                cx.signal(MachineSignal::Report);
                self.undone = Some(undoing.to_string());
                DeployPhase::RolledBack(undoing)
            }
            (DeployPhase::Removing | DeployPhase::RolledBack(_), None) => {
                self.change_phase(PhaseChange::Recheck, cx);
                DeployPhase::Pending
            }
            _ => return,
        };
        self.change_phase(PhaseChange::Follow(phase), cx);
    }

    /// A version that was rolled back must not pass for a first install, when the one that ran can be rebuilt or an
    /// operator has turned it down.
    fn keep_verdict_of_lost_release(&mut self, bundle: &BundleView) {
        let request = bundle.controls().rollback.as_ref();
        let is_turned_down = request.is_some_and(|each| each.deployment_id == bundle.desired().deployment_id)
            && bundle.is_read()
            && bundle.revisions().is_empty();
        if let Some(undone) = self.undone.take_if(|_| bundle.lost_version().is_some() || is_turned_down) {
            let attempt = bundle.inputs().map_or(&bundle.desired().deployment_id, |inputs| &inputs.attempt).clone();
            let message = format!("{undone}; `mooring sync` tries it again");
            self.rejected = Some(Rejected { attempt, message, awaits_kinds: false, rolled_back: true });
            self.needs_check = true;
        }
    }

    /// Decides the phase anew if that is due, and starts a worker if the decision needs the inputs.
    fn check(&mut self, bundle: &BundleView, verify: &VerifyMachine, cx: &mut Context<'_>) -> PhaseChange {
        let is_due = self.has_waited_enough(bundle, cx) || self.needs_check;
        // What runs now is the version to go back to only if it is known to be ready.
        let awaits_verdict =
            bundle.desired().rollout.verifies() && !bundle.revisions().is_empty() && !bundle.is_examined();
        let is_known = bundle.renamed().is_some() || (bundle.is_read() && !awaits_verdict);
        let can_check = bundle.is_wanted() && is_known && cx.is_working();
        let Some(deployment) = bundle.deployment().filter(|_| is_due && can_check) else { return PhaseChange::Stay };

        let (state, rejection) = (bundle.release_state(cx.now), self.rejection(bundle));
        let is_new = rejection.is_none() && state.deployment_id.as_ref() != Some(&bundle.desired().deployment_id);
        if let Err(wait) = admit(Write::BeginDeploy(bundle), cx) {
            // The check stays due. Until it can be made, the status says what is known without the inputs.
            let is_undecided = matches!(self.phase, DeployPhase::Pending | DeployPhase::Waiting(_))
                && wait != Wait::ManagerUnheard
                && !deployment.spec.is_halted();
            let waiting = || DeployPhase::Waiting(admit(Write::Deploy(bundle), cx).err().unwrap_or(wait));
            let phase = rejection.or_else(|| is_new.then(waiting)).filter(|phase| is_undecided && *phase != self.phase);
            self.needs_check = true;
            return phase.map_or(PhaseChange::Stay, PhaseChange::Settle);
        }
        let decided = if deployment.spec.is_halted() {
            Some(rejection.unwrap_or_default())
        } else if remedy::comes_first(bundle, verify, cx.now) {
            return PhaseChange::Recheck;
        } else if let Err(problem) = deployment.check_names() {
            cx.record(Reason::DeployFailed, &problem, 0);
            Some(DeployPhase::Rejected(problem))
        } else if is_new && let Err(wait) = admit(Write::Deploy(bundle), cx) {
            Some(DeployPhase::Waiting(wait))
        } else {
            let is_first_look = bundle.inputs().is_none() && state.state == State::Current;
            let inherited = bundle.revision(state.baseline).filter(|each| is_first_look && each.stamp().is_none());
            let job = Job::Deploy {
                deployment: deployment.clone(),
                inherited: inherited.map(|each| each.number),
                is_sync: self.open_sync().is_some(),
            };
            self.attempt = Some(Box::new(Attempt {
                job: cx.shared.start(bundle.name(), job),
                deployment: deployment.clone(),
                id: String::new(),
                step: AttemptStep::Resolving,
                is_overtaken: false,
                slow_since: None,
            }));
            None
        };
        self.needs_check = false;
        decided.map_or(PhaseChange::Stay, PhaseChange::Settle)
    }

    /// If it has not, the bundle gets a timer.
    fn has_waited_enough(&self, bundle: &BundleView, cx: &mut Context<'_>) -> bool {
        match &self.phase {
            DeployPhase::Retrying(retry) => cx.is_due(retry.at),
            DeployPhase::Waiting(wait) => wait.is_outdated(bundle, cx),
            _ => false,
        }
    }

    /// Why these very inputs are not tried again, as a phase.
    fn rejection(&self, bundle: &BundleView) -> Option<DeployPhase> {
        if self.open_sync().is_some() {
            return None;
        }
        let holds = |rejected: &&Rejected| {
            rejected.attempt.split(' ').next() == Some(&bundle.desired().deployment_id)
                && !(rejected.awaits_kinds && self.request.is_some())
        };
        let rejected = self.rejected.as_ref().filter(holds).map(|each| DeployPhase::Rejected(each.message.clone()));
        bundle.undoing().map(DeployPhase::RolledBack).or(rejected)
    }

    /// A run of Helm may have succeeded although it has ended in an error, as when its last answer is lost.
    fn drop_fulfilled_request(&mut self, bundle: &BundleView) {
        let is_made = |revision: &Revision| revision.phase == Phase::Deployed && bundle.has_made(revision);
        if self.open_sync().is_none() && bundle.revision(self.answering).is_some_and(is_made) {
            (self.request, self.answering) = (None, None);
        }
    }

    fn request_redeploy(&mut self, remediation: Remediation) {
        self.answering = None;
        if matches!(self.request, None | Some(RedeployRequest::Drift(Remediation::Rerender))) {
            self.request = Some(RedeployRequest::Drift(remediation));
        }
    }

    fn end_back_off(&mut self, cx: &Context<'_>) -> PhaseChange {
        if let DeployPhase::Retrying(retry) = &mut self.phase
            && !retry.is_costly
        {
            retry.at = cx.now.moment;
        }
        if let Some(attempt) = &mut self.attempt {
            attempt.is_overtaken = true;
        }
        PhaseChange::Recheck
    }

    /// Enters the bundle in the indexes by which events find those whom they concern.
    fn register_what_is_awaited(&self, bundle: &BundleView, cx: &mut Context<'_>) {
        let awaits_kinds = match &self.phase {
            DeployPhase::Retrying(retry) => retry.awaits_kinds,
            DeployPhase::Rejected(_) => self.rejected.as_ref().is_some_and(|rejected| rejected.awaits_kinds),
            _ => false,
        };
        let is_retrying = matches!(self.phase, DeployPhase::Retrying(_)) && self.attempt.is_none();
        let shared = &mut *cx.shared;
        for (index, belongs) in [(&mut shared.awaiting_kinds, awaits_kinds), (&mut shared.retrying, is_retrying)] {
            if belongs {
                index.insert(bundle.name().clone());
            } else {
                index.remove(bundle.name());
            }
        }
        let waiting = bundle.deployment().filter(|_| matches!(self.phase, DeployPhase::Waiting(Wait::Dependencies(_))));
        shared.dependants.set(bundle.name(), waiting.map_or(&[], |each| &each.spec.depends_on));
    }
}
