//! A bad release undoes itself, and the people on site have a say.

mod on_site;
mod rehearsal;
mod verification;

use e2e::objects::{IMAGE, config_map, deployment};
use e2e::{Bundle, Site};
use serde_json::Value;

/// `value` is what its ConfigMap `settings` holds.
fn version(value: &str, image: &str) -> [Value; 2] {
    [config_map("settings", value), deployment("web", image)]
}

/// Ready with the value `one`, and corrected.
#[track_caller]
fn running<'a>(site: &'a Site, stem: &str, labels: &[(&str, &str)]) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    for (name, value) in labels {
        bundle.label(&format!("mooring.dev/{name}"), value);
    }
    bundle.chart(version("one", IMAGE)).correct_drift().deploy();
    bundle.wait_synced();
    bundle
}

/// Waits until the manager is told of a condition with this reason, and gives its message.
#[track_caller]
fn wait_reason(bundle: &Bundle, kind: &str, reason: &str) -> String {
    let status = bundle.wait_status(reason, |status| e2e::condition(status, kind)["reason"] == reason);
    e2e::condition(&status, kind)["message"].as_str().unwrap_or_default().into()
}

#[track_caller]
fn assert_is_corrected_to(bundle: &Bundle, value: &str) {
    assert_eq!(bundle.value("settings"), value);
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", value);
}
