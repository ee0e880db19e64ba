//! Stores the journal's entries and sends them on, as Kubernetes Events and as notifications.

use super::agent::Agent;
use super::journal::QueuedEvent;
use super::link::Contact;
use crate::api::condition::format_time;
use crate::api::journal::{self, BundleJournal};
use crate::api::marks;
use crate::cluster::journals::DamagedJournal;
use crate::cluster::resource::Kind;
use crate::notify::Notification;
use crate::retry::Backoff;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, sleep_until, timeout};

const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// Stores the journals' entries, and tells the webhook of them. Runs for ever.
pub async fn keep_journals(agent: Arc<Agent>) {
    let journal = &agent.journal;
    let Some(notifier) = &journal.notifier else { return journal.writer.run(&agent.cluster).await };
    // Before this process stores anything, or its own entries would be told twice.
    let unsent = recall_unsent(&agent).await;
    notifier.recall(unsent).into_iter().for_each(|dropped| journal.mark_sent(dropped));
    let cluster = || agent.link.cluster_name().unwrap_or_else(|| agent.settings.namespace.clone());
    let notify = async {
        // The cluster's name comes with the credential, which is read before the first contact.
        let _ = timeout(FIRST_CONTACT, agent.link.contacts().wait_for(|contact| *contact != Contact::Pending)).await;
        notifier.run(cluster, |ended| journal.mark_sent(ended)).await;
    };
    tokio::join!(journal.writer.run(&agent.cluster), notify);
}

/// What an earlier process has not delivered.
async fn recall_unsent(agent: &Agent) -> Vec<Notification> {
    let selector = format!("{},{}", journal::SELECTOR, journal::UNSENT);
    let mut failures = 0_u32;
    loop {
        let mut unsent = Vec::new();
        let visit = |found: Result<BundleJournal, DamagedJournal>| match found {
            Ok(journal) => {
                let bundle = Arc::<str>::from(&*journal.bundle);
                unsent
                    .extend(journal.unsent().map(|each| Notification { bundle: bundle.clone(), entry: each.clone() }));
            }
            Err(error) => tracing::warn!("{error}"),
        };
        let Err(error) = agent.cluster.visit_journals(&selector, visit).await else { return unsent };
        failures = failures.saturating_add(1);
        tracing::warn!(%error, "cannot read the notifications that wait");
        sleep(Backoff::REQUEST.delay(failures)).await;
    }
}

/// Each is an Event of its own: merging by reason would repeat the first message for all.
pub async fn publish(agent: Arc<Agent>) {
    let (namespace, monitors) = (&agent.settings.namespace, Kind::drift_monitors());
    let url = Kind::namespaced("v1", "Event", "events").all(namespace).by(marks::OWN_MANAGER);
    let mut serial = 0;
    while let Ok(QueuedEvent { bundle, reason, message, time, due }) = agent.journal.receiver.recv_async().await {
        sleep_until(due).await;
        let uid = agent.view(|all| all.monitor_uid(&bundle).map(String::from));
        let stem = bundle.chars().take(200).collect::<String>();
        // The entries of one step have the same time.
        serial = time.as_nanosecond().max(serial + 1);
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{serial:x}", stem.trim_end_matches(['.', '-']))},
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
