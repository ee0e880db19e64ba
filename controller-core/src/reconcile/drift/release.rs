//! Keeps a bundle's view of its release, and the inventory built from it, up to date.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::api::keys::ReleaseKey;
use crate::api::names;
use crate::cluster::releases::{History, StorageError};
use crate::cluster::resource::Kind;
use crate::deployer::inputs::ValueSource;
use crate::detect::standing::{Standing, State};
use crate::monitor::release::{Manifest, ReleaseView};
use crate::monitor::{inventory, report};
use crate::reconcile::agent::Agent;
use crate::reconcile::registry::Bundle;

/// Returns where the release stands, or `None` if the bundle has turned to another release meanwhile.
pub async fn refresh(agent: &Agent, bundle: &Bundle) -> Result<Option<Standing>, StorageError> {
    let release = bundle.state().wish.release.clone();
    let is_resync = bundle.schedule.lock().start_resync(agent.settings.intervals.resync);
    let mut history = read_if_changed(agent, bundle, &release).await?;

    let (standing, baseline, is_same_baseline) = {
        let state = bundle.state();
        let read = history.as_ref().map(History::revisions);
        let revisions = read.as_deref().unwrap_or(state.revisions());
        let standing = state.standing_of(revisions, Timestamp::now());
        let baseline = revisions.iter().find(|revision| Some(revision.number) == standing.baseline).cloned();
        let is_same = match (&baseline, &state.baseline) {
            (Some(new), Some(old)) => (new.number, &new.manifest_hash) == (old.number, &old.manifest_hash),
            // With the records gone, what we remember is all that says which objects are missing.
            (None, Some(_)) => matches!(standing.state, State::Uninstalled | State::Foreign | State::Busy { .. }),
            (new, None) => new.is_none(),
        };
        (standing, baseline, is_same)
    };
    let mut manifest = None;
    if !is_same_baseline || (baseline.is_some() && has_learnt_a_kind(agent, bundle).await) {
        if history.is_none() && baseline.is_some() {
            history = Some(agent.cluster.history(&release).await?);
        }
        manifest = Some(match history.as_ref().zip(baseline.as_ref()) {
            Some((history, baseline)) => Manifest::load(&agent.cluster, &release, history, baseline.number).await?,
            None => Manifest::default(),
        });
        learn_secret_values(agent, bundle).await;
    }
    let inventory = manifest.as_ref().map(inventory::build);
    if inventory.is_some() || is_resync {
        let keys = inventory.as_ref().map_or_else(
            || bundle.state().inventory.keys().cloned().collect(),
            |new| new.keys().map(Arc::clone).collect(),
        );
        agent.objects.track(&bundle.name, keys).await;
    }

    let mut state = bundle.state();
    if state.wish.release != release {
        return Ok(None);
    }
    if let Some((inventory, manifest)) = inventory.zip(manifest) {
        (state.inventory, state.secrets, state.baseline) = (inventory, manifest.redactor, baseline);
        state.unknown_kinds = manifest.unknown_kinds;
    }
    if let Some(history) = history {
        let view = ReleaseView::of(&history);
        // Helm may have written any object, and whether it is trusted may have changed.
        let is_changed = state.release.as_ref().is_none_or(|old| old.versions != view.versions);
        let mut schedule = bundle.schedule.lock();
        schedule.reconsider(is_changed, false);
        schedule.reread_release = false;
        (state.release, state.is_release_stale) = (Some(view), false);
        agent.queues.deploy.add(&bundle.name);
    }
    report::note_release(&mut state, &agent.versions.lock().server, Timestamp::now());
    Ok(Some(standing))
}

async fn has_learnt_a_kind(agent: &Agent, bundle: &Bundle) -> bool {
    let unknown = bundle.state().unknown_kinds.clone();
    for (api_version, kind) in &unknown {
        if agent.cluster.kind(api_version, kind).await.is_ok() {
            return true;
        }
    }
    false
}

async fn read_if_changed(
    agent: &Agent,
    bundle: &Bundle,
    release: &ReleaseKey,
) -> Result<Option<History>, StorageError> {
    if !names::is_dns_label(&release.namespace) || !names::is_release_name(&release.name) {
        return Ok(bundle.state().release.is_none().then(History::default));
    }
    let indexed = agent.records.versions(release);
    let is_unchanged = {
        let state = bundle.state();
        state
            .release
            .as_ref()
            .map(|view| view.versions == indexed && !state.is_release_stale && !bundle.schedule.lock().reread_release)
    };
    Ok(match is_unchanged {
        Some(true) => None,
        Some(false) => Some(agent.cluster.history(release).await?),
        // The deployer reads again before it acts, so a first look may trust the index.
        None => Some(
            agent.cluster.history_of(release, &indexed.iter().map(|(number, _)| *number).collect::<Vec<_>>()).await?,
        ),
    })
}

/// After a restart, drift may be found before the deployer has read `valuesFrom`, or without it ever doing so.
async fn learn_secret_values(agent: &Agent, bundle: &Bundle) {
    let (named, account) = {
        let state = bundle.state();
        (
            if state.inputs.is_none() { state.wish.secret_values.clone() } else { Vec::new() },
            agent.acting_for(&state.wish.service_account),
        )
    };
    for at in named {
        if let Ok((Ok(values), _)) = (ValueSource { kind: Kind::secrets(), at }).read(&account).await {
            bundle.state().input_secrets.learn_values(&values.into());
        }
    }
}
