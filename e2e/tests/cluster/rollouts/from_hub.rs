//! Orders that are given on the manager's cluster.

use e2e::cluster::UNPULLABLE;
use e2e::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP};
use e2e::objects::{IMAGE, hook, object};
use e2e::{Bundle, Output, Site};
use serde_json::json;

use super::windows::night;
use super::{assert_is_corrected_to, running, version, wait_reason};

#[track_caller]
fn order(bundle: &Bundle, verb: &str, flags: &[&str]) -> Output {
    bundle.site.hub(&[&[verb, &bundle.name, "--all"], flags].concat())
}

#[track_caller]
fn wait_result(bundle: &Bundle, verb: &str, result: &str) {
    bundle.wait_monitor(result, |monitor| {
        let mut outcomes = monitor["status"]["hubOrders"].as_array().into_iter().flatten();
        outcomes.any(|each| each["verb"] == verb && each["result"] == result)
    });
}

#[test]
fn an_approval_is_for_the_commit_that_was_reviewed_and_outlasts_its_label() {
    let site = Site::shared();
    let mut bundle = running(site, "reviewed", &[]);
    bundle.label("mooring.dev/approval", "required").chart(version("two", IMAGE)).commit("bbbbbbb").apply();
    wait_reason(&bundle, "Rollout", "AwaitingApproval");
    bundle.wait_monitor("it has the version", |it| it["spec"]["commit"] == "bbbbbbb");
    assert_eq!(order(&bundle, "approve", &["--commit", "aaaaaaa"]).code, Some(1));
    assert_eq!(site.cli(&["approve", &bundle.name, "--commit", "aaaaaaa"]).code, Some(1));
    assert!(order(&bundle, "approve", &["--commit", "bbbbbbb", "--dry-run"]).success().contains("1 WouldSend"));
    assert_is_corrected_to(&bundle, "one");
    order(&bundle, "approve", &["--commit", "bbbbbbb"]).success();
    bundle.wait_ready();
    site.eventually("the journal names the caller", || {
        site.cli(&["history", &bundle.name]).stdout.contains("admin (via hub)")
    });

    bundle.label("mooring.dev/approval", "none").chart(version("three", IMAGE)).commit("ccccccc").apply();
    wait_reason(&bundle, "Rollout", "AwaitingApproval");
    order(&bundle, "approve", &["--commit", "ccccccc"]).success();
    bundle.wait_ready();
    bundle.chart(version("four", IMAGE)).commit("ddddddd").deploy();
}

#[test]
fn a_rollback_reaches_a_cluster_that_was_away_and_is_carried_out_once() {
    let site = Site::start();
    let mut bundle = site.bundle("away");
    bundle.chart(version("one", IMAGE)).correct_drift().commit("aaaaaaa").deploy();
    bundle.chart(version("two", IMAGE)).commit("bbbbbbb").deploy();
    site.link.cut();
    let unanswered = order(&bundle, "rollback", &["--reason", "tills are slow", "--timeout", "0"]);
    assert!(unanswered.code == Some(1) && unanswered.stdout.contains(&site.cluster), "{}", unanswered.stdout);
    let backup = site.upstream().get(BUNDLE_DEPLOYMENT, &site.cluster_namespace, &bundle.name).unwrap();
    site.link.restore();
    wait_result(&bundle, "rollback", "Done");
    assert_eq!(bundle.value("settings"), "one");
    site.eventually("the hub shows both commits", || {
        let group = &site.hub(&["status", &bundle.name, "-o", "json"]).json()["bundles"][0]["groups"][0];
        [&group["state"], &group["runningCommit"], &group["commit"]] == ["RolledBack", "aaaaaaa", "bbbbbbb"]
    });
    assert!(order(&bundle, "sync", &[]).stdout.contains("1 Refused"));

    order(&bundle, "retry", &[]).success();
    bundle.wait_ready();
    site.agent.kill();
    let restored = json!([{"op": "add", "path": "/metadata/annotations", "value": backup["metadata"]["annotations"]}]);
    site.upstream().patch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, &bundle.name, &restored);
    site.agent.start();
    order(&bundle, "sync", &[]).success();
    assert_is_corrected_to(&bundle, "two");
}

#[test]
fn an_order_holds_against_a_version_that_came_with_it_and_yields_to_a_later_one_on_site() {
    let site = Site::start();
    let mut bundle = running(&site, "restrained", &[]);
    site.link.cut();
    bundle.chart(version("two", IMAGE)).apply();
    order(&bundle, "rollback", &["--reason", "never mind", "--no-wait"]).success();
    order(&bundle, "hold", &["--for", "1d", "--no-wait"]).success();
    site.cli(&["resume", &bundle.name]).success();
    order(&bundle, "suspend", &["--reason", "stock taking", "--no-wait"]).success();
    site.link.restore();
    wait_result(&bundle, "suspend", "Done");
    wait_result(&bundle, "hold", "Superseded");
    wait_result(&bundle, "rollback", "Superseded");
    assert_is_corrected_to(&bundle, "one");
    order(&bundle, "resume", &[]).success();
    bundle.wait_ready();
}

