//! The chart that Helm is given.

mod schema;
mod stored_values;
mod subcharts;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

pub use self::schema::{RemoteSchemas, SCHEMA_FOLDER};
use super::error::BundleError;
use super::files::{Collector, Files, below, extension, is_folder, join, resolve};
use super::{go_fields, manifests};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::options::HelmOptions;
use crate::api::yaml::{self, Budget, Dialect};
use crate::api::{marks, names};

const CHART_YAML: &str = "Chart.yaml";
/// The folder in which Fleet's templates can read the literal manifests.
pub const LITERAL: &str = "raw-yaml";

/// Where a downloaded chart lies in a bundle.
pub fn download_folder(helm: &HelmOptions) -> String {
    format!(".chart/{}", names::sha256_hex(format!("{}:{}:{}", helm.chart, helm.repo, helm.version)))
}

/// The folder of the chart that the options mean. Of several, Fleet takes the last by name.
pub fn find(files: &Files, helm: &HelmOptions) -> Option<String> {
    let named = resolve("", if helm.chart.is_empty() { &helm.repo } else { &helm.chart });
    let named = named.map(|folder| join(&folder, CHART_YAML)).filter(|name| files.contains_key(name));
    let downloads = download_folder(helm);
    let downloaded = below(files, &downloads)
        .filter(|(name, _)| name.split_once('/').map_or(*name, |(_, rest)| rest) == CHART_YAML)
        .map(|(name, _)| join(&downloads, name));
    downloaded.chain(named).max().map(|name| name.rsplit_once('/').map_or("", |(folder, _)| folder).into())
}

pub struct Chart {
    /// `Chart.yaml` without its annotations.
    metadata: Map<String, Value>,
    annotations: Map<String, Value>,
    /// All other files. Subcharts are unpacked.
    files: Files,
    pub remote_schemas: RemoteSchemas,
}

impl Chart {
    pub(super) fn new(
        mut bundle: Collector,
        root: &str,
        helm: &HelmOptions,
        budget: &mut Budget,
    ) -> Result<Self, BundleError> {
        let mut remote_schemas = RemoteSchemas::default();
        for folder in subcharts::unpack(&mut bundle, root)? {
            let name = join(&folder, "values.schema.json");
            if helm.skip_schema_validation {
                // It is not checked here, so no run of Helm may find it.
                bundle.take(&name);
            } else if let Some(schema) = bundle.files().get(&name)
                && let Some(confined) = remote_schemas.confine(schema, &name, budget)?
            {
                bundle.take(&name);
                bundle.add(&name, confined)?;
            }
        }
        let prefix = join(root, "");
        let inside =
            bundle.finish().into_iter().filter_map(|(name, data)| Some((name.strip_prefix(&prefix)?.into(), data)));
        let mut chart =
            Self { metadata: Map::new(), annotations: Map::new(), files: for_folder(inside)?, remote_schemas };
        chart.metadata = chart.take_metadata(root, CHART_YAML, budget)?.unwrap_or_default();
        // Helm reads this file over Chart.yaml, so its annotations would replace those that identify the release.
        if let Some(requirements) = chart.take_metadata(root, "requirements.yaml", budget)? {
            chart.files.insert("requirements.yaml".into(), yaml::to_string(&requirements.into()).into_bytes());
        }
        chart.annotations.remove(marks::STAMP);
        Ok(chart)
    }

    /// Takes a file of metadata out of the chart, and keeps its annotations.
    fn take_metadata(
        &mut self,
        root: &str,
        name: &str,
        budget: &mut Budget,
    ) -> Result<Option<Map<String, Value>>, BundleError> {
        let Some(data) = self.files.remove(name) else { return Ok(None) };
        let file = join(root, name);
        let documents =
            yaml::read(&data, Dialect::Settings, budget).map_err(|cause| BundleError::yaml(&file, cause))?;
        let mut metadata = match documents.into_iter().next().map(|first| first.value) {
            Some(Value::Object(metadata)) => metadata,
            None if name != CHART_YAML => Map::new(),
            _ => return Err(BundleError::invalid(&file, "it must be a map of the chart's settings")),
        };
        for annotations in go_fields::remove(&mut metadata, "annotations") {
            match annotations {
                Value::Object(annotations) => self.annotations.extend(annotations),
                Value::Null => {}
                _ => return Err(BundleError::invalid(&file, "annotations must be a map")),
            }
        }
        Ok(Some(metadata))
    }

