//! Walking all of an object's `managedFields` in step with the object.

use serde_json::{Map, Value};

use super::managers::{self, DeployWrites};
use crate::api::marks;
use crate::api::object::Object;

#[derive(Clone, Copy, Debug)]
pub(super) struct FieldClaim<'a> {
    pub manager: &'a str,
    pub time: &'a str,
    pub subresource: &'a str,
    writer: Writer,
    fields: &'a Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    Deploy,
    Correction,
    Other,
}

impl FieldClaim<'_> {
    /// Whether the manager owns this very field, and not just something inside it.
    fn owns(&self) -> bool {
        self.fields.is_empty() || self.fields.contains_key(".")
    }
}

/// The managers that own something at or below one place in the object.
#[derive(Clone, Debug, Default)]
pub(super) struct Owners<'a>(Vec<FieldClaim<'a>>);

impl<'a> Owners<'a> {
    pub fn of(live: &'a Value, deploys: DeployWrites) -> Self {
        let claim = |entry: &'a Value| {
            let (manager, time, subresource) =
                (entry.text("/manager"), entry.text("/time"), entry.text("/subresource"));
            let fields = entry["fieldsV1"].as_object().filter(|fields| !fields.is_empty())?;
            let writer = match manager {
                marks::CORRECTION_MANAGER => Writer::Correction,
                _ if managers::is_ours(manager) && deploys.include(entry, live) => Writer::Deploy,
                _ => Writer::Other,
            };
            Some(FieldClaim { manager, time, subresource, writer, fields })
        };
        Self(live.items("/metadata/managedFields").iter().filter_map(claim).collect())
    }

    pub fn field(&self, name: &str) -> Self {
        self.member(&format!("f:{name}"))
    }

    /// The owners of the list element with this key, as [`Self::element_keys`] gives it.
    pub fn member(&self, key: &str) -> Self {
        let descend =
            |claim: &FieldClaim<'a>| Some(FieldClaim { fields: claim.fields.get(key)?.as_object()?, ..*claim });
        Self(self.0.iter().filter_map(descend).collect())
    }

    /// Each known element of a keyed list or a set: its key as written, and its key fields or its value.
    pub fn element_keys(&self) -> Vec<(&'a str, Value)> {
        let mut keys: Vec<&str> = self.0.iter().flat_map(|claim| claim.fields.keys()).map(String::as_str).collect();
        keys.sort_unstable();
        keys.dedup();
        let parse = |key: &str| serde_json::from_str(key.strip_prefix("k:").or_else(|| key.strip_prefix("v:"))?).ok();
        keys.into_iter().filter_map(|key| Some((key, parse(key)?))).collect()
    }

    /// Whether the value here is owned as a whole.
    pub fn is_atomic(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|claim| claim.fields.is_empty())
    }

    pub fn is_ours(&self) -> bool {
        self.0.iter().any(|claim| claim.owns() && claim.writer == Writer::Deploy)
    }

    /// The other managers that own this very field.
    pub fn foreign(&self) -> impl Iterator<Item = &FieldClaim<'a>> {
        self.all_foreign().filter(|claim| claim.owns())
    }

    /// The other managers that own this field or something inside it.
    pub fn all_foreign(&self) -> impl Iterator<Item = &FieldClaim<'a>> {
        self.0.iter().filter(|claim| claim.writer == Writer::Other)
    }

    pub fn has_hand_edits(&self) -> bool {
        self.0.iter().any(|claim| managers::is_by_hand(claim.manager))
    }

    /// Whether people set this field, and nobody else has a stake in it.
    pub fn is_only_by_hand(&self) -> bool {
        self.0.iter().any(FieldClaim::owns) && self.0.iter().all(|claim| managers::is_by_hand(claim.manager))
    }

    pub fn is_set_by_controller(&self) -> bool {
        self.foreign().any(|claim| !managers::is_by_hand(claim.manager) && !managers::is_ours(claim.manager))
    }

    /// Whether we, an autoscaler or a status writer have a stake here.
    pub fn is_spoken_for(&self) -> bool {
        self.0.iter().any(|claim| claim.writer != Writer::Other || !claim.subresource.is_empty())
    }
}
