//! When the DriftReconciler looks at a bundle's objects, and what it may do about them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::bundle::Bundle;
use super::context::Context;
use super::deploy::Request;
use super::effect::{Examination, Job, JobId, Order, Overlap, Read};
use super::event::{Outcome, Report};
use super::gate::purpose;
use super::phase::Phase;
use super::time::{Due, Now};
use super::verdicts::{Pass, Verdicts};
use crate::api::drift_monitor::{SyncReport, SyncRequest, SyncResult};
use crate::api::revision::Revision;
use crate::detect::release_state::{ReleaseState, State};
use crate::detect::remedies::Permits;
use crate::detect::snapshot::{Observed, Wanted};

/// What is known of the bundle's release and its objects.
#[derive(Debug, Default)]
pub(super) struct Observation {
    pub revisions: Option<Arc<[Revision]>>,
    pub verdicts: Option<Verdicts>,
    /// Why the release could not be examined.
    pub error: Option<String>,
    /// The next pass is to read every object.
    pub is_doubted: bool,
    /// No pass has ended since the bundle's own deploy.
    pub follows_deploy: bool,
    /// The last pass could not correct, since another release's run might have deleted what it made.
    has_yielded: bool,
    trust: Trust,
    due: Due,
    pass: Option<Running>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Trust {
    /// `revisions` may be absent, but nothing is known to have changed them.
    #[default]
    Unread,
    /// Helm may have run since they were read.
    Stale,
    /// They are up to date, and the verdicts are not.
    Read,
    Settled,
}

#[derive(Debug)]
struct Running {
    job: JobId,
    read: Read,
    /// The release has changed under it, so what it says is of no use.
    is_void: bool,
}

impl Observation {
    pub fn job(&self) -> Option<&JobId> {
        self.pass.as_ref().map(|pass| &pass.job)
    }

    pub fn is_read(&self) -> bool {
        matches!(self.trust, Trust::Read | Trust::Settled)
    }

    /// Whether some pass has ended, well or not.
    pub fn is_examined(&self) -> bool {
        self.verdicts.is_some() || self.error.is_some()
    }

    /// The verdicts, if the release and each of its objects have been examined since Helm last ran.
    pub fn settled(&self) -> Option<&Verdicts> {
        self.verdicts.as_ref().filter(|_| self.trust == Trust::Settled)
    }

    /// Why the live state is not fully known, if it is not.
    pub fn blind_spot(&self) -> Option<&String> {
        self.error.as_ref().or_else(|| self.verdicts.as_ref()?.blind_spot.as_ref())
    }

    pub fn reset(&mut self) {
        let pass = self.pass.take().map(|pass| Running { is_void: true, ..pass });
        *self = Self { pass, ..Self::default() };
    }
}

impl Bundle {
    pub(super) fn examine_now(&mut self, cx: &mut Context<'_>) {
        self.observed.due.by(cx.now.moment);
    }

    pub(super) fn distrust_release(&mut self, now: Now) {
        self.observed.trust = Trust::Stale;
        self.observed.pass.iter_mut().for_each(|pass| pass.is_void = true);
        self.observed.due.by(now.moment);
    }

    pub(super) fn take_revisions(&mut self, revisions: Arc<[Revision]>, cx: &mut Context<'_>) {
        if self.observed.revisions.as_ref() != Some(&revisions) {
            (self.observed.revisions, self.observed.trust) = (Some(revisions), Trust::Read);
            // The inputs have their own events, so a release that is still as wanted leaves a worker nothing to do.
            let is_as_wanted = matches!(self.phase, Phase::Deployed) && self.release_state(cx).state == State::Current;
            self.needs_check |= self.phase.attempt().is_none() && !is_as_wanted;
        } else if !self.observed.is_read() {
            self.observed.trust = Trust::Read;
        }
        self.note_release(cx);
    }

    /// The bundle's own run of Helm, while that only waits.
    fn waiting_run(&self) -> Option<Overlap> {
        if self.remediation.is_testing() {
            return Some(Overlap { changed: Arc::default(), is_untouched: true });
        }
        let Phase::Deploying(attempt, run) = &self.phase else { return None };
        let (progress, _) = run.waits_for.as_ref().filter(|_| attempt.deployment.release() == self.desired.release)?;
        Some(Overlap { changed: run.changed.clone(), is_untouched: progress.is_untouched })
    }

    /// Whether a correction could create an object in a Namespace that the gate has found empty, and is about to go.
    /// If so, the bundle is woken when a job ends.
    fn must_yield(&self, cx: &mut Context<'_>) -> bool {
        let doomed = cx.shared.arbiter.doomed_namespaces(&self.desired.release);
        let is_inside = |verdicts: &Verdicts| verdicts.objects.iter().any(|each| doomed.contains(&*each.key.namespace));
        let must_yield = !doomed.is_empty() && self.observed.settled().is_none_or(is_inside);
        if must_yield {
            cx.shared.arbiter.refuse(&self.name);
        }
        must_yield
    }

