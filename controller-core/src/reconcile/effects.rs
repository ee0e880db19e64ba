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
use super::bundle_deployment::BundleDeploymentReconciler;
use super::drift::DriftReconciler;
use super::{remediation, removal, writers};
use crate::bundle::redact::Redactor;
use crate::cluster::watch::Task;
use crate::compute;
use crate::deployer::error::DeployError;
use crate::deployer::inputs;
use crate::deployer::session::Session;
use crate::lifecycle::Name;
use crate::lifecycle::effect::{Effect, Job, JobId, Order};
use crate::lifecycle::event::{Event, Failure, Outcome, Report};
use crate::lifecycle::time::Moment;

#[derive(Default)]
struct Runner {
    workers: JoinSet<u64>,
    orders: HashMap<u64, flume::Sender<Order>>,
    timers: BTreeSet<(Moment, Name)>,
    timer_of: HashMap<Name, Moment>,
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
            Effect::Note(name, reason, message) => agent.journal.note(name, reason, message),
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
                agent.shelves.clear(&name);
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
        if matches!(report, Report::Waiting(_) | Report::Slow) {
            worker.lock().take();
        }
        let wants_turn = matches!(report, Report::Claims(_) | Report::Surveyed(_));
        teller.tell(Event::Report(own.clone(), report));
        if wants_turn {
            tracing::debug!(bundle = &*own.bundle, "asked for its turn at its objects");
        }
    });
    let mut session = Session::new(id.bundle.clone(), report, orders);
    // A bug that one bundle trips must not take the others with it.
    let result = AssertUnwindSafe(perform(&agent, *job, &mut session)).catch_unwind().await;
    (session.report)(Report::Ended(
        result.unwrap_or_else(|_| Err(Failure::transient("the agent has hit a bug; see its log"))),
    ));
}

/// Each is boxed, so that a small job does not take the memory of the largest.
async fn perform(agent: &Arc<Agent>, job: Job, session: &mut Session) -> Result<Outcome, Failure> {
    let name = session.bundle.clone();
    let mut redactor = agent.trackers.redactor(&name);
    let result: Result<Outcome, DeployError> = match job {
        Job::Deploy { deployment, inherited } => {
            let reconciler = BundleDeploymentReconciler { agent, deployment: &deployment, redactor: &mut redactor };
            Box::pin(reconciler.reconcile(inherited, session)).await
        }
        Job::Rehearse(deployment) => {
            Box::pin(
                BundleDeploymentReconciler { agent, deployment: &deployment, redactor: &mut redactor }
                    .rehearse(session),
            )
            .await
        }
        Job::Examine { release, read } => Box::pin(DriftReconciler::reconcile(agent, &release, read, session)).await,
        Job::Remediate { release, account, rollout } => {
            Box::pin(remediation::run(agent, (&release, &account, &rollout), session, &mut redactor)).await
        }
        Job::Prove => Box::pin(removal::prove(agent, &name)).await.map(Outcome::Answered).inspect_err(|error| {
            tracing::warn!(bundle = &*name, error = %error.masked(&Redactor::default()), "no proof that the bundle is gone, so nothing is removed");
        }),
        Job::Remove { release, accounts } => Box::pin(removal::remove(agent, &release, accounts, session)).await,
        Job::Sweep(stray) => Box::pin(removal::sweep(agent, *stray, session)).await,
        Job::EndRetention(retained) => Box::pin(removal::end_retention(agent, &retained, session)).await,
        Job::WriteStatus { deployment, status } => Box::pin(writers::write_status(agent, &deployment, &status)).await,
        Job::WriteMonitor(write) => Box::pin(writers::write_monitor(agent, &name, write)).await,
        Job::DeleteMonitor(request) => Box::pin(writers::delete_monitor(agent, &name, &request)).await,
    };
    match &result {
        Ok(Outcome::Deployed(_)) => agent.shelves.clear(&name),
        Ok(_) => {}
        Err(error) => agent.shelves.clear_after(&name, error),
    }
    result.map_err(|error| error.failure(&redactor))
}
