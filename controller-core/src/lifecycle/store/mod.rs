//! Which versions the store keeps, what its index allows while the manager is away, and fetching what it lacks.

mod fill;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;
use std::time::Duration;

use self::fill::Fill;
pub(super) use self::view::StoreView;
use super::context::{Context, MachineSignal};
use super::deploy::DeployMachine;
use super::effect::{IndexWrite, Job, JobId};
use super::event::{Failure, StoreReport};
use super::shared::RunMode;
use super::time::Due;
use super::view::{BundleView, Presence};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::fingerprint::Fingerprint;
use crate::api::store::{DeployMark, Holdings, Intent, Sent};

/// A deploy soon stores its version, and one write of the index then tells of both.
const AWAITING_FILES: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct StoreMachine {
    supersedes: Option<DeployMark>,
    has_index: bool,
    is_index_outdated: bool,
    /// Of the intent that the index is known to have.
    written: Option<Fingerprint>,
    due: Due,
    write: Option<(JobId, Option<Fingerprint>)>,
    remembered: Option<Box<Remembered>>,
    fill: Fill,
}

/// What the index says that the manager had sent, until that has been held against Helm's records.
#[derive(Debug)]
pub(super) struct Remembered {
    pub deployment: Arc<BundleDeployment>,
    pub spec: DriftMonitorSpec,
}

pub(super) enum StoreMessage {
    /// Start whatever is due. Nothing is fetched while the bundle is busy with other work.
    Advance {
        is_busy: bool,
    },
    /// The manager has changed or withdrawn the bundle.
    Sent,
    /// What an earlier process has written into the index.
    Recalled(Box<Intent>),
    Remembered(Box<Remembered>),
    Held(Holdings),
    Worker(StoreReport),
}

impl StoreMachine {
    pub fn has_job(&self, job: &JobId) -> bool {
        self.write.as_ref().is_some_and(|(own, _)| own == job) || self.fill.job() == Some(job)
    }

    pub fn is_filling(&self) -> bool {
        self.fill.job().is_some()
    }

    /// Whether nothing is left of the bundle in the store.
    pub fn is_finished(&self, bundle: &BundleView) -> bool {
        self.write.is_none() && !self.is_filling() && !self.holds_something(bundle)
    }

    /// What the manager had sent, once it can be told that nothing was deployed after that.
    pub fn take_remembered(&mut self, bundle: &BundleView) -> Option<Box<Remembered>> {
        let is_unheard = matches!(bundle.presence(), Presence::Unknown);
        let remembered = self.remembered.take_if(|_| bundle.is_read() || !is_unheard).filter(|_| is_unheard)?;
        let is_accounted_for = |last: DeployMark| {
            Some(&last) == self.supersedes.as_ref()
                || (!last.version.is_empty() && last.version == bundle.store().running)
        };
        bundle.last_deploy_of_another_version().is_none_or(is_accounted_for).then_some(remembered)
    }

    pub fn step(
        &mut self,
        message: StoreMessage,
        bundle: &mut BundleView,
        deploy: &DeployMachine,
        cx: &mut Context<'_>,
    ) {
        match message {
            StoreMessage::Advance { is_busy } => {
                self.follow_release(bundle, cx);
                self.advance_index(bundle, deploy, cx);
                self.fill.advance(bundle, deploy.phase(), is_busy, cx);
                if bundle.store().fetch_failure.as_ref() != self.fill.failure() {
                    bundle.store_mut().fetch_failure = self.fill.failure().cloned();
                    cx.signal(MachineSignal::Report);
                }
            }
            StoreMessage::Sent => self.due.by(cx.now.moment),
            StoreMessage::Recalled(intent) => {
                self.written = Some(Fingerprint::of(&intent));
                let Intent { supersedes, running, previous, .. } = *intent;
                let running = if running.is_empty() { bundle.last_deployed().deployment_id.clone() } else { running };
                (self.supersedes, bundle.store_mut().running, bundle.store_mut().previous) =
                    (supersedes, running, previous);
            }
            StoreMessage::Remembered(remembered) => self.remembered = Some(remembered),
            StoreMessage::Held(Holdings { versions, has_index, is_index_outdated }) => {
                (self.has_index, self.is_index_outdated) = (has_index, is_index_outdated);
                if bundle.store().versions != versions {
                    bundle.store_mut().versions = versions;
                    cx.signal(MachineSignal::HoldingsChanged);
                }
                if self.due.is_healthy() && self.write.is_none() {
                    self.due.by(cx.now.moment);
                }
            }
            StoreMessage::Worker(StoreReport::IndexWritten(result)) => self.end_write(&result, cx),
            StoreMessage::Worker(StoreReport::Filled(result)) => self.fill.end(&result, cx),
        }
    }

    fn holds_something(&self, bundle: &BundleView) -> bool {
        self.has_index || self.is_index_outdated || self.written.is_some() || !bundle.store().versions.is_empty()
    }

    fn follow_release(&mut self, bundle: &mut BundleView, cx: &Context<'_>) {
        if !bundle.is_read() {
            return;
        }
        let supersedes = bundle.deployment().map(|_| bundle.last_deploy_of_another_version());
        let has_moved = supersedes.is_some_and(|new| std::mem::replace(&mut self.supersedes, new) != self.supersedes);
        if bundle.note_running_version() || has_moved {
            self.due.by(cx.now.moment);
        }
    }

    fn advance_index(&mut self, bundle: &BundleView, deploy: &DeployMachine, cx: &mut Context<'_>) {
        let is_fetching = deploy.job().is_some() && bundle.deployment().is_some() && !self.is_index_outdated;
        let delay = if is_fetching && cx.shared.mode != RunMode::Stopping { AWAITING_FILES } else { Duration::ZERO };
        // Until the manager or the index has said what is wanted, the index stays as it is.
        let must_wait = self.write.is_some()
            || matches!(bundle.presence(), Presence::Unknown)
            || (is_fetching && !self.holds_something(bundle));
        if must_wait || self.due.at.take_if(|at| cx.is_due(*at + delay)).is_none() {
            return;
        }
        if bundle.deployment().is_none() && !self.holds_something(bundle) {
            return;
        }
        let intent = (!bundle.is_gone()).then(|| self.intent(bundle));
        let (fingerprint, unused) = (intent.as_ref().map(Fingerprint::of), bundle.unused_versions());
        if fingerprint.is_some() && fingerprint == self.written && unused.is_empty() && !self.is_index_outdated {
            return;
        }
        let write = IndexWrite { intent, unused, spare: bundle.spare_version().into() };
        self.write = Some((cx.shared.start(bundle.name(), Job::WriteIndex(Box::new(write))), fingerprint));
    }

    fn intent(&self, bundle: &BundleView) -> Intent {
        let (desired, StoreView { running, previous, .. }) =
            (bundle.renamed().unwrap_or(bundle.desired()), bundle.store());
        let sent = bundle.deployment().map(|each| Sent::new(each, &desired.cluster_namespace, desired.agent_bundle));
        // So a first install needs no second write.
        let running = if *running == desired.deployment_id && sent.is_some() { String::new() } else { running.clone() };
        Intent { sent, supersedes: self.supersedes.clone(), running, previous: previous.clone() }
    }

    fn end_write(&mut self, result: &Result<(), Failure>, cx: &Context<'_>) {
        let Some((_, fingerprint)) = self.write.take() else { return };
        if result.is_ok() {
            self.written = fingerprint;
            self.due.succeeded();
            self.due.by(cx.now.moment);
        } else {
            // Only its answer may have been lost.
            self.written = Some(Fingerprint::default());
            self.due.failed(cx.now);
        }
    }
}
