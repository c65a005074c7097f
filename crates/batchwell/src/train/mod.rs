//! Training on a loader's batches, with checkpoints; and the ready models.

mod columns;
mod encoding;
mod features;
mod model;
mod network;
mod scoring;

use std::path::PathBuf;

use batchwell_column::{Result, ensure, error};
use batchwell_engine::Batch;
use batchwell_order::Key;
use batchwell_store::check_interrupt;
use batchwell_tape::{Plan, Run, Slots, Trainer, Weights};
pub use columns::ChosenColumns;
pub use model::{Architecture, Model, ModelOptions, Task};
pub use scoring::{Inputs, Metric};
use serde::{Deserialize, Serialize};

use crate::{Loader, State, Step, loader::take_input};

/// Makes floats of integers that have gaps, with NaN in those. A category has its code -1.
fn show_gaps(field: &crate::Field, column: &mut crate::Column) -> Result<()> {
    let (Some(mask), Ok(dense)) = (&column.missing, column.dense()) else { return Ok(()) };
    if mask.bytes().contains(&1)
        && field.categories.is_none()
        && (dense.dtype().is_integer() || dense.dtype() == crate::DType::Bool)
    {
        let mut numbers = dense.to_vec::<f64>()?;
        let each = (numbers.len() / mask.bytes().len()).max(1);
        numbers
            .chunks_mut(each)
            .zip(mask.bytes())
            .filter(|(_, flag)| **flag != 0)
            .for_each(|(gap, _)| gap.fill(f64::NAN));
        column.values =
            crate::Dense::from_slice(&numbers).reshaped(dense.rows(), dense.row_shape())?.into();
    }
    Ok(())
}

/// The plan's inputs, filled from the columns of their names. A missing number is NaN.
pub fn batch_inputs(plan: &Plan, mut batch: Batch) -> Result<Slots> {
    plan.check_columns(&batch.fields)?;
    batch
        .fields
        .iter()
        .zip(&mut batch.columns)
        .try_for_each(|(field, column)| show_gaps(field, column))?;
    let mut inputs = plan.inputs().clone();
    for (slot, name) in plan.used_inputs() {
        take_input(&mut batch, name)?.into_iter().for_each(|value| inputs.set(slot, value));
    }
    Ok(inputs)
}

/// How long to train, and where to keep a checkpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The epochs in all, those before a resume included.
    pub epochs: u64,
    /// Whether the learning rate falls in a straight line to zero.
    pub decays: bool,
    /// A file that is written after each epoch. If it is there at the start, training goes on from it.
    pub checkpoint: Option<PathBuf>,
    /// It is also written after every so many steps.
    pub checkpoint_steps: u64,
    /// What is being trained. A checkpoint with another label is refused.
    pub label: String,
}

/// Where training stands after a step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The steps so far.
    pub steps: u64,
    /// About how many there will be.
    pub total_steps: u64,
    /// The loss of this step.
    pub loss: f64,
}

/// What a checkpoint holds beside its tensors. This is a stored format.
#[derive(Serialize, Deserialize)]
struct Ledger {
    /// As JSON text, which is only compared.
    optimizer: String,
    label: String,
    /// The epochs and the batch size that the rate falls over, if it falls.
    decay: Option<(u64, u64)>,
    steps: u64,
    /// Those of the first epoch.
    epoch_steps: u64,
    /// The bits of the mean loss of each finished epoch.
    losses: Vec<u64>,
    /// The bits of the sum of the losses of the epoch in progress, and its rows.
    partial: (u64, u64),
    loader: String,
}

impl Fit {
    /// Training for some epochs at a constant rate, with no checkpoint.
    pub fn new(epochs: u64) -> Self {
        Self {
            epochs,
            decays: false,
            checkpoint: None,
            checkpoint_steps: 1000,
            label: String::new(),
        }
    }

    /// Trains on the columns of the loader's batches, and gives the mean loss of each epoch.
    pub fn run(
        &self,
        trainer: &mut Trainer,
        loader: &Loader,
        report: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let plan = trainer.plan().clone();
        self.run_with(trainer, loader, move |batch, _| batch_inputs(&plan, batch), report)
    }

