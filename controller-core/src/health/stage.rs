//! How far an object has got, in kstatus's terms.

pub enum Progress {
    Done,
    Underway(String),
    Terminating,
    Failed(String),
    /// Over, so kstatus has nothing to wait for, but not well.
    EndedBadly(String),
    /// A user's rule could not be evaluated.
    Undecided(String),
}

impl Progress {
    pub fn state(&self) -> &'static str {
        match self {
            Self::Done => "active",
            Self::Underway(_) => "in-progress",
            Self::Terminating => "removing",
            Self::Failed(_) | Self::EndedBadly(_) => "failed",
            Self::Undecided(_) => "unknown",
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Done => "",
            Self::Terminating => "Resource scheduled for deletion",
            Self::Underway(text) | Self::Failed(text) | Self::EndedBadly(text) | Self::Undecided(text) => text,
        }
    }
}
