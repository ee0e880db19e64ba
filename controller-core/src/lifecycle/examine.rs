//! When the DriftReconciler looks at a bundle's objects, and what it may do about them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::admission::{Wait, Write, admit};
use super::context::{Context, MachineSignal};
use super::deploy::{DeployMachine, DeployPhase};
use super::effect::{Examination, Job, JobId, Order, Overlap, Read};
use super::event::{ExamineReport, Failure};
use super::gate::purpose;
use super::remedy::RemedyMachine;
use super::time::Due;
use super::verdicts::{Pass, Verdicts};
use super::verify::{VerifyMachine, VerifyStage};
use super::view::{BundleView, Freshness};
use crate::api::drift_monitor::{DriftMonitorStatus, Health, SyncReport, SyncRequest, SyncResult, UnhealthyObject};
use crate::api::keys::ObjectKey;
use crate::api::revision::Revision;
use crate::detect::release_state::State;
use crate::detect::remedies::Permits;
use crate::detect::snapshot::{Observed, Wanted};

#[derive(Debug, Default)]
pub(super) struct ExamineMachine {
    due: Due,
    pass: Option<Box<RunningPass>>,
    /// The next pass is to read every object.
    is_doubted: bool,
    /// No pass has ended since the bundle's own deploy.
    follows_deploy: bool,
    /// The last pass could not correct, since another release's run might have deleted what it made.
    has_yielded: bool,
    /// Objects that a deploy wrote in vain, because they were terminating.
    pending: Vec<ObjectKey>,
    /// Those that the last agent saw fail, with the revision. Their TTL may have removed them since.
    failed_jobs: Option<Box<(String, Vec<UnhealthyObject>)>>,
    /// The answer to the operator's last sync.
    sync: Option<Box<SyncReport>>,
}

#[derive(Debug)]
struct RunningPass {
    job: JobId,
    read: Read,
    /// The release has changed under it, so what it says is of no use.
    is_void: bool,
}

pub(super) enum ExamineMessage {
    /// Start a pass if one is due.
    Advance,
    Due,
    /// A job that held the release's lock has ended, so nothing that is known of the release can be trusted.
    Unlocked,
    /// The same, and the next pass reads every object.
    Doubted,
    Deployed {
        has_run_helm: bool,
    },
    /// The bundle is gone, or has turned to another release.
    Reset,
    SyncAnswered(SyncReport),
    Recalled(Box<DriftMonitorStatus>),
    Worker(ExamineReport),
}

/// The machines whose work a pass must not disturb.
#[derive(Clone, Copy)]
pub(super) struct Siblings<'a> {
    pub deploy: &'a DeployMachine,
    pub verify: &'a VerifyMachine,
    pub remedy: &'a RemedyMachine,
}

/// Who carries out an operator's sync.
enum SyncRoute {
    Pass(SyncRequest),
    Deploy(String),
    Answered(SyncReport),
}

impl ExamineMachine {
    pub fn job(&self) -> Option<&JobId> {
        self.pass.as_ref().map(|pass| &pass.job)
    }

    pub fn pending_objects(&self) -> &[ObjectKey] {
        &self.pending
    }

    pub fn last_sync(&self) -> Option<&SyncReport> {
        self.sync.as_deref()
    }

    pub fn step(
        &mut self,
        message: ExamineMessage,
        bundle: &mut BundleView,
        siblings: Siblings<'_>,
        cx: &mut Context<'_>,
    ) {
        match message {
            ExamineMessage::Advance => self.advance(bundle, siblings, cx),
            ExamineMessage::Due => self.due.by(cx.now.moment),
            ExamineMessage::Unlocked | ExamineMessage::Doubted => {
                self.is_doubted |= matches!(message, ExamineMessage::Doubted);
                bundle.distrust_revisions();
                self.void_pass();
                self.due.by(cx.now.moment);
            }
            ExamineMessage::Deployed { has_run_helm } => self.follows_deploy = has_run_helm,
            ExamineMessage::Reset => {
                bundle.forget_observation();
                self.void_pass();
                (self.due, self.is_doubted, self.follows_deploy, self.has_yielded) = Default::default();
            }
            ExamineMessage::SyncAnswered(answer) => self.answer_sync(answer, cx),
            ExamineMessage::Recalled(status) => {
                let DriftMonitorStatus { pending_objects, sync, release, mut unhealthy, .. } = *status;
                unhealthy.retain(|each| each.object.kind == "Job" && each.health == Health::Degraded);
                self.failed_jobs = (!unhealthy.is_empty()).then(|| Box::new((release, unhealthy)));
                (self.pending, self.sync) = (pending_objects, sync.map(Box::new));
            }
            ExamineMessage::Worker(ExamineReport::Read(revisions)) => self.order_pass(revisions, bundle, siblings, cx),
            ExamineMessage::Worker(ExamineReport::Ended(result)) => self.end_pass(result, bundle, siblings, cx),
        }
    }

