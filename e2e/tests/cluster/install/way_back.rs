//! Going back to Fleet's agent, which upgrades by the newest record's method and never forces.

use e2e::Site;
use e2e::kind::LEASE;
use e2e::objects::config_map;
use serde_json::json;

use crate::bundles::claim;

const LOGIN: &str = include_str!("../secrecy/login.yaml");

#[test]
fn what_needs_mooring_is_named_and_nothing_of_it_is_shown_as_current_afterwards() {
    let site = Site::start();
    let (mut plain, mut guarded, mut encrypted) = (site.bundle("plain"), site.bundle("guarded"), site.bundle("sealed"));
    plain.manifests([config_map("settings", "one"), claim(&plain)]).deploy();
    assert!(site.cli(&["preflight", "--back"]).success().contains("No bundle needs Mooring"));

    plain.manifests([config_map("settings", "two")]).deploy();
    let record = plain.records().pop().unwrap();
    assert_eq!(record.release["apply_method"], "csa", "it is written before the deploy is reported");
    guarded.label("mooring.dev/approval", "required").manifests([config_map("settings", "one")]).apply();
    encrypted.file("login.yaml", LOGIN).apply();
    guarded.wait_monitor("it waits", |monitor| monitor["status"].to_string().contains("AwaitingApproval"));
    encrypted.wait_monitor("it lacks its key", |monitor| monitor["status"].to_string().contains("sops-age"));
    let named = site.cli(&["preflight", "--back"]);
    for words in ["the version that waits", "sops files", "persistentvolumeclaim"] {
        assert!(named.stdout.contains(words) && named.code == Some(1), "{}{}", named.stdout, named.stderr);
    }

    site.agent.stop();
    let mut term = 0;
    let refusal = site.eventually("a later second shows on the Lease", || {
        term += 1;
        let spec =
            json!({"holderIdentity": "fleet", "acquireTime": "2030-01-01T00:00:00.000000Z", "leaseTransitions": term});
        let lease = json!({"apiVersion": LEASE.0, "kind": LEASE.1, "metadata": {"name": "fleet-agent"}, "spec": spec});
        site.downstream().apply("fleetagent", &site.namespace, &lease);
        Some(site.cli(&["removals"]).stderr).filter(|text| text.contains("Fleet's agent has taken over"))
    });
    assert_eq!(site.cli(&["approve", &guarded.name]).stderr, refusal);
    let shown = site.cli(&["status"]).stdout;
    assert!(shown.contains(&plain.name) && !shown.to_lowercase().contains("approv"), "{shown}");
}
