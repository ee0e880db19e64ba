//! Reading Go's JSON, in which `null` stands for any zero value.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Decodes `value` with every `null` member read as absent. Helm values keep theirs: there it deletes a default.
pub fn decode<T: DeserializeOwned>(mut value: Value) -> Result<T, serde_json::Error> {
    drop_nulls(&mut value);
    serde_json::from_value(value)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.iter_mut().filter(|(key, _)| *key != "values").for_each(|(_, member)| drop_nulls(member));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// For `skip_serializing_if`, as Go's `omitempty`.
pub fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::api::options::Options;

    #[test]
    fn nulls_are_zero_values_except_in_helm_values() {
        let sent = json!({"namespace": null, "diff": null, "helm": {"chart": null, "values": {"probe": null}}});
        let options: Options = super::decode(sent).unwrap();
        assert_eq!(options.namespace, "");
        assert_eq!(options.helm.values, json!({"probe": null}).as_object().cloned());
    }
}
