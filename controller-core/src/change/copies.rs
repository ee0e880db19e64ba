//! `downstreamResources`: Secrets and ConfigMaps that are copied from the manager, and go back with a rollback.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::deletion::{self, Candidate, DeleteDecision, DeleteScope, Role};
use super::facts::{Facts, Halt, Question};
use super::steps::{ChangePlan, Step};
use crate::api::keys::ObjectKey;
use crate::api::ledger::{self, BACKUP_LABEL, CopyChange, Ledger, ObjectEntry, Provenance};
use crate::api::object::Object;
use crate::api::retained::Retained;
use crate::api::revision::Revision;
use crate::api::{marks, names};
use crate::bundle::post_render;

const COPY_TYPE: &str = "mooring.dev/copy-type";

#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub scope: &'a DeleteScope,
    pub ledger: &'a Ledger,
    pub agent_namespace: &'a str,
}

/// What a change of causes a deploy.
pub fn payload(object: &Value) -> Value {
    json!([object["type"], object["data"], object["binaryData"]])
}

impl Copies<'_> {
    /// Writes the copies that are missing or differ. With `revision`, that deploy can be undone.
    pub fn plan_writing(
        self,
        originals: &[Value],
        keeps_resources: bool,
        revision: Option<(u32, &[Revision])>,
        facts: &Facts,
    ) -> Result<ChangePlan, Halt> {
        let key_of =
            |original: &Value| ObjectKey { namespace: self.scope.release.namespace.clone(), ..ObjectKey::of(original) };
        facts.require(originals.iter().map(|each| Question::Whole(key_of(each))))?;
        let (mut plan, mut ledger, mut writes) = (ChangePlan::default(), self.ledger.clone(), Vec::new());
        for original in originals {
            let key = key_of(original);
            let live = facts.whole(&key)?;
            let is_wrongly_marked = |live: &Value| keeps_resources && !live.annotation(marks::AGENT).is_empty();
            let entry =
                ObjectEntry { provenance: self.provenance(&key, live), key: key.clone(), ..ObjectEntry::default() };
            if !ledger.copies.contains(&entry) {
                ledger.copies.retain(|each| each.key != key);
                ledger.copies.push(entry);
            }
            if live.is_some_and(|live| is_current(live, original) && !is_wrongly_marked(live)) {
                continue;
            }
            if let Some((revision, _)) = revision.filter(|_| live.is_none_or(|live| payload(live) != payload(original)))
                && !ledger.copy_changes.iter().any(|each| each.revision == revision && each.key == key)
            {
                let name =
                    format!("mooring-copy-{:.32}", names::sha256_hex(format!("{} {key} {revision}", ledger.release)));
                plan.steps.extend(live.map(|live| Step::BackUpCopy(backup(&name, live))));
                ledger.copy_changes.push(CopyChange { revision, key: key.clone(), backup: live.map(|_| name) });
            }
            self.write(self.copy_of(original, live, keeps_resources), live, &mut writes, &mut plan);
        }
        let oldest = revision.and_then(|(_, history)| history.first()).map_or(0, |oldest| oldest.number);
        let outdated: Vec<_> = ledger.copy_changes.extract_if(.., |each| each.revision <= oldest).collect();
        plan.steps.push(Step::WriteLedger(Box::new(ledger)));
        plan.steps.extend(writes);
        self.delete_backups(&outdated, &mut plan, facts)?;
        Ok(plan)
    }

    /// Takes the copies back to what they held at the revision `to`.
    pub fn plan_restoring(self, to: u32, facts: &Facts) -> Result<ChangePlan, Halt> {
        // Of several changes to one copy, the earliest comes last and so stays.
        let undone = self.ledger.copy_changes.iter().rev().filter(|each| each.revision > to);
        let earliest: BTreeMap<&ObjectKey, &CopyChange> = undone.map(|each| (&each.key, each)).collect();
        let read = earliest.values().flat_map(|each| self.backup_key(each).into_iter().chain([each.key.clone()]));
        facts.require(read.map(Question::Whole))?;
        let (mut plan, mut writes) = (ChangePlan::default(), Vec::new());
        for (key, change) in earliest {
            let Some(live) = facts.whole(key)? else { continue };
            let Some(backup) = self.backup_key(change) else {
                self.delete(self.candidate(live), &mut writes, &mut plan);
                continue;
            };
            let Some(backup) = facts.whole(&backup)? else { continue };
            let mut copy = live.clone();
            for section in ["data", "binaryData"] {
                copy[section] = backup[section].clone();
            }
            copy["type"] = backup["metadata"]["annotations"][COPY_TYPE].clone();
            if let Value::Object(members) = &mut copy {
                members.retain(|_, member| !member.is_null());
            }
            if payload(&copy) != payload(live) {
                self.write(copy, Some(live), &mut writes, &mut plan);
            }
        }
        plan.steps = writes;
        Ok(plan)
    }

    /// After the release is uninstalled. `found` is the metadata of the copies in its namespace.
    pub fn plan_removal(self, found: &[Value]) -> ChangePlan {
        let (mut plan, mut steps) = (ChangePlan::default(), Vec::new());
        for copy in found {
            self.delete(self.candidate(copy), &mut steps, &mut plan);
        }
        ChangePlan { steps, ..plan }
    }

    /// Before a release is forgotten: it keeps all that it had, also what a deploy that never got through has retained.
    pub fn plan_keeping(self, facts: &Facts) -> Result<ChangePlan, Halt> {
        let own = facts.retained()?.iter().filter(|note| note.release == self.scope.release && note.choice.is_none());
        let steps = own.map(|note| Step::Retain(Box::new(Retained { until: None, ..note.clone() }))).collect();
        Ok(ChangePlan { steps, ..ChangePlan::default() })
    }

    /// Once the release is gone: the backups, and then the ledger itself.
    pub fn plan_closing(self, facts: &Facts) -> Result<ChangePlan, Halt> {
        let (mut plan, mut steps) = (ChangePlan::default(), Vec::new());
        self.delete_backups(&self.ledger.copy_changes, &mut plan, facts)?;
        let key = ObjectKey::new("v1", "Secret", self.agent_namespace, &ledger::secret_name(&self.scope.release));
        if let Some(live) = facts.metadata(&key)? {
            self.delete(Candidate { key, ..Candidate::new(Role::Own, live.clone()) }, &mut steps, &mut plan);
        }
        plan.steps.extend(steps);
        Ok(plan)
    }

    /// A Secret that a copy has overwritten is someone else's, and is never deleted.
    fn provenance(self, key: &ObjectKey, live: Option<&Value>) -> Provenance {
        let Some(live) = live else { return Provenance::Created };
        let is_ours = |entry: &Value| [marks::OWN_MANAGER, marks::FLEET_MANAGER].contains(&entry.text("/manager"));
        let managers = live.items("/metadata/managedFields");
        let is_fleets = managers.iter().any(|entry| entry["manager"] == marks::FLEET_MANAGER);
        match self.ledger.copies.iter().find(|each| each.key == *key) {
            _ if live.label(marks::COPIED_FOR).is_empty() => Provenance::Adopted,
            Some(entry) => entry.provenance,
            None if !live.annotation(marks::AGENT).is_empty() => Provenance::Created,
            None if is_fleets && managers.iter().all(is_ours) => Provenance::Inherited,
            None => Provenance::Adopted,
        }
    }

    fn candidate(self, live: &Value) -> Candidate {
        let key = ObjectKey::of(live);
        let entry = ObjectEntry { provenance: self.provenance(&key, Some(live)), key, ..ObjectEntry::default() };
        Candidate { entry: Some(entry), ..Candidate::new(Role::Copy, live.clone()) }
    }

    /// Returns whether the rules let it go.
    fn delete(self, candidate: Candidate, steps: &mut Vec<Step>, plan: &mut ChangePlan) -> bool {
        let is_deleted = deletion::may_go(self.scope, &candidate);
        if is_deleted {
            steps.push(Step::Delete(candidate.key.clone()));
            plan.decisions.push((candidate, DeleteDecision::Delete));
        }
        is_deleted
    }

    /// What may not be deleted is overwritten, and the server says why it cannot be.
    fn write(self, mut copy: Value, live: Option<&Value>, steps: &mut Vec<Step>, plan: &mut ChangePlan) {
        let mut remaking = Vec::new();
        let is_fixed = |live: &&Value| is_fixed_otherwise(live, &copy);
        let is_remade =
            live.filter(is_fixed).is_some_and(|live| self.delete(self.candidate(live), &mut remaking, plan));
        if is_remade {
            if let Some(Value::Object(metadata)) = copy.get_mut("metadata") {
                metadata.retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
            }
            steps.push(Step::TryCopy(copy.clone()));
            steps.extend(remaking);
        }
        steps.push(Step::WriteCopy { copy, exists: live.is_some() && !is_remade });
    }

    fn backup_key(self, change: &CopyChange) -> Option<ObjectKey> {
        Some(ObjectKey::new("v1", &change.key.kind, self.agent_namespace, change.backup.as_ref()?))
    }

    fn delete_backups(self, changes: &[CopyChange], plan: &mut ChangePlan, facts: &Facts) -> Result<(), Halt> {
        let keys: Vec<_> = changes.iter().filter_map(|each| self.backup_key(each)).collect();
        facts.require(keys.iter().cloned().map(Question::Metadata))?;
        let mut steps = Vec::new();
        for key in keys {
            if let Some(live) = facts.metadata(&key)? {
                self.delete(Candidate { key, ..Candidate::new(Role::Own, live.clone()) }, &mut steps, plan);
            }
        }
        plan.steps.extend(steps);
        Ok(())
    }

    fn copy_of(self, original: &Value, live: Option<&Value>, keeps_resources: bool) -> Value {
        let mut copy = original.clone();
        let new = || json!({"name": original.name(), "namespace": self.scope.release.namespace});
        copy["metadata"] = live.map_or_else(new, |live| live["metadata"].clone());
        for section in ["labels", "annotations"] {
            for (key, value) in original["metadata"][section].as_object().into_iter().flatten() {
                copy["metadata"][section][key] = value.clone();
            }
        }
        copy.set_label(marks::COPIED_FOR, &self.scope.retention.bundle);
        // Only a copy that we made is ever swept up without its release.
        if keeps_resources {
            post_render::drop_agent_mark(&mut copy);
        } else if live.is_none() {
            copy.set_annotation(marks::AGENT, self.agent_namespace);
        }
        copy
    }
}

