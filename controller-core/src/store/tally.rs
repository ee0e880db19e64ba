//! Totals and indexes over the catalog's bundles, so that no change has to walk them all.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::api::fingerprint::Fingerprint;
use crate::api::keys::BundleName;
use crate::api::store::{self, Chunk, StoredVersion};

/// Sizes are wide, since a stored index may claim any.
#[derive(Default)]
pub struct Tally {
    uses: HashMap<Arc<str>, Uses>,
    size_of_chunks: u128,
    /// Without those that only spare versions name.
    size_of_needed_chunks: u128,
    size_of_indexes: u128,
    /// For each digest and origin, when a version that names it has changed, and whose that is.
    mentions: BTreeSet<(Fingerprint, u64, BundleName)>,
    /// The bundles whose index is named after a hash.
    hashed_indexes: HashMap<String, BundleName>,
    with_spare: BTreeSet<BundleName>,
    with_too_large: BTreeSet<BundleName>,
}

struct Uses {
    size: u64,
    all: u32,
    needed: u32,
}

/// One version, as it is counted.
pub struct Counted<'a> {
    pub version: &'a StoredVersion,
    pub changed_at: u64,
    pub is_spare: bool,
}

impl Counted<'_> {
    fn mentions(&self, bundle: &BundleName) -> impl Iterator<Item = (Fingerprint, u64, BundleName)> {
        let origins = self.version.parts.values().map(|part| &*part.origin);
        let names = origins.chain(self.version.chunks().map(|chunk| &*chunk.digest));
        names.map(|name| (Fingerprint::of(&name), self.changed_at, bundle.clone()))
    }
}

impl Tally {
    /// Counts all that a bundle has.
    pub fn add<'a>(&mut self, bundle: &BundleName, index_size: u64, versions: impl Iterator<Item = Counted<'a>>) {
        self.size_of_indexes += u128::from(index_size);
        self.hashed_indexes.extend(store::hashed_index_name(bundle).map(|name| (name, bundle.clone())));
        for each in versions {
            self.mentions.extend(each.mentions(bundle));
            if each.is_spare {
                self.with_spare.insert(bundle.clone());
            } else if each.version.needs > 0 {
                self.with_too_large.insert(bundle.clone());
            }
            for Chunk { digest, size } in each.version.chunks() {
                let uses = self.uses.entry(digest.clone()).or_insert(Uses { size: *size, all: 0, needed: 0 });
                if uses.all == 0 {
                    self.size_of_chunks += u128::from(uses.size);
                }
                if uses.needed == 0 && !each.is_spare {
                    self.size_of_needed_chunks += u128::from(uses.size);
                }
                uses.all += 1;
                uses.needed += u32::from(!each.is_spare);
            }
        }
    }

    /// Takes back what [`Self::add`] was given. Returns the chunks that nothing names any more.
    pub fn remove<'a>(
        &mut self,
        bundle: &BundleName,
        index_size: u64,
        versions: impl Iterator<Item = Counted<'a>>,
    ) -> Vec<Arc<str>> {
        self.size_of_indexes -= u128::from(index_size);
        if let Some(name) = store::hashed_index_name(bundle) {
            self.hashed_indexes.remove(&name);
        }
        self.with_spare.remove(bundle);
        self.with_too_large.remove(bundle);
        let mut unused = Vec::new();
        for each in versions {
            for mention in each.mentions(bundle) {
                self.mentions.remove(&mention);
            }
            for Chunk { digest, .. } in each.version.chunks() {
                let Some(uses) = self.uses.get_mut(digest) else { continue };
                uses.all -= 1;
                uses.needed -= u32::from(!each.is_spare);
                if uses.needed == 0 && !each.is_spare {
                    self.size_of_needed_chunks -= u128::from(uses.size);
                }
                if uses.all == 0 {
                    self.size_of_chunks -= u128::from(uses.size);
                    self.uses.remove(digest);
                    unused.push(digest.clone());
                }
            }
        }
        unused
    }

    pub fn used(&self) -> u64 {
        narrow(self.size_of_chunks + self.size_of_indexes)
    }

    /// What would be used with these chunks too, and without the spare versions.
    pub fn needed_with<'a>(&self, chunks: impl Iterator<Item = &'a Chunk>) -> u64 {
        let mut seen = HashSet::new();
        let is_needed = |chunk: &Chunk| self.uses.get(&chunk.digest).is_some_and(|uses| uses.needed > 0);
        let new = chunks.filter(|chunk| !is_needed(chunk) && seen.insert(&chunk.digest));
        narrow(
            new.map(|chunk| u128::from(chunk.size)).sum::<u128>() + self.size_of_needed_chunks + self.size_of_indexes,
        )
    }

    /// The digest as the versions hold it, if any does.
    pub fn used_digest(&self, digest: &str) -> Option<&Arc<str>> {
        self.uses.get_key_value(digest).map(|(digest, _)| digest)
    }

    /// The versions that may name this digest or origin, newest first: when each has changed, and whose it is.
    pub fn mentions_of(&self, name: &str) -> impl Iterator<Item = (u64, &BundleName)> {
        let name = Fingerprint::of(&name);
        // No bundle's name sorts behind this.
        let last = BundleName::from(char::MAX.to_string());
        let all = self.mentions.range((name, 0, BundleName::default())..=(name, u64::MAX, last));
        all.rev().map(|(_, at, bundle)| (*at, bundle))
    }

    pub fn owner_of_hashed_index(&self, name: &str) -> Option<&BundleName> {
        self.hashed_indexes.get(name)
    }

    pub fn with_spare(&self) -> impl Iterator<Item = &BundleName> {
        self.with_spare.iter()
    }

    /// The bundles that need a version which did not fit.
    pub fn with_too_large(&self) -> impl Iterator<Item = &BundleName> {
        self.with_too_large.iter()
    }
}

fn narrow(size: u128) -> u64 {
    u64::try_from(size).unwrap_or(u64::MAX)
}
