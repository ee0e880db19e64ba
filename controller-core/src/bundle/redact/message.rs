//! Masks messages, which may quote a value escaped, encoded, transformed or in part.

use std::ops::Range;

use super::forms::MIN_LENGTH;
use super::known::replace;
use super::matcher::{self, Reach};
use super::sieve::Sieve;
use super::{MASK, Masked, Redactor, Untrusted};

/// What the API server says just before the value that it refuses.
const BEFORE_A_VALUE: [&str; 6] =
    ["Invalid value: ", "Unsupported value: ", "Duplicate value: ", "Not found: ", ", got &", "cannot convert int64 "];
/// They are among the values of most charts, and in most messages.
const COMMON: [&str; 8] = ["true", "null", "none", "yes", "off", "and", "not", "the"];

pub(super) fn is_in_name(each: char) -> bool {
    each.is_alphanumeric() || "-_.".contains(each)
}

/// The pieces of a text that could be names. A full stop at the end is the sentence's.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|each| !is_in_name(each)).map(|word| word.trim_matches('.')).filter(|word| !word.is_empty())
}

impl Redactor {
    pub fn text(&self, text: &str) -> Masked {
        let sieve = Sieve::of(text);
        let mut found = self.known.finder(&sieve).find(text, Reach::Fragments);
        found.extend(self.short_values(text));
        for guarded in [&self.inline, &self.rendered] {
            let occurrences = guarded.finder(&sieve).find(text, Reach::Values);
            found.extend(occurrences.into_iter().filter(|range| self.is_telling(text, range)));
        }
        if self.is_made_from_secrets() {
            found.extend(refused_values(text));
        }
        Masked(replace(text, found, &|_| MASK.into()))
    }

    /// The only way to read untrusted text.
    pub fn mask(&self, text: &Untrusted) -> Masked {
        self.text(&text.0)
    }

    /// Whether a value that is not known to be secret is more here than a name, a number, or a piece of another word.
    pub(super) fn is_telling(&self, text: &str, range: &Range<usize>) -> bool {
        const MAX_NAME: usize = 253;
        let reach = |side: &mut dyn Iterator<Item = char>| -> usize {
            side.take(MAX_NAME).take_while(|each| is_in_name(*each)).map(char::len_utf8).sum()
        };
        let (before, after) = (&text[..range.start], &text[range.end..]);
        let whole = &text[range.start - reach(&mut before.chars().rev())..range.end + reach(&mut after.chars())];
        let is_public = |word: &str| self.names.contains(word) || word.bytes().all(|byte| byte.is_ascii_digit());
        let is_inside = before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        let is_piece = is_inside && matcher::is_word(text[range.clone()].as_bytes());
        !is_piece && !words(whole).all(is_public)
    }

    /// A value that is too short to be searched for counts where it stands alone. One or two letters must be quoted.
    fn short_values(&self, text: &str) -> Vec<Range<usize>> {
        let is_quote = |each: char| "\"'`".contains(each);
        let is_value = |range: &Range<usize>| {
            let Some(value) = text.get(range.clone()).filter(|value| self.known.contains(value)) else { return false };
            let (before, after) = (&text[..range.start], &text[range.end..]);
            let is_quoted = before.ends_with(is_quote) && after.trim_start_matches('\\').starts_with(is_quote);
            let stands_alone = !after.strip_prefix('.').unwrap_or(after).starts_with(is_in_name);
            (is_quoted || (stands_alone && value.len() > 2)) && !COMMON.contains(&value) && !self.names.contains(value)
        };
        let starts = text.char_indices().map(|(at, _)| at).filter(|at| !text[..*at].ends_with(is_in_name));
        let starts = starts.filter(|_| !self.known.is_empty());
        starts.flat_map(|at| (1..MIN_LENGTH).map(move |length| at..at + length)).filter(is_value).collect()
    }
}

/// The values that an API server's refusal quotes. The object, the field and the kind of fault stay.
fn refused_values(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for words in BEFORE_A_VALUE {
        let mut rest = 0;
        while let Some(at) = text[rest..].find(words) {
            let start = rest + at + words.len();
            rest = start + literal_length(&text[start..]);
            found.extend(Some(start..rest).filter(|range| !range.is_empty()));
        }
    }
    found
}

/// Of the Go or JSON literal that begins the text, however often the message has been quoted again since.
fn literal_length(text: &str) -> usize {
    let (mut depth, mut backslashes, mut opened_by) = (0_usize, 0, None);
    for (at, each) in text.char_indices() {
        match (each, opened_by) {
            // Each layer of quoting doubles the backslashes inside, and adds one to those of the quotation marks.
            ('"', Some(layer)) if backslashes % (2 * layer + 2) == layer => opened_by = None,
            ('"', None) => opened_by = Some(backslashes),
            ('{' | '[' | '(', None) => depth += 1,
            ('}' | ']' | ')', None) if depth > 0 => depth -= 1,
            (':' | ',' | ']' | ' ' | '\n', None) if depth == 0 && !text[at..].starts_with(" {}") => return at,
            _ => {}
        }
        backslashes = if each == '\\' { backslashes + 1 } else { 0 };
    }
    text.len()
}
