//! The Pod that pulls one image on one node, and what its status proves.

use serde_json::{Value, json};

use super::images::{PullPolicy, Workload};
use crate::api::marks;
use crate::api::object::Object;

const CONTAINER: &str = "pull";
/// No image can have this file, since the runtime makes `/dev/null` a device.
const COMMAND: &str = "/dev/null/mooring-pull-ahead";
const NOBODY: i64 = 65534;
/// Ends a Pod that the agent has lost sight of. A large image may take hours on a thin link.
const DEADLINE_SECONDS: u64 = 6 * 3600;

pub struct PullPod<'a> {
    pub name: &'a str,
    pub agent_namespace: &'a str,
    pub bundle: &'a str,
    pub workload: &'a Workload,
    pub node: &'a str,
    pub image: &'a str,
    pub policy: PullPolicy,
}

impl PullPod<'_> {
    /// To be tried in this order. A quota may demand resources. A `LimitRange` may refuse ones so small, and have its own
    /// defaults or not; but it has to admit the workload's.
    pub fn resources(&self) -> [Value; 3] {
        let least = json!({"requests": {"cpu": "1m", "memory": "16Mi"}, "limits": {"cpu": "250m", "memory": "64Mi"}});
        let of_workload = |side: &str| {
            let own = &self.workload.resources[side];
            ["cpu", "memory"].into_iter().filter_map(|name| Some((name, own.get(name)?.clone()))).collect::<Value>()
        };
        [least, json!({}), json!({"requests": of_workload("requests"), "limits": of_workload("limits")})]
    }

    pub fn manifest(&self, resources: &Value) -> Value {
        let Workload { namespace, service_account, pull_secrets, spec, .. } = self.workload;
        // A policy may hold a namespace to some range of users.
        let user = spec["securityContext"]["runAsUser"].as_i64().filter(|user| *user > 0).unwrap_or(NOBODY);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": self.name,
                "namespace": namespace,
                "labels": {marks::PULLED_BY: self.agent_namespace},
                "annotations": {
                    marks::PULLED_FOR: self.bundle,
                    "sidecar.istio.io/inject": "false",
                    "linkerd.io/inject": "disabled",
                },
            },
            "spec": {
                // With no scheduler involved, it preempts nothing and has no node added for it.
                "nodeName": self.node,
                "tolerations": spec.items("/tolerations"),
                "restartPolicy": "Never",
                "activeDeadlineSeconds": DEADLINE_SECONDS,
                // Its deletion must not wait for a node that is down.
                "terminationGracePeriodSeconds": 0,
                "serviceAccountName": service_account,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "imagePullSecrets": pull_secrets.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
                "securityContext": {"runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{
                    "name": CONTAINER,
                    "image": self.image,
                    "imagePullPolicy": <&str>::from(self.policy),
                    "command": [COMMAND],
                    "resources": resources,
                    "securityContext": {
                        "allowPrivilegeEscalation": false,
                        "readOnlyRootFilesystem": true,
                        "capabilities": {"drop": ["ALL"]},
                    },
                }],
            },
        })
    }
}

/// The texts are the kubelet's, and not masked.
#[derive(Debug, PartialEq)]
pub enum PullState {
    Underway,
    Present,
    /// The node lacks the image, and the Pod's policy forbids a pull.
    Absent,
    /// The kubelet tries again by itself.
    Failing(String),
    /// The Pod has ended before the kubelet had the image.
    Aborted(String),
    /// The node refuses the Pods of this namespace, as under a node selector that admission has added.
    Excluded,
}

impl PullState {
    pub fn of(pod: &Value) -> Self {
        let status = &pod["status"];
        let container = status.items("/containerStatuses").iter().find(|each| each["name"] == CONTAINER);
        let state = container.map_or(&Value::Null, |container| &container["state"]);
        // The kubelet makes this up for a container that it never created, once the Pod has ended.
        let has_ended = state["terminated"].is_object() && state.text("/terminated/reason") != "ContainerStatusUnknown";
        let is_disrupted = status.items("/conditions").iter().any(|each| each["type"] == "DisruptionTarget");
        match (status.text("/phase"), status.text("/reason"), state.text("/waiting/reason")) {
            _ if has_ended || state["running"].is_object() => Self::Present,
            // The kubelet takes each of these steps only after the pull.
            ("Succeeded", ..) | (.., "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
                Self::Present
            }
            // With no cause outside of them, a Pod fails only by its containers' ending.
            ("Failed", "", _) if container.is_none() && !is_disrupted => Self::Present,
            ("Failed", "NodeAffinity", _) => Self::Excluded,
            ("Failed", ..) => Self::Aborted(cause(status).unwrap_or_else(|| "its Pod was ended".into())),
            (.., "ErrImageNeverPull") => Self::Absent,
            (.., "" | "ContainerCreating" | "PodInitializing") => Self::Underway,
            _ => Self::Failing(cause(&state["waiting"]).unwrap_or_default()),
        }
    }
}

fn cause(holder: &Value) -> Option<String> {
    let parts: Vec<&str> =
        ["/reason", "/message"].map(|field| holder.text(field)).into_iter().filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}
