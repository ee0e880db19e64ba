//! JSON merge patches between two states of an object.

use serde_json::{Map, Value};

use crate::api::object::Object;

/// A patch to send to the server. It may hold Secret values, so it can be neither printed nor serialised.
pub struct Patch(Value);

impl Patch {
    /// Turns `live` into `target`. It replaces whole lists, so for real it fails if the object has changed meanwhile.
    pub fn between(live: &Value, target: &Value, dry_run: bool) -> Self {
        let mut patch = merge_patch(live, target);
        if !dry_run {
            patch.set_meta("resourceVersion", live.resource_version());
        }
        Self(patch)
    }

    pub fn body(&self) -> &Value {
        &self.0
    }
}

pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let mut patch: Map<String, Value> =
        from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in to {
        let old = from.get(key).unwrap_or(&Value::Null);
        if old != value {
            patch.insert(key.clone(), merge_patch(old, value));
        }
    }
    Value::Object(patch)
}
