//! Keeps kustomize inside the bundle. It would read the agent's disk, fetch URLs and run git.
//!
//! Each file that can name another is written back as it was read here. So no difference between two YAML parsers
//! can show kustomize an entry that was not checked.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::location;
use crate::api::object::Object;
use crate::api::yaml::{self, Budget, Dialect, YamlError};
use crate::bundle::error::{BundleError, shown};
use crate::bundle::files::{Files, join};
use crate::bundle::go_fields::{entries, is_field, texts};

pub const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];
/// What a kustomization of plugin configurations may have. Any more could write a path into them.
const GATHERING_FIELDS: [&str; 10] = [
    "apiVersion",
    "kind",
    "metadata",
    "resources",
    "bases",
    "namespace",
    "namePrefix",
    "nameSuffix",
    "commonLabels",
    "commonAnnotations",
];
const NO_HELM: &str = "kustomize may not run Helm; use helm.chart, whose output the kustomization is applied to";

pub fn confine(files: &mut Files, dir: &str, rendered: &str, budget: &mut Budget) -> Result<(), BundleError> {
    let mut walk = KustomizationWalk { files, budget, rendered, seen: BTreeSet::new(), waiting: Vec::new() };
    walk.waiting.push((dir.into(), PathRole::Objects));
    while let Some((dir, role)) = walk.waiting.pop() {
        for name in NAMES {
            walk.kustomization(&Place { file: &join(&dir, name), dir: &dir }, &role)?;
        }
    }
    Ok(())
}

/// What kustomize takes the resources of a file or a folder for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum PathRole {
    Objects,
    /// Plugin configurations, whose paths start from this folder.
    Plugins(String),
}

/// The file that holds an entry, and the folder from which its paths start.
struct Place<'a> {
    file: &'a str,
    dir: &'a str,
}

impl Place<'_> {
    fn refuse(&self, field: &str, entry: &str, cause: &'static str) -> BundleError {
        BundleError::reference(self.file, field, entry, cause)
    }
}

struct KustomizationWalk<'a> {
    files: &'a mut Files,
    budget: &'a mut Budget,
    rendered: &'a str,
    seen: BTreeSet<(String, PathRole)>,
    waiting: Vec<(String, PathRole)>,
}

