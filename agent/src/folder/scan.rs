//! The bundles of a repository, found and named as Fleet does for a GitRepo.

use std::fs;
use std::path::{Path, PathBuf};

use super::error::FolderError;
use super::walk::{repository_of, unreadable};
use controller_core::api::names;

#[derive(Clone, Debug)]
pub struct Found {
    pub dir: PathBuf,
    /// Unless its `fleet.yaml` gives another.
    pub name: String,
    pub repository: PathBuf,
}

/// Each folder with a `fleet.yaml`, and `top` itself if there is YAML that belongs to none of them.
///
/// `git_repo` is the name of the GitRepo, by default that of the repository's folder.
pub fn scan(top: &Path, git_repo: Option<&str>) -> Result<Vec<Found>, FolderError> {
    let real = top.canonicalize().map_err(unreadable(top))?;
    let repository = repository_of(&real).unwrap_or(&real);
    let git_repo = git_repo.map_or_else(|| repository.file_name().unwrap_or_default().to_string_lossy(), Into::into);
    let start = Path::new(&*git_repo).join(real.strip_prefix(repository).unwrap_or(Path::new("")));

    let (mut below, mut has_loose_yaml) = (Vec::new(), false);
    let mut waiting = vec![(PathBuf::new(), false)];
    while let Some((folder, is_claimed)) = waiting.pop() {
        let path = top.join(&folder);
        let entries: Vec<_> = fs::read_dir(&path).and_then(Iterator::collect).map_err(unreadable(&path))?;
        let is_bundle =
            entries.iter().any(|entry| ["fleet.yaml", "fleet.yml"].iter().any(|name| entry.file_name() == *name));
        for entry in entries.iter().filter(|entry| entry.file_name() != ".git") {
            if entry.file_type().map_err(unreadable(&path))?.is_dir() {
                waiting.push((folder.join(entry.file_name()), is_claimed || is_bundle));
            } else if !is_claimed && !is_bundle {
                has_loose_yaml |= entry.path().extension().is_some_and(|end| end == "yaml" || end == "yml");
            }
        }
        below.extend(is_bundle.then_some(folder));
    }
    below.extend(has_loose_yaml.then(PathBuf::new));
    below.sort();
    let found = |folder: PathBuf| Found {
        dir: top.join(&folder).components().collect(),
        name: names::release_name(start.join(folder).to_string_lossy().trim_end_matches('/'), ""),
        repository: repository.into(),
    };
    Ok(below.into_iter().map(found).collect())
}
