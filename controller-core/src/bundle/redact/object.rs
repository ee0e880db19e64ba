//! Masks objects and patches. Key names stay.

use serde_json::Value;

use super::field::Field;
use super::known::{Finder, replace};
use super::matcher::Reach;
use super::sieve::Sieve;
use super::{Inputs, MASK, MAX_SHOWN, Masked, Redactor, is_secret, shorten};
use crate::api::keys::ObjectKey;

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The annotations of Helm, Fleet and the agent, which the detectors read.
const OWN_ANNOTATIONS: [&str; 5] =
    ["meta.helm.sh/", "helm.sh/", "mooring.dev/", "fleet.cattle.io/", "objectset.rio.cattle.io/"];

type Mask<'a> = &'a dyn Fn(&str) -> String;

pub(super) fn is_own_annotation(name: &str) -> bool {
    OWN_ANNOTATIONS.iter().any(|prefix| name.starts_with(prefix))
}

/// The masking of one object.
struct Masking<'a> {
    redactor: &'a Redactor,
    known: Finder,
    /// Present for a report, which hides inline values too.
    inline: Option<Finder>,
    mask: Mask<'a>,
}

impl Redactor {
    fn masking<'a>(&'a self, object: &Value, is_report: bool, mask: Mask<'a>) -> Masking<'a> {
        let mut text = String::new();
        if !self.known.is_empty() || !self.inline.is_empty() {
            collect_text(object, &mut text);
        }
        let sieve = Sieve::of(&text);
        let inline = is_report.then(|| self.inline.finder(&sieve));
        Masking { redactor: self, known: self.known.finder(&sieve), inline, mask }
    }

    /// Masks an object for a person who reviews it. `mask` gives what stands in for a value.
    ///
    /// Where a template may have transformed a secret, all free text but inline values is masked whole.
    pub fn object(&self, key: &ObjectKey, object: &mut Value, mask: Mask<'_>) {
        self.masking(object, false, mask).object(key, object);
    }

    /// The same for a file that is to leave the cluster.
    pub fn reported_object(&self, key: &ObjectKey, object: &mut Value, mask: Mask<'_>) {
        self.masking(object, true, mask).object(key, object);
    }

    /// A merge patch as compact JSON, with long values cut so that it fits a status.
    ///
    /// For a release with secret inputs it tells which paths differ, and only harmless values.
    pub fn patch(&self, key: &ObjectKey, mut patch: Value) -> Masked {
        let masking = self.masking(&patch, true, &|_| MASK.into());
        masking.object(key, &mut patch);
        if self.is_made_from_secrets() {
            each_leaf(&mut patch, Field::Text, &mut |leaf, field| {
                if leaf.as_str().is_some_and(|text| !field.is_harmless(text)) {
                    *leaf = MASK.into();
                }
            });
            masking.keys(&mut patch);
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
}

impl Masking<'_> {
    fn object(&self, key: &ObjectKey, object: &mut Value) {
        let Value::Object(members) = object else { return };
        let is_public = self.redactor.inputs == Inputs::Public && !self.redactor.is_opaque;
        for (name, member) in members {
            match name.as_str() {
                "data" | "stringData" if is_secret(key) => self.whole(member),
                // kustomize breaks long base64 into lines, the last of which may be too short to recognise.
                "binaryData" if !is_public => self.whole(member),
                // Names and labels identify things, whatever else they may equal.
                "metadata" => self.annotations(key, member),
                "apiVersion" | "kind" => {}
                _ => self.fields(member, Field::Text.member(name)),
            }
        }
    }

    fn whole(&self, value: &mut Value) {
        each_leaf(value, Field::Payload, &mut |leaf, _| {
            *leaf = (self.mask)(&leaf.as_str().map_or_else(|| leaf.to_string(), String::from)).into();
        });
    }

    fn annotations(&self, key: &ObjectKey, metadata: &mut Value) {
        for (name, value) in metadata.get_mut("annotations").and_then(Value::as_object_mut).into_iter().flatten() {
            if name == LAST_APPLIED && is_secret(key) {
                self.whole(value);
            } else if !is_own_annotation(name) {
                self.fields(value, Field::Payload);
            }
        }
    }

    fn fields(&self, value: &mut Value, field: Field) {
        each_leaf(value, field, &mut |leaf, field| match leaf {
            Value::String(text) if field == Field::Labels || field.is_harmless(text) => {}
            Value::String(text) if field.is_name() => *text = self.name(text),
            Value::String(text) => *text = self.free_text(text),
            Value::Number(number) if self.is_secret_number(&number.to_string(), field) => self.whole(leaf),
            _ => {}
        });
    }

    fn name(&self, text: &str) -> String {
        replace(text, self.known.find(text, Reach::NotWords), self.mask)
    }

    fn free_text(&self, text: &str) -> String {
        let redactor = self.redactor;
        let is_inline = redactor.inline.contains(text);
        let is_hidden = match &self.inline {
            _ if redactor.inputs != Inputs::Public && redactor.known.contains(text.trim()) => true,
            Some(_) => redactor.is_opaque || (is_inline && redactor.is_telling(text, &(0..text.len()))),
            None => redactor.is_opaque && !is_inline,
        };
        if is_hidden {
            return (self.mask)(text);
        }
        let mut found = self.known.find(text, Reach::Values);
        let inline = self.inline.iter().flat_map(|inline| inline.find(text, Reach::Values));
        found.extend(inline.filter(|range| redactor.is_telling(text, range)));
        replace(text, found, self.mask)
    }

    /// A count of two digits, or a port, is among the values of most charts.
    fn is_secret_number(&self, digits: &str, field: Field) -> bool {
        let is_telling = digits.len() > 4 || (digits.len() > 2 && !field.is_name());
        is_telling && self.redactor.inputs != Inputs::Public && self.redactor.known.contains(digits)
    }

    /// A template can make a key of a secret too.
    fn keys(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.keys(item)),
            Value::Object(members) => {
                for (key, mut member) in std::mem::take(members) {
                    self.keys(&mut member);
                    members.insert(self.name(&key), member);
                }
            }
            _ => {}
        }
    }
}

fn collect_text(value: &Value, all: &mut String) {
    match value {
        Value::String(text) => all.push_str(text),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, all)),
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            all.push_str(key);
            collect_text(member, all);
        }),
        _ => {}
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
