//! The charts in `charts/`.

use std::collections::BTreeSet;

use crate::bundle::archive;
use crate::bundle::error::BundleError;
use crate::bundle::files::{Collector, Files, below, is_folder, join};

/// Turns every packed subchart into a folder, and returns the folders of the chart at `root` and of all below it.
///
/// Helm then reads exactly the files that were counted and checked. It names a subchart by its `Chart.yaml`.
pub fn unpack(bundle: &mut Collector, root: &str) -> Result<Vec<String>, BundleError> {
    let (mut charts, mut next) = (vec![root.to_owned()], 0);
    while let Some(chart) = charts.get(next) {
        for mut path in children(bundle.files(), chart) {
            if let Some(stem) = path.strip_suffix(".tgz")
                && let Some(packed) = bundle.take(&path)
            {
                let folder = format!("{stem}.tgz.d");
                if is_folder(bundle.files(), &folder) {
                    return Err(BundleError::invalid(&path, format!("it cannot be unpacked, as {folder} exists")));
                }
                archive::unpack(packed.as_slice(), &path, &folder, bundle)?;
                if !bundle.files().contains_key(&join(&folder, "Chart.yaml")) {
                    return Err(BundleError::invalid(&path, "it has no Chart.yaml in its top folder"));
                }
                path = folder;
            }
            charts.push(path);
        }
        next += 1;
    }
    Ok(charts)
}

/// The folder of the chart itself, which is "", and then those of its subcharts at any depth.
pub fn folders(files: &Files) -> Vec<String> {
    let (mut charts, mut next) = (vec![String::new()], 0);
    while let Some(chart) = charts.get(next) {
        charts.extend(children(files, chart));
        next += 1;
    }
    charts
}

pub fn children(files: &Files, chart: &str) -> Vec<String> {
    let folder = join(chart, "charts");
    let names: BTreeSet<&str> = below(files, &folder).filter_map(|(name, _)| name.split('/').next()).collect();
    // Helm skips these.
    names.into_iter().filter(|name| !name.starts_with(['_', '.'])).map(|name| join(&folder, name)).collect()
}
