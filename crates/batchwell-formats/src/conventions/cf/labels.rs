//! The values of a coordinate, and the indices that a selector takes of them.

use std::ops::Range;

use batchwell_column::{DType, Error, NOT_A_TIME, Result, bail, ensure, error};
use batchwell_engine::{ColumnOf, Scanner};

use super::calendar::{Calendar, ModelTime};
use crate::{Coordinate, Selector};

#[derive(Clone, PartialEq)]
enum Values {
    Numbers(Vec<f64>),
    /// Instants in this calendar.
    Times(Vec<Option<i128>>, Calendar),
    Texts(Vec<String>),
}

/// What a coordinate says about each index of its dimension.
#[derive(Clone)]
pub struct Labels {
    name: String,
    values: Values,
    is_longitude: bool,
    /// Numbers that are this close are the same, since grids are stored with rounding.
    slack: f64,
}

fn shown(value: &Coordinate) -> String {
    match value {
        Coordinate::Number(number) => number.to_string(),
        Coordinate::Text(text) => format!("{text:?}"),
    }
}

fn positions<T>(values: &[T], holds: impl Fn(&T) -> bool) -> Vec<u64> {
    values.iter().zip(0..).filter(|(value, _)| holds(value)).map(|(_, index)| index).collect()
}

fn read(column: &ColumnOf) -> Result<Values> {
    let rows = Scanner::all(&column.clone().alone()?)?;
    Ok(match (column.field.kind.dtype(), ModelTime::of(&column.field)) {
        (None, _) => Values::Texts(
            rows.strings()?.iter().map(|own| String::from_utf8_lossy(own).into()).collect(),
        ),
        (Some(DType::DateTime(unit)), _) => {
            let instant = |&count: &i64| {
                Some(
                    i128::from(count)
                        * i128::from(unit.nanoseconds().filter(|_| count != NOT_A_TIME)?),
                )
            };
            Values::Times(
                rows.dense()?.as_slice::<i64>()?.iter().map(instant).collect(),
                Calendar(None),
            )
        }
        (_, Some(clock)) => {
            let counts = rows.dense()?.to_vec::<f64>()?;
            Values::Times(
                counts.into_iter().map(|count| clock.instant(count)).collect(),
                clock.calendar,
            )
        }
        _ => Values::Numbers(rows.dense()?.to_vec()?),
    })
}

impl Labels {
    /// Reads a coordinate that is given in one or more parts, end to end.
    pub fn read(parts: &[ColumnOf]) -> Result<Self> {
        let (field, mut values) = (&parts[0].field, read(&parts[0])?);
        for part in &parts[1..] {
            match (&mut values, read(part)?) {
                (Values::Numbers(all), Values::Numbers(own)) if part.field.units == field.units => {
                    all.extend(own)
                }
                (Values::Times(all, calendar), Values::Times(own, theirs))
                    if *calendar == theirs =>
                {
                    all.extend(own)
                }
                (Values::Texts(all), Values::Texts(own)) => all.extend(own),
                _ => bail!(
                    Value,
                    "{:?} differs between the files in its type, units or calendar",
                    field.name
                ),
            }
        }
        let slack = match &values {
            Values::Numbers(all) if field.kind.dtype().is_some_and(DType::is_float) => {
                let largest = all.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
                let steps = all.windows(2).map(|pair| (pair[1] - pair[0]).abs() / 4.0);
                steps.fold(2.0 * f64::from(f32::EPSILON) * largest, f64::min)
            }
            _ => 0.0,
        };
        let name = field.name.rsplit('/').next().unwrap_or_default();
        let is_east = |units: &str| {
            units.starts_with("degree")
                && units.to_lowercase().trim_end_matches("ast").ends_with('e')
                && units != "degree"
        };
        let is_longitude = ["lon", "longitude"].contains(&&*name.to_lowercase())
            || field.units.as_deref().is_some_and(is_east);
        Ok(Self { name: name.into(), values, is_longitude, slack })
    }

    /// For dates, the nanoseconds of each since some origin.
    pub fn times(&self) -> Option<&[Option<i128>]> {
        if let Values::Times(times, _) = &self.values { Some(times) } else { None }
    }

    /// The number of values and the first and last of them, for a message.
    pub fn extent(&self) -> String {
        let (len, at): (_, &dyn Fn(usize) -> String) = match &self.values {
            Values::Numbers(all) => (all.len(), &|nth| all[nth].to_string()),
            Values::Times(all, calendar) => (all.len(), &|nth| {
                all[nth].and_then(|own| calendar.text(own)).unwrap_or("NaT".into())
            }),
            Values::Texts(all) => (all.len(), &|nth| format!("{:?}", all[nth])),
        };
        len.checked_sub(1).map_or("no values".into(), |last| {
            format!("{len} values from {} to {}", at(0), at(last))
        })
    }

    fn mismatch(&self, value: &Coordinate) -> Error {
        let advice = match self.values {
            Values::Numbers(_) => "a number",
            Values::Times(..) => "a date of its calendar, such as \"2020-01-30T06\"",
            Values::Texts(_) => "text",
        };
        error!(
            Value,
            "{} cannot be a value of {:?}, which has {}; give {advice}",
            shown(value),
            self.name,
            self.extent()
        )
    }

    fn number(&self, value: &Coordinate) -> Result<f64> {
        if let Coordinate::Number(number) = value { Ok(*number) } else { Err(self.mismatch(value)) }
    }

