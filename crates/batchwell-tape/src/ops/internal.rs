//! The operations that only gradients are made of.

use std::ops::RangeInclusive;

use batchwell_column::{Result, ensure};

use super::{Back, Function, Op, Reduction, Rule};
use crate::{Tensor, Value, run::Env};

/// A part of a gradient.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub enum Internal {
    /// The gradient of the loss by itself.
    One,
    /// A function of the stored values alone, whatever it makes of a sparse value's zeros.
    Anywhere(Function),
    /// Sums the first operand over the axes along which the second was stretched.
    SumTo,
    /// The gradient of one operand of an operation, from its output's gradient, its output and its operands.
    Back(Box<Op>, usize),
}

impl Rule for Internal {
    fn name(&self) -> String {
        match self {
            Self::One | Self::SumTo => "the gradient".into(),
            Self::Anywhere(function) => function.name(),
            Self::Back(op, _) => format!("the gradient of {}", op.rule().name()),
        }
    }

    fn operands(&self) -> RangeInclusive<usize> {
        // A tape cannot record these.
        usize::MAX..=usize::MAX
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let (gradient, like) = match self {
            Self::One => {
                let loss = operands[0].dense()?;
                ensure!(loss.len() == 1, Value, "a loss must be one number; use mean() or sum()");
                (Tensor::of(&loss.shape, &[1f32])?, operands[0])
            }
            Self::Anywhere(function) => {
                return function
                    .on_stored(operands, false, env, |dense| function.compute(dense, env));
            }
            Self::SumTo => {
                let like = operands[1];
                let all = if like.is_dense() && !like.data.shape.is_empty() {
                    operands[0].dense_items(env.buffers)?
                } else {
                    operands[0].data.clone()
                };
                let added = all.shape.len() - like.data.shape.len();
                let is_stretched = |&axis: &usize| {
                    axis < added || like.data.shape[axis - added] != all.shape[axis]
                };
                let axes: Vec<usize> = (0..all.shape.len()).filter(is_stretched).collect();
                (if axes.is_empty() { all } else { Reduction::Sum.along(&all, &axes, env)? }, like)
            }
            Self::Back(op, which) => {
                let back = Back {
                    which: *which,
                    gradient: operands[0],
                    output: operands[1],
                    operands: &operands[2..],
                };
                (op.rule().backward(&back, env)?.data, back.operands[*which])
            }
        };
        // The gradient of a half float is computed as float32, like everything else about it.
        let dtype = crate::tensor::float_for(like.data.dtype);
        Ok(like.form.around(gradient.reshaped(&like.data.shape)?.cast(dtype, env.buffers)?))
    }
}
