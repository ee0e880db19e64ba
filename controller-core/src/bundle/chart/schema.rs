//! Keeps `values.schema.json` off the agent's disk.
//!
//! Helm reads it as `file:///values.schema.json` and follows references, so a relative one names a file of the agent.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::api::yaml::{self, Budget, Dialect};
use crate::bundle::error::BundleError;

const ON_DISK: &str = "it names a file outside the chart; refer to a part of this schema (#/...) or to an https URL";

pub fn confine(data: &[u8], file: &str, budget: &mut Budget) -> Result<(), BundleError> {
    let text = yaml::text(data).map_err(|cause| BundleError::yaml(file, cause))?;
    if let Err(error) = serde_json::from_str::<IgnoredAny>(&text) {
        return Err(BundleError::invalid(
            file,
            format!("invalid JSON at line {}, column {}", error.line(), error.column()),
        ));
    }
    let schema = yaml::read(text.as_bytes(), Dialect::Settings, budget).and_then(yaml::only);
    let schema = schema.map_err(|cause| BundleError::yaml(file, cause))?;
    let mut found = Vec::new();
    collect(&schema, &mut found);

    let mut bases = found.iter().filter(|(key, target)| matches!(*key, "$id" | "id") && !is_fragment(target));
    let base_is_remote =
        has_remote_base(&schema) && bases.clone().all(|(_, base)| is_remote(base) || !has_scheme(base));
    let base_is_own = bases.all(|(_, base)| *base == "values.schema.json");
    for (key, target) in &found {
        let is_allowed = match *key {
            "id" => true,
            _ if is_fragment(target) || is_remote(target) => true,
            _ if has_scheme(target) => false,
            // By itself it loads nothing.
            "$id" => true,
            "$schema" => false,
            _ => base_is_remote || (base_is_own && target.split('#').next() == Some("values.schema.json")),
        };
        if !is_allowed {
            return Err(BundleError::reference(file, key, target, ON_DISK));
        }
    }
    Ok(())
}

/// Looks everywhere, also in `default` and `examples`: a reference can make a schema of any part.
fn collect<'a>(value: &'a Value, found: &mut Vec<(&'a str, &'a str)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Value::Object(members) => {
            for (key, member) in members {
                match (key.as_str(), member) {
                    ("$ref" | "$dynamicRef" | "$recursiveRef" | "$schema" | "$id" | "id", Value::String(target)) => {
                        found.push((key, target));
                    }
                    _ => collect(member, found),
                }
            }
        }
        _ => {}
    }
}

/// Whether relative references surely start from a URL. Old drafts ignore `$id`, or do so beside a `$ref`.
fn has_remote_base(schema: &Value) -> bool {
    const DRAFTS: [&str; 4] = ["draft-06", "draft-07", "draft/2019-09", "draft/2020-12"];
    let heeds_id = schema["$schema"].as_str().is_none_or(|url| {
        let url = url.trim_end_matches('#').trim_start_matches("https://").trim_start_matches("http://");
        DRAFTS.iter().any(|draft| url == format!("json-schema.org/{draft}/schema"))
    });
    let id = schema["$id"].as_str().unwrap_or_default();
    heeds_id && schema.get("$ref").is_none() && (id.starts_with("https://") || id.starts_with("http://"))
}

fn is_fragment(target: &str) -> bool {
    target.is_empty() || target.starts_with('#')
}

fn is_remote(target: &str) -> bool {
    let scheme = target.split_once(':').map_or("", |(scheme, _)| scheme);
    ["http", "https", "urn"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

fn has_scheme(target: &str) -> bool {
    target.split(['/', '#', '?']).next().is_some_and(|start| start.contains(':'))
}
