//! Keeps secret values out of everything that is shown.

mod field;
mod forms;
mod known;
mod matcher;
mod object;
mod text;

#[cfg(test)]
mod tests;

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use self::known::KnownSecrets;
use self::matcher::Reach;
pub use self::text::{MAX_SHOWN, Masked, Untrusted, shorten};
use crate::api::keys::ObjectKey;

pub const MASK: &str = "***";

/// The secret values of a release, to be masked where an object or a message repeats them.
///
/// A clone shares the values and their index, which is built when it is first needed.
#[derive(Clone, Default, PartialEq)]
pub struct Redactor {
    known: KnownSecrets,
    inputs: Inputs,
}

/// What went into a release, apart from Secrets that lie in the bundle for all to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Inputs {
    #[default]
    Public,
    /// Decrypted files that no template has seen.
    Verbatim,
    /// Any text may be made from a secret, in a way that no search can find.
    Opaque,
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
    /// From now on, objects and patches show only what is harmless, whether or not the secret values are known.
    pub fn mark_secret_inputs(&mut self) {
        self.inputs = Inputs::Opaque;
    }

    pub fn has_secret_inputs(&self) -> bool {
        self.inputs != Inputs::Public
    }

    /// Learns every string and long number in Helm values that came from a Secret, and marks the inputs as secret.
    pub fn learn_values(&mut self, values: &Value) {
        if !values.is_null() {
            self.mark_secret_inputs();
            self.learn(values);
        }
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

    pub fn learn_objects(&mut self, objects: &[Value]) {
        for object in objects {
            self.learn_object(object);
        }
    }

    pub(super) fn learn_decrypted(&mut self, value: &Value) {
        self.inputs = self.inputs.max(Inputs::Verbatim);
        self.learn(value);
    }

    pub(super) fn learn_decrypted_file(&mut self, bytes: &[u8]) {
        self.inputs = self.inputs.max(Inputs::Verbatim);
        self.learn_bytes(bytes);
    }

    pub fn extend(&mut self, other: &Self) {
        self.inputs = self.inputs.max(other.inputs);
        self.known.extend(&other.known);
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

    /// Masks a message, which may quote a value escaped, encoded or in part.
    pub fn text(&self, text: &str) -> Masked {
        Masked(self.known.replace(text, Reach::Fragments, &|_| MASK.into()))
    }

    /// The only way to read untrusted text.
    pub fn mask(&self, text: &Untrusted) -> Masked {
        self.text(&text.0)
    }
}
