//! `BundleDeploymentReconciler`: resolve the inputs, see where the release stands, decide, and deploy at most once.

mod helm_step;
mod outcome;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use self::outcome::Ending;
use super::agent::Agent;
use super::queue::Next;
use super::registry::Bundle;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::INSTALLED;
use crate::api::drift_monitor::Rejected;
use crate::api::names;
use crate::api::revision::Revision;
use crate::bundle::redact::Redactor;
use crate::cluster::downstream::Downstream;
use crate::deployer::decide::{Action, Circumstances, decide};
use crate::deployer::dependencies;
use crate::deployer::error::DeployError;
use crate::deployer::inputs::Inputs;
use crate::detect::finding::Remediation;
use crate::detect::kube_version;
use crate::detect::standing::State;
use crate::monitor::state::Outcome;
use crate::upstream::manager::Upstream;

pub struct BundleDeploymentReconciler {
    agent: Arc<Agent>,
    bundle: Arc<Bundle>,
    upstream: Upstream,
    deployment: Arc<BundleDeployment>,
    /// Names what is being tried, without telling any value. Empty until the inputs are resolved.
    attempt: String,
    /// Knows every Secret value that an error could quote.
    redactor: Redactor,
}

impl BundleDeploymentReconciler {
    pub async fn reconcile(agent: Arc<Agent>, name: Arc<str>) -> Next {
        let Some(bundle) = agent.bundles.get(&name) else { return Next::Done };
        // The drift reconciler reads the release and a returning link queues every bundle, so neither wait is lost.
        let deployment = {
            let state = bundle.state();
            state.deployment.clone().filter(|_| state.release.is_some() && !state.is_release_stale && state.is_wanted())
        };
        let Some((deployment, upstream)) = deployment.zip(agent.link.upstream()) else { return Next::Done };
        let redactor = bundle.state().redactor();
        let mut this = Self { agent, bundle, upstream, deployment, attempt: String::new(), redactor };
        let result = this.run().await;
        this.conclude(result)
    }

    async fn run(&mut self) -> Result<Ending, DeployError> {
        if self.deployment.spec.is_halted() {
            return Ok(Ending::Halted);
        }
        self.check_names()?;
        // Nothing is copied for a bundle that may not be deployed yet.
        if self.needs_other_deployment()
            && let Some(waiting) = self.wait_for_dependencies()
        {
            return Ok(waiting);
        }
        let inputs = self.resolve_inputs().await?;
        let revisions = self.bundle.state().revisions().to_vec();
        match self.decide(&revisions) {
            Action::Nothing => return Ok(Ending::AsItIs),
            Action::Stand(reason) => return Ok(Ending::Waiting(reason)),
            Action::Unlock | Action::Deploy => {}
        }
        if let Some(waiting) = self.wait_for_dependencies().or_else(|| self.wait_for_backoff()) {
            return Ok(waiting);
        }
        self.deploy(&inputs).await
    }

    fn check_names(&self) -> Result<(), DeployError> {
        let release = self.deployment.release();
        if !names::is_dns_label(&release.namespace) {
            return Err(DeployError::BadOption(format!("{:?} is not a valid name for a namespace", release.namespace)));
        }
        if !names::is_release_name(&release.name) {
            return Err(DeployError::BadOption(format!("{:?} is not a valid name for a release", release.name)));
        }
        Ok(())
    }

    fn needs_other_deployment(&self) -> bool {
        let state = self.bundle.state();
        let is_rejected = matches!(state.outcome, Outcome::Rejected(_))
            || state.report.rejected.as_ref().is_some_and(|each| each.attempt.starts_with(&state.wish.deployment_id));
        !is_rejected && state.standing(Timestamp::now()).deployment_id.as_ref() != Some(&state.wish.deployment_id)
    }

    fn wait_for_dependencies(&self) -> Option<Ending> {
        if self.deployment.spec.depends_on.is_empty() {
            return None;
        }
        // First, or a dependency that gets ready this moment would wake nobody.
        self.agent.bundles.dependants.lock().insert(self.bundle.name.clone());
        let obstacle = dependencies::obstacle(&self.deployment, &self.agent.bundles.deployments());
        if obstacle.is_none() {
            self.agent.bundles.dependants.lock().remove(&self.bundle.name);
        }
        obstacle.map(Ending::Waiting)
    }

    /// A failed deploy writes a record, which is an event, so without this it would retry itself at once.
    fn wait_for_backoff(&self) -> Option<Ending> {
        let state = self.bundle.state();
        let backoff = state.backoff.as_ref().filter(|backoff| backoff.attempt == self.attempt)?;
        Some(backoff.until.saturating_duration_since(Instant::now()))
            .filter(|left| *left > Duration::ZERO)
            .map(Ending::NotYet)
    }

