//! The status of a BundleDeployment, as the manager expects it.

use serde_json::{Value, json};

use super::bundle::Bundle;
use super::context::Context;
use super::phase::{Phase, Wait};
use super::verdicts::Verdicts;

use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::{
    Condition, DEPLOYED, INSTALLED, MONITORED, READY, RULES_VALID, SOURCE_ACCESSIBLE, VALUES_CURRENT,
};
use crate::api::keys::ObjectKey;
use crate::api::revision::Phase::Failed;
use crate::api::revision::Trust;
use crate::api::status::{BundleStatus, Modified, Resource};
use crate::detect::finding::{Finding, FindingId};
use crate::detect::release_state::{ReleaseState, State};
use crate::plan::patch::merge_patch;

/// etcd takes 1.5 MiB for an object. The counts still cover what is cut from the list.
const MAX_RESOURCES_SIZE: usize = 768 << 10;
/// The keys and the time of one entry, in bytes.
const RESOURCE_OVERHEAD: usize = 90;

/// The merge patch from `old` to `new`; `None` if they are the same.
pub fn patch(old: Option<&BundleStatus>, new: &BundleStatus) -> Option<Value> {
    if old == Some(new) {
        return None;
    }
    let mut patch = merge_patch(&json!(old.unwrap_or(&BundleStatus::default())), &json!(new));
    // Readers may look for these even while they are false.
    patch["ready"] = new.ready.into();
    patch["nonModified"] = new.non_modified.into();
    Some(patch)
}

impl Bundle {
    /// `None` while there is nothing sound to say.
    pub(super) fn bundle_status(&self, deployment: &BundleDeployment, cx: &Context<'_>) -> Option<BundleStatus> {
        let (mut status, state) = (deployment.status.clone().unwrap_or_default(), self.release_state(cx));
        let progress = self.describe_progress();
        // A failure on record may be the only trace of a bundle that must not be tried again.
        let is_rejected_upstream =
            status.applied_deployment_id == deployment.spec.deployment_id && status.failure(INSTALLED).is_some();
        let is_open = matches!(self.phase.at_rest(), Phase::Pending)
            && progress.is_none()
            && (is_rejected_upstream || state.state == State::Absent);
        let verdicts = self.observed.settled().filter(|_| !is_open);
        let has_failed = self.observed.error.is_some();
        if deployment.spec.is_only_staged() && verdicts.is_none() {
            self.set_rollout_conditions(&mut status.conditions, cx);
            return self.rehearsal.is_some().then_some(status);
        }
        // What is known is out of date from the moment that a rollback is ordered.
        if (verdicts.is_none() && !has_failed) || self.remediation.is_undoing() {
            return None;
        }
        let mut conditions = vec![Condition::from_failure(MONITORED, self.observed.blind_spot().map(String::as_str))];
        if let Some(verdicts) = verdicts {
            let of_objects = self.describe_objects(verdicts, &state, &mut status);
            let complaint = self.describe_deployment(deployment, &state, &mut status);
            status.ready &= complaint.is_none() && progress.is_none();
            let first = progress.clone().or(complaint).or(of_objects);
            let complaint = first.map(|first| [vec![first], self.blockers(cx)].concat().join("; "));
            conditions.push(Condition::from_failure(READY, complaint.as_deref()));
        } else if self.observed.revisions.is_some() && state.state != State::Current {
            status.ready = false;
        }
        conditions.extend(self.deploy_conditions(&state, progress, &mut status));
        let findings = self.observed.verdicts.as_ref().map_or(&[][..], |verdicts| &verdicts.findings);
        for (kind, id) in [(RULES_VALID, FindingId::RuleMalformed), (VALUES_CURRENT, FindingId::ValuesOutdated)] {
            match findings.iter().find(|finding| finding.id == id) {
                Some(finding) => conditions.push(Condition::from_failure(kind, Some(&finding.title))),
                None => status.conditions.retain(|condition| condition.kind != kind),
            }
        }
        if deployment.spec.is_downloaded() {
            conditions.extend(self.source.as_deref().cloned());
        } else {
            status.conditions.retain(|condition| condition.kind != SOURCE_ACCESSIBLE);
        }
        self.set_rollout_conditions(&mut status.conditions, cx);
        for condition in conditions {
            condition.set_in(&mut status.conditions, cx.now.wall);
        }
        Some(status)
    }

    /// Why the release or its drift is not being put right.
    pub(super) fn blockers(&self, cx: &Context<'_>) -> Vec<String> {
        let hold = self.controls.hold_at(cx.now.wall).map(super::controls::Hold::describe);
        let of_release = self.remediation.failure().map(|cause| format!("the release cannot be put right: {cause}"));
        let of_objects = self.observed.verdicts.iter().flat_map(|verdicts| verdicts.blockers.clone());
        hold.into_iter().chain(of_release).chain(of_objects).collect()
    }

