//! A night with no link.

use std::time::{Duration, SystemTime};

use e2e::objects::config_map;
use e2e::wait::{eventually_within, time_of_day};
use e2e::{Bundle, condition};
use serde_json::{Value, json};

use crate::rig;
use crate::workloads::{Release, SERVES, web};

/// Enough for a new agent to start, and to prepare two versions.
const DAY: Duration = Duration::from_mins(5);

/// The image's only program is `/sleep`.
fn sleeping(image: &str, length: &str) -> Value {
    web("", json!({"image": image, "command": ["/sleep", length]}))
}

fn rollout(bundle: &Bundle) -> Value {
    condition(&bundle.monitor().unwrap()["status"], "Rollout").clone()
}

#[test]
fn what_was_prepared_by_day_runs_or_is_undone_after_a_reboot_with_no_link_and_no_registry() {
    let rig = rig::alone();
    let [mut good, mut bad] = ["good", "bad"].map(|stem| Release::running(&rig.site, stem, web(SERVES, json!({}))));
    let dusk = SystemTime::now() + DAY + Duration::from_mins(1);
    let night =
        json!({"start": time_of_day(dusk), "end": time_of_day(dusk + Duration::from_hours(1)), "timeZone": "UTC"});
    rig.upgrade(json!({"mooring": {"windows": {"night": night}}}));
    let image = rig.registry.push_without_shell("2", 16);
    for (release, length) in [(&mut good, "999999"), (&mut bad, "nonsense")] {
        release.kubectl(&["label", "namespace", &release.namespace, "pod-security.kubernetes.io/enforce=restricted"]);
        release.label("mooring.dev/window", "night").label("mooring.dev/pull-ahead", "true");
        release.label("mooring.dev/verify-timeout", "90s");
        release.chart([config_map("settings", "two"), sleeping(&image, length)]).apply();
    }
    for release in [&good, &bad] {
        release.wait_status("it is prepared", |status| condition(status, "Prepared")["status"] == "True");
        release.kubectl(&["label", "namespace", &release.namespace, "pod-security.kubernetes.io/enforce-"]);
    }

    let cut = [&rig.site.link, &rig.registry.link].map(rig::cut);
    assert_eq!([good.value("settings"), bad.value("settings")], ["one", "one"]);
    rig.machine.reboot();
    eventually_within(DAY * 3, "the good version is deployed", || good.value("settings") == "two");
    rig.site.eventually("the good version runs, and has passed", || {
        let runs = |pod: &Value| pod["spec"]["containers"][0]["image"] == *image && pod["status"]["phase"] == "Running";
        good.pods().iter().any(runs) && rollout(&good).is_null()
    });
    rig.site.eventually("the bad version is undone", || {
        rollout(&bad)["reason"] == "RolledBack" && bad.value("settings") == "one"
    });

    drop(cut);
    good.wait_ready();
    assert!(bad.wait_false("Rollout", "was rolled back").contains("exits with code 1"));
}
