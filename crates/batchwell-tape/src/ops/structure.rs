//! Operations that change how a value is stored: its type, or its sparse or ragged form.

use std::ops::RangeInclusive;

use batchwell_column::{DType, Offsets, Result, Shape, bail, ensure, error};
use serde::Deserialize;

use super::{
    Back, Function, Reduction, Rule,
    function::at_stored_positions,
    reduce::{argmax, total},
};
use crate::{
    Tensor, Value,
    lanes::Float,
    run::Env,
    tensor::{common_float, with_float},
    view::with_word,
};

/// A change of form.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Structure {
    /// To another type. A value that does not fit is an error.
    Cast(#[serde(deserialize_with = "dtype_by_name")] DType),
    /// Writes out the zeros of sparse rows.
    ToDense,
    /// Scales each row, dense or sparse, to sum to the second operand. One that sums to zero stays.
    NormalizeRows,
    /// Sequences as one array, filled up with the second operand; or with no such operand, the mask of the items.
    Padded {
        /// That of the longest by default. Longer sequences are cut at their end.
        length: Option<usize>,
        /// Whether the filling comes first.
        is_left: bool,
    },
    /// The number of items in each sequence.
    Lengths,
    /// The only item of each sequence. What is not ragged stays.
    Single,
    /// The class of each row, from its number or from a one-hot row, dense or sparse.
    Classes,
    /// The same value, through which no gradient flows.
    StopGradient,
}

fn dtype_by_name<'a, D: serde::Deserializer<'a>>(from: D) -> Result<DType, D::Error> {
    let name = String::deserialize(from)?;
    if name == "bfloat16" {
        Ok(DType::BF16)
    } else {
        name.parse().map_err(serde::de::Error::custom)
    }
}

fn sequences(of: &Value) -> Result<&Offsets> {
    match &of.form.levels[..] {
        [only] => Ok(only),
        _ => bail!(Type, "it takes one level of sequences"),
    }
}

/// The length of a padded row; and for each sequence, its items that are kept and their first place in the result.
fn padding(
    offsets: &Offsets,
    length: Option<usize>,
    is_left: bool,
) -> (usize, impl Iterator<Item = (std::ops::Range<usize>, usize)>) {
    let rows = (0..offsets.rows()).map(|row| offsets.row(row));
    let length = length.unwrap_or_else(|| rows.clone().map(|items| items.len()).max().unwrap_or(0));
    let place = move |(row, items): (usize, std::ops::Range<usize>)| {
        let kept = items.len().min(length);
        (items.start..items.start + kept, row * length + if is_left { length - kept } else { 0 })
    };
    (length, rows.enumerate().map(place))
}

fn padded(
    operands: &[&Value],
    length: Option<usize>,
    is_left: bool,
    env: &Env<'_>,
) -> Result<Tensor> {
    let offsets = sequences(operands[0])?;
    let (length, places) = padding(offsets, length, is_left);
    let Some(filling) = operands.get(1) else {
        return Tensor::from_zeros(
            DType::Bool,
            &[offsets.rows(), length],
            env.buffers,
            |out: &mut [u8]| {
                places.for_each(|(items, at)| out[at..][..items.len()].fill(1));
                Ok(())
            },
        );
    };
    let items = operands[0].dense_items(env.buffers)?;
    let (filling, width) =
        (filling.dense()?.reshaped(&[])?.cast(items.dtype, env.buffers)?, items.rows()?.1);
    let shape = [&[offsets.rows(), length], &items.shape[1..]].concat();
    with_word!(items.dtype, T => Tensor::filled(items.dtype, &shape, env.buffers, |out: &mut [T]| {
        out.fill(filling.values()[0]);
        places.for_each(|(own, at)| out[at * width..][..own.len() * width].copy_from_slice(&items.values()[own.start * width..own.end * width]));
        Ok(())
    }))
}

/// Where each row is among the stored numbers.
fn rows(of: &Value) -> Result<std::borrow::Cow<'_, Offsets>> {
    ensure!(
        of.form.sparse.is_some() || of.data.shape.len() >= 2,
        Value,
        "it takes rows of several values"
    );
    Ok(match &of.form.sparse {
        Some(pattern) => std::borrow::Cow::Borrowed(&pattern.offsets),
        None => std::borrow::Cow::Owned(
            of.data
                .rows()
                .map(|(rows, width)| Offsets::from_lengths(std::iter::repeat_n(width, rows)))?,
        ),
    })
}

/// The rows scaled to a sum; or, given the gradient of that, their own.
fn normalize(operands: &[&Value], gradient: Option<&Tensor>, env: &Env<'_>) -> Result<Tensor> {
    let (of, rows, wanted) =
        (&operands[0].data, rows(operands[0])?, operands[1].dense()?.number()?);
    with_float!(common_float(&[of])?, T => Tensor::filled(<T as batchwell_column::Scalar>::DTYPE, &of.shape, env.buffers, |out: &mut [T]| {
        let values = of.to::<T>()?;
        for own in (0..rows.rows()).map(|row| rows.row(row)) {
            let (row, sum) = (&values[own.clone()], total(&values[own.clone()]));
            let scale = T::of(if sum == 0.0 { 1.0 } else { wanted / sum });
            let from = gradient.map_or(row, |gradient| &gradient.values()[own.clone()]);
            let dot = || from.iter().zip(row).map(|(&a, &b)| Into::<f64>::into(a * b)).sum::<f64>();
            let shift = T::of(if gradient.is_some() && sum != 0.0 { dot() / sum } else { 0.0 });
            out[own].iter_mut().zip(from).for_each(|(out, &value)| *out = (value - shift) * scale);
        }
        Ok(())
    }))
}

