//! Asks a workload's Pods why it is not ready. Only ever while it is not.

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::api::error::ApiError;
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
    let pods = match Selector::of(workload).map(|selector| selector.to_string()) {
        _ if is_pod(workload) => vec![workload.clone()],
        Some(selector) => list("Pod", "pods", "labelSelector", selector).await?,
        None => return Ok(Pods::default()),
    };
    let pods: Vec<&Value> = pods.iter().collect();
    let mut found = cause::of(workload, &pods, &[], &[]);
    if found.is_none() {
        // A missing volume, or a quota, shows only in Events.
        let subject = pods.iter().find(|pod| !has_started(pod)).map_or(workload.name(), |pod| pod.name());
        let events =
            list("Event", "events", "fieldSelector", format!("type=Warning,involvedObject.name={subject}")).await?;
        found = cause::of(workload, &pods, &[], &events.iter().collect::<Vec<_>>());
    }
    Ok(Pods { cause: found, has_started: pods.iter().any(|pod| has_started(pod)) })
}

fn has_started(pod: &Value) -> bool {
    let mut containers =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    !matches!(pod.text("/status/phase"), "" | "Pending")
        || containers.any(|each| each["state"]["running"].is_object() || each["lastState"]["terminated"].is_object())
}
