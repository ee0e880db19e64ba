//! Strategic merge patches.
//!
//! The order of a merged list is Kubernetes' own: another order of `env` would restart every pod.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::merge_keys::{Strategy, strategy};
use crate::api::object::Object;
use crate::bundle::error::shown;

type Members = Map<String, Value>;

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const REMOVE: &str = "$deleteFromPrimitiveList/";

pub fn apply(object: &mut Value, patch: Members) -> Result<(), String> {
    let kind = object.kind().to_owned();
    object.as_object_mut().map_or(Ok(()), |members| merge_map(&kind, "", members, patch))
}

fn merge_map(kind: &str, parent: &str, base: &mut Members, mut patch: Members) -> Result<(), String> {
    if let Some(directive) = patch.remove(DIRECTIVE) {
        *base = match directive.as_str() {
            Some("replace") => patch,
            Some("delete") => Members::new(),
            _ => return Err(format!("{DIRECTIVE} must be replace or delete")),
        };
        return Ok(());
    }
    if let Some(retained) = patch.remove(RETAIN) {
        let retained: HashSet<&str> = retained.items("").iter().filter_map(Value::as_str).collect();
        let is_set = |(key, value): &(&String, &Value)| !value.is_null() && !key.starts_with('$');
        if let Some((key, _)) = patch.iter().filter(is_set).find(|(key, _)| !retained.contains(key.as_str())) {
            return Err(format!("{RETAIN} must list {}, which the patch sets", shown(key)));
        }
        base.retain(|key, _| retained.contains(key.as_str()));
    }
    let (directives, fields): (Vec<_>, Vec<_>) =
        patch.into_iter().partition(|(key, _)| key.starts_with(ORDER) || key.starts_with(REMOVE));
    let mut orders = Vec::new();
    for (key, listed) in &directives {
        let Some((_, field)) = key.split_once('/') else { continue };
        let how = strategy(kind, parent, field);
        if key.starts_with(ORDER) {
            orders.push((field, how, positions(listed.items(""), how), positions(list(base, field), how)));
        } else if let Some(Value::Array(items)) = base.get_mut(field) {
            let removed = positions(listed.items(""), how);
            items.retain(|item| !removed.contains_key(&identity(item, how)));
        }
    }
    for (field, change) in fields {
        match (base.get_mut(&field), change, strategy(kind, parent, &field)) {
            (Some(Value::Object(members)), Value::Object(change), how) if how != Strategy::Replace => {
                merge_map(kind, &field, members, change)?;
            }
            (Some(Value::Array(items)), Value::Array(change), how @ (Strategy::Union | Strategy::By(_))) => {
                merge_list(kind, &field, items, change, how)?;
            }
            (_, change, _) => match literal(change) {
                Some(value) => _ = base.insert(field, value),
                None => _ = base.remove(&field),
            },
        }
    }
    for (field, how, wanted, before) in orders {
        if let Some(Value::Array(items)) = base.get_mut(field) {
            arrange(items, how, &wanted, &before);
        }
    }
    Ok(())
}

fn list<'a>(members: &'a Members, field: &str) -> &'a [Value] {
    members.get(field).map_or(&[], |value| value.items(""))
}

/// A part of the patch with nothing to merge into, less its nulls and whatever carries a directive.
fn literal(value: Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Object(members) if members.contains_key(DIRECTIVE) => None,
        Value::Object(members) => {
            Some(members.into_iter().filter_map(|(key, each)| Some((key, literal(each)?))).collect())
        }
        Value::Array(items) => Some(items.into_iter().filter_map(literal).collect()),
        scalar => Some(scalar),
    }
}

fn merge_list(kind: &str, field: &str, base: &mut Vec<Value>, patch: Vec<Value>, how: Strategy) -> Result<(), String> {
    let (mut changes, mut deleted, mut replaces) = (Vec::new(), HashSet::new(), false);
    for item in patch {
        match (item.get(DIRECTIVE).map(Value::as_str), how) {
            (Some(Some("replace")), _) => replaces = true,
            (_, Strategy::By(key)) if item.get(key).is_none() => {
                return Err(format!("each item of {field} needs its {key}"));
            }
            (Some(Some("delete")), _) => _ = deleted.insert(identity(&item, how)),
            (Some(_), _) => return Err(format!("{DIRECTIVE} must be replace or delete")),
            (None, _) => changes.push(item),
        }
    }
    if replaces {
        *base = changes;
        return Ok(());
    }
    base.retain(|item| !deleted.contains(&identity(item, how)));
    let (wanted, before) = (positions(&changes, how), positions(base, how));
    let mut present = before.clone();
    for change in changes {
        let at = *present.entry(identity(&change, how)).or_insert(base.len());
        match (base.get_mut(at), change) {
            (Some(Value::Object(members)), Value::Object(change)) => merge_map(kind, field, members, change)?,
            (Some(_), _) => {}
            (None, change) => base.push(change),
        }
    }
    arrange(base, how, &wanted, &before);
    Ok(())
}

fn identity(item: &Value, how: Strategy) -> String {
    if let Strategy::By(key) = how { item[key].to_string() } else { item.to_string() }
}

/// Where each identity first occurs.
fn positions(items: &[Value], how: Strategy) -> HashMap<String, usize> {
    items.iter().enumerate().rev().map(|(index, item)| (identity(item, how), index)).collect()
}

/// Puts the items that the patch names in its order. Another item goes before one of them only if it did before.
fn arrange(items: &mut Vec<Value>, how: Strategy, wanted: &HashMap<String, usize>, before: &HashMap<String, usize>) {
    let (mut named, mut others) = (Vec::new(), Vec::new());
    for item in items.drain(..) {
        let identity = identity(&item, how);
        let was = before.get(&identity).copied();
        match wanted.get(&identity) {
            Some(place) => named.push((*place, was, item)),
            None => others.push((was, item)),
        }
    }
    named.sort_by_key(|(place, ..)| *place);
    others.sort_by_key(|(was, _)| was.unwrap_or(usize::MAX));
    let mut others = others.into_iter().peekable();
    for (_, was, item) in named {
        while let Some((_, other)) = others.next_if(|(other, _)| other.zip(was).is_some_and(|(other, was)| other < was))
        {
            items.push(other);
        }
        items.push(item);
    }
    items.extend(others.map(|(_, item)| item));
}
