//! Brings back the version that ran, when its release is lost and the wanted version has to wait or has failed.
//!
//! The wanted version needs none of this: if its own release is lost, it is simply deployed again.

use super::admission::{Write, admit};
use super::arbiter::{Claim, Needs};
use super::context::{Context, MachineSignal};
use super::deploy::DeployPhase;
use super::effect::{Job, JobId, Order, Rendering};
use super::event::{DeployOutcome, DeployReport, Failure};
use super::gate::purpose;
use super::journal::{JournalEntry, Reason};
use super::time::Moment;
use super::view::BundleView;
use crate::api::keys::ReleaseKey;
use crate::api::revision::{Origin, Stamp};
use crate::change::history;
use crate::retry::Backoff;

/// Empty while nothing is lost.
#[derive(Debug, Default)]
pub(super) struct RebuildMachine(Option<Box<Rebuild>>);

#[derive(Debug)]
struct Rebuild {
    version: String,
    release: ReleaseKey,
    /// The hash of its inputs, once they are resolved.
    inputs: String,
    work: Option<(JobId, RebuildStep)>,
    due: Moment,
    failures: u32,
    failure: Option<String>,
}

#[derive(Debug)]
enum RebuildStep {
    /// The worker reads from the store.
    Loading,
    Queued,
    Rendering,
    Claiming(Claim),
    Running {
        revision: u32,
        /// The deployment ID that was wanted when Helm began, until Helm has been asked to make way for another.
        wanted: Option<String>,
    },
}

pub(super) enum RebuildMessage {
    Advance,
    Worker(DeployReport),
}

/// The version to rebuild, if that may be done now.
fn due_version<'a>(bundle: &'a BundleView, phase: &DeployPhase, cx: &Context<'_>) -> Option<&'a str> {
    let is_held_up = matches!(phase, DeployPhase::Waiting(_) | DeployPhase::Rejected(_) | DeployPhase::Retrying(_));
    let is_locked = bundle.revisions().last().is_some_and(|newest| newest.phase.is_unfinished());
    bundle.lost_version().filter(|_| is_held_up && !is_locked && admit(Write::Rebuild(bundle), cx).is_ok())
}

impl RebuildMachine {
    pub fn job(&self) -> Option<&JobId> {
        self.0.as_ref()?.work.as_ref().map(|(job, _)| job)
    }

    pub fn is_running_helm(&self) -> bool {
        self.0.as_ref().is_some_and(|rebuild| matches!(rebuild.work, Some((_, RebuildStep::Running { .. }))))
    }

    /// Why the last try has failed.
    pub fn failure(&self) -> Option<&str> {
        self.0.as_ref()?.failure.as_deref()
    }

    pub fn step(
        &mut self,
        message: RebuildMessage,
        bundle: &mut BundleView,
        phase: &DeployPhase,
        cx: &mut Context<'_>,
    ) {
        match (message, &mut self.0) {
            (RebuildMessage::Advance, Some(rebuild)) if rebuild.work.is_some() => rebuild.drive(bundle, phase, cx),
            (RebuildMessage::Advance, _) => self.begin(bundle, phase, cx),
            (RebuildMessage::Worker(report), Some(rebuild)) => rebuild.take_report(report, bundle, phase, cx),
            (RebuildMessage::Worker(_), None) => {}
        }
    }

    fn begin(&mut self, bundle: &BundleView, phase: &DeployPhase, cx: &mut Context<'_>) {
        let is_over = |known: &mut Box<Rebuild>| bundle.is_read() && bundle.lost_version() != Some(&known.version);
        if self.0.take_if(is_over).is_some() {
            cx.signal(MachineSignal::Report);
        }
        let Some(version) = due_version(bundle, phase, cx) else { return };
        let rebuild = self.0.get_or_insert_with(|| {
            Box::new(Rebuild {
                version: version.into(),
                release: bundle.release().clone(),
                inputs: String::new(),
                work: None,
                due: cx.now.moment,
                failures: 0,
                failure: None,
            })
        });
        if cx.is_due(rebuild.due) {
            let job = Job::Rebuild { version: version.into(), release: rebuild.release.clone() };
            rebuild.work = Some((cx.shared.start(bundle.name(), job), RebuildStep::Loading));
        }
    }
}

