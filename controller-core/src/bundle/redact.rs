//! Keeps Secret values out of everything that is shown.

use std::collections::BTreeSet;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::api::keys::ObjectKey;

pub const MASK: &str = "***";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Shorter values, such as `true` or a port, cannot be told from ordinary text.
const MIN_LENGTH: usize = 5;

/// Text that holds no Secret value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Masked(String);

impl fmt::Display for Masked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl From<Masked> for String {
    fn from(masked: Masked) -> Self {
        masked.0
    }
}

/// Known Secret values, to be masked where a chart or an error message repeats them.
#[derive(Clone, Default, PartialEq)]
pub struct Redactor(BTreeSet<String>);

impl fmt::Debug for Redactor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Redactor({} values)", self.0.len())
    }
}

pub fn is_secret(key: &ObjectKey) -> bool {
    key.is("", "Secret")
}

impl Redactor {
    /// Learns every string and long number in Helm values that came from a Secret.
    pub fn learn_values(&mut self, values: &Value) {
        match values {
            Value::String(text) => self.learn(text),
            Value::Number(number) => self.learn(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.learn_values(item)),
            Value::Object(members) => members.values().for_each(|member| self.learn_values(member)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Learns the values of `object`, if it is a Secret.
    pub fn learn_object(&mut self, object: &Value) {
        if !is_secret(&ObjectKey::of(object)) {
            return;
        }
        self.learn_values(&object["stringData"]);
        for encoded in object["data"].as_object().into_iter().flat_map(|data| data.values()) {
            let decoded = encoded.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            match decoded.and_then(|bytes| String::from_utf8(bytes).ok()) {
                Some(text) => self.learn(&text),
                None => self.learn_values(encoded),
            }
        }
    }

    pub fn learn_objects(&mut self, objects: &[Value]) {
        for object in objects {
            self.learn_object(object);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    fn learn(&mut self, value: &str) {
        // Errors quote a key or a file line by line, and reflow it.
        let lines = value.lines().map(str::trim).filter(|line| line.len() < value.trim().len());
        self.0.extend(lines.chain([value]).filter(|text| text.trim().len() >= MIN_LENGTH).map(String::from));
    }

    pub fn text(&self, text: &str) -> Masked {
        Masked(self.replace(text, &|_| MASK.into()))
    }

    fn replace(&self, text: &str, mask: &dyn Fn(&str) -> String) -> String {
        // The longest first, or a value that holds another would be left half shown.
        let mut values: Vec<&String> = self.0.iter().filter(|value| value.trim().len() <= text.len()).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let mut text = text.to_owned();
        for value in values {
            let quoted = Value::from(value.as_str()).to_string();
            for form in [&BASE64_STANDARD.encode(value), value.trim(), quoted.trim_matches('"')] {
                if form.len() >= MIN_LENGTH && text.contains(form) {
                    text = text.replace(form, &mask(value));
                }
            }
        }
        text
    }

    /// Masks an object, or a patch for one. `mask` gives what stands in for a value; key names stay.
    pub fn object(&self, key: &ObjectKey, object: &mut Value, mask: &dyn Fn(&str) -> String) {
        let Value::Object(members) = object else { return };
        for (name, member) in members {
            if is_secret(key) && (name == "data" || name == "stringData") {
                each_leaf(member, &mut |leaf| {
                    *leaf = mask(&leaf.as_str().map_or_else(|| leaf.to_string(), String::from)).into();
                });
            } else if name == "metadata" {
                // Names and labels identify things, whatever else they may equal.
                if let Some(annotations) = member.get_mut("annotations").and_then(Value::as_object_mut) {
                    for (name, text) in annotations.iter_mut().filter(|(name, _)| !name.starts_with("meta.helm.sh/")) {
                        match text.as_str() {
                            Some(copy) if name == LAST_APPLIED && is_secret(key) => *text = mask(copy).into(),
                            _ => self.strings(text, mask),
                        }
                    }
                }
            } else if name != "apiVersion" && name != "kind" {
                self.strings(member, mask);
            }
        }
    }

    fn strings(&self, value: &mut Value, mask: &dyn Fn(&str) -> String) {
        if self.0.is_empty() {
            return;
        }
        each_leaf(value, &mut |leaf| {
            if let Value::String(text) = leaf {
                *text = self.replace(text, mask);
            }
        });
    }

    /// A merge patch as compact JSON, with long values cut so that it fits a status.
    pub fn patch(&self, key: &ObjectKey, mut patch: Value) -> Masked {
        self.object(key, &mut patch, &|_| MASK.into());
        if patch.to_string().len() > MAX_SHOWN {
            each_leaf(&mut patch, &mut |leaf| {
                if let Value::String(text) = leaf {
                    *text = shorten(text, 80);
                }
            });
        }
        Masked(shorten(&patch.to_string(), MAX_SHOWN))
    }
}

/// The most bytes of one patch or message in a status.
pub const MAX_SHOWN: usize = 4096;

pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(limit)]) }
}

fn each_leaf(value: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter_mut().for_each(|item| each_leaf(item, visit)),
        Value::Object(members) => members.values_mut().for_each(|member| each_leaf(member, visit)),
        leaf => visit(leaf),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_for_a_secret_shows_only_key_names() {
        let patch = json!({"data": {"pin": "MQ==", "gone": null}, "metadata": {"annotations": {LAST_APPLIED: "{..}"}}});
        let shown = Redactor::default().patch(&ObjectKey::new("v1", "Secret", "ns", "s"), patch).to_string();
        assert_eq!(
            shown,
            format!(
                r#"{{"data":{{"gone":null,"pin":"***"}},"metadata":{{"annotations":{{"{LAST_APPLIED}":"***"}}}}}}"#
            )
        );
    }

    #[test]
    fn a_known_value_is_masked_in_every_form() {
        let mut redactor = Redactor::default();
        redactor.learn_object(
            &json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": BASE64_STANDARD.encode("hun\"ter2")}}),
        );
        redactor.learn_values(&json!({"db": {"password": "hun\"ter2-longer", "port": 5432}}));
        let text = format!(r#"hun"ter2-longer "hun\"ter2" {} 5432"#, BASE64_STANDARD.encode("hun\"ter2"));
        assert_eq!(redactor.text(&text).to_string(), r#"*** "***" *** 5432"#);
    }

    #[test]
    fn a_value_of_many_lines_is_masked_when_it_is_reflowed() {
        let mut redactor = Redactor::default();
        redactor.learn_values(&json!("first line\n  second line\n"));
        assert_eq!(redactor.text("bad key first line second line").to_string(), "bad key *** ***");
    }

    #[test]
    fn a_huge_patch_stays_json_and_fits() {
        let patch = json!({"data": {"file": "é".repeat(100_000)}});
        let shown = Redactor::default().patch(&ObjectKey::new("v1", "ConfigMap", "ns", "c"), patch).to_string();
        assert!(shown.len() < MAX_SHOWN && serde_json::from_str::<Value>(&shown).is_ok());
    }
}
