//! The status of a BundleDeployment, as the manager expects it. Pure.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::state::{BundleState, Outcome};
use crate::api::condition::{
    Condition, DEPLOYED, INSTALLED, MONITORED, READY, RULES_VALID, SOURCE_ACCESSIBLE, VALUES_CURRENT,
};
use crate::api::keys::ObjectKey;
use crate::api::status::{BundleStatus, Modified, NonReady, Resource, ResourceCounts};
use crate::detect::finding::{Finding, FindingId};
use crate::detect::standing::{Standing, State};
use crate::helm::record;
use crate::plan::patch::merge_patch;

const MAX_LISTED: usize = 10;

/// `None` while there is nothing sound to say.
pub fn status(state: &BundleState, now: Timestamp) -> Option<BundleStatus> {
    let deployment = state.deployment.as_ref()?;
    let mut status = deployment.status.clone().unwrap_or_default();
    let standing = state.standing(now);
    // A failure on record may be the only trace of a bundle that must not be tried again.
    let is_rejected_upstream =
        status.applied_deployment_id == deployment.spec.deployment_id && status.failure(INSTALLED).is_some();
    let is_open = state.outcome == Outcome::Open && (is_rejected_upstream || standing.state == State::Absent);
    if state.error.is_none() && (is_open || !state.is_settled()) {
        return None;
    }
    let mut conditions = vec![Condition::from_failure(MONITORED, state.blind_spot().as_deref())];
    if state.is_settled() && !is_open {
        let complaint = describe_objects(state, &standing, &mut status);
        let complaint = describe_deployment(state, &standing, &mut status).or(complaint);
        let complaint = complaint.map(|first| [vec![first], state.hindrances(now)].concat().join("; "));
        conditions.push(Condition::from_failure(READY, complaint.as_deref()));
    }
    conditions.extend(deploy_conditions(state, &standing, &mut status));
    let optional = [(RULES_VALID, FindingId::RuleMalformed), (VALUES_CURRENT, FindingId::ValuesOutdated)];
    for (kind, id) in optional {
        match state.all_findings().find(|finding| finding.id == id) {
            Some(finding) => conditions.push(Condition::from_failure(kind, Some(&finding.title))),
            None => status.conditions.retain(|condition| condition.kind != kind),
        }
    }
    if !crate::upstream::sources::is_downloaded(deployment) {
        status.conditions.retain(|condition| condition.kind != SOURCE_ACCESSIBLE);
    } else if let Some(condition) = &state.source_condition {
        conditions.push(condition.clone());
    }
    for condition in conditions {
        condition.set_in(&mut status.conditions, now);
    }
    Some(status)
}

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

fn deploy_conditions(state: &BundleState, standing: &Standing, status: &mut BundleStatus) -> Vec<Condition> {
    let fine = |kind| Condition::from_failure(kind, None);
    match &state.outcome {
        Outcome::Done => vec![fine(DEPLOYED), fine(INSTALLED)],
        Outcome::Rejected(cause) => {
            vec![fine(DEPLOYED), Condition::from_failure(INSTALLED, Some(&format!("not installed: {cause}")))]
        }
        Outcome::Waiting(cause) | Outcome::Retrying(cause) => {
            status.conditions.retain(|condition| condition.kind != INSTALLED || condition.status != "False");
            vec![Condition::from_failure(DEPLOYED, Some(cause))]
        }
        Outcome::Open => {
            let is_new = |kind: &&str| {
                standing.state == State::Current && status.conditions.iter().all(|each| each.kind != *kind)
            };
            [DEPLOYED, INSTALLED].into_iter().filter(is_new).map(fine).collect()
        }
    }
}

