//! Drawing an epoch's rows by weight. Which rows a seed draws is a stored format.

use std::sync::Arc;

use batchwell_column::{Result, bail, check_room, ensure};
use batchwell_engine::{Scanner, Selection};
use batchwell_order::{Key, push_run};
use batchwell_store::check_interrupt;

use crate::{
    Dataset,
    dataset::{Groups, labels, value::Family},
};

/// What the weights and the draws of an epoch take for each row.
const DRAWING_BYTES: usize = 50;

/// How often rows are served, relative to each other.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Weights {
    /// A weight for each row.
    Rows(Arc<[f64]>),
    /// Each value of this column is served as often as any other.
    Balance(String),
    /// This column has the weight of each row.
    Column(String),
    /// Each combination of the values of these columns is served as often as any other.
    Combinations(Vec<String>),
}

pub(super) struct Weighing {
    weights: Arc<[f64]>,
    largest: f64,
    seed: u64,
}

fn values_of(dataset: &Dataset, name: &str) -> Result<Vec<f64>> {
    let (reader, mut weights) = (dataset.column_reader(name)?, Vec::new());
    let field = &reader.fields()[0];
    labels::check_single(field, "rows cannot be weighted by")?;
    ensure!(
        Family::of(&field.kind) == Some(Family::Number) && field.categories.is_none(),
        Type,
        "{name:?} holds no amounts to weigh rows by; to balance its classes, give its name alone"
    );
    Scanner::each(&reader, |first, rows| {
        let gap =
            rows.missing.as_ref().and_then(|mask| mask.bytes().iter().position(|&flag| flag != 0));
        if let Some(row) = gap {
            bail!(
                Value,
                "{name:?} is missing in row {}, so that row has no weight; filter such rows out",
                first + row as u64
            );
        }
        rows.dense()?.to_vec::<f64>().map(|values| weights.extend(values))
    })?;
    Ok(weights)
}

fn balanced(classes: &Groups) -> Arc<[f64]> {
    let each = |(rows, class): &(std::ops::Range<u64>, usize)| {
        std::iter::repeat_n(1.0 / classes.sizes[*class] as f64, (rows.end - rows.start) as usize)
    };
    classes.runs.iter().flat_map(each).collect()
}

impl Weighing {
    pub(super) fn new(weights: &Weights, dataset: &Dataset, seed: u64) -> Result<Self> {
        check_room((dataset.len() as usize).saturating_mul(DRAWING_BYTES))?;
        let weights: Arc<[f64]> = match weights {
            Weights::Rows(weights) => weights.clone(),
            Weights::Column(name) => values_of(dataset, name)?.into(),
            Weights::Balance(name) => balanced(&dataset.classes(name)?),
            Weights::Combinations(names) => balanced(&dataset.combinations(names)?),
        };
        let (count, rows) = (weights.len() as u64, dataset.len());
        ensure!(count == rows, Value, "there are {count} weights, but the dataset has {rows} rows");
        for (row, weight) in weights.iter().enumerate() {
            ensure!(
                weight.is_finite() && *weight >= 0.0,
                Value,
                "the weight of row {row} is {weight}; weights must be finite, and at least 0"
            );
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        ensure!(largest > 0.0 || rows == 0, Value, "every weight is 0");
        Ok(Self { weights, largest, seed })
    }

    /// Tells these weights from others, in a saved state.
    pub(super) fn digest(&self) -> String {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&self.weights)))
    }

    /// As many rows as there are weights, in rising order, so that runs of them still share blocks.
    ///
    /// The weights are laid end to end and cut into that many equal strata, and one point is drawn
    /// in each. `positions`, if given, says which weight each row has.
    pub(super) fn draw(&self, epoch: u64, positions: Option<&Selection>) -> Result<Selection> {
        let (count, key) = (self.weights.len() as u64, Key::new(self.seed, "weights").with(epoch));
        let weight = |row: u64| {
            self.weights[positions.map_or(row, |positions| positions.row(row)) as usize]
                / self.largest
        };
        let stratum = (0..count).map(weight).sum::<f64>() / count as f64;
        // Rounding must not carry the last point past the last row that has any weight.
        let last = (0..count).rfind(|&row| weight(row) > 0.0).unwrap_or(0);
        let (mut runs, mut next, mut end) = (Vec::new(), 0, 0.0);
        for nth in 0..count {
            if nth % (1 << 20) == 0 {
                check_interrupt()?;
            }
            let point = (nth as f64 + key.with(nth).fraction()) * stratum;
            while end <= point && next <= last {
                (end, next) = (end + weight(next), next + 1);
            }
            push_run(&mut runs, next - 1..next);
        }
        Ok(Selection::new(runs))
    }
}
