//! An array of trajectories by steps, read with a row for each step.

use std::{collections::BTreeMap, ops::Range};

use batchwell_column::{Field, Result, ensure, text};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Array, Axis, Meaning, Part};

const TRAJECTORIES_AT_ONCE: usize = 64;

struct Steps {
    array: Array,
    part: Part,
    field: [Field; 1],
    /// The first trajectory, which stands for the others in costs and fingerprints.
    first: Reader,
}

fn trajectory(array: &Array, part: &Part, nth: u64) -> Result<Reader> {
    let mut view = array.whole();
    view[0] = Axis { start: nth, len: 1, ..view[0] };
    view.swap(0, 1);
    array.cells.clone().reader(&view, vec![part.clone()])
}

impl Array {
    /// The column whose rows count along the first two axes.
    pub(crate) fn steps(&self) -> Result<ColumnOf> {
        let shape = self.shape();
        ensure!(
            shape.len() >= 2 && shape[0] > 0 && matches!(self.element.meaning, Meaning::Number(..)),
            Value,
            suggest = ["rows", "columns"],
            "rows=\"steps\" needs numbers in the shape (trajectories, steps, ...), and {:?} is {} {}; leave it out of columns=",
            self.name,
            self.kind(),
            text::shape(shape)
        );
        let row_shape: Vec<usize> = shape[2..].iter().map(|&len| len as usize).collect();
        let part = Part { fixed_axes: 1, ..self.element.part(&self.name, &row_shape)? };
        let (first, field) = (trajectory(self, &part, 0)?, [part.field.clone()]);
        Ok(ColumnOf::only(Steps { array: self.clone(), part, field, first }))
    }
}

impl ColumnReader for Steps {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.array.shape()[0] * self.first.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let (one, steps) = (self.first.cost(0), self.first.rows());
        // The trajectories that lie in the same chunks.
        let together = self.array.chunks().map_or(1, |chunks| chunks[0]).min(self.array.shape()[0]);
        let is_shared = together > 1 && one.encoded;
        Cost {
            decoded_bytes: one.decoded_bytes * self.array.shape()[0].div_ceil(together) as f64,
            block_rows: if is_shared { together * steps } else { one.block_rows },
            band_bytes: if is_shared { one.decoded_bytes } else { one.band_bytes },
            aligned: is_shared || steps % one.block_rows == 0,
            ..one
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.first.describe(0, to);
    }

    fn crop(&self, _: usize, row: u64, region: &[Range<u64>]) -> Result<Option<(ColumnOf, u64)>> {
        let steps = self.first.rows();
        trajectory(&self.array, &self.part, row / steps)?.crop(0, row % steps, region)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let (steps, mut by_trajectory) = (self.first.rows(), BTreeMap::<u64, Picks>::new());
        for pick in picks.iter() {
            let (mut row, end) = (pick.row, pick.rows().end);
            while row < end {
                let (step, slot) = (row % steps, pick.slot + (row - pick.row) as usize);
                let len = (steps - step).min(end - row);
                by_trajectory.entry(row / steps).or_default().push(step..step + len, slot);
                row += len;
            }
        }
        let read = move |(nth, picks): (u64, Picks)| async move {
            trajectory(&self.array, &self.part, nth)?.read(&picks, targets, cx).await
        };
        stream::iter(by_trajectory)
            .map(read)
            .buffer_unordered(TRAJECTORIES_AT_ONCE)
            .try_collect()
            .boxed()
    }
}
