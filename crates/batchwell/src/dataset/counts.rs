//! The number of items in each row of a ragged column, found without reading the rows again.

use std::ops::Range;

use batchwell_column::Result;
use batchwell_engine::ColumnOf;
use batchwell_order::Locator;

use super::{
    Dataset,
    tally::{Job, Tally, tally},
};

/// The rows of a dataset, with their items laid end to end.
pub(crate) struct Counts {
    /// For each part of the column that has a row of the dataset, its tally, and the items that each
    /// row has beyond those.
    parts: Vec<Option<(Tally, u64)>>,
    /// The part and the first row of each run of the dataset's rows.
    runs: Vec<(usize, u64)>,
    rows: Locator,
    items: Locator,
    pub(crate) warning: Option<String>,
}

impl Dataset {
    /// The dataset's rows as runs within `parts`, each with the number of its part.
    fn runs_in(&self, parts: &[ColumnOf]) -> Vec<(usize, Range<u64>)> {
        let parts = Locator::new(parts.iter().map(ColumnOf::rows));
        match self.selection() {
            Some(rows) => rows.runs().flat_map(|run| parts.cut(run)).collect(),
            None => parts.cut(0..self.len()).collect(),
        }
    }

    /// The dataset's rows in each of `parts`.
    pub(crate) fn rows_by_part(&self, parts: &[ColumnOf]) -> Vec<Vec<Range<u64>>> {
        let mut used = vec![Vec::new(); parts.len()];
        self.runs_in(parts).into_iter().for_each(|(part, rows)| used[part].push(rows));
        used
    }

    /// The rows of the table that are errors in a column, in order, given its [`ColumnOf::parts`].
    pub(crate) fn failing_rows(&self, parts: &[ColumnOf]) -> Result<Vec<u64>> {
        let (mut jobs, mut first_rows, mut first) = (Vec::new(), Vec::new(), 0);
        for (part, used) in parts.iter().zip(self.rows_by_part(parts)) {
            if let Some((column, _)) =
                part.reader.counted_as(part.column).filter(|_| !used.is_empty())
            {
                let strict = Some(part.clone());
                jobs.push(Job {
                    columns: vec![column],
                    strict,
                    used: Vec::new(),
                    keeps_items: false,
                });
                first_rows.push(first);
            }
            first += part.rows();
        }
        let tallies = tally(jobs, &self.table().origin)?.0.into_iter().zip(first_rows);
        Ok(tallies
            .flat_map(|(tally, first)| tally.failed_rows.into_iter().map(move |row| first + row))
            .collect())
    }

    /// The counts of the column `name`, if they are known or worth saving.
    pub(crate) fn counts_if_cheaper(&self, name: &str) -> Result<Option<Counts>> {
        let column = self.column(name)?;
        if !matches!(column.field.kind, crate::Kind::Ragged(_)) {
            return Ok(None);
        }
        let has_counts = |ColumnOf { reader, column, .. }: &ColumnOf| {
            reader.flat(*column).is_some() || reader.counted_as(*column).is_some()
        };
        let parts = column.parts()?;
        parts.iter().any(has_counts).then(|| Counts::new(self, &parts)).transpose()
    }
}

impl Counts {
    /// Counts a ragged column of `dataset`, given its [`ColumnOf::parts`].
    pub(crate) fn new(dataset: &Dataset, columns: &[ColumnOf]) -> Result<Self> {
        let (mut parts, mut jobs, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for (part, used) in columns.iter().zip(dataset.rows_by_part(columns)) {
            let flat = part.reader.flat(part.column);
            if flat.is_none() && !used.is_empty() {
                let counted_as = part.reader.counted_as(part.column);
                let strict = counted_as.as_ref().map(|_| part.clone());
                let (column, extra) = counted_as.unwrap_or_else(|| (part.clone(), 0));
                jobs.push(Job { columns: vec![column], strict, used, keeps_items: false });
                waiting.push((parts.len(), extra));
            }
            parts.push(flat.map(|flat| {
                (
                    Tally {
                        offsets: flat.offsets,
                        squares: 0.0,
                        failed_rows: Vec::new(),
                        items: Vec::new(),
                    },
                    0,
                )
            }));
        }
        let (tallies, warning) = tally(jobs, &dataset.table().origin)?;
        for ((part, extra), tally) in waiting.into_iter().zip(tallies) {
            parts[part] = Some((tally, extra));
        }
        let runs = dataset.runs_in(columns);
        let mut counts = Self {
            parts,
            runs: runs.iter().map(|(part, rows)| (*part, rows.start)).collect(),
            rows: Locator::new(runs.iter().map(|(_, rows)| rows.end - rows.start)),
            items: Locator::new([]),
            warning,
        };
        let items = |(part, rows): &(usize, Range<u64>)| {
            counts.offset(*part, rows.end) - counts.offset(*part, rows.start)
        };
        counts.items = Locator::new(runs.iter().map(items));
        Ok(counts)
    }

    #[inline]
    fn offset(&self, part: usize, row: u64) -> u64 {
        self.parts[part]
            .as_ref()
            .map_or(0, |(tally, extra)| tally.offsets[row as usize] + row * extra)
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows.total()
    }

    /// The items of all rows.
    pub(crate) fn total(&self) -> u64 {
        self.items.total()
    }

    /// The part that has a row, and the row's items among those of that part.
    #[inline]
    pub(crate) fn in_part(&self, row: u64) -> (usize, Range<u64>) {
        let (run, nth) = self.rows.locate(row);
        let (part, first) = self.runs[run];
        (part, self.offset(part, first + nth)..self.offset(part, first + nth + 1))
    }

    #[inline]
    pub(crate) fn length(&self, row: u64) -> u64 {
        let (_, items) = self.in_part(row);
        items.end - items.start
    }

    /// The items before `row`, which may be the end.
    pub(crate) fn start(&self, row: u64) -> u64 {
        if row == self.rows() {
            return self.total();
        }
        let (run, nth) = self.rows.locate(row);
        let (part, first) = self.runs[run];
        self.items.range(run).start + self.offset(part, first + nth) - self.offset(part, first)
    }

    /// The row that has an item.
    pub(crate) fn holding(&self, item: u64) -> u64 {
        let (run, nth) = self.items.locate(item);
        let ((part, first), rows) = (self.runs[run], self.rows.range(run));
        let (wanted, mut candidates) = (self.offset(part, first) + nth, 0..rows.end - rows.start);
        while candidates.end - candidates.start > 1 {
            match candidates.start.midpoint(candidates.end) {
                middle if self.offset(part, first + middle) <= wanted => candidates.start = middle,
                middle => candidates.end = middle,
            }
        }
        rows.start + candidates.start
    }

    /// About how long the row is that a random item lies in, counting only rows that are read whole.
    pub(crate) fn length_by_item(&self) -> f64 {
        let tallies = self.parts.iter().flatten().map(|(tally, _)| tally);
        let items: u64 = tallies.clone().filter_map(|tally| tally.offsets.last()).sum();
        tallies.map(|tally| tally.squares).sum::<f64>() / items.max(1) as f64
    }
}
