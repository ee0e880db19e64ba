//! From YAML documents to Kubernetes objects.

use serde_json::Value;

use super::error::{BundleError, shown};
use crate::api::object::Object;
use crate::api::yaml::{self, Budget, Dialect, Document};

pub const MAX_OBJECTS: usize = 10_000;

/// Tells Helm which template an object came from.
const TEMPLATE: &str = "postrenderer.helm.sh/postrender-filename";

/// The objects in the output of Helm or kustomize, or in a stored release. Every document must be one.
pub fn objects(bytes: &[u8], origin: &str) -> Result<Vec<Value>, BundleError> {
    let mut found = Vec::new();
    add_all(bytes, origin, &mut Budget::default(), &mut found)?;
    Ok(found)
}

pub fn add_all(bytes: &[u8], file: &str, budget: &mut Budget, found: &mut Vec<Value>) -> Result<(), BundleError> {
    read(bytes, file, budget)?.into_iter().try_for_each(|each| add(each.value, file, each.line, found))
}

/// Adds the objects of a file that may also be something else, such as settings. Then it adds nothing.
pub fn add_loose(bytes: &[u8], file: &str, budget: &mut Budget, found: &mut Vec<Value>) -> Result<(), BundleError> {
    let documents = read(bytes, file, budget)?;
    // Bare text is what an overwritten manifest looks like, and skipping it would delete that manifest's objects.
    let is_data = |value: &Value| match value {
        Value::Object(_) => !looks_like_object(value),
        Value::Array(items) => !items.iter().any(looks_like_object),
        _ => false,
    };
    if documents.iter().all(|each| is_data(&each.value)) {
        return Ok(());
    }
    documents.into_iter().try_for_each(|each| add(each.value, file, each.line, found))
}

fn read(bytes: &[u8], file: &str, budget: &mut Budget) -> Result<Vec<Document>, BundleError> {
    yaml::read(bytes, Dialect::Kubectl, budget).map_err(|cause| BundleError::yaml(file, cause))
}

fn looks_like_object(value: &Value) -> bool {
    !value.kind().is_empty() && (!value.api_version().is_empty() || !value.name().is_empty() || is_list(value))
}

fn is_list(value: &Value) -> bool {
    match value.get("items") {
        Some(Value::Array(_) | Value::Null) if value.kind().ends_with("List") => true,
        Some(Value::Array(items)) => !items.is_empty() && items.iter().all(|item| !item.api_version().is_empty()),
        Some(_) => false,
        None => value.kind() == "List",
    }
}

fn add(mut value: Value, file: &str, line: usize, found: &mut Vec<Value>) -> Result<(), BundleError> {
    if value.is_null() || value.as_object().is_some_and(serde_json::Map::is_empty) {
        return Ok(());
    }
    if is_list(&value) {
        let Some(Value::Array(items)) = value.get_mut("items").map(Value::take) else { return Ok(()) };
        return items.into_iter().try_for_each(|item| add(inherit(item, &value), file, line, found));
    }
    if let Some(fault) = fault(&value) {
        // Only `pack` sees a file before it is decrypted, and cannot judge a document that shows no kind.
        if value.text("/sops/mac").starts_with("ENC[") && (value.kind().is_empty() || value.kind().starts_with("ENC["))
        {
            return Ok(());
        }
        let template = value.annotation(TEMPLATE);
        let cause = if template.is_empty() { fault } else { format!("(from {}) {fault}", shown(template)) };
        return Err(BundleError::Manifest { file: file.into(), line, cause });
    }
    if found.len() >= MAX_OBJECTS {
        return Err(BundleError::TooManyObjects { file: file.into() });
    }
    found.push(value);
    Ok(())
}

fn inherit(mut item: Value, list: &Value) -> Value {
    // Each item gets a copy of these, so their length is bounded.
    let short = |text: &&str| (1..=1024).contains(&text.len());
    if item.as_object().is_none_or(serde_json::Map::is_empty) {
        return item;
    }
    // The API server leaves both out of the items of a ConfigMapList.
    if item.kind().is_empty()
        && item.api_version().is_empty()
        && let Some(kind) = list.kind().strip_suffix("List").filter(short)
        && let Some(api_version) = Some(list.api_version()).filter(short)
    {
        item["kind"] = kind.into();
        item["apiVersion"] = api_version.into();
    }
    if let Some(template) = Some(list.annotation(TEMPLATE)).filter(short) {
        item.set_annotation(TEMPLATE, template);
    }
    item
}

fn fault(value: &Value) -> Option<String> {
    if !value.is_object() {
        return Some(format!("is {}, not a Kubernetes object", if value.is_array() { "a list" } else { "bare text" }));
    }
    let name =
        if value.text("/metadata/generateName").is_empty() { "/metadata/name" } else { "/metadata/generateName" };
    ["/kind", "/apiVersion", name, "/metadata/namespace"].into_iter().find_map(|pointer| {
        let field = || pointer[1..].replace('/', ".");
        match value.pointer(pointer) {
            Some(Value::String(text)) if !text.is_empty() => None,
            None | Some(Value::Null | Value::String(_)) => {
                (pointer != "/metadata/namespace").then(|| format!("has no {}", field()))
            }
            Some(_) => Some(format!("has a {} that is not a string; put it in quotes", field())),
        }
    })
}

#[cfg(test)]
mod tests;
