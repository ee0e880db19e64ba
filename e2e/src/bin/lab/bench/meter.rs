//! What an agent uses over a stretch of time.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use e2e::Site;
use e2e::cluster::Audit;
use e2e::wait::pause;

/// Longer than the five seconds for which Fleet's agent puts off its reaction to drift.
const QUIET: Duration = Duration::from_secs(7);
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

pub struct Meter<'a> {
    site: &'a Site,
    cpu: Duration,
    bytes: u64,
    downstream: Audit,
    upstream: Audit,
}

impl<'a> Meter<'a> {
    pub fn start(site: &'a Site) -> Self {
        let (downstream, upstream) = (site.audit_downstream(), site.audit_upstream());
        Self { site, cpu: site.agent.cpu_time(), bytes: site.link.bytes(), downstream, upstream }
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.site.agent.assert_running();
        self.site.agent.cpu_time().saturating_sub(self.cpu).as_secs_f64()
    }

    pub fn link_kib(&self) -> f64 {
        number(self.site.link.bytes() - self.bytes) / 1024.0
    }

    /// Less watches, leases and the check-in.
    pub fn requests_downstream(&self) -> f64 {
        number(self.downstream.work().len() as u64)
    }

    /// The same, to both clusters.
    pub fn requests(&self) -> f64 {
        self.requests_downstream() + number(self.upstream.work().len() as u64)
    }
}

pub fn memory_mib(site: &Site) -> f64 {
    number(site.agent.memory_kib()) / 1024.0
}

/// Gives the result of the work, and the most memory that was sampled during it.
pub fn with_peak_memory<T>(site: &Site, work: impl FnOnce() -> T) -> (T, f64) {
    let mut peak = memory_mib(site);
    let result = thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        let peak = &mut peak;
        scope.spawn(move || {
            while done.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                *peak = peak.max(memory_mib(site));
            }
        });
        work()
    });
    (result, peak)
}

/// Waits until the agent has finished what the last step set off, so that its cost goes to that step.
pub fn settle(site: &Site) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_mins(10) {
        let meter = Meter::start(site);
        pause(QUIET);
        site.agent.assert_running();
        if meter.requests() < 1.0 {
            return;
        }
    }
    eprintln!("The agent has not been quiet for ten minutes; measuring on.");
}

#[expect(clippy::cast_precision_loss, reason = "the counts are far below 2^53")]
pub fn number(count: u64) -> f64 {
    count as f64
}
