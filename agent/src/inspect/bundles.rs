//! The bundle of a folder or all those of a repository, with the charts that Fleet's manager would add to them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::agents::Inspector;
use super::diff::Diff;
use super::error::{Cause, InspectError};
use super::pack::{self, Folder, Objects};
use super::render::Tools;
use crate::folder::{self, Download, Draft, PackOptions, Packed};
use controller_core::api::options::HelmOptions;
use controller_core::bundle::{self, Files, join};
use controller_core::upstream::download;
use controller_core::upstream::sources::SourceError;

/// Bundles that have been read from disk.
pub struct Bundles {
    /// Each of a repository's has its folder, for messages.
    all: Vec<(Option<PathBuf>, Packed)>,
    /// About folders that yield no bundle.
    pub warnings: Vec<String>,
}

impl Folder {
    /// The one bundle. Unlike [`Self::pack`] and [`Self::render`], this downloads the charts that belong into it.
    pub async fn bundle(&self) -> Result<Bundles, InspectError> {
        let draft = Draft::read(&self.dir, &self.options()).map_err(Cause::from)?;
        Ok(Bundles { all: vec![(None, complete(draft).await?)], warnings: Vec::new() })
    }

    /// Every bundle in and below the folder. `name` is that of the GitRepo, and `target` applies to those that have it.
    pub async fn bundles(&self) -> Result<Bundles, InspectError> {
        let mut bundles = Bundles { all: Vec::new(), warnings: Vec::new() };
        let (mut folders, mut has_target) = (BTreeMap::new(), false);
        for found in folder::scan(&self.dir, self.name.as_deref()).map_err(Cause::from)? {
            let dir = found.dir.clone();
            let draft = Draft::read(&dir, &PackOptions { name: None, found: Some(found), ..self.options() });
            let draft = draft.map_err(failed_in(Some(&dir)))?;
            has_target |= draft.has_target();
            if let Some(why) = draft.reason_to_skip() {
                bundles.warnings.push(about(&dir, &format!("left out, as {why}")));
                continue;
            }
            let packed = complete(draft).await.map_err(failed_in(Some(&dir)))?;
            let name = packed.deployment.name();
            if let Some(other) = folders.insert(name.to_owned(), dir.clone()) {
                return Err(failed_in(Some(&dir))(format!("{} has the name {name} too", other.display())));
            }
            bundles.all.push((Some(dir), packed));
        }
        match &self.target {
            Some(target) if !has_target => {
                Err(failed_in(Some(&self.dir))(format!("no bundle has a target {target:?}")))
            }
            None if bundles.all.is_empty() => Err(failed_in(Some(&self.dir))("there is no bundle in it")),
            _ => Ok(bundles),
        }
    }
}

impl Bundles {
    /// As [`Folder::pack`].
    pub fn pack(self, cluster_namespaces: &[String], commit: Option<&str>) -> Result<Objects, InspectError> {
        let placed = |(dir, mut packed): (Option<PathBuf>, Packed)| {
            packed.warnings = placed(dir.as_deref(), packed.warnings);
            packed
        };
        pack::objects(self.all.into_iter().map(placed).collect(), cluster_namespaces, commit)
    }

    /// As [`Folder::render`].
    pub async fn render(self, tools: &Tools) -> Result<Objects, InspectError> {
        let mut all = Objects { items: Vec::new(), warnings: Vec::new() };
        for (dir, packed) in self.all {
            let rendered = Folder::render_packed(packed, tools).await.map_err(failed_in(dir.as_deref()))?;
            all.items.extend(rendered.items);
            all.warnings.extend(placed(dir.as_deref(), rendered.warnings));
        }
        Ok(all)
    }

    /// As [`Inspector::preview`].
    pub async fn preview(self, inspector: &Inspector, tools: &Tools) -> Result<Vec<Diff>, InspectError> {
        let mut diffs = Vec::new();
        for (dir, packed) in self.all {
            diffs.push(inspector.preview_packed(packed, tools).await.map_err(failed_in(dir.as_deref()))?);
        }
        Ok(diffs)
    }
}

fn about(dir: &Path, message: &dyn Display) -> String {
    format!("{}: {message}", dir.display())
}

fn placed(dir: Option<&Path>, warnings: Vec<String>) -> Vec<String> {
    let Some(dir) = dir else { return warnings };
    warnings.iter().map(|warning| about(dir, warning)).collect()
}

fn failed_in<E: Display>(dir: Option<&Path>) -> impl FnOnce(E) -> InspectError {
    move |error| Cause::Input(dir.map_or_else(|| error.to_string(), |dir| about(dir, &error))).into()
}

async fn complete(mut draft: Draft) -> Result<Packed, Cause> {
    let mut files = Files::new();
    for wanted in draft.downloads() {
        match (fetch(&wanted).await, wanted) {
            (Ok(fetched), _) => files.extend(fetched),
            // The rest can still be packed, and the review names what the chart lacks.
            (Err(error), Download::Dependency { .. }) => draft.warnings.push(error.to_string()),
            (Err(error), _) => return Err(Cause::Input(format!("cannot download the chart: {error}"))),
        }
    }
    Ok(draft.pack(files)?)
}

async fn fetch(wanted: &Download) -> Result<Files, SourceError> {
    match wanted {
        Download::Chart(options) => Ok(bundle::decode_chart_archive(&*archive(&options.helm).await?, options)?),
        Download::Dependency { helm, to } => Ok([(to.clone(), archive(helm).await?)].into()),
        Download::FromGit { base, to } => {
            let (checkout, prefix) = (download::checkout(&base.repository).await?, join(&base.folder, ""));
            if !checkout.contains_key(&join(&base.folder, "Chart.yaml")) {
                let cause = format!("the repository has no Chart.yaml in the folder {:?}", base.folder);
                return Err(download::DownloadError::NotFound(cause).into());
            }
            let inside = checkout.iter().filter_map(|(name, data)| Some((name.strip_prefix(&prefix)?, data)));
            let visible = inside.filter(|(name, _)| !name.starts_with('.') && !name.contains("/."));
            Ok(visible.map(|(name, data)| (join(to, name), data.to_vec())).collect())
        }
    }
}

async fn archive(helm: &HelmOptions) -> Result<Vec<u8>, SourceError> {
    let (mut file, mut bytes) = (
        download::chart(helm, &download::DownloadAccess::default(), &download::DownloadCache::default()).await?,
        Vec::new(),
    );
    std::io::Read::read_to_end(&mut file, &mut bytes)?;
    Ok(bytes)
}
