//! Random operations. Each row has its own draws, which depend on its position and not on its batch.

use std::ops::RangeInclusive;

use batchwell_column::{Result, Shape, ensure, error};
use batchwell_order::Key;
use serde::Deserialize;

use super::{Back, Rule};
use crate::{
    Tensor, Value,
    lanes::Float,
    run::Env,
    tensor::{axes_of, axis_of, common_float, with_float},
    view::{View, with_word},
};

/// What is drawn.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Draw {
    /// For each stored value, a float32 above 0 and up to 1.
    Uniform,
    /// For each value, a float32 from the standard normal distribution.
    Normal,
    /// In training, zeroes each value with the chance in the second operand, and scales the others up.
    Dropout,
    /// Reverses this axis of each row with the chance in the second operand.
    Flip(i64),
    /// Cuts a box out of each row.
    Crop {
        /// Its lengths.
        size: Vec<usize>,
        /// The axes that they are along.
        axes: Vec<i64>,
        /// How far it may reach past each edge. It has zeros there.
        padding: usize,
    },
    /// [`Draw::Flip`] of the last axis, or of the width of a picture.
    FlipLast,
    /// [`Draw::Crop`] along the last axes, or along the height and the width of a picture.
    CropLast {
        /// Its lengths.
        size: Vec<usize>,
        /// How far it may reach past each edge.
        padding: usize,
    },
}

impl Draw {
    /// The same draw with its default axes named, for values that are not pictures.
    fn with_axes(&self) -> Self {
        match self.clone() {
            Self::FlipLast => Self::Flip(-1),
            Self::CropLast { size, padding } => {
                Self::Crop { axes: (-(size.len() as i64)..0).collect(), size, padding }
            }
            other => other,
        }
    }
}

/// A random operation. Two with one stream make the same draws.
#[derive(Clone, Debug, Deserialize)]
pub struct Random {
    /// What is drawn.
    pub draw: Draw,
    /// Tells its draws from those of the tape's other operations.
    pub stream: u64,
}

fn uniform(bits: u64) -> f32 {
    ((bits & 0xff_ffff) as u32 + 1) as f32 / 16_777_216.0
}

pub(crate) fn chance(of: &Value) -> Result<f64> {
    let chance = of.dense()?.number()?;
    ensure!((0.0..=1.0).contains(&chance), Value, "p is {chance}; it must be from 0 to 1");
    Ok(chance)
}

fn row_axis(axis: usize) -> Result<usize> {
    axis.checked_sub(1)
        .ok_or_else(|| error!(Value, "axis 0 counts the rows; name one within a row"))
}

impl Random {
    /// An array like the stored values of `like`, with `value(bits, place)` at each place.
    fn fill<T: Float>(
        &self,
        like: &Value,
        env: &Env<'_>,
        value: impl Fn(u64, usize) -> T + Sync,
    ) -> Result<Tensor> {
        let (rows, width) = like.data.rows().unwrap_or((1, 1));
        let levels = || {
            like.form
                .levels
                .iter()
                .map(|level| &**level)
                .chain(like.form.sparse.as_ref().map(|pattern| &pattern.offsets))
        };
        let rows = levels().next().map_or(rows, |outermost| outermost.rows());
        let keys = env.run.keys(self.stream, rows);
        let fill = |row: usize, start: usize, out: &mut [T]| {
            let key = keys(row);
            out.iter_mut()
                .enumerate()
                .for_each(|(nth, out)| *out = value(key.with(nth as u64).bits(), start + nth));
            Ok(())
        };
        Tensor::filled(T::DTYPE, &like.data.shape, env.buffers, |out| match like.is_dense() {
            true => env.in_rows(out, width, |row, out| fill(row, row * width, out)),
            false => (0..rows).try_for_each(|row| {
                let own = levels().fold(row..row + 1, |span, level| level.span(span));
                fill(row, own.start * width, &mut out[own.start * width..own.end * width])
            }),
        })
    }

    fn dropout(&self, of: &Value, chance: f64, env: &Env<'_>) -> Result<Value> {
        if !env.run.is_training || chance == 0.0 {
            return Ok(of.clone());
        }
        with_float!(common_float(&[&of.data])?, T => {
            let (values, scale) = (of.data.to::<T>()?, T::of(1.0 / (1.0 - chance)));
            let kept = |bits, place: usize| std::hint::select_unpredictable(uniform(bits) > chance as f32, values[place] * scale, 0.0);
            Ok(of.form.around(self.fill(of, env, kept)?))
        })
    }

