//! Windows whose offsets are durations.
//!
//! The rows are laid on an even grid of time, where an absent time repeats the row before it. Windows
//! by rows are cut from that, and those that would hold a repeated row are left out.

use batchwell_column::{DType, Field, Kind, Result, bail, ensure, error, text};
use batchwell_engine::ColumnOf;
use batchwell_formats::{Labels, ModelTime};

use super::Windows;
use crate::{Dataset, dataset::Cover};

/// The even grid may have this many places for each row, and a million more.
const MOST_PLACES_PER_ROW: u64 = 16;

fn common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { common_divisor(b, a % b) }
}

fn is_time(field: &Field) -> bool {
    let Kind::Dense(dtype, shape) = &field.kind else { return false };
    shape.is_empty() && (matches!(dtype, DType::DateTime(_)) || ModelTime::of(field).is_some())
}

impl Dataset {
    /// The time of each row in nanoseconds, and whether that is the files' own coordinate.
    fn times(&self) -> Result<(Vec<i128>, bool)> {
        let coordinate = self
            .row_labels()
            .map(|labels| labels.coordinate())
            .transpose()?
            .flatten()
            .filter(|own| own.times().is_some());
        let is_coordinate = coordinate.is_some();
        let dates: Vec<&String> =
            self.fields().iter().filter(|field| is_time(field)).map(|field| &field.name).collect();
        let labels = match (coordinate, &dates[..]) {
            (Some(labels), _) => labels,
            (None, [name]) => Labels::read(&[ColumnOf::new(self.column_reader(name)?, 0)])?,
            (None, []) => bail!(
                Value,
                "offsets that are durations need a time for each row, and no column holds dates; take the times as a column too, or count the offsets in rows"
            ),
            (None, _) => bail!(
                Value,
                "offsets that are durations need one column of dates, and there are {}; select() one of them",
                text::names(&dates)
            ),
        };
        let known = |(row, time): (usize, &Option<i128>)| {
            time.ok_or_else(|| error!(Value, "row {row} has no time; leave it out with filter()"))
        };
        Ok((
            labels
                .times()
                .unwrap_or_default()
                .iter()
                .enumerate()
                .map(known)
                .collect::<Result<_>>()?,
            is_coordinate,
        ))
    }

    pub(super) fn windows_in_time(&self, how: &Windows) -> Result<Self> {
        ensure!(
            !how.pad,
            Value,
            suggest = ["pad"],
            "pad= cannot be combined with durations, since a window with an absent time is left out"
        );
        let (times, is_coordinate) = self.times()?;
        // A coordinate shows by itself where rows were removed.
        let cuts = self.all_cuts(if is_coordinate { Vec::new() } else { self.cuts() }, how)?;
        let offsets = || {
            how.outputs.iter().flat_map(|(.., offsets)| offsets).map(|&offset| i128::from(offset))
        };
        let reach = offsets().fold(0, i128::max) - offsets().fold(0, i128::min);
        let gap = |row: usize| {
            cuts.binary_search(&(row as u64)).is_err().then(|| times[row] - times[row - 1])
        };
        if let Some(row) = (0..times.len()).find(|&row| gap(row).is_some_and(|gap| gap <= 0)) {
            bail!(
                Value,
                suggest = ["within"],
                "the time of row {row} is not after that of the row before; sort the rows, and name the column of each series with within="
            );
        }
        let bridged = |row: usize| gap(row).filter(|&gap| gap <= reach.max(1) || reach == 0);
        let step =
            (0..times.len()).filter_map(bridged).chain(offsets()).fold(0, common_divisor).max(1);
        let places = |row: usize| bridged(row).map_or(1, |gap| gap / step);
        ensure!(
            (0..times.len()).map(places).sum::<i128>()
                <= i128::from(self.len() * MOST_PLACES_PER_ROW + 1_000_000),
            Value,
            "the times and the offsets share no even step, so few windows could have all of their times; resample the rows, or count the offsets in rows"
        );
        let (mut rows, mut starts) = (Vec::new(), Vec::new());
        for row in 0..times.len() {
            starts.extend(bridged(row).is_none().then_some(rows.len() as u64));
            rows.extend((1..places(row)).map(|_| row as u64 - 1).chain([row as u64]));
        }
        starts.push(rows.len() as u64);
        let in_rows = |(name, column, offsets): &(String, String, Vec<i64>)| {
            (
                name.clone(),
                column.clone(),
                offsets.iter().map(|&offset| (i128::from(offset) / step) as i64).collect(),
            )
        };
        // A stride must keep its phase across gaps, so with any it is applied last.
        let is_even = rows.len() == times.len()
            && cuts
                .iter()
                .filter(|&&cut| cut < self.len())
                .collect::<std::collections::BTreeSet<_>>()
                .len()
                + 1
                == starts.len();
        let by_rows = Windows::of_outputs(how.outputs.iter().map(in_rows)).stride(if is_even {
            how.stride
        } else {
            how.stride.min(1)
        });
        let even = if rows.len() == times.len() { self.clone() } else { self.subset(&rows)? };
        let (mut view, anchors) = even.windows_between(&starts, &by_rows)?;
        if !is_even {
            let (lead, period) = (offsets().fold(0, i128::min), step * i128::from(how.stride));
            let is_present = |place: usize| place == 0 || rows[place] != rows[place - 1];
            let is_kept = |anchor: u64| {
                let row = rows[anchor as usize];
                let first = times[cuts[cuts.partition_point(|&cut| cut <= row) - 1] as usize];
                (how.stride == 1 || (times[row as usize] + lead - first) % period == 0)
                    && offsets()
                        .chain([0])
                        .all(|offset| is_present((i128::from(anchor) + offset / step) as usize))
            };
            view = view.masked(
                &(0..view.len()).map(|window| is_kept(anchors.anchor(window))).collect::<Vec<_>>(),
            )?;
        }
        Ok(match view.is_empty() && !self.is_empty() {
            true => view.noting(
                "there are no windows, since no row has all of the times that the offsets ask for"
                    .into(),
            ),
            false => view,
        })
    }
}
