//! Training the parameters of a plan, a step at a time.

use batchwell_column::{Result, ensure, error};
use batchwell_store::PerProcess;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::{Method, Optimizer, Plan, Run, Slots, Tensor};

const MOMENTS: [&str; 2] = ["optimizer/first/", "optimizer/second/"];

/// A plan whose parameters move, with the optimiser's state. Results never depend on its threads.
pub struct Trainer {
    plan: Plan,
    loss: String,
    optimizer: Optimizer,
    moments: Vec<[Tensor; 2]>,
    steps: u64,
    threads: usize,
    pool: PerProcess<Option<ThreadPool>>,
}

impl Trainer {
    /// A trainer that lowers the output `loss`.
    pub fn new(plan: &Plan, loss: &str, optimizer: Optimizer, threads: usize) -> Result<Self> {
        optimizer.check()?;
        ensure!(
            plan.backward(loss)?.1.contains(&true),
            Value,
            "{loss:?} depends on no parameter, so there is nothing to train"
        );
        let moments = |like: &Tensor| {
            let second =
                if matches!(optimizer.method, Method::Adam { .. }) { like.shape() } else { &[0] };
            Ok([Tensor::zeros(like.dtype, &like.shape)?, Tensor::zeros(like.dtype, second)?])
        };
        let moments =
            plan.parameters.iter().map(|(_, value)| moments(&value.data)).collect::<Result<_>>()?;
        Ok(Self {
            plan: plan.clone(),
            loss: loss.into(),
            optimizer,
            moments,
            steps: 0,
            threads,
            pool: PerProcess::default(),
        })
    }

    /// The plan, with the parameters as they are now.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The optimiser.
    pub fn optimizer(&self) -> Optimizer {
        self.optimizer
    }

    /// The steps so far.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Makes a step at `scale` times the learning rate, and gives the loss before it.
    /// If that or a gradient is not finite, it is an error, and nothing changes.
    pub fn step(&mut self, inputs: &Slots, run: &Run<'_>, scale: f64) -> Result<f64> {
        ensure!(
            (0.0..f64::INFINITY).contains(&scale),
            Value,
            "lr_scale must be finite, and at least 0"
        );
        let start = || {
            ThreadPoolBuilder::new()
                .num_threads(self.threads)
                .thread_name(|_| "batchwell-train".into())
                .build()
                .ok()
        };
        let pool = if self.threads > 1 { self.pool.get_or(start).as_ref() } else { None };
        let Self { plan, loss, optimizer, moments, steps, .. } = self;
        let mut work = || {
            let (loss, gradients) = plan.descend(loss, inputs, &plan.env(run, pool.is_some()))?;
            let hint = "look for NaN or huge values in the data, or lower the learning rate";
            ensure!(loss.is_finite(), Diverged, "the loss is {loss} at step {steps}; {hint}");
            for (gradient, name) in gradients.iter().zip(plan.parameters.names()) {
                let is_finite = gradient
                    .clone()
                    .is_none_or(|gradient| crate::Value::from(gradient).is_finite());
                ensure!(
                    is_finite,
                    Diverged,
                    "the gradient of {name:?} is not finite at step {steps}; {hint}"
                );
            }
            *steps += 1;
            for ((weights, gradient), moments) in
                plan.parameters.values_mut().zip(&gradients).zip(&mut *moments)
            {
                gradient.iter().for_each(|gradient| {
                    optimizer.update(&mut weights.data, gradient, moments, *steps, scale)
                });
            }
            Ok(loss)
        };
        match pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// The parameters and the optimiser's moments, by name.
    pub fn tensors(&self) -> Vec<(String, Tensor)> {
        let own = |((name, value), moments): ((&String, &crate::Value), &[Tensor; 2])| {
            let [first, second] =
                [0, 1].map(|nth| (format!("{}{name}", MOMENTS[nth]), moments[nth].clone()));
            [(name.clone(), value.data.clone()), first, second]
        };
        self.plan.parameters.iter().zip(&self.moments).flat_map(own).collect()
    }

    /// Goes on from what [`Trainer::tensors`] gave after `steps` steps.
    pub fn restore(&mut self, saved: &[(String, Tensor)], steps: u64) -> Result<()> {
        let find = |(name, like): (String, Tensor)| {
            let (_, found) = saved
                .iter()
                .find(|(known, _)| *known == name)
                .ok_or_else(|| error!(Value, "it has no {name:?}"))?;
            ensure!(
                (found.dtype, &found.shape) == (like.dtype, &like.shape),
                Value,
                "its {name:?} is {found}, not {like}"
            );
            Ok(found.clone())
        };
        let found: Vec<Tensor> = self.tensors().into_iter().map(find).collect::<Result<_>>()?;
        ensure!(found.len() == saved.len(), Value, "it has more parameters than this model");
        for ((weights, moments), [saved, first, second]) in
            self.plan.parameters.values_mut().zip(&mut self.moments).zip(found.as_chunks().0)
        {
            (weights.data, *moments) = (saved.clone(), [first.clone(), second.clone()]);
        }
        self.steps = steps;
        Ok(())
    }
}
