//! Limits on how many jobs of each kind run at once, so that slow work of one kind never delays another.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::settings::Settings;
use crate::lifecycle::effect::{Job, Preparation};

pub struct Pool {
    pub name: &'static str,
    workers: Arc<Semaphore>,
    /// Jobs that have been started and have not ended, with a worker or not.
    jobs: AtomicUsize,
    /// When each running job got its worker.
    running: Mutex<HashMap<u64, Instant>>,
}

pub struct Pools {
    deploy: Pool,
    drift: Pool,
    removal: Pool,
    status: Pool,
    monitor: Pool,
    index: Pool,
}

/// A job's place in its pool.
pub struct Turn<'a> {
    pool: &'a Pool,
    job: u64,
}

impl Pools {
    pub fn new(settings: &Settings) -> Self {
        let pool = |name, workers: usize| Pool {
            name,
            workers: Arc::new(Semaphore::new(workers.clamp(1, Semaphore::MAX_PERMITS))),
            jobs: 0.into(),
            running: Mutex::default(),
        };
        Self {
            deploy: pool("deploy", settings.deploy_workers),
            drift: pool("drift", settings.drift_workers),
            removal: pool("removal", settings.deploy_workers),
            status: pool("status", 8),
            monitor: pool("monitor", 2),
            index: pool("index", 2),
        }
    }

    pub fn all(&self) -> [&Pool; 6] {
        [&self.deploy, &self.drift, &self.removal, &self.status, &self.monitor, &self.index]
    }

    /// A job that starts with a release's lock must not share its pool with those that wait for one.
    pub fn of(&self, job: &Job) -> &Pool {
        match job {
            Job::Deploy { .. } | Job::Rebuild { .. } | Job::Prepare(Preparation { is_urgent: true, .. }) => {
                &self.deploy
            }
            Job::Examine { .. } => &self.drift,
            Job::Remedy { .. }
            | Job::Prepare(_)
            | Job::FetchAhead(_)
            | Job::FillStore(_)
            | Job::Prove
            | Job::Remove { .. }
            | Job::Sweep(_)
            | Job::EndRetention(_) => &self.removal,
            Job::WriteIndex(_) => &self.index,
            Job::WriteStatus { .. } => &self.status,
            Job::WriteMonitor(_) | Job::WriteControls(_) | Job::DeleteMonitor(_) => &self.monitor,
        }
    }
}

impl Pool {
    /// A job that only waits may give its worker back early.
    pub async fn enter(&self, job: u64) -> (Turn<'_>, Option<OwnedSemaphorePermit>) {
        self.jobs.fetch_add(1, Ordering::Relaxed);
        let turn = Turn { pool: self, job };
        let worker = self.workers.clone().acquire_owned().await.ok();
        self.running.lock().insert(job, Instant::now());
        (turn, worker)
    }

    /// How many jobs wait for a worker, and how many run.
    pub fn load(&self) -> (usize, usize) {
        let running = self.running.lock().len();
        (self.jobs.load(Ordering::Relaxed).saturating_sub(running), running)
    }

    pub fn longest_job(&self) -> Duration {
        self.running.lock().values().min().map(Instant::elapsed).unwrap_or_default()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.pool.running.lock().remove(&self.job);
        self.pool.jobs.fetch_sub(1, Ordering::Relaxed);
    }
}
