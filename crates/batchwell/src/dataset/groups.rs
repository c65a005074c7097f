//! Rows that share the value of a column.

use std::{collections::HashMap, ops::Range};

use batchwell_column::Result;
use batchwell_engine::{Reader, Scanner};

use crate::dataset::labels::{check_single, key};

/// The rows of a column, grouped by value. Missing values are one group, and so are NaNs.
#[derive(Default)]
pub(crate) struct Groups {
    /// Consecutive rows with the number of their group. Groups are numbered as they first appear.
    pub(crate) runs: Vec<(Range<u64>, usize)>,
    /// The number of rows in each group.
    pub(crate) sizes: Vec<u64>,
}

impl Groups {
    /// Reads the one column of `reader`.
    pub(crate) fn of(reader: &Reader) -> Result<Self> {
        check_single(&reader.fields()[0], "rows cannot be grouped by")?;
        let mut groups = Self::default();
        let (mut numbers, mut missing) = (HashMap::<Vec<u8>, usize>::new(), None);
        Scanner::each(reader, |_, column| {
            let mut previous = None;
            for row in 0..column.rows() {
                if row % (1 << 16) == 0 {
                    batchwell_store::check_interrupt()?;
                }
                let (key, next) = (key(&column, row)?, groups.sizes.len());
                let group = match (key, previous) {
                    (key, Some((same, group))) if key == same => group,
                    (None, _) => *missing.get_or_insert(next),
                    (Some(key), _) => match numbers.get(key) {
                        Some(&group) => group,
                        None => *numbers.entry(key.into()).or_insert(next),
                    },
                };
                previous = Some((key, group));
                groups.push(group, 1);
            }
            Ok(())
        })?;
        Ok(groups)
    }

    /// The runs of rows that are in one group here and in one of `other`, with both groups.
    pub(crate) fn overlaps<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (u64, [usize; 2])> + 'a {
        let (mut sides, mut start) = ([self, other].map(|own| own.runs.iter().peekable()), 0);
        std::iter::from_fn(move || {
            let [(ours, own), (theirs, their)] = [*sides[0].peek()?, *sides[1].peek()?];
            let end = ours.end.min(theirs.end);
            for side in &mut sides {
                side.next_if(|(rows, _)| rows.end == end);
            }
            Some((end - std::mem::replace(&mut start, end), [*own, *their]))
        })
    }

    /// A group for each combination of a group here and one of `other`.
    pub(crate) fn crossed(&self, other: &Self) -> Self {
        let (mut crossed, mut numbers) = (Self::default(), HashMap::new());
        for (rows, pair) in self.overlaps(other) {
            let next = numbers.len();
            crossed.push(*numbers.entry(pair).or_insert(next), rows);
        }
        crossed
    }

    /// Adds the next `rows` rows, which are all in `group`.
    pub(crate) fn push(&mut self, group: usize, rows: u64) {
        self.sizes.resize(self.sizes.len().max(group + 1), 0);
        self.sizes[group] += rows;
        match self.runs.last_mut() {
            Some((run, last)) if *last == group => run.end += rows,
            last => {
                let row = last.map_or(0, |(run, _)| run.end);
                self.runs.push((row..row + rows, group));
            }
        }
    }
}
