//! `BundleDeploymentReconciler`: resolves the inputs, fetches the files and runs Helm, each on the lifecycle's order.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::agent::Agent;
use super::{jobs, link};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::names;
use crate::api::store::PartKind;
use crate::bundle::redact::{self, Redactor};
use crate::change::refusal::Fault;
use crate::cluster::downstream::Downstream;
use crate::deployer::copies::Copier;
use crate::deployer::deploy::Deployer;
use crate::deployer::error::DeployError;
use crate::deployer::history;
use crate::deployer::inputs::{self, Inputs};
use crate::deployer::load::{self, RemoteAccess};
use crate::deployer::render::Renderer;
use crate::deployer::session::Session;
use crate::deployer::supply::Supply;
use crate::helm::record::Record;
use crate::lifecycle::effect::Order;
use crate::lifecycle::event::{DeployOutcome, DeployReport, Outcome, Resolved};
use crate::upstream::sources::Source;

pub struct BundleDeploymentReconciler<'a> {
    pub agent: &'a Agent,
    pub deployment: &'a Arc<BundleDeployment>,
    /// Learns every Secret value that an error could quote.
    pub redactor: &'a mut Redactor,
}

/// What has been fetched for a deploy.
struct Fetched {
    /// Acts as the bundle's account.
    cluster: Downstream,
    source: Source,
    values: Map<String, Value>,
}

/// Why a version is deployed.
#[derive(Clone, Copy)]
enum Purpose {
    /// `inherited` is a revision by Fleet's agent, whose values may be outdated.
    Wanted {
        inherited: Option<u32>,
    },
    Rebuild,
}

/// Deploys a `version` of which only the store knows.
pub async fn rebuild(
    agent: &Agent,
    version: &str,
    redactor: &mut Redactor,
    session: &mut Session,
) -> Result<DeployOutcome, DeployError> {
    let supply = &mut Supply::of_stored(&agent.store, &session.bundle, version).await?;
    let deployment = &supply.deployment().clone();
    BundleDeploymentReconciler { agent, deployment, redactor }.deploy(supply, Purpose::Rebuild, session).await
}

impl<'a> BundleDeploymentReconciler<'a> {
    pub async fn reconcile(
        self,
        inherited: Option<u32>,
        is_sync: bool,
        session: &mut Session,
    ) -> Result<DeployOutcome, DeployError> {
        let supply = &mut self.supply().refreshing(is_sync);
        self.deploy(supply, Purpose::Wanted { inherited }, session).await
    }

    /// Fetches all that a deploy needs into the store.
    pub async fn fill_store(self, session: &mut Session) -> Result<Outcome, DeployError> {
        let (agent, supply) = (self.agent, &mut self.supply());
        let fill = async {
            let inputs = Inputs::of_originals(supply.originals().await?);
            let Fetched { cluster, source, values } = self.fetch(supply).await?;
            let access = RemoteAccess { reach: &agent.reach_of(&cluster), allows_bases: agent.programs.remote_bases };
            load::load(&cluster, supply, (source, values), &inputs, access, self.redactor).await?;
            Ok(Outcome::Done)
        };
        let outcome = session.unless_stopped(fill).await.unwrap_or(Ok(Outcome::Stopped));
        self.drop_stored_downloads();
        outcome
    }

    /// The downloads of a version that the store has not taken stay, for its deploy.
    pub fn drop_stored_downloads(&self) {
        let (bundle, version) = (self.deployment.name(), &self.deployment.spec.deployment_id);
        if self.agent.store.part_of(bundle, version, PartKind::Files).is_some() {
            self.agent.download_caches.clear(bundle);
        }
    }

