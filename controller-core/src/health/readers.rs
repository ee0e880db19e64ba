//! Functions with which a rule reads an object. What is absent or of another type reads as empty, so it needs no guard.

use std::collections::HashMap;
use std::sync::Arc;

use cel::Context;
use serde_json::Value;

use super::conditions::ObjectCondition;
use crate::api::object::Object;

type Reader = fn(&Value, &str) -> Value;

const READERS: [(&str, Reader); 8] = [
    ("condition", |object, kind| condition(object, kind).map_or("", |it| it.status).into()),
    ("reason", |object, kind| condition(object, kind).map_or("", |it| it.reason).into()),
    ("annotation", |object, key| object.annotation(key).into()),
    ("label", |object, key| object.label(key).into()),
    ("text", |object, path| match at(object, path) {
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => number.to_string().into(),
        _ => "".into(),
    }),
    ("number", |object, path| at(object, path).as_i64().unwrap_or(0).into()),
    ("flag", |object, path| (at(object, path) == true).into()),
    ("items", |object, path| match at(object, path) {
        Value::Object(members) => members.values().cloned().collect(),
        other => other.as_array().cloned().unwrap_or_default().into(),
    }),
];

pub fn declare(context: &mut Context, object: &Arc<Value>) {
    for (name, reader) in READERS {
        let object = object.clone();
        // Fails only on a name that CEL has already, which a test rules out.
        let _ = context.add_function(name, move |argument: Arc<String>| to_cel(&reader(&object, &argument)));
    }
    let _ = context.add_function("sum", |terms: Arc<Vec<cel::Value>>| {
        terms
            .iter()
            .fold(0_i64, |sum, term| if let cel::Value::Int(term) = term { sum.saturating_add(*term) } else { sum })
    });
}

/// Some operators append to a history, so the last of a type counts.
fn condition<'a>(object: &'a Value, kind: &str) -> Option<ObjectCondition<'a>> {
    object.items("/status/conditions").iter().map(ObjectCondition::lenient).rfind(|each| each.kind == kind)
}

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, key| &value[key])
}

/// By hand, because serde would make every count a `uint`, to which no `int` can be added.
pub fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => {
            let present = members.iter().filter(|(_, member)| !member.is_null());
            present.map(|(key, member)| (key.clone(), to_cel(member))).collect::<HashMap<_, _>>().into()
        }
    }
}
