//! The chart, installed by real Helm, and the image, run as its Pod describes it.

mod chart;
mod sandbox;

use std::process::Command;

use e2e::host::run_with_input;
use e2e::kind::{CLUSTER_ROLE, DEPLOYMENT, POD, SERVICE_ACCOUNT};
use e2e::objects::{config_map, merged, namespace, object, secret};
use e2e::site::Invitation;
use e2e::site::manager::{ACCOUNT, binding};
use e2e::{Port, Scratch, Site, Tool, image, run, tools, workspace};
use serde_json::{Value, json};

use self::sandbox::{Container, IMAGE, text};

/// Keeps the agent's listeners on loopback, since the sandbox shares this machine's network.
struct Ports {
    metrics: Port,
    probes: Port,
}

impl Ports {
    fn reserve() -> Self {
        Self { metrics: Port::reserve(), probes: Port::reserve() }
    }

    fn variables(&self) -> [Value; 2] {
        [
            json!({"name": "FLEET_AGENT_METRICS_BIND_ADDRESS", "value": self.metrics.to_string()}),
            json!({"name": "FLEET_AGENT_PROBE_BIND_ADDRESS", "value": self.probes.to_string()}),
        ]
    }
}

/// A site whose agent namespace is empty, and admits only Pods that meet the restricted standard.
fn bare_site() -> Site {
    let mut site = Site::builder().unregistered().build();
    site.namespace = format!("chart-{}", site.cluster);
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    site.downstream().create("", &merged(namespace(&site.namespace), restricted));
    site
}

fn install_chart(site: &Site, ports: &Ports, values: Value) {
    let common = json!({
        "agentScope": site.scope, "extraEnv": ports.variables(), "probes": {"port": ports.probes.number(), "readiness": true},
    });
    let mut helm = site.downstream().command(Tool::Helm);
    helm.args(["install", "fleet-agent", "--namespace", &site.namespace, "--values", "-"])
        .arg(workspace().join("charts/mooring"));
    run_with_input(&mut helm, &merged(common, values).to_string()).success();
}

/// What the manager writes to import a cluster, and sends again as the agent's own bundle.
fn managers_manifests(site: &Site, ports: &Ports) -> Vec<Value> {
    let variables = [
        ("BUNDLEDEPLOYMENT_RECONCILER_WORKERS", ""),
        ("DRIFT_RECONCILER_WORKERS", ""),
        ("AGENT_SCOPE", &site.scope),
        ("CHECKIN_INTERVAL", "0s"),
        ("CATTLE_ELECTION_LEASE_DURATION", "30s"),
        ("CATTLE_ELECTION_RETRY_PERIOD", "10s"),
        ("CATTLE_ELECTION_RENEW_DEADLINE", "25s"),
    ];
    // The manager leaves an empty value out.
    let variable = |(name, value): (&str, &str)| {
        merged(json!({"name": name}), json!({"value": (!value.is_empty()).then_some(value)}))
    };
    let own_namespace = json!({"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}});
    let container = json!({
        "name": "fleet-agent", "image": "stand-in/agent-image", "command": ["fleetagent", "--debug", "--debug-level", "1"],
        "env": variables.map(variable).into_iter().chain([own_namespace]).chain(ports.variables()).collect::<Vec<_>>(),
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "privileged": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "kube", "mountPath": "/.kube"}, {"name": "tmp", "mountPath": "/tmp"}],
    });
    let pod = json!({
        "serviceAccountName": ACCOUNT, "containers": [container],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "runAsGroup": 1000},
        "volumes": [{"name": "kube", "emptyDir": {}}, {"name": "tmp", "emptyDir": {}}],
    });
    let labels = json!({"app": "fleet-agent"});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let role = format!("{}-fleet-agent-role", site.namespace);
    vec![
        object(CLUSTER_ROLE, &role, json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]})),
        binding(&format!("{role}-binding"), CLUSTER_ROLE, &role, &site.namespace, ACCOUNT),
        object(SERVICE_ACCOUNT, ACCOUNT, json!({})),
        object(DEPLOYMENT, "fleet-agent", json!({"spec": spec})),
    ]
}

/// Needs Helm, kustomize and the agent as Helm's plugin to work, all inside the container.
#[track_caller]
fn assert_deploys_and_corrects(site: &Site) {
    let mut bundle = site.bundle("contained");
    bundle
        .chart([config_map("settings", "wanted")])
        .file("kustomization.yaml", "namePrefix: in-\n")
        .correct_drift()
        .deploy();
    bundle.edit_value("in-settings", "edited");
    bundle.wait_value("in-settings", "wanted");
}

#[track_caller]
fn deploy_own_bundle(site: &Site, ports: &Ports) -> Value {
    let mut bundle = site.bundle_named(&format!("fleet-agent-{}", site.cluster), &site.namespace);
    bundle.manifests(managers_manifests(site, ports)).options(json!({"helm": {"takeOwnership": true}})).deploy();
    bundle.live(DEPLOYMENT, "fleet-agent")
}

