//! Removing what is no longer wanted, and only that. The lifecycle brings the request.

pub mod orphans;
pub(crate) mod remains;
pub(crate) mod uninstall;
