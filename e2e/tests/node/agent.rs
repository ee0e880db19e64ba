//! The agent's own Pod: its install, its limits, its end and its upgrade.

use e2e::kind::{DEPLOYMENT, POD, SECRET};
use e2e::machine::AGENT_IMAGE;
use e2e::objects::{annotated, config_map, object};
use serde_json::{Value, json};

use crate::rig::{self, AGENT};
use crate::workloads::{Release, task};

fn restarts(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["restartCount"]
}

#[test]
fn it_has_registered_by_name_passes_its_probes_and_deploys_and_corrects_each_form() {
    let rig = rig::shared();
    let pod = rig.wait_agent();
    let objects = || [config_map("settings", "wanted")];
    let [mut manifests, mut chart, mut kustomized] =
        ["manifests", "chart", "kustomized"].map(|it| Release::new(&rig.site, it));
    manifests.manifests(objects());
    chart.chart(objects());
    kustomized.manifests(objects()).file("kustomization.yaml", "resources: [manifests.yaml]\nnamePrefix: in-\n");
    for (release, name) in [(&mut manifests, "settings"), (&mut chart, "settings"), (&mut kustomized, "in-settings")] {
        release.correct_drift().deploy();
        release.edit_value(name, "edited");
        release.wait_value(name, "wanted");
    }
    assert!(rig.kubectl(&["exec", "deployment/fleet-agent", "--", "mooring", "doctor"]).stdout.contains("manager"));
    assert_eq!(restarts(&rig.wait_agent()), restarts(&pod));
}

#[test]
fn a_chart_that_outgrows_the_memory_limit_fails_alone() {
    let rig = rig::alone();
    let pod = rig.wait_agent();
    let mut greedy = Release::new(&rig.site, "greedy");
    let doubling = "{{ $text := repeat 1000000 `x` }}{{ range until 12 }}{{ $text = print $text $text }}{{ end }}";
    greedy.chart([config_map("settings", doubling)]).apply();
    greedy.wait_false("Ready", "memory");
    rig.site.barrier();
    assert_eq!(restarts(&rig.wait_agent()), restarts(&pod));
}

#[test]
fn a_hook_that_runs_when_the_pod_is_deleted_is_awaited_and_runs_once() {
    let rig = rig::alone();
    let pod = rig.wait_agent();
    let mut release = Release::new(&rig.site, "hooked");
    // Longer than the usual grace period of 30 s.
    let hook = annotated(task("migrate", "sleep 40"), "helm.sh/hook", "pre-install");
    release.chart([hook, config_map("settings", "one")]).apply();
    let running = || rig.site.downstream().list(POD, &release.namespace, "").pop();
    let first = rig.site.eventually("the hook runs", || running().filter(|pod| pod["status"]["phase"] == "Running"));
    rig.site.downstream().delete(POD, &rig.site.namespace, pod["metadata"]["name"].as_str().unwrap());
    release.wait_ready();
    assert_eq!(release.revisions(), [(1, "deployed".into())]);
    assert_eq!(running().unwrap()["metadata"]["uid"], first["metadata"]["uid"]);
    assert_ne!(rig.wait_agent()["metadata"]["uid"], pod["metadata"]["uid"]);
}

#[test]
fn it_deploys_its_own_successor_and_the_chart_takes_it_back_with_no_token() {
    let rig = rig::alone();
    let (site, successor) = (&rig.site, format!("{AGENT_IMAGE}:2"));
    let mut spec = site.downstream().get(DEPLOYMENT, &site.namespace, AGENT).unwrap()["spec"].take();
    spec["template"]["spec"]["containers"][0]["image"] = successor.clone().into();
    let mut own = site.bundle_named(&format!("{AGENT}-{}", site.cluster), &site.namespace);
    own.manifests([object(DEPLOYMENT, AGENT, json!({"spec": spec}))]);
    own.options(json!({"helm": {"takeOwnership": true}})).deploy();
    assert_eq!(rig.wait_agent()["spec"]["containers"][0]["image"], successor);
    site.barrier();
    assert_eq!(own.revisions(), [(1, "deployed".into())]);

    own.delete();
    site.barrier();
    rig.upgrade(json!({}));
    assert_eq!(rig.wait_agent()["spec"]["containers"][0]["image"], format!("{AGENT_IMAGE}:1"));
    assert_eq!(site.downstream().get(SECRET, &site.namespace, "fleet-agent-bootstrap"), None);
}
