//! How Helm writes the objects of one change.

use std::collections::{HashMap, HashSet};

use super::facts::{DryRunResult, Facts, Halt, Question};
use super::transition::{Action, Transition};
use crate::api::keys::ObjectKey;
use crate::api::options::HelmOptions;
use crate::plan::merge;

/// A server-side install and an uninstall send all objects of a kind at once, whatever Helm's rate limit. Beyond about
/// this many, an API server turns the account's requests away, and the renewal of the lease among them.
const MAX_AT_ONCE: usize = 250;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Method {
    #[default]
    ServerSide,
    ClientSide,
    /// Client-side, and each object is replaced whole.
    Replace,
}

impl Method {
    /// Fleet's choice. `upgrades` is whether the release is server-side so far, or `None` for an install.
    pub fn choose(options: &HelmOptions, force: bool, upgrades: Option<bool>) -> Self {
        match upgrades.unwrap_or(!options.take_ownership) {
            _ if force => Self::Replace,
            true => Self::ServerSide,
            false => Self::ClientSide,
        }
    }
}

/// The kinds of which there are too many for Helm to send at once.
pub(super) fn crowded_kinds<'a>(keys: impl IntoIterator<Item = &'a ObjectKey>) -> HashSet<&'a str> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    keys.into_iter().for_each(|key| *counts.entry(&key.kind).or_default() += 1);
    counts.into_iter().filter(|(_, count)| *count > MAX_AT_ONCE).map(|(kind, _)| kind).collect()
}

/// The method that works for these objects, and what the API server says to each of them under it.
pub(super) struct Trial<'a> {
    pub method: Method,
    pub results: Vec<(usize, &'a DryRunResult)>,
    /// The objects whose count of replicas passes to an autoscaler.
    pub autoscaled: Vec<usize>,
}

/// Whether `Method::ServerSide` may not do for an install, whatever the API server says.
pub(super) fn needs_care(transition: &Transition) -> bool {
    is_crowded_install(transition) || transition.has_odd_text
}

fn is_crowded_install(transition: &Transition) -> bool {
    transition.action == Action::Install && !crowded_kinds(transition.after.iter().map(|each| &each.key)).is_empty()
}

/// Tries the objects at the places `due`, beginning with the method `wanted`.
pub(super) fn try_objects<'a>(
    transition: &Transition,
    due: &[usize],
    wanted: Method,
    facts: &'a Facts,
) -> Result<Trial<'a>, Halt> {
    let drops_replicas = |index: &usize| {
        let was_set = transition.former(*index).is_some_and(|old| old.body["spec"]["replicas"].is_number());
        was_set && transition.after[*index].body["spec"]["replicas"].is_null()
    };
    let autoscaled = those_that(due.iter().copied().filter(drops_replicas), Question::IsAutoscaled, facts)?;
    let mut method = wanted;
    // Helm replaces every object or none, and a bound claim or a Job cannot be replaced.
    if method == Method::Replace {
        let members = transition.members().count();
        if !autoscaled.is_empty() || those_that(transition.members(), Question::CanReplace, facts)?.len() < members {
            method = Method::ClientSide;
        }
    }
    if method == Method::ServerSide && transition.has_odd_text {
        method = Method::ClientSide;
    }
    let is_ambiguous = |index: &usize| {
        transition.former(*index).is_some_and(|old| merge::is_ambiguous(&old.body, &transition.after[*index].body))
    };
    if method == Method::ClientSide && due.iter().any(is_ambiguous) {
        method = Method::ServerSide;
    }
    let mut results = dry_runs(due, method, facts)?;
    // An apply in another version may fail until its fields have been taken over.
    if results.iter().any(|(_, each)| matches!(each, DryRunResult::ClientSideOnly)) && !transition.has_new_version() {
        method = Method::ClientSide;
        results = dry_runs(due, method, facts)?;
    }
    if method == Method::ServerSide && is_crowded_install(transition) {
        // So Helm creates them one by one.
        method = Method::ClientSide;
    }
    Ok(Trial { method, results, autoscaled })
}

fn dry_runs<'a>(due: &[usize], method: Method, facts: &'a Facts) -> Result<Vec<(usize, &'a DryRunResult)>, Halt> {
    let question = |index: &usize| Question::DryRun { index: *index, server_side: method == Method::ServerSide };
    facts.require(due.iter().map(question))?;
    due.iter().map(|index| Ok((*index, facts.dry_run(question(index))?))).collect()
}

pub(super) fn those_that(
    indices: impl Iterator<Item = usize>,
    question: fn(usize) -> Question,
    facts: &Facts,
) -> Result<Vec<usize>, Halt> {
    let indices: Vec<usize> = indices.collect();
    facts.require(indices.iter().copied().map(question))?;
    Ok(indices.into_iter().filter(|index| facts.is(question(*index)).unwrap_or_default()).collect())
}
