//! Readers with the same columns, one after another.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::{Field, Result, Shape, ensure, error};
use batchwell_order::Locator;
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};

use crate::{
    ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, reader::Runs,
};

/// Parts that are read at one time: enough to keep a slow store busy.
const PARTS_AT_ONCE: usize = 128;
/// From this much work on, a part is worth a task of its own.
const TASK_BYTES: f64 = 16.0 * 1024.0;

/// The rows of several readers, end to end.
pub struct EndToEnd {
    fields: Vec<Field>,
    parts: Arc<Parts>,
    rows: Locator,
    costs: Vec<Cost>,
    describes_all_parts: bool,
    /// Stands for the names, versions and options of all parts.
    key: Option<u128>,
}

type OpenPart = Box<dyn Fn(usize) -> Result<Reader> + Send + Sync>;

struct Parts {
    readers: Vec<OnceLock<Reader>>,
    open: OpenPart,
}

impl Parts {
    fn get(&self, part: usize) -> Result<&Reader> {
        // No lock is held while a part opens, so a fork cannot inherit one. Two threads may both open it.
        if let Some(reader) = self.readers[part].get() {
            return Ok(reader);
        }
        let reader = (self.open)(part)?;
        Ok(self.readers[part].get_or_init(|| reader))
    }

    fn describe(&self, part: usize, column: usize, to: &mut Fingerprint) {
        match self.get(part) {
            Ok(reader) => reader.describe(column, to),
            Err(failure) => to.fail(failure),
        }
    }
}

impl EndToEnd {
    /// Joins `parts`, whose columns have the kinds of `fields`.
    pub fn new(fields: Vec<Field>, parts: Vec<Reader>) -> Result<Self> {
        let kinds = |part: &Reader| {
            part.fields().iter().map(|f| &f.kind).eq(fields.iter().map(|f| &f.kind))
        };
        ensure!(parts.iter().all(kinds), Internal, "parts with different columns were joined");
        let total = parts.iter().try_fold(0u64, |sum, part| sum.checked_add(part.rows()));
        ensure!(total.is_some_and(|rows| rows <= 1 << 62), Format, "there are over 2**62 rows");
        let cost = |column| {
            let costs: Vec<_> = parts.iter().map(|part| (part.rows(), part.cost(column))).collect();
            Cost::end_to_end(&costs)
        };
        let costs = (0..fields.len()).map(cost).collect();
        let rows = Locator::new(parts.iter().map(|part| part.rows()));
        let readers = parts.into_iter().map(OnceLock::from).collect();
        let parts =
            Parts { readers, open: Box::new(|_| Err(error!(Internal, "a part has gone"))) }.into();
        Ok(Self { rows, fields, parts, costs, describes_all_parts: true, key: None })
    }

    /// Joins parts that `open` gives when they are first read. `rows` and `costs` are those that
    /// [`EndToEnd::new`] found for the same parts.
    pub fn deferred(
        fields: Vec<Field>,
        (rows, costs): (&[u64], Vec<Cost>),
        open: impl Fn(usize) -> Result<Reader> + Send + Sync + 'static,
    ) -> Self {
        let parts =
            Parts { readers: vec![OnceLock::new(); rows.len()], open: Box::new(open) }.into();
        let rows = Locator::new(rows.iter().copied());
        Self { rows, fields, parts, costs, describes_all_parts: true, key: None }
    }

    /// Lets `key` stand for the parts in [`Fingerprint::inputs_of`], so that none is opened for it.
    pub fn known_as(self, key: u128) -> Self {
        Self { key: Some(key), ..self }
    }

    /// For parts that would hold their rows in a smaller form. Here, rows are held as they are served.
    pub fn of_views(mut self) -> Self {
        for cost in &mut self.costs {
            (cost.buffered_bytes, cost.halo_bytes) = (cost.buffered_bytes.max(cost.row_bytes), 0.0);
        }
        self
    }

    /// Leaves the parts in which a view has no row out of that view's fingerprint, so that they are
    /// never read. Released fingerprints cover all parts, so this is not the default.
    pub fn describing_used_parts(self) -> Self {
        Self { describes_all_parts: false, ..self }
    }
}

impl ColumnReader for EndToEnd {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows.total()
    }

    fn cost(&self, column: usize) -> Cost {
        self.costs[column]
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        match self.key.filter(|_| to.takes_keys) {
            Some(key) => to.numbers(&[key as u64, (key >> 64) as u64, column as u64]),
            None => (0..self.rows.parts()).for_each(|part| self.parts.describe(part, column, to)),
        }
    }

    fn describe_for(&self, column: usize, runs: Runs<'_>, to: &mut Fingerprint) {
        if self.describes_all_parts {
            return self.describe(column, to);
        }
        let used: BTreeSet<usize> =
            runs.flat_map(|rows| self.rows.cut(rows)).map(|(part, _)| part).collect();
        used.into_iter().for_each(|part| self.parts.describe(part, column, to));
    }

    fn parts(&self, column: usize) -> Result<Option<Vec<ColumnOf>>> {
        let of_part = |part| Ok(ColumnOf::new(self.parts.get(part)?.clone(), column));
        (0..self.rows.parts()).map(of_part).collect::<Result<_>>().map(Some)
    }

    fn row_shape(&self, column: usize, row: u64) -> Option<Shape> {
        let (part, row) = self.rows.locate(row);
        self.parts.get(part).ok()?.row_shape(column, row)
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        let (part, row) = self.rows.locate(row);
        self.parts.get(part)?.crop(column, row, region)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let mut by_part: BTreeMap<usize, Picks> = BTreeMap::new();
        for pick in picks.iter() {
            let mut slot = pick.slot;
            for (part, rows) in self.rows.cut(pick.rows()) {
                by_part.entry(part).or_default().push(rows.clone(), slot);
                slot += (rows.end - rows.start) as usize;
            }
        }
        let shared: Arc<[Target]> = targets.into();
        // Rows that are kept cost only their bytes; others cost the blocks around them.
        let least_rows = |target: &Target| match self.costs[target.wanted.column] {
            cost if target.wanted.keep => (1, cost.row_bytes),
            cost => (cost.block_rows as usize, cost.row_bytes),
        };
        let read = move |(part, picks): (usize, Picks)| {
            let work =
                targets.iter().map(least_rows).map(|(n, bytes)| n.max(picks.rows()) as f64 * bytes);
            if work.sum::<f64>() < TASK_BYTES {
                return async move { self.parts.get(part)?.read(&picks, targets, cx).await }
                    .boxed();
            }
            let (parts, targets, task_cx) = (self.parts.clone(), shared.clone(), cx.clone());
            cx.spawn(async move { parts.get(part)?.read(&picks, &targets, &task_cx).await }).boxed()
        };
        stream::iter(by_part).map(read).buffer_unordered(PARTS_AT_ONCE).try_collect().boxed()
    }
}
