//! The walk over lists: by key where the server merges them so, else by position.

use serde_json::Value;

use super::walk::{FieldChange, Walk, without_nulls};
use crate::plan::owners::Owners;
use crate::plan::pairing::Keys;
use crate::plan::pointer::PathSegment;

/// An element of the target list, and the index of the desired element that it stands for.
type Slot = (Option<usize>, Value);

impl<'a> Walk<'a> {
    pub fn list(&mut self, desired: &'a [Value], live: &'a [Value], owners: &Owners<'a>, exact: bool) -> FieldChange {
        let keys = Keys::of(owners, desired, live).filter(|_| !exact);
        // An empty list that nobody owns was filled by admission or by defaults.
        let is_filled_in = desired.is_empty() && !exact;
        let target = match keys {
            Some(keys) => self.by_key(&keys, desired, live, owners),
            None if is_filled_in => return FieldChange::Keep,
            None => self.by_position(desired, live, exact),
        };
        if target == live { FieldChange::Keep } else { FieldChange::Set(Value::Array(target)) }
    }

    fn by_position(&mut self, desired: &'a [Value], live: &'a [Value], exact: bool) -> Vec<Value> {
        let nobody = Owners::default();
        let mut target = Vec::new();
        for index in 0..desired.len().max(live.len()) {
            let (wanted, found) = (desired.get(index), live.get(index));
            let step = PathSegment::Item { desired: wanted.map(|_| index), live: found.map(|_| index) };
            let outcome = self.below(step, |walk| match (wanted, found) {
                (Some(wanted), None) => walk.missing(wanted, &nobody),
                _ => walk.value(wanted, found, &nobody, exact || wanted.is_none()),
            });
            target.extend(applied(outcome, found));
        }
        if target.len() < live.len() {
            self.note(&nobody, false);
        }
        target
    }

    fn by_key(&mut self, keys: &Keys<'a>, desired: &'a [Value], live: &'a [Value], list: &Owners<'a>) -> Vec<Value> {
        let pairs = keys.pair(desired, live, list);
        let mut absent = Vec::new();
        for (index, wanted) in desired.iter().enumerate().filter(|(index, _)| pairs[*index].is_none()) {
            let step = PathSegment::Item { desired: Some(index), live: None };
            if let FieldChange::Set(element) =
                self.below(step, |walk| walk.missing(wanted, &keys.owners_of(wanted, list)))
            {
                absent.push((index, element));
            }
        }
        let widen = self.policy.widen && !absent.is_empty() && self.is_in_body();
        let mut slots: Vec<Slot> = Vec::new();
        let mut stands_for = vec![None; live.len()];
        for (index, place) in pairs.iter().enumerate().filter_map(|(index, place)| Some((index, (*place)?))) {
            stands_for[place] = Some(index);
        }
        for (place, (found, index)) in live.iter().zip(stands_for).enumerate() {
            let owners = keys.owners_of(found, list);
            let outcome = self.below(PathSegment::Item { desired: index, live: Some(place) }, |walk| match index {
                Some(index) => walk.element(keys, &desired[index], found, &owners),
                None => walk.value(None, Some(found), &owners, widen && !owners.is_spoken_for()),
            });
            if matches!(outcome, FieldChange::Remove) {
                self.note(&owners, false);
            }
            slots.extend(applied(outcome, Some(found)).map(|element| (index, element)));
        }
        self.restore_order(&mut slots);
        for (index, element) in absent {
            let after = slots.iter().rposition(|(other, _)| other.is_some_and(|other| other < index));
            slots.insert(after.map_or(0, |place| place + 1), (Some(index), element));
        }
        slots.into_iter().map(|(_, element)| element).collect()
    }

    fn missing(&mut self, desired: &Value, owners: &Owners<'a>) -> FieldChange {
        if self.is_ignored(owners) || self.is_our_write(owners) {
            return FieldChange::Keep;
        }
        self.note(&Owners::default(), false);
        FieldChange::Set(without_nulls(desired))
    }

    fn element(&mut self, keys: &Keys<'a>, desired: &'a Value, live: &'a Value, owners: &Owners<'a>) -> FieldChange {
        if keys.is_set() {
            return FieldChange::Keep;
        }
        if keys.is_another(desired, live) {
            // The server derives fields from the key, such as a Service's target port, so none of them can stay.
            return self.value(Some(desired), Some(live), owners, true);
        }
        let outcome = self.value(Some(desired), Some(live), owners, false);
        if owners.is_ours() || owners.foreign().next().is_none() {
            return outcome;
        }
        // Someone else made this element, so a key field that we leave to the server may be theirs.
        let Some(mut element) = applied(outcome, Some(live)) else { return FieldChange::Keep };
        for (field, _) in live.as_object().into_iter().flatten() {
            if keys.defaulted(desired).any(|defaulted| defaulted == field) {
                let owners = owners.field(field);
                let from = self.differences.len();
                let outcome =
                    self.below(PathSegment::Key(field), |walk| walk.value(None, live.get(field), &owners, true));
                self.differences.iter_mut().skip(from).for_each(|difference| difference.doubtful = true);
                if let (FieldChange::Remove, Some(members)) = (outcome, element.as_object_mut()) {
                    members.remove(field);
                }
            }
        }
        FieldChange::Set(element)
    }

    /// Puts declared elements back in their order, in the lists where order has a meaning.
    fn restore_order(&mut self, slots: &mut [Slot]) {
        let places: Vec<usize> = (0..slots.len()).filter(|place| slots[*place].0.is_some()).collect();
        let is_ordered = matches!(self.path.last(), Some(PathSegment::Key("initContainers" | "env")));
        if !is_ordered || places.is_sorted_by_key(|place| slots[*place].0) {
            return;
        }
        let mut declared: Vec<Slot> = places.iter().map(|place| slots[*place].clone()).collect();
        declared.sort_by_key(|(index, _)| *index);
        for (place, slot) in places.into_iter().zip(declared) {
            slots[place] = slot;
        }
        self.note(&Owners::default(), false);
    }
}

fn applied(outcome: FieldChange, live: Option<&Value>) -> Option<Value> {
    match outcome {
        FieldChange::Keep => live.cloned(),
        FieldChange::Set(value) => Some(value),
        FieldChange::Remove => None,
    }
}
