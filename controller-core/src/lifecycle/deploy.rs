//! From a new version to a deployed one: resolve the inputs, see where the release stands, and deploy at most once.

use std::sync::Arc;

use serde_json::json;

use super::bundle::Bundle;
use super::context::Context;
use super::decide::{Action, Circumstances, decide};
use super::dependencies;
use super::effect::{Job, JobId, Order, Rendering};
use super::event::{Report, Resolved};
use super::gate::purpose;
use super::intake::Listing;
use super::journal::Reason;
use super::phase::{Attempt, Phase, Retry, Run, Step, Wait};
use super::time::Moment;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::INSTALLED;
use crate::api::drift_monitor::Rejected;
use crate::api::names;
use crate::api::revision::{Origin, Stamp};
use crate::change::history;
use crate::detect::finding::Remediation;
use crate::detect::kube_version;
use crate::detect::release_state::State;

/// What a deploy depends on beyond its deployment ID, once that is resolved.
#[derive(Debug)]
pub(super) struct Inputs {
    pub hash: String,
    /// See [`Attempt::id`].
    pub attempt: String,
    /// They had changed since Fleet's agent deployed the release.
    pub are_outdated: bool,
    /// The generation of `downstreamResources` that has been copied.
    pub generation: i64,
}

/// A deploy of what is deployed already, or was given up.
#[derive(Debug, PartialEq)]
pub(super) enum Request {
    /// For drift, inherited objects or a new Kubernetes version.
    Drift(Remediation),
    /// By an operator, with the ID of the sync that waits for the answer.
    Sync(String),
}

impl Bundle {
    pub(super) fn advance_deploy(&mut self, cx: &mut Context<'_>) {
        if let Some(until) = self.controls.suspension.as_ref().and_then(|suspension| suspension.until)
            && cx.is_due(cx.now.moment_of(until))
        {
            self.controls.suspension = None;
            self.needs_check = true;
            self.report_soon(cx);
        }
        self.drive_attempt(cx);
        if self.phase.attempt().is_none() {
            self.follow_release(cx);
            self.begin_attempt(cx);
        }
        let awaits_kinds = match self.phase.at_rest() {
            Phase::Retrying(retry) => retry.awaits_kinds,
            Phase::Rejected(_) => self.report.rejected.as_ref().is_some_and(|rejected| rejected.awaits_kinds),
            _ => false,
        };
        if awaits_kinds {
            cx.shared.awaiting_kinds.insert(self.name.clone());
        } else {
            cx.shared.awaiting_kinds.remove(&self.name);
        }
    }

    /// The phases that follow from what is known, with no manager and no worker.
    fn follow_release(&mut self, cx: &mut Context<'_>) {
        self.note_superseded_failure(cx);
        let undone = self.describe_undoing().filter(|_| !matches!(self.request, Some(Request::Sync(_))));
        self.phase = match (&self.phase, undone) {
            _ if matches!(self.listing, Listing::Gone) => Phase::Removing,
            (Phase::RolledBack(said), Some(message)) if *said == message => return,
            (_, Some(message)) => Phase::RolledBack(message),
            (Phase::Removing | Phase::RolledBack(_), None) => {
                self.needs_check = true;
                Phase::Pending
            }
            _ => return,
        };
        if matches!(self.phase, Phase::RolledBack(_)) {
            self.report_soon(cx);
        }
    }

