//! `DriftReconciler`: observe what changed, detect, plan, correct, and sum up the verdicts.

mod batch;
mod causes;
mod checks;
pub(super) mod fights;
mod observe;
mod own_deployment;
mod relapse;
mod release;
mod remedy;
mod schedule;
mod sync;
pub(super) mod tracker;
mod verdicts;

use std::sync::Arc;

use futures::StreamExt;

use self::batch::Batch;
use self::tracker::{Memory, Tracker};
use super::agent::Agent;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::bundle::redact::Redactor;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::compute;
use crate::deployer::error::DeployError;
use crate::deployer::session::Session;
use crate::detect::finding::{Finding, FindingId};
use crate::detect::remedies::{Plan, plan};
use crate::detect::{Detection, detect_all};
use crate::driftdetect::Signal;
use crate::lifecycle::effect::{Examination, Order, Read};
use crate::lifecycle::event::{Event, ExamineReport};
use crate::lifecycle::time::Moment;
use crate::lifecycle::verdicts::Pass;
use crate::monitor::summary;

/// How many objects are in memory at once, for one bundle.
const BATCH: usize = 64;

pub struct DriftReconciler<'a> {
    agent: &'a Agent,
    name: BundleName,
    tracker: &'a Tracker,
    memory: &'a mut Memory,
    order: Examination,
    /// Acts as the account that the manager names. Never as the one in Helm's record, which a tenant can rewrite.
    account: Downstream,
    redactor: Redactor,
    pass: Pass,
    /// Why the release as a whole cannot be judged.
    error: Option<String>,
    /// When a deploy that was slowed may be asked for.
    wake_at: Option<Moment>,
    /// The release is the agent's own, and holds the version that the manager wants at this moment.
    is_wanted_now: bool,
    /// The agent's own Deployment, and why it is not to be corrected.
    protected: Option<(ObjectKey, String)>,
}

/// Turns each signal into an event. One long-lived stream, so that none is lost.
pub async fn dispatch(agent: Arc<Agent>, signals: flume::Receiver<Signal>) {
    let mut signals = signals.into_stream();
    while let Some(signal) = signals.next().await {
        agent.tell(match signal {
            Signal::Object { bundle, key, change } => {
                agent.trackers.get(&bundle).into_iter().for_each(|tracker| tracker.note(key.clone(), change.clone()));
                Event::ObjectsChanged(bundle)
            }
            Signal::Release(release) => Event::RecordsChanged(release),
            Signal::Source { bundle } => Event::InputsChanged(bundle),
            Signal::Kinds => Event::KindsChanged,
            Signal::Reconnected => {
                agent.reconnected.notify_one();
                Event::Reconnected
            }
        });
    }
}

