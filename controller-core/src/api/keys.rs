//! What identifies an object, and a release.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lenient::is_zero;
use super::object::{Object, group_of};

/// The order is that of Fleet's status lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectKey {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
    pub name: String,
}

/// Group, kind, namespace and name: what is the same for an object in every API version.
pub type Identity = (String, String, String, String);
pub type Identities = BTreeSet<Identity>;

pub type BundleName = std::sync::Arc<str>;

impl ObjectKey {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.api_version(), object.kind(), object.namespace(), object.name())
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// Equal for one object under any version of its API.
    pub fn identity(&self) -> (&str, &str, &str, &str) {
        (self.group(), &self.kind, &self.namespace, &self.name)
    }

    pub fn to_identity(&self) -> Identity {
        (self.group().into(), self.kind.clone(), self.namespace.clone(), self.name.clone())
    }
}

/// Fleet's spelling: `deployment.apps ns/web`, `configmap.v1 ns/x`.
impl fmt::Display for ObjectKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = self.api_version.split('/').next().unwrap_or_default();
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(out, "{}.{group} {}{slash}{}", self.kind.to_lowercase(), self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReleaseKey {
    pub namespace: String,
    pub name: String,
}

impl ReleaseKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// As `status.release` has it.
    pub fn at(&self, revision: u32) -> String {
        format!("{self}:{revision}")
    }

    /// Of the Secret in which Helm stores the revision.
    pub fn record_name(&self, revision: u32) -> String {
        format!("sh.helm.release.v1.{}.v{revision}", self.name)
    }

    /// The revision in `text`, if it is [`Self::at`] of this release.
    pub fn revision_in(&self, text: &str) -> Option<u32> {
        text.strip_prefix(&format!("{self}:"))?.parse().ok()
    }
}

impl fmt::Display for ReleaseKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}
