//! What is known about each bundle, how that is found out, and how it is reported.

mod autoscalers;
pub(crate) mod bundle_status;
pub(crate) mod controls;
pub(crate) mod examine;
pub(crate) mod inventory;
pub(crate) mod release;
pub(crate) mod report;
pub(crate) mod state;
pub(crate) mod versions;
