//! Copying an N-dimensional box of values from one layout to another.

use std::cell::RefCell;

use batchwell_column::{Conversion, Result};
use smallvec::SmallVec;

use crate::filters::Scratch;

/// One axis of a box: its length, its stride in source bytes, and its stride in target values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dim {
    pub(crate) len: usize,
    pub(crate) from: usize,
    pub(crate) to: usize,
}

/// The axes of a box, outermost first.
pub(crate) type Dims = SmallVec<[Dim; 6]>;

impl Dim {
    /// Axes with these lengths and source strides, for a target with no gaps.
    pub(crate) fn packing(axes: impl Iterator<Item = (usize, usize)>) -> Dims {
        let mut dims: Dims = axes.map(|(len, from)| Self { len, from, to: 0 }).collect();
        dims.iter_mut().rev().fold(1, |stride, dim| {
            dim.to = stride;
            stride * dim.len
        });
        dims
    }
}

/// The number of values in a box.
pub(crate) fn values(dims: &[Dim]) -> usize {
    dims.iter().map(|dim| dim.len).product()
}

/// Whether values of size `unit` follow one another without gaps, going by `stride`.
pub(crate) fn is_packed(dims: &[Dim], unit: usize, stride: fn(&Dim) -> usize) -> bool {
    let mut longer = dims.iter().rev().filter(|dim| dim.len > 1);
    longer.try_fold(unit, |run, dim| (stride(dim) == run).then_some(run * dim.len)).is_some()
}

/// Moves values of one stored type to an output.
pub(crate) struct Mover<'a> {
    pub(crate) from_bytes: usize,
    pub(crate) to_bytes: usize,
    pub(crate) conversion: &'a Conversion,
}

thread_local! {
    static STAGES: RefCell<[Scratch; 2]> = RefCell::default();
}

impl Mover<'_> {
    /// Copies a box that is not empty, and starts at the start of both slices.
    pub(crate) fn copy(&self, dims: &[Dim], from: &[u8], to: &mut [u8]) -> Result<()> {
        let in_bytes =
            |dims: &[Dim], size| dims.iter().map(|d| Dim { to: d.to * size, ..*d }).collect();
        if self.conversion.is_identity() {
            copy_bytes(in_bytes(dims, self.to_bytes), self.to_bytes, from, to);
            return Ok(());
        }
        // A conversion works on values without gaps, so pack before it and spread out after.
        let (count, packed) =
            (values(dims), Dim::packing(dims.iter().map(|dim| (dim.len, dim.from))));
        STAGES.with_borrow_mut(|[before, after]| {
            let stored = if is_packed(dims, self.from_bytes, |dim| dim.from) {
                &from[..count * self.from_bytes]
            } else {
                let stored = before.get(count * self.from_bytes)?;
                copy_bytes(in_bytes(&packed, self.from_bytes), self.from_bytes, from, stored);
                stored
            };
            if is_packed(dims, 1, |dim| dim.to) {
                self.conversion.apply(stored, &mut to[..count * self.to_bytes])?;
            } else {
                let converted = after.get(count * self.to_bytes)?;
                self.conversion.apply(stored, converted)?;
                let spread = dims.iter().zip(&packed).map(|(dim, packed)| Dim {
                    len: dim.len,
                    from: packed.to * self.to_bytes,
                    to: dim.to * self.to_bytes,
                });
                copy_bytes(spread.collect(), self.to_bytes, converted, to);
            }
            [before, after].into_iter().for_each(Scratch::trim);
            Ok(())
        })
    }
}

/// Copies many boxes of values of `size`, which differ only in their number of rows. Each is given
/// with that number, and its first byte in `from` and in `to`.
pub(crate) fn copy_each(
    dims: &[Dim],
    size: usize,
    boxes: impl Iterator<Item = (usize, usize, usize)>,
    from: &[u8],
    to: &mut [u8],
) {
    let mut in_bytes = dims.iter().map(|dim| Dim { to: dim.to * size, ..*dim });
    let Some(rows) = in_bytes.next() else { return };
    let (mut dims, run) = join_runs(in_bytes.collect(), size);
    let is_packed = dims.is_empty() && (rows.from, rows.to) == (run, run);
    dims.insert(0, rows);
    for (len, source, target) in boxes {
        dims[0].len = len;
        match is_packed {
            true => to[target..][..len * run].copy_from_slice(&from[source..][..len * run]),
            false => copy_runs(&dims, run, &from[source..], &mut to[target..]),
        }
    }
}

