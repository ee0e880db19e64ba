//! Helm's command lines. A bundle's text appears only after `=` or `--`, so it can never become a flag.

use std::time::Duration;

use super::relay;
use crate::api::keys::ReleaseKey;
use crate::api::options::HelmOptions;
use crate::api::rollout::{DEFAULT_TIMEOUT, Rollout};
use crate::change::method::Method;
use crate::lifecycle::gate::{Clearance, purpose};

pub const CHART: &str = "chart";
pub const VALUES: &str = "values.json";
const DEFAULT_HISTORY: usize = 2;

/// Only this module makes one. Those that can delete take a clearance, or stop half way to ask for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub(super) verb: &'static str,
    pub(super) release: ReleaseKey,
    pub(super) arguments: Vec<String>,
    /// For each hook, and for readiness.
    pub(super) timeout: Duration,
}

fn method_flags(method: Method) -> &'static [&'static str] {
    match method {
        Method::ServerSide => &["--server-side=true", "--force-conflicts"],
        Method::ClientSide => &["--server-side=false"],
        Method::Replace => &["--server-side=false", "--force-replace"],
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct DeployCommand<'a> {
    pub release: &'a ReleaseKey,
    pub options: &'a HelmOptions,
    pub rollout: &'a Rollout,
    pub method: Method,
    pub is_upgrade: bool,
    /// Only where a hook must follow readiness. Otherwise the agent waits, with no process.
    pub waits: bool,
    /// Helm could drop the revision that a rollback needs, so the agent prunes the history itself.
    pub keeps_history: bool,
    /// The agent writes the chart's `crds/` itself.
    pub skips_crds: bool,
}

pub fn max_history(options: &HelmOptions) -> usize {
    usize::try_from(options.max_history).ok().filter(|count| *count > 0).unwrap_or(DEFAULT_HISTORY)
}

impl DeployCommand<'_> {
    /// Never with `--rollback-on-failure`: Helm would undo a good release for one failed request.
    pub fn invocation(&self) -> Invocation {
        let (helm, upgrade) = (self.options, self.is_upgrade);
        let switches = [
            // An interrupted or failed first install is installed again, so that its install hooks run.
            ("--replace", !upgrade),
            ("--skip-crds", !upgrade && self.skips_crds),
            ("--reset-values", upgrade),
            ("--take-ownership", upgrade || helm.take_ownership),
            // The server refuses unknown fields under server-side apply, and in the dry run before any other write.
            ("--disable-openapi-validation", true),
            ("--enable-dns", !helm.disable_dns),
            ("--skip-schema-validation", helm.skip_schema_validation),
            ("--wait=watcher", self.waits),
            ("--wait-for-jobs", self.waits && helm.wait_for_jobs),
        ];
        let mut flags = rendering_flags(&switches);
        flags.extend(method_flags(self.method).iter().map(ToString::to_string));
        flags.extend(
            upgrade.then(|| format!("--history-max={}", if self.keeps_history { 0 } else { max_history(helm) })),
        );
        let verb = if upgrade { "upgrade" } else { "install" };
        Invocation::new(verb, self.release, flags, Some(format!("./{CHART}")), Some(self.rollout.helm_timeout()))
    }
}

impl Invocation {
    fn new(
        verb: &'static str,
        release: &ReleaseKey,
        flags: Vec<String>,
        last: Option<String>,
        timeout: Option<Duration>,
    ) -> Self {
        let mut arguments = flags;
        arguments.extend(timeout.map(|timeout| format!("--timeout={}s", timeout.as_secs())));
        arguments.extend([format!("--namespace={}", release.namespace), "--".into(), release.name.clone()]);
        arguments.extend(last);
        Self { verb, release: release.clone(), arguments, timeout: timeout.unwrap_or(DEFAULT_TIMEOUT) }
    }

    /// Has a render with no cluster assume this version of Kubernetes.
    pub fn for_kubernetes(mut self, version: &str) -> Self {
        self.arguments.insert(0, format!("--kube-version={version}"));
        self
    }
}

