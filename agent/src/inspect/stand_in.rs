//! What takes the place of a DriftMonitor where Fleet's agent runs. Pure.

use serde_json::json;

use super::agents::Monitor;
use super::inherited::Installed;
use controller_core::api::bundle_deployment::BundleDeployment;
use controller_core::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use controller_core::api::rollout::Rollout;
use controller_core::lifecycle::controls::Controls;
use controller_core::reconcile::desired;
use controller_core::upstream::manager::Upstream;

/// Fleet's agent does not store the deployment ID with a release.
const UNKNOWN_DEPLOYMENT: &str = "inherited";

/// As the agent would see the bundle at its first start, with the default settings.
pub(super) fn of_deployment(agent_namespace: &str, deployment: &BundleDeployment, upstream: &Upstream) -> Monitor {
    let (spec, status) = (desired(deployment, upstream, &Rollout::default()), deployment.status.as_ref());
    let (deployment_id, release) =
        status.map(|status| (status.applied_deployment_id.clone(), status.release.clone())).unwrap_or_default();
    let commit = if deployment_id == spec.deployment_id { spec.commit.clone() } else { String::new() };
    let report = DriftMonitorStatus { deployment_id, commit, release, ..DriftMonitorStatus::default() };
    monitor(agent_namespace, deployment.name(), spec, report)
}

/// Without the manager, what an agent deployed last is taken as wanted.
pub(super) fn of_release(installed: &Installed) -> Monitor {
    let Installed { release, revision, origin, has_values, .. } = installed;
    let deployment_id = origin.stamp.as_ref().map_or(UNKNOWN_DEPLOYMENT, |stamp| &stamp.deployment_id);
    let spec = DriftMonitorSpec {
        deployment_id: deployment_id.into(),
        commit: origin.commit.clone(),
        release: release.clone(),
        service_account: origin.service_account.clone(),
        keep_resources: origin.keep_resources,
        // Only the manager knows which values came from a Secret.
        secret_inputs: *has_values,
        ..DriftMonitorSpec::default()
    };
    let report = DriftMonitorStatus {
        deployment_id: deployment_id.into(),
        commit: origin.commit.clone(),
        release: release.at(*revision),
        ..DriftMonitorStatus::default()
    };
    monitor(&origin.agent_namespace, &origin.bundle, spec, report)
}

fn monitor(namespace: &str, name: &str, spec: DriftMonitorSpec, report: DriftMonitorStatus) -> Monitor {
    let object = json!({"metadata": {"name": name, "namespace": namespace}});
    Monitor { object, spec, report, controls: Controls::default(), is_stand_in: true, caveat: None }
}