    fn begin_attempt(&mut self, cx: &mut Context<'_>) {
        if let Phase::Retrying(Retry { at, .. }) | Phase::Waiting(Wait::Brake(at)) = &self.phase {
            self.needs_check |= cx.is_due(*at);
        }
        // What runs now is the version to go back to only if it is known to be ready.
        let awaits_verdict =
            self.desired.rollout.verifies() && !self.revisions().is_empty() && !self.observed.is_examined();
        let is_known = self.observed.is_read() && !awaits_verdict;
        let can_check = self.is_wanted() && is_known && cx.is_working() && cx.shared.manager().is_some();
        let Some(deployment) = self.deployment().filter(|_| self.needs_check && can_check).cloned() else { return };
        if deployment.spec.is_halted() {
            return self.rest(self.rejection().unwrap_or_default(), cx);
        }
        if self.is_remedy_first(cx) {
            return;
        }
        if let Err(problem) = deployment.check_names() {
            self.record(Reason::DeployFailed, &problem, 0, cx);
            return self.rest(Phase::Rejected(problem), cx);
        }
        let state = self.release_state(cx);
        // Nothing is copied for a bundle that may not be deployed yet.
        let is_new = self.rejection().is_none() && state.deployment_id.as_ref() != Some(&self.desired.deployment_id);
        if is_new && let Some(wait) = self.wait_for_others(&deployment, cx) {
            return self.rest(Phase::Waiting(wait), cx);
        }
        let is_first_look = self.inputs.is_none() && state.state == State::Current;
        let inherited = self.revision(state.baseline).filter(|revision| is_first_look && revision.stamp().is_none());
        let job = Job::Deploy { deployment: deployment.clone(), inherited: inherited.map(|revision| revision.number) };
        let (job, previous) = (cx.shared.start(&self.name, job), std::mem::take(&mut self.phase));
        self.needs_check = false;
        let attempt = Attempt { job, deployment, id: String::new(), previous, is_overtaken: false, slow_since: None };
        self.phase = Phase::Preparing(Box::new(attempt), Step::Resolving);
    }

    fn drive_attempt(&mut self, cx: &mut Context<'_>) {
        let Some(attempt) = self.phase.attempt() else { return };
        let (job, release) = (attempt.job.clone(), attempt.deployment.release());
        let force = attempt.deployment.spec.options.helm.force;
        let is_latest = self.deployment().is_some_and(|latest| latest.spec.asks_the_same(&attempt.deployment.spec));
        let is_barred = self.controls.suspension_at(cx.now.wall).is_some();
        let is_replaced = !self.is_wanted() || self.desired.deployment_id != attempt.deployment.spec.deployment_id;
        match &mut self.phase {
            Phase::Deploying(_, run) if is_replaced && !run.is_yielding => {
                run.is_yielding = true;
                cx.shared.order(&job, Order::Yield);
            }
            Phase::Preparing(..) if !is_latest || !cx.is_working() => {
                self.abandon_attempt(cx);
                self.needs_check = true;
            }
            Phase::Preparing(_, Step::Rendering | Step::Claiming(_)) if is_barred => {
                self.abandon_attempt(cx);
                self.needs_check = true;
            }
            Phase::Preparing(_, step @ Step::AwaitingLock) => {
                let arbiter = &mut cx.shared.arbiter;
                if arbiter.is_free(&release, &self.name) {
                    arbiter.lock(&release, &job);
                    *step = Step::Copying;
                    let request = self.delete_request(&release, purpose::Copying, cx);
                    cx.shared.order(&job, Order::Copy(request));
                }
            }
            Phase::Preparing(_, step @ Step::Queued) => {
                let arbiter = &mut cx.shared.arbiter;
                // The permit comes first, so that the release's drift is still corrected while it waits for one.
                if arbiter.holder(&release) != Some(&job) && !arbiter.is_free(&release, &self.name) {
                    arbiter.return_permit(&job);
                } else if arbiter.take_permit(&job) {
                    arbiter.lock(&release, &job);
                    if arbiter.is_calm(&release, &self.name) {
                        *step = Step::Reading;
                        cx.shared.order(&job, Order::Read);
                    }
                }
            }
            Phase::Preparing(_, Step::Claiming(claim)) if cx.shared.arbiter.claim(&job, claim) => {
                let claim = std::mem::take(claim);
                let (changed, revision) = (claim.changed.clone(), self.next_revision());
                let new_owners = self.new_owners(&release, claim.deletes(), cx);
                let request = self.delete_request(&release, purpose::Deploy { force }, cx).with_new_owners(new_owners);
                if !self.is_plain_retry() {
                    self.pace.count(&self.desired.deployment_id, cx.now.moment);
                }
                let run = Box::new(Run { revision, changed, waits_for: None, is_yielding: false });
                if let Phase::Preparing(attempt, _) = std::mem::take(&mut self.phase) {
                    self.phase = Phase::Deploying(attempt, run);
                }
                cx.shared.order(&job, Order::Deploy(request));
            }
            _ => {}
        }
    }

