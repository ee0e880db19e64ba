//! What bundles share: Helm permits, one lock for each release, and claims on objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::effect::JobId;
use crate::api::keys::{BundleName, Identities, ReleaseKey};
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

    fn namespaces_to_delete(&self) -> BTreeSet<String> {
        let namespaces = self.deletes.iter().filter(|(group, kind, ..)| group.is_empty() && kind == "Namespace");
        namespaces.map(|(.., name)| name.clone()).collect()
    }

    fn clashes_with(&self, other: &Self) -> bool {
        !self.writes.is_disjoint(&other.deletes) || !self.deletes.is_disjoint(&other.writes)
    }
}

/// What a job needs for its next step, beside the release's lock.
#[derive(Clone, Copy)]
pub(super) struct Needs<'a> {
    permit: bool,
    claim: Option<&'a Claim>,
}

impl<'a> Needs<'a> {
    pub const LOCK: Self = Self { permit: false, claim: None };
    pub const HELM: Self = Self { permit: true, claim: None };

    pub fn and(self, claim: &'a Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }
}

#[derive(Debug)]
struct HeldClaim {
    claim: Claim,
    /// The Namespaces that the run may delete.
    namespaces: BTreeSet<String>,
    /// Passes that began before that was known, and so may still create objects in them.
    awaited: Vec<JobId>,
}

#[derive(Debug, Default)]
pub(super) struct Arbiter {
    limit: usize,
    /// The right to use a processor and memory. Helm gives it up while it only waits.
    permits: BTreeSet<JobId>,
    /// The jobs that wait for a permit, oldest first.
    queue: BTreeSet<JobId>,
    locks: BTreeMap<ReleaseKey, JobId>,
    /// Passes that may correct objects. The holder of the lock waits for them.
    correcting: BTreeMap<JobId, ReleaseKey>,
    claims: BTreeMap<JobId, HeldClaim>,
    /// The one rehearsal that may run. It needs no permit, so that it keeps none from real work.
    rehearsal: Option<JobId>,
    /// The bundles that were refused something, and are to look again when a job lets go.
    refused: BTreeSet<BundleName>,
    woken: BTreeSet<BundleName>,
}

impl Arbiter {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.max(1), ..Self::default() }
    }

    /// Takes what it can, in the one order that every job follows. Returns whether the job now has all that it needs.
    /// If it has not, its bundle is woken when that may have changed.
    pub fn acquire(&mut self, job: &JobId, release: &ReleaseKey, needs: Needs<'_>) -> bool {
        let holder = self.holder(release);
        let (is_own, is_taken) = (holder == Some(job), holder.is_some_and(|holder| holder != job));
        if is_taken {
            // The holder may be waiting for a hook, and nobody keeps a permit through that.
            self.return_permit(job);
        } else if is_own || !needs.permit || self.take_permit(job) {
            // The permit came first, so that the release's drift was still corrected while the job waited for one.
            self.lock(release, job);
            let is_being_corrected = self.correcting.values().any(|each| each == release);
            if !is_being_corrected && needs.claim.is_none_or(|claim| self.claim(job, claim)) {
                return !needs.permit || self.take_permit(job);
            }
        } else {
            return false;
        }
        self.wake_when_a_job_ends(&job.bundle);
        false
    }

    /// If the job gets none, its bundle is woken when its turn has come.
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
    pub fn is_idle(&self) -> bool {
        self.permits.is_empty() && self.queue.is_empty() && self.rehearsal.is_none()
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

    /// The caller has seen that the release is free.
    pub fn lock(&mut self, release: &ReleaseKey, job: &JobId) {
        self.locks.entry(release.clone()).or_insert_with(|| job.clone());
    }

    pub fn begin_correcting(&mut self, release: &ReleaseKey, job: &JobId) {
        self.correcting.insert(job.clone(), release.clone());
    }

    fn claim(&mut self, job: &JobId, claim: &Claim) -> bool {
        if self.claims.iter().any(|(other, held)| other != job && held.claim.clashes_with(claim)) {
            // That run may be waiting for a hook.
            self.return_permit(job);
            return false;
        }
        let held = self.claims.entry(job.clone()).or_insert_with(|| {
            let namespaces = claim.namespaces_to_delete();
            let awaited = self.correcting.keys().filter(|_| !namespaces.is_empty()).cloned().collect();
            HeldClaim { claim: claim.clone(), namespaces, awaited }
        });
        !held.awaited.iter().any(|pass| self.correcting.contains_key(pass))
    }

    /// The Namespaces that runs on other releases may delete.
    pub fn namespaces_to_delete(&self, release: &ReleaseKey) -> BTreeSet<&str> {
        let others = self.claims.iter().filter(|(job, _)| self.holder(release) != Some(job));
        others.flat_map(|(_, held)| &held.namespaces).map(String::as_str).collect()
    }

    pub fn wake_when_a_job_ends(&mut self, bundle: &BundleName) {
        self.refused.insert(bundle.clone());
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

    pub fn take_woken(&mut self) -> BTreeSet<BundleName> {
        std::mem::take(&mut self.woken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(number: u64) -> JobId {
        JobId { number, bundle: number.to_string().into() }
    }

    #[test]
    fn a_job_that_waits_for_a_permit_holds_no_lock_and_is_woken_for_it() {
        let (mut arbiter, one, two) = (Arbiter::new(1), ReleaseKey::new("ns", "one"), ReleaseKey::new("ns", "two"));
        assert!(arbiter.acquire(&job(1), &one, Needs::HELM) && !arbiter.acquire(&job(2), &two, Needs::HELM));
        assert_eq!(arbiter.holder(&two), None);
        arbiter.end(&job(1));
        assert!(arbiter.take_woken().contains("2") && arbiter.acquire(&job(2), &two, Needs::HELM));
    }

    #[test]
    fn a_job_that_waits_for_a_lock_or_a_claim_holds_no_permit() {
        let [one, two, three] = ["one", "two", "three"].map(|name| ReleaseKey::new("ns", name));
        let (mut arbiter, objects) = (Arbiter::new(2), Identities::from([Claim::namespace("shared")]));
        let writes = Claim { writes: objects.clone(), ..Claim::default() };
        assert!(arbiter.acquire(&job(1), &one, Needs::HELM.and(&writes)));
        assert!(!arbiter.acquire(&job(2), &one, Needs::HELM));
        assert!(!arbiter.acquire(&job(3), &two, Needs::HELM.and(&Claim::to_delete(objects))));
        assert!(arbiter.acquire(&job(4), &three, Needs::HELM));
    }
}
