//! Keeps the programs from taking the memory and the processors of the rest, by measuring each while it lives.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::process::Pid;
use tokio::process::Command;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::ProgramError;
use super::memory_limits::{LIMITS, bytes_in};
use super::memory_shares::{self, MemoryShares, ProgramStage, Shortage};

/// A program fills some tens of MiB in this time.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// A program that has used next to no processor for this long is waiting.
const IDLE_AFTER: Duration = Duration::from_millis(500);
/// A template may loop, and a webhook may hang.
const SETTLED_AFTER: Duration = Duration::from_secs(10);
/// Of CPU time, in the hundredths of a second in which Linux reports it.
const YIELDS_AFTER: u64 = 1000;
const NICENESS: i32 = 10;

static SHARES: LazyLock<Mutex<MemoryShares>> = LazyLock::new(|| Mutex::new(MemoryShares::new(*LIMITS)));
static LEFT: Notify = Notify::const_new();

fn shares() -> MutexGuard<'static, MemoryShares> {
    let agent = LIMITS.container.map_or(0, |_| size_of("self"));
    let mut shares = SHARES.lock();
    shares.agent = agent;
    shares
}

/// How many programs can compute at once.
pub fn places() -> usize {
    memory_shares::places(&LIMITS)
}

/// Whether one more job could only wait for memory, and take some itself meanwhile.
pub fn is_full() -> bool {
    SHARES.lock().is_full()
}

/// Ends when another program has been waiting for memory, after a moment's grace.
pub(super) async fn until_wanted() {
    loop {
        sleep(IDLE_AFTER).await;
        if SHARES.lock().is_wanted() {
            return;
        }
    }
}

/// One program's part of the memory, until it is dropped.
pub(super) struct Guard {
    id: u64,
    /// The size that the program should try to stay below.
    target: u64,
    child: Option<u32>,
    watch: Option<JoinHandle<Shortage>>,
}

impl Guard {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), target: 0, child: None, watch: None }
    }

    /// Waits for room. The caller must hold no other guard, or it could wait for itself.
    pub async fn admit(stage: ProgramStage, outgrown: Option<u64>) -> Self {
        let mut guard = Self::new();
        loop {
            let left = LEFT.notified();
            let admitted = shares().admit(guard.id, stage, outgrown);
            if let Some(target) = admitted {
                guard.target = target;
                return guard;
            }
            // Room also comes of programs that settle.
            let _ = timeout(IDLE_AFTER / 5, left).await;
        }
    }

    /// For a program that runs while its job's Helm is paused, and so within that one's share.
    pub fn beside_helm() -> Self {
        let mut guard = Self::new();
        guard.target = shares().enter(guard.id, ProgramStage::Rendering, 0);
        guard
    }

    /// So that Go collects its garbage before that counts against the limit.
    pub fn advise(&self, command: &mut Command) {
        command.env("GOMEMLIMIT", (self.target / 4 * 3).to_string());
    }

    /// `child` leads a process group.
    pub fn watch(&mut self, child: Option<u32>, stage: ProgramStage) {
        self.child = child;
        self.advance(stage);
    }

    pub fn advance(&mut self, stage: ProgramStage) {
        self.watch.take().inspect(JoinHandle::abort);
        SHARES.lock().advance(self.id, stage);
        self.watch = self.child.map(|child| tokio::spawn(watch(self.id, child, stage)));
    }

    /// Ends when the program must.
    pub async fn shortage(&mut self) -> Shortage {
        let ended = if let Some(watch) = &mut self.watch { watch.await.ok() } else { None };
        self.watch = None;
        if let Some(shortage) = ended { shortage } else { std::future::pending().await }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.watch.take().inspect(JoinHandle::abort);
        SHARES.lock().leave(self.id);
        LEFT.notify_waiters();
    }
}

/// A render that computes long also gets a lower priority.
async fn watch(id: u64, child: u32, stage: ProgramStage) -> Shortage {
    let (process, began) = (child.to_string(), Instant::now());
    let (mut has_yielded, mut is_idle) = (stage != ProgramStage::Rendering, false);
    let (mut window, mut spent_before) = (began, cpu_time(&read(&process, "stat")));
    loop {
        sleep(if is_idle { IDLE_AFTER / 2 } else { LOOK_EVERY }).await;
        let spent = cpu_time(&read(&process, "stat"));
        let has_computed = spent > spent_before + 1;
        if has_computed || window.elapsed() >= IDLE_AFTER {
            (window, spent_before, is_idle) = (Instant::now(), spent, !has_computed);
        }
        // While Helm is paused, the agent works within its share.
        let is_settled = (is_idle && stage == ProgramStage::Writing) || began.elapsed() > SETTLED_AFTER;
        let size = size_of(&process);
        if let Some(shortage) = shares().measure(id, size, is_settled) {
            return shortage;
        }
        if !has_yielded && spent > YIELDS_AFTER {
            has_yielded = true;
            // It fails if the agent itself is nicer already.
            let _ = rustix::process::setpriority_pgrp(Pid::from_raw(child.cast_signed()), NICENESS);
        }
    }
}

fn read(process: &str, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

/// What the kernel cannot take back from it.
fn size_of(process: &str) -> u64 {
    bytes_in(&read(process, "status"), "RssAnon:").unwrap_or(0)
}

/// User plus system time, from a process's `stat`.
fn cpu_time(stat: &str) -> u64 {
    let fields = stat.rsplit_once(')').map_or("", |(_, after_name)| after_name).split_whitespace();
    fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// Always the same words, so that the failure is seen to repeat.
pub(super) fn out_of_memory() -> String {
    format!("it needs more memory than the limit of {} MiB", LIMITS.each >> 20)
}

/// Only a program's own size can be its bundle's fault.
pub(super) fn error(program: &'static str, shortage: Shortage) -> ProgramError {
    if shortage == Shortage::TooLarge {
        let prefix = if program == "helm" { String::new() } else { format!("{program}: ") };
        return ProgramError::failed(prefix + &out_of_memory());
    }
    let why = "the agent has no memory left for it; if this lasts, raise the limit of the agent's container";
    ProgramError::Stopped { program, why: why.to_owned().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_time_is_found_whatever_the_program_is_called() {
        assert_eq!(cpu_time("7 (a) b) R 1 7 7 0 -1 4194304 90 0 0 0 300 20 5 5 20 0"), 320);
    }
}
