//! What would be lost if Fleet's agent took the cluster back.

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::agents::{Inspector, Monitor};
use super::error::InspectError;
use super::manager::{self, ManagerAccess};
use super::observe::{Release, reach_for};
use super::removals::RetainedData;
use super::render::Tools;
use super::survey::PARALLEL_BUNDLES;
use controller_core::api::bundle_deployment::BundleDeployment;
use controller_core::api::condition::RolloutReason;
use controller_core::api::keys::ObjectKey;
use controller_core::api::marks;
use controller_core::api::object::Object;
use controller_core::api::revision::Revision;
use controller_core::api::window::NO_WINDOW;
use controller_core::bundle::sops;
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::host_list::HostList;
use controller_core::upstream::download::DownloadCache;
use controller_core::upstream::manager::Upstream;
use controller_core::upstream::sources::SourceError;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WayBack {
    pub agent_namespace: String,
    /// Only those that need Mooring, or of which that is not known.
    pub bundles: Vec<Dependence>,
    /// Fleet's agent would never delete it.
    pub retained: Vec<RetainedData>,
}

#[derive(Debug, Serialize)]
pub struct Dependence {
    pub bundle: String,
    /// What Fleet's agent would do otherwise.
    pub reasons: Vec<String>,
    /// What could not be found out.
    pub errors: Vec<String>,
}

impl Inspector {
    /// It writes nothing.
    pub async fn way_back(&self, access: &ManagerAccess, tools: &Tools) -> Result<WayBack, InspectError> {
        let agent_namespace = self.agent().await?;
        let (cluster, monitors) = (&self.cluster(&agent_namespace), self.monitors(&agent_namespace).await?);
        let upstream = &access.connect(cluster).await?;
        let deployments = &manager::deployments(upstream).await?;
        let examine = async |monitor: &Monitor| {
            let mut found = Dependence { bundle: monitor.name().into(), reasons: Vec::new(), errors: Vec::new() };
            match deployments.get(monitor.name()) {
                Some(Ok(deployment)) if !deployment.spec.is_only_staged() => {
                    match is_encrypted(cluster, upstream, deployment, &tools.tenant_hosts).await {
                        Ok(true) => found.reasons.push(
                            "it cannot decrypt the bundle's sops files, and would deploy ciphertext or fail".into(),
                        ),
                        Ok(false) => {}
                        Err(error) => found.errors.push(format!("its files cannot be read: {error}")),
                    }
                }
                Some(Err(error)) => found.errors.push(error.to_string()),
                _ => {}
            }
            found.reasons.extend(of_monitor(monitor));
            match Release::read(cluster, monitor).await {
                Ok(release) => found.reasons.extend(of_release(&release)),
                Err(error) => found.errors.push(error.to_string()),
            }
            found
        };
        let mut bundles: Vec<_> = stream::iter(&monitors).map(examine).buffered(PARALLEL_BUNDLES).collect().await;
        bundles.retain(|each| !each.reasons.is_empty() || !each.errors.is_empty());
        let retained = self.retained(&agent_namespace).await?.into_iter().map(RetainedData::of).collect();
        Ok(WayBack { agent_namespace, bundles, retained })
    }
}

async fn is_encrypted(
    cluster: &Downstream,
    upstream: &Upstream,
    deployment: &BundleDeployment,
    hosts: &HostList,
) -> Result<bool, SourceError> {
    let reach = &reach_for(cluster, &deployment.spec.options.service_account, hosts).await;
    let files = upstream.source(deployment, reach, &DownloadCache::default()).await?.unpack(deployment)?;
    Ok(sops::scan(files, deployment)?.needs_keys())
}

fn of_monitor(Monitor { spec, report, controls, .. }: &Monitor) -> Vec<String> {
    let (rollout, now) = (&spec.rollout, Timestamp::now());
    let is_waiting = report.deployment_id != spec.deployment_id && !spec.paused;
    let is_suspended = controls.suspension_at(now).is_some();
    let awaits_window = report.conditions.iter().any(|each| each.reason.parse() == Ok(RolloutReason::AwaitingWindow));
    let reasons = [
        (
            is_waiting && (rollout.approval || is_suspended || awaits_window),
            "it would deploy the version that waits, at once",
        ),
        (rollout.approval, "it asks for no approval"),
        (awaits_window || !["", NO_WINDOW].contains(&&*rollout.window), "it knows no window"),
        (is_suspended, "it knows no suspension"),
        (controls.hold_at(now).is_some(), "it knows no hold on correction"),
        (
            rollout.rollback || rollout.test || rollout.soak_seconds > 0,
            "it neither verifies a version nor rolls it back",
        ),
    ];
    let held = report
        .held_removals
        .iter()
        .map(|held| format!("it would uninstall {} with its data, whose removal is held", held.release));
    reasons.into_iter().filter(|(holds, _)| *holds).map(|(_, reason)| reason.into()).chain(held).collect()
}

fn of_release(release: &Release) -> Vec<String> {
    let has_failed = |revision: &Revision| {
        let is_wanted = revision.stamp().is_some_and(|stamp| stamp.deployment_id == release.wanted.spec.deployment_id);
        is_wanted && revision.failure().is_some()
    };
    let last_deploy = release.observed.revisions.iter().rfind(|revision| !revision.rollback);
    let undone = last_deploy.is_some_and(has_failed).then(|| "it would deploy the version that was rolled back".into());
    let ignored =
        [marks::CHECK, marks::RECREATE, marks::STRICT, marks::IGNORE, marks::IGNORE_PATHS, marks::IGNORE_MANAGERS]
            .into_iter()
            .filter_map(|annotation| {
                let first = release.wanted.objects.iter().find(|object| !object.annotation(annotation).is_empty())?;
                Some(format!("it ignores the annotation {annotation}, as on {}", ObjectKey::of(first)))
            });
    undone.into_iter().chain(ignored).collect()
}
