//! What was done to a bundle.

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::agents::Inspector;
use super::error::InspectError;
use controller_core::api::condition::format_time;
use controller_core::api::drift_monitor::Operation;
use controller_core::api::revision::Revision;
use controller_core::detect::release_state::has_run;

#[derive(Debug, Serialize)]
pub struct History {
    /// Oldest first.
    pub operations: Vec<Operation>,
    pub warnings: Vec<String>,
}

impl Inspector {
    /// The agent's last operations, and the revisions in Helm's storage that are not among them.
    pub async fn history(&self, bundle: &str) -> Result<History, InspectError> {
        let monitor = self.entry(bundle).await?;
        let (report, mut warnings) = (&monitor.report, Vec::new());
        let stored = self.cluster(monitor.agent_namespace()).history(&monitor.spec.release).await;
        let stored = stored.inspect_err(|error| warnings.push(format!("Helm's revisions are left out: {error}")));
        let is_told = |revision: &&Revision| {
            report.operations.iter().any(|each| match &*each.action {
                "deploy" => revision.is_original() && each.revision == revision.number,
                // It names the revision that was undone.
                "rollback" => revision.rollback && each.revision.checked_add(1) == Some(revision.number),
                _ => false,
            })
        };
        let revisions = stored.unwrap_or_default().revisions();
        let untold =
            revisions.iter().filter(|revision| !is_told(revision) && !revision.phase.is_unfinished()).map(as_operation);
        let failures = report.failed_corrections.iter().filter(|each| !report.operations.contains(each));
        let mut operations: Vec<Operation> = failures.chain(&report.operations).cloned().chain(untold).collect();
        operations.sort_by(|one, other| one.time.cmp(&other.time));
        Ok(History { operations, warnings })
    }
}

fn as_operation(revision: &Revision) -> Operation {
    let message = match (&revision.origin, revision.stamp()) {
        _ if revision.rollback => "a rollback",
        _ if revision.failure().is_some() => revision.failure().unwrap_or_default(),
        (None, _) => "made by hand, with helm",
        (_, None) => "made by Fleet's agent",
        _ => "made by this agent",
    };
    Operation {
        time: Timestamp::from_second(revision.written_at).map(format_time).unwrap_or_default(),
        action: "deploy".into(),
        succeeded: has_run(revision),
        message: message.into(),
        revision: revision.number,
        commit: revision.origin.as_ref().map(|origin| origin.commit.clone()).unwrap_or_default(),
    }
}