    pub(super) fn advance_examination(&mut self, cx: &mut Context<'_>) {
        if self.observed.has_yielded && !self.must_yield(cx) {
            self.observed.has_yielded = false;
            // No event will tell of them again.
            self.observed.is_doubted |= !self.report.pending_objects.is_empty();
            self.examine_now(cx);
        }
        if self.observed.pass.is_some() || !self.is_wanted() || !self.observed.due.at.is_some_and(|at| cx.is_due(at)) {
            return;
        }
        let release = &self.desired.release;
        // While Helm is at work the events wait. But a bundle that is never read would keep every removal waiting.
        let is_examined = self.observed.is_examined();
        let read = match self.observed.trust {
            Trust::Read | Trust::Settled if self.waiting_run().is_some() => Read::Skip,
            _ if is_examined && !cx.shared.arbiter.is_free(release, &self.name) => return,
            Trust::Stale => Read::Always,
            _ => Read::IfChanged,
        };
        let job = cx.shared.start(&self.name, Job::Examine { release: release.clone(), read });
        (self.observed.pass, self.observed.due.at) = (Some(Running { job, read, is_void: false }), None);
    }

    pub(super) fn examination_reported(&mut self, job: &JobId, report: Report, cx: &mut Context<'_>) {
        let Some(&Running { read, is_void, .. }) = self.observed.pass.as_ref() else { return };
        let result = match report {
            Report::Ended(result) => result,
            Report::Read(revisions) => {
                // The holder of the lock has read the release for itself, and may be changing it.
                let holder = cx.shared.arbiter.holder(&self.desired.release);
                let is_overtaken = read != Read::Skip && holder.is_some() && self.observed.verdicts.is_some();
                if is_void || is_overtaken {
                    return cx.shared.order(job, Order::Stop);
                }
                let is_own = holder.is_some_and(|holder| self.phase.attempt().is_some_and(|own| own.job == *holder));
                if read != Read::Skip && !is_own {
                    self.take_revisions(revisions, cx);
                }
                let examination = self.examination(cx);
                if examination.permits.correct || examination.permits.complete || examination.sync.is_some() {
                    cx.shared.arbiter.begin_correcting(&self.desired.release, job);
                }
                return cx.shared.order(job, Order::Examine(Box::new(examination)));
            }
            _ => return,
        };
        self.observed.pass = None;
        match result {
            Ok(Outcome::Examined(pass)) => self.take_pass(*pass, is_void, cx),
            Err(failure) if !is_void => {
                self.observed.error = Some(failure.message);
                self.observed.due.failed(cx.now);
            }
            _ => return self.examine_now(cx),
        }
        self.status.due.by(cx.now.moment);
        let is_rolling = self.observed.verdicts.as_ref().is_some_and(|verdicts| verdicts.is_rolling);
        // Whoever reads on the manager what a deploy waits for may ask `mooring status` next.
        let is_urgent = (self.monitor.stored.is_none() && !is_rolling) || self.waiting_run().is_some();
        self.monitor.due.by(cx.now.after(Duration::from_secs((!is_urgent).into())));
    }

    fn take_pass(&mut self, pass: Pass, is_void: bool, cx: &mut Context<'_>) {
        let state = self.release_state(cx);
        for (reason, message) in &pass.notes {
            self.record(*reason, message, state.baseline.unwrap_or_default(), cx);
        }
        if let Some(answer) = pass.sync {
            self.answer_sync(answer, cx);
        }
        if is_void {
            return self.examine_now(cx);
        }
        if let Some(remediation) = pass.request.filter(|_| self.observed.is_read()) {
            self.ask_for_deploy(remediation);
        }
        (self.observed.verdicts, self.observed.error) = (Some(pass.verdicts), None);
        (self.report.pending_objects, self.observed.follows_deploy) = (pass.pending, false);
        if self.observed.trust == Trust::Read {
            self.observed.trust = Trust::Settled;
        }
        if self.observed.blind_spot().is_some() {
            return self.observed.due.failed(cx.now);
        }
        self.observed.due.succeeded();
        let busy = if let State::Busy { until } = state.state { Timestamp::from_second(until).ok() } else { None };
        let ends = self.controls.hold_at(cx.now.wall).map(|hold| hold.until).into_iter().chain(busy);
        for at in ends.map(|end| cx.now.moment_of(end)).chain(pass.again_in.map(|wait| cx.now.after(wait))) {
            // Whatever a pass asks for, it cannot make the bundle spin.
            self.observed.due.by(at.max(cx.now.after(Duration::from_millis(100))));
        }
    }

