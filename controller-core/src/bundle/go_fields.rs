//! Finding a field as Go's JSON decoder does. Helm and kustomize take `Resources` for `resources`, so a check must too.

use serde_json::{Map, Value};

/// Unicode folds two more letters onto ASCII: the long s and the Kelvin sign.
pub fn is_field(key: &str, field: &str) -> bool {
    let fold = |each: char| match each {
        '\u{17F}' => 's',
        '\u{212A}' => 'k',
        _ => each.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(field.chars().map(fold))
}

/// What `value` has under every spelling of `field`, with each list replaced by its items.
pub fn entries<'a>(value: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    let members = value.as_object().into_iter().flatten().filter(move |(key, _)| is_field(key, field));
    members.flat_map(|(_, member)| member.as_array().map_or(std::slice::from_ref(member), Vec::as_slice))
}

pub fn texts<'a>(value: &'a Value, field: &'a str) -> impl Iterator<Item = &'a str> {
    entries(value, field).filter_map(Value::as_str).filter(|text| !text.is_empty())
}

/// Takes out every spelling of `field`, in the order in which Go would read them.
pub fn remove(members: &mut Map<String, Value>, field: &str) -> Vec<Value> {
    let keys: Vec<String> = members.keys().filter(|key| is_field(key, field)).cloned().collect();
    keys.iter().filter_map(|key| members.remove(key)).collect()
}
