//! Adding another dataset's columns to the rows that have the same key.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use batchwell_column::{Field, Result, check_room, ensure, zeros};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Scanner,
    Selection, Target,
};
use futures_util::FutureExt;

use super::filter::Comparable;
use crate::{
    Dataset,
    dataset::value::Value,
    dataset::{Origin, Table},
};

/// What becomes of a row whose key the other side lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Join {
    /// It is left out.
    Inner,
    /// It stays, and the other side's columns are missing in it.
    Left,
}

/// A view with fewer than one in this many rows of its table lists only its own matches.
const FEW: u64 = 16;
/// Up to this size, the fingerprint has a number for every row of the table, as it always had.
const MOST_DESCRIBED_ROWS: u64 = 1 << 32;

/// For the rows of the left side's table, one more than the right side's row, or 0.
enum Matches {
    Each(Vec<u64>),
    Few(BTreeMap<u64, u64>),
}

impl Matches {
    fn new(left: &Dataset) -> Result<Self> {
        let rows = left.table().rows;
        if left.len() >= rows / FEW {
            return zeros(rows as usize).map(Self::Each);
        }
        check_room((left.len() as usize).saturating_mul(40)).map(|()| Self::Few(BTreeMap::new()))
    }

    fn get(&self, row: u64) -> u64 {
        match self {
            Self::Each(all) => all[row as usize],
            Self::Few(pairs) => pairs.get(&row).copied().unwrap_or(0),
        }
    }

    fn set(&mut self, row: u64, next: u64) {
        match self {
            Self::Each(all) => all[row as usize] = next,
            Self::Few(pairs) => drop(pairs.insert(row, next)),
        }
    }
}

/// The right side's columns, for each row of the left side's table.
struct Matched {
    right: Reader,
    rows: u64,
    matches: Matches,
    /// Whether the right side's rows come in their own order.
    is_in_order: bool,
}

impl ColumnReader for Matched {
    fn fields(&self) -> &[Field] {
        self.right.fields()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn cost(&self, column: usize) -> Cost {
        let right = self.right.cost(column);
        match self.is_in_order || right.decoded_bytes == 0.0 {
            true => Cost { aligned: right.block_rows == 1, ..right },
            false => {
                Cost { is_scattered: true, block_rows: 1, aligned: true, halo_bytes: 0.0, ..right }
            }
        }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.right.describe(column, to);
        match &self.matches {
            Matches::Each(all) => to.numbers(all),
            Matches::Few(pairs) if self.rows > MOST_DESCRIBED_ROWS => {
                to.stream(pairs.iter().flat_map(|(&row, &next)| [row, next]));
            }
            Matches::Few(pairs) => {
                let mut pairs = pairs.iter().peekable();
                let next =
                    |row| pairs.next_if(|(own, _)| **own == row).map_or(0, |(_, &next)| next);
                to.stream((0..self.rows).map(next));
            }
        }
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let (mut matched, mut unmatched) = (Picks::default(), Picks::default());
        for (row, slot) in picks.each() {
            match self.matches.get(row) {
                0 => unmatched.push(row..row + 1, slot),
                next => matched.push(next - 1..next, slot),
            }
        }
        async move {
            for target in targets.iter().filter(|_| !unmatched.is_empty()) {
                let blank = self.fields()[target.wanted.column].blank()?;
                target
                    .output
                    .put(&unmatched, blank.take(&vec![0; unmatched.rows()], cx.buffers())?)?;
            }
            if matched.is_empty() { Ok(()) } else { self.right.read(&matched, targets, cx).await }
        }
        .boxed()
    }
}

impl Dataset {
    /// A view of these rows, in their order, with the columns of the row of `other` that has their key.
    ///
    /// `on` names the key here and in `other`, whose own is not served.
    pub fn join(&self, other: &Self, on: (&str, &str), how: Join) -> Result<Self> {
        let (own, keys) =
            (Comparable::of(self, on.0, "rows cannot be joined on")?, other.keys(on.1)?);
        own.check_like(&keys.column)?;
        let added = || other.fields().iter().enumerate().filter(|(_, field)| field.name != on.1);
        let own_names: HashSet<&String> = self.fields().iter().map(|field| &field.name).collect();
        for (_, Field { name, .. }) in added() {
            ensure!(
                !own_names.contains(name),
                Value,
                "both sides have a column {name:?}; rename it or leave it out with select"
            );
        }
        let (mut matches, mut kept, mut last, mut is_in_order) =
            (Matches::new(self)?, Vec::new(), 0, true);
        Scanner::each(&own.reader, |first, rows| {
            for (position, key) in (first..).zip((0..rows.rows()).map(|row| Value::at(&rows, row)))
            {
                if let Some(row) = key.and_then(|key| keys.find(key)) {
                    let own = self.selection().as_ref().map_or(position, |rows| rows.row(position));
                    matches.set(own, row + 1);
                    batchwell_order::push_run(&mut kept, position..position + 1);
                    is_in_order &= std::mem::replace(&mut last, row) <= row;
                }
            }
            Ok(())
        })?;
        is_in_order &= [self, other]
            .iter()
            .all(|side| side.selection().as_ref().is_none_or(|rows| rows.is_sorted()));

        let reader: Reader = Arc::new(Matched {
            right: other.reader().clone(),
            rows: self.table().rows,
            matches,
            is_in_order,
        });
        let mut table =
            Table { origin: Arc::new(Origin::of_both([self, other])), ..self.table().clone() };
        table.columns.extend(added().map(|(column, _)| ColumnOf::new(reader.clone(), column)));
        let (joined, kept) = (Self::new(table, self.selection().clone())?, Selection::new(kept));
        let mut joined = if how == Join::Inner && kept.len() < self.len() {
            joined.choose(kept)?
        } else {
            joined
        };
        if joined.is_empty() && !self.is_empty() {
            joined = joined.noting(format!(
                "no value of {:?} is a key of the other side, so the join is empty",
                on.0
            ));
        }
        Ok(joined)
    }
}
