//! Which version an order is for on each cluster, or why a cluster gets none.

use std::collections::HashSet;

use controller_core::api::bundle_deployment::content_of;
use controller_core::api::marks;
use controller_core::api::names::{is_surely_commit, version_tag};
use controller_core::api::order::{HubOrder, Verb};
use controller_core::api::report::HubState;

use super::fleet::Member;
use super::turn::Turn;

#[derive(Debug, PartialEq)]
pub enum Address {
    /// The version that the cluster was sent.
    Sent,
    /// The one that it gets when its turn comes.
    Next,
    /// The order does not concern it.
    Nobody(String),
    Refused(String),
}

/// The commit that a rollback undoes if none is named: the newest that has changed the bundle.
pub fn commit_to_undo(members: &[Member<'_>]) -> Result<String, String> {
    let is_changed =
        |member: &&Member<'_>| member.turn == Turn::Waits || member.own_commit() == Some(member.wanted_commit());
    if let Some(member) = members.iter().find(is_changed) {
        return Ok(member.wanted_commit().into());
    }
    let mut commits: Vec<&str> = members.iter().map(|each| each.own_commit().unwrap_or(each.wanted_commit())).collect();
    commits.sort_unstable();
    commits.dedup();
    match commits.as_slice() {
        [only] => Ok((*only).into()),
        all => {
            let named: Vec<String> = all.iter().take(5).map(|commit| format!("{commit:.12}")).collect();
            Err(format!(
                "the clusters have different commits; name the one to undo with --commit: {}",
                named.join(", ")
            ))
        }
    }
}

/// What the operator means.
pub struct Target<'a> {
    /// Its start. Empty for whatever the manager is rolling out.
    commit: &'a str,
    /// The deployment IDs that it has brought. A cluster whose turn came late knows the same by a later commit.
    versions: HashSet<&'a str>,
}

impl<'a> Target<'a> {
    pub fn new(commit: &'a str, members: &[Member<'a>]) -> Self {
        let brought = members.iter().filter(|each| each.own_commit().is_some_and(|own| is_surely_commit(own, commit)));
        Self { commit, versions: brought.map(|each| &*each.reading.deployment.spec.deployment_id).collect() }
    }
}

pub fn address(verb: Verb, target: &Target<'_>, member: &Member<'_>) -> Address {
    let (Member { reading, turn, verdict, .. }, commit) = (member, target.commit);
    if reading.report.is_none() && !reading.deployment.status.is_empty() {
        let agent = if reading.is_fleets { "Fleet's agent" } else { "its agent, which is too old," };
        return Address::Refused(format!("{agent} takes no orders"));
    }
    let has_failed = verdict.state <= HubState::NotReady;
    if !verb.lapses_with_its_version() || verb == Verb::Sync || (verb == Verb::Retry && commit.is_empty() && has_failed)
    {
        return Address::Sent;
    }
    let (wanted, own) = (member.wanted_commit(), member.own_commit());
    let is_named = |each: &str| is_surely_commit(each, commit);
    let id = &reading.deployment.spec.deployment_id;
    if target.versions.contains(&**id) || (!id.is_empty() && is_named(&version_tag(id))) {
        return Address::Sent;
    }
    let another = || format!("its version is {}, not {commit:.12}", member.version_name());
    match (verb, turn) {
        (Verb::Approve, _) if !is_named(wanted) => Address::Refused(another()),
        _ if !commit.is_empty() && !is_named(wanted) => Address::Nobody(another()),
        // Going back would undo an earlier commit, which nobody has complained of.
        (Verb::Rollback, Turn::Come) if own.is_some() && !commit.is_empty() => {
            Address::Nobody(format!("{commit:.12} has changed nothing here: its version is {}", member.version_name()))
        }
        (_, Turn::Come) => Address::Sent,
        (Verb::Deploy, _) if commit.is_empty() && !id.is_empty() && !reading.runs_what_was_sent() => Address::Sent,
        _ if !wanted.is_empty() => Address::Next,
        _ => Address::Nobody("its turn has not come".into()),
    }
}

/// The order as this cluster gets it.
pub fn addressed(order: &HubOrder, address: &Address, member: &Member<'_>) -> HubOrder {
    let deployment = member.reading.deployment;
    let given = deployment.metadata.orders.iter().map(|each| each.time);
    let latest = given.chain(member.orders().iter().map(|each| each.time)).max();
    // It follows the others, also if someone's clock was ahead.
    let after = latest.and_then(|time| time.checked_add(std::time::Duration::from_millis(1)).ok());
    let content = deployment.metadata.label(marks::CONTENT_NAME);
    let keeps_files_out = *address == Address::Next
        && order.verb == Verb::Rollback
        && content != content_of(&deployment.spec.deployment_id);
    HubOrder {
        next_content: if keeps_files_out { content.into() } else { String::new() },
        time: after.map_or(order.time, |after| after.max(order.time)),
        deployment_id: deployment.spec.deployment_id.clone(),
        next_commit: if *address == Address::Next { member.wanted_commit().into() } else { String::new() },
        ..order.clone()
    }
}
