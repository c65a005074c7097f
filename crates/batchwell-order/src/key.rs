//! Keys from which all randomness is derived.

/// A 64-bit key. Deriving with different words, or the same in another order, gives unrelated keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The finaliser of SplitMix64 (Steele, Lea and Flood, with Stafford's constants).
#[inline]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl Key {
    /// The key of a seed for one purpose, so that a seed can serve several independently.
    pub fn new(seed: u64, purpose: &str) -> Self {
        purpose.bytes().fold(Self(GOLDEN_RATIO).with(seed), |key, byte| key.with(byte.into()))
    }

    /// The key for `word` under this one.
    #[inline]
    pub fn with(self, word: u64) -> Self {
        Self(mix(self.0.wrapping_add(word.wrapping_add(1).wrapping_mul(GOLDEN_RATIO))))
    }

    /// The key as random bits.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// The key as a random number below `bound`.
    #[inline]
    pub fn below(self, bound: u64) -> u64 {
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u64
    }

    /// The key as a random number from 0 up to 1.
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}
