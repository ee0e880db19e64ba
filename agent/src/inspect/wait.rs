//! Waiting for a bundle to be deployed and healthy.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::agents::{Inspector, Monitor};
use super::error::{Cause, InspectError};
use controller_core::api::condition::{HEALTHY, ROLLOUT, RolloutReason, SYNCED, SyncedReason};
use controller_core::api::drift_monitor::{Health, SyncState, UnhealthyObject};
use controller_core::api::names::is_commit;

pub(super) const POLL: Duration = Duration::from_millis(250);
/// A DriftMonitor can show a new spec beside the last one's failure for a moment.
const FAILURE_SETTLES: Duration = Duration::from_secs(3);

#[derive(Debug, Serialize)]
pub struct Waited {
    pub bundle: String,
    pub ready: bool,
    pub message: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum Stage {
    Ready(String),
    Pending(String),
    Failed(String),
}

impl Inspector {
    /// Until the bundle is Synced and Healthy, at a commit that starts with `commit`. The bundle need not exist yet.
    ///
    /// It gives up early if that deployment is rejected, rolled back or Degraded. `progress` is told each new reason to wait.
    pub async fn wait(
        &self,
        bundle: &str,
        commit: Option<&str>,
        timeout: Duration,
        mut progress: impl FnMut(&str),
    ) -> Result<Waited, InspectError> {
        let started = Instant::now();
        let (mut said, mut failing_since, mut namespace) = (String::new(), None, None::<String>);
        let (ready, message) = loop {
            let found = match &namespace {
                Some(namespace) => self.monitor_in(namespace, bundle).await,
                None => self.monitor(bundle).await.map(Some),
            };
            let stage = match found {
                Ok(Some(monitor)) => {
                    namespace = Some(monitor.agent_namespace().into());
                    self.unless_stale(stage(&monitor, commit.unwrap_or_default()), monitor.agent_namespace()).await
                }
                Ok(None) => Stage::Pending("the bundle is gone".into()),
                Err(error @ (Cause::NoBundle { .. } | Cause::NoAgent(_))) => Stage::Pending(error.to_string()),
                Err(error) if error.is_transient() => Stage::Pending(error.to_string()),
                Err(error) => return Err(error.into()),
            };
            let is_late = started.elapsed() >= timeout;
            match stage {
                Stage::Ready(message) => break (true, message),
                Stage::Failed(why)
                    if is_late || failing_since.get_or_insert_with(Instant::now).elapsed() >= FAILURE_SETTLES =>
                {
                    break (false, why);
                }
                Stage::Failed(_) => {}
                Stage::Pending(why) if is_late => break (false, format!("timed out: {why}")),
                Stage::Pending(why) => {
                    if why != said {
                        progress(&why);
                    }
                    (said, failing_since) = (why, None);
                }
            }
            // Searching for a bundle costs more than reading one.
            tokio::time::sleep(if namespace.is_some() { POLL } else { POLL * 8 }).await;
        };
        let agent = match &namespace {
            Some(namespace) => self.agent_state(namespace).await.ok(),
            None => None,
        };
        Ok(Waited {
            bundle: bundle.into(),
            ready,
            message,
            warnings: Vec::from_iter(agent.and_then(|agent| agent.absence())),
        })
    }

