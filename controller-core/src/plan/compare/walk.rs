//! The walk over maps and single values.

use serde_json::{Map, Value};

use super::{Difference, Policy};
use crate::api::object::Object;
use crate::plan::owners::Owners;
use crate::plan::pointer::{self, PathSegment};

pub(super) enum FieldChange {
    Keep,
    Set(Value),
    Remove,
}

pub(super) struct Walk<'a> {
    pub policy: Policy<'a>,
    kind: &'a str,
    pub path: Vec<PathSegment<'a>>,
    pub differences: Vec<Difference>,
}

/// Written by kubectl as a side effect of something that is not drift.
const KUBECTL_NOTES: [&str; 3] = [
    "kubectl.kubernetes.io/restartedAt",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/change-cause",
];

impl<'a> Walk<'a> {
    pub fn new(policy: Policy<'a>, desired: &'a Value) -> Self {
        Self { policy, kind: desired.kind(), path: Vec::new(), differences: Vec::new() }
    }

    /// `exact` is set inside an atomic value, where additions count too.
    pub fn value(
        &mut self,
        desired: Option<&'a Value>,
        live: Option<&'a Value>,
        owners: &Owners<'a>,
        exact: bool,
    ) -> FieldChange {
        let (desired, live) = (desired.filter(|value| !value.is_null()), live.filter(|value| !value.is_null()));
        if self.is_ignored(owners) || (owners.is_atomic() && self.is_our_write(owners)) {
            return FieldChange::Keep;
        }
        let Some(desired) = desired else {
            return live.map_or(FieldChange::Keep, |live| self.undeclared(live, owners, exact));
        };
        let from = self.differences.len();
        let exact_below = exact || owners.is_atomic();
        let outcome = match (desired, live) {
            (Value::Object(wanted), Some(Value::Object(found))) => {
                self.map(Some(wanted), Some(found), owners, exact_below)
            }
            (Value::Object(wanted), None) if !wanted.is_empty() => self.map(Some(wanted), None, owners, exact_below),
            (Value::Array(wanted), Some(Value::Array(found))) => self.list(wanted, found, owners, exact_below),
            (Value::Array(wanted), None) if !wanted.is_empty() => self.list(wanted, &[], owners, exact_below),
            (_, Some(found)) if is_same(desired, found) || self.is_filled_in(desired, owners) => FieldChange::Keep,
            _ => {
                self.note(owners, live.is_none() && is_empty(desired));
                FieldChange::Set(without_nulls(desired))
            }
        };
        if owners.is_atomic() {
            self.blame(from, owners);
        }
        outcome
    }

    pub fn below(&mut self, step: PathSegment<'a>, walk: impl FnOnce(&mut Self) -> FieldChange) -> FieldChange {
        self.path.push(step);
        let outcome = walk(self);
        self.path.pop();
        outcome
    }

    fn map(
        &mut self,
        desired: Option<&'a Map<String, Value>>,
        live: Option<&'a Map<String, Value>>,
        owners: &Owners<'a>,
        exact: bool,
    ) -> FieldChange {
        let mut changes = Vec::new();
        let mut is_drifted_here = false;
        for (key, wanted) in desired.into_iter().flatten().filter(|(_, wanted)| !wanted.is_null()) {
            let found = live.and_then(|live| live.get(key));
            let outcome =
                self.below(PathSegment::Key(key), |walk| walk.value(Some(wanted), found, &owners.field(key), exact));
            if !matches!(outcome, FieldChange::Keep) {
                is_drifted_here |= found.is_none_or(|found| !found.is_object() && !found.is_array());
                changes.push((key, outcome));
            }
        }
        let widen = self.policy.widen && is_drifted_here && self.is_in_body();
        if exact || widen || (self.policy.rules.strict && owners.has_hand_edits()) {
            let is_declared =
                |key: &str| desired.and_then(|desired| desired.get(key)).is_some_and(|value| !value.is_null());
            for (key, found) in live.into_iter().flatten().filter(|(key, _)| !is_declared(key)) {
                let owners = owners.field(key);
                let exact = exact || (widen && !owners.is_spoken_for());
                changes.push((
                    key,
                    self.below(PathSegment::Key(key), |walk| walk.value(None, Some(found), &owners, exact)),
                ));
            }
        }
        changes.retain(|(_, outcome)| !matches!(outcome, FieldChange::Keep));
        if changes.is_empty() {
            return FieldChange::Keep;
        }
        let mut target = live.cloned().unwrap_or_default();
        for (key, outcome) in changes {
            match outcome {
                FieldChange::Set(value) => target.insert(key.clone(), value),
                _ => target.remove(key),
            };
        }
        FieldChange::Set(Value::Object(target))
    }

