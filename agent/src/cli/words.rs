//! How objects, lists and states are spelled.

use crate::inspect::{Author, ObjectKey};
use clap::builder::styling::Style;

pub use crate::wording::{ago, ahead, short_commit};

use super::text::{BAD, Cell, DOUBTFUL, GOOD, styled};

/// `Deployment shop/web`
pub fn object(key: &ObjectKey) -> String {
    let slash = if key.namespace.is_empty() { "" } else { "/" };
    format!("{} {}{slash}{}", key.kind, key.namespace, key.name)
}

/// `a, b and 3 more`
pub fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown = names.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// For an order, which must not match a commit by chance.
pub fn parse_commit(text: &str) -> Result<String, &'static str> {
    let is_short_hash = text.len() < 7 && text.bytes().all(|each| each.is_ascii_hexdigit());
    if is_short_hash { Err("give at least 7 characters of the commit") } else { Ok(text.into()) }
}

pub fn author(author: &Author) -> String {
    let when =
        if author.time.is_empty() { String::new() } else { format!(" at {} ({})", author.time, ago(&author.time)) };
    format!("changed by {}{when}: {}", author.manager, author.fields.join(", "))
}

pub fn tone(word: &str) -> Style {
    match word {
        "Synced" | "Healthy" | "Ready" | "WouldDeploy" | "Prepared" | "Done" | "Sent" | "WouldSend" | "done" | "ok" => {
            GOOD
        }
        "Failed" | "Degraded" | "Missing" | "failed" | "RolledBack" | "Rejected" | "RehearsalFailed" | "WouldFail"
        | "ImagesMissing" | "ErrApplied" | "Refused" => BAD,
        _ => DOUBTFUL,
    }
}

/// A state, a health or a result, in its colour.
pub fn state(word: &(impl ToString + ?Sized)) -> Cell {
    let word = word.to_string();
    styled(&word, tone(&word))
}
