//! Changing the sample rate, with a windowed sinc filter that is applied through FFTs.

use std::cell::RefCell;

use batchwell_column::{Result, error};
use rubato::{
    Fft, FixedSync, Resampler, WindowFunction, audioadapter_buffers::direct::InterleavedSlice,
};

use crate::{Sound, reserve};

/// The least number of samples in one FFT, which is also the length of the filter.
const CHUNK: usize = 1024;

/// The two rates and the number of channels.
type Conversion = (u32, u32, usize);

thread_local! {
    /// Planning the FFTs takes longer than a short clip does.
    static LAST: RefCell<Option<(Conversion, Fft<f32>)>> = const { RefCell::new(None) };
}

/// The library takes off a delay of half a chunk, rounded down. So that the sound does not shift, a
/// chunk has an even number of samples at both rates.
fn chunk_for(from: usize, to: usize) -> usize {
    let (mut divisor, mut rest) = (from, to);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    CHUNK.next_multiple_of(2 * from / divisor)
}

pub(crate) fn resample(sound: &Sound, rate: u32) -> Result<Sound> {
    let failed = |cause: &dyn std::fmt::Display| {
        error!(Format, "{} Hz cannot be converted to {rate} Hz ({cause})", sound.rate)
    };
    let (channels, moments) = (sound.channels, sound.samples.len() / sound.channels);
    let (conversion, mut samples) = ((sound.rate, rate, channels), Vec::new());
    if moments == 0 {
        return Ok(Sound { samples, channels, rate });
    }
    let mut resampler = match LAST.take() {
        Some((known, resampler)) if known == conversion => resampler,
        _ => {
            let (from, to, window) =
                (sound.rate as usize, rate as usize, WindowFunction::BlackmanHarris2);
            batchwell_column::check_room(64 * channels * (from + to))?;
            Fft::new_custom(from, to, chunk_for(from, to), 1, channels, window, FixedSync::Both)
                .map_err(|cause| failed(&cause))?
        }
    };
    resampler.reset();
    let room = resampler.process_all_needed_output_len(moments);
    reserve(&mut samples, room.saturating_mul(channels))?;
    samples.resize(room * channels, 0.0);
    let from =
        InterleavedSlice::new(&sound.samples, channels, moments).map_err(|cause| failed(&cause))?;
    let mut to =
        InterleavedSlice::new_mut(&mut samples, channels, room).map_err(|cause| failed(&cause))?;
    let (_, made) = resampler
        .process_all_into_buffer(&from, &mut to, moments, None)
        .map_err(|cause| failed(&cause))?;
    LAST.set(Some((conversion, resampler)));
    // The library's own count is rounded in floating point, and may be one too many.
    let exact = (moments as u64 * u64::from(rate)).div_ceil(sound.rate.into()) as usize;
    samples.truncate(made.min(exact) * channels);
    Ok(Sound { samples, channels, rate })
}
