//! `preflight`, and the other commands on a cluster that has only what Fleet's agent leaves.

use e2e::kind::{BUNDLE_DEPLOYMENT, DRIFT_MONITOR, SECRET};
use e2e::objects::{config_map, merged, object, secret};
use e2e::{Bundle, Kind, Site};
use serde_json::{Value, json};

use super::{COMMIT, PASSWORD};

/// A release made by Helm with Fleet's marks, and a bundle that Fleet's agent has reported as deployed.
fn inherited<'a>(site: &'a Site, stem: &str, extra: &[Value]) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    let (name, namespace) = (bundle.name.clone(), bundle.namespace.clone());
    let objects = [&[config_map("settings", "one"), secret("login", &[("password", PASSWORD)])], extra].concat();
    let annotations = json!({
        "fleet.cattle.io/bundle-id": name, "fleet.cattle.io/agent-namespace": site.namespace,
        "fleet.cattle.io/commit": COMMIT,
    });
    let chart = json!({"apiVersion": "v2", "name": name, "version": "0.0.0", "annotations": annotations});
    site.files.write(&format!("{name}/Chart.yaml"), chart.to_string());
    for (index, object) in objects.iter().enumerate() {
        site.files.write(&format!("{name}/templates/{index}.yaml"), format!("{object:#}"));
    }
    let folder = site.files.join(&name);
    let install = ["install", &name, folder.to_str().unwrap(), "--namespace", &namespace, "--create-namespace"];
    site.downstream().helm(&install).success();
    bundle.manifests(objects).commit(COMMIT);
    report(&bundle);
    bundle
}

fn report(bundle: &Bundle) {
    let (site, name) = (bundle.site, &bundle.name);
    let status = json!({"appliedDeploymentID": bundle.apply().deployment_id(), "release": format!("{name}/{name}:1")});
    site.upstream().patch(
        BUNDLE_DEPLOYMENT,
        &site.cluster_namespace,
        &format!("{name}/status"),
        &json!({"status": status}),
    );
}

