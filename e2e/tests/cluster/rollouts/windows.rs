//! A new version waits for its window.

use std::time::SystemTime;

use e2e::Site;
use e2e::objects::IMAGE;

use super::{assert_is_corrected_to, running, version, wait_reason};

/// The window `night`, which is closed for the next hour at least, or open for as long.
pub fn night(is_open: bool) -> String {
    let hour = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600;
    let (start, end) = ((hour + if is_open { 23 } else { 2 }) % 24, (hour + 3) % 24);
    format!("\u{feff}night:\r\n  days: Monday-Sunday\r\n  start: {start}:00\r\n  end: {end}:00\r\n  timeZone: UTC\r\n")
}

#[test]
fn a_version_waits_for_its_window_unless_an_operator_lets_it_through() {
    let site = Site::builder().env("MOORING_WINDOWS", night(false)).env("MOORING_WINDOW", "night").start();
    let mut bundle = running(&site, "nightly", &[]);
    let name = bundle.name.clone();
    bundle.chart(version("two", IMAGE)).commit("c0ffee1").apply();
    assert!(wait_reason(&bundle, "Rollout", "AwaitingWindow").contains("the window night, which opens on"));
    assert_is_corrected_to(&bundle, "one");

    site.cli(&["deploy", &name, "--reason", "security fix"]).success();
    bundle.wait_ready();
    let history = site.cli(&["history", &name]).success();
    let is_it = |line: &str| ["deploy-now", "c0ffee1", "admin", "security fix"].iter().all(|word| line.contains(word));
    assert!(history.lines().any(is_it), "{history}");

    bundle.chart(version("three", IMAGE)).apply();
    wait_reason(&bundle, "Rollout", "AwaitingWindow");
    assert_is_corrected_to(&bundle, "two");
    site.agent.set("MOORING_WINDOWS", night(true));
    site.agent.restart();
    bundle.wait_ready();
    assert_eq!(bundle.value("settings"), "three");
}

#[test]
fn an_unknown_window_is_reported_at_once_and_keeps_new_versions_out() {
    let mut bundle = running(Site::shared(), "misspelt", &[("window", "nigth")]);
    bundle.wait_false("RulesValid", "\"nigth\", which is unknown");
    bundle.chart(version("two", IMAGE)).apply();
    bundle.wait_false("Deployed", "\"nigth\", which is unknown");
    assert_is_corrected_to(&bundle, "one");
    bundle.label("mooring.dev/window", "none").deploy();
}
