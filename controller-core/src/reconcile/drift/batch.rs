//! The objects that one step of a pass has in memory.

use crate::detect::snapshot::{Observed, Wanted};
use tokio::time::Instant;

pub struct Batch {
    pub wanted: Wanted,
    pub observed: Observed,
    /// One for each of `observed.objects`.
    pub notes: Vec<Note>,
}

pub struct Note {
    /// Its place in `wanted.objects`; absent for an extra object.
    pub desired: Option<usize>,
    pub since: Instant,
    pub replicas_differ: bool,
}
