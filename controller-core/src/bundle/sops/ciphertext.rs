//! Keeps ciphertext from being applied.

use serde_json::Value;

use super::cipher::Envelope;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::error::BundleError;
use crate::bundle::redact::{decode_data, is_secret};

const DECRYPT: &str = "mooring.dev/decrypt";
/// How an encrypted value starts in base64.
const ENCODED_MARKER: &str = "RU5DW0FF";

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
    let data = document["data"].as_object().filter(|_| is_secret(&ObjectKey::of(document)));
    let encoded = data.into_iter().flat_map(|data| data.values()).filter_map(Value::as_str);
    let mut decoded = encoded.filter(|text| text.starts_with(ENCODED_MARKER)).filter_map(decode_data);
    has_envelope(document) || decoded.any(|bytes| str::from_utf8(&bytes).is_ok_and(is_envelope))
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
