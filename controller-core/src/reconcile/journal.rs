//! Each thing done is an entry in its bundle's journal, a log line, a Kubernetes Event and perhaps a notification.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::journal_writer::JournalWriter;
use crate::api::journal::{JournalEdit, Tally};
use crate::lifecycle::journal::{JournalEntry, Reason};
use crate::metrics::METRICS;
use crate::notify::{Notification, Notifier, Webhook};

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
    pub(super) writer: JournalWriter,
}

impl Journal {
    pub fn new(webhook: Option<Webhook>) -> Self {
        let (sender, receiver) = flume::bounded(BACKLOG);
        Self { sender, receiver, notifier: webhook.map(Notifier::new), writer: JournalWriter::new() }
    }

    /// Whether a moment's wait would get anything more delivered or stored.
    pub fn is_busy(&self) -> bool {
        self.notifier.as_ref().is_some_and(Notifier::is_delivering) || self.writer.is_writing()
    }

    /// `message` must be masked.
    pub fn note(&self, bundle: Arc<str>, reason: Reason, message: String) {
        self.enter(bundle, JournalEntry::new(reason, message, Timestamp::now()));
    }

    pub fn enter(&self, bundle: Arc<str>, entry: JournalEntry) {
        let mut stored = entry.to_stored();
        let JournalEntry { time, reason, message, .. } = entry;
        if reason.is_warning() {
            tracing::warn!(bundle = &*bundle, detail = message, "{reason}");
        } else {
            tracing::info!(bundle = &*bundle, detail = message, "{reason}");
        }
        if reason == Reason::RolledBack {
            METRICS.rollbacks.inc();
        }
        let notifier = self.notifier.as_ref().filter(|notifier| notifier.wants(reason));
        stored.unsent = notifier.map(|_| Tally { count: 1, since: time });
        // First, so that the entry is there when it is marked as sent.
        self.writer.push(&bundle, JournalEdit::Add(stored.clone()));
        if let Some(dropped) = notifier.and_then(|notifier| notifier.tell(&bundle, stored)) {
            self.mark_sent(dropped);
        }
        let _ = self.sender.try_send(QueuedEvent { bundle, reason, message, time, due: Instant::now() + LAG });
    }

    pub(super) fn mark_sent(&self, Notification { bundle, entry }: Notification) {
        self.writer.push(&bundle, JournalEdit::Sent(entry));
    }
}
