//! Masks objects and patches. Key names stay.

use serde_json::Value;

use super::field::Field;
use super::matcher::Reach;
use super::{Inputs, MASK, MAX_SHOWN, Masked, Redactor, is_secret, shorten};
use crate::api::keys::ObjectKey;

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The annotations of Helm, Fleet and the agent, which the detectors read.
const OWN_ANNOTATIONS: [&str; 5] =
    ["meta.helm.sh/", "helm.sh/", "mooring.dev/", "fleet.cattle.io/", "objectset.rio.cattle.io/"];

type Mask<'a> = &'a dyn Fn(&str) -> String;

impl Redactor {
    /// Masks an object. `mask` gives what stands in for a value.
    ///
    /// Where a template may have transformed a secret, all free text is masked whole.
    pub fn object(&self, key: &ObjectKey, object: &mut Value, mask: Mask<'_>) {
        let Value::Object(members) = object else { return };
        for (name, member) in members {
            match name.as_str() {
                "data" | "stringData" if is_secret(key) => each_leaf(member, Field::Payload, &mut |leaf, _| {
                    *leaf = mask(&leaf.as_str().map_or_else(|| leaf.to_string(), String::from)).into();
                }),
                // kustomize breaks long base64 into lines, the last of which may be too short to recognise.
                "binaryData" if self.inputs != Inputs::Public => each_leaf(member, Field::Payload, &mut |leaf, _| {
                    *leaf = mask(leaf.as_str().unwrap_or_default()).into();
                }),
                // Names and labels identify things, whatever else they may equal.
                "metadata" => self.annotations(key, member, mask),
                "apiVersion" | "kind" => {}
                _ => self.fields(member, Field::Text.member(name), mask),
            }
        }
    }

    fn annotations(&self, key: &ObjectKey, metadata: &mut Value, mask: Mask<'_>) {
        for (name, value) in metadata.get_mut("annotations").and_then(Value::as_object_mut).into_iter().flatten() {
            match value.as_str() {
                Some(copy) if name == LAST_APPLIED && is_secret(key) => *value = mask(copy).into(),
                _ if OWN_ANNOTATIONS.iter().any(|prefix| name.starts_with(prefix)) => {}
                _ => self.fields(value, Field::Payload, mask),
            }
        }
    }

    fn fields(&self, value: &mut Value, field: Field, mask: Mask<'_>) {
        if self.inputs == Inputs::Public && self.known.is_empty() {
            return;
        }
        each_leaf(value, field, &mut |leaf, field| match leaf {
            Value::String(text) if field == Field::Labels || field.is_harmless(text) => {}
            Value::String(text) if matches!(field, Field::Identifier | Field::Reference) => {
                *text = self.known.replace(text, Reach::NotWords, mask);
            }
            Value::String(text) if self.inputs == Inputs::Opaque => *text = mask(text),
            Value::String(text) => *text = self.known.replace(text, Reach::Values, mask),
            Value::Number(number) if self.inputs != Inputs::Public && self.known.contains(&number.to_string()) => {
                *leaf = mask(&number.to_string()).into();
            }
            _ => {}
        });
    }

    /// A merge patch as compact JSON, with long values cut so that it fits a status.
    ///
    /// For a release with secret inputs it tells which paths differ, and only harmless values.
    pub fn patch(&self, key: &ObjectKey, mut patch: Value) -> Masked {
        self.object(key, &mut patch, &|_| MASK.into());
        if self.inputs != Inputs::Public {
            each_leaf(&mut patch, Field::Text, &mut |leaf, field| {
                if leaf.as_str().is_some_and(|text| !field.is_harmless(text)) {
                    *leaf = MASK.into();
                }
            });
            self.keys(&mut patch);
        }
        if patch.to_string().len() > MAX_SHOWN {
            each_leaf(&mut patch, Field::Text, &mut |leaf, _| {
                if let Value::String(text) = leaf {
                    *text = shorten(text, 80);
                }
            });
        }
        Masked(patch.to_string()).shorten(MAX_SHOWN)
    }

    /// A template can make a key of a secret too.
    fn keys(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.keys(item)),
            Value::Object(members) => {
                for (key, mut member) in std::mem::take(members) {
                    self.keys(&mut member);
                    members.insert(self.known.replace(&key, Reach::NotWords, &|_| MASK.into()), member);
                }
            }
            _ => {}
        }
    }
}

fn each_leaf(value: &mut Value, field: Field, visit: &mut dyn FnMut(&mut Value, Field)) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter_mut().for_each(|item| each_leaf(item, field, visit)),
        Value::Object(members) => {
            members.iter_mut().for_each(|(key, member)| each_leaf(member, field.member(key), visit));
        }
        leaf => visit(leaf, field),
    }
}
