//! HDF5's Fletcher-32 checksum, over big-endian 16-bit words.

use batchwell_column::{Result, bail};

/// Few enough words that their weighted sum fits 32 bits.
const RUN_WORDS: usize = 256;

/// The checksum of `bytes`.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(crate) fn fletcher32(bytes: &[u8]) -> u32 {
    // HDF5 folds carries back in, so a sum that is not zero stays within 1..=65535.
    let fold = |sum: u64| sum.checked_sub(1).map_or(0, |less| less % 65535 + 1);
    let (words, odd) = bytes.as_chunks::<2>();
    let last = odd.first().map(|&byte| [byte, 0]);
    let (mut sum, mut sum_of_sums) = (0u64, 0u64);
    for run in words.chunks(RUN_WORDS).chain([last.as_slice()]) {
        let (mut plain, mut weighted) = (0u32, 0u32);
        for (at, &word) in run.iter().enumerate() {
            let word = u32::from(u16::from_be_bytes(word));
            plain = plain.wrapping_add(word);
            weighted = weighted.wrapping_add(word.wrapping_mul((run.len() - at) as u32));
        }
        sum_of_sums = fold(sum_of_sums + sum * run.len() as u64 + u64::from(weighted));
        sum = fold(sum + u64::from(plain));
    }
    (sum_of_sums << 16 | sum) as u32
}

/// The bytes before the checksum, if it matches.
pub(super) fn verify(bytes: &[u8]) -> Result<&[u8]> {
    if let Some((body, stored)) = bytes.split_last_chunk::<4>() {
        let [a, b, c, d] = fletcher32(body).to_le_bytes();
        // HDF5 before 1.6.3 swapped the bytes of each half.
        if *stored == [a, b, c, d] || *stored == [b, a, d, c] {
            return Ok(body);
        }
    }
    bail!(Format, "its fletcher32 checksum does not match")
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_the_hdf5_reader_crate() {
        for len in (0..1500).chain([100_001]) {
            for byte in [|_| 0, |_| 0xff, |at: usize| (at * 89 % 251) as u8] {
                let bytes: Vec<u8> = (0..len).map(byte).collect();
                assert_eq!(super::fletcher32(&bytes), hdf5_reader::checksum::fletcher32(&bytes));
            }
        }
    }
}