    /// Likewise, on what `inputs` makes of each batch on the loader's threads.
    pub fn run_with(
        &self,
        trainer: &mut Trainer,
        loader: &Loader,
        inputs: impl Fn(Batch, Step) -> Result<Slots> + Clone + Send + Sync + 'static,
        mut report: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Vec<f64>> {
        ensure!(self.checkpoint_steps > 0, Value, "checkpoint_steps must be at least 1");
        ensure!(
            loader.ranks()?.world_size == 1,
            Value,
            suggest = ["world_size"],
            "fit trains in one process; give its loader world_size=1"
        );
        let mut ledger = self.begin(trainer, loader)?;
        let total_steps = self.epochs.saturating_mul(ledger.epoch_steps);
        while (ledger.losses.len() as u64) < self.epochs {
            let inputs = inputs.clone();
            for made in loader.iter_with(move |batch, step| {
                Ok((batch.positions().to_vec(), step, inputs(batch, step)?))
            }) {
                let (positions, step, inputs) = made?;
                let run = Run {
                    seed: Key::new(step.epoch_random, "fit").bits(),
                    positions: &positions,
                    step: step.random,
                    is_training: true,
                };
                let scale = if self.decays {
                    (1.0 - ledger.steps as f64 / total_steps as f64).max(0.0)
                } else {
                    1.0
                };
                let loss = trainer
                    .step(&inputs, &run, scale)
                    .map_err(|failure| self.with_advice(failure))?;
                let (sum, rows) = (
                    f64::from_bits(ledger.partial.0) + loss * positions.len() as f64,
                    ledger.partial.1 + positions.len() as u64,
                );
                let is_last = loader.epoch() != step.epoch;
                (ledger.steps, ledger.partial) =
                    (ledger.steps + 1, if is_last { (0, 0) } else { (sum.to_bits(), rows) });
                ledger.losses.extend(is_last.then(|| (sum / rows as f64).to_bits()));
                // First, so that what it feeds to the loader is in the checkpoint.
                report(Progress { steps: ledger.steps, total_steps, loss })?;
                if is_last || ledger.steps % self.checkpoint_steps == 0 {
                    self.save(trainer, loader, &mut ledger)?;
                }
                check_interrupt()?;
            }
        }
        Ok(ledger.losses.into_iter().map(f64::from_bits).collect())
    }

    fn with_advice(&self, failure: crate::Error) -> crate::Error {
        match self
            .checkpoint
            .as_ref()
            .filter(|path| failure.kind() == crate::ErrorKind::Diverged && path.exists())
        {
            Some(path) => {
                error!(
                    Diverged,
                    from = &failure,
                    "{failure}. {} is the last good checkpoint",
                    path.display()
                )
            }
            None => failure,
        }
    }

    fn begin(&self, trainer: &mut Trainer, loader: &Loader) -> Result<Ledger> {
        let (optimizer, epoch_steps) =
            (serde_json::json!(trainer.optimizer()).to_string(), loader.steps()?);
        let decay = self.decays.then(|| (self.epochs, loader.options().batch_size));
        ensure!(epoch_steps > 0, Value, "the loader has no batch to train on");
        let Some(path) = self.checkpoint.as_ref().filter(|path| path.exists()) else {
            return Ok(Ledger {
                optimizer,
                label: self.label.clone(),
                decay,
                steps: 0,
                epoch_steps,
                losses: Vec::new(),
                partial: (0, 0),
                loader: String::new(),
            });
        };
        let Weights { tensors, about } = Weights::load(path)?;
        let mut resume = || {
            let ledger: Ledger = serde_json::from_str(&about)
                .map_err(|_| error!(Value, "it is not a checkpoint"))?;
            ensure!(
                ledger.optimizer == optimizer,
                Value,
                "it has the optimizer {}",
                ledger.optimizer
            );
            ensure!(
                ledger.label == self.label,
                Value,
                "it is of the model {}, not {}",
                ledger.label,
                self.label
            );
            let schedule = ledger.decay.map_or("is constant".into(), |(epochs, rows)| {
                format!("falls over {epochs} epochs in batches of {rows}")
            });
            ensure!(ledger.decay == decay, Value, "its learning rate {schedule}");
            ensure!(
                ledger.losses.len() as u64 <= self.epochs,
                Value,
                "it is past {} epochs already",
                self.epochs
            );
            trainer.restore(&tensors, ledger.steps)?;
            loader.restore(&State::from_json(&ledger.loader)?).map(|()| ledger)
        };
        resume().map_err(|failure: crate::Error| {
            let file = path.display().to_string();
            failure
                .at(format!("{file} cannot be resumed (delete it to start afresh)"))
                .about_file(&file)
        })
    }

    fn save(&self, trainer: &Trainer, loader: &Loader, ledger: &mut Ledger) -> Result<()> {
        let tensors = trainer.tensors();
        if let Some((name, _)) = tensors
            .iter()
            .find(|(_, tensor)| !batchwell_tape::Value::from(tensor.clone()).is_finite())
        {
            return Err(self.with_advice(error!(
                Diverged,
                "{name:?} is not finite after step {}; lower the learning rate", ledger.steps
            )));
        }
        let Some(path) = &self.checkpoint else { return Ok(()) };
        ledger.loader = loader.state()?.to_json();
        Weights { tensors, about: serde_json::json!(ledger).to_string() }.save(path)
    }
}