    pub(super) fn deploy_reported(&mut self, job: &JobId, report: Report, cx: &mut Context<'_>) {
        match (report, &mut self.phase) {
            (Report::Resolved(resolved), _) => {
                self.take_inputs(resolved, cx);
                if self.is_to_deploy(cx) {
                    self.next_step(Step::Fetching);
                    cx.shared.order(job, Order::Fetch);
                }
            }
            (Report::Fetched, _) => self.next_step(Step::Queued),
            // What was decided so far came from a cache; this is the truth.
            (Report::Read(revisions), _) => {
                self.take_revisions(revisions, cx);
                if self.is_to_deploy(cx) {
                    self.next_step(Step::Rendering);
                    let rendering = self.rendering(cx);
                    cx.shared.order(job, Order::Render(Box::new(rendering)));
                }
            }
            (Report::Claims(claim), _) => self.next_step(Step::Claiming(Box::new(claim))),
            (Report::Waiting(Some(progress)), Phase::Deploying(_, run)) => {
                let since = run.waits_for.take().filter(|(old, _)| old.what == progress.what).map(|(_, since)| since);
                run.waits_for = Some((progress, since.unwrap_or(cx.now.wall)));
                self.monitor.due.by(cx.now.moment);
            }
            (Report::Ended(result), _) => self.end_attempt(result, cx),
            _ => {}
        }
    }

    /// A retry keeps showing why the last attempt has failed, and a release that is in place stays ready.
    pub(super) fn note_slow(&mut self, job: &JobId, cx: &Context<'_>) {
        let is_new = matches!(self.phase.at_rest(), Phase::Pending) && self.release_state(cx).state != State::Current;
        if let Some(attempt) = self.phase.attempt_mut().filter(|attempt| is_new && attempt.job == *job) {
            attempt.slow_since.get_or_insert(cx.now.wall);
            self.report_soon(cx);
        }
    }

    fn next_step(&mut self, next: Step) {
        if let Phase::Preparing(_, step) = &mut self.phase {
            *step = next;
        }
    }

    fn take_inputs(&mut self, resolved: Resolved, cx: &mut Context<'_>) {
        let Phase::Preparing(attempt, _) = &mut self.phase else { return };
        let deployment = attempt.deployment.clone();
        let spec = &deployment.spec;
        // A bundle that an older Kubernetes refused deserves another try on a newer one.
        let minor = kube_version::parse(&cx.shared.kube_version).map_or(0, |[_, minor, _]| minor);
        let beyond_id = json!([minor, resolved.versions, spec.correct_drift.force, spec.helm_chart_options]);
        attempt.id = format!("{} {:.12}", spec.deployment_id, names::sha256_hex(beyond_id.to_string()));
        let (attempt, before) = (attempt.id.clone(), self.inputs.take());

        let is_same = before.as_ref().is_some_and(|before| before.hash == resolved.hash);
        let is_inherited = self.revision(self.release_state(cx).baseline).is_some_and(|each| each.stamp().is_none());
        if before.is_some() && !is_same && is_inherited {
            // It has no stamp to tell this from.
            self.ask_for_deploy(Remediation::Redeploy);
        }
        if before.is_none() && !self.monitor.is_recalled && self.report.rejected.is_none() {
            self.report.rejected = rejection_on_record(&deployment, &attempt);
        }
        self.report.rejected.take_if(|rejected| rejected.attempt != attempt);
        let are_outdated = before.filter(|_| is_same).map_or(resolved.are_outdated, |before| before.are_outdated);
        let generation = spec.downstream_resources_generation;
        self.inputs = Some(Inputs { hash: resolved.hash, attempt, are_outdated, generation });
        if !is_same && spec.options.has_inputs() {
            self.examine_now(cx);
        }
    }

