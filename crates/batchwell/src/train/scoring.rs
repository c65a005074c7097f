//! Running a ready model over a loader.

use batchwell_column::{Result, ensure};
use batchwell_engine::Batch;
use batchwell_tape::{Plan, Run, Slots, Tensor, Value};

use super::{Model, Task, batch_inputs};
use crate::{Dataset, Loader, LoaderOptions, Step};

/// How good a model is on some rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// `accuracy` or `rmse`.
    pub name: &'static str,
    /// Its value.
    pub value: f64,
}

/// Makes a plan's inputs of a batch, on a loader's threads.
pub trait Inputs: Fn(&Plan, Batch, Step) -> Result<Slots> + Send + Sync + 'static {}
impl<F: Fn(&Plan, Batch, Step) -> Result<Slots> + Send + Sync + 'static> Inputs for F {}

/// Gives `take` the rows and the outputs of each batch that is no filler.
fn each(
    plan: &Plan,
    loader: &Loader,
    inputs: impl Inputs,
    mut take: impl FnMut(&[u64], Vec<Value>) -> Result<()>,
) -> Result<()> {
    let plan = plan.clone();
    let run = move |batch: Batch, step| {
        let rows = (!batch.is_filler).then(|| batch.rows.clone());
        rows.map(|rows| Ok((rows, plan.run(&inputs(&plan, batch, step)?, &Run::default())?)))
            .transpose()
    };
    loader
        .iter_with(run)
        .try_for_each(|made| made?.map_or(Ok(()), |(rows, outputs)| take(&rows, outputs)))
}

impl Model {
    /// The inputs of a model that reads a batch's columns as they are.
    pub fn columns_as_inputs(plan: &Plan, batch: Batch, _: Step) -> Result<Slots> {
        batch_inputs(plan, batch)
    }

    fn encoding<F: Inputs>(&self, inputs: F) -> impl Inputs + use<F> {
        let encoder = self.encoder.clone();
        move |plan: &Plan, batch, step| inputs(plan, encoder.encode(batch)?, step)
    }

    /// Gives `take` the place and the value of each label that is not missing.
    fn each_label(&self, dataset: &Dataset, mut take: impl FnMut(usize, f64)) -> Result<()> {
        let width = if self.task() == Task::Regress { self.outputs() } else { 1 };
        let options = LoaderOptions::new(4096).world_size(1);
        let loader = Loader::new(&dataset.select([&self.spec.y])?, options)?;
        each(&self.network.labelling, &loader, Self::columns_as_inputs, |_, outputs| {
            for (at, &label) in outputs[0].data.to::<f64>()?.iter().enumerate() {
                if label >= 0.0 || self.task() == Task::Regress && !label.is_nan() {
                    take(at % width, label);
                }
            }
            Ok(())
        })
    }

    fn outputs(&self) -> usize {
        self.widths()[self.widths().len() - 1]
    }

    /// The score on `test` of always guessing the commonest class of `train`, or its mean.
    pub fn baseline(&self, train: &Dataset, test: &Dataset) -> Result<f64> {
        let (is_class, mut totals) =
            (self.task() == Task::Classify, vec![[0.0; 2]; self.outputs()]);
        self.each_label(train, |at, label| {
            if let Some([count, sum]) = totals.get_mut(if is_class { label as usize } else { at }) {
                (*count, *sum) = (*count + 1.0, *sum + label);
            }
        })?;
        let commonest = (0..totals.len()).rev().max_by_key(|&class| totals[class][0] as u64);
        let (mut sum, mut count) = (0.0, 0.0);
        self.each_label(test, |at, label| {
            count += 1.0;
            sum += match is_class {
                true => f64::from(Some(label as usize) == commonest),
                false => (label - totals[at][1] / totals[at][0]).powi(2),
            };
        })?;
        Ok(if is_class { sum / count } else { f64::sqrt(sum / count) })
    }

    /// The class of each row of scores.
    pub fn best(&self, scores: &Tensor) -> Result<Vec<i64>> {
        let best = |row: &[f64]| {
            (0..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }) as i64
        };
        let scores = scores.to::<f64>()?;
        ensure!(
            !scores.iter().any(|score| score.is_nan()),
            Value,
            "a score is NaN; look for NaN or infinities in the data"
        );
        Ok(scores.chunks(self.outputs()).map(best).collect())
    }

    /// Gives `take` the rows of each batch, with a score for each class or the predicted numbers.
    pub fn predict(
        &self,
        loader: &Loader,
        inputs: impl Inputs,
        mut take: impl FnMut(&[u64], &Tensor) -> Result<()>,
    ) -> Result<()> {
        self.check(loader)?;
        each(&self.network.predicting, loader, self.encoding(inputs), |rows, outputs| {
            take(rows, &outputs[0].data)
        })
    }

    /// The accuracy or the root mean square error, over the rows that have a label.
    pub fn evaluate(&self, loader: &Loader, inputs: impl Inputs) -> Result<Metric> {
        self.check(loader)?;
        let (mut sum, mut count) = (0.0, 0u64);
        each(&self.network.testing, loader, self.encoding(inputs), |_, outputs| {
            let (scores, targets) = (&outputs[0].data, outputs[1].data.to::<f64>()?);
            let results: Vec<f64> = match self.task() {
                Task::Classify => self
                    .best(scores)?
                    .iter()
                    .zip(&*targets)
                    .filter(|(_, class)| **class >= 0.0)
                    .map(|(&best, &class)| f64::from(best as f64 == class))
                    .collect(),
                Task::Regress => scores
                    .to::<f64>()?
                    .iter()
                    .zip(&*targets)
                    .filter(|(_, target)| !target.is_nan())
                    .map(|(score, target)| (score - target).powi(2))
                    .collect(),
            };
            (sum, count) = (sum + results.iter().sum::<f64>(), count + results.len() as u64);
            Ok(())
        })?;
        ensure!(count > 0, Value, "no row to test on has a label");
        Ok(match self.task() {
            Task::Classify => Metric { name: "accuracy", value: sum / count as f64 },
            Task::Regress => Metric { name: "rmse", value: (sum / count as f64).sqrt() },
        })
    }
}
