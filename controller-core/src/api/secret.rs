//! The contents of Secrets and ConfigMaps.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::object::Object;

pub type Data = BTreeMap<String, Vec<u8>>;

/// Every key of a Secret or a ConfigMap, decoded.
pub fn data(object: &Value) -> Data {
    let (plain, encoded) = if object.kind() == "Secret" {
        (&Value::Null, &object["data"])
    } else {
        (&object["data"], &object["binaryData"])
    };
    let decoded = entries(encoded).filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?)));
    entries(plain).map(|(key, text)| (key, text.as_bytes().to_vec())).chain(decoded).collect()
}

fn entries(map: &Value) -> impl Iterator<Item = (String, &str)> {
    map.as_object().into_iter().flatten().map(|(key, text)| (key.clone(), text.as_str().unwrap_or_default()))
}

/// One key as text, without the line end that an editor or `echo` adds.
pub fn text(data: &Data, key: &str) -> String {
    data.get(key).map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned()).unwrap_or_default()
}
