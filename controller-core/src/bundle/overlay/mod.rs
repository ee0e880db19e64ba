//! `yaml.overlays`: files that replace or patch those of a raw bundle.

pub(crate) mod merge_keys;
mod operations;
mod strategic;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use super::error::BundleError;
use super::files::{Files, below, join};
use crate::api::object::Object;
use crate::api::yaml::{self, Budget, Dialect};

const MAX_OVERLAYS: usize = 100;

/// Applies each overlay in order and drops `overlays/`. An overlay with no files does nothing.
pub fn apply(files: &mut Files, overlays: &[String]) -> Result<(), BundleError> {
    if overlays.len() > MAX_OVERLAYS {
        return Err(BundleError::invalid("yaml.overlays", "it is longer than the limit of 100 overlays"));
    }
    let sources: Files = files.extract_if(.., |name, _| name.starts_with("overlays/")).collect();
    let mut budget = Budget::default();
    // Copied only at the end, so that naming an overlay again and again costs little.
    let mut replaced = BTreeMap::new();
    for overlay in overlays {
        let folder = format!("overlays/{overlay}");
        replaced.extend(below(&sources, &folder).filter(|(name, _)| target(name).is_none()));
        for (name, patch) in below(&sources, &folder) {
            let Some(target) = target(name) else { continue };
            let file = join(&folder, name);
            let Some(base) = replaced.remove(target.as_str()).or_else(|| files.get(&target).map(Vec::as_slice)) else {
                return Err(BundleError::Patch { file, cause: format!("the bundle has no base file {target}") });
            };
            let patched = patched((&target, base), (&file, patch), &mut budget)?;
            files.insert(target, patched);
        }
    }
    replaced.retain(|name, _| !name.starts_with("overlays/"));
    files.extend(replaced.into_iter().map(|(name, data)| (name.into(), data.into())));
    Ok(())
}

/// The file that `name` patches, if it is a patch.
fn target(name: &str) -> Option<String> {
    let (folder, base) = name.rsplit_once('/').unwrap_or(("", name));
    base.contains("_patch.").then(|| join(folder, &base.replacen("_patch.", ".", 1)))
}

/// Patches the first document, as Fleet does, but keeps the others, which Fleet drops.
fn patched(base: (&str, &[u8]), patch: (&str, &[u8]), budget: &mut Budget) -> Result<Vec<u8>, BundleError> {
    let mut read =
        |(file, data), dialect| yaml::read(data, dialect, budget).map_err(|cause| BundleError::yaml(file, cause));
    // Fleet reads these two with another library than all other files, so `on` is a string here.
    let mut documents: Vec<Value> = read(base, Dialect::Kyaml)?.into_iter().map(|each| each.value).collect();
    if documents.len() > 1 {
        documents.splice(1.., read(base, Dialect::Kubectl)?.into_iter().skip(1).map(|each| each.value));
    }
    let change = yaml::only(read(patch, Dialect::Kyaml)?).map_err(|cause| BundleError::yaml(patch.0, cause))?;
    if documents.is_empty() {
        documents.push(Value::Object(serde_json::Map::new()));
    }
    let failed = |cause| BundleError::Patch { file: patch.0.into(), cause };
    let first = &mut documents[0];
    match change {
        Value::Null => {}
        Value::Array(steps) => operations::apply(first, steps, budget).map_err(failed)?,
        Value::Object(change) if merge_keys::is_built_in(first.api_version()) => {
            strategic::apply(first, change).map_err(failed)?;
        }
        Value::Object(_) => json_patch::merge(first, &change),
        _ => return Err(failed("a patch must be a map, or a list of operations".into())),
    }
    Ok(yaml::stream(&documents).into_bytes())
}