impl KustomizationWalk<'_> {
    fn kustomization(&mut self, at: &Place<'_>, role: &PathRole) -> Result<(), BundleError> {
        let Some(data) = self.files.get(at.file) else { return Ok(()) };
        let mut settings = super::read(data, at.file, self.budget)?;
        for (key, value) in &mut settings {
            if *role != PathRole::Objects && !GATHERING_FIELDS.iter().any(|field| is_field(key, field)) {
                let cause = format!("{} is refused in a kustomization of generators or transformers", shown(key));
                return Err(BundleError::invalid(at.file, cause));
            }
            if let Some(field) = PLUGIN_FIELDS.iter().find(|field| is_field(key, field)) {
                value.as_array_mut().into_iter().flatten().try_for_each(|entry| self.plugin_entry(at, field, entry))?;
            }
        }
        let settings = Value::Object(settings);
        for field in ["resources", "bases", "components"] {
            texts(&settings, field).try_for_each(|entry| self.resource(at, field, entry, role))?;
        }
        for field in ["crds", "configurations"] {
            texts(&settings, field).try_for_each(|entry| self.yaml_file(at, field, entry))?;
        }
        for field in ["patches", "patchesJson6902", "replacements", "openapi"] {
            entries(&settings, field).try_for_each(|entry| self.path_or_patch(at, field, entry))?;
        }
        for field in ["configMapGenerator", "secretGenerator"] {
            entries(&settings, field).try_for_each(|generator| self.generator(at, generator))?;
        }
        for field in ["helmCharts", "helmChartInflationGenerator"] {
            if let Some(chart) = entries(&settings, field).find(|chart| !chart.is_null()) {
                let name = texts(chart, "name").chain(texts(chart, "chartName")).next();
                return Err(at.refuse(field, name.unwrap_or_default(), NO_HELM));
            }
        }
        texts(&settings, "patchesStrategicMerge")
            .try_for_each(|entry| self.patch(at, "patchesStrategicMerge", entry))?;
        self.files.insert(at.file.into(), yaml::to_string(&settings).into_bytes());
        Ok(())
    }

    fn resource(&mut self, at: &Place<'_>, field: &str, entry: &str, role: &PathRole) -> Result<(), BundleError> {
        let path = location::file_or_folder(at.dir, entry).map_err(|cause| at.refuse(field, entry, cause))?;
        if !self.files.contains_key(&path) {
            if !NAMES.iter().any(|name| self.files.contains_key(&join(&path, name))) {
                return Err(at.refuse(
                    field,
                    entry,
                    "the bundle has no such file, and no kustomization in such a folder",
                ));
            }
            if self.seen.insert((path.clone(), role.clone())) {
                self.waiting.push((path, role.clone()));
            }
            return Ok(());
        }
        let PathRole::Plugins(dir) = role else { return self.yaml_file(at, field, entry) };
        if path == self.rendered {
            return Err(at.refuse(field, entry, "the chart's output cannot configure kustomize"));
        }
        if self.seen.insert((path.clone(), role.clone())) {
            let data = self.files.get(&path).cloned().unwrap_or_default();
            let checked = self.plugins(&Place { file: &path, dir }, &data)?;
            self.files.insert(path, checked.into_bytes());
        }
        Ok(())
    }

    /// A path, or the configuration itself. Only that has a colon, so the two are never confused.
    fn plugin_entry(&mut self, at: &Place<'_>, field: &str, entry: &mut Value) -> Result<(), BundleError> {
        let Value::String(text) = entry else { return Ok(()) };
        if !text.contains(':') {
            return self.resource(at, field, text, &PathRole::Plugins(at.dir.into()));
        }
        if !text.contains("kind") || location::is_http(text) {
            return Err(at.refuse(field, text, location::REMOTE));
        }
        *text = self.plugins(at, text.as_bytes())?;
        Ok(())
    }

    /// Returns the text to use in place of `data`. It starts with `---`, which no URL does.
    fn plugins(&mut self, at: &Place<'_>, data: &[u8]) -> Result<String, BundleError> {
        let documents =
            yaml::read(data, Dialect::Kyaml, self.budget).map_err(|cause| BundleError::yaml(at.file, cause))?;
        let configurations: Vec<Value> = documents.into_iter().map(|each| each.value).collect();
        configurations.iter().try_for_each(|each| self.plugin(at, each))?;
        Ok(super::documents(&configurations))
    }

    fn plugin(&mut self, at: &Place<'_>, plugin: &Value) -> Result<(), BundleError> {
        let kind = plugin.kind();
        if kind.ends_with("List") {
            return entries(plugin, "items").try_for_each(|item| self.plugin(at, item));
        }
        if plugin.api_version() != "builtin" {
            return Err(at.refuse("kind", kind, "only kustomize's own plugins (apiVersion: builtin) may run"));
        }
        if kind == "HelmChartInflationGenerator" {
            return Err(at.refuse("kind", kind, NO_HELM));
        }
        // kustomize writes a configuration out and reads it again, which turns a quoted << into a merge.
        if entries(plugin, "replacements").chain([plugin]).any(|each| each.get("<<").is_some()) {
            return Err(at.refuse(kind, "<<", "a merge key cannot be in quotes"));
        }
        entries(plugin, "replacements").chain([plugin]).try_for_each(|each| self.path_or_patch(at, kind, each))?;
        texts(plugin, "targetFilePath").try_for_each(|entry| self.yaml_file(at, "targetFilePath", entry))?;
        texts(plugin, "paths").try_for_each(|entry| self.patch(at, "paths", entry))?;
        texts(plugin, "patches").try_for_each(|patch| weigh(patch.as_bytes(), at.file, self.budget))?;
        self.generator(at, plugin)
    }

    fn generator(&self, at: &Place<'_>, generator: &Value) -> Result<(), BundleError> {
        for entry in texts(generator, "files") {
            self.file(at, "files", entry.split_once('=').map_or(entry, |(_key, path)| path))?;
        }
        texts(generator, "envs")
            .chain(texts(generator, "env"))
            .try_for_each(|entry| self.file(at, "envs", entry).map(drop))
    }

    fn path_or_patch(&mut self, at: &Place<'_>, field: &str, entry: &Value) -> Result<(), BundleError> {
        texts(entry, "path").try_for_each(|path| self.yaml_file(at, field, path))?;
        texts(entry, "patch").try_for_each(|patch| weigh(patch.as_bytes(), at.file, self.budget))
    }

    /// A path, or the patch itself. kustomize tries a patch that it cannot parse as a path.
    fn patch(&mut self, at: &Place<'_>, field: &str, entry: &str) -> Result<(), BundleError> {
        if entry.contains(['\n', '{']) && !location::is_http(entry) && !entry.starts_with('/') {
            weigh(entry.as_bytes(), at.file, self.budget)
        } else {
            self.yaml_file(at, field, entry)
        }
    }

    fn file(&self, at: &Place<'_>, field: &str, entry: &str) -> Result<String, BundleError> {
        let path = location::file(at.dir, entry).map_err(|cause| at.refuse(field, entry, cause))?;
        if self.files.contains_key(&path) {
            Ok(path)
        } else {
            Err(at.refuse(field, entry, "the bundle has no such file"))
        }
    }

    fn yaml_file(&mut self, at: &Place<'_>, field: &str, entry: &str) -> Result<(), BundleError> {
        let path = self.file(at, field, entry)?;
        if self.seen.insert((path.clone(), PathRole::Objects))
            && let Some(data) = self.files.get_mut(&path)
        {
            // Of a file in UTF-16, kustomize would read the first document and drop the others.
            if let Ok(Cow::Owned(text)) = yaml::text(data) {
                *data = text.into_bytes();
            }
            weigh(data, &path, self.budget)?;
        }
        Ok(())
    }
}

/// kustomize expands aliases without a limit. Any other fault is for it to judge.
fn weigh(data: &[u8], file: &str, budget: &mut Budget) -> Result<(), BundleError> {
    if data.contains(&b'&')
        && data.contains(&b'*')
        && let Err(cause @ YamlError::Limit(_)) = yaml::read(data, Dialect::Kyaml, budget)
    {
        return Err(BundleError::yaml(file, cause));
    }
    Ok(())
}
