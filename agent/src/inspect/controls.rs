//! An operator's holds, and how a request reaches the agent.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::agents::{Inspector, Monitor};
use super::error::{Cause, InspectError};
use super::wait::POLL;
use controller_core::api::caller::{Caller, Control};
use controller_core::api::condition::{ROLLOUT, SYNCED, format_time};
use controller_core::api::drift_monitor::{HOLD_REASON, HOLD_UNTIL};
use controller_core::api::object::Object;
use controller_core::cluster::resource::Kind;
use controller_core::lifecycle::controls::Hold;

/// Apart from the agent's own, whose writes would otherwise take the annotations away.
pub(super) const FIELD_MANAGER: &str = "mooring-cli";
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
        let until = Timestamp::now().checked_add(length).ok().filter(|_| length >= Duration::from_secs(1));
        let until = until.ok_or_else(|| Cause::Input("a hold lasts at least 1s; `mooring resume` ends one".into()))?;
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
        let restraints = [Control::Hold, Control::Suspend, Control::Rollback].map(Control::annotations);
        let is_set = |keys: &&[&str]| keys.iter().any(|key| !monitor.object.annotation(key).is_empty());
        self.annotate(
            &monitor,
            restraints.into_iter().filter(is_set).flatten().map(|key| (*key, Value::Null)).collect(),
        )
        .await?;
        let suspension = monitor.controls.suspension_at(Timestamp::now()).map(|_| "suspension");
        let is_rolled_back = monitor.controls.rollback.is_some()
            && monitor.condition(ROLLOUT).reason.parse()
                == Ok(controller_core::api::condition::RolloutReason::RolledBack);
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
        let patch = self.caller().await.patch(&annotations);
        let written = self.client.patch_quietly(monitor.url().by(FIELD_MANAGER), &patch).await;
        written.map(drop).map_err(Cause::during(format!("annotate the DriftMonitor {}", monitor.name())))
    }

    /// An order is not refused because the server will not say who gives it, as before Kubernetes 1.27.
    pub(super) async fn caller(&self) -> Caller {
        let mut user = String::new();
        for version in ["authentication.k8s.io/v1", "authentication.k8s.io/v1beta1"] {
            let kind = Kind::cluster_scoped(version, "SelfSubjectReview", "selfsubjectreviews");
            if let Ok(review) =
                self.client.create(&kind.all(""), &json!({"apiVersion": version, "kind": kind.name})).await
            {
                user = review.text("/status/userInfo/username").into();
                break;
            }
        }
        Caller { user, via: String::new(), order: format!("{:016x}", fastrand::u64(..)) }
    }
}
