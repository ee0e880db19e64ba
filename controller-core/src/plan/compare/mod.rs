//! Compares one live object with what is desired, and builds the live object as it should be.
//!
//! A local comparison can prove that nothing differs, but not that something does: the server may spell, default or
//! mutate the target back into the live object. [`Comparison::confirmed_by`] takes its answer.

mod lists;
mod walk;

use serde_json::Value;

use super::managers::DeployWrites;
use super::owners::Owners;
use super::ownership;
use super::rules::IgnoreRules;
use crate::api::drift_monitor::Author;

#[derive(Clone, Copy, Debug)]
pub struct Policy<'a> {
    pub rules: &'a IgnoreRules,
    /// The writes that hold what we want. There are none after a manual `helm upgrade`.
    pub trusted: Option<DeployWrites>,
    /// Also drop what others put beside a drifted field. For fields that exclude each other, such as a volume's
    /// sources, where the narrow target is invalid.
    pub widen: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// Where the live object differs.
    pub pointer: String,
    /// Field managers and when they wrote. The server keeps no record of who removed a field.
    pub writers: Vec<(String, String)>,
    /// Only the server can tell whether this is drift: an empty value that it may just have left out, say.
    pub doubtful: bool,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    /// The live object with every difference undone, and nothing else changed.
    pub target: Value,
    pub differences: Vec<Difference>,
}

/// `None` if `live` is as desired.
pub fn compare(desired: &Value, live: &Value, policy: Policy<'_>) -> Option<Comparison> {
    let policy = Policy { trusted: policy.trusted.filter(|_| !ownership::is_restored(live)), ..policy };
    let mut walk = walk::Walk::new(policy, desired);
    match walk.value(Some(desired), Some(live), &Owners::of(live, policy.trusted.unwrap_or(DeployWrites::ALL)), false) {
        walk::FieldChange::Set(target) => Some(Comparison { target, differences: walk.differences }),
        _ => None,
    }
}

impl Comparison {
    /// Keeps the differences that remain in `answer`, the server's version of the target. `None` if none do.
    pub fn confirmed_by(mut self, answer: &Value, live: &Value) -> Option<Self> {
        let at = |object: &'_ Value, pointer: &str| object.pointer(pointer).filter(|value| !value.is_null()).cloned();
        self.differences.retain(|each| at(answer, &each.pointer) != at(live, &each.pointer));
        let mut target = live.clone();
        // Lists go last, since a replaced list moves the elements that other pointers name.
        let mut pointers: Vec<&str> = self.differences.iter().map(|each| each.pointer.as_str()).collect();
        pointers.sort_by_key(|pointer| std::cmp::Reverse(pointer.len()));
        for pointer in pointers {
            put(&mut target, pointer, at(answer, pointer));
        }
        (!self.differences.is_empty()).then_some(Self { target, ..self })
    }

    pub fn is_doubtful(&self) -> bool {
        self.differences.iter().all(|each| each.doubtful)
    }

    /// Who wrote the drifted fields, the latest first.
    pub fn authors(&self) -> Vec<Author> {
        const MAX_FIELDS: usize = 5;
        let mut authors: Vec<Author> = Vec::new();
        for difference in &self.differences {
            for (manager, time) in &difference.writers {
                match authors.iter_mut().find(|author| author.manager == *manager) {
                    Some(author)
                        if author.fields.len() >= MAX_FIELDS || author.fields.contains(&difference.pointer) => {}
                    Some(author) => author.fields.push(difference.pointer.clone()),
                    None => authors.push(Author {
                        manager: manager.clone(),
                        time: time.clone(),
                        fields: vec![difference.pointer.clone()],
                    }),
                }
            }
        }
        authors.sort_by(|one, other| other.time.cmp(&one.time));
        authors
    }
}

/// Sets or removes the value at `pointer`, making the maps on the way.
pub fn put(object: &mut Value, pointer: &str, value: Option<Value>) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    if value.is_some() && object.pointer(parent).is_none_or(Value::is_null) {
        put(object, parent, Some(Value::Object(serde_json::Map::new())));
    }
    let key = last.replace("~1", "/").replace("~0", "~");
    match (object.pointer_mut(parent), value) {
        (Some(Value::Object(members)), Some(value)) => drop(members.insert(key, value)),
        (Some(Value::Object(members)), None) => drop(members.remove(&key)),
        (Some(Value::Array(items)), Some(value)) => {
            if let Some(item) = key.parse().ok().and_then(|index: usize| items.get_mut(index)) {
                *item = value;
            }
        }
        _ => {}
    }
}
