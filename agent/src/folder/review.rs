//! Mistakes that the agent must let pass, as Fleet's does, but that an author wants to hear of.

use std::collections::BTreeMap;

use super::charts;
use super::charts::find;
use super::error::FolderError;
use super::settings::Settings;
use controller_core::api::object::Object;
use controller_core::api::yaml;
use controller_core::bundle::{Files, Layout};

/// For a chart that the agent downloads. It then takes no file from the Content.
pub fn download(settings: &Settings, files: &Files, warnings: &mut Vec<String>) -> Result<(), FolderError> {
    let helm = &settings.options.helm;
    let (key, url) = if helm.repo.is_empty() { ("helm.chart", &helm.chart) } else { ("helm.repo", &helm.repo) };
    if !["http://", "https://", "oci://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(settings.wrong(format!("{key} must be an http, https or oci URL; or put the chart in the folder")));
    }
    if let Some(file) = find(files, &settings.options.kustomize.dir, "kustomization.yaml") {
        return Err(settings.wrong(format!(
            "{file} cannot apply to a chart that the agent downloads; \
             fetch the chart with `helm pull --untar` and name its folder in helm.chart"
        )));
    }
    if !settings.options.yaml.overlays.is_empty() {
        warnings.push("yaml.overlays is ignored, as the bundle is a chart".into());
    }
    Ok(())
}

pub fn local(
    settings: &Settings,
    files: &Files,
    layout: &Layout,
    warnings: &mut Vec<String>,
) -> Result<(), FolderError> {
    let options = &settings.options;
    let chart = find(files, &options.helm.chart, "Chart.yaml");
    let chart = chart.or_else(|| charts::is_remote(&options.helm).then(String::new));
    if chart.is_none() && !options.helm.chart.is_empty() {
        let named = &options.helm.chart;
        return Err(
            settings.wrong(format!("helm.chart is {named:?}, but no such folder with a Chart.yaml is inside this one"))
        );
    }
    if layout.kustomization.is_none() {
        let dir = &options.kustomize.dir;
        if let Some(file) = ["kustomization.yml", "Kustomization"].iter().find_map(|name| find(files, dir, name)) {
            warnings.push(format!("{file} is not used; Fleet knows only the name kustomization.yaml"));
        } else if !dir.is_empty() {
            warnings
                .push(format!("kustomize.dir is {dir:?}, which has no kustomization.yaml, so kustomize is not used"));
        }
        if layout.objects.is_empty() && !layout.chart.has_templates() && layout.chart.crds()?.is_empty() {
            warnings.push("the bundle has no manifests, so deploying it removes all that it deployed before".into());
        }
    }
    for overlay in &options.yaml.overlays {
        if chart.is_some() || layout.kustomization.is_some() {
            warnings.push(format!("the overlay {overlay:?} is ignored, as the bundle is a chart or a kustomization"));
        } else if !files.keys().any(|name| name.starts_with(&format!("overlays/{overlay}/"))) {
            warnings.push(format!("the overlay {overlay:?} has no files under overlays/"));
        }
    }
    warnings.extend(absent_dependencies(layout));
    Ok(())
}

/// The manager would download them.
fn absent_dependencies(layout: &Layout) -> Vec<String> {
    let (mut wanted, mut present) = (Vec::new(), Vec::new());
    for (name, data) in layout.chart.files(&BTreeMap::new()) {
        let metadata = || yaml::document(&data).unwrap_or_default();
        match name.split('/').collect::<Vec<_>>()[..] {
            ["Chart.yaml" | "requirements.yaml"] => {
                wanted.extend(metadata().items("/dependencies").iter().map(|each| each.text("/name").to_owned()));
            }
            ["charts", _, "Chart.yaml"] => present.push(metadata().text("/name").to_owned()),
            _ => {}
        }
    }
    let absent = wanted.iter().filter(|name| !present.contains(name));
    absent
        .map(|name| format!("the chart needs {name:?}, which is not in charts/; run `helm dependency build`"))
        .collect()
}