    /// The last report of an agent that is dead says nothing about the present.
    async fn unless_stale(&self, stage: Stage, agent_namespace: &str) -> Stage {
        let (Stage::Ready(report) | Stage::Failed(report)) = &stage else { return stage };
        match self.agent_state(agent_namespace).await.map(|agent| agent.absence()) {
            Ok(Some(absence)) => Stage::Pending(format!("{absence}; its last report was: {report}")),
            Err(error) if error.is_transient() => Stage::Pending(error.to_string()),
            // A user who may not read the Lease can only go by the report.
            Ok(None) | Err(_) => stage,
        }
    }
}

fn stage(monitor: &Monitor, commit: &str) -> Stage {
    let (spec, report, synced) = (&monitor.spec, &monitor.report, monitor.condition(SYNCED));
    let rollout = monitor.condition(ROLLOUT);
    let is_it = |found: &str| is_commit(found, commit);
    match spec.announced.as_ref().filter(|announced| is_it(&announced.commit)) {
        Some(announced) if announced.has_new_version && !commit.is_empty() => {
            return Stage::Pending(format!(
                "the manager is rolling {commit} out, and this cluster's turn has not come"
            ));
        }
        Some(_) if !is_it(&spec.commit) => {
            return Stage::Pending(format!(
                "the manager has sent no version for {commit}. Either that leaves the bundle as it is, or this \
                 cluster's turn has not come; only `mooring hub wait` can tell"
            ));
        }
        _ => {}
    }
    if !is_it(&spec.commit) {
        let sent = if spec.commit.is_empty() { "no commit" } else { &spec.commit };
        return Stage::Pending(format!("the manager has sent {sent}, not {commit}"));
    }
    let is_deployed = report.deployment_id == spec.deployment_id && is_it(&report.commit);
    let explain =
        |state: &dyn ToString, why: &str| [&state.to_string(), why].join(if why.is_empty() { "" } else { ": " });
    let health = explain(&report.health, &monitor.condition(HEALTHY).message);
    match (report.state, report.health) {
        (SyncState::Failed, _)
            if matches!(synced.reason.parse(), Ok(SyncedReason::Rejected | SyncedReason::RolledBack)) =>
        {
            Stage::Failed(explain(&report.state, &synced.message))
        }
        // It may yet be undone, or mend.
        _ if matches!(
            rollout.reason.parse(),
            Ok(RolloutReason::Verifying | RolloutReason::Testing | RolloutReason::Soaking)
        ) =>
        {
            Stage::Pending(rollout.message)
        }
        _ if rollout.reason.parse() == Ok(RolloutReason::Failed) => Stage::Failed(rollout.message),
        (_, Health::Degraded) if is_deployed => Stage::Failed(health),
        (SyncState::Synced, _) if !is_deployed => Stage::Pending("the deploy has not begun".into()),
        // A suspended CronJob stays so, but a Rollout that is paused half-way is not ready.
        (SyncState::Synced, Health::Healthy | Health::Suspended)
            if report.unhealthy.iter().all(UnhealthyObject::is_ready) =>
        {
            Stage::Ready(format!("Synced and {}, as release {}", report.health, report.release))
        }
        (SyncState::Synced, _) => Stage::Pending(health),
        _ => Stage::Pending(explain(&report.state, &synced.message)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stage_at(deployed: &str, state: &str, health: &str, commit: &str) -> Stage {
        let status = json!({"deploymentID": deployed, "commit": deployed, "state": state, "health": health});
        stage(
            &Monitor::decode(json!({"spec": {"deploymentID": "beef", "commit": "beef"}, "status": status})).unwrap(),
            commit,
        )
    }

    #[test]
    fn only_the_asked_commit_is_ready() {
        assert!(matches!(stage_at("beef", "Synced", "Healthy", "BE"), Stage::Ready(_)));
        assert!(matches!(stage_at("beef", "Synced", "Healthy", "cafe"), Stage::Pending(_)));
        assert!(matches!(stage_at("older", "Synced", "Healthy", ""), Stage::Pending(_)));
    }

    #[test]
    fn a_commit_that_is_only_announced_is_not_ready() {
        for (has_new_version, words) in [(true, "turn has not come"), (false, "hub wait")] {
            let spec = json!({"commit": "beef", "announced": {"commit": "cafe", "hasNewVersion": has_new_version}});
            let status = json!({"commit": "beef", "state": "Synced", "health": "Healthy"});
            let monitor = Monitor::decode(json!({"spec": spec, "status": status})).unwrap();
            assert!(matches!(stage(&monitor, "cafe"), Stage::Pending(why) if why.contains(words)));
            assert!(matches!(stage(&monitor, "beef"), Stage::Ready(_)));
        }
    }

    #[test]
    fn a_suspended_bundle_ends_the_wait_unless_an_object_is_not_ready() {
        let with_message = |message: &str| {
            let unhealthy = json!([{"health": "Suspended", "message": message}]);
            let status = json!({"state": "Synced", "health": "Suspended", "unhealthy": unhealthy});
            stage(&Monitor::decode(json!({"spec": {}, "status": status})).unwrap(), "")
        };
        assert!(matches!(with_message("CronJob is suspended"), Stage::Ready(_)));
        assert!(matches!(with_message("[progressing] phase is Paused"), Stage::Pending(_)));
    }

    #[test]
    fn a_version_is_not_ready_while_it_soaks_and_has_failed_once_rolled_back() {
        let with = |state: &str, kind: &str, reason: &str| {
            let status = json!({"state": state, "health": "Healthy", "conditions": [{"type": kind, "reason": reason}]});
            stage(&Monitor::decode(json!({"spec": {}, "status": status})).unwrap(), "")
        };
        assert!(matches!(with("Synced", ROLLOUT, "Soaking"), Stage::Pending(_)));
        assert!(matches!(with("Synced", ROLLOUT, "Suspended"), Stage::Ready(_)));
        assert!(matches!(with("Failed", SYNCED, "RolledBack"), Stage::Failed(_)));
    }

    #[test]
    fn an_older_deployment_that_is_degraded_does_not_fail_the_wait_for_its_fix() {
        assert!(matches!(stage_at("beef", "Synced", "Degraded", "beef"), Stage::Failed(_)));
        assert!(matches!(stage_at("older", "OutOfSync", "Degraded", "beef"), Stage::Pending(_)));
        assert!(matches!(stage_at("beef", "Synced", "Degraded", "cafe"), Stage::Pending(_)));
    }
}
