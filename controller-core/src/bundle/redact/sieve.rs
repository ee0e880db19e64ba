//! What a text could hold, so that of many secret values only those need an index.

use super::forms::MIN_LENGTH;

const BITS_PER_BYTE: usize = 32;

/// The pieces of a text, whatever their case. It may claim a piece that the text lacks, and never denies one.
pub struct Sieve(Vec<u64>);

impl Sieve {
    /// For an index that is to serve any text.
    pub const OPEN: Self = Self(Vec::new());

    pub fn of(text: &str) -> Self {
        let mut sieve = Self(vec![0; 64 + text.len() * BITS_PER_BYTE / 64]);
        for piece in text.as_bytes().array_windows() {
            let (word, bit) = sieve.place(*piece);
            sieve.0[word] |= bit;
        }
        sieve
    }

    fn place(&self, piece: [u8; MIN_LENGTH]) -> (usize, u64) {
        let number = piece.iter().fold(0, |number: u64, byte| number << 8 | u64::from(byte.to_ascii_lowercase()));
        let hash = number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((hash >> 38) as usize % self.0.len(), 1 << (hash >> 32 & 63))
    }

    pub fn has(&self, piece: [u8; MIN_LENGTH]) -> bool {
        self.0.is_empty() || {
            let (word, bit) = self.place(piece);
            self.0[word] & bit != 0
        }
    }

    pub fn has_all_of(&self, bytes: &[u8]) -> bool {
        bytes.array_windows().all(|piece| self.has(*piece))
    }

    /// Whether the text may hold `value` under some escaping. None of them changes letters or digits.
    pub fn may_hold_a_form_of(&self, value: &str) -> bool {
        let pieces = || value.as_bytes().array_windows::<MIN_LENGTH>();
        pieces().any(|piece| self.has(*piece)) || !pieces().any(|piece| piece.iter().all(u8::is_ascii_alphanumeric))
    }
}