    /// If the attempt is not to go on, this ends it.
    fn is_to_deploy(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(attempt) = self.phase.attempt() else { return false };
        let (deployment, state) = (attempt.deployment.clone(), self.release_state(cx).state);
        // A failed deploy writes a record, which is an event, so without this it would retry itself at once.
        let is_too_early = matches!(&attempt.previous, Phase::Retrying(retry) if retry.attempt == attempt.id && retry.at > cx.now.moment);
        let has_been_applied =
            self.known().is_some_and(|known| known.seen_here && known.deployment_id == self.desired.deployment_id);
        let given = Circumstances {
            requested: self.request.is_some(),
            rejected: self.rejection().is_some(),
            contested: matches!(&state, State::Claimed { by, .. }
                if cx.claimants(&self.desired.release).iter().any(|other| *other.name == **by)),
            // Two agents that both take ownership would otherwise take turns for ever.
            take_ownership: deployment.spec.options.helm.take_ownership && !has_been_applied,
        };
        let next = match decide(&state, given) {
            _ if self.is_remedy_first(cx) => {
                self.needs_check = true;
                None
            }
            Action::Nothing if self.may_copy(&deployment, cx) => {
                self.next_step(Step::AwaitingLock);
                return false;
            }
            Action::Nothing => Some(self.rejection().unwrap_or(Phase::Deployed)),
            Action::Wait(wait) => Some(Phase::Waiting(wait)),
            Action::Deploy if let Some(wait) = self.wait_for_others(&deployment, cx) => Some(Phase::Waiting(wait)),
            Action::Deploy if is_too_early => None,
            Action::Deploy if let Some(until) = self.brake(cx) => Some(Phase::Waiting(Wait::Brake(until))),
            Action::Deploy => {
                if !matches!(self.phase.at_rest(), Phase::Retrying(_) | Phase::Rejected(_)) {
                    *self.phase.at_rest_mut() = Phase::Pending;
                }
                return true;
            }
        };
        self.abandon_attempt(cx);
        if let Some(next) = next {
            self.enter(next, cx);
        }
        false
    }

    /// Copies that were edited or deleted are put right, but never under a version that was turned down.
    fn may_copy(&self, deployment: &BundleDeployment, cx: &Context<'_>) -> bool {
        matches!(self.phase, Phase::Preparing(_, Step::Resolving))
            && !deployment.spec.options.downstream_resources.is_empty()
            && self.rejection().is_none()
            && self.controls.suspension_at(cx.now.wall).is_none()
    }

    /// A retry of the same inputs has its own back-off.
    fn is_plain_retry(&self) -> bool {
        self.phase
            .attempt()
            .is_some_and(|now| matches!(&now.previous, Phase::Retrying(retry) if retry.attempt == now.id))
    }

    fn brake(&self, cx: &mut Context<'_>) -> Option<Moment> {
        let is_exempt = self.is_plain_retry() || matches!(self.request, Some(Request::Sync(_)));
        Some(self.pace.next(&self.desired.deployment_id)).filter(|at| !is_exempt && !cx.is_due(*at))
    }