    fn period(&self, value: &Coordinate, calendar: Calendar) -> Result<Range<i128>> {
        let period = if let Coordinate::Text(text) = value { calendar.period(text) } else { None };
        period.ok_or_else(|| self.mismatch(value))
    }

    fn equal_to(&self, value: &Coordinate) -> Result<Vec<u64>> {
        let (found, nearest) = match (&self.values, value) {
            (Values::Numbers(all), _) => {
                let wanted = self.number(value)?;
                let around = |own: f64| ((own - wanted + 180.0).rem_euclid(360.0) - 180.0).abs();
                let is_there = all.iter().any(|own| (own - wanted).abs() <= self.slack);
                let distance = |own: &f64| {
                    if self.is_longitude && !is_there { around(*own) } else { (own - wanted).abs() }
                };
                let nearest = all.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
                (positions(all, |own| distance(own) <= self.slack), nearest.map(f64::to_string))
            }
            (Values::Times(all, calendar), _) => {
                let period = self.period(value, *calendar)?;
                let nearest = all.iter().flatten().min_by_key(|own| own.abs_diff(period.start));
                (
                    positions(all, |own| own.is_some_and(|own| period.contains(&own))),
                    nearest.and_then(|own| calendar.text(*own)),
                )
            }
            (Values::Texts(all), Coordinate::Text(text)) => {
                (positions(all, |own| own == text), None)
            }
            _ => return Err(self.mismatch(value)),
        };
        let hint = nearest.map_or_else(
            || format!("it has {}", self.extent()),
            |own| format!("the nearest is {own}"),
        );
        ensure!(!found.is_empty(), Key, "{:?} has no value {}; {hint}", self.name, shown(value));
        Ok(found)
    }

    /// A range of longitudes runs east from its first end, and may pass the end of the file's own.
    fn east_of(&self, all: &[f64], low: f64, high: f64) -> Vec<u64> {
        let east = |own: f64| (own - low + self.slack).rem_euclid(360.0);
        let span = if high - low >= 360.0 {
            360.0
        } else {
            (high - low).rem_euclid(360.0) + 2.0 * self.slack
        };
        let mut found = positions(all, |&own| east(own) <= span);
        if all
            .iter()
            .any(|&own| east(own) <= span && !(low - self.slack..=high + self.slack).contains(&own))
        {
            let sign = if all.first() > all.get(1) && all.len() > 1 { -1.0 } else { 1.0 };
            found.sort_by(|&a, &b| {
                (sign * east(all[a as usize])).total_cmp(&(sign * east(all[b as usize])))
            });
        }
        found
    }

    fn between(&self, low: Option<&Coordinate>, high: Option<&Coordinate>) -> Result<Vec<u64>> {
        let found = match &self.values {
            Values::Numbers(all) => {
                let number =
                    |end: Option<&Coordinate>, open| end.map_or(Ok(open), |end| self.number(end));
                let (low, high) = (number(low, f64::NEG_INFINITY)?, number(high, f64::INFINITY)?);
                match self.is_longitude && (high - low).is_finite() {
                    true => self.east_of(all, low, high),
                    false => positions(all, |own| {
                        (low.min(high) - self.slack..=low.max(high) + self.slack).contains(own)
                    }),
                }
            }
            Values::Times(all, calendar) => {
                let period = |end: Option<&Coordinate>, open| {
                    end.map_or(Ok(open..open), |end| self.period(end, *calendar))
                };
                let (low, high) = (period(low, i128::MIN)?, period(high, i128::MAX)?);
                let range =
                    if low.start < high.end { low.start..high.end } else { high.start..low.end };
                positions(all, |own| own.is_some_and(|own| range.contains(&own)))
            }
            Values::Texts(_) => bail!(
                Value,
                "{:?} is text, which has no ranges; give a list in square brackets",
                self.name
            ),
        };
        ensure!(
            !found.is_empty(),
            Key,
            "no value of {:?} is in that range; it has {}",
            self.name,
            self.extent()
        );
        Ok(found)
    }

    /// The indices that `selector` takes, in their new order. There is at least one.
    pub fn select(&self, selector: &Selector) -> Result<Vec<u64>> {
        let found = match selector {
            Selector::One(value) => self.equal_to(value),
            Selector::List(values) if values.is_empty() => {
                Err(error!(Value, "the list for {:?} is empty", self.name))
            }
            Selector::List(values) => values
                .iter()
                .map(|value| self.equal_to(value))
                .collect::<Result<Vec<_>>>()
                .map(|all| all.concat()),
            Selector::Range(low, high) => self.between(low.as_ref(), high.as_ref()),
        };
        found.map_err(|failure| failure.at("coords=").suggesting(&["coords"]))
    }

    /// The labels of these indices.
    pub fn take(&self, indices: impl Iterator<Item = u64>) -> Self {
        fn some<T: Clone>(all: &[T], indices: impl Iterator<Item = u64>) -> Vec<T> {
            indices.map(|index| all[index as usize].clone()).collect()
        }
        let values = match &self.values {
            Values::Numbers(all) => Values::Numbers(some(all, indices)),
            Values::Times(all, calendar) => Values::Times(some(all, indices), *calendar),
            Values::Texts(all) => Values::Texts(some(all, indices)),
        };
        Self { name: self.name.clone(), values, ..*self }
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}
