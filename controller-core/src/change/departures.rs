//! The objects that a change may delete: what must be known about them, and the steps that follow from the rules.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::Change;
use super::deletion::{self, Candidate, DeleteDecision, DeleteScope, NewOwner, Role};
use super::facts::{self, Facts, Halt, Question};
use super::steps::Step;
use super::transition::{Action, Declared};
use crate::api::keys::ObjectKey;
use crate::api::ledger::Provenance;
use crate::api::names;
use crate::api::object::Object;
use crate::api::retained::Retained;
use crate::bundle::merge_keys;
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// How long an operator is kept alive for one of its resources: Helm's default timeout.
const FINALIZER_PATIENCE: Duration = Duration::from_mins(5);

/// Candidates with their decisions.
#[derive(Default)]
pub(super) struct Departures {
    pub decisions: Vec<(Candidate, DeleteDecision)>,
    /// Of objects that other bundles get.
    transfers: Vec<Step>,
}

/// The candidates for `objects`, as far as their own metadata and the ledger describe them.
pub(super) fn candidates(
    change: Change<'_>,
    role: Role,
    objects: Vec<Declared>,
    facts: &Facts,
) -> Result<Vec<Candidate>, Halt> {
    facts.require(objects.iter().map(|each| Question::Metadata(each.key.clone())))?;
    let entries: BTreeMap<_, _> = change.ledger.objects.iter().map(|entry| (entry.key.identity(), entry)).collect();
    let transition = change.transition;
    let hooks: HashSet<_> =
        transition.after.iter().filter(|each| each.is_hook()).map(|each| each.key.identity()).collect();
    let mut used: HashSet<&str> = transition.after.iter().map(|each| &*each.key.namespace).collect();
    used.extend((transition.action != Action::Uninstall).then_some(&*transition.release.namespace));
    let describe = |Declared { key, body }: Declared| {
        let found = facts.found(&key)?;
        let is_used = hooks.contains(&key.identity()) || (key.is("", "Namespace") && used.contains(&*key.name));
        Ok(Candidate {
            entry: entries.get(&key.identity()).copied().cloned(),
            is_needed: role == Role::Leaving && is_used,
            live: found.live.clone(),
            is_served: found.is_served,
            stored: body,
            key,
            ..Candidate::new(role, Value::Null)
        })
    };
    objects.into_iter().map(describe).collect()
}

impl Departures {
    pub fn judge(scope: &DeleteScope, mut candidates: Vec<Candidate>, facts: &Facts) -> Result<Self, Halt> {
        let transfers = transfer(scope, &mut candidates, facts)?;
        note_abandoned(scope, &mut candidates, facts)?;
        note_data(&mut candidates, facts)?;
        let decisions = deletion::decide(scope, &candidates);
        Ok(Self { decisions: candidates.into_iter().zip(decisions).collect(), transfers })
    }

    pub fn with(&self, decision: DeleteDecision) -> impl Iterator<Item = &Candidate> {
        self.decisions.iter().filter(move |(_, each)| *each == decision).map(|(candidate, _)| candidate)
    }

    pub fn to_delete(&self, role: Role) -> impl Iterator<Item = &Candidate> {
        self.with(DeleteDecision::Delete).filter(move |each| each.role == role)
    }

    /// All that is done for the objects that outlive the change.
    pub fn steps_for_survivors(&mut self, change: Change<'_>, facts: &Facts) -> Result<Vec<Step>, Halt> {
        let mut steps = std::mem::take(&mut self.transfers);
        let let_go = |each: &Candidate| Step::LetGo { key: each.key.clone(), uid: each.uid().into() };
        steps.extend(self.with(DeleteDecision::LetGo).map(let_go));
        for each in self.with(DeleteDecision::Retain) {
            // One that left earlier keeps its clock.
            let is_noted = facts.retained()?.iter().any(|note| note.uid == each.uid());
            if !is_noted || change.transition.had(&each.key) {
                steps.push(Step::Retain(Box::new(note_for(change.scope, each))));
            }
        }
        Ok(steps)
    }

    /// The custom resources that must be gone before the workloads go, since one of those may have to finalise them.
    pub fn awaiting_operator(&self, now: Timestamp) -> Vec<&Candidate> {
        let is_workload = |each: &Candidate| each.key.group() == "apps" || each.key.is("", "Pod");
        let is_finalizing = |each: &&Candidate| {
            let live = each.live.as_ref().unwrap_or(&Value::Null);
            let deleted_at = live.text("/metadata/deletionTimestamp").parse::<Timestamp>().ok();
            let is_given_up =
                deleted_at.is_some_and(|at| at.checked_add(FINALIZER_PATIENCE).is_ok_and(|end| end < now));
            !merge_keys::is_built_in(&each.key.api_version)
                && !live.items("/metadata/finalizers").is_empty()
                && !is_given_up
        };
        let has_workload = self.to_delete(Role::Leaving).any(is_workload);
        self.to_delete(Role::Leaving).filter(is_finalizing).filter(|_| has_workload).collect()
    }
}

