//! Bitshuffle: in each block of values, all first bits, then all second bits, and so on.
//!
//! Blocks hold a multiple of eight values, and those left over are stored as they are. With a
//! codec, the total and the block size in bytes come first, and each block follows its stored size.

use batchwell_column::{Result, ensure, error, zeros};

use super::{codecs, room, shuffle};
use crate::bytes::Bytes;

type Codec = fn(&[u8], &mut [u8]) -> Result<usize>;

#[derive(Clone, Debug)]
pub(crate) struct Bitshuffle {
    value_bytes: usize,
    block_values: usize,
    codec: Option<Codec>,
}

impl Bitshuffle {
    /// The settings are two version numbers, the value size, the block size and the codec.
    pub(super) fn new(settings: &[u32]) -> Option<Self> {
        let setting = |at: usize| settings.get(at).map_or(0, |&value| value as usize);
        let codec: Option<Codec> = match setting(4) {
            0 => None,
            2 => Some(codecs::lz4_block),
            3 => Some(codecs::zstd),
            _ => return None,
        };
        Some(Self { value_bytes: setting(2), block_values: setting(3), codec })
            .filter(|own| own.value_bytes > 0)
    }

    pub(super) fn undo(&self, from: &[u8], to: &mut [u8]) -> Result<usize> {
        let (mut from, size) = (Bytes(from), self.value_bytes);
        let (total, stated) = match self.codec {
            Some(_) => (from.be(8)? as usize, from.be(4)? as usize / size),
            None => (from.0.len(), self.block_values),
        };
        let block_values = if stated > 0 { stated } else { (8192 / size / 8 * 8).max(128) };
        ensure!(
            block_values % 8 == 0,
            Format,
            "its blocks of {block_values} values are impossible"
        );
        let (shuffled, left_over) = room(to, total)?.split_at_mut(total - total % (8 * size));
        let block_bytes = block_values.saturating_mul(size).min(shuffled.len());
        let mut planes = zeros(block_bytes)?;
        for block in shuffled.chunks_mut(block_bytes.max(1)) {
            match self.codec {
                Some(codec) => {
                    let len = codec(from.be(4).and_then(|len| from.take(len as usize))?, block)?;
                    (len == block.len())
                        .then_some(())
                        .ok_or_else(|| error!(Format, "a block is short"))?;
                }
                None => block.copy_from_slice(from.take(block.len())?),
            }
            let (planes, values) = (&mut planes[..block.len()], block.len() / size);
            for (bits, plane) in block.chunks_exact(values).zip(planes.chunks_exact_mut(values)) {
                shuffle::undo(bits, plane, 8)?;
            }
            transpose_bits(planes);
            shuffle::undo(planes, block, size)?;
        }
        left_over.copy_from_slice(from.take(left_over.len())?);
        Ok(total)
    }
}

/// Transposes each eight bytes as a square of bits, by swapping ever larger corners.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn transpose_bits(bytes: &mut [u8]) {
    const CORNERS: [(u32, u64); 3] =
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)];
    for square in bytes.as_chunks_mut::<8>().0 {
        let swap = |bits: u64, (distance, corner): (u32, u64)| {
            let differing = (bits ^ bits >> distance) & corner;
            bits ^ differing ^ differing << distance
        };
        *square = CORNERS.into_iter().fold(u64::from_le_bytes(*square), swap).to_le_bytes();
    }
}
