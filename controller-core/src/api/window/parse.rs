//! From the YAML of `MOORING_WINDOWS` to windows. Whatever is unclear is refused, since a guess would deploy by day.

use std::collections::BTreeMap;

use k8s_openapi::jiff::civil::{Time, Weekday};
use serde_json::Value;

use super::schedule::Window;
use super::{NO_WINDOW, words};
use crate::api::yaml;

const KEYS: [&str; 5] = ["days", "start", "end", "timeZone", "except"];
const EXAMPLE: &str = r#"night: {start: "23:00", end: "04:00", timeZone: Europe/Oslo}"#;

pub(super) fn windows(text: &str) -> Result<BTreeMap<String, Window>, String> {
    let named = match yaml::document(text.as_bytes()).map_err(|error| error.to_string())? {
        Value::Null => return Ok(BTreeMap::new()),
        Value::Object(named) if named.values().all(Value::is_object) => named,
        _ => return Err(format!("it must give each window a name, as in `{EXAMPLE}`")),
    };
    let read = |(name, fields): (String, Value)| {
        let window = check_name(&name).and_then(|()| window(&fields));
        window.map_err(|problem| format!("the window {name:?}: {problem}")).map(|window| (name, window))
    };
    named.into_iter().map(read).collect()
}

fn check_name(name: &str) -> Result<(), String> {
    let is_alphanumeric = |each: char| each.is_ascii_alphanumeric();
    let fits_label = name.len() <= 63
        && name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|each| is_alphanumeric(each) || "-_.".contains(each));
    match name {
        NO_WINDOW => Err("that name means no window; choose another".into()),
        _ if fits_label => Ok(()),
        _ => Err("its name must fit in a label: up to 63 letters and digits, with - _ or . between them".into()),
    }
}

fn window(given: &Value) -> Result<Window, String> {
    let mut fields = BTreeMap::new();
    for (key, value) in given.as_object().into_iter().flatten() {
        let known = KEYS.iter().find(|known| known.eq_ignore_ascii_case(&key.replace(['-', '_', ' '], "")));
        let known = known.ok_or_else(|| format!("the key {key:?} is not one of {}", KEYS.join(", ")))?;
        if !value.is_null() && fields.insert(*known, value).is_some() {
            return Err(format!("it has `{known}` twice"));
        }
    }
    let required = |key: &str| fields.get(key).copied().ok_or_else(|| format!("it needs `{key}`, as in `{EXAMPLE}`"));
    let under = |key: &'static str| move |problem: String| format!("{key}: {problem}");
    Ok(Window {
        days: days(fields.get("days").copied()).map_err(under("days"))?,
        start: start(required("start")?).map_err(under("start"))?,
        end: time(required("end")?).map_err(under("end"))?.unwrap_or(Time::midnight()),
        zone: words::time_zone(&text_of(required("timeZone")?)).map_err(under("timeZone"))?,
        except: items(fields.get("except").copied())
            .iter()
            .map(|item| words::dates(item).map_err(under("except")))
            .collect::<Result<_, _>>()?,
    })
}

fn days(given: Option<&Value>) -> Result<Vec<Weekday>, String> {
    let items = if given.is_some() { items(given) } else { vec!["daily".into()] };
    if items.is_empty() {
        return Err("it names no day; leave it out for every day".into());
    }
    Ok(items.iter().map(|item| words::days(item)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn start(given: &Value) -> Result<Time, String> {
    time(given)?.ok_or_else(|| "24:00 ends a day; write 00:00, and name the day that begins then".into())
}

/// `None` is 24:00.
fn time(given: &Value) -> Result<Option<Time>, String> {
    match given {
        Value::String(text) => words::time(text),
        // YAML reads 0015 as 13, and some tools write 23:00 back as 1380.
        _ => Err(format!("{given} is not a time of day; write one with a colon and in quotes, such as \"23:00\"")),
    }
}

/// A list, or one text with commas.
fn items(given: Option<&Value>) -> Vec<String> {
    let texts: Vec<String> = match given {
        Some(Value::Array(list)) => list.iter().map(text_of).collect(),
        one => one.map(text_of).into_iter().collect(),
    };
    let parts = texts.iter().flat_map(|text| text.split([',', ';', '\n'])).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(String::from).collect()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}
