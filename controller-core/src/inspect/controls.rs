//! An operator's holds, and choices about held removals.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::agents::{Inspector, Monitor};
use super::error::{Cause, InspectError};
use super::wait::POLL;
use crate::api::condition::{SYNCED, format_time};
use crate::api::drift_monitor::{HOLD_REASON, HOLD_UNTIL, HeldRemoval, REMOVAL};
use crate::lifecycle::controls::Hold;

/// Apart from the agent's own, whose writes would otherwise take the annotations away.
const FIELD_MANAGER: &str = "mooring-cli";
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HoldReport {
    pub bundle: String,
    /// When the hold ends, or would have ended. Absent if there was none.
    pub until: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Removals {
    pub items: Vec<Removal>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Removal {
    pub bundle: String,
    #[serde(flatten)]
    pub held: HeldRemoval,
}

impl Inspector {
    /// Stops correction for a while. It returns once the agent has seen that, so an edit made afterwards stays.
    pub async fn hold(&self, bundle: &str, length: Duration, reason: &str) -> Result<HoldReport, InspectError> {
        let until = Timestamp::now().checked_add(length).ok().filter(|_| length >= Duration::from_secs(1));
        let until = until.ok_or_else(|| Cause::Input("a hold lasts at least 1s; `mooring resume` ends one".into()))?;
        let monitor = self.monitor(bundle).await?;
        let reason = Some(reason).filter(|reason| !reason.is_empty());
        self.annotate(&monitor, json!({HOLD_UNTIL: format_time(until), HOLD_REASON: reason})).await?;

        let mut warnings = Vec::from_iter(self.agent_state(monitor.agent_namespace()).await?.absence());
        let said = Hold { until, reason: String::new() }.describe();
        let acknowledged = async {
            let has_said = |now: Monitor| now.condition(SYNCED).message.contains(&said);
            while !self.monitor_in(monitor.agent_namespace(), bundle).await.ok().flatten().is_some_and(has_said) {
                tokio::time::sleep(POLL).await;
            }
        };
        if warnings.is_empty() && tokio::time::timeout(ACKNOWLEDGEMENT.min(length), acknowledged).await.is_err() {
            warnings.push("the agent has not acknowledged the hold yet".into());
        }
        if !monitor.spec.correct_drift.enabled && !monitor.spec.agent_bundle {
            warnings.push("correction is off for this bundle anyway".into());
        }
        Ok(HoldReport { bundle: bundle.into(), until: Some(format_time(until)), warnings })
    }

    /// Ends a hold, if there is one.
    pub async fn resume(&self, bundle: &str) -> Result<HoldReport, InspectError> {
        let monitor = self.monitor(bundle).await?;
        self.annotate(&monitor, json!({HOLD_UNTIL: null, HOLD_REASON: null})).await?;
        let until = monitor.controls.hold_at(Timestamp::now()).map(|hold| format_time(hold.until));
        let warnings = Vec::from_iter(self.agent_state(monitor.agent_namespace()).await?.absence());
        Ok(HoldReport { bundle: bundle.into(), until, warnings })
    }

    /// The uninstalls that are being held.
    pub async fn removals(&self) -> Result<Removals, InspectError> {
        let namespace = self.agent().await?;
        self.removals_of(&namespace, &self.monitors(&namespace).await?).await
    }

    /// Lets the bundle's held removals go ahead, and returns them.
    pub async fn confirm_removal(&self, bundle: &str) -> Result<Removals, InspectError> {
        self.choose_removal(bundle, "confirm").await
    }

    /// Keeps the bundle's held releases until their removal is confirmed, and returns them.
    pub async fn cancel_removal(&self, bundle: &str) -> Result<Removals, InspectError> {
        self.choose_removal(bundle, "cancel").await
    }

    async fn choose_removal(&self, bundle: &str, choice: &str) -> Result<Removals, InspectError> {
        let monitor = self.monitor(bundle).await?;
        // A choice made in advance would lie in wait for a removal that nobody has seen.
        if monitor.report.held_removals.is_empty() {
            return Err(Cause::Input(format!("{bundle} has no held removal; `mooring removals` lists them")).into());
        }
        self.annotate(&monitor, json!({REMOVAL: choice})).await?;
        self.removals_of(monitor.agent_namespace(), std::slice::from_ref(&monitor)).await
    }

    async fn removals_of(&self, namespace: &str, monitors: &[Monitor]) -> Result<Removals, InspectError> {
        let mut removals = Removals::default();
        for monitor in monitors {
            let held = monitor.report.held_removals.iter().cloned();
            removals.items.extend(held.map(|held| Removal { bundle: monitor.name().into(), held }));
        }
        let agent = self.agent_state(namespace).await?;
        let offline =
            (agent.connected == Some(false)).then(|| "nothing is removed until the manager answers again".into());
        removals.warnings.extend(agent.absence().or(offline));
        Ok(removals)
    }

    pub(super) async fn annotate(&self, monitor: &Monitor, annotations: Value) -> Result<(), Cause> {
        let patch = Value::from_iter([("metadata", Value::from_iter([("annotations", annotations)]))]);
        let written = self.client.patch_quietly(monitor.url().by(FIELD_MANAGER), &patch).await;
        written.map(drop).map_err(Cause::during(format!("annotate the DriftMonitor {}", monitor.name())))
    }
}
