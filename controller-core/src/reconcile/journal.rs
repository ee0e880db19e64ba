//! One log line and one Kubernetes Event for each thing done, and the operations on the DriftMonitor.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::agent::Agent;
use crate::api::condition::format_time;
use crate::api::drift_monitor::Operation;
use crate::api::marks;
use crate::bundle::redact::shorten;
use crate::cluster::resource::Kind;
use crate::monitor::controls::Hold;
use crate::monitor::report::push_operation;
use crate::monitor::state::BundleState;

/// Events wait this long, so that they never compete with the corrections that they tell of.
const LAG: Duration = Duration::from_secs(2);
/// Beyond this, Events are dropped; the log has them all.
const BACKLOG: usize = 1000;

/// The reason of an Event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Deployed,
    DeployFailed,
    Recovered,
    DriftDetected,
    DriftCorrected,
    CorrectionFailed,
    Fight,
    Pruned,
    Held,
    Resumed,
    RemovalHeld,
    Removed,
    RemovalFailed,
}

impl Reason {
    fn is_warning(self) -> bool {
        use Reason::{CorrectionFailed, DeployFailed, DriftDetected, Fight, RemovalFailed, RemovalHeld};
        matches!(self, DeployFailed | DriftDetected | CorrectionFailed | Fight | RemovalHeld | RemovalFailed)
    }

    fn action(self) -> Option<&'static str> {
        match self {
            Self::Deployed | Self::DeployFailed => Some("deploy"),
            Self::Recovered => Some("recover"),
            Self::DriftCorrected | Self::CorrectionFailed => Some("correct"),
            Self::Pruned => Some("prune"),
            Self::Removed | Self::RemovalFailed => Some("uninstall"),
            _ => None,
        }
    }
}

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
}

impl Journal {
    pub fn new() -> Self {
        let (sender, receiver) = flume::bounded(BACKLOG);
        Self { sender, receiver }
    }

    /// `message` must be masked.
    pub fn note(&self, bundle: &str, reason: Reason, message: &str) {
        let message = shorten(message, 1000);
        if reason.is_warning() {
            tracing::warn!(bundle, detail = message, "{reason:?}");
        } else {
            tracing::info!(bundle, detail = message, "{reason:?}");
        }
        let _ = self.sender.try_send(Entry {
            bundle: bundle.into(),
            reason,
            message,
            time: Timestamp::now(),
            due: Instant::now() + LAG,
        });
    }

    /// Also keeps it among the bundle's last operations. A repeated failure is told once, and keeps one place.
    pub fn record(&self, state: &mut BundleState, reason: Reason, message: &str, revision: u32) {
        let operation = Operation {
            time: format_time(Timestamp::now()),
            action: reason.action().unwrap_or_default().into(),
            succeeded: !reason.is_warning(),
            message: shorten(message, 1000),
            revision,
            commit: if reason.action() == Some("deploy") {
                state.wish.commit.clone()
            } else {
                state.report.commit.clone()
            },
        };
        if reason == Reason::CorrectionFailed && state.wish.correct_drift.keep_fail_history {
            push_operation(&mut state.report.failed_corrections, operation.clone());
        }
        if !operation.succeeded && state.report.operations.last().is_some_and(|last| last.message == operation.message)
        {
            return tracing::debug!(bundle = state.name, "{reason:?} again");
        }
        self.note(&state.name, reason, message);
        push_operation(&mut state.report.operations, operation);
    }

    pub fn note_hold(&self, bundle: &str, before: Option<&Hold>, now: Option<&Hold>) {
        match now {
            Some(hold) if before != now => self.note(bundle, Reason::Held, &hold.describe()),
            None if before.is_some() => self.note(bundle, Reason::Resumed, "the hold on correction was lifted"),
            _ => {}
        }
    }
}

/// Each is an Event of its own: merging by reason would repeat the first message for all.
pub async fn publish(agent: Arc<Agent>) {
    let (namespace, monitors) = (&agent.settings.namespace, Kind::drift_monitors());
    let url = Kind::namespaced("v1", "Event", "events").all(namespace).by(marks::OWN_MANAGER);
    while let Ok(Entry { bundle, reason, message, time, due }) = agent.journal.receiver.recv_async().await {
        sleep_until(due).await;
        let uid = agent.bundles.get(&bundle).and_then(|bundle| Some(bundle.state().stored.as_ref()?.uid.clone()));
        let stem = bundle.chars().take(200).collect::<String>();
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", stem.trim_end_matches(['.', '-']), time.as_nanosecond())},
            "involvedObject": {"apiVersion": monitors.api_version, "kind": monitors.name, "namespace": namespace, "name": &*bundle, "uid": uid},
            "type": if reason.is_warning() { "Warning" } else { "Normal" },
            "reason": format!("{reason:?}"),
            "message": message,
            "source": {"component": marks::OWN_MANAGER},
            "firstTimestamp": format_time(time), "lastTimestamp": format_time(time), "count": 1,
        });
        if let Err(error) = agent.cluster.create(&url, &event).await {
            tracing::debug!(%error, "cannot write an Event");
        }
    }
}