    /// A chart for a bundle that has none, with the templates among `manifests`.
    pub(super) fn made_up(deployment: &BundleDeployment, manifests: Files) -> Result<Self, BundleError> {
        let commit = deployment.commit();
        let build = match commit.get(..12) {
            Some(start) if commit.len() > 12 => format!("git-{start}"),
            _ => deployment.spec.content_name().into(),
        };
        // A label may hold characters that a version may not.
        let build = build.replace(|each: char| !each.is_ascii_alphanumeric(), "-");
        let version = if build.is_empty() { "v0.0.0".into() } else { format!("v0.0.0+{build}") };
        let metadata = [("apiVersion", "v2"), ("name", deployment.name()), ("version", &version)];
        let metadata = metadata.into_iter().map(|(key, value)| (key.into(), value.into())).collect();

        let (mut files, literal): (Files, Files) =
            manifests.into_iter().partition(|(name, _)| name.starts_with("templates/"));
        let mut reads_files = false;
        for (name, data) in &mut files {
            let text = yaml::text(data).map_err(|cause| BundleError::yaml(name, cause))?.into_owned();
            reads_files |= text.contains("Files");
            *data = text.into_bytes();
        }
        if reads_files {
            files.extend(literal.into_iter().map(|(name, data)| (join(LITERAL, &name), data)));
        }
        Ok(Self {
            metadata,
            annotations: Map::new(),
            files: for_folder(files)?,
            remote_schemas: RemoteSchemas::default(),
        })
    }

    /// What to write into a folder for Helm, with `annotations` over those of `Chart.yaml`.
    pub fn files(
        &self,
        annotations: &BTreeMap<String, String>,
    ) -> impl Iterator<Item = (&str, Cow<'_, [u8]>)> + use<'_> {
        let (mut metadata, mut merged) = (self.metadata.clone(), self.annotations.clone());
        merged.extend(annotations.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        metadata.insert("annotations".into(), merged.into());
        let chart_yaml = (CHART_YAML, Cow::Owned(yaml::to_string(&metadata.into()).into_bytes()));
        std::iter::once(chart_yaml).chain(self.files.iter().map(|(name, data)| (name.as_str(), data.as_slice().into())))
    }

    /// Whether the chart or a subchart has any. If not, Helm renders nothing.
    pub fn has_templates(&self) -> bool {
        subcharts::folders(&self.files).iter().any(|folder| is_folder(&self.files, &join(folder, "templates")))
    }

    /// Whether a template of the chart or of a subchart has the text anywhere.
    pub fn mentions(&self, text: &str) -> bool {
        self.templates().any(|template| template.contains(text))
    }

    pub fn looks_up_secrets(&self) -> bool {
        self.templates().any(|template| super::redact::looks_up_secrets(&template))
    }

    /// With the values, which `tpl` can make templates of.
    fn templates(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let files = self.files.iter().filter(|(name, _)| name.contains("templates/") || name.ends_with("values.yaml"));
        files.map(|(_, data)| String::from_utf8_lossy(data))
    }

    /// Whether a schema of its values refers to a server.
    pub fn has_remote_schema(&self) -> bool {
        self.remote_schemas.names_a_server
    }

    /// The objects in `crds/`, each with whether it is a subchart's, which the values may switch off.
    pub fn crds(&self) -> Result<Vec<(Value, bool)>, BundleError> {
        let (mut budget, mut found, mut own) = (Budget::default(), Vec::new(), 0);
        for chart in subcharts::folders(&self.files) {
            let folder = join(&chart, "crds");
            for (name, data) in below(&self.files, &folder) {
                if matches!(extension(name).to_ascii_lowercase().as_str(), "yaml" | "yml" | "json") {
                    manifests::add_all(data, &join(&folder, name), &mut budget, &mut found)?;
                }
            }
            if chart.is_empty() {
                own = found.len();
            }
        }
        Ok(found.into_iter().enumerate().map(|(index, crd)| (crd, index >= own)).collect())
    }
}

/// Fleet gives Helm every file. From a folder, Helm would skip what `.helmignore` names, and hidden templates.
fn for_folder(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<Files, BundleError> {
    let mut kept = Collector::default();
    for (name, data) in files.into_iter().filter(|(name, _)| name.split('/').next() != Some(".helmignore")) {
        let shown = name.strip_prefix("templates/.").map(|rest| format!("templates/-.{rest}"));
        kept.add(&shown.unwrap_or(name), data)?;
    }
    Ok(kept.finish())
}

/// Names only: the files may hold secrets.
impl fmt::Debug for Chart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Chart").field("files", &self.files.keys()).finish_non_exhaustive()
    }
}
