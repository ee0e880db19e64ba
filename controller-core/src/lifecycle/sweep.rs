//! Deleting single objects that a background job has found without an owner.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Name;
use super::bundle::Bundle;
use super::context::{Mode, Shared};
use super::effect::{Job, JobId, Order};
use super::event::{Answer, Report};
use super::gate::{DeleteRequest, purpose};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::change::deletion::RetentionTerms;

/// `live` is the object's metadata.
#[derive(Clone, Debug)]
pub enum Stray {
    /// An object of a release, which must have no records.
    Orphan { live: Value, release: ReleaseKey },
    /// The ledger of such a release.
    Ledger(ReleaseKey),
    /// A copy for a bundle, which must be proven gone.
    Copy { live: Value, bundle: Name },
}

type Bundles = BTreeMap<Name, Box<Bundle>>;

#[derive(Debug, Default)]
pub(super) struct Sweeps(BTreeMap<JobId, Stray>);

impl Sweeps {
    pub fn begin(&mut self, stray: Box<Stray>, bundles: &Bundles, shared: &mut Shared) {
        let release = stray.release();
        let holder = release.and_then(|release| shared.arbiter.holder(release));
        // The next sweep finds it again. Objects of one release may go side by side.
        if stray.request(bundles, shared).is_none() || holder.is_some_and(|holder| !holder.bundle.is_empty()) {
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
        let stray = self.0.remove(job);
        let is_proven = match report {
            Report::Read(revisions) => revisions.is_empty(),
            Report::Answered(answer) => matches!(answer, Answer::ProvenGone),
            Report::Claims(_) => false,
            _ => return,
        };
        let request = stray.and_then(|stray| stray.request(bundles, shared)).filter(|_| is_proven);
        shared.order(job, request.map_or(Order::Stop, Order::Clean));
    }
}

impl Stray {
    fn release(&self) -> Option<&ReleaseKey> {
        if let Self::Orphan { release, .. } | Self::Ledger(release) = self { Some(release) } else { None }
    }

    /// Only while the manager vouches that no bundle needs the object.
    fn request(&self, bundles: &Bundles, shared: &Shared) -> Option<DeleteRequest<purpose::Cleanup>> {
        shared.manager_in_full().filter(|_| shared.mode == Mode::Working)?;
        let all = || bundles.values();
        let for_orphan = |release| DeleteRequest::new(release, purpose::Cleanup::Orphan, RetentionTerms::default());
        match self {
            Self::Orphan { release, .. } | Self::Ledger(release) if shared.naming.contains_key(release) => None,
            Self::Orphan { live, release } => {
                let key = ObjectKey::of(live);
                let mut members =
                    all().flat_map(|bundle| &bundle.observed.verdicts).flat_map(|verdicts| &verdicts.objects);
                (!members.any(|each| each.key.identity() == key.identity())).then(|| for_orphan(release))
            }
            Self::Ledger(release) => {
                (!all().any(|bundle| bundle.stale.contains_key(release))).then(|| for_orphan(release))
            }
            // A bundle that is still known may have a removal that is being held.
            Self::Copy { live, bundle }
                if bundles.contains_key(bundle) || all().any(|each| each.may_rely_on(live.namespace())) =>
            {
                None
            }
            Self::Copy { live, bundle } => {
                let neighbours = all().filter(|each| each.desired.release.namespace == live.namespace());
                let needed = Some(neighbours.flat_map(|each| each.copies()).collect());
                let terms = RetentionTerms { bundle: bundle.to_string(), ..RetentionTerms::default() };
                let remains = purpose::Cleanup::Remains { needed, namespace: false };
                Some(DeleteRequest::new(&ReleaseKey::new(live.namespace(), ""), remains, terms))
            }
        }
    }
}
