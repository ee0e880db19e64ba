//! Data that has left its bundle and is kept for a while. Each is noted in a ConfigMap in the agent's namespace.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::caller::{Caller, Control};
use super::drift_monitor::REMOVAL;
use super::keys::{ObjectKey, ReleaseKey};
use super::names::sha256_hex;
use super::object::Object;

/// The label of such a ConfigMap. Its value is the version of the format.
pub const LABEL: &str = "mooring.dev/retained";
pub const SELECTOR: &str = "mooring.dev/retained=v1";
const DATA_KEY: &str = "retained.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retained {
    pub object: ObjectKey,
    /// Another object that takes the name is not concerned.
    pub uid: String,
    pub bundle: String,
    pub release: ReleaseKey,
    /// The service account that deletes it.
    pub account: String,
    pub since: Timestamp,
    /// Absent if only a person may end the retention.
    pub until: Option<Timestamp>,
    /// What a person has decided, by an annotation on the ConfigMap.
    #[serde(skip)]
    pub choice: Option<RemovalChoice>,
    /// Who has decided that.
    #[serde(skip)]
    pub caller: Option<Caller>,
    /// The metadata of the ConfigMap as it was read.
    #[serde(skip)]
    pub note: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RemovalChoice {
    Confirm,
    Cancel,
}

impl RemovalChoice {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "confirm" => Some(Self::Confirm),
            "cancel" => Some(Self::Cancel),
            _ => None,
        }
    }
}

impl Retained {
    pub fn note_name(&self) -> String {
        format!("mooring-retained-{:.32}", sha256_hex(&self.uid))
    }

    /// With an earlier choice taken off: that was for an earlier departure.
    pub fn to_config_map(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": self.note_name(), "labels": {LABEL: "v1"}},
            "data": {DATA_KEY: json!(self).to_string()},
        })
    }

    /// `None` for one that cannot be read, whose data then simply stays.
    pub fn from_config_map(note: &Value) -> Option<Self> {
        let retained: Self = serde_json::from_str(note["data"][DATA_KEY].as_str()?).ok()?;
        let metadata = json!({
            "name": note.name(), "namespace": note.namespace(), "labels": {LABEL: "v1"},
            "uid": note.uid(), "resourceVersion": note.resource_version(),
        });
        Some(Self {
            choice: RemovalChoice::parse(note.annotation(REMOVAL)),
            caller: Control::Removal.caller_on(note),
            note: json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            ..retained
        })
        .filter(|each| each.note_name() == note.name())
    }
}