#[test]
#[ignore = "needs buildah and bubblewrap: make test IMAGE_TESTS=1"]
fn the_image_has_four_programs_and_its_user_can_read_all_and_write_only_tmp() {
    assert_eq!(IMAGE.config["User"], "1000:1000");
    let files = IMAGE.files();
    let mut programs: Vec<_> = files.iter().filter_map(|(path, _)| Some(path.split_once("bin/")?.1)).collect();
    programs.sort_unstable();
    assert_eq!(programs, ["fleetagent", "helm", "kustomize", "mooring"]);
    for (path, mode) in files.iter().filter(|(path, _)| !path.ends_with("fleetagent")) {
        assert_eq!(mode & 0o6, if path == "tmp" { 0o6 } else { 0o4 }, "{path}");
    }
    let roots = std::fs::read_to_string(IMAGE.root.join("etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(ureq::tls::parse_pem(roots.as_bytes()).map(Result::unwrap).count() > 100);
}

#[test]
#[ignore = "needs buildah and bubblewrap: make test IMAGE_TESTS=1"]
fn the_charts_pod_registers_deploys_and_accepts_the_managers_bundle_over_itself() {
    let (site, ports) = (bare_site(), Ports::reserve());
    let invitation = Invitation::new(&site);
    let rule = json!({"kind": "Widget", "healthy": "status.name.matches('^a$') && status.up"});
    let settings =
        json!({"labels": {"floor": 3}, "mooring": {"logFormat": "json", "orphans": false, "healthRules": [rule]}});
    install_chart(&site, &ports, merged(invitation.entries().into_iter().collect(), settings));
    let container = Container::start(&site);
    assert_eq!(invitation.grant()["spec"]["clusterLabels"]["floor"], "3");
    assert_deploys_and_corrects(&site);

    let http = ureq::Agent::config_builder().proxy(None).build().new_agent();
    for probe in ["livenessProbe", "readinessProbe"] {
        let get = &container.pod["spec"]["containers"][0][probe]["httpGet"];
        http.get(format!("http://127.0.0.1:{}{}", get["port"], text(&get["path"]))).call().unwrap();
    }

    let before = site.downstream().get(DEPLOYMENT, &site.namespace, "fleet-agent").unwrap();
    assert_eq!(deploy_own_bundle(&site, &ports)["metadata"]["uid"], before["metadata"]["uid"]);
    // The Pod that the merged Deployment makes must work too.
    site.eventually("the old Pod is gone", || {
        site.downstream().get(POD, &site.namespace, text(&container.pod["metadata"]["name"])).is_none()
    });
    drop(container);
    let successor = Container::start(&site);
    assert_eq!(successor.pod["spec"]["containers"][0]["image"], "stand-in/agent-image");
    assert_deploys_and_corrects(&site);
    successor.exec(&["mooring", "doctor"]).success();
}

#[test]
#[ignore = "needs buildah and bubblewrap: make test IMAGE_TESTS=1"]
fn the_charts_pod_works_from_a_kubeconfig_with_no_manager() {
    let (site, ports) = (bare_site(), Ports::reserve());
    site.downstream().create(&site.namespace, &secret("hub", &[("value", &site.upstream_kubeconfig())]));
    install_chart(&site, &ports, json!({"upstream": {"kubeconfigSecret": "hub", "kubeconfigKey": "value"}}));
    let _container = Container::start(&site);
    assert_deploys_and_corrects(&site);
}

#[test]
#[ignore = "needs buildah and bubblewrap: make test IMAGE_TESTS=1"]
fn the_managers_pod_registers_and_deploys() {
    let (site, ports) = (Site::builder().unregistered().build(), Ports::reserve());
    for manifest in managers_manifests(&site, &ports) {
        site.downstream().ensure(&site.namespace, &manifest);
    }
    let invitation = Invitation::new(&site);
    invitation.write_bootstrap();
    let _container = Container::start(&site);
    invitation.grant();
    deploy_own_bundle(&site, &ports);
    assert_deploys_and_corrects(&site);
}

/// The agent under test brings shared libraries that the released one does not, and so can hide a missing one.
#[test]
#[ignore = "needs buildah and bubblewrap: make test IMAGE_TESTS=1"]
fn helm_and_kustomize_need_nothing_that_the_agent_brings() {
    let (context, arch) = (Scratch::new("image"), tools::foreign::native().unwrap());
    image::lay_out(context.path(), arch, &Tool::Helm.path()).unwrap();
    for program in ["/usr/local/bin/helm", "/usr/local/bin/kustomize"] {
        let mut sandbox = Command::new("bwrap");
        sandbox.args(["--unshare-user", "--ro-bind"]).arg(context.join("target/image").join(arch));
        run(sandbox.args(["/", program, "version"])).success();
    }
}
