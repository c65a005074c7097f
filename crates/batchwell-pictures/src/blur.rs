//! The Gaussian blur, with the picture reflected at its edges.

use batchwell_column::{DType, Result};

use crate::{Picture, Scratch, Size};

fn weights(len: usize, sigma: f64) -> Vec<f32> {
    let curve = |at: usize| libm::exp(-0.5 * ((at as f64 - (len / 2) as f64) / sigma).powi(2));
    let sum: f64 = (0..len).map(curve).sum();
    (0..len).map(|at| (curve(at) / sum) as f32).collect()
}

/// The place that `at - reach` reflects to, on an axis of `len` places.
fn reflected(at: usize, reach: usize, len: usize) -> usize {
    let at = at.abs_diff(reach);
    if at < len { at } else { 2 * (len - 1) - at }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn add_scaled(sums: &mut [f32], values: &[f32], weight: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * weight);
}

/// Half of `kernel` is less than the picture's size, along each axis.
pub(crate) fn blur(picture: &Picture<'_>, kernel: Size, sigma: f64) -> Result<Picture<'static>> {
    let (size, channels) = (picture.size(), picture.pixel.channels);
    let (down, across) = (weights(kernel.height, sigma), weights(kernel.width, sigma));
    let (floats, line_len, reach) =
        (picture.cast(DType::F32)?, size.width * channels, kernel.width / 2);
    let mut out = Scratch::new(4 * line_len * size.height)?;
    let mut padded = vec![0.0; line_len + 2 * reach * channels];
    for (y, out) in out.floats().chunks_exact_mut(line_len).enumerate() {
        padded.fill(0.0);
        for (nth, &weight) in down.iter().enumerate() {
            let line = floats.line(reflected(y + nth, kernel.height / 2, size.height));
            add_scaled(&mut padded[reach * channels..], bytemuck::cast_slice(line), weight);
        }
        for x in (0..reach).chain(reach + size.width..2 * reach + size.width) {
            let from = (reach + reflected(x, reach, size.width)) * channels;
            padded.copy_within(from..from + channels, x * channels);
        }
        out.fill(0.0);
        for (nth, &weight) in across.iter().enumerate() {
            add_scaled(out, &padded[nth * channels..], weight);
        }
    }
    Picture::from_floats(out, size, picture.pixel)
}
