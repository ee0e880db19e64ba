//! Whether an autoscaler accounts for a workload's replicas.

use futures::TryStreamExt;
use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;

const KINDS: [(&str, &str); 2] = [("autoscaling/v2", "HorizontalPodAutoscaler"), ("keda.sh/v1alpha1", "ScaledObject")];

/// Asks the server, since a cache could miss an autoscaler that is a moment old, and we would then fight it.
pub async fn allow(cluster: &Downstream, workload: &ObjectKey, replicas: i64) -> Result<bool, ApiError> {
    any(cluster, workload, |scaler| allows(scaler, workload, replicas)).await
}

/// Whether one of `arriving`, or one on the cluster, scales the workload.
pub async fn exist(cluster: &Downstream, workload: &ObjectKey, arriving: &[Value]) -> Result<bool, ApiError> {
    let is_scaler = |object: &Value| {
        KINDS.iter().any(|(_, kind)| object.kind() == *kind) && object.namespace() == workload.namespace
    };
    Ok(arriving.iter().any(|object| is_scaler(object) && targets(object, workload))
        || any(cluster, workload, |scaler| targets(scaler, workload)).await?)
}

async fn any(cluster: &Downstream, workload: &ObjectKey, fits: impl Fn(&Value) -> bool) -> Result<bool, ApiError> {
    for (api_version, name) in KINDS {
        let Some(kind) = cluster.served_kind(api_version, name).await? else { continue };
        let scalers = cluster.list(&kind, kind.all(&workload.namespace));
        match scalers.try_any(|scaler| std::future::ready(fits(&scaler))).await {
            Ok(true) => return Ok(true),
            Err(error) if error.code() != 404 => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}

fn targets(scaler: &Value, workload: &ObjectKey) -> bool {
    let target = &scaler["spec"]["scaleTargetRef"];
    let kind = Some(target.kind()).filter(|kind| !kind.is_empty()).unwrap_or("Deployment");
    let group = target.api_version().rsplit_once('/').map(|(group, _)| group);
    target.text("/name") == workload.name
        && kind == workload.kind
        && group.is_none_or(|group| group == workload.group())
}

fn allows(scaler: &Value, workload: &ObjectKey, replicas: i64) -> bool {
    let spec = &scaler["spec"];
    let number = |field: &str, default| spec[field].as_i64().unwrap_or(default);
    targets(scaler, workload)
        && if scaler.kind() == "ScaledObject" {
            let paused = scaler.annotation("autoscaling.keda.sh/paused-replicas").parse().ok();
            (number("minReplicaCount", 0)..=number("maxReplicaCount", 100)).contains(&replicas)
                || [spec["idleReplicaCount"].as_i64(), paused].contains(&Some(replicas))
        } else {
            (number("minReplicas", 1)..=number("maxReplicas", 0)).contains(&replicas)
        }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replicas_are_allowed_within_the_range_of_an_autoscaler_that_targets_the_workload() {
        let web = ObjectKey::new("apps/v1", "Deployment", "ns", "web");
        let hpa = |kind| json!({"kind": "HorizontalPodAutoscaler", "spec": {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": "web"}}});
        assert_eq!([0, 1, 5, 6].map(|replicas| allows(&hpa("Deployment"), &web, replicas)), [false, true, true, false]);
        assert!(!allows(&hpa("StatefulSet"), &web, 3));
        let keda = json!({"kind": "ScaledObject", "spec": {"idleReplicaCount": 0, "minReplicaCount": 2, "scaleTargetRef": {"name": "web"}}});
        assert_eq!([0, 1, 2, 101].map(|replicas| allows(&keda, &web, replicas)), [true, false, true, false]);
    }
}
