//! Writing values so that YAML 1.1 and 1.2 both read them back the same.

use std::fmt::Write;

use serde_json::{Number, Value};

use super::document::Dialect;
use super::scalar;

/// Parsers look 1,024 characters ahead for a key's colon. A longer key is announced with `?`.
const MAX_SIMPLE_KEY: usize = 1000;

/// Block YAML for people, with sorted keys.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    block(&mut out, value, 0);
    out
}

/// One line of JSON for each object, after a `---` line.
///
/// Helm trims documents and writes them again, which can change a block scalar but not this.
pub fn stream<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    let mut out = String::new();
    for object in objects {
        out.push_str("---\n");
        flow(&mut out, object);
        out.push('\n');
    }
    out
}

/// As it stands in a [`stream`].
pub fn one_line_of(value: &Value) -> String {
    let mut out = String::new();
    flow(&mut out, value);
    out
}

fn flow(out: &mut String, value: &Value) {
    match value {
        Value::Null => out.push_str("null"),
        Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Number(each) => number(out, each),
        Value::String(text) => quoted(out, text),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                flow(out, item);
            }
            out.push(']');
        }
        Value::Object(members) => {
            out.push('{');
            for (index, (key, member)) in members.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                let start = out.len();
                quoted(out, key);
                announce_if_long(out, start);
                out.push(':');
                flow(out, member);
            }
            out.push('}');
        }
    }
}

fn announce_if_long(out: &mut String, key_start: usize) -> bool {
    let is_long = out.len() - key_start > MAX_SIMPLE_KEY;
    if is_long {
        out.insert_str(key_start, "? ");
    }
    is_long
}

/// Writes `value` from where the line stands, with further lines at `indent`, and ends the line.
fn block(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                block(out, item, indent + 2);
            }
        }
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, value)) in members.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                member(out, key, value, indent);
            }
        }
        Value::String(text) if indent > 0 && suits_literal(text) => literal(out, text, indent),
        Value::String(text) => {
            one_line(out, text);
            out.push('\n');
        }
        _ => {
            flow(out, value);
            out.push('\n');
        }
    }
}

fn member(out: &mut String, key: &str, value: &Value, indent: usize) {
    let start = out.len();
    one_line(out, key);
    if announce_if_long(out, start) {
        out.push('\n');
        pad(out, indent);
    }
    let below = match value {
        Value::Array(items) if !items.is_empty() => Some(indent),
        Value::Object(members) if !members.is_empty() => Some(indent + 2),
        _ => None,
    };
    out.push_str(if below.is_some() { ":\n" } else { ": " });
    pad(out, below.unwrap_or(0));
    block(out, value, below.unwrap_or(indent + 2));
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

/// YAML 1.1 wants a dot and a signed exponent.
fn number(out: &mut String, number: &Number) {
    let text = number.to_string();
    let Some((digits, power)) = text.split_once('e') else { return out.push_str(&text) };
    let dot = if digits.contains('.') { "" } else { ".0" };
    let sign = if power.starts_with(['+', '-']) { "" } else { "+" };
    out.extend([digits, dot, "e", sign, power]);
}

fn needs_escape(each: char) -> bool {
    // With those that reorder a line on a terminal.
    each.is_control()
        || matches!(each, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

/// Only escapes that JSON and YAML share. Go's YAML refuses surrogate pairs, so an emoji stays as it is.
fn quoted(out: &mut String, text: &str) {
    out.push('"');
    for each in text.chars() {
        match each {
            '"' | '\\' => out.extend(['\\', each]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(each) => _ = write!(out, "\\u{:04x}", u32::from(each)),
            _ => out.push(each),
        }
    }
    out.push('"');
}

fn one_line(out: &mut String, text: &str) {
    if suits_plain(text) { out.push_str(text) } else { quoted(out, text) }
}

fn suits_plain(text: &str) -> bool {
    let starts_well = text.starts_with(|first: char| first.is_alphanumeric() || "/_$(.-".contains(first))
        && !["- ", "---", "..."].iter().any(|start| text.starts_with(start));
    // Wider than any one reader's numbers and dates: `1:30`, `12345e678`, `2024-01-02`.
    let looks_numeric = text.starts_with(|first: char| first.is_ascii_digit() || first == '.' || first == '-')
        && text.chars().all(|each| each.is_ascii_hexdigit() || "_.:+- xXoOtTzZ".contains(each));
    starts_well
        && !looks_numeric
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
        && scalar::plain(text, Dialect::Kubectl) == Ok(None)
}

fn suits_literal(text: &str) -> bool {
    // Go's YAML cannot read its own writing of a block that starts with a tab.
    text.contains('\n')
        && !text.trim_start_matches('\n').starts_with('\t')
        && !text.contains(|each| needs_escape(each) && each != '\n' && each != '\t')
        && text.trim_end_matches('\n').rsplit('\n').next().is_some_and(|last| !last.trim().is_empty())
}

fn literal(out: &mut String, text: &str, indent: usize) {
    let width = if text.starts_with([' ', '\n']) { "2" } else { "" };
    let ending = match text.strip_suffix('\n') {
        None => "-",
        Some(rest) if rest.ends_with('\n') => "+",
        Some(_) => "",
    };
    out.extend(["|", width, ending, "\n"]);
    for line in text.lines() {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.extend([line, "\n"]);
    }
}
