//! Putting files in order by the coordinate of their rows, and checking that their grids agree.

use batchwell_column::{Column, DType, Kind, Result, bail, ensure, error, text};
use batchwell_engine::{ColumnOf, Scanner};
use batchwell_formats::{Contents, CoordinatesAndConstants, Opener};

use super::parts::File;

const DAY: f64 = 86_400.0;
pub(super) const SKIP_CHECK_ADVICE: &str =
    "pass check_coordinates=False to join the files as they are";

/// The coordinates of one file.
#[derive(Default)]
pub(super) struct Coordinates {
    rows: Option<RowCoordinate>,
    axes: Vec<(String, Column)>,
    /// Each column, with the names of its axes.
    dimensions: Vec<(String, Vec<String>)>,
}

/// A summary of the coordinate along the rows. Times are in seconds.
struct RowCoordinate {
    name: String,
    is_time: bool,
    units: Option<String>,
    first: f64,
    last: f64,
    /// The least and the greatest step.
    steps: (f64, f64),
}

const NO_STEPS: (f64, f64) = (f64::INFINITY, f64::NEG_INFINITY);

impl RowCoordinate {
    fn of(column: ColumnOf) -> Result<Option<Self>> {
        let (field, Kind::Dense(dtype, _)) = (column.field.clone(), column.field.kind.clone())
        else {
            return Ok(None);
        };
        let seconds = if let DType::DateTime(unit) = dtype {
            unit.nanoseconds().map(|length| length as f64 / 1e9)
        } else {
            None
        };
        if seconds.is_none() && !dtype.is_float() && !dtype.is_integer() {
            return Ok(None);
        }
        let (mut ends, mut steps) = (None::<(f64, f64)>, NO_STEPS);
        Scanner::each(&column.alone()?, |_, rows| {
            let values = match seconds {
                Some(length) => rows
                    .dense()?
                    .as_slice::<i64>()?
                    .iter()
                    .map(|&count| count as f64 * length)
                    .collect(),
                None => rows.dense()?.to_vec::<f64>()?,
            };
            let is_known = |&(row, value): &(usize, f64)| {
                value.is_finite() && rows.missing.as_ref().is_none_or(|mask| mask.bytes()[row] == 0)
            };
            for (_, value) in values.into_iter().enumerate().filter(is_known) {
                steps = ends.map_or(steps, |(_, last)| {
                    (steps.0.min(value - last), steps.1.max(value - last))
                });
                ends = Some((ends.map_or(value, |(first, _)| first), value));
            }
            Ok(())
        })?;
        Ok(ends.map(|(first, last)| Self {
            name: field.name,
            is_time: seconds.is_some(),
            units: field.units,
            first,
            last,
            steps,
        }))
    }

    fn shown(&self, value: f64) -> String {
        let time = jiff::Timestamp::from_millisecond((value * 1e3).round() as i64)
            .ok()
            .filter(|_| self.is_time);
        time.map_or(value.to_string(), |time| time.to_string())
    }

    fn step(&self, step: f64) -> String {
        match [(DAY, "days"), (3600.0, "hours"), (1.0, "seconds")]
            .iter()
            .find(|(unit, _)| self.is_time && (step % unit == 0.0 || *unit == 1.0))
        {
            Some((unit, name)) => format!("{} {name}", step / unit),
            None => step.to_string(),
        }
    }

    /// Whether the steps are regular. Calendar months and years count as regular.
    fn is_even(&self, (least, greatest): (f64, f64)) -> bool {
        let unit = self
            .units
            .as_deref()
            .and_then(|units| units.split_once(" since "))
            .map(|(unit, _)| unit.trim().to_lowercase());
        let day = match unit.as_deref().map(|unit| unit.trim_end_matches('s')) {
            Some("day") => 1.0,
            Some("hour") => 24.0,
            _ => DAY,
        };
        let is_monthly =
            (self.is_time || unit.is_some()) && least >= 28.0 * day && greatest <= 31.0 * day;
        is_monthly || greatest - least <= 0.01 * greatest.abs().max(least.abs())
    }
}

impl Coordinates {
    pub(super) fn read(
        contents: &dyn Contents,
        layout: &CoordinatesAndConstants,
        names: &[String],
        is_alone: bool,
    ) -> Result<Self> {
        let axis =
            |name: &String| Ok((name.clone(), Scanner::all(&contents.whole(name)?.0.alone()?)?));
        let axes = layout.axes.iter().filter(|_| !is_alone).map(axis).collect::<Result<_>>()?;
        let is_time = |column: &ColumnOf| {
            matches!(column.field.kind.dtype(), Some(DType::DateTime(_)))
                || column.field.units.as_ref().is_some_and(|units| units.contains(" since "))
        };
        let rows = layout.coordinate.clone().filter(|column| !is_alone || is_time(column));
        Ok(Self {
            rows: rows.map(RowCoordinate::of).transpose()?.flatten(),
            axes,
            dimensions: names.iter().cloned().zip(layout.dimensions.clone()).collect(),
        })
    }

    /// The name of an axis that both files have, but with different values.
    fn other_axis(&self, other: &Self) -> Option<&str> {
        let differs = |(name, own): &&(String, Column)| {
            other.axes.iter().any(|(known, theirs)| known == name && !is_near(own, theirs))
        };
        self.axes.iter().find(differs).map(|(name, _)| &**name)
    }
}

/// The least and the greatest value of a file's row coordinate.
pub(super) fn span(file: &File) -> Result<Option<(f64, f64)>> {
    let coordinate =
        file.comparable_coordinate().cloned().map(RowCoordinate::of).transpose()?.flatten();
    Ok(coordinate.map(|RowCoordinate { first, last, .. }| (first.min(last), first.max(last))))
}