#[test]
fn preflight_names_each_change_and_writes_nothing() {
    let site = Site::builder().build();
    let calm = inherited(&site, "calm", &[]);
    let clean = site.cli(&["preflight"]).success();
    assert!(clean.contains(&calm.name) && clean.contains("adopt it as it is"), "{clean}");

    let mut drifted = inherited(&site, "drifted", &[]);
    report(drifted.correct_drift());
    drifted.edit(SECRET, "login", &json!({"stringData": {"password": "battery-staple"}}));
    let mut odd = inherited(&site, "odd", &[]);
    report(odd.file("odd.yaml", format!("{}\n---\nnote: no kind\n", config_map("odd", "one"))));
    let gone = inherited(&site, "gone", &[]);
    gone.delete();

    // As the agent's accounts, whose requests are audited.
    let audits = [site.audit_downstream(), site.audit_upstream()];
    let kubeconfig = site.files.join("kubeconfig");
    let found = site.cli(&["preflight", "-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()]);
    assert!(
        found.code == Some(1) && !found.stdout.contains(PASSWORD) && !found.stdout.contains("battery"),
        "{found:#?}"
    );
    let found: Value = serde_json::from_str(&found.stdout).unwrap();
    let changes = |index: usize| &found["bundles"][index]["changes"];
    assert_eq!(*changes(0), json!([]));
    assert_eq!([&changes(1)[0]["action"], &changes(2)[0]["action"]], ["correct", "refuse"], "{found:#}");
    assert!(changes(2)[0]["message"].as_str().unwrap().contains("odd.yaml"), "{found:#}");
    assert_eq!(found["leftBehind"][0]["bundle"], gone.name);
    for requests in audits.map(|audit| audit.requests()) {
        assert!(!requests.is_empty() && !requests.iter().any(e2e::Request::is_write), "{requests:#?}");
    }

    let text = site.cli(&["preflight"]).stdout;
    assert!(
        ["correct drift", "refuse its next deploy", "LEFT BEHIND"].iter().all(|each| text.contains(each)),
        "{text}"
    );
}

#[test]
fn preflight_tells_where_readiness_is_judged_otherwise() {
    let site = Site::builder().build();
    let late = json!({"provisioner": "none", "volumeBindingMode": "WaitForFirstConsumer"});
    site.downstream().create("", &object(Kind("storage.k8s.io/v1", "StorageClass"), &site.cluster, late));
    let spec = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = object(e2e::kind::PERSISTENT_VOLUME_CLAIM, "data", spec);
    let _bundle = inherited(&site, "claim", &[merged(claim, json!({"spec": {"storageClassName": site.cluster}}))]);
    let found = site.cli(&["preflight"]);
    assert!(found.code == Some(1) && found.stdout.contains("call ready: persistentvolumeclaim"), "{found:#?}");
}

#[test]
fn preflight_takes_a_kubeconfig_for_the_manager_in_place_of_the_credential() {
    let site = Site::builder().unregistered().build();
    let calm = inherited(&site, "calm", &[]);
    assert!(site.cli(&["preflight"]).failure().contains("--upstream-kubeconfig"));
    let kubeconfig = site.files.write("manager", site.upstream_kubeconfig());
    let with_it = || site.cli(&["preflight", "--upstream-kubeconfig", kubeconfig.to_str().unwrap()]);
    assert!(with_it().success().contains(&calm.name));
    site.link.cut();
    let cut_off = with_it();
    assert!(cut_off.code == Some(2) && cut_off.stdout.is_empty(), "{cut_off:#?}");
}

#[test]
fn commands_read_helms_records_where_no_agent_reports() {
    let site = Site::builder().build();
    let mut shop = inherited(&site, "shop", &[]);
    let name = shop.name.clone();
    let summary = || site.cli(&["status", "-o", "json"]).json()["bundles"][0].take();
    let first = summary();
    assert_eq!([&first["state"], &first["health"], &first["commit"]], ["Synced", "Healthy", COMMIT], "{first:#}");
    assert!(site.cli(&["history", &name]).success().contains("made by Fleet's agent"));
    assert!(site.cli(&["trace", "cm/settings", "-n", &shop.namespace]).success().contains(COMMIT));
    assert!(site.cli(&["sync", &name]).failure().contains("found no Mooring agent"));
    assert!(site.cli(&["status", "shpo"]).failure().contains("there is no bundle"));

    shop.edit_value("settings", "edited");
    assert_eq!(summary()["state"], "OutOfSync");
    let detail = site.cli(&["status", &name]).success();
    assert!(detail.contains("Modified") && detail.contains("No Mooring agent runs here"), "{detail}");

    let rule = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "settings", "jsonPointers": ["/data"]});
    report(shop.options(json!({"diff": {"comparePatches": [rule]}})));
    // `diff` gives up on a slow manager.
    site.eventually("the manager's ignore rules apply", || site.cli(&["diff", &name]).code == Some(0));

    site.link.cut();
    let alone = site.cli(&["diff", &name]);
    assert!(alone.code == Some(1) && alone.stdout.contains("-  value: edited"), "{alone:#?}");
    assert!(alone.stderr.contains("the manager cannot be asked"), "{alone:#?}");
    assert!(site.downstream().try_get(DRIFT_MONITOR, &site.namespace, &name).is_err());
}

#[test]
fn without_the_manager_any_value_of_a_release_may_be_a_secret() {
    let site = Site::builder().unregistered().build();
    let shop = inherited(&site, "shop", &[config_map("derived", "{{ .Values.token }}")]);
    let (folder, token) = (site.files.join(&shop.name), "token=from-a-secret");
    let upgrade = ["upgrade", &shop.name, folder.to_str().unwrap(), "--namespace", &shop.namespace, "--set", token];
    site.downstream().helm(&upgrade).success();
    shop.edit_value("derived", "edited");
    let shown = site.cli(&["diff", &shop.name]);
    assert!(shown.code == Some(1) && shown.stdout.contains("derived modified"), "{shown:#?}");
    assert!(!shown.stdout.contains("from-a-secret"), "{}", shown.stdout);
}
