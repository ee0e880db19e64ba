//! What a version keeps of the one before. The manager moves a bundle's labels on every cluster at once, so they need
//! not describe the version that this cluster was sent.

use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::{Announcement, DriftMonitorSpec};

/// `spec` is what the BundleDeployment says by itself, and `approved` the deployment ID that was approved last.
pub fn carry_over(
    mut spec: DriftMonitorSpec,
    deployment: &BundleDeployment,
    known: &DriftMonitorSpec,
    approved: &str,
) -> DriftMonitorSpec {
    keep_commit(&mut spec, deployment, known);
    keep_approval(&mut spec, known, approved);
    spec
}

fn keep_commit(spec: &mut DriftMonitorSpec, deployment: &BundleDeployment, known: &DriftMonitorSpec) {
    let is_same = spec.deployment_id == known.deployment_id;
    let has_new_version = deployment.awaits_its_turn();
    // A change of values alone leaves no trace here until this cluster's turn comes.
    let may_have_one = deployment.has_manager()
        && is_same
        && spec.commit != known.commit
        && (!known.commit.is_empty() || known.announced.is_some());
    if has_new_version || may_have_one {
        let commit = std::mem::replace(&mut spec.commit, if is_same { known.commit.clone() } else { String::new() });
        spec.announced = Some(Announcement { commit, has_new_version });
    }
}

/// Whoever may commit must not be able to do away with the approval of their commits.
fn keep_approval(spec: &mut DriftMonitorSpec, known: &DriftMonitorSpec, approved: &str) {
    let (old, new) = (&known.rollout, &mut spec.rollout);
    let is_dropped = old.approval && !new.approval;
    let before = match &old.approval_dropped_after {
        Some(before) if before == approved || approved != known.deployment_id => Some(before.as_str()),
        None if old.has_approval_label || new.has_approval_label => Some(approved),
        _ => None,
    };
    if let Some(before) = before.filter(|_| is_dropped) {
        (new.approval, new.approval_dropped_after) = (true, Some(before.into()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::options::HelmOptions;
    use crate::api::rollout::Rollout;
    use crate::api::{lenient, marks};

    fn take(known: &DriftMonitorSpec, id: &str, labels: &Value, approved: &str) -> DriftMonitorSpec {
        let sent = json!({"metadata": {"labels": labels}, "spec": {"deploymentID": id}});
        let deployment: BundleDeployment = lenient::decode(sent).unwrap();
        let rollout = Rollout::default().for_bundle(&HelmOptions::default(), deployment.metadata.labels.as_ref());
        let commit = deployment.commit().into();
        let spec = DriftMonitorSpec { deployment_id: id.into(), commit, rollout, ..DriftMonitorSpec::default() };
        carry_over(spec, &deployment, known, approved)
    }

    #[test]
    fn a_version_keeps_the_commit_that_brought_it() {
        let labels = |commit, content, is_managed: bool| json!({marks::COMMIT: commit, marks::CONTENT_NAME: content, marks::MANAGED: is_managed.to_string()});
        let first = take(&DriftMonitorSpec::default(), "x:1", &labels("a", "x", true), "");
        let next = |id, labels: Value| {
            let spec = take(&first, id, &labels, "");
            (spec.commit, spec.announced.map(|each| each.has_new_version))
        };
        assert_eq!(next("y:1", labels("b", "y", true)), ("b".into(), None));
        assert_eq!(next("x:1", labels("b", "y", false)), ("a".into(), Some(true)));
        assert_eq!(next("x:1", labels("b", "x", false)), ("a".into(), Some(false)));
        assert_eq!(next("x:1", labels("b", "", true)), ("a".into(), Some(false)));
        assert_eq!(next("x:1", labels("b", "", false)), ("b".into(), None));
        assert_eq!(next("y:1", labels("c", "z", true)), (String::new(), Some(true)));
    }

    #[test]
    fn approval_outlasts_its_label_until_a_version_without_it_is_approved() {
        let (none, required) = (json!({}), json!({"mooring.dev/approval": "required"}));
        let guarded = take(&DriftMonitorSpec::default(), "1", &required, "1");
        let dropped = take(&guarded, "1", &none, "1");
        let second = take(&dropped, "2", &none, "1");
        let third = take(&second, "3", &none, "1");
        let fourth = take(&third, "4", &none, "3");
        assert_eq!([dropped, second, third, fourth].map(|each| each.rollout.approval), [true, true, true, false]);
    }

    #[test]
    fn the_agents_own_setting_ends_at_once() {
        let mut by_default = DriftMonitorSpec::default();
        by_default.rollout.approval = true;
        assert!(!take(&by_default, "1", &json!({}), "").rollout.approval);
        assert!(take(&by_default, "1", &json!({"mooring.dev/approval": "none"}), "").rollout.approval);
    }
}
