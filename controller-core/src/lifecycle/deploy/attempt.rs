//! Leads a deploy worker through its steps, up to the order to run Helm.

use std::time::Duration;

use serde_json::json;

use super::DeployMachine;
use super::decide::{Circumstances, DeployAction, decide};
use super::phase::{AttemptStep, DeployPhase, PhaseChange, RedeployRequest, RunningHelm};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::INSTALLED;
use crate::api::drift_monitor::Rejected;
use crate::api::names;
use crate::api::revision::{Origin, Stamp};
use crate::change::history;
use crate::detect::finding::Remediation;
use crate::detect::kube_version;
use crate::detect::release_state::State;
use crate::lifecycle::admission::{Wait, Write, admit};
use crate::lifecycle::arbiter::Needs;
use crate::lifecycle::context::{Context, MachineSignal};
use crate::lifecycle::effect::{Order, Rendering};
use crate::lifecycle::event::{DeployReport, HelmWait, Resolved};
use crate::lifecycle::gate::purpose;
use crate::lifecycle::new_owners::new_owners;
use crate::lifecycle::remedy;
use crate::lifecycle::verify::VerifyMachine;
use crate::lifecycle::view::{BundleView, ResolvedInputs};

/// What an attempt does once it knows where the release stands.
enum Course {
    Deploy,
    Copy,
    End(PhaseChange),
}

impl DeployMachine {
    /// Gives the order that the worker waits for, once the arbiter allows it.
    pub(super) fn drive_attempt(&mut self, bundle: &BundleView, cx: &mut Context<'_>) -> PhaseChange {
        let is_plain_retry = self.is_plain_retry();
        let Some(attempt) = &mut self.attempt else { return PhaseChange::Stay };
        let (job, spec, release) = (&attempt.job, &attempt.deployment.spec, &attempt.deployment.release());
        let is_latest = bundle.deployment().is_some_and(|latest| latest.spec.asks_the_same(spec));
        let is_replaced = !bundle.is_wanted() || bundle.desired().deployment_id != spec.deployment_id;
        let is_barred = admit(Write::FinishDeploy(bundle), cx).is_err();
        let order = match &mut attempt.step {
            AttemptStep::Running(run) if (is_replaced || bundle.incoming_orders().stops_helm) && !run.is_yielding => {
                run.is_yielding = true;
                Order::Yield
            }
            AttemptStep::Running(_) => return PhaseChange::Stay,
            _ if !is_latest || !cx.is_working() => return self.abandon(PhaseChange::Recheck, cx),
            AttemptStep::QueuedToCopy | AttemptStep::Rendering | AttemptStep::Claiming(_) if is_barred => {
                return self.abandon(PhaseChange::Recheck, cx);
            }
            AttemptStep::QueuedToCopy if cx.shared.arbiter.acquire(job, release, Needs::LOCK) => {
                attempt.step = AttemptStep::Copying;
                Order::Copy(cx.delete_request(bundle, release, purpose::Copying))
            }
            AttemptStep::Queued if cx.shared.arbiter.acquire(job, release, Needs::HELM) => {
                attempt.step = AttemptStep::Reading;
                Order::Read
            }
            AttemptStep::Claiming(claim) if cx.shared.arbiter.acquire(job, release, Needs::HELM.and(claim)) => {
                let request = cx.delete_request(bundle, release, purpose::Deploy { force: spec.options.helm.force });
                let request = request.with_new_owners(new_owners(bundle, release, claim.deletes(), cx));
                if !is_plain_retry {
                    self.pace.count(&bundle.desired().deployment_id, cx.now.moment);
                }
                self.undone = None;
                self.answering = Some(history::next_number(bundle.revisions()));
                attempt.step = AttemptStep::Running(Box::new(RunningHelm {
                    revision: history::next_number(bundle.revisions()),
                    changed: claim.changed.clone(),
                    waits_for: None,
                    is_yielding: false,
                }));
                Order::Deploy(request)
            }
            _ => return PhaseChange::Stay,
        };
        cx.shared.order(job, order);
        PhaseChange::Stay
    }

