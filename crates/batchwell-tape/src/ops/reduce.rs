//! Sums, means and extremes along axes.

use std::ops::RangeInclusive;

use batchwell_column::{DType, Result, Shape, ensure};
use serde::Deserialize;

use super::{Back, Function, Rule, function::at_stored_positions};
use crate::{
    Tensor, Value,
    kernels::Kernel,
    lanes::{Float, Lane, lane_of, with_lane},
    run::Env,
    tensor::{axes_of, float_for, promote, with_float},
    view::View,
};

/// What many values are reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    /// The place of the first greatest.
    Argmax,
}

/// A reduction along some axes.
#[derive(Clone, Debug, Deserialize)]
pub struct Reduce {
    /// Which.
    pub how: Reduction,
    /// All by default.
    pub axes: Option<Vec<i64>>,
    /// Whether they stay, with length 1.
    pub keeps_axes: bool,
}

/// The sum, in float64 and in several strands, which is both exact enough and quick.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(super) fn total<T: Float>(values: &[T]) -> f64 {
    let ((runs, rest), mut strands) = (values.as_chunks::<16>(), [0f64; 16]);
    runs.iter()
        .for_each(|run| strands.iter_mut().zip(run).for_each(|(sum, &value)| *sum += value.into()));
    strands
        .into_iter()
        .chain(rest.iter().map(|&value| value.into()))
        .fold(0.0, |sum, part| sum + part)
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn sum_rows<T: Float>(block: &[T], scale: f64, out: &mut [T]) {
    if let [only] = out {
        return *only = T::of(total(block) * scale);
    }
    let mut sums = vec![0f64; out.len()];
    block
        .chunks_exact(out.len())
        .for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value.into()));
    out.iter_mut().zip(sums).for_each(|(out, sum)| *out = T::of(sum * scale));
}

fn fold_rows<T: Lane>(block: &[T], out: &mut [T], function: impl Fn([T; 3]) -> T) {
    let mut rows = block.chunks_exact(out.len());
    match rows.next() {
        Some(first) => out.copy_from_slice(first),
        None => out.fill(T::default()),
    }
    rows.for_each(|row| {
        out.iter_mut().zip(row).for_each(|(out, &value)| *out = function([*out, value, value]))
    });
}

impl Reduction {
    /// Reduces `of` along `axes`, which rise, and stay with length 1.
    pub(super) fn along(self, of: &Tensor, axes: &[usize], env: &Env<'_>) -> Result<Tensor> {
        let joint = promote([(of.dtype, false)].into_iter())?;
        let lane = if self == Self::Mean { float_for(joint) } else { lane_of(joint) };
        ensure!(
            self != Self::Argmax || axes.len() == 1 || axes.len() == of.shape.len(),
            Value,
            "it takes one axis, or all"
        );
        let mut result = of.cast(lane, env.buffers)?;
        for run in axes.chunk_by(|a, b| a + 1 == *b).rev() {
            result = self.along_run(&result, run[0]..run[0] + run.len(), env)?;
        }
        match self {
            Self::Argmax if axes.is_empty() => Tensor::zeros(DType::I64, &[]),
            Self::Max | Self::Min => result.cast(joint, env.buffers),
            _ => Ok(result),
        }
    }

    fn along_run(self, of: &Tensor, axes: std::ops::Range<usize>, env: &Env<'_>) -> Result<Tensor> {
        let (len, width): (usize, usize) =
            (of.shape[axes.clone()].iter().product(), of.shape[axes.end..].iter().product());
        ensure!(
            len > 0 || matches!(self, Self::Sum | Self::Mean),
            Value,
            "there are no values to take it of"
        );
        let mut shape = of.shape.clone();
        shape[axes].fill(1);
        let block = |nth: usize| nth * len * width..(nth + 1) * len * width;
        if self == Self::Argmax {
            return with_lane!(of.dtype, T => Tensor::filled(DType::I64, &shape, env.buffers, |out| env.in_rows(out, width, |nth, out| {
                let block = &of.values::<T>()[block(nth)];
                out.iter_mut().enumerate().for_each(|(at, out)| *out = argmax(block[at..].iter().step_by(width)) as i64);
                Ok(())
            })));
        }
        if of.dtype != DType::I64 && matches!(self, Self::Sum | Self::Mean) {
            let scale = if self == Self::Mean { 1.0 / len as f64 } else { 1.0 };
            return with_float!(of.dtype, T => Tensor::filled(of.dtype, &shape, env.buffers, |out| env.in_rows(out, width, |nth, out| {
                sum_rows(&of.values::<T>()[block(nth)], scale, out);
                Ok(())
            })));
        }
        with_lane!(of.dtype, T => Tensor::filled(of.dtype, &shape, env.buffers, |out| env.in_rows(out, width, |nth, out| {
            let block = &of.values::<T>()[block(nth)];
            match self {
                Self::Max => fold_rows(block, out, |own| T::apply(Function::Maximum, own)),
                Self::Min => fold_rows(block, out, |own| T::apply(Function::Minimum, own)),
                _ => fold_rows(block, out, |own| T::apply(Function::Add, own)),
            }
            Ok(())
        })))
    }
}

