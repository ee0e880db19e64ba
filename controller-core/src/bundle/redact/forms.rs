//! The spellings that a value gets from templates and error messages.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

/// Shorter values, such as `true` or a port, cannot be told from ordinary text.
pub const MIN_LENGTH: usize = 5;

type Escape = fn(char) -> Option<String>;

/// Errors quote a value line by line, and reflow it.
pub fn lines(value: &str) -> impl Iterator<Item = &str> {
    value.lines().map(str::trim).filter(|line| line.len() >= MIN_LENGTH)
}

/// `text` as it is and under each escaping. `toJson | quote`, quoted again by an error, makes three layers.
pub fn escaped(text: &str) -> BTreeSet<String> {
    let mut forms = BTreeSet::from([text.to_owned()]);
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return forms;
    }
    let escapes: [Escape; 8] = [json, go_json, ascii_json, go_quote, html, url_query, url_path, single_quoted];
    forms.extend(escapes.map(|escape| apply(text, escape)));
    for _ in 0..2 {
        let quotable = forms.iter().filter(|form| form.contains(['\\', '"']));
        forms.extend(quotable.map(|form| apply(form, json)).collect::<Vec<_>>());
    }
    forms
}

/// The base64 of `value` alone, and what of it stays the same at each alignment inside longer data.
pub fn encoded(value: &str) -> impl Iterator<Item = String> {
    let inside = (0..3).map(move |shift| {
        let mut text = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..shift], value.as_bytes()].concat());
        text.truncate((shift + value.len()) * 4 / 3);
        text.split_off((shift * 4).div_ceil(3))
    });
    inside.chain([BASE64_STANDARD.encode(value)]).filter(|form| form.len() >= MIN_LENGTH)
}

fn apply(text: &str, escape: Escape) -> String {
    let mut out = String::with_capacity(text.len());
    for each in text.chars() {
        match Some(each).filter(|each| !each.is_ascii_alphanumeric()).and_then(escape) {
            Some(escaped) => out.push_str(&escaped),
            None => out.push(each),
        }
    }
    out
}

fn unicode(each: char) -> String {
    each.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect::<Vec<_>>().concat()
}

fn json(each: char) -> Option<String> {
    match each {
        '"' | '\\' | '\n' | '\r' | '\t' => Some(each.escape_default().to_string()),
        '\u{8}' => Some("\\b".into()),
        '\u{C}' => Some("\\f".into()),
        _ => (each < ' ').then(|| unicode(each)),
    }
}

fn go_json(each: char) -> Option<String> {
    matches!(each, '<' | '>' | '&' | '\u{2028}' | '\u{2029}').then(|| unicode(each)).or_else(|| json(each))
}

fn ascii_json(each: char) -> Option<String> {
    if each.is_ascii() { json(each) } else { Some(unicode(each)) }
}

/// Go's `%q`.
fn go_quote(each: char) -> Option<String> {
    match each {
        '\u{7}' => Some("\\a".into()),
        '\u{B}' => Some("\\v".into()),
        '"' | '\\' | '\u{8}'..='\r' => json(each),
        '\0'..' ' | '\u{7F}' => Some(format!("\\x{:02x}", u32::from(each))),
        ' '..='~' => None,
        _ => (each.is_control()
            || each.is_whitespace()
            || matches!(each, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{FEFF}'))
        .then(|| unicode(each)),
    }
}

fn html(each: char) -> Option<String> {
    let entities = [('<', "&lt;"), ('>', "&gt;"), ('&', "&amp;"), ('"', "&#34;"), ('\'', "&#39;")];
    entities.into_iter().find(|(sign, _)| *sign == each).map(|(_, entity)| entity.into())
}

fn url_query(each: char) -> Option<String> {
    if each == ' ' { Some("+".into()) } else { url_path(each) }
}

fn url_path(each: char) -> Option<String> {
    let percent = || each.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect::<Vec<_>>().concat();
    (!matches!(each, '-' | '_' | '.' | '~')).then(percent)
}

fn single_quoted(each: char) -> Option<String> {
    (each == '\'').then(|| "''".into())
}