    /// Something that the bundle does not declare goes only from an atomic value, or in strict mode.
    fn undeclared(&mut self, live: &'a Value, owners: &Owners<'a>, exact: bool) -> FieldChange {
        let by_hand = self.policy.rules.strict && owners.has_hand_edits() && !self.is_never_drift();
        if !exact && !by_hand {
            return FieldChange::Keep;
        }
        let goes = exact || owners.is_only_by_hand();
        let is_element = matches!(self.path.last(), Some(PathSegment::Item { .. }));
        let is_whole = exact || is_element || owners.is_atomic() || !(live.is_object() || live.is_array());
        if goes && is_whole && !self.policy.rules.paths.iter().any(|pattern| pattern.is_below(&self.path)) {
            self.note(owners, false);
            return FieldChange::Remove;
        }
        let outcome = match live {
            // Half an element would be invalid, so one that must stay, stays whole.
            _ if is_element => FieldChange::Keep,
            Value::Object(found) => self.map(None, Some(found), owners, goes && is_whole),
            Value::Array(found) => self.list(&[], found, owners, goes && is_whole),
            _ => FieldChange::Keep,
        };
        match outcome {
            FieldChange::Set(rest) if goes && is_empty(&rest) => {
                self.note(owners, false);
                FieldChange::Remove
            }
            outcome => outcome,
        }
    }

    pub fn is_ignored(&self, owners: &Owners<'_>) -> bool {
        let rules = self.policy.rules;
        let is_accepted =
            |manager: &str| rules.managers.iter().any(|(name, path)| name == manager && path.covers(&self.path));
        rules.paths.iter().any(|pattern| pattern.covers(&self.path))
            || (owners.is_atomic() && owners.foreign().any(|claim| is_accepted(claim.manager)))
    }

    /// Nobody has changed a field that we still own. It differs only as the server or a webhook made our write differ.
    pub fn is_our_write(&self, owners: &Owners<'_>) -> bool {
        self.policy.trusted.is_some() && owners.is_ours()
    }

    /// Whether a controller has put its value where the bundle left room for one.
    fn is_filled_in(&self, desired: &Value, owners: &Owners<'_>) -> bool {
        let is_injected_ca = matches!(self.path.last(), Some(PathSegment::Key("caBundle")))
            && ["WebhookConfiguration", "CustomResourceDefinition", "APIService"]
                .iter()
                .any(|kind| self.kind.ends_with(kind));
        (is_injected_ca || desired.as_str() == Some("")) && owners.is_set_by_controller()
    }

    fn is_never_drift(&self) -> bool {
        match self.path.as_slice() {
            [PathSegment::Key("status")] => true,
            [PathSegment::Key("metadata"), PathSegment::Key(key)] => !["labels", "annotations"].contains(key),
            [.., PathSegment::Key("annotations"), PathSegment::Key(key)] => KUBECTL_NOTES.contains(key),
            _ => false,
        }
    }

    pub fn is_in_body(&self) -> bool {
        !self.path.is_empty() && !self.path.iter().any(|step| matches!(step, PathSegment::Key("metadata")))
    }

    pub fn note(&mut self, owners: &Owners<'_>, doubtful: bool) {
        self.differences.push(Difference { pointer: pointer::in_live(&self.path), writers: Vec::new(), doubtful });
        self.blame(self.differences.len() - 1, owners);
    }

    /// Names `owners` for the differences since `from` that name nobody yet.
    pub fn blame(&mut self, from: usize, owners: &Owners<'_>) {
        for difference in self.differences.iter_mut().skip(from).filter(|each| each.writers.is_empty()) {
            difference.writers = owners.foreign().map(|claim| (claim.manager.into(), claim.time.into())).collect();
        }
    }
}

fn is_same(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        _ => desired == live,
    }
}

/// Go's zero values, which the server may leave out.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

pub(super) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let present = members.iter().filter(|(_, member)| !member.is_null());
            present.map(|(key, member)| (key.clone(), without_nulls(member))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
