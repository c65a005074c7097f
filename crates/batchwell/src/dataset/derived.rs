//! Views such as windows and patches, where each row is made from a range of a base dataset's rows.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Error, Field, Result, ensure};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use futures_util::FutureExt;

use super::Groups;
use crate::{Dataset, dataset::Table, dataset::labels};

/// Makes the error that refuses a shuffled split.
pub(crate) type Leak = fn() -> Error;

/// Maps each row of a view to the base rows that it is made from.
pub(crate) trait Cover: Send + Sync + 'static {
    fn rows(&self) -> u64;

    /// The base row that represents `row`, such as a window's row at offset 0.
    fn anchor(&self, row: u64) -> u64;

    fn span(&self, row: u64) -> Range<u64>;

    /// The error for a shuffled split, if that would put the same base rows in several parts.
    fn leak(&self) -> Option<Leak>;

    fn describe(&self, to: &mut Fingerprint);
}

pub(crate) struct Derived {
    pub(crate) base: Dataset,
    pub(crate) cover: Arc<dyn Cover>,
    /// Each column of the view, with the name of the base's column that it is made from.
    pub(crate) sources: Vec<(ColumnOf, String)>,
}

impl Derived {
    /// Builds the view. Its virtual columns are `hidden`, and those of the base at each anchor.
    pub(crate) fn dataset(self, mut hidden: Vec<ColumnOf>, cuts: Arc<[u64]>) -> Result<Dataset> {
        let is_replaced = |name: &String| hidden.iter().any(|own| own.field.name == *name);
        for column in self
            .base
            .table()
            .hidden
            .iter()
            .filter(|column| !is_replaced(&column.field.name))
            .collect::<Vec<_>>()
        {
            hidden.push(at_anchors(self.base.column_reader(&column.field.name)?, &self.cover));
        }
        let (rows, origin) = (self.cover.rows(), self.base.table().origin.clone());
        let columns = self.sources.iter().map(|(column, _)| column.clone()).collect();
        Dataset::new(
            Table {
                rows,
                columns,
                hidden,
                origin,
                cuts,
                derived: Some(Arc::new(self)),
                row_labels: None,
            },
            None,
        )
    }
}

impl Dataset {
    /// The error for a shuffled split of these rows, if that would put the same data in several
    /// parts.
    pub(crate) fn leak(&self) -> Option<Leak> {
        let Some(derived) = &self.table().derived else { return self.table().origin.leak };
        derived.cover.leak().or_else(|| derived.base.leak())
    }

    /// Groups the rows by a column. A derived view uses the base's column, and none of its rows may
    /// span two values.
    pub(crate) fn groups(&self, name: &str) -> Result<Groups> {
        self.grouped(name, true)
    }

    /// Like [`Dataset::groups`], but a row with several values is grouped by the value at its
    /// anchor.
    pub(crate) fn classes(&self, name: &str) -> Result<Groups> {
        match self
            .table()
            .column(name)
            .is_ok_and(|column| labels::check_single(&column.field, "").is_ok())
        {
            true => Groups::of(&self.column_reader(name)?),
            false => self.grouped(name, false),
        }
    }

    /// A class for each combination of values that these columns have.
    pub(crate) fn combinations(&self, names: &[String]) -> Result<Groups> {
        ensure!(!names.is_empty(), Value, "name at least one column of classes");
        let first = self.classes(&names[0])?;
        names[1..].iter().try_fold(first, |all, name| Ok(all.crossed(&self.classes(name)?)))
    }

    fn grouped(&self, name: &str, by_span: bool) -> Result<Groups> {
        // A column that was joined to the view later does not come from the base.
        let is_own = |derived: &Derived| {
            self.table().columns.iter().any(|own| {
                own.field.name == name
                    && !derived
                        .sources
                        .iter()
                        .any(|(column, _)| Arc::ptr_eq(&own.reader, &column.reader))
            }) && derived.base.table().column(name).is_err()
        };
        let Some(derived) = self.table().derived.as_ref().filter(|derived| !is_own(derived)) else {
            return Groups::of(&self.column_reader(name)?);
        };
        let is_same = |column: &ColumnOf| {
            self.table().column(name).is_ok_and(|own| {
                Arc::ptr_eq(&own.reader, &column.reader) && own.column == column.column
            })
        };
        let name = derived
            .sources
            .iter()
            .find(|(column, _)| is_same(column))
            .map_or(name, |(_, source)| source);
        let base = derived.base.grouped(name, by_span)?;
        let (mut groups, mut numbers, mut run) =
            (Groups::default(), vec![None; base.sizes.len()], 0);
        for position in 0..self.len() {
            let row = self.selection().as_ref().map_or(position, |rows| rows.row(position));
            let span = if by_span {
                derived.cover.span(row)
            } else {
                derived.cover.anchor(row)..derived.cover.anchor(row) + 1
            };
            if !base.runs[run].0.contains(&span.start) {
                batchwell_store::check_interrupt()?;
                run = base.runs.partition_point(|(rows, _)| rows.end <= span.start);
            }
            let (rows, group) = &base.runs[run];
            ensure!(
                span.end <= rows.end,
                Value,
                suggest = ["within"],
                "window {position} spans two values of {name:?}; pass within={name:?} to windows()"
            );
            let next = groups.sizes.len();
            groups.push(*numbers[*group].get_or_insert(next), 1);
        }
        Ok(groups)
    }
}

/// Reads the one column of `source` at each row's anchor.
pub(crate) fn at_anchors(source: Reader, cover: &Arc<dyn Cover>) -> ColumnOf {
    ColumnOf::only(AtAnchors { source, cover: cover.clone() })
}

struct AtAnchors {
    source: Reader,
    cover: Arc<dyn Cover>,
}

impl ColumnReader for AtAnchors {
    fn fields(&self) -> &[Field] {
        self.source.fields()
    }

    fn rows(&self) -> u64 {
        self.cover.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let source = self.source.cost(0);
        if source.block_rows == 1 {
            return source;
        }
        let block_rows =
            source.block_rows as f64 * self.rows() as f64 / self.source.rows().max(1) as f64;
        Cost { block_rows: (block_rows as u64).max(1), aligned: false, ..source }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
        self.cover.describe(to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let mut anchors = Picks::default();
        for (row, slot) in picks.each() {
            let anchor = self.cover.anchor(row);
            anchors.push(anchor..anchor + 1, slot);
        }
        async move { self.source.read(&anchors, targets, cx).await }.boxed()
    }
}
