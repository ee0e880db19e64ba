//! No fault deletes anything, and none needs a person.

mod brakes;
mod crashes;
mod deletion;
mod guards;
mod monitor;
mod offline;
mod sparing;

use e2e::objects::config_map;
use e2e::{Bundle, Site};

/// A deployed bundle with correction on, whose ConfigMap `settings` holds `one`.
#[track_caller]
fn running<'a>(site: &'a Site, stem: &str) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    bundle.wait_synced();
    bundle
}
