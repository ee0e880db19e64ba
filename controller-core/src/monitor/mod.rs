//! What is known about each bundle's objects, how that is found out, and how it is summed up.

pub(crate) mod checks;
pub mod examine;
pub(crate) mod inventory;
pub(crate) mod packed;
pub mod prometheus;
pub mod release;
pub(crate) mod summary;
pub mod versions;
