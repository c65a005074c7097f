//! The log-mel spectrogram that Whisper takes.

use std::sync::Arc;

use batchwell_column::{Result, ensure, error};
use realfft::{RealFftPlanner, RealToComplex};

const SILENCE: f32 = 1e-10;
/// The powers of ten that are kept below a clip's loudest value.
const DYNAMIC_RANGE: f32 = 8.0;

/// The settings of a spectrogram.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct LogMel {
    /// The sample rate of the sound, in Hz.
    pub rate: u32,
    /// The number of bands.
    pub mels: usize,
    /// The samples in one frame.
    pub fft_len: usize,
    /// The samples from one frame to the next.
    pub hop: usize,
}

/// Slaney's scale, which is linear below 1 kHz and logarithmic above.
fn to_mel(hertz: f64) -> f64 {
    if hertz < 1000.0 {
        hertz * 0.015
    } else {
        15.0 + libm::log(hertz / 1000.0) * 27.0 / libm::log(6.4)
    }
}

fn to_hertz(mel: f64) -> f64 {
    if mel < 15.0 { mel / 0.015 } else { 1000.0 * libm::exp((mel - 15.0) * libm::log(6.4) / 27.0) }
}

/// Computes spectrograms with one setting.
pub struct Spectrogram {
    hop: usize,
    window: Vec<f32>,
    /// For each band, its first frequency and the weights from there on.
    bands: Vec<(usize, Vec<f32>)>,
    fft: Arc<dyn RealToComplex<f32>>,
}

impl Spectrogram {
    /// Prepares the window, the bands and the FFT.
    pub fn new(&LogMel { rate, mels, fft_len, hop }: &LogMel) -> Result<Self> {
        ensure!(
            (2..=1 << 16).contains(&fft_len) && (1..=1024).contains(&mels) && hop > 0 && rate > 0,
            Value,
            "n_fft must be from 2 to 65536, n_mels from 1 to 1024, and hop_length and rate at least 1"
        );
        let nyquist = f64::from(rate) / 2.0;
        let edge = |nth: usize| to_hertz(to_mel(nyquist) * nth as f64 / (mels + 1) as f64);
        let band = |nth: usize| {
            let [low, peak, high] = [nth, nth + 1, nth + 2].map(edge);
            let weights = (0..=fft_len / 2).map(|bin| {
                let hertz = nyquist * bin as f64 / (fft_len / 2) as f64;
                let height = ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
                (height * 2.0 / (high - low)) as f32
            });
            let first = weights.clone().take_while(|&weight| weight <= 0.0).count();
            (first, weights.skip(first).take_while(|&weight| weight > 0.0).collect())
        };
        let hann =
            |at: usize| 0.5 - 0.5 * libm::cos(std::f64::consts::TAU * at as f64 / fft_len as f64);
        Ok(Self {
            hop,
            window: (0..fft_len).map(|at| hann(at) as f32).collect(),
            bands: (0..mels).map(band).collect(),
            fft: RealFftPlanner::new().plan_fft_forward(fft_len),
        })
    }

    /// The frames in the spectrogram of `len` samples.
    pub fn frames(&self, len: usize) -> usize {
        len / self.hop
    }

    /// Writes bands by frames, for `samples` after they are cut or padded with zeros to `len`.
    pub fn write(&self, samples: &[f32], len: usize, out: &mut [f32]) -> Result<()> {
        let (frames, half) = (self.frames(len), self.window.len() / 2);
        ensure!(
            len > half,
            Value,
            "{len} samples are too few for an n_fft of {}",
            self.window.len()
        );
        let mut padded = vec![0.0; len + 2 * half + 1];
        let real = samples.len().min(len);
        padded[half..][..real].copy_from_slice(&samples[..real]);
        for at in 1..=half {
            (padded[half - at], padded[half + len - 1 + at]) =
                (padded[half + at], padded[half + len - 1 - at]);
        }
        let (mut input, mut output) = (self.fft.make_input_vec(), self.fft.make_output_vec());
        let (mut scratch, mut powers) = (self.fft.make_scratch_vec(), vec![0.0; output.len()]);
        out.fill(libm::log10f(SILENCE));
        for frame in 0..frames {
            let own = &padded[frame * self.hop..][..input.len()];
            if own.iter().all(|&sample| sample == 0.0) {
                continue;
            }
            input
                .iter_mut()
                .zip(own)
                .zip(&self.window)
                .for_each(|((to, from), weight)| *to = from * weight);
            self.fft
                .process_with_scratch(&mut input, &mut output, &mut scratch)
                .map_err(|cause| error!(Internal, "an FFT failed ({cause})"))?;
            powers.iter_mut().zip(&output).for_each(|(power, bin)| *power = bin.norm_sqr());
            for (nth, (first, weights)) in self.bands.iter().enumerate() {
                let sum: f32 = powers[*first..]
                    .iter()
                    .zip(weights)
                    .map(|(power, weight)| power * weight)
                    .sum();
                out[nth * frames + frame] = libm::log10f(sum.max(SILENCE));
            }
        }
        let floor = out.iter().copied().fold(f32::MIN, f32::max) - DYNAMIC_RANGE;
        out.iter_mut().for_each(|level| *level = (level.max(floor) + 4.0) / 4.0);
        Ok(())
    }
}
