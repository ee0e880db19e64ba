//! How the agent starts, idles and stops.

use std::ffi::OsStr;

use e2e::kind::{CLUSTER, LEASE};
use e2e::objects::{IMAGE, config_map, deployment, hook, secret, service};
use e2e::site::manager::FLEET_NAMESPACE;
use e2e::{Site, run};

#[test]
fn bad_start_up_input_stops_the_agent_with_its_cause() {
    let site = Site::builder().build();
    let old_helm = site.files.script("old-helm", "echo v4.2.3");
    let garbage = site.files.write("garbage.kubeconfig", "clusters: [unclosed");
    let absent = site.files.join("absent");
    let variables: [(&str, &OsStr, &[&str]); 8] = [
        ("PATH", absent.as_ref(), &["helm", "PATH"]),
        ("MOORING_HELM", old_helm.as_ref(), &["4.2.3", "4.2.4"]),
        ("KUBECONFIG", garbage.as_ref(), &["garbage.kubeconfig"]),
        ("KUBECONFIG", absent.as_ref(), &["absent"]),
        ("NAMESPACE", "".as_ref(), &["NAMESPACE"]),
        ("CHECKIN_INTERVAL", "soon".as_ref(), &["soon"]),
        ("DRIFT_RECONCILER_WORKERS", "many".as_ref(), &["many"]),
        ("MOORING_UPSTREAM_KUBECONFIG", garbage.as_ref(), &["garbage.kubeconfig"]),
    ];
    for (variable, value, expected) in variables {
        let message = run(site.agent.command().env(variable, value)).failure();
        assert!(
            expected.iter().all(|text| message.contains(text)),
            "{variable}: {expected:?} are not all in {message}"
        );
    }
    let message = run(site.agent.command().arg("--name-space=x")).failure();
    assert!(message.contains("--name-space") && message.contains("--namespace"), "{message}");
}

#[test]
fn the_agent_takes_its_lease_checks_in_and_is_never_refused_by_the_manager() {
    let site = Site::builder().build();
    let audit = site.audit_upstream();
    site.agent.start();
    site.agent.wait_ready();
    site.barrier();

    assert_eq!(site.agent.probe("/healthz"), Some(200));
    let lease = site.downstream().get(LEASE, &site.namespace, "fleet-agent").unwrap();
    assert_eq!(lease["spec"]["holderIdentity"], "fleet-agent-0");
    let cluster = site.eventually("it has checked in", || {
        let cluster = site.upstream().get(CLUSTER, FLEET_NAMESPACE, &site.cluster);
        cluster.filter(|cluster| cluster["status"]["agent"]["lastSeen"].is_string())
    });
    assert_eq!(cluster["status"]["agent"]["namespace"], site.namespace);
    let refused: Vec<_> = audit.requests().into_iter().filter(|request| request.code == 403).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn an_upstream_kubeconfig_replaces_the_registration() {
    let site = Site::builder().unregistered().build();
    let text = site.upstream().kubeconfig_for(&site.link.server(), &site.upstream_token, "default");
    let file = site.files.write("upstream.kubeconfig", text);
    let flags = ["--upstream-kubeconfig", file.to_str().unwrap(), "--cluster-namespace", &site.cluster_namespace];
    site.agent.set_arguments(&flags);
    site.agent.start();

    let mut bundle = site.bundle("direct");
    bundle.manifests([config_map("settings", "one")]).deploy();
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn sigterm_lets_helm_finish() {
    let site = Site::start();
    let (mut bundle, gate) = (site.bundle("graceful"), site.gate());
    bundle.chart([config_map("settings", "one"), hook("migrate", "pre-install", gate.image())]).apply();
    gate.wait_for_pods(1);

    site.agent.terminate();
    // Another agent's deploy takes far longer than an exit would.
    Site::shared().barrier();
    assert!(site.agent.is_running());
    gate.open();
    assert!(site.agent.wait_exit().success());
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);

    site.agent.start();
    bundle.wait_ready();
    assert_eq!((bundle.revisions().len(), gate.pods()), (1, 1));
}

#[test]
fn a_restart_writes_nothing() {
    let site = Site::start();
    let mut bundle = site.bundle("restart");
    bundle.manifests([config_map("settings", "one"), service("web")]).correct_drift().deploy();
    bundle.wait_synced();
    site.barrier();
    assert!(site.agent.stop().success());

    let audits = [site.audit_downstream(), site.audit_upstream()];
    site.agent.start();
    site.barrier();
    let work = audits.iter().flat_map(e2e::cluster::Audit::work);
    let writes: Vec<_> = work.filter(|it| it.is_write() && it.uri.contains(&bundle.name)).collect();
    assert!(writes.is_empty(), "{writes:#?}");
}

#[test]
fn an_idle_agent_makes_no_requests_and_logs_nothing() {
    let site = Site::builder().env("CATTLE_ELECTION_RETRY_PERIOD", "1s").start();
    let mut bundle = site.bundle("idle");
    let objects =
        [config_map("settings", "one"), secret("login", &[("key", "x")]), deployment("web", IMAGE), service("web")];
    bundle.manifests(objects).correct_drift().deploy();
    bundle.wait_synced();

    // The agent's renewals of its lease are the clock.
    let observe = |renewals| {
        let (downstream, upstream, log) = (site.audit_downstream(), site.audit_upstream(), site.agent.log().len());
        site.eventually("the lease was renewed often enough", || {
            let requests = downstream.requests();
            requests.iter().filter(|it| it.is_write() && it.name == "fleet-agent").count() >= renewals
        });
        ([downstream.work(), upstream.work()].concat(), site.agent.log().split_off(log))
    };
    // Longer than the 2 s for which an Event waits.
    site.eventually("the deploy's last effects are over", || observe(4).0.is_empty());
    let (work, log) = observe(20);
    assert!(work.is_empty() && log.is_empty(), "{work:#?}\n{log}");
}
