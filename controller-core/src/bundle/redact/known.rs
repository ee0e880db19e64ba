//! A set of secret values that is cheap to copy and to join.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::forms::MIN_LENGTH;
use super::matcher::{Matcher, Reach};

/// Each part costs one pass over a text.
const MAX_PARTS: usize = 8;
/// The index of so few and so short values is quick to build, and would be many times their size to keep.
const FEW: usize = 2;
const SHORT: usize = 64;

#[derive(Clone, Default)]
pub struct KnownSecrets(Vec<Arc<Part>>);

/// It changes no more once it is shared or indexed, so learning one password never indexes a trust store again.
#[derive(Default)]
struct Part {
    values: BTreeSet<Arc<str>>,
    matcher: OnceLock<Box<Matcher>>,
}

impl Part {
    fn find(&self, text: &str, reach: Reach, found: &mut Vec<Range<usize>>) {
        let index = || Matcher::new(self.values.iter().map(|value| &**value));
        if self.values.len() <= FEW && self.values.iter().all(|value| value.len() <= SHORT) {
            return index().find(text.as_bytes(), reach, found);
        }
        self.matcher.get_or_init(|| index().into()).find(text.as_bytes(), reach, found);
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
        if value.trim().len() < MIN_LENGTH || self.contains(value) {
            return;
        }
        match self.0.last_mut().and_then(Arc::get_mut).filter(|part| part.matcher.get().is_none()) {
            Some(part) => _ = part.values.insert(value.into()),
            None => self.push(Arc::new(Part { values: [value.into()].into(), ..Part::default() })),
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
            self.0
                .sort_by_cached_key(|part| std::cmp::Reverse(part.values.iter().map(|each| each.len()).sum::<usize>()));
            let values = self.0.drain(MAX_PARTS / 2..).flat_map(|small| small.values.clone()).collect();
            self.0.push(Arc::new(Part { values, ..Part::default() }));
        }
        self.0.push(part);
    }

    /// Puts `mask` of each occurrence in its place. Those that overlap count as one.
    pub fn replace(&self, text: &str, reach: Reach, mask: &dyn Fn(&str) -> String) -> String {
        let mut found: Vec<Range<usize>> = Vec::new();
        for part in self.0.iter().filter(|_| text.len() >= MIN_LENGTH) {
            part.find(text, reach, &mut found);
        }
        found.sort_by_key(|range| range.start);
        let widen = |range: Range<usize>| text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        let (mut ranges, mut out, mut done) = (found.into_iter().map(widen).peekable(), String::new(), 0);
        while let Some(Range { start, mut end }) = ranges.next() {
            while let Some(next) = ranges.next_if(|next| next.start < end) {
                end = end.max(next.end);
            }
            out.extend([&text[done..start], &mask(&text[start..end])]);
            done = end;
        }
        out + &text[done..]
    }
}
