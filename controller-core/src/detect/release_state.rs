//! Where a release stands, from Helm's storage alone. The deployer and the revision detector both decide by this.

use serde::{Deserialize, Serialize};

use crate::api::revision::{Phase, Revision};

/// How long someone else's unfinished revision is left alone: Helm's default timeout.
pub const FOREIGN_TIMEOUT_SECONDS: i64 = 300;

/// A deployment that was reported as deployed. It identifies revisions that carry no stamp.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Known {
    #[serde(rename = "deploymentID")]
    pub deployment_id: String,
    pub revision: u32,
    /// It was seen on this very cluster, so a release that is absent now was uninstalled.
    pub seen_here: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Expectation<'a> {
    pub bundle: &'a str,
    pub agent_namespace: &'a str,
    pub deployment_id: &'a str,
    pub inputs: Option<&'a str>,
    pub known: Option<&'a Known>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Absent,
    /// Someone uninstalled the wanted deployment.
    Uninstalled,
    /// A person's Helm may still be at work, until this time.
    Busy {
        until: i64,
    },
    /// The Helm that was at work has died.
    Stuck,
    Failed,
    /// Someone upgraded or rolled back the wanted deployment.
    Foreign,
    /// Another bundle of this agent deployed the release last.
    Claimed {
        by: String,
        was_ours: bool,
    },
    /// Another agent deployed the release last.
    OtherAgent {
        namespace: String,
    },
    Outdated,
    Current,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReleaseState {
    pub state: State,
    /// The revision whose manifest the live objects are held to.
    pub baseline: Option<u32>,
    /// The deployment that the baseline holds, if that is known.
    pub deployment_id: Option<String>,
}

impl State {
    /// Whether the last thing that Helm wrote to the objects can be taken as wanted.
    pub fn trusts_helm(&self) -> bool {
        *self != Self::Foreign
    }

    /// Whether objects may be put back to the baseline.
    pub fn allows_correction(&self) -> bool {
        matches!(self, Self::Current | Self::Outdated | Self::Foreign | Self::Uninstalled | Self::Failed)
    }
}

