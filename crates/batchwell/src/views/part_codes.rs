//! The virtual columns that say which file or episode a row is in.

use std::sync::Arc;

use batchwell_column::{DType, Dense, Field, Kind, Result, Strings};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target,
};
use batchwell_order::Locator;
use futures_util::FutureExt;

pub(crate) const EPISODE: &str = "@episode";
pub(crate) const STEP: &str = "@step";

/// For each row, the number of the part that holds it, or else its own number within that part.
pub(crate) struct PartCodes {
    field: [Field; 1],
    parts: Locator,
    counts_steps: bool,
}

impl PartCodes {
    /// The column for parts that are each given with their name and number of rows.
    pub(crate) fn column<'a>(name: &str, parts: impl Iterator<Item = (&'a str, u64)>) -> ColumnOf {
        let (names, rows): (Vec<&str>, Vec<u64>) = parts.unzip();
        let field = Field::category(name, Arc::new(Strings::from_text(names).into()));
        ColumnOf::only(Self { field: [field], parts: Locator::new(rows), counts_steps: false })
    }

    /// The column that counts the rows of each of these episodes from 0.
    pub(crate) fn steps(rows: impl Iterator<Item = u64>) -> ColumnOf {
        let field = Field::new(STEP, Kind::scalar(DType::I64));
        ColumnOf::only(Self { field: [field], parts: Locator::new(rows), counts_steps: true })
    }
}

impl ColumnReader for PartCodes {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.parts.total()
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(8.0)
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.stream((0..self.parts.parts()).map(|part| self.parts.range(part).end));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        _: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let code =
            |(part, step): (usize, u64)| if self.counts_steps { step as i64 } else { part as i64 };
        let codes: Vec<i64> = picks.each().map(|(row, _)| code(self.parts.locate(row))).collect();
        let put = |target: &Target| target.output.put(picks, Dense::from_slice(&codes).into());
        std::future::ready(targets.iter().try_for_each(put)).boxed()
    }
}
