//! Deleting single objects that a background job has found without an owner.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Name;
use super::bundle::Bundle;
use super::context::{Mode, Shared};
use super::effect::{Job, JobId, Order};
use super::event::{Answer, Report};
use super::gate::{Ground, Warrant};
use crate::api::keys::{ObjectKey, ReleaseKey};

#[derive(Clone, Debug)]
pub struct Stray {
    pub key: ObjectKey,
    /// Its metadata.
    pub live: Value,
    pub owner: Owner,
}

#[derive(Clone, Debug)]
pub enum Owner {
    /// Which must have no records.
    Release(ReleaseKey),
    /// It is a copy for this bundle, which must be proven gone.
    Bundle(Name),
}

type Bundles = BTreeMap<Name, Box<Bundle>>;

#[derive(Debug, Default)]
pub(super) struct Sweeps(BTreeMap<JobId, Stray>);

impl Sweeps {
    pub fn begin(&mut self, stray: Box<Stray>, bundles: &Bundles, shared: &mut Shared) {
        let release = if let Owner::Release(release) = &stray.owner { Some(release) } else { None };
        let holder = release.and_then(|release| shared.arbiter.holder(release));
        // The next sweep finds it again. Objects of one release may go side by side.
        if stray.warrant(bundles, shared).is_none() || holder.is_some_and(|holder| !holder.bundle.is_empty()) {
            return;
        }
        // No bundle has an empty name.
        let job = shared.start(&Name::default(), Job::Sweep(stray.clone()));
        if let Some(release) = release {
            shared.arbiter.lock(release, &job);
        }
        self.0.insert(job, *stray);
    }

    pub fn reported(&mut self, job: &JobId, report: &Report, bundles: &Bundles, shared: &mut Shared) {
        let Some(stray) = self.0.remove(job) else { return };
        let is_proven = match (report, &stray.owner) {
            (Report::Ended(_), _) => return,
            (Report::Read(revisions), Owner::Release(_)) => revisions.is_empty(),
            (Report::Answered(Answer::ProvenGone), Owner::Bundle(_)) => true,
            _ => false,
        };
        let warrant = stray.warrant(bundles, shared).filter(|_| is_proven);
        shared.order(job, warrant.map_or(Order::Stop, Order::Apply));
    }
}

impl Stray {
    /// Only while the manager vouches that no bundle needs the object.
    fn warrant(&self, bundles: &Bundles, shared: &Shared) -> Option<Warrant> {
        shared.manager_in_full().filter(|_| shared.mode == Mode::Working)?;
        let (key, all) = (&self.key, || bundles.values());
        match &self.owner {
            Owner::Release(release) => {
                let mut members =
                    all().flat_map(|bundle| &bundle.observed.verdicts).flat_map(|verdicts| &verdicts.objects);
                let is_wanted =
                    shared.naming.contains_key(release) || members.any(|each| each.key.identity() == key.identity());
                (!is_wanted).then(|| Warrant::new(release, Ground::Orphan))
            }
            // A bundle that is still known may have a removal that is being held.
            Owner::Bundle(name) if bundles.contains_key(name) || all().any(|each| each.may_rely_on(&key.namespace)) => {
                None
            }
            Owner::Bundle(name) => {
                let neighbours = all().filter(|bundle| bundle.desired.release.namespace == key.namespace);
                let needed = Some(neighbours.flat_map(|bundle| bundle.copies()).collect());
                let ground = Ground::Remains { bundle: name.clone(), needed, namespace: false };
                Some(Warrant::new(&ReleaseKey::new(&key.namespace, ""), ground))
            }
        }
    }
}
