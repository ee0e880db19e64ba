//! One log line, one Kubernetes Event and perhaps a notification for each thing done.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::agent::Agent;
use crate::api::condition::format_time;
use crate::api::marks;
use crate::cluster::resource::Kind;
use crate::lifecycle::journal::Reason;
use crate::metrics::METRICS;
use crate::notify::{Notifier, Webhook};

/// Events wait this long, so that they never compete with the corrections that they tell of.
const LAG: Duration = Duration::from_secs(2);
/// Beyond this, Events are dropped; the log has them all.
const BACKLOG: usize = 1000;

struct Entry {
    bundle: Arc<str>,
    reason: Reason,
    message: String,
    time: Timestamp,
    due: Instant,
}

pub struct Journal {
    sender: flume::Sender<Entry>,
    receiver: flume::Receiver<Entry>,
    notifier: Option<Notifier>,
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
        let _ =
            self.sender.try_send(Entry { bundle, reason, message, time: Timestamp::now(), due: Instant::now() + LAG });
    }
}

/// Runs for ever.
pub async fn notify(agent: Arc<Agent>) {
    let Some(notifier) = &agent.journal.notifier else { return std::future::pending().await };
    notifier.run(|| agent.link.cluster_name().unwrap_or_else(|| agent.settings.namespace.clone())).await;
}

/// Each is an Event of its own: merging by reason would repeat the first message for all.
pub async fn publish(agent: Arc<Agent>) {
    let (namespace, monitors) = (&agent.settings.namespace, Kind::drift_monitors());
    let url = Kind::namespaced("v1", "Event", "events").all(namespace).by(marks::OWN_MANAGER);
    while let Ok(Entry { bundle, reason, message, time, due }) = agent.journal.receiver.recv_async().await {
        sleep_until(due).await;
        let uid = agent.view(|all| all.monitor_uid(&bundle).map(String::from));
        let stem = bundle.chars().take(200).collect::<String>();
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", stem.trim_end_matches(['.', '-']), time.as_nanosecond())},
            "involvedObject": {"apiVersion": monitors.api_version, "kind": monitors.name, "namespace": namespace, "name": &*bundle, "uid": uid},
            "type": if reason.is_warning() { "Warning" } else { "Normal" },
            "reason": reason.to_string(),
            "message": message,
            "source": {"component": marks::OWN_MANAGER},
            "firstTimestamp": format_time(time), "lastTimestamp": format_time(time), "count": 1,
        });
        if let Err(error) = agent.cluster.create(&url, &event).await {
            tracing::debug!(%error, "cannot write an Event");
        }
    }
}
