//! From findings to one plan.

use super::finding::{Finding, Remediation};

/// What the agent may do for a bundle right now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Permits {
    /// Deploy again what is lost.
    pub restore: bool,
    /// Deploy again to undo what someone did to the release.
    pub redeploy: bool,
    /// Render again for a new Kubernetes version.
    pub rerender: bool,
    pub correct: bool,
    /// Create the objects that were terminating when the deploy wrote them.
    pub complete: bool,
    pub prune: bool,
    /// Delete the Pods that keep a StatefulSet from the revision that was deployed.
    pub unstick: bool,
    /// Put objects right by a deploy, as the agent's own bundle needs.
    pub correct_by_deploy: bool,
}

#[derive(Debug, PartialEq)]
pub enum Plan<'a> {
    /// Helm will rewrite every object, so nothing else is worth doing.
    Release(Remediation),
    /// Corrections, then prunes.
    Objects(Vec<&'a Finding>),
}

/// By precedence: deploy again, correct objects, prune. A deploy that the manager asks for is no matter of drift.
pub fn plan(findings: &[Finding], permits: Permits) -> Plan<'_> {
    let allowed = |finding: &Finding| match finding.remediation? {
        Remediation::Recover | Remediation::Deploy | Remediation::KubernetesUpgrade => None,
        Remediation::Restore => permits.restore.then_some(Remediation::Restore),
        Remediation::Redeploy => permits.redeploy.then_some(Remediation::Redeploy),
        Remediation::Rerender => permits.rerender.then_some(Remediation::Rerender),
        Remediation::Create | Remediation::Patch if permits.correct_by_deploy => Some(Remediation::Redeploy),
        remedy @ (Remediation::Create | Remediation::Patch) => permits.correct.then_some(remedy),
        Remediation::Prune => permits.prune.then_some(Remediation::Prune),
    };
    let mut steps: Vec<(Remediation, &Finding)> =
        findings.iter().filter_map(|each| Some((allowed(each)?, each))).collect();
    steps.sort_by_key(|(remedy, finding)| (*remedy, !is_needed_first(finding)));
    match steps.first() {
        Some((remedy, _)) if *remedy < Remediation::Create => Plan::Release(*remedy),
        _ => Plan::Objects(steps.into_iter().map(|(_, finding)| finding).collect()),
    }
}

/// Whether other objects cannot be created without this one.
pub fn is_needed_first(finding: &Finding) -> bool {
    finding.object.as_ref().is_some_and(|key| key.is("", "Namespace") || key.kind == "CustomResourceDefinition")
}

#[cfg(test)]
mod tests {
    use super::Remediation::{Create, Patch, Prune, Redeploy, Restore};
    use super::*;
    use crate::detect::finding::FindingId;

    const ALL: Permits = Permits {
        restore: true,
        redeploy: true,
        rerender: true,
        correct: true,
        complete: true,
        prune: true,
        unstick: true,
        correct_by_deploy: false,
    };

    fn findings(remedies: &[Remediation]) -> Vec<Finding> {
        remedies.iter().map(|remedy| Finding::new(FindingId::ObjectModified, "").remedy(*remedy)).collect()
    }

    #[test]
    fn the_release_comes_before_its_objects() {
        assert_eq!(plan(&findings(&[Prune, Patch, Redeploy, Restore]), ALL), Plan::Release(Restore));
        assert_eq!(plan(&findings(&[Prune, Patch, Redeploy]), ALL), Plan::Release(Redeploy));
    }

    #[test]
    fn objects_are_corrected_when_no_deploy_is_possible_and_pruned_last() {
        let found = findings(&[Prune, Redeploy, Patch, Create]);
        assert_eq!(
            plan(&found, Permits { redeploy: false, ..ALL }),
            Plan::Objects(vec![&found[3], &found[2], &found[0]])
        );
    }

    #[test]
    fn nothing_is_planned_without_a_permit_or_a_remedy() {
        assert_eq!(plan(&findings(&[Restore, Patch, Prune]), Permits::default()), Plan::Objects(Vec::new()));
        assert_eq!(plan(&[Finding::new(FindingId::KubeletOutdated, "")], ALL), Plan::Objects(Vec::new()));
    }
}
