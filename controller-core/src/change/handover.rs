//! What Helm must find before it writes: one owner for each field, and a record that lists only what may go.

use serde_json::Value;

use super::Change;
use super::deletion::{Candidate, DeleteDecision, Role};
use super::facts::{DryRunResult, Facts, Halt, Question};
use super::method::{Method, Trial};
use super::steps::Step;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::{merge_keys, post_render};
use crate::plan::ownership::{self, Holder};
use crate::plan::{desired, merge};

pub(super) struct Handover {
    pub steps: Vec<Step>,
    /// The objects that stay, as the old manifest must have them.
    pub staying: Vec<Value>,
}

/// For the objects at `places` that both manifests have.
pub(super) fn prepare(
    change: Change<'_>,
    places: &[usize],
    trial: &Trial<'_>,
    facts: &Facts,
) -> Result<Handover, Halt> {
    let (transition, release) = (change.transition, &change.scope.release);
    let pairs =
        || places.iter().filter_map(|index| Some((*index, &transition.after[*index], transition.former(*index)?)));
    // Helm patches a custom resource by the difference between its two manifests, and so overlooks a hand edit.
    let is_blind_patch =
        |api_version: &str| trial.method == Method::ClientSide && !merge_keys::is_built_in(api_version);
    let wholes = pairs().filter(|(_, new, _)| is_blind_patch(&new.key.api_version));
    let wholes = wholes.map(|(_, new, _)| Question::Whole(new.key.clone()));
    facts.require(wholes.chain(pairs().map(|(_, _, old)| Question::Metadata(old.key.clone()))))?;

    let is_immutable =
        |(index, result): &(usize, &DryRunResult)| matches!(result, DryRunResult::Immutable(_)).then_some(*index);
    let recreated: Vec<usize> = trial.results.iter().filter_map(is_immutable).collect();
    let mut handover = Handover { steps: Vec::new(), staying: Vec::new() };
    for (index, new, old) in pairs() {
        let mut stored = old.body.clone();
        let is_ours = |live: &&Value| !matches!(ownership::holder(live, release, ""), Holder::Other(_));
        let is_applied = trial.method == Method::ServerSide && !recreated.contains(&index);
        if let Some(live) = facts.metadata(&new.key)?.filter(is_ours).filter(|_| is_applied) {
            let mut applied = desired::as_applied(stored.clone(), release);
            applied["apiVersion"] = new.key.api_version.as_str().into();
            if ownership::consolidation(live, &applied).is_some() {
                handover.steps.push(Step::TakeFields { key: new.key.clone(), live: live.clone(), applied });
            }
        }
        if is_blind_patch(&new.key.api_version)
            && let Some(live) = facts.whole(&new.key)?
        {
            merge::adopt_edits(&mut stored, &post_render::as_stored(new.body.clone()), live);
        }
        if trial.autoscaled.contains(&index) {
            if trial.method == Method::ServerSide {
                handover.steps.push(Step::ShareReplicas(new.key.clone()));
            } else if let Some(Value::Object(spec)) = stored.get_mut("spec") {
                spec.remove("replicas");
            }
        }
        // Helm cannot read a manifest with a version that is not served.
        if !facts.found(&old.key)?.is_served {
            stored["apiVersion"] = new.key.api_version.as_str().into();
        }
        // A client-side upgrade patches from the old manifest, so that must be in the same form as the new one.
        desired::normalise(&mut stored);
        handover.staying.push(stored);
    }
    Ok(handover)
}

/// For the objects in whose way a default or an old edit stands.
pub(super) fn clear_the_way<'a>(trial: &'a Trial<'_>) -> impl Iterator<Item = Step> + 'a {
    let obstructed = trial.results.iter().filter(|(_, result)| matches!(result, DryRunResult::Obstructed { .. }));
    obstructed
        .filter(|_| trial.method != Method::Replace)
        .map(|(index, _)| Step::ClearTheWay { index: *index, method: trial.method })
}

/// The objects that are to be sent without their empty keys.
pub(super) fn without_nulls(change: Change<'_>, trial: &Trial<'_>) -> Vec<(usize, Value)> {
    let amend = |(index, result): &(usize, &DryRunResult)| {
        let DryRunResult::WithoutNulls(fields) = result else { return None };
        let mut object = change.transition.after[*index].body.clone();
        for field in fields {
            merge::drop_null(&mut object, &merge::steps(field));
        }
        Some((*index, object))
    };
    trial.results.iter().filter_map(amend).collect()
}

/// Whether the old manifest may go on listing an object that leaves although it is not deleted: Helm spares it.
pub(super) fn is_kept_by_helm((candidate, decision): &(Candidate, DeleteDecision)) -> bool {
    let has_policy = candidate.live.as_ref().is_some_and(|live| live.annotation(marks::RESOURCE_POLICY) == "keep");
    candidate.role == Role::Leaving && *decision != DeleteDecision::Delete && has_policy
}
