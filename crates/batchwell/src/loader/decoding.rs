//! Decodes a loader's pictures and sound, and serves fillers for the rows that cannot be decoded.

use std::sync::{Mutex, PoisonError};

use batchwell_column::{Error, Result};
use batchwell_engine::{Batch, Context, Picks, Wanted, read_columns};
use batchwell_tape::Run;

use super::{Applied, Step};
use crate::{
    Dataset,
    media::{BatchDecoder, Failure},
};

/// If a whole batch is broken, a filler is looked for among this many first rows of the dataset.
const MOST_SEARCHED_ROWS: u64 = 1000;
/// About how many times larger than its file a decoded picture is, with the file itself.
const CACHED_GROWTH: f64 = 12.0;

pub(super) struct MediaStage {
    decoder: BatchDecoder,
    dataset: Dataset,
    /// The number of rows that were skipped and not yet reported, and why one of them was.
    skipped: Mutex<(usize, Option<Error>)>,
}

impl MediaStage {
    /// `may_skip` is false where the columns of a batch differ in length, as a graph's do.
    pub(super) fn new(
        dataset: &Dataset,
        plan: Option<&Applied>,
        working_bytes: u64,
        may_skip: bool,
    ) -> Self {
        let mut decoder = BatchDecoder::new(working_bytes);
        let cache = dataset.table().origin.stores.iter().find_map(|store| store.disk_cache());
        // Decoded pictures must not crowd out fetched files, which cost more to get again.
        let fetched = if dataset.is_remote() {
            dataset.costs().iter().map(|cost| cost.row_bytes).sum()
        } else {
            0.0
        };
        let needed = fetched * dataset.len() as f64 * CACHED_GROWTH;
        decoder.disk_cache = cache.filter(|cache| needed <= cache.room_bytes() as f64).cloned();
        (decoder.steps, decoder.may_skip) =
            (plan.map(|plan| plan.decodings.clone()).unwrap_or_default(), may_skip);
        Self { decoder, dataset: dataset.clone(), skipped: Mutex::default() }
    }

    pub(super) fn growth(&self, batch: &Batch, step: Step) -> usize {
        self.decoder.growth(batch, step.run(batch.positions()))
    }

    pub(super) async fn decode(&self, mut batch: Batch, step: Step, cx: &Context) -> Result<Batch> {
        let positions = batch.positions().to_vec();
        let failures = self.decoder.decode(&mut batch, step.run(&positions), cx).await?;
        let Some(Failure { error: first, .. }) = failures.first() else { return Ok(batch) };
        let mut places: Vec<usize> = failures.iter().map(|failure| failure.row).collect();
        places.sort_unstable();
        places.dedup();
        // A crop may not reach the damage in a file, so each filler is tried whole.
        let own = (0..batch.rows.len()).filter(|row| !places.contains(row)).map(Ok);
        let mut candidates = own.chain((0..self.dataset.len().min(MOST_SEARCHED_ROWS)).map(Err));
        let filler = loop {
            let candidate = match candidates.next() {
                Some(Ok(place)) => row_of(&batch, place, cx)?,
                Some(Err(row)) => self.read(row, cx).await?,
                None => {
                    return Err(first.clone().at("no row could be decoded to serve as a filler"));
                }
            };
            let mut whole = BatchDecoder::new(u64::MAX);
            whole.may_skip = true;
            if whole.decode(&mut candidate.clone(), Run::default(), cx).await?.is_empty() {
                break candidate;
            }
        };
        batch.skip(&places, &filler, cx.buffers())?;
        if !batch.skipped().is_empty() {
            let (count, example) =
                &mut *self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
            *count += batch.skipped().len();
            example.get_or_insert_with(|| first.clone());
        }
        let again = self.decoder.decode(&mut batch, step.run(&positions), cx).await?;
        again.into_iter().next().map_or(Ok(batch), |failure| Err(failure.error))
    }

    async fn read(&self, row: u64, cx: &Context) -> Result<Batch> {
        let reader = self.dataset.reader();
        let wanted: Vec<_> =
            (0..reader.fields().len()).map(|column| Wanted { column, keep: false }).collect();
        let columns = read_columns(&**reader, &Picks::from_rows(&[row]), &wanted, cx).await?;
        Batch::new(reader.fields().into(), columns, vec![row])
    }

    /// Counts the rows that were skipped since the last call.
    pub(super) fn warning(&self) -> Option<String> {
        let (count, example) =
            std::mem::take(&mut *self.skipped.lock().unwrap_or_else(PoisonError::into_inner));
        Some(format!(
            "{count} row(s) could not be decoded, and fillers took their places; `batchwell verify` lists them. One is {}",
            example?
        ))
    }
}

fn row_of(batch: &Batch, place: usize, cx: &Context) -> Result<Batch> {
    let columns = batch.columns.iter().map(|column| column.take(&[place as u64], cx.buffers()));
    Batch::new(batch.fields.clone(), columns.collect::<Result<_>>()?, vec![batch.rows[place]])
}
