//! What a verdict depends on beside the object.

use serde_json::Value;
use std::collections::BTreeMap;

/// What bears on an object's health, and is not in the object.
#[derive(Clone, Copy, Default)]
pub struct HealthContext<'a> {
    /// A condition that has all the keys and values of an entry is not seen.
    pub ignored_conditions: &'a [BTreeMap<String, String>],
    /// The bundle's `helm.waitForJobs`.
    pub wait_for_jobs: bool,
    /// The object that [`storage_class_of`] names.
    pub storage_class: Option<&'a Value>,
}
