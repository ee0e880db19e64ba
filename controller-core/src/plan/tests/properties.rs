//! Random edits of a workload, with ownership kept as the API server keeps it.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::plan::patch::Patch;

#[derive(Clone, Debug, PartialEq)]
struct Workload {
    labels: BTreeMap<String, u8>,
    /// Atomic.
    selector: BTreeMap<String, u8>,
    /// Atomic.
    args: Vec<u8>,
    /// Keyed by name.
    containers: BTreeMap<String, BTreeMap<String, u8>>,
}

fn workload() -> impl Strategy<Value = Workload> {
    let map = || prop::collection::btree_map("[a-c]", 0..3u8, 0..4);
    (map(), map(), prop::collection::vec(0..3u8, 0..4), prop::collection::btree_map("[x-z]", map(), 0..4))
        .prop_map(|(labels, selector, args, containers)| Workload { labels, selector, args, containers })
}

impl Workload {
    fn object(&self) -> Value {
        let container = |(name, fields)| {
            let mut container = json!(fields);
            // The image keeps an added container from looking like a renamed one.
            (container["name"], container["image"]) = (json!(name), json!(name));
            container
        };
        let containers: Value = self.containers.iter().map(container).collect();
        json!({"spec": {"labels": self.labels, "selector": self.selector, "args": self.args, "containers": containers}})
    }

    /// What differs from `desired` is the editor's; the rest is still ours.
    fn edited_from(&self, desired: &Self) -> Value {
        let (mut ours, mut theirs) = (json!({}), json!({}));
        let mut own = |is_ours: bool, path: &[&str]| {
            let set = if is_ours { &mut ours } else { &mut theirs };
            *path.iter().fold(&mut set["f:spec"], |set, step| &mut set[step]) = json!({});
        };
        own(self.selector == desired.selector, &["f:selector"]);
        own(self.args == desired.args, &["f:args"]);
        for (key, value) in &self.labels {
            own(desired.labels.get(key) == Some(value), &["f:labels", &format!("f:{key}")]);
        }
        for (name, fields) in &self.containers {
            let (element, before) = (format!(r#"k:{{"name":"{name}"}}"#), desired.containers.get(name));
            for step in [".", "f:name", "f:image"] {
                own(before.is_some(), &["f:containers", &element, step]);
            }
            for (key, value) in fields {
                own(
                    before.and_then(|before| before.get(key)) == Some(value),
                    &["f:containers", &element, &format!("f:{key}")],
                );
            }
        }
        owned(self.object(), &[("helm", ours), ("kubectl-edit", theirs)])
    }
}

fn patched(live: &Value, found: Option<Comparison>) -> Value {
    let mut after = live.clone();
    if let Some(found) = found {
        json_patch::merge(&mut after, Patch::between(live, &found.target, true).body());
    }
    after
}

const IGNORABLE: [&str; 6] =
    ["/spec/labels/a", "/spec/labels", "/spec/selector/b", "/spec/selector", "/spec/args", "/spec/containers"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_patch_leaves_no_drift_and_changes_no_ignored_field(
        desired in workload(), edited in workload(), ignored in prop::sample::subsequence(&IGNORABLE[..], 0..3), strict: bool,
    ) {
        let rules = IgnoreRules { strict, ..ignoring(&ignored) };
        let live = edited.edited_from(&desired);
        let after = patched(&live, compare_with(&desired.object(), &live, &rules));
        prop_assert!(compare_with(&desired.object(), &after, &rules).is_none(), "{after}");
        for pointer in ignored {
            prop_assert_eq!(after.pointer(pointer), live.pointer(pointer), "{}", pointer);
        }
    }

    #[test]
    fn a_patch_restores_all_that_is_declared_and_keeps_all_that_others_added(desired in workload(), edited in workload()) {
        let mut expected = Workload { selector: desired.selector.clone(), args: desired.args.clone(), ..edited.clone() };
        expected.labels.extend(desired.labels.clone());
        for (name, fields) in &desired.containers {
            expected.containers.entry(name.clone()).or_default().extend(fields.clone());
        }
        let live = edited.edited_from(&desired);
        let found = compare_with(&desired.object(), &live, &IgnoreRules::default());
        prop_assert_eq!(found.is_none(), expected == edited);
        let mut after = patched(&live, found);
        after["spec"]["containers"].as_array_mut().unwrap().sort_by_key(|container| container["name"].to_string());
        prop_assert_eq!(&after["spec"], &expected.object()["spec"]);
    }
}
