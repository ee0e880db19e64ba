//! What a machine can reach during a step: the time, the other bundles, and the bundle's other machines.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::effect::Effect;
use super::gate::{DeleteRequest, Purpose};
use super::journal::{JournalEntry, Reason};
use super::shared::{BundleMessage, RunMode, Shared};
use super::time::{Moment, Now};
use super::view::BundleView;
use crate::api::drift_monitor::SyncReport;
use crate::api::keys::{BundleName, ReleaseKey};
use crate::change::deletion::RetentionTerms;
use crate::detect::finding::Remediation;

pub(super) type BundleViews = BTreeMap<BundleName, Box<BundleView>>;

/// What one of a bundle's machines has to tell the others. `Bundle::deliver` says which machine hears each.
#[derive(Debug, PartialEq)]
pub(super) enum MachineSignal {
    /// A pass over the objects is due now.
    Examine,
    /// A verdict depends on it, so the records and every object are to be read again.
    ExamineThoroughly,
    /// Helm's records are not what they were at the last look.
    RevisionsChanged,
    /// A pass has ended. It is urgent while a run of Helm waits.
    Examined {
        is_urgent: bool,
    },
    /// A pass has found drift that only a deploy puts right.
    Redeploy(Remediation),
    /// The operator's sync with this ID needs a deploy.
    SyncByDeploy(String),
    SyncAnswered(SyncReport),

    /// What the deploy knows of its images has changed.
    ImagesChecked,
    /// A deploy under another release name may begin, so the bundle turns to that release.
    Rename,
    /// A deploy has ended well. Helm has not run if the chart rendered as before.
    Deployed {
        has_run_helm: bool,
    },
    /// The run of Helm that was to make this revision has failed through the bundle's own fault.
    RunFailed {
        revision: u32,
        cause: String,
    },
    TestsEnded {
        revision: u32,
        failure: Option<String>,
    },
    /// A failed first install is gone with its records, so only the rejection remembers it.
    InstallUndone {
        message: String,
        has_returned: bool,
    },

    /// The hub's orders stop other writes than before.
    OrdersTaken,

    /// The store has gained or lost a version.
    HoldingsChanged,

    Record(JournalEntry),
    /// The BundleDeployment's status and the DriftMonitor may be out of date.
    Report,
    /// Only the DriftMonitor is out of date, and is to be written within this time.
    Remember(Duration),
    MonitorDeleted,
}

pub(super) struct Context<'a> {
    pub now: Now,
    pub shared: &'a mut Shared,
    /// All bundles but the one that takes the step.
    pub others: &'a BundleViews,
    timer: Option<Moment>,
    signals: VecDeque<MachineSignal>,
}

impl<'a> Context<'a> {
    pub fn new(now: Now, shared: &'a mut Shared, others: &'a BundleViews) -> Self {
        Self { now, shared, others, timer: None, signals: VecDeque::new() }
    }

    /// Whether the moment has come. If it has not, the bundle gets a timer for it.
    pub fn is_due(&mut self, at: Moment) -> bool {
        self.wake_at(at);
        at <= self.now.moment
    }

    pub fn wake_at(&mut self, at: Moment) {
        if at > self.now.moment {
            self.timer = Some(self.timer.map_or(at, |earlier| earlier.min(at)));
        }
    }

    /// The earliest moment that was asked about during this step and has not come.
    pub fn timer(&self) -> Option<Moment> {
        self.timer
    }

    pub fn emit(&mut self, effect: Effect) {
        self.shared.effects.push(effect);
    }

    pub fn signal(&mut self, signal: MachineSignal) {
        self.signals.push_back(signal);
    }

    pub fn next_signal(&mut self) -> Option<MachineSignal> {
        self.signals.pop_front()
    }

    /// Tells of something in the journal, in an Event, and in the DriftMonitor's operations. `message` must be masked.
    pub fn record(&mut self, reason: Reason, message: impl Into<String>, revision: u32) {
        self.signal(MachineSignal::Record(JournalEntry {
            revision,
            ..JournalEntry::new(reason, message, self.now.wall)
        }));
    }

    pub fn tell(&mut self, bundle: &BundleName, message: BundleMessage) {
        self.shared.messages.push((bundle.clone(), message));
    }

    pub fn is_working(&self) -> bool {
        self.shared.mode == RunMode::Working
    }

    /// The other bundles that the manager lists, for all that is known, and that name the release.
    pub fn claimants(&self, release: &ReleaseKey) -> Vec<&'a BundleView> {
        let named = self.shared.naming.get(release).into_iter().flatten().filter_map(|name| self.others.get(name));
        named.map(AsRef::as_ref).filter(|other| other.may_be_listed()).collect()
    }

    pub fn retry_claimants(&mut self, release: &ReleaseKey) {
        for claimant in self.claimants(release) {
            self.tell(claimant.name(), BundleMessage::Retry);
        }
    }

    /// For when objects have become free that a failing bundle may be waiting for.
    pub fn retry_failing(&mut self) {
        let Shared { retrying, messages, .. } = &mut *self.shared;
        messages.extend(retrying.iter().map(|name| (name.clone(), BundleMessage::Retry)));
    }

    pub fn recheck(&mut self, bundles: Vec<BundleName>) {
        self.shared.messages.extend(bundles.into_iter().map(|name| (name, BundleMessage::Recheck)));
    }

    /// For a release that acts as the account which the manager names now.
    pub fn delete_request<P: Purpose>(
        &self,
        bundle: &BundleView,
        release: &ReleaseKey,
        purpose: P,
    ) -> DeleteRequest<P> {
        DeleteRequest::new(release, purpose, self.retention_terms(bundle, &bundle.desired().service_account))
    }

    pub fn retention_terms(&self, bundle: &BundleView, account: &str) -> RetentionTerms {
        let length = self.shared.config.retention;
        RetentionTerms { bundle: bundle.name().to_string(), account: account.into(), now: self.now.wall, length }
    }
}
