//! The count, mean, deviation and extremes of a column, in one pass.

use batchwell_column::{Column, Context, Kind, Result, Values, bail, ensure};
use batchwell_engine::Scanner;
use serde::{Deserialize, Serialize};

use crate::{Dataset, dataset::Saved};

const REVISION: u32 = 1;

/// Statistics of the values that are neither missing nor NaN, for each place along the kept axes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnStats {
    /// The shape of a row, with 1 for each axis that is not kept.
    pub shape: Vec<usize>,
    /// How many values there are. Where that is 0, the others are NaN.
    pub count: Vec<u64>,
    /// Their mean.
    pub mean: Vec<f64>,
    /// Their standard deviation, as that of a whole population.
    pub std: Vec<f64>,
    /// The least.
    pub min: Vec<f64>,
    /// The greatest.
    pub max: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    spread: f64,
    min: f64,
    max: f64,
}

impl Moments {
    const NONE: Self =
        Self { count: 0.0, mean: 0.0, spread: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    /// By the rule of Chan, Golub and LeVeque, which loses nothing to a large mean.
    fn merge(&mut self, other: Self) {
        if other.count > 0.0 {
            let (count, gap) = (self.count + other.count, other.mean - self.mean);
            self.spread += other.spread + gap * gap * (self.count * other.count / count);
            self.mean = if gap.is_finite() {
                self.mean + gap * (other.count / count)
            } else {
                self.mean + other.mean
            };
            (self.count, self.min, self.max) =
                (count, self.min.min(other.min), self.max.max(other.max));
        }
    }

    /// Adds some values, each with its place, in two passes over them.
    fn add(all: &mut [Self], values: impl Iterator<Item = (usize, f64)> + Clone) {
        let (mut own, values) =
            (vec![Self::NONE; all.len()], values.filter(|(_, value)| !value.is_nan()));
        values.clone().for_each(|(at, value)| {
            let Self { count, mean, min, max, .. } = &mut own[at];
            (*count, *mean, *min, *max) =
                (*count + 1.0, *mean + value, min.min(value), max.max(value));
        });
        own.iter_mut().for_each(|own| own.mean = (own.mean / own.count).max(own.min).min(own.max));
        values.for_each(|(at, value)| own[at].spread += (value - own[at].mean).powi(2));
        all.iter_mut().zip(own).for_each(|(all, own)| all.merge(own));
    }
}

/// Adds some rows, where `places` has the place of each value of one.
fn add_rows(
    all: &mut [Moments],
    places: &[usize],
    Column { mut values, missing }: Column,
) -> Result<()> {
    // A missing sequence is an empty one.
    let mask =
        missing.as_ref().map(|mask| mask.bytes()).filter(|_| !matches!(values, Values::Ragged(_)));
    while let Values::Ragged(rows) = values {
        values = rows.into_parts().1;
    }
    // On its way through a tape's value, a sparse row has its repeated places added up.
    match batchwell_tape::Value::try_from(values)?.into_values()? {
        Values::Sparse(rows) => {
            let stored = rows.indices().as_slice::<i32>()?.iter().map(|&at| places[at as usize]);
            Moments::add(all, stored.clone().zip(rows.data().to_vec::<f64>()?.iter().copied()));
            let present = mask.map_or(rows.offsets().rows(), |mask| {
                mask.iter().filter(|&&flag| flag == 0).count()
            });
            let mut zeros = vec![0.0; all.len()];
            places.iter().for_each(|&at| zeros[at] += present as f64);
            stored.for_each(|at| zeros[at] -= 1.0);
            all.iter_mut().zip(zeros).for_each(|(all, count)| {
                all.merge(Moments { count, mean: 0.0, spread: 0.0, min: 0.0, max: 0.0 })
            });
        }
        dense => {
            let mut numbers = Column::from(dense).into_dense()?.to_vec::<f64>()?;
            if let Some(mask) = mask.filter(|mask| !mask.is_empty() && !numbers.is_empty()) {
                let each = numbers.len() / mask.len();
                numbers
                    .chunks_mut(each)
                    .zip(mask)
                    .filter(|(_, flag)| **flag != 0)
                    .for_each(|(gap, _)| gap.fill(f64::NAN));
            }
            Moments::add(
                all,
                numbers
                    .chunks(places.len().max(1))
                    .flat_map(|row| places.iter().copied().zip(row.iter().copied())),
            );
        }
    }
    Ok(())
}

impl Dataset {
    /// The statistics of a column of numbers, which are saved in the cache.
    ///
    /// `keep_axes` count as in a batch, where 0 is the rows; a negative one counts back. The zeros
    /// of sparse rows count, and the items of sequences are taken as rows.
    pub fn stats(&self, column: &str, keep_axes: &[i64]) -> Result<ColumnStats> {
        let reader = self.column_reader(column)?;
        let kind = &reader.fields()[0].kind;
        let row: Vec<usize> = match kind.innermost() {
            Kind::Dense(dtype, shape)
                if dtype.is_integer() || dtype.is_float() || *dtype == crate::DType::Bool =>
            {
                shape.to_vec()
            }
            Kind::Sparse(_, width) => vec![*width],
            _ => bail!(
                Type,
                suggest = ["types"],
                "statistics need real numbers, and {column:?} is {kind}; use types="
            ),
        };
        let mut shape = vec![1; row.len()];
        for &axis in keep_axes {
            let within = if axis < 0 { axis + row.len() as i64 } else { axis - 1 } as usize;
            ensure!(
                within < row.len(),
                Value,
                "keep_axes has {axis}, but 0 counts the rows, and a row of {column:?} has {} more",
                row.len()
            );
            shape[within] = row[within];
        }
        let find = || {
            let widen = |places: Vec<usize>, (&len, &kept): (&usize, &usize)| {
                places
                    .into_iter()
                    .flat_map(|outer| (0..len).map(move |at| outer * kept + at % kept))
                    .collect()
            };
            let places = row.iter().zip(&shape).fold(vec![0], widen);
            let mut all = vec![Moments::NONE; shape.iter().product()];
            Scanner::each(&reader, |_, rows| add_rows(&mut all, &places, rows))?;
            let each = |of: fn(&Moments) -> f64| {
                all.iter().map(|own| if own.count > 0.0 { of(own) } else { f64::NAN }).collect()
            };
            Ok(ColumnStats {
                shape: shape.clone(),
                count: all.iter().map(|own| own.count as u64).collect(),
                mean: each(|own| own.mean),
                std: each(|own| (own.spread / own.count).sqrt()),
                min: each(|own| own.min),
                max: each(|own| own.max),
            })
        };
        let place = Saved::new(
            &format!("stats {kind} {shape:?}"),
            REVISION,
            std::slice::from_ref(&reader),
            &self.table().origin,
        )?;
        Saved::remember(place, find).at(|| format!("the statistics of {column:?}"))
    }
}
