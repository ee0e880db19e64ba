//! What an agent uses over a stretch of time.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use e2e::Site;
use e2e::cluster::Audit;
use e2e::host::tree;
use e2e::wait::pause;

/// Longer than the five seconds for which Fleet's agent puts off its reaction to drift.
const QUIET: Duration = Duration::from_secs(7);
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

/// What is measured: the trees of some processes, which use the account of a site's agent.
#[derive(Clone)]
pub struct Subject<'a> {
    pub site: &'a Site,
    pub processes: Vec<u32>,
}

pub struct Meter<'a> {
    subject: Subject<'a>,
    cpu: Duration,
    bytes: u64,
    downstream: Audit,
    upstream: Audit,
}

impl<'a> Subject<'a> {
    /// Until it is restarted.
    pub fn agent_of(site: &'a Site) -> Self {
        Self { site, processes: vec![site.agent.id()] }
    }

    #[track_caller]
    pub fn assert_running(&self) {
        assert!(self.processes.iter().all(|id| tree::is_alive(*id)), "what is measured has ended");
    }

    pub fn meter(&self) -> Meter<'a> {
        let (downstream, upstream) = (self.site.audit_downstream(), self.site.audit_upstream());
        Meter { subject: self.clone(), cpu: self.cpu_time(), bytes: self.site.link.bytes(), downstream, upstream }
    }

    fn cpu_time(&self) -> Duration {
        self.processes.iter().copied().map(tree::cpu_time).sum()
    }

    pub fn memory_mib(&self) -> f64 {
        number(self.processes.iter().copied().map(tree::memory_kib).sum()) / 1024.0
    }

    /// Gives the result of the work, and the most memory that was sampled during it.
    pub fn with_peak_memory<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        let mut peak = self.memory_mib();
        let result = thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            let peak = &mut peak;
            scope.spawn(move || {
                while done.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                    *peak = peak.max(self.memory_mib());
                }
            });
            work()
        });
        (result, peak)
    }

    /// Waits until it has finished what the last step set off, so that its cost goes to that step.
    pub fn settle(&self) {
        let start = Instant::now();
        while start.elapsed() < Duration::from_mins(10) {
            let meter = self.meter();
            pause(QUIET);
            self.assert_running();
            if meter.requests() < 1.0 {
                return;
            }
        }
        eprintln!("It has not been quiet for ten minutes; measuring on.");
    }
}

impl Meter<'_> {
    pub fn cpu_seconds(&self) -> f64 {
        self.subject.assert_running();
        self.subject.cpu_time().saturating_sub(self.cpu).as_secs_f64()
    }

    pub fn link_kib(&self) -> f64 {
        number(self.subject.site.link.bytes() - self.bytes) / 1024.0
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

#[expect(clippy::cast_precision_loss, reason = "the counts are far below 2^53")]
pub fn number(count: u64) -> f64 {
    count as f64
}
