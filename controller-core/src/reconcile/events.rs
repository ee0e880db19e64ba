//! Sends the journal's entries on, as Kubernetes Events and as notifications.

use super::agent::Agent;
use super::journal::QueuedEvent;
use crate::api::condition::format_time;
use crate::api::marks;
use crate::cluster::resource::Kind;
use serde_json::json;
use std::sync::Arc;
use tokio::time::sleep_until;

/// Runs for ever.
pub async fn notify(agent: Arc<Agent>) {
    let Some(notifier) = &agent.journal.notifier else { return std::future::pending().await };
    notifier.run(|| agent.link.cluster_name().unwrap_or_else(|| agent.settings.namespace.clone())).await;
}

/// Each is an Event of its own: merging by reason would repeat the first message for all.
pub async fn publish(agent: Arc<Agent>) {
    let (namespace, monitors) = (&agent.settings.namespace, Kind::drift_monitors());
    let url = Kind::namespaced("v1", "Event", "events").all(namespace).by(marks::OWN_MANAGER);
    while let Ok(QueuedEvent { bundle, reason, message, time, due }) = agent.journal.receiver.recv_async().await {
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
