//! The virtual columns that say which file or episode a row is in.

use std::sync::Arc;

use batchwell_column::{Dense, Field, Result, Strings};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target,
};
use batchwell_order::Locator;
use futures_util::FutureExt;

/// For each row, the number of the part that holds it.
pub(crate) struct PartCodes {
    field: [Field; 1],
    parts: Locator,
}

impl PartCodes {
    /// The column for parts that are each given with their name and number of rows.
    pub(crate) fn column<'a>(name: &str, parts: impl Iterator<Item = (&'a str, u64)>) -> ColumnOf {
        let (names, rows): (Vec<&str>, Vec<u64>) = parts.unzip();
        let field = Field::category(name, Arc::new(Strings::from_text(names).into()));
        ColumnOf::only(Self { field: [field], parts: Locator::new(rows) })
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
        let codes: Vec<i64> =
            picks.each().map(|(row, _)| self.parts.locate(row).0 as i64).collect();
        let put = |target: &Target| target.output.put(picks, Dense::from_slice(&codes).into());
        std::future::ready(targets.iter().try_for_each(put)).boxed()
    }
}
