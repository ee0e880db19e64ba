//! Helm values.

use serde_json::{Map, Value};

use super::error::BundleError;
use crate::api::yaml;

/// The values in a text. As in Fleet, only its first document counts.
pub fn parse_values(bytes: &[u8], origin: &str) -> Result<Map<String, Value>, BundleError> {
    match yaml::documents(bytes).map_err(|cause| BundleError::yaml(origin, cause))?.into_iter().next() {
        None => Ok(Map::new()),
        Some(Value::Object(values)) => Ok(values),
        Some(_) => Err(BundleError::invalid(origin, "values must be a map, such as `replicas: 2`")),
    }
}

/// Maps are merged; anything else in `over` replaces. A null stays, for Helm to delete a default with.
pub fn merge_values(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(below), Value::Object(above)) => merge_values(below, above),
            (slot, value) => *slot = value,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn maps_merge_and_everything_else_replaces() {
        let mut base =
            parse_values(b"db: {host: a, port: 1}\nlist: [1, 2]\nprobe: {path: /}\nword: x", "base").unwrap();
        merge_values(&mut base, parse_values(b"db: {host: b}\nlist: [3]\nprobe: ~\nword: {a: 1}", "over").unwrap());
        let merged = json!({"db": {"host": "b", "port": 1}, "list": [3], "probe": null, "word": {"a": 1}});
        assert_eq!(Value::Object(base), merged);
    }

    #[test]
    fn values_are_the_first_document_and_may_be_empty() {
        assert_eq!(parse_values(b"# none\n", "site"), Ok(Map::new()));
        assert_eq!(Value::Object(parse_values(b"---\na: 1\n---\nb: 2\n", "site").unwrap()), json!({"a": 1}));
    }

    #[test]
    fn an_error_names_the_origin_and_no_value() {
        for text in ["hunter2", "[hunter2]", "password: 'hunter2", "password: !!int hunter2"] {
            let message = parse_values(text.as_bytes(), "Secret site").unwrap_err().to_string();
            assert!(message.starts_with("Secret site: ") && !message.contains("hunter2"), "{message}");
        }
    }
}
