//! Puts what the agent has fetched into the bundle's tree, and points the entries there.
//!
//! It grants nothing: the result is confined like any other tree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::confine::{NAMES, PLUGIN_FIELDS};
use super::location;
use super::remote::{Base, Remote, Repository};
use crate::api::names;
use crate::api::yaml::{self, Budget};
use crate::bundle::error::BundleError;
use crate::bundle::files::{Collector, join, resolve};
use crate::bundle::go_fields::is_field;

const FETCHED: &str = ".remote";

/// The files of one commit, by path.
pub type Checkout = BTreeMap<String, Bytes>;

#[derive(Clone)]
pub enum Fetched {
    File(Bytes),
    Repository(Arc<Checkout>),
}

/// An entry that has not been fetched yet.
#[derive(Clone)]
pub struct Reference {
    pub remote: Remote,
    /// The kustomization that holds it.
    pub file: String,
    field: String,
    entry: String,
}

impl Reference {
    pub fn refuse(&self, cause: &'static str) -> BundleError {
        BundleError::reference(&self.file, &self.field, &self.entry, cause)
    }
}

/// Returns the entries that are still to be fetched. What those hold may name more.
pub fn graft(
    files: &mut Collector,
    dir: &str,
    fetched: &BTreeMap<Remote, Fetched>,
) -> Result<Vec<Reference>, BundleError> {
    let mut graft = Graft { files, fetched, missing: Vec::new(), waiting: Vec::new() };
    graft.waiting.push(Folder { path: dir.into(), repository: None });
    let (mut seen, mut budget) = (BTreeSet::new(), Budget::default());
    while let Some(folder) = graft.waiting.pop() {
        if seen.insert(folder.path.clone()) {
            graft.copy(&folder)?;
            NAMES.iter().try_for_each(|name| graft.kustomization(&folder, &join(&folder.path, name), &mut budget))?;
        }
    }
    Ok(graft.missing)
}

struct Folder<'a> {
    path: String,
    /// Where its repository's root lies in the tree, unless it is the bundle's own.
    repository: Option<(String, &'a Checkout)>,
}

struct Place<'p, 'a> {
    folder: &'p Folder<'a>,
    file: &'p str,
    field: &'p str,
}

struct Graft<'a> {
    files: &'a mut Collector,
    fetched: &'a BTreeMap<Remote, Fetched>,
    missing: Vec<Reference>,
    waiting: Vec<Folder<'a>>,
}

impl<'a> Graft<'a> {
    /// Only folders that are built are copied, as a whole repository may be past a bundle's limits.
    fn copy(&mut self, folder: &Folder<'a>) -> Result<(), BundleError> {
        let Some((root, checkout)) = &folder.repository else { return Ok(()) };
        let prefix = join(folder.path.strip_prefix(root).unwrap_or_default().trim_start_matches('/'), "");
        let mut inside = checkout.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
        inside.try_for_each(|(name, data)| self.add(&join(root, name), data))
    }

    fn add(&mut self, name: &str, data: &[u8]) -> Result<(), BundleError> {
        if self.files.files().contains_key(name) { Ok(()) } else { self.files.add(name, data.to_vec()) }
    }

    fn kustomization(&mut self, folder: &Folder<'a>, file: &str, budget: &mut Budget) -> Result<(), BundleError> {
        let Some(data) = self.files.files().get(file) else { return Ok(()) };
        let original = super::read(data, file, budget)?;
        let mut settings = original.clone();
        for (field, value) in &mut settings {
            self.field(&Place { folder, file, field }, value)?;
        }
        if settings != original {
            self.files.take(file);
            self.files.add(file, yaml::to_string(&settings.into()).into_bytes())?;
        }
        Ok(())
    }

    fn field(&mut self, at: &Place<'_, 'a>, value: &mut Value) -> Result<(), BundleError> {
        let is_any = |fields: &[&str]| fields.iter().any(|field| is_field(at.field, field));
        if is_any(&["resources", "bases", "components"]) || is_any(&PLUGIN_FIELDS) {
            texts(value).try_for_each(|entry| self.resource(at, entry))
        } else if is_any(&["crds", "configurations", "patchesStrategicMerge"]) {
            texts(value).try_for_each(|entry| self.file(at, entry))
        } else if is_any(&["patches", "patchesJson6902", "replacements", "openapi"]) {
            texts_under(value, "path").try_for_each(|entry| self.file(at, entry))
        } else if is_any(&["configMapGenerator", "secretGenerator"]) {
            texts_under(value, "envs").try_for_each(|entry| self.file(at, entry))?;
            texts_under(value, "env").try_for_each(|entry| self.file(at, entry))?;
            texts_under(value, "files").try_for_each(|entry| self.keyed_file(at, entry))
        } else {
            Ok(())
        }
    }