/// The place of the first NaN, else of the first greatest value.
pub(super) fn argmax<'a, T: Lane>(values: impl Iterator<Item = &'a T>) -> usize {
    let is_beaten = |best: &T, value: &T| {
        best.partial_cmp(best).is_some()
            && best.partial_cmp(value).is_none_or(|order| order.is_lt())
    };
    values
        .enumerate()
        .reduce(|best, next| if is_beaten(best.1, next.1) { next } else { best })
        .map_or(0, |(at, _)| at)
}

impl Reduce {
    /// The operand's shape as it is written out, and the axes, rising.
    fn resolve(&self, of: &Value) -> Result<(Shape, Shape)> {
        ensure!(
            of.form.levels.is_empty(),
            Type,
            "it takes no ragged value; use padded, or a segment operation"
        );
        let shape = of
            .form
            .sparse
            .as_ref()
            .map_or(of.data.shape.clone(), |pattern| pattern.shape()[..].into());
        let mut axes = self
            .axes
            .as_ref()
            .map_or(Ok((0..shape.len()).collect()), |axes| axes_of(axes, shape.len()))?;
        axes.sort_unstable();
        Ok((shape, axes))
    }
}

impl Rule for Reduce {
    fn name(&self) -> String {
        super::snake_case(&self.how)
    }

    fn operands(&self) -> RangeInclusive<usize> {
        1..=1
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let (of, (_, axes)) = (operands[0], self.resolve(operands[0])?);
        let kept = match (&of.form.sparse, self.how, &axes[..]) {
            (Some(pattern), Reduction::Sum, [1]) if of.data.dtype.is_float() => {
                with_float!(float_for(of.data.dtype), T => {
                    let (values, rows) = (of.data.to::<T>()?, pattern.offsets.rows());
                    Tensor::of(&[rows, 1], &(0..rows).map(|row| T::of(total(&values[pattern.offsets.row(row)]))).collect::<Vec<_>>())?
                })
            }
            _ => self.how.along(&of.dense_items(env.buffers)?, &axes, env)?,
        };
        let stays = |&axis: &usize| self.keeps_axes || !axes.contains(&axis);
        Ok(kept
            .reshaped(
                &(0..kept.shape.len())
                    .filter(stays)
                    .map(|axis| kept.shape[axis])
                    .collect::<Shape>(),
            )?
            .into())
    }

    fn has_gradient(&self, _: usize) -> bool {
        self.how != Reduction::Argmax
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        let (of, (shape, axes)) = (back.operands[0], self.resolve(back.operands[0])?);
        let kept: Shape = (0..shape.len())
            .map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] })
            .collect();
        let gradient = back.gradient.data.reshaped(&kept)?;
        let each = match self.how {
            Reduction::Sum => gradient,
            Reduction::Mean => Function::Divide.compute(
                &[
                    &gradient,
                    &Tensor::weak(axes.iter().map(|&axis| shape[axis] as f64).product::<f64>()),
                ],
                env,
            )?,
            _ => {
                // Equal extremes share the gradient.
                let is_extreme = Function::Equal.compute(
                    &[&of.dense_items(env.buffers)?, &back.output.data.reshaped(&kept)?],
                    env,
                )?;
                let share = Function::Divide
                    .compute(&[&gradient, &Reduction::Sum.along(&is_extreme, &axes, env)?], env)?;
                Function::Multiply.compute(&[&share, &is_extreme], env)?
            }
        };
        match &of.form.sparse {
            Some(pattern) => at_stored_positions(&each, pattern, env),
            None => View::stretched(&each.shape, &shape).gather(&each, env.buffers),
        }
        .map(Value::from)
    }
}
