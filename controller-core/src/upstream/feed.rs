//! Follows the manager's BundleDeployments over a thin link.
//!
//! A plain watch would send each object whole after each of our own status writes, which is most of the traffic.
//! This one carries only names and versions, and an object is read when someone else has changed it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::core::WatchEvent;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::manager::Upstream;
use crate::api::object::Object;
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::cluster::watch::Pacer;
use crate::metrics::{Counted, METRICS};

/// How often the watch is opened anew. Without HTTP/2's pings, only this reveals a dead link.
const RENEWAL: Duration = Duration::from_secs(45);
const PARALLEL_READS: usize = 16;

pub enum News<'a> {
    Seen(Value),
    /// That is no proof yet.
    Deleted(&'a str),
    /// All that there are; each was `Seen` just before.
    Listed(&'a HashSet<String>),
    /// Nothing is seen until the next `Listed`.
    Failed(&'a ApiError),
}

/// The version that our last write gave the object. It is locked while a write is under way.
type OwnVersion = Arc<tokio::sync::Mutex<String>>;

pub(super) struct Feed {
    own_versions: Mutex<HashMap<String, OwnVersion>>,
    rereads: (flume::Sender<String>, flume::Receiver<String>),
    is_behind: AtomicBool,
}

impl Feed {
    pub fn new() -> Self {
        Self { own_versions: Mutex::default(), rereads: flume::unbounded(), is_behind: false.into() }
    }

    pub fn own_version(&self, name: &str) -> OwnVersion {
        self.own_versions.lock().entry(name.into()).or_default().clone()
    }

    pub fn reread(&self, name: &str) {
        let _ = self.rereads.0.send(name.into());
    }
}

impl Upstream {
    /// Whether some change is known of, but not yet read.
    pub fn is_behind(&self) -> bool {
        self.feed.is_behind.load(Ordering::Relaxed)
    }

    /// Calls `handle` for ever. It must not block.
    pub async fn follow(&self, mut handle: impl FnMut(News<'_>) + Send) {
        let (_counted, mut pacer) = (Counted::new(METRICS.watches.clone()), Pacer::new());
        loop {
            let Err(error) = async { self.watch_from(self.list(&mut handle).await?, &mut handle).await }.await;
            // An expired resource version is routine.
            if error.code() != 410 {
                handle(News::Failed(&error));
            }
            pacer.pause().await;
        }
    }

    /// Returns the version of the list.
    async fn list(&self, handle: &mut impl FnMut(News<'_>)) -> Result<String, ApiError> {
        self.feed.is_behind.store(true, Ordering::Relaxed);
        let first = Kind::bundle_deployments().all(&self.namespace).query("limit", "100");
        let (mut url, mut names) = (first.clone(), HashSet::new());
        loop {
            let mut page = self.client.get(&url).await?;
            let items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            for item in items.ok_or_else(|| ApiError::Unreadable("it is not a list".into()))? {
                names.insert(item.name().to_owned());
                handle(News::Seen(item));
            }
            if page.text("/metadata/continue").is_empty() {
                self.feed.own_versions.lock().retain(|name, _| names.contains(name));
                handle(News::Listed(&names));
                return Ok(page.resource_version().into());
            }
            url = first.clone().query("continue", page.text("/metadata/continue"));
        }
    }

    async fn watch_from(
        &self,
        mut version: String,
        handle: &mut impl FnMut(News<'_>),
    ) -> Result<std::convert::Infallible, ApiError> {
        // For each name, the versions that have been announced since it was last read.
        let mut changed: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let (mut reading, mut reads) = (HashSet::new(), FuturesUnordered::new());
        let mut rereads = self.feed.rereads.1.stream();
        loop {
            let url = Kind::bundle_deployments().all(&self.namespace);
            let mut events = std::pin::pin!(self.client.watch_rows(url, &version, RENEWAL).await?);
            let deadline = Instant::now() + RENEWAL + Duration::from_secs(10);
            loop {
                while reading.len() < PARALLEL_READS
                    && let Some((name, versions)) = changed.extract_if(.., |name, _| !reading.contains(name)).next()
                {
                    reading.insert(name.clone());
                    reads.push(self.read_unless_ours(name, versions));
                }
                self.feed.is_behind.store(!reading.is_empty(), Ordering::Relaxed);
                tokio::select! {
                    event = timeout_at(deadline, events.next()) => {
                        let Some(event) = event.map_err(|_| ApiError::Unreachable("the watch has gone silent".into()))? else { break };
                        if let Some(name) = announced(event?, &mut version)? {
                            changed.entry(name).or_default().push(version.clone());
                        }
                    }
                    Some(name) = rereads.next() => changed.entry(name).or_default().push("unknown".into()),
                    Some((name, read)) = reads.next() => {
                        reading.remove(&name);
                        match read {
                            Ok(object) => object.into_iter().for_each(|object| handle(News::Seen(object))),
                            Err(error) if error.code() == 404 => {
                                self.feed.own_versions.lock().remove(&name);
                                handle(News::Deleted(&name));
                            }
                            Err(error) => return Err(error),
                        }
                    }
                }
            }
        }
    }

    /// `None` if all that has happened to the object is our own last write.
    async fn read_unless_ours(&self, name: String, versions: Vec<String>) -> (String, Result<Option<Value>, ApiError>) {
        // The event may be here before the answer to the write is.
        let own = self.feed.own_version(&name).lock().await.clone();
        if versions.iter().all(|version| *version == own) {
            return (name, Ok(None));
        }
        let read = self.client.get(&Kind::bundle_deployments().one(&self.namespace, &name)).await;
        (name, read.map(Some))
    }
}

/// Advances `version`, and returns the name of the object that has changed, if one has.
fn announced(event: WatchEvent<Value>, version: &mut String) -> Result<Option<String>, ApiError> {
    match event {
        WatchEvent::Error(status) => Err(ApiError::Refused(status)),
        WatchEvent::Bookmark(bookmark) => {
            *version = bookmark.metadata.resource_version;
            Ok(None)
        }
        WatchEvent::Added(table) | WatchEvent::Modified(table) | WatchEvent::Deleted(table) => {
            // A server or proxy that knows no tables sends the object itself.
            let name = if table.kind() == "Table" { table.text("/rows/0/cells/0") } else { table.name() };
            if name.is_empty() || table.resource_version().is_empty() {
                return Err(ApiError::Unreadable("a watch event names no object".into()));
            }
            *version = table.resource_version().into();
            Ok(Some(name.into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_names_its_object_as_a_table_row_or_whole() {
        let mut version = String::new();
        let row = json!({"kind": "Table", "metadata": {"resourceVersion": "7"}, "rows": [{"cells": ["shop", true]}]});
        assert_eq!(announced(WatchEvent::Modified(row), &mut version).unwrap().unwrap(), "shop");
        assert_eq!(version, "7");
        let whole = json!({"kind": "BundleDeployment", "metadata": {"name": "shop", "resourceVersion": "8"}});
        assert_eq!(announced(WatchEvent::Deleted(whole), &mut version).unwrap().unwrap(), "shop");
        assert!(announced(WatchEvent::Added(json!({"kind": "Table"})), &mut version).is_err());
    }
}
