//! Which states of which conditions are errors, by kind.

use serde::Deserialize;
use serde_json::Value;

use super::conditions::ObjectCondition;
use super::error::HealthRulesError;
use crate::api::object::Object;

/// API version, kind, and the one state of each condition that is an error.
type Row = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const BUILT_IN: [Row; 4] = [
    ("apps/v1", "Deployment", &[("Progressing", "False"), ("ReplicaFailure", "True")]),
    ("apps/v1", "ReplicaSet", &[("ReplicaFailure", "True")]),
    ("helm.cattle.io/v1", "HelmChart", &[("Failed", "True")]),
    (
        "v1",
        "Node",
        &[("DiskPressure", "True"), ("MemoryPressure", "True"), ("NetworkUnavailable", "True"), ("OutOfDisk", "True")],
    ),
];
/// For a kind that has no entry, built in or configured.
const OTHER_KINDS: &[(&str, &str)] = &[("Failed", "True"), ("Stalled", "True")];

/// The operator's changes to the built-in table.
#[derive(Debug, Default)]
pub struct ErrorStates(Vec<ErrorState>);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ErrorState {
    /// `<group>/<version>, Kind=<kind>`
    gvk: String,
    condition_mappings: Option<Vec<Mapping>>,
}

#[derive(Debug, Deserialize)]
struct Mapping {
    #[serde(rename = "type")]
    kind: String,
    status: Option<Vec<String>>,
}

impl ErrorState {
    /// The API version and kind.
    fn subject(&self) -> Option<(&str, &str)> {
        let (group_version, kind) = self.gvk.split_once(',')?;
        let kind = kind.trim_start().strip_prefix("Kind=")?;
        (group_version.contains('/') && !kind.is_empty()).then(|| (group_version.trim_start_matches('/'), kind))
    }
}

impl ErrorStates {
    pub fn parse(json: &str) -> Result<Self, HealthRulesError> {
        if json.trim().is_empty() {
            return Ok(Self::default());
        }
        let entries: Vec<ErrorState> =
            serde_json::from_str(json).map_err(|cause| HealthRulesError::ErrorMapping(cause.to_string()))?;
        match entries.iter().find(|entry| entry.subject().is_none()) {
            Some(ErrorState { gvk, .. }) => {
                Err(HealthRulesError::ErrorMapping(format!("{gvk:?} is not `<group>/<version>, Kind=<kind>`")))
            }
            None => Ok(Self(entries)),
        }
    }

    pub fn is_configured_for(&self, object: &Value) -> bool {
        self.0.iter().any(|entry| entry.subject() == Some((object.api_version(), object.kind())))
    }

    pub fn contains(&self, object: &Value, condition: ObjectCondition) -> bool {
        let subject = (object.api_version(), object.kind());
        let configured = self.0.iter().rfind(|entry| entry.subject() == Some(subject));
        let mut mappings = configured.into_iter().flat_map(|entry| entry.condition_mappings.iter().flatten());
        if let Some(mapping) = mappings.rfind(|mapping| mapping.kind == condition.kind) {
            return mapping.status.iter().flatten().any(|status| status == condition.status);
        }
        let errors = match BUILT_IN.iter().find(|(api_version, kind, _)| (*api_version, *kind) == subject) {
            Some((_, _, errors)) => errors,
            None if configured.is_some() => return false,
            None => OTHER_KINDS,
        };
        errors.iter().any(|(kind, status)| condition.is(kind, status))
    }
}
