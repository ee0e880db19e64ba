//! Carries out the lifecycle's effects: starts workers, hands them their orders, and keeps the timers.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::agent::Agent;
use super::bundle_deployment::{self, BundleDeploymentReconciler};
use super::drift::DriftReconciler;
use super::{preparation, remediation, removal, store, writers};
use crate::api::keys::BundleName;
use crate::api::keys::ReleaseKey;
use crate::api::names;
use crate::bundle::redact::Redactor;
use crate::change::refusal::Fault;
use crate::cluster::watch::Task;
use crate::compute;
use crate::deployer::error::DeployError;
use crate::deployer::inputs;
use crate::deployer::session::Session;
use crate::lifecycle::effect::{Effect, Job, JobId, Order, Preparation};
use crate::lifecycle::event::{
    DeployOutcome, DeployReport, Event, ExamineReport, Failure, Images, Notice, PrepareReport, RemedyReport,
    RemovalReport, Report, RetentionReport, StoreReport, SweepReport,
};
use crate::lifecycle::time::Moment;

#[derive(Default)]
struct Runner {
    workers: JoinSet<u64>,
    orders: HashMap<u64, flume::Sender<Order>>,
    timers: BTreeSet<(Moment, BundleName)>,
    timer_of: HashMap<BundleName, Moment>,
    kinds: Option<Arc<Task>>,
}

/// Runs for ever. Dropping the future ends every worker.
pub async fn run(agent: Arc<Agent>) {
    let (mut runner, mut effects) = (Runner::default(), agent.effects.1.stream());
    loop {
        let due = runner.timers.first().and_then(|(at, _)| agent.started.checked_add(*at));
        tokio::select! {
            Some(effect) = effects.next() => runner.carry_out(&agent, effect),
            Some(Ok(job)) = runner.workers.join_next() => drop(runner.orders.remove(&job)),
            () = sleep_until(due.unwrap_or(agent.started)), if due.is_some() => {
                if let Some((_, name)) = runner.timers.pop_first() {
                    runner.timer_of.remove(&name);
                    agent.tell(Event::Timer(name));
                }
            }
        }
    }
}

impl Runner {
    fn carry_out(&mut self, agent: &Arc<Agent>, effect: Effect) {
        match effect {
            Effect::Start(id, job) => {
                let (sender, orders) = flume::unbounded();
                self.orders.insert(id.number, sender);
                self.workers.spawn(queue(agent.clone(), id, job, orders));
            }
            // A worker that has ended says so itself.
            Effect::Order(id, order) => _ = self.orders.get(&id.number).and_then(|orders| orders.send(order).ok()),
            Effect::Timer(name, at) => {
                if let Some(earlier) = self.timer_of.insert(name.clone(), at) {
                    self.timers.remove(&(earlier, name.clone()));
                }
                self.timers.insert((at, name));
            }
            Effect::Note(name, entry) => agent.journal.enter(name, *entry),
            Effect::UnexpectedReport(id) => {
                tracing::error!(
                    bundle = &*id.bundle,
                    "a worker has reported out of turn and is stopped; this is a bug"
                );
            }
            Effect::WatchInputs(name, deployment) => {
                agent.sources.track(&name, inputs::value_sources(&deployment.spec.options));
            }
            Effect::WatchKinds(is_wanted) => {
                self.kinds = is_wanted.then(|| agent.kinds.share());
                if is_wanted {
                    agent.kinds.assume_change();
                }
            }
            Effect::Unwatch(name) => {
                agent.objects.untrack(&name);
                agent.sources.track(&name, Vec::new());
                agent.trackers.forget(&name);
                agent.download_caches.clear(&name);
            }
        }
    }
}

/// The work is boxed once it has a worker, so that thousands of jobs can wait in little memory.
async fn queue(agent: Arc<Agent>, id: JobId, job: Box<Job>, orders: flume::Receiver<Order>) -> u64 {
    let number = id.number;
    let (_turn, worker) = agent.pools.of(&job).enter(number).await;
    compute::movable(Box::pin(work(agent.clone(), id, job, orders, worker))).await;
    number
}

async fn work(
    agent: Arc<Agent>,
    id: JobId,
    job: Box<Job>,
    orders: flume::Receiver<Order>,
    worker: Option<OwnedSemaphorePermit>,
) {
    let (worker, teller, own) = (Mutex::new(worker), agent.clone(), id.clone());
    let report = Arc::new(move |report| {
        if matches!(report, Report::Notice(Notice::Waiting(_) | Notice::Slow)) {
            worker.lock().take();
        }
        let wants_turn = matches!(
            report,
            Report::Deploy(DeployReport::Claims(_))
                | Report::Remedy(RemedyReport::Claims(_))
                | Report::Removal(RemovalReport::Surveyed(_))
        );
        teller.tell(Event::Report(own.clone(), report));
        if wants_turn {
            tracing::debug!(bundle = &*own.bundle, "asked for its turn at its objects");
        }
    });
    let last = perform(&agent, *job, &mut Session::new(id.bundle.clone(), report.clone(), orders)).await;
    // First, so that the lifecycle does not ask again for what the job has stored.
    agent.tell_holdings();
    report(last);
}

