//! The status of a BundleDeployment, as the manager expects it.

use serde_json::{Value, json};

use super::state::{Activity, BundleState};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::{
    Condition, DEPLOYED, INSTALLED, MONITORED, READY, RULES_VALID, SOURCE_ACCESSIBLE, VALUES_CURRENT,
};
use crate::api::keys::ObjectKey;
use crate::api::revision::Phase::Failed;
use crate::api::revision::Trust;
use crate::api::status::{BundleStatus, Modified, Resource};
use crate::detect::finding::{Finding, FindingId, Remediation};
use crate::detect::release_state::{ReleaseState, State};
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::time::Now;
use crate::lifecycle::verdicts::Verdicts;
use crate::lifecycle::view::BundleView;
use crate::plan::patch::merge_patch;

/// etcd takes 1.5 MiB for an object. The counts still cover what is cut from the list.
const MAX_RESOURCES_SIZE: usize = 768 << 10;
/// The keys and the time of one entry, in bytes.
const RESOURCE_OVERHEAD: usize = 90;

/// The merge patch from `old` to `new`; `None` if they are the same.
pub fn status_patch(old: Option<&BundleStatus>, new: &BundleStatus) -> Option<Value> {
    if old == Some(new) {
        return None;
    }
    let mut patch = merge_patch(&json!(old.unwrap_or(&BundleStatus::default())), &json!(new));
    // Readers may look for these even while they are false.
    patch["ready"] = new.ready.into();
    patch["nonModified"] = new.non_modified.into();
    Some(patch)
}

/// What the status is made from.
pub struct StatusInputs<'a> {
    pub bundle: &'a BundleView,
    pub deployment: &'a BundleDeployment,
    pub state: &'a BundleState<'a>,
    /// Whether the bundle's chart can be downloaded.
    pub source: Option<&'a Condition>,
    pub now: Now,
}

