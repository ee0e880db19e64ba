//! From where a release stands to one action. Pure.

use crate::detect::standing::State;

#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// Drift, a sync or a new Kubernetes version asks for a deploy of what is deployed already.
    pub requested: bool,
    /// These very inputs have failed for good.
    pub rejected: bool,
    /// The bundle that deployed the release last still wants it.
    pub contested: bool,
    pub take_ownership: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Nothing,
    /// Mark the unfinished revision as failed, then decide again.
    Unlock,
    Deploy,
    /// Someone else has the release, for this reason.
    Stand(String),
}

pub fn decide(state: &State, given: Circumstances) -> Action {
    match state {
        State::Stuck => Action::Unlock,
        _ if given.rejected => Action::Nothing,
        State::Busy { .. } => Action::Stand("another helm operation is in progress on the release".into()),
        State::OtherAgent { namespace } if !given.take_ownership => {
            Action::Stand(format!("the release belongs to the agent in {namespace}; choose another release name"))
        }
        // Taking it back would start a fight; the bundle that changed last keeps it.
        State::Claimed { by, was_ours: true } if given.contested => {
            Action::Stand(format!("the release is claimed by the bundle {by}"))
        }
        State::Current | State::Foreign | State::Uninstalled if !given.requested => Action::Nothing,
        _ => Action::Deploy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_of_the_release_is_deployed_only_on_request() {
        for state in [State::Current, State::Foreign, State::Uninstalled] {
            assert_eq!(decide(&state, Circumstances::default()), Action::Nothing);
            assert_eq!(decide(&state, Circumstances { requested: true, ..Circumstances::default() }), Action::Deploy);
        }
    }

    #[test]
    fn a_rejected_bundle_waits_but_its_stuck_revision_is_unlocked() {
        let rejected = Circumstances { rejected: true, requested: true, ..Circumstances::default() };
        for state in [State::Absent, State::Failed, State::Outdated] {
            assert_eq!(decide(&state, Circumstances::default()), Action::Deploy);
            assert_eq!(decide(&state, rejected), Action::Nothing);
        }
        assert_eq!(decide(&State::Stuck, rejected), Action::Unlock);
    }

    #[test]
    fn a_release_is_taken_back_only_from_a_bundle_that_has_let_go() {
        let contested = Circumstances { contested: true, ..Circumstances::default() };
        let claimed = |was_ours| State::Claimed { by: "other".into(), was_ours };
        assert!(matches!(decide(&claimed(true), contested), Action::Stand(_)));
        assert_eq!(decide(&claimed(true), Circumstances::default()), Action::Deploy);
        assert_eq!(decide(&claimed(false), contested), Action::Deploy);
    }
}
