//! What a scalar means: YAML 1.1, as far as Go's libraries follow it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::document::Dialect;

/// The value of a scalar with no quotes and no tag, or `None` if it is a string.
pub fn plain(text: &str, dialect: Dialect) -> Result<Option<Value>, &'static str> {
    let words = dialect != Dialect::Kyaml;
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if words => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if words => Some(false.into()),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err("an object cannot hold an infinite or undefined number; put it in quotes");
        }
        _ if text.starts_with('.') => float(&without_separators(text)),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || first == '+' || first == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))
        }
        _ => None,
    })
}

/// The value of a scalar tagged `!!<tag>`, or `None` if it is a string.
pub fn tagged(tag: &str, text: &str) -> Result<Option<Value>, &'static str> {
    let fits: fn(&Value) -> bool = match tag {
        "null" => Value::is_null,
        "bool" => Value::is_boolean,
        "int" => |value| value.is_i64() || value.is_u64(),
        "float" => Value::is_number,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "!!binary needs base64")?;
            return Ok(Some(String::from_utf8(bytes).map_err(|_| "!!binary must hold UTF-8 text here")?.into()));
        }
        _ => return Ok(None),
    };
    plain(text, Dialect::Kubectl)?.filter(fits).map(Some).ok_or("the value does not fit its tag")
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

/// After a leading dot, Go allows `_` only between digits.
fn without_separators(text: &str) -> String {
    let is_digit = |each: char| each.is_ascii_digit();
    let between_digits = |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if text.match_indices('_').all(between_digits) { text.replace('_', "") } else { text.into() }
}

fn integer(text: &str) -> Option<Value> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        Some((start, _)) if start.starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = u64::from_str_radix(digits, radix).ok()?;
    match text.as_bytes().first() {
        Some(b'-') => 0_i64.checked_sub_unsigned(size).map(Value::from),
        Some(b'+') => i64::try_from(size).ok().map(Value::from),
        _ => Some(size.into()),
    }
}

/// A number too large for a float, as a commit such as `12345e678` is, stays a string.
fn float(text: &str) -> Option<Value> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from)
}

/// The string that a value becomes as the key of a map.
pub fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) => Ok(number.as_f64().filter(|_| number.is_f64()).map_or(number.to_string(), short)),
        Value::Null => Err("a key cannot be empty or null; put it in quotes"),
        _ => Err("a key cannot be a list or a map; text that starts with {{ needs quotes"),
    }
}

/// Go's `%g` of a 32-bit float.
fn short(number: f64) -> String {
    #[expect(clippy::cast_possible_truncation, reason = "kubectl loses the same digits")]
    let number = number as f32;
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        Some(_) => number.to_string(),
        None => scientific.replace("inf", ".inf"),
    }
}

/// Go writes the float `1.0` as `1`, so that is what the API server gets from kubectl.
pub fn whole_floats_to_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                *number = whole.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(members) => members.values_mut().for_each(whole_floats_to_integers),
        _ => {}
    }
}
