//! Which of a bundle's files are a chart, a kustomization or plain manifests.

use std::collections::BTreeSet;

use serde_json::Value;

use super::chart::{self, Chart};
use super::error::BundleError;
use super::files::{Collector, Files, below, extension, join};
use super::kustomize::{self, Kustomization};
use super::{manifests, overlay};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::yaml::Budget;

/// What makes one release: the chart's output, passed through the kustomization, and then `objects`.
#[derive(Debug)]
pub struct Layout {
    /// Made up if the bundle has none.
    pub chart: Chart,
    pub kustomization: Option<Kustomization>,
    /// Manifests that are taken literally.
    pub objects: Vec<Value>,
}

/// Sorts a bundle's files, and refuses whatever would make Helm or kustomize read beyond them.
pub fn layout(files: Files, deployment: &BundleDeployment) -> Result<Layout, BundleError> {
    let files = Collector::of(files)?;
    let options = &deployment.spec.options;
    let mut budget = Budget::default();
    let chart_root = chart::find(files.files(), &options.helm);
    let kustomize_dir = kustomize::find(files.files(), &options.kustomize.dir);
    let Some(root) = chart_root else {
        let Some(dir) = kustomize_dir else { return raw(files.finish(), deployment, &mut budget) };
        // Beside a kustomization, loose manifests and `templates/` count only if it names them.
        let kustomization = Some(Kustomization::new(files.finish(), dir, &mut budget)?);
        return Ok(Layout { chart: Chart::made_up(deployment, Files::new())?, kustomization, objects: Vec::new() });
    };
    let kustomization =
        kustomize_dir.map(|dir| Kustomization::new(files.files().clone(), dir, &mut budget)).transpose()?;
    // Fleet keeps literal manifests in this folder of the chart that it makes up, and deploys it from any chart.
    let (literal, mut objects) = (join(&root, chart::LITERAL), Vec::new());
    for (name, data) in below(files.files(), &literal) {
        manifests::add_loose(data, &join(&literal, name), &mut budget, &mut objects)?;
    }
    Ok(Layout { chart: Chart::new(files, &root, &options.helm, &mut budget)?, kustomization, objects })
}

fn raw(mut files: Files, deployment: &BundleDeployment, budget: &mut Budget) -> Result<Layout, BundleError> {
    overlay::apply(&mut files, &deployment.spec.options.yaml.overlays)?;
    let of_others = other_bundles(&files);
    files.retain(|name, _| {
        matches!(extension(name), "yaml" | "yml" | "json")
            && !matches!(name.as_str(), "fleet.yaml" | "fleet.yml")
            && !name.match_indices('/').any(|(at, _)| of_others.contains(&name[..at]))
    });
    let mut objects = Vec::new();
    for (name, data) in files.iter().filter(|(name, _)| !name.starts_with("templates/")) {
        manifests::add_loose(data, name, budget, &mut objects)?;
    }
    Ok(Layout { chart: Chart::made_up(deployment, files)?, kustomization: None, objects })
}

/// The folders that hold a bundle or a chart of their own.
pub(super) fn other_bundles(files: &Files) -> BTreeSet<String> {
    files
        .keys()
        .filter_map(|name| name.rsplit_once('/'))
        .filter(|(_, base)| matches!(*base, "fleet.yaml" | "fleet.yml" | "Chart.yaml"))
        .map(|(folder, _)| folder.into())
        .collect()
}

#[cfg(test)]
mod tests;
