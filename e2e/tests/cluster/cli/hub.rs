//! `hub status`, `hub clusters` and `hub wait`

use e2e::kind::{BUNDLE_DEPLOYMENT, CLUSTER};
use e2e::objects::{merged, namespace, object};
use e2e::site::manager::FLEET_NAMESPACE;
use e2e::{Bundle, Kind, Process, Site, mooring, run};
use serde_json::{Value, json};

use super::{COMMIT, check, shop};

/// `hub` reads the API server's cache, which may lag behind a write.
fn wait_cached(site: &Site, written: &Value) {
    let field = |name: &str| written["metadata"][name].as_str().unwrap();
    let path = site.upstream().path(Kind::of(written), field("namespace"), field("name"));
    let path = format!("{path}?resourceVersion={}", field("resourceVersion"));
    site.eventually("the write is in the cache", || site.upstream().try_request("GET", &path, None).is_ok());
}

/// Sends the bundle to one more cluster, which has no agent. Gives its cluster namespace.
fn add_cluster(bundle: &Bundle, name: &str, last_seen: &str) -> String {
    let (upstream, name) = (bundle.site.upstream(), format!("{name}-{}", bundle.name));
    let home = format!("cluster-{name}");
    upstream.create("", &namespace(&home));
    upstream
        .create(FLEET_NAMESPACE, &object(CLUSTER, &name, json!({"metadata": {"labels": {"env": "far"}}, "spec": {}})));
    let status = json!({"status": {"namespace": home, "agent": {"lastSeen": last_seen}}});
    wait_cached(bundle.site, &upstream.patch(CLUSTER, FLEET_NAMESPACE, &format!("{name}/status"), &status));
    let sent = upstream.get(BUNDLE_DEPLOYMENT, &bundle.site.cluster_namespace, &bundle.name).unwrap();
    let copy = json!({"metadata": {"labels": sent["metadata"]["labels"]}, "spec": sent["spec"]});
    wait_cached(bundle.site, &upstream.create(&home, &object(BUNDLE_DEPLOYMENT, &bundle.name, copy)));
    home
}

fn report(bundle: &Bundle, home: &str, status: Value) {
    let ready = json!({"appliedDeploymentID": bundle.deployment_id(), "ready": true, "nonModified": true});
    let patch = json!({"status": merged(ready, status)});
    let written = bundle.site.upstream().patch(BUNDLE_DEPLOYMENT, home, &format!("{}/status", bundle.name), &patch);
    wait_cached(bundle.site, &written);
}

fn unready(kind: &str, reason: &str, message: &str) -> Value {
    json!({"ready": false, "conditions": [{"type": kind, "status": "False", "reason": reason, "message": message}]})
}

const NEVER_LATE: &str = "2999-01-01T00:00:00Z";

#[test]
fn hub_status_groups_clusters_by_cause_and_keeps_their_text_harmless() {
    let site = Site::shared();
    let bundle = shop(site);
    for (name, last_seen, status) in [
        ("oslo", NEVER_LATE, unready("Rollout", "RolledBack", "rolled back: Pod web-9srzw crashes \u{1b}[2J")),
        ("rome", NEVER_LATE, unready("Rollout", "RolledBack", "rolled back: Pod web-x7kqz crashes \u{1b}[2J")),
        ("riga", NEVER_LATE, unready("Rollout", "Soaking", "healthy for 2m of 10m")),
        ("ship", "2001-01-01T00:00:00Z", json!({})),
    ] {
        report(&bundle, &add_cluster(&bundle, name, last_seen), status);
    }
    check("hub_status", &site.hub(&["status", &bundle.name, "--selector", "env=far"]));
    let only_it = format!("env=far,fleet.cattle.io/bundle-name={}", bundle.name);
    check("hub_overview", &site.hub(&["status", "-l", &only_it]));
    let found = &site.hub(&["status", &bundle.name, "-o", "json"]).json()["bundles"][0];
    assert_eq!([&found["ready"], &found["clusters"]], [1, 5]);
    assert_eq!(found["groups"][3]["clusters"][0]["name"], site.cluster);
    assert!(site.hub(&["status", "absent"]).failure().contains("there is no bundle"));
}

#[test]
fn hub_wait_needs_every_cluster_names_the_late_and_ends_on_a_rollback() {
    let site = Site::shared();
    let bundle = shop(site);
    let wait = |commit, timeout| site.hub(&["wait", &bundle.name, "--commit", commit, "--timeout", timeout]);
    wait(COMMIT, "1m").success();
    assert!(wait("cafe", "0").stdout.contains("1 at another commit"));

    let home = add_cluster(&bundle, "slow", NEVER_LATE);
    check("hub_wait_late", &wait(COMMIT, "0"));
    let mut waiting = Process::spawn(&mut site.hub_command(&["wait", &bundle.name]), &site.files.join("hub-wait.log"));
    site.eventually("it waits", || waiting.log().contains("1 WaitApplied"));
    report(&bundle, &home, json!({}));
    assert!(site.eventually("it ends", || waiting.exit_status()).success());

    report(&bundle, &home, unready("Rollout", "RolledBack", "not installed: rolled back to revision 1"));
    check("hub_wait_rolled_back", &wait(COMMIT, "1h"));
}

#[test]
fn hub_status_can_follow_changes() {
    let site = Site::shared();
    let bundle = shop(site);
    let log = site.files.join("hub-watch.log");
    let watching = Process::spawn(&mut site.hub_command(&["status", &bundle.name, "--watch"]), &log);
    site.eventually("it shows the bundle", || watching.log().contains("1 of 1"));
    bundle.edit_value("settings", "two");
    site.eventually("it shows the drift", || watching.log().contains("Modified"));
}

#[test]
fn hub_clusters_names_each_agent_and_fits_the_terminal() {
    let site = Site::shared();
    let _bundle = shop(site);
    let only_it = ["clusters", "--cluster", &site.cluster];
    let version = run(&mut mooring(&["--version"])).success();
    let shown = site.hub(&only_it).success();
    assert!(shown.contains(version.trim()) && shown.contains(" v1."), "{shown}");
    let narrow = run(site.hub_command(&only_it).env("COLUMNS", "80")).success();
    assert!(narrow.lines().all(|line| line.chars().count() <= 80), "{narrow}");
}

#[test]
fn a_shell_completes_flags_bundles_and_clusters() {
    let site = Site::shared();
    let bundle = shop(site);
    let complete = |kubeconfig: &std::path::Path, words: &[&str]| {
        let mut asked = mooring(&[&["--", "mooring"], words].concat());
        run(asked.env("MOORING_COMPLETE", "fish").env("KUBECONFIG", kubeconfig)).success()
    };
    let (here, hub) = (site.kubeconfig(), site.upstream().kubeconfig());
    assert!(complete(&here, &["diff", "--sug"]).contains("--suggest-ignore"));
    assert!(complete(&here, &["status", "sho"]).contains(&bundle.name));
    assert!(complete(&hub, &["hub", "retry", "sho"]).contains(&bundle.name));
    assert!(complete(&hub, &["hub", "retry", "--cluster", ""]).contains(&site.cluster));
}
