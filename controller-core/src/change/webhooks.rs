//! Webhooks, admission policies and aggregated APIs of the release itself, which can refuse the change that mends them.
//!
//! Helm writes and deletes those last. So where one is in the way, the agent does that first.

use super::Change;
use super::deletion::{self, Candidate, DeleteDecision, Role};
use super::departures::Departures;
use super::facts::{Facts, Halt, Question};
use super::steps::Step;
use super::transition::{Declared, Transition};
use crate::api::keys::ObjectKey;
use crate::api::ledger::Ledger;
use crate::api::marks::ADMISSION_GROUP;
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
        let obstacle =
            Candidate { key: key.clone(), entry: Some(entry.clone()), ..Candidate::new(Role::Obstacle, live.clone()) };
        if let Some(index) = transition.place_of(key) {
            let key_now = transition.after[index].key.clone();
            lifts.push((key, Step::Apply(Declared { key: key_now, body: transition.applied(index) })));
        } else if deletion::decide(change.scope, std::slice::from_ref(&obstacle)) == [DeleteDecision::Delete] {
            lifts.push((key, Step::Delete(key.clone())));
            obstacles.push(obstacle);
        }
    }
    Ok((lifts, obstacles))
}
