//! Going back to an earlier revision. What cannot go back stays as it is, and the rest goes back.

use std::collections::BTreeMap;

use serde_json::Value;

use super::deletion::{Candidate, DeleteDecision, Protection, Role};
use super::departures::{self, Departures};
use super::facts::{DryRunResult, Facts, Halt};
use super::method::{self, Method, Trial};
use super::provenance::{self, Arrival};
use super::refusal::{Fault, Objections, Prospects, Refusal};
use super::steps::{ChangePlan, HelmRun, Listing, Step};
use super::transition::{self, Declared};
use super::{Change, Round, crds, handover, history, node_plans, webhooks};
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::ledger::{Ledger, Provenance, RevisionEntry};
use crate::api::object::Object;
use crate::api::revision::{Revision, Trust};
use crate::bundle::merge_keys;
use crate::plan::desired;

/// The transition goes from [`history::undone`] to the revision `to`.
#[derive(Clone, Copy)]
pub struct RollbackChange<'a> {
    pub change: Change<'a>,
    pub to: u32,
    /// The ledger of the release under whose name the bundle has taken these objects meanwhile, if there is one.
    pub relatives: &'a [Ledger],
    pub round: Round,
}

impl<'a> RollbackChange<'a> {
    pub fn plan(self, facts: &Facts) -> Result<ChangePlan, Halt> {
        let Change { scope, transition, history, ledger } = self.change;
        let (newest, entry) = self.records()?;
        let revision = history::next_number(history);
        let arrivals = provenance::arrivals(self.change, revision, self.relatives, facts)?;
        let members: Vec<usize> = transition.members().collect();
        let wanted = if newest.server_side { Method::ServerSide } else { Method::ClientSide };
        let trial = method::try_objects(transition, &members, wanted, facts)?;
        let mut departures = Departures::judge(scope, self.candidates(&trial, facts)?, facts)?;

        let stayers = self.stayers(&trial, &departures, facts)?;
        let mut steps = self.first_steps(&departures, &stayers, facts)?;
        let mut ledger = ledger.clone();
        ledger.objects = provenance::objects_after(arrivals.values(), &departures.decisions, revision);
        if self.round == Round::First && !self.relatives.is_empty() {
            steps.push(Step::WriteLedger(Box::new(ledger.clone())));
            steps.extend(provenance::adoptions(self.change, &arrivals, facts)?);
        }
        if !steps.is_empty() {
            return Ok(ChangePlan { steps, helm: None, continues: true, decisions: departures.decisions });
        }
        self.judge(&members, &trial, &stayers)?;

        let mut amended = handover::without_nulls(self.change, &trial);
        node_plans::keep_raised(self.change, &mut amended, facts)?;
        let target = self.restate_target(amended, &stayers);
        let stayed = self.stayed(&stayers, &departures);
        self.add_revision(&mut ledger, entry, &target, stayed, trial.method);
        steps.push(Step::WriteLedger(Box::new(ledger)));

        let going_back: Vec<usize> = members.into_iter().filter(|index| !stayers.contains(index)).collect();
        let handover = handover::prepare(self.change, &going_back, &trial, facts)?;
        steps.extend(provenance::adoptions(self.change, &arrivals, facts)?);
        steps.extend(departures.steps_for_survivors(self.change, facts)?);
        steps.extend(handover.steps);
        steps.extend(departures::delete_and_wait(&departures.awaiting_operator(scope.retention.now)));
        // Once Helm has made its record, no later plan would look at what earlier revisions have left.
        let (listed, unlisted): (Vec<_>, Vec<_>) =
            departures.to_delete(Role::Leaving).partition(|each| transition.had(&each.key));
        steps.extend(unlisted.into_iter().map(|each| Step::Delete(each.key.clone())));
        let mut shown = handover.staying;
        shown.extend(listed.iter().map(|each| each.stored.clone()));
        shown.extend(self.unknown_to_helm(&going_back, &arrivals));
        steps.extend(self.rewrite_records(newest, shown, target));
        steps.extend(handover::clear_the_way(&trial));
        steps.extend(departures::delete_and_wait(&departures.to_delete(Role::Replaced).collect::<Vec<_>>()));
        let deletes = listed.into_iter().map(|each| each.key.clone()).collect();
        let helm = HelmRun { method: trial.method, deletes, ..HelmRun::default() };
        Ok(ChangePlan { steps, helm: Some(helm), continues: false, decisions: departures.decisions })
    }

