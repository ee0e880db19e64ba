//! How a bundle's new revisions are verified, and what follows if they fail.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lenient::is_zero;
use super::options::HelmOptions;

/// Helm's own, for each hook and for readiness.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_TIMEOUT: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// A deploy is done only once it is ready, for which it has this long. From `helm.timeoutSeconds` or `helm.atomic`.
    #[serde(skip_serializing_if = "is_zero")]
    pub wait_seconds: u64,
    /// A deploy that fails is undone.
    #[serde(skip_serializing_if = "is_zero")]
    pub atomic: bool,
    /// A Job is not ready until it has ended.
    #[serde(skip_serializing_if = "is_zero")]
    pub wait_for_jobs: bool,
}

impl Rollout {
    pub(crate) fn of(helm: &HelmOptions) -> Self {
        let given = u64::try_from(helm.timeout_seconds).ok().filter(|seconds| *seconds > 0);
        let wait = given.or(helm.atomic.then_some(DEFAULT_TIMEOUT.as_secs()));
        Self {
            wait_seconds: wait.unwrap_or_default().min(MAX_TIMEOUT.as_secs()),
            atomic: helm.atomic,
            wait_for_jobs: helm.wait_for_jobs,
        }
    }

    /// Whether the deploy itself lasts until the release is ready.
    pub(crate) fn waits(&self) -> bool {
        self.wait_seconds > 0
    }

    /// For each hook.
    pub(crate) fn helm_timeout(&self) -> Duration {
        if self.waits() { Duration::from_secs(self.wait_seconds).min(MAX_TIMEOUT) } else { DEFAULT_TIMEOUT }
    }

    pub(crate) fn verifies(&self) -> bool {
        self.waits()
    }

    /// How long a new revision may take to become healthy.
    pub(crate) fn verify_timeout(&self) -> Duration {
        self.helm_timeout()
    }

    pub(crate) fn rolls_back(&self) -> bool {
        self.atomic
    }
}