fn rendering_flags(switches: &[(&str, bool)]) -> Vec<String> {
    let chosen = switches.iter().filter(|(_, on)| *on).map(|(flag, _)| (*flag).to_owned());
    [format!("--values={VALUES}"), format!("--post-renderer={}", relay::PLUGIN)].into_iter().chain(chosen).collect()
}

/// The newest record must list no more than what is cleared.
pub fn uninstall(clearance: &Clearance<purpose::Uninstall>, keeps_history: bool) -> Invocation {
    let flags = keeps_history.then(|| "--keep-history".to_owned());
    Invocation::new("uninstall", clearance.release(), flags.into_iter().collect(), None, None)
}

/// The newest record must list no more than what is cleared and what stays.
pub fn rollback(clearance: &Clearance<purpose::Rollback>, to: u32, method: Method, rollout: &Rollout) -> Invocation {
    let flags = method_flags(method).iter().chain(&["--history-max=0"]).map(ToString::to_string).collect();
    Invocation::new("rollback", clearance.release(), flags, Some(to.to_string()), Some(rollout.helm_timeout()))
}

pub fn test(clearance: &Clearance<purpose::Test>, rollout: &Rollout) -> Invocation {
    Invocation::new("test", clearance.release(), Vec::new(), None, Some(rollout.verify_timeout()))
}

/// Renders and writes nothing. With `on_cluster`, `lookup` and the cluster's capabilities work.
pub fn template(release: &ReleaseKey, options: &HelmOptions, on_cluster: bool, upgrade: bool) -> Invocation {
    let switches = [
        ("--dry-run=server", on_cluster),
        ("--is-upgrade", upgrade),
        ("--skip-schema-validation", options.skip_schema_validation),
    ];
    Invocation::new("template", release, rendering_flags(&switches), Some(format!("./{CHART}")), None)
}

/// Renders as the release's next upgrade would, with that revision's number, and writes nothing.
pub fn rehearse_upgrade(release: &ReleaseKey, options: &HelmOptions) -> Invocation {
    let switches = [
        ("--dry-run=server", true),
        ("--reset-values", true),
        ("--skip-schema-validation", options.skip_schema_validation),
    ];
    Invocation::new("upgrade", release, rendering_flags(&switches), Some(format!("./{CHART}")), None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upgrade_flags(options: &HelmOptions, waits: bool) -> Vec<String> {
        let (release, rollout) = (&ReleaseKey::new("ns", "shop"), &Rollout::default().for_bundle(options, None));
        let method = Method::ServerSide;
        DeployCommand {
            release,
            options,
            rollout,
            method,
            is_upgrade: true,
            waits,
            keeps_history: false,
            skips_crds: false,
        }
        .invocation()
        .arguments
    }

    fn has(flags: &[String], flag: &str) -> bool {
        flags.iter().any(|each| each == flag)
    }

    #[test]
    fn the_apply_method_follows_the_contract() {
        let (plain, taking) = (HelmOptions::default(), HelmOptions { take_ownership: true, ..HelmOptions::default() });
        for (options, force, upgrades, method) in [
            (&plain, false, None, Method::ServerSide),
            (&taking, false, None, Method::ClientSide),
            (&plain, true, None, Method::Replace),
            (&taking, false, Some(true), Method::ServerSide),
            (&plain, false, Some(false), Method::ClientSide),
            (&plain, true, Some(true), Method::Replace),
        ] {
            assert_eq!(Method::choose(options, force, upgrades), method);
        }
    }

    #[test]
    fn dns_is_on_and_history_is_two_unless_the_bundle_says_otherwise() {
        let defaults = upgrade_flags(&HelmOptions::default(), false);
        assert!(
            has(&defaults, "--enable-dns") && has(&defaults, "--history-max=2") && !has(&defaults, "--wait=watcher")
        );
        let options = HelmOptions {
            disable_dns: true,
            max_history: 5,
            timeout_seconds: 9,
            wait_for_jobs: true,
            ..HelmOptions::default()
        };
        let chosen = upgrade_flags(&options, true);
        assert!(!has(&chosen, "--enable-dns"));
        assert!(
            ["--history-max=5", "--timeout=9s", "--wait=watcher", "--wait-for-jobs"]
                .iter()
                .all(|flag| has(&chosen, flag))
        );
    }
}
