//! Deleting single objects that a background job has found without an owner.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::admission::{Write, admit};
use super::context::Context;
use super::effect::{Job, JobId, Order, Stray};
use super::event::SweepReport;
use super::gate::{DeleteRequest, purpose};
use crate::api::journal;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::change::deletion::RetentionTerms;

/// Its jobs have the empty name, which no bundle has.
#[derive(Debug, Default)]
pub(super) struct SweepMachine(BTreeMap<JobId, Stray>);

impl SweepMachine {
    pub fn begin(&mut self, stray: Box<Stray>, cx: &mut Context<'_>) {
        let release =
            if let Stray::Orphan { release, .. } | Stray::Ledger(release) = &*stray { Some(release) } else { None };
        let holder = release.and_then(|release| cx.shared.arbiter.holder(release));
        // The next sweep finds it again. Objects of one release may go side by side.
        if request(&stray, cx).is_none() || holder.is_some_and(|holder| !holder.bundle.is_empty()) {
            return;
        }
        let job = cx.shared.start(&BundleName::default(), Job::Sweep(stray.clone()));
        if let Some(release) = release {
            cx.shared.arbiter.lock(release, &job);
        }
        self.0.insert(job, *stray);
    }

    pub fn reported(&mut self, job: &JobId, report: &SweepReport, cx: &mut Context<'_>) {
        let stray = self.0.remove(job);
        if let SweepReport::Checked { is_unowned } = report {
            let request = stray.filter(|_| *is_unowned).and_then(|stray| request(&stray, cx));
            cx.shared.order(job, request.map_or(Order::Stop, Order::Clean));
        }
    }
}

/// Only while the manager vouches that no bundle needs the object.
fn request(stray: &Stray, cx: &Context<'_>) -> Option<DeleteRequest<purpose::Cleanup>> {
    admit(Write::Cleanup, cx).ok()?;
    let all = || cx.others.values();
    let for_orphan = |release| DeleteRequest::new(release, purpose::Cleanup::Orphan, RetentionTerms::default());
    match stray {
        Stray::Orphan { release, .. } | Stray::Ledger(release) if cx.shared.naming.contains_key(release) => None,
        Stray::Orphan { live, release } => {
            let key = ObjectKey::of(live);
            let mut members = all().filter_map(|bundle| bundle.verdicts()).flat_map(|verdicts| &verdicts.objects);
            (!members.any(|each| each.key.identity() == key.identity())).then(|| for_orphan(release))
        }
        Stray::Ledger(release) => {
            (!all().any(|each| each.former_releases().contains_key(release))).then(|| for_orphan(release))
        }
        Stray::Journal(live) => {
            let last_entry: Timestamp = live.annotation(journal::LAST_ENTRY).parse().unwrap_or_default();
            let is_old = last_entry.checked_add(journal::KEPT_FOR).is_ok_and(|end| end < cx.now.wall);
            let is_gone = !cx.others.contains_key(live.annotation(journal::BUNDLE));
            let purpose = purpose::Cleanup::Orphan;
            (is_old && is_gone).then(|| DeleteRequest::new(&ReleaseKey::default(), purpose, RetentionTerms::default()))
        }
        // A bundle that is still known may have a removal that is being held.
        Stray::Copy { live, bundle }
            if cx.others.contains_key(bundle) || all().any(|each| each.may_rely_on(live.namespace())) =>
        {
            None
        }
        Stray::Copy { live, bundle } => {
            let needed =
                Some(all().filter(|each| each.is_in(live.namespace())).flat_map(|each| each.copies()).collect());
            let terms = RetentionTerms { bundle: bundle.to_string(), ..RetentionTerms::default() };
            let remains = purpose::Cleanup::Remains { needed, namespace: false };
            Some(DeleteRequest::new(&ReleaseKey::new(live.namespace(), ""), remains, terms))
        }
    }
}
