//! Webhooks, admission policies and aggregated APIs of the release itself, which can refuse the change that mends them.
//!
//! Helm writes and deletes those last. So where one is in the way, the agent does that first.

use serde_json::Value;

use super::deletion::{self, Candidate, Role};
use super::departures::Departures;
use super::facts::{DryRunResult, Facts, Halt, Question};
use super::method::Trial;
use super::steps::Step;
use super::transition::{Action, Declared, Transition};
use super::{Change, exceptions};
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::ledger::{Ledger, ObjectEntry};
use crate::api::marks::ADMISSION_GROUP;
use crate::bundle::merge_keys;
use crate::plan::ownership;

/// Interceptors, each with the step that takes it out of the way.
type Lifts<'a> = Vec<(&'a ObjectKey, Step)>;

pub(super) fn is_interceptor(key: &ObjectKey) -> bool {
    key.group() == ADMISSION_GROUP || key.is("apiregistration.k8s.io", "APIService")
}

/// Those that the change deletes or rewrites.
pub(super) fn lifts<'a>(transition: &'a Transition, departures: &'a Departures) -> Lifts<'a> {
    let leaving = departures.to_delete(Role::Leaving).filter(|each| is_interceptor(&each.key));
    let changing = transition.members().filter(|index| transition.is_rewritten(*index));
    let apply = |index: usize| {
        let key = &transition.after[index].key;
        is_interceptor(key).then(|| (key, Step::Apply(Declared { key: key.clone(), body: transition.applied(index) })))
    };
    leaving.map(|each| (&each.key, Step::Delete(each.key.clone()))).chain(changing.filter_map(apply)).collect()
}

/// The webhooks that an install brings and that the release had before it was lost.
pub(super) fn of_lost_release(change: Change<'_>) -> impl Iterator<Item = &ObjectEntry> {
    let Change { transition, ledger, .. } = change;
    let is_webhook = |key: &ObjectKey| key.group() == ADMISSION_GROUP && key.kind.ends_with("WebhookConfiguration");
    let returns = move |entry: &&ObjectEntry| is_webhook(&entry.key) && transition.place_of(&entry.key).is_some();
    ledger.objects.iter().filter(move |_| transition.action == Action::Install).filter(returns)
}

/// Those of them that have outlived their server, and so keep it from being installed again. Helm makes them anew.
pub(super) fn dead_survivors(change: Change<'_>, trial: &Trial<'_>, facts: &Facts) -> Result<Vec<Candidate>, Halt> {
    let entries: Vec<_> = of_lost_release(change).collect();
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let of_record = Question::RecordWrite(change.scope.release.clone());
    facts.require(entries.iter().map(|entry| Question::Whole(entry.key.clone())).chain([of_record.clone()]))?;
    // Helm writes custom resources after the server, so a later try gets those through.
    let comes_early = |index: usize| merge_keys::is_built_in(&change.transition.after[index].key.api_version);
    let early = trial.results.iter().filter(|(index, _)| comes_early(*index)).map(|(_, result)| *result);
    let results: Vec<_> = early.chain([facts.dry_run(of_record)?]).collect();
    let is_dead = |live: &&Value| {
        let fails = |error: &ApiError| !error.is_webhook_denial() && exceptions::is_named_in(live, error);
        ownership::release_of(live) == change.scope.release
            && results.iter().any(|each| matches!(each, DryRunResult::Refused(error) if fails(error)))
    };
    let mut dead = Vec::new();
    for entry in entries {
        let live = facts.whole(&entry.key)?.filter(is_dead);
        dead.extend(live.map(|live| obstacle(entry, live)).filter(|each| deletion::may_go(change.scope, each)));
    }
    Ok(dead)
}

fn obstacle(entry: &ObjectEntry, live: &Value) -> Candidate {
    Candidate { key: entry.key.clone(), entry: Some(entry.clone()), ..Candidate::new(Role::Obstacle, live.clone()) }
}

/// Those of the bundle's releases under other names, which end only once this one runs. Also returns the candidates
/// for the deletions among them.
pub(super) fn lifts_of_relatives<'a>(
    change: Change<'_>,
    relatives: &'a [Ledger],
    facts: &Facts,
) -> Result<(Lifts<'a>, Vec<Candidate>), Halt> {
    let transition = change.transition;
    let entries = relatives.iter().flat_map(|ledger| ledger.objects.iter().map(move |entry| (&ledger.release, entry)));
    let entries: Vec<_> = entries.filter(|(_, entry)| entry.key.group() == ADMISSION_GROUP).collect();
    facts.require(entries.iter().map(|(_, entry)| Question::Metadata(entry.key.clone())))?;
    let (mut lifts, mut obstacles) = (Vec::new(), Vec::new());
    for (relative, entry) in entries {
        let key = &entry.key;
        let Some(live) = facts.metadata(key)?.filter(|live| ownership::release_of(live) == *relative) else { continue };
        let obstacle = obstacle(entry, live);
        if let Some(index) = transition.place_of(key) {
            let key_now = transition.after[index].key.clone();
            lifts.push((key, Step::Apply(Declared { key: key_now, body: transition.applied(index) })));
        } else if deletion::may_go(change.scope, &obstacle) {
            lifts.push((key, Step::Delete(key.clone())));
            obstacles.push(obstacle);
        }
    }
    Ok((lifts, obstacles))
}