impl StatusInputs<'_> {
    /// `None` while there is nothing sound to say.
    pub fn status(&self) -> Option<BundleStatus> {
        let Self { bundle, deployment, state, now, .. } = *self;
        let (mut status, release) = (deployment.status.clone().unwrap_or_default(), bundle.release_state(now));
        // A failure on record may be the only trace of a bundle that must not be tried again.
        let is_rejected_upstream =
            status.applied_deployment_id == deployment.spec.deployment_id && status.failure(INSTALLED).is_some();
        let is_open = *state.phase == DeployPhase::Pending
            && state.activity.is_none()
            && (is_rejected_upstream || release.state == State::Absent);
        let verdicts = bundle.settled().filter(|_| !is_open);
        let is_held_back = is_open && !is_rejected_upstream && deployment.spec.is_halted() && state.is_preparing();
        // Nothing runs, whatever was reported before.
        status.ready &= !is_held_back || deployment.spec.is_only_staged();
        if is_held_back || (deployment.spec.is_only_staged() && verdicts.is_none()) {
            state.set_rollout_conditions(&mut status.conditions, now.wall);
            return state.is_preparing().then_some(status);
        }
        if verdicts.is_none() && bundle.error().is_none() {
            return None;
        }
        let mut conditions = vec![self.monitored()];
        if let Some(verdicts) = verdicts {
            let of_objects = self.describe_objects(verdicts, &release, &mut status);
            let complaint = self.describe_deployment(&release, &mut status);
            status.ready &= complaint.is_none() && state.activity.is_none();
            let first = state.activity.as_ref().map(Activity::to_string).or(complaint).or(of_objects);
            let complaint = first.map(|first| [vec![first], state.blockers.clone()].concat().join("; "));
            conditions.push(Condition::from_failure(READY, complaint.as_deref()));
        } else if bundle.has_revisions_on_record() && release.state != State::Current {
            status.ready = false;
        }
        conditions.extend(self.deploy_conditions(&release, &mut status));
        let findings = bundle.verdicts().map_or(&[][..], |verdicts| &verdicts.findings);
        for (kind, id) in [(RULES_VALID, FindingId::RuleMalformed), (VALUES_CURRENT, FindingId::ValuesOutdated)] {
            match findings.iter().find(|finding| finding.id == id) {
                Some(finding) => conditions.push(Condition::from_failure(kind, Some(&finding.title))),
                None => status.conditions.retain(|condition| condition.kind != kind),
            }
        }
        if deployment.spec.is_downloaded() {
            conditions.extend(self.source.cloned());
        } else {
            status.conditions.retain(|condition| condition.kind != SOURCE_ACCESSIBLE);
        }
        state.set_rollout_conditions(&mut status.conditions, now.wall);
        for condition in conditions {
            condition.set_in(&mut status.conditions, now.wall);
        }
        Some(status)
    }

    /// Fleet's summary shows the first message of `Deployed`, `Installed` and `Monitored`, whatever their status. So what
    /// the bundle waits for goes into the last, where it hides no failure.
    fn monitored(&self) -> Condition {
        if let Some(failure) = self.bundle.blind_spot() {
            return Condition::from_failure(MONITORED, Some(failure));
        }
        let is_drifted = self.bundle.verdicts().is_some_and(|each| !each.drifted.is_empty() || !each.is_ready());
        let blockers = self.state.blockers.iter().filter(|_| is_drifted).cloned();
        let waits: Vec<String> = self.state.activity.iter().map(Activity::to_string).chain(blockers).collect();
        Condition::new(MONITORED, Some(true), "", &waits.join("; "))
    }

    fn deploy_conditions(&self, release: &ReleaseState, status: &mut BundleStatus) -> Vec<Condition> {
        let fine = |kind| Condition::from_failure(kind, None);
        let is_part_of_deploy = |activity: &&Activity<'_>| {
            matches!(activity, Activity::Deploying { .. }) || self.bundle.desired().rollout.waits()
        };
        let unfinished = match (self.state.phase, self.state.activity.as_ref().filter(is_part_of_deploy)) {
            (_, Some(activity)) if activity.has_failed() => {
                Condition::from_failure(DEPLOYED, Some(&activity.to_string()))
            }
            // To the manager, False would be an error.
            (_, Some(activity)) => Condition::new(DEPLOYED, None, "Progressing", &activity.to_string()),
            (DeployPhase::Waiting(wait), _) if wait.is_error() => {
                Condition::from_failure(DEPLOYED, Some(&wait.to_string()))
            }
            (DeployPhase::Waiting(wait), _) => Condition::new(DEPLOYED, None, "Deferred", &wait.to_string()),
            (DeployPhase::Retrying(retry), _) => Condition::from_failure(DEPLOYED, Some(&retry.message)),
            (phase, _) if let Some(cause) = phase.refusal() => {
                return vec![
                    fine(DEPLOYED),
                    Condition::from_failure(INSTALLED, Some(&format!("not installed: {cause}"))),
                ];
            }
            (DeployPhase::Deployed, _) => return vec![fine(DEPLOYED), fine(INSTALLED)],
            _ => {
                status.conditions.retain(|each| each.kind != DEPLOYED || each.status != "Unknown");
                let is_new = |kind: &&str| {
                    release.state == State::Current && status.conditions.iter().all(|each| each.kind != *kind)
                };
                return [DEPLOYED, INSTALLED].into_iter().filter(is_new).map(fine).collect();
            }
        };
        status.conditions.retain(|condition| condition.kind != INSTALLED || condition.status != "False");
        vec![unfinished]
    }

    /// Returns why the bundle is not ready, if that is not down to its objects.
    fn describe_deployment(&self, state: &ReleaseState, status: &mut BundleStatus) -> Option<String> {
        let (bundle, spec, refusal) = (self.bundle, &self.deployment.spec, self.state.phase.refusal());
        // After a failed deploy the objects may be half way to it, so going back takes a deploy too.
        let is_half_way = matches!(state.state, State::Failed | State::Stuck)
            || (bundle.desired().rollout.waits() && bundle.unverified().is_some());
        let deployed = state.deployment_id.as_ref().filter(|id| !is_half_way || **id != spec.deployment_id);
        let complaint = if let Some(cause) = &refusal {
            (status.applied_deployment_id, status.release) = (spec.deployment_id.clone(), String::new());
            Some(format!("not ready: {cause}"))
        } else if let Some(id) = deployed {
            status.applied_deployment_id.clone_from(id);
            if let Some(revision) = state.baseline.or_else(|| bundle.known().map(|known| known.revision)) {
                status.release = bundle.release().at(revision);
            }
            status.ready &= state.state != State::Uninstalled
                && bundle.unverified().is_none()
                && bundle
                    .revision(state.baseline)
                    .is_none_or(|each| each.phase != Failed && each.trust != Trust::Damaged);
            None
        } else {
            // What an earlier failure, or a cluster since restored, has left must not read as deployed.
            if status.applied_deployment_id == spec.deployment_id {
                (status.applied_deployment_id, status.release) = (String::new(), String::new());
            }
            Some(format!("release {} is not deployed yet", bundle.named_release()))
        };
        if status.applied_deployment_id == spec.deployment_id {
            status.sync_generation = Some(spec.options.force_sync_generation);
        }
        if let Some(inputs) =
            bundle.inputs().filter(|_| refusal.is_some() || *self.state.phase == DeployPhase::Deployed)
        {
            status.downstream_resources_generation = inputs.generation;
        }
        complaint
    }

    /// Returns the first thing that is wrong with the objects.
    fn describe_objects(&self, verdicts: &Verdicts, state: &ReleaseState, status: &mut BundleStatus) -> Option<String> {
        let of_release = verdicts.of_release().filter(|_| matches!(state.state, State::Foreign | State::Uninstalled));
        // An object that has passed to the bundle's release under another name has no verdict on its health.
        let is_astray = |finding: &Finding| finding.remediation == Some(Remediation::Restore);
        status.ready = verdicts.is_ready() && !verdicts.drifted.iter().any(is_astray);
        status.non_modified = verdicts.drifted.is_empty() && of_release.is_none();
        status.incomplete_state = verdicts.is_incomplete;
        status.resource_counts = verdicts.counts.clone();
        status.non_ready_status.clone_from(&verdicts.unready);
        status.modified_status = verdicts.drifted.iter().filter_map(modified).collect();
        if status.modified_status.is_empty() && of_release.is_some() {
            status.modified_status.push(self.modified_record(state));
        }
        let resources = verdicts
            .objects
            .iter()
            .filter_map(|member| Some(Resource { key: member.key.clone(), created_at: member.created_at.clone()? }));
        let mut size = 0;
        let fits = |Resource { key, .. }: &Resource| {
            size += RESOURCE_OVERHEAD + key.api_version.len() + key.kind.len() + key.namespace.len() + key.name.len();
            size <= MAX_RESOURCES_SIZE
        };
        status.resources = resources.take_while(fits).collect();

        let first_drift = verdicts.drifted.first().map(|finding| match finding.id {
            FindingId::ObjectModified => format!("{} {}", finding.title, finding.details),
            _ => finding.title.clone(),
        });
        let first = verdicts.complaint.clone().or(first_drift).or_else(|| self.bundle.blind_spot().map(str::to_owned));
        let parts: Vec<String> = first.into_iter().chain(of_release.map(|finding| finding.title.clone())).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// Drift of the release in which no object differs shows as Helm's record: one too many, or missing.
    fn modified_record(&self, state: &ReleaseState) -> Modified {
        let (missing, release) = (state.state == State::Uninstalled, self.bundle.release());
        let newest = self
            .bundle
            .revisions()
            .last()
            .map(|each| each.number)
            .or_else(|| self.bundle.known().map(|known| known.revision));
        Modified {
            api_version: "v1".into(),
            kind: "Secret".into(),
            namespace: release.namespace.clone(),
            name: release.record_name(newest.unwrap_or(1)),
            missing,
            delete: !missing,
            ..Modified::default()
        }
    }
}

