//! `status`, `history`, `trace` and `orphans`, and finding the agent.

use e2e::kind::{POD, SECRET};
use e2e::objects::config_map;
use e2e::{Process, Site, run};
use serde_json::json;

use super::{check, check_with, shop, wait_findings, web};

const GENERATED: [(&str, &str); 3] = [
    (r"Pod (\S*)web-\w+-\w{5}\b *", "Pod ${1}web-ID  "),
    (r"ReplicaSet (\S*)web-\w+\b *", "ReplicaSet ${1}web-ID  "),
    (r"(\S) {2,}", "$1  "),
];

#[test]
fn status_and_history_tell_of_drift_and_of_corrections() {
    let site = Site::start();
    let (shop, web) = (shop(&site), web(&site));
    web.edit_value("settings", "edited");
    web.wait_monitor("it is corrected", |monitor| monitor["status"]["operations"][1]["action"] == "correct");
    web.wait_synced();
    shop.edit_value("settings", "edited");
    wait_findings(&shop, 1);

    check("status", &site.cli(&["status"]));
    check("status_of_a_drifted_bundle", &site.cli(&["status", &shop.name]));
    check_with("status_with_pods", &site.cli(&["status", &web.name]), &GENERATED);
    check("history", &site.cli(&["history", &web.name]));
    check("status_of_a_misspelt_bundle", &site.cli(&["status", &shop.name.replace("shop", "shpo")]));
    assert_eq!(site.cli(&["status", "-o", "json"]).json()["bundles"][0]["state"], "OutOfSync");

    site.link.cut();
    let says = |text| site.cli(&["status"]).stdout.contains(text);
    site.eventually("the manager is missed", || says("The manager does not answer, and was last seen"));
    site.agent.stop();
    site.eventually("the agent is missed", || says("The agent is not running"));
}

#[test]
fn a_clusters_text_cannot_steer_the_terminal() {
    const HOSTILE: &str = "\u{9b}2J\u{1b}[2J\u{202e}";
    let site = Site::shared();
    let shop = shop(site);
    shop.edit_value("settings", HOSTILE);
    site.cli(&["hold", &shop.name, "--reason", HOSTILE]).success();
    for command in ["status", "diff"] {
        for format in [&[][..], &["-o", "json"], &["-o", "yaml"]] {
            let printed = site.cli(&[&[command, &shop.name], format].concat()).stdout;
            assert!(printed.contains("u009b") && !printed.contains(['\u{9b}', '\u{1b}', '\u{202e}']), "{printed}");
        }
    }
}

#[test]
fn status_watch_prints_each_change() {
    let site = Site::shared();
    let shop = shop(site);
    let watch = Process::spawn(&mut site.command(&["status", &shop.name, "--watch"]), &site.files.join(&shop.name));
    site.eventually("the first state is printed", || watch.log().contains("Synced"));
    shop.edit_value("settings", "edited");
    site.eventually("the change is printed", || watch.log().contains("OutOfSync"));
}

#[test]
fn among_several_agents_a_bundles_name_settles_which_is_meant() {
    let (site, other) = (Site::shared(), Site::start());
    let shop = shop(site);
    other.wait_contact();
    let asked = run(&mut site.command(&["status"])).failure();
    assert!(
        [&site.namespace, &other.namespace, "--agent-namespace"].iter().all(|word| asked.contains(word)),
        "{asked}"
    );

    let kubeconfig = site.downstream().kubeconfig();
    let found =
        run(&mut e2e::mooring(&["--kubeconfig", kubeconfig.to_str().unwrap(), "-o", "json", "status", &shop.name]));
    assert_eq!(found.json()["agent"]["namespace"], site.namespace);
    let nowhere = run(&mut site.command(&["status", "--agent-namespace", "nowhere"])).failure();
    assert!(nowhere.contains("found no Mooring agent in the namespace nowhere"), "{nowhere}");
}

#[test]
fn trace_follows_owners_and_does_not_trust_copied_annotations() {
    let site = Site::shared();
    let web = web(site);
    let trace = |object: &str| site.cli(&["trace", object, "-n", &web.namespace]);
    let pod = site.downstream().list(POD, &web.namespace, "")[0]["metadata"]["name"].take();
    check_with("trace_of_a_pod", &trace(&format!("po/{}", pod.as_str().unwrap())), &[(r"(?m)/web-[\w-]+$", "/web-ID")]);
    assert!(site.cli(&["-n", &web.namespace, "trace", "deployments.apps", "web"]).success().contains(super::COMMIT));

    let mut copy = config_map("copy", "one");
    copy["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": web.name, "meta.helm.sh/release-namespace": web.namespace});
    site.downstream().create(&web.namespace, &copy);
    check("trace_of_a_copy", &trace("ConfigMap/copy"));
    assert!(trace("cm/absent").failure().contains("is not found"));
}

#[test]
fn orphans_are_what_outlived_a_release() {
    let site = Site::start();
    let shop = shop(&site);
    assert!(site.cli(&["orphans"]).stderr.contains("No orphans found."));
    site.agent.stop();
    shop.delete_object(SECRET, &format!("sh.helm.release.v1.{}.v1", shop.name));
    assert_eq!(site.cli(&["orphans", "-o", "json"]).json()["items"], json!([]), "a bundle still names the release");
    site.downstream().delete(e2e::kind::DRIFT_MONITOR, &site.namespace, &shop.name);
    // Another test may have broken an API for the moment.
    check_with("orphans", &site.cli(&["orphans"]), &[(r"\[stderr\]\n(warning: not searched.*\n)+", "")]);
}
