//! What the checks remember. Only the model writes here: from what people did, and from what reached the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::hub::OrderBooks;
use super::manager::Offer;
use super::sites::SiteBooks;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::lifecycle::controls::Controls;
use crate::lifecycle::effect::JobId;
use crate::lifecycle::event::Event;

#[derive(Default)]
pub struct Books {
    /// The removals that an operator has seen and confirmed.
    pub confirmed: BTreeSet<ReleaseKey>,
    /// The UIDs of the retained objects whose deletion an operator has confirmed.
    pub confirmed_data: BTreeSet<String>,
    /// The UIDs of records that came back from a backup, and have not been wanted since.
    pub restored: BTreeSet<String>,
    /// The deployment IDs that an operator has approved.
    pub approved: BTreeSet<String>,
    /// How many more times each bundle may deploy a version again.
    redeploys: BTreeMap<BundleName, u32>,
    /// The kinds of event that the lifecycle has been sent.
    pub events: BTreeSet<usize>,
    pub sites: SiteBooks,
    pub orders: OrderBooks,
    pub process: ProcessBooks,
}

/// What holds only for the running process.
#[derive(Default)]
pub struct ProcessBooks {
    /// For each job that has asked: the release that the manager then named for its bundle.
    pub proofs: BTreeMap<u64, Option<ReleaseKey>>,
    /// Who writes each release, and whether it only waits.
    pub at_work: BTreeMap<ReleaseKey, (JobId, bool)>,
    pub controls: BTreeMap<BundleName, Controls>,
    /// What each bundle last said of a release that it named.
    pub keeps: BTreeMap<(BundleName, ReleaseKey), bool>,
    /// For each job that may delete: what other bundles held to when it was let go ahead.
    pub needed: BTreeMap<u64, BTreeSet<ObjectKey>>,
    pub rollbacks: BTreeSet<u64>,
    pub is_stopping: bool,
}

pub const KINDS_OF_EVENT: usize = 29;

/// With no catch-all, so that a new event cannot be left out of the simulation.
fn kind_of(event: &Event) -> usize {
    match event {
        Event::Started => 0,
        Event::Stopping => 1,
        Event::Timer(_) => 2,
        Event::Listing => 3,
        Event::Seen { .. } => 4,
        Event::Deleted(_) => 5,
        Event::Listed { .. } => 6,
        Event::Disconnected { .. } => 7,
        Event::Monitor(..) => 8,
        Event::MonitorDeleted(_) => 9,
        Event::MonitorsListed(_) => 10,
        Event::Retained(_) => 11,
        Event::RetainedDeleted(_) => 12,
        Event::RetainedListed(_) => 13,
        Event::RecordsChanged(_) => 14,
        Event::ObjectsChanged(_) => 15,
        Event::InputsChanged(_) => 16,
        Event::KindsChanged => 17,
        Event::Reconnected => 18,
        Event::Versions { .. } => 19,
        Event::Found(..) => 20,
        Event::Stray(_) => 21,
        Event::SourceChecked(..) => 22,
        Event::Repair => 23,
        Event::Report(..) => 24,
        Event::IndexRead(..) => 25,
        Event::Remembered { .. } => 26,
        Event::Stored(..) => 27,
        Event::NodesChanged => 28,
    }
}

impl Books {
    /// For one more deploy of a version that is deployed, or that has failed.
    pub fn allow_redeploy(&mut self, bundle: &BundleName) {
        *self.redeploys.entry(bundle.clone()).or_default() += 1;
    }

    /// Returns whether there was one left.
    pub fn use_redeploy(&mut self, bundle: &BundleName) -> bool {
        self.redeploys.get_mut(bundle).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }

    pub fn is_at_work(&self, release: &ReleaseKey) -> bool {
        self.process.at_work.contains_key(release)
    }

    pub fn begin_work(&mut self, job: &JobId, release: &ReleaseKey) {
        let before = self.process.at_work.insert(release.clone(), (job.clone(), false));
        assert!(before.is_none_or(|(other, _)| other == *job), "two pieces of work on {release}");
    }

    pub fn note_waiting(&mut self, job: &JobId) {
        self.process.at_work.values_mut().filter(|(each, _)| each == job).for_each(|(_, waits)| *waits = true);
    }

    pub fn note_end(&mut self, job: &JobId) {
        self.process.at_work.retain(|_, (each, _)| each != job);
    }

    pub fn note_offer(&mut self, name: &BundleName, offer: &Offer) {
        self.process.keeps.insert((name.clone(), offer.version.release.clone()), offer.version.keep_resources);
    }

    pub fn note_event(&mut self, event: &Event) {
        self.events.insert(kind_of(event));
        self.process.is_stopping |= matches!(event, Event::Stopping);
        if let Event::Monitor(name, monitor) = event {
            self.process.controls.insert(name.clone(), monitor.controls.clone());
        }
    }
}
