//! How an attempt to deploy ends, and when the next one comes.

use super::bundle::Bundle;
use super::context::Context;
use super::deploy::Request;
use super::event::{Deployed, Failure, Outcome};
use super::journal::Reason;
use super::phase::{Attempt, Phase, Retry, Wait};
use crate::api::drift_monitor::{Rejected, SyncReport, SyncResult};
use crate::api::revision::{self, Revision};
use crate::change::refusal::Fault;
use crate::detect::finding::Remediation;
use std::time::Duration;

impl Bundle {
    pub(super) fn end_attempt(&mut self, result: Result<Outcome, Failure>, cx: &mut Context<'_>) {
        let (attempt, revision) = match std::mem::take(&mut self.phase) {
            Phase::Preparing(attempt, _) => (attempt, None),
            Phase::Deploying(attempt, run) => (attempt, Some(run.revision)),
            other => return self.phase = other,
        };
        let Attempt { deployment, id, previous, is_overtaken, .. } = *attempt;
        let (release, number) = (deployment.release(), revision.unwrap_or_default());
        match &result {
            Ok(Outcome::Deployed(Deployed::Installed)) => {
                self.record(Reason::Deployed, &format!("installed {}", release.at(number)), number, cx);
            }
            Ok(Outcome::Deployed(Deployed::Upgraded)) => {
                self.record(Reason::Deployed, &format!("upgraded to {}", release.at(number)), number, cx);
            }
            Err(failure) if !matches!(failure.fault, Fault::Incomplete | Fault::MissingKey) => {
                self.record(Reason::DeployFailed, &failure.message, 0, cx);
            }
            _ => {}
        }
        if let (Err(Failure { fault: Fault::Workload | Fault::Bundle, message, .. }), Some(revision)) =
            (&result, revision)
            && release == self.desired.release
        {
            self.fail_verification(revision, message);
        }
        self.phase = previous;
        if let Err(failure) = &result
            && self.is_stranded(&id, failure, cx)
        {
            let newest = revision.filter(|_| failure.has_run_hooks).or(self.revisions().last().map(|each| each.number));
            self.fail_verification(newest.unwrap_or_default(), &failure.message);
        }
        // How a version has fared that is no longer wanted says nothing about the one that is.
        let is_wanted = self.is_wanted() && self.desired.deployment_id == deployment.spec.deployment_id;
        match result {
            Ok(Outcome::Deployed(_)) if is_wanted => {
                (self.report.rejected, self.report.kube_version) = (None, cx.shared.kube_version.clone());
                self.inputs.iter_mut().for_each(|inputs| inputs.are_outdated = false);
                self.observed.follows_deploy = revision.is_some();
                self.enter(Phase::Deployed, cx);
            }
            Ok(Outcome::Done) if is_wanted => self.enter(Phase::Deployed, cx),
            Err(failure) if is_wanted => {
                self.fail(id, failure, cx);
                if is_overtaken {
                    self.retry_now(cx);
                }
            }
            _ => self.needs_check = true,
        }
    }

    /// Whether an upgrade has written some of its objects, and the rest has been denied for as long as a revision has
    /// to get healthy.
    fn is_stranded(&self, attempt: &str, failure: &Failure, cx: &Context<'_>) -> bool {
        let Phase::Retrying(retry) = &self.phase else { return false };
        let is_half_applied = |each: &Revision| self.has_made(each) && each.is_original() && each.reached_objects;
        let mut failed = self.revisions().iter().rev().take_while(|each| each.phase == revision::Phase::Failed);
        failure.is_denial
            && retry.attempt == attempt
            && retry.since + self.desired.rollout.verify_timeout() <= cx.now.moment
            && failed.any(is_half_applied)
    }

