//! The faults, and how often each comes.

use fastrand::Rng;

/// A number is a place in the list of wanted bundles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillAgentAndChildren,
    KillAgentAlone,
    TerminateAgent,
    CutLink,
    HangLink,
    RestartUpstream,
    RestartDownstream,
    Upgrade(usize),
    /// Removes the bundle, and adds a new one in its place.
    Replace(usize),
    /// Deletes the BundleDeployment and creates it again while the link is down, as restoring a manager does.
    Restore(usize),
    EditConfigMap(usize),
    ScaleDeployment(usize),
    DeleteService(usize),
}

/// Deals from a shuffled deck, so that even a short run has every kind of fault.
pub fn deal(rng: &mut Rng, bundles: usize, count: usize) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let mut deck = vec![Fault::TerminateAgent, Fault::RestartUpstream, Fault::RestartDownstream];
        deck.extend([Fault::KillAgentAndChildren, Fault::KillAgentAlone, Fault::CutLink, Fault::HangLink]);
        deck.extend([Fault::KillAgentAndChildren; 2]);
        let mut add = |fault: fn(usize) -> Fault, times| deck.extend((0..times).map(|_| fault(rng.usize(..bundles))));
        add(Fault::Upgrade, 7);
        add(Fault::Replace, 3);
        add(Fault::Restore, 1);
        add(Fault::EditConfigMap, 2);
        add(Fault::ScaleDeployment, 1);
        add(Fault::DeleteService, 2);
        rng.shuffle(&mut deck);
        faults.extend(deck);
    }
    faults.truncate(count);
    faults
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn the_seed_decides_the_faults() {
        let faults = |seed| deal(&mut Rng::with_seed(seed), 20, 200);
        assert_eq!(faults(1), faults(1));
        assert_ne!(faults(1), faults(2));
    }

    #[test]
    fn twenty_five_faults_hold_every_kind() {
        let faults = deal(&mut Rng::with_seed(1), 20, 25);
        assert_eq!(faults.iter().map(discriminant).collect::<HashSet<_>>().len(), 13);
    }
}
