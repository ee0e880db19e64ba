//! Reading Kubernetes objects of any kind. Whatever is absent or of the wrong type reads as empty.

use serde_json::{Map, Value};

/// The API group in an `apiVersion`. That of the core kinds is empty.
pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The list at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;
    /// The map under `key`, made if it is absent or no map. `None` if `self` is no map.
    fn section(&mut self, key: &str) -> Option<&mut Value>;

    fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }

    fn kind(&self) -> &str {
        self.text("/kind")
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn set_meta(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(metadata) = self.section("metadata") {
            metadata[key] = value.into();
        }
    }

    fn set_label(&mut self, key: &str, value: &str) {
        if let Some(labels) = self.section("metadata").and_then(|metadata| metadata.section("labels")) {
            labels[key] = value.into();
        }
    }

    fn set_annotation(&mut self, key: &str, value: &str) {
        if let Some(annotations) = self.section("metadata").and_then(|metadata| metadata.section("annotations")) {
            annotations[key] = value.into();
        }
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"]["labels"][key].as_str().unwrap_or_default()
    }

    fn annotation(&self, key: &str) -> &str {
        self["metadata"]["annotations"][key].as_str().unwrap_or_default()
    }

    fn section(&mut self, key: &str) -> Option<&mut Value> {
        let member = self.as_object_mut()?.entry(key).or_insert(Value::Null);
        if !member.is_object() {
            *member = Value::Object(Map::new());
        }
        Some(member)
    }
}
