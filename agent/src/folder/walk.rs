//! Which files of a folder belong to its bundle.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::error::FolderError;
use controller_core::api::yaml;
use controller_core::bundle::{BundleError, Collector, Files, MAX_BYTES, join};

/// Reads nothing that lies outside it, by `..` or by a link, but for files of values in its repository.
pub struct Folder {
    /// As it was given, for messages.
    path: PathBuf,
    real: PathBuf,
    repository: PathBuf,
    /// One of a repository's bundles is read just as Fleet's manager reads it, quirks included.
    pub is_strict: bool,
}

/// The root of the git work tree that holds `real`.
pub fn repository_of(real: &Path) -> Option<&Path> {
    real.ancestors().find(|folder| folder.join(".git").exists())
}

pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> FolderError {
    |cause| FolderError::Read { path: path.into(), cause }
}

/// Any file, up to the size of a bundle.
pub fn read(path: &Path) -> Result<Vec<u8>, FolderError> {
    let mut data = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut data))
        .map_err(unreadable(path))?;
    if data.len() > MAX_BYTES {
        Err(BundleError::TooLarge { file: path.display().to_string() }.into())
    } else {
        Ok(data)
    }
}

impl Folder {
    pub fn open(path: &Path, repository: Option<&Path>) -> Result<Self, FolderError> {
        let real = path.canonicalize().map_err(unreadable(path))?;
        if !real.is_dir() {
            return Err(FolderError::Entry { path: path.into(), cause: "it is a file; give the folder that holds it" });
        }
        let is_strict = repository.is_some();
        let repository = repository.or(repository_of(&real)).unwrap_or(&real).into();
        Ok(Self { path: path.into(), real, repository, is_strict })
    }

    pub fn name(&self) -> String {
        self.path.file_name().or(self.real.file_name()).unwrap_or_default().to_string_lossy().into()
    }

    /// For a warning about something that Fleet's manager does not heed.
    pub fn heeds(&self) -> &'static str {
        if self.is_strict { "has no effect, as" } else { "applies here, but" }
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, FolderError> {
        self.read_within(&self.real, name, "it leads outside the folder")
    }

    pub fn read_values(&self, name: &str) -> Result<Vec<u8>, FolderError> {
        let cause = "it leads outside the repository, which is the git work tree, or else the folder that was given";
        self.read_within(&self.repository, name, cause)
    }

    fn read_within(&self, root: &Path, name: &str, cause: &'static str) -> Result<Vec<u8>, FolderError> {
        let path = self.path.join(name);
        let real = path.canonicalize().map_err(unreadable(&path))?;
        // git's own folder may hold a token.
        if !real.strip_prefix(root).is_ok_and(|inside| !inside.starts_with(".git")) {
            Err(FolderError::Entry { path, cause })
        } else if real.is_file() {
            read(&path)
        } else {
            Err(FolderError::Entry { path, cause: "it is neither a regular file nor a link to one" })
        }
    }

    /// All files but `left_out`, hidden ones, `fleet.yaml`, and those that a `.fleetignore` names.
    pub fn files(&self, left_out: &BTreeSet<String>, warnings: &mut Vec<String>) -> Result<Files, FolderError> {
        let mut walk = Walk { folder: self, left_out, warnings, rules: Vec::new(), files: Collector::default() };
        walk.enter("")?;
        Ok(walk.files.finish())
    }
}

struct Walk<'a> {
    folder: &'a Folder,
    left_out: &'a BTreeSet<String>,
    warnings: &'a mut Vec<String>,
    /// Of each folder from the top to the current one.
    rules: Vec<Gitignore>,
    files: Collector,
}

impl Walk<'_> {
    fn enter(&mut self, dir: &str) -> Result<(), FolderError> {
        let path = self.folder.path.join(dir);
        let mut entries: Vec<_> = fs::read_dir(&path).and_then(Iterator::collect).map_err(unreadable(&path))?;
        entries.sort_by_key(fs::DirEntry::file_name);
        let rules = self.rules_in(dir)?;
        self.rules.push(rules);
        for entry in entries {
            let is_dir = entry.file_type().map_err(unreadable(&entry.path()))?.is_dir();
            let base = entry.file_name();
            let name = join(dir, &base.to_string_lossy());
            if base.as_encoded_bytes().starts_with(b".") || self.is_ignored(&name, is_dir) {
                continue;
            }
            if base.to_str().is_none() {
                return Err(FolderError::Entry { path: entry.path(), cause: "its name is not UTF-8" });
            }
            if is_dir {
                self.enter(&name)?;
            } else {
                self.files.add(&name, self.folder.read(&name)?)?;
            }
        }
        self.rules.pop();
        Ok(())
    }

    fn is_ignored(&self, name: &str, is_dir: bool) -> bool {
        let path = self.folder.real.join(name);
        let nearest = self.rules.iter().rev().map(|rules| rules.matched(&path, is_dir)).find(|found| !found.is_none());
        name == "fleet.yaml"
            || (name == "fleet.yml" && !self.folder.is_strict)
            || self.left_out.contains(name)
            || nearest.is_some_and(|found| found.is_ignore())
    }

    /// As git reads them. Fleet's manager knows fewer forms, so the others get a warning.
    fn rules_in(&mut self, dir: &str) -> Result<Gitignore, FolderError> {
        let file = join(dir, ".fleetignore");
        if !self.folder.has(&file) {
            return Ok(Gitignore::empty());
        }
        let wrong = |cause: String| FolderError::Settings { file: file.clone(), cause };
        let data = self.folder.read(&file)?;
        let mut rules = GitignoreBuilder::new(self.folder.real.join(dir));
        for line in yaml::text(&data).map_err(|cause| wrong(cause.to_string()))?.lines() {
            if line.starts_with('#') {
                continue;
            }
            // For Fleet, `name/*` means every folder of that name.
            let folder = line.trim_end().strip_suffix("/*").filter(|name| !name.is_empty() && !name.contains('/'));
            if line.starts_with('!') || (folder.is_none() && line.contains('/')) {
                self.warnings
                    .push(format!("{file}: {line:?} {} Fleet's manager matches only plain names", self.folder.heeds()));
                if self.folder.is_strict {
                    continue;
                }
            }
            let rule =
                folder.filter(|_| !line.starts_with('!')).map_or_else(|| line.into(), |name| format!("**/{name}/*"));
            rules.add_line(None, &rule).map_err(|cause| wrong(cause.to_string()))?;
        }
        rules.build().map_err(|cause| wrong(cause.to_string()))
    }
}
