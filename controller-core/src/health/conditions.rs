//! An object's conditions, without those that its bundle ignores.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::object::Object;

/// Rancher keeps conditions here for kinds whose status it does not own.
pub const ANNOTATION: &str = "cattle.io/status";

#[derive(Clone, Copy)]
pub struct ObjectCondition<'a> {
    pub kind: &'a str,
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
}

impl<'a> ObjectCondition<'a> {
    /// Also takes a status that is a bool, or in another case.
    pub fn lenient(raw: &'a Value) -> Self {
        let written = Self::read(raw);
        let is = |flag: bool, word: &str| raw["status"] == flag || written.status.eq_ignore_ascii_case(word);
        let known = [(true, "True"), (false, "False")].into_iter().find(|(flag, word)| is(*flag, word));
        Self { status: known.map_or(written.status, |(_, word)| word), ..written }
    }

    fn read(raw: &'a Value) -> Self {
        let text = |key: &str| raw[key].as_str().unwrap_or_default();
        Self { kind: text("type"), status: text("status"), reason: text("reason"), message: text("message") }
    }

    pub fn is(&self, kind: &str, status: &str) -> bool {
        self.kind == kind && self.status == status
    }
}

pub struct Conditions<'a> {
    in_status: Vec<&'a Value>,
    annotated: Vec<Value>,
}

impl<'a> Conditions<'a> {
    pub fn of(object: &'a Value, ignored: &[BTreeMap<String, String>]) -> Self {
        let counts = |raw: &&Value| !is_ignored(raw, ignored);
        let annotation: Value = serde_json::from_str(object.annotation(ANNOTATION)).unwrap_or_default();
        Self {
            in_status: object.items("/status/conditions").iter().filter(counts).collect(),
            annotated: annotation.items("/conditions").iter().filter(counts).cloned().collect(),
        }
    }

    /// Without those that Fleet reads as a failure, though they only say that nothing is going on.
    pub fn without_idle(mut self) -> Self {
        self.in_status.retain(|raw| {
            let each = ObjectCondition::read(raw);
            let is_idle = match each.kind {
                "Drained" | "Inactive" | "Pending" | "Removed" | "Updating" | "Waiting" => true,
                "ScalingActive" => each.reason == "ScalingDisabled",
                _ => false,
            };
            !(is_idle && each.status == "False")
        });
        self
    }

    /// Those in `status.conditions`.
    pub fn own(&self) -> impl Iterator<Item = ObjectCondition<'_>> {
        self.in_status.iter().map(|raw| ObjectCondition::read(raw))
    }

    /// Those in Rancher's annotation too.
    pub fn all(&self) -> impl Iterator<Item = ObjectCondition<'_>> {
        self.own().chain(self.annotated.iter().map(ObjectCondition::read))
    }

    pub fn find(&self, kind: &str) -> Option<ObjectCondition<'_>> {
        self.own().find(|each| each.kind == kind)
    }

    pub fn has(&self, kind: &str, status: &str) -> bool {
        self.own().any(|each| each.is(kind, status))
    }
}

/// The object without the ignored conditions, at any depth of its status. It is borrowed if it has none of them.
pub fn without_ignored<'a>(object: &'a Value, ignored: &[BTreeMap<String, String>]) -> Cow<'a, Value> {
    if ignored.is_empty() {
        return Cow::Borrowed(object);
    }
    let mut visible = object.clone();
    if let Some(status) = visible.get_mut("status") {
        drop_ignored(status, ignored);
    }
    if visible["status"] == object["status"] { Cow::Borrowed(object) } else { Cow::Owned(visible) }
}

fn drop_ignored(value: &mut Value, ignored: &[BTreeMap<String, String>]) {
    if let Some(Value::Array(listed)) = value.get_mut("conditions") {
        listed.retain(|raw| !is_ignored(raw, ignored));
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_ignored(item, ignored)),
        Value::Object(members) => members.values_mut().for_each(|member| drop_ignored(member, ignored)),
        _ => {}
    }
}

fn is_ignored(raw: &Value, ignored: &[BTreeMap<String, String>]) -> bool {
    ignored.iter().any(|entry| entry.iter().all(|(key, value)| raw[key] == *value))
}