    pub(super) fn take_report(
        &mut self,
        report: DeployReport,
        bundle: &mut BundleView,
        verify: &VerifyMachine,
        cx: &mut Context<'_>,
    ) -> PhaseChange {
        let Some(attempt) = &self.attempt else { return PhaseChange::Stay };
        match (report, &attempt.step) {
            (DeployReport::Resolved(resolved), AttemptStep::Resolving) => {
                self.take_inputs(resolved, bundle, cx);
                match self.course(bundle, verify, cx) {
                    Course::Deploy => self.go_on(AttemptStep::Fetching, Some(Order::Fetch), cx),
                    Course::Copy => self.go_on(AttemptStep::QueuedToCopy, None, cx),
                    Course::End(change) => return self.abandon(change, cx),
                }
            }
            (DeployReport::Fetched, AttemptStep::Fetching) => self.go_on(AttemptStep::Queued, None, cx),
            // The course so far came from a cache. These revisions were read under the release's lock.
            (DeployReport::Read(revisions), AttemptStep::Reading) => {
                bundle.take_revisions(revisions, cx.now, &cx.shared.kube_version);
                match self.course(bundle, verify, cx) {
                    Course::Deploy => {
                        let order = Order::Render(Box::new(self.rendering(bundle, cx)));
                        self.go_on(AttemptStep::Rendering, Some(order), cx);
                    }
                    Course::Copy => return self.abandon(PhaseChange::Settle(DeployPhase::Deployed), cx),
                    Course::End(change) => return self.abandon(change, cx),
                }
            }
            (DeployReport::Claims(claim), AttemptStep::Rendering) => {
                self.go_on(AttemptStep::Claiming(Box::new(claim)), None, cx);
            }
            (DeployReport::Ended(result), _) => return self.end_attempt(result, bundle, cx),
            (
                DeployReport::Resolved(_) | DeployReport::Fetched | DeployReport::Read(_) | DeployReport::Claims(_),
                _,
            ) => {
                cx.shared.reject_report(&attempt.job);
            }
        }
        PhaseChange::Stay
    }

    fn go_on(&mut self, step: AttemptStep, order: Option<Order>, cx: &mut Context<'_>) {
        let Some(attempt) = &mut self.attempt else { return };
        attempt.step = step;
        if let Some(order) = order {
            cx.shared.order(&attempt.job, order);
        }
    }

    /// The job keeps its lock until the worker has ended.
    fn abandon(&mut self, change: PhaseChange, cx: &mut Context<'_>) -> PhaseChange {
        if let Some(attempt) = self.attempt.take() {
            cx.shared.order(&attempt.job, Order::Stop);
        }
        change
    }

    pub(super) fn note_wait(&mut self, wait: HelmWait, cx: &mut Context<'_>) -> PhaseChange {
        if let Some(AttemptStep::Running(run)) = self.attempt.as_mut().map(|attempt| &mut attempt.step) {
            let since = run.waits_for.take().filter(|(old, _)| old.what == wait.what).map(|(_, since)| since);
            run.waits_for = Some((wait, since.unwrap_or(cx.now.wall)));
            cx.signal(MachineSignal::Remember(Duration::ZERO));
            cx.signal(MachineSignal::Report);
        }
        PhaseChange::Stay
    }

    /// A retry keeps showing why the last attempt has failed, and a release that is in place stays ready.
    pub(super) fn note_slow(&mut self, bundle: &BundleView, cx: &mut Context<'_>) -> PhaseChange {
        let is_new = self.phase == DeployPhase::Pending && bundle.release_state(cx.now).state != State::Current;
        if let Some(attempt) = self.attempt.as_mut().filter(|_| is_new) {
            attempt.slow_since.get_or_insert(cx.now.wall);
            cx.signal(MachineSignal::Report);
        }
        PhaseChange::Stay
    }

