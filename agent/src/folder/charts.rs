//! The charts that Fleet's manager would download into a bundle, and that the agent cannot fetch for it.

use serde_json::Value;

use controller_core::api::object::Object;
use controller_core::api::options::{HelmOptions, Options};
use controller_core::api::yaml;
use controller_core::bundle::{self, Base, Files, Remote, join, resolve};

pub enum Download {
    /// The bundle's chart, since a kustomization applies to it.
    Chart(Box<Options>),
    /// The bundle's chart, from a git repository into the folder `to`.
    FromGit { base: Base, to: String },
    /// An archive, as the file `to`.
    Dependency { helm: Box<HelmOptions>, to: String },
}

pub fn is_remote(helm: &HelmOptions) -> bool {
    !helm.repo.is_empty() || helm.chart.contains("://") || helm.chart.starts_with("github.com/")
}

pub fn missing(options: &Options, files: &Files) -> Vec<Download> {
    let helm = &options.helm;
    if !is_remote(helm) {
        return resolve("", &helm.chart).map(|chart| dependencies(files, &chart)).unwrap_or_default();
    }
    if let Some(base) = in_git(helm) {
        return vec![Download::FromGit { base, to: bundle::download_folder(helm) }];
    }
    let is_kustomized = find(files, &options.kustomize.dir, "kustomization.yaml").is_some();
    Vec::from_iter(is_kustomized.then(|| Download::Chart(options.clone().into())))
}

fn in_git(helm: &HelmOptions) -> Option<Base> {
    if !helm.repo.is_empty() || !["git::", "github.com/"].iter().any(|start| helm.chart.starts_with(start)) {
        return None;
    }
    // Fleet takes the folder after the query too.
    let moved = helm.chart.split_once('?').and_then(|(url, query)| Some((url, query.split_once("//")?)));
    let entry = moved.map_or_else(|| helm.chart.clone(), |(url, (query, folder))| format!("{url}//{folder}?{query}"));
    Remote::file_or_base(&entry).ok()??.base
}

fn dependencies(files: &Files, chart: &str) -> Vec<Download> {
    let listed = |name| {
        let document = yaml::document(files.get(&join(chart, name))?).ok()?;
        Some(document.items("/dependencies").to_vec()).filter(|listed| !listed.is_empty())
    };
    let wanted = ["Chart.yaml", "requirements.yaml"].into_iter().find_map(listed).unwrap_or_default();
    let locked = ["Chart.lock", "requirements.lock"].into_iter().find_map(listed).unwrap_or_default();
    let download = |wanted: &Value| {
        let (name, repository) = (wanted.text("/name"), wanted.text("/repository"));
        let place = join(chart, &format!("charts/{name}"));
        let is_there = |file: &String| {
            let rest = file.strip_prefix(&place).unwrap_or_default();
            let version = rest.strip_prefix('-').unwrap_or_default().trim_start_matches('v');
            rest.starts_with('/') || rest == ".tgz" || version.starts_with(|first: char| first.is_ascii_digit())
        };
        let repo = match repository.split_once("://")?.0 {
            _ if files.keys().any(is_there) => return None,
            "http" | "https" => repository.into(),
            "oci" => format!("{}/{name}", repository.trim_end_matches('/')),
            _ => return None,
        };
        let pinned = locked.iter().find(|each| each.text("/name") == name).unwrap_or(wanted);
        let version = pinned["version"].as_number().map_or_else(|| pinned.text("/version").into(), ToString::to_string);
        let helm = HelmOptions { repo, chart: name.into(), version, ..HelmOptions::default() }.into();
        Some(Download::Dependency { helm, to: format!("{place}.tgz") })
    };
    wanted.iter().filter_map(download).collect()
}

/// The path of `name` in `dir`, if the bundle has it.
pub fn find(files: &Files, dir: &str, name: &str) -> Option<String> {
    resolve("", dir).map(|dir| join(&dir, name)).filter(|path| files.contains_key(path))
}