impl Expectation<'_> {
    pub fn release_state(&self, history: &[Revision], now: i64) -> ReleaseState {
        let state = self.state(history, now);
        // An uninstall that has begun must not make an older revision look like the deployed one.
        let mut newest_first = history.iter().rev().take_while(|revision| !revision.removing);
        let usable = |revision: &&Revision| {
            self.is_ours(revision) && (has_run(revision) || revision.phase == Phase::Uninstalling)
        };
        // What a failed upgrade has written is what runs.
        let is_upgrade = newest_first.clone().any(|revision| usable(&revision));
        let has_written = |revision: &&Revision| is_upgrade && self.is_ours(revision) && revision.reached_objects;
        let baseline = match state {
            State::Absent | State::Uninstalled | State::OtherAgent { .. } => None,
            State::Current => newest_first.next(),
            State::Foreign => newest_first.filter(usable).find(|revision| self.is_wanted(revision, history)),
            State::Failed | State::Stuck => newest_first.find(|revision| usable(revision) || has_written(revision)),
            _ => newest_first.find(usable),
        };
        let deployment_id = match state {
            State::Foreign | State::Uninstalled | State::Claimed { was_ours: true, .. } => Some(self.deployment_id),
            _ => baseline.and_then(|revision| self.deployment_of(revision, history)),
        };
        ReleaseState {
            baseline: baseline.map(|revision| revision.number),
            deployment_id: deployment_id.map(String::from),
            state,
        }
    }

    fn state(&self, history: &[Revision], now: i64) -> State {
        let was_known = self.known.filter(|known| known.deployment_id == self.deployment_id);
        let Some(newest) = history.last().filter(|newest| newest.phase != Phase::Uninstalled) else {
            return if was_known.is_some_and(|known| known.seen_here) { State::Uninstalled } else { State::Absent };
        };
        if let Some(origin) = newest.origin.as_ref().filter(|origin| origin.agent_namespace != self.agent_namespace) {
            return State::OtherAgent { namespace: origin.agent_namespace.clone() };
        }
        // The rollback of a deploy of ours that failed.
        let has_failed =
            |last: &Revision| (last.is_original() && last.phase == Phase::Failed) || last.failure().is_some();
        let undoes_failure = newest.rollback && last_deploy(history).is_some_and(has_failed);
        if newest.phase.is_unfinished() {
            let by_agent = if newest.phase == Phase::Uninstalling {
                newest.removing
            } else {
                newest.is_original() || undoes_failure
            };
            let until = newest.written_at.saturating_add(FOREIGN_TIMEOUT_SECONDS);
            return if by_agent || now >= until { State::Stuck } else { State::Busy { until } };
        }
        let last_good = history.iter().rev().find(|each| self.is_ours(each) && each.is_original() && has_run(each));
        let was_ours = match last_good {
            Some(revision) if revision.stamp().is_some() => self.is_wanted(revision, history),
            _ => was_known.is_some(),
        };
        let undoes_ours = undoes_failure && last_deploy(history).is_some_and(|last| self.is_ours(last));
        match &newest.origin {
            Some(origin) if origin.bundle != self.bundle && !undoes_ours => {
                State::Claimed { by: origin.bundle.clone(), was_ours }
            }
            // Its manifest was cut down for an uninstall, or it is about to be undone.
            Some(_) if newest.removing || newest.failure().is_some() => State::Failed,
            Some(_) if newest.phase != Phase::Deployed && (newest.is_original() || undoes_failure) => State::Failed,
            // A failed rollback by Fleet's agent has left the same manifest.
            Some(_) if self.is_wanted(newest, history) && (has_run(newest) || newest.stamp().is_none()) => {
                State::Current
            }
            Some(_) if newest.is_original() || undoes_failure => State::Outdated,
            // Only the record says that an agent made it, so it is deployed anew.
            _ if newest.claimed_origin.is_some() => State::Outdated,
            _ if was_ours => State::Foreign,
            _ => State::Outdated,
        }
    }

    fn is_ours(&self, revision: &Revision) -> bool {
        revision.origin_in(self.agent_namespace).is_some_and(|origin| origin.bundle == self.bundle)
    }

    fn is_wanted(&self, revision: &Revision, history: &[Revision]) -> bool {
        let same_inputs = revision.stamp().zip(self.inputs).is_none_or(|(stamp, inputs)| stamp.inputs == inputs);
        self.is_ours(revision) && same_inputs && self.deployment_of(revision, history) == Some(self.deployment_id)
    }

    fn deployment_of<'r>(&'r self, revision: &'r Revision, history: &[Revision]) -> Option<&'r str> {
        if let Some(stamp) = revision.stamp() {
            return Some(&stamp.deployment_id);
        }
        let known = self.known?;
        let since = || history.iter().filter(|each| (known.revision..=revision.number).contains(&each.number));
        let only_rollbacks = since().all(|each| each.number == known.revision || (each.rollback && self.is_ours(each)));
        let same_manifest = since().all(|each| each.manifest_hash == revision.manifest_hash);
        (revision.number >= known.revision && only_rollbacks && same_manifest).then_some(&known.deployment_id)
    }
}

/// Whether the revision was deployed in full at some time.
pub fn has_run(revision: &Revision) -> bool {
    matches!(revision.phase, Phase::Deployed | Phase::Superseded) && revision.failure().is_none()
}

/// The revisions of an agent's bundle that have run and can be gone back to, newest first.
pub fn past_revisions<'a>(
    history: &'a [Revision],
    owner: (&'a str, &'a str),
) -> impl Iterator<Item = &'a Revision> + Clone {
    let since_uninstall = history.iter().rev().take_while(|each| each.phase != Phase::Uninstalled);
    since_uninstall.filter(move |each| each.is_made_by(owner) && has_run(each) && !each.removing)
}

/// The newest revision that is no rollback.
pub fn last_deploy(history: &[Revision]) -> Option<&Revision> {
    history.iter().rev().find(|revision| !revision.rollback)
}

#[cfg(test)]
#[path = "release_state_tests.rs"]
mod tests;
