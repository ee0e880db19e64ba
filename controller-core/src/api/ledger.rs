//! The agent's own record of one release: which revisions it made, and how it came by each object.
//!
//! Helm's records live in the release's namespace, where others may write. The ledger lives in the agent's.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::keys::{ObjectKey, ReleaseKey};
use super::lenient::is_zero;
use super::revision::{Origin, Revision, Trust};

/// The type of the Secret that holds a ledger, and so the version of its format.
pub const FORMAT: &str = "mooring.dev/ledger-v1";
/// On that Secret, and on each object that holds the earlier content of a copy. The value is the format's version.
pub const LABEL: &str = "mooring.dev/ledger";
pub const BACKUP_LABEL: &str = "mooring.dev/copy-backup";
/// A Secret has room for this many digests beside the keys of the largest bundle.
const MAX_DIGESTS: usize = 50_000;

/// A namespace's name has no dot, so no two releases share it.
pub fn secret_name(release: &ReleaseKey) -> String {
    format!("mooring-ledger.{}.{}", release.namespace, release.name)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    pub release: ReleaseKey,
    /// Oldest first.
    pub revisions: Vec<RevisionEntry>,
    /// Every object that some revision may have left on the cluster.
    pub objects: Vec<ObjectEntry>,
    /// The copies of `downstreamResources`.
    #[serde(skip_serializing_if = "is_zero")]
    pub copies: Vec<ObjectEntry>,
    /// Oldest first.
    #[serde(skip_serializing_if = "is_zero")]
    pub copy_changes: Vec<CopyChange>,
    /// The annotations by which the bundle's objects are recognised under another release name.
    #[serde(rename = "setID")]
    pub set_id: String,
    pub agent_mark: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RevisionEntry {
    pub number: u32,
    /// Absent for a person's revision that a takeover may have to go back to.
    pub origin: Option<Origin>,
    pub server_side: bool,
    /// One for each object, hook and CRD that the revision's record may hold.
    pub digests: BTreeSet<Digest>,
    /// How many objects the record's manifest has.
    pub object_count: usize,
    /// The agent has turned the revision down. A label on the record alone does not start a rollback.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed: bool,
    /// For a rollback: the objects that could not go back.
    #[serde(skip_serializing_if = "is_zero")]
    pub stayed: Vec<ObjectKey>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectEntry {
    pub key: ObjectKey,
    pub provenance: Provenance,
    /// The revision that created, recreated or adopted the object. Zero if that was before the oldest one known.
    #[serde(skip_serializing_if = "is_zero")]
    pub since: u32,
    /// It has left the release and stays on purpose, so it is no drift.
    #[serde(skip_serializing_if = "is_zero")]
    pub stays: bool,
}

/// How the agent came by an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Provenance {
    Created,
    /// It was in the release when the agent took the cluster over.
    Inherited,
    /// It existed before the release listed it.
    #[default]
    Adopted,
}

/// A copy that the deploy of a revision has written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CopyChange {
    pub revision: u32,
    pub key: ObjectKey,
    /// The name of the object in the agent's namespace that holds the earlier content. Absent for a new copy.
    pub backup: Option<String>,
}

