//! The examples deploy as `mooring pack` prints them.

use e2e::host::run_with_input;
use e2e::kind::BUNDLE_DEPLOYMENT;
use e2e::{Kind, Site, Tool, World, condition, mooring, run};

#[test]
fn each_example_is_packed_and_becomes_ready() {
    // The examples name their own namespaces.
    let site = Site::builder().world(World::start()).start();
    let examples = ["examples/manifests", "examples/kustomize", "examples/chart"];
    for example in examples {
        let packed = run(&mut mooring(&["pack", example, "--cluster-namespace", &site.cluster_namespace])).success();
        run_with_input(site.upstream().command(Tool::Kubectl).args(["apply", "-f", "-"]), &packed).success();
    }

    let packed = site.upstream().list(BUNDLE_DEPLOYMENT, &site.cluster_namespace, "");
    assert_eq!(packed.len(), examples.len());
    for deployment in packed {
        assert!(deployment["spec"]["options"]["helm"].is_object(), "Fleet's agent needs it: {deployment}");
        let bundle = site.bundle_named(deployment["metadata"]["name"].as_str().unwrap(), "");
        let status = bundle.wait_status("it is ready", |status| condition(status, "Ready")["status"] == "True");
        assert_eq!(status["appliedDeploymentID"], deployment["spec"]["deploymentID"]);
        for resource in status["resources"].as_array().unwrap() {
            let (namespace, name) = (resource["namespace"].as_str().unwrap_or(""), resource["name"].as_str().unwrap());
            assert!(site.downstream().get(Kind::of(resource), namespace, name).is_some(), "{resource}");
        }
    }
}
