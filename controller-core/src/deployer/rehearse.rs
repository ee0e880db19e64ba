//! Renders a version against the cluster and sends it as dry runs. Nothing is written.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::error::DeployError;
use super::inputs::Inputs;
use super::render::Renderer;
use super::transition::{Scope, Transition};
use super::{crds, deploy, handover, history, load, namespace};
use crate::api::bundle_deployment::BundleDeployment;
use crate::bundle::redact::Redactor;
use crate::bundle::{Layout, post_render};
use crate::cluster::downstream::Downstream;
use crate::helm::command::{self, Method};
use crate::helm::programs::Programs;
use crate::helm::run::Access;
use crate::lifecycle::gate::Warrant;
use crate::upstream::download::Shelf;
use crate::upstream::manager::Upstream;

pub struct Rehearsal<'a> {
    /// Acts as the bundle's account.
    pub cluster: &'a Downstream,
    /// The same, for Helm.
    pub access: Access,
    pub upstream: &'a Upstream,
    pub programs: &'a Programs,
    pub deployment: &'a Arc<BundleDeployment>,
    /// Whether it is the staged version, in place of the one that the manager wants now.
    pub is_staged: bool,
    pub set_id: &'a str,
    pub upgrade_crds: bool,
}

pub struct Rehearsed {
    /// What would be handed to Helm, hooks included.
    pub objects: Vec<Value>,
    /// Why it would not deploy, if it would not.
    pub refusal: Option<DeployError>,
}

/// The version's files and values.
pub struct Loaded {
    deployment: Arc<BundleDeployment>,
    has_namespace: bool,
    layout: Layout,
    values: Map<String, Value>,
}

impl Rehearsal<'_> {
    /// `redactor` learns the Secrets on the way.
    pub async fn run(&self, redactor: &mut Redactor) -> Result<Rehearsed, DeployError> {
        let loaded = self.load(&Shelf::new(self.programs.folder()?), redactor).await?;
        self.check(loaded, redactor).await
    }

    pub async fn load(&self, kept: &Shelf, redactor: &mut Redactor) -> Result<Loaded, DeployError> {
        let cluster = self.cluster;
        let values = self.upstream.values(self.deployment, self.is_staged).await?;
        if !self.deployment.spec.values_hash.is_empty() {
            values.values().for_each(|value| redactor.learn_values(value));
        }
        let deployment = &if self.is_staged { Arc::new(self.deployment.staged()) } else { self.deployment.clone() };
        deployment.check_names().map_err(DeployError::BadOption)?;
        let has_namespace = namespace::check(cluster, deployment).await?.is_some();
        let inputs = Inputs::foresee(cluster, self.upstream, deployment).await?;
        redactor.extend(&inputs.redactor);
        let source = self.upstream.source(deployment, kept).await?;
        let (layout, values) = load::load(cluster, deployment, (source, values), &inputs, redactor).await?;
        Ok(Loaded { deployment: deployment.clone(), has_namespace, layout, values })
    }

    pub async fn check(&self, loaded: Loaded, redactor: &mut Redactor) -> Result<Rehearsed, DeployError> {
        let Loaded { deployment, has_namespace, layout, values } = loaded;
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
        let invocation = command::template(release, &options.helm, true, base.is_some());
        // Helm is ended as soon as it has rendered.
        let from_helm = programs.start(workdir, &invocation, Some(&self.access))?.rendered().await?;
        redactor.learn_objects(&from_helm);
        let mut objects = renderer.finish(&layout, from_helm).await?;
        objects.iter_mut().filter(|object| post_render::is_hook(object)).for_each(deploy::generate_name);
        history::check_size(&layout.chart, &values, &objects)?;

        let before = if let Some(base) = base { base.objects().await? } else { Vec::new() };
        redactor.learn_objects(&before);
        redactor.learn_objects(&objects);
        let mut transition = Transition::new(
            cluster,
            release,
            if base.is_some() { "upgrade" } else { "install" },
            (before, history.is_sound()),
            objects,
        )
        .await;
        let mut crds =
            crds::needed_first(cluster, release, &transition.objects, |crd| transition.has_changed(crd), true).await?;
        crds.extend(
            crds::of_chart(cluster, &layout.chart, &transition.objects, self.upgrade_crds || base.is_none()).await?,
        );
        let scope = Scope {
            warrant: &Warrant::for_rehearsal(release, options.helm.force),
            method: Method::choose(&options.helm, deployment.spec.is_forced(), history.is_server_side()),
            crds: &crds,
            adopts: None,
            trusts_hooks: true,
            lacks_namespace: !has_namespace,
            is_brief: false,
        };
        let mut refusal = transition.check(scope).await.err();
        if refusal.is_none() && base.is_none() && !options.helm.take_ownership {
            let foreign = handover::first_foreign(cluster, release, &transition.objects).await;
            refusal = foreign.map_err(DeployError::during("look for the bundle's objects"))?.map(|key| {
                DeployError::Unmet(format!(
                    "{key} exists and is not the release's own; helm.takeOwnership would adopt it"
                ))
            });
        }
        Ok(Rehearsed { objects: transition.objects, refusal })
    }
}
