//! What the store holds, and what fits into it. It makes no request.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::chunk_name;
use super::secrets::Found;
use crate::api::keys::BundleName;
use crate::api::store::{self, Chunk, HeldVersion, Holding, Holdings, Index, Intent, Part, PartKind, StoredVersion};

#[derive(Default)]
pub struct Catalog {
    limit: u64,
    bundles: BTreeMap<BundleName, BundleEntry>,
    /// The chunks in the cluster, by digest. One that an index names is taken to be there until it has been checked.
    chunks: HashMap<String, Option<Found>>,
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
    fn replace(&mut self, version: VersionEntry) -> &mut VersionEntry {
        self.versions.retain(|each| each.stored.id != version.stored.id);
        self.versions.reserve_exact(1);
        self.versions.push_mut(version)
    }
}

fn chunks_of(version: &StoredVersion) -> impl Iterator<Item = &Chunk> {
    version.parts.values().flat_map(|part| &part.chunks)
}

fn size_of<'a>(versions: impl Iterator<Item = &'a StoredVersion>) -> u64 {
    let sizes: HashMap<&str, u64> = versions.flat_map(chunks_of).map(|chunk| (&*chunk.digest, chunk.size)).collect();
    sizes.values().fold(0, |sum, size| sum.saturating_add(*size))
}

/// Versions.
impl Catalog {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn load(&mut self, bundle: &BundleName, index: &Index, found: Found) {
        self.chunks.extend(index.versions.iter().flat_map(chunks_of).map(|chunk| (chunk.digest.clone(), None)));
        let entry = |stored: &StoredVersion| VersionEntry {
            stored: stored.clone(),
            changed_at: 0,
            refusal: None,
            is_open: false,
        };
        let (versions, Intent { sent, previous, .. }) = (index.versions.iter().map(entry).collect(), &index.intent);
        let is_sent_again = sent.as_ref().is_some_and(|sent| sent.deployment.spec.deployment_id == *previous);
        let spare = if is_sent_again { String::new() } else { previous.clone() };
        self.bundles.insert(bundle.clone(), BundleEntry { versions, spare, index: Some(found), ..Default::default() });
        self.news.insert(bundle.clone());
    }

    /// For a limit that is not what it was.
    pub fn shrink_to_limit(&mut self) {
        self.evict_spares(None);
        while self.used() > self.limit {
            let sized = self.versions().map(|(bundle, each)| (size_of([each].into_iter()), bundle, each));
            let Some((1.., bundle, largest)) = sized.max_by_key(|(size, ..)| *size) else { break };
            self.put(&bundle.clone(), too_large(largest.clone()));
        }
        self.offer_room();
    }

    /// Enters the version, or that it does not fit. Returns whether its chunks are to be written.
    pub fn admit(&mut self, bundle: &BundleName, version: StoredVersion) -> bool {
        let known = self.version(bundle, &version.id).filter(|known| self.is_whole(&known.stored));
        if known.is_some_and(|known| known.stored == version || !version.is_complete) {
            return false;
        }
        let others = self.needed_versions().filter(|(name, each)| (*name, &each.id) != (bundle, &version.id));
        let fits = size_of(others.map(|(_, each)| each).chain([&version])) + self.size_of_indexes() <= self.limit;
        let id = version.id.clone();
        // It is no news until it is concluded, so that the index is written once.
        let stored = if fits { version } else { too_large(version) };
        let entry = VersionEntry { stored, changed_at: u64::MAX, refusal: None, is_open: true };
        self.bundles.entry(bundle.clone()).or_default().replace(entry);
        self.evict_spares(Some((bundle, &id)));
        fits
    }

    /// No more chunks of the version are being written.
    pub fn conclude(&mut self, bundle: &BundleName, id: &str, refusal: Option<String>) {
        let known = self.version(bundle, id);
        if known.is_some_and(|known| known.is_open) || refusal.is_some() {
            let stored =
                known.map_or_else(|| StoredVersion { id: id.into(), ..Default::default() }, |it| it.stored.clone());
            self.put(bundle, stored).refusal = refusal;
        }
    }

