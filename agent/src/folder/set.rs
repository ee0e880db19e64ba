//! Helm's `--set`: `a.b[0].c=1,list={x,y},dotted\.key=v`.

use std::str::Chars;

use serde_json::{Map, Value};

/// Helm's own limits.
const MAX_INDEX: usize = 65_536;
const MAX_STEPS: usize = 30;

enum Step {
    Key(String),
    Index(usize),
}

/// The error never quotes the text, which may hold a password.
pub fn apply(values: &mut Map<String, Value>, assignments: &str) -> Result<(), &'static str> {
    let (mut root, mut rest) = (Value::Object(std::mem::take(values)), assignments.chars());
    while !rest.as_str().is_empty() {
        let place = path(&mut rest)?.into_iter().fold(&mut root, descend);
        *place = value(&mut rest)?;
    }
    if let Value::Object(changed) = root {
        *values = changed;
    }
    Ok(())
}

/// The text up to one of `stops`, and which it was. A backslash takes the next character as it is.
fn until(rest: &mut Chars<'_>, stops: &str) -> (String, Option<char>) {
    let mut text = String::new();
    loop {
        match rest.next() {
            Some('\\') => text.extend(rest.next()),
            Some(each) if !stops.contains(each) => text.push(each),
            stop => return (text, stop),
        }
    }
}

fn path(rest: &mut Chars<'_>) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::new();
    while steps.len() <= MAX_STEPS {
        let (key, mut stop) = until(rest, ".[=,");
        if key.is_empty() {
            return Err("a key is empty");
        }
        steps.push(Step::Key(key));
        while stop == Some('[') && steps.len() <= MAX_STEPS {
            let index = until(rest, "]").0.parse().ok().filter(|index| *index <= MAX_INDEX);
            steps.push(Step::Index(index.ok_or("an index must be a number from 0 to 65536")?));
            stop = rest.next();
        }
        match stop {
            Some('=') => return Ok(steps),
            Some('.' | '[') => {}
            _ => return Err("write key=value, and \\, for a comma in a value"),
        }
    }
    Err("a key is nested deeper than the limit of 30 levels")
}

/// Whatever is in the way is replaced.
fn descend(value: &mut Value, step: Step) -> &mut Value {
    match step {
        Step::Key(key) => {
            if !value.is_object() {
                *value = Value::Null;
            }
            &mut value[key]
        }
        Step::Index(index) => {
            let mut items = if let Value::Array(items) = value.take() { items } else { Vec::new() };
            items.resize(items.len().max(index + 1), Value::Null);
            *value = items.into();
            &mut value[index]
        }
    }
}

fn value(rest: &mut Chars<'_>) -> Result<Value, &'static str> {
    if !rest.as_str().starts_with('{') {
        return Ok(typed(until(rest, ",").0));
    }
    rest.next();
    let mut items = Vec::new();
    loop {
        let (item, stop) = until(rest, ",}");
        items.push(typed(item));
        if stop.ok_or("a list must end with }")? == '}' {
            *rest = rest.as_str().strip_prefix(',').unwrap_or(rest.as_str()).chars();
            return Ok(items.into());
        }
    }
}

/// A fraction, and a number with a leading zero, stay strings.
fn typed(text: String) -> Value {
    match text.to_ascii_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits == "0" || !digits.starts_with('0') => {
            digits.parse::<i64>().map_or_else(|_| text.into(), Value::from)
        }
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(assignments: &str) -> Result<Value, &'static str> {
        let mut values = Map::from_iter([("a".into(), json!({"list": [1, 2]}))]);
        apply(&mut values, assignments).map(|()| values["a"].clone())
    }

    #[test]
    fn assignments_mean_what_they_mean_to_helm() {
        for (assignments, expected) in [
            ("a={1,-2,007,1.5,TRUE,null,yes,}", json!([1, -2, "007", "1.5", true, null, "yes", ""])),
            ("a.list[1]=x,a.b=c=d", json!({"list": [1, "x"], "b": "c=d"})),
            ("a.list[3].b[0][1]=0", json!({"list": [1, 2, null, {"b": [[null, 0]]}]})),
            (r"a.list={x},a.b\.c=d\,e,a.f=", json!({"list": ["x"], "b.c": "d,e", "f": ""})),
            ("a.list.b=é", json!({"list": {"b": "é"}})),
        ] {
            assert_eq!(set(assignments), Ok(expected), "{assignments}");
        }
    }

    #[test]
    fn a_wrong_assignment_gets_its_cause() {
        for (assignments, cause) in [
            ("a", "key=value"),
            ("a=1,2", "comma"),
            ("a[0]b=1", "key=value"),
            ("a..b=1", "empty"),
            ("a[-1]=1", "index"),
            ("a[65537]=1", "index"),
            ("a={1", "must end"),
            (&format!("a{}=1", "[0]".repeat(99)), "30 levels"),
        ] {
            assert!(set(assignments).is_err_and(|message| message.contains(cause)), "{assignments}");
        }
    }
}
