//! One bundle that is out of all proportion costs the others nothing. How fast is the benchmark's matter.

use std::collections::BTreeSet;

use e2e::kind::{CONFIG_MAP, ROLE, SECRET, SERVICE};
use e2e::objects::{config_map, namespace, object, service};
use e2e::troubles::{ALLOCATING, LOOPING, forge_record};
use e2e::{Site, condition};
use serde_json::json;

#[test]
fn a_template_that_loops_gives_up_the_only_permit_and_yields_to_its_fix() {
    let site = Site::builder().env("MOORING_HELM_PROCESSES", "1").start();
    let (mut going, mut looping) = (site.bundle("going"), site.bundle("looping"));
    going.manifests([config_map("settings", "one")]).deploy();
    looping.chart([config_map("settings", LOOPING)]).apply();
    looping.wait_status("it says what it waits for", |status| {
        condition(status, "Deployed")["message"].as_str().is_some_and(|text| text.ends_with("to be rendered"))
    });
    going.delete();
    going.wait_gone(CONFIG_MAP, "settings");
    site.barrier();
    assert!(!site.agent.log().contains("DeployFailed"));
    looping.chart([config_map("settings", "mended")]).deploy();
}

#[test]
fn a_template_that_allocates_without_end_is_rejected_with_the_limit() {
    let site = Site::start();
    let mut bundle = site.bundle("hungry");
    bundle.chart([config_map("settings", ALLOCATING)]).apply();
    bundle.wait_false("Installed", "more memory than the limit of");
    assert_eq!(bundle.revisions(), []);
}

#[test]
fn a_record_that_unpacks_past_the_limit_is_named_and_the_bundle_recovers_when_it_goes() {
    let site = Site::start();
    let mut bundle = site.bundle("forged");
    bundle.manifests([config_map("settings", "one")]).deploy();
    forge_record(&bundle, 2, 73);
    let name = format!("sh.helm.release.v1.{}.v2", bundle.release);
    bundle.wait_false("Monitored", &format!("{name} unpacks to more than the limit of 48 MiB"));
    bundle.delete_object(SECRET, &name);
    bundle.wait_status("it is monitored again", |status| condition(status, "Monitored")["status"] == "True");
}

#[test]
fn a_list_of_resources_that_etcd_would_not_take_is_cut_and_the_counts_are_kept() {
    let mut bundle = Site::shared().bundle("listed");
    // Long names stand in for thousands of objects.
    let roles = (0..80).map(|number| object(ROLE, &format!("r{number}-{}", "x".repeat(20_000)), json!({})));
    let status = bundle.manifests(roles).deploy();
    assert_eq!(status["resourceCounts"]["ready"], 80);
    assert!((1..80).contains(&status["resources"].as_array().unwrap().len()));
}

#[test]
fn a_retry_does_not_download_the_content_again() {
    let site = Site::start();
    let (audit, mut bundle) = (site.audit_upstream(), site.bundle("retried"));
    bundle.manifests([config_map("settings", "one")]).options(json!({"createNamespace": false})).apply();
    bundle.wait_false("Deployed", "createNamespace is false");
    site.downstream().create("", &namespace(&bundle.namespace));
    bundle.wait_ready();
    assert_eq!(audit.requests().iter().filter(|request| request.resource == "contents").count(), 1);
}

#[test]
fn helm_is_not_left_to_send_hundreds_of_objects_of_one_kind_at_once() {
    let site = Site::start();
    let (audit, mut bundle) = (site.audit_downstream(), site.bundle("crowded"));
    bundle.manifests((0..251).map(|number| config_map(&format!("c{number}"), "one")).chain([service("web")])).deploy();
    bundle.delete();
    bundle.wait_uninstalled();
    assert_eq!((bundle.get(CONFIG_MAP, "c250"), bundle.get(SERVICE, "web")), (None, None));
    let writes = audit
        .requests()
        .into_iter()
        .filter(|each| each.is_write() && each.resource == "configmaps" && each.namespace == bundle.namespace);
    let by_helm: BTreeSet<_> = writes.map(|each| (each.verb, each.user_agent.starts_with("Helm"))).collect();
    assert_eq!(by_helm, [("create".into(), true), ("delete".into(), false)].into());
}
