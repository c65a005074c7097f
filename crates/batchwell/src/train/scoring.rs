//! Running a ready model over a loader.

use batchwell_column::{Result, ensure};
use batchwell_engine::Batch;
use batchwell_tape::{Plan, Run, Slots, Tensor, Value};

use super::{Model, Task, batch_inputs};
use crate::{Loader, Step};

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
        Ok(scores.chunks(self.widths()[self.widths().len() - 1]).map(best).collect())
    }

    /// Gives `take` the rows of each batch, with a score for each class or the predicted numbers.
    pub fn predict(
        &self,
        loader: &Loader,
        inputs: impl Inputs,
        mut take: impl FnMut(&[u64], &Tensor) -> Result<()>,
    ) -> Result<()> {
        self.check(loader)?;
        each(&self.network.predicting, loader, inputs, |rows, outputs| take(rows, &outputs[0].data))
    }

    /// The accuracy or the root mean square error, over the rows that have a label.
    pub fn evaluate(&self, loader: &Loader, inputs: impl Inputs) -> Result<Metric> {
        self.check(loader)?;
        let (mut sum, mut count) = (0.0, 0u64);
        each(&self.network.testing, loader, inputs, |_, outputs| {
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
