//! What one run of a tape depends on beside its values, and what it works with.

use batchwell_column::{Buffers, Result};
use batchwell_order::Key;

/// What the random operations of a run depend on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run<'a> {
    /// Decides every draw.
    pub seed: u64,
    /// A number for each row, which takes the place of its place in the batch.
    pub positions: &'a [u64],
    /// Tells this run from others, for values whose rows are not those of `positions`.
    pub step: u64,
    /// Whether dropout drops anything.
    pub is_training: bool,
}

impl Run<'_> {
    /// The key of each of `rows` rows, for one random operation.
    pub fn keys(&self, stream: u64, rows: usize) -> impl Fn(usize) -> Key + Sync + '_ {
        let key = Key::new(self.seed, "tape").with(stream);
        move |row| match self.positions.len() == rows {
            true => key.with(0).with(self.positions[row]),
            false => key.with(1).with(self.step).with(row as u64),
        }
    }
}

/// Fills one part of an output, given the part's offset. It is a trait object, so that Rayon's
/// generic code is compiled once for each element type, and not once for each operation.
type PartWork<'a, T> = &'a (dyn Fn(usize, &mut [T]) -> Result<()> + Sync);

pub(crate) struct Env<'a> {
    pub(crate) run: Run<'a>,
    pub(crate) buffers: &'a Buffers,
    /// Whether this is on a pool's thread, and may share its work.
    pub(crate) is_pooled: bool,
}

impl Env<'_> {
    /// Gives `work` each part of `out` with its start. The parts never depend on the threads, so neither do results.
    pub(crate) fn in_parts<T: Send>(
        &self,
        out: &mut [T],
        part: usize,
        work: PartWork<'_, T>,
    ) -> Result<()> {
        fn split<T: Send>(
            start: usize,
            out: &mut [T],
            part: usize,
            work: PartWork<'_, T>,
        ) -> Result<()> {
            if out.len() <= part {
                return work(start, out);
            }
            let middle = out.len().div_ceil(part) / 2 * part;
            let (low, high) = out.split_at_mut(middle);
            let (low, high) = rayon_core::join(
                || split(start, low, part, work),
                || split(start + middle, high, part, work),
            );
            low.and(high)
        }
        let part = part.max(1);
        match self.is_pooled && !out.is_empty() {
            true => split(0, out, part, work),
            false => {
                out.chunks_mut(part).enumerate().try_for_each(|(nth, out)| work(nth * part, out))
            }
        }
    }

    /// Like [`Env::in_parts`], a row of `width` values at a time, with its number.
    pub(crate) fn in_rows<T: Send>(
        &self,
        out: &mut [T],
        width: usize,
        work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let width = width.max(1);
        self.in_parts(out, PART_VALUES.next_multiple_of(width), &|start, part| {
            part.chunks_mut(width)
                .enumerate()
                .try_for_each(|(nth, row)| work(start / width + nth, row))
        })
    }
}

/// Fewer values are not worth another thread.
pub(crate) const PART_VALUES: usize = 1 << 15;