impl DriftReconciler<'_> {
    pub async fn reconcile(
        agent: &Agent,
        release: &ReleaseKey,
        read: Read,
        due_at: Moment,
        session: &mut Session,
    ) -> Result<Option<Box<Pass>>, DeployError> {
        let tracker = agent.trackers.of(&session.bundle);
        let memory = &mut *tracker.memory.lock().await;
        if memory.release != *release {
            *memory = Memory { release: release.clone(), ..Memory::default() };
            agent.objects.untrack(&session.bundle);
        }
        // A pass goes over the whole inventory, at about the cost of this many bytes for each object.
        compute::weigh(memory.inventory.len() * 64).await;
        let is_resync = memory.schedule.start_resync(agent.settings.intervals.resync, due_at);
        let is_unread = matches!(read, Read::Skip);
        let history = release::read(agent, memory, read).await?;
        let revisions = memory.view.as_ref().map(|view| view.revisions.clone()).unwrap_or_default();
        let Order::Examine(mut order) = session.ask(ExamineReport::Read(revisions)).await else { return Ok(None) };
        order.observed.is_helm_at_work = is_unread || order.deploying.is_some();
        // Ahead of any correction. It is left to do after a takeover, or a kill just after Helm.
        if let Some(newest) = history.as_ref().and_then(History::newest).filter(|_| order.deploying.is_none()) {
            agent.cluster.leave_way_back(newest).await;
        }
        let mut this = DriftReconciler {
            account: agent.acting_for(&order.wanted.spec.service_account),
            name: session.bundle.clone(),
            pass: Pass { pending: order.pending.clone(), ..Pass::default() },
            is_wanted_now: order.permits.correct_by_deploy,
            protected: None,
            order: *order,
            redactor: Redactor::default(),
            error: None,
            wake_at: None,
            tracker: &tracker,
            agent,
            memory,
        };
        this.refresh_inventory(history, is_resync).await?;
        this.redactor = tracker.redactor();
        this.answer_sync().await;
        this.run().await;
        this.sum_up();
        this.look_for_relapse().await;
        this.run_checks().await;
        Ok(Some(Box::new(this.pass)))
    }

    async fn run(&mut self) {
        let Memory { schedule, inventory, .. } = &mut *self.memory;
        let mut changes =
            schedule.take(self.tracker.take_changes(), inventory, self.order.permits.correct, self.order.now);
        self.list_in_bulk(&mut changes).await;
        let mut changes = changes.into_iter().peekable();
        loop {
            let mut batch = self.observe(changes.by_ref().take(BATCH).collect(), self.order.permits.correct).await;
            let mut detection = self.detect(&batch);
            self.note_pending(&batch);
            if self.remedy(&mut batch, &detection).await {
                self.examine(&mut batch, false).await;
                detection = self.detect(&batch);
            }
            self.keep_verdicts(batch, detection).await;
            if changes.peek().is_none() {
                break;
            }
        }
        self.forget_departed().await;
        self.look_for_causes().await;
    }

    fn detect(&self, batch: &Batch) -> Detection {
        let mut detection = detect_all(&self.agent.detectors, &batch.wanted, &batch.observed);
        let Some(deploying) = &self.order.deploying else { return detection };
        // On an object that the upgrade changes, what nobody has put their name to may be Helm's own work.
        detection.findings.retain_mut(|finding| {
            let is_changed = finding.object.as_ref().is_some_and(|key| deploying.changed.contains(&key.to_identity()));
            finding.remediation.take_if(|_| is_changed && !deploying.is_untouched);
            !is_changed || (finding.id == FindingId::ObjectModified && !finding.changed_by.is_empty())
        });
        detection
    }

    /// Carries out the plan. Returns whether the batch must be examined again.
    async fn remedy(&mut self, batch: &mut Batch, detection: &Detection) -> bool {
        if detection.findings.iter().any(|finding| finding.remediation.is_some()) {
            self.protect_own_deployment().await;
        }
        let was_unasked = self.order.permits.correct;
        loop {
            match plan(&detection.findings, self.order.permits) {
                // Each takes its own permit away, so this ends.
                Plan::Release(remediation) => self.request_deploy(remediation),
                Plan::Objects(mut steps) => {
                    let is_pending = |finding: &&Finding| {
                        finding.id == FindingId::ObjectMissing
                            && finding.object.as_ref().is_some_and(|key| self.pass.pending.contains(key))
                    };
                    if self.order.permits.complete && !self.order.permits.correct {
                        steps.extend(detection.findings.iter().filter(is_pending));
                    }
                    self.correct_all(batch, &steps).await;
                    return !steps.is_empty()
                        || (was_unasked && detection.findings.iter().any(|finding| finding.object.is_some()));
                }
            }
        }
    }

    fn sum_up(&mut self) {
        let Memory { schedule, inventory, findings, baseline, .. } = &mut *self.memory;
        let due = schedule.next_pass(inventory, self.agent.settings.intervals.resync, self.order.now);
        let again_at = due.into_iter().chain(self.wake_at).min();
        let mut verdicts = summary::of(inventory, findings, self.error.take());
        verdicts.has_baseline = baseline.is_some();
        (self.pass.verdicts, self.pass.again_at) = (verdicts, again_at);
    }
}