/// A Secret's backup is of the plain type, so that no controller acts on it.
fn backup(name: &str, live: &Value) -> Value {
    let mut backup =
        json!({"apiVersion": "v1", "kind": live.kind(), "metadata": {"name": name, "labels": {BACKUP_LABEL: "v1"}}});
    for section in ["data", "binaryData"].into_iter().filter(|section| live[section].is_object()) {
        backup[section] = live[section].clone();
    }
    if let Some(kind) = live["type"].as_str() {
        backup.set_annotation(COPY_TYPE, kind);
    }
    backup
}

/// A Secret's type cannot change, and no data of an immutable object can.
fn is_fixed_otherwise(live: &Value, wanted: &Value) -> bool {
    live["type"] != wanted["type"]
        || (live["immutable"] == true && (payload(live) != payload(wanted) || wanted["immutable"] != true))
}

/// Two bundles may share a copy, so it is enough that one of them has labelled it.
fn is_current(live: &Value, original: &Value) -> bool {
    let has_all = |section: &str| {
        let wanted = original["metadata"][section].as_object().into_iter().flatten();
        wanted.filter(|(key, _)| *key != marks::COPIED_FOR).all(|(key, value)| live["metadata"][section][key] == *value)
    };
    payload(live) == payload(original)
        && has_all("labels")
        && has_all("annotations")
        && !live.label(marks::COPIED_FOR).is_empty()
}
