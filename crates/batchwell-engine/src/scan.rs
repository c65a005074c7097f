//! Reading a whole column outside a loader, for indexes and views.

use batchwell_column::{Column, Result};
use batchwell_store::{block_on, default_threads};

use crate::{Context, Picks, Reader, Resources, Runtime, check_fit, read_only};

/// What a scan holds at a time, for each thread.
const STEP_BYTES: f64 = 1024.0 * 1024.0;
/// A block is not cut up unless it is this many steps.
const MOST_STEPS: u64 = 256;

/// Reads ranges of rows of the first column of readers, and keeps nothing.
pub struct Scanner(Runtime);

async fn read(reader: Reader, rows: std::ops::Range<u64>, cx: Context) -> Result<Column> {
    check_fit(&*reader, rows.end - rows.start)?;
    let mut column = read_only(&*reader, &Picks::from_runs([rows]), false, &cx).await?;
    column.mask_marked(&reader.fields()[0]).map(|()| column)
}

impl Default for Scanner {
    fn default() -> Self {
        Self::new(Resources::transient(default_threads()))
    }
}

impl Scanner {
    /// A scanner with its own resources.
    pub fn new(resources: Resources) -> Self {
        Self(Runtime::new(resources))
    }

    /// What readers are given.
    pub fn context(&self) -> &Context {
        self.0.context()
    }

    /// Some rows, with their mask.
    pub fn read(&self, reader: &Reader, rows: std::ops::Range<u64>) -> Result<Column> {
        block_on(read(reader.clone(), rows, self.context().clone()))
    }

    /// Every row at once.
    pub fn all(reader: &Reader) -> Result<Column> {
        Self::default().read(reader, 0..reader.rows())
    }

    /// Ranges of a handy size that cover the rows, and end where blocks do if they can.
    pub fn row_ranges(reader: &Reader) -> impl Iterator<Item = std::ops::Range<u64>> + use<> {
        let (cost, rows) = (reader.cost(0).unpacked(), reader.rows());
        let fitting = (STEP_BYTES / cost.buffered_bytes.max(8.0)) as u64;
        let step = match fitting.checked_sub(fitting % cost.block_rows).filter(|&whole| whole > 0) {
            Some(whole) => whole,
            None => cost.block_rows.min(MOST_STEPS * fitting).max(1),
        };
        (0..rows).step_by(step as usize).map(move |first| first..rows.min(first + step))
    }

    /// Hands every row to `visit` in order, a range at a time, with the number of its first row.
    pub fn each(reader: &Reader, mut visit: impl FnMut(u64, Column) -> Result<()>) -> Result<()> {
        let scanner = Self::default();
        let (cx, cost) = (scanner.context(), reader.cost(0).unpacked());
        let (mut ranges, mut ahead) =
            (Self::row_ranges(reader).peekable(), std::collections::VecDeque::new());
        if let Some(only) = ranges.next_if(|rows| rows.end == reader.rows()) {
            return visit(0, scanner.read(reader, only)?);
        }
        let at_once = cx
            .blocks_at_once(cost.block_rows as f64 * cost.buffered_bytes)
            .min(default_threads() + 1);
        loop {
            let start = |rows: std::ops::Range<u64>| {
                (rows.start, cx.spawn(read(reader.clone(), rows, cx.clone())))
            };
            ahead.extend(ranges.by_ref().take(at_once - ahead.len()).map(start));
            let Some((first, task)) = ahead.pop_front() else { return Ok(()) };
            visit(first, block_on(task)?)?;
        }
    }
}