fn classes(of: &Value, env: &Env<'_>) -> Result<Tensor> {
    ensure!(of.form.levels.is_empty(), Type, "it takes one label a row");
    if let Some(pattern) = &of.form.sparse {
        let values = of.data.to::<f64>()?;
        let class = |own: std::ops::Range<usize>| {
            pattern.indices()[own.clone()]
                .get(argmax(values[own].iter()))
                .map_or(-1, |&at| i64::from(at))
        };
        let rows = pattern.offsets.rows();
        return Tensor::of(
            &[rows],
            &(0..rows).map(|row| class(pattern.offsets.row(row))).collect::<Vec<_>>(),
        );
    }
    let (rows, width) = of.data.rows()?;
    if width > 1 {
        return Reduction::Argmax
            .along(&of.data.reshaped(&[rows, width])?, &[1], env)?
            .reshaped(&[rows]);
    }
    let numbers = Function::NanToNum.compute(&[&of.data, &Tensor::weak(-1i64)], env)?;
    let is_whole = !numbers.dtype.is_float()
        || numbers.to::<f64>()?.iter().all(|number| number.fract() == 0.0);
    ensure!(is_whole, Value, "a class must be a whole number");
    numbers.cast(DType::I64, env.buffers)?.reshaped(&[rows])
}

impl Rule for Structure {
    fn name(&self) -> String {
        super::snake_case(self)
    }

    fn operands(&self) -> RangeInclusive<usize> {
        match self {
            Self::NormalizeRows => 2..=2,
            Self::Padded { .. } => 1..=2,
            _ => 1..=1,
        }
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let of = operands[0];
        Ok(match self {
            Self::Cast(dtype) => of.form.around(of.data.cast(*dtype, env.buffers)?),
            Self::ToDense => of.form.around_items(of.dense_items(env.buffers)?),
            Self::NormalizeRows => of.form.around(normalize(operands, None, env)?),
            &Self::Padded { length, is_left } => padded(operands, length, is_left, env)?.into(),
            Self::Lengths => {
                let offsets = of
                    .form
                    .levels
                    .first()
                    .ok_or_else(|| error!(Type, "it takes a ragged value"))?;
                Tensor::of(
                    &[offsets.rows()],
                    &offsets
                        .as_slice()
                        .windows(2)
                        .map(|ends| ends[1] - ends[0])
                        .collect::<Vec<_>>(),
                )?
                .into()
            }
            Self::Single if of.form.levels.is_empty() => of.clone(),
            Self::Single => {
                let offsets = sequences(of)?;
                if let Some(items) =
                    (0..offsets.rows()).map(|row| offsets.row(row).len()).find(|&items| items != 1)
                {
                    bail!(Value, "one item a row is needed, and a row has {items}");
                }
                let mut single = of.clone();
                single.form.levels.clear();
                single
            }
            Self::Classes => classes(of, env)?.into(),
            Self::StopGradient => of.clone(),
        })
    }

    fn has_gradient(&self, which: usize) -> bool {
        match self {
            Self::Cast(dtype) => dtype.is_float(),
            Self::Lengths | Self::Classes | Self::StopGradient => false,
            Self::NormalizeRows | Self::Padded { .. } => true,
            _ => which == 0,
        }
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        ensure!(back.which == 0, Value, "its setting cannot be trained; use stop_gradient on that");
        let (of, gradient) = (back.operands[0], &back.gradient.data);
        let items = match self {
            Self::NormalizeRows => {
                return normalize(back.operands, Some(gradient), env).map(Value::from);
            }
            Self::ToDense => gradient.clone(),
            &Self::Padded { length, is_left } => {
                let shape: Shape = of
                    .form
                    .sparse
                    .as_ref()
                    .map_or(of.data.shape.clone(), |pattern| pattern.shape()[..].into());
                let size = shape[1..].iter().product::<usize>() * gradient.dtype.size();
                Tensor::from_zeros(gradient.dtype, &shape, env.buffers, |out: &mut [u8]| {
                    for (own, at) in padding(sequences(of)?, length, is_left)
                        .1
                        .filter(|_| back.operands.len() == 2)
                    {
                        out[own.start * size..own.end * size]
                            .copy_from_slice(&gradient.bytes()[at * size..][..own.len() * size]);
                    }
                    Ok(())
                })?
            }
            _ => return Ok(back.gradient.clone()),
        };
        of.form
            .sparse
            .as_ref()
            .map_or(Ok(items.clone()), |pattern| at_stored_positions(&items, pattern, env))
            .map(Value::from)
    }
}
