//! Desired against live: what differs, who did it, and the patch that puts it right. Pure.
//!
//! The live object's `managedFields` do the work of a schema. They say which lists are keyed and which values are
//! atomic, and a field that our own manager still owns has been changed by nobody, however the server spells it.

pub mod compare;
pub mod desired;
pub mod managers;
pub(crate) mod merge;
mod owners;
pub mod ownership;
mod pairing;
pub(crate) mod patch;
pub mod pointer;
pub mod rules;
#[cfg(test)]
mod tests;
