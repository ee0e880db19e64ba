//! Keeps secret values out of everything that is shown.

mod field;
mod forms;
mod inline;
mod known;
mod matcher;
mod message;
mod object;
mod sieve;
mod text;

#[cfg(test)]
mod tests;

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use self::field::Field;
use self::known::KnownSecrets;
pub use self::text::{MAX_SHOWN, Masked, Untrusted, shorten};
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;

pub const MASK: &str = "***";

/// The secret values of a release, to be masked where an object or a message repeats them.
///
/// A clone shares the values and their index, which is built when it is first needed.
#[derive(Clone, Default, PartialEq)]
pub struct Redactor {
    known: KnownSecrets,
    /// Helm values from git. A reviewer sees them, and a report does not.
    inline: KnownSecrets,
    /// The free text of objects that were made from secrets, which is what a server or an operator would quote.
    rendered: KnownSecrets,
    /// The words in the objects' names, labels and images, which are shown anyway.
    names: KnownSecrets,
    inputs: Inputs,
    /// Any text may be made from a secret, in a way that no search can find.
    is_opaque: bool,
}

/// What went into a release, apart from Secrets that lie in the bundle for all to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inputs {
    #[default]
    Public,
    /// Values from git, which the manager has sent in a Secret.
    Inline,
    /// Decrypted files, or values from a Secret on this cluster.
    Secret,
}

impl Inputs {
    /// Of a bundle's values, as far as its DriftMonitor tells.
    pub fn of(spec: &DriftMonitorSpec) -> Self {
        if spec.secret_values.is_empty() { Self::inline_if(spec.secret_inputs) } else { Self::Secret }
    }

    pub fn inline_if(is_sent_in_a_secret: bool) -> Self {
        if is_sent_in_a_secret { Self::Inline } else { Self::Public }
    }
}

/// Whether a template may read one of the cluster's Secrets.
pub fn looks_up_secrets(template: &str) -> bool {
    let actions = template.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
    let mut calls =
        actions.filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*")).flat_map(|action| {
            let is_call = |(at, _): &(usize, &str)| {
                !action[..*at].ends_with(|each: char| each.is_alphanumeric() || ".$_\"".contains(each))
            };
            action.match_indices("lookup").filter(is_call).map(|(at, word)| &action[at + word.len()..])
        });
    calls.any(|arguments| {
        let kind = arguments.split_whitespace().nth(1).unwrap_or_default();
        // A kind that is computed may be any.
        arguments.starts_with(char::is_whitespace) && (kind == "\"Secret\"" || !kind.starts_with('"'))
    })
}

impl fmt::Debug for Redactor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Redactor({} values)", self.known.values().len())
    }
}

pub fn is_secret(key: &ObjectKey) -> bool {
    key.is("", "Secret")
}

/// A value of a Secret's `data`. kustomize breaks long ones into lines, and the API server accepts that.
pub(super) fn decode_data(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

impl Redactor {
    /// Templates have read secret values. From now on, objects and patches show only what is harmless.
    pub fn mark_secret_inputs(&mut self) {
        (self.inputs, self.is_opaque) = (Inputs::Secret, true);
    }

    /// The same for templates that read the cluster's Secrets, whose values nobody else gets to know.
    pub fn mark_lookup(&mut self) {
        self.is_opaque = true;
    }

    pub fn inputs(&self) -> Inputs {
        self.inputs
    }

    fn is_made_from_secrets(&self) -> bool {
        self.is_opaque || self.inputs == Inputs::Secret
    }

    /// Learns Helm's values, which came from such `inputs`.
    pub fn learn_values(&mut self, values: &Map<String, Value>, inputs: Inputs) {
        match inputs {
            Inputs::Public => {}
            Inputs::Inline => {
                inline::each_value(&Value::Object(values.clone()), false, &mut |value, is_credential| match value {
                    _ if is_credential => self.learn(value),
                    Value::String(text) => self.inline.insert(text),
                    _ => {}
                });
            }
            Inputs::Secret => {
                self.mark_secret_inputs();
                values.values().for_each(|value| self.learn(value));
            }
        }
        self.inputs = self.inputs.max(inputs);
    }

    /// Learns the values of `object`, if it is a Secret.
    pub fn learn_object(&mut self, object: &Value) {
        if !is_secret(&ObjectKey::of(object)) {
            return;
        }
        self.learn(&object["stringData"]);
        for encoded in object["data"].as_object().into_iter().flat_map(|data| data.values()) {
            match encoded.as_str().and_then(decode_data) {
                Some(bytes) => self.learn_bytes(&bytes),
                None => self.learn(encoded),
            }
        }
    }

    /// Learns a revision's objects. Its inputs must have been learnt before.
    pub fn learn_objects<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        for object in objects {
            self.learn_object(object);
            let key = ObjectKey::of(object);
            if self.inputs == Inputs::Public && !self.is_opaque {
                continue;
            }
            self.learn_text(&key.name, Field::Identifier);
            self.learn_text(&key.namespace, Field::Identifier);
            if is_secret(&key) || key.kind == "CustomResourceDefinition" {
                continue;
            }
            let body = object.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata");
            body.for_each(|(name, member)| self.learn_fields(member, Field::Text.member(name)));
            let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
            for (name, _) in annotations.filter(|(name, _)| !object::is_own_annotation(name)) {
                self.learn_text(object.annotation(name), Field::Payload);
            }
        }
    }

    fn learn_fields(&mut self, value: &Value, field: Field) {
        match value {
            Value::String(text) => self.learn_text(text, field),
            Value::Array(items) => items.iter().for_each(|item| self.learn_fields(item, field)),
            Value::Object(members) => {
                members.iter().for_each(|(key, member)| self.learn_fields(member, field.member(key)));
            }
            _ => {}
        }
    }

    fn learn_text(&mut self, text: &str, field: Field) {
        /// Of a longer text, only what looks like a password is worth its memory.
        const MAX_WHOLE: usize = 2048;
        if field.is_name() || field == Field::Labels || field.is_harmless(text) {
            message::words(text).for_each(|word| self.names.insert(word));
        } else if self.is_made_from_secrets() {
            let is_mixed =
                |word: &&str| word.len() >= 7 && word.contains(char::is_numeric) && word.contains(char::is_alphabetic);
            let whole = Some(text).filter(|text| text.len() <= MAX_WHOLE);
            whole.into_iter().chain(message::words(text).filter(is_mixed)).for_each(|each| self.rendered.insert(each));
        }
    }

    pub(super) fn learn_decrypted(&mut self, value: &Value) {
        self.inputs = Inputs::Secret;
        self.learn(value);
    }

    pub(super) fn learn_decrypted_file(&mut self, bytes: &[u8]) {
        self.inputs = Inputs::Secret;
        self.learn_bytes(bytes);
    }

    pub fn extend(&mut self, other: &Self) {
        (self.inputs, self.is_opaque) = (self.inputs.max(other.inputs), self.is_opaque || other.is_opaque);
        self.known.extend(&other.known);
        self.inline.extend(&other.inline);
        self.rendered.extend(&other.rendered);
        self.names.extend(&other.names);
    }

    fn learn(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.known.insert(text),
            Value::Number(number) => self.known.insert(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item)),
            Value::Object(members) => members.values().for_each(|member| self.learn(member)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// What is not text can appear only as base64.
    fn learn_bytes(&mut self, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.known.insert(text),
            Err(_) => self.known.insert(&BASE64_STANDARD.encode(bytes)),
        }
    }
}