    fn examination(&mut self, cx: &mut Context<'_>) -> Examination {
        let state = self.release_state(cx);
        let is_free = cx.shared.arbiter.holder(&self.desired.release).is_none();
        let deploying = self.waiting_run();
        let mut permits = match (is_free, &deploying) {
            (true, _) => self.permits(&state.state, cx),
            (false, Some(_)) => {
                let Permits { correct, unstick, .. } = self.permits(&state.state, cx);
                Permits { correct, unstick, ..Permits::default() }
            }
            (false, None) => Permits::default(),
        };
        self.observed.has_yielded = self.must_yield(cx);
        if self.observed.has_yielded {
            (permits.correct, permits.complete) = (false, false);
        }
        let sync = if is_free && !self.observed.has_yielded { self.triage_sync(&state, cx) } else { None };
        let prune = permits.prune || sync.as_ref().is_some_and(|request| request.prune);
        let purpose = purpose::Correction { prune, force: self.desired.correct_drift.force };
        Examination {
            wanted: Wanted {
                bundle: self.name.to_string(),
                agent_namespace: self.agent_namespace.clone(),
                spec: self.desired.clone(),
                inputs: self.inputs.as_ref().map(|inputs| inputs.hash.clone()),
                ..Wanted::default()
            },
            observed: Observed {
                now: cx.now.wall.as_second(),
                revisions: self.revisions().to_vec(),
                known: self.known(),
                values_outdated: self.inputs.as_ref().is_some_and(|inputs| inputs.are_outdated),
                kube_version: cx.shared.kube_version.clone(),
                rendered_for: self.report.kube_version.clone(),
                ..Observed::default()
            },
            request: self.delete_request(&self.desired.release, purpose, cx),
            is_thorough: std::mem::take(&mut self.observed.is_doubted),
            is_requested: self.request.is_some(),
            follows_deploy: self.observed.follows_deploy,
            pending: self.report.pending_objects.clone(),
            problems: self
                .controls
                .problems
                .iter()
                .chain(&self.desired.rollout.problems)
                .cloned()
                .chain(self.rollback_problem())
                .collect(),
            state,
            permits,
            deploying,
            sync,
        }
    }

    fn permits(&self, state: &State, cx: &Context<'_>) -> Permits {
        let desired = &self.desired;
        let may_act = !desired.paused && self.controls.hold_at(cx.now.wall).is_none() && !cx.is_offline_too_long();
        let corrects = may_act && (desired.correct_drift.enabled || desired.agent_bundle);
        // Where no deploy is possible, objects are put right one by one.
        let can_deploy =
            may_act && cx.shared.manager().is_some() && self.deployment().is_some() && self.allows_redeploy();
        let is_current = *state == State::Current;
        Permits {
            restore: can_deploy && (is_current || *state == State::Uninstalled),
            redeploy: corrects && can_deploy,
            rerender: can_deploy && is_current,
            correct: corrects && state.allows_correction(),
            complete: may_act && is_current,
            prune: corrects && is_current && !desired.keep_resources,
            unstick: self.controls.hold_at(cx.now.wall).is_none()
                && state.allows_correction()
                && *state != State::Foreign,
            correct_by_deploy: desired.agent_bundle && can_deploy && is_current,
        }
    }

    /// An operator's sync, if it is open and is one for the DriftReconciler.
    fn triage_sync(&mut self, state: &ReleaseState, cx: &mut Context<'_>) -> Option<SyncRequest> {
        let request = self.controls.sync.clone()?;
        let is_answered = self.report.sync.as_ref().is_some_and(|last| last.id == request.id);
        if is_answered || matches!(&self.request, Some(Request::Sync(id)) if *id == request.id) {
            return None;
        }
        let needs_deploy = state.state != State::Current
            || self.inputs.as_ref().is_some_and(|inputs| inputs.are_outdated)
            || matches!(self.phase.at_rest(), Phase::Rejected(_))
            || self.verification.as_ref().is_some_and(|each| matches!(each.stage, super::verify::Stage::TestFailed(_)));
        let can_deploy = cx.shared.manager().is_some() && self.deployment().is_some();
        let mut answer = SyncReport { id: request.id.clone(), ..SyncReport::default() };
        if self.desired.paused {
            answer.message = "the manager has paused the bundle".into();
        } else if needs_deploy && can_deploy && request.dry_run {
            let finding = self.observed.verdicts.as_ref().and_then(|verdicts| verdicts.of_release());
            let message = finding.map(|finding| finding.title.clone()).unwrap_or_default();
            answer.succeeded = true;
            answer.results.push(SyncResult {
                object: None,
                action: "deploy".into(),
                result: "would do".into(),
                message,
            });
        } else if needs_deploy && can_deploy {
            (self.request, self.report.rejected) = (Some(Request::Sync(request.id)), None);
            (*self.phase.at_rest_mut(), self.needs_check) = (Phase::Pending, true);
            return None;
        } else if !state.state.allows_correction()
            || !self.observed.verdicts.as_ref().is_none_or(|each| each.has_baseline)
        {
            answer.message =
                "the release must be deployed again, and the manager cannot be reached for its files".into();
        } else {
            return Some(request);
        }
        self.answer_sync(answer, cx);
        None
    }

    fn answer_sync(&mut self, answer: SyncReport, cx: &Context<'_>) {
        self.report.sync = Some(answer);
        self.monitor.due.by(cx.now.after(Duration::from_millis(100)));
    }
}
