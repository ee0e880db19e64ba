//! Health per object, and the worst of it per bundle.

use e2e::cluster::{FAILS, NEVER_READY, UNPULLABLE};
use e2e::kind::{CONFIG_MAP, PERSISTENT_VOLUME_CLAIM, SERVICE};
use e2e::objects::{config_map, crd, deployment, job, merged, object, service};
use e2e::{Bundle, Kind, Site};
use serde_json::json;

use super::{edit_as, group};

#[track_caller]
fn wait_health(bundle: &Bundle, health: &str) -> serde_json::Value {
    bundle.wait_monitor(&format!("it is {health}"), |monitor| monitor["status"]["health"] == health)
}

#[test]
fn a_bundle_is_as_healthy_as_its_worst_object() {
    let mut bundle = Site::shared().bundle("worst");
    let mut objects = vec![config_map("settings", ""), deployment("web", NEVER_READY)];
    bundle.manifests(objects.clone()).apply();
    wait_health(&bundle, "Progressing");
    bundle.delete_object(CONFIG_MAP, "settings");
    wait_health(&bundle, "Missing");

    objects.push(job("broken", FAILS));
    bundle.manifests(objects).apply();
    let monitor = wait_health(&bundle, "Degraded");
    let unhealthy = monitor["status"]["unhealthy"].as_array().unwrap();
    let of = |name: &str| unhealthy.iter().find(|it| it["object"]["name"] == name).and_then(|it| it["health"].as_str());
    assert_eq!([of("broken"), of("web"), of("settings")], [Some("Degraded"), Some("Progressing"), None]);
}

#[test]
fn a_load_balancer_is_ready_with_its_address() {
    let mut bundle = Site::shared().bundle("balancer");
    bundle.manifests([merged(service("web"), json!({"spec": {"type": "LoadBalancer"}}))]).apply();
    bundle.wait_false("Ready", "service.v1");
    let address = json!({"status": {"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}});
    edit_as("cloud", &bundle, SERVICE, "web/status", &address);
    bundle.wait_ready();
}

#[test]
fn a_condition_decides_unless_the_bundle_ignores_it() {
    let mut bundle = Site::shared().bundle("condition");
    let version = format!("{}/v1", group(&bundle));
    let kind = Kind(&version, "Cache");
    let definition = crd(&group(&bundle), "Cache");
    bundle.manifests([definition, object(kind, "main", json!({}))]).deploy();
    let conditions = json!([{"type": "Ready", "status": "False", "reason": "Cold", "message": "warming up"}]);
    edit_as("operator", &bundle, kind, "main/status", &json!({"status": {"conditions": conditions}}));
    bundle.wait_false("Ready", "warming up");
    bundle.options(json!({"ignore": {"conditions": [{"type": "Ready", "reason": "Cold"}]}})).deploy();
}

#[test]
fn a_rule_in_cel_decides_the_health_of_its_kind() {
    let rules = "
- kind: Database
  healthy: status.phase == 'Up'
  degraded: status.phase == 'Down'
  message: \"'the database is ' + status.phase\"";
    let site = Site::builder().env("MOORING_HEALTH_RULES", rules).start();
    let mut bundle = site.bundle("cel");
    let version = format!("{}/v1", group(&bundle));
    let kind = Kind(&version, "Database");
    let definition = crd(&group(&bundle), "Database");
    bundle.manifests([definition, object(kind, "main", json!({}))]).apply();
    bundle.wait_false("Ready", "[progressing]");
    let report = |phase: &str| edit_as("operator", &bundle, kind, "main/status", &json!({"status": {"phase": phase}}));

    report("Down");
    bundle.wait_false("Ready", "the database is Down");
    wait_health(&bundle, "Degraded");
    report("Up");
    bundle.wait_ready();
    wait_health(&bundle, "Healthy");
}

#[test]
fn a_pods_own_reason_reaches_the_manager_and_the_command_line() {
    let mut bundle = Site::shared().bundle("unpullable");
    bundle.manifests([deployment("web", UNPULLABLE)]).apply().wait_false("Ready", "ImagePullBackOff");
    assert!(bundle.status()["nonReadyStatus"][0]["summary"]["message"][0].to_string().contains("ImagePullBackOff"));
    bundle.site.eventually("the command shows it", || {
        bundle.site.cli(&["status", &bundle.name]).stdout.contains("ImagePullBackOff")
    });
}

#[test]
fn a_running_job_is_not_ready_only_with_wait_for_jobs() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("jobs"), site.gate().running());
    bundle.manifests([job("migrate", gate.image())]).deploy();
    bundle.options(json!({"helm": {"waitForJobs": true}})).apply();
    assert_eq!(bundle.wait_applied()["ready"], false);
    bundle.wait_false("Ready", "migrate");
    gate.open();
    bundle.wait_ready();
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_is_ready_until_it_has_one() {
    let mut bundle = Site::shared().bundle("consumer");
    let class = json!({"provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"});
    let class = object(Kind("storage.k8s.io/v1", "StorageClass"), &bundle.name, class);
    let size = json!({"requests": {"storage": "1Gi"}});
    let spec = json!({"storageClassName": bundle.name, "accessModes": ["ReadWriteOnce"], "resources": size});
    bundle.manifests([class, object(PERSISTENT_VOLUME_CLAIM, "data", json!({"spec": spec}))]).deploy();
    wait_health(&bundle, "Healthy");

    let chosen = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "first"}}});
    edit_as("scheduler", &bundle, PERSISTENT_VOLUME_CLAIM, "data", &chosen);
    bundle.wait_false("Ready", "data");
}
