//! HDF5's byte shuffle: all first bytes of the values, then all second bytes, and so on.

use batchwell_column::Result;

/// `to` is as long as `from`. Bytes after the last whole value are stored as they are.
pub(super) fn undo(from: &[u8], to: &mut [u8], size: usize) -> Result<usize> {
    let whole = if size > 1 { from.len() - from.len() % size } else { 0 };
    if whole > 0 {
        interleave(&from[..whole], &mut to[..whole], size);
    }
    to[whole..].copy_from_slice(&from[whole..]);
    Ok(from.len())
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn interleave(from: &[u8], to: &mut [u8], size: usize) {
    match size {
        2 => join_planes::<2>(from, to),
        4 => join_planes::<4>(from, to),
        8 => join_planes::<8>(from, to),
        _ => interleave_plainly(from, to, size),
    }
}

/// Builds each value with shifts, a loop that the compiler turns into vector instructions.
#[inline(always)]
fn join_planes<const N: usize>(from: &[u8], to: &mut [u8]) {
    let count = from.len() / N;
    let planes: [&[u8]; N] = std::array::from_fn(|plane| &from[plane * count..][..count]);
    let values = &mut to.as_chunks_mut::<N>().0[..count];
    for at in 0..count {
        let half = |first: usize| {
            (first..N.min(first + 4))
                .fold(0, |bits, p| bits | u32::from(planes[p][at]) << (8 * (p % 4)))
        };
        match N {
            8 => {
                values[at][..4].copy_from_slice(&half(0).to_le_bytes());
                values[at][4..].copy_from_slice(&half(4).to_le_bytes());
            }
            _ => values[at].copy_from_slice(&half(0).to_le_bytes()[..N]),
        }
    }
}

fn interleave_plainly(from: &[u8], to: &mut [u8], size: usize) {
    for (byte, plane) in from.chunks_exact(from.len() / size).enumerate() {
        to[byte..].iter_mut().step_by(size).zip(plane).for_each(|(to, from)| *to = *from);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_path_agrees_with_the_plain_one() {
        for (size, count) in [2, 4, 8].into_iter().flat_map(|size| (1..150).map(move |n| (size, n)))
        {
            let from: Vec<u8> = (0..size * count).map(|at| (at * 31 % 253) as u8).collect();
            let (mut quick, mut plain) = (vec![0; from.len()], vec![0; from.len()]);
            undo(&from, &mut quick, size).unwrap();
            interleave_plainly(&from, &mut plain, size);
            assert_eq!(quick, plain);
        }
    }
}
