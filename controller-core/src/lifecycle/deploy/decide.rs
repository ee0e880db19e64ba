//! From where a release stands to one action. Pure.

use crate::detect::release_state::State;
use crate::lifecycle::admission::Wait;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Circumstances {
    /// Drift, a sync or a new Kubernetes version asks for a deploy of what is deployed already.
    pub requested: bool,
    /// These very inputs have failed for good.
    pub rejected: bool,
    /// The bundle that deployed the release last still wants it.
    pub contested: bool,
    pub take_ownership: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum DeployAction {
    Nothing,
    Deploy,
    /// Someone else has the release.
    Wait(Wait),
}

pub(super) fn decide(state: &State, given: Circumstances) -> DeployAction {
    match state {
        _ if given.rejected => DeployAction::Nothing,
        State::Busy { .. } => DeployAction::Wait(Wait::ForeignHelm),
        State::OtherAgent { namespace } if !given.take_ownership => {
            DeployAction::Wait(Wait::OtherAgent { namespace: namespace.clone() })
        }
        // Taking it back would start a fight; the bundle that changed last keeps it.
        State::Claimed { by, was_ours: true } if given.contested => {
            DeployAction::Wait(Wait::OtherBundle { name: by.clone() })
        }
        State::Current | State::Foreign | State::Uninstalled if !given.requested => DeployAction::Nothing,
        _ => DeployAction::Deploy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_of_the_release_is_deployed_only_on_request() {
        for state in [State::Current, State::Foreign, State::Uninstalled] {
            assert_eq!(decide(&state, Circumstances::default()), DeployAction::Nothing);
            assert_eq!(
                decide(&state, Circumstances { requested: true, ..Circumstances::default() }),
                DeployAction::Deploy
            );
        }
    }

    #[test]
    fn a_rejected_bundle_is_not_deployed() {
        let rejected = Circumstances { rejected: true, requested: true, ..Circumstances::default() };
        for state in [State::Absent, State::Failed, State::Outdated] {
            assert_eq!(decide(&state, Circumstances::default()), DeployAction::Deploy);
            assert_eq!(decide(&state, rejected), DeployAction::Nothing);
        }
    }

    #[test]
    fn a_release_is_taken_back_only_from_a_bundle_that_has_let_go() {
        let contested = Circumstances { contested: true, ..Circumstances::default() };
        let claimed = |was_ours| State::Claimed { by: "other".into(), was_ours };
        assert!(matches!(decide(&claimed(true), contested), DeployAction::Wait(_)));
        assert_eq!(decide(&claimed(true), Circumstances::default()), DeployAction::Deploy);
        assert_eq!(decide(&claimed(false), contested), DeployAction::Deploy);
    }
}
