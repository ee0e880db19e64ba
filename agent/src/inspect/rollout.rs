//! The say of the people on site in a rollout: rolling back, suspending, approving and deploying now.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::agents::{Inspector, Monitor};
use super::caller::end_after;
use super::controls::ACKNOWLEDGEMENT;
use super::error::{Cause, InspectError};
use controller_core::api::condition::{ROLLOUT, RolloutReason, SYNCED, format_time};
use controller_core::api::drift_monitor::{
    APPROVED, DEPLOY, DeployRequest, Operation, ROLLBACK, RollbackRequest, SUSPEND_REASON, SUSPEND_UNTIL,
};
use controller_core::api::names::{is_surely_commit, version_tag};
use controller_core::lifecycle::controls::Suspension;
use controller_core::lifecycle::rollback_target;

/// The manager may show that a version waits a moment before the DriftMonitor does.
const REPORT_LAG: Duration = Duration::from_secs(2);

/// What has come of a request to the agent.
#[derive(Debug, Serialize)]
pub struct RolloutReport {
    pub bundle: String,
    pub succeeded: bool,
    pub message: String,
    pub warnings: Vec<String>,
}

impl Inspector {
    /// Has the agent go back to the revision `to`, or to the last other version that ran, and waits for that.
    pub async fn rollback(
        &self,
        bundle: &str,
        to: Option<u32>,
        reason: &str,
        timeout: Duration,
    ) -> Result<RolloutReport, InspectError> {
        let monitor = self.monitor(bundle).await?;
        let refuse = |why: String| InspectError::from(Cause::Input(format!("{bundle} cannot be rolled back: {why}")));

        let namespace = monitor.agent_namespace();
        let revisions = self.cluster(namespace).history(&monitor.spec.release).await.map_err(Cause::from)?.revisions();
        let newest = revisions.last().ok_or_else(|| refuse("it has no release".into()))?;
        if newest.phase.is_unfinished() {
            return Err(refuse(format!("Helm is still at work on revision {}", newest.number)));
        }
        let to = rollback_target(&revisions, (namespace, bundle), newest.number, to).map_err(refuse)?;
        let deployment_id = monitor.spec.deployment_id.clone();
        let request = RollbackRequest { from: newest.number, to: Some(to), deployment_id, reason: reason.into() };
        self.annotate(&monitor, json!({ROLLBACK: json!(request).to_string()})).await?;

        let outcome = |now: &Monitor| {
            let is_new = |each: &&Operation| !monitor.report.operations.contains(each);
            let is_it = |each: &&Operation| each.action == "rollback" && each.revision == request.from;
            now.report.operations.iter().filter(is_new).rfind(is_it).cloned()
        };
        let (outcome, warnings) = self.await_agent(&monitor, timeout, outcome).await?;
        let (succeeded, message) = match outcome {
            Some(done) if done.succeeded => (true, done.message),
            Some(failed) => (false, format!("{}; the agent keeps trying", failed.message)),
            None => (false, format!("revision {to} is not back yet; the request stands until `mooring resume`")),
        };
        Ok(RolloutReport { bundle: bundle.into(), succeeded, message, warnings })
    }

    /// Defers deploys, until `resume` or for `length`. It returns once the agent has seen that.
    pub async fn suspend(
        &self,
        bundle: &str,
        length: Option<Duration>,
        reason: &str,
    ) -> Result<RolloutReport, InspectError> {
        let until = length.map(|length| end_after(Timestamp::now(), length)).transpose()?;
        let monitor = self.monitor(bundle).await?;
        self.annotate(&monitor, json!({SUSPEND_REASON: reason, SUSPEND_UNTIL: until.map(format_time)})).await?;

        let said = Suspension { until, reason: String::new() }.describe();
        let has_seen = |now: &Monitor| {
            let last = now.report.operations.iter().rfind(|each| ["suspend", "resume"].contains(&&*each.action));
            let mut texts = last.map(|each| each.message.clone()).into_iter().chain([now.condition(ROLLOUT).message]);
            texts.any(|text| text.starts_with(&said)).then_some(())
        };
        let patience = ACKNOWLEDGEMENT.min(length.unwrap_or(ACKNOWLEDGEMENT));
        let (_, warnings) = self.await_agent(&monitor, patience, has_seen).await?;
        let message = Suspension { until, reason: reason.into() }.describe();
        Ok(RolloutReport { bundle: bundle.into(), succeeded: true, message, warnings })
    }

