//! What a version has fetched of remote bases, files and schemas, in a form that can be stored.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::json;

use crate::api::names;
use crate::bundle::{Fetched, Kustomization, Remote, Repository};

/// The keys have hashes in place of URLs, which may hold a password from an encrypted file.
#[derive(Default)]
pub struct RemoteFiles(BTreeMap<String, Bytes>);

fn file_key(url: &str) -> String {
    format!("file/{}", names::sha256_hex(url))
}

fn repository_prefix(repository: &Repository) -> String {
    format!("git/{}/", names::sha256_hex(json!([repository.url, repository.reference]).to_string()))
}

/// Marks an entry that has turned out to name a folder of a repository.
fn base_key(remote: &Remote) -> Option<String> {
    let base = remote.base.as_ref()?;
    let entry = json!([remote.file, base.repository.url, base.repository.reference, base.folder]);
    Some(format!("base/{}", names::sha256_hex(entry.to_string())))
}

impl RemoteFiles {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn encode(&self) -> Vec<u8> {
        let texts: BTreeMap<_, _> = self.0.iter().map(|(key, data)| (key, BASE64_STANDARD.encode(data))).collect();
        serde_json::to_vec(&texts).unwrap_or_default()
    }

    pub fn decode(encoded: impl Read) -> Option<Self> {
        let texts: BTreeMap<String, String> = serde_json::from_reader(io::BufReader::new(encoded)).ok()?;
        let files = texts.into_iter().map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?.into())));
        files.collect::<Option<_>>().map(Self)
    }

    pub(super) fn file(&self, url: &str) -> Option<Bytes> {
        self.0.get(&file_key(url)).cloned()
    }

    pub(super) fn add_file(&mut self, url: &str, data: Bytes) {
        self.0.insert(file_key(url), data);
    }

    pub(super) fn entry(&self, remote: &Remote) -> Option<Fetched> {
        if let Some(data) = remote.file.as_ref().and_then(|url| self.file(url)) {
            return Some(Fetched::File(data));
        }
        self.0.get(&base_key(remote)?)?;
        let prefix = repository_prefix(&remote.base.as_ref()?.repository);
        let from = self.0.range(prefix.clone()..);
        let files = from.map_while(|(key, data)| Some((key.strip_prefix(&prefix)?.to_owned(), data.clone())));
        Some(Fetched::Repository(Arc::new(files.collect())))
    }

    /// Of a repository, only the files that `resolved` is built from.
    pub(super) fn add_entry(&mut self, remote: &Remote, fetched: &Fetched, resolved: &Kustomization) {
        match (fetched, &remote.file, &remote.base) {
            (Fetched::File(data), Some(url), _) => self.add_file(url, data.clone()),
            (Fetched::Repository(checkout), _, Some(base)) => {
                let (prefix, used) = (repository_prefix(&base.repository), resolved.paths_from(&base.repository));
                self.0.extend(used.filter_map(|path| Some((format!("{prefix}{path}"), checkout.get(path)?.clone()))));
                self.0.extend(base_key(remote).map(|key| (key, Bytes::new())));
            }
            _ => {}
        }
    }
}