    pub fn part_of(&self, bundle: &str, id: &str, kind: PartKind) -> Option<&Part> {
        self.version(bundle, id)?.stored.parts.get(&kind).filter(|part| self.has(part))
    }

    /// The newest, since what a server has under one name may have changed.
    pub fn part_from(&self, origin: &str, kind: PartKind) -> Option<&Part> {
        let all = self.bundles.values().flat_map(|entry| &entry.versions);
        let parts = all.filter_map(|each| Some((each.changed_at, each.stored.parts.get(&kind)?)));
        parts
            .filter(|(_, part)| part.origin == origin && self.has(part))
            .max_by_key(|(at, _)| *at)
            .map(|(_, part)| part)
    }

    pub fn used(&self) -> u64 {
        size_of(self.versions().map(|(_, each)| each)).saturating_add(self.size_of_indexes())
    }

    pub fn take_news(&mut self) -> Vec<(BundleName, Holdings)> {
        let holdings = |entry: &BundleEntry| Holdings {
            versions: entry.versions.iter().map(|each| self.describe(entry, each)).collect(),
            has_index: entry.index.is_some(),
            is_index_outdated: entry.changed_at > entry.indexed_at,
        };
        let of = |bundle: &BundleName| (bundle.clone(), self.bundles.get(bundle).map(holdings).unwrap_or_default());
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

    fn put(&mut self, bundle: &BundleName, stored: StoredVersion) -> &mut VersionEntry {
        let entry = self.touch(bundle);
        entry.replace(VersionEntry { stored, changed_at: entry.changed_at, refusal: None, is_open: false })
    }

    fn touch(&mut self, bundle: &BundleName) -> &mut BundleEntry {
        self.clock += 1;
        self.news.insert(bundle.clone());
        let entry = self.bundles.entry(bundle.clone()).or_default();
        entry.changed_at = self.clock;
        entry
    }

    fn evict_spares(&mut self, except: Option<(&BundleName, &str)>) {
        while self.used() > self.limit {
            let has_spare = |(name, entry): &(&BundleName, &BundleEntry)| {
                except != Some((name, &entry.spare)) && entry.versions.iter().any(|each| each.stored.id == entry.spare)
            };
            let Some(bundle) = self.bundles.iter().find(has_spare).map(|(name, _)| name.clone()) else { return };
            let BundleEntry { versions, spare, .. } = self.touch(&bundle);
            versions.retain(|each| each.stored.id != *spare);
        }
    }

    /// A version that did not fit, and would now, counts as missing again.
    fn offer_room(&mut self) {
        if self.versions().all(|(_, each)| each.needs == 0) {
            return;
        }
        let needed = size_of(self.needed_versions().map(|(_, each)| each)).saturating_add(self.size_of_indexes());
        let (mut room, mut fitting) = (self.limit.saturating_sub(needed), Vec::new());
        for (bundle, version) in self.needed_versions().filter(|(_, each)| each.needs > 0) {
            if let Some(rest) = room.checked_sub(version.needs) {
                room = rest;
                fitting.push((bundle.clone(), StoredVersion { needs: 0, ..version.clone() }));
            }
        }
        for (bundle, version) in fitting {
            self.put(&bundle, version);
        }
    }

    fn versions(&self) -> impl Iterator<Item = (&BundleName, &StoredVersion)> {
        self.bundles.iter().flat_map(|(name, entry)| entry.versions.iter().map(move |each| (name, &each.stored)))
    }

    fn needed_versions(&self) -> impl Iterator<Item = (&BundleName, &StoredVersion)> {
        self.versions().filter(|(name, each)| self.bundles.get(*name).is_some_and(|entry| entry.spare != each.id))
    }

    fn version(&self, bundle: &str, id: &str) -> Option<&VersionEntry> {
        self.bundles.get(bundle)?.versions.iter().find(|each| each.stored.id == id)
    }

    fn has(&self, part: &Part) -> bool {
        part.chunks.iter().all(|chunk| self.chunks.contains_key(&chunk.digest))
    }

    fn is_whole(&self, version: &StoredVersion) -> bool {
        version.is_complete && version.parts.values().all(|part| self.has(part))
    }
}

fn too_large(version: StoredVersion) -> StoredVersion {
    StoredVersion { needs: size_of([&version].into_iter()), parts: BTreeMap::new(), is_complete: false, ..version }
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
        let entry = self.touch(bundle);
        entry.versions.retain(|each| !unused.contains(&each.stored.id));
        entry.spare = spare;
        self.offer_room();
        let written = |(_, version): (_, &StoredVersion)| {
            let mut written = StoredVersion { is_complete: self.is_whole(version), ..version.clone() };
            written.parts.retain(|_, part| self.has(part));
            written
        };
        let versions = self.versions().filter(|(name, _)| *name == bundle).map(written).collect();
        (Index { bundle: bundle.to_string(), intent, versions }, self.clock)
    }

