//! Tells a webhook what was done. Whoever has news only adds it to a queue, which one task works off in order.
//!
//! The journals say what has yet to be sent, so the queue is filled again from them after a restart.

mod payload;
mod post;
mod queue;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use self::payload::Payload;
use self::post::{PostError, Poster};
pub use self::queue::Notification;
use self::queue::{Pushed, Queue};
pub use self::settings::{NotifyFormat, Webhook, WebhookError};
use crate::api::journal::Entry;
use crate::lifecycle::journal::Reason;
use crate::metrics::{METRICS, gauge_value};
use crate::retry::Backoff;

const MAX_DELAY: Duration = Duration::from_secs(30);
/// About an hour's worth. A receiver that chokes on one notification must not lose all the later ones.
const MAX_BUSY_ANSWERS: u32 = 100;

pub struct Notifier {
    webhook: Webhook,
    poster: Poster,
    state: Mutex<State>,
    news: Notify,
    is_failing: AtomicBool,
    first_delay: Duration,
    max_busy_answers: u32,
}

#[derive(Default)]
struct State {
    queue: Queue,
    is_sending: bool,
}

impl State {
    /// Returns the notification that had to make room.
    fn push(&mut self, notification: Notification) -> Option<Notification> {
        let pushed = self.queue.push(notification, Instant::now());
        self.measure();
        match pushed {
            Pushed::Added => {}
            Pushed::Merged => METRICS.notification("merged"),
            Pushed::Displaced(oldest) => {
                METRICS.notification("dropped");
                return Some(*oldest);
            }
        }
        None
    }

    fn measure(&self) {
        METRICS.notifications_waiting.set(gauge_value(self.queue.count() + usize::from(self.is_sending)));
    }
}

impl Notifier {
    pub fn new(webhook: Webhook) -> Self {
        Self {
            webhook,
            poster: Poster::default(),
            state: Mutex::default(),
            news: Notify::new(),
            is_failing: false.into(),
            first_delay: Duration::from_millis(500),
            max_busy_answers: MAX_BUSY_ANSWERS,
        }
    }

    pub fn wants(&self, reason: Reason) -> bool {
        self.webhook.wants(reason)
    }

    /// Never waits. Returns the notification that had to make room.
    pub fn tell(&self, bundle: &Arc<str>, entry: Entry) -> Option<Notification> {
        let displaced = self.state.lock().push(Notification { bundle: bundle.clone(), entry });
        self.news.notify_one();
        displaced
    }

    /// Puts what an earlier process has left before all that waits. Returns what will not be sent.
    pub fn recall(&self, mut unsent: Vec<Notification>) -> Vec<Notification> {
        unsent.sort_by_key(|each| each.occurrences().since);
        let is_wanted = |each: &Notification| each.entry.reason.parse().is_ok_and(|reason| self.wants(reason));
        let (wanted, mut dropped): (Vec<_>, Vec<_>) = unsent.into_iter().partition(is_wanted);
        let mut state = self.state.lock();
        let newer = state.queue.take_all();
        dropped.extend(wanted.into_iter().chain(newer).filter_map(|each| state.push(each)));
        dropped
    }

    /// Whether a moment's wait would get anything more delivered.
    pub fn is_delivering(&self) -> bool {
        let state = self.state.lock();
        let has_work = state.is_sending || state.queue.next_due().is_some_and(|due| due <= Instant::now());
        has_work && !self.is_failing.load(Ordering::Relaxed)
    }

    /// Runs for ever. `cluster` gives this cluster's name, unless the settings do. `ended` hears of each
    /// notification that was delivered or given up on.
    pub async fn run(&self, cluster: impl Fn() -> String, ended: impl Fn(Notification)) {
        loop {
            let notice = self.next().await;
            let payload = Payload::new(&self.webhook, &notice, &self.webhook.cluster.clone().unwrap_or_else(&cluster));
            match self.deliver(&payload).await {
                Ok(()) => METRICS.notification("sent"),
                Err(error) => {
                    METRICS.notification("dropped");
                    let Notification { bundle, entry } = &notice;
                    tracing::warn!(bundle = &**bundle, reason = entry.reason, %error, "a notification was dropped");
                }
            }
            ended(notice);
        }
    }

    async fn next(&self) -> Notification {
        loop {
            let (notice, due) = {
                let mut state = self.state.lock();
                let notice = state.queue.take(Instant::now());
                state.is_sending = notice.is_some();
                state.measure();
                (notice, state.queue.next_due())
            };
            match (notice, due) {
                (Some(notice), _) => return notice,
                (None, Some(due)) => _ = timeout_at(due, self.news.notified()).await,
                (None, None) => self.news.notified().await,
            }
        }
    }

    /// A site may be offline for days, so a receiver that does not answer at all is never given up on.
    async fn deliver(&self, payload: &Payload) -> Result<(), PostError> {
        let backoff = Backoff { first: self.first_delay, ceiling: MAX_DELAY };
        let (mut failures, mut busy_answers) = (0_u32, 0);
        loop {
            let Err(error) = self.poster.post(&self.webhook.url, payload).await else {
                if self.is_failing.swap(false, Ordering::Relaxed) {
                    tracing::info!("notifications are delivered again");
                }
                return Ok(());
            };
            busy_answers += u32::from(matches!(error, PostError::Busy { .. }));
            let at_least = match error {
                PostError::Unreachable(_) => Duration::ZERO,
                PostError::Busy { retry_after, .. } if busy_answers < self.max_busy_answers => retry_after,
                PostError::Busy { .. } | PostError::Refused(_) => return Err(error),
            };
            METRICS.notification("retried");
            if self.is_failing.swap(true, Ordering::Relaxed) {
                tracing::debug!(%error, "cannot notify");
            } else {
                tracing::warn!(%error, "cannot notify, and will keep trying");
            }
            failures = failures.saturating_add(1);
            sleep(backoff.delay(failures).max(at_least)).await;
        }
    }
}
