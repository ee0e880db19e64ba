//! Finds damage while there is still a link to mend it over, and deletes what is unused. It makes no request when idle.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::{Store, chunk_name};
use crate::api::error::ApiError;
use crate::api::store::CHUNK_PREFIX;
use crate::cluster::watch::WatchEvent;
use crate::retry::Backoff;

/// The Secrets that the watch has told of, each with its resource version unless it is gone.
type Sightings = Mutex<BTreeMap<String, Option<String>>>;

impl Store {
    /// Runs for ever. `publish` is called whenever holdings may have changed.
    pub async fn look_after(&self, publish: impl Fn() + Sync) {
        let sightings = &Sightings::default();
        let tend = async {
            let mut failures = 0;
            loop {
                publish();
                let result = self.tidy(sightings, &publish).await;
                failures = if result.is_ok() { 0 } else { failures + 1 };
                if let Err(error) = result {
                    tracing::warn!(%error, "cannot tidy the store");
                }
                tokio::select! {
                    () = self.changed.notified() => {}
                    () = sleep(Backoff::seconds(1, 300).delay(failures)), if failures > 0 => {}
                }
            }
        };
        tokio::join!(self.follow(sightings), tend);
    }

    async fn follow(&self, sightings: &Sightings) {
        let mut unlisted = BTreeSet::new();
        let handle = |event: WatchEvent<'_>| {
            match event {
                WatchEvent::Listing => unlisted = self.catalog.lock().secret_names(),
                WatchEvent::Seen(item) => {
                    unlisted.remove(item.name);
                    sightings.lock().insert(item.name.into(), Some(item.resource_version.into()));
                }
                WatchEvent::Deleted(item) => drop(sightings.lock().insert(item.name.into(), None)),
                WatchEvent::Listed => {
                    sightings.lock().extend(std::mem::take(&mut unlisted).into_iter().map(|name| (name, None)));
                }
                WatchEvent::Failed(_) => return,
            }
            self.changed.notify_one();
        };
        self.secrets.watch(handle).await;
    }

    /// One Secret that cannot be read or deleted does not keep the others waiting.
    async fn tidy(&self, sightings: &Sightings, publish: &(impl Fn() + Sync)) -> Result<(), ApiError> {
        let (mut result, seen) = (Ok(()), std::mem::take(&mut *sightings.lock()));
        for (name, version) in seen {
            if let Err(error) = self.check(&name, version.as_deref()).await {
                sightings.lock().entry(name).or_insert(version);
                result = Err(error);
            }
            publish();
        }
        let unused = self.catalog.lock().unused_chunks();
        for digest in unused {
            let name = chunk_name(&digest);
            let _lock = self.lock(&name).await;
            let Some(found) = self.catalog.lock().give_up_chunk(&digest) else { continue };
            if let Err(error) = self.secrets.delete(&name, &found).await {
                sightings.lock().insert(name, Some(found.version.into()));
                result = Err(error);
            }
        }
        result
    }

    /// The watch also tells of the agent's own writes, which need no request.
    async fn check(&self, name: &str, seen: Option<&str>) -> Result<(), ApiError> {
        let _lock = self.lock(name).await;
        if let Some(digest) = name.strip_prefix(CHUNK_PREFIX) {
            if !self.catalog.lock().expects_chunk(digest, seen) {
                self.read_chunk(digest).await?;
            }
            return Ok(());
        }
        let known = self.catalog.lock().index_named(name);
        match known {
            Some((_, known)) if seen == Some(&*known.version) => {}
            Some((bundle, known)) => {
                let found = self.secrets.find_metadata(name).await?;
                if found.is_none_or(|found| found.version != known.version) {
                    self.catalog.lock().distrust_index(&bundle);
                }
            }
            // It could not be read at the start, or someone else has put it there.
            None if seen.is_some() => self.secrets.delete_named(name).await?,
            None => {}
        }
        Ok(())
    }
}
