use serde_json::{Value, json};

use super::{assert_ready, assert_unready, conditions, fleet_rules, object, verdict, with};
use crate::api::drift_monitor::Health::{Degraded, Progressing, Suspended};
use crate::health::{HealthContext, HealthRules, assess, assess_in, storage_class_of};

/// Each change to the status of `ready` makes it wait, with that message.
#[track_caller]
fn assert_waits(ready: &Value, changes: &[(Value, &str)]) {
    assert_ready(ready);
    for (status, message) in changes {
        assert_unready(&with(ready, &json!({"status": status})), Progressing, &format!("[progressing] {message}"));
    }
}

fn deployment() -> Value {
    let counts = json!({
        "spec": {"replicas": 2, "progressDeadlineSeconds": 600},
        "status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2, "readyReplicas": 2},
    });
    with(
        &object("apps/v1 Deployment", &counts),
        &conditions(&["Available=True", "Progressing=True/NewReplicaSetAvailable"]),
    )
}

#[test]
fn a_deployment_is_ready_when_its_rollout_is_complete() {
    assert_waits(
        &deployment(),
        &[
            (json!({"observedGeneration": 0}), "Deployment generation is 1, but latest observed generation is 0"),
            (json!(null), "Replicas: 0/2"),
            (json!({"updatedReplicas": 1}), "Updated: 1/2"),
            (json!({"replicas": 3}), "Pending termination: 1"),
            (json!({"availableReplicas": null}), "Available: 0/2"),
            (json!({"updatedReplicas": 3}), "Available: 2/3"),
            (json!({"readyReplicas": 1}), "Ready: 1/2"),
            (json!({"conditions": []}), "ReplicaSet not Available"),
        ],
    );
    let unavailable = with(&deployment(), &conditions(&["Available=False", "Progressing=True/NewReplicaSetAvailable"]));
    assert_unready(&unavailable, Progressing, "[progressing] about Available, Deployment not Available");
    assert_eq!(verdict(&unavailable).summary.state, "updating");
    let no_deadline = with(&deployment(), &json!({"spec": {"progressDeadlineSeconds": i32::MAX}}));
    assert_ready(&with(&no_deadline, &conditions(&["Available=True"])));
}

#[test]
fn a_deployment_past_its_deadline_or_refused_pods_is_degraded() {
    let late = with(&deployment(), &conditions(&["Available=True", "Progressing=False/ProgressDeadlineExceeded"]));
    assert_unready(&late, Degraded, "[error] about Progressing, Progress deadline exceeded");
    assert_eq!(verdict(&late).summary.state, "error");
    let refused = with(&deployment(), &conditions(&["ReplicaFailure=True"]));
    assert_unready(&refused, Degraded, "[progressing,error] about ReplicaFailure, ReplicaSet not Available");
}

#[test]
fn a_stateful_set_waits_for_its_pods_as_its_strategy_says() {
    let status =
        json!({"replicas": 3, "readyReplicas": 3, "currentReplicas": 3, "currentRevision": "a", "updateRevision": "a"});
    let set = object("apps/v1 StatefulSet", &json!({"spec": {"replicas": 3}, "status": status}));
    assert_waits(
        &set,
        &[
            (json!({"readyReplicas": 2}), "Ready: 2/3"),
            (json!({"replicas": 4}), "Pending termination: 1"),
            (json!({"currentReplicas": 1}), "current: 1/3"),
            (json!({"updateRevision": "b"}), "Pods of an older revision remain"),
        ],
    );
    let canary = json!({
        "spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}},
        "status": {"updateRevision": "b", "updatedReplicas": 1},
    });
    assert_waits(&with(&set, &canary), &[(json!({"updatedReplicas": 0}), "updated: 0/1")]);
    let on_delete = json!({
        "spec": {"updateStrategy": {"type": "OnDelete"}}, "status": {"observedGeneration": 1, "updateRevision": "b"},
    });
    assert_waits(&with(&set, &on_delete), &[(json!({"readyReplicas": null}), "Ready: 0/3")]);
}

