//! The manager's cluster: registration, sources, status writes and check-in.

pub(crate) mod config;
pub(crate) mod credential;
pub(crate) mod download;
pub(crate) mod feed;
pub(crate) mod manager;
pub(crate) mod registration;
pub(crate) mod sources;
mod transfers;
