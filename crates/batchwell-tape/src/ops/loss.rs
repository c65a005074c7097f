//! Losses. Each is a mean, and one number.

use std::ops::RangeInclusive;

use batchwell_column::{Result, bail, ensure};
use serde::Deserialize;

use super::{Back, Function, Rule, reduce::total};
use crate::{
    Tensor, Value,
    kernels::Kernel,
    lanes::Float,
    run::Env,
    tensor::{common_float, with_float},
};

/// Labels that mean that a row has none: a missing category, and PyTorch's `ignore_index`.
const UNLABELLED: [i64; 2] = [-1, -100];

/// How far the first operand is from the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// Of scores along the last axis, through a softmax, against classes or their probabilities.
    CrossEntropy,
    /// Of scores, through a sigmoid, against probabilities.
    BinaryCrossEntropy,
    /// Of values against values.
    SquaredError,
}

/// The sum of the losses, and their number. What computes it also writes its gradient for an operand, if `slopes` has room.
type Sum = (f64, usize);

impl Loss {
    fn cross_entropy<T: Float + Kernel>(
        scores: &Tensor,
        targets: &Tensor,
        which: usize,
        slopes: &mut [T],
    ) -> Result<Sum> {
        let Some((&classes, rows)) = scores.shape.split_last().filter(|(classes, _)| **classes > 0)
        else {
            bail!(Value, "it needs a score for each class")
        };
        let is_soft = targets.shape == scores.shape && targets.dtype.is_float();
        ensure!(
            is_soft || targets.shape[..] == *rows,
            Value,
            "it needs a class for each row of scores, or a probability for each score"
        );
        let (labels, chances) = if is_soft {
            (Vec::new().into(), targets.to::<T>()?)
        } else {
            (targets.integers("classes")?, Vec::new().into())
        };
        let (mut sum, mut count, mut powers) = (0.0, 0, vec![T::default(); classes]);
        for (row, scores) in scores.to::<T>()?.chunks_exact(classes).enumerate() {
            let label = labels.get(row).copied();
            if label.is_some_and(|label| UNLABELLED.contains(&label)) {
                continue;
            }
            ensure!(
                label.is_none_or(|label| (label as usize) < classes),
                Index,
                "the class {} is out of range: there are {classes}",
                labels[row]
            );
            let highest = scores
                .iter()
                .fold(scores[0], |most, &score| T::apply(Function::Maximum, [most, score, score]));
            powers
                .iter_mut()
                .zip(scores)
                .for_each(|(power, &score)| *power = (score - highest).exponential());
            let (all, chance) = (total(&powers), |at: usize| {
                label.map_or_else(
                    || chances[row * classes + at].into(),
                    |label| f64::from(label as usize == at),
                )
            });
            let surprise = |at: usize| libm::log(all) - (scores[at] - highest).into();
            let weight = label.map_or_else(|| (0..classes).map(chance).sum(), |_| 1.0);
            sum += label.map_or_else(
                || {
                    (0..classes)
                        .filter(|&at| chance(at) != 0.0)
                        .map(|at| chance(at) * surprise(at))
                        .sum()
                },
                |label| surprise(label as usize),
            );
            count += 1;
            for (at, slope) in slopes
                .iter_mut()
                .skip(row * classes)
                .take(classes)
                .enumerate()
                .filter(|_| which == 0 || is_soft)
            {
                *slope = T::of(if which == 0 {
                    weight / all * powers[at].into() - chance(at)
                } else {
                    surprise(at)
                });
            }
        }
        Ok((sum, count))
    }

    fn sum<T: Float + Kernel>(
        self,
        operands: &[&Value],
        which: usize,
        slopes: &mut [T],
    ) -> Result<Sum> {
        ensure!(
            operands[0].form == operands[1].form,
            Value,
            "their structures differ; use to_dense or padded"
        );
        let (guesses, targets) = (operands[0].items()?, operands[1].items()?);
        if self == Self::CrossEntropy {
            return Self::cross_entropy(guesses, targets, which, slopes);
        }
        let long =
            |of: &Tensor| of.shape.iter().copied().filter(|&len| len != 1).collect::<Vec<_>>();
        ensure!(
            long(guesses) == long(targets),
            Value,
            "the shapes may differ only by axes of length 1"
        );
        let mut sum = 0.0;
        for (nth, (&guess, &target)) in
            guesses.to::<f64>()?.iter().zip(&*targets.to::<f64>()?).enumerate()
        {
            let (loss, own) = match self {
                Self::SquaredError => {
                    ((guess - target).powi(2), [2.0 * (guess - target), 2.0 * (target - guess)])
                }
                _ => {
                    ensure!(
                        target.is_nan() || (0.0..=1.0).contains(&target),
                        Value,
                        "a target is {target}; they must be from 0 to 1"
                    );
                    let loss =
                        guess.max(0.0) - guess * target + libm::log1p(libm::exp(-guess.abs()));
                    (loss, [f64::apply(Function::Sigmoid, [guess; 3]) - target, -guess])
                }
            };
            sum += loss;
            slopes.get_mut(nth).into_iter().for_each(|slope| *slope = T::of(own[which]));
        }
        Ok((sum, guesses.len()))
    }
}

impl Rule for Loss {
    fn name(&self) -> String {
        super::snake_case(self)
    }

    fn operands(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn forward(&self, operands: &[&Value], _: &Env<'_>) -> Result<Value> {
        with_float!(common_float(&[&operands[0].data])?, T => {
            let (sum, count) = self.sum::<T>(operands, 0, &mut [])?;
            Tensor::of(&[], &[T::of(sum / count.max(1) as f64)]).map(Value::from)
        })
    }

    fn has_gradient(&self, _: usize) -> bool {
        true
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        let (dtype, like) = (back.output.data.dtype, &back.operands[back.which].data);
        with_float!(dtype, T => Tensor::from_zeros(dtype, &like.shape, env.buffers, |slopes: &mut [T]| {
            let (_, count) = self.sum(back.operands, back.which, slopes)?;
            let scale = T::of(back.gradient.data.number()? / count.max(1) as f64);
            // Subnormal gradients would slow every product that they enter.
            slopes.iter_mut().for_each(|slope| *slope = if slope.abs() < 1e-20 { 0.0 } else { *slope * scale });
            Ok(())
        }))
        .map(Value::from)
    }
}
