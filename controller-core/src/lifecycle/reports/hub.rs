//! The report for the hub.

use super::state::{Activity, BundleState};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::{MONITORED, READY, RolloutReason};
use crate::api::order::OrderOutcome;
use crate::api::report::{AgentReport, Drift, HubState};
use crate::api::status::BundleStatus;
use crate::bundle::redact::shorten;
use crate::lifecycle::admission::Wait;
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::view::BundleView;

const MAX_CAUSE: usize = 1000;

/// `status` is complete but for this report.
pub fn report(
    bundle: &BundleView,
    deployment: &BundleDeployment,
    state: &BundleState<'_>,
    status: &BundleStatus,
    kubernetes: &str,
) -> AgentReport {
    let (wanted, running) = (&deployment.spec.deployment_id, bundle.last_deployed());
    let (hub_state, cause) = under_way(state).unwrap_or_else(|| at_rest(bundle, deployment, state, status));
    let cause = match commit_to_return_to(bundle).filter(|_| hub_state == HubState::RolledBack) {
        Some(commit) => format!("on its way back to {commit:.7}: {cause}"),
        None => cause,
    };
    let drifted = bundle.verdicts().map_or(&[][..], |verdicts| &verdicts.drifted);
    let with_authors = |drift: Drift| match drifted.iter().find(|each| each.object.as_ref() == Some(&drift.object)) {
        Some(finding) => drift.by(&finding.changed_by),
        None => drift,
    };
    AgentReport {
        agent: env!("CARGO_PKG_VERSION").into(),
        kubernetes: kubernetes.into(),
        deployment_id: wanted.clone(),
        commit: if wanted.is_empty() { String::new() } else { bundle.desired().commit.clone() },
        runs: !wanted.is_empty() && running.deployment_id == *wanted,
        running_commit: running.commit.clone(),
        state: hub_state,
        cause: shorten(&cause, MAX_CAUSE),
        drift: status.modified_status.iter().map(Drift::of).map(with_authors).collect(),
        orders: state.orders.to_vec(),
    }
}

/// While a rollback is under way, neither commit can be said to run.
fn commit_to_return_to(bundle: &BundleView) -> Option<&str> {
    let failed = bundle.failed_revision().filter(|_| bundle.restored().is_none())?;
    let asked = bundle.requested_target(failed.number).and_then(Result::ok);
    let target = bundle.revision(asked.or_else(|| failed.verify()?.fallback))?;
    Some(target.origin.as_ref()?.commit.as_str()).filter(|commit| !commit.is_empty())
}

/// The last report again, if an order is to be answered while there is nothing else to say.
pub fn with_new_outcomes(status: Option<&BundleStatus>, outcomes: &[OrderOutcome]) -> Option<AgentReport> {
    let last = status.filter(|_| !outcomes.is_empty()).and_then(AgentReport::of).unwrap_or_default();
    (last.orders != outcomes).then(|| AgentReport { orders: outcomes.to_vec(), ..last })
}

/// The state of a version that has failed, waits, or is being deployed.
fn under_way(state: &BundleState<'_>) -> Option<(HubState, String)> {
    let of_rollout = state.rollout().map(|(reason, message)| {
        let hub_state = match reason {
            RolloutReason::Verifying => HubState::Verifying,
            RolloutReason::Testing => HubState::Testing,
            RolloutReason::Soaking => HubState::Soaking,
            RolloutReason::AwaitingApproval => HubState::AwaitingApproval,
            RolloutReason::AwaitingWindow => HubState::AwaitingWindow,
            RolloutReason::Suspended => HubState::Suspended,
            RolloutReason::RolledBack => HubState::RolledBack,
            RolloutReason::Failed => HubState::NotReady,
        };
        (hub_state, message)
    });
    match (state.phase, &state.activity) {
        _ if of_rollout.as_ref().is_some_and(|(state, _)| *state == HubState::RolledBack) => of_rollout,
        (_, Some(activity @ Activity::Deploying { .. })) => Some((HubState::Deploying, activity.to_string())),
        (DeployPhase::Rejected(cause), _) => Some((HubState::Rejected, cause.clone())),
        (DeployPhase::Retrying(retry), _) => Some((HubState::ErrApplied, retry.message.clone())),
        (DeployPhase::Waiting(Wait::Approval { version, tag, .. }), _) => Some((
            HubState::AwaitingApproval,
            format!("{version} waits for `mooring hub approve` with --commit {tag:.12}"),
        )),
        (DeployPhase::Waiting(wait), _) if wait.is_error() => Some((HubState::ErrApplied, wait.to_string())),
        (DeployPhase::Waiting(wait), _) => of_rollout.or_else(|| Some((HubState::WaitApplied, wait.to_string()))),
        // A suspension that keeps nothing waiting must not hide what is wrong.
        _ => of_rollout.filter(|(state, _)| *state != HubState::Suspended),
    }
}

fn at_rest(
    bundle: &BundleView,
    deployment: &BundleDeployment,
    state: &BundleState<'_>,
    status: &BundleStatus,
) -> (HubState, String) {
    if deployment.spec.is_only_staged() || status.applied_deployment_id != deployment.spec.deployment_id {
        (HubState::WaitApplied, String::new())
    } else if !status.ready {
        (HubState::NotReady, status.failure(MONITORED).or(status.failure(READY)).unwrap_or_default().into())
    } else if !status.non_modified {
        let of_release = bundle.verdicts().and_then(|verdicts| verdicts.of_release()).map(|each| each.title.clone());
        (HubState::Modified, of_release.into_iter().chain(state.blockers.clone()).collect::<Vec<_>>().join("; "))
    } else {
        state.rollout().map_or((HubState::Ready, String::new()), |(_, message)| (HubState::Suspended, message))
    }
}