/// Folds the inner axes that have no gaps into the run. Both strides are in bytes.
fn join_runs(mut dims: Dims, mut run: usize) -> (Dims, usize) {
    dims.retain(|dim| dim.len > 1);
    while let Some(&inner) = dims.last().filter(|dim| dim.from == run && dim.to == run) {
        run *= inner.len;
        dims.pop();
    }
    (dims, run)
}

fn copy_bytes(dims: Dims, run: usize, from: &[u8], to: &mut [u8]) {
    let (dims, run) = join_runs(dims, run);
    copy_runs(&dims, run, from, to);
}

fn copy_runs(dims: &[Dim], run: usize, from: &[u8], to: &mut [u8]) {
    /// With a constant `run` the copy is a register move.
    #[inline(always)]
    fn line(dim: &Dim, run: usize, from: &[u8], to: &mut [u8]) {
        for at in 0..dim.len {
            to[at * dim.to..][..run].copy_from_slice(&from[at * dim.from..][..run]);
        }
    }
    if let [outer @ .., far] = dims
        && let Some(near) = outer.iter().position(|dim| dim.from == run && dim.len > 1)
        && far.len > TRANSPOSED_SIDE
    {
        return transpose(dims, near, run, from, to);
    }
    match (dims, run) {
        ([], _) => to[..run].copy_from_slice(&from[..run]),
        ([dim], 1) => line(dim, 1, from, to),
        ([dim], 2) => line(dim, 2, from, to),
        ([dim], 4) => line(dim, 4, from, to),
        ([dim], 8) => line(dim, 8, from, to),
        ([dim], 16) => line(dim, 16, from, to),
        ([dim], 32) => line(dim, 32, from, to),
        ([dim], _) => line(dim, run, from, to),
        ([outer, inner @ ..], _) => {
            for at in 0..outer.len {
                copy_runs(inner, run, &from[at * outer.from..], &mut to[at * outer.to..]);
            }
        }
    }
}

/// So many lines of the source stay in the CPU's cache, however far apart they are.
const TRANSPOSED_SIDE: usize = 8;

/// Copies a box whose values are neighbours in the source along the axis `near`, which is not its
/// last. It goes along that axis with a few places of the last one at a time.
fn transpose(dims: &[Dim], near: usize, run: usize, from: &[u8], to: &mut [u8]) {
    let mut strip = Dims::from(dims);
    let (along, Some(far)) = (strip.remove(near), strip.pop()) else { return };
    if !strip.is_empty() {
        let outer = strip.remove(0);
        strip.extend([along, far]);
        return (0..outer.len).for_each(|at| {
            copy_runs(&strip, run, &from[at * outer.from..], &mut to[at * outer.to..])
        });
    }
    for at in (0..far.len).step_by(TRANSPOSED_SIDE) {
        let part = Dim { len: TRANSPOSED_SIDE.min(far.len - at), ..far };
        let (from, to) = (&from[at * far.from..], &mut to[at * far.to..]);
        match run {
            1 => strips(along, part, 1, from, to),
            2 => strips(along, part, 2, from, to),
            4 => strips(along, part, 4, from, to),
            _ => strips(along, part, run, from, to),
        }
    }
}

#[inline(always)]
fn strips(along: Dim, part: Dim, run: usize, from: &[u8], to: &mut [u8]) {
    for at in 0..along.len {
        let (from, to) = (&from[at * run..], &mut to[at * along.to..]);
        for nth in 0..part.len {
            to[nth * part.to..][..run].copy_from_slice(&from[nth * part.from..][..run]);
        }
    }
}