/// Deletes all, and then waits for each.
pub(super) fn delete_and_wait(candidates: &[&Candidate]) -> Vec<Step> {
    let deletions = candidates.iter().map(|each| Step::Delete(each.key.clone()));
    deletions.chain(candidates.iter().copied().map(await_deletion)).collect()
}

pub(super) fn await_deletion(candidate: &Candidate) -> Step {
    Step::AwaitDeletion { key: candidate.key.clone(), uid: candidate.uid().into() }
}

fn note_for(scope: &DeleteScope, candidate: &Candidate) -> Retained {
    let terms = &scope.retention;
    // Nobody knows whether the earlier agent created such a namespace, or only labelled it.
    let is_in_doubt = candidate.role == Role::Leaving
        && candidate.key.is("", "Namespace")
        && candidate.provenance() == Provenance::Inherited
        && !terms.length.is_zero();
    Retained {
        object: candidate.key.clone(),
        uid: candidate.uid().into(),
        bundle: terms.bundle.clone(),
        release: scope.release.clone(),
        account: terms.account.clone(),
        since: terms.now,
        until: terms.now.checked_add(terms.length).ok().filter(|_| !is_in_doubt),
        ..Retained::default()
    }
}

/// Hands on what other releases list too. A bundle gets only what its own account may write.
fn transfer(scope: &DeleteScope, candidates: &mut [Candidate], facts: &Facts) -> Result<Vec<Step>, Halt> {
    let claimants = |each: &Candidate| -> Vec<&NewOwner> {
        let is_ours =
            |live: &Value| ownership::holder(live, &scope.release, "") == Holder::Us && !desired::is_kept(live);
        let is_open = each.role == Role::Leaving && !each.is_needed && each.live.as_ref().is_some_and(is_ours);
        scope.new_owners.iter().filter(|owner| is_open && owner.objects.contains(&each.key.to_identity())).collect()
    };
    let may_write =
        |owner: &NewOwner, key: &ObjectKey| Question::MayWrite { account: owner.account.clone(), key: key.clone() };
    facts.require(
        candidates.iter().flat_map(|each| claimants(each).into_iter().map(|owner| may_write(owner, &each.key))),
    )?;
    let mut steps = Vec::new();
    for each in candidates {
        let owner = claimants(each).into_iter().find(|owner| facts.is(may_write(owner, &each.key)).unwrap_or_default());
        if let Some(NewOwner { bundle, release, .. }) = owner {
            let (key, uid) = (each.key.clone(), each.uid().into());
            steps.push(Step::Transfer { key, uid, to: release.clone(), bundle: Some(bundle.clone()) });
            // The new owner's ledger cannot know that it was a person's.
            let may_hold_data = desired::is_irreplaceable(&each.key) || !merge_keys::is_built_in(&each.key.api_version);
            if may_hold_data && each.provenance() == Provenance::Adopted {
                steps.push(Step::LetGo { key: each.key.clone(), uid: each.uid().into() });
            }
            each.is_needed = true;
        }
    }
    Ok(steps)
}

fn note_abandoned(scope: &DeleteScope, candidates: &mut [Candidate], facts: &Facts) -> Result<(), Halt> {
    for each in candidates.iter_mut().filter(|each| !each.is_needed) {
        let Some(live) = &each.live else { continue };
        let named = ownership::release_of(live);
        let can_exist = names::is_dns_label(&named.namespace) && names::is_release_name(&named.name);
        if named != scope.release && can_exist && ownership::is_of_same_bundle(live, &each.stored) {
            each.is_abandoned = !facts.is(Question::HasRecords(named))?;
        }
    }
    Ok(())
}

/// Sets what each would take along.
fn note_data(candidates: &mut [Candidate], facts: &Facts) -> Result<(), Halt> {
    let is_open = |each: &Candidate| !each.is_needed && each.live.as_ref().is_some_and(|live| !desired::is_kept(live));
    // An owner is in the namespace of what it owns, or in none.
    let reach = |key: &ObjectKey| if key.is("", "Namespace") { key.name.clone() } else { key.namespace.clone() };
    let mut questions = BTreeSet::new();
    for each in candidates.iter().filter(|each| is_open(each)) {
        questions.insert(Question::Data(reach(&each.key)));
        questions.extend(each.key.is("", "Namespace").then(|| Question::Contents(each.key.name.clone())));
    }
    facts.require(questions)?;
    for each in candidates.iter_mut().filter(|each| is_open(each)) {
        let key = &each.key;
        each.holds_data = facts.data(&reach(key))?.include(key, each.live.as_ref().unwrap_or(&Value::Null));
        if !desired::is_irreplaceable(key) || facts::is_data(key) {
            continue;
        }
        let retained = facts.retained()?;
        let is_inside = |note: &Retained| match key.kind.as_str() {
            "Namespace" => note.object.namespace == key.name,
            _ => key.name.split_once('.').is_some_and(|(_, group)| note.object.group() == group),
        };
        each.holds_retained = retained.iter().any(is_inside);
        if key.is("", "Namespace") {
            let is_free = |object: &&Value| retained.iter().all(|note| note.uid != object.uid());
            each.contents = facts.contents(&key.name)?.map(|all| all.iter().filter(is_free).cloned().collect());
        }
    }
    Ok(())
}
