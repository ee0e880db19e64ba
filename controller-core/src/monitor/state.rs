//! All that the agent knows about one bundle. Nothing here needs to survive a restart, but for `wish` and `report`.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::controls::Controls;
use super::inventory::{Inventory, Tracked, Trouble};
use super::release::ReleaseView;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::Condition;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::keys::ReleaseKey;
use crate::api::revision::Revision;
use crate::bundle::redact::Redactor;
use crate::detect::finding::{Finding, Remediation};
use crate::detect::standing::{Expectation, Known, Standing};

/// How the deployer last dealt with the present deployment.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Outcome {
    /// It has not finished with it yet.
    #[default]
    Open,
    Done,
    Waiting(String),
    Retrying(String),
    Rejected(String),
}

/// When a failed deploy may be tried again, unless its inputs change first.
#[derive(Clone, Debug)]
pub struct Backoff {
    pub attempt: String,
    pub failures: u32,
    pub until: Instant,
}

/// The DriftMonitor as it is on the cluster.
#[derive(Clone, Debug)]
pub struct Stored {
    pub uid: String,
    /// Of its spec and status.
    pub digest: String,
}

#[derive(Default)]
pub struct BundleState {
    pub name: String,
    pub agent_namespace: String,
    /// Absent while the manager has not listed it.
    pub deployment: Option<Arc<BundleDeployment>>,
    pub wish: DriftMonitorSpec,
    pub report: DriftMonitorStatus,
    pub controls: Controls,
    pub stored: Option<Stored>,
    /// A DriftMonitor from before this process vouches for `report`.
    pub is_remembered: bool,
    /// The manager has proved that the bundle is gone.
    pub is_gone: bool,
    /// Releases that the bundle may no longer want, each with the last wish that named it, if we saw one.
    pub leftovers: BTreeMap<ReleaseKey, Option<DriftMonitorSpec>>,

    pub release: Option<ReleaseView>,
    /// Helm has run since `release` was read.
    pub is_release_stale: bool,
    pub inventory: Inventory,
    /// The revision and manifest that `inventory` was built from.
    pub baseline: Option<Revision>,
    /// The kinds in `inventory` whose scope was a guess.
    pub unknown_kinds: Vec<(String, String)>,
    /// Findings about the release as a whole.
    pub findings: Vec<Finding>,
    /// Why the release could not be examined.
    pub error: Option<String>,
    /// Knows the release's Secrets.
    pub secrets: Redactor,

    pub outcome: Outcome,
    pub backoff: Option<Backoff>,
    /// A deploy of what is deployed already.
    pub requested: Option<Remediation>,
    /// The ID of the sync that waits for that deploy.
    pub syncing: Option<String>,
    /// The hash of the inputs, once they are resolved.
    pub inputs: Option<String>,
    /// Knows the Secrets among the inputs.
    pub input_secrets: Redactor,
    pub values_outdated: bool,
    /// The generation of `downstreamResources` that has been copied.
    pub copied_generation: Option<i64>,
    pub source_condition: Option<Condition>,
    /// Until when the status of a rollout is kept back, in case that ends first.
    pub status_due: Option<Instant>,
}

impl BundleState {
    /// Whether the manager is known to want, or to have wanted, something of this bundle.
    pub fn is_wanted(&self) -> bool {
        !self.is_gone && !self.wish.deployment_id.is_empty()
    }

    pub fn revisions(&self) -> &[Revision] {
        self.release.as_ref().map_or(&[], |release| &release.revisions)
    }

    /// The later of what we and what the manager have on record as deployed.
    pub fn known(&self) -> Option<Known> {
        let known = |id: &str, release: &str| {
            let revision = self.wish.release.revision_in(release).filter(|_| !id.is_empty())?;
            Some(Known { deployment_id: id.into(), revision, seen_here: false })
        };
        let status = self.deployment.as_ref().and_then(|deployment| deployment.status.as_ref());
        let upstream = status.and_then(|status| known(&status.applied_deployment_id, &status.release));
        let local = known(&self.report.deployment_id, &self.report.release);
        // A BundleDeployment that was made anew has never been deployed, whatever we remember.
        let agree = local.as_ref().is_some_and(|local| {
            self.deployment.is_none()
                || upstream.as_ref().is_some_and(|upstream| upstream.deployment_id == local.deployment_id)
        });
        let later = local.into_iter().chain(upstream).max_by_key(|known| known.revision)?;
        Some(Known { seen_here: agree, ..later })
    }

    pub fn standing_of(&self, revisions: &[Revision], now: Timestamp) -> Standing {
        let known = self.known();
        let expectation = Expectation {
            bundle: &self.name,
            agent_namespace: &self.agent_namespace,
            deployment_id: &self.wish.deployment_id,
            inputs: self.inputs.as_deref(),
            known: known.as_ref(),
        };
        expectation.standing(revisions, now.as_second())
    }

    pub fn standing(&self, now: Timestamp) -> Standing {
        self.standing_of(self.revisions(), now)
    }

    /// Whether the release and each of its objects have been examined since Helm last ran.
    pub fn is_settled(&self) -> bool {
        self.release.is_some()
            && !self.is_release_stale
            && self.inventory.values().all(|tracked| tracked.seen.is_some())
    }

    /// Whether some object is on its way to being ready.
    pub fn is_rolling(&self) -> bool {
        self.inventory.values().any(|tracked| tracked.unready().is_some_and(|verdict| !verdict.summary.error))
    }

    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        let of_objects =
            self.inventory.values().filter_map(|tracked| tracked.seen.as_ref()).flat_map(|seen| &seen.findings);
        self.findings.iter().chain(of_objects)
    }

    /// Why the live state is not fully known, if it is not.
    pub fn blind_spot(&self) -> Option<String> {
        let of_object = || {
            self.inventory
                .iter()
                .find_map(|(key, tracked)| Some(format!("{key}: {}", tracked.seen.as_ref()?.error.as_ref()?)))
        };
        self.error.clone().or_else(of_object)
    }

    pub fn redactor(&self) -> Redactor {
        let mut redactor = self.secrets.clone();
        redactor.extend(&self.input_secrets);
        redactor
    }

    /// Why drift is not being put right, for the messages of conditions.
    pub fn hindrances(&self, now: Timestamp) -> Vec<String> {
        let describe = |tracked: &Tracked| {
            let finding = tracked.drift()?;
            let object = finding.object.as_ref()?;
            Some(match tracked.trouble.as_deref()? {
                Trouble::Failed { message, .. } => format!("the correction of {object} failed: {message}"),
                Trouble::Fight { .. } => {
                    let rival = finding.authors().unwrap_or_else(|| format!("something ({})", finding.details));
                    format!(
                        "the correction of {object} is slowed, because {} keeps undoing it",
                        rival.replace(" ()", "")
                    )
                }
            })
        };
        let troubles = self.inventory.values().filter_map(describe).take(3);
        self.controls.hold_at(now).map(super::controls::Hold::describe).into_iter().chain(troubles).collect()
    }
}
