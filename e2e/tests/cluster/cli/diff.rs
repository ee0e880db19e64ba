//! `diff`, and the snapshot from which `detect` finds the same.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kind::{SECRET, SERVICE};
use e2e::objects::{config_map, secret};
use e2e::{Bundle, Site, mooring, run};
use serde_json::json;

use super::{PASSWORD, check, shop, wait_findings};

const OTHER_PASSWORD: &str = "battery-staple";

fn drift(shop: &Bundle) {
    shop.edit_value("settings", "edited");
    shop.edit(SECRET, "login", &json!({"stringData": {"password": OTHER_PASSWORD}}));
    shop.delete_object(SERVICE, "web");
}

#[track_caller]
fn assert_masked(text: &str) {
    for value in [PASSWORD, OTHER_PASSWORD] {
        assert!(!text.contains(value) && !text.contains(&BASE64_STANDARD.encode(value)), "{text}");
    }
}

#[test]
fn diff_shows_who_changed_what_and_its_suggestion_is_accepted_by_the_agent() {
    let site = Site::shared();
    let mut shop = shop(site);
    check("diff_same", &site.cli(&["diff", &shop.name]));
    drift(&shop);
    wait_findings(&shop, 3);
    let hash = (r"(rio.cattle.io/hash:) \S+", "$1 HASH");
    super::check_with("diff", &site.cli(&["diff", &shop.name]), &[hash]);
    check("diff_suggest_ignore", &site.cli(&["diff", &shop.name, "--suggest-ignore"]));
    assert_eq!(shop.value("settings"), "edited");

    let coloured =
        |no_color| run(site.command(&["diff", &shop.name]).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color)).stdout;
    assert!(coloured("").contains("\u{1b}[31m-  value: edited") && !coloured("1").contains('\u{1b}'));

    let printed = site.cli(&["diff", &shop.name, "-o", "json"]).stdout;
    assert_masked(&printed);
    let patches = serde_json::from_str::<serde_json::Value>(&printed).unwrap()["bundles"][0]["comparePatches"].take();
    shop.options(json!({"diff": {"comparePatches": patches}})).apply();
    wait_findings(&shop, 0);
    assert_eq!(site.cli(&["diff", &shop.name]).success(), "");
}

#[test]
fn diff_masks_a_value_that_came_from_a_secret_also_after_that_has_changed() {
    let site = Site::shared();
    let mut bundle = site.bundle("values");
    let write = |password| {
        site.downstream().apply(
            "test",
            &bundle.namespace,
            &secret("values", &[("values.yaml", &format!("password: {password}"))]),
        )
    };
    site.downstream().ensure("", &e2e::objects::namespace(&bundle.namespace));
    write(PASSWORD);
    let namespace = bundle.namespace.clone();
    bundle.chart([config_map("settings", "db://app:{{ .Values.password }}@db")]);
    bundle.options(json!({"helm": {"valuesFrom": [{"secretKeyRef": {"name": "values"}}]}})).deploy();
    bundle.spec(json!({"paused": true})).apply();
    bundle.wait_monitor("it is paused", |monitor| monitor["spec"]["paused"] == true);

    site.downstream().apply(
        "test",
        &namespace,
        &secret("values", &[("values.yaml", &format!("password: {OTHER_PASSWORD}"))]),
    );
    bundle.edit_value("settings", &format!("db://app:{OTHER_PASSWORD}@db"));
    let printed = site.cli(&["diff", &bundle.name]).stdout;
    assert_masked(&printed);
    assert!(printed.contains("*** (desired)") && !printed.contains("db://"), "{printed}");
}

#[test]
fn detect_finds_in_a_snapshot_what_the_agent_found() {
    let site = Site::shared();
    let shop = shop(site);
    drift(&shop);
    wait_findings(&shop, 3);
    let dir = site.files.join(&shop.name);
    let snapshot = || site.cli(&["snapshot", &shop.name, "--dir", dir.to_str().unwrap()]);
    super::check_with("snapshot", &snapshot(), &[(r" /\S*/", " DIR/")]);
    assert!(snapshot().failure().contains("it exists"));

    let [spec, status] = ["spec", "status"].map(|part| dir.join(format!("{}.{part}.json", shop.name)));
    for file in [&spec, &status] {
        assert_masked(&fs::read_to_string(file).unwrap());
    }
    let detect = || {
        let mut command = mooring(&["detect"]);
        command.arg("--spec").arg(&spec).arg("--status").arg(&status);
        command
    };
    check("detect", &run(&mut detect()));
    let detected: serde_json::Value = serde_json::from_str(&run(detect().args(["-o", "json"])).stdout).unwrap();
    let reported = shop.monitor().unwrap()["status"]["findings"].take();
    assert!(
        reported.as_array().unwrap().iter().all(|finding| detected["findings"].as_array().unwrap().contains(finding)),
        "{detected}"
    );
}