#[test]
fn a_daemon_set_waits_for_its_controller_and_every_node() {
    let status = json!({"observedGeneration": 1, "desiredNumberScheduled": 2, "currentNumberScheduled": 2,
        "updatedNumberScheduled": 2, "numberAvailable": 2, "numberReady": 2});
    assert_waits(
        &object("apps/v1 DaemonSet", &json!({"status": status})),
        &[
            (
                json!({"observedGeneration": null, "desiredNumberScheduled": 0}),
                "DaemonSet has not been seen by its controller",
            ),
            (json!({"currentNumberScheduled": 1}), "Current: 1/2"),
            (json!({"updatedNumberScheduled": 1}), "Updated: 1/2"),
            (json!({"numberAvailable": 1}), "Available: 1/2"),
            (json!({"numberReady": 1}), "Ready: 1/2"),
        ],
    );
    assert_ready(&object(
        "apps/v1 DaemonSet",
        &json!({"status": {"observedGeneration": 1, "desiredNumberScheduled": 0}}),
    ));
}

#[test]
fn a_replica_set_waits_for_its_pods() {
    let status = json!({"replicas": 1, "fullyLabeledReplicas": 1, "availableReplicas": 1, "readyReplicas": 1});
    let set = object("apps/v1 ReplicaSet", &json!({"status": status}));
    assert_waits(
        &set,
        &[(json!({"availableReplicas": 0}), "Available: 0/1"), (json!({"replicas": 2}), "Pending termination: 1")],
    );
    let refused = with(&set, &conditions(&["ReplicaFailure=True"]));
    assert_unready(&refused, Degraded, "[progressing,error] about ReplicaFailure, Pods cannot be created");
}