/// The first 96 bits of the SHA-256 of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// The keys of a JSON value are written in order, so equal objects have equal digests.
    pub fn of(object: &Value) -> Self {
        Self(BASE64_STANDARD.encode(&Sha256::digest(object.to_string())[..12]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The digests of what one of Helm's records holds.
#[derive(Clone, Debug, Default)]
pub struct RecordDigests {
    pub objects: BTreeSet<Digest>,
    pub hooks_and_crds: BTreeSet<Digest>,
}

impl RevisionEntry {
    pub fn new(revision: &Revision, content: RecordDigests) -> Self {
        let RecordDigests { objects: mut digests, hooks_and_crds } = content;
        let object_count = digests.len();
        digests.extend(hooks_and_crds);
        Self {
            number: revision.number,
            origin: revision.origin.clone(),
            server_side: revision.server_side,
            digests,
            object_count,
            failed: revision.failure().is_some(),
            stayed: Vec::new(),
        }
    }

    pub fn judge(&self, found: &RecordDigests) -> Trust {
        if found.objects.intersection(&self.digests).count() < self.object_count {
            Trust::Damaged
        } else if found.objects.is_subset(&self.digests) && found.hooks_and_crds.is_subset(&self.digests) {
            Trust::Vouched
        } else {
            Trust::Padded
        }
    }
}

impl Ledger {
    pub fn new(release: &ReleaseKey) -> Self {
        Self { release: release.clone(), ..Self::default() }
    }

    pub fn revision(&self, number: u32) -> Option<&RevisionEntry> {
        self.revisions.iter().find(|entry| entry.number == number)
    }

    pub fn revision_mut(&mut self, number: u32) -> Option<&mut RevisionEntry> {
        self.revisions.iter_mut().find(|entry| entry.number == number)
    }

    /// The entry for a record: its own, or that of the revision which a person's `helm rollback` has copied.
    pub fn entry_for(&self, revision: &Revision) -> Option<&RevisionEntry> {
        let mut alike = self.revisions.iter().filter(|entry| entry.origin == revision.origin);
        let is_copy = |entry: &&RevisionEntry| revision.origin.is_some() && entry.number < revision.number;
        alike.clone().find(|entry| entry.number == revision.number).or_else(|| alike.rfind(is_copy))
    }

    /// Sets what the ledger knows of a revision, and withdraws what only the record claims.
    pub fn vouch(&self, revision: &mut Revision, trust: impl FnOnce(&RevisionEntry) -> Trust) {
        let entry = self.entry_for(revision);
        let own = entry.filter(|entry| entry.number == revision.number);
        if revision.failure().is_some() && !own.is_some_and(|entry| entry.failed) {
            revision.verdict = None;
        }
        revision.stayed = own.map(|entry| entry.stayed.clone()).unwrap_or_default();
        revision.trust = entry.map_or(Trust::Unknown, trust);
        if entry.is_none() {
            revision.claimed_origin = revision.origin.take().map(Box::new);
        }
    }

    /// Those of an earlier revision's objects that the `current` one lacks, and that are meant to be deleted.
    pub fn extras(&self, mut earlier: Vec<ObjectKey>, current: &[ObjectKey]) -> Vec<ObjectKey> {
        let current: BTreeSet<_> = current.iter().map(ObjectKey::identity).collect();
        let leaving: BTreeSet<_> =
            self.objects.iter().filter(|entry| !entry.stays).map(|entry| entry.key.identity()).collect();
        earlier.retain(|key| !current.contains(&key.identity()) && leaving.contains(&key.identity()));
        earlier
    }

    /// Notes that the agent turns the revision down.
    pub fn mark_failed(&mut self, revision: &Revision) {
        let Some(entry) = self.entry_for(revision).cloned() else { return };
        self.revisions.retain(|old| old.number != revision.number);
        self.revisions.push(RevisionEntry { number: revision.number, failed: true, ..entry });
    }

    /// Adds the entry of a revision that Helm is about to make. Those of records that are gone go, and so do the
    /// oldest if there is no room, but for the `needed` ones.
    pub fn add_revision(&mut self, entry: RevisionEntry, history: &[Revision], needed: &[u32]) {
        let is_used = |old: &RevisionEntry| {
            history.iter().any(|each| each.number == old.number || (each.rollback && each.origin == old.origin))
        };
        self.revisions.retain(|old| old.number < entry.number && is_used(old));
        let mut total = self.revisions.iter().chain([&entry]).map(|each| each.digests.len()).sum::<usize>();
        self.revisions.retain(|old| {
            let is_dropped = total > MAX_DIGESTS && !needed.contains(&old.number);
            total -= if is_dropped { old.digests.len() } else { 0 };
            !is_dropped
        });
        self.revisions.push(entry);
    }

    /// Takes a record as it is found. `keys` are its objects, and `is_oldest` says that no earlier record is left.
    pub fn inherit(&mut self, entry: RevisionEntry, keys: Vec<ObjectKey>, is_oldest: bool) {
        let known: BTreeSet<_> = self.objects.iter().map(|each| each.key.to_identity()).collect();
        let since = if is_oldest { 0 } else { entry.number };
        let new = keys.into_iter().filter(|key| !known.contains(&key.to_identity()));
        self.objects.extend(new.map(|key| ObjectEntry { key, provenance: Provenance::Inherited, since, stays: false }));
        self.revisions.retain(|old| old.number != entry.number);
        self.revisions.push(entry);
        self.revisions.sort_by_key(|each| each.number);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::revision::Verdict;

    fn content(objects: &[u8], hooks: &[u8]) -> RecordDigests {
        let digests = |all: &[u8]| all.iter().map(|each| Digest::of(&json!(each))).collect();
        RecordDigests { objects: digests(objects), hooks_and_crds: digests(hooks) }
    }

    fn revision(number: u32, commit: &str) -> Revision {
        Revision { number, origin: Some(Origin { commit: commit.into(), ..Origin::default() }), ..Revision::default() }
    }

    fn ledger() -> Ledger {
        Ledger { revisions: vec![RevisionEntry::new(&revision(1, "a"), content(&[1, 2], &[9]))], ..Ledger::default() }
    }

    fn vouched(mut revision: Revision, found: &RecordDigests) -> Revision {
        ledger().vouch(&mut revision, |entry| entry.judge(found));
        revision
    }

    #[test]
    fn a_record_is_trusted_as_far_as_it_holds_what_the_agent_wrote() {
        for (found, trust) in [
            (content(&[1, 2], &[9]), Trust::Vouched),
            (content(&[1, 2, 3], &[9]), Trust::Padded),
            (content(&[1, 2], &[8]), Trust::Padded),
            (content(&[1, 3], &[9]), Trust::Damaged),
            (content(&[], &[]), Trust::Damaged),
        ] {
            assert_eq!(vouched(revision(1, "a"), &found).trust, trust, "{found:?}");
        }
    }

    #[test]
    fn a_copy_by_a_rollback_is_vouched_for_and_a_changed_origin_is_not() {
        let found = content(&[1, 2], &[9]);
        assert_eq!(vouched(revision(3, "a"), &found).trust, Trust::Vouched);
        let forged = vouched(revision(1, "b"), &found);
        assert_eq!((forged.trust, forged.origin, forged.claimed_origin.is_some()), (Trust::Unknown, None, true));
    }

    #[test]
    fn a_failed_verdict_counts_only_if_the_ledger_has_it() {
        let labelled = Revision { verdict: Some(Verdict::Failed("forged".into())), ..revision(1, "a") };
        assert_eq!(vouched(labelled, &content(&[1, 2], &[9])).verdict, None);
    }

    #[test]
    fn a_full_ledger_drops_the_oldest_revisions_that_are_not_needed() {
        let history: Vec<_> = (1..=6).map(|number| revision(number, &number.to_string())).collect();
        let digests: BTreeSet<_> = (0..MAX_DIGESTS / 3).map(|each| Digest(each.to_string())).collect();
        let mut ledger = Ledger::default();
        for each in &history {
            let entry = RevisionEntry { number: each.number, digests: digests.clone(), ..RevisionEntry::default() };
            ledger.add_revision(entry, &history, &[1]);
        }
        assert_eq!(ledger.revisions.iter().map(|each| each.number).collect::<Vec<_>>(), [1, 5, 6]);
    }
}
