//! The stand-in of the cluster tests writes only what this node writes.

use e2e::cluster::{FAILS, NEVER_READY, UNPULLABLE, stand_in_status};
use e2e::kind::{NAMESPACE, POD, SERVICE_ACCOUNT};
use e2e::objects::{IMAGE, merged, namespace, object};
use serde_json::{Value, json};

use crate::rig;
use crate::workloads::{SERVES, knock, shell};

/// Whether `real` has all that `made_up` has, but for what differs from Pod to Pod.
fn covers(real: &Value, made_up: &Value) -> bool {
    let varies = |key: &str| ["startTime", "startedAt", "lastTransitionTime", "imageID"].contains(&key);
    match made_up {
        Value::Object(fields) => {
            real.is_object() && fields.iter().all(|(key, value)| varies(key) || covers(&real[key], value))
        }
        Value::Array(items) => {
            items.iter().all(|item| real.as_array().is_some_and(|all| all.iter().any(|each| covers(each, item))))
        }
        _ => real == made_up,
    }
}

#[test]
fn each_status_of_the_stand_in_is_one_that_a_kubelet_writes() {
    let rig = rig::shared();
    let cluster = rig.site.downstream();
    cluster.create("", &namespace("stand-in"));
    cluster.ensure("stand-in", &object(SERVICE_ACCOUNT, "default", json!({})));
    for (image, restart, container) in [
        (IMAGE, "Always", shell(SERVES)),
        (IMAGE, "Never", shell("exit 0")),
        (FAILS, "Always", shell("exit 1")),
        (FAILS, "Never", shell("exit 1")),
        (NEVER_READY, "Always", merged(shell(SERVES), json!({"readinessProbe": knock()}))),
        (UNPULLABLE, "Always", merged(shell(SERVES), json!({"image": "registry.test/shell:typo"}))),
    ] {
        let name = e2e::site::unique("pod");
        let spec = json!({"restartPolicy": restart, "containers": [container], "terminationGracePeriodSeconds": 1});
        let mut made_up =
            stand_in_status(&cluster.create("stand-in", &object(POD, &name, json!({"spec": spec}))), image);
        // The kubelet gives one image by any of its names.
        made_up["containerStatuses"][0]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "image" && key != "restartCount");
        rig.site.eventually(&format!("the kubelet writes {made_up}"), || {
            cluster.get(POD, "stand-in", &name).is_some_and(|pod| covers(&pod["status"], &made_up))
        });
        cluster.delete(POD, "stand-in", &name);
    }
    cluster.delete(NAMESPACE, "", "stand-in");
}
