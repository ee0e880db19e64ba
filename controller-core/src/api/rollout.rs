//! How a bundle's new revisions are verified, and what follows if they fail.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::duration::parse_duration;
use super::lenient::is_zero;
use super::options::HelmOptions;

/// Helm's own, for each hook and for readiness.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_TIMEOUT: Duration = Duration::from_hours(365 * 24);
const PREFIX: &str = "mooring.dev/";
/// Each is a bundle's label under [`PREFIX`], and a flag of the agent.
const SETTINGS: [&str; 7] = ["on-failure", "verify-timeout", "soak", "test", "approval", "window", "pull-ahead"];
const MAX_PROBLEMS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// A deploy is done only once it is ready, for which it has this long. From `helm.timeoutSeconds` or `helm.atomic`.
    #[serde(skip_serializing_if = "is_zero")]
    pub wait_seconds: u64,
    /// A deploy that fails is undone, a first install too.
    #[serde(skip_serializing_if = "is_zero")]
    pub atomic: bool,
    /// A Job is not ready until it has ended.
    #[serde(skip_serializing_if = "is_zero")]
    pub wait_for_jobs: bool,
    /// An upgrade that fails its verification is rolled back.
    #[serde(skip_serializing_if = "is_zero")]
    pub rollback: bool,
    /// How long a new revision may take to become healthy. Zero is the default.
    #[serde(skip_serializing_if = "is_zero")]
    pub verify_seconds: u64,
    /// How long it must then stay so.
    #[serde(skip_serializing_if = "is_zero")]
    pub soak_seconds: u64,
    /// The chart's tests must pass too.
    #[serde(skip_serializing_if = "is_zero")]
    pub test: bool,
    /// Each version waits for an operator.
    #[serde(skip_serializing_if = "is_zero")]
    pub approval: bool,
    /// A label has said that, or the opposite.
    #[serde(skip_serializing_if = "is_zero")]
    pub has_approval_label: bool,
    /// The labels no longer ask for approval, which holds once a later deployment ID than this one has been approved.
    #[serde(skip_serializing_if = "is_zero")]
    pub approval_dropped_after: Option<String>,
    /// The window that the bundle's label names. The agent's default is not stored, so a new one applies offline too.
    #[serde(skip_serializing_if = "is_zero")]
    pub window: String,
    /// A new version waits until the nodes have its images.
    #[serde(skip_serializing_if = "is_zero")]
    pub pull_ahead: bool,
    /// The labels that cannot be read.
    #[serde(skip_serializing_if = "is_zero")]
    pub problems: Vec<String>,
}

impl Rollout {
    /// What a bundle's options and labels make of the agent's defaults.
    pub fn for_bundle(&self, helm: &HelmOptions, labels: Option<&BTreeMap<String, String>>) -> Self {
        let given = u64::try_from(helm.timeout_seconds).ok().filter(|seconds| *seconds > 0);
        let wait_seconds = given.or(helm.atomic.then_some(DEFAULT_TIMEOUT.as_secs())).unwrap_or_default();
        let mut rollout = Self { wait_seconds, atomic: helm.atomic, wait_for_jobs: helm.wait_for_jobs, ..self.clone() };
        for (key, value) in labels.into_iter().flatten() {
            let is_near = |setting: &&&str| strsim::damerau_levenshtein(key, &format!("{PREFIX}{setting}")) <= 3;
            let problem = match (
                key.strip_prefix(PREFIX).filter(|name| SETTINGS.contains(name)),
                SETTINGS.iter().find(is_near),
            ) {
                (Some(name), _) => rollout.set(name, value).err().map(|problem| format!("the label {key}: {problem}")),
                (None, Some(meant)) => Some(format!("the label {key} is unknown; did you mean {PREFIX}{meant}?")),
                (None, None) => {
                    key.starts_with(PREFIX).then(|| format!("the label {key} is not one of {}", SETTINGS.join(", ")))
                }
            };
            rollout.problems.extend(problem);
        }
        rollout.problems.truncate(MAX_PROBLEMS);
        rollout.has_approval_label = labels.is_some_and(|labels| labels.contains_key(&format!("{PREFIX}approval")));
        rollout
    }

