//! Everything that an operator can set.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::api::drift_monitor::IgnoreRule;
use crate::api::rollout::Rollout;
use crate::api::window::Windows;
use crate::api::{lenient, yaml};
use crate::bundle::successor::LaunchCheck;
use crate::cleanup::orphans::OrphanMode;
use crate::cluster::host_list::HostList;
use crate::cluster::lease::Election;
use crate::detect::kube_version;
use crate::detect::node_upgrade::PlanName;
use crate::health::{HealthRules, Readiness};
use crate::helm::guard;
use crate::lifecycle::Config;
use crate::lifecycle::brakes::Brakes;
use crate::monitor::prometheus::PrometheusAccess;
use crate::notify::Webhook;
use crate::plan;

/// The agent's settings. Start from [`Settings::new`]; `docs/settings.md` explains each.
pub struct Settings {
    pub namespace: String,
    pub scope: String,
    pub kubeconfig: Option<PathBuf>,
    /// With it, the agent needs no registration.
    pub upstream_kubeconfig: Option<PathBuf>,
    pub cluster_namespace: Option<String>,
    /// `None` runs without a Lease.
    pub election: Option<Election>,
    pub helm: Option<PathBuf>,
    pub kustomize: Option<PathBuf>,
    pub helm_processes: usize,
    pub deploy_workers: usize,
    pub drift_workers: usize,
    pub downstream_qps: NonZeroU32,
    pub upstream_qps: NonZeroU32,
    pub delete_namespaces: bool,
    pub upgrade_crds: bool,
    pub remote_bases: bool,
    /// The loopback and private hosts that a bundle with a tenant's account may download from.
    pub tenant_hosts: HostList,
    pub prometheus: PrometheusAccess,
    pub strict: bool,
    pub rules: Rules,
    pub windows: Windows,
    /// Zero is no limit.
    pub offline_limit: Duration,
    /// In bytes.
    pub store_limit: u64,
    pub brakes: Brakes,
    /// How long data is kept after it has left its bundle.
    pub retention: Duration,
    pub orphans: OrphanMode,
    pub orphan_namespaces: Vec<String>,
    pub orphan_limit: usize,
    pub intervals: Intervals,
    pub node_upgrade_plan: Option<PlanName>,
    pub stuck_after: Duration,
    pub webhook: Option<Webhook>,
    /// For the settings of a successor.
    pub launch_check: Option<LaunchCheck>,
}

/// How often each background job runs. Zero turns a job off, but for the first two.
pub struct Intervals {
    pub check_in: Duration,
    /// Zero leaves it to the ConfigMap `fleet-agent`.
    pub collection: Duration,
    pub resync: Duration,
    pub version_check: Duration,
    pub orphan_sweep: Duration,
    pub repair: Duration,
    pub source_check: Duration,
}

impl Settings {
    /// The defaults, for an agent in `namespace`.
    pub fn new(namespace: String) -> Self {
        let per_second = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            namespace,
            scope: String::new(),
            kubeconfig: None,
            upstream_kubeconfig: None,
            cluster_namespace: None,
            election: None,
            helm: None,
            kustomize: None,
            helm_processes: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)),
            deploy_workers: 50,
            drift_workers: 50,
            downstream_qps: per_second(400),
            upstream_qps: per_second(200),
            delete_namespaces: false,
            upgrade_crds: false,
            remote_bases: true,
            tenant_hosts: HostList::default(),
            prometheus: PrometheusAccess::default(),
            strict: false,
            rules: Rules::default(),
            windows: Windows::default(),
            offline_limit: Duration::ZERO,
            store_limit: 128 << 20,
            brakes: Brakes {
                grace: Duration::ZERO,
                moved_grace: Duration::from_hours(1),
                limit: 0,
                window: Duration::from_mins(10),
            },
            retention: Duration::from_hours(72),
            orphans: OrphanMode::Report,
            orphan_namespaces: Vec::new(),
            orphan_limit: 20,
            intervals: Intervals {
                check_in: Duration::from_mins(15),
                collection: Duration::ZERO,
                resync: Duration::from_hours(1),
                version_check: Duration::from_hours(1),
                orphan_sweep: Duration::from_hours(2),
                repair: Duration::from_mins(15),
                source_check: Duration::from_mins(10),
            },
            node_upgrade_plan: None,
            stuck_after: Duration::from_mins(15),
            webhook: None,
            launch_check: None,
        }
    }
}

