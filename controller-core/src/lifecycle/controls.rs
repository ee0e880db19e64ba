//! What an operator asks for through a DriftMonitor's annotations.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value};

use crate::api::caller::{Caller, Control};
use crate::api::condition::format_time;
use crate::api::drift_monitor::{
    APPROVED, DEPLOY, DeployRequest, HOLD_REASON, HOLD_UNTIL, REMOVAL, ROLLBACK, RollbackRequest, SUSPEND_REASON,
    SUSPEND_UNTIL, SYNC, SyncRequest,
};
use crate::api::object::Object;
use crate::api::retained::RemovalChoice;
use crate::bundle::redact::shorten;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controls {
    pub hold: Option<Hold>,
    pub removal: Option<RemovalChoice>,
    pub sync: Option<SyncRequest>,
    pub suspension: Option<Suspension>,
    /// A deployment ID.
    pub approved: String,
    pub deploy: Option<DeployRequest>,
    pub rollback: Option<RollbackRequest>,
    /// Who has left each control as it is, as far as that is known.
    pub callers: BTreeMap<Control, Caller>,
    pub changed_at: BTreeMap<Control, Timestamp>,
    /// The last order for each control. The DriftMonitor remembers them, so that each is entered in the journal once.
    pub last_orders: Vec<String>,
    /// The annotations that cannot be read.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub until: Timestamp,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suspension {
    pub until: Option<Timestamp>,
    pub reason: String,
}

impl Controls {
    pub fn of(monitor: &Value) -> Self {
        let mut problems = Vec::new();
        let until = read(monitor, HOLD_UNTIL, "an RFC 3339 time", |text| text.parse().ok(), &mut problems);
        let ends = read(monitor, SUSPEND_UNTIL, "an RFC 3339 time", |text| text.parse().ok(), &mut problems);
        let is_suspended = [SUSPEND_REASON, SUSPEND_UNTIL].iter().any(|key| !monitor.annotation(key).is_empty());
        let rollback = |text: &str| {
            let request: RollbackRequest = serde_json::from_str(text).ok()?;
            (request.from > 0 || !request.deployment_id.is_empty())
                .then(|| RollbackRequest { reason: shorten(&request.reason, 500), ..request })
        };
        let deploy = |text: &str| {
            let request: DeployRequest = serde_json::from_str(text).ok()?;
            Some(DeployRequest { reason: shorten(&request.reason, 500), ..request })
        };
        Self {
            callers: Control::ALL.iter().filter_map(|each| Some((*each, each.caller_on(monitor)?))).collect(),
            changed_at: Control::ALL.iter().filter_map(|each| Some((*each, each.changed_on(monitor)?))).collect(),
            last_orders: Control::ALL.iter().filter_map(|each| each.last_order_on(monitor)).collect(),
            deploy: read(monitor, DEPLOY, "JSON with `deploymentID` and the revision `from`", deploy, &mut problems),
            suspension: is_suspended
                .then(|| Suspension { until: ends, reason: shorten(monitor.annotation(SUSPEND_REASON), 500) }),
            approved: monitor.annotation(APPROVED).into(),
            rollback: read(monitor, ROLLBACK, "JSON with the revision `from`", rollback, &mut problems),
            hold: until.map(|until| Hold { until, reason: shorten(monitor.annotation(HOLD_REASON), 500) }),
            removal: read(monitor, REMOVAL, "confirm or cancel", RemovalChoice::parse, &mut problems),
            sync: read(monitor, SYNC, "JSON with an id", |text| serde_json::from_str(text).ok(), &mut problems),
            problems,
        }
    }

    /// The annotations that hold the agent back, and so must not be lost with their DriftMonitor.
    pub fn restraints(&self) -> Map<String, Value> {
        let hold = self
            .hold
            .iter()
            .flat_map(|hold| [(HOLD_UNTIL, hold.until.to_string()), (HOLD_REASON, hold.reason.clone())]);
        let cancel = (self.removal == Some(RemovalChoice::Cancel)).then(|| (REMOVAL, "cancel".to_owned()));
        let suspension = self.suspension.iter().flat_map(|suspension| {
            let until = suspension.until.map(|until| (SUSPEND_UNTIL, until.to_string()));
            until.into_iter().chain([(SUSPEND_REASON, suspension.reason.clone())])
        });
        let rollback = self.rollback.as_ref().map(|request| (ROLLBACK, serde_json::json!(request).to_string()));
        hold.chain(cancel).chain(suspension).chain(rollback).map(|(key, text)| (key.to_owned(), text.into())).collect()
    }

    /// Whether the control is one of [`Control::RESTRAINTS`], and is set.
    pub fn restrains_by(&self, control: Control) -> bool {
        match control {
            Control::Hold => self.hold.is_some(),
            Control::Suspend => self.suspension.is_some(),
            Control::Rollback => self.rollback.is_some(),
            Control::Approve | Control::Deploy | Control::Sync | Control::Removal => false,
        }
    }

    pub fn suspension_at(&self, now: Timestamp) -> Option<&Suspension> {
        self.suspension.as_ref().filter(|suspension| suspension.until.is_none_or(|until| until > now))
    }

    pub fn hold_at(&self, now: Timestamp) -> Option<&Hold> {
        self.hold.as_ref().filter(|hold| hold.until > now)
    }
}

impl Suspension {
    pub fn describe(&self) -> String {
        let until = self.until.map(|until| format!(" until {}", format_time(until))).unwrap_or_default();
        let colon = if self.reason.is_empty() { "" } else { ": " };
        format!("deploys are suspended{until}{colon}{}", self.reason)
    }
}

impl Hold {
    pub fn describe(&self) -> String {
        let colon = if self.reason.is_empty() { "" } else { ": " };
        format!("correction is held until {}{colon}{}", format_time(self.until), self.reason)
    }
}

fn read<T>(
    monitor: &Value,
    key: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
    problems: &mut Vec<String>,
) -> Option<T> {
    let text = monitor.annotation(key);
    let value = parse(text);
    if value.is_none() && !text.is_empty() {
        problems.push(format!("the DriftMonitor's annotation {key} is {:?}, not {expected}", shorten(text, 80)));
    }
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misspelt_annotation_is_a_problem_and_confirms_nothing() {
        let controls = Controls::of(&json!({"metadata": {"annotations": {REMOVAL: "yes", HOLD_UNTIL: "tomorrow"}}}));
        assert_eq!((controls.removal, controls.hold, controls.problems.len()), (None, None, 2));
    }
}