    fn take_inputs(&mut self, resolved: Resolved, bundle: &mut BundleView, cx: &mut Context<'_>) {
        let Some(attempt) = &mut self.attempt else { return };
        let deployment = attempt.deployment.clone();
        let spec = &deployment.spec;
        // A bundle that an older Kubernetes refused deserves another try on a newer one.
        let minor = kube_version::parse(&cx.shared.kube_version).map_or(0, |[_, minor, _]| minor);
        let beyond_id = json!([minor, resolved.versions, spec.correct_drift.force, spec.helm_chart_options]);
        let id = format!("{} {:.12}", spec.deployment_id, names::sha256_hex(beyond_id.to_string()));
        attempt.id.clone_from(&id);

        let before = bundle.inputs();
        let unchanged = before.filter(|before| before.hash == resolved.hash);
        let is_inherited =
            bundle.revision(bundle.release_state(cx.now).baseline).is_some_and(|each| each.stamp().is_none());
        // Fleet's agent has left no stamp from which a change of the inputs could be told.
        if before.is_some() && unchanged.is_none() && is_inherited {
            self.request_redeploy(Remediation::Redeploy);
        }
        if before.is_none() && !self.is_recalled && self.rejected.is_none() {
            self.rejected = rejection_on_record(&deployment, &id);
        }
        // Its inputs were not known when it was turned down.
        if let Some(rejected) =
            self.rejected.as_mut().filter(|each| each.rolled_back && each.attempt == spec.deployment_id)
        {
            rejected.attempt.clone_from(&id);
        }
        self.rejected.take_if(|rejected| rejected.attempt != id);
        if unchanged.is_none() && spec.options.has_inputs() {
            cx.signal(MachineSignal::Examine);
        }
        bundle.set_inputs(ResolvedInputs {
            are_outdated: unchanged.map_or(resolved.are_outdated, |before| before.are_outdated),
            hash: resolved.hash,
            // A copy has no spare capacity, and this is kept for each bundle.
            attempt: id.as_str().into(),
            generation: spec.downstream_resources_generation,
        });
    }

    fn course(&mut self, bundle: &BundleView, verify: &VerifyMachine, cx: &mut Context<'_>) -> Course {
        self.keep_verdict_of_lost_release(bundle);
        let Some(options) = self.attempt().map(|attempt| &attempt.deployment.spec.options) else {
            return Course::End(PhaseChange::Stay);
        };
        if remedy::comes_first(bundle, verify, cx.now) {
            return Course::End(PhaseChange::Recheck);
        }
        let version = &bundle.desired().deployment_id;
        // Of a release under a new name, nothing is known before the bundle has turned to it.
        let state = if bundle.renamed().is_some() { State::Absent } else { bundle.release_state(cx.now).state };
        let rejection = self.rejection(bundle);
        let has_been_applied = bundle.known().is_some_and(|known| known.seen_here && known.deployment_id == *version);
        let given = Circumstances {
            requested: self.request.is_some(),
            rejected: rejection.is_some(),
            contested: matches!(&state, State::Claimed { by, .. }
                if cx.claimants(bundle.release()).iter().any(|other| **other.name() == **by)),
            // Two agents that both take ownership would otherwise take turns for ever.
            take_ownership: options.helm.take_ownership && !has_been_applied,
        };
        // Copies that were edited or deleted are put right, but never under a version that was turned down.
        let may_copy = !options.downstream_resources.is_empty()
            && rejection.is_none()
            && admit(Write::FinishDeploy(bundle), cx).is_ok();
        // A failed deploy writes a record, which is an event, so without this it would retry itself at once.
        let is_too_early =
            self.is_plain_retry() && matches!(&self.phase, DeployPhase::Retrying(retry) if retry.at > cx.now.moment);
        let next_allowed = self.pace.next(version);
        let is_too_often = !self.is_plain_retry() && self.open_sync().is_none() && !cx.is_due(next_allowed);
        let is_before_fetch = self.attempt().is_some_and(|attempt| matches!(attempt.step, AttemptStep::Resolving));
        // The version has had its images, and a sync that waits would no longer override its rollback.
        let is_second_try = self.open_sync().is_some() && bundle.undoing().is_some();
        let wait = |wait| Course::End(PhaseChange::Settle(DeployPhase::Waiting(wait)));
        match decide(&state, given) {
            DeployAction::Nothing if may_copy => Course::Copy,
            DeployAction::Nothing => Course::End(PhaseChange::Settle(rejection.unwrap_or(DeployPhase::Deployed))),
            DeployAction::Wait(reason) => wait(reason),
            DeployAction::Deploy if let Err(reason) = admit(Write::Deploy(bundle), cx) => wait(reason),
            DeployAction::Deploy if is_before_fetch && let Err(reason) = admit(Write::Fetch(bundle), cx) => {
                wait(reason)
            }
            DeployAction::Deploy if !is_second_try && let Err(reason) = admit(Write::Replace(bundle), cx) => {
                wait(reason)
            }
            DeployAction::Deploy if is_too_early => Course::End(PhaseChange::Stay),
            DeployAction::Deploy if is_too_often => wait(Wait::Pace(next_allowed)),
            DeployAction::Deploy if bundle.renamed().is_some() => {
                cx.signal(MachineSignal::Rename);
                Course::End(PhaseChange::Recheck)
            }
            DeployAction::Deploy => {
                if !matches!(self.phase, DeployPhase::Retrying(_) | DeployPhase::Rejected(_)) {
                    self.change_phase(PhaseChange::Follow(DeployPhase::Pending), cx);
                }
                Course::Deploy
            }
        }
    }

