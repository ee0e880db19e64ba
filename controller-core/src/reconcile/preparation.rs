//! The worker that prepares a version: it fetches and stores it, rehearses it, and has its images pulled.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::agent::Agent;
use super::bundle_deployment::BundleDeploymentReconciler;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::names;
use crate::bundle::redact::Redactor;
use crate::deployer::error::DeployError;
use crate::deployer::pull::Puller;
use crate::deployer::rehearse::Rehearsal;
use crate::deployer::session::Session;
use crate::deployer::supply;
use crate::lifecycle::effect::{Order, Preparation};
use crate::lifecycle::event::{Images, Notice, Outcome, PrepareReport};
use crate::pull::images::Demand;

/// As it will be when it is deployed.
fn version_of(order: &Preparation) -> Arc<BundleDeployment> {
    if order.is_staged { Arc::new(order.deployment.staged()) } else { order.deployment.clone() }
}

/// Leaves in `demand` the images to pull, also of a version that the cluster would refuse as things stand.
pub async fn rehearse(
    agent: &Agent,
    order: &Preparation,
    demand: &mut Option<Demand>,
    redactor: &mut Redactor,
    session: &mut Session,
) -> Result<Outcome, DeployError> {
    if order.is_urgent && !matches!(session.ask(PrepareReport::Queued).await, Order::Read) {
        return Ok(Outcome::Stopped);
    }
    let (version, upstream) = (&version_of(order), agent.link.upstream());
    let cluster = &BundleDeploymentReconciler { agent, deployment: version, redactor }.account().await?;
    let is_own = upstream.as_ref().is_some_and(|upstream| upstream.agent_bundle().as_deref() == Some(version.name()));
    let rehearsal = Rehearsal {
        cluster,
        access: cluster.helm_access(),
        upstream: upstream.as_ref(),
        store: Some(&agent.store),
        programs: &agent.programs,
        reach: &agent.reach_of(cluster),
        deployment: &order.deployment,
        is_staged: order.is_staged,
        set_id: &names::set_id(version.name(), &agent.settings.scope),
        upgrade_crds: agent.settings.upgrade_crds,
        launch_check: agent.settings.launch_check.filter(|_| is_own),
    };
    let (kept, _downloading) = (agent.download_caches.of(&session.bundle, &agent.programs)?, agent.downloading.clone());
    let Some(loaded) = session.unless_stopped(rehearsal.load(&kept, redactor)).await else {
        return Ok(Outcome::Stopped);
    };
    let mut loaded = loaded?;
    let copies = std::mem::take(&mut loaded.copies);
    BundleDeploymentReconciler { agent, deployment: version, redactor }.drop_stored_downloads();
    agent.tell_holdings();
    // Not before, or rehearsals would pile up in the queue of downloads, ahead of real deploys.
    session.begin_turn();
    let Some(rehearsed) = session.unless_stopped(rehearsal.check(loaded, redactor)).await else {
        return Ok(Outcome::Stopped);
    };
    let rehearsed = rehearsed?;
    let namespace = version.spec.options.target_namespace();
    *demand = order.pulls.then(|| Demand::of(&rehearsed.objects, &copies, namespace, order.runs_tests));
    rehearsed.outcome.map(|_| Outcome::Done)
}

/// `None` if it was stopped.
pub async fn pull(
    agent: &Agent,
    order: &Preparation,
    demand: Demand,
    redactor: &Redactor,
    session: &mut Session,
) -> Result<Option<Images>, DeployError> {
    // From here on it only waits, and that may rightly take hours.
    session.notify(Notice::Slow);
    let _downloading = agent.downloading.clone();
    let (version, bundle, notify) = (&version_of(order), session.bundle.clone(), session.notifier());
    let puller = Puller {
        account: &agent.account(&version.spec.options.service_account).await?,
        own: &agent.cluster,
        deployment: version,
        register: &agent.pulls,
        redactor,
        may_download: &|| agent.view(|lifecycle| lifecycle.may_download(&bundle, Timestamp::now())),
        tell: &|images| notify(Notice::Pulling(images)),
        has_told_trouble: false.into(),
    };
    session.unless_stopped(puller.run(demand)).await.transpose()
}

/// Stores the Content of this name.
pub async fn fetch_ahead(agent: &Agent, content: &str, session: &mut Session) -> Result<Outcome, DeployError> {
    let (bundle, upstream, _downloading) = (&session.bundle.clone(), agent.upstream()?, agent.downloading.clone());
    let cache = agent.download_caches.of(bundle, &agent.programs)?;
    let kept = session.unless_stopped(supply::keep_content(&agent.store, &upstream, (bundle, content), &cache)).await;
    Ok(kept.transpose()?.map_or(Outcome::Stopped, |()| Outcome::Done))
}