    fn void_pass(&mut self) {
        if let Some(pass) = &mut self.pass {
            pass.is_void = true;
        }
    }

    fn advance(&mut self, bundle: &BundleView, siblings: Siblings<'_>, cx: &mut Context<'_>) {
        if self.has_yielded && must_yield(bundle, cx) {
            cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
        } else if self.has_yielded {
            self.has_yielded = false;
            // No event will tell of the pending objects again.
            self.is_doubted |= !self.pending.is_empty();
            self.due.by(cx.now.moment);
        }
        if self.pass.is_some() || !bundle.is_wanted() || !self.due.at.is_some_and(|at| cx.is_due(at)) {
            return;
        }
        let read = match bundle.freshness() {
            Freshness::Read | Freshness::Settled if siblings.waiting_run(bundle).is_some() => Read::Skip,
            // While Helm is at work the events wait. But a bundle that is never read would keep every removal waiting.
            _ if bundle.is_examined() && cx.shared.arbiter.holder(bundle.release()).is_some() => {
                return cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
            }
            Freshness::Stale => Read::Always,
            _ => Read::IfChanged,
        };
        let job = Job::Examine { release: bundle.release().clone(), read, due_at: cx.now.moment };
        self.pass = Some(Box::new(RunningPass { job: cx.shared.start(bundle.name(), job), read, is_void: false }));
        self.due.at = None;
    }

    fn order_pass(
        &mut self,
        revisions: Arc<[Revision]>,
        bundle: &mut BundleView,
        siblings: Siblings<'_>,
        cx: &mut Context<'_>,
    ) {
        let Some(RunningPass { job, read, is_void }) = self.pass.as_deref() else { return };
        let (job, has_read) = (job.clone(), *read != Read::Skip);
        // The holder of the lock has read the release for itself, and may be changing it.
        let holder = cx.shared.arbiter.holder(bundle.release());
        if *is_void || (has_read && holder.is_some() && bundle.verdicts().is_some()) {
            return cx.shared.order(&job, Order::Stop);
        }
        let is_deploying = holder.is_some() && holder == siblings.deploy.job();
        if has_read && !is_deploying && bundle.take_revisions(revisions, cx.now, &cx.shared.kube_version) {
            cx.signal(MachineSignal::RevisionsChanged);
        }
        let examination = self.examination(bundle, siblings, cx);
        if examination.permits.correct || examination.permits.complete || examination.sync.is_some() {
            cx.shared.arbiter.begin_correcting(bundle.release(), &job);
        }
        cx.shared.order(&job, Order::Examine(Box::new(examination)));
    }

    fn end_pass(
        &mut self,
        result: Result<Option<Box<Pass>>, Failure>,
        bundle: &mut BundleView,
        siblings: Siblings<'_>,
        cx: &mut Context<'_>,
    ) {
        let is_void = self.pass.take().is_some_and(|pass| pass.is_void);
        match result {
            Ok(Some(pass)) => self.take_pass(*pass, is_void, bundle, cx),
            Err(failure) if !is_void => {
                bundle.take_error(failure.message);
                self.due.failed(cx.now);
            }
            Ok(None) | Err(_) => return self.due.by(cx.now.moment),
        }
        // Whoever reads on the manager what a deploy waits for may ask `mooring status` next.
        cx.signal(MachineSignal::Examined { is_urgent: siblings.waiting_run(bundle).is_some() });
    }

    fn take_pass(&mut self, pass: Pass, is_void: bool, bundle: &mut BundleView, cx: &mut Context<'_>) {
        let state = bundle.release_state(cx.now);
        for (reason, message) in pass.notes {
            cx.record(reason, message, state.baseline.unwrap_or_default());
        }
        if let Some(answer) = pass.sync {
            self.answer_sync(answer, cx);
        }
        if is_void {
            return self.due.by(cx.now.moment);
        }
        if let Some(remediation) = pass.request.filter(|_| bundle.is_read()) {
            cx.signal(MachineSignal::Redeploy(remediation));
        }
        bundle.take_verdicts(pass.verdicts);
        (self.pending, self.follows_deploy) = (pass.pending, false);
        if bundle.blind_spot().is_some() {
            return self.due.failed(cx.now);
        }
        self.due.succeeded();
        let busy = if let State::Busy { until } = state.state { Timestamp::from_second(until).ok() } else { None };
        let ends = bundle.controls().hold_at(cx.now.wall).map(|hold| hold.until).into_iter().chain(busy);
        for at in ends.map(|end| cx.now.moment_of(end)).chain(pass.again_at) {
            // Whatever a pass asks for, it cannot make the bundle spin.
            self.due.by(at.max(cx.now.after(Duration::from_millis(100))));
        }
    }

