//! What an upgrade would make of a live object, and which parts of that the server objects to.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::api::object::Object;
use crate::bundle::merge_keys::{self, Strategy};

/// Where in an object a value is, as far as the merge key of a list depends on it.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Absent for a custom resource, whose lists are replaced whole.
    kind: Option<&'a str>,
    parent: &'a str,
    field: &'a str,
}

impl<'a> Place<'a> {
    fn top(object: &'a Value) -> Self {
        Self { kind: merge_keys::is_built_in(object.api_version()).then(|| object.kind()), parent: "", field: "" }
    }

    fn at(self, field: &'a str) -> Self {
        Self { parent: self.field, field, ..self }
    }

    fn merge_key(self) -> Option<&'static str> {
        if let Strategy::By(key) = merge_keys::strategy(self.kind?, self.parent, self.field) { Some(key) } else { None }
    }
}

/// `live`, less what `old` declared and `new` does not, with `new` over it. Lists begin with the items of `new`.
pub fn three_way(live: &Value, old: &Value, new: &Value) -> Value {
    merge(live, old, new, Place::top(new))
}

fn merge(live: &Value, old: &Value, new: &Value, place: Place<'_>) -> Value {
    match (live, new, place.merge_key()) {
        (Value::Object(members), Value::Object(declared), _) => {
            let mut merged = members.clone();
            merged.retain(|key, _| old.get(key).is_none() || matches!(key.as_str(), "labels" | "annotations"));
            for (key, value) in declared {
                match value {
                    Value::Null => merged.remove(key),
                    _ => merged.insert(key.clone(), merge(&live[key], &old[key], value, place.at(key))),
                };
            }
            merged.into()
        }
        (Value::Array(items), Value::Array(declared), Some(key)) => {
            // A port is told from another by its protocol too.
            let id = |item: &Value| (item[key].to_string(), item["protocol"].as_str().unwrap_or("TCP").to_owned());
            let by_id =
                |list: &'_ [Value]| list.iter().enumerate().map(|(at, item)| (id(item), at)).collect::<HashMap<_, _>>();
            let (in_live, in_old, in_new) = (by_id(items), by_id(old.items("")), by_id(declared));
            let ours = declared.iter().map(|item| {
                let was = in_old.get(&id(item)).map_or(&Value::Null, |at| &old[at]);
                merge(in_live.get(&id(item)).map_or(&Value::Null, |at| &live[at]), was, item, place)
            });
            let theirs = items.iter().filter(|item| !in_new.contains_key(&id(item)) && !in_old.contains_key(&id(item)));
            ours.chain(theirs.cloned()).collect()
        }
        _ => new.clone(),
    }
}

/// Sets each field of `old` that `new` declares to what it is in `live`. A patch from there to `new` undoes edits.
pub fn adopt_edits(old: &mut Value, new: &Value, live: &Value) {
    let (Value::Object(members), Value::Object(declared)) = (old, new) else { return };
    for (key, value) in declared.iter().filter(|(key, value)| !value.is_null() && *key != "status") {
        match (members.get_mut(key), live.get(key)) {
            (Some(member), Some(found)) if member.is_object() && value.is_object() && found.is_object() => {
                adopt_edits(member, value, found);
            }
            (Some(member), Some(found)) => member.clone_from(found),
            (Some(_), None) => drop(members.remove(key)),
            (None, _) => {}
        }
    }
}

/// Whether a list changes in which two items have one merge key. A client-side patch gets those wrong.
pub fn is_ambiguous(old: &Value, new: &Value) -> bool {
    fn within(old: &Value, new: &Value, place: Place<'_>) -> bool {
        match (new, place.merge_key()) {
            _ if old == new => false,
            (Value::Object(members), _) => members.iter().any(|(key, member)| within(&old[key], member, place.at(key))),
            (Value::Array(items), Some(key)) => {
                let by_key =
                    |list: &'_ [Value]| list.iter().map(|item| item[key].to_string()).collect::<HashSet<_>>().len();
                let before: HashMap<_, _> = old.items("").iter().map(|item| (item[key].to_string(), item)).collect();
                [old.items(""), items].iter().any(|list| by_key(list) < list.len())
                    || items
                        .iter()
                        .any(|item| before.get(&item[key].to_string()).is_some_and(|was| within(was, item, place)))
            }
            _ => false,
        }
    }
    within(old, new, Place::top(new))
}

