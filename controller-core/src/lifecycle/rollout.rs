//! What a release's records say of its rollout: which revision has yet to pass, which has failed, and the way back.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::effect::Undo;
use super::time::Now;
use super::verdicts::Verdicts;
use super::view::BundleView;
use crate::api::drift_monitor::RollbackRequest;
use crate::api::keys::ObjectKey;
use crate::api::revision::{Phase, Revision, Trust, Verdict, Verify};
use crate::detect::finding::FindingId;
use crate::detect::release_state::{has_run, last_deploy, past_revisions};
use crate::health::evidence::Evidence;

/// What has become of a version that has failed.
#[derive(Debug, PartialEq)]
pub(super) struct Undoing {
    revision: u32,
    fate: Fate,
    cause: String,
}

#[derive(Debug, PartialEq)]
enum Fate {
    BeingUndone,
    /// With the revision that the rollback made, and the objects that could not go back.
    RolledBack(u32, Vec<ObjectKey>),
    /// Another bundle has deployed the release since.
    Replaced,
}

impl fmt::Display for Undoing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_NAMED: usize = 5;
        write!(out, "revision {} ", self.revision)?;
        match &self.fate {
            Fate::BeingUndone => write!(out, "is being undone")?,
            Fate::Replaced => write!(out, "has failed, and another has taken its place")?,
            Fate::RolledBack(revision, stayed) => {
                write!(out, "was rolled back, as revision {revision}")?;
                let mut names: Vec<String> = stayed.iter().take(MAX_NAMED).map(ToString::to_string).collect();
                names.extend((stayed.len() > MAX_NAMED).then(|| format!("{} more", stayed.len() - MAX_NAMED)));
                if !names.is_empty() {
                    write!(out, ", but for what cannot go back ({})", names.join(", "))?;
                }
            }
        }
        write!(out, ": {}", self.cause)
    }
}

/// Where an operator's rollback of `from` leads: to the revision `asked`, or to the last other version that ran.
pub fn rollback_target(
    history: &[Revision],
    owner: (&str, &str),
    from: u32,
    asked: Option<u32>,
) -> Result<u32, String> {
    let version = |each: &Revision| each.stamp().map(|stamp| (stamp.deployment_id.clone(), stamp.inputs.clone()));
    let undone = history.iter().find(|each| each.number == from && each.is_made_by(owner));
    let undone = version(undone.ok_or("this bundle did not deploy it")?);
    let mut earlier = past_revisions(history, owner).filter(|each| each.number < from && each.trust != Trust::Damaged);
    let target = match asked {
        Some(to) => {
            earlier.find(|each| each.number == to).ok_or(format!("revision {to} is not an earlier one that has run"))
        }
        None => earlier
            .find(|each| undone.is_none() || version(each) != undone)
            .ok_or("Helm has no earlier version that has run".into()),
    };
    target.map(|each| each.number)
}

impl BundleView {
    /// The newest revision, if it has yet to prove healthy.
    pub fn unverified(&self) -> Option<&Revision> {
        let newest = self.revisions().last().filter(|newest| self.has_made(newest) && newest.is_original())?;
        let is_open = newest.phase == Phase::Deployed && newest.verdict.is_none() && !newest.removing;
        (is_open && newest.verify().is_some() && self.desired().rollout.verifies()).then_some(newest)
    }

    /// The first thing that keeps a revision from passing.
    pub fn complaint(&self) -> Option<String> {
        let verdicts = self.verdicts()?;
        let missing =
            || verdicts.findings.iter().find(|each| each.id == FindingId::ObjectMissing).map(|each| each.title.clone());
        let ailment = || verdicts.ailment.clone().filter(|_| self.desired().rollout.needs_health());
        verdicts.complaint.clone().or_else(missing).or_else(ailment)
    }

    /// The newest revision and the end of its probation, if it has passed so lately that a crash would still undo it.
    pub fn on_probation(&self, now: Now) -> Option<(&Revision, Timestamp)> {
        let rollout = &self.desired().rollout;
        let newest = self.revisions().last().filter(|newest| self.has_made(newest) && newest.is_original())?;
        let end = newest.passed_at?.checked_add(rollout.verify_timeout()).ok().filter(|end| now.wall < *end)?;
        let can_go_back = rollout.rollback && self.way_back(newest).is_some_and(|undo| undo != Undo::Uninstall);
        (newest.phase == Phase::Deployed && !newest.removing && can_go_back).then_some((newest, end))
    }

    /// Whether no verdict can undo the newest revision any more.
    pub fn is_final(&self, now: Now) -> bool {
        self.unverified().is_none() && self.on_probation(now).is_none()
    }

    /// How the next revision is to be verified, and undone if it fails. This goes into its stamp.
    pub fn plan_verification(&self) -> Option<Verify> {
        let rollout = &self.desired().rollout;
        let is_failed_install =
            |each: &Revision| each.verify().is_some_and(|verify| verify.uninstall) && !has_run(each);
        rollout.verifies().then(|| Verify {
            fallback: self.last_good(),
            // Undoing an install uninstalls, which would delete objects that were there before.
            uninstall: rollout.atomic
                && self.revisions().iter().all(is_failed_install)
                && self.former_releases().is_empty(),
            test: rollout.test,
        })
    }

    fn since_uninstall(&self) -> impl Iterator<Item = &Revision> {
        self.revisions().iter().rev().take_while(|each| each.phase != Phase::Uninstalled)
    }

