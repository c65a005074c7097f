//! Datasets that a loader draws from by weight.

use std::collections::HashSet;

use batchwell_column::{Dense, Field, Result, Strings, ensure};
use batchwell_engine::Repeated;

use crate::{Dataset, dataset::Table};

const SOURCE: &str = "@source";
const MOST_SOURCES: usize = 4096;
const MOST_ROWS: u64 = 1 << 56;

/// One source of a mixture.
#[derive(Clone, Debug)]
pub(crate) struct Ingredient {
    pub(crate) name: String,
    /// Its share of the rows. The shares sum to 1.
    pub(crate) share: f64,
    /// A state is held to this, so that other sources may come and go.
    pub(crate) given: Dataset,
    /// With the types of the mixture, and the column `@source`.
    pub(crate) served: Dataset,
}

/// Named datasets with the same columns, from which [`Loader::mixing`](crate::Loader::mixing) draws
/// rows in fixed proportions. Its batches have the column `@source`.
#[derive(Clone, Debug)]
pub struct Mixture {
    pub(crate) sources: Vec<Ingredient>,
    /// The sources end to end.
    pub(crate) all: Dataset,
    rows: u64,
    warnings: Vec<String>,
}

impl Mixture {
    /// As [`Dataset::node_column`].
    pub fn node_column(&self) -> Option<&batchwell_column::Field> {
        self.all.node_column()
    }

    /// A mixture with a weight for each source, by default its number of rows. An epoch has `rows`
    /// rows, by default as many as all sources have.
    pub fn new(
        sources: &[(String, Dataset)],
        weights: Option<&[f64]>,
        rows: Option<u64>,
    ) -> Result<Self> {
        ensure!(
            (1..=MOST_SOURCES).contains(&sources.len()),
            Value,
            "a mixture needs from 1 to {MOST_SOURCES} sources"
        );
        let sizes: Vec<f64> = sources.iter().map(|(_, dataset)| dataset.len() as f64).collect();
        let (weights, mut names) = (weights.unwrap_or(&sizes), HashSet::new());
        ensure!(
            weights.len() == sources.len(),
            Value,
            "there are {} weights for {} sources",
            weights.len(),
            sources.len()
        );
        for ((name, dataset), weight) in sources.iter().zip(weights) {
            ensure!(names.insert(name), Value, "two sources are called {name:?}");
            ensure!(
                !dataset.is_empty(),
                Value,
                "the source {name:?} has no rows; leave it out, or see whether a filter or the length of a packed row took them all"
            );
            ensure!(
                weight.is_finite() && *weight >= 0.0,
                Value,
                "the weight of {name:?} is {weight}; weights must be finite, and at least 0"
            );
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        ensure!(largest > 0.0, Value, "every weight is 0");
        let sum: f64 = weights.iter().map(|weight| weight / largest).sum();

        let named = sources.iter().map(|(name, dataset)| (format!("the source {name:?}"), dataset));
        let (alike, warnings) = Dataset::made_alike(&named.collect::<Vec<_>>())?;
        let field = Field::category(
            SOURCE,
            std::sync::Arc::new(Strings::from_text(sources.iter().map(|(name, _)| &**name)).into()),
        );
        let ingredient = |(nth, dataset): (usize, Dataset)| {
            let mut table: Table = dataset.table().clone();
            let code = Dense::from_slice(&[nth as i64]).into();
            table.columns.push(Repeated::column(field.clone(), code, [table.rows]));
            let ((name, given), share) = (sources[nth].clone(), weights[nth] / largest / sum);
            Ok(Ingredient {
                name,
                share,
                given,
                served: Dataset::new(table, dataset.selection().clone())?,
            })
        };
        let sources: Vec<Ingredient> =
            alike.into_iter().enumerate().map(ingredient).collect::<Result<_>>()?;
        let all = Dataset::joined(
            &sources.iter().map(|source| source.served.clone()).collect::<Vec<_>>(),
        )?;
        let rows = rows.unwrap_or(all.len());
        ensure!(
            (1..=MOST_ROWS).contains(&rows),
            Value,
            "an epoch of a mixture must have from 1 to 2**56 rows, not {rows}"
        );
        Ok(Self { sources, all, rows, warnings })
    }

    /// The rows of an epoch.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The name of each source, and its share of the rows. The shares sum to 1.
    pub fn shares(&self) -> impl Iterator<Item = (&str, f64)> {
        self.sources.iter().map(|source| (&*source.name, source.share))
    }

    /// The sources end to end, with the columns of a batch.
    pub fn concatenated(&self) -> &Dataset {
        &self.all
    }

    /// What the user should know about how the columns were made alike.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
