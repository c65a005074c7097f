//! Operations that move the values of an array, and change none.

use std::ops::RangeInclusive;

use batchwell_column::{Result, Shape, ensure, error};
use serde::Deserialize;

use super::{Back, Rule};
use crate::{
    Tensor, Value,
    run::Env,
    tensor::{axes_of, axis_of},
    view::View,
};

/// One part of NumPy's basic indexing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Index {
    /// One place, which drops the axis.
    At(i64),
    /// A start, a stop and a step.
    Range(Option<i64>, Option<i64>, i64),
    /// A new axis of length 1.
    New,
    /// All the axes that the others leave.
    Ellipsis,
}

/// A change of an array's layout.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Layout {
    /// Another shape. One length may be -1, for what is left.
    Reshape(Vec<i64>),
    /// Joins the axes from this one on.
    Flatten(usize),
    /// A new axis of length 1, at this place of the result.
    ExpandDims(i64),
    /// The axes in this order; by default reversed.
    Transpose(Option<Vec<i64>>),
    /// Some places of each axis.
    Slice(Vec<Index>),
    /// As many first rows as the second operand says.
    Head,
}

fn slice(indices: &[Index], shape: &[usize]) -> Result<View> {
    let named =
        indices.iter().filter(|index| matches!(index, Index::At(_) | Index::Range(..))).count();
    ensure!(named <= shape.len(), Index, "it has {} axes, and {named} are indexed", shape.len());
    ensure!(
        indices.iter().filter(|&&index| index == Index::Ellipsis).count() <= 1,
        Index,
        "only one ellipsis is allowed"
    );
    let (mut view, mut axis) = (View::whole(shape), 0);
    for &index in indices {
        match index {
            Index::Ellipsis => axis += shape.len() - named,
            Index::New => {
                view.axes.insert(axis, (1, 0));
                axis += 1;
            }
            Index::At(at) => {
                let len = view.axes[axis].0;
                view.narrow(
                    axis,
                    axis_of(at, len)
                        .map_err(|_| error!(Index, "{at} is out of range for a length of {len}"))?,
                    1,
                    1,
                );
                view.axes.remove(axis);
            }
            Index::Range(start, stop, step) => {
                ensure!(step != 0, Value, "a step cannot be 0");
                let (len, back) = (view.axes[axis].0 as i64, i64::from(step < 0));
                let bound = |at: i64| if at < 0 { at + len } else { at }.clamp(-back, len - back);
                let (first, end) = if step < 0 { (len - 1, -1) } else { (0, len) };
                let (first, end) = (start.map_or(first, bound), stop.map_or(end, bound));
                let count =
                    (((end - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
                view.narrow(axis, first.max(0) as usize, step as isize, count as usize);
                axis += 1;
            }
        }
    }
    Ok(view)
}

fn reshape(wanted: &[i64], values: usize) -> Result<Shape> {
    let known = wanted
        .iter()
        .filter(|&&len| len != -1)
        .try_fold(1usize, |all, &len| all.checked_mul(len.try_into().ok()?));
    let open = wanted.iter().filter(|&&len| len == -1).count();
    let fits = |&known: &usize| {
        if open == 0 {
            known == values
        } else {
            open == 1 && known > 0 && values.is_multiple_of(known)
        }
    };
    let known = known.filter(fits).ok_or_else(|| {
        error!(Value, "it cannot take the shape {}", batchwell_column::text::shape(wanted))
    })?;
    Ok(wanted.iter().map(|&len| if len == -1 { values / known } else { len as usize }).collect())
}

impl Layout {
    fn view(&self, operands: &[&Value]) -> Result<View> {
        let of = operands[0].dense()?;
        let (mut view, rank) = (View::whole(&of.shape), of.shape.len());
        match self {
            Self::Reshape(wanted) => view = View::whole(&reshape(wanted, of.len())?),
            Self::Flatten(first) => {
                ensure!(*first <= rank, Value, "there is no axis {first}");
                view = View::whole(
                    &[&of.shape[..*first], &[of.shape[*first..].iter().product()]].concat(),
                );
            }
            Self::ExpandDims(axis) => view.axes.insert(axis_of(*axis, rank + 1)?, (1, 0)),
            Self::Transpose(None) => view.axes.reverse(),
            Self::Transpose(Some(axes)) => {
                ensure!(axes.len() == rank, Value, "{axes:?} does not name all its axes");
                view.axes = axes_of(axes, rank)?.into_iter().map(|axis| view.axes[axis]).collect();
            }
            Self::Slice(indices) => view = slice(indices, &of.shape)?,
            Self::Head => view.narrow(0, 0, 1, operands[1].dense()?.count()?.min(of.rows()?.0)),
        }
        Ok(view)
    }
}

impl Rule for Layout {
    fn name(&self) -> String {
        super::snake_case(self)
    }

    fn operands(&self) -> RangeInclusive<usize> {
        if matches!(self, Self::Head) { 2..=2 } else { 1..=1 }
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        self.view(operands)?.gather(&operands[0].data, env.buffers).map(Value::from)
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        let (of, gradient): (&Tensor, _) = (&back.operands[0].data, &back.gradient.data);
        match self {
            Self::Reshape(_) | Self::Flatten(_) | Self::ExpandDims(_) => Ok(gradient.clone()),
            _ => self.view(back.operands)?.scatter(gradient, &of.shape, env.buffers),
        }
        .map(Value::from)
    }
}
