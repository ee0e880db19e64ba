//! Renders a version against the cluster and sends it as dry runs. Nothing is written.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::diagnose::Repeat;
use super::error::DeployError;
use super::inputs::Inputs;
use super::inquiry::Inquiry;
use super::load::RemoteAccess;
use super::render::Renderer;
use super::supply::Supply;
use super::{history, load, namespace, render, successor};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::ObjectKey;
use crate::api::revision::{Origin, Stamp};
use crate::bundle::Layout;
use crate::bundle::redact::Redactor;
use crate::bundle::successor::LaunchCheck;
use crate::change::deletion::{DeleteDecision, DeleteReason, DeleteScope, RetentionTerms, Role};
use crate::change::deploy::{DeployChange, Occasion};
use crate::change::method::Method;
use crate::change::transition::Transition;
use crate::change::{self, Change, ChartCrd, Round};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::helm::command;
use crate::helm::programs::Programs;
use crate::helm::run::HelmAccess;
use crate::store::Store;
use crate::upstream::download::{DownloadCache, Reach};
use crate::upstream::manager::Upstream;

pub struct Rehearsal<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    /// The same, for Helm.
    pub access: HelmAccess,
    /// Absent while the link is down.
    pub upstream: Option<&'a Upstream>,
    /// It is asked first, and gets what is fetched.
    pub store: Option<&'a Store>,
    pub programs: &'a Programs,
    pub reach: &'a Reach,
    pub deployment: &'a Arc<BundleDeployment>,
    /// Whether it is the staged version, in place of the one that the manager wants now.
    pub is_staged: bool,
    pub set_id: &'a str,
    pub upgrade_crds: bool,
    /// Given for the agent's own bundle.
    pub launch_check: Option<LaunchCheck>,
}

pub struct Rehearsed {
    /// What would be handed to Helm, hooks included.
    pub objects: Vec<Value>,
    /// What would become of each object that leaves the release, or why the version would not deploy.
    pub outcome: Result<Vec<(ObjectKey, DeleteDecision)>, DeployError>,
}

/// The plan of a deploy that nobody carries out.
pub struct DeployPreview<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    pub deployment: &'a BundleDeployment,
    pub history: &'a History,
    pub chart_crds: &'a [ChartCrd],
    pub upgrade_crds: bool,
    pub has_namespace: bool,
    pub launch_check: Option<LaunchCheck>,
}

impl DeployPreview<'_> {
    /// `redactor` learns the Secrets on the way.
    pub async fn of(&self, mut objects: Vec<Value>, redactor: &mut Redactor) -> Result<Rehearsed, DeployError> {
        render::name_hooks(&mut objects);
        let transition = history::transition_to(self.cluster, self.history, objects, redactor).await?;
        let outcome = self.plan(&transition).await;
        Ok(Rehearsed { objects: transition.after.into_iter().map(|each| each.body).collect(), outcome })
    }

    async fn plan(&self, transition: &Transition) -> Result<Vec<(ObjectKey, DeleteDecision)>, DeployError> {
        successor::admit(self.launch_check, self.cluster, transition).await?;
        let (spec, history) = (&self.deployment.spec, &self.history.revisions());
        let scope = &DeleteScope {
            release: transition.release.clone(),
            reason: DeleteReason::Deploy { force: spec.options.helm.force },
            new_owners: Vec::new(),
            retention: RetentionTerms::default(),
        };
        let deploy = DeployChange {
            change: Change { scope, transition, history, ledger: &self.history.ledger },
            origin: &Origin::default(),
            method: Method::choose(&spec.options.helm, spec.is_forced(), change::history::is_server_side(history)),
            takes_ownership: spec.options.helm.take_ownership,
            relatives: &[],
            chart_crds: self.chart_crds,
            upgrades_crds: self.upgrade_crds,
            round: Round::First,
            occasion: Occasion::Preview { lacks_namespace: !self.has_namespace },
        };
        let plan = Inquiry { cluster: self.cluster, transition }.plan(|facts| deploy.plan(facts)).await?;
        let leaving = plan.decisions.into_iter().filter(|(each, _)| each.role == Role::Leaving);
        Ok(leaving.map(|(each, decision)| (each.key, decision)).collect())
    }
}

