//! Which of a release's revisions a change goes from. Each list is oldest first.

use crate::api::revision::{Phase, Revision, Trust, Verdict};
use crate::detect::release_state::has_run;

/// The revision that Helm upgrades from; `None` for a release that never ran, or was uninstalled.
pub fn base(history: &[Revision]) -> Option<&Revision> {
    let since_uninstall = || history.iter().rev().take_while(|each| each.phase != Phase::Uninstalled);
    let deployed = since_uninstall().find(|each| each.phase == Phase::Deployed);
    deployed.or_else(|| history.last().filter(|_| since_uninstall().any(|each| each.phase == Phase::Superseded)))
}

/// Whether no failed revision has written to the objects since the base.
pub fn is_sound(history: &[Revision]) -> bool {
    !history.iter().rev().take_while(|each| each.phase != Phase::Deployed).any(|each| each.reached_objects)
}

/// How Helm has last applied the release; `None` if there is nothing to upgrade.
pub fn is_server_side(history: &[Revision]) -> Option<bool> {
    base(history).and(history.last()).map(|newest| newest.server_side)
}

pub fn next_number(history: &[Revision]) -> u32 {
    history.last().map_or(1, |newest| newest.number.saturating_add(1))
}

/// The revision that a rollback undoes. The record of a rollback that failed no longer lists what is to go.
pub fn undone(history: &[Revision]) -> Option<&Revision> {
    history.iter().rfind(|each| !each.rollback).or(history.last())
}

/// The revisions whose objects an uninstall looks at, newest first. After a failed upgrade, those of the last good one
/// are there too.
pub fn installed(history: &[Revision]) -> impl Iterator<Item = &Revision> {
    let last_good = history.iter().rposition(|each| each.phase == Phase::Deployed);
    history.iter().skip(last_good.unwrap_or_default()).rev()
}

/// The newest revision that has run, and has passed if it was verified.
pub fn last_good(history: &[Revision]) -> Option<&Revision> {
    let has_passed = |each: &&Revision| each.verify().is_none() || each.verdict == Some(Verdict::Passed);
    let since_uninstall = history.iter().rev().take_while(|each| each.phase != Phase::Uninstalled && !each.removing);
    since_uninstall
        .filter(|each| each.origin.is_some() && each.trust != Trust::Damaged && has_run(each))
        .find(has_passed)
}

/// The revision whose objects may have been left behind when `number` was deployed.
pub fn previous(history: &[Revision], number: u32) -> Option<&Revision> {
    history.iter().rfind(|each| each.number < number && each.origin.is_some())
}
