//! A keyed permutation of `0..len` that needs no table.
//!
//! A number is split into a high part below `high` and a low part of `low_bits` bits, and a Feistel
//! network mixes each into the other. Its range exceeds `len` by less than one in `high`, and a
//! result past the end goes through the network again. Small networks are measurably uneven, so
//! short permutations are Fisher-Yates tables.

use crate::Key;

const TABLE_LEN: u64 = 1024;
/// Numbers that go through the network together, in vector registers.
const LANES: usize = 32;

/// A keyed permutation of `0..len`.
#[derive(Clone, Debug)]
pub struct Permutation(Form);

#[derive(Clone, Debug)]
enum Form {
    Table(Vec<u16>),
    Network(Network),
}

#[derive(Clone, Debug)]
struct Network {
    len: u64,
    high: u32,
    low_bits: u32,
    /// Two rounds each.
    keys: Vec<[u32; 2]>,
}

impl Permutation {
    /// The permutation of `0..len` for `key`. `len` is at most 2<sup>62</sup>.
    pub fn new(len: u64, key: Key) -> Self {
        if len <= TABLE_LEN {
            let mut table: Vec<u16> = (0..len as u16).collect();
            for last in 1..len {
                table.swap(last as usize, key.with(last).below(last + 1) as usize);
            }
            return Self(Form::Table(table));
        }
        let low_bits = len.ilog2().div_ceil(2);
        let pairs_of_rounds = if len < 1 << 16 { 5 } else { 3 };
        let keys = (0..pairs_of_rounds).map(|pair| key.with(pair).bits());
        Self(Form::Network(Network {
            len,
            high: len.div_ceil(1 << low_bits) as u32,
            low_bits,
            keys: keys.map(|bits| [bits as u32, (bits >> 32) as u32]).collect(),
        }))
    }

    /// Replaces each of `numbers`, which are below `len`, by its image.
    pub fn apply(&self, numbers: &mut [u64]) {
        match &self.0 {
            Form::Table(table) => numbers.iter_mut().for_each(|n| *n = table[*n as usize].into()),
            Form::Network(network) => apply_network(network, numbers),
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn apply_network(network: &Network, numbers: &mut [u64]) {
    let (groups, rest) = numbers.as_chunks_mut::<LANES>();
    for group in groups {
        network.pass(group);
    }
    for number in rest {
        network.pass(std::array::from_mut(number));
    }
    for number in numbers {
        while *number >= network.len {
            network.pass(std::array::from_mut(number));
        }
    }
}

/// A 32-bit mixer with the constants of Wellons' `lowbias32`. Only its top bits are used.
#[inline(always)]
fn scramble(half: u32, key: u32) -> u32 {
    let bits = (half ^ key).wrapping_mul(0x7feb_352d);
    let bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
    (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d)
}

impl Network {
    #[inline(always)]
    fn pass<const N: usize>(&self, numbers: &mut [u64; N]) {
        let (mut high, mut low) = ([0u32; N], [0u32; N]);
        for lane in 0..N {
            high[lane] = (numbers[lane] >> self.low_bits) as u32;
            low[lane] = numbers[lane] as u32 & ((1 << self.low_bits) - 1);
        }
        for &[first, second] in &self.keys {
            for lane in 0..N {
                let step = (u64::from(scramble(low[lane], first)) * u64::from(self.high)) >> 32;
                let sum = high[lane] + step as u32;
                high[lane] = sum.min(sum.wrapping_sub(self.high));
                low[lane] ^= scramble(high[lane], second) >> (32 - self.low_bits);
            }
        }
        for lane in 0..N {
            numbers[lane] = u64::from(high[lane]) << self.low_bits | u64::from(low[lane]);
        }
    }
}
