//! What Mooring makes of a bundle, against what Fleet's agent has reported of it. Pure.

use super::forecast::{Change, Forecast};
use crate::inspect::survey::Judged;
use controller_core::api::bundle_deployment::BundleDeployment;
use controller_core::api::condition::{DEPLOYED, INSTALLED};
use controller_core::api::keys::ObjectKey;
use controller_core::api::status::{BundleStatus, Modified};
use controller_core::change::refusal::Fault;
use controller_core::deployer::error::DeployError;
use controller_core::detect::finding::{Finding, FindingId, Remediation};
use controller_core::helm::ProgramError;
use controller_core::lifecycle::verdicts::MAX_IN_STATUS;
use controller_core::upstream::sources::SourceError;

const AWAITS_DEPENDENCIES: &str = "dependent bundle(s) are not ready";

pub struct Evidence<'a> {
    pub deployment: &'a BundleDeployment,
    pub corrects: bool,
    pub findings: &'a [Finding],
    /// Every object could be read.
    pub is_whole: bool,
    pub judged: &'a [Judged],
    /// Why the next deploy would fail, masked.
    pub refusal: Option<String>,
    pub has_outdated_values: bool,
}

/// Whether the agent would fail alike, rather than only this machine or its user.
pub fn is_about_the_bundle(error: &DeployError, message: &str, agent_namespace: &str) -> bool {
    let of_account = format!("system:serviceaccount:{agent_namespace}:");
    let user_lacks_rights = message.contains("forbidden: User") && !message.contains(&of_account);
    let is_verdict = matches!(
        error,
        DeployError::Unmet(_) | DeployError::Refused(_) | DeployError::Program(ProgramError::Failed(_))
    );
    let is_out_of_reach = matches!(error, DeployError::Source(SourceError::Download(cause)) if cause.is_out_of_reach());
    !user_lacks_rights && (is_verdict || is_out_of_reach || error.fault() == Fault::Bundle)
}

impl Evidence<'_> {
    pub fn tell(&self, forecast: &mut Forecast) {
        let status = &self.deployment.status.clone().unwrap_or_default();
        let failure = status.failure(DEPLOYED).or_else(|| status.failure(INSTALLED));
        let fleet_fails = failure.is_some_and(|cause| !cause.contains(AWAITS_DEPENDENCIES));
        match &self.refusal {
            Some(cause) if fleet_fails => forecast.warnings.push(format!("neither agent can deploy it: {cause}")),
            Some(cause) => forecast.changes.push(change("refuse", cause.clone(), None)),
            None => {}
        }
        if self.deployment.spec.is_only_staged() {
            return;
        }
        for finding in self.findings {
            match self.action(finding, status) {
                Some(action) => {
                    let found = change(action, finding.title.clone(), finding.object.clone());
                    forecast.changes.push(Change { changed_by: finding.changed_by.clone(), ..found });
                }
                None if finding.id == FindingId::RuleMalformed => forecast.warnings.push(finding.title.clone()),
                None => {}
            }
        }
        if self.has_outdated_values {
            let message = "its valuesFrom sources have changed since it was deployed".into();
            forecast.changes.push(change("report", message, None));
        }
        let is_found =
            |listed| self.findings.iter().filter_map(|each| each.object.as_ref()).any(|key| names(listed, key));
        for listed in status.modified_status.iter().filter(|listed| self.is_whole && !is_found(listed)) {
            let key = key_of(listed);
            forecast.changes.push(change("accept", format!("{key}, which Fleet reports as drift"), Some(key)));
        }
        forecast.changes.extend(self.judged.iter().filter_map(readiness));
    }

    /// `None` if the swap makes no difference to the finding.
    fn action(&self, finding: &Finding, status: &BundleStatus) -> Option<&'static str> {
        if !finding.id.is_out_of_sync() {
            return None;
        }
        let may_act = !self.deployment.spec.is_halted();
        match (finding.remediation, &finding.object) {
            (Some(Remediation::Deploy | Remediation::Recover | Remediation::Restore), None) => {
                (may_act && self.refusal.is_none() && !self.is_left_alone(status)).then_some("deploy")
            }
            (Some(_), _) if may_act && self.corrects => Some("correct"),
            (_, Some(key)) if is_reported(status, key) => None,
            _ => Some("report"),
        }
    }

    /// Mooring waits for the same dependencies, and does not try again what Fleet's agent has given up.
    fn is_left_alone(&self, status: &BundleStatus) -> bool {
        let is_about_it = status.applied_deployment_id == self.deployment.spec.deployment_id;
        let has_given_up = is_about_it && status.release.is_empty() && status.failure(INSTALLED).is_some();
        has_given_up || status.failure(DEPLOYED).is_some_and(|cause| cause.contains(AWAITS_DEPENDENCIES))
    }
}

fn change(action: &'static str, message: String, object: Option<ObjectKey>) -> Change {
    Change { action, message, object, changed_by: Vec::new() }
}

fn readiness(Judged { object, verdict, is_ready_for_fleet }: &Judged) -> Option<Change> {
    let (action, message) = match (verdict.is_ready(), is_ready_for_fleet) {
        (true, false) => ("call ready", format!("{object}, which Fleet waits for")),
        (false, true) => ("call not ready", format!("{object} {}", verdict.describe())),
        _ => return None,
    };
    Some(change(action, message, Some(object.clone())))
}

fn key_of(listed: &Modified) -> ObjectKey {
    ObjectKey::new(&listed.api_version, &listed.kind, &listed.namespace, &listed.name)
}

/// Fleet may give a cluster-scoped object the release's namespace.
fn names(listed: &Modified, key: &ObjectKey) -> bool {
    let listed = key_of(listed);
    key.is(listed.group(), &listed.kind)
        && key.name == listed.name
        && (key.namespace.is_empty() || key.namespace == listed.namespace)
}

/// Fleet's list is sorted and then cut, so it may also know of whatever comes after its end.
fn is_reported(status: &BundleStatus, key: &ObjectKey) -> bool {
    let listed = &status.modified_status;
    let is_cut = status.incomplete_state && listed.len() >= MAX_IN_STATUS;
    listed.iter().any(|each| names(each, key)) || (is_cut && listed.iter().all(|each| key_of(each) < *key))
}
