//! CRDs that must be on the cluster, or up to date, before Helm can go on. None is ever deleted here.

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

/// The CRDs among `objects` whose instances are there too, and that are not served yet or have `changed`.
pub async fn needed_first(
    cluster: &Downstream,
    release: &ReleaseKey,
    objects: &[Value],
    changed: impl Fn(&Value) -> bool,
    adopt: bool,
) -> Result<Vec<Value>, DeployError> {
    let (instances, mut needed) = (one_of_each_kind(objects), Vec::new());
    for crd in objects.iter().filter(|object| post_render::is_crd(object) && !post_render::is_hook(object)) {
        let Some(instance) = instances.iter().find(|each| post_render::defines(crd, each)) else { continue };
        if !changed(crd) && is_served(cluster, instance).await? {
            continue;
        }
        // Someone else's CRD is left for Helm to refuse.
        if adopt || find(cluster, crd).await?.is_none_or(|live| ownership::holder(&live, release, "") == Holder::Us) {
            needed.push(desired::as_applied(post_render::as_stored(crd.clone()), release));
        }
    }
    Ok(needed)
}

/// Those of the chart's `crds/` that an upgrade is to write, as Helm does only on install: the absent ones, or all.
pub async fn of_chart(
    cluster: &Downstream,
    chart: &Chart,
    objects: &[Value],
    upgrade: bool,
) -> Result<Vec<Value>, DeployError> {
    let (instances, mut needed) = (one_of_each_kind(objects), Vec::new());
    for (mut crd, in_subchart) in chart.crds()?.into_iter().filter(|(crd, _)| post_render::is_crd(crd)) {
        // A subchart whose CRD is absent and unused is most likely switched off.
        let is_used = !in_subchart || instances.iter().any(|each| post_render::defines(&crd, each));
        if (is_used || upgrade) && find(cluster, &crd).await?.map_or(is_used, |_| upgrade) {
            desired::normalise(&mut crd);
            needed.push(crd);
        }
    }
    Ok(needed)
}

/// Returns once the instances among `objects` are served.
pub async fn install(cluster: &Downstream, crds: &[Value], objects: &[Value]) -> Result<(), DeployError> {
    for crd in crds {
        apply(cluster, crd).await?;
    }
    let deadline = Instant::now() + Duration::from_secs(30);
    for instance in
        one_of_each_kind(objects).into_iter().filter(|each| crds.iter().any(|crd| post_render::defines(crd, each)))
    {
        while !is_served(cluster, instance).await? {
            if Instant::now() > deadline {
                let kind = format!("{} in {}", instance.kind(), instance.api_version());
                return Err(DeployError::Unmet(format!("the bundle's CRD does not serve the kind {kind}")));
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}

/// As the agent: an account that may not read CRDs can still upgrade a chart whose CRDs are there.
async fn find(cluster: &Downstream, crd: &Value) -> Result<Option<Value>, DeployError> {
    let live = cluster.as_account(None).find_metadata(&Kind::crds().one("", crd.name())).await;
    live.map_err(DeployError::during(format!("read the CRD {}", crd.name())))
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
