//! An install or an upgrade.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

pub use super::crds::any_exists as skips_crds;
use super::deletion::{DeleteDecision, Role};
use super::departures::{self, Departures};
use super::facts::{DryRunResult, Facts, Halt, Question};
use super::method::{self, Method, Trial};
use super::provenance::{self, Arrival, Title};
use super::refusal::{Fault, Objections, Prospects, Refusal};
use super::steps::{ChangePlan, HelmRun, Listing, Step};
use super::transition::{self, Action, Declared};
use super::{Change, ChartCrd, Round, crds, handover, history, node_plans, webhooks};
use crate::api::ledger::{Ledger, Provenance, RecordDigests, RevisionEntry};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::revision::{Origin, Phase, Revision, Trust};
use crate::bundle::{merge_keys, post_render};
use crate::plan::compare::{self, Policy};
use crate::plan::ownership::{self, Holder};
use crate::plan::rules::IgnoreRules;
use crate::plan::{desired, merge};

#[derive(Clone, Copy)]
pub struct DeployChange<'a> {
    pub change: Change<'a>,
    /// Of the revision that Helm will make.
    pub origin: &'a Origin,
    /// The method to begin with: see [`Method::choose`].
    pub method: Method,
    pub takes_ownership: bool,
    /// The ledgers of the bundle's releases under other names.
    pub relatives: &'a [Ledger],
    pub chart_crds: &'a [ChartCrd],
    pub upgrades_crds: bool,
    pub round: Round,
    pub occasion: Occasion,
}

/// Why the deploy is planned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// To be carried out.
    Deploy,
    /// To be shown. The plan is the whole change, as far as that can be known without writing.
    Preview { lacks_namespace: bool },
    /// To find out why Helm has failed.
    Diagnosis { hooks_have_run: bool },
}

