//! What bundles share: Helm permits, one lock for each release, and claims on objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Name;
use super::effect::JobId;
use crate::api::keys::Identities;
use crate::api::keys::ReleaseKey;
use crate::change::transition::Footprint;

/// What one run of Helm may do.
///
/// Helm deletes without looking at the owner, some time after the agent has looked. So a run that may delete an object
/// and one that writes it take turns, although their releases differ.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    writes: Identities,
    deletes: Identities,
    /// Those of the objects that are not written as they were before.
    pub changed: Arc<Identities>,
}

impl Claim {
    pub fn new(release: &ReleaseKey, Footprint { written: after, departing, unchanged }: Footprint) -> Self {
        let changed = Arc::new(departing.union(&after).filter(|each| !unchanged.contains(each)).cloned().collect());
        // A Namespace takes along what is written into it, and that includes Helm's record.
        let used: BTreeSet<&String> =
            after.iter().flat_map(|(_, _, namespace, _)| [namespace, &release.namespace]).collect();
        let namespaces: Vec<_> = used.into_iter().map(|name| Self::namespace(name)).collect();
        let mut writes = after;
        writes.extend(namespaces);
        Self { deletes: &departing - &writes, writes, changed }
    }

    pub fn to_delete(deletes: Identities) -> Self {
        Self { deletes, ..Self::default() }
    }

    pub(super) fn deletes(&self) -> &Identities {
        &self.deletes
    }

    pub(super) fn add_namespace(&mut self, name: &str) {
        self.deletes.insert(Self::namespace(name));
    }

    fn namespace(name: &str) -> crate::api::keys::Identity {
        (String::new(), "Namespace".into(), String::new(), name.into())
    }

    fn doomed_namespaces(&self) -> BTreeSet<String> {
        let namespaces = self.deletes.iter().filter(|(group, kind, ..)| group.is_empty() && kind == "Namespace");
        namespaces.map(|(.., name)| name.clone()).collect()
    }

    fn clashes_with(&self, other: &Self) -> bool {
        !self.writes.is_disjoint(&other.deletes) || !self.deletes.is_disjoint(&other.writes)
    }
}

#[derive(Debug)]
struct Staked {
    claim: Claim,
    /// The Namespaces that the run may delete.
    doomed: BTreeSet<String>,
    /// Passes that began before that was known, and so may still create objects in them.
    awaited: Vec<JobId>,
}

#[derive(Debug, Default)]
pub(super) struct Arbiter {
    limit: usize,
    /// The right to use a processor and memory. Helm gives it up while it only waits.
    permits: BTreeSet<JobId>,
    /// For a permit, oldest job first.
    queue: BTreeSet<JobId>,
    locks: BTreeMap<ReleaseKey, JobId>,
    /// Passes that may correct objects. The holder of the lock waits for them.
    correcting: BTreeMap<JobId, ReleaseKey>,
    claims: BTreeMap<JobId, Staked>,
    /// It needs no permit, so that it keeps none from real work.
    rehearsal: Option<JobId>,
    /// The bundles that were refused something, and are to look again when a job lets go.
    refused: BTreeSet<Name>,
    woken: BTreeSet<Name>,
}

impl Arbiter {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.max(1), ..Self::default() }
    }

    pub fn take_permit(&mut self, job: &JobId) -> bool {
        if self.permits.contains(job) {
            return true;
        }
        self.queue.insert(job.clone());
        let free = self.limit.saturating_sub(self.permits.len());
        let is_granted = self.queue.iter().take(free).any(|next| next == job);
        if is_granted {
            self.queue.remove(job);
            self.permits.insert(job.clone());
        }
        is_granted
    }

    /// Also leaves the queue.
    pub fn return_permit(&mut self, job: &JobId) {
        if self.permits.remove(job) | self.queue.remove(job) {
            if self.permits.is_empty() {
                self.woken.append(&mut self.refused);
            }
            let free = self.limit.saturating_sub(self.permits.len());
            self.woken.extend(self.queue.iter().take(free).map(|next| next.bundle.clone()));
        }
    }

    /// Whether no Helm computes, none waits to, and no rehearsal runs.
    pub fn is_idle(&mut self, bundle: &Name) -> bool {
        (self.permits.is_empty() && self.queue.is_empty() && self.rehearsal.is_none()) || self.refuse(bundle)
    }

    pub fn begin_rehearsal(&mut self, job: &JobId) {
        self.rehearsal = Some(job.clone());
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn holder(&self, release: &ReleaseKey) -> Option<&JobId> {
        self.locks.get(release)
    }

    pub fn is_any_locked(&self) -> bool {
        !self.locks.is_empty()
    }

    /// Whether no job holds the release's lock. If one does, `bundle` is woken when that ends.
    pub fn is_free(&mut self, release: &ReleaseKey, bundle: &Name) -> bool {
        !self.locks.contains_key(release) || self.refuse(bundle)
    }

    /// The caller has seen that the release is free.
    pub fn lock(&mut self, release: &ReleaseKey, job: &JobId) {
        self.locks.entry(release.clone()).or_insert_with(|| job.clone());
    }

    pub fn begin_correcting(&mut self, release: &ReleaseKey, job: &JobId) {
        self.correcting.insert(job.clone(), release.clone());
    }

    /// Whether no pass may be correcting the release's objects.
    pub fn is_calm(&mut self, release: &ReleaseKey, bundle: &Name) -> bool {
        !self.correcting.values().any(|each| each == release) || self.refuse(bundle)
    }

    pub fn claim(&mut self, job: &JobId, claim: &Claim) -> bool {
        if self.claims.iter().any(|(other, held)| other != job && held.claim.clashes_with(claim)) {
            // That run may be waiting for a hook.
            self.return_permit(job);
            return self.refuse(&job.bundle);
        }
        let staked = self.claims.entry(job.clone()).or_insert_with(|| {
            let doomed = claim.doomed_namespaces();
            let awaited = self.correcting.keys().filter(|_| !doomed.is_empty()).cloned().collect();
            Staked { claim: claim.clone(), doomed, awaited }
        });
        !staked.awaited.iter().any(|pass| self.correcting.contains_key(pass)) || self.refuse(&job.bundle)
    }

    /// The Namespaces that runs on other releases may delete.
    pub fn doomed_namespaces(&self, release: &ReleaseKey) -> BTreeSet<&str> {
        let others = self.claims.iter().filter(|(job, _)| self.holder(release) != Some(job));
        others.flat_map(|(_, staked)| &staked.doomed).map(String::as_str).collect()
    }

    /// Has `bundle` look again when any job ends. Returns false.
    pub fn refuse(&mut self, bundle: &Name) -> bool {
        self.refused.insert(bundle.clone());
        false
    }

    /// Lets the next job compute or rehearse, while this one keeps its lock and its claim.
    pub fn end_turn(&mut self, job: &JobId) {
        self.return_permit(job);
        if self.rehearsal.take_if(|rehearsal| rehearsal == job).is_some() {
            self.woken.append(&mut self.refused);
        }
    }

    /// Takes back all that the job has held. Returns the releases whose locks it had.
    pub fn end(&mut self, job: &JobId) -> Vec<ReleaseKey> {
        self.end_turn(job);
        self.correcting.remove(job);
        self.claims.remove(job);
        self.woken.append(&mut self.refused);
        self.locks.extract_if(.., |_, holder| holder == job).map(|(release, _)| release).collect()
    }

    pub fn take_woken(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.woken)
    }
}