    fn examination(&mut self, bundle: &BundleView, siblings: Siblings<'_>, cx: &mut Context<'_>) -> Examination {
        let (desired, state) = (bundle.desired(), bundle.release_state(cx.now));
        let is_free = cx.shared.arbiter.holder(&desired.release).is_none();
        let deploying = siblings.waiting_run(bundle);
        let mut permits = match permits(&state.state, bundle, siblings.deploy, cx) {
            all if is_free => all,
            Permits { correct, unstick, .. } if deploying.is_some() => {
                Permits { correct, unstick, ..Permits::default() }
            }
            _ => Permits::default(),
        };
        self.has_yielded = must_yield(bundle, cx);
        if self.has_yielded {
            (permits.correct, permits.complete) = (false, false);
        }
        let (mut sync, mut is_requested) = (None, siblings.deploy.is_requested());
        match self.route_sync(&state.state, bundle, siblings, cx).filter(|_| is_free && !self.has_yielded) {
            Some(SyncRoute::Pass(request)) => sync = Some(request),
            Some(SyncRoute::Deploy(id)) => {
                is_requested = true;
                cx.signal(MachineSignal::SyncByDeploy(id));
            }
            Some(SyncRoute::Answered(answer)) => self.answer_sync(answer, cx),
            None => {}
        }
        let prune = permits.prune || sync.as_ref().is_some_and(|request| request.prune);
        let purpose = purpose::Correction { prune, force: desired.correct_drift.force };
        let problems = bundle.controls().problems.iter().chain(&desired.rollout.problems).cloned();
        let problems = problems.chain(cx.shared.config.windows.problems(&desired.rollout.window));
        let problems = problems.chain(bundle.deployment().into_iter().flat_map(|each| each.order_problems()));
        let is_verifying = desired.rollout.needs_health() && bundle.unverified().is_some();
        let running = desired.release.at(state.baseline.unwrap_or_default());
        let failed_jobs = self.failed_jobs.as_deref().filter(|(release, _)| *release == running);
        Examination {
            failed_jobs: failed_jobs.map(|(_, jobs)| jobs.clone()).unwrap_or_default(),
            wanted: Wanted {
                bundle: bundle.name().to_string(),
                agent_namespace: bundle.agent_namespace().into(),
                spec: desired.clone(),
                inputs: bundle.inputs().map(|inputs| inputs.hash.clone()),
                ..Wanted::default()
            },
            observed: Observed {
                now: cx.now.wall.as_second(),
                revisions: bundle.revisions().to_vec(),
                known: bundle.known(),
                values_outdated: bundle.inputs().is_some_and(|inputs| inputs.are_outdated),
                kube_version: cx.shared.kube_version.clone(),
                rendered_for: bundle.last_deployed().kube_version.clone(),
                ..Observed::default()
            },
            now: cx.now.moment,
            request: cx.delete_request(bundle, &desired.release, purpose),
            is_thorough: std::mem::take(&mut self.is_doubted),
            is_verifying,
            is_on_trial: is_verifying || bundle.on_probation(cx.now).is_some(),
            follows_deploy: self.follows_deploy,
            pending: self.pending.clone(),
            problems: problems.chain(bundle.rollback_problem()).collect(),
            is_requested,
            state,
            permits,
            deploying,
            sync,
        }
    }

    /// `None` unless an operator's sync is open.
    fn route_sync(
        &self,
        state: &State,
        bundle: &BundleView,
        siblings: Siblings<'_>,
        cx: &Context<'_>,
    ) -> Option<SyncRoute> {
        let request = bundle.controls().sync.clone()?;
        if self.last_sync().is_some_and(|last| last.id == request.id)
            || siblings.deploy.open_sync() == Some(&request.id)
        {
            return None;
        }
        let needs_deploy = request.redeploy
            || *state != State::Current
            || bundle.inputs().is_some_and(|inputs| inputs.are_outdated)
            || matches!(siblings.deploy.phase(), DeployPhase::Rejected(_))
            || matches!(siblings.verify.stage(), Some(VerifyStage::TestFailed(_)));
        let deploys = needs_deploy && admit(Write::BeginDeploy(bundle), cx).is_ok();
        let answer = SyncReport { id: request.id.clone(), ..SyncReport::default() };
        Some(if bundle.desired().paused {
            SyncRoute::Answered(SyncReport { message: Wait::Paused.to_string(), ..answer })
        } else if deploys && request.dry_run {
            let message =
                bundle.verdicts().and_then(Verdicts::of_release).map(|each| each.title.clone()).unwrap_or_default();
            let result = SyncResult { object: None, action: "deploy".into(), result: "would do".into(), message };
            SyncRoute::Answered(SyncReport { succeeded: true, results: vec![result], ..answer })
        } else if deploys {
            SyncRoute::Deploy(request.id)
        } else if state.allows_correction() && bundle.verdicts().is_none_or(|each| each.has_baseline) {
            SyncRoute::Pass(request)
        } else {
            let message = "the release must be deployed again, and the manager cannot be reached for its files".into();
            SyncRoute::Answered(SyncReport { message, ..answer })
        })
    }

