//! How a release comes by each of its objects, and what the ledger says after a change.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::Change;
use super::deletion::{Candidate, DeleteDecision, Protection, Role};
use super::facts::{Facts, Halt, Question};
use super::steps::Step;
use super::transition::{Action, Declared};
use crate::api::keys::ObjectKey;
use crate::api::ledger::{Ledger, ObjectEntry, Provenance};
use crate::api::marks;
use crate::api::object::Object;
use crate::plan::ownership::{self, Holder};

/// One object that the change writes.
pub(super) struct Arrival {
    pub entry: ObjectEntry,
    pub title: Title,
}

/// What right the release has to the name of an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Title {
    /// There is no such object.
    Vacant,
    /// The object has the release's marks.
    Own,
    /// It is the bundle's own under other marks, or is retained for whoever lists it.
    Entitled,
    Foreign,
}

/// `relatives` are the ledgers of the bundle's releases under other names.
pub(super) fn arrivals(
    change: Change<'_>,
    revision: u32,
    relatives: &[Ledger],
    facts: &Facts,
) -> Result<BTreeMap<usize, Arrival>, Halt> {
    let (transition, release) = (change.transition, &change.scope.release);
    facts.require(transition.members().map(|index| Question::Metadata(transition.after[index].key.clone())))?;
    let entries: BTreeMap<_, _> = change.ledger.objects.iter().map(|entry| (entry.key.identity(), entry)).collect();
    let related: BTreeMap<_, _> = relatives
        .iter()
        .flat_map(|ledger| ledger.objects.iter().map(move |entry| ((&ledger.release, entry.key.identity()), entry)))
        .collect();
    let mut arrivals = BTreeMap::new();
    for index in transition.members() {
        let Declared { key, body } = &transition.after[index];
        let known = entries.get(&key.identity());
        let (title, provenance, since) = match facts.metadata(key)? {
            None => (Title::Vacant, Provenance::Created, revision),
            Some(live) => match (ownership::holder(live, release, body.annotation(marks::SET_ID)), known) {
                (Holder::Us, Some(known)) => (Title::Own, known.provenance, known.since),
                (Holder::UsUnmarked, Some(known)) => (Title::Entitled, known.provenance, known.since),
                (holder, _) => {
                    let holding = ownership::release_of(live);
                    let is_related = relatives.iter().any(|ledger| ledger.release == holding)
                        || (matches!(holder, Holder::Other(_)) && ownership::is_of_same_bundle(live, body));
                    match related.get(&(&holding, key.identity())) {
                        // A rollback may create anew what the other release has created anew.
                        Some(entry) if entry.since > 0 && transition.action == Action::Rollback => {
                            (Title::Entitled, entry.provenance, revision)
                        }
                        // What the bundle had before is older than any revision of this release.
                        Some(entry) => (Title::Entitled, entry.provenance, 0),
                        None => {
                            let (title, provenance) = title_to_stranger(change, key, live, &holder, facts)?;
                            (if is_related { Title::Entitled } else { title }, provenance, revision)
                        }
                    }
                }
            },
        };
        arrivals
            .insert(index, Arrival { entry: ObjectEntry { key: key.clone(), provenance, since, stays: false }, title });
    }
    Ok(arrivals)
}

/// For an object that exists, and of which no ledger of the bundle knows.
fn title_to_stranger(
    change: Change<'_>,
    key: &ObjectKey,
    live: &Value,
    holder: &Holder,
    facts: &Facts,
) -> Result<(Title, Provenance), Halt> {
    let release = &change.scope.release;
    let is_fresh = key.is("", "Namespace")
        && key.name == release.namespace
        && !matches!(holder, Holder::Us | Holder::Other(_))
        && live.annotation(marks::CREATED_FOR) == release.name;
    if is_fresh && !facts.is(Question::SharesNamespace(release.clone()))? {
        let has_data = facts.data(&key.name)?.include(key, live);
        return Ok((Title::Entitled, if has_data { Provenance::Adopted } else { Provenance::Created }));
    }
    let own_or = |other| if *holder == Holder::Us { Title::Own } else { other };
    Ok(match facts.retained()?.iter().find(|note| note.uid == live.uid()) {
        Some(note) if note.until.is_some() => (own_or(Title::Entitled), Provenance::Created),
        Some(_) => (own_or(Title::Entitled), Provenance::Inherited),
        None => (own_or(Title::Foreign), Provenance::Adopted),
    })
}

/// Marks the objects that the release is entitled to as its own, which Helm then takes.
pub(super) fn adoptions(
    change: Change<'_>,
    arrivals: &BTreeMap<usize, Arrival>,
    facts: &Facts,
) -> Result<Vec<Step>, Halt> {
    let adopt = |Arrival { entry, .. }: &Arrival| {
        let uid = facts.metadata(&entry.key)?.map_or("", Object::uid).into();
        Ok(Step::Transfer { key: entry.key.clone(), uid, to: change.scope.release.clone(), bundle: None })
    };
    arrivals.values().filter(|each| each.title == Title::Entitled).map(adopt).collect()
}

/// The ledger's objects from the moment that the change begins. Those that are to be deleted remain until a later
/// change finds them gone, so a kill loses track of none.
pub(super) fn objects_after<'a>(
    arrivals: impl Iterator<Item = &'a Arrival>,
    decisions: &[(Candidate, DeleteDecision)],
    revision: u32,
) -> Vec<ObjectEntry> {
    let is_recreated = |(each, decision): &&(Candidate, DeleteDecision)| {
        each.role == Role::Replaced && *decision == DeleteDecision::Delete
    };
    let recreated: HashSet<_> = decisions.iter().filter(is_recreated).map(|(each, _)| &each.key).collect();
    let members = arrivals.map(|Arrival { entry, .. }| ObjectEntry {
        since: if recreated.contains(&entry.key) { revision } else { entry.since },
        ..entry.clone()
    });
    let departing = decisions.iter().filter(|(each, _)| each.role == Role::Leaving).filter_map(|(each, decision)| {
        let stays = match decision {
            DeleteDecision::Delete => false,
            DeleteDecision::Retain
            | DeleteDecision::Keep(Protection::Irreplaceable | Protection::NotAllowed | Protection::Unserved) => true,
            DeleteDecision::LetGo | DeleteDecision::Keep(_) => return None,
        };
        Some(ObjectEntry { key: each.key.clone(), stays, ..each.entry.clone().unwrap_or_default() })
    });
    members.chain(departing).collect()
}