    /// The shape of a row of the result. `place` gives the part of a row that is copied, and where to.
    fn moves(&self, operands: &[&Value]) -> Result<(Shape, impl Fn(Key) -> [View; 2] + Sync)> {
        let of = operands[0].dense()?;
        let (rank, row) = (of.shape.len(), Shape::from(of.shape.get(1..).unwrap_or_default()));
        let (mut shape, mut cuts, mut flip) = (row.clone(), Vec::new(), None);
        match &self.draw.with_axes() {
            Draw::Crop { size, axes, padding } => {
                ensure!(size.len() == axes.len(), Value, "it needs an axis for each length");
                for (axis, &len) in axes_of(axes, rank)?.into_iter().zip(size) {
                    let axis = row_axis(axis)?;
                    ensure!(
                        *padding < 1 << 32 && len <= row[axis] + 2 * padding,
                        Value,
                        "the size {size:?} is larger than a row"
                    );
                    shape[axis] = len;
                    cuts.push((axis, *padding));
                }
            }
            &Draw::Flip(axis) => {
                flip = Some((row_axis(axis_of(axis, rank)?)?, chance(operands[1])?))
            }
            _ => {}
        }
        let result = shape.clone();
        let place = move |key: Key| {
            let [mut from, mut to] = [&row, &shape].map(|shape| View::whole(shape));
            for (nth, &(axis, padding)) in cuts.iter().enumerate() {
                let origin =
                    key.with(nth as u64).below((row[axis] + 2 * padding - shape[axis] + 1) as u64)
                        as usize;
                let (start, end) =
                    (origin.max(padding), (origin + shape[axis]).min(padding + row[axis]));
                from.narrow(axis, start - padding, 1, end.saturating_sub(start));
                to.narrow(axis, start - origin, 1, end.saturating_sub(start));
            }
            if let Some((axis, _)) = flip.filter(|&(_, chance)| key.fraction() < chance) {
                from.narrow(axis, row[axis].saturating_sub(1), -1, row[axis]);
            }
            [from, to]
        };
        Ok((result, place))
    }

    /// Copies a part of each row of `values`; with `is_back`, from the result's places to the operand's.
    fn moved(
        &self,
        operands: &[&Value],
        values: &Tensor,
        is_back: bool,
        env: &Env<'_>,
    ) -> Result<Value> {
        let ((cut, place), (rows, from_width)) = (self.moves(operands)?, values.rows()?);
        let (keys, row) = (
            env.run.keys(self.stream, rows),
            if is_back { &operands[0].data.shape[1..] } else { &cut[..] },
        );
        with_word!(values.dtype, T => Tensor::filled(values.dtype, &[&[rows], row].concat(), env.buffers, |out| env.in_rows(out, row.iter().product(), |nth, out: &mut [T]| {
            let (views, own) = (place(keys(nth)), &values.values::<T>()[nth * from_width..]);
            let (from, to) = (views[usize::from(is_back)].merged(), views[usize::from(!is_back)].merged());
            if to.axes[..] == [(out.len(), 1)] {
                from.read(own, 0, out);
            } else {
                let mut part = vec![0; to.shape().iter().product()];
                from.read(own, 0, &mut part);
                out.fill(0);
                to.write(&part, out);
            }
            Ok(())
        })))
        .map(Value::from)
    }
}

impl Rule for Random {
    fn name(&self) -> String {
        if matches!(self.draw, Draw::Dropout) {
            "dropout".into()
        } else {
            format!("random_{}", super::snake_case(&self.draw.with_axes()))
        }
    }

    fn operands(&self) -> RangeInclusive<usize> {
        if matches!(self.draw, Draw::Dropout | Draw::Flip(_) | Draw::FlipLast) {
            2..=2
        } else {
            1..=1
        }
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let of = operands[0];
        match self.draw {
            Draw::Uniform => Ok(of.form.around(self.fill(of, env, |bits, _| uniform(bits))?)),
            Draw::Normal => {
                // The Box-Muller transform.
                let normal = |bits: u64, _| {
                    (-2.0 * uniform(bits).logarithm()).sqrt()
                        * libm::cosf(std::f32::consts::TAU * uniform(bits >> 32))
                };
                of.items().and_then(|_| Ok(of.form.around(self.fill(of, env, normal)?)))
            }
            Draw::Dropout => self.dropout(of, chance(operands[1])?, env),
            _ => self.moved(operands, &of.data, false, env),
        }
    }

    fn has_gradient(&self, which: usize) -> bool {
        which == 0 && !matches!(self.draw, Draw::Uniform | Draw::Normal)
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        match self.draw {
            Draw::Dropout => self.dropout(back.gradient, chance(back.operands[1])?, env),
            _ => self.moved(back.operands, &back.gradient.data, true, env),
        }
    }
}
