//! The part of a pass that changes the release: fetch, take a place and the lock, look again, run Helm.

use std::time::Duration;

use serde_json::{Map, Value};

use super::BundleDeploymentReconciler;
use super::outcome::Ending;
use crate::api::keys::ReleaseKey;
use crate::api::names;
use crate::api::revision::{Origin, Stamp};
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::compute;
use crate::deployer::decide::Action;
use crate::deployer::deploy::{Deploy, next_revision};
use crate::deployer::error::DeployError;
use crate::deployer::inputs::Inputs;
use crate::deployer::render::Renderer;
use crate::detect::finding::Remediation;
use crate::detect::standing::State;
use crate::helm::programs::Place;
use crate::helm::workdir::Workdir;
use crate::monitor::state::Outcome;
use crate::reconcile::jobs;
use crate::reconcile::journal::Reason;
use crate::upstream::sources::{self, Source};

/// What has been fetched for a deploy.
struct Fetched {
    workdir: Workdir,
    source: Source,
    values: Map<String, Value>,
    inputs_hash: String,
}

impl BundleDeploymentReconciler {
    pub(super) async fn deploy(&mut self, inputs: &Inputs) -> Result<Ending, DeployError> {
        let (agent, release) = (self.agent.clone(), self.deployment.release());
        let cluster = self.account().await?;
        let fetched = self.fetch(inputs).await?;

        // The place comes first, so that the release's drift is still corrected while it waits for one.
        let mut place = agent.programs.place().await;
        let lock = agent.bundles.lock_of(&release);
        let Ok(_lock) = tokio::time::timeout(Duration::from_secs(1), lock.lock()).await else {
            return Ok(Ending::NotYet(Duration::from_secs(1)));
        };
        let _work = agent.helm_work.read().await;
        if self.bundle.state().deployment.as_ref().is_none_or(|latest| latest.spec != self.deployment.spec) {
            return Ok(Ending::NotYet(Duration::ZERO));
        }
        let result = self.deploy_locked(&cluster, &release, fetched, &mut place).await;
        self.bundle.state().is_release_stale = true;
        result
    }

    async fn fetch(&mut self, inputs: &Inputs) -> Result<Fetched, DeployError> {
        let values = self.upstream.values(&self.deployment).await?;
        if !self.deployment.spec.values_hash.is_empty() {
            values.values().for_each(|value| self.redactor.learn_values(value));
        }
        let workdir = self.agent.programs.workdir()?;
        let _downloading = self.agent.downloading.clone();
        let source = self.upstream.source(&self.deployment, workdir.path()).await;
        if sources::is_downloaded(&self.deployment) {
            jobs::note_source(&self.agent, &self.bundle, source.as_ref().err());
        }
        Ok(Fetched { source: source?, workdir, values: inputs.merged_over(values), inputs_hash: inputs.hash.clone() })
    }

    async fn deploy_locked(
        &mut self,
        cluster: &Downstream,
        release: &ReleaseKey,
        fetched: Fetched,
        place: &mut Place,
    ) -> Result<Ending, DeployError> {
        // What was decided so far came from a cache; this is the truth.
        let mut history = self.agent.cluster.history(release).await?;
        if let Some(stuck) = history.0.last().filter(|_| self.decide(&history.revisions()) == Action::Unlock) {
            cluster.write_record(&stuck.as_failed()?).await?;
            let message = format!("marked the unfinished revision {} as failed", stuck.revision.number);
            self.agent.journal.record(&mut self.bundle.state(), Reason::Recovered, &message, stuck.revision.number);
            history = self.agent.cluster.history(release).await?;
        }
        match self.decide(&history.revisions()) {
            Action::Deploy => {}
            Action::Stand(reason) => return Ok(Ending::Waiting(reason)),
            Action::Nothing | Action::Unlock => return Ok(Ending::AsItIs),
        }
        let (former, only_if_changed) = {
            let mut state = self.bundle.state();
            if matches!(state.outcome, Outcome::Waiting(_)) {
                state.outcome = Outcome::Open;
            }
            let is_current =
                state.standing_of(&history.revisions(), k8s_openapi::jiff::Timestamp::now()).state == State::Current;
            (
                state.leftovers.keys().cloned().collect::<Vec<_>>(),
                is_current && state.requested == Some(Remediation::Rerender),
            )
        };
        let Fetched { workdir, source, values, inputs_hash } = fetched;
        let deployment = self.deployment.clone();
        let layout = compute::heavy(usize::MAX, move || source.unpack(&deployment)).await?;
        let (settings, options) = (&self.agent.settings, &self.deployment.spec.options);
        let set_id = &names::set_id(&self.bundle.name, &settings.scope);
        let origin = self.origin(&history, inputs_hash);
        let kube_version = origin.stamp.as_ref().map(|stamp| stamp.kube_version.clone()).unwrap_or_default();
        let deploy = Deploy {
            cluster,
            renderer: Renderer {
                programs: &self.agent.programs,
                workdir: &workdir,
                options,
                set_id,
                agent_namespace: &settings.namespace,
                cluster: Some(cluster),
            },
            deployment: &self.deployment,
            release,
            history: &history,
            origin,
            former: &former,
            claims: &self.agent.claims,
            upgrade_crds: settings.upgrade_crds,
            only_if_changed,
        };
        let how = deploy.run(layout, &values, place, &mut self.redactor).await?;
        Ok(Ending::Deployed { how, revision: next_revision(&history), kube_version })
    }

    fn origin(&self, history: &History, inputs: String) -> Origin {
        let wish = self.bundle.state().wish.clone();
        Origin {
            bundle: self.bundle.name.to_string(),
            agent_namespace: self.agent.settings.namespace.clone(),
            service_account: wish.service_account,
            keep_resources: wish.keep_resources,
            commit: wish.commit,
            stamp: Some(Stamp {
                revision: next_revision(history),
                deployment_id: self.deployment.spec.deployment_id.clone(),
                inputs,
                cluster_namespace: wish.cluster_namespace,
                kube_version: self.agent.versions.lock().server.clone(),
                agent_bundle: wish.agent_bundle,
            }),
        }
    }
}