    fn resource(&mut self, at: &Place<'_, 'a>, entry: &mut String) -> Result<(), BundleError> {
        let refuse = |cause| BundleError::reference(at.file, at.field, entry, cause);
        if let Some(remote) = Remote::file_or_base(entry).map_err(refuse)? {
            return self.point(at, entry, remote);
        }
        let Ok(path) = location::file_or_folder(&at.folder.path, entry) else { return Ok(()) };
        let repository = at.folder.repository.clone();
        if repository.as_ref().is_some_and(|(root, _)| path != *root && !path.starts_with(&join(root, ""))) {
            return Err(refuse("it leads outside its repository"));
        }
        self.waiting.push(Folder { path, repository });
        Ok(())
    }

    fn file(&mut self, at: &Place<'_, 'a>, entry: &mut String) -> Result<(), BundleError> {
        Remote::file(entry).map_or(Ok(()), |remote| self.point(at, entry, remote))
    }

    /// `key=URL`, or a URL whose last step is the key.
    fn keyed_file(&mut self, at: &Place<'_, 'a>, entry: &mut String) -> Result<(), BundleError> {
        let (key, url) = match entry.split_once('=').filter(|_| !location::is_http(entry)) {
            Some(parts) => parts,
            None => (entry.split('?').next().and_then(|url| url.rsplit('/').next()).unwrap_or_default(), &**entry),
        };
        if Remote::file(url).is_some() {
            let mut path = url.to_owned();
            self.file(at, &mut path)?;
            *entry = format!("{key}={path}");
        }
        Ok(())
    }

    fn point(&mut self, at: &Place<'_, 'a>, entry: &mut String, remote: Remote) -> Result<(), BundleError> {
        match (self.fetched.get(&remote), &remote.base) {
            // kustomize reads a file only from below the kustomization that names it.
            (Some(Fetched::File(data)), _) => {
                *entry = place_of(entry);
                self.add(&join(&at.folder.path, entry), data)?;
            }
            (Some(Fetched::Repository(checkout)), Some(Base { repository, folder, .. })) => {
                if !NAMES.iter().any(|name| checkout.contains_key(&join(folder, name))) {
                    let cause = "the repository has no kustomization in that folder";
                    return Err(BundleError::reference(at.file, at.field, entry, cause));
                }
                let root = root_of(repository);
                let path = resolve(&root, folder).unwrap_or_default();
                let depth = at.folder.path.split('/').filter(|step| !step.is_empty()).count();
                *entry = format!("{}{path}", "../".repeat(depth));
                self.waiting.push(Folder { path, repository: Some((root, checkout)) });
            }
            _ => {
                let (file, field) = (at.file.into(), at.field.into());
                self.missing.push(Reference { remote, file, field, entry: entry.clone() });
            }
        }
        Ok(())
    }
}

/// Where the repository's files lie in the tree.
pub fn root_of(repository: &Repository) -> String {
    place_of(&format!("{} {}", repository.url, repository.reference))
}

/// A name for messages too: the last step of the URL, and a hash of all of it.
fn place_of(url: &str) -> String {
    let last = url.split(['?', ' ']).next().and_then(|url| url.rsplit(['/', '@']).next()).unwrap_or_default();
    let last: String =
        last.chars().filter(|each| each.is_ascii_alphanumeric() || "-_.".contains(*each)).take(60).collect();
    format!("{FETCHED}/{:.16}-{last}", names::sha256_hex(url))
}

fn items(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    match value {
        Value::Array(items) => items.iter_mut(),
        one => std::slice::from_mut(one).iter_mut(),
    }
}

fn texts(value: &mut Value) -> impl Iterator<Item = &mut String> {
    items(value).filter_map(|item| if let Value::String(text) = item { Some(text) } else { None })
}

fn texts_under<'v>(value: &'v mut Value, field: &'v str) -> impl Iterator<Item = &'v mut String> {
    let members = items(value).filter_map(Value::as_object_mut).flatten();
    members.filter(move |(key, _)| is_field(key, field)).flat_map(|(_, member)| texts(member))
}
