//! What the store holds, and what fits into it. It makes no request.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::chunk_name;
use super::secrets::Found;
use super::tally::{Counted, Tally};
use crate::api::keys::BundleName;
use crate::api::store::{self, HeldVersion, Holding, Holdings, Index, Intent, Part, PartKind, StoredVersion};

#[derive(Default)]
pub struct Catalog {
    limit: u64,
    /// Changed only by [`Self::edit`] and [`Self::take`], which keep the tally.
    bundles: BTreeMap<BundleName, Box<BundleEntry>>,
    tally: Tally,
    /// The chunks in the cluster, by digest. One that an index names is taken to be there until it has been checked.
    chunks: HashMap<Arc<str>, Option<Found>>,
    /// Those of them that no version names.
    unused: BTreeSet<Arc<str>>,
    /// Counts the changes, so that it can be told which of them an index has.
    clock: u64,
    /// The bundles whose holdings the lifecycle has yet to hear of.
    news: BTreeSet<BundleName>,
}

#[derive(Default)]
struct BundleEntry {
    versions: Vec<VersionEntry>,
    /// The version to go back to, which gives way when room is short.
    spare: String,
    index: Option<Found>,
    /// Why the last write of the index has failed.
    refusal: Option<String>,
    changed_at: u64,
    indexed_at: u64,
}

struct VersionEntry {
    stored: StoredVersion,
    changed_at: u64,
    refusal: Option<String>,
    /// Its chunks are being written.
    is_open: bool,
}

impl BundleEntry {
    fn replace(&mut self, version: VersionEntry) {
        self.drop_version(&version.stored.id);
        self.versions.reserve_exact(1);
        self.versions.push(version);
    }

    fn drop_version(&mut self, id: &str) {
        self.versions.retain(|each| each.stored.id != id);
    }

    fn index_size(&self) -> u64 {
        self.index.as_ref().map_or(0, |index| index.size)
    }

    fn counted(&self) -> impl Iterator<Item = Counted<'_>> {
        self.versions.iter().map(|each| Counted {
            version: &each.stored,
            changed_at: each.changed_at,
            is_spare: each.stored.id == self.spare,
        })
    }
}

fn size_of(version: &StoredVersion) -> u64 {
    Tally::default().needed_with(version.chunks())
}

/// Versions.
impl Catalog {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn load(&mut self, bundle: &BundleName, index: &Index, found: Found) {
        self.chunks
            .extend(index.versions.iter().flat_map(StoredVersion::chunks).map(|chunk| (chunk.digest.clone(), None)));
        let entry = |stored: &StoredVersion| VersionEntry {
            stored: stored.clone(),
            changed_at: 0,
            refusal: None,
            is_open: false,
        };
        let (versions, Intent { sent, previous, .. }) = (index.versions.iter().map(entry).collect(), &index.intent);
        let is_sent_again = sent.as_ref().is_some_and(|sent| sent.deployment.spec.deployment_id == *previous);
        let spare = if is_sent_again { String::new() } else { previous.clone() };
        self.edit(bundle, |entry| *entry = BundleEntry { versions, spare, index: Some(found), ..Default::default() });
        self.news.insert(bundle.clone());
    }

    /// For a limit that is not what it was.
    pub fn shrink_to_limit(&mut self) {
        self.evict_spares(None);
        while self.used() > self.limit {
            let versions =
                self.bundles.iter().flat_map(|(name, entry)| entry.versions.iter().map(move |it| (name, it)));
            let sized = versions.map(|(bundle, each)| (size_of(&each.stored), bundle, &each.stored));
            let Some((1.., bundle, largest)) = sized.max_by_key(|(size, ..)| *size) else { break };
            self.put(&bundle.clone(), too_large(largest.clone()), None);
        }
        self.offer_room();
    }

    /// Enters the version, or that it does not fit. Returns whether its chunks are to be written.
    pub fn admit(&mut self, bundle: &BundleName, version: StoredVersion) -> bool {
        let known = self.version(bundle, &version.id).filter(|known| self.is_whole(&known.stored));
        if known.is_some_and(|known| known.stored == version || !version.is_complete) {
            return false;
        }
        let id = version.id.clone();
        self.edit(bundle, |entry| entry.drop_version(&id));
        let fits = self.tally.needed_with(version.chunks()) <= self.limit;
        // It is no news until it is concluded, so that the index is written once.
        let stored = if fits { version } else { too_large(version) };
        let open = VersionEntry { stored, changed_at: u64::MAX, refusal: None, is_open: true };
        self.edit(bundle, |entry| entry.replace(open));
        self.evict_spares(Some((bundle, &id)));
        fits
    }

    /// No more chunks of the version are being written.
    pub fn conclude(&mut self, bundle: &BundleName, id: &str, refusal: Option<String>) {
        let known = self.version(bundle, id);
        if known.is_some_and(|known| known.is_open) || refusal.is_some() {
            let stored =
                known.map_or_else(|| StoredVersion { id: id.into(), ..Default::default() }, |it| it.stored.clone());
            self.put(bundle, stored, refusal);
        }
    }