    fn fail(&mut self, attempt: String, failure: Failure, cx: &mut Context<'_>) {
        let is_costly = failure.is_costly();
        let Failure { fault, awaits_kinds, is_denial, message, .. } = failure;
        let (first, ceiling) = match fault {
            Fault::Transient if is_costly => (30, 1800),
            Fault::Incomplete => (1, 15),
            Fault::Transient => (1, 120),
            // Its Secret is watched.
            Fault::MissingKey => (60, 1800),
            Fault::Workload => (30, 1800),
            Fault::Bundle => {
                // Without resolved inputs, the fault is found again at no cost.
                let rejected = Rejected { attempt, message: message.clone(), awaits_kinds };
                self.report.rejected = Some(rejected).filter(|rejected| !rejected.attempt.is_empty());
                return self.enter(Phase::Rejected(message), cx);
            }
        };
        let (failures, since) = match &self.phase {
            Phase::Retrying(last) if last.attempt == attempt && (last.fault, last.is_costly) == (fault, is_costly) => {
                (last.failures.saturating_add(1), last.since)
            }
            _ => (1, cx.now.moment),
        };
        let mut at = cx.now.after_backoff(Duration::from_secs(first), failures, Duration::from_secs(ceiling));
        // The try that decides on a rollback is not put off by a long back-off.
        let last_try = (since + self.desired.rollout.verify_timeout()).max(cx.now.after(Duration::from_secs(first)));
        if is_denial
            && self.desired.rollout.rolls_back()
            && since + self.desired.rollout.verify_timeout() > cx.now.moment
        {
            at = at.min(last_try);
        }
        self.report.rejected.take_if(|_| !attempt.is_empty());
        self.enter(
            Phase::Retrying(Retry { attempt, failures, at, fault, awaits_kinds, is_costly, since, message }),
            cx,
        );
    }

    pub(super) fn rest(&mut self, phase: Phase, cx: &mut Context<'_>) {
        self.needs_check = false;
        self.enter(phase, cx);
    }

    /// Enters a phase in which no attempt is under way, and settles the request that led there.
    pub(super) fn enter(&mut self, phase: Phase, cx: &mut Context<'_>) {
        // What the DriftReconciler may do depends on the phase.
        if self.allows_redeploy() != matches!(phase, Phase::Pending | Phase::Deployed) {
            self.examine_now(cx);
        }
        if let Phase::Waiting(Wait::Approval(text)) = &phase
            && !matches!(&self.phase, Phase::Waiting(Wait::Approval(_)))
        {
            self.record(Reason::AwaitingApproval, text, 0, cx);
        }
        let (is_over, failure) = match &phase {
            Phase::Deployed => (true, None),
            Phase::Rejected(cause) | Phase::RolledBack(cause) => (true, Some(cause.clone())),
            Phase::Retrying(retry) => (false, Some(retry.message.clone())),
            Phase::Waiting(wait) => (false, Some(wait.to_string())),
            _ => (false, Some("the bundle is paused".to_owned())),
        };
        self.phase = phase;
        if let Some(Request::Sync(id)) = self.request.take_if(|request| matches!(request, Request::Sync(_))) {
            let (succeeded, message) = (failure.is_none(), failure.unwrap_or_default());
            let result = if succeeded { "done" } else { "failed" }.into();
            let results = vec![SyncResult { object: None, action: "deploy".into(), result, message }];
            self.report.sync = Some(SyncReport { id, succeeded, message: String::new(), results });
            self.request = Some(Request::Drift(Remediation::Redeploy));
            self.monitor.due.by(cx.now.moment);
        }
        self.request.take_if(|_| is_over);
        self.report_soon(cx);
    }

    pub(super) fn allows_redeploy(&self) -> bool {
        matches!(self.phase.at_rest(), Phase::Pending | Phase::Deployed)
    }

    pub(super) fn ask_for_deploy(&mut self, remediation: Remediation) {
        if matches!(self.request, None | Some(Request::Drift(Remediation::Rerender))) {
            self.request = Some(Request::Drift(remediation));
        }
        self.needs_check = true;
    }

    pub(super) fn retry_now(&mut self, cx: &mut Context<'_>) {
        if let Phase::Retrying(retry) = self.phase.at_rest_mut()
            && !retry.is_costly
        {
            retry.at = cx.now.moment;
        }
        self.phase.attempt_mut().into_iter().for_each(|attempt| attempt.is_overtaken = true);
        self.needs_check = true;
    }

