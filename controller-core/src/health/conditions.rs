//! An object's conditions, without those that its bundle ignores.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::object::Object;

/// Rancher keeps conditions here for kinds whose status it does not own.
const ANNOTATION: &str = "cattle.io/status";

#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub kind: &'a str,
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
}

impl<'a> Condition<'a> {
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
        let counts = |raw: &&Value| !ignored.iter().any(|entry| entry.iter().all(|(key, value)| raw[key] == *value));
        let annotation: Value = serde_json::from_str(object.annotation(ANNOTATION)).unwrap_or_default();
        Self {
            in_status: object.items("/status/conditions").iter().filter(counts).collect(),
            annotated: annotation.items("/conditions").iter().filter(counts).cloned().collect(),
        }
    }

    /// Those in `status.conditions`, as they were written.
    pub fn raw(&self) -> &[&'a Value] {
        &self.in_status
    }

    /// Those in `status.conditions`.
    pub fn own(&self) -> impl Iterator<Item = Condition<'_>> {
        self.in_status.iter().map(|raw| Condition::read(raw))
    }

    /// Those in Rancher's annotation too.
    pub fn all(&self) -> impl Iterator<Item = Condition<'_>> {
        self.own().chain(self.annotated.iter().map(Condition::read))
    }

    pub fn find(&self, kind: &str) -> Option<Condition<'_>> {
        self.own().find(|each| each.kind == kind)
    }

    pub fn has(&self, kind: &str, status: &str) -> bool {
        self.own().any(|each| each.is(kind, status))
    }
}
