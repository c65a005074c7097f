//! Some rows of a dataset.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Result, ensure};
use batchwell_engine::Selection;

use crate::Dataset;

impl Dataset {
    /// A view of the given rows, in the given order, repeats allowed.
    pub fn subset(&self, rows: &[u64]) -> Result<Self> {
        rows.iter().try_for_each(|&row| self.check_row(row))?;
        self.choose(Selection::of_rows(rows.iter().copied()))
    }

    /// A view of consecutive rows.
    pub fn slice(&self, rows: Range<u64>) -> Result<Self> {
        self.check_range(&rows)?;
        self.choose(Selection::new([rows]))
    }

    /// A view of the rows whose flag is set.
    pub fn masked(&self, keep: &[bool]) -> Result<Self> {
        let (flags, rows) = (keep.len() as u64, self.len());
        ensure!(
            flags == rows,
            Index,
            "the mask has {flags} flags, but the dataset has {rows} rows"
        );
        self.choose(Selection::of_rows((0..rows).filter(|&row| keep[row as usize])))
    }

    /// The number that each row had before any were left out or reordered.
    pub fn source_rows(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.len()).map(|row| self.selection().as_ref().map_or(row, |rows| rows.row(row)))
    }

    pub(crate) fn check_rows_are_fixed(&self) -> Result<()> {
        ensure!(
            !self.table().origin.is_recut,
            Value,
            "a shuffle cuts a stream of tokens into other rows in each epoch, so a choice of those rows \
             would leak into the rest; split or filter the documents first, and then pack each part"
        );
        Ok(())
    }

    pub(crate) fn choose(&self, positions: Selection) -> Result<Self> {
        self.check_rows_are_fixed()?;
        let rows = match self.selection() {
            Some(outer) => outer.narrowed(&positions),
            None => positions,
        };
        Self::new(self.table().clone(), Some(Arc::new(rows)))
    }
}
