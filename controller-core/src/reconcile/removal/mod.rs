//! Removes the releases that a bundle no longer wants: on proof, past the brakes, and under the release's lock.

mod release;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::release::Removal;
use super::agent::Agent;
use super::journal::Reason;
use super::queue::Next;
use super::registry::Bundle;
use crate::api::drift_monitor::HeldRemoval;
use crate::api::keys::ReleaseKey;
use crate::cleanup::brakes::{NO_SUCCESSOR, Recent};
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::monitor::state::BundleState;
use crate::upstream::manager::Answer;

/// The wait between a bundle's disappearance and the request for proof. A rename, or a bundle that is made anew,
/// arrives as a deletion followed by a creation.
pub const SETTLE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Removals {
    /// Since when each bundle has not been listed.
    unlisted: Mutex<HashMap<Arc<str>, Instant>>,
    recent: Mutex<Recent>,
}

impl Removals {
    pub fn suspect(&self, bundle: &Arc<str>) {
        self.unlisted.lock().entry(bundle.clone()).or_insert_with(Instant::now);
    }

    pub fn acquit(&self, bundle: &str) {
        self.unlisted.lock().remove(bundle);
    }

    fn time_to_settle(&self, bundle: &str) -> Option<Duration> {
        self.unlisted.lock().get(bundle).and_then(|since| SETTLE.checked_sub(since.elapsed()))
    }
}

/// Whether some former release of the bundle waits for nothing but its successor.
pub fn awaits_successor(state: &BundleState) -> bool {
    let is_held_otherwise = |release: &ReleaseKey| {
        state.report.held_removals.iter().any(|held| held.release == *release && held.reason != NO_SUCCESSOR)
    };
    !state.leftovers.keys().all(is_held_otherwise)
}

pub async fn reconcile(agent: Arc<Agent>, name: Arc<str>) -> Next {
    // A link that returns queues every bundle that it does not list.
    let Some((upstream, bundle)) = agent.link.upstream().zip(agent.bundles.get(&name)) else { return Next::Done };
    if let Some(wait) = agent.removals.time_to_settle(&name) {
        return Next::After(wait);
    }
    // A bundle that is not read yet may claim the release, or share its objects.
    let is_unread = |other: &Arc<Bundle>| {
        let state = other.state();
        state.deployment.is_some() && state.is_wanted() && state.release.is_none() && state.error.is_none()
    };
    if !upstream.catch_up().await || agent.bundles.all().iter().any(is_unread) {
        return Next::After(Duration::from_millis(200));
    }
    if bundle.state().deployment.is_none() {
        match upstream.ask_for(&name).await {
            Ok(Answer::ProvenGone) => mark_gone(&agent, &bundle),
            // The watch is about to say so too.
            Ok(Answer::Present(_)) => return Next::Backoff,
            Err(error) => {
                tracing::warn!(bundle = &*name, %error, "no proof that the bundle is gone, so nothing is removed");
                return Next::Backoff;
            }
        }
    }
    let leftovers = bundle.state().leftovers.clone();
    let mut holds = Vec::new();
    for (release, wish) in leftovers {
        let removal =
            Removal { agent: &agent, bundle: &bundle, upstream: &upstream, release: &release, wish: wish.as_ref() };
        match removal.run().await {
            Some(hold) => holds.push(hold),
            None => drop(bundle.state().leftovers.remove(&release)),
        }
    }
    let next = keep_holds(&agent, &bundle, holds);
    match forget_if_done(&agent, &bundle).await {
        Ok(()) => next,
        Err(error) => {
            tracing::warn!(bundle = &*name, %error, "cannot delete the DriftMonitor");
            Next::Backoff
        }
    }
}

fn mark_gone(agent: &Agent, bundle: &Bundle) {
    let mut state = bundle.state();
    if state.deployment.is_some() || std::mem::replace(&mut state.is_gone, true) {
        return;
    }
    let wish = state.wish.clone();
    // What was held before a restart is known only from the DriftMonitor, until the collector has looked.
    for release in state.report.held_removals.iter().map(|held| held.release.clone()).collect::<Vec<_>>() {
        state.leftovers.entry(release).or_default();
    }
    if !wish.deployment_id.is_empty() {
        state.leftovers.insert(wish.release.clone(), Some(wish));
    }
    (state.release, state.baseline, state.inventory, state.findings) = Default::default();
    agent.objects.untrack(&bundle.name);
    agent.sources.track(&bundle.name, Vec::new());
}

fn keep_holds(agent: &Agent, bundle: &Bundle, holds: Vec<HeldRemoval>) -> Next {
    let mut state = bundle.state();
    for hold in holds.iter().filter(|hold| hold.reason != "Failed") {
        if !state.report.held_removals.iter().any(|old| (&old.release, &old.reason) == (&hold.release, &hold.reason)) {
            agent.journal.note(
                &bundle.name,
                Reason::RemovalHeld,
                &format!("release {}: {}", hold.release, hold.message),
            );
        }
    }
    // Times are stored in whole seconds.
    let wait = |until: Timestamp| {
        Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default() + Duration::from_secs(1)
    };
    let next = match holds.iter().filter_map(|hold| hold.until.parse().ok()).min() {
        _ if holds.iter().any(|hold| hold.reason == "Failed") => Next::Backoff,
        Some(until) => Next::After(wait(until).min(Duration::from_hours(24))),
        None => Next::Done,
    };
    state.report.held_removals = holds;
    agent.queues.monitor.add(&bundle.name);
    next
}

async fn forget_if_done(agent: &Agent, bundle: &Bundle) -> Result<(), ApiError> {
    let is_done = {
        let state = bundle.state();
        state.is_gone && state.leftovers.is_empty()
    };
    if !is_done {
        return Ok(());
    }
    let url = Kind::drift_monitors().one(&agent.settings.namespace, &bundle.name);
    if let Some(monitor) = agent.cluster.find_metadata(&url).await? {
        agent.cluster.delete(&url, &monitor, "Background", false).await?;
    }
    if agent.bundles.remove_if_gone(bundle) {
        agent.removals.acquit(&bundle.name);
    }
    Ok(())
}