    /// The newest revision, and the ledger's entry for the one to go back to.
    fn records(self) -> Result<(&'a Revision, &'a RevisionEntry), Refusal> {
        let (history, to) = (self.change.history, self.to);
        let refuse = |message: String| Refusal::new(Fault::Transient, message);
        let target = history.iter().find(|each| each.number == to).zip(history.last());
        let (target, newest) = target.ok_or_else(|| refuse(format!("Helm no longer has revision {to}")))?;
        let entry =
            self.change.ledger.entry_for(target).filter(|_| matches!(target.trust, Trust::Vouched | Trust::Padded));
        Ok((
            newest,
            entry.ok_or_else(|| refuse(format!("Helm's record of revision {to} is not as the agent wrote it")))?,
        ))
    }

    fn candidates(self, trial: &Trial<'_>, facts: &Facts) -> Result<Vec<Candidate>, Halt> {
        let Change { transition, history, ledger, .. } = self.change;
        let mut candidates = departures::candidates(self.change, Role::Leaving, transition.departing(ledger), facts)?;
        let immutable = trial.results.iter().filter(|(_, each)| matches!(each, DryRunResult::Immutable(_)));
        let immutable = immutable.map(|(index, _)| transition.after[*index].clone()).collect();
        candidates.extend(departures::candidates(self.change, Role::Replaced, immutable, facts)?);
        // Of the revisions before the takeover, only the times tell what they created. They sort as text.
        let began = history.iter().find(|each| each.number > self.to).map_or("", |each| &each.created_at);
        for each in &mut candidates {
            let created = each.live.as_ref().map_or("", |live| live.text("/metadata/creationTimestamp"));
            if let Some(entry) = each.entry.as_mut().filter(|entry| entry.provenance == Provenance::Inherited) {
                match each.role {
                    Role::Leaving if created < began => entry.provenance = Provenance::Adopted,
                    Role::Replaced if !began.is_empty() && created >= began => entry.since = self.to + 1,
                    _ => {}
                }
            }
        }
        Ok(candidates)
    }

    /// The places of the objects that cannot go back.
    fn stayers(self, trial: &Trial<'_>, departures: &Departures, facts: &Facts) -> Result<Vec<usize>, Halt> {
        let mut stayers = Vec::new();
        for (index, result) in &trial.results {
            let key = &self.change.transition.after[*index].key;
            let stays = match result {
                DryRunResult::Immutable(_) => departures.to_delete(Role::Replaced).all(|each| each.key != *key),
                DryRunResult::Refused(error) => is_held_back(key, error) && facts.metadata(key)?.is_some(),
                _ => false,
            };
            stayers.extend(stays.then_some(*index));
        }
        Ok(stayers)
    }

    /// What the undone revision has put in the way of the rest: its webhooks, and its CRDs.
    fn first_steps(self, departures: &Departures, stayers: &[usize], facts: &Facts) -> Result<Vec<Step>, Halt> {
        let transition = self.change.transition;
        if self.round != Round::First {
            return Ok(Vec::new());
        }
        let goes_back = |key: &ObjectKey| transition.place_of(key).is_none_or(|index| !stayers.contains(&index));
        let lifts = webhooks::lifts(transition, departures).into_iter().filter(|(key, _)| goes_back(key));
        let mut steps: Vec<Step> = lifts.map(|(_, step)| step).collect();
        let mut crds = crds::templated(transition, facts)?;
        let differs =
            |index| transition.is_rewritten(index) || transition.former(index).is_none() || !self.relatives.is_empty();
        crds.retain(|crd| goes_back(&crd.key) && transition.place_of(&crd.key).is_some_and(differs));
        steps.extend(crds::install(transition, crds));
        Ok(steps)
    }

    fn judge(self, members: &[usize], trial: &Trial<'_>, stayers: &[usize]) -> Result<(), Refusal> {
        if self.round == Round::Settling && !stayers.is_empty() {
            return Err(Refusal::new(Fault::Transient, "the API server does not use the restored CRDs yet".to_owned()));
        }
        let mut objections = Objections::default();
        for (index, result) in trial.results.iter().filter(|(index, _)| !stayers.contains(index)) {
            if let DryRunResult::Refused(error) = result {
                objections.refused.push((*index, error));
            }
        }
        let trusts_webhooks = self.round != Round::Settling;
        let prospects = Prospects { due: members, crds: Vec::new(), trusts_hooks: false, trusts_webhooks };
        objections.judge(self.change.transition, prospects)
    }