    fn supply(&self) -> Supply<'a> {
        Supply::new(Some(&self.agent.store), self.agent.link.upstream(), self.deployment, false)
    }

    async fn deploy(
        self,
        supply: &mut Supply<'_>,
        purpose: Purpose,
        session: &mut Session,
    ) -> Result<DeployOutcome, DeployError> {
        let (agent, deployment) = (self.agent, self.deployment);
        let has_inputs = deployment.spec.options.has_inputs();
        let cluster = if has_inputs { self.account().await? } else { agent.cluster.clone() };
        let inputs = Inputs::with_originals(&cluster, supply.originals().await?, deployment).await?;
        agent.trackers.of(&session.bundle).learn_inputs(&inputs.redactor);
        let are_outdated = self.has_outdated_values(&inputs, purpose, supply).await?;
        let resolved = Resolved { hash: inputs.hash.clone(), versions: inputs.versions.clone(), are_outdated };
        match session.ask(DeployReport::Resolved(resolved)).await {
            Order::Fetch => {}
            Order::Copy(request) => {
                let history = &agent.cluster.history(request.release()).await?;
                Copier::new(&cluster, &request, history).write(deployment, &inputs.originals, None, session).await?;
                return Ok(DeployOutcome::Copied);
            }
            _ => return Ok(DeployOutcome::Stopped),
        }

        let Some(fetched) = session.unless_stopped(self.fetch(supply)).await else { return Ok(DeployOutcome::Stopped) };
        let Fetched { cluster, source, values } = fetched?;
        let Order::Read = session.ask(DeployReport::Fetched).await else { return Ok(DeployOutcome::Stopped) };

        let release = &deployment.release();
        let history = &agent.cluster.history(release).await?;
        let Order::Render(mut order) = session.ask(DeployReport::Read(history.revisions().into())).await else {
            return Ok(DeployOutcome::Stopped);
        };
        let settings = &agent.settings;
        if matches!(purpose, Purpose::Rebuild) {
            order.adopt(&link::desired_in(deployment, "", false, &settings.rules.rollout));
        }
        let access = RemoteAccess { reach: &agent.reach_of(&cluster), allows_bases: agent.programs.remote_bases };
        let loading = load::load(&cluster, supply, (source, values), &inputs, access, self.redactor);
        let Some(loaded) = session.unless_stopped(Box::pin(loading)).await else { return Ok(DeployOutcome::Stopped) };
        let mut watched = inputs::value_sources(&deployment.spec.options);
        if loaded.as_ref().is_err_and(|error| error.fault() == Fault::MissingKey) {
            watched.extend(load::key_sources(&deployment.spec.options, &settings.namespace));
        }
        if matches!(purpose, Purpose::Wanted { .. }) {
            agent.sources.track(&session.bundle, watched);
        }
        let (layout, values) = loaded?;
        if let Some(stamp) = &mut order.origin.stamp {
            stamp.secret_inputs = self.redactor.inputs() == redact::Inputs::Secret;
            stamp.looks_up_secrets = layout.chart.looks_up_secrets();
        }
        // Only now, or a release would never get rid of the secret inputs that it once had.
        self.redactor.extend(&agent.trackers.redactor(&session.bundle));
        let mended = history::mend(&cluster, history).await?;
        let history = mended.as_ref().unwrap_or(history);
        let is_own = order.origin.stamp.as_ref().is_some_and(|stamp| stamp.agent_bundle);
        let deploy = Deployer {
            layout,
            cluster: &cluster,
            renderer: Renderer {
                programs: &agent.programs,
                workdir: &agent.programs.workdir()?,
                options: &deployment.spec.options,
                set_id: &names::set_id(deployment.name(), &settings.scope),
                agent_namespace: &settings.namespace,
                cluster: Some(&cluster),
            },
            deployment,
            release,
            history,
            order: *order,
            values: &values,
            originals: &inputs.originals,
            upgrade_crds: settings.upgrade_crds,
            rules: &settings.rules.health,
            launch_check: settings.launch_check.filter(|_| is_own),
        };
        let outcome = Box::pin(deploy.run(session, self.redactor)).await;
        if is_own && matches!(outcome, Ok(DeployOutcome::Installed | DeployOutcome::Upgraded)) {
            agent.deployment_at_start.lock().take();
        }
        outcome
    }

    /// The cluster as the bundle's service account, which must exist.
    pub async fn account(&self) -> Result<Downstream, DeployError> {
        let (cluster, named) = (&self.agent.cluster, &self.deployment.spec.options.service_account);
        if !named.is_empty()
            && !cluster.has_account(named).await.map_err(DeployError::during("look up the service account"))?
        {
            return Err(DeployError::Unmet(format!(
                "the service account {}/{named} is not found",
                cluster.agent_namespace()
            )));
        }
        self.agent.account(named).await
    }

    /// Whether the sources of an inherited release had changed before we first read them.
    async fn has_outdated_values(
        &self,
        inputs: &Inputs,
        purpose: Purpose,
        supply: &mut Supply<'_>,
    ) -> Result<bool, DeployError> {
        let Purpose::Wanted { inherited: Some(number) } = purpose else { return Ok(false) };
        if self.deployment.spec.options.helm.values_from.is_empty() {
            return Ok(false);
        }
        let history = self.agent.cluster.history_of(&self.deployment.release(), &[number]).await?;
        let wanted = inputs.merged_over(supply.values().await?);
        Ok(history.get(number).map(Record::values).transpose()?.is_some_and(|deployed| deployed != wanted))
    }

    async fn fetch(&self, supply: &mut Supply<'_>) -> Result<Fetched, DeployError> {
        let (cluster, values) = (self.account().await?, supply.values().await?);
        let kept = self.agent.download_caches.of(&self.deployment.name().into(), &self.agent.programs)?;
        let _downloading = self.agent.downloading.clone();
        let source = supply.source(&self.agent.reach_of(&cluster), &kept).await;
        if self.deployment.spec.is_downloaded() && (source.is_err() || supply.has_downloaded()) {
            jobs::note_source(self.agent, self.deployment.name(), source.as_ref().err());
        }
        Ok(Fetched { cluster, source: source?, values })
    }
}
