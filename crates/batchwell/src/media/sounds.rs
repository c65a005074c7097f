//! Decodes sound files into one ragged column.

use std::sync::{Mutex, PoisonError};

use batchwell_column::{
    Buffers, DType, Dense, Offsets, Ragged, Result, Values, ensure,
    media::{Audio, Cell, Samples},
};
use batchwell_sound::{Sound, decoded_bytes};

use super::column::CellDecoder;

pub(super) struct Sounds {
    audio: Audio,
    expected: Samples,
    clips: Vec<Mutex<Vec<f32>>>,
}

impl Sounds {
    pub(super) fn new(audio: Audio, expected: Samples, count: usize) -> Self {
        Self { audio, expected, clips: (0..count).map(|_| Mutex::default()).collect() }
    }
}

impl CellDecoder for Sounds {
    fn working_bytes(&self, _: usize, cell: Cell<'_>) -> usize {
        2 * cell.contents().map_or(0, decoded_bytes)
    }

    fn decode(&self, nth: usize, cell: Option<Cell<'_>>) -> Result<()> {
        let Some(cell) = cell else { return Ok(()) };
        let Sound { samples, channels, rate } = Sound::decode(cell.contents()?, &self.audio)?;
        let Samples { channels: first_channels, rate: first_rate, .. } = self.expected;
        ensure!(
            rate == first_rate,
            Value,
            suggest = ["types", "rate"],
            "it has {rate} Hz, but the first file has {first_rate} Hz; bw.Audio(rate={first_rate}) in types resamples them"
        );
        ensure!(
            channels == first_channels,
            Value,
            suggest = ["types", "mono"],
            "it has {channels} channel(s), but the first file has {first_channels}; bw.Audio(mono=True) in types averages them"
        );
        *self.clips[nth].lock().unwrap_or_else(PoisonError::into_inner) = samples;
        Ok(())
    }

    fn finish(&self, buffers: &Buffers) -> Result<Values> {
        let take = |clip: &Mutex<Vec<f32>>| {
            std::mem::take(&mut *clip.lock().unwrap_or_else(PoisonError::into_inner))
        };
        let (clips, channels): (Vec<_>, _) =
            (self.clips.iter().map(take).collect(), self.expected.channels);
        let offsets = Offsets::from_lengths(clips.iter().map(|clip| clip.len() / channels));
        let shape: &[usize] = if self.audio.mono { &[] } else { &[channels] };
        let mut all = Dense::blank(DType::F32, offsets.items(), shape, buffers)?;
        for (nth, clip) in clips.into_iter().enumerate() {
            all.as_mut_slice()?[offsets.row(nth).start * channels..][..clip.len()]
                .copy_from_slice(&clip);
        }
        Ok(Ragged::new(offsets, all.into())?.into())
    }
}
