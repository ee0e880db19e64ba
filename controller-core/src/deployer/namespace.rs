//! The release's namespace: its selector, its creation, and the labels and annotations that the bundle sets.

use serde_json::{Value, json};

use super::error::DeployError;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::object::Object;
use crate::api::{marks, names};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::lifecycle::dependencies;
use crate::plan::ownership;

/// `cluster` acts as the bundle's account, which need not be allowed to read the namespace.
pub async fn prepare(cluster: &Downstream, deployment: &BundleDeployment) -> Result<(), DeployError> {
    let (options, kind) = (&deployment.spec.options, Kind::namespaces());
    let name = options.target_namespace();
    let url = kind.one("", name);
    let live = check(cluster, deployment).await?;
    if live.is_none() {
        // Helm gives the namespaces that it creates this label, and network policies select by it.
        let mut object =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
        object.set_annotation(marks::CREATED_FOR, &deployment.release().name);
        match cluster.create(&kind.all("").by(marks::OWN_MANAGER), &object).await {
            Err(error) if !error.is_conflict() => {
                return Err(DeployError::during(format!("create the namespace {name}"))(error));
            }
            _ => {}
        }
    }
    // With a field manager for each bundle, the server removes exactly the keys that this one has stopped setting.
    let manager = format!("mooring-{}", names::release_name(deployment.name(), ""));
    let has_keys = !options.namespace_labels.is_empty() || !options.namespace_annotations.is_empty();
    if has_keys || live.is_some_and(|live| ownership::has_manager(&live, &manager)) {
        let metadata =
            json!({"name": name, "labels": options.namespace_labels, "annotations": options.namespace_annotations});
        let applied = cluster
            .apply(url.by(&manager), &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        applied.map_err(DeployError::during(format!("set the labels and annotations of the namespace {name}")))?;
    }
    Ok(())
}

/// Returns the namespace's metadata, if it exists, or why the bundle may not use it. It writes nothing.
pub async fn check(cluster: &Downstream, deployment: &BundleDeployment) -> Result<Option<Value>, DeployError> {
    let name = deployment.spec.options.target_namespace();
    let live = cluster.as_account(None).find_metadata(&Kind::namespaces().one("", name)).await;
    let live = live.map_err(DeployError::during(format!("read the namespace {name}")))?;
    admit(deployment, live.as_ref()).map(|()| live)
}

fn admit(deployment: &BundleDeployment, live: Option<&Value>) -> Result<(), DeployError> {
    let options = &deployment.spec.options;
    let unmet = |what: &str| Err(DeployError::Unmet(format!("the namespace {} {what}", options.target_namespace())));
    let selector = options.allowed_target_namespace_selector.as_ref();
    let Some(live) = live else {
        return match (selector, options.create_namespace) {
            (Some(_), _) => unmet("is not found; with allowedTargetNamespaceSelector it must exist"),
            (None, Some(false)) => unmet("is not found, and createNamespace is false"),
            (None, _) => Ok(()),
        };
    };
    if live.is_terminating() {
        return unmet("is being terminated");
    }
    let labels = serde_json::from_value(live["metadata"]["labels"].clone()).ok();
    match selector.map_or(Ok(true), |selector| dependencies::matches(selector, labels.as_ref())) {
        Ok(true) => Ok(()),
        Ok(false) => unmet("does not match allowedTargetNamespaceSelector"),
        Err(problem) => Err(DeployError::BadOption(format!("allowedTargetNamespaceSelector: {problem}"))),
    }
}
