//! An index of Helm's records, from a watch on their metadata alone.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::{Signal, Signals, send};
use crate::api::keys::ReleaseKey;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Item, Scope, WatchEvent};
use crate::helm::record;

/// The resource version of each revision's record, oldest revision first.
type Releases = HashMap<ReleaseKey, Vec<(u32, String)>>;

pub struct RecordIndex {
    releases: Mutex<Releases>,
    listed: tokio::sync::watch::Sender<bool>,
}

impl RecordIndex {
    pub fn new() -> Self {
        Self { releases: Mutex::default(), listed: tokio::sync::watch::Sender::new(false) }
    }

    pub async fn until_listed(&self) {
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    /// In the form of `History::versions`.
    pub fn versions(&self, release: &ReleaseKey) -> Vec<(u32, String)> {
        self.releases.lock().get(release).cloned().unwrap_or_default()
    }

    pub fn releases(&self) -> Vec<ReleaseKey> {
        self.releases.lock().keys().cloned().collect()
    }

    pub async fn run(&self, cluster: &Downstream, signals: &Signals) {
        let scope =
            Scope { labels: Some(record::SELECTOR.into()), metadata_only: true, ..Scope::new(Kind::secrets(), "") };
        let mut listing: Option<Releases> = None;
        let mut has_failed = false;
        let handle = |event: WatchEvent<'_>| match event {
            WatchEvent::Listing => listing = Some(Releases::new()),
            WatchEvent::Seen(item) if let Some(listing) = &mut listing => drop(insert(listing, &item)),
            WatchEvent::Seen(item) => insert(&mut self.releases.lock(), &item)
                .into_iter()
                .for_each(|release| send(signals, Signal::Release(release))),
            WatchEvent::Deleted(item) => remove(&mut self.releases.lock(), &item)
                .into_iter()
                .for_each(|release| send(signals, Signal::Release(release))),
            WatchEvent::Listed => {
                let mut releases = self.releases.lock();
                let old = std::mem::replace(&mut *releases, listing.take().unwrap_or_default());
                let changed: HashSet<&ReleaseKey> =
                    old.keys().chain(releases.keys()).filter(|key| old.get(key) != releases.get(key)).collect();
                if self.listed.send_replace(true) {
                    for release in changed {
                        send(signals, Signal::Release(release.clone()));
                    }
                    send(signals, Signal::Reconnected);
                }
                has_failed = false;
            }
            WatchEvent::Failed(error) if !std::mem::replace(&mut has_failed, true) => {
                tracing::warn!(%error, "cannot watch Helm's records");
            }
            WatchEvent::Failed(_) => {}
        };
        watch::watch((**cluster).clone(), scope, handle).await;
    }
}

fn parse(item: &Item<'_>) -> Option<(ReleaseKey, u32)> {
    let (name, revision) = item.name.strip_prefix("sh.helm.release.v1.")?.rsplit_once(".v")?;
    Some((ReleaseKey::new(item.namespace, name), revision.parse().ok()?))
}

fn insert(releases: &mut Releases, item: &Item<'_>) -> Option<ReleaseKey> {
    let (release, revision) = parse(item)?;
    let revisions = releases.entry(release.clone()).or_insert_with(|| Vec::with_capacity(1));
    match revisions.binary_search_by_key(&revision, |(number, _)| *number) {
        Ok(at) => revisions[at].1 = item.resource_version.into(),
        Err(at) => revisions.insert(at, (revision, item.resource_version.into())),
    }
    Some(release)
}

fn remove(releases: &mut Releases, item: &Item<'_>) -> Option<ReleaseKey> {
    let (release, revision) = parse(item)?;
    let revisions = releases.get_mut(&release)?;
    revisions.retain(|(number, _)| *number != revision);
    if revisions.is_empty() {
        releases.remove(&release);
    }
    Some(release)
}