/// The steps of a field as the server names it: `spec.ports[0].port` or `data[a.b]`.
pub fn steps(field: &str) -> Vec<&str> {
    let mut steps = Vec::new();
    for (index, part) in field.split(['[', ']']).enumerate() {
        if index % 2 == 1 {
            steps.push(part);
        } else {
            steps.extend(part.split('.').filter(|step| !step.is_empty()));
        }
    }
    steps
}

/// Makes what `onto` has at `steps` the same as in `from`. An index counts in `from`, and names the item of that name.
pub fn graft(onto: &mut Value, from: &Value, steps: &[&str]) {
    let Some((step, rest)) = steps.split_first() else { return onto.clone_from(from) };
    match (&mut *onto, from) {
        (Value::Object(members), Value::Object(source)) => match source.get(*step) {
            Some(value) => graft(members.entry(*step).or_insert(Value::Null), value, rest),
            None => drop(members.remove(*step)),
        },
        (Value::Array(items), Value::Array(source)) => {
            let item =
                step.parse().ok().and_then(|index: usize| source.get(index)).filter(|item| item["name"].is_string());
            match item.and_then(|item| Some((items.iter_mut().find(|each| each["name"] == item["name"])?, item))) {
                Some((own, item)) => graft(own, item, rest),
                None => items.clone_from(source),
            }
        }
        _ => onto.clone_from(from),
    }
}

/// Removes the member at `steps` if it is null. Returns whether it did.
pub fn drop_null(object: &mut Value, steps: &[&str]) -> bool {
    match (object, steps) {
        (Value::Object(members), [last]) => {
            members.get(*last).is_some_and(Value::is_null) && members.remove(*last).is_some()
        }
        (Value::Object(members), [step, rest @ ..]) => {
            members.get_mut(*step).is_some_and(|inner| drop_null(inner, rest))
        }
        (Value::Array(items), [step, rest @ ..]) => {
            step.parse().ok().and_then(|index: usize| items.get_mut(index)).is_some_and(|inner| drop_null(inner, rest))
        }
        _ => false,
    }
}

/// Helm's server-side apply sends these characters unescaped, and the server's YAML parser refuses or folds them.
pub fn has_odd_text(value: &Value) -> bool {
    let is_odd = |text: &str| text.contains(|each| matches!(each, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}'));
    match value {
        Value::Object(members) => members.iter().any(|(key, member)| is_odd(key) || has_odd_text(member)),
        Value::Array(items) => items.iter().any(has_odd_text),
        _ => value.as_str().is_some_and(is_odd),
    }
}

pub fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        _ => value.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(env: &Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main", "env": env}]}})
    }

    #[test]
    fn what_leaves_goes_and_what_others_added_stays() {
        let old = pod(&json!([{"name": "A", "value": "1"}, {"name": "B"}]));
        let live = pod(&json!([{"name": "THEIRS"}, {"name": "A", "value": "1"}, {"name": "B"}]));
        let new = pod(&json!([{"name": "A", "valueFrom": {}}]));
        assert_eq!(three_way(&live, &old, &new), pod(&json!([{"name": "A", "valueFrom": {}}, {"name": "THEIRS"}])));
    }

    #[test]
    fn a_graft_takes_one_item_by_its_name_and_nothing_beside_it() {
        let mut live = pod(&json!([{"name": "THEIRS"}, {"name": "A", "value": "1"}]));
        let mut target = pod(&json!([{"name": "A", "valueFrom": {}}]));
        target["spec"]["containers"][0]["image"] = "new".into();
        graft(&mut live, &target, &steps("spec.containers[0].env[0]"));
        assert_eq!(live, pod(&json!([{"name": "THEIRS"}, {"name": "A", "valueFrom": {}}])));
        assert_eq!(steps("data[a.b].c"), ["data", "a.b", "c"]);
    }

    #[test]
    fn only_a_changing_list_with_a_repeated_key_is_ambiguous() {
        let service = |ports: &[(u16, &str)]| {
            let ports: Vec<_> =
                ports.iter().map(|(port, protocol)| json!({"port": port, "protocol": protocol})).collect();
            json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": ports}})
        };
        let (one, both) = (service(&[(53, "TCP")]), service(&[(53, "TCP"), (53, "UDP")]));
        assert!(is_ambiguous(&one, &both) && is_ambiguous(&both, &one));
        assert!(!is_ambiguous(&both, &both) && !is_ambiguous(&one, &service(&[(53, "TCP"), (54, "UDP")])));
    }
}
