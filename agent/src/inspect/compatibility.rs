//! What releases bfd61f5 (0.1.0) and 3f83f92 stored opens whole. They wrote the fixtures, on a real cluster: never edit them.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::snapshot::{Snapshot, open};
use controller_core::api::drift_monitor::{
    CONNECTED, CONTACT_LEASE, DriftMonitorSpec, DriftMonitorStatus, HOLD_REASON, HOLD_UNTIL,
};
use controller_core::api::lenient;
use controller_core::api::object::Object;
use controller_core::detect::snapshot::{Observed, Wanted};
use controller_core::helm::record::Record;

const RECORD: &[u8] = include_bytes!("fixtures/0.1.0/record.json");
const MONITOR: &[u8] = include_bytes!("fixtures/0.1.0/monitor.json");
const LEASE: &[u8] = include_bytes!("fixtures/0.1.0/lease.json");
const SPEC: &[u8] = include_bytes!("fixtures/0.1.0/shop.spec.json");
const STATUS: &[u8] = include_bytes!("fixtures/0.1.0/shop.status.json");

fn parse(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap()
}

/// Every field of `stored` is in `opened`, which may have more.
fn assert_whole(stored: &Value, opened: &Value, path: &str) {
    match (stored, opened) {
        (Value::Object(members), Value::Object(_)) => {
            for (key, member) in members {
                assert_whole(member, &opened[key], &format!("{path}/{key}"));
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (index, item) in items.iter().enumerate() {
                assert_whole(item, &opened[index], &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(stored, opened, "at {path}"),
    }
}

#[test]
fn a_helm_record_opens_with_its_stamp() {
    let record = Record::decode(parse(RECORD)).unwrap();
    let stamp = json!({
        "revision": 1,
        "deploymentID": parse(MONITOR)["status"]["deploymentID"],
        "inputs": "74b5d4ff5eeeeca86b3c32822d5878293f0deb8cfc52a646429b561ac79b9925",
        "clusterNamespace": "cluster-site-0001",
        "kubeVersion": "v1.34.3",
        "agentBundle": false,
    });
    let origin = json!({
        "bundle": "shop",
        "agentNamespace": "cattle-fleet-system",
        "serviceAccount": "",
        "keepResources": false,
        "commit": "0123456789abcdef0123456789abcdef01234567",
        "stamp": stamp,
    });
    let revision = json!({
        "number": 1, "phase": "deployed", "rollback": false, "removing": false, "serverSide": true,
        "writtenAt": 1_798_273_481, "origin": origin,
    });
    assert_whole(&revision, &json!(record.revision), "");
    assert!(record.revision.is_original() && record.has_delete_hooks);
    assert_eq!(json!(record.values().unwrap()), json!({"greeting": "hello", "token": "made-up-token"}));
    let objects = futures::FutureExt::now_or_never(record.objects()).unwrap().unwrap();
    assert_eq!(objects.iter().map(Object::name).collect::<Vec<_>>(), ["login", "settings", "web"]);
}

#[test]
fn a_drift_monitor_opens_with_its_hold_its_rejection_and_its_held_removal() {
    let monitor = parse(MONITOR);
    let spec: DriftMonitorSpec = lenient::decode(monitor["spec"].clone()).unwrap();
    let status: DriftMonitorStatus = lenient::decode(monitor["status"].clone()).unwrap();
    assert_whole(&monitor["spec"], &json!(spec), "/spec");
    assert_whole(&monitor["status"], &json!(status), "/status");
    assert!(status.rejected.is_some() && status.held_removals.len() == 1);
    assert_eq!(monitor.annotation(HOLD_REASON), "a hot fix");
    monitor.annotation(HOLD_UNTIL).parse::<Timestamp>().unwrap();
}

#[test]
fn the_lease_of_the_last_contact_opens() {
    let lease = parse(LEASE);
    assert_eq!((lease.name(), lease.annotation(CONNECTED)), (CONTACT_LEASE, "true"));
    lease.text("/spec/renewTime").parse::<Timestamp>().unwrap();
}

#[test]
fn both_snapshots_open_and_give_the_findings_that_they_gave() {
    let wanted = open::<Wanted>(SPEC, "mooring.dev/spec-snapshot/v1", "spec").unwrap();
    let observed = open::<Observed>(STATUS, "mooring.dev/status-snapshot/v1", "status").unwrap();
    for (text, bundle, mut opened) in [(SPEC, wanted.0, json!(wanted.1)), (STATUS, observed.0, json!(observed.1))] {
        let stored = parse(text);
        (opened["format"], opened["bundle"]) = (stored["format"].clone(), bundle.into());
        assert_whole(&stored, &opened, "");
    }
    let detected = Snapshot::detect(SPEC, STATUS).unwrap();
    let mut found: Vec<_> =
        detected.findings.iter().map(|each| (&*each.id, &*each.object.as_ref().unwrap().name)).collect();
    found.sort_unstable();
    assert_eq!(found, [("ObjectMissing", "web"), ("ObjectModified", "login"), ("ObjectModified", "settings")]);
    assert_eq!(detected.error, None);
}

#[test]
fn the_second_stamp_opens_with_its_way_back_and_its_verdict() {
    let open = |text| json!(Record::decode(parse(text)).unwrap().revision);
    let passed = open(include_bytes!("fixtures/3f83f92/passed.json"));
    let soaking = open(include_bytes!("fixtures/3f83f92/soaking.json"));
    assert_eq!((&passed["verdict"], &passed["origin"]["stamp"]["verify"]), (&json!("passed"), &json!({})));
    // Helm has copied the label of that verdict to the next revision, for which it does not hold.
    assert_eq!((&soaking["verdict"], &soaking["origin"]["stamp"]["verify"]), (&Value::Null, &json!({"fallback": 1})));
}

#[test]
fn a_drift_monitor_opens_with_its_rollout() {
    let monitor = parse(include_bytes!("fixtures/3f83f92/monitor.json"));
    let spec: DriftMonitorSpec = lenient::decode(monitor["spec"].clone()).unwrap();
    let status: DriftMonitorStatus = lenient::decode(monitor["status"].clone()).unwrap();
    assert_whole(&monitor["spec"], &json!(spec), "/spec");
    assert_whole(&monitor["status"], &json!(status), "/status");
    assert_eq!((spec.rollout.rollback, spec.rollout.soak_seconds), (true, 3600));
}
