//! The expected deployment against the newest Helm revision.

use super::Detector;
use super::finding::{Finding, FindingId, Remediation};
use super::release_state::{ReleaseState, State};
use super::snapshot::{Observed, Wanted};
use crate::api::revision::{Revision, Trust};

pub struct RevisionDetector;

impl Detector for RevisionDetector {
    fn name(&self) -> &'static str {
        "revision"
    }

    fn detect(&self, wanted: &Wanted, observed: &Observed, findings: &mut Vec<Finding>) -> Result<(), String> {
        let release = &wanted.spec.release;
        let newest = observed.revisions.last().map_or(0, |revision| revision.number);
        let finding = |id, what: &str| Finding::new(id, format!("release {release} {what}"));
        let expected = if wanted.spec.commit.is_empty() { &wanted.spec.deployment_id } else { &wanted.spec.commit };
        let ReleaseState { state, baseline, .. } =
            wanted.expectation(observed).release_state(&observed.revisions, observed.now);
        let is_current = state == State::Current;
        findings.extend(match state {
            State::Current if observed.values_outdated => {
                Some(finding(FindingId::ValuesOutdated, "was deployed with older values").details(
                    "its valuesFrom sources changed under Fleet's agent; the next change or a sync deploys them",
                ))
            }
            State::Current => None,
            State::Absent => Some(finding(FindingId::ReleaseAbsent, "is not installed").remedy(Remediation::Deploy)),
            State::Uninstalled => {
                Some(finding(FindingId::ReleaseAbsent, "was uninstalled").remedy(Remediation::Restore))
            }
            State::Busy { .. } => Some(finding(FindingId::ReleaseForeign, "is being changed by someone else's helm")),
            State::Stuck => Some(
                finding(FindingId::ReleaseStuck, &format!("has the unfinished revision {newest}"))
                    .remedy(Remediation::Recover),
            ),
            State::Failed => Some(
                finding(FindingId::ReleaseFailed, &format!("failed at revision {newest}")).remedy(Remediation::Deploy),
            ),
            State::Foreign => Some(
                finding(
                    FindingId::ReleaseForeign,
                    &format!("was upgraded or rolled back by hand, to revision {newest}"),
                )
                .remedy(Remediation::Redeploy),
            ),
            State::Claimed { by, was_ours } => Some(
                finding(FindingId::ReleaseClaimed, &format!("is claimed by the bundle {by}"))
                    .remedy((!was_ours).then_some(Remediation::Deploy)),
            ),
            State::OtherAgent { namespace } => {
                Some(finding(FindingId::ReleaseClaimed, &format!("belongs to the agent in {namespace}")))
            }
            State::Outdated => Some(
                finding(FindingId::ReleaseOutdated, "does not hold the expected deployment")
                    .details(format!("expected {expected}"))
                    .remedy(Remediation::Deploy),
            ),
        });
        let is_altered = |each: &&Revision| {
            matches!(each.trust, Trust::Padded | Trust::Damaged)
                || each.is_unreadable
                || (each.claimed_origin.is_some() && each.number == newest)
        };
        for revision in observed.revisions.iter().filter(is_altered) {
            let what = format!("has a record of revision {} that is not as the agent wrote it", revision.number);
            let is_needed = is_current && Some(revision.number) == baseline;
            let id = if is_needed { FindingId::ReleaseAltered } else { FindingId::RecordAltered };
            let found = finding(id, &what).details("only what the agent's ledger confirms is taken from it");
            findings.push(found.remedy(is_needed.then_some(Remediation::Restore)));
        }
        Ok(())
    }
}
