//! One log line, one Kubernetes Event and perhaps a notification for each thing done.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::lifecycle::journal::Reason;
use crate::metrics::METRICS;
use crate::notify::{Notifier, Webhook};

/// Events wait this long, so that they never compete with the corrections that they tell of.
const LAG: Duration = Duration::from_secs(2);
/// Beyond this, Events are dropped; the log has them all.
const BACKLOG: usize = 1000;

pub(super) struct QueuedEvent {
    pub bundle: Arc<str>,
    pub reason: Reason,
    pub message: String,
    pub time: Timestamp,
    pub due: Instant,
}

pub struct Journal {
    sender: flume::Sender<QueuedEvent>,
    pub(super) receiver: flume::Receiver<QueuedEvent>,
    pub(super) notifier: Option<Notifier>,
}

impl Journal {
    pub fn new(webhook: Option<Webhook>) -> Self {
        let (sender, receiver) = flume::bounded(BACKLOG);
        Self { sender, receiver, notifier: webhook.map(Notifier::new) }
    }

    pub fn is_notifying(&self) -> bool {
        self.notifier.as_ref().is_some_and(Notifier::is_delivering)
    }

    /// `message` must be masked.
    pub fn note(&self, bundle: Arc<str>, reason: Reason, message: String) {
        if reason.is_warning() {
            tracing::warn!(bundle = &*bundle, detail = message, "{reason}");
        } else {
            tracing::info!(bundle = &*bundle, detail = message, "{reason}");
        }
        if reason == Reason::RolledBack {
            METRICS.rollbacks.inc();
        }
        if let Some(notifier) = &self.notifier {
            notifier.tell(&bundle, reason, &message);
        }
        let _ = self.sender.try_send(QueuedEvent {
            bundle,
            reason,
            message,
            time: Timestamp::now(),
            due: Instant::now() + LAG,
        });
    }
}
