//! Keeps a bundle's view of its release, and the inventory built from it, up to date.

use std::sync::Arc;

use super::DriftReconciler;
use super::tracker::{Baseline, Memory, Terms};
use crate::api::fingerprint::Fingerprint;
use crate::api::names;
use crate::bundle::redact::{Inputs, Redactor};
use crate::bundle::successor;
use crate::cluster::releases::{History, StorageError};
use crate::cluster::resource::Kind;
use crate::deployer::inputs::ValueSource;
use crate::detect::release_state::State;
use crate::lifecycle::effect::Read;
use crate::monitor::checks::Checks;
use crate::monitor::inventory;
use crate::monitor::release::{Manifest, ReleaseView};
use crate::plan::desired;
use crate::reconcile::agent::Agent;

/// Reads Helm's records if they may have changed, and returns them if so.
pub(super) async fn read(agent: &Agent, memory: &mut Memory, read: Read) -> Result<Option<History>, StorageError> {
    let (release, indexed) = (&memory.release, agent.records.versions(&memory.release));
    let history = match (&memory.view, read) {
        _ if !names::is_dns_label(&release.namespace) || !names::is_release_name(&release.name) => History::default(),
        (_, Read::Skip) => return Ok(None),
        (Some(view), Read::IfChanged) if view.versions == indexed && !memory.schedule.reread_release => {
            return Ok(None);
        }
        // The deployer reads again before it acts, so a first look may trust the index.
        (None, Read::IfChanged) => {
            agent.cluster.history_of(release, &indexed.iter().map(|(number, _)| *number).collect::<Vec<_>>()).await?
        }
        _ => agent.cluster.history(release).await?,
    };
    let view = ReleaseView::of(&history);
    // Helm may have written any object, and whether it is trusted may have changed.
    memory.schedule.reconsider(memory.view.as_ref().is_none_or(|old| old.versions != view.versions), false);
    (memory.view, memory.schedule.reread_release) = (Some(view), false);
    Ok(Some(history))
}

impl DriftReconciler<'_> {
    pub(super) async fn refresh_inventory(
        &mut self,
        history: Option<History>,
        is_resync: bool,
    ) -> Result<(), StorageError> {
        let new = Terms::of(&self.order.wanted.spec);
        let old = std::mem::replace(&mut self.memory.terms, new);
        self.memory.schedule.reconsider(old.of_comparison != new.of_comparison, old.of_correction != new.of_correction);
        self.memory.schedule.reconsider(self.order.is_thorough || self.order.follows_deploy, false);

        let state = &self.order.state;
        let baseline = self.order.observed.revisions.iter().find(|each| Some(each.number) == state.baseline);
        let is_same = match (&baseline, &self.memory.baseline) {
            (Some(new), Some(old)) => Baseline::of(new).identity == old.identity,
            // With the records gone, what we remember is all that says which objects are missing.
            (None, Some(_)) => matches!(state.state, State::Uninstalled | State::Foreign | State::Busy { .. }),
            (new, None) => new.is_none(),
        };
        let is_due = !is_same || (baseline.is_some() && self.has_learnt_a_kind().await);
        let (cluster, release) = (&self.agent.cluster, &self.memory.release);
        let values = Inputs::of(&self.order.wanted.spec);
        let manifests: Vec<_> =
            self.order.observed.revisions.iter().map(|each| (&each.uid, &each.manifest_hash)).collect();
        let has_records = !manifests.is_empty();
        let taught = Fingerprint::of(&(manifests, values as u8));
        let history = match history {
            None if (is_due && baseline.is_some()) || (has_records && taught != self.memory.taught) => {
                cluster.history(release).await?
            }
            history => history.unwrap_or_default(),
        };
        // With the records gone, the objects that they told of may still be there.
        if taught != self.memory.taught && !history.records.is_empty() {
            self.tracker.learn_release(history.secrets(values).await);
            self.learn_secret_values().await;
        }
        self.memory.taught = taught;
        if is_due {
            let manifest = match &baseline {
                Some(baseline) => Manifest::load(cluster, release, &history, baseline.number).await?,
                None => Manifest::default(),
            };
            self.memory.crds = manifest.objects.iter().any(desired::is_create_only).then(|| self.agent.kinds.share());
            (self.memory.inventory, self.memory.baseline) = (inventory::build(&manifest), baseline.map(Baseline::of));
            self.memory.own_deployment =
                manifest.objects.iter().find(|each| successor::is_agent(each)).cloned().map(Box::new);
            (self.memory.checks, self.memory.trial) = (Checks::of(&manifest.objects), None);
            self.memory.schedule.forget_pods();
            self.memory.unknown_kinds = manifest.unknown_kinds;
        }
        if is_due || is_resync {
            self.track().await;
        }
        Ok(())
    }

    pub(super) async fn track(&self) {
        self.agent.objects.track(&self.name, self.memory.inventory.keys().map(Arc::clone).collect()).await;
    }

    async fn has_learnt_a_kind(&self) -> bool {
        for (api_version, kind) in &self.memory.unknown_kinds {
            if self.agent.cluster.kind(api_version, kind).await.is_ok() {
                return true;
            }
        }
        false
    }

    /// After a restart, drift may be found before the deployer has read `valuesFrom`, or without it ever doing so.
    async fn learn_secret_values(&self) {
        let (wanted, mut redactor) = (&self.order.wanted, Redactor::default());
        for at in wanted.spec.secret_values.iter().filter(|_| wanted.inputs.is_none()).cloned() {
            if let Ok((Ok(values), _)) = (ValueSource { kind: Kind::secrets(), at }).read(&self.account).await {
                redactor.learn_values(&values, Inputs::Secret);
            }
        }
        self.tracker.learn_inputs(&redactor);
    }
}
