//! Waiting for a condition, never for time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

/// Long enough for a busy machine: a wait that passes ends as soon as it can. `MOORING_PATIENCE` overrides it.
pub const PATIENCE: Duration = Duration::from_mins(2);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The payload with which a wait unwinds after [`interrupt`].
pub struct Interrupted;

/// What a probe answers: `bool`, or an `Option` that holds what was waited for.
pub trait Outcome {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Outcome for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Found = T;
    fn found(self) -> Option<T> {
        self
    }
}

/// Probes until it succeeds. On a time-out it panics, and each live bundle and site then prints its state.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, probe: impl FnMut() -> O) -> O::Found {
    let seconds = env::var("MOORING_PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    eventually_within(seconds.map_or(PATIENCE, Duration::from_secs), what, probe)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(limit: Duration, what: &str, probe: impl FnMut() -> O) -> O::Found {
    let Some(found) = within(limit, probe) else { panic!("waited {limit:?} in vain until {what}") };
    found
}

/// Like [`eventually_within`], but gives `None` on a time-out.
pub fn within<O: Outcome>(limit: Duration, mut probe: impl FnMut() -> O) -> Option<O::Found> {
    let start = Instant::now();
    loop {
        stop_if_interrupted();
        let last_try = start.elapsed() >= limit;
        let found = probe().found();
        if found.is_some() || last_try {
            return found;
        }
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(400)));
    }
}

/// Lets time pass, for a measurement or a fault that has a length.
pub fn pause(length: Duration) {
    within(length, || false);
}

/// Makes every wait unwind, so that a program that was told to stop drops all that it started.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

pub(crate) fn stop_if_interrupted() {
    if INTERRUPTED.load(Ordering::Relaxed) && !thread::panicking() {
        std::panic::resume_unwind(Box::new(Interrupted));
    }
}

/// Whether this thread is unwinding from a failure, and not from an interrupt.
pub(crate) fn is_failing() -> bool {
    thread::panicking() && !INTERRUPTED.load(Ordering::Relaxed)
}

/// As a window in UTC names it.
pub fn time_of_day(moment: SystemTime) -> String {
    let minutes = minutes_at(moment);
    format!("{:02}:{:02}", minutes / 60 % 24, minutes % 60)
}

pub fn next_minute(moment: SystemTime) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_mins(minutes_at(moment) + 1)
}

fn minutes_at(moment: SystemTime) -> u64 {
    moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / 60
}
