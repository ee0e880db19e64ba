//! Asks a workload's Pods why it is not ready. Only ever while it is not.

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::bundle::redact::{Masked, Redactor};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::health::{Selector, cause};

/// One page.
const MAX_READ: usize = 100;

#[derive(Default)]
pub struct Pods {
    /// Not masked.
    pub cause: Option<String>,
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
    let list = |name, plural, query: &'static str, selector: String| async move {
        let kind = Kind::namespaced("v1", name, plural);
        cluster
            .list(&kind, kind.all(workload.namespace()).query(query, &selector))
            .take(MAX_READ)
            .try_collect::<Vec<_>>()
            .await
    };
    let items = match Selector::of(workload).map(|selector| selector.to_string()) {
        _ if is_pod(workload) => vec![workload.clone()],
        Some(selector) => list("Pod", "pods", "labelSelector", selector).await?,
        None => return Ok(Pods::default()),
    };
    let pods: Vec<&Value> = items.iter().collect();
    let mut found = cause::of(workload, &pods, &[], &[]);
    if found.is_none() {
        // A missing volume, or a quota, shows only in Events.
        let subject = pods.iter().find(|pod| !has_started(pod)).map_or(workload.name(), |pod| pod.name());
        let events =
            list("Event", "events", "fieldSelector", format!("type=Warning,involvedObject.name={subject}")).await?;
        found = cause::of(workload, &pods, &[], &events.iter().collect::<Vec<_>>());
    }
    Ok(Pods { cause: found, has_started: items.iter().any(has_started), items })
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