/// Returns why the bundle is not ready, if that is not down to its objects.
fn describe_deployment(state: &BundleState, standing: &Standing, status: &mut BundleStatus) -> Option<String> {
    let (spec, release) = (&state.deployment.as_ref()?.spec, &state.wish.release);
    // After a failed deploy the objects may be half way to it, so going back takes a deploy too.
    let is_half_way = matches!(standing.state, State::Failed | State::Stuck);
    let deployed = standing.deployment_id.as_ref().filter(|id| !is_half_way || **id != spec.deployment_id);
    let complaint = if let Outcome::Rejected(cause) = &state.outcome {
        (status.applied_deployment_id, status.release) = (spec.deployment_id.clone(), String::new());
        Some(format!("not ready: {cause}"))
    } else if let Some(id) = deployed {
        status.applied_deployment_id.clone_from(id);
        if let Some(revision) = standing.baseline.or_else(|| state.known().map(|known| known.revision)) {
            status.release = release.at(revision);
        }
        None
    } else {
        // What an earlier failure, or a cluster since restored, has left must not read as deployed.
        if status.applied_deployment_id == spec.deployment_id {
            (status.applied_deployment_id, status.release) = (String::new(), String::new());
        }
        Some(format!("release {release} is not deployed yet"))
    };
    status.ready &= complaint.is_none();
    if status.applied_deployment_id == spec.deployment_id {
        status.sync_generation = Some(spec.options.force_sync_generation);
    }
    if let Some(generation) = state.copied_generation {
        status.downstream_resources_generation = generation;
    }
    complaint
}

/// Returns the first thing that is wrong with the objects.
fn describe_objects(state: &BundleState, standing: &Standing, status: &mut BundleStatus) -> Option<String> {
    let mut counts = ResourceCounts::default();
    let (mut drifted, mut unready) = (Vec::new(), Vec::new());
    status.resources.clear();
    for (key, tracked) in &state.inventory {
        let live = tracked.seen.as_ref().and_then(|seen| seen.live.as_ref());
        let count = match tracked.drift().map(|finding| finding.id) {
            Some(FindingId::ObjectExtra) => &mut counts.orphaned,
            Some(FindingId::ObjectModified) => &mut counts.modified,
            Some(_) => &mut counts.missing,
            None if tracked.has_error() => &mut counts.unknown,
            None if live.is_none() => continue,
            None if tracked.unready().is_some() => &mut counts.not_ready,
            None => &mut counts.ready,
        };
        *count += 1;
        counts.desired_ready += 1;
        drifted.extend(tracked.drift());
        if let Some(live) = live {
            unready.extend(tracked.unready().map(|verdict| (&live.uid, key, verdict)));
            let ObjectKey { api_version, kind, namespace, name } = ObjectKey::clone(key);
            status.resources.push(Resource { api_version, kind, namespace, name, created_at: live.created_at.clone() });
        }
    }
    unready.sort_by_key(|(uid, ..)| *uid);
    let of_release = state.findings.iter().find(|_| matches!(standing.state, State::Foreign | State::Uninstalled));

    status.ready = unready.is_empty() && counts.unknown == 0;
    status.non_modified = drifted.is_empty() && of_release.is_none();
    status.incomplete_state = unready.len().max(drifted.len()) > MAX_LISTED;
    status.resource_counts = counts;
    status.modified_status = drifted.iter().take(MAX_LISTED).filter_map(|finding| modified(finding)).collect();
    if status.modified_status.is_empty() && of_release.is_some() {
        status.modified_status.push(modified_record(state, standing));
    }
    status.non_ready_status = (unready.iter().take(MAX_LISTED))
        .map(|(uid, key, verdict)| {
            let ObjectKey { api_version, kind, namespace, name } = ObjectKey::clone(key);
            NonReady { uid: String::clone(uid), api_version, kind, namespace, name, summary: verdict.summary.clone() }
        })
        .collect();

    let first_drift = drifted.first().map(|finding| match finding.id {
        FindingId::ObjectModified => format!("{} {}", finding.title, finding.details),
        _ => finding.title.clone(),
    });
    let first = unready.first().map(|(_, key, verdict)| format!("{key} {}", verdict.describe())).or(first_drift);
    let parts: Vec<String> = first
        .or_else(|| state.blind_spot())
        .into_iter()
        .chain(of_release.map(|finding| finding.title.clone()))
        .collect();
    (!parts.is_empty()).then(|| parts.join("; "))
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

/// Drift of the release in which no object differs shows as Helm's record: one too many, or missing.
fn modified_record(state: &BundleState, standing: &Standing) -> Modified {
    let missing = standing.state == State::Uninstalled;
    let newest =
        state.revisions().last().map(|revision| revision.number).or_else(|| state.known().map(|known| known.revision));
    let (namespace, name) =
        (state.wish.release.namespace.clone(), record::secret_name(&state.wish.release, newest.unwrap_or(1)));
    Modified {
        api_version: "v1".into(),
        kind: "Secret".into(),
        namespace,
        name,
        missing,
        delete: !missing,
        ..Modified::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
