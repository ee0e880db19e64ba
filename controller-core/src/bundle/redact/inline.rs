//! Tells the credentials among a bundle's inline Helm values from those that a reviewer must see.

use serde_json::Value;

const CREDENTIALS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "licensekey",
    "encryptionkey",
    "signingkey",
];
/// A key that ends so tells where a credential is, and does not hold it.
const POINTERS: [&str; 7] = ["name", "namespace", "ref", "file", "path", "enabled", "type"];

/// Calls `visit` with each string and number, and with whether it is a credential.
pub fn each_value(value: &Value, is_credential: bool, visit: &mut dyn FnMut(&Value, bool)) {
    match value {
        Value::Object(members) => {
            // As in a container's `env`.
            let is_named = value["name"].as_str().is_some_and(|name| names_credential(name, false));
            for (key, member) in members {
                each_value(member, names_credential(key, is_credential || (is_named && key == "value")), visit);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| each_value(item, is_credential, visit)),
        Value::String(text) => visit(value, is_credential || has_login(text)),
        Value::Number(_) => visit(value, is_credential),
        Value::Null | Value::Bool(_) => {}
    }
}

fn names_credential(key: &str, is_below_one: bool) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    let is_pointer = key.starts_with("existing") || POINTERS.iter().any(|end| key.ends_with(end));
    let is_short_form = ["pass", "pwd", "pin"].contains(&&*key) || key.ends_with("pass") && !key.ends_with("bypass");
    !is_pointer && (is_below_one || is_short_form || CREDENTIALS.iter().any(|word| key.contains(word)))
}

/// As in `postgres://app:password@db`.
fn has_login(text: &str) -> bool {
    let has_password = |rest: &str| {
        let authority = rest.split(['/', ' ', '\n']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'))
    };
    text.split("://").skip(1).any(has_password)
}
