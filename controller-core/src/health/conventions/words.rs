//! What the words of a phase, a reason or a condition's type say.

use crate::api::drift_monitor::Health;

/// Gravest first: `UpgradeFailed` is bad, though an upgrade is work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Paused,
    Busy,
    /// Not good, but it does not say why: `Unknown`, `NotReady`.
    Doubtful,
    Good,
}

impl Tone {
    pub fn health(self) -> Health {
        match self {
            Self::Bad => Health::Degraded,
            Self::Paused => Health::Suspended,
            Self::Busy | Self::Doubtful => Health::Progressing,
            Self::Good => Health::Healthy,
        }
    }
}

const BAD: &str = "abort aborted backoff broken canceled cancelled cannot conflict conflicted corrupt corrupted crash \
    crashed crashing crashloop critical degraded denied err error errored errors exceeded exception expired fail failed \
    failing failure failures fatal fault faulted forbidden incompatible insufficient invalid lost misconfigured \
    noncompliant red refused rejected stalled timedout timeout unable unauthorized unhealthy unreachable unrecoverable \
    unschedulable unsupported violation";
const PAUSED: &str = "halted hibernated paused stopped suspended";
const BUSY: &str = "activating adding applying attaching awaiting bootstrapping building cloning configuring connecting \
    creating deleting deploying downloading draining expanding finalising finalizing importing init initialising \
    initializing inprogress installing issuing launching loading migrating modifying new pausing pending preparing \
    processing progress progressing promoting provisioning queued rebalancing reconciling recovering resizing \
    restarting restoring resuming retrying rolling scaling scheduling starting stopping submitted syncing terminating \
    uninstalling updating upgrading uploading validating verifying wait waiting";
const DOUBTFUL: &str = "down inconclusive missing offline unavailable unknown unready warn warning yellow";
const GOOD: &str = "accepted active admitted applied approved available bound complete completed compliant configured \
    connected created deployed done established exists finished green healthy installed ok online operational passed \
    programmed provisioned ready reconciled running succeeded success successful successfully synced synchronized valid";

/// `None` for a text with no known word.
pub fn tone(text: &str) -> Option<Tone> {
    let words = split(text);
    let before = std::iter::once("").chain(words.iter().map(String::as_str));
    before.zip(&words).filter_map(|(before, word)| tone_of_word(before, word)).min()
}

fn tone_of_word(before: &str, word: &str) -> Option<Tone> {
    let lists =
        [(BAD, Tone::Bad), (PAUSED, Tone::Paused), (BUSY, Tone::Busy), (DOUBTFUL, Tone::Doubtful), (GOOD, Tone::Good)];
    let plain = lists.into_iter().find(|(list, _)| list.split(' ').any(|each| each == word)).map(|(_, tone)| tone);
    match (before, word, plain) {
        ("not" | "non", "found" | "allowed" | "permitted" | "supported" | "valid" | "compliant" | "accepted", _)
        | ("timed", "out", _) => Some(Tone::Bad),
        ("no" | "not" | "non" | "without", _, Some(Tone::Good)) => Some(Tone::Doubtful),
        ("no" | "not" | "non" | "without", ..) => None,
        ("to", "date", _) => Some(Tone::Good),
        _ => plain,
    }
}

/// The words of `camelCase`, `SNAKE_CASE` or a sentence, in lower case.
fn split(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().take(512).collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(char::is_ascii_lowercase);
        if letter.is_ascii_uppercase() && (is_lower(at.checked_sub(1)) || is_lower(Some(at + 1))) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