    pub fn part_of(&self, bundle: &str, id: &str, kind: PartKind) -> Option<&Part> {
        self.version(bundle, id)?.stored.part(kind).filter(|part| self.has(part))
    }

    /// The newest, since what a server has under one name may have changed.
    pub fn part_from(&self, origin: &str, kind: PartKind) -> Option<&Part> {
        self.versions_naming(origin)
            .filter_map(|(_, each)| each.stored.part(kind))
            .find(|part| part.origin == origin && self.has(part))
    }

    pub fn used(&self) -> u64 {
        self.tally.used()
    }

    pub fn take_news(&mut self) -> Vec<(BundleName, Holdings)> {
        let holdings = |entry: &BundleEntry| Holdings {
            versions: entry.versions.iter().map(|each| self.describe(entry, each)).collect(),
            has_index: entry.index.is_some(),
            is_index_outdated: entry.changed_at > entry.indexed_at,
        };
        let of =
            |bundle: &BundleName| (bundle.clone(), self.bundles.get(bundle).map(|it| holdings(it)).unwrap_or_default());
        let news = self.news.iter().map(of).collect();
        self.news.clear();
        news
    }

    fn describe(&self, bundle: &BundleEntry, version: &VersionEntry) -> HeldVersion {
        let StoredVersion { id, release, commit, generation, needs, .. } = &version.stored;
        let holding = if *needs > 0 {
            Holding::TooLarge
        } else if !self.is_whole(&version.stored) {
            version.refusal.clone().map_or(Holding::Missing, Holding::Refused)
        } else if version.changed_at > bundle.indexed_at {
            bundle.refusal.clone().map_or(Holding::Unindexed, Holding::Refused)
        } else {
            Holding::Whole
        };
        HeldVersion {
            id: id.clone(),
            release: release.clone(),
            commit: commit.clone(),
            generation: *generation,
            holding,
        }
    }

    fn put(&mut self, bundle: &BundleName, stored: StoredVersion, refusal: Option<String>) {
        self.change(bundle, |entry| {
            entry.replace(VersionEntry { stored, changed_at: entry.changed_at, refusal, is_open: false });
        });
    }

    /// An edit that the index and the lifecycle are to hear of.
    fn change(&mut self, bundle: &BundleName, change: impl FnOnce(&mut BundleEntry)) {
        self.clock += 1;
        self.news.insert(bundle.clone());
        let now = self.clock;
        self.edit(bundle, |entry| {
            entry.changed_at = now;
            change(entry);
        });
    }

    fn edit(&mut self, bundle: &BundleName, edit: impl FnOnce(&mut BundleEntry)) {
        let mut entry = self.take(bundle).unwrap_or_default();
        edit(&mut entry);
        self.tally.add(bundle, entry.index_size(), entry.counted());
        for chunk in entry.versions.iter().flat_map(|each| each.stored.chunks()) {
            self.unused.remove(&chunk.digest);
        }
        self.bundles.insert(bundle.clone(), entry);
    }

    fn take(&mut self, bundle: &BundleName) -> Option<Box<BundleEntry>> {
        let entry = self.bundles.remove(bundle)?;
        let unused = self.tally.remove(bundle, entry.index_size(), entry.counted());
        self.unused.extend(unused.into_iter().filter(|digest| self.chunks.contains_key(digest)));
        Some(entry)
    }

    fn evict_spares(&mut self, except: Option<(&BundleName, &str)>) {
        while self.used() > self.limit {
            let may_go =
                |name: &&BundleName| self.bundles.get(*name).is_some_and(|it| except != Some((name, &it.spare)));
            let Some(bundle) = self.tally.with_spare().find(may_go).cloned() else { return };
            self.change(&bundle, |entry| entry.drop_version(&entry.spare.clone()));
        }
    }

    /// A version that did not fit, and would now, counts as missing again.
    fn offer_room(&mut self) {
        let (mut room, mut fitting) = (self.limit.saturating_sub(self.tally.needed_with([].iter())), Vec::new());
        for (bundle, entry) in self.tally.with_too_large().filter_map(|name| self.bundles.get_key_value(name)) {
            for Counted { version, .. } in entry.counted().filter(|each| !each.is_spare && each.version.needs > 0) {
                if let Some(rest) = room.checked_sub(version.needs) {
                    room = rest;
                    fitting.push((bundle.clone(), StoredVersion { needs: 0, ..version.clone() }));
                }
            }
        }
        for (bundle, version) in fitting {
            self.put(&bundle, version, None);
        }
    }

    fn versions_of(&self, bundle: &str) -> impl DoubleEndedIterator<Item = &VersionEntry> + use<'_> {
        self.bundles.get(bundle).into_iter().flat_map(|entry| &entry.versions)
    }

    /// Those that name this digest or origin, newest first, and perhaps a few others.
    fn versions_naming(&self, name: &str) -> impl Iterator<Item = (&BundleName, &VersionEntry)> {
        self.tally.mentions_of(name).flat_map(|(at, bundle)| {
            self.versions_of(bundle).rev().filter(move |each| each.changed_at == at).map(move |each| (bundle, each))
        })
    }

    fn version(&self, bundle: &str, id: &str) -> Option<&VersionEntry> {
        self.versions_of(bundle).find(|each| each.stored.id == id)
    }

    fn has(&self, part: &Part) -> bool {
        part.chunks.iter().all(|chunk| self.chunks.contains_key(&chunk.digest))
    }

    fn is_whole(&self, version: &StoredVersion) -> bool {
        version.is_complete && version.parts.values().all(|part| self.has(part))
    }
}

