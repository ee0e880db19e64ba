//! Stand-ins for the workers. Each request may come late, fail, or take effect and lose its answer.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::task::Poll;

use super::cluster::StoredMonitor;
use super::manager::Offer;
use super::runtime::World;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::REMOVAL;
use crate::api::status::BundleStatus;
use crate::lifecycle::effect::{Job, JobId, MonitorWrite, Order};
use crate::lifecycle::event::{
    Answer, DeployReport, Event, ExamineReport, Failure, MonitorVersion, Notice, Outcome, RemedyReport, RemovalReport,
    Report, RetentionReport, StoreReport, SweepReport,
};

pub type Ending<T = Outcome> = Result<T, Failure>;

pub struct Worker {
    pub world: Rc<RefCell<World>>,
    pub job: JobId,
}

/// Lets anything else happen first, a crash included.
pub async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending })
        .await;
}

impl Worker {
    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    pub async fn run(self, job: Job) {
        let last = match job {
            Job::Deploy { deployment, .. } => DeployReport::Ended(self.deploy(&deployment, false).await).into(),
            Job::Rebuild { version, .. } => {
                DeployReport::Ended(self.deploy(&self.stored_deployment(&version), true).await).into()
            }
            Job::FillStore(deployment) => Report::Store(StoreReport::Filled(self.fill_store(&deployment).await)),
            Job::WriteIndex(write) => Report::Store(StoreReport::IndexWritten(self.write_index(*write).await)),
            Job::Examine { release, read, .. } => ExamineReport::Ended(self.examine(&release, read).await).into(),
            Job::Remedy { release, account, .. } => {
                RemedyReport::Ended(self.remediate(&release, &account).await).into()
            }
            Job::Prepare(order) => self.prepare(&order).await.into(),
            Job::FetchAhead(_) => unreachable!("the model's manager sets no such label"),
            Job::Prove => Report::Proved(self.prove(&self.job.bundle).await),
            Job::Remove { release, .. } => RemovalReport::Ended(self.remove(&release).await).into(),
            Job::WriteStatus { deployment, status } => {
                Report::StatusWritten(self.write_status(&deployment, status).await)
            }
            Job::WriteMonitor(write) => Report::MonitorWritten(self.write_monitor(write).await.map(Some)),
            Job::WriteControls(write) => Report::ControlsWritten(self.write_controls(&write).await),
            Job::DeleteMonitor(_) => Report::MonitorWritten(self.delete_monitor().await.map(|()| None)),
            Job::Sweep(stray) => {
                let _ = self.sweep(&stray).await;
                SweepReport::Ended.into()
            }
            Job::EndRetention(retained) => RetentionReport::Ended(self.end_retention(&retained).await).into(),
        };
        pause().await;
        let mut world = self.world();
        world.process.orders.remove(&self.job.number);
        world.process.changing.remove(&self.job.number);
        world.books.note_end(&self.job);
        world.tell(Event::Report(self.job.clone(), last));
    }

    pub fn report(&self, notice: Notice) {
        self.world().tell(Event::Report(self.job.clone(), Report::Notice(notice)));
    }

    pub fn take_order(&self) -> Option<Order> {
        self.world().process.orders.get_mut(&self.job.number)?.pop_front()
    }

    pub async fn ask(&self, report: impl Into<Report>) -> Order {
        pause().await;
        self.world().tell(Event::Report(self.job.clone(), report.into()));
        loop {
            if let Some(order) = self.take_order() {
                if self.world().random.u8(..20) == 0 {
                    self.world().books.note_waiting(&self.job);
                    self.report(Notice::Slow);
                }
                return order;
            }
            self.world().process.asking.insert(self.job.number);
            pause().await;
        }
    }

    pub async fn request<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Ending<T> {
        pause().await;
        let world = &mut *self.world();
        let fails = world.random.u8(..100) < world.failure_rate;
        if fails && world.random.bool() {
            return Err(Failure::transient("the request was lost"));
        }
        let answer = effect(world);
        if fails { Err(Failure::transient("the answer was lost")) } else { Ok(answer) }
    }

    pub async fn upstream<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Ending<T> {
        self.request(|world| world.is_connected.then(|| effect(world)))
            .await?
            .ok_or_else(|| Failure::transient("the link is down"))
    }

    pub async fn prove(&self, name: &str) -> Ending<Answer> {
        self.upstream(|world| {
            let offer = world.offers.get(name);
            world.books.process.proofs.insert(self.job.number, offer.map(|offer| offer.version.release.clone()));
            offer.map_or(Answer::ProvenGone, |offer| Answer::Present(Box::new(offer.deployment(name))))
        })
        .await
    }

    async fn write_status(&self, over: &BundleDeployment, status: BundleStatus) -> Ending<Option<String>> {
        let name = &self.job.bundle;
        self.upstream(|world| match world.offers.get(name).cloned() {
            Some(offer) if over.metadata.resource_version == Some(offer.resource_version.to_string()) => {
                world.offer(name, Some(Offer { status: Some(status), ..offer }));
                Some(world.counter.to_string())
            }
            _ => None,
        })
        .await
    }

    async fn write_monitor(&self, write: MonitorWrite) -> Ending<MonitorVersion> {
        let (name, conflict) = (&self.job.bundle, || Failure::transient("the DriftMonitor has changed"));
        let apply = |world: &mut World| {
            let (uid, found) = (world.next_number(), world.cluster.monitors.get(name));
            if found.zip(write.version.as_ref()).is_some_and(|(found, version)| found.version.to_string() != *version) {
                return None;
            }
            let mut monitor = found.cloned().unwrap_or(StoredMonitor {
                uid,
                version: 0,
                content: write.content.clone(),
                annotations: write.restore.clone(),
            });
            monitor.content = write.content.clone();
            world.cluster.monitors.insert(name.clone(), monitor);
            world.monitor_changed(name);
            world.cluster.monitors.get(name).cloned()
        };
        let mut written = self.request(apply).await?.ok_or_else(conflict)?;
        if write.spends_confirmation && written.annotations.get(REMOVAL).is_some_and(|choice| choice == "confirm") {
            let spend = |world: &mut World| {
                world
                    .cluster
                    .monitors
                    .get_mut(name)
                    .filter(|found| found.version == written.version)?
                    .annotations
                    .remove(REMOVAL);
                world.monitor_changed(name);
                world.cluster.monitors.get(name).cloned()
            };
            written = self.request(spend).await?.ok_or_else(conflict)?;
        }
        Ok(MonitorVersion { uid: written.uid.to_string(), version: written.version.to_string() })
    }

    async fn delete_monitor(&self) -> Ending<()> {
        self.request(|world| {
            if world.cluster.monitors.remove(&self.job.bundle).is_some() {
                world.books.orders.forget();
                world.monitor_changed(&self.job.bundle);
            }
        })
        .await
    }
}