#[test]
fn a_version_that_waits_for_its_window_can_be_kept_out_or_let_through() {
    let site = Site::builder().env("MOORING_WINDOWS", night(false)).env("MOORING_WINDOW", "night").start();
    let mut bundle = running(&site, "urgent", &[]);
    bundle.chart(version("two", IMAGE)).commit("bbbbbbb").apply();
    wait_reason(&bundle, "Rollout", "AwaitingWindow");
    assert!(order(&bundle, "rollback", &["--reason", "it is bad"]).success().contains("kept out"));
    assert!(order(&bundle, "deploy", &["--reason", "now"]).stdout.contains("1 Refused"));
    assert_is_corrected_to(&bundle, "one");
    bundle.chart(version("three", IMAGE)).commit("ccccccc").apply();
    order(&bundle, "deploy", &["--reason", "security fix"]).success();
    bundle.wait_ready();
}

#[test]
fn a_commit_is_approved_ahead_of_a_clusters_turn_and_no_wait_passes_before() {
    let site = Site::shared();
    let mut bundle = site.bundle("later");
    bundle.label("fleet.cattle.io/managed", "true").chart(version("one", IMAGE)).commit("aaaaaaa").deploy();
    bundle.label("mooring.dev/approval", "required").commit("bbbbbbb").apply();
    bundle.wait_monitor("it has the labels", |it| it["spec"]["announced"]["commit"] == "bbbbbbb");
    let wait = ["wait", &bundle.name, "--commit", "bbbbbbb", "--timeout", "0"];
    assert_eq!([site.cli(&wait).code, site.hub(&wait).code], [Some(1); 2]);
    assert!(order(&bundle, "approve", &["--commit", "bbbbbbb"]).success().contains("1 Waiting"));
    bundle.chart(version("two", IMAGE)).deploy();
    site.hub(&["wait", &bundle.name, "--commit", "bbbbbbb"]).success();
}

#[test]
fn a_rollback_does_not_wait_for_a_hook_that_hangs_and_a_paused_bundle_still_answers() {
    let site = Site::shared();
    let mut bundle = running(site, "hanging", &[]);
    let objects = version("two", IMAGE).into_iter().chain([hook("migrate", "post-upgrade", UNPULLABLE)]);
    bundle.chart(objects).commit("bbbbbbb").apply();
    bundle.wait_value("settings", "two");
    order(&bundle, "rollback", &["--reason", "it hangs", "--timeout", "2m"]).success();
    assert_eq!(bundle.value("settings"), "one");
    bundle.spec(json!({"paused": true})).apply();
    order(&bundle, "resume", &[]).success();
    order(&bundle, "hold", &[]).success();
}

#[test]
fn drift_shows_with_its_author_and_its_hold_until_a_sync() {
    let site = Site::shared();
    let bundle = running(site, "hot-fix", &[]);
    order(&bundle, "hold", &["--reason", "the outage"]).success();
    let fix = object(CONFIG_MAP, "settings", json!({"data": {"value": "fixed"}}));
    site.downstream().patch_as("vi", CONFIG_MAP, &bundle.namespace, "settings", &fix);
    site.eventually("the hub tells of it", || {
        let shown = site.hub(&["status", &bundle.name]).stdout;
        shown.contains("the outage") && shown.contains("modified by vi: /data/value")
    });
    assert!(order(&bundle, "sync", &[]).success().contains("1 object was corrected"));
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn an_order_names_its_clusters_and_a_slip_is_caught() {
    let site = Site::shared();
    let bundle = running(site, "slips", &[]);
    let fails = |arguments: &[&str]| site.hub(&[&["resume"], arguments].concat()).failure();
    for targets in [&[][..], &["--selector", ""], &["--all", "--cluster", &site.cluster]] {
        assert!(fails(&[&[&*bundle.name], targets].concat()).contains("say which clusters"));
    }
    assert!(fails(&[&bundle.name, "--cluster", &format!("{}x", site.cluster)]).contains("did you mean"));
    assert!(fails(&[&format!("{}x", bundle.name), "--all"]).contains(&format!("did you mean {}?", bundle.name)));

    let garbled = json!({"metadata": {"annotations": {"v1.order.mooring.dev/rollback": "now"}}});
    site.upstream().patch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, &bundle.name, &garbled);
    bundle.wait_false("RulesValid", "v1.order.mooring.dev/rollback cannot be read");
}
