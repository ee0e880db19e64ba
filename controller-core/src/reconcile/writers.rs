//! The one writer of each BundleDeployment's status, and of each DriftMonitor. Both write only on a change.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::agent::Agent;
use super::monitors;
use super::queue::Next;
use super::registry::Bundle;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::REMOVAL;
use crate::api::marks;
use crate::api::object::Object;
use crate::api::status::BundleStatus;
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::detect::standing::State;
use crate::monitor::controls::RemovalChoice;
use crate::monitor::state::{BundleState, Outcome, Stored};
use crate::monitor::{bundle_status, report};

/// How often a rollout is reported.
const ROLLOUT_REPORTS: Duration = Duration::from_secs(3);

pub async fn write_status(agent: Arc<Agent>, name: Arc<str>) -> Next {
    // A link that returns queues every bundle.
    let Some((upstream, bundle)) = agent.link.upstream().zip(agent.bundles.get(&name)) else { return Next::Done };
    let change = {
        let state = bundle.state();
        let status = bundle_status::status(&state, Timestamp::now());
        status
            .zip(state.deployment.clone())
            .and_then(|(new, old)| Some((bundle_status::patch(old.status.as_ref(), &new)?, new, old)))
    };
    let Some((patch, status, deployment)) = change else { return Next::Done };
    if let Some(wait) = time_to_keep_back(&mut bundle.state(), deployment.status.as_ref(), &status) {
        return Next::After(wait);
    }
    // It would only end in a conflict.
    if upstream.has_unread(&name) {
        return Next::After(Duration::from_millis(250));
    }
    match upstream.write_status(&deployment, patch).await {
        Ok(version) => {
            // The manager is not asked to send our own write back.
            let mut state = bundle.state();
            let is_what_we_patched = |current: &&mut Arc<BundleDeployment>| {
                current.metadata.resource_version == deployment.metadata.resource_version
            };
            if let Some(current) = state.deployment.as_mut().filter(is_what_we_patched).map(Arc::make_mut) {
                (current.status, current.metadata.resource_version) = (Some(status), Some(version));
            }
            drop(state);
            agent.wake_dependants();
            Next::Done
        }
        // The news of that change is on its way, and brings the next pass.
        Err(error) if error.is_conflict() || error.code() == 404 => Next::Done,
        Err(error) => {
            tracing::warn!(bundle = &*name, %error, "cannot write the status");
            Next::Backoff
        }
    }
}

/// A rollout changes its status many times. Only its end is urgent, and the loss of readiness.
fn time_to_keep_back(state: &mut BundleState, old: Option<&BundleStatus>, new: &BundleStatus) -> Option<Duration> {
    let was_ready = old.is_some_and(|old| old.ready && old.applied_deployment_id == new.applied_deployment_id);
    let due = state.status_due.take().unwrap_or_else(|| Instant::now() + ROLLOUT_REPORTS);
    let wait = due.checked_duration_since(Instant::now()).filter(|_| state.is_rolling() && !was_ready)?;
    state.status_due = Some(due);
    Some(wait)
}

pub async fn write_monitor(agent: Arc<Agent>, name: Arc<str>) -> Next {
    let Some(bundle) = agent.bundles.get(&name) else { return Next::Done };
    match write(&agent, &bundle).await {
        Ok(()) => Next::Done,
        Err(error) => {
            if error.code() != 404 || monitors::install_crd(&agent.cluster).await.is_err() {
                tracing::warn!(bundle = &*name, %error, "cannot write the DriftMonitor");
            }
            Next::Backoff
        }
    }
}

async fn write(agent: &Agent, bundle: &Bundle) -> Result<(), ApiError> {
    let url = Kind::drift_monitors().one(&agent.settings.namespace, &bundle.name).by(marks::OWN_MANAGER);
    if let Some((object, digest)) = changed(bundle) {
        restore_restraints(agent, bundle).await?;
        let written = agent.cluster.apply(url.clone(), &object).await?;
        bundle.state().stored = Some(Stored { uid: written.uid().into(), digest });
    }
    // A confirmation was for the removals that were held then, and must not wave through a later one.
    let is_spent = {
        let state = bundle.state();
        state.controls.removal == Some(RemovalChoice::Confirm)
            && state.deployment.is_some()
            && state.report.held_removals.is_empty()
    };
    if is_spent {
        agent.cluster.merge(&url, &json!({"metadata": {"annotations": {REMOVAL: null}}})).await?;
    }
    Ok(())
}

/// Puts a hold or a cancellation back on a DriftMonitor that has been deleted.
async fn restore_restraints(agent: &Agent, bundle: &Bundle) -> Result<(), ApiError> {
    let lost = {
        let state = bundle.state();
        state.stored.is_none().then(|| state.controls.restraints())
    };
    if let Some(annotations) = lost.filter(|annotations| !annotations.is_empty()) {
        let kind = Kind::drift_monitors();
        let metadata = json!({"name": &*bundle.name, "annotations": annotations});
        let object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": {}});
        // Under a manager of its own, or our next apply would take it away again.
        agent.cluster.apply(kind.one(&agent.settings.namespace, &bundle.name).by("mooring-restore"), &object).await?;
    }
    Ok(())
}

/// The DriftMonitor as it should be, if it is not so.
fn changed(bundle: &Bundle) -> Option<(Value, String)> {
    let (mut state, now) = (bundle.state(), Timestamp::now());
    let is_removing = !state.is_wanted();
    if is_removing && state.report.held_removals.is_empty() {
        return None;
    }
    let has_verdict = is_removing || state.is_settled() || state.error.is_some();
    // A first install is soon over, and there is nothing to remember before.
    let is_installing =
        state.outcome == Outcome::Open && state.standing(now).state == State::Absent && !state.wish.paused;
    if state.stored.is_none() && !is_removing && (is_installing || !has_verdict) {
        return None;
    }
    if has_verdict {
        report::refresh(&mut state, now);
    }
    let digest = monitors::digest(&state.wish, &state.report);
    if state.stored.as_ref().is_some_and(|stored| stored.digest == digest) {
        return None;
    }
    let kind = Kind::drift_monitors();
    let metadata = json!({"name": &*bundle.name});
    Some((
        json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": state.wish, "status": state.report}),
        digest,
    ))
}
