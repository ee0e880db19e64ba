//! Asks a workload's Pods why it is not ready, or whether they have crashed. No Pod is ever watched.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::redact::{Masked, Redactor};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::health::evidence::{self, Evidence, Witnesses};
use crate::health::restarts::Restarts;
use crate::health::{Selector, cause};

/// One page.
const MAX_READ: usize = 100;
const MAX_NODES: usize = 20;

#[derive(Default)]
pub struct Pods {
    /// Not masked.
    pub cause: Option<String>,
    pub evidence: Evidence,
    /// Some container runs, or has run.
    pub has_started: bool,
    /// The first page of them.
    pub items: Vec<Value>,
}

/// An image is often among the values, and is no secret.
pub fn mask(cause: &str, redactor: &Redactor) -> Masked {
    let is_about_image =
        ["ImagePullBackOff:", "InvalidImageName:", "ErrImageNeverPull:"].iter().any(|it| cause.starts_with(it));
    if is_about_image { Redactor::default().text(cause) } else { redactor.text(cause) }
}

pub fn has_pods(workload: &Value) -> bool {
    is_pod(workload) || Selector::of(workload).is_some()
}

fn is_pod(object: &Value) -> bool {
    (object.api_version(), object.kind()) == ("v1", "Pod")
}

pub async fn of(cluster: &Downstream, workload: &Value) -> Result<Pods, ApiError> {
    if !has_pods(workload) {
        return Ok(Pods::default());
    }
    question(cluster, workload, read(cluster, workload).await?).await
}

/// The cause, if one of the workload's own Pods has crashed since the last call, even if it runs again. Not masked.
pub async fn relapse(
    cluster: &Downstream,
    key: &ObjectKey,
    restarts: &mut Restarts,
) -> Result<Option<String>, ApiError> {
    let Some(workload) = cluster.read(key).await? else { return Ok(None) };
    let fallen = restarts.note(&read(cluster, &workload).await?);
    if fallen.is_empty() {
        return Ok(None);
    }
    let pods = question(cluster, &workload, fallen).await?;
    Ok(pods.cause.filter(|_| pods.evidence == Evidence::Crashes))
}

async fn read(cluster: &Downstream, workload: &Value) -> Result<Vec<Value>, ApiError> {
    match Selector::of(workload).map(|selector| selector.to_string()) {
        _ if is_pod(workload) => Ok(vec![workload.clone()]),
        Some(selector) => list(cluster, workload, Kind::pods(), "labelSelector", &selector).await,
        None => Ok(Vec::new()),
    }
}

async fn question(cluster: &Downstream, workload: &Value, items: Vec<Value>) -> Result<Pods, ApiError> {
    let template = present_template(cluster, workload).await?;
    let pods: Vec<&Value> =
        items.iter().filter(|pod| template.as_ref().is_none_or(|(key, hash)| pod.label(key) == hash)).collect();

    let mut found = cause::of(workload, &pods, &[], &[]);
    let probed = pods.iter().find(|pod| cause::may_fail_a_probe(pod));
    if found.is_none() || probed.is_some() {
        // A missing volume, a quota or a probe shows only in Events.
        let subject = pods.iter().find(|pod| !has_started(pod)).or(probed).map_or(workload.name(), |pod| pod.name());
        let fields = format!("type=Warning,involvedObject.name={subject}");
        let events =
            list(cluster, workload, Kind::namespaced("v1", "Event", "events"), "fieldSelector", &fields).await?;
        found = cause::of(workload, &pods, &[], &events.iter().collect::<Vec<_>>());
    }

    let troubled = items.iter().filter(|pod| !evidence::is_ready(pod) && !has_ended(pod));
    let names: BTreeSet<&str> =
        troubled.map(|pod| pod.text("/spec/nodeName")).filter(|name| !name.is_empty()).collect();
    let mut nodes = Vec::new();
    for name in names.into_iter().take(MAX_NODES) {
        nodes.extend(cluster.find(&Kind::nodes().one("", name)).await?);
    }
    let is_refused = cause::is_refused(workload);
    let witnesses = Witnesses { workload, pods: &pods, nodes: &nodes, is_refused };
    let (evidence, down) = (witnesses.evidence(), witnesses.node_that_is_down());
    // What a node last said of its Pods stays while it is down.
    let down = down.filter(|_| evidence < Evidence::Crashes).map(|node| format!("the node {node} is down"));
    let cause = if evidence == Evidence::Nothing { down.or(found) } else { found.or(down) };
    Ok(Pods { cause, evidence, has_started: items.iter().any(has_started), items })
}

/// In the workload's namespace.
async fn list(
    cluster: &Downstream,
    workload: &Value,
    kind: Kind,
    query: &str,
    selector: &str,
) -> Result<Vec<Value>, ApiError> {
    cluster.list(&kind, kind.all(workload.namespace()).query(query, selector)).take(MAX_READ).try_collect().await
}

/// The label and its value on the Pods of the workload's present template. `None` if all of its Pods count.
async fn present_template(cluster: &Downstream, workload: &Value) -> Result<Option<(&'static str, String)>, ApiError> {
    const REVISION_HASH: &str = "controller-revision-hash";
    let (kind, label) = match (workload.api_version(), workload.kind()) {
        _ if workload.text("/spec/updateStrategy/type") == "OnDelete" => return Ok(None),
        ("apps/v1", "StatefulSet") => return Ok(Some((REVISION_HASH, workload.text("/status/updateRevision").into()))),
        ("apps/v1", "Deployment") => (Kind::namespaced("apps/v1", "ReplicaSet", "replicasets"), "pod-template-hash"),
        ("apps/v1", "DaemonSet") => {
            (Kind::namespaced("apps/v1", "ControllerRevision", "controllerrevisions"), REVISION_HASH)
        }
        _ => return Ok(None),
    };
    let selector = Selector::of(workload).map(|selector| selector.to_string()).unwrap_or_default();
    let templates = list(cluster, workload, kind, "labelSelector", &selector).await?;
    let is_own =
        |each: &&Value| each.items("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == workload.uid());
    let number =
        |each: &&Value| each["revision"].as_u64().or(each.annotation("deployment.kubernetes.io/revision").parse().ok());
    Ok(templates.iter().filter(is_own).max_by_key(number).map(|newest| (label, newest.label(label).into())))
}

/// Whether a hook's Job or Pod has begun its work and may still finish it. An earlier Pod of it may have failed.
pub async fn is_at_work(cluster: &Downstream, hook: &ObjectKey) -> Result<bool, ApiError> {
    let Some(live) = cluster.read(hook).await?.filter(|live| !has_ended(live)) else { return Ok(false) };
    let pods = of(cluster, &live).await?;
    let is_alive = |pod: &Value| containers(pod).any(|each| each["state"]["running"].is_object());
    Ok(pods.items.iter().any(is_alive) || (pods.has_started && pods.cause.is_none()))
}

pub fn has_failed(task: &Value) -> bool {
    task.text("/status/phase") == "Failed" || has_condition(task, "Failed")
}

pub fn has_ended(task: &Value) -> bool {
    has_failed(task) || task.text("/status/phase") == "Succeeded" || has_condition(task, "Complete")
}

fn has_condition(task: &Value, kind: &str) -> bool {
    task.items("/status/conditions").iter().any(|each| each["type"] == kind && each["status"] == "True")
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

fn has_started(pod: &Value) -> bool {
    !matches!(pod.text("/status/phase"), "" | "Pending")
        || containers(pod)
            .any(|each| each["state"]["running"].is_object() || each["lastState"]["terminated"].is_object())
}
