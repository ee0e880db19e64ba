//! What would change if Mooring took the place of Fleet's agent.

mod changes;
mod forecast;
#[cfg(test)]
mod tests;

use futures::{StreamExt, stream};
use serde::Serialize;

use self::changes::Evidence;
pub(super) use self::changes::is_about_the_bundle;
pub use self::forecast::Forecast;
use super::agents::Inspector;
use super::error::{Cause, InspectError};
use super::inherited::Installed;
use super::manager::{self, Deployments, ManagerAccess};
use super::render::{Tools, USUAL_NAMESPACE};
use super::stand_in;
use super::survey::{PARALLEL_BUNDLES, Survey};
use super::trial::{Trial, Version};
use controller_core::api::bundle_deployment::BundleDeployment;
use controller_core::cluster::downstream::Vouching;
use controller_core::cluster::legacy_agent;
use controller_core::deployer::inputs::Inputs;
use controller_core::helm::record::Record;

/// What a swap would do to one cluster, with the agent's default settings.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preflight {
    pub agent_namespace: String,
    pub cluster_namespace: String,
    /// Why Mooring would not start work.
    pub obstacles: Vec<String>,
    pub bundles: Vec<Forecast>,
    pub left_behind: Vec<LeftBehind>,
}

/// A release that no bundle asks for.
#[derive(Debug, Serialize)]
pub struct LeftBehind {
    pub release: String,
    /// The bundle that it was deployed for.
    pub bundle: String,
    pub message: String,
}

impl Preflight {
    /// Whether anything is known to change.
    pub fn has_changes(&self) -> bool {
        !self.obstacles.is_empty()
            || !self.left_behind.is_empty()
            || self.bundles.iter().any(|bundle| !bundle.changes.is_empty())
    }
}

impl Inspector {
    /// Examines and rehearses each of the manager's bundles. It sends dry runs, and writes nothing.
    ///
    /// The program must call [`controller_core::run_if_child`] first, since Helm runs it as its post-renderer.
    pub async fn preflight(&self, access: &ManagerAccess, tools: &Tools) -> Result<Preflight, InspectError> {
        let unused = || (self.agent_namespace.clone().unwrap_or_else(|| USUAL_NAMESPACE.into()), Vec::new());
        let (agent_namespace, installed) = self.installed().await?.unwrap_or_else(unused);
        let cluster = self.cluster(&agent_namespace).vouching_by(Vouching::AsFound);
        let is_too_old = legacy_agent::is_running(&cluster).await.map_err(Cause::during("look for an older agent"))?;
        let obstacle = is_too_old.then(|| format!("{}; {}", legacy_agent::CONFLICT, legacy_agent::REMEDY));
        let upstream = access.connect(&cluster).await?;
        let deployments = manager::deployments(&upstream).await?;
        let trial = &Trial::new(cluster, upstream, tools).await?;
        let forecasts = stream::iter(&deployments).map(|(name, deployment)| async move {
            let mut forecast = Forecast { bundle: name.clone(), ..Forecast::default() };
            match deployment {
                Ok(deployment) => foresee(trial, deployment, &mut forecast).await,
                Err(error) => forecast.errors.push(error.to_string()),
            }
            forecast
        });
        Ok(Preflight {
            agent_namespace,
            cluster_namespace: trial.upstream.namespace.clone(),
            obstacles: Vec::from_iter(obstacle),
            bundles: forecasts.buffered(PARALLEL_BUNDLES).collect().await,
            left_behind: left_behind(&installed, &deployments),
        })
    }
}

async fn foresee(trial: &Trial, deployment: &BundleDeployment, forecast: &mut Forecast) {
    // The options of a bundle that is only staged mean nothing.
    let wanted = if deployment.spec.is_only_staged() { Version::Staged } else { Version::Wanted }.of(deployment);
    let monitor = stand_in::of_deployment(trial.cluster.agent_namespace(), &wanted, &trial.upstream);
    let Survey { release, detection, judged } = match Survey::take(&trial.cluster, &monitor).await {
        Ok(survey) => survey,
        Err(error) => return forecast.errors.push(error.to_string()),
    };
    let baseline = release.baseline().map(|revision| revision.number);
    forecast.release = baseline.map(|number| monitor.spec.release.at(number)).unwrap_or_default();
    forecast.errors.extend(detection.error);

    let (version, mut refusal) = (trial.waiting(deployment, &release).await, None);
    if version.is_some() || !deployment.spec.is_only_staged() {
        let (version, mut redactor) = (version.unwrap_or(Version::Wanted), release.wanted.redactor.clone());
        let rehearsed = trial.rehearse(deployment, version, &release, &mut redactor).await;
        if let Some(error) = rehearsed.map_or_else(Some, |rehearsed| rehearsed.outcome.err()) {
            let message = error.failure(&redactor).message;
            if is_about_the_bundle(&error, &message, trial.cluster.agent_namespace()) {
                refusal = Some(message);
            } else {
                forecast.errors.push(format!("its next deploy cannot be tried from here: {message}"));
            }
        }
    }
    let current = baseline.filter(|_| release.deployment_id.as_ref() == Some(&deployment.spec.deployment_id));
    let evidence = Evidence {
        deployment,
        corrects: monitor.spec.correct_drift.enabled || monitor.spec.agent_bundle,
        findings: &detection.findings,
        is_whole: release.observed.objects.iter().all(|object| object.error.is_none()),
        judged: &judged,
        refusal,
        has_outdated_values: has_outdated_values(trial, deployment, current).await == Some(true),
    };
    evidence.tell(forecast);
}

/// `None` if there is nothing to compare, or it cannot be read. The rehearsal has then said why.
async fn has_outdated_values(trial: &Trial, deployment: &BundleDeployment, revision: Option<u32>) -> Option<bool> {
    let number = revision.filter(|_| !deployment.spec.options.helm.values_from.is_empty())?;
    let inputs = Inputs::resolve(&trial.cluster, &trial.upstream, deployment).await.ok()?;
    let wanted = inputs.merged_over(trial.upstream.values(deployment, false).await.ok()?);
    let history = trial.cluster.history_of(&deployment.release(), &[number]).await.ok()?;
    Some(history.get(number).map(Record::values)?.ok()? != wanted)
}

fn left_behind(installed: &[Installed], deployments: &Deployments) -> Vec<LeftBehind> {
    let unwanted = |Installed { release, revision, origin, .. }: &Installed| {
        if deployments.values().flatten().any(|each| !each.spec.is_only_staged() && each.release() == *release) {
            return None;
        }
        let message = match deployments.get(&origin.bundle) {
            None => "its bundle is gone; Mooring would keep it until `mooring removals --confirm`".into(),
            Some(Ok(now)) if !now.spec.is_only_staged() => {
                format!("its bundle now names the release {}", now.release())
            }
            Some(_) => return None,
        };
        Some(LeftBehind { release: release.at(*revision), bundle: origin.bundle.clone(), message })
    };
    let mut all: Vec<LeftBehind> = installed.iter().filter_map(unwanted).collect();
    all.sort_by(|one, other| one.release.cmp(&other.release));
    all
}
