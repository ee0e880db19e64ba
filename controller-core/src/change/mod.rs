//! The planner: the ordered steps of an install, an upgrade, a rollback or an uninstall. Pure.
//!
//! A planner is a function from a change and [`facts::Facts`] to a [`steps::ChangePlan`]. While it lacks a fact it
//! returns its questions, and the caller asks the cluster and calls it again. The agent, the commands and the
//! simulation differ only in who answers, and in whether the steps are then carried out.

pub(crate) mod copies;
mod crds;
pub mod deletion;
mod departures;
pub(crate) mod deploy;
mod exceptions;
pub(crate) mod facts;
mod handover;
pub(crate) mod history;
pub(crate) mod method;
mod node_plans;
mod provenance;
pub(crate) mod recovery;
pub mod refusal;
pub(crate) mod remains;
pub(crate) mod rollback;
pub(crate) mod steps;
#[cfg(test)]
mod tests;
pub(crate) mod transition;
pub(crate) mod uninstall;
mod webhooks;

pub use self::crds::ChartCrd;
use self::deletion::DeleteScope;
use self::transition::Transition;
use crate::api::ledger::Ledger;
use crate::api::revision::Revision;

/// What every planner starts from.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub scope: &'a DeleteScope,
    pub transition: &'a Transition,
    /// Oldest first.
    pub history: &'a [Revision],
    pub ledger: &'a Ledger,
}

/// How far a change has got that needs steps of its own before its objects can be tried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Round {
    First,
    /// CRDs or webhooks have just been written, and the API server may not use them yet.
    Settling,
    Settled,
}
