//! The Helm options.

use e2e::cluster::FAILS;
use e2e::kind::CONFIG_MAP;
use e2e::objects::{config_map, deployment, hook, job};
use e2e::{Bundle, Site, condition};
use serde_json::json;

use super::{last_revision, prepare, refusal, wait_retrying, yaml};

/// Waits until Helm is through with this revision, and the agent says that it waits for it.
#[track_caller]
fn wait_unready(bundle: &Bundle, revision: u64) {
    let text = format!("for revision {revision} to be ready");
    let status = bundle.wait_status(&text, |it| condition(it, "Deployed")["message"].to_string().contains(&text));
    assert_eq!(condition(&status, "Deployed")["status"], "Unknown");
    assert_ne!(status["appliedDeploymentID"], bundle.deployment_id());
    assert!(!has_passed(bundle));
}

fn has_passed(bundle: &Bundle) -> bool {
    let record = bundle.wait_record("deployed");
    record.secret["metadata"]["labels"]["mooring.dev/passed"].as_str() == Some(&record.revision.to_string())
}

#[test]
fn two_revisions_are_kept_unless_max_history_says_otherwise() {
    let mut bundle = Site::shared().bundle("history");
    let mut kept = |value: &str, history: u32| {
        bundle.manifests([config_map("settings", value)]).options(json!({"helm": {"maxHistory": history}})).deploy();
        bundle.records().iter().map(|record| record.revision).collect::<Vec<_>>()
    };
    kept("one", 0);
    kept("two", 0);
    assert_eq!(kept("three", 0), [2, 3]);
    assert_eq!(kept("four", 3), [2, 3, 4]);
}

#[test]
fn a_timeout_waits_for_workloads_and_for_jobs_only_on_request() {
    let site = Site::shared();
    let (mut bundle, workload, jobs) = (site.bundle("waits"), site.gate(), site.gate());
    bundle.manifests([deployment("web", workload.image()), job("first", jobs.image())]);
    bundle.options(json!({"helm": {"timeoutSeconds": 600}})).apply();
    workload.wait_for_pods(1);
    wait_unready(&bundle, 1);
    workload.open();
    site.eventually("it has passed", || has_passed(&bundle));

    bundle.manifests([job("second", jobs.image())]).options(json!({"helm": {"waitForJobs": true}})).apply();
    jobs.wait_for_pods(2);
    wait_unready(&bundle, 2);
    jobs.open();
    bundle.wait_ready();
}

#[test]
fn a_deploy_that_times_out_makes_no_new_revision_and_heals_when_its_workload_is_ready() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("timeout"), site.gate());
    bundle.manifests([deployment("web", gate.image())]).options(json!({"helm": {"timeoutSeconds": 1}}));
    wait_retrying(&bundle, "timed out");
    site.barrier();
    assert_ne!(bundle.status()["appliedDeploymentID"], bundle.deployment_id());

    gate.open();
    assert_eq!(condition(&bundle.wait_ready(), "Deployed")["status"], "True");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn atomic_undoes_a_failed_install_and_a_failed_upgrade() {
    let mut bundle = Site::shared().bundle("atomic");
    let failing = |value| [config_map("settings", value), hook("check", "post-install,post-upgrade", FAILS)];
    bundle.options(json!({"helm": {"atomic": true}})).correct_drift();
    refusal(bundle.chart(failing("zero")), "was uninstalled");
    assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);

    bundle.chart([config_map("settings", "one")]).deploy();
    refusal(bundle.chart(failing("two")), "was rolled back");
    let revision = bundle.wait_record("deployed").revision;
    bundle.site.barrier();
    assert_eq!((bundle.value("settings").as_str(), last_revision(&bundle)), ("one", revision));
    bundle.chart([config_map("settings", "three")]).deploy();
}

#[test]
fn an_object_that_exists_is_adopted_by_an_install_only_with_take_ownership_and_by_any_upgrade() {
    let mut bundle = Site::shared().bundle("adopt");
    prepare(&bundle, [config_map("settings", "theirs"), config_map("later", "theirs")]);
    let uid = bundle.uid(CONFIG_MAP, "settings");
    bundle.manifests([config_map("settings", "one")]).apply();
    bundle.wait_status("it is refused", |status| status["conditions"].to_string().contains("ownership"));
    assert_eq!(bundle.value("settings"), "theirs");

    bundle.options(json!({"helm": {"takeOwnership": true}})).deploy();
    assert_eq!((bundle.value("settings").as_str(), bundle.uid(CONFIG_MAP, "settings")), ("one", uid));
    bundle.manifests([config_map("settings", "one"), config_map("later", "one")]);
    bundle.options(json!({"helm": {"takeOwnership": null}})).deploy();
    assert_eq!(bundle.value("later"), "one");
}

#[test]
fn either_force_replaces_objects_and_the_release_goes_on_without_it() {
    for (options, spec) in
        [(json!({"helm": {"force": true}}), json!({})), (json!({}), json!({"correctDrift": {"force": true}}))]
    {
        let mut bundle = Site::shared().bundle("force");
        bundle.manifests([config_map("settings", "one")]).deploy();
        bundle.edit(CONFIG_MAP, "settings", &json!({"data": {"foreign": "x"}}));
        bundle.manifests([config_map("settings", "two")]).options(options).spec(spec).deploy();
        assert_eq!(bundle.live(CONFIG_MAP, "settings")["data"], json!({"value": "two"}));

        bundle.options(json!({"helm": {"force": null}})).spec(json!({"correctDrift": null}));
        bundle.manifests([config_map("settings", "three")]).deploy();
        assert_eq!(bundle.records().pop().unwrap().release["apply_method"], "csa");
    }
}

#[test]
fn a_schema_refuses_values_unless_its_validation_is_skipped() {
    let mut bundle = Site::shared().bundle("schema");
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    bundle.chart([config_map("settings", "{{ .Values.size }}")]).file("values.schema.json", yaml(&schema));
    refusal(bundle.values(json!({"size": "large"})), "size");
    bundle.options(json!({"helm": {"skipSchemaValidation": true}})).deploy();
    assert_eq!(bundle.value("settings"), "large");
}

#[test]
fn names_are_looked_up_unless_dns_is_disabled() {
    let mut bundle = Site::shared().bundle("dns");
    bundle.chart([config_map("settings", "{{ getHostByName `127.0.0.1` }}")]).deploy();
    assert_eq!(bundle.value("settings"), "127.0.0.1");
    bundle.options(json!({"helm": {"disableDNS": true}})).deploy();
    assert_eq!(bundle.value("settings"), "");
}

#[test]
fn a_chart_for_another_kubernetes_is_refused() {
    let mut bundle = Site::shared().bundle("version");
    bundle.chart([config_map("settings", "")]);
    refusal(
        bundle.file("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\nkubeVersion: <1.20.0\n"),
        "kubeVersion",
    );
}
