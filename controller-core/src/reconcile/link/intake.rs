//! Takes in the manager's BundleDeployments.

use std::sync::Arc;

use super::state::Contact;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::object::Object;
use crate::api::rollout::Rollout;
use crate::deployer::inputs;
use crate::lifecycle::event::{Event, Manager};
use crate::reconcile::agent::Agent;
use crate::upstream::feed::News;
use crate::upstream::manager::{self, Upstream};

pub async fn follow(agent: Arc<Agent>, upstream: Upstream) {
    *agent.link.upstream.lock() = Some(upstream.clone());
    let handle = |news: News<'_>| match news {
        News::Listing => agent.tell(Event::Listing),
        News::Seen(object) => {
            let name = object.name().to_owned();
            match manager::decode(object) {
                Ok(deployment) => {
                    let spec = Box::new(desired(&deployment, &upstream, &agent.settings.rules.rollout));
                    agent.tell(Event::Seen { deployment: Arc::new(deployment), spec });
                }
                Err(error) => {
                    tracing::error!(bundle = name, %error, "cannot read the BundleDeployment; it is left as it is");
                }
            }
        }
        News::Deleted(name) => agent.tell(Event::Deleted(name.into())),
        News::Listed(names) => {
            if agent.set_contact(Contact::Connected) != Contact::Connected {
                let (server, cluster_namespace) = (upstream.server(), &upstream.namespace);
                tracing::info!(server, cluster_namespace, bundles = names.len(), "connected to the manager");
            }
            let manager =
                Manager { cluster_namespace: upstream.namespace.clone(), agent_bundle: upstream.agent_bundle() };
            agent.tell(Event::Listed { manager, names: names.iter().map(|name| name.as_str().into()).collect() });
        }
        News::Failed(error) => {
            let contact = if matches!(error.code(), 401 | 403) { Contact::Refused } else { Contact::Lost };
            if agent.set_contact(contact) != contact {
                tracing::warn!(server = upstream.server(), %error, advice = manager::advice(error), "no contact with the manager; nothing will be removed");
            }
        }
    };
    upstream.follow(handle).await;
}

pub fn desired(deployment: &BundleDeployment, upstream: &Upstream, defaults: &Rollout) -> DriftMonitorSpec {
    let is_own = upstream.agent_bundle().as_deref() == Some(deployment.name());
    desired_in(deployment, &upstream.namespace, is_own, defaults)
}

/// The same with no manager at hand.
pub fn desired_in(
    deployment: &BundleDeployment,
    cluster_namespace: &str,
    agent_bundle: bool,
    defaults: &Rollout,
) -> DriftMonitorSpec {
    let (spec, options) = (&deployment.spec, &deployment.spec.options);
    let secrets = inputs::value_sources(options).into_iter().filter(inputs::ValueSource::is_secret);
    DriftMonitorSpec {
        deployment_id: spec.deployment_id.clone(),
        commit: deployment.commit().into(),
        release: deployment.release(),
        cluster_namespace: cluster_namespace.into(),
        correct_drift: spec.correct_drift.clone(),
        compare_patches: options.diff.compare_patches.clone(),
        ignore: options.ignore.clone(),
        service_account: options.service_account.clone(),
        paused: spec.is_halted(),
        keep_resources: options.keep_resources,
        delete_namespace: options.delete_namespace && !options.namespace.is_empty(),
        agent_bundle,
        secret_values: secrets.map(|source| source.at).collect(),
        secret_inputs: !spec.values_hash.is_empty(),
        rollout: defaults.for_bundle(&options.helm, deployment.metadata.labels.as_ref()),
        ..DriftMonitorSpec::default()
    }
}
