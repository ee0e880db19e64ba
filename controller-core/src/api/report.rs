//! What the agent tells the hub. Fleet's schema drops fields that it does not know, so this is JSON in a condition.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, VariantArray};

use super::condition::Condition;
use super::drift_monitor::Author;
use super::keys::ObjectKey;
use super::lenient::is_zero;
use super::order::OrderOutcome;
use super::status::{BundleStatus, Modified};

/// The condition's type.
pub const REPORT: &str = "MooringReport";
/// Its reason.
pub const FORMAT: &str = "V1";
const MAX_FIELDS: usize = 10;

/// Fleet's states, and those that it has no word for. The worst comes first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray, Serialize, Deserialize,
)]
pub enum HubState {
    RolledBack,
    /// The agent will not try this version again.
    Rejected,
    RehearsalFailed,
    /// The agent will try again.
    ErrApplied,
    NotReady,
    /// The cluster has not been heard from, so its last report does not count.
    Silent,
    Modified,
    AwaitingApproval,
    Suspended,
    AwaitingWindow,
    Paused,
    /// The manager has a newer version, and this cluster's turn has not come.
    OutOfSync,
    #[default]
    WaitApplied,
    Deploying,
    Verifying,
    Testing,
    Soaking,
    Ready,
}

impl HubState {
    pub const ALL: &[Self] = Self::VARIANTS;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentReport {
    /// Mooring's version.
    pub agent: String,
    pub kubernetes: String,
    /// The version that the agent was sent last. `state` and `cause` are about it.
    #[serde(rename = "deploymentID")]
    pub deployment_id: String,
    /// The commit that brought it, if that is known.
    #[serde(skip_serializing_if = "is_zero")]
    pub commit: String,
    /// Whether the release holds it.
    pub runs: bool,
    /// The commit of whichever version the release holds.
    #[serde(skip_serializing_if = "is_zero")]
    pub running_commit: String,
    pub state: HubState,
    #[serde(skip_serializing_if = "is_zero")]
    pub cause: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub drift: Vec<Drift>,
    #[serde(skip_serializing_if = "is_zero")]
    pub orders: Vec<OrderOutcome>,
}

impl AgentReport {
    pub fn to_condition(&self) -> Condition {
        Condition::new(REPORT, Some(true), FORMAT, &serde_json::to_string(self).unwrap_or_default())
    }

    pub fn of(status: &BundleStatus) -> Option<Self> {
        status.conditions.iter().find_map(|each| Self::from_condition(&each.kind, &each.reason, &each.message))
    }

    /// `None` for another condition, and for a report that only a later release can read.
    pub fn from_condition(kind: &str, reason: &str, message: &str) -> Option<Self> {
        if (kind, reason) == (REPORT, FORMAT) { serde_json::from_str(message).ok() } else { None }
    }
}

/// One object that has drifted. It holds no value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drift {
    pub object: ObjectKey,
    /// `modified`, `missing`, `extra` or `not owned`.
    pub change: String,
    /// JSON pointers.
    #[serde(skip_serializing_if = "is_zero")]
    pub fields: Vec<String>,
    /// Field managers.
    #[serde(skip_serializing_if = "is_zero")]
    pub authors: Vec<String>,
}

impl Drift {
    /// From an entry of Fleet's `modifiedStatus`.
    pub fn of(entry: &Modified) -> Self {
        let change = match entry {
            _ if entry.exist => "not owned",
            _ if entry.missing => "missing",
            _ if entry.delete => "extra",
            _ => "modified",
        };
        let mut fields = Vec::new();
        collect_fields(&serde_json::from_str(&entry.patch).unwrap_or_default(), "", &mut fields);
        let object = ObjectKey {
            api_version: entry.api_version.clone(),
            kind: entry.kind.clone(),
            namespace: entry.namespace.clone(),
            name: entry.name.clone(),
        };
        Self { object, change: change.into(), fields, authors: Vec::new() }
    }

    /// Takes the authors' fields in place of the patch's, which end at a list.
    pub fn by(mut self, authors: &[Author]) -> Self {
        let theirs: Vec<String> = authors.iter().flat_map(|author| author.fields.clone()).collect();
        self.fields.retain(|field| !theirs.iter().any(|own| own == field || own.starts_with(&format!("{field}/"))));
        self.fields.splice(..0, theirs);
        self.fields.truncate(MAX_FIELDS);
        self.authors = authors.iter().map(|author| author.manager.clone()).collect();
        self
    }
}

fn collect_fields(patch: &Value, pointer: &str, fields: &mut Vec<String>) {
    match patch {
        _ if fields.len() == MAX_FIELDS => {}
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members {
                collect_fields(
                    member,
                    &format!("{pointer}/{}", json_patch::jsonptr::Token::new(key.as_str()).encoded()),
                    fields,
                );
            }
        }
        _ => fields.extend((!pointer.is_empty()).then(|| pointer.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_of_the_first_format_opens_whole() {
        let stored = concat!(
            r#"{"agent":"0.2.0","kubernetes":"v1.34.1","deploymentID":"b:1","commit":"b","runs":false,"#,
            r#""runningCommit":"a","state":"RolledBack","cause":"it crashes","#,
            r#""orders":[{"verb":"retry","id":"7","time":"2030-01-01T00:00:00Z","result":"Lapsed"}]}"#
        );
        assert_eq!(AgentReport::from_condition(REPORT, FORMAT, stored).unwrap().to_condition().message, stored);
        assert_eq!(AgentReport::from_condition(REPORT, "V2", stored), None);
    }

    #[test]
    fn drift_has_the_fields_of_a_patch_and_none_of_its_values() {
        let patch = r#"{"data":{"a/b":"secret"},"spec":{"ports":[{"port":80}]}}"#.into();
        let drift = Drift::of(&Modified { patch, ..Modified::default() });
        assert_eq!(drift.fields, ["/data/a~1b", "/spec/ports"]);
        let editor = Author { manager: "vi".into(), fields: vec!["/spec/ports/0/port".into()], ..Author::default() };
        assert_eq!(drift.by(&[editor]).fields, ["/spec/ports/0/port", "/data/a~1b"]);
    }
}