    /// Whether the attempt tries the inputs that have just failed. That has its own back-off.
    fn is_plain_retry(&self) -> bool {
        self.attempt().is_some_and(|now| matches!(&self.phase, DeployPhase::Retrying(retry) if retry.attempt == now.id))
    }

    fn rendering(&self, bundle: &BundleView, cx: &Context<'_>) -> Rendering {
        let desired = bundle.desired();
        let stamp = Stamp {
            revision: history::next_number(bundle.revisions()),
            deployment_id: desired.deployment_id.clone(),
            inputs: bundle.inputs().map(|inputs| inputs.hash.clone()).unwrap_or_default(),
            cluster_namespace: desired.cluster_namespace.clone(),
            kube_version: cx.shared.kube_version.clone(),
            agent_bundle: desired.agent_bundle,
            secret_inputs: false,
            looks_up_secrets: false,
            verify: bundle.plan_verification(),
            predecessor: None,
        };
        Rendering {
            copying: cx.delete_request(bundle, &desired.release, purpose::Copying),
            origin: Origin {
                bundle: bundle.name().to_string(),
                agent_namespace: bundle.agent_namespace().into(),
                service_account: desired.service_account.clone(),
                keep_resources: desired.keep_resources,
                commit: desired.commit.clone(),
                stamp: Some(stamp),
            },
            rollout: desired.rollout.clone(),
            former: bundle.former_releases().keys().cloned().collect(),
            only_if_changed: self.request == Some(RedeployRequest::Drift(Remediation::Rerender))
                && bundle.release_state(cx.now).state == State::Current,
        }
    }
}

/// A failure that Fleet's agent had stopped retrying, or this agent's own if the DriftMonitor was lost.
fn rejection_on_record(deployment: &BundleDeployment, attempt: &str) -> Option<Rejected> {
    let status = deployment.status.as_ref()?;
    let is_about_it = status.applied_deployment_id == deployment.spec.deployment_id && status.release.is_empty();
    let message = status.failure(INSTALLED).filter(|_| is_about_it)?.trim_start_matches("not installed: ").into();
    Some(Rejected { attempt: attempt.into(), message, ..Rejected::default() })
}
