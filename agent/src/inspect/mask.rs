//! Objects as a diff shows them: without bookkeeping, and with Secret values masked so that a change still shows.

use serde_json::Value;

use controller_core::api::keys::ObjectKey;
use controller_core::bundle::redact::{MASK, Redactor};

const BOOKKEEPING: [&str; 5] = ["managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"];

pub fn without_bookkeeping(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.remove("status");
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
    }
    object
}

pub fn masked(object: &Value, redactor: &Redactor) -> Value {
    let mut shown = object.clone();
    redactor.object(&ObjectKey::of(object), &mut shown, &|_| MASK.into());
    shown
}

/// The live and the desired side.
pub fn sides(live: Option<&Value>, desired: Option<&Value>, redactor: &Redactor) -> (Option<Value>, Option<Value>) {
    let plain = [live, desired].map(|side| side.cloned().map(without_bookkeeping));
    let mut shown = plain.each_ref().map(|side| side.as_ref().map(|object| masked(object, redactor)));
    if let ([Some(live), Some(desired)], [Some(shown_live), Some(shown_desired)]) = (&plain, &mut shown) {
        tell_apart(live, desired, shown_live, shown_desired);
    }
    shown.into()
}

/// Where the mask has made different values look the same, it says which is which.
fn tell_apart(live: &Value, desired: &Value, shown_live: &mut Value, shown_desired: &mut Value) {
    match (shown_live, shown_desired) {
        (Value::Object(one), Value::Object(other)) => {
            for (key, one) in one {
                if let Some(other) = other.get_mut(key) {
                    tell_apart(&live[key], &desired[key], one, other);
                }
            }
        }
        (Value::Array(one), Value::Array(other)) => {
            for (index, (one, other)) in one.iter_mut().zip(other).enumerate() {
                tell_apart(&live[index], &desired[index], one, other);
            }
        }
        (Value::String(one), Value::String(other)) if one == other && live != desired => {
            *one = one.replace(MASK, &format!("{MASK} (live)"));
            *other = other.replace(MASK, &format!("{MASK} (desired)"));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secrets_changed_key_shows_and_no_value_does() {
        let secret = |pin| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"uid": "1"}, "data": {"pin": pin, "user": "dQ=="}});
        let (live, desired) = sides(Some(&secret("MQ==")), Some(&secret("Mg==")), &Redactor::default());
        let (live, desired) = (live.unwrap(), desired.unwrap());
        assert_eq!(live["data"], json!({"pin": "*** (live)", "user": "***"}));
        assert_eq!(desired["data"], json!({"pin": "*** (desired)", "user": "***"}));
        assert_eq!(live["metadata"], json!({}));
    }

    #[test]
    fn a_changed_secret_value_inside_other_text_shows() {
        let mut redactor = Redactor::default();
        let passwords = json!({"old": "first-password", "new": "other-password"});
        redactor.learn_object(&json!({"apiVersion": "v1", "kind": "Secret", "stringData": passwords}));
        let pod = |password| json!({"kind": "Pod", "spec": {"args": [format!("--password={password}")]}});
        let (live, _) = sides(Some(&pod("first-password")), Some(&pod("other-password")), &redactor);
        assert_eq!(live.unwrap()["spec"]["args"][0], "--password=*** (live)");
    }

    #[test]
    fn a_change_in_text_that_a_template_made_from_a_secret_shows_without_the_text() {
        let mut redactor = Redactor::default();
        redactor.learn_values(
            json!({"a": "hunter2"}).as_object().unwrap(),
            controller_core::bundle::redact::Inputs::Secret,
        );
        let settings = |key| json!({"kind": "ConfigMap", "data": {"key": key, "same": "2RETNUH"}});
        let (_, desired) = sides(Some(&settings("edited")), Some(&settings("HUNTER2")), &redactor);
        assert_eq!(desired.unwrap()["data"], json!({"key": "*** (desired)", "same": "***"}));
    }
}