    /// Lets the version that the manager asks for now be deployed, and no other.
    pub async fn approve(&self, bundle: &str, commit: Option<&str>) -> Result<RolloutReport, InspectError> {
        let mut monitor = self.monitor(bundle).await?;
        if commit.is_some_and(|commit| !is_version(&monitor, commit)) {
            tokio::time::sleep(REPORT_LAG).await;
            monitor = self.monitor(bundle).await?;
        }
        let spec = &monitor.spec;
        if !spec.rollout.approval {
            return Err(Cause::Input(format!("{bundle} needs no approval: it has no mooring.dev/approval")).into());
        }
        if monitor.report.deployment_id == spec.deployment_id {
            return Err(Cause::Input(format!("no version of {bundle} waits for approval")).into());
        }
        if let Some(commit) = commit.filter(|commit| !is_version(&monitor, commit)) {
            let waiting = if spec.commit.is_empty() { version_tag(&spec.deployment_id) } else { spec.commit.clone() };
            let message = format!("nothing is approved: the version that waits is {waiting:.12}, not {commit:.12}");
            return Ok(RolloutReport { bundle: bundle.into(), succeeded: false, message, warnings: Vec::new() });
        }
        self.annotate(&monitor, json!({APPROVED: spec.deployment_id})).await?;

        let mut warnings = Vec::from_iter(self.agent_state(monitor.agent_namespace()).await?.absence());
        warnings.extend(monitor.controls.suspension_at(Timestamp::now()).map(Suspension::describe));
        let version = if spec.commit.is_empty() { &spec.deployment_id } else { &spec.commit };
        let message = format!("{version} is approved");
        Ok(RolloutReport { bundle: bundle.into(), succeeded: true, message, warnings })
    }

    /// Lets the version that waits be deployed outside its window, once.
    pub async fn deploy(&self, bundle: &str, reason: &str) -> Result<RolloutReport, InspectError> {
        let mut monitor = self.monitor(bundle).await?;
        if obstacle_to_deploy(&monitor).is_some() {
            tokio::time::sleep(REPORT_LAG).await;
            monitor = self.monitor(bundle).await?;
        }
        if let Some(obstacle) = obstacle_to_deploy(&monitor) {
            return Err(Cause::Input(format!("{bundle} cannot be deployed now: {obstacle}")).into());
        }
        let (spec, namespace) = (&monitor.spec, monitor.agent_namespace());
        let revisions = self.cluster(namespace).history(&spec.release).await.map_err(Cause::from)?.revisions();
        let request = DeployRequest::new(&spec.deployment_id, revisions.last(), reason);
        self.annotate(&monitor, json!({DEPLOY: json!(request).to_string()})).await?;

        let mut warnings = Vec::from_iter(self.agent_state(namespace).await?.absence());
        let synced = monitor.condition(SYNCED);
        if synced.reason.parse() != Ok(RolloutReason::AwaitingWindow) && !synced.message.is_empty() {
            warnings.push(format!("something else may still hold it back: {}", synced.message));
        }
        let version = if spec.commit.is_empty() { &spec.deployment_id } else { &spec.commit };
        let message = format!("{version} need not wait for its window");
        Ok(RolloutReport { bundle: bundle.into(), succeeded: true, message, warnings })
    }
}

fn is_version(Monitor { spec, .. }: &Monitor, commit: &str) -> bool {
    is_surely_commit(&spec.commit, commit) || is_surely_commit(&version_tag(&spec.deployment_id), commit)
}

/// Only windows are lifted, so what another person has decided stands.
fn obstacle_to_deploy(monitor: &Monitor) -> Option<String> {
    let (spec, rollout, name) = (&monitor.spec, monitor.condition(ROLLOUT), monitor.name());
    if let Some(suspension) = monitor.controls.suspension_at(Timestamp::now()) {
        return Some(format!("{}; `mooring resume {name}` ends that", suspension.describe()));
    }
    match rollout.reason.parse() {
        _ if spec.paused => Some("the manager has paused it, or it is outside Fleet's Schedule".into()),
        Ok(RolloutReason::AwaitingWindow) => None,
        Ok(RolloutReason::AwaitingApproval) if monitor.controls.approved == spec.deployment_id => None,
        Ok(RolloutReason::AwaitingApproval | RolloutReason::RolledBack) => Some(rollout.message),
        _ => (monitor.report.deployment_id == spec.deployment_id).then(|| "no version waits".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deploy_lifts_a_window_and_nobodys_decision() {
        let obstacle = |deployed: &str, reason: &str, annotations| {
            let status = json!({"deploymentID": deployed, "conditions": [{"type": ROLLOUT, "reason": reason, "message": reason}]});
            let monitor =
                json!({"metadata": {"annotations": annotations}, "spec": {"deploymentID": "new"}, "status": status});
            obstacle_to_deploy(&Monitor::decode(monitor).unwrap()).unwrap_or_default()
        };
        assert_eq!(obstacle("old", "AwaitingWindow", json!({})), "");
        assert_eq!(obstacle("new", "AwaitingWindow", json!({})), "");
        assert_eq!(obstacle("old", "AwaitingApproval", json!({APPROVED: "new"})), "");
        assert_eq!(obstacle("old", "AwaitingApproval", json!({})), "AwaitingApproval");
        assert_eq!(obstacle("new", "", json!({})), "no version waits");
        assert!(obstacle("old", "AwaitingWindow", json!({SUSPEND_REASON: "stock taking"})).contains("stock taking"));
    }
}