/// The version's files and values.
pub struct Loaded {
    deployment: Arc<BundleDeployment>,
    has_namespace: bool,
    layout: Layout,
    values: Map<String, Value>,
    /// The originals of `downstreamResources`.
    pub copies: Vec<Value>,
}

impl Rehearsal<'_> {
    /// `redactor` learns the Secrets on the way.
    pub async fn run(&self, redactor: &mut Redactor) -> Result<Rehearsed, DeployError> {
        let loaded = self.load(&DownloadCache::new(self.programs.folder()?), redactor).await?;
        self.check(loaded, redactor).await
    }

    pub async fn load(&self, kept: &DownloadCache, redactor: &mut Redactor) -> Result<Loaded, DeployError> {
        let cluster = self.cluster;
        let supply = &mut Supply::new(self.store, self.upstream.cloned(), self.deployment, self.is_staged);
        let (values, deployment) = (supply.values().await?, &supply.deployment().clone());
        deployment.check_names().map_err(DeployError::BadOption)?;
        let has_namespace = namespace::check(cluster, deployment).await?.is_some();
        let inputs = Inputs::with_originals(cluster, supply.originals().await?, deployment).await?;
        let source = supply.source(self.reach, kept).await?;
        let access = RemoteAccess { reach: self.reach, allows_bases: self.programs.remote_bases };
        let (layout, values) = load::load(cluster, supply, (source, values), &inputs, access, redactor).await?;
        Ok(Loaded { deployment: deployment.clone(), has_namespace, layout, values, copies: inputs.originals })
    }

    pub async fn check(&self, loaded: Loaded, redactor: &mut Redactor) -> Result<Rehearsed, DeployError> {
        let Loaded { deployment, has_namespace, layout, values, .. } = loaded;
        let (cluster, programs, workdir) = (self.cluster, self.programs, &self.programs.workdir()?);
        let (release, options) = (&deployment.release(), &deployment.spec.options);
        let history = cluster.as_account(None).history(release).await?;
        let (base, set_id) = (history.base(), self.set_id);
        let renderer = Renderer {
            programs,
            workdir,
            options,
            set_id,
            agent_namespace: cluster.agent_namespace(),
            cluster: Some(cluster),
        };
        renderer.stage(&layout, &std::collections::BTreeMap::new(), &values)?;
        // Helm refuses even a dry run of an upgrade while it is at work on the release.
        let is_idle = history
            .newest()
            .is_some_and(|newest| !newest.revision.phase.is_unfinished() && !newest.revision.is_unreadable);
        let invocation = match base {
            Some(_) if is_idle => command::rehearse_upgrade(release, &options.helm),
            _ => command::template(release, &options.helm, true, base.is_some()),
        };
        let render = async {
            // Helm is ended as soon as it has rendered.
            let (_, from_helm) = programs.render(workdir, &invocation, Some(&self.access)).await?;
            redactor.learn_objects(&from_helm);
            renderer.finish(&layout, from_helm).await
        };
        let objects = match render.await {
            Ok(objects) => objects,
            Err(error) => {
                let stamp = Stamp { kube_version: cluster.version().await.unwrap_or_default(), ..Stamp::default() };
                let origin = &Origin { stamp: Some(stamp), ..Origin::default() };
                let repeat =
                    Repeat { renderer, layout: &layout, values: &values, release, origin, is_upgrade: base.is_some() };
                return Err(Box::pin(repeat.judge(error)).await);
            }
        };
        history::check_size(&layout.chart, &values, &objects)?;
        let forecast = DeployPreview {
            cluster,
            deployment: &deployment,
            history: &history,
            chart_crds: &render::chart_crds(&layout)?,
            upgrade_crds: self.upgrade_crds,
            has_namespace,
            launch_check: self.launch_check,
        };
        forecast.of(objects, redactor).await
    }
}
