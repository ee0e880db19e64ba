//! The tree that kustomize is given.

mod confine;
mod graft;
mod location;
mod remote;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

pub use self::graft::{Checkout, Fetched, Reference};
pub use self::remote::{Base, Remote, Repository};
use super::error::BundleError;
use super::files::{Collector, Files, below, join, resolve};
use super::go_fields;
use crate::api::yaml::{self, Budget, Dialect};

const KUSTOMIZATION: &str = "kustomization.yaml";
/// The chart's output. It always exists, so a kustomization may name it.
const RENDERED: &str = "fleet-manifests.yaml";

/// `dir`, cleaned, if it holds a kustomization. Fleet knows no other spelling of that file's name here.
pub fn find(files: &Files, dir: &str) -> Option<String> {
    resolve("", dir).filter(|dir| files.contains_key(&join(dir, KUSTOMIZATION)))
}

/// Safe to build with plugins off and the default load restrictor.
#[derive(Clone)]
pub struct Kustomization {
    dir: String,
    /// The top `kustomization.yaml`.
    settings: Map<String, Value>,
    /// All other files but [`RENDERED`].
    files: Files,
    /// While something remote is still to be fetched, `settings` and `files` are empty.
    unresolved: Option<Unresolved>,
}

#[derive(Clone)]
struct Unresolved {
    /// As the bundle has them, and not yet confined.
    files: Files,
    references: Vec<Reference>,
}

impl Kustomization {
    /// The error names a remote entry that is not supported, such as one over ssh.
    pub(super) fn new(files: Files, dir: String, budget: &mut Budget) -> Result<Self, BundleError> {
        Self::build(files, dir, &BTreeMap::new(), budget)
    }

    /// The remote entries that must be fetched before it can be built.
    pub fn references(&self) -> &[Reference] {
        self.unresolved.as_ref().map_or(&[], |unresolved| &unresolved.references)
    }

    /// The same with all that has been fetched so far. That may have references of its own.
    pub fn resolve(self, fetched: &BTreeMap<Remote, Fetched>) -> Result<Self, BundleError> {
        let Some(unresolved) = self.unresolved else { return Ok(self) };
        Self::build(unresolved.files, self.dir, fetched, &mut Budget::default())
    }

    /// The files that it has taken from the repository.
    pub fn paths_from(&self, repository: &Repository) -> impl Iterator<Item = &str> + use<'_> {
        below(&self.files, &graft::root_of(repository)).map(|(path, _)| path)
    }

    pub fn refuse_references(&self) -> Result<(), BundleError> {
        const OFF: &str = "with --remote-bases=false the agent cannot fetch it; add these files to the bundle";
        self.references().first().map_or(Ok(()), |first| Err(first.refuse(OFF)))
    }

    fn build(
        own: Files,
        dir: String,
        fetched: &BTreeMap<Remote, Fetched>,
        budget: &mut Budget,
    ) -> Result<Self, BundleError> {
        let (top, rendered) = (join(&dir, KUSTOMIZATION), join(&dir, RENDERED));
        let mut files = Collector::of(own.clone())?;
        let references = graft::graft(&mut files, &dir, fetched)?;
        if !references.is_empty() {
            let unresolved = Some(Unresolved { files: own, references });
            return Ok(Self { dir, settings: Map::new(), files: Files::new(), unresolved });
        }
        drop(own);
        files.take(&rendered);
        files.add(&rendered, Vec::new())?;
        let mut files = files.finish();
        confine::confine(&mut files, &dir, &rendered, budget)?;
        files.remove(&rendered);
        let settings = read(&files.remove(&top).unwrap_or_default(), &top, budget)?;
        Ok(Self { dir, settings, files, unresolved: None })
    }

    /// The folder to build, relative to the tree. The root is "".
    pub fn dir(&self) -> &str {
        &self.dir
    }

    /// The whole tree to write, with the chart's output as the first resource.
    pub fn files(&self, rendered: &[Value]) -> impl Iterator<Item = (String, Cow<'_, [u8]>)> + use<'_> {
        let mut settings = self.settings.clone();
        if !rendered.is_empty() {
            let mut resources = match go_fields::remove(&mut settings, "resources").pop() {
                Some(Value::Array(resources)) => resources,
                None | Some(Value::Null) => Vec::new(),
                Some(one) => vec![one],
            };
            let is_rendered = |entry: &str| resolve(&self.dir, entry) == Some(join(&self.dir, RENDERED));
            if !resources.iter().filter_map(Value::as_str).any(is_rendered) {
                resources.insert(0, RENDERED.into());
            }
            settings.insert("resources".into(), resources.into());
        }
        let made = [(KUSTOMIZATION, yaml::to_string(&settings.into())), (RENDERED, documents(rendered))];
        let made = made.map(|(name, text)| (join(&self.dir, name), Cow::Owned(text.into_bytes())));
        made.into_iter().chain(self.files.iter().map(|(name, data)| (name.clone(), data.as_slice().into())))
    }
}

/// Block YAML. In JSON every string has quotes, and kustomize keeps them when a patch turns `25%` into `1`.
fn documents(values: &[Value]) -> String {
    values.iter().flat_map(|value| ["---\n".into(), yaml::to_string(value)]).collect()
}

/// kustomize reads only the first document of a kustomization.
fn read(data: &[u8], file: &str, budget: &mut Budget) -> Result<Map<String, Value>, BundleError> {
    let documents = yaml::read(data, Dialect::Settings, budget).map_err(|cause| BundleError::yaml(file, cause))?;
    match documents.into_iter().next().map(|first| first.value) {
        None => Ok(Map::new()),
        Some(Value::Object(settings)) => Ok(settings),
        Some(_) => Err(BundleError::invalid(file, "a kustomization must be a map")),
    }
}

/// Names only: the files may hold secrets.
impl fmt::Debug for Kustomization {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Kustomization")
            .field("dir", &self.dir)
            .field("files", &self.files.keys())
            .finish_non_exhaustive()
    }
}
