//! Each command against real clusters, with snapshots of what it prints.

mod diff;
mod doctor;
mod folders;
mod hub;
mod next;
mod page;
mod preflight;
mod requests;
mod status;

use e2e::objects::{IMAGE, config_map, deployment, secret, service};
use e2e::{Bundle, Output, Site};
use serde_json::Value;

const COMMIT: &str = "1f0c9a7e5b3d2468ace013579bdf02468ace1357";
const PASSWORD: &str = "correct-horse";

/// What differs from run to run. Each stand-in is as wide as what it replaces, or ends its line, so columns hold.
const FILTERS: [(&str, &str); 9] = [
    (r"-\d{4}\b", "-NNNN"),
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "YYYY-MM-DDThh:mm:ssZ"),
    (r"\(in \d+[smhd]\) {2,}", "(in SPAN)  "),
    (r"\(in \d+[smhd]\)", "(in SPAN)"),
    (r"\d+[smhd] ago {2,}", "AGE ago  "),
    (r"\d+[smhd] ago", "AGE ago"),
    (r"(SINCE|CREATED|GOES AHEAD|CHECK-IN) {2,}", "$1  "),
    (r"127\.0\.0\.1:\d+", "ADDRESS"),
    (r"\bv\d+\.\d+\.\d+\S*", "VERSION"),
];

/// Compares the exit code and both outputs with the snapshot `name`.
#[track_caller]
fn check(name: &str, output: &Output) {
    check_with(name, output, &[]);
}

#[track_caller]
fn check_with(name: &str, output: &Output, filters: &[(&str, &str)]) {
    let stderr = if output.stderr.is_empty() { String::new() } else { format!("[stderr]\n{}", output.stderr) };
    let text = format!("{}{stderr}[exit {}]", output.stdout, output.code.unwrap_or(-1));
    assert!(!text.contains(PASSWORD) && !text.contains('\u{1b}'), "{text}");
    let mut settings = insta::Settings::clone_current();
    settings.set_filters([filters, &FILTERS].concat());
    settings.set_snapshot_path("cli/snapshots");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

fn objects() -> Vec<Value> {
    vec![config_map("settings", "one"), secret("login", &[("password", PASSWORD), ("user", "u")]), service("web")]
}

/// Deployed, with correction off.
#[track_caller]
fn shop(site: &Site) -> Bundle<'_> {
    let mut bundle = site.bundle("shop");
    bundle.manifests(objects()).commit(COMMIT).deploy();
    bundle.wait_synced();
    bundle
}

/// Deployed and healthy, with a Pod.
#[track_caller]
fn web(site: &Site) -> Bundle<'_> {
    let mut bundle = site.bundle("web");
    bundle.manifests([config_map("settings", "one"), deployment("web", IMAGE)]).commit(COMMIT).correct_drift().deploy();
    bundle.wait_monitor("it is healthy", |monitor| monitor["status"]["health"] == "Healthy");
    bundle
}

#[track_caller]
fn wait_findings(bundle: &Bundle, count: usize) {
    bundle.wait_monitor("the drift is reported", |monitor| {
        monitor["status"]["findings"].as_array().map_or(0, Vec::len) == count
    });
}
