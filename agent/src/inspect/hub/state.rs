//! Where one bundle stands on one cluster.

use std::fmt;

use serde::Serialize;

use super::wire::{Condition, Deployment, Metadata};
use controller_core::api::condition::{DEPLOYED, INSTALLED, MONITORED, READY};
use controller_core::api::marks;

const ROLLOUT: &str = "Rollout";
const REHEARSED: &str = "Rehearsed";
const PREPARED: &str = "Prepared";

/// Fleet's states, and those that it has no word for. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum HubState {
    RolledBack,
    /// The agent will not try this version again.
    Rejected,
    RehearsalFailed,
    /// The agent will try again.
    ErrApplied,
    NotReady,
    /// The cluster has not been heard from, so its last report does not count.
    Silent,
    Modified,
    AwaitingApproval,
    Suspended,
    AwaitingWindow,
    Paused,
    /// A newer version is staged, and this cluster's turn has not come.
    OutOfSync,
    WaitApplied,
    Deploying,
    Verifying,
    Testing,
    Soaking,
    Ready,
}

impl fmt::Display for HubState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// What a state means for the version that the manager has sent last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Failed,
    Pending,
    Ready,
}

pub struct Verdict {
    pub state: HubState,
    pub outcome: Outcome,
    pub message: String,
}

/// Fleet's agent leaves Mooring's own conditions as they are. They count only while Mooring has written last, to the
/// BundleDeployment or to its Cluster.
pub fn drop_stale_conditions(Deployment { metadata, status, .. }: &mut Deployment, cluster: Option<&Metadata>) {
    let last_write = |manager| {
        let writes = metadata.writes.iter().chain(cluster.into_iter().flat_map(|cluster| &cluster.writes));
        writes.filter(|each| each.manager == manager).map(|each| &each.time).max()
    };
    if last_write(marks::FLEET_MANAGER) > last_write(marks::OWN_MANAGER) {
        status
            .conditions
            .retain(|each| ![ROLLOUT, PREPARED, REHEARSED].contains(&&*each.kind) && each.status != "Unknown");
    }
}

pub fn judge(deployment: &Deployment, is_silent: bool) -> Verdict {
    let Deployment { spec, status, .. } = deployment;
    let (state, message) = reported(deployment);
    let is_ready = is_applied(deployment) && status.ready && status.non_modified;
    let outcome = match state {
        // The commit's label is already that of the staged version, and the report is of the one before.
        _ if is_staged(deployment) || spec.deployment_id.is_empty() => Outcome::Pending,
        HubState::RolledBack | HubState::Rejected => Outcome::Failed,
        HubState::Ready | HubState::Suspended | HubState::AwaitingWindow if is_ready && !is_silent => Outcome::Ready,
        _ => Outcome::Pending,
    };
    if !is_silent || matches!(state, HubState::RolledBack | HubState::Rejected) {
        return Verdict { state, outcome, message: message.into() };
    }
    let has_reported = !status.conditions.is_empty() || !status.applied_deployment_id.is_empty();
    let message = if has_reported { format!("{state} at its last report") } else { "it has never reported".into() };
    Verdict { state: HubState::Silent, outcome, message }
}

fn is_applied(Deployment { spec, status, .. }: &Deployment) -> bool {
    !spec.deployment_id.is_empty() && status.applied_deployment_id == spec.deployment_id
}

fn is_staged(Deployment { spec, .. }: &Deployment) -> bool {
    !spec.staged_deployment_id.is_empty() && spec.staged_deployment_id != spec.deployment_id
}

fn reported(deployment: &Deployment) -> (HubState, &str) {
    let Deployment { spec, status, .. } = deployment;
    let find = |kind: &str, holds: &dyn Fn(&Condition) -> bool| {
        status.conditions.iter().find(|each| each.kind == kind && holds(each)).map(|each| each.message.as_str())
    };
    let failure = |kind| find(kind, &|each| each.status == "False");
    let rollout = |state: HubState| Some((state, find(ROLLOUT, &|each| each.reason == state.to_string())?));
    let when = |holds: bool, state, message| holds.then_some((state, message));
    let (is_applied, is_staged) = (is_applied(deployment), is_staged(deployment));
    let why_not_ready = failure(MONITORED).or(failure(READY)).unwrap_or_default();

    // An agent that leaves `atomic` to Helm, as Fleet's does, has only Helm's words for a rollback.
    let is_helms_rollback = |why: &str| why.contains("has been rolled back due to");
    // A verdict on an earlier version says nothing about this one.
    let verdict = failure(INSTALLED)
        .map(|why| (if is_helms_rollback(why) { HubState::RolledBack } else { HubState::Rejected }, why));
    let first = (rollout(HubState::RolledBack).or(verdict).filter(|_| is_applied))
        .or(failure(REHEARSED).filter(|_| is_staged || !is_applied).map(|why| (HubState::RehearsalFailed, why)))
        .or_else(|| [HubState::AwaitingApproval, HubState::Suspended].into_iter().find_map(rollout))
        // A window that is unknown is an error, since waiting will not help.
        .or(rollout(HubState::AwaitingWindow).filter(|_| failure(DEPLOYED).is_none()))
        .or_else(|| [HubState::Verifying, HubState::Testing, HubState::Soaking].into_iter().find_map(rollout));
    let next = if is_applied || spec.deployment_id.is_empty() {
        when(is_applied && !status.ready, HubState::NotReady, why_not_ready)
            .or(when(is_staged || !is_applied, HubState::OutOfSync, "its turn has not come"))
            .or(when(!status.non_modified, HubState::Modified, why_not_ready))
            .unwrap_or((HubState::Ready, ""))
    } else {
        when(spec.paused, HubState::Paused, "the manager has paused it")
            .or(when(spec.off_schedule, HubState::Paused, "it is outside its schedule"))
            .or(failure(DEPLOYED).map(|why| (HubState::ErrApplied, why)))
            .or(find(DEPLOYED, &|each| each.status == "Unknown").map(|what| (HubState::Deploying, what)))
            .unwrap_or((HubState::WaitApplied, "the agent has not deployed it yet"))
    };
    first.unwrap_or(next)
}
