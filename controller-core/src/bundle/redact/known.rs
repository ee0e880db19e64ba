//! A set of secret values that is cheap to copy and to join.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::forms::MIN_LENGTH;
use super::matcher::{Matcher, Reach};
use super::sieve::Sieve;

/// Each part costs one pass over a text.
const MAX_PARTS: usize = 8;
/// An index can take a hundred times the size of its values, so only one for a part of such a size is kept. A smaller
/// one is quick to build, and a larger one is built for each text, of just the values that the text could hold.
const KEPT_INDEX: Range<usize> = 128..4096;

#[derive(Clone, Default)]
pub struct KnownSecrets(Vec<Arc<Part>>);

/// It changes no more once it is shared or indexed, so learning one password never copies a trust store.
#[derive(Default)]
struct Part {
    values: BTreeSet<Arc<str>>,
    size: usize,
    matcher: OnceLock<Arc<Matcher>>,
}

/// Finds the values in one text, or in pieces of it.
pub struct Finder(Vec<Arc<Matcher>>);

impl Part {
    fn of(values: BTreeSet<Arc<str>>) -> Arc<Self> {
        Arc::new(Self { size: values.iter().map(|each| each.len()).sum(), values, matcher: OnceLock::new() })
    }

    fn index(&self, sieve: &Sieve) -> Arc<Matcher> {
        let values = self.values.iter().map(|value| &**value);
        Arc::new(Matcher::new(values.filter(|value| value.trim().len() >= MIN_LENGTH), sieve))
    }
}

impl PartialEq for KnownSecrets {
    fn eq(&self, other: &Self) -> bool {
        self.values() == other.values()
    }
}

impl KnownSecrets {
    pub fn values(&self) -> BTreeSet<&str> {
        self.0.iter().flat_map(|part| &part.values).map(|value| &**value).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, value: &str) -> bool {
        self.0.iter().any(|part| part.values.contains(value))
    }

    pub fn insert(&mut self, value: &str) {
        // Too short to be searched for, it is only ever looked up whole.
        let value = Some(value.trim()).filter(|trimmed| trimmed.len() < MIN_LENGTH).unwrap_or(value);
        if value.is_empty() || self.contains(value) {
            return;
        }
        match self.0.last_mut().and_then(Arc::get_mut).filter(|part| part.matcher.get().is_none()) {
            Some(part) => {
                part.values.insert(value.into());
                part.size += value.len();
            }
            None => self.push(Part::of([value.into()].into())),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for part in &other.0 {
            let is_shared = self.0.iter().any(|ours| Arc::ptr_eq(ours, part));
            if !is_shared && !part.values.iter().all(|value| self.contains(value)) {
                self.push(part.clone());
            }
        }
    }

    fn push(&mut self, part: Arc<Part>) {
        if self.0.len() >= MAX_PARTS {
            self.0.sort_by_key(|part| std::cmp::Reverse(part.size));
            let values = self.0.drain(MAX_PARTS / 2..).flat_map(|small| small.values.clone()).collect();
            self.0.push(Part::of(values));
        }
        self.0.push(part);
    }

    /// `sieve` is that of the text.
    pub fn finder(&self, sieve: &Sieve) -> Finder {
        let index = |part: &Arc<Part>| {
            if KEPT_INDEX.contains(&part.size) {
                part.matcher.get_or_init(|| part.index(&Sieve::OPEN)).clone()
            } else {
                part.index(sieve)
            }
        };
        Finder(self.0.iter().map(index).collect())
    }
}

impl Finder {
    /// In no order, and they may overlap.
    pub fn find(&self, text: &str, reach: Reach) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for matcher in self.0.iter().filter(|_| text.len() >= MIN_LENGTH) {
            matcher.find(text.as_bytes(), reach, &mut found);
        }
        let widen = |range: Range<usize>| text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        found.into_iter().map(widen).collect()
    }
}

/// Puts `mask` of each range in its place. Those that overlap count as one.
pub fn replace(text: &str, mut found: Vec<Range<usize>>, mask: &dyn Fn(&str) -> String) -> String {
    found.sort_by_key(|range| range.start);
    let (mut ranges, mut out, mut done) = (found.into_iter().peekable(), String::new(), 0);
    while let Some(Range { start, mut end }) = ranges.next() {
        while let Some(next) = ranges.next_if(|next| next.start < end) {
            end = end.max(next.end);
        }
        out.extend([&text[done..start], &mask(&text[start..end])]);
        done = end;
    }
    out + &text[done..]
}