#[test]
fn a_pod_is_ready_when_it_serves_or_has_succeeded() {
    let pod = |phase: &str, entries: &[&str]| {
        with(&object("v1 Pod", &conditions(entries)), &json!({"status": {"phase": phase}}))
    };
    assert_ready(&pod("Running", &["Ready=True"]));
    assert_ready(&pod("Succeeded", &["Ready=False/PodCompleted"]));
    assert_unready(&pod("Pending", &[]), Progressing, "[progressing] Pod has not started");
    assert_unready(
        &pod("Pending", &["Initialized=False"]),
        Progressing,
        "[progressing,error] about Initialized, Pod has not started",
    );
    assert_unready(&pod("Running", &[]), Progressing, "[progressing] Pod is running but is not Ready");
    assert_unready(&pod("Failed", &["Ready=False"]), Degraded, "[progressing] about Ready, Pod has failed");
    let crashing = json!({"status": {"containerStatuses": [{"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
    assert_unready(&with(&pod("Running", &[]), &crashing), Degraded, "[error] Containers in CrashLoop state: web");
}

#[test]
fn a_job_is_ready_from_its_start_unless_it_fails() {
    let job = object("batch/v1 Job", &json!({"status": {"startTime": "2026-01-01T00:00:00Z", "failed": 2}}));
    assert_eq!((verdict(&job).is_ready(), verdict(&job).health), (true, Progressing));
    assert_unready(&with(&job, &json!({"status": {"startTime": null}})), Progressing, "[progressing] Job not started");
    assert_ready(&with(&job, &conditions(&["Complete=True"])));
    assert_unready(
        &with(&job, &conditions(&["Failed=True"])),
        Degraded,
        "[error] about Failed, Job Failed. failed: 2/1",
    );
}

#[test]
fn a_cron_job_is_ready_until_it_is_deleted() {
    let job = object("batch/v1 CronJob", &json!({"spec": {"suspend": true}}));
    assert_eq!((verdict(&job).health, verdict(&job).is_ready()), (Suspended, true));
    assert_eq!(verdict(&job).describe(), "CronJob is suspended");
    let deleted = with(&job, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    assert_unready(&deleted, Progressing, "[progressing] Resource scheduled for deletion");
    assert_eq!(verdict(&deleted).summary.state, "removing");
}

#[test]
fn a_claim_is_ready_when_bound() {
    let claim = object("v1 PersistentVolumeClaim", &json!({"status": {"phase": "Bound"}}));
    assert_waits(&claim, &[(json!({"phase": "Pending"}), "PVC is not Bound. phase: Pending")]);
    assert_eq!(verdict(&claim).describe(), "bound");
}

#[test]
fn only_a_load_balancer_service_needs_an_address() {
    assert_ready(&object("v1 Service", &json!({"spec": {"type": "NodePort"}})));
    let balanced = json!({
        "spec": {"type": "LoadBalancer", "clusterIP": "10.0.0.9"},
        "status": {"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}},
    });
    assert_waits(&object("v1 Service", &balanced), &[(json!(null), "Load balancer is being provisioned")]);
}

#[test]
fn a_disruption_budget_is_ready_once_seen_even_if_it_allows_nothing() {
    let budget = object("policy/v1 PodDisruptionBudget", &conditions(&["DisruptionAllowed=False/InsufficientPods"]));
    let stale = "PodDisruptionBudget generation is 1, but latest observed generation is 0";
    assert_waits(&budget, &[(json!({"observedGeneration": 0}), stale)]);
}

#[test]
fn a_crd_is_ready_when_established() {
    let crd = |entries: &[&str]| object("apiextensions.k8s.io/v1 CustomResourceDefinition", &conditions(entries));
    assert_ready(&crd(&["NamesAccepted=True", "Established=True"]));
    assert_unready(&crd(&["Established=False/Installing"]), Progressing, "[progressing] CRD is not established yet");
    assert_unready(&crd(&["NamesAccepted=False", "Established=True"]), Degraded, "[error] about NamesAccepted");
}

#[test]
fn an_api_service_is_ready_when_available() {
    let service = |entry| object("apiregistration.k8s.io/v1 APIService", &conditions(&[entry]));
    assert_ready(&service("Available=True"));
    assert_unready(&service("Available=False/MissingEndpoints"), Progressing, "[progressing] about Available");
}

#[test]
fn an_autoscaler_that_cannot_scale_is_degraded() {
    let scaler = |entries: &[&str]| object("autoscaling/v2 HorizontalPodAutoscaler", &conditions(entries));
    assert_ready(&scaler(&["AbleToScale=True", "ScalingActive=True", "ScalingLimited=True"]));
    assert_unready(&scaler(&["AbleToScale=True", "ScalingActive=False"]), Degraded, "[error] about ScalingActive");
}

#[test]
fn a_node_under_pressure_is_degraded() {
    assert_ready(&object("v1 Node", &conditions(&["Ready=True", "DiskPressure=False"])));
    assert_unready(
        &object("v1 Node", &conditions(&["Ready=True", "DiskPressure=True"])),
        Degraded,
        "[error] about DiskPressure",
    );
}

#[test]
fn a_kind_of_another_group_does_not_get_the_built_in_rules() {
    assert_ready(&object("example.com/v1 Deployment", &json!({"spec": {"replicas": 3}})));
}

#[test]
fn extreme_counts_do_not_overflow() {
    let spec = json!({"replicas": i64::MIN, "updateStrategy": {"rollingUpdate": {"partition": i64::MAX}}});
    let set = object("apps/v1 StatefulSet", &json!({"spec": spec, "status": {"replicas": i64::MAX}}));
    assert!(!verdict(&set).is_ready());
}

#[test]
fn a_running_job_is_not_ready_where_the_bundle_waits_for_jobs() {
    let running = object("batch/v1 Job", &json!({"status": {"startTime": "2026-01-01T00:00:00Z"}}));
    let judged = |job: &Value, rules| {
        assess_in(job, &HealthContext { wait_for_jobs: true, ..HealthContext::default() }, &rules).0
    };
    assert_eq!(judged(&running, HealthRules::default()).describe(), "[progressing] Job is running");
    assert!(judged(&with(&running, &conditions(&["Complete=True"])), HealthRules::default()).is_ready());
    assert!(judged(&running, fleet_rules()).is_ready());
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_is_ready_until_it_has_one() {
    let fields = json!({"spec": {"storageClassName": "late"}, "status": {"phase": "Pending"}});
    let claim = object("v1 PersistentVolumeClaim", &fields);
    let is_ready = |claim: &Value, mode: &str, rules| {
        let class = json!({"volumeBindingMode": mode});
        assess_in(claim, &HealthContext { storage_class: Some(&class), ..HealthContext::default() }, &rules)
            .0
            .is_ready()
    };
    assert_eq!(storage_class_of(&claim), Some("late"));
    assert!(is_ready(&claim, "WaitForFirstConsumer", HealthRules::default()));
    assert!(!is_ready(&claim, "Immediate", HealthRules::default()));
    assert!(!is_ready(&claim, "WaitForFirstConsumer", fleet_rules()));
    let wanted = with(&claim, &json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "n"}}}));
    assert!(!is_ready(&wanted, "WaitForFirstConsumer", HealthRules::default()));
}

#[test]
fn the_autoscaler_of_a_parked_workload_is_healthy_except_to_fleet() {
    let entries = ["AbleToScale=True", "ScalingActive=False/ScalingDisabled"];
    let scaler = object("autoscaling/v2 HorizontalPodAutoscaler", &conditions(&entries));
    assert_ready(&scaler);
    assert_eq!(assess(&scaler, &[], &fleet_rules()).describe(), "[error] about ScalingActive");
}
