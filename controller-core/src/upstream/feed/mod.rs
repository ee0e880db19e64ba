//! Follows the manager's BundleDeployments over a thin link.
//!
//! A plain watch would send each object whole after each of our own status writes, which is most of the traffic.
//! This one carries only names and versions, and an object is read when someone else has changed it.

mod backlog;
mod read;

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::core::WatchEvent;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use self::backlog::Backlog;
use super::manager::Upstream;
use crate::api::object::Object;
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::cluster::watch::Pacer;
use crate::metrics::{Counted, METRICS};

/// How often the watch is opened anew. Without HTTP/2's pings, only this reveals a dead link.
const RENEWAL: Duration = Duration::from_secs(45);

pub enum News<'a> {
    Seen(Value),
    /// That is no proof yet.
    Deleted(&'a str),
    /// All that there are; each was `Seen` just before.
    Listed(&'a HashSet<String>),
    /// Nothing is seen until the next `Listed`.
    Failed(&'a ApiError),
}

#[derive(Default)]
pub(super) struct Feed(watch::Sender<Backlog>);

/// A write of ours that is under way. Dropping it lets the object be read again.
pub(super) struct OwnWrite<'a> {
    feed: &'a Feed,
    name: &'a str,
    /// What it gave the object, once it has succeeded.
    pub version: Option<String>,
}

impl Drop for OwnWrite<'_> {
    fn drop(&mut self) {
        self.feed.0.send_modify(|backlog| backlog.end_write(self.name, self.version.as_deref()));
    }
}

impl Feed {
    pub fn begin_write<'a>(&'a self, name: &'a str) -> OwnWrite<'a> {
        self.0.send_modify(|backlog| backlog.begin_write(name));
        OwnWrite { feed: self, name, version: None }
    }

    /// Has the object read, unless `version` is that of our own last write.
    pub fn announce(&self, name: &str, version: Option<&str>) {
        self.0.send_modify(|backlog| backlog.announce(name, version, Instant::now()));
    }
}

impl Upstream {
    /// Whether a change to this BundleDeployment is known of, but not yet read.
    pub fn has_unread(&self, name: &str) -> bool {
        self.feed.0.borrow().has_unread(name)
    }

    /// Waits some seconds until every change that is known of now has been read. Returns whether it has.
    pub async fn catch_up(&self) -> bool {
        let (now, mut backlog) = (Instant::now(), self.feed.0.subscribe());
        timeout(backlog::LONGEST_WAIT * 3, backlog.wait_for(|backlog| backlog.has_read_until(now))).await.is_ok()
    }

    /// Calls `handle` for ever. It must not block.
    pub async fn follow(&self, mut handle: impl FnMut(News<'_>) + Send) {
        let (_counted, mut pacer) = (Counted::new(METRICS.watches.clone()), Pacer::new());
        self.feed.0.send_modify(Backlog::start_over);
        loop {
            let Err(error) = async { self.watch_from(self.list(&mut handle).await?, &mut handle).await }.await;
            self.feed.0.send_modify(Backlog::start_over);
            // An expired resource version is routine.
            if error.code() != 410 {
                handle(News::Failed(&error));
            }
            pacer.pause().await;
        }
    }

    /// Returns the version of the list.
    async fn list(&self, handle: &mut impl FnMut(News<'_>)) -> Result<String, ApiError> {
        let mut pages = std::pin::pin!(self.client.pages(Kind::bundle_deployments().all(&self.namespace)));
        let (mut names, mut version) = (HashSet::new(), String::new());
        while let Some(page) = pages.next().await.transpose()? {
            version = page.version;
            for item in page.items {
                names.insert(item.name().to_owned());
                handle(News::Seen(item));
            }
        }
        handle(News::Listed(&names));
        self.feed.0.send_modify(|backlog| backlog.listed(&names));
        Ok(version)
    }

    async fn watch_from(
        &self,
        mut version: String,
        handle: &mut impl FnMut(News<'_>),
    ) -> Result<std::convert::Infallible, ApiError> {
        let (mut backlog, mut reads, mut usual_size) = (self.feed.0.subscribe(), FuturesUnordered::new(), 0);
        loop {
            let url = Kind::bundle_deployments().all(&self.namespace);
            let mut events = std::pin::pin!(self.client.watch_rows(url, &version, RENEWAL).await?);
            let deadline = Instant::now() + RENEWAL + Duration::from_secs(10);
            loop {
                let mut names = Vec::new();
                self.feed.0.send_modify(|backlog| names = backlog.take(Instant::now()));
                reads.extend((!names.is_empty()).then(|| self.read(names, usual_size)));
                let due = backlog.borrow_and_update().due();
                tokio::select! {
                    event = timeout_at(deadline, events.next()) => {
                        let silent = |_| ApiError::Unreachable("the watch has gone silent".into());
                        let Some(event) = event.map_err(silent)? else { break };
                        if let Some(name) = announced(event?, &mut version)? {
                            self.feed.announce(&name, Some(&version));
                        }
                    }
                    Some(results) = reads.next() => {
                        let sizes = results.iter().flat_map(|(_, object)| object).take(5).map(read::indented_size);
                        usual_size = sizes.min().unwrap_or(usual_size);
                        results.into_iter().try_for_each(|result| self.deliver(result, handle))?;
                    }
                    _ = backlog.changed() => {}
                    () = sleep_until(due.unwrap_or(deadline)), if due.is_some() => {}
                }
            }
        }
    }

    fn deliver(&self, (name, result): read::Read, handle: &mut impl FnMut(News<'_>)) -> Result<(), ApiError> {
        let exists = result.is_ok();
        match result {
            Ok(object) => handle(News::Seen(object)),
            Err(error) if error.code() == 404 => handle(News::Deleted(&name)),
            Err(error) => return Err(error),
        }
        self.feed.0.send_modify(|backlog| backlog.end_read(&name, exists));
        Ok(())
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
