//! Takes in the manager's BundleDeployments.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::Contact;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::object::Object;
use crate::cluster::error::ApiError;
use crate::deployer::inputs;
use crate::monitor::state::Outcome;
use crate::reconcile::agent::Agent;
use crate::reconcile::registry::Bundle;
use crate::reconcile::removal;
use crate::upstream::feed::News;
use crate::upstream::manager::{self, Upstream};

pub async fn follow(agent: Arc<Agent>, upstream: Upstream) {
    *agent.link.upstream.lock() = Some(upstream.clone());
    let handle = |news: News<'_>| match news {
        News::Seen(object) => {
            let name = object.name().to_owned();
            match manager::decode(object) {
                Ok(deployment) => accept(&agent, &upstream, deployment),
                Err(error) => {
                    tracing::error!(bundle = name, %error, "cannot read the BundleDeployment; it is left as it is");
                }
            }
        }
        News::Deleted(name) => agent.bundles.get(name).into_iter().for_each(|bundle| withdraw(&agent, &bundle)),
        News::Listed(names) => connected(&agent, &upstream, names),
        News::Failed(error) => lost(&agent, &upstream, error),
    };
    upstream.follow(handle).await;
}

fn connected(agent: &Agent, upstream: &Upstream, listed: &HashSet<String>) {
    let is_news = agent.link.set(Contact::Connected) != Contact::Connected;
    if is_news {
        tracing::info!(
            server = upstream.server(),
            cluster_namespace = upstream.namespace,
            bundles = listed.len(),
            "connected to the manager"
        );
    }
    for bundle in agent.bundles.all() {
        if !listed.contains(&*bundle.name) {
            withdraw(agent, &bundle);
        } else if is_news {
            agent.retry_deploy(&bundle);
            agent.queues.drift.add(&bundle.name);
            agent.queues.status.add(&bundle.name);
        }
    }
}

fn lost(agent: &Agent, upstream: &Upstream, error: &ApiError) {
    let contact = if matches!(error.code(), 401 | 403) { Contact::Refused } else { Contact::Lost };
    if agent.link.set(contact) != contact {
        tracing::warn!(server = upstream.server(), %error, advice = manager::advice(error), "no contact with the manager; nothing will be removed");
    }
}

/// The manager no longer lists the bundle. That proves nothing yet.
fn withdraw(agent: &Agent, bundle: &Bundle) {
    let release = {
        let mut state = bundle.state();
        state.deployment = None;
        state.wish.release.clone()
    };
    agent.removals.suspect(&bundle.name);
    agent.queues.removal.add_after(&bundle.name, removal::SETTLE);
    agent.bundles.claimants(&release).iter().for_each(|heir| agent.retry_deploy(heir));
    agent.wake_dependants();
}

fn accept(agent: &Agent, upstream: &Upstream, deployment: BundleDeployment) {
    let deployment = Arc::new(deployment);
    let mut bundle = agent.bundle(deployment.name());
    // Its removal may be ending this very moment.
    bundle.state().is_gone = false;
    bundle = agent.bundle(deployment.name());

    let mut state = bundle.state();
    let old = state.deployment.replace(deployment.clone());
    let old_release = state.wish.release.clone();
    let wish = if deployment.spec.is_only_staged() {
        // It may have been made anew for a release that runs, which must not look abandoned.
        DriftMonitorSpec { paused: true, ..state.wish.clone() }
    } else {
        wish(&deployment, upstream)
    };
    if agent.set_wish(&bundle, &mut state, wish) {
        agent.queues.monitor.add_after(&bundle.name, Duration::from_millis(200));
    }
    let is_changed =
        old.as_ref().is_none_or(|old| old.spec != deployment.spec || old.metadata.uid != deployment.metadata.uid);
    if is_changed {
        state.backoff = None;
        if matches!(state.outcome, Outcome::Waiting(_)) && deployment.spec.is_halted() {
            state.outcome = Outcome::Open;
        }
    }
    let needs_cleanup = !state.leftovers.is_empty() || !state.report.held_removals.is_empty();
    drop(state);

    if is_changed {
        agent.removals.acquit(&bundle.name);
        agent.sources.track(&bundle.name, inputs::value_sources(&deployment.spec.options));
        agent.queues.drift.add(&bundle.name);
        agent.queues.deploy.add(&bundle.name);
        if needs_cleanup {
            agent.queues.removal.add(&bundle.name);
        }
        if old_release != deployment.release() {
            agent.bundles.claimants(&old_release).iter().for_each(|heir| agent.retry_deploy(heir));
        }
    }
    if is_changed
        || old.is_some_and(|old| old.state() != deployment.state() || old.metadata.labels != deployment.metadata.labels)
    {
        agent.wake_dependants();
    }
    agent.queues.status.add_after(&bundle.name, Duration::from_millis(100));
}

fn wish(deployment: &BundleDeployment, upstream: &Upstream) -> DriftMonitorSpec {
    let (spec, options) = (&deployment.spec, &deployment.spec.options);
    let secrets = inputs::value_sources(options).into_iter().filter(inputs::ValueSource::is_secret);
    DriftMonitorSpec {
        deployment_id: spec.deployment_id.clone(),
        commit: deployment.commit().into(),
        release: deployment.release(),
        cluster_namespace: upstream.namespace.clone(),
        correct_drift: spec.correct_drift.clone(),
        compare_patches: options.diff.compare_patches.clone(),
        ignore: options.ignore.clone(),
        service_account: options.service_account.clone(),
        paused: spec.is_halted(),
        keep_resources: options.keep_resources,
        delete_namespace: options.delete_namespace && !options.namespace.is_empty(),
        agent_bundle: upstream.is_agent_bundle(deployment.name()),
        secret_values: secrets.map(|source| source.at).collect(),
        ..DriftMonitorSpec::default()
    }
}
