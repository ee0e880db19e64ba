//! Writes a BundleDeployment's status, and a DriftMonitor.

use serde_json::{Value, json};

use super::agent::Agent;
use super::monitors;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::caller::Control;
use crate::api::drift_monitor::REMOVAL;
use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::api::status::BundleStatus;
use crate::change::deletion::{Candidate, Role};
use crate::cluster::resource::Kind;
use crate::compute;
use crate::deployer::error::DeployError;
use crate::lifecycle::effect::{ControlWrite, MonitorWrite};
use crate::lifecycle::event::MonitorVersion;
use crate::lifecycle::gate::{DeleteRequest, purpose};
use crate::lifecycle::status_patch;

pub async fn write_status(
    agent: &Agent,
    deployment: &BundleDeployment,
    new: &BundleStatus,
) -> Result<Option<String>, DeployError> {
    compute::weigh(new.resources.len() * 256).await;
    let Some(patch) = status_patch(deployment.status.as_ref(), new) else { return Ok(None) };
    match agent.upstream()?.write_status(deployment, patch).await {
        Ok(version) => Ok(Some(version)),
        Err(error) if error.is_conflict() || error.code() == 404 => Ok(None),
        Err(error) => {
            tracing::warn!(bundle = deployment.name(), %error, "cannot write the status");
            Err(DeployError::during("write the status")(error))
        }
    }
}

pub async fn write_monitor(agent: &Agent, name: &str, write: MonitorWrite) -> Result<MonitorVersion, DeployError> {
    let error = match apply(agent, name, write).await {
        Ok(written) => {
            return Ok(MonitorVersion { uid: written.uid().into(), version: written.resource_version().into() });
        }
        Err(error) => error,
    };
    if !error.is_conflict() && (error.code() != 404 || monitors::install_crd(&agent.cluster).await.is_err()) {
        tracing::warn!(bundle = name, %error, "cannot write the DriftMonitor");
    }
    Err(DeployError::during("write the DriftMonitor")(error))
}

async fn apply(agent: &Agent, name: &str, write: MonitorWrite) -> Result<Value, ApiError> {
    let kind = Kind::drift_monitors();
    let url = kind.one(&agent.settings.namespace, name);
    let object = |metadata: Value, spec: Value| json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec});
    if !write.restore.is_empty() {
        // Under a manager of its own, or our next apply would take it away again.
        let restored = object(json!({"name": name, "annotations": write.restore}), json!({}));
        agent.cluster.apply(url.clone().by("mooring-restore"), &restored).await?;
    }
    let mut monitor = object(json!({"name": name}), json!(write.content.0));
    monitor["status"] = json!(write.content.1);
    if let Some(version) = write.version {
        monitor.set_meta("resourceVersion", version);
    }
    let url = url.by(marks::OWN_MANAGER);
    let written = agent.cluster.apply(url.clone(), &monitor).await?;
    if !write.spends_confirmation || written.annotation(REMOVAL) != "confirm" {
        return Ok(written);
    }
    let annotations = json!({REMOVAL: null, Control::Removal.caller_annotation(): null});
    let spent = json!({"metadata": {"resourceVersion": written.resource_version(), "annotations": annotations}});
    agent.cluster.merge(&url, &spent).await
}

pub async fn write_controls(agent: &Agent, name: &str, write: ControlWrite) -> Result<(), DeployError> {
    let ControlWrite { mut patch, version } = write;
    patch.set_meta("resourceVersion", version);
    // Under a manager of its own, or our next apply would take the annotations away again.
    let url = Kind::drift_monitors().one(&agent.settings.namespace, name).by("mooring-hub");
    let written = agent.cluster.patch_quietly(url, &patch).await;
    if let Some(error) = written.as_ref().err().filter(|error| !error.is_conflict()) {
        tracing::warn!(bundle = name, %error, "cannot put an order from the hub on the DriftMonitor");
    }
    written.map(drop).map_err(DeployError::during("write the DriftMonitor"))
}

pub async fn delete_monitor(
    agent: &Agent,
    name: &str,
    request: &DeleteRequest<purpose::Cleanup>,
) -> Result<(), DeployError> {
    let kind = Kind::drift_monitors();
    let delete = async {
        let found = agent.cluster.find(&kind.one(&agent.settings.namespace, name)).await?;
        let clearance = request.clear(found.into_iter().map(|found| Candidate::new(Role::Own, found)).collect());
        agent.cluster.delete_all(&clearance, false).await
    };
    delete
        .await
        .inspect_err(|error| tracing::warn!(bundle = name, %error, "cannot delete the DriftMonitor"))
        .map_err(DeployError::during("delete the DriftMonitor"))?;
    Ok(())
}
