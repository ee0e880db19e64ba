//! Helm's command lines. A bundle's text appears only after `=` or `--`, so it can never become a flag.

use std::time::Duration;

use super::relay;
use crate::api::keys::ReleaseKey;
use crate::api::options::HelmOptions;
use crate::api::revision::Revision;

pub const CHART: &str = "chart";
pub const VALUES: &str = "values.json";
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
const DEFAULT_HISTORY: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub verb: &'static str,
    pub arguments: Vec<String>,
    /// For each hook, and for readiness.
    pub timeout: Duration,
    /// Whether Helm is known to wait, for readiness or for hooks.
    pub waits: bool,
    pub server_side: bool,
}

pub struct Deploy<'a> {
    pub release: &'a ReleaseKey,
    pub options: &'a HelmOptions,
    pub force: bool,
    /// The newest revision, if the release is upgraded rather than installed.
    pub upgrades: Option<&'a Revision>,
    /// An install may take over objects that exist already.
    pub adopts: bool,
}

pub fn max_history(options: &HelmOptions) -> usize {
    usize::try_from(options.max_history).ok().filter(|count| *count > 0).unwrap_or(DEFAULT_HISTORY)
}

impl Deploy<'_> {
    pub fn invocation(&self) -> Invocation {
        const MAX_TIMEOUT_SECONDS: u64 = 365 * 24 * 3600;
        let helm = self.options;
        let server_side = !self.force && self.upgrades.map_or(!helm.take_ownership, |newest| newest.server_side);
        let wait = u64::try_from(helm.timeout_seconds).ok().filter(|seconds| *seconds > 0);
        let timeout = wait.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.min(MAX_TIMEOUT_SECONDS)));
        let waits = wait.is_some() || helm.atomic;
        let upgrade = self.upgrades.is_some();
        let switches = [
            // An interrupted or failed first install is installed again, so that its install hooks run.
            ("--replace", !upgrade),
            ("--reset-values", upgrade),
            ("--take-ownership", upgrade || helm.take_ownership),
            ("--force-conflicts", server_side),
            // The server refuses unknown fields by itself only under server-side apply.
            ("--disable-openapi-validation", server_side),
            ("--force-replace", self.force),
            ("--enable-dns", !helm.disable_dns),
            ("--skip-schema-validation", helm.skip_schema_validation),
            ("--wait=watcher", waits),
            ("--wait-for-jobs", waits && helm.wait_for_jobs),
            // Undoing an install uninstalls, which would delete objects that were there before.
            ("--rollback-on-failure", helm.atomic && (upgrade || !(self.adopts || helm.take_ownership))),
        ];
        let mut arguments = vec![
            format!("--namespace={}", self.release.namespace),
            format!("--values={VALUES}"),
            format!("--post-renderer={}", relay::PLUGIN),
            format!("--server-side={server_side}"),
            format!("--timeout={}s", timeout.as_secs()),
        ];
        arguments.extend(upgrade.then(|| format!("--history-max={}", max_history(helm))));
        arguments.extend(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()));
        arguments.extend(["--".into(), self.release.name.clone(), format!("./{CHART}")]);
        Invocation { verb: if upgrade { "upgrade" } else { "install" }, arguments, timeout, waits, server_side }
    }
}

pub fn uninstall(release: &ReleaseKey, has_hooks: bool) -> Invocation {
    let arguments = vec![
        format!("--namespace={}", release.namespace),
        "--ignore-not-found".into(),
        "--".into(),
        release.name.clone(),
    ];
    Invocation { verb: "uninstall", arguments, timeout: DEFAULT_TIMEOUT, waits: has_hooks, server_side: false }
}

/// Renders and writes nothing. With `on_cluster`, `lookup` and the cluster's capabilities work.
pub fn template(release: &ReleaseKey, options: &HelmOptions, on_cluster: bool, upgrade: bool) -> Invocation {
    let mut arguments = vec![
        format!("--namespace={}", release.namespace),
        format!("--values={VALUES}"),
        format!("--post-renderer={}", relay::PLUGIN),
    ];
    let switches = [
        ("--dry-run=server", on_cluster),
        ("--is-upgrade", upgrade),
        ("--skip-schema-validation", options.skip_schema_validation),
    ];
    arguments.extend(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()));
    arguments.extend(["--".into(), release.name.clone(), format!("./{CHART}")]);
    Invocation { verb: "template", arguments, timeout: DEFAULT_TIMEOUT, waits: false, server_side: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(options: &HelmOptions, force: bool, upgrades: Option<bool>) -> Vec<String> {
        let newest = upgrades.map(|server_side| Revision { server_side, ..Revision::default() });
        let release = ReleaseKey::new("ns", "shop");
        Deploy { release: &release, options, force, upgrades: newest.as_ref(), adopts: false }.invocation().arguments
    }

    fn has(flags: &[String], flag: &str) -> bool {
        flags.iter().any(|each| each == flag)
    }

    #[test]
    fn the_apply_method_follows_the_contract() {
        let (plain, taking) = (HelmOptions::default(), HelmOptions { take_ownership: true, ..HelmOptions::default() });
        for (options, force, upgrades, server_side) in [
            (&plain, false, None, true),
            (&taking, false, None, false),
            (&plain, true, None, false),
            (&taking, false, Some(true), true),
            (&plain, false, Some(false), false),
            (&plain, true, Some(true), false),
        ] {
            let flags = flags(options, force, upgrades);
            assert!(has(&flags, &format!("--server-side={server_side}")), "{flags:?}");
            assert_eq!(has(&flags, "--force-conflicts"), server_side);
        }
    }

    #[test]
    fn an_install_that_adopts_objects_is_never_undone() {
        let atomic = HelmOptions { atomic: true, ..HelmOptions::default() };
        assert!(has(&flags(&atomic, false, None), "--rollback-on-failure"));
        let adopting = HelmOptions { take_ownership: true, ..atomic };
        assert!(!has(&flags(&adopting, false, None), "--rollback-on-failure"));
        assert!(has(&flags(&adopting, false, Some(true)), "--rollback-on-failure"));
    }

    #[test]
    fn dns_is_on_and_history_is_two_unless_the_bundle_says_otherwise() {
        let defaults = flags(&HelmOptions::default(), false, Some(true));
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
        let chosen = flags(&options, false, Some(true));
        assert!(!has(&chosen, "--enable-dns"));
        assert!(
            ["--history-max=5", "--timeout=9s", "--wait=watcher", "--wait-for-jobs"]
                .iter()
                .all(|flag| has(&chosen, flag))
        );
    }
}
