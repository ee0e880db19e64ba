//! Ordinary changes deploy at the first attempt, however the release's objects were written.

mod crds;
mod exclusive;
mod hooks;
mod immutable;
mod lenient;
mod versions;

use e2e::{Bundle, Kind, Site};
use serde_json::{Value, json};

use crate::bundles::last_revision;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    ServerSide,
    ClientSide,
    /// Server-side, with the fields owned by Fleet's agent.
    Fleet,
}

/// A bundle for each style. Its name says which, for when a test fails.
fn each_style() -> impl Iterator<Item = (Style, Bundle<'static>)> {
    let styles = [(Style::ServerSide, "server-side"), (Style::ClientSide, "client-side"), (Style::Fleet, "of-fleet")];
    styles.into_iter().map(|(style, stem)| {
        let mut bundle = Site::shared().bundle(stem);
        bundle.options(json!({"helm": {"takeOwnership": style == Style::ClientSide}}));
        (style, bundle)
    })
}

#[track_caller]
fn install(style: Style, bundle: &mut Bundle, objects: impl IntoIterator<Item = Value>) {
    let objects: Vec<_> = objects.into_iter().collect();
    bundle.chart(objects.clone()).deploy();
    for object in objects.iter().filter(|_| style == Style::Fleet) {
        if let Some(name) = object["metadata"]["name"].as_str() {
            hand_fields_to_fleet(bundle, Kind::of(object), name);
        }
    }
}

/// The Helm program cannot be told another name, so the name is changed after it.
#[track_caller]
pub fn hand_fields_to_fleet(bundle: &Bundle, kind: Kind, name: &str) {
    let owners = bundle.live(kind, name)["metadata"]["managedFields"].take();
    let rename = |owner: &Value| {
        let mut owner = owner.clone();
        if owner["manager"] == "helm" {
            owner["manager"] = "fleetagent".into();
        }
        owner
    };
    let owners: Vec<_> = owners.as_array().unwrap().iter().map(rename).collect();
    let live = bundle.edit(kind, name, &json!([{"op": "replace", "path": "/metadata/managedFields", "value": owners}]));
    assert!(live["metadata"]["managedFields"].as_array().unwrap().iter().any(|owner| owner["manager"] == "fleetagent"));
}

/// It takes one revision, and leaves no drift.
#[track_caller]
fn upgrade(bundle: &mut Bundle, objects: impl IntoIterator<Item = Value>) {
    let before = last_revision(bundle);
    bundle.chart(objects).deploy();
    assert_eq!(last_revision(bundle), before + 1);
}
