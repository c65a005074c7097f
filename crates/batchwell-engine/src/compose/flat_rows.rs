//! Ragged rows that are consecutive pieces of one array.

use batchwell_column::{Field, Kind, Offsets, Ragged, Result};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Flat, Picks, Target, read_only};

/// The offsets that go into a fingerprint.
const SAMPLED_OFFSETS: usize = 64;

/// The rows of a [`Flat`].
pub struct FlatRows {
    field: [Field; 1],
    flat: Flat,
}

impl FlatRows {
    /// The column `name`. The offsets of `flat` never fall, and lie among its items.
    pub fn column(name: &str, flat: Flat) -> ColumnOf {
        let kind = Kind::Ragged(flat.items.fields()[0].kind.clone().into());
        ColumnOf::only(Self { field: [Field::new(name, kind)], flat })
    }
}

impl ColumnReader for FlatRows {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.flat.offsets.len() as u64 - 1
    }

    fn cost(&self, _: usize) -> Cost {
        let items = self.flat.items.cost(0);
        let length = (self.flat.items.rows() as f64 / self.rows().max(1) as f64).max(1.0);
        let row_bytes = 8.0 + length * items.row_bytes;
        let block_rows = (items.block_rows as f64 / length).ceil() as u64;
        Cost { row_bytes, buffered_bytes: row_bytes + 16.0, block_rows, aligned: false, ..items }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        let Flat { items, offsets } = &self.flat;
        items.describe(0, to);
        to.stream(offsets.iter().rev().step_by(offsets.len().div_ceil(SAMPLED_OFFSETS)).copied());
    }

    fn flat(&self, _: usize) -> Option<Flat> {
        Some(self.flat.clone())
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (Flat { items, offsets }, targets) = (self.flat.clone(), targets.to_vec());
            async move {
                let at = |row: u64| offsets[row as usize];
                let wanted =
                    Picks::from_runs(picks.iter().map(|own| at(own.row)..at(own.rows().end)));
                // Long rows are refused before they are read, since the output counts them only after.
                let room =
                    cx.buffers().reserve(|| wanted.rows() * items.cost(0).row_bytes as usize)?;
                let values = read_only(&*items, &wanted, targets[0].wanted.keep, &cx).await?.values;
                drop(room);
                let lengths = picks.each().map(|(row, _)| (at(row + 1) - at(row)) as usize);
                let rows = Ragged::new(Offsets::from_lengths(lengths), values)?;
                Target::put_all(&targets, &picks, rows.into())
            }
        };
        cx.in_tasks(picks, self.cost(0), work).boxed()
    }
}