    pub fn note_index(&mut self, bundle: &BundleName, as_of: u64, written: Result<Found, String>) {
        self.news.insert(bundle.clone());
        let entry = self.bundles.entry(bundle.clone()).or_default();
        match written {
            Ok(found) => (entry.index, entry.indexed_at, entry.refusal) = (Some(found), as_of, None),
            Err(cause) => entry.refusal = Some(cause),
        }
    }

    pub fn index_named(&self, name: &str) -> Option<(BundleName, Found)> {
        let (bundle, entry) = self.bundles.iter().find(|(bundle, _)| store::is_index_of(name, bundle))?;
        Some((bundle.clone(), entry.index.clone().unwrap_or_default()))
    }

    /// Someone else has changed or deleted it.
    pub fn distrust_index(&mut self, bundle: &BundleName) {
        self.touch(bundle);
    }

    pub fn forget(&mut self, bundle: &BundleName) {
        self.bundles.remove(bundle);
        self.news.insert(bundle.clone());
        self.offer_room();
    }

    fn size_of_indexes(&self) -> u64 {
        self.bundles.values().filter_map(|entry| Some(entry.index.as_ref()?.size)).sum()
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
        if self.chunks.insert(digest.into(), Some(found)).is_none() {
            self.touch_users(digest);
        }
    }

    /// Returns whether it was taken to be there.
    pub fn lose_chunk(&mut self, digest: &str) -> bool {
        let was_there = self.chunks.remove(digest).is_some();
        if was_there {
            self.touch_users(digest);
        }
        was_there
    }

    pub fn unused_chunks(&self) -> Vec<String> {
        let used: HashSet<&str> = self.versions().flat_map(|(_, each)| chunks_of(each)).map(|it| &*it.digest).collect();
        self.chunks.keys().filter(|digest| !used.contains(digest.as_str())).cloned().collect()
    }

    /// The Secret to delete, if the chunk is still unused. One that has not been checked yet goes after that.
    pub fn give_up_chunk(&mut self, digest: &str) -> Option<Found> {
        let is_used = self.versions().any(|(_, each)| chunks_of(each).any(|chunk| chunk.digest == digest));
        self.checked_chunk(digest).filter(|_| !is_used)?;
        self.chunks.remove(digest)?
    }

    fn touch_users(&mut self, digest: &str) {
        let has_it =
            |each: &&VersionEntry| !each.is_open && chunks_of(&each.stored).any(|chunk| chunk.digest == digest);
        let users = self.bundles.iter().flat_map(|(name, entry)| {
            entry.versions.iter().filter(has_it).map(|each| (name.clone(), each.stored.clone()))
        });
        for (bundle, version) in users.collect::<Vec<_>>() {
            self.put(&bundle, version);
        }
    }
}

#[cfg(test)]
#[path = "catalog_tests.rs"]
mod tests;
