//! Conditions, whose time moves only when they change.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::lenient::is_zero;

pub const DEPLOYED: &str = "Deployed";
pub const INSTALLED: &str = "Installed";
pub const MONITORED: &str = "Monitored";
pub const READY: &str = "Ready";
pub const SOURCE_ACCESSIBLE: &str = "SourceAccessible";
pub const RULES_VALID: &str = "RulesValid";
pub const VALUES_CURRENT: &str = "ValuesCurrent";
pub const REHEARSED: &str = "Rehearsed";
/// Present while a version waits. True once it could deploy with no link.
pub const PREPARED: &str = "Prepared";
/// Present while a version is verified, was rolled back, or waits for an operator. Its reason says which.
pub const ROLLOUT: &str = "Rollout";
/// Present, and False, while the wanted version cannot be kept in the store.
pub const STORED: &str = "Stored";
pub const SYNCED: &str = "Synced";
pub const HEALTHY: &str = "Healthy";

/// The reason of the condition `Rollout`.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
pub enum RolloutReason {
    Verifying,
    Testing,
    Soaking,
    AwaitingApproval,
    AwaitingWindow,
    Suspended,
    RolledBack,
    Failed,
}

/// The reason of the condition `Synced`, unless that is a finding's ID or the `RolloutReason` of a wait.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
pub enum SyncedReason {
    Synced,
    Deploying,
    Verifying,
    Waiting,
    Paused,
    Removing,
    Retrying,
    Rejected,
    RolledBack,
    Unverified,
    DetectionFailed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub last_update_time: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub last_transition_time: String,
}

impl Condition {
    /// `None` is the status Unknown.
    pub fn new(kind: &str, status: Option<bool>, reason: &str, message: &str) -> Self {
        let status = status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        Self {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            ..Self::default()
        }
    }

    /// True, or False with the reason `Error`, as Fleet writes them.
    pub fn from_failure(kind: &str, failure: Option<&str>) -> Self {
        failure.map_or_else(
            || Self::new(kind, Some(true), "", ""),
            |message| Self::new(kind, Some(false), "Error", message),
        )
    }

    /// Puts this condition in the list, unless it already says the same.
    pub fn set_in(mut self, conditions: &mut Vec<Self>, now: Timestamp) {
        self.last_update_time = format_time(now);
        match conditions.iter_mut().find(|each| each.kind == self.kind) {
            Some(old) if (&old.status, &old.reason, &old.message) == (&self.status, &self.reason, &self.message) => {}
            Some(old) => *old = self,
            None => {
                // Thousands of these lists are kept, and they rarely grow.
                conditions.reserve_exact(1);
                conditions.push(self);
            }
        }
    }
}

/// RFC 3339 in whole seconds, as Kubernetes writes times.
pub fn format_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_moves_only_on_a_change() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = Vec::new();
        Condition::from_failure(READY, None).set_in(&mut conditions, at(0));
        Condition::from_failure(READY, None).set_in(&mut conditions, at(1));
        assert_eq!(conditions[0].last_update_time, "1970-01-01T00:00:00Z");
        Condition::from_failure(READY, Some("no")).set_in(&mut conditions, at(2));
        assert_eq!((conditions.len(), conditions[0].last_update_time.as_str()), (1, "1970-01-01T00:00:02Z"));
    }
}