/// Returns the job's last report.
async fn perform(agent: &Arc<Agent>, job: Job, session: &mut Session) -> Report {
    let name = &session.bundle.clone();
    let (mut redactor, subject) = (Redactor::default(), subject_of(&job));
    // A macro, since the work borrows the redactor until it has ended, and its error then needs it.
    macro_rules! run {
        ($work:expr) => {{
            // Boxed, so that a small job does not take the memory of the largest.
            let ending = AssertUnwindSafe(Box::pin($work)).catch_unwind().await;
            conclude(agent, (name, subject.as_ref()), ending.ok(), &redactor).await
        }};
    }
    match job {
        Job::Deploy { deployment, inherited, is_sync } => {
            let reconciler = BundleDeploymentReconciler { agent, deployment: &deployment, redactor: &mut redactor };
            let result = run!(reconciler.reconcile(inherited, is_sync, session));
            if matches!(result, Ok(DeployOutcome::Installed | DeployOutcome::Upgraded | DeployOutcome::Unchanged)) {
                agent.download_caches.clear(name);
            }
            DeployReport::Ended(result).into()
        }
        Job::Rebuild { version, .. } => {
            DeployReport::Ended(run!(bundle_deployment::rebuild(agent, &version, &mut redactor, session))).into()
        }
        Job::FillStore(deployment) => {
            let reconciler = BundleDeploymentReconciler { agent, deployment: &deployment, redactor: &mut redactor };
            Report::Store(StoreReport::Filled(run!(reconciler.fill_store(session)).inspect_err(|failure| {
                tracing::warn!(bundle = &**name, error = %failure.message, "cannot fetch the version for the store");
            })))
        }
        Job::WriteIndex(write) => Report::Store(StoreReport::IndexWritten(run!(store::write_index(agent, name, *write)))),
        Job::Prepare(order) => {
            let (mut demand, mut images) = (None, None);
            let mut rehearsed = run!(preparation::rehearse(agent, &order, &mut demand, &mut redactor, session));
            // One failed request says nothing about the version, and the pulls would put off the next try for hours.
            if demand.is_some() && rehearsed.as_ref().is_err_and(|failure| failure.fault != Fault::Bundle) {
                demand = None;
                rehearsed = run!(preparation::rehearse(agent, &order, &mut demand, &mut redactor, session));
            }
            if let Some(demand) = demand {
                session.notify(Notice::Rehearsed(rehearsed.clone()));
                let pulled = run!(preparation::pull(agent, &order, demand, &redactor, session));
                images = pulled.unwrap_or_else(|failure| Some(Images::Missing(failure.message)));
            }
            PrepareReport::Ended { rehearsed, images }.into()
        }
        Job::FetchAhead(content) => {
            let fetched = run!(preparation::fetch_ahead(agent, &content, session)).inspect_err(|failure| {
                tracing::warn!(bundle = &**name, error = %failure.message, "cannot fetch the next Content ahead");
            });
            PrepareReport::Ended { rehearsed: fetched, images: None }.into()
        }
        Job::Examine { release, read, due_at } => {
            ExamineReport::Ended(run!(DriftReconciler::reconcile(agent, &release, read, due_at, session))).into()
        }
        Job::Remedy { release, account, rollout } => {
            RemedyReport::Ended(run!(remediation::run(agent, (&release, &account, &rollout), session))).into()
        }
        Job::Prove => Report::Proved(run!(removal::prove(agent, name)).inspect_err(|failure| {
            tracing::warn!(bundle = &**name, error = %failure.message, "no proof that the bundle is gone, so nothing is removed");
        })),
        Job::Remove { release, accounts } => RemovalReport::Ended(run!(removal::remove(agent, &release, accounts, session))).into(),
        Job::Sweep(stray) => {
// The worker has logged its failure.
let _ = run!(removal::sweep(agent, *stray, session));
SweepReport::Ended.into()
}
        Job::EndRetention(retained) => RetentionReport::Ended(run!(removal::end_retention(agent, &retained, session))).into(),
        Job::WriteStatus { deployment, status } => Report::StatusWritten(run!(writers::write_status(agent, &deployment, &status))),
        Job::WriteMonitor(write) => Report::MonitorWritten(run!(writers::write_monitor(agent, name, write)).map(Some)),
        Job::WriteControls(write) => Report::ControlsWritten(run!(writers::write_controls(agent, name, write))),
        Job::DeleteMonitor(request) => Report::MonitorWritten(run!(writers::delete_monitor(agent, name, &request)).map(|()| None)),
    }
}

/// The release whose objects the job's errors may quote.
fn subject_of(job: &Job) -> Option<ReleaseKey> {
    match job {
        Job::Deploy { deployment, .. } | Job::Prepare(Preparation { deployment, .. }) | Job::FillStore(deployment) => {
            Some(deployment.release())
        }
        Job::Remedy { release, .. } | Job::Remove { release, .. } | Job::Rebuild { release, .. } => {
            Some(release.clone())
        }
        _ => None,
    }
}

/// The one place where a job's error becomes text. `learnt` are the inputs and objects that no record may hold yet.
///
/// `result` is absent after a panic: a bug that one bundle trips must not take the others with it.
async fn conclude<T>(
    agent: &Agent,
    (name, release): (&BundleName, Option<&ReleaseKey>),
    result: Option<Result<T, DeployError>>,
    learnt: &Redactor,
) -> Result<T, Failure> {
    let error = match result.ok_or_else(|| Failure::transient("the agent has hit a bug; see its log"))? {
        Ok(done) => return Ok(done),
        Err(error) => error,
    };
    agent.download_caches.clear_after(name, &error);
    let mut redactor = agent.trackers.redactor(name);
    redactor.extend(learnt);
    if let Some(release) =
        release.filter(|each| names::is_dns_label(&each.namespace) && names::is_release_name(&each.name))
        && let Ok(history) = Box::pin(agent.cluster.history(release)).await
    {
        redactor.extend(&Box::pin(history.secrets(redactor.inputs())).await);
    }
    Err(error.failure(&redactor))
}