    /// Why these very inputs are not tried again, as a phase.
    fn rejection(&self) -> Option<Phase> {
        if matches!(self.request, Some(Request::Sync(_))) {
            return None;
        }
        let rejected = self.report.rejected.as_ref();
        let rejected = rejected.filter(|each| each.attempt.split(' ').next() == Some(&self.desired.deployment_id));
        let is_due = |rejected: &&Rejected| rejected.awaits_kinds && self.request.is_some();
        let rejected = rejected.filter(|each| !is_due(each)).map(|each| Phase::Rejected(each.message.clone()));
        self.describe_undoing().map(Phase::RolledBack).or(rejected)
    }

    fn wait_for_others(&self, deployment: &Arc<BundleDeployment>, cx: &mut Context<'_>) -> Option<Wait> {
        if let Some(suspension) = self.controls.suspension_at(cx.now.wall) {
            return Some(Wait::Suspension(suspension.describe()));
        }
        let id = &self.desired.deployment_id;
        // What has been deployed before was approved then, or needed no approval.
        let was_deployed = self.release_state(cx).deployment_id.as_ref() == Some(id);
        if self.desired.rollout.approval && self.controls.approved != *id && !was_deployed {
            return Some(Wait::Approval(format!(
                "{} waits for approval: run `mooring approve {}`",
                self.describe_version(),
                self.name
            )));
        }
        if deployment.spec.depends_on.is_empty() {
            return None;
        }
        let others = cx.others.values().filter_map(|other| other.deployment());
        let obstacle =
            dependencies::obstacle(deployment, &others.chain(self.deployment()).cloned().collect::<Vec<_>>())?;
        cx.shared.dependants.insert(self.name.clone());
        Some(Wait::Dependencies(obstacle))
    }

    pub(super) fn describe_version(&self) -> String {
        let desired = &self.desired;
        if desired.commit.is_empty() {
            format!("the version {:.14}", desired.deployment_id)
        } else {
            format!("the commit {:.12}", desired.commit)
        }
    }

    fn next_revision(&self) -> u32 {
        history::next_number(self.revisions())
    }

    fn rendering(&self, cx: &Context<'_>) -> Rendering {
        let desired = &self.desired;
        let stamp = Stamp {
            revision: self.next_revision(),
            deployment_id: desired.deployment_id.clone(),
            inputs: self.inputs.as_ref().map(|inputs| inputs.hash.clone()).unwrap_or_default(),
            cluster_namespace: desired.cluster_namespace.clone(),
            kube_version: cx.shared.kube_version.clone(),
            agent_bundle: desired.agent_bundle,
            secret_inputs: false,
            verify: self.plan_verification(),
            predecessor: None,
        };
        Rendering {
            copying: self.delete_request(&desired.release, purpose::Copying, cx),
            origin: Origin {
                bundle: self.name.to_string(),
                agent_namespace: self.agent_namespace.clone(),
                service_account: desired.service_account.clone(),
                keep_resources: desired.keep_resources,
                commit: desired.commit.clone(),
                stamp: Some(stamp),
            },
            rollout: desired.rollout.clone(),
            former: self.stale.keys().cloned().collect(),
            only_if_changed: self.request == Some(Request::Drift(Remediation::Rerender))
                && self.release_state(cx).state == State::Current,
        }
    }

    /// Its locks stay taken until the worker has ended.
    fn abandon_attempt(&mut self, cx: &mut Context<'_>) {
        if let Phase::Preparing(attempt, _) = std::mem::take(&mut self.phase) {
            cx.shared.order(&attempt.job, Order::Stop);
            self.phase = attempt.previous;
        }
    }
}

/// A failure that Fleet's agent had stopped retrying, or ours if the DriftMonitor was lost.
fn rejection_on_record(deployment: &BundleDeployment, attempt: &str) -> Option<Rejected> {
    let status = deployment.status.as_ref()?;
    let is_about_it = status.applied_deployment_id == deployment.spec.deployment_id && status.release.is_empty();
    let message = status.failure(INSTALLED).filter(|_| is_about_it)?.trim_start_matches("not installed: ").into();
    Some(Rejected { attempt: attempt.into(), message, awaits_kinds: false })
}
