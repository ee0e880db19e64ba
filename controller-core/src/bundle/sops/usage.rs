//! What a deployment does with each of a bundle's files.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::options::Options;
use crate::api::yaml::{self, Budget, Dialect};
use crate::bundle::files::{Files, extension, join, resolve};
use crate::bundle::{chart, kustomize, layout};

pub const VALUES: &str = "values.sops.yaml";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileUsage {
    Values,
    /// A template, or a file that one can read.
    Templated,
    /// Its values reach objects as they are.
    Literal,
}

pub struct Usage<'a> {
    /// With a trailing slash, unless it is the bundle's root.
    chart: Option<String>,
    kustomized: Option<BTreeSet<String>>,
    overlays: &'a [String],
    other_bundles: BTreeSet<String>,
    has_templates: bool,
}

impl<'a> Usage<'a> {
    pub fn of(files: &Files, options: &'a Options) -> Self {
        Self {
            chart: chart::find(files, &options.helm).map(|root| join(&root, "")),
            kustomized: kustomize::find(files, &options.kustomize.dir).map(|dir| reachable(files, &dir)),
            overlays: &options.yaml.overlays,
            other_bundles: layout::other_bundles(files),
            has_templates: files.keys().any(|name| name.starts_with("templates/") || name.contains("/templates/")),
        }
    }

    /// `None` for a file that has no part in this deployment.
    pub fn role(&self, name: &str) -> Option<FileUsage> {
        let in_chart = self.chart.as_ref().and_then(|root| name.strip_prefix(root));
        let is_kustomized = self.kustomized.as_ref().is_some_and(|names| names.contains(name));
        if in_chart == Some(VALUES) || (name == VALUES && !is_kustomized) {
            Some(FileUsage::Values)
        } else if in_chart.is_some() {
            Some(FileUsage::Templated)
        } else if self.chart.is_some() || self.kustomized.is_some() {
            is_kustomized.then_some(FileUsage::Literal)
        } else {
            self.is_manifest(name).then_some(if self.has_templates { FileUsage::Templated } else { FileUsage::Literal })
        }
    }

    fn is_manifest(&self, name: &str) -> bool {
        let is_chosen = match name.strip_prefix("overlays/") {
            Some(rest) => self.overlays.iter().any(|each| rest.strip_prefix(each).is_some_and(|r| r.starts_with('/'))),
            None => !name.match_indices('/').any(|(at, _)| self.other_bundles.contains(&name[..at])),
        };
        is_chosen && matches!(extension(name), "yaml" | "yml" | "json")
    }
}

/// The files that the kustomization in `dir` can lead to. Any string may be a path, so no field is overlooked.
fn reachable(files: &Files, dir: &str) -> BTreeSet<String> {
    let (mut found, mut budget) = (BTreeSet::new(), Budget::default());
    let mut queue: Vec<(String, String)> = KUSTOMIZATIONS.iter().map(|name| (dir.into(), join(dir, name))).collect();
    while let Some((folder, name)) = queue.pop() {
        let Some(data) = files.get(&name).filter(|_| found.insert(name.clone())) else { continue };
        let documents = yaml::read(data, Dialect::Settings, &mut budget).unwrap_or_default();
        let mut values: Vec<&Value> = documents.iter().map(|each| &each.value).collect();
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(members) => values.extend(members.values()),
                Value::String(text) => {
                    // A generator's file may be given as `key=path`.
                    let paths = [Some(text.as_str()), text.split_once('=').map(|(_, path)| path)];
                    for path in paths.into_iter().flatten().filter_map(|path| resolve(&folder, path)) {
                        let nested = KUSTOMIZATIONS.map(|name| (path.clone(), join(&path, name)));
                        let targets = nested.into_iter().chain([(folder.clone(), path)]);
                        queue.extend(targets.filter(|(_, name)| files.contains_key(name) && !found.contains(name)));
                    }
                }
                _ => {}
            }
        }
    }
    found
}
