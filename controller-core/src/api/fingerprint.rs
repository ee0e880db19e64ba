//! Tells whether a value has changed, without keeping a copy of it.

use std::hash::{DefaultHasher, Hasher};

use serde::Serialize;

/// Never stored: the hash may differ between builds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: &impl Serialize) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(&serde_json::to_vec(value).unwrap_or_default());
        Self(hasher.finish())
    }
}
