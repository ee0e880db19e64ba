//! The times of the week at which a site deploys or downloads.

mod parse;
mod schedule;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use self::schedule::Window;
use super::condition::format_time;

/// In place of a window's name, it means that nothing waits.
pub const NO_WINDOW: &str = "none";
const LABEL_WORDS: &str = "the label mooring.dev/window";
/// The wall clock may be set at any time, and nothing tells of that.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

/// The agent's windows. An empty name chooses none.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    named: BTreeMap<String, Window>,
    /// For the bundles that name no window, and for node upgrades.
    pub default: String,
    /// For downloads and image pulls.
    pub download: String,
}

/// Why a window lets nothing through now. It reads as the end of "… waits for".
#[derive(Clone, Debug, PartialEq)]
pub enum Closed {
    Until { name: String, opens: Timestamp, local_time: String },
    ForGood { name: String },
    Unknown { name: String, known: Vec<String> },
}

impl Windows {
    /// Reads the YAML of `MOORING_WINDOWS`, which may be empty.
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self { named: parse::windows(text)?, ..Self::default() })
    }

    /// `label` is the bundle's own choice, if it has made one.
    pub fn admit_deploy(&self, label: &str, now: Timestamp) -> Result<(), Closed> {
        self.admit(if label.is_empty() { &self.default } else { label }, now)
    }

    pub fn admit_default(&self, now: Timestamp) -> Result<(), Closed> {
        self.admit(&self.default, now)
    }

    pub fn admit_download(&self, now: Timestamp) -> Result<(), Closed> {
        self.admit(&self.download, now)
    }

    /// What is wrong with the names that apply to a bundle with this label, whatever the time.
    pub fn problems(&self, label: &str) -> Vec<String> {
        let for_deploys = if label.is_empty() { ("MOORING_WINDOW", &*self.default) } else { (LABEL_WORDS, label) };
        let problem = |(setting, name): (&str, &str)| Some(format!("{setting} names {}", self.find(name).err()?));
        [for_deploys, ("MOORING_DOWNLOAD_WINDOW", &self.download)].into_iter().filter_map(problem).collect()
    }

    fn find(&self, name: &str) -> Result<Option<&Window>, Closed> {
        if name.is_empty() || name == NO_WINDOW {
            return Ok(None);
        }
        let unknown = || Closed::Unknown { name: name.into(), known: self.named.keys().cloned().collect() };
        self.named.get(name).map(Some).ok_or_else(unknown)
    }

    fn admit(&self, name: &str, now: Timestamp) -> Result<(), Closed> {
        let Some(window) = self.find(name)? else { return Ok(()) };
        match window.next_open(now) {
            Some(opens) if opens <= now => Ok(()),
            Some(opens) => Err(Closed::Until { name: name.into(), opens, local_time: window.local_time(opens) }),
            None => Err(Closed::ForGood { name: name.into() }),
        }
    }
}

impl Closed {
    /// How soon to ask again. Asking takes no request. `None` if only other settings would open it.
    pub fn ask_again_in(&self, now: Timestamp) -> Option<Duration> {
        match self {
            Self::Until { opens, .. } => {
                Some(Duration::try_from(opens.duration_since(now)).unwrap_or_default().min(CLOCK_CHECK))
            }
            Self::ForGood { .. } => Some(CLOCK_CHECK),
            Self::Unknown { .. } => None,
        }
    }

    /// Whether the settings are at fault, so that waiting will not help.
    pub fn is_mistake(&self) -> bool {
        !matches!(self, Self::Until { .. })
    }
}

impl fmt::Display for Closed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Until { name, opens, local_time } => {
                write!(out, "the window {name}, which opens on {local_time} ({})", format_time(*opens))
            }
            Self::ForGood { name } => write!(out, "the window {name}, whose `except` leaves no day on which it opens"),
            Self::Unknown { name, known } => {
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                write!(out, "the window {name:?}, which is unknown: MOORING_WINDOWS defines {known}")
            }
        }
    }
}
