//! Keeps ciphertext from being applied.

use serde_json::Value;

use super::cipher::{Envelope, MARKER};
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::error::BundleError;
use crate::bundle::redact::{decode_data, is_secret};

const DECRYPT: &str = "mooring.dev/decrypt";

/// Refuses an object that still has an encrypted value, such as one that a template or a generator passed on.
pub fn refuse_ciphertext(objects: &[Value]) -> Result<(), BundleError> {
    let found = objects.iter().find(|object| holds_ciphertext(object));
    found.map_or(Ok(()), |object| Err(BundleError::Ciphertext { origin: ObjectKey::of(object).to_string() }))
}

/// Whether something in the cluster is to decrypt the object.
pub fn is_for_operator(object: &Value) -> bool {
    (object.kind().starts_with("Sops") && object.api_version().contains('/')) || object.annotation(DECRYPT) == "false"
}

pub fn holds_ciphertext(document: &Value) -> bool {
    if is_for_operator(document) {
        return false;
    }
    if document.kind().ends_with("List") && document["items"].is_array() {
        return document.items("/items").iter().any(holds_ciphertext);
    }
    let sections = ["data", "stringData"].into_iter().filter(|_| is_secret(&ObjectKey::of(document)));
    let values = sections.filter_map(|section| document[section].as_object()).flat_map(|section| section.values());
    has_envelope(document) || values.filter_map(Value::as_str).any(hides_envelope)
}

/// A Secret's value may be a whole encrypted file, in base64 once or more.
fn hides_envelope(value: &str) -> bool {
    let decode = |text: &String| Some(String::from_utf8_lossy(&decode_data(text)?).into_owned());
    let mut forms = std::iter::successors(Some(value.to_owned()), decode).take(3);
    forms.any(|text| {
        let mut insides = text.split(MARKER).skip(1).filter_map(|rest| rest.split_once(']'));
        insides.any(|(inside, _)| is_envelope(&format!("{MARKER}{inside}]")))
    })
}

fn has_envelope(value: &Value) -> bool {
    match value {
        Value::String(text) => is_envelope(text),
        Value::Array(items) => items.iter().any(has_envelope),
        Value::Object(members) => members.values().any(has_envelope),
        _ => false,
    }
}

fn is_envelope(text: &str) -> bool {
    Envelope::parse(text.trim()).is_some()
}
