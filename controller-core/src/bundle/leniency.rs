//! Mends what Helm 3 and Fleet accepted and a server-side apply refuses, so that it means what it meant.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::error::BundleError;
use super::merge_keys::is_built_in;
use super::post_render::is_hook;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;

/// For all objects together. References to references double the text with each step.
const MAX_EXPANDED: usize = 4 << 20;

/// `namespace` is that of objects that name none.
pub fn mend(objects: &mut Vec<Value>, namespace: &str) -> Result<(), BundleError> {
    // Of an object that is there twice, the last counts. Hooks of one name may be for different events.
    keep_last(objects, |object| {
        let mut key = ObjectKey::of(object);
        if key.namespace.is_empty() {
            key.namespace = namespace.into();
        }
        (!is_hook(object) && !key.name.is_empty()).then(|| key.to_identity())
    });
    let mut allowance = MAX_EXPANDED;
    for object in objects {
        if is_built_in(object.api_version()) {
            mend_within(object, &mut allowance)
                .ok_or_else(|| BundleError::EnvTooLarge { object: ObjectKey::of(object).to_string() })?;
        } else if let Some(metadata) = object.get_mut("metadata") {
            quote_scalars(metadata);
        }
    }
    Ok(())
}

/// `None` once the `allowance` of expanded bytes is used up.
fn mend_within(value: &mut Value, allowance: &mut usize) -> Option<()> {
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                match (key.as_str(), &mut *member) {
                    ("metadata", metadata) => quote_scalars(metadata),
                    ("env", Value::Array(variables)) => drop_overridden(variables, allowance)?,
                    ("imagePullSecrets", Value::Array(secrets)) => {
                        keep_last(secrets, |each| Some(each["name"].to_string()));
                    }
                    _ => mend_within(member, allowance)?,
                }
            }
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| mend_within(item, allowance))?,
        _ => {}
    }
    Some(())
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
fn drop_overridden(variables: &mut Vec<Value>, allowance: &mut usize) -> Option<()> {
    let name_of = |variable: &Value| variable.text("/name").to_owned();
    let last: HashMap<String, usize> =
        variables.iter().enumerate().map(|(index, each)| (name_of(each), index)).collect();
    if last.len() == variables.len() {
        return Some(());
    }
    let mut overridden: HashMap<String, String> = HashMap::new();
    for (index, variable) in variables.iter_mut().enumerate() {
        if let Some(Value::String(text)) = variable.get_mut("value") {
            *text = expand(text, &overridden, allowance)?;
        }
        match variable["value"].as_str().filter(|_| last.get(&name_of(variable)) != Some(&index)) {
            Some(text) => overridden.insert(name_of(variable), text.into()),
            None => overridden.remove(&name_of(variable)),
        };
    }
    keep_last(variables, |each| Some(name_of(each)));
    Some(())
}

fn expand(text: &str, known: &HashMap<String, String>, allowance: &mut usize) -> Option<String> {
    let mut parts = text.split("$(");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let found = part.split_once(')').and_then(|(name, rest)| Some((known.get(name)?, rest)));
        // `$$(` is the escape.
        match found.filter(|_| !expanded.ends_with('$')) {
            Some((value, rest)) => {
                *allowance = allowance.checked_sub(value.len())?;
                expanded.extend([value, rest]);
            }
            None => expanded.extend(["$(", part]),
        }
    }
    Some(expanded)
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
        mend(&mut objects, "home").unwrap();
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
    fn references_expand_only_so_far_in_all_objects_together() {
        let pod = |number: usize| {
            let doubling = std::iter::repeat_n(json!({"name": "A", "value": "$(A)$(A)"}), 15);
            let env: Vec<_> = std::iter::once(json!({"name": "A", "value": "text"})).chain(doubling).collect();
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": number.to_string()}, "spec": {"env": env}})
        };
        assert_eq!(mend(&mut vec![pod(0)], "home"), Ok(()));
        assert!(matches!(mend(&mut (0..100).map(pod).collect(), "home"), Err(BundleError::EnvTooLarge { .. })));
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
