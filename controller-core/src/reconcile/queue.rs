//! A work queue of bundle names. Each name is worked on by one worker at a time, and a burst merges into one more pass.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::retry::backoff;

/// What a pass asks for when it ends. Any event brings the next one sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Done,
    After(Duration),
    /// After a wait that grows with each such answer in a row.
    Backoff,
}

#[derive(Default)]
struct Entry {
    waiting: bool,
    running_since: Option<Instant>,
    due: Option<Instant>,
    failures: u32,
}

#[derive(Default)]
struct Inner {
    entries: HashMap<Arc<str>, Entry>,
    ready: VecDeque<Arc<str>>,
    timers: BTreeSet<(Instant, Arc<str>)>,
}

pub struct Queue {
    pub name: &'static str,
    inner: Mutex<Inner>,
    wake: Notify,
}

impl Queue {
    pub fn new(name: &'static str) -> Self {
        Self { name, inner: Mutex::default(), wake: Notify::new() }
    }

    pub fn add(&self, key: &Arc<str>) {
        self.inner.lock().add(key);
        self.wake.notify_one();
    }

    /// A later call never postpones an earlier one, so a stream of events cannot starve the key.
    pub fn add_after(&self, key: &Arc<str>, delay: Duration) {
        self.inner.lock().add_at(key, Instant::now() + delay);
        self.wake.notify_one();
    }

    /// Makes whatever is due within `soon` due now.
    pub fn hurry(&self, soon: Duration) {
        self.inner.lock().fire(Instant::now() + soon);
        self.wake.notify_one();
    }

    /// How many keys wait for a worker, and how many are being worked on.
    pub fn load(&self) -> (usize, usize) {
        let inner = self.inner.lock();
        (inner.ready.len(), inner.entries.values().filter(|entry| entry.running_since.is_some()).count())
    }

    pub fn longest_pass(&self) -> Duration {
        self.inner
            .lock()
            .entries
            .values()
            .filter_map(|entry| entry.running_since)
            .min()
            .map(|since| since.elapsed())
            .unwrap_or_default()
    }

    /// Runs passes for ever. Dropping the future ends them.
    pub async fn run<F: Future<Output = Next> + Send + 'static>(&self, workers: usize, pass: impl Fn(Arc<str>) -> F) {
        let mut running: JoinSet<(Arc<str>, Next)> = JoinSet::new();
        loop {
            let due = {
                let mut inner = self.inner.lock();
                inner.fire(Instant::now());
                while running.len() < workers.max(1)
                    && let Some(key) = inner.start()
                {
                    // A bug that one bundle trips must not take the others with it.
                    let work = AssertUnwindSafe(Box::pin(pass(key.clone()))).catch_unwind();
                    running.spawn(work.map(|next| (key, next.unwrap_or(Next::Backoff))));
                }
                inner.timers.first().map(|(due, _)| *due)
            };
            tokio::select! {
                Some(Ok((key, next))) = running.join_next() => self.inner.lock().finish(&key, next),
                () = self.wake.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }
}

impl Inner {
    fn add(&mut self, key: &Arc<str>) {
        let entry = self.entries.entry(key.clone()).or_default();
        if !std::mem::replace(&mut entry.waiting, true) && entry.running_since.is_none() {
            self.ready.push_back(key.clone());
        }
    }

    fn add_at(&mut self, key: &Arc<str>, due: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.due.is_none_or(|earlier| due < earlier) {
            if let Some(later) = entry.due.replace(due) {
                self.timers.remove(&(later, key.clone()));
            }
            self.timers.insert((due, key.clone()));
        }
    }

    fn fire(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.entries.entry(key.clone()).or_default().due = None;
            self.add(&key);
        }
    }

    fn start(&mut self) -> Option<Arc<str>> {
        let key = self.ready.pop_front()?;
        let entry = self.entries.entry(key.clone()).or_default();
        (entry.waiting, entry.running_since) = (false, Some(Instant::now()));
        // The pass sees all that the timer was set for, and asks for a new one if it needs it.
        if let Some(due) = entry.due.take() {
            self.timers.remove(&(due, key.clone()));
        }
        Some(key)
    }

    fn finish(&mut self, key: &Arc<str>, next: Next) {
        let entry = self.entries.entry(key.clone()).or_default();
        entry.running_since = None;
        entry.failures = if next == Next::Backoff { entry.failures.saturating_add(1) } else { 0 };
        if entry.waiting {
            self.ready.push_back(key.clone());
        }
        let delay = match next {
            Next::After(delay) => delay,
            Next::Backoff => backoff(Duration::from_millis(250), entry.failures, Duration::from_secs(30)),
            Next::Done if entry.waiting || entry.due.is_some() => return,
            Next::Done => {
                self.entries.remove(key);
                return;
            }
        };
        self.add_at(key, Instant::now() + delay);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Runs `script` beside a queue whose passes take a second, and returns when each pass began.
    async fn passes(workers: usize, next: Next, script: impl AsyncFnOnce(&Queue)) -> Vec<(String, u64)> {
        let (queue, start, log) = (Queue::new("test"), Instant::now(), Mutex::new(Vec::new()));
        let pass = |key: Arc<str>| {
            log.lock().push((key.to_string(), start.elapsed().as_secs()));
            async move {
                sleep(Duration::from_secs(1)).await;
                assert!(&*key != "bug");
                next
            }
        };
        tokio::select! { () = queue.run(workers, pass) => {}, () = script(&queue) => {} }
        log.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_event_is_handled_at_once_and_a_burst_makes_one_more_pass() {
        let log = passes(5, Next::Done, async |queue| {
            for _ in 0..5 {
                queue.add(&"a".into());
                sleep(Duration::from_millis(100)).await;
            }
            sleep(Duration::from_mins(1)).await;
        });
        assert_eq!(log.await, [("a".into(), 0), ("a".into(), 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_delay_has_a_ceiling_and_workers_are_limited() {
        let log = passes(1, Next::Done, async |queue| {
            for key in ["a", "b", "a", "a"] {
                queue.add_after(&key.into(), Duration::from_secs(3));
                sleep(Duration::from_millis(500)).await;
            }
            sleep(Duration::from_mins(1)).await;
        });
        assert_eq!(log.await, [("a".into(), 3), ("b".into(), 4)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pass_that_panics_is_retried_ever_more_slowly() {
        let log = passes(1, Next::Done, async |queue| {
            queue.add(&"bug".into());
            sleep(Duration::from_mins(2)).await;
        });
        assert!((8..=12).contains(&log.await.len()));
    }
}
