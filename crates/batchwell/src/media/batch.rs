//! Decodes the pictures and the sound of a batch, on all threads.

use std::{collections::HashMap, ops::Range, sync::Arc};

use async_lock::{Mutex, Semaphore};
use batchwell_column::{
    Column, Dense, Error, ErrorKind, Field, Result,
    media::{Cell, Media},
};
use batchwell_engine::{Batch, Context};
use batchwell_pictures::Step;
use batchwell_store::{DiskCache, Task};
use batchwell_tape::Run;

use super::{
    column::{Decoding, cells_of, samples_of, served},
    pictures::{Augmentation, Layout},
};

/// Working memory is counted in these units. A file that needs less than one is not counted.
const PERMIT_BYTES: usize = 4 << 20;
/// A batch is cut into more tasks than there are threads, since its files differ in cost.
const TASKS_FOR_EACH_THREAD: usize = 4;
/// Fewer encoded bytes than this are not worth another task.
const TASK_BYTES: usize = 16 << 10;

/// A row that cannot be decoded, and that the user asked to skip.
pub(crate) struct Failure {
    pub(crate) row: usize,
    pub(crate) error: Error,
}

/// Bounds the working memory of the files that are decoded at one time. One file always fits.
struct WorkingMemory {
    permits: Semaphore,
    total: usize,
    /// Held while permits are collected, so that two files never starve each other with half each.
    turn: Mutex<()>,
}

pub(crate) struct BatchDecoder {
    /// The steps of a plan that run as a column is decoded, by the column's name.
    pub(crate) steps: HashMap<String, Vec<(Step, u64)>>,
    pub(crate) disk_cache: Option<Arc<DiskCache>>,
    /// Whether columns that were opened with `on_error="skip"` give failures in place of an error.
    pub(crate) may_skip: bool,
    memory: Arc<WorkingMemory>,
}

async fn decode_cells(
    decoding: Arc<Decoding>,
    cells: Range<usize>,
    memory: Arc<WorkingMemory>,
    cx: Context,
) -> Result<Vec<Failure>> {
    let mut failures = Vec::new();
    for nth in cells {
        let (needed, mut permits) =
            ((decoding.working_bytes(nth) / PERMIT_BYTES).min(memory.total), Vec::new());
        if needed > 0 {
            let _turn = memory.turn.lock().await;
            while permits.len() < needed {
                permits.push(memory.permits.acquire().await);
            }
        }
        let outcome = cx.decoding(|| decoding.decode(nth));
        failures.extend(outcome.err().map(|error| Failure { row: decoding.rows[nth], error }));
    }
    Ok(failures)
}

impl BatchDecoder {
    pub(crate) fn new(working_bytes: u64) -> Self {
        let total = (working_bytes as usize / PERMIT_BYTES).clamp(1, 1 << 20);
        let memory =
            WorkingMemory { permits: Semaphore::new(total), total, turn: Mutex::new(()) }.into();
        Self { steps: HashMap::new(), disk_cache: None, may_skip: false, memory }
    }

    fn augmentation<'a>(&'a self, field: &Field, run: Run<'a>) -> Augmentation<'a> {
        let steps = self.steps.get(&field.name).map_or(&[][..], Vec::as_slice);
        Augmentation { steps, run, disk_cache: self.disk_cache.as_ref() }
    }

    /// About the bytes that decoding adds to a batch. An error is left for [`BatchDecoder::decode`].
    pub(crate) fn growth(&self, batch: &Batch, run: Run<'_>) -> usize {
        let of_column = |(field, column): (&Field, &Column)| {
            let (encoded, how) = (field.encoded.as_deref()?, self.augmentation(field, run));
            let (cells, rows) = cells_of(&column.values).ok()?;
            let layout = |image, cells, rows| {
                Layout::new(image, samples_of(encoded), (cells, rows), &how).ok()
            };
            match encoded.media {
                Media::Image(image)
                    if image.size.is_some()
                        || how.steps.iter().any(|(step, _)| step.size_after(None).is_some()) =>
                {
                    let one = batchwell_column::Strings::from_bytes([[]]);
                    Some(layout(image, &one, &[0])?.bytes().saturating_mul(rows.len()))
                }
                Media::Image(image) => Some(layout(image, cells, &rows)?.bytes()),
                Media::Audio(_) => {
                    let files = cells.iter().filter_map(|cell| Cell::parse(cell)?.contents().ok());
                    Some(files.map(batchwell_sound::decoded_bytes).sum())
                }
            }
        };
        batch.fields.iter().zip(&batch.columns).filter_map(of_column).fold(0, usize::saturating_add)
    }

    async fn decode_column(
        &self,
        decoding: &Arc<Decoding>,
        bytes: usize,
        cx: &Context,
    ) -> Result<Vec<Failure>> {
        let count = decoding.rows.len();
        let tasks = (bytes / TASK_BYTES).clamp(1, TASKS_FOR_EACH_THREAD * cx.resources().threads);
        let step = count.div_ceil(tasks).max(1);
        let part = |first: usize| {
            decode_cells(
                decoding.clone(),
                first..count.min(first + step),
                self.memory.clone(),
                cx.clone(),
            )
        };
        if step >= count {
            return part(0).await;
        }
        let tasks = (0..count).step_by(step).map(|first| cx.spawn(part(first))).collect();
        Ok(Task::in_order(tasks).await?.into_iter().flatten().collect())
    }

    /// Decodes every encoded column. If there are failures, the batch is left as it was.
    pub(crate) async fn decode(
        &self,
        batch: &mut Batch,
        run: Run<'_>,
        cx: &Context,
    ) -> Result<Vec<Failure>> {
        let (fields, mut decoded, mut failures) = (batch.fields.clone(), Vec::new(), Vec::new());
        let mut crops = HashMap::new();
        for (nth, field) in fields.iter().enumerate() {
            let Some(encoded) = &field.encoded else { continue };
            let source =
                Arc::new(std::mem::replace(&mut batch.columns[nth], Dense::from_flags(&[]).into()));
            let decoding =
                Decoding::new(field, source.clone(), &self.augmentation(field, run), cx.buffers());
            let decoding =
                Arc::new(decoding.map_err(|failure| failure.at(format!("{:?}", field.name)))?);
            decoding.check_crops(&mut crops)?;
            for failure in self.decode_column(&decoding, source.values.bytes(), cx).await? {
                if !(self.may_skip
                    && encoded.skips_errors
                    && failure.error.kind() == ErrorKind::Format)
                {
                    return Err(failure.error);
                }
                failures.push(failure);
            }
            decoded.push((nth, source, decoding));
        }
        for (nth, source, decoding) in decoded {
            batch.columns[nth] = match failures.is_empty() {
                true => decoding.finish(cx.buffers())?,
                false => {
                    drop(decoding);
                    Arc::unwrap_or_clone(source)
                }
            };
        }
        if failures.is_empty() && fields.iter().any(|field| field.encoded.is_some()) {
            batch.fields = fields.iter().map(served).collect();
        }
        Ok(failures)
    }
}