    /// The objects of the revision that the rollback makes, each with whether Helm writes it.
    fn restate_target(self, amended: Vec<(usize, Value)>, stayers: &[usize]) -> Vec<(Value, bool)> {
        let transition = self.change.transition;
        let mut amended: BTreeMap<_, _> = amended.into_iter().collect();
        let restate = |index: usize| {
            let stays = stayers.contains(&index);
            let as_it_is = transition.former(index).filter(|_| stays).map(|undone| undone.body.clone());
            (as_it_is.or(amended.remove(&index)).unwrap_or_else(|| transition.after[index].body.clone()), !stays)
        };
        transition.members().map(restate).collect()
    }

    fn stayed(self, stayers: &[usize], departures: &Departures) -> Vec<ObjectKey> {
        let transition = self.change.transition;
        let data = departures.with(DeleteDecision::Keep(Protection::Irreplaceable));
        let data =
            data.filter(|each| each.role == Role::Leaving && each.entry.as_ref().is_some_and(|it| it.since > self.to));
        stayers.iter().map(|index| &transition.after[*index].key).chain(data.map(|each| &each.key)).cloned().collect()
    }

    fn add_revision(
        self,
        ledger: &mut Ledger,
        entry: &RevisionEntry,
        target: &[(Value, bool)],
        stayed: Vec<ObjectKey>,
        method: Method,
    ) {
        let mut entry = entry.clone();
        entry.digests.extend(target.iter().map(|(object, _)| transition::digest(object)));
        if let Some(old) = ledger.revision_mut(entry.number) {
            old.digests.clone_from(&entry.digests);
        }
        let needed = [entry.number, history::undone(self.change.history).map_or(0, |undone| undone.number)];
        let number = history::next_number(self.change.history);
        let made = RevisionEntry { number, server_side: method == Method::ServerSide, failed: false, stayed, ..entry };
        ledger.add_revision(made, self.change.history, &needed);
    }

    /// Helm refuses to write an object that exists and that the manifest it goes from does not list.
    fn unknown_to_helm(self, going_back: &[usize], arrivals: &BTreeMap<usize, Arrival>) -> Vec<Value> {
        let transition = self.change.transition;
        let exists = |index: &&usize| arrivals.get(index).is_some_and(|each| each.title != provenance::Title::Vacant);
        let unknown = going_back.iter().filter(|index| transition.former(**index).is_none()).filter(exists);
        unknown.map(|index| Declared::from_ledger(&transition.after[*index].key, self.change.ledger).body).collect()
    }

    /// Helm goes from the newest record to that of the target, which it copies.
    fn rewrite_records(self, newest: &Revision, shown: Vec<Value>, target: Vec<(Value, bool)>) -> Vec<Step> {
        let Change { transition, history, .. } = self.change;
        let is_plain = history.iter().any(|each| each.number == self.to && each.is_plain);
        let is_as_stored =
            target.iter().zip(&transition.after).all(|((new, is_shown), old)| *is_shown && *new == old.body);
        let mut steps = Vec::new();
        if !(is_plain && is_as_stored) {
            let shown = target.iter().filter(|(_, is_shown)| *is_shown).map(|(object, _)| object.clone()).collect();
            let objects = target.into_iter().map(|(object, _)| object).collect();
            steps.push(Step::RewriteRecord { revision: self.to, listing: Listing::Replaced { objects, shown } });
        }
        if newest.number != self.to {
            steps.push(Step::RewriteRecord { revision: newest.number, listing: Listing::Shown(shown) });
        }
        steps
    }
}

/// Whether an operator, or the API server, has judged that data or what defines it must not go back.
fn is_held_back(key: &ObjectKey, refusal: &ApiError) -> bool {
    let is_verdict =
        refusal.is_webhook_denial() || refusal.is_invalid() || (refusal.code() == 403 && !refusal.lacks_rights());
    is_verdict && (desired::is_irreplaceable(key) || !merge_keys::is_built_in(&key.api_version))
}
