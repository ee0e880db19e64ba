//! Keeps `values.schema.json` off the agent's disk.
//!
//! Helm reads it as `file:///values.schema.json` and follows references, so a relative one names a file of the agent.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::api::yaml::{self, Budget, Dialect};
use crate::bundle::error::BundleError;

const ON_DISK: &str = "it names a file outside the chart; refer to a part of this schema (#/...) or to an https URL";

/// The name by which Helm knows the schema. It is never read from disk.
const OWN_URL: &str = "file:///values.schema.json";
/// Helm has no loader for this scheme.
const UNLOADABLE: &str = "chart://";

/// The text to use in place of `data`, if that has relative references.
///
/// They are given a base from which nothing can be loaded. So one to a part of the schema works, one that Helm never
/// follows does no harm, and any other fails in Helm.
pub fn confine(data: &[u8], file: &str, budget: &mut Budget) -> Result<Option<Vec<u8>>, BundleError> {
    let text = yaml::text(data).map_err(|cause| BundleError::yaml(file, cause))?;
    if let Err(error) = serde_json::from_str::<IgnoredAny>(&text) {
        return Err(BundleError::invalid(
            file,
            format!("invalid JSON at line {}, column {}", error.line(), error.column()),
        ));
    }
    let schema = yaml::read(text.as_bytes(), Dialect::Settings, budget).and_then(yaml::only);
    let mut schema = schema.map_err(|cause| BundleError::yaml(file, cause))?;
    let mut found = Vec::new();
    collect(&schema, &mut found);

    let bases = || found.iter().filter(|(key, target)| matches!(*key, "$id" | "id") && !is_fragment(target));
    let base_is_own = bases().all(|(_, base)| *base == "values.schema.json");
    let id_key = id_key(&schema).filter(|_| !bases().any(|(_, base)| is_on_disk(base)));
    let mut needs_base = false;
    for (key, target) in &found {
        let document = target.split('#').next().unwrap_or_default();
        let is_allowed = match *key {
            // By themselves they load nothing.
            "id" | "$id" => true,
            _ if document.is_empty() || document == OWN_URL => true,
            _ if has_scheme(target) => !is_on_disk(target),
            "$schema" => false,
            _ if base_is_own && document == "values.schema.json" => true,
            _ => {
                needs_base = true;
                id_key.is_some()
            }
        };
        // Under a base on disk, even a fragment would name a file.
        if !is_allowed || (*key == "$id" && is_on_disk(target) && document != OWN_URL) {
            return Err(BundleError::reference(file, key, target, ON_DISK));
        }
    }
    let Some(key) = id_key.filter(|_| needs_base) else { return Ok(None) };
    let id = schema[key].as_str().and_then(|id| id.split('#').next()).filter(|id| !id.is_empty());
    let id = id.unwrap_or("values.schema.json");
    if has_scheme(id) {
        return Ok(None);
    }
    let base = format!("{UNLOADABLE}/{}", id.trim_start_matches("./").trim_start_matches('/'));
    let Some(root) = schema.as_object_mut() else { return Err(BundleError::invalid(file, "a schema must be a map")) };
    root.insert(key.into(), base.into());
    Ok(Some(schema.to_string().into_bytes()))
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

/// The key that surely sets the base of relative references. Old drafts ignore it beside a `$ref`.
fn id_key(schema: &Value) -> Option<&'static str> {
    let url = schema.get("$schema").map_or(Some("json-schema.org/schema"), Value::as_str)?;
    let url = url.trim_end_matches('#');
    let url = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or(url);
    match (url.strip_prefix("json-schema.org/")?, schema.get("$ref")) {
        ("schema" | "draft/2019-09/schema" | "draft/2020-12/schema", _)
        | ("draft-06/schema" | "draft-07/schema", None) => Some("$id"),
        ("draft-04/schema", None) => Some("id"),
        _ => None,
    }
}

fn is_fragment(target: &str) -> bool {
    target.is_empty() || target.starts_with('#')
}

/// An odd scheme counts too, since Go may read it otherwise.
fn is_on_disk(target: &str) -> bool {
    let scheme = target.split(':').next().unwrap_or_default();
    let is_plain = !scheme.is_empty() && scheme.chars().all(|each| each.is_ascii_alphanumeric());
    has_scheme(target) && (!is_plain || scheme.eq_ignore_ascii_case("file"))
}

fn has_scheme(target: &str) -> bool {
    target.split(['/', '#', '?']).next().is_some_and(|start| start.contains(':'))
}