    fn answer_sync(&mut self, answer: SyncReport, cx: &mut Context<'_>) {
        self.sync = Some(Box::new(answer));
        cx.signal(MachineSignal::Remember(Duration::from_millis(100)));
    }
}

impl Siblings<'_> {
    /// The bundle's own run of Helm, while that only waits.
    fn waiting_run(self, bundle: &BundleView) -> Option<Overlap> {
        if self.remedy.is_testing() {
            return Some(Overlap { changed: Arc::default(), is_untouched: true });
        }
        let (attempt, run) = (self.deploy.attempt()?, self.deploy.helm_run()?);
        let (wait, _) = run.waits_for.as_ref().filter(|_| attempt.deployment.release() == *bundle.release())?;
        Some(Overlap { changed: run.changed.clone(), is_untouched: wait.is_untouched })
    }
}

/// Whether a correction could create an object in a Namespace that another job has found empty, and is about to delete.
fn must_yield(bundle: &BundleView, cx: &Context<'_>) -> bool {
    let to_delete = cx.shared.arbiter.namespaces_to_delete(bundle.release());
    let is_inside = |verdicts: &Verdicts| verdicts.objects.iter().any(|each| to_delete.contains(&*each.key.namespace));
    !to_delete.is_empty() && bundle.settled().is_none_or(is_inside)
}

fn permits(state: &State, bundle: &BundleView, deploy: &DeployMachine, cx: &Context<'_>) -> Permits {
    let desired = bundle.desired();
    let may_act = admit(Write::Correction(bundle), cx).is_ok();
    let corrects = may_act && (desired.correct_drift.enabled || desired.agent_bundle);
    // Where no deploy is possible, objects are put right one by one.
    let can_deploy = may_act && admit(Write::BeginDeploy(bundle), cx).is_ok() && deploy.phase().allows_redeploy();
    let is_current = *state == State::Current;
    Permits {
        restore: can_deploy && (is_current || *state == State::Uninstalled),
        redeploy: corrects && can_deploy,
        rerender: can_deploy && is_current,
        correct: corrects && state.allows_correction(),
        complete: may_act && is_current,
        prune: corrects && is_current && !desired.keep_resources,
        unstick: admit(Write::PodRestart(bundle), cx).is_ok() && state.allows_correction() && *state != State::Foreign,
        correct_by_deploy: desired.agent_bundle && can_deploy && is_current && cx.shared.manager_in_full().is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::fixture::Fixture;

    fn send(machine: &mut ExamineMachine, fixture: &mut Fixture, messages: Vec<ExamineMessage>) {
        let (deploy, verify, remedy) =
            (&DeployMachine::default(), &VerifyMachine::default(), &RemedyMachine::default());
        for message in messages {
            fixture.with(|bundle, cx| machine.step(message, bundle, Siblings { deploy, verify, remedy }, cx));
        }
    }

    #[test]
    fn a_pass_corrects_unless_helm_has_run_since_it_began() {
        for has_helm_run in [false, true] {
            let (mut machine, mut fixture) = (ExamineMachine::default(), Fixture::deployed(None));
            fixture.desire(|spec| spec.correct_drift.enabled = true);
            let mut messages = vec![ExamineMessage::Due, ExamineMessage::Advance];
            messages.extend(has_helm_run.then_some(ExamineMessage::Unlocked));
            messages.push(ExamineMessage::Worker(ExamineReport::Read(fixture.bundle.revisions().into())));
            send(&mut machine, &mut fixture, messages);
            match fixture.take_order().unwrap() {
                Order::Examine(order) => assert!(order.permits.correct && !has_helm_run),
                other => assert!(matches!(other, Order::Stop) && has_helm_run),
            }
        }
    }
}
