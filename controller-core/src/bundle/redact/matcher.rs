//! Finds the spellings of many values in a text, in time that is linear in the text.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::forms::{self, MIN_LENGTH};
use super::sieve::Sieve;

/// A spelling this long is found by its blocks. An automaton would take some fifty bytes for each of its bytes.
const BLOCK: usize = 32;
/// Pieces are sought only of values up to this size. Those of a large file would match any text.
const MAX_FRAGMENTED: usize = 2048;
const HASH_BASE: u64 = 0x9E37_79B9_7F4A_7C15;

/// How much counts as an occurrence.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// A value, unless it is a plain word such as `postgres`.
    NotWords,
    Values,
    /// Also the pieces of a value that a parser quotes.
    Fragments,
}

pub struct Matcher {
    /// `None` if it could not be built. Then everything matches.
    short: Option<AhoCorasick>,
    long: Blocks,
    pieces: HashSet<[u8; MIN_LENGTH]>,
}

impl Matcher {
    /// It finds only what passes the `sieve`.
    pub fn new<'a>(values: impl Iterator<Item = &'a str>, sieve: &Sieve) -> Self {
        let (mut short, mut long, mut pieces) = (BTreeSet::new(), Blocks::default(), HashSet::new());
        let mut add = |form: String| {
            if form.len() >= BLOCK {
                long.add(form.as_bytes(), sieve);
            } else if sieve.has_all_of(form.as_bytes()) {
                short.insert(form);
            }
        };
        for value in values {
            let is_small = value.len() <= MAX_FRAGMENTED;
            let whole = Some(value.trim()).filter(|whole| is_small && whole.contains('\n'));
            for text in forms::lines(value).chain(whole).filter(|text| sieve.may_hold_a_form_of(text)) {
                for form in forms::escaped(text) {
                    let own = form.as_bytes().array_windows().copied().filter(|_| is_small);
                    pieces.extend(own.filter(|piece| sieve.has(*piece)));
                    add(form);
                }
                [text.to_ascii_uppercase(), text.to_ascii_lowercase()]
                    .into_iter()
                    .filter(|_| is_small)
                    .for_each(&mut add);
            }
            forms::encoded(value).chain((!is_small).then(|| value.trim().into())).for_each(&mut add);
        }
        long.finish();
        let short = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).dense_depth(1).build(short).ok();
        Self { short, long, pieces }
    }

    pub fn find(&self, text: &[u8], reach: Reach, found: &mut Vec<Range<usize>>) {
        let Some(short) = &self.short else { return found.push(0..text.len()) };
        let matches = short.find_overlapping_iter(text).map(|each| each.range());
        for range in matches.filter(|range| reach != Reach::NotWords || !is_word(&text[range.clone()])) {
            // Joined at once, so that repetitive text costs no memory.
            match found.last_mut().filter(|last| range.start < last.end && last.start < range.end) {
                Some(last) => *last = last.start.min(range.start)..last.end.max(range.end),
                None => found.push(range),
            }
        }
        self.long.find(text, found);
        if reach == Reach::Fragments && !self.pieces.is_empty() {
            self.find_fragments(text, found);
        }
    }

    fn find_fragments(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        let windows = text.array_windows::<MIN_LENGTH>().enumerate();
        let mut starts = windows.filter(|(_, window)| self.pieces.contains(*window)).map(|(at, _)| at).peekable();
        while let Some(start) = starts.next() {
            let mut last = start;
            while let Some(next) = starts.next_if_eq(&(last + 1)) {
                last = next;
            }
            found.extend(Some(start..last + MIN_LENGTH).filter(|run| is_quotation(text, run)));
        }
    }
}

pub fn is_word(value: &[u8]) -> bool {
    value.len() <= 16 && value.iter().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(byte))
}

/// Whether a piece of a value is more than a word that the message happens to share with it.
fn is_quotation(text: &[u8], run: &Range<usize>) -> bool {
    let (before, piece, after) = (&text[..run.start], &text[run.clone()], &text[run.end..]);
    let is_quote = |byte: &u8| b"\"'`".contains(byte);
    let is_closed = after.first().is_some_and(|byte| is_quote(byte) || *byte == b'\\');
    piece.len() >= 16
        || (piece.len() >= 7 && piece.iter().any(u8::is_ascii_digit))
        || after.starts_with(b"...")
        || (before.last().is_some_and(is_quote) && is_closed)
}

/// Long spellings, indexed by the hashes of blocks that cover each of them.
#[derive(Default)]
struct Blocks {
    /// All of them, each followed by a byte that no UTF-8 text has.
    bytes: Vec<u8>,
    offsets: HashMap<u64, usize>,
    /// Spares most places of a text the look-up.
    filter: Vec<bool>,
}

impl Blocks {
    fn add(&mut self, form: &[u8], sieve: &Sieve) {
        let (last, known) = (form.len() - BLOCK, self.offsets.len());
        for at in (0..last).step_by(BLOCK).chain([last]).filter(|at| sieve.has_all_of(&form[*at..*at + BLOCK])) {
            self.offsets.entry(form[at..at + BLOCK].iter().fold(0, roll)).or_insert(self.bytes.len() + at);
        }
        if self.offsets.len() > known {
            self.bytes.extend_from_slice(form);
            self.bytes.push(0xFF);
        }
    }

    fn finish(&mut self) {
        self.bytes.shrink_to_fit();
        self.filter = vec![false; self.offsets.len() * 8];
        for hash in self.offsets.keys() {
            let slot = self.slot(*hash);
            self.filter[slot] = true;
        }
    }

    fn slot(&self, hash: u64) -> usize {
        (hash >> 32) as usize % self.filter.len()
    }

    /// Each block that is found grows to both sides, as far as the text goes on like the value.
    fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        if self.offsets.is_empty() || text.len() < BLOCK {
            return;
        }
        let leaving = (0..BLOCK).fold(1, |power: u64, _| power.wrapping_mul(HASH_BASE));
        let (mut hash, mut covered) = (text[..BLOCK - 1].iter().fold(0, roll), 0);
        for (at, window) in text.windows(BLOCK).enumerate() {
            hash = roll(hash, &window[BLOCK - 1]);
            if at + BLOCK > covered
                && self.filter[self.slot(hash)]
                && let Some(&offset) = self.offsets.get(&hash)
                && self.bytes[offset..].starts_with(window)
            {
                let before = text[covered.min(at)..at].iter().rev().zip(self.bytes[..offset].iter().rev());
                let start = at - before.take_while(|(one, other)| one == other).count();
                covered =
                    at + text[at..].iter().zip(&self.bytes[offset..]).take_while(|(one, other)| one == other).count();
                found.push(start..covered);
            }
            hash = hash.wrapping_sub(u64::from(window[0]).wrapping_mul(leaving));
        }
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "it folds an iterator over bytes")]
fn roll(hash: u64, byte: &u8) -> u64 {
    hash.wrapping_add(u64::from(*byte)).wrapping_mul(HASH_BASE)
}
