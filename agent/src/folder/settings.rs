//! `fleet.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::error::FolderError;
use super::options::PackOptions;
use super::walk::Folder;
use super::{keys, target};
use controller_core::api::bundle_deployment::Dependency;
use controller_core::api::object::Object;
use controller_core::api::options::Options;
use controller_core::api::{names, yaml};
use controller_core::bundle::{self, resolve};

const STATES: [&str; 7] = ["Ready", "NotReady", "Modified", "OutOfSync", "Pending", "WaitApplied", "ErrApplied"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub name: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub paused: bool,
    pub depends_on: Vec<Dependency>,
    /// With the target applied and `valuesFiles` read.
    #[serde(flatten)]
    pub options: Options,
    /// Those of every target. They are not part of the bundle.
    #[serde(skip)]
    pub values_files: BTreeSet<String>,
    /// Whether it has the target that was asked for, and so applied it.
    #[serde(skip)]
    pub has_target: bool,
    /// That target has `doNotDeploy`.
    #[serde(skip)]
    pub is_withheld: bool,
    /// `helm.disableDependencyUpdate`
    #[serde(skip)]
    pub keeps_dependencies: bool,
    #[serde(skip)]
    file: &'static str,
}

impl Settings {
    /// A folder with no such file has the defaults.
    pub fn read(folder: &Folder, options: &PackOptions, warnings: &mut Vec<String>) -> Result<Self, FolderError> {
        let file = if !folder.has("fleet.yaml") && folder.has("fleet.yml") { "fleet.yml" } else { "fleet.yaml" };
        let wrong = |cause: String| FolderError::Settings { file: file.into(), cause };
        let data = if folder.has(file) { folder.read(file)? } else { Vec::new() };
        let mut top = yaml::document(&data).map_err(|cause| wrong(cause.to_string()))?;
        if top.is_null() {
            top = Map::new().into();
        }
        let mut notes = Vec::new();
        keys::conform(&mut top, &mut notes).map_err(wrong)?;

        let targets = [top.items("/targets"), top.items("/targetCustomizations")].concat();
        let all = targets.iter().chain([&top]);
        let values_files = if folder.is_strict { values_files_as_spelled(all) } else { values_files(folder, all) };
        let has_chart = !top.text("/helm/chart").is_empty() || !top.text("/helm/repo").is_empty();
        if !has_chart && listed(&top).next().is_some() {
            notes.push(format!(
                "helm.valuesFiles {} Fleet's manager ignores it unless helm.chart is set",
                folder.heeds()
            ));
        }
        if has_chart || !folder.is_strict {
            read_values(folder, &mut top)?;
        }
        let keeps_dependencies = top["helm"]["disableDependencyUpdate"] == true;
        let chosen = options.target.as_deref().map(|name| target::find(targets, name));
        // In a repository, most targets concern only some of the bundles.
        let chosen = chosen.filter(|chosen| chosen.is_ok() || options.found.is_none()).transpose().map_err(wrong)?;
        let (has_target, is_withheld) = (chosen.is_some(), chosen.as_ref().is_some_and(|it| it["doNotDeploy"] == true));
        if is_withheld && options.found.is_none() {
            return Err(wrong(format!(
                "the target {:?} has doNotDeploy",
                options.target.as_deref().unwrap_or_default()
            )));
        }
        if let Some(mut chosen) = chosen {
            read_values(folder, &mut chosen)?;
            target::apply(&mut top, chosen, &mut notes);
        }
        note_templates(&top["helm"], &mut notes);
        warnings.extend(notes.into_iter().map(|note| format!("{file}: {note}")));

        let settings = serde_json::from_value(top).map_err(|cause| wrong(cause.to_string()))?;
        let mut settings = Self { values_files, has_target, is_withheld, keeps_dependencies, file, ..settings };
        settings.name.take_if(|name| name.is_empty());
        settings.fault().map_or(Ok(settings), |cause| Err(wrong(cause)))
    }

    pub fn wrong(&self, cause: String) -> FolderError {
        FolderError::Settings { file: self.file.into(), cause }
    }

    fn fault(&self) -> Option<String> {
        let Options { namespace, default_namespace, helm, .. } = &self.options;
        for (key, name) in [("namespace", namespace), ("defaultNamespace", default_namespace)] {
            if !name.is_empty() && !names::is_dns_label(name) {
                return Some(format!("{key} {name:?} must be at most 63 lower-case letters, digits and dashes"));
            }
        }
        if !helm.release_name.is_empty() && !names::is_release_name(&helm.release_name) {
            return Some("helm.releaseName must be at most 53 lower-case letters, digits, dashes and dots".into());
        }
        self.depends_on.iter().enumerate().find_map(|(index, dependency)| {
            if dependency.name.is_empty() && dependency.selector.is_none() {
                return Some(format!("dependsOn[{index}] needs a name or a selector"));
            }
            let state = dependency.accepted_states.iter().find(|state| !STATES.contains(&state.as_str()))?;
            Some(format!("dependsOn[{index}] accepts {state:?}, which is none of {}", STATES.join(", ")))
        })
    }
}

fn listed(options: &Value) -> impl Iterator<Item = &str> {
    options.items("/helm/valuesFiles").iter().filter_map(Value::as_str)
}

fn values_files<'a>(folder: &Folder, all: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    // A chart keeps its defaults, also when only another target names them.
    let is_default =
        |name: &str| name.strip_suffix("values.yaml").is_some_and(|chart| folder.has(&format!("{chart}Chart.yaml")));
    all.flat_map(listed).filter_map(|name| resolve("", name)).filter(|name| !is_default(name)).collect()
}

/// Fleet compares the names as they are written, and also leaves out a file at the top that has the same last step.
fn values_files_as_spelled<'a>(all: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    let names = all.flat_map(listed).flat_map(|name| [name, name.rsplit('/').next().unwrap_or_default()]);
    names.map(String::from).collect()
}

/// Merges `helm.valuesFiles` over `helm.values`.
fn read_values(folder: &Folder, options: &mut Value) -> Result<(), FolderError> {
    let mut read = Vec::new();
    for name in listed(options) {
        read.push(bundle::parse_values(&folder.read_values(name.trim_start_matches('/'))?, name)?);
    }
    for over in read {
        if let Some(Value::Object(values)) = options["helm"].section("values") {
            bundle::merge_values(values, over);
        }
    }
    Ok(())
}

/// The manager fills these in from each cluster's labels, and here there is no cluster.
fn note_templates(helm: &Value, notes: &mut Vec<String>) {
    let values = helm["values"].to_string();
    if values.contains("global.fleet.clusterLabels.") || (values.contains("${") && helm["disablePreProcess"] != true) {
        notes.push("helm.values has placeholders that only Fleet's manager fills in; they are left as text".into());
    }
    if helm["templateValues"].as_object().is_some_and(|values| !values.is_empty()) {
        notes.push("helm.templateValues is ignored, as only Fleet's manager can fill it in; use --set".into());
    }
}
