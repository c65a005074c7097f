//! The spectrogram of sound.

use std::ops::RangeInclusive;

use batchwell_column::{DType, Result, bail, ensure};
use batchwell_sound::{LogMel, Spectrogram};
use serde::Deserialize;

use super::{Back, Rule};
use crate::{Tensor, Value, run::Env};

/// The log-mel spectrogram of each row, as bands by frames.
#[derive(Clone, Debug, Deserialize)]
pub struct Sound {
    /// The settings.
    pub log_mel: LogMel,
    /// The samples that each row is cut or padded to. By default it is the longest row's.
    pub len: Option<usize>,
}

impl Rule for Sound {
    fn name(&self) -> String {
        "log_mel".into()
    }

    fn operands(&self) -> RangeInclusive<usize> {
        1..=1
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let data = operands[0].items()?;
        let spans: Vec<_> = match (&operands[0].form.levels[..], &data.shape[..]) {
            ([rows], [_]) => (0..rows.rows()).map(|row| rows.row(row)).collect(),
            ([], &[rows, len]) => (0..rows).map(|row| row * len..(row + 1) * len).collect(),
            _ => bail!(Value, "it takes one channel of samples in each row"),
        };
        ensure!(data.dtype.is_float(), Type, "it takes floats from -1 to 1, not {}", data.dtype);
        let (samples, spectrogram) = (data.to::<f32>()?, Spectrogram::new(&self.log_mel)?);
        let len = self.len.or(spans.iter().map(|span| span.len()).max()).unwrap_or(0);
        ensure!(len <= batchwell_sound::MAX_SAMPLES, Value, "{len} samples are too many");
        let shape = [spans.len(), self.log_mel.mels, spectrogram.frames(len)];
        Tensor::filled(DType::F32, &shape, env.buffers, |out| {
            env.in_rows(out, shape[1] * shape[2], |row, out| {
                spectrogram.write(&samples[spans[row].clone()], len, out)
            })
        })
        .map(Value::from)
    }

    fn backward(&self, _back: &Back<'_>, _env: &Env<'_>) -> Result<Value> {
        bail!(Value, "log_mel has no gradient; apply it before any parameter")
    }
}