impl Rebuild {
    /// Gives the order that the worker waits for, once the arbiter allows it.
    fn drive(&mut self, bundle: &BundleView, phase: &DeployPhase, cx: &mut Context<'_>) {
        let is_due = due_version(bundle, phase, cx) == Some(&self.version) && *bundle.release() == self.release;
        let (Some((job, step)), release) = (&mut self.work, &self.release) else { return };
        let order = match step {
            RebuildStep::Running { wanted, .. } => {
                let is_replaced = |id: &mut String| !bundle.is_wanted() || *id != bundle.desired().deployment_id;
                let Some(_) = wanted.take_if(is_replaced) else { return };
                Order::Yield
            }
            _ if !is_due => return self.abandon(cx),
            RebuildStep::Queued if cx.shared.arbiter.acquire(job, release, Needs::HELM) => {
                *step = RebuildStep::Rendering;
                Order::Read
            }
            RebuildStep::Claiming(claim) if cx.shared.arbiter.acquire(job, release, Needs::HELM.and(claim)) => {
                let wanted = Some(bundle.desired().deployment_id.clone());
                *step = RebuildStep::Running { revision: history::next_number(bundle.revisions()), wanted };
                Order::Deploy(cx.delete_request(bundle, release, purpose::Deploy { force: false }))
            }
            _ => return,
        };
        cx.shared.order(job, order);
    }

    /// The job keeps its lock until the worker has ended.
    fn abandon(&mut self, cx: &mut Context<'_>) {
        if let Some((job, _)) = self.work.take() {
            cx.shared.order(&job, Order::Stop);
            // Nothing else may happen to the bundle, and the rebuild may still be due.
            cx.shared.arbiter.wake_when_a_job_ends(&job.bundle);
        }
    }

    fn take_report(
        &mut self,
        report: DeployReport,
        bundle: &mut BundleView,
        phase: &DeployPhase,
        cx: &mut Context<'_>,
    ) {
        let Some((job, step)) = &mut self.work else { return };
        match (report, &*step) {
            (DeployReport::Resolved(resolved), RebuildStep::Loading) => {
                self.inputs = resolved.hash;
                cx.shared.order(job, Order::Fetch);
            }
            (DeployReport::Fetched, RebuildStep::Loading) => *step = RebuildStep::Queued,
            (DeployReport::Read(revisions), RebuildStep::Rendering) => {
                let job = job.clone();
                if bundle.take_revisions(revisions, cx.now, &cx.shared.kube_version) {
                    cx.signal(MachineSignal::RevisionsChanged);
                }
                if due_version(bundle, phase, cx) != Some(&self.version) {
                    return self.abandon(cx);
                }
                let rendering = self.rendering(bundle, cx);
                cx.shared.order(&job, Order::Render(Box::new(rendering)));
            }
            (DeployReport::Claims(claim), RebuildStep::Rendering) => *step = RebuildStep::Claiming(claim),
            (DeployReport::Ended(result), _) => self.end(result, bundle, cx),
            _ => cx.shared.reject_report(job),
        }
    }

    fn end(&mut self, result: Result<DeployOutcome, Failure>, bundle: &BundleView, cx: &mut Context<'_>) {
        let (commit, now) = (bundle.held(&self.version).map_or("", |held| &held.commit), cx.now.wall);
        let record = |reason, message: &str, revision| {
            MachineSignal::Record(JournalEntry {
                revision,
                commit: commit.into(),
                ..JournalEntry::new(reason, message, now)
            })
        };
        let step = self.work.take().map(|(_, step)| step);
        match (result, step) {
            (Ok(DeployOutcome::Installed | DeployOutcome::Upgraded), Some(RebuildStep::Running { revision, .. })) => {
                let made = self.release.at(revision);
                cx.signal(record(
                    Reason::Deployed,
                    &format!("rebuilt {made} from the store, with the version that ran"),
                    revision,
                ));
                cx.signal(MachineSignal::Deployed { has_run_helm: true });
                self.failure = None;
            }
            (Ok(_), _) => {}
            (Err(failure), _) => {
                self.failures = self.failures.saturating_add(1);
                self.due =
                    cx.now.retry_at(if failure.is_costly() { Backoff::HOOKS } else { Backoff::HELM }, self.failures);
                let message = format!("the version that ran cannot be rebuilt: {}", failure.message);
                cx.signal(record(Reason::DeployFailed, &message, 0));
                self.failure = Some(message);
            }
        }
    }

    /// The worker adds what only the stored version knows: see [`Rendering::adopt`].
    fn rendering(&self, bundle: &BundleView, cx: &Context<'_>) -> Rendering {
        let stamp = Stamp {
            revision: history::next_number(bundle.revisions()),
            deployment_id: self.version.clone(),
            inputs: self.inputs.clone(),
            cluster_namespace: bundle.desired().cluster_namespace.clone(),
            kube_version: cx.shared.kube_version.clone(),
            ..Stamp::default()
        };
        Rendering {
            copying: cx.delete_request(bundle, &self.release, purpose::Copying),
            origin: Origin {
                bundle: bundle.name().to_string(),
                agent_namespace: bundle.agent_namespace().into(),
                stamp: Some(stamp),
                ..Origin::default()
            },
            rollout: bundle.desired().rollout.clone(),
            former: Vec::new(),
            only_if_changed: false,
        }
    }
}