    /// A wrong value leaves the setting as it was, but for `approval`: whoever sets that at all does not want less.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let choice = |yes: &str, no: &str| match value {
            _ if value.eq_ignore_ascii_case(yes) => Ok(true),
            _ if value.eq_ignore_ascii_case(no) => Ok(false),
            _ => Err(format!("{value:?} is neither {yes} nor {no}")),
        };
        let seconds = || {
            parse_duration(value)
                .map(|time| time.as_secs() + u64::from(time.subsec_nanos() > 0))
                .map_err(|error| error.to_string())
        };
        match name {
            "on-failure" => self.rollback = choice("rollback", "none")?,
            "verify-timeout" => {
                self.verify_seconds = Some(seconds()?).filter(|seconds| *seconds > 0).ok_or("it must be above zero")?;
            }
            "soak" => self.soak_seconds = seconds()?,
            "test" => self.test = choice("true", "false")?,
            "pull-ahead" => self.pull_ahead = choice("true", "false")?,
            "window" => self.window = value.into(),
            "approval" => {
                self.approval = true;
                self.approval = choice("required", "none")?;
            }
            _ => return Err(format!("{name:?} is not one of {}", SETTINGS.join(", "))),
        }
        Ok(())
    }

    /// Whether the deploy itself lasts until the release is ready.
    pub fn waits(&self) -> bool {
        self.wait_seconds > 0
    }

    /// For each hook.
    pub fn helm_timeout(&self) -> Duration {
        if self.waits() { Duration::from_secs(self.wait_seconds).min(MAX_TIMEOUT) } else { DEFAULT_TIMEOUT }
    }

    /// Whether a revision must be healthy, which is more than ready.
    pub fn needs_health(&self) -> bool {
        self.rollback || self.soak_seconds > 0 || self.test
    }

    pub fn verifies(&self) -> bool {
        self.waits() || self.needs_health()
    }

    pub fn verify_timeout(&self) -> Duration {
        let is_set = self.needs_health() && self.verify_seconds > 0;
        if is_set { Duration::from_secs(self.verify_seconds).min(MAX_TIMEOUT) } else { self.helm_timeout() }
    }

    pub fn rolls_back(&self) -> bool {
        self.atomic || self.rollback
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(defaults: &Rollout, labels: &[(&str, &str)]) -> Rollout {
        let labels = labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        defaults.for_bundle(&HelmOptions::default(), Some(&labels))
    }

    #[test]
    fn a_label_wins_over_the_agents_default() {
        let defaults = Rollout { rollback: true, soak_seconds: 60, ..Rollout::default() };
        let chosen = of(
            &defaults,
            &[("mooring.dev/on-failure", "none"), ("mooring.dev/verify-timeout", "1m30s"), ("team", "x")],
        );
        assert_eq!(chosen, Rollout { soak_seconds: 60, verify_seconds: 90, ..Rollout::default() });
    }

    #[test]
    fn a_wrong_or_misspelt_label_is_a_problem_and_lowers_no_guard() {
        let defaults = Rollout { rollback: true, ..Rollout::default() };
        for (key, value, said) in [
            ("mooring.dev/on-failure", "rolback", "neither rollback nor none"),
            ("mooring.dev/soak", "10", "not a duration"),
            ("mooring.dev/verify-timeout", "0", "above zero"),
            ("mooring.dev/onfailure", "none", "did you mean mooring.dev/on-failure?"),
            ("mooring.io/approval", "required", "did you mean mooring.dev/approval?"),
            ("mooring.dev/canary", "true", "not one of"),
        ] {
            let chosen = of(&defaults, &[(key, value)]);
            assert!(chosen.rollback && chosen.problems[0].contains(said), "{chosen:?}");
        }
        assert!(of(&defaults, &[("mooring.dev/approval", "yes")]).approval);
    }
}