    /// The newest revision that has passed. One that was never verified passes by being ready when it is replaced.
    fn last_good(&self) -> Option<u32> {
        let is_ready = self.verdicts().is_some_and(Verdicts::is_ready);
        let crashes = self.verdicts().is_some_and(|verdicts| verdicts.evidence == Evidence::Crashes);
        let is_a_fallback = |each: &Revision| {
            self.revisions()
                .iter()
                .any(|later| later.verify().is_some_and(|verify| verify.fallback == Some(each.number)))
        };
        let has_passed = |each: &&Revision| match each.verify() {
            // A first install that crashes has not been marked, since nothing could undo it.
            Some(verify) if crashes && each.phase == Phase::Deployed && verify.fallback.is_none() => false,
            Some(_) => each.verdict == Some(Verdict::Passed),
            None => self.desired().rollout.atomic || is_a_fallback(each) || (is_ready && each.phase == Phase::Deployed),
        };
        let own = past_revisions(self.revisions(), (self.agent_namespace(), self.name()));
        // A person's release is the way back while this bundle takes it over, or has done so without success.
        let has_none = own.clone().all(|each| each.verify().is_some_and(|verify| verify.fallback.is_some()));
        let mut taken_over =
            self.since_uninstall().filter(|each| has_none && each.stated_origin().is_none() && has_run(each));
        let can_return = |each: &&Revision| match each.trust {
            Trust::Unknown => each.phase == Phase::Deployed,
            trust => trust != Trust::Damaged,
        };
        own.filter(can_return).find(has_passed).or_else(|| taken_over.find(can_return)).map(|each| each.number)
    }

    /// Whether the revision would be undone if it failed.
    pub fn can_undo(&self, revision: &Revision) -> bool {
        let rollout = &self.desired().rollout;
        self.way_back(revision)
            .is_some_and(|undo| if undo == Undo::Uninstall { rollout.atomic } else { rollout.rolls_back() })
    }

    /// How the revision's stamp says that it is undone, if that is still possible.
    pub fn way_back(&self, revision: &Revision) -> Option<Undo> {
        let (stamp, verify) = (revision.stamp()?, revision.verify()?);
        let fallback = self.revision(verify.fallback).filter(|target| target.trust != Trust::Damaged);
        let predecessor = stamp.predecessor.clone().filter(|each| self.former_releases().contains_key(&each.release));
        let rollback = fallback.map(|target| Undo::Rollback(target.number));
        rollback.or(predecessor.map(Undo::Return)).or(verify.uninstall.then_some(Undo::Uninstall))
    }

    /// The last revision that was deployed, if it has failed its verification or an operator has turned it down.
    pub fn failed_revision(&self) -> Option<&Revision> {
        last_deploy(self.revisions()).filter(|last| self.has_made(last) && last.failure().is_some())
    }

    /// The rollback that has undone [`Self::failed_revision`].
    pub fn restored(&self) -> Option<&Revision> {
        self.revisions().last().filter(|newest| newest.rollback && newest.phase == Phase::Deployed)
    }

    /// An operator's request to undo the revision `from`.
    pub fn rollback_request(&self, from: u32) -> Option<&RollbackRequest> {
        self.controls().rollback.as_ref().filter(|request| request.from == from)
    }

    /// Where that request leads, or why it cannot be carried out.
    pub fn requested_target(&self, from: u32) -> Option<Result<u32, String>> {
        let owner = (self.agent_namespace(), &**self.name());
        Some(rollback_target(self.revisions(), owner, from, self.rollback_request(from)?.to))
    }

    /// Why an operator's rollback that is still open cannot be carried out.
    pub fn rollback_problem(&self) -> Option<String> {
        let from = self.revisions().last()?.number;
        let why = self.requested_target(from)?.err()?;
        Some(format!("revision {from} cannot be rolled back: {why}"))
    }

    /// Numbers begin anew when a release is installed again, so the record's UID is part of it.
    fn failure_id(&self, failed: &Revision) -> String {
        format!("{} {}", self.release().at(failed.number), failed.uid)
    }

    /// A failure that has yet to be noted as superseded. Once the manager has asked for something else, a return to the
    /// version that failed is a new decision, and is tried again.
    pub fn newly_superseded_failure(&self) -> Option<String> {
        let failed = self.failed_revision().filter(|_| self.is_wanted())?;
        let is_superseded = failed.stamp()?.deployment_id != self.desired().deployment_id;
        Some(self.failure_id(failed)).filter(|id| is_superseded && *id != self.last_deployed().superseded_failure)
    }

    /// What has become of the wanted version, if it has failed and is not to be deployed again.
    pub fn undoing(&self) -> Option<Undoing> {
        let version = &self.desired().deployment_id;
        // Another bundle that deploys the same release gives no reason to try this version again.
        let own = || self.since_uninstall().find(|each| !each.rollback && self.has_made(each));
        let failed = self.failed_revision().or_else(own)?;
        let cause = failed.failure()?;
        let holds = if failed.is_turned_down {
            self.rollback_request(failed.number).is_some_and(|request| request.is_for(version, failed))
        } else {
            let stamp = failed.stamp()?;
            stamp.deployment_id == *version
                && self.last_deployed().superseded_failure != self.failure_id(failed)
                && self.inputs().is_none_or(|inputs| inputs.hash == stamp.inputs)
        };
        let fate = match self.restored() {
            _ if self.failed_revision().is_none() => Fate::Replaced,
            Some(restored) => Fate::RolledBack(restored.number, restored.stayed.clone()),
            None => Fate::BeingUndone,
        };
        holds.then(|| Undoing { revision: failed.number, fate, cause: cause.into() })
    }
}
