//! The bundles that a command may read: those with a DriftMonitor, or else those that Fleet's agent has deployed.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::agents::{Inspector, Monitor};
use super::error::Cause;
use super::inherited::Installed;
use super::manager::{self, Deployments, ManagerAccess};
use super::stand_in;
use controller_core::cluster::resource::Kind;
use controller_core::upstream::manager::Upstream;

/// The manager only adds to what Helm's records say, so it is not worth a long wait.
const PATIENCE: Duration = Duration::from_secs(5);

/// The bundles of one agent.
pub(super) struct Catalog {
    pub namespace: String,
    pub monitors: Vec<Monitor>,
    pub is_fleet: bool,
}

impl Inspector {
    pub(super) async fn catalog(&self) -> Result<Catalog, Cause> {
        let namespace = match self.agent().await {
            Err(absent @ (Cause::NoAgent(_) | Cause::Succeeded(_))) => return self.of_fleet().await?.ok_or(absent),
            found => found?,
        };
        let monitors = self.monitors(&namespace).await?;
        let of_fleet = if monitors.is_empty() && self.has_gone_back().await { self.of_fleet().await? } else { None };
        Ok(of_fleet.unwrap_or(Catalog { namespace, monitors, is_fleet: false }))
    }

    /// For reading only. A request to the agent needs [`Self::monitor`].
    pub(super) async fn entry(&self, bundle: &str) -> Result<Monitor, Cause> {
        let absent = match self.monitor(bundle).await {
            Err(absent @ (Cause::NoAgent(_) | Cause::Succeeded(_))) => absent,
            Err(absent @ Cause::NoBundle { .. }) if self.has_gone_back().await => absent,
            found => return found,
        };
        let mut monitors = self.of_fleet().await?.ok_or(absent)?.monitors;
        match monitors.iter().position(|each| each.name() == bundle) {
            Some(index) => Ok(monitors.swap_remove(index)),
            None => Err(Cause::no_bundle(bundle, monitors.iter().map(Monitor::name))),
        }
    }

    /// A person who has gone back to Fleet's agent may have removed the CRD, and left the Lease of the last contact.
    async fn has_gone_back(&self) -> bool {
        let kind = Kind::drift_monitors();
        matches!(self.cluster("").served_kind(&kind.api_version, &kind.name).await, Ok(None))
    }

    /// `None` if no agent has deployed anything.
    async fn of_fleet(&self) -> Result<Option<Catalog>, Cause> {
        let Some((namespace, installed)) = self.installed().await? else { return Ok(None) };
        self.is_fleets.store(true, Ordering::Relaxed);
        let cluster = self.cluster(&namespace);
        let ask = async {
            let upstream = ManagerAccess::default().connect(&cluster).await?;
            Ok::<_, Cause>((manager::deployments(&upstream).await?, upstream))
        };
        let late = || Cause::Unanswered(format!("it did not answer within {} s", PATIENCE.as_secs()));
        let answer = tokio::time::timeout(PATIENCE, ask).await.unwrap_or_else(|_| Err(late()));
        Ok(Some(Catalog { monitors: stand_ins(&namespace, &installed, &answer), namespace, is_fleet: true }))
    }
}

fn stand_ins(
    namespace: &str,
    installed: &[Installed],
    answer: &Result<(Deployments, Upstream), Cause>,
) -> Vec<Monitor> {
    let mut monitors = Vec::new();
    if let Ok((deployments, upstream)) = answer {
        let sent = deployments.values().flatten().filter(|each| !each.spec.is_only_staged());
        monitors.extend(sent.map(|each| stand_in::of_deployment(namespace, each, upstream)));
    }
    // Of a bundle's releases, the last that was written.
    for release in installed.iter().rev() {
        let bundle = &release.origin.bundle;
        if monitors.iter().any(|each| each.name() == bundle) {
            continue;
        }
        let caveat = match answer.as_ref().map(|(deployments, _)| deployments.get(bundle)) {
            Err(error) => format!("the manager cannot be asked for ignore rules and correctDrift: {error}"),
            Ok(Some(Err(error))) => format!("the manager's {bundle} cannot be read, so no ignore rules apply: {error}"),
            Ok(_) => format!("the manager does not ask for {bundle}, whose release is still there"),
        };
        monitors.push(Monitor { caveat: Some(caveat), ..stand_in::of_release(release) });
    }
    monitors.sort_by(|one, other| one.name().cmp(other.name()));
    monitors
}