    pub(super) fn kinds_changed(&mut self, cx: &mut Context<'_>) {
        if matches!(self.phase.at_rest(), Phase::Rejected(_)) {
            self.ask_for_deploy(Remediation::Rerender);
        }
        self.retry_now(cx);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::api::bundle_deployment::BundleDeployment;
    use crate::api::drift_monitor::DriftMonitorSpec;
    use crate::api::revision::{Origin, Stamp};
    use crate::lifecycle::brakes::Brakes;
    use crate::lifecycle::effect::{Effect, Job, JobId};
    use crate::lifecycle::event::{Event, Manager, Report, Resolved};
    use crate::lifecycle::time::Now;
    use crate::lifecycle::{Config, Lifecycle};

    /// The first job that these events start, of those that `is_wanted` accepts.
    fn started(lifecycle: &mut Lifecycle, events: Vec<Event>, is_wanted: fn(&Job) -> bool) -> Option<JobId> {
        let effects: Vec<_> = events.into_iter().flat_map(|event| lifecycle.step(event, Now::default())).collect();
        effects.into_iter().find_map(|effect| match effect {
            Effect::Start(id, job) if is_wanted(&job) => Some(id),
            _ => None,
        })
    }

    fn is_deploy(job: &Job) -> bool {
        matches!(job, Job::Deploy { .. })
    }

    /// With the job of a first install that has just begun.
    fn installing() -> (Lifecycle, JobId) {
        let mut lifecycle = Lifecycle::new(Config {
            agent_namespace: "agent".into(),
            helm_processes: 1,
            brakes: Brakes { grace: Duration::ZERO, moved_grace: Duration::ZERO, limit: 0, window: Duration::ZERO },
            offline_limit: Duration::ZERO,
            delete_namespaces: false,
            retention: Duration::ZERO,
            ignore_rules: Vec::new(),
            strict: false,
        });
        let deployment = json!({"metadata": {"name": "shop"}, "spec": {"deploymentID": "one"}});
        let deployment: BundleDeployment = crate::api::lenient::decode(deployment).unwrap();
        let spec =
            DriftMonitorSpec { deployment_id: "one".into(), release: deployment.release(), ..Default::default() };
        let news = vec![
            Event::Seen { deployment: Arc::new(deployment), spec: Box::new(spec) },
            Event::Listed { manager: Manager::default(), names: ["shop".into()].into() },
            Event::Started,
        ];
        let look = started(&mut lifecycle, news, |job| matches!(job, Job::Examine { .. })).unwrap();
        let job = started(&mut lifecycle, vec![Event::Report(look, Report::Read([].into()))], is_deploy).unwrap();
        (lifecycle, job)
    }

    #[test]
    fn only_records_that_no_longer_hold_the_wanted_version_take_a_worker_after_a_deploy() {
        for (deployed, takes_worker) in [("one", false), ("other", true)] {
            let (mut lifecycle, job) = installing();
            let stamp = Stamp { revision: 1, deployment_id: deployed.into(), ..Stamp::default() };
            let (bundle, agent_namespace) = ("shop".into(), "agent".into());
            let origin = Some(Origin { bundle, agent_namespace, stamp: Some(stamp), ..Origin::default() });
            let revision = Revision { number: 1, phase: revision::Phase::Deployed, origin, ..Revision::default() };
            let look = lifecycle.bundles["shop"].observed.job().unwrap().clone();
            let events = vec![
                Event::Report(job.clone(), Report::Resolved(Resolved::default())),
                Event::Report(job, Report::Ended(Ok(Outcome::Deployed(Deployed::Installed)))),
                Event::Report(look, Report::Read([revision].into())),
            ];
            assert_eq!(started(&mut lifecycle, events, is_deploy).is_some(), takes_worker, "{deployed}");
        }
    }

    #[test]
    fn an_input_that_changes_while_an_attempt_is_failing_brings_the_retry_at_once() {
        for has_changed in [false, true] {
            let (mut lifecycle, job) = installing();
            let failure = Failure { fault: Fault::MissingKey, ..Failure::transient("no key") };
            let mut events = vec![Event::Report(job.clone(), Report::Resolved(Resolved::default()))];
            events.extend(has_changed.then(|| Event::InputsChanged("shop".into())));
            events.push(Event::Report(job, Report::Ended(Err(failure))));
            let goes_on = started(&mut lifecycle, events, is_deploy).is_some_and(|retry| {
                let resolved = Event::Report(retry, Report::Resolved(Resolved::default()));
                let effects = lifecycle.step(resolved, Now::default());
                effects.iter().any(|each| matches!(each, Effect::Order(_, crate::lifecycle::effect::Order::Fetch)))
            });
            assert_eq!(goes_on, has_changed);
        }
    }
}
