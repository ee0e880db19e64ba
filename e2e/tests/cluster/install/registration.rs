//! Registration, trust in the manager, and check-in.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use e2e::cluster::Pki;
use e2e::kind::{CLUSTER, NAMESPACE, SECRET, SERVICE_ACCOUNT};
use e2e::objects::{secret, secret_text};
use e2e::site::Invitation;
use e2e::site::manager::{self, FLEET_NAMESPACE};
use e2e::{Port, Site};
use serde_json::{Value, json};

fn credential(site: &Site) -> Value {
    site.downstream().get(SECRET, &site.namespace, "fleet-agent").unwrap()
}

#[track_caller]
fn wait_log(site: &Site, text: &str) {
    site.eventually(&format!("the log says {text:?}"), || site.agent.log().contains(text));
}

#[test]
fn a_new_agent_registers_and_logs_no_token() {
    let config = json!({"clientID": "edge-7", "labels": {"region": "north"}, "unknown": 1});
    let site = Site::builder().unregistered().config(config).arg("--debug").start();
    let invitation = Invitation::new(&site);
    invitation.write_bootstrap();
    let request = invitation.grant();
    assert_eq!(request["spec"]["clientID"], "edge-7");
    assert_eq!(request["spec"]["clusterLabels"]["region"], "north");
    assert!(request["spec"]["clusterLabels"]["fleet.cattle.io/created-by-agent-pod"].is_string());

    let stored = credential(&site);
    assert_eq!(secret_text(&stored, "deploymentNamespace"), site.cluster_namespace);
    assert_eq!(secret_text(&stored, "clusterName"), site.cluster);
    assert_eq!(secret_text(&stored, "clusterNamespace"), FLEET_NAMESPACE);
    // Fleet's agent must be able to go on with it.
    let kubeconfig = site.files.write("stored", secret_text(&stored, "kubeconfig"));
    site.upstream().kubectl(&["--kubeconfig", kubeconfig.to_str().unwrap(), "get", "bundledeployments"]).success();
    site.barrier();

    let log = site.agent.log();
    for hidden in [&invitation.token, &site.upstream_token, request["spec"]["clientRandom"].as_str().unwrap()] {
        assert!(!log.contains(hidden));
    }
}

#[test]
fn the_bootstrap_may_be_one_values_file_and_the_id_defaults_to_that_of_kube_system() {
    let site = Site::builder().unregistered().build();
    let invitation = Invitation::new(&site);
    let values = invitation.entries().map(|(key, value)| format!("{key}: {}\n", json!(value))).concat();
    site.downstream().create(&site.namespace, &secret("fleet-agent-bootstrap", &[("values", &values)]));
    site.agent.start();
    let system = site.downstream().get(NAMESPACE, "", "kube-system").unwrap();
    assert_eq!(invitation.grant()["spec"]["clientID"], system["metadata"]["uid"]);
    site.barrier();
}

#[test]
fn a_refused_credential_is_replaced_when_a_bootstrap_secret_appears() {
    let mut site = Site::start();
    site.barrier();
    let (upstream, old_token) = (site.world.upstream.clone(), site.upstream_token.clone());
    upstream.delete(SERVICE_ACCOUNT, &site.cluster_namespace, manager::ACCOUNT);
    site.eventually("the old token is refused", || {
        upstream.with_token(&old_token).try_request("GET", "/api", None).is_err_and(|error| error.code() == Some(401))
    });
    site.upstream_token = site.upstream().token_for(&site.cluster_namespace, manager::ACCOUNT);
    // A watch that is open outlives its token.
    site.link.cut();
    site.link.restore();

    let invitation = Invitation::new(&site);
    invitation.write_bootstrap();
    invitation.grant();
    assert!(secret_text(&credential(&site), "kubeconfig").contains(&site.upstream_token));
    site.barrier();
}

#[test]
fn a_manager_that_is_away_is_no_reason_to_register_again() {
    let site = Site::builder().build();
    let (invitation, before) = (Invitation::new(&site), credential(&site));
    invitation.write_bootstrap();
    site.link.cut();
    site.agent.start();
    site.eventually("the agent has tried the manager", || {
        site.agent.metrics().count("mooring_requests_total", &[("cluster", "upstream")]) > 0
    });
    assert_eq!(site.agent.probe("/healthz"), Some(200));
    site.link.restore();
    site.barrier();
    assert_eq!(credential(&site), before);
    assert_eq!(invitation.requests(), [] as [Value; 0]);
}

/// The manager's authority is among the system's roots.
fn unregistered_site(tls_mode: &str) -> Site {
    let site = Site::builder().unregistered().config(json!({"agentTLSMode": tls_mode})).build();
    site.agent.set("SSL_CERT_FILE", site.files.write("system.pem", site.upstream().ca()));
    site
}

#[test]
fn system_store_mode_also_trusts_the_systems_roots() {
    let site = unregistered_site("system-store");
    let mut invitation = Invitation::new(&site);
    invitation.ca = Pki::generate().ca;
    invitation.write_bootstrap();
    site.agent.start();
    invitation.grant();
    site.barrier();
}

#[test]
fn strict_mode_trusts_only_the_given_authority() {
    let site = unregistered_site("strict");
    let mut invitation = Invitation::new(&site);
    invitation.ca = Pki::generate().ca;
    invitation.write_bootstrap();
    site.agent.start();
    wait_log(&site, "certificate");
    assert_eq!(invitation.requests(), [] as [Value; 0]);

    invitation.ca = site.upstream().ca().into();
    invitation.write_bootstrap();
    invitation.grant();
    site.barrier();
}

/// The URL of a proxy that answers every CONNECT with a tunnel to this port.
fn proxy_to(port: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let tunnel = move |client: TcpStream| -> io::Result<()> {
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        let server = TcpStream::connect(("127.0.0.1", port))?;
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let pump =
            |mut from: &TcpStream, mut to: &TcpStream| io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both));
        thread::scope(|scope| {
            scope.spawn(|| pump(&client, &server));
            pump(&server, &client)
        })
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || tunnel(client)))));
    url
}

#[test]
fn a_manager_behind_a_proxy_is_reached_and_the_own_cluster_directly() {
    let (site, closed) = (Site::builder().unregistered().env("NO_PROXY", ".svc,127.0.0.0/8").build(), Port::reserve());
    site.agent.set("HTTPS_PROXY", proxy_to(site.link.port()));
    let mut invitation = Invitation::new(&site);
    // Plain `localhost` is never proxied. With the dot it is, and the certificate still fits.
    invitation.url = format!("https://localhost.:{}", closed.number());
    invitation.write_bootstrap();
    site.agent.start();
    invitation.grant();
    site.barrier();
}

#[test]
fn the_agent_checks_in_at_its_start_and_then_at_its_interval() {
    let site = Site::start();
    let next_after = |seen: &Value| {
        site.eventually("the agent checks in", || {
            let agent = site.upstream().get(CLUSTER, FLEET_NAMESPACE, &site.cluster)?["status"]["agent"].take();
            Some(agent).filter(|agent| agent["lastSeen"].is_string() && agent["lastSeen"] != seen["lastSeen"])
        })
    };
    let first = next_after(&Value::Null);
    assert_eq!(first["namespace"], site.namespace);
    site.agent.set("CHECKIN_INTERVAL", "1s");
    site.agent.restart();
    next_after(&next_after(&first));
}
