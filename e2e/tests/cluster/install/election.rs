//! One agent works at a time, on Fleet's Lease.

use e2e::host::tree;
use e2e::kind::LEASE;
use e2e::objects::{config_map, hook, object};
use e2e::site::manager;
use e2e::{Link, Site, SiteBuilder};
use serde_json::json;

/// Long enough that a busy machine does not cost the leader its Lease.
pub fn with_short_lease() -> SiteBuilder {
    Site::builder()
        .env("CATTLE_ELECTION_LEASE_DURATION", "12s")
        .env("CATTLE_ELECTION_RENEW_DEADLINE", "10s")
        .env("CATTLE_ELECTION_RETRY_PERIOD", "1s")
}

fn holder(site: &Site) -> String {
    let lease = site.downstream().get(LEASE, &site.namespace, "fleet-agent").unwrap_or_default();
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default().into()
}

#[test]
fn a_standby_passes_its_probes_does_nothing_and_takes_over_from_a_dead_leader() {
    let site = with_short_lease().start();
    site.barrier();
    let standby = site.agent.replica("standby");
    standby.start();
    standby.wait_ready();
    assert_eq!(standby.probe("/healthz"), Some(200));

    let mut bundle = site.bundle("failover");
    bundle.manifests([config_map("settings", "wanted")]).correct_drift().deploy();
    assert_eq!(standby.metrics().count("mooring_leader", &[]), 0);
    assert_eq!(standby.metrics().count("mooring_helm_runs_total", &[]), 0);
    assert_eq!(site.agent.metrics().count("mooring_leader", &[]), 1);

    site.agent.kill();
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "wanted");
    assert_eq!(holder(&site), "standby");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn the_agent_waits_while_fleets_holds_the_lease() {
    let site = with_short_lease().build();
    let spec = json!({"holderIdentity": "fleets-pod", "leaseDurationSeconds": 3600, "renewTime": "2100-01-01T00:00:00.000000Z"});
    site.downstream().create(&site.namespace, &object(LEASE, "fleet-agent", json!({"spec": spec})));
    let mut bundle = site.bundle("swap");
    bundle.manifests([config_map("settings", "wanted")]).apply();
    let (downstream, upstream) = (site.audit_downstream(), site.audit_upstream());
    site.agent.start();
    site.eventually("the agent has looked at the Lease three times", || {
        downstream.requests().iter().filter(|request| request.resource == "leases").count() >= 3
    });
    let requests = [downstream.requests(), upstream.requests()].concat();
    assert!(!requests.iter().any(e2e::Request::is_write), "{requests:#?}");

    site.downstream().patch(LEASE, &site.namespace, "fleet-agent", &json!({"spec": {"holderIdentity": ""}}));
    bundle.wait_ready();
}

#[test]
fn a_clean_stop_releases_the_lease() {
    let site = Site::start();
    site.barrier();
    assert_eq!(holder(&site), "fleet-agent-0");
    assert!(site.agent.stop().success());
    assert_eq!(holder(&site), "");
}

#[test]
fn a_leader_that_is_cut_off_stops_helm_and_exits() {
    let site = with_short_lease().build();
    let (cluster, gate) = (site.downstream(), site.gate());
    let line = Link::to(cluster.port());
    let kubeconfig =
        cluster.kubeconfig_for(&line.server(), &cluster.token_for(&site.namespace, manager::ACCOUNT), "default");
    site.agent.set("KUBECONFIG", site.files.write("by-line", kubeconfig));
    site.agent.start();
    let mut bundle = site.bundle("cut-off");
    bundle.chart([hook("wait", "pre-install", gate.image()), config_map("settings", "wanted")]).apply();
    gate.wait_for_pods(1);
    let children = site.agent.children();
    assert!(!children.is_empty(), "Helm waits for the hook");

    line.hang();
    assert!(!site.agent.wait_exit().success());
    site.eventually("Helm is gone", || !children.iter().copied().any(tree::is_alive));
}
