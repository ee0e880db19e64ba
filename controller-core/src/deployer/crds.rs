//! CRDs that must be on the cluster before Helm can go on. None is ever deleted here.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::error::DeployError;
use super::render::one_of_each_kind;
use crate::api::keys::ReleaseKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::{Chart, post_render};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::plan::desired;
use crate::plan::ownership::{self, Holder};

/// Applies the CRDs in `objects` whose instances are there too but are not served yet. Returns whether there were any.
pub async fn install_needed(
    cluster: &Downstream,
    release: &ReleaseKey,
    objects: &[Value],
    adopt: bool,
) -> Result<bool, DeployError> {
    let crds: Vec<&Value> =
        objects.iter().filter(|object| post_render::is_crd(object) && !post_render::is_hook(object)).collect();
    let mut needed = Vec::new();
    for instance in one_of_each_kind(objects) {
        let Some(crd) = crds.iter().find(|crd| post_render::defines(crd, instance)) else { continue };
        if is_served(cluster, instance).await? {
            continue;
        }
        let live = cluster.find_metadata(&Kind::crds().one("", crd.name())).await;
        let live = live.map_err(DeployError::during(format!("read the CRD {}", crd.name())))?;
        // Someone else's CRD is left for Helm to refuse.
        if adopt || live.is_none_or(|live| ownership::holder(&live, release, "") == Holder::Us) {
            apply(cluster, &desired::as_applied(post_render::as_stored((*crd).clone()), release)).await?;
            needed.push(instance);
        }
    }
    let deadline = Instant::now() + Duration::from_secs(30);
    for instance in &needed {
        while !is_served(cluster, instance).await? {
            if Instant::now() > deadline {
                let kind = format!("{} in {}", instance.kind(), instance.api_version());
                return Err(DeployError::Unmet(format!("the bundle's CRD does not serve the kind {kind}")));
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(!needed.is_empty())
}

/// Brings the chart's `crds/` up to date, which Helm does only on install.
pub async fn upgrade(cluster: &Downstream, chart: &Chart) -> Result<(), DeployError> {
    for (mut crd, in_subchart) in chart.crds()?.into_iter().filter(|(crd, _)| post_render::is_crd(crd)) {
        let live = cluster.find_metadata(&Kind::crds().one("", crd.name())).await;
        // A subchart whose CRD is absent is most likely switched off.
        if live.map_err(DeployError::during(format!("read the CRD {}", crd.name())))?.is_some() || !in_subchart {
            desired::normalise(&mut crd);
            apply(cluster, &crd).await?;
        }
    }
    Ok(())
}

async fn apply(cluster: &Downstream, crd: &Value) -> Result<(), DeployError> {
    let applied = cluster.apply(Kind::crds().one("", crd.name()).by(marks::HELM_MANAGER), crd).await;
    applied.map(drop).map_err(DeployError::during(format!("apply the CRD {}", crd.name())))
}

async fn is_served(cluster: &Downstream, instance: &Value) -> Result<bool, DeployError> {
    cluster.forget_kind(instance.api_version(), instance.kind());
    let kind = cluster.served_kind(instance.api_version(), instance.kind()).await;
    Ok(kind.map_err(DeployError::during(format!("look up the kind {}", instance.kind())))?.is_some())
}
