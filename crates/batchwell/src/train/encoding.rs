//! How a ready model reads columns that are no amounts: categories, times and durations.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use batchwell_column::{Column, Dense, Field, Result, ensure, error};
use batchwell_engine::{Batch, Scanner};
use serde::{Deserialize, Serialize};

use super::features::{Feature, usable};
use crate::{
    Dataset,
    dataset::{
        labels,
        value::{Family, Value},
    },
    views::Comparable,
};

const MOST_CATEGORIES: usize = 1 << 20;
/// The rows of an embedding for a category that training did not see, and for a missing value.
const UNSEEN: i64 = 0;
const MISSING: i64 = 1;
const FIRST_CATEGORY: usize = 2;
/// Where the one-hot month, weekday and hour start, after the time itself; and where they end.
const CALENDAR: [usize; 4] = [1, 13, 20, 44];

/// This is part of a model's file, so it is a stored format. Times are scaled in seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Encoding {
    Categories { names: Vec<String>, is_text: bool },
    Time { mean: f64, deviation: f64 },
    Duration { mean: f64, deviation: f64 },
}

/// The text of a value, in which 7, 7.0 and "7" agree.
fn spelled(column: &Column, row: usize) -> Option<String> {
    match Value::at(column, row)? {
        Value::Text(text) => Some(String::from_utf8_lossy(text).into()),
        Value::Float(number) => (!number.is_nan()).then(|| (number + 0.0).to_string()),
        Value::Integer(number) => Some(number.to_string()),
    }
}

fn nanoseconds(column: &Column, row: usize) -> Option<i128> {
    if let Value::Integer(count) = Value::at(column, row)? { Some(count) } else { None }
}

impl Encoding {
    /// Learns how to encode a column, unless it holds amounts.
    pub(super) fn of(dataset: &Dataset, field: &Field, is_category: bool) -> Result<Option<Self>> {
        let (name, family) = (&field.name, Family::of(&field.kind));
        let is_category = is_category || field.categories.is_some() || family == Some(Family::Text);
        if !is_category && !matches!(family, Some(Family::Time | Family::Duration)) {
            return Ok(None);
        }
        let reader = Comparable::of(dataset, name, "a model cannot read")?.reader;
        if is_category {
            let mut names = BTreeSet::new();
            Scanner::each(&reader, |_, rows| {
                names.extend((0..rows.rows()).filter_map(|row| spelled(&rows, row)));
                ensure!(
                    names.len() <= MOST_CATEGORIES,
                    Value,
                    "{name:?} has over {MOST_CATEGORIES} distinct values, too many for a category; leave it out of x"
                );
                Ok(())
            })?;
            return Ok(Some(Self::Categories {
                names: names.into_iter().collect(),
                is_text: reader.fields()[0].kind.dtype().is_none(),
            }));
        }
        let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
        Scanner::each(&reader, |_, rows| {
            for time in (0..rows.rows()).filter_map(|row| nanoseconds(&rows, row)) {
                let step = time as f64 * 1e-9 - mean;
                count += 1.0;
                mean += step / count;
                squares += step * step * (count - 1.0) / count;
            }
            Ok(())
        })?;
        let deviation = usable(f64::sqrt(squares / count));
        Ok(Some(match family {
            Some(Family::Time) => Self::Time { mean, deviation },
            _ => Self::Duration { mean, deviation },
        }))
    }

    /// The numbers that it adds to the input of the first layer.
    pub(super) fn width(&self) -> usize {
        match self {
            Self::Categories { .. } => 0,
            Self::Time { .. } => CALENDAR[3],
            Self::Duration { .. } => 1,
        }
    }

    /// The rows of its embedding, if it has one.
    pub(super) fn embedding_rows(&self) -> Option<usize> {
        if let Self::Categories { names, .. } = self {
            Some(FIRST_CATEGORY + names.len())
        } else {
            None
        }
    }
}

/// The name of the tape's input for an encoded column.
pub(super) fn input_name(column: &str) -> String {
    format!("{column} (encoded)")
}

struct EncodedColumn {
    name: String,
    encoding: Encoding,
    rows_by_category: HashMap<String, i64>,
}

impl EncodedColumn {
    fn encode(&self, field: &Field, column: &Column) -> Result<Dense> {
        labels::check_single(field, "the model cannot read")?;
        let (rows, width) = (0..column.rows(), self.encoding.width());
        let (mean, deviation, family) = match self.encoding {
            Encoding::Time { mean, deviation } => (mean, deviation, Family::Time),
            Encoding::Duration { mean, deviation } => (mean, deviation, Family::Duration),
            Encoding::Categories { .. } => {
                let named = |names: &Arc<Column>| labels::named(column, names, &Default::default());
                let names = field.categories.as_ref().map(named).transpose()?;
                let code = |row| match spelled(names.as_ref().unwrap_or(column), row) {
                    Some(name) => self.rows_by_category.get(&name).copied().unwrap_or(UNSEEN),
                    None => MISSING,
                };
                return Ok(Dense::from_slice(&Vec::from_iter(rows.map(code))));
            }
        };
        ensure!(
            Family::of(&field.kind) == Some(family)
                || rows.clone().all(|row| spelled(column, row).is_none()),
            Type,
            suggest = ["types"],
            "{:?} held times in training, and here it is {}; give its type with types=",
            self.name,
            field.kind
        );
        let mut all = vec![0f32; column.rows() * width];
        for (row, own) in all.chunks_mut(width).enumerate() {
            let Some(time) = nanoseconds(column, row) else { continue };
            own[0] = ((time as f64 * 1e-9 - mean) / deviation) as f32;
            if family == Family::Time {
                let seconds = i64::try_from(time.div_euclid(1_000_000_000)).unwrap_or(i64::MAX);
                let time = jiff::Timestamp::from_second(seconds).map_err(|_| {
                    error!(
                        Value,
                        "{:?} has a time beyond the year 9999; leave that row out", self.name
                    )
                })?;
                let civil = jiff::tz::Offset::UTC.to_datetime(time);
                let places =
                    [civil.month() - 1, civil.weekday().to_monday_zero_offset(), civil.hour()];
                CALENDAR
                    .iter()
                    .zip(places)
                    .for_each(|(first, place)| own[first + place as usize] = 1.0);
            }
        }
        Dense::from_slice(&all).reshaped(column.rows(), &[width])
    }
}

/// Adds the encoded form of a model's columns to batches.
#[derive(Clone)]
pub(super) struct Encoder(Arc<[EncodedColumn]>);

impl Encoder {
    pub(super) fn new(features: &[Feature]) -> Self {
        let column = |feature: &Feature| {
            let encoding = feature.encoding.clone()?;
            let rows_by_category = match &encoding {
                Encoding::Categories { names, .. } => {
                    names.iter().cloned().zip(FIRST_CATEGORY as i64..).collect()
                }
                _ => HashMap::new(),
            };
            Some(EncodedColumn { name: feature.name.clone(), encoding, rows_by_category })
        };
        Self(features.iter().filter_map(column).collect())
    }

    pub(super) fn encode(&self, mut batch: Batch) -> Result<Batch> {
        if self.0.is_empty() {
            return Ok(batch);
        }
        let mut fields = batch.fields.to_vec();
        for own in self.0.iter() {
            let column = batch.column(&own.name)?;
            let field = batch.fields.iter().find(|field| field.name == own.name);
            let encoded = Column::from(own.encode(field.unwrap_or(&fields[0]), column)?);
            fields.push(Field::of(input_name(&own.name), &encoded));
            batch.columns.push(encoded);
        }
        batch.fields = fields.into();
        Ok(batch)
    }
}
