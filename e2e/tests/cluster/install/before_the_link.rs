//! A cluster that is its own hub at first, and registers later.

use e2e::host::run_with_input;
use e2e::kind::{DEPLOYMENT, POD};
use e2e::site::Invitation;
use e2e::{Site, Tool, World, mooring, run};
use serde_json::json;

#[test]
fn what_was_packed_before_there_was_a_link_keeps_its_pods_when_the_manager_takes_over() {
    let site = Site::builder().world(World::start()).unregistered().build();
    let cluster = site.downstream();
    let apply = |text: &str| run_with_input(cluster.command(Tool::Kubectl).args(["apply", "-f", "-"]), text).success();
    apply(&run(&mut mooring(&["crds"])).success());
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).success();
    let own = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "own",
        "clusters": [{"name": "own", "cluster": {
            "server": cluster.server(), "certificate-authority": site.files.write("ca.crt", cluster.ca()),
        }}],
        "users": [{"name": "own", "user": {
            "tokenFile": site.files.write("token", cluster.token_for(&site.namespace, "fleet-agent")),
        }}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own", "namespace": site.namespace}}],
    });
    let own = site.files.write("own.kubeconfig", own.to_string());
    site.agent.set_arguments(&["--upstream-kubeconfig", own.to_str().unwrap()]);
    site.agent.start();
    let pack = ["pack", "examples/manifests", "--name", "shop", "--cluster-namespace", &site.namespace];
    apply(&run(&mut mooring(&pack)).success());
    site.cli(&["wait", "shop"]).success();
    let mut bundle = site.bundle_named("shop", "demo");
    let workloads = || {
        let deployments = cluster.list(DEPLOYMENT, "demo", "").into_iter().map(|each| each["spec"].clone());
        deployments.chain(cluster.list(POD, "demo", "").iter().map(|pod| pod["metadata"]["uid"].clone())).collect()
    };
    let before: Vec<_> = workloads();
    assert!(before.len() > 1, "{before:?}");

    site.agent.stop();
    site.agent.set_arguments(&[]);
    site.agent.start();
    let invitation = Invitation::new(&site);
    invitation.write_bootstrap();
    invitation.grant();
    bundle.wait_held("OtherClusterNamespace");
    bundle.file("deployment.yaml", include_str!("../../../../examples/manifests/deployment.yaml"));
    bundle.file("configmap.yaml", include_str!("../../../../examples/manifests/configmap.yaml"));
    bundle.file("service.yaml", include_str!("../../../../examples/manifests/service.yaml"));
    bundle.commit("9b1e44c").deploy();
    assert_eq!(workloads(), before);
}