fn modified(finding: &Finding) -> Option<Modified> {
    let ObjectKey { api_version, kind, namespace, name } = finding.object.clone()?;
    Some(Modified {
        api_version,
        kind,
        namespace,
        name,
        delete: finding.id == FindingId::ObjectExtra,
        exist: finding.id == FindingId::ObjectNotOwned,
        missing: matches!(finding.id, FindingId::ObjectMissing | FindingId::ObjectNotOwned),
        patch: if finding.id == FindingId::ObjectModified { finding.details.clone() } else { String::new() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::status::ResourceCounts;

    #[test]
    fn an_unchanged_status_is_not_written() {
        let status = BundleStatus { ready: true, ..BundleStatus::default() };
        assert_eq!(status_patch(Some(&status), &status), None);
    }

    #[test]
    fn what_falls_to_zero_is_cleared_by_the_patch() {
        let counts = |modified| ResourceCounts { modified, ..ResourceCounts::default() };
        let old = BundleStatus {
            ready: true,
            incomplete_state: true,
            modified_status: vec![Modified::default()],
            resource_counts: counts(1),
            ..BundleStatus::default()
        };
        let patch = status_patch(Some(&old), &BundleStatus::default()).unwrap();
        assert_eq!((&patch["ready"], &patch["resourceCounts"]["modified"]), (&json!(false), &json!(0)));
        assert_eq!(
            (patch.get("modifiedStatus"), patch.get("incompleteState")),
            (Some(&Value::Null), Some(&Value::Null))
        );
    }
}