impl DeployChange<'_> {
    pub fn plan(self, facts: &Facts) -> Result<ChangePlan, Halt> {
        let Change { scope, transition, ledger, .. } = self.change;
        let revision = history::next_number(self.change.history);
        let departing = transition.departing(ledger);
        let named = transition.members().map(|index| &transition.after[index]).chain(&departing);
        facts.require(named.map(|each| Question::Metadata(each.key.clone())))?;
        let arrivals = provenance::arrivals(self.change, revision, self.relatives, facts)?;
        self.refuse_foreign(&arrivals)?;
        self.refuse_running_hook(facts)?;

        let due = self.due();
        let trial = method::try_objects(transition, &due, self.method, facts)?;
        let mut candidates = departures::candidates(self.change, Role::Leaving, departing, facts)?;
        let immutable = trial.results.iter().filter(|(_, each)| matches!(each, DryRunResult::Immutable(_)));
        let immutable = immutable.map(|(index, _)| transition.after[*index].clone()).collect();
        candidates.extend(departures::candidates(self.change, Role::Replaced, immutable, facts)?);
        let mut departures = Departures::judge(scope, candidates, facts)?;

        let lifts = self.lift_webhooks(&trial, &mut departures, facts)?;
        let crds = self.crds_needed_first(facts)?;
        self.judge(&due, &trial, &departures, &crds, !lifts.is_empty())?;

        let mut amended = handover::without_nulls(self.change, &trial);
        node_plans::keep_raised(self.change, &mut amended, facts)?;
        let restated = self.restate_base(facts)?;
        let mut ledger = self.ledger_after(revision, &trial, &amended, restated.as_deref());
        ledger.objects = provenance::objects_after(arrivals.values(), &departures.decisions, revision);
        let mut steps = lifts;
        let continues = !steps.is_empty() || !crds.is_empty();
        steps.push(Step::WriteLedger(Box::new(ledger)));
        steps.extend(crds::install(transition, crds));
        if continues && self.occasion == Occasion::Deploy {
            return Ok(ChangePlan { steps, helm: None, continues, decisions: departures.decisions });
        }

        let members: Vec<usize> = transition.members().collect();
        let handover = handover::prepare(self.change, &members, &trial, facts)?;
        steps.extend(provenance::adoptions(self.change, &arrivals, facts)?);
        steps.extend(departures.steps_for_survivors(self.change, facts)?);
        steps.extend(handover.steps);
        // An operator must outlive its resources, and Helm deletes in its own order.
        let helm_deletes = departures.awaiting_operator(scope.retention.now).is_empty();
        let (listed, pruned): (Vec<_>, Vec<_>) =
            departures.to_delete(Role::Leaving).partition(|each| helm_deletes && transition.had(&each.key));
        let kept_by_helm =
            departures.decisions.iter().filter(|each| handover::is_kept_by_helm(each) && transition.had(&each.0.key));
        let leaving = listed.iter().copied().chain(kept_by_helm.map(|(each, _)| each)).map(|each| each.stored.clone());
        steps.extend(self.rewrite_records(handover.staying.into_iter().chain(leaving).collect(), restated));
        steps.extend(handover::clear_the_way(&trial));
        steps.extend(departures::delete_and_wait(&departures.to_delete(Role::Replaced).collect::<Vec<_>>()));
        let helm = HelmRun {
            method: trial.method,
            amended,
            deletes: listed.into_iter().map(|each| each.key.clone()).collect(),
            adopts: arrivals.values().any(|each| each.entry.since == 0 || each.entry.provenance == Provenance::Adopted),
            prunes: !pruned.is_empty(),
        };
        Ok(ChangePlan { steps, helm: Some(helm), continues: false, decisions: departures.decisions })
    }

    fn adopts_all(self) -> bool {
        self.takes_ownership || self.change.transition.action == Action::Upgrade
    }

    fn refuse_foreign(self, arrivals: &BTreeMap<usize, Arrival>) -> Result<(), Refusal> {
        const MAX_NAMED: usize = 5;
        let foreign = arrivals.values().filter(|each| each.title == Title::Foreign && !self.adopts_all());
        let names: Vec<String> = foreign.take(MAX_NAMED).map(|each| each.entry.key.to_string()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let message = format!(
            "{} exists and cannot be imported into the release, since its ownership metadata is not the release's \
             own; helm.takeOwnership would adopt it",
            names.join(", ")
        );
        Err(Refusal::new(Fault::Transient, message))
    }

    /// Helm would delete the hook to start it anew.
    fn refuse_running_hook(self, facts: &Facts) -> Result<(), Halt> {
        let transition = self.change.transition;
        let has_failed = self.change.history.last().is_some_and(|newest| newest.phase == Phase::Failed);
        let is_task = |index: &usize| transition.runs(*index) && post_render::is_task(&transition.after[*index].body);
        let tasks =
            (0..transition.after.len()).filter(is_task).filter(|_| has_failed && self.occasion == Occasion::Deploy);
        let Some(index) = method::those_that(tasks, Question::HookRuns, facts)?.pop() else { return Ok(()) };
        let key = &transition.after[index].key;
        Err(Refusal::new(Fault::Transient, format!("the hook {key} of an earlier attempt is still running")).into())
    }

    /// The objects to try.
    fn due(self) -> Vec<usize> {
        let transition = self.change.transition;
        // A first install has nothing to protect, so only what Helm's own errors would not mend is tried.
        let is_brief = self.occasion == Occasion::Deploy
            && self.change.history.is_empty()
            && self.relatives.is_empty()
            && webhooks::of_lost_release(self.change).next().is_none()
            && !self.adopts_all()
            && self.method == Method::ServerSide
            && !method::needs_care(transition);
        let is_due = |index: &usize| match &transition.after[*index] {
            each if is_brief => {
                !each.is_hook()
                    && !merge_keys::is_built_in(&each.key.api_version)
                    && merge::has_null(&each.body["spec"])
            }
            each if each.is_hook() => transition.runs(*index),
            _ => !transition.is_unchanged(*index),
        };
        (0..transition.after.len()).filter(is_due).collect()
    }

    /// Only a webhook that is seen to be in the way is touched before the hooks have run.
    fn lift_webhooks(self, trial: &Trial<'_>, departures: &mut Departures, facts: &Facts) -> Result<Vec<Step>, Halt> {
        if self.round != Round::First {
            return Ok(Vec::new());
        }
        let dead = webhooks::dead_survivors(self.change, trial, facts)?;
        if !dead.is_empty() {
            let steps = dead.iter().map(|each| Step::Delete(each.key.clone())).collect();
            departures.decisions.extend(dead.into_iter().map(|each| (each, DeleteDecision::Delete)));
            return Ok(steps);
        }
        let (of_relatives, obstacles) = webhooks::lifts_of_relatives(self.change, self.relatives, facts)?;
        let mut lifts = webhooks::lifts(self.change.transition, departures);
        lifts.extend(of_relatives);
        if lifts.is_empty() {
            return Ok(Vec::new());
        }
        let of_record = Question::RecordWrite(self.change.scope.release.clone());
        facts.require(lifts.iter().map(|(key, _)| Question::Whole((*key).clone())).chain([of_record.clone()]))?;
        let results: Vec<_> =
            trial.results.iter().map(|(_, result)| *result).chain([facts.dry_run(of_record)?]).collect();
        let is_in_the_way = |live: &Value| {
            results
                .iter()
                .any(|each| matches!(each, DryRunResult::Refused(error) if super::exceptions::is_named_in(live, error)))
        };
        lifts.retain(|(key, _)| facts.whole(key).is_ok_and(|live| live.is_some_and(is_in_the_way)));
        let lifted: Vec<_> =
            obstacles.into_iter().filter(|each| lifts.iter().any(|(key, _)| **key == each.key)).collect();
        let steps = lifts.into_iter().map(|(_, step)| step).collect();
        departures.decisions.extend(lifted.into_iter().map(|each| (each, DeleteDecision::Delete)));
        Ok(steps)
    }

    fn crds_needed_first(self, facts: &Facts) -> Result<Vec<Declared>, Halt> {
        let transition = self.change.transition;
        if self.round != Round::First {
            return Ok(Vec::new());
        }
        let mut needed = crds::templated(transition, facts)?;
        needed.extend(crds::of_chart(transition, self.chart_crds, self.upgrades_crds, facts)?);
        Ok(needed)
    }

    fn judge(
        self,
        due: &[usize],
        trial: &Trial<'_>,
        departures: &Departures,
        crds: &[Declared],
        lifts_webhooks: bool,
    ) -> Result<(), Refusal> {
        let transition = self.change.transition;
        let mut objections = Objections::default();
        for (index, result) in &trial.results {
            let key = &transition.after[*index].key;
            let lacks_home = self.occasion == Occasion::Preview { lacks_namespace: true }
                && key.namespace == transition.release.namespace;
            match result {
                DryRunResult::Refused(error) if lacks_home && error.code() == 404 => {}
                // The next round tries it again, without that webhook.
                DryRunResult::Refused(error) if lifts_webhooks && !error.proves_invalid() => {}
                DryRunResult::Refused(error) => objections.refused.push((*index, error)),
                DryRunResult::Immutable(error) => {
                    let decision = departures.decisions.iter().find(|(each, _)| each.key == *key);
                    if let Some((_, DeleteDecision::Keep(why))) = decision {
                        objections.immutable.push((*index, error, *why));
                    }
                }
                _ => {}
            }
        }
        let prospects = Prospects {
            due,
            crds: crds.iter().map(|each| &each.body).collect(),
            trusts_hooks: self.occasion != Occasion::Diagnosis { hooks_have_run: true },
            trusts_webhooks: self.round != Round::Settling && !matches!(self.occasion, Occasion::Diagnosis { .. }),
        };
        objections.judge(transition, prospects)
    }

    /// A person's revision that this deploy may have to go back to. Anyone in the namespace could have written its
    /// record, so the ledger takes from it only what is running, in the form in which it runs.
    fn restate_base(self, facts: &Facts) -> Result<Option<Vec<Value>>, Halt> {
        let Change { transition, history, .. } = self.change;
        let fallback = self.origin.stamp.as_ref().and_then(|stamp| stamp.verify.as_ref()?.fallback);
        if !history::base(history).is_some_and(|base| base.trust == Trust::Unknown && Some(base.number) == fallback) {
            return Ok(None);
        }
        facts.require(transition.before.iter().map(|old| Question::Whole(old.key.clone())))?;
        let mut running = Vec::new();
        for Declared { key, body } in &transition.before {
            let is_marked = |live: &&Value| ownership::holder(live, &transition.release, "") == Holder::Us;
            let Some(live) = facts.whole(key)?.filter(is_marked) else { continue };
            let mut object = body.clone();
            desired::normalise(&mut object);
            let policy = Policy { rules: &IgnoreRules::default(), trusted: None, widen: false };
            if compare::compare(&desired::as_applied(object.clone(), &transition.release), live, policy).is_some() {
                let declared = object.clone();
                merge::adopt_edits(&mut object, &declared, live);
            }
            running.push(object);
        }
        Ok(Some(running))
    }

    fn ledger_after(
        self,
        number: u32,
        trial: &Trial<'_>,
        amended: &[(usize, Value)],
        restated: Option<&[Value]>,
    ) -> Ledger {
        let Change { transition, history, .. } = self.change;
        let amended: BTreeMap<usize, &Value> = amended.iter().map(|(index, body)| (*index, body)).collect();
        let mut content = RecordDigests::default();
        for (index, each) in transition.after.iter().enumerate() {
            // Helm leaves a hook out of the manifest even if it names no event.
            let is_hook = each.body["metadata"]["annotations"].get(marks::HOOK).is_some();
            let digests = if is_hook { &mut content.hooks_and_crds } else { &mut content.objects };
            digests.insert(transition::digest(amended.get(&index).copied().unwrap_or(&each.body)));
        }
        content.hooks_and_crds.extend(self.chart_crds.iter().filter_map(ChartCrd::digest_in_record));

        let mut ledger = self.change.ledger.clone();
        let base = history::base(history);
        if let Some((base, objects)) = base.zip(restated) {
            let content =
                RecordDigests { objects: objects.iter().map(transition::digest).collect(), ..RecordDigests::default() };
            ledger.inherit(RevisionEntry::new(base, content), Vec::new(), false);
        }
        let server_side = trial.method == Method::ServerSide;
        let made = Revision { number, origin: Some(self.origin.clone()), server_side, ..Revision::default() };
        let fallback = made.verify().and_then(|verify| verify.fallback);
        let needed: Vec<u32> = base.map(|base| base.number).into_iter().chain(fallback).collect();
        ledger.add_revision(RevisionEntry::new(&made, content), history, &needed);
        if let Some(first) = transition.members().next().map(|index| &transition.after[index].body) {
            ledger.set_id = first.annotation(marks::SET_ID).into();
            ledger.agent_mark = first.annotation(marks::AGENT).into();
        }
        ledger
    }

    /// Helm goes from the manifest of its base.
    fn rewrite_records(self, mut shown: Vec<Value>, restated: Option<Vec<Value>>) -> Vec<Step> {
        let Change { transition, history, .. } = self.change;
        let Some(base) = history::base(history) else { return Vec::new() };
        shown.iter_mut().for_each(desired::normalise);
        let as_stored: HashSet<&Value> = transition.before.iter().map(|old| &old.body).collect();
        let is_as_stored =
            base.is_plain && shown.len() == as_stored.len() && shown.iter().all(|each| as_stored.contains(each));
        let listing = match restated {
            Some(objects) => Listing::Replaced { objects, shown },
            None if is_as_stored => return Vec::new(),
            None => Listing::Shown(shown),
        };
        vec![Step::RewriteRecord { revision: base.number, listing }]
    }
}

/// After an upgrade has succeeded: deletes what Helm was not to delete, or did not know of.
pub fn plan_pruning(change: Change<'_>, facts: &Facts) -> Result<ChangePlan, Halt> {
    let candidates = departures::candidates(change, Role::Leaving, change.transition.departing(change.ledger), facts)?;
    let departures = Departures::judge(change.scope, candidates, facts)?;
    let first = departures.awaiting_operator(change.scope.retention.now);
    let continues = !first.is_empty();
    let steps = if continues {
        departures::delete_and_wait(&first)
    } else {
        departures.to_delete(Role::Leaving).map(|each| Step::Delete(each.key.clone())).collect()
    };
    Ok(ChangePlan { steps, helm: None, continues, decisions: departures.decisions })
}
