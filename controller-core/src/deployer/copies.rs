//! `downstreamResources`: Secrets and ConfigMaps copied from the manager into the release's namespace.

use serde_json::{Value, json};

use super::error::DeployError;
use super::namespace;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::redact::Redactor;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::lifecycle::gate::{self, Candidate, Role, Warrant};
use crate::upstream::manager::Upstream;

pub fn kinds() -> [Kind; 2] {
    [Kind::secrets(), Kind::config_maps()]
}

/// What a change of causes a deploy.
pub fn payload(object: &Value) -> Value {
    json!([object["type"], object["data"], object["binaryData"]])
}

/// The objects on the manager that are to be copied.
pub async fn originals(upstream: &Upstream, deployment: &BundleDeployment) -> Result<Vec<(Value, Kind)>, DeployError> {
    let mut originals = Vec::new();
    for wanted in &deployment.spec.options.downstream_resources {
        let kind = kinds().into_iter().find(|kind| kind.name.eq_ignore_ascii_case(&wanted.kind));
        let unknown = || {
            DeployError::BadOption(format!(
                "downstreamResources: the kind {:?} is neither Secret nor ConfigMap",
                wanted.kind
            ))
        };
        let kind = kind.ok_or_else(unknown)?;
        originals.push((upstream.require(&kind, &wanted.name).await?, kind));
    }
    Ok(originals)
}

/// Writes the copies that are missing or differ, and returns all of them.
pub async fn sync(
    cluster: &Downstream,
    upstream: &Upstream,
    deployment: &BundleDeployment,
    warrant: &Warrant,
    redactor: &mut Redactor,
) -> Result<Vec<Value>, DeployError> {
    let originals = originals(upstream, deployment).await?;
    // A refusal may quote them.
    for (original, _) in &originals {
        redactor.learn_object(original);
    }
    let target = deployment.spec.options.target_namespace();
    let is_wrongly_marked =
        |live: &Value| deployment.spec.options.keep_resources && !live.annotation(marks::AGENT).is_empty();
    let mut copies = Vec::new();
    for (original, kind) in originals {
        let url = kind.one(target, original.name());
        let failed = || DeployError::during(format!("copy the {} {} into {target}", kind.name, original.name()));
        let live = cluster.find(&url).await.map_err(failed())?;
        if let Some(live) = live.as_ref().filter(|live| is_current(live, &original) && !is_wrongly_marked(live)) {
            copies.push(live.clone());
            continue;
        }
        namespace::prepare(cluster, deployment).await?;
        let copy = copy_of(&original, live.as_ref(), deployment, cluster.agent_namespace());
        let written = match live {
            Some(live) if is_fixed_otherwise(&live, &original) => remake(cluster, &kind, live, copy, warrant).await,
            Some(_) => cluster.replace(&url.by(marks::OWN_MANAGER), &copy).await,
            None => cluster.create(&kind.all(target).by(marks::OWN_MANAGER), &copy).await,
        };
        copies.push(written.map_err(failed())?);
        tracing::info!(bundle = deployment.name(), kind = kind.name, name = original.name(), "copied from the manager");
    }
    Ok(copies)
}

/// A Secret's type cannot change, and no data of an immutable object can.
fn is_fixed_otherwise(live: &Value, original: &Value) -> bool {
    live["type"] != original["type"]
        || (live["immutable"] == true && (payload(live) != payload(original) || original["immutable"] != true))
}

/// What is no copy stays, and the server says why it cannot be overwritten.
async fn remake(
    cluster: &Downstream,
    kind: &Kind,
    live: Value,
    mut copy: Value,
    warrant: &Warrant,
) -> Result<Value, ApiError> {
    let clearance = gate::clear(warrant, vec![Candidate::new(Role::Copy, live)]);
    if clearance.deletions().is_empty() {
        return cluster.replace(&kind.one(copy.namespace(), copy.name()).by(marks::OWN_MANAGER), &copy).await;
    }
    let url = kind.all(copy.namespace()).by(marks::OWN_MANAGER);
    if let Some(Value::Object(metadata)) = copy.get_mut("metadata") {
        metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    }
    // The server validates and admits before it notices the name, so a conflict proves that the new one would do.
    cluster
        .create(&url.clone().dry_run(true), &copy)
        .await
        .map(drop)
        .or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })?;
    cluster.delete_all(&clearance, false).await?;
    cluster.create(&url, &copy).await
}

/// Two bundles may share a copy, so it is enough that one of them has labelled it.
fn is_current(live: &Value, original: &Value) -> bool {
    let has_all = |section: &str| {
        let wanted = original["metadata"][section].as_object().into_iter().flatten();
        wanted.filter(|(key, _)| *key != marks::COPIED_FOR).all(|(key, value)| live["metadata"][section][key] == *value)
    };
    payload(live) == payload(original)
        && has_all("labels")
        && has_all("annotations")
        && !live.label(marks::COPIED_FOR).is_empty()
}

fn copy_of(original: &Value, live: Option<&Value>, deployment: &BundleDeployment, agent_namespace: &str) -> Value {
    let mut copy = original.clone();
    copy["metadata"] = live.map_or_else(|| json!({"name": original.name()}), |live| live["metadata"].clone());
    for section in ["labels", "annotations"] {
        for (key, value) in original["metadata"][section].as_object().into_iter().flatten() {
            copy["metadata"][section][key] = value.clone();
        }
    }
    copy.set_label(marks::COPIED_FOR, deployment.name());
    // Only a copy that we made is ever swept up without its release.
    if deployment.spec.options.keep_resources {
        crate::bundle::post_render::drop_agent_mark(&mut copy);
    } else if live.is_none() {
        copy.set_annotation(marks::AGENT, agent_namespace);
    }
    copy
}
