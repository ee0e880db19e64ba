//! Text before and after masking.

use std::fmt;

/// The most bytes of one patch or message in a status.
pub const MAX_SHOWN: usize = 4096;

/// Text from a cluster or a child process. It has no `Display` or `Serialize`: only a `Redactor` can read it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Untrusted(pub(super) String);

impl Untrusted {
    pub fn contains(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    /// Whether they say the same, but for a beginning or an end that only one has.
    pub fn repeats(&self, other: &Self) -> bool {
        !self.0.is_empty() && (self.contains(&other.0) || other.contains(&self.0))
    }

    #[must_use]
    pub fn after(&self, words: &str) -> Self {
        Self(format!("{words}{}", self.0))
    }
}

impl From<String> for Untrusted {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Untrusted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Untrusted(..)")
    }
}

/// Text that holds no Secret value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Masked(pub(super) String);

impl Masked {
    /// Cutting comes after masking, or it could leave a piece of a value that is too short to recognise.
    #[must_use]
    pub fn shorten(self, limit: usize) -> Self {
        Self(shorten(&self.0, limit))
    }
}

impl fmt::Display for Masked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl From<Masked> for String {
    fn from(masked: Masked) -> Self {
        masked.0
    }
}

/// For text that can hold no secret. Any other is masked first, and cut by [`Masked::shorten`].
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(limit)]) }
}
