//! Mends what Helm 3 and Fleet accepted and a server-side apply refuses, so that it means what it meant.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::merge_keys::is_built_in;
use super::post_render::is_hook;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;

/// `namespace` is that of objects that name none.
pub fn mend(objects: &mut Vec<Value>, namespace: &str) {
    // Of an object that is there twice, the last counts. Hooks of one name may be for different events.
    keep_last(objects, |object| {
        let mut key = ObjectKey::of(object);
        if key.namespace.is_empty() {
            key.namespace = namespace.into();
        }
        (!is_hook(object) && !key.name.is_empty()).then(|| key.to_identity())
    });
    for object in objects {
        if is_built_in(object.api_version()) {
            mend_within(object);
        } else if let Some(metadata) = object.get_mut("metadata") {
            quote_scalars(metadata);
        }
    }
}

fn mend_within(value: &mut Value) {
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                match (key.as_str(), &mut *member) {
                    ("metadata", metadata) => quote_scalars(metadata),
                    ("env", Value::Array(variables)) => drop_overridden(variables),
                    ("imagePullSecrets", Value::Array(secrets)) => {
                        keep_last(secrets, |each| Some(each["name"].to_string()));
                    }
                    _ => mend_within(member),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mend_within),
        _ => {}
    }
}

fn quote_scalars(metadata: &mut Value) {
    for section in ["labels", "annotations"] {
        for value in
            metadata.get_mut(section).and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
        {
            match value {
                Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
                Value::Null => *value = "".into(),
                _ => {}
            }
        }
    }
}

/// The last of a name wins. Those in between may refer to an earlier one as `$(NAME)`, and get its text.
fn drop_overridden(variables: &mut Vec<Value>) {
    let name_of = |variable: &Value| variable.text("/name").to_owned();
    let last: HashMap<String, usize> =
        variables.iter().enumerate().map(|(index, each)| (name_of(each), index)).collect();
    if last.len() == variables.len() {
        return;
    }
    let mut overridden: HashMap<String, String> = HashMap::new();
    for (index, variable) in variables.iter_mut().enumerate() {
        if let Some(Value::String(text)) = variable.get_mut("value") {
            *text = expand(text, &overridden);
        }
        match variable["value"].as_str().filter(|_| last.get(&name_of(variable)) != Some(&index)) {
            Some(text) => overridden.insert(name_of(variable), text.into()),
            None => overridden.remove(&name_of(variable)),
        };
    }
    keep_last(variables, |each| Some(name_of(each)));
}

fn expand(text: &str, known: &HashMap<String, String>) -> String {
    /// No variable can be longer, and references to references would double without end.
    const MAX_LENGTH: usize = 128 << 10;
    let mut parts = text.split("$(");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let found = part.split_once(')').and_then(|(name, rest)| Some((known.get(name)?, rest)));
        // `$$(` is the escape.
        match found.filter(|_| !expanded.ends_with('$') && expanded.len() < MAX_LENGTH) {
            Some((value, rest)) => expanded.extend([value, rest]),
            None => expanded.extend(["$(", part]),
        }
    }
    expanded
}

fn keep_last<K: Eq + std::hash::Hash>(items: &mut Vec<Value>, key: impl Fn(&Value) -> Option<K>) {
    let mut seen = HashSet::new();
    items.reverse();
    items.retain(|item| key(item).is_none_or(|key| seen.insert(key)));
    items.reverse();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mended(objects: Value) -> Value {
        let Value::Array(mut objects) = objects else { panic!("a list") };
        mend(&mut objects, "home");
        objects.into()
    }

    #[test]
    fn the_last_variable_of_a_name_wins_and_references_keep_their_meaning() {
        let pod = |env: &[(&str, &str)]| {
            let env: Vec<_> = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
            json!([{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"env": env}]}}])
        };
        let given = [("A", "1"), ("B", "$(A) $$(A)"), ("A", "$(A):2"), ("C", "$(A)")];
        assert_eq!(mended(pod(&given)), pod(&[("B", "1 $$(A)"), ("A", "1:2"), ("C", "$(A)")]));
    }

    #[test]
    fn scalars_in_labels_and_annotations_become_text_and_a_custom_spec_is_left_alone() {
        let object = |api_version, own: Value, inner: Value| json!([{"apiVersion": api_version, "metadata": {"annotations": {"a": own}}, "spec": {"metadata": {"labels": {"b": inner}}}}]);
        assert_eq!(
            mended(object("apps/v1", json!(9090), json!(true))),
            object("apps/v1", json!("9090"), json!("true"))
        );
        assert_eq!(mended(object("a.io/v1", json!(null), json!(1))), object("a.io/v1", json!(""), json!(1)));
    }

    #[test]
    fn of_an_object_that_is_there_twice_the_last_counts() {
        let map = |namespace, data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": namespace}, "data": data});
        assert_eq!(
            mended(json!([map("", 1), map("else", 2), map("home", 3)])),
            json!([map("else", 2), map("home", 3)])
        );
    }
}