/// Whether two columns are equal, apart from float32 rounding.
pub(super) fn is_near(a: &Column, b: &Column) -> bool {
    let numbers = |column: &Column| column.dense().and_then(|dense| dense.to_vec::<f64>()).ok();
    let is_float = |column: &Column| column.dense().is_ok_and(|dense| dense.dtype().is_float());
    let slack = if is_float(a) || is_float(b) { 2.0 * f64::from(f32::EPSILON) } else { 0.0 };
    a == b
        || numbers(a).zip(numbers(b)).is_some_and(|(a, b)| {
            let scale = a.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
            a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| (a - b).abs() <= slack * scale)
        })
}

fn check_axes(files: &[File]) -> Result<()> {
    let first = &files[0];
    for file in &files[1..] {
        let (own, other) = (file.store.name(), first.store.name());
        for (name, axes) in &file.coordinates.dimensions {
            if let Some((_, theirs)) = first
                .coordinates
                .dimensions
                .iter()
                .find(|(known, theirs)| known == name && theirs != axes)
            {
                let [axes, theirs] = [axes, theirs].map(|names| text::shape(names));
                bail!(
                    Value,
                    file = own,
                    suggest = ["dim", "check_coordinates"],
                    "{name:?} has the axes {axes}, but in {other} it has {theirs}; pass dim= if the first differs, or else open the files apart, or {SKIP_CHECK_ADVICE}"
                );
            }
        }
        if let Some(name) = file.coordinates.other_axis(&first.coordinates) {
            bail!(
                Value,
                file = own,
                suggest = ["check_coordinates"],
                "its {name:?} differs from that of {other}, so the grids do not match; open the files apart, or {SKIP_CHECK_ADVICE}"
            );
        }
    }
    Ok(())
}

/// Sorts the files of each glob or folder by their row coordinate, and refuses files that overlap
/// or are out of order.
pub(super) fn put_in_order(files: &mut [File], opener: &Opener) -> Result<()> {
    check_axes(files)?;
    fn row_coordinates(files: &[File]) -> Vec<(&str, &RowCoordinate)> {
        files
            .iter()
            .filter_map(|file| Some((file.store.name(), file.coordinates.rows.as_ref()?)))
            .collect()
    }
    let all = row_coordinates(files);
    let Some(&(first_file, first)) = all.first() else { return Ok(()) };
    let alike = |coordinate: &RowCoordinate| {
        coordinate.is_time == first.is_time && coordinate.units == first.units
    };
    let lacking = files
        .iter()
        .find(|file| file.rows() > 0 && !file.coordinates.rows.as_ref().is_some_and(alike));
    if let Some(file) = lacking {
        let has_calendar = |coordinate: &RowCoordinate| {
            coordinate.is_time
                || coordinate.units.as_ref().is_some_and(|units| units.ends_with(" calendar"))
        };
        let is_other_calendar =
            has_calendar(first) && file.coordinates.rows.as_ref().is_some_and(has_calendar);
        let (file, name) = (file.store.name(), &first.name);
        ensure!(
            !is_other_calendar,
            Value,
            file = file,
            suggest = ["check_coordinates"],
            "its {name:?} is in another calendar than that of {first_file}; open the files apart, or {SKIP_CHECK_ADVICE}"
        );
        opener.warn(format!("{file}: its {name:?} is missing, or in other units than in {first_file}, so the order of the files is unchecked"));
        return Ok(());
    }
    let falls = all.iter().any(|(_, coordinate)| coordinate.steps != NO_STEPS)
        && all.iter().all(|(_, coordinate)| coordinate.steps.1 < 0.0);
    let sign = if falls { -1.0 } else { 1.0 };
    let start = |file: &File| {
        file.coordinates
            .rows
            .as_ref()
            .map_or(f64::NEG_INFINITY, |coordinate| sign * coordinate.first)
    };
    files.sort_by(|a, b| a.source.cmp(&b.source).then(start(a).total_cmp(&start(b))));

    let all = row_coordinates(files);
    let (mut steps, mut warning) = (NO_STEPS, None);
    for (nth, &(file, coordinate)) in all.iter().enumerate() {
        let RowCoordinate { name, first, last, .. } = coordinate;
        steps = (steps.0.min(coordinate.steps.0), steps.1.max(coordinate.steps.1));
        if let Some(&(other, before)) = nth.checked_sub(1).map(|before| &all[before]) {
            if sign * first <= sign * before.last {
                let [a, b, c, d] =
                    [*first, *last, before.first, before.last].map(|value| coordinate.shown(value));
                let (cause, options): (_, &[_]) = match sign * last < sign * before.first {
                    true => (
                        "they are out of order; reorder the list, or pass a glob or folder, which is put in order",
                        &["check_coordinates"],
                    ),
                    false => (
                        "they overlap; leave one out, or pass another dim=, or rows=\"file\"",
                        &["dim", "rows", "check_coordinates"],
                    ),
                };
                let disorder = error!(
                    Value,
                    file = file,
                    "its {name:?} runs from {a} to {b}, and follows {other}, from {c} to {d}, so {cause}; or {SKIP_CHECK_ADVICE}"
                );
                return Err(disorder.suggesting(options));
            }
            steps = (steps.0.min(first - before.last), steps.1.max(first - before.last));
        }
        if steps != NO_STEPS && !coordinate.is_even(steps) {
            let (least, greatest) = (coordinate.step(steps.0), coordinate.step(steps.1));
            warning.get_or_insert(format!(
                "{file}: the steps of {name:?} are uneven, from {least} to {greatest}; windows count rows, and so pass over gaps, \
                 unless their offsets are durations such as \"-6h\". check_coordinates=False silences this"
            ));
        }
    }
    warning.into_iter().for_each(|warning| opener.warn(warning));
    Ok(())
}