/// Agent-wide rules, checked before the agent starts.
#[derive(Default)]
pub struct Rules {
    pub(crate) ignore: Vec<IgnoreRule>,
    pub(crate) health: HealthRules,
    pub(crate) min_kubelet_version: String,
    pub(crate) rollout: Rollout,
}

/// A setting, and what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {cause}")]
pub struct RulesError {
    pub setting: &'static str,
    pub cause: String,
}

fn wrong<E: ToString>(setting: &'static str) -> impl Fn(E) -> RulesError {
    move |cause| RulesError { setting, cause: cause.to_string() }
}

impl Rules {
    /// `ignore` and `health` are YAML lists, and `error_mapping` is Rancher's JSON. Any may be empty.
    pub fn parse(
        ignore: &str,
        health: &str,
        error_mapping: &str,
        min_kubelet_version: &str,
    ) -> Result<Self, RulesError> {
        let health = yaml::document(health.as_bytes()).map_err(wrong("--health-rules"))?;
        let health = HealthRules::from_value(health).map_err(wrong("--health-rules"))?;
        if !min_kubelet_version.is_empty() && kube_version::parse(min_kubelet_version).is_none() {
            return Err(wrong("--min-kubelet-version")(format!(
                "{min_kubelet_version:?} is not a version such as v1.31 or v1.31.4"
            )));
        }
        Ok(Self {
            ignore: ignore_rules(ignore).map_err(wrong("--ignore-rules"))?,
            health: health
                .with_error_mapping(error_mapping)
                .map_err(wrong("CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING"))?,
            min_kubelet_version: min_kubelet_version.into(),
            rollout: Rollout::default(),
        })
    }

    /// Sets the default of a bundle's label `mooring.dev/NAME`, where `flag` is `--NAME`.
    pub fn set_rollout(&mut self, flag: &'static str, value: &str) -> Result<(), RulesError> {
        self.rollout.set(flag.trim_start_matches('-'), value).map_err(wrong(flag))
    }

    pub fn set_readiness(&mut self, readiness: Readiness) {
        self.health.readiness = readiness;
    }
}

fn ignore_rules(text: &str) -> Result<Vec<IgnoreRule>, String> {
    const KEYS: [&str; 6] = ["apiVersion", "kind", "namespace", "name", "paths", "managers"];
    let entries = match yaml::document(text.as_bytes()).map_err(|error| error.to_string())? {
        Value::Null => Vec::new(),
        Value::Array(entries) => entries,
        _ => return Err("it must be a list of rules".into()),
    };
    let check = |entry: Value| {
        // A misspelt `paths` would otherwise ignore whole objects.
        if let Some(key) =
            entry.as_object().into_iter().flat_map(|rule| rule.keys()).find(|key| !KEYS.contains(&key.as_str()))
        {
            return Err(format!("the key {key:?} is not one of {}", KEYS.join(", ")));
        }
        let rule = lenient::decode(entry).map_err(|error| error.to_string())?;
        plan::rules::IgnoreRules::problem_in(&rule).map_or(Ok(rule), Err)
    };
    entries
        .into_iter()
        .enumerate()
        .map(|(index, entry)| check(entry).map_err(|problem| format!("rule {}: {problem}", index + 1)))
        .collect()
}

impl Settings {
    pub(crate) fn for_lifecycle(&self) -> Config {
        Config {
            agent_namespace: self.namespace.clone(),
            helm_processes: self.helm_processes.min(guard::places()),
            brakes: self.brakes.clone(),
            offline_limit: self.offline_limit,
            delete_namespaces: self.delete_namespaces,
            retention: self.retention,
            ignore_rules: self
                .rules
                .ignore
                .iter()
                .cloned()
                .chain(self.node_upgrade_plan.iter().map(PlanName::ignore_rule))
                .collect(),
            strict: self.strict,
            windows: self.windows.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_ignore_rule_is_named_with_its_cause() {
        assert_eq!(ignore_rules("- {kind: Deployment, paths: [/spec/replicas]}").unwrap()[0].paths, ["/spec/replicas"]);
        for (text, cause) in [
            ("- {kind: Deployment, path: /spec}", "rule 1: the key \"path\""),
            ("- {kind: A}\n- {paths: [spec]}", "rule 2: \"spec\" is not a JSON pointer"),
            ("- {}", "would ignore everything"),
            ("kind: A", "must be a list"),
        ] {
            assert!(ignore_rules(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