    /// The cluster as the bundle's service account, which must exist.
    async fn account(&self) -> Result<Downstream, DeployError> {
        let (cluster, named) = (&self.agent.cluster, &self.deployment.spec.options.service_account);
        let failed = || DeployError::during("look up the service account");
        if !named.is_empty() && !cluster.has_account(named).await.map_err(failed())? {
            return Err(DeployError::Unmet(format!(
                "the service account {}/{named} is not found",
                cluster.agent_namespace()
            )));
        }
        cluster.for_bundle(named).await.map_err(failed())
    }

    async fn resolve_inputs(&mut self) -> Result<Inputs, DeployError> {
        let spec = &self.deployment.spec;
        let cluster =
            if Inputs::are_named_in(&spec.options) { self.account().await? } else { self.agent.cluster.clone() };
        let inputs = Inputs::resolve(&cluster, &self.upstream, &self.deployment).await?;
        self.redactor.extend(&inputs.redactor);
        // A bundle that an older Kubernetes refused deserves another try on a newer one.
        let minor = kube_version::parse(&self.agent.versions.lock().server).map_or(0, |[_, minor, _]| minor);
        let beyond_id = json!([minor, inputs.versions, spec.correct_drift.force, spec.helm_chart_options]);
        self.attempt = format!("{} {:.12}", spec.deployment_id, names::sha256_hex(beyond_id.to_string()));
        let values_outdated = self.has_outdated_values(&inputs).await?;

        let mut state = self.bundle.state();
        if state.wish.deployment_id != spec.deployment_id {
            return Ok(inputs);
        }
        let before = state.inputs.replace(inputs.hash.clone());
        if before.as_ref().is_some_and(|before| *before != inputs.hash)
            && state.baseline.as_ref().is_some_and(|each| each.stamp().is_none())
        {
            // An inherited release has no stamp to tell this from.
            state.requested = Some(Remediation::Redeploy);
        }
        if before.is_none() && !state.is_remembered && state.report.rejected.is_none() {
            state.report.rejected = self.failure_on_record();
        }
        state.report.rejected.take_if(|rejected| rejected.attempt != self.attempt);
        if before.as_ref() != Some(&inputs.hash) && Inputs::are_named_in(&spec.options) {
            (state.input_secrets, state.values_outdated) = (inputs.redactor.clone(), values_outdated);
            self.agent.queues.drift.add(&self.bundle.name);
        }
        Ok(inputs)
    }

    /// A failure that Fleet's agent had stopped retrying, or ours if the DriftMonitor was lost.
    fn failure_on_record(&self) -> Option<Rejected> {
        let status = self
            .deployment
            .status
            .as_ref()
            .filter(|status| status.applied_deployment_id == self.deployment.spec.deployment_id)?;
        let message = status.failure(INSTALLED).filter(|_| status.release.is_empty())?;
        Some(Rejected { attempt: self.attempt.clone(), message: message.trim_start_matches("not installed: ").into() })
    }

    /// Whether the sources of an inherited release had changed before we first read them.
    async fn has_outdated_values(&self, inputs: &Inputs) -> Result<bool, DeployError> {
        let inherited = {
            let state = self.bundle.state();
            let is_first_look = state.inputs.is_none() && state.standing(Timestamp::now()).state == State::Current;
            state
                .baseline
                .as_ref()
                .filter(|revision| is_first_look && revision.stamp().is_none())
                .map(|revision| revision.number)
        };
        let Some(number) = inherited.filter(|_| !self.deployment.spec.options.helm.values_from.is_empty()) else {
            return Ok(false);
        };
        let history = self.agent.cluster.history_of(&self.deployment.release(), &[number]).await?;
        let wanted = inputs.merged_over(self.upstream.values(&self.deployment).await?);
        Ok(history
            .get(number)
            .map(crate::helm::record::Record::values)
            .transpose()?
            .is_some_and(|deployed| deployed != wanted))
    }

    fn decide(&self, revisions: &[Revision]) -> Action {
        let (state, mut given) = {
            let state = self.bundle.state();
            let given = Circumstances {
                requested: state.requested.is_some(),
                rejected: state.report.rejected.is_some(),
                ..Circumstances::default()
            };
            (state.standing_of(revisions, Timestamp::now()).state, given)
        };
        given.take_ownership = self.deployment.spec.options.helm.take_ownership && !self.has_been_applied();
        if let State::Claimed { by, .. } = &state {
            given.contested =
                self.agent.bundles.claimants(&self.deployment.release()).iter().any(|other| *other.name == **by);
        }
        decide(&state, given)
    }

    /// Two agents that both take ownership would otherwise take turns for ever.
    fn has_been_applied(&self) -> bool {
        self.bundle
            .state()
            .known()
            .is_some_and(|known| known.seen_here && known.deployment_id == self.deployment.spec.deployment_id)
    }
}
