//! An operator's holds, and how a request reaches the agent.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::agents::{Inspector, Monitor};
use super::caller::{FIELD_MANAGER, caller, end_after};
use super::error::{Cause, InspectError};
use super::wait::POLL;
use controller_core::api::caller::{Caller, Control};
use controller_core::api::condition::{ROLLOUT, RolloutReason, SYNCED, format_time};
use controller_core::api::drift_monitor::{HOLD_REASON, HOLD_UNTIL, RESUMED_AT, RollbackRequest};
use controller_core::api::object::Object;
use controller_core::lifecycle::controls::Hold;

pub(super) const ACKNOWLEDGEMENT: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldReport {
    pub bundle: String,
    /// When the hold ends, or would have ended. Absent if there was none.
    pub until: Option<String>,
    /// What else `resume` has ended: `suspension`, `rollback`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<&'static str>,
    pub warnings: Vec<String>,
}

impl Inspector {
    /// Stops correction for a while. It returns once the agent has seen that, so an edit made afterwards stays.
    pub async fn hold(&self, bundle: &str, length: Duration, reason: &str) -> Result<HoldReport, InspectError> {
        let until = end_after(Timestamp::now(), length)?;
        let monitor = self.monitor(bundle).await?;
        let reason = Some(reason).filter(|reason| !reason.is_empty());
        self.annotate(&monitor, json!({HOLD_UNTIL: format_time(until), HOLD_REASON: reason})).await?;

        let said = Hold { until, reason: String::new() }.describe();
        let has_said = |now: &Monitor| now.condition(SYNCED).message.contains(&said).then_some(());
        let (_, mut warnings) = self.await_agent(&monitor, ACKNOWLEDGEMENT.min(length), has_said).await?;
        if !monitor.spec.correct_drift.enabled && !monitor.spec.agent_bundle {
            warnings.push("correction is off for this bundle anyway".into());
        }
        Ok(HoldReport { bundle: bundle.into(), until: Some(format_time(until)), ended: Vec::new(), warnings })
    }

    /// Ends a hold, a suspension and a rollback by hand, whichever there are.
    pub async fn resume(&self, bundle: &str) -> Result<HoldReport, InspectError> {
        let monitor = self.monitor(bundle).await?;
        // Only those that are there, or the journal would tell of the end of something that never was.
        let is_set = |keys: &&[&str]| keys.iter().any(|key| !monitor.object.annotation(key).is_empty());
        let set = Control::RESTRAINTS.map(Control::annotations).into_iter().filter(is_set).flatten();
        let mut lifted: Value = set.map(|key| (*key, Value::Null)).collect();
        let caller = caller(&self.client).await;
        lifted[RESUMED_AT] = json!(caller.time);
        self.annotate_as(&caller, &monitor, &lifted).await?;
        let suspension = monitor.controls.suspension_at(Timestamp::now()).map(|_| "suspension");
        let is_held_off =
            |request: &RollbackRequest| request.from == 0 && request.deployment_id == monitor.spec.deployment_id;
        let is_undone = monitor.condition(ROLLOUT).reason.parse() == Ok(RolloutReason::RolledBack);
        let is_rolled_back =
            monitor.controls.rollback.as_ref().is_some_and(|request| is_undone || is_held_off(request));
        let ended = suspension.into_iter().chain(is_rolled_back.then_some("rollback")).collect();
        let until = monitor.controls.hold_at(Timestamp::now()).map(|hold| format_time(hold.until));
        let warnings = Vec::from_iter(self.agent_state(monitor.agent_namespace()).await?.absence());
        Ok(HoldReport { bundle: bundle.into(), until, ended, warnings })
    }

    /// Until `answer` finds something in the DriftMonitor. A warning says why it has not.
    pub(super) async fn await_agent<T>(
        &self,
        monitor: &Monitor,
        patience: Duration,
        answer: impl Fn(&Monitor) -> Option<T>,
    ) -> Result<(Option<T>, Vec<String>), Cause> {
        let namespace = monitor.agent_namespace();
        if let Some(absence) = self.agent_state(namespace).await?.absence() {
            return Ok((None, vec![absence]));
        }
        let answered = async {
            loop {
                match self.monitor_in(namespace, monitor.name()).await.ok().flatten().as_ref().and_then(&answer) {
                    Some(answer) => break answer,
                    None => tokio::time::sleep(POLL).await,
                }
            }
        };
        Ok(match tokio::time::timeout(patience, answered).await {
            Ok(answer) => (Some(answer), Vec::new()),
            Err(_) => (None, vec!["the agent has not acknowledged the request yet".into()]),
        })
    }

    /// Writes the annotations of whole controls, in the caller's name.
    pub(super) async fn annotate(&self, monitor: &Monitor, annotations: Value) -> Result<(), Cause> {
        self.annotate_as(&caller(&self.client).await, monitor, &annotations).await
    }

    async fn annotate_as(&self, caller: &Caller, monitor: &Monitor, annotations: &Value) -> Result<(), Cause> {
        let patch = caller.patch(annotations);
        let written = self.client.patch_quietly(monitor.url().by(FIELD_MANAGER), &patch).await;
        written.map(drop).map_err(Cause::during(format!("annotate the DriftMonitor {}", monitor.name())))
    }
}
