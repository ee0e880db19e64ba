//! Single objects that go outside a run of Helm: a removed release's namespace, retained data, and strays.

use serde_json::Value;

use super::Change;
use super::deletion::{Candidate, DeleteDecision, DeleteScope, Role};
use super::departures::{self, Departures};
use super::facts::{self, Facts, Halt, Question};
use super::refusal::{Fault, Refusal};
use super::steps::{ChangePlan, Step};
use super::transition::Declared;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::api::retained::{RemovalChoice, Retained};

/// The namespace of a release that is uninstalled, under `deleteNamespace`.
pub fn plan_namespace(change: Change<'_>, facts: &Facts) -> Result<ChangePlan, Halt> {
    let key = ObjectKey::new("v1", "Namespace", "", &change.scope.release.namespace);
    let candidates = departures::candidates(change, Role::Namespace, vec![Declared { key, body: Value::Null }], facts)?;
    let mut departures = Departures::judge(change.scope, candidates, facts)?;
    let mut steps = departures.steps_for_survivors(change, facts)?;
    steps.extend(departures.to_delete(Role::Namespace).map(|each| Step::Delete(each.key.clone())));
    Ok(ChangePlan { steps, decisions: departures.decisions, ..ChangePlan::default() })
}

/// One object that the caller has seen: an extra one, an orphan, or one that a correction must create anew.
pub fn plan_single(scope: &DeleteScope, candidate: Candidate, facts: &Facts) -> Result<ChangePlan, Halt> {
    let departures = Departures::judge(scope, vec![candidate], facts)?;
    let steps = departures.with(DeleteDecision::Delete).map(|each| Step::Delete(each.key.clone())).collect();
    Ok(ChangePlan { steps, decisions: departures.decisions, ..ChangePlan::default() })
}

/// Data whose retention is over. After any plan the note about it has no more use; a refusal keeps it.
pub fn plan_expiry(scope: &DeleteScope, retained: &Retained, facts: &Facts) -> Result<ChangePlan, Halt> {
    let key = &retained.object;
    let wait = |why: &str| Err(Refusal::new(Fault::Transient, format!("{key} {why}")).into());
    let found = facts.found(key)?;
    let Some(live) = found.live.as_ref().filter(|live| live.uid() == retained.uid && !live.is_terminating()) else {
        return Ok(ChangePlan::default());
    };
    let is_confirmed = retained.choice == Some(RemovalChoice::Confirm);
    if facts::is_data(key) && !is_confirmed && facts.is(Question::IsInUse(key.clone()))? {
        return wait("is still in use");
    }
    let plan =
        plan_single(scope, Candidate { key: key.clone(), ..Candidate::new(Role::Retained, live.clone()) }, facts)?;
    match plan.decisions.first() {
        Some((each, DeleteDecision::Retain)) if each.holds_retained => wait("holds other data that is retained"),
        Some((_, DeleteDecision::Retain)) => wait("cannot be looked into, since an API group does not answer"),
        _ => Ok(plan),
    }
}