    fn deploy_conditions(
        &self,
        state: &ReleaseState,
        progress: Option<String>,
        status: &mut BundleStatus,
    ) -> Vec<Condition> {
        let fine = |kind| Condition::from_failure(kind, None);
        let is_deploying = self.describe_attempt().is_some() || self.desired.rollout.waits();
        let unfinished = match (self.phase.at_rest(), progress.filter(|_| is_deploying)) {
            (_, Some(progress)) if self.is_overdue() => Condition::from_failure(DEPLOYED, Some(&progress)),
            // To the manager, False would be an error.
            (_, Some(progress)) => Condition::new(DEPLOYED, None, "Progressing", &progress),
            (Phase::Waiting(wait @ (Wait::Suspension(_) | Wait::Approval(_) | Wait::Brake(_))), _) => {
                Condition::new(DEPLOYED, None, "Deferred", &wait.to_string())
            }
            (Phase::Waiting(wait), _) => Condition::from_failure(DEPLOYED, Some(&wait.to_string())),
            (Phase::Retrying(retry), _) => Condition::from_failure(DEPLOYED, Some(&retry.message)),
            (Phase::Rejected(cause) | Phase::RolledBack(cause), _) => {
                return vec![
                    fine(DEPLOYED),
                    Condition::from_failure(INSTALLED, Some(&format!("not installed: {cause}"))),
                ];
            }
            (Phase::Deployed, _) => return vec![fine(DEPLOYED), fine(INSTALLED)],
            _ => {
                status.conditions.retain(|each| each.kind != DEPLOYED || each.status != "Unknown");
                let is_new = |kind: &&str| {
                    state.state == State::Current && status.conditions.iter().all(|each| each.kind != *kind)
                };
                return [DEPLOYED, INSTALLED].into_iter().filter(is_new).map(fine).collect();
            }
        };
        status.conditions.retain(|condition| condition.kind != INSTALLED || condition.status != "False");
        vec![unfinished]
    }

    /// Returns why the bundle is not ready, if that is not down to its objects.
    fn describe_deployment(
        &self,
        deployment: &BundleDeployment,
        state: &ReleaseState,
        status: &mut BundleStatus,
    ) -> Option<String> {
        let (spec, release) = (&deployment.spec, &self.desired.release);
        // After a failed deploy the objects may be half way to it, so going back takes a deploy too.
        let is_half_way = matches!(state.state, State::Failed | State::Stuck)
            || (self.desired.rollout.waits() && self.unverified().is_some());
        let deployed = state.deployment_id.as_ref().filter(|id| !is_half_way || **id != spec.deployment_id);
        let complaint = if let Phase::Rejected(cause) | Phase::RolledBack(cause) = self.phase.at_rest() {
            (status.applied_deployment_id, status.release) = (spec.deployment_id.clone(), String::new());
            Some(format!("not ready: {cause}"))
        } else if let Some(id) = deployed {
            status.applied_deployment_id.clone_from(id);
            if let Some(revision) = state.baseline.or_else(|| self.known().map(|known| known.revision)) {
                status.release = release.at(revision);
            }
            let is_sound = !matches!(state.state, State::Uninstalled) && self.unverified().is_none();
            status.ready &= is_sound
                && self
                    .revision(state.baseline)
                    .is_none_or(|each| each.phase != Failed && each.trust != Trust::Damaged);
            None
        } else {
            // What an earlier failure, or a cluster since restored, has left must not read as deployed.
            if status.applied_deployment_id == spec.deployment_id {
                (status.applied_deployment_id, status.release) = (String::new(), String::new());
            }
            Some(format!("release {release} is not deployed yet"))
        };
        if status.applied_deployment_id == spec.deployment_id {
            status.sync_generation = Some(spec.options.force_sync_generation);
        }
        let is_through = matches!(self.phase.at_rest(), Phase::Deployed | Phase::Rejected(_) | Phase::RolledBack(_));
        if let Some(inputs) = self.inputs.as_ref().filter(|_| is_through) {
            status.downstream_resources_generation = inputs.generation;
        }
        complaint
    }

    /// Returns the first thing that is wrong with the objects.
    fn describe_objects(&self, verdicts: &Verdicts, state: &ReleaseState, status: &mut BundleStatus) -> Option<String> {
        let of_release = verdicts.of_release().filter(|_| matches!(state.state, State::Foreign | State::Uninstalled));
        status.ready = verdicts.is_ready();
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
        let first = verdicts.complaint.clone().or(first_drift).or_else(|| self.observed.blind_spot().cloned());
        let parts: Vec<String> = first.into_iter().chain(of_release.map(|finding| finding.title.clone())).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// Drift of the release in which no object differs shows as Helm's record: one too many, or missing.
    fn modified_record(&self, state: &ReleaseState) -> Modified {
        let (missing, release) = (state.state == State::Uninstalled, &self.desired.release);
        let newest =
            self.revisions().last().map(|each| each.number).or_else(|| self.known().map(|known| known.revision));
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
        assert_eq!(patch(Some(&status), &status), None);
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
        let patch = patch(Some(&old), &BundleStatus::default()).unwrap();
        assert_eq!((&patch["ready"], &patch["resourceCounts"]["modified"]), (&json!(false), &json!(0)));
        assert_eq!(
            (patch.get("modifiedStatus"), patch.get("incompleteState")),
            (Some(&Value::Null), Some(&Value::Null))
        );
    }
}
