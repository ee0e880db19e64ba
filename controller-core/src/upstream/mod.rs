//! The manager's cluster: registration, sources, status writes and check-in.

pub mod config;
pub mod credential;
pub mod download;
pub(crate) mod feed;
pub mod manager;
pub mod registration;
mod source_error;
pub mod sources;
mod transfers;