fn too_large(version: StoredVersion) -> StoredVersion {
    StoredVersion { needs: size_of(&version), parts: BTreeMap::new(), is_complete: false, ..version }
}

/// Indexes.
impl Catalog {
    /// Drops the `unused` versions. Also returns the time as of which the index is right.
    pub fn make_index(
        &mut self,
        bundle: &BundleName,
        intent: Intent,
        unused: &[String],
        spare: String,
    ) -> (Index, u64) {
        self.change(bundle, |entry| {
            entry.versions.retain(|each| !unused.contains(&each.stored.id));
            entry.spare = spare;
        });
        self.offer_room();
        let written = |VersionEntry { stored, .. }: &VersionEntry| {
            let mut written = StoredVersion { is_complete: self.is_whole(stored), ..stored.clone() };
            written.parts.retain(|_, part| self.has(part));
            written
        };
        let versions = self.versions_of(bundle).map(written).collect();
        (Index { bundle: bundle.to_string(), intent, versions }, self.clock)
    }

    pub fn note_index(&mut self, bundle: &BundleName, as_of: u64, written: Result<Found, String>) {
        self.news.insert(bundle.clone());
        self.edit(bundle, |entry| match written {
            Ok(found) => (entry.index, entry.indexed_at, entry.refusal) = (Some(found), as_of, None),
            Err(cause) => entry.refusal = Some(cause),
        });
    }

    pub fn index_named(&self, name: &str) -> Option<(BundleName, Found)> {
        let bundle = store::bundle_in_index_name(name).or_else(|| Some(self.tally.owner_of_hashed_index(name)?))?;
        let (bundle, entry) = self.bundles.get_key_value(bundle)?;
        Some((bundle.clone(), entry.index.clone().unwrap_or_default()))
    }

    /// Someone else has changed or deleted it.
    pub fn distrust_index(&mut self, bundle: &BundleName) {
        self.change(bundle, |_| {});
    }

    pub fn forget(&mut self, bundle: &BundleName) {
        self.take(bundle);
        self.news.insert(bundle.clone());
        self.offer_room();
    }

    /// Of all that are taken to be in the cluster.
    pub fn secret_names(&self) -> BTreeSet<String> {
        let indexed = self.bundles.iter().filter(|(_, entry)| entry.index.is_some());
        indexed
            .map(|(bundle, _)| store::index_name(bundle))
            .chain(self.chunks.keys().map(|it| chunk_name(it)))
            .collect()
    }
}

/// Chunks.
impl Catalog {
    pub fn checked_chunk(&self, digest: &str) -> Option<&Found> {
        self.chunks.get(digest)?.as_ref()
    }

    /// Whether the chunk is known to have this resource version, or for `None`, to be absent.
    pub fn expects_chunk(&self, digest: &str, version: Option<&str>) -> bool {
        match version {
            Some(version) => self.checked_chunk(digest).is_some_and(|found| *found.version == *version),
            None => !self.chunks.contains_key(digest),
        }
    }

    pub fn note_chunk(&mut self, digest: &str, found: Found) {
        let digest = self.tally.used_digest(digest).cloned().unwrap_or_else(|| {
            self.unused.insert(digest.into());
            digest.into()
        });
        if self.chunks.insert(digest.clone(), Some(found)).is_none() {
            self.touch_users(&digest);
        }
    }

    /// Returns whether it was taken to be there.
    pub fn lose_chunk(&mut self, digest: &str) -> bool {
        self.unused.remove(digest);
        let was_there = self.chunks.remove(digest).is_some();
        if was_there {
            self.touch_users(digest);
        }
        was_there
    }

    pub fn unused_chunks(&self) -> Vec<Arc<str>> {
        self.unused.iter().cloned().collect()
    }

    /// The Secret to delete, if the chunk is still unused. One that has not been checked yet goes after that.
    pub fn give_up_chunk(&mut self, digest: &str) -> Option<Found> {
        self.checked_chunk(digest)?;
        self.unused.take(digest)?;
        self.chunks.remove(digest)?
    }

    fn touch_users(&mut self, digest: &str) {
        let has_it = |each: &VersionEntry| !each.is_open && each.stored.chunks().any(|chunk| *chunk.digest == *digest);
        let users = self.versions_naming(digest).filter(|(_, each)| has_it(each));
        let users: Vec<_> = users.map(|(name, each)| (name.clone(), each.stored.clone())).collect();
        // Oldest first, so that the newest stays so.
        for (bundle, version) in users.into_iter().rev() {
            self.put(&bundle, version, None);
        }
    }
}

#[cfg(test)]
#[path = "catalog_tests.rs"]
mod tests;
