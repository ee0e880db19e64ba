//! One install or upgrade. The caller holds the release's lock, and has unlocked a stuck revision.

use serde_json::{Map, Value};

use super::claims::{Claim, Claims};
use super::error::DeployError;
use super::handover::{self, Staying};
use super::render::Renderer;
use super::{correct, crds, namespace};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::revision::{Origin, Phase};
use crate::bundle::redact::Redactor;
use crate::bundle::{Layout, post_render};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::detect::standing::has_run;
use crate::helm::command::{self, Invocation};
use crate::helm::programs::Place;
use crate::helm::record::Record;
use crate::plan::desired;

pub struct Deploy<'a> {
    /// Acts as the bundle's service account.
    pub cluster: &'a Downstream,
    pub renderer: Renderer<'a>,
    pub deployment: &'a BundleDeployment,
    pub release: &'a ReleaseKey,
    pub history: &'a History,
    pub origin: Origin,
    /// Releases that this bundle had under another name or namespace.
    pub former: &'a [ReleaseKey],
    pub claims: &'a Claims,
    pub upgrade_crds: bool,
    /// Stop before writing anything if the chart renders as it did before.
    pub only_if_changed: bool,
}

#[derive(Debug, PartialEq)]
pub enum Deployed {
    Installed,
    Upgraded,
    Unchanged,
}

pub fn next_revision(history: &History) -> u32 {
    history.0.last().map_or(1, |newest| newest.revision.number.saturating_add(1))
}

impl Deploy<'_> {
    /// `redactor` learns the rendered Secrets, which Helm's errors may quote.
    pub async fn run(
        &self,
        layout: Layout,
        values: &Map<String, Value>,
        place: &mut Place,
        redactor: &mut Redactor,
    ) -> Result<Deployed, DeployError> {
        let base = self.base();
        let (usual, adopting) =
            (self.invocation(!self.former.is_empty() || !self.history.0.is_empty()), self.invocation(true));
        self.renderer.stage(&layout, &self.origin.annotations(), values)?;
        namespace::prepare(self.cluster, self.deployment).await?;
        if base.is_some() && self.upgrade_crds {
            crds::upgrade(self.cluster, &layout.chart).await?;
        }

        let (access, programs) = (self.cluster.helm_access(), self.renderer.programs);
        let mut run = programs.start(self.renderer.workdir, &usual, Some(&access))?;
        let mut objects = self.renderer.finish(&layout, run.rendered().await?).await?;
        redactor.learn_objects(&objects);
        if self.only_if_changed && self.renders_as_before(&objects).await? {
            return Ok(Deployed::Unchanged);
        }
        let before = if let Some(base) = base { base.objects().await? } else { Vec::new() };
        let _claim = self.claims.hold(Claim::new(self.cluster, self.release, &before, &objects).await, place).await;
        // Objects that a removal has kept or handed over must outlive a failure of this install.
        let adopts_after_all = usual != adopting
            && (handover::finds_own(self.cluster, self.release, &objects).await)
                .map_err(DeployError::during("look for the bundle's objects"))?;
        let invocation = if adopts_after_all { &adopting } else { &usual };
        if self.prepare(invocation, before, &objects).await? || adopts_after_all {
            // Helm has read its flags, its records and the cluster's kinds by now, so it must start over.
            drop(run);
            run = programs.start(self.renderer.workdir, invocation, Some(&access))?;
            objects = self.renderer.finish(&layout, run.rendered().await?).await?;
            redactor.learn_objects(&objects);
        }
        drop(layout);
        let staying = Staying::new(&objects, self.release);
        let applied = run.apply(objects, place).await;
        if let Err(error) = self.tidy(&staying, applied.is_ok()).await {
            tracing::warn!(release = %self.release, %error, "cannot tidy up after failed revisions");
        }
        applied?;
        Ok(if base.is_some() { Deployed::Upgraded } else { Deployed::Installed })
    }

    fn invocation(&self, adopts: bool) -> Invocation {
        let spec = &self.deployment.spec;
        command::Deploy {
            release: self.release,
            options: &spec.options.helm,
            force: spec.options.helm.force || spec.correct_drift.force || spec.options.correct_drift.force,
            upgrades: self.base().and(self.history.0.last()).map(|newest| &newest.revision),
            adopts,
        }
        .invocation()
    }

    /// The revision that Helm upgrades from; `None` for a release that never ran, or was uninstalled.
    fn base(&self) -> Option<&Record> {
        let newest = self.history.0.last()?;
        let since_uninstall =
            || self.history.0.iter().rev().take_while(|record| record.revision.phase != Phase::Uninstalled);
        let deployed = since_uninstall().find(|record| record.revision.phase == Phase::Deployed);
        deployed.or_else(|| since_uninstall().any(|record| has_run(&record.revision)).then_some(newest))
    }

    /// Returns whether something has changed that a running Helm has read already.
    async fn prepare(
        &self,
        invocation: &Invocation,
        before: Vec<Value>,
        objects: &[Value],
    ) -> Result<bool, DeployError> {
        let (base, staying) = (self.base(), &Staying::new(objects, self.release));
        let adopts_all = base.is_some() || self.deployment.spec.options.helm.take_ownership;
        if !adopts_all {
            let adopted = handover::adopt(self.cluster, self.release, self.former, objects).await;
            adopted.map_err(DeployError::during("take over the bundle's own objects"))?;
        }
        let rewritten = match base {
            Some(base) => {
                handover::prepare_upgrade(self.cluster, self.release, base, before, staying, invocation.server_side)
                    .await?
            }
            None => false,
        };
        Ok(crds::install_needed(self.cluster, self.release, objects, adopts_all).await? || rewritten)
    }

    async fn renders_as_before(&self, objects: &[Value]) -> Result<bool, DeployError> {
        let Some(base) = self.base() else { return Ok(false) };
        let canonical = |objects: &mut dyn Iterator<Item = Value>| {
            let mut objects: Vec<Value> = objects.map(|object| desired::as_applied(object, self.release)).collect();
            objects.iter_mut().for_each(post_render::drop_agent_mark);
            objects.sort_by_cached_key(ObjectKey::of);
            objects
        };
        let mut now =
            objects.iter().filter(|object| !post_render::is_hook(object)).cloned().map(post_render::as_stored);
        Ok(canonical(&mut now) == canonical(&mut base.objects().await?.into_iter()))
    }

    /// Helm forgets what a failed revision created, and an install keeps no limit on history.
    async fn tidy(&self, staying: &Staying, succeeded: bool) -> Result<(), DeployError> {
        let failed: Vec<&Record> =
            self.history.0.iter().rev().take_while(|record| record.revision.phase == Phase::Failed).collect();
        for record in failed.iter().filter(|record| succeeded && record.revision.is_original()) {
            let found = handover::look_up(self.cluster, self.release, record.objects().await?).await;
            for each in found.map_err(DeployError::during("read the objects of a failed revision"))? {
                let goes = !staying.has(&each.key)
                    && each.is_deletable_by(self.release)
                    && !desired::is_irreplaceable(&each.key);
                if let Some(live) = each.live.as_ref().filter(|_| goes) {
                    let pruned = correct::prune(self.cluster, &each.key, live, false).await;
                    pruned.map_err(DeployError::during(format!("delete {}", each.key)))?;
                    tracing::info!(release = %self.release, object = %each.key, "deleted what a failed revision had left");
                }
            }
        }
        if self.base().is_none() {
            for record in failed.iter().skip(command::max_history(&self.deployment.spec.options.helm) - 1) {
                self.cluster.delete_record(record).await?;
            }
        }
        Ok(())
    }
}
