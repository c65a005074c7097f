//! Token ids that are read from a copy in the cache, in place of being made from the text again.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Field, Result};
use batchwell_engine::{
    Beside, BoxFuture, ColumnOf, ColumnReader, Context, Cost, EndToEnd, Fingerprint, Flat,
    FlatRows, Picks, Reader, Target,
};

use super::tokenized::Tokenized;
use crate::{
    Dataset,
    dataset::tally::{Job, Tally, tally},
};

/// Reads the copy, and has the fingerprint of what it was made from.
struct Kept {
    copy: EndToEnd,
    original: Tokenized,
}

/// Copies the ids of each file that has a row of `dataset`. It warns if a copy could not be saved.
pub(super) fn keep(dataset: &Dataset, original: Tokenized) -> Result<(Reader, Option<String>)> {
    let parts = original.of_parts()?;
    let strict: Vec<ColumnOf> = parts.iter().cloned().map(ColumnOf::only).collect();
    let (mut jobs, mut copied) = (Vec::new(), Vec::new());
    for (nth, used) in
        dataset.rows_by_part(&strict).into_iter().enumerate().filter(|(_, used)| !used.is_empty())
    {
        let columns = ColumnOf::all(&(Arc::new(parts[nth].lenient()) as Reader));
        jobs.push(Job { columns, strict: Some(strict[nth].clone()), used, keeps_items: true });
        copied.push(nth);
    }
    let (tallies, warning) = tally(jobs, &dataset.table().origin)?;
    let mut readers: Vec<Reader> = strict.into_iter().map(|part| part.reader).collect();
    for (nth, Tally { offsets, items, .. }) in copied.into_iter().zip(tallies) {
        let column = |(items, field): (Reader, &Field)| {
            FlatRows::column(&field.name, Flat { items, offsets: offsets.clone() })
        };
        let columns = items.into_iter().zip(original.fields()).map(column).collect();
        readers[nth] = Beside::new(readers[nth].rows(), columns)?;
    }
    let copy = EndToEnd::new(original.fields().into(), readers)?;
    Ok((Arc::new(Kept { copy, original }), warning))
}

impl ColumnReader for Kept {
    fn fields(&self) -> &[Field] {
        self.original.fields()
    }

    fn rows(&self) -> u64 {
        self.copy.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        self.copy.cost(column)
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.original.describe(column, to);
    }

    fn describe_for(
        &self,
        column: usize,
        runs: &mut dyn Iterator<Item = Range<u64>>,
        to: &mut Fingerprint,
    ) {
        self.original.describe_for(column, runs, to);
    }

    fn parts(&self, column: usize) -> Result<Option<Vec<ColumnOf>>> {
        self.copy.parts(column)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        self.copy.read(picks, targets, cx)
    }
}
