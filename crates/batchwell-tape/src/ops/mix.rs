//! MixUp and CutMix. Each row is mixed with the row before it, by one draw for the whole batch.

use std::ops::RangeInclusive;

use batchwell_column::{DType, Result, bail, ensure, media::PictureLayout};
use batchwell_order::Key;
use batchwell_pictures::{Rect, Size};
use serde::Deserialize;

use super::{Rule, picture::Gallery};
use crate::{Tensor, Value, run::Env};

/// Gives the mixed pictures of one operand. With labels as a second, it gives the mixed labels.
#[derive(Clone, Debug, Deserialize)]
pub struct Mix {
    /// Whether a rectangle is pasted, as in CutMix. Otherwise whole pictures are blended.
    pub cuts: bool,
    /// Both parameters of the beta distribution that a row's own share is drawn from.
    pub alpha: f64,
    /// The number of classes, for labels that are integers.
    pub classes: Option<usize>,
    /// Tells its draws from those of the tape's other operations.
    pub stream: u64,
    /// The layout of the pictures, which the compiler fills in.
    #[serde(skip)]
    pub(crate) layout: PictureLayout,
}

/// The logarithm of a draw from the gamma distribution, by the method of Marsaglia and Tsang.
fn log_gamma_draw(key: Key, shape: f64) -> f64 {
    let (d, uniform) = (shape + 2.0 / 3.0, |nth: u64| 1.0 - key.with(nth).fraction());
    let attempt = |nth: u64| {
        let normal = (-2.0 * libm::log(uniform(3 * nth))).sqrt()
            * libm::cos(std::f64::consts::TAU * uniform(3 * nth + 1));
        let v = (1.0 + normal / (9.0 * d).sqrt()).powi(3);
        let bound = 0.5 * normal * normal + d * (1.0 - v + libm::log(v));
        (v > 0.0 && libm::log(uniform(3 * nth + 2)) < bound).then_some(d * v)
    };
    // That draws for `shape + 1`, and a power of a uniform number brings it down to `shape`.
    libm::log((1..1000).find_map(attempt).unwrap_or(d)) + libm::log(uniform(0)) / shape
}

fn blended(values: &Tensor, share: f64, env: &Env<'_>) -> Result<Tensor> {
    let ((rows, width), from) = (values.rows()?, values.to::<f32>()?);
    let (own_share, other_share) = (share as f32, (1.0 - share) as f32);
    Tensor::filled(DType::F32, &values.shape, env.buffers, |out| {
        env.in_rows(out, width, |row, out: &mut [f32]| {
            let (own, other) = (&from[row * width..], &from[(row + rows - 1) % rows * width..]);
            for ((to, own), other) in out.iter_mut().zip(own).zip(other) {
                *to = own * own_share + other * other_share;
            }
            Ok(())
        })
    })
}

impl Mix {
    /// The share that a row keeps, and for CutMix the part that it loses.
    fn draw(&self, size: Size, env: &Env<'_>) -> (f64, Rect) {
        let key = Key::new(env.run.seed, "mix").with(self.stream).with(env.run.step);
        let key = env.run.positions.iter().fold(key, |key, &position| key.with(position));
        let [own, other] = [0, 1].map(|nth| log_gamma_draw(key.with(nth), self.alpha));
        let share = 1.0 / (1.0 + libm::exp(other - own));
        let along = |nth: u64, len: usize| {
            let centre = key.with(nth).below(len as u64) as usize;
            let half = (0.5 * (1.0 - share).sqrt() * len as f64) as usize;
            (centre.saturating_sub(half), (centre + half).min(len) - centre.saturating_sub(half))
        };
        let ((top, height), (left, width)) = (along(2, size.height), along(3, size.width));
        let part = Rect { top, left, size: Size::new(height, width) };
        (
            if self.cuts {
                1.0 - part.size.area() as f64 / size.area().max(1) as f64
            } else {
                share
            },
            part,
        )
    }

    fn pasted(
        &self,
        pictures: &Tensor,
        gallery: &Gallery<'_>,
        size: Size,
        part: Rect,
    ) -> Result<Tensor> {
        let ((rows, width), number) = (pictures.rows()?, pictures.dtype.size());
        let pixel = if self.layout.is_channels_first { number } else { gallery.pixel.bytes() };
        let (from, mut mixed) = (pictures.bytes(), pictures.clone());
        let lines = mixed.values_mut::<u8>().chunks_exact_mut((size.width * pixel).max(1));
        for (nth, line) in lines.enumerate() {
            if (part.top..part.top + part.size.height).contains(&(nth % size.height)) {
                let other = (nth * line.len() + (rows - 1) * width * number) % from.len();
                let span = part.left * pixel..(part.left + part.size.width) * pixel;
                line[span.clone()].copy_from_slice(&from[other..][span]);
            }
        }
        Ok(mixed)
    }

    fn probabilities(&self, labels: &Tensor) -> Result<Tensor> {
        let ([rows], Some(classes)) = (&labels.shape[..], self.classes) else {
            ensure!(
                labels.shape.len() == 2,
                Value,
                "give num_classes, and one integer label a row"
            );
            return Ok(labels.clone());
        };
        let mut table = Tensor::zeros(DType::F32, &[*rows, classes])?;
        for (row, &label) in labels.integers("labels")?.iter().enumerate() {
            ensure!(
                (0..classes as i64).contains(&label),
                Value,
                "the label {label} is not one of {classes} classes"
            );
            table.values_mut::<f32>()[row * classes + label as usize] = 1.0;
        }
        Ok(table)
    }
}

impl Rule for Mix {
    fn name(&self) -> String {
        if self.cuts { "cutmix" } else { "mixup" }.into()
    }

    fn operands(&self) -> RangeInclusive<usize> {
        1..=2
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        ensure!(self.alpha > 0.0 && self.alpha.is_finite(), Value, "alpha must be above 0");
        let gallery = Gallery::of(operands[0], self.layout)?;
        let (Some(size), Ok(pictures)) = (gallery.fixed, operands[0].dense()) else {
            bail!(Value, "it takes pictures of one size; resize or crop them first");
        };
        let (share, part) = self.draw(size, env);
        match operands.get(1) {
            Some(labels) => {
                let labels = self.probabilities(labels.dense()?)?;
                ensure!(
                    labels.shape[0] == pictures.shape[0],
                    Value,
                    "it needs a label for each row"
                );
                blended(&labels, share, env)
            }
            None if self.cuts => self.pasted(pictures, &gallery, size, part),
            None => {
                let is_float = pictures.dtype.is_float();
                ensure!(
                    is_float,
                    Type,
                    "it blends floats, not {}; normalize the pictures first",
                    pictures.dtype
                );
                blended(pictures, share, env)
            }
        }
        .map(Value::from)
    }

    fn backward(&self, _back: &super::Back<'_>, _env: &Env<'_>) -> Result<Value> {
        bail!(Value, "{} has no gradient; apply it before any parameter", self.name())
    }
}
