//! The decoded samples around a crop, and their conversion to pixels, with libjpeg's rounding.

use std::{ops::Range, sync::LazyLock};

use batchwell_column::Result;
use libjpeg_turbo_rs::{
    decode::idct_scaled::{idct_1x1, idct_2x2, idct_4x4},
    simd::{self, SimdRoutines},
};

use crate::{Picture, Pixel, Rect, Scratch, Size};

static KERNELS: LazyLock<SimdRoutines> = LazyLock::new(simd::detect);

/// The samples of one component that a part of the picture needs.
pub(super) struct Plane {
    samples: Scratch,
    /// The samples along each side of a block.
    side: usize,
    /// The pixels that one sample covers.
    stretch: Size,
    /// The samples in the whole picture.
    whole: Size,
    pub(super) block_rows: Range<usize>,
    pub(super) block_columns: Range<usize>,
}

impl Plane {
    pub(super) fn new(picture: Size, part: Rect, side: usize, stretch: Size) -> Result<Self> {
        let whole = Size::new(
            picture.height.div_ceil(stretch.height),
            picture.width.div_ceil(stretch.width),
        );
        // A stretched sample is blended with its neighbours.
        let blocks = |start: usize, end: usize, stretch: usize, all: usize| {
            let first = (start / stretch).saturating_sub(stretch - 1);
            first / side..(end.div_ceil(stretch) + stretch - 1).min(all).div_ceil(side)
        };
        let block_rows = blocks(part.top, part.bottom(), stretch.height, whole.height);
        let block_columns = blocks(part.left, part.right(), stretch.width, whole.width);
        let samples = Scratch::new(block_rows.len() * block_columns.len() * side * side)?;
        Ok(Self { samples, side, stretch, whole, block_rows, block_columns })
    }

    fn stride(&self) -> usize {
        self.block_columns.len() * self.side
    }

    /// Turns the coefficients of one of its blocks into samples.
    #[inline(always)]
    pub(super) fn put(&mut self, row: usize, column: usize, block: &[i16; 64], steps: &[u16; 64]) {
        #[inline(always)]
        fn copy<const SIDE: usize>(samples: &[u8], out: &mut [u8], stride: usize) {
            for (y, line) in samples.as_chunks::<SIDE>().0.iter().enumerate() {
                out[y * stride..][..SIDE].copy_from_slice(line);
            }
        }
        let (stride, side) = (self.stride(), self.side);
        let start = (row - self.block_rows.start) * stride + column - self.block_columns.start;
        let out = &mut self.samples[start * side..];
        match side {
            8 => {
                let mut samples = [0; 64];
                (KERNELS.idct_islow)(block, steps, &mut samples);
                copy::<8>(&samples, out, stride);
            }
            4 => {
                let mut samples = [0; 16];
                idct_4x4(block, steps, &mut samples);
                copy::<4>(&samples, out, stride);
            }
            2 => {
                let mut samples = [0; 4];
                idct_2x2(block, steps, &mut samples);
                copy::<2>(&samples, out, stride);
            }
            _ => out[0] = idct_1x1(block, steps),
        }
    }

    fn stored(&self, y: usize, columns: Range<usize>) -> &[u8] {
        let line = (y - self.block_rows.start * self.side) * self.stride();
        &self.samples[line + columns.start - self.block_columns.start * self.side..]
            [..columns.len()]
    }

    /// A sample for each pixel in line `y` of the picture, within the columns of `part`.
    fn line<'a>(&'a self, y: usize, part: Rect, space: &'a mut Stretched) -> &'a [u8] {
        if self.stretch.width == 1 {
            return self.stored(y, part.left..part.right());
        }
        let (first, end) = (part.left / 2, part.right().div_ceil(2));
        let columns = first.saturating_sub(1)..(end + 1).min(self.whole.width);
        let near = y / self.stretch.height;
        let (far, rounding) = match (self.stretch.height, y % 2) {
            (1, _) => (near, [4, 8]),
            (_, 0) => (near.saturating_sub(1), [8, 7]),
            _ => ((near + 1).min(self.whole.height - 1), [8, 7]),
        };
        // At an edge of the picture, a sample is its own neighbour.
        let (sums, start) = (&mut space.sums[..end - first + 2], usize::from(first == 0));
        blend_lines(
            self.stored(near, columns.clone()),
            self.stored(far, columns.clone()),
            &mut sums[start..],
        );
        sums[0] = sums[start];
        sums[end - first + 1] = sums[start + columns.len() - 1];
        double(sums, rounding, &mut space.samples);
        &space.samples[part.left % 2..][..part.size.width]
    }
}

struct Stretched {
    sums: Vec<u16>,
    samples: Vec<u8>,
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn blend_lines(near: &[u8], far: &[u8], sums: &mut [u16]) {
    for ((sum, &near), &far) in sums.iter_mut().zip(near).zip(far) {
        *sum = 3 * u16::from(near) + u16::from(far);
    }
}

/// Writes two samples for each sum but the first and the last.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn double(sums: &[u16], rounding: [u16; 2], out: &mut [u8]) {
    let neighbours = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
    for (pair, ((before, own), after)) in out.as_chunks_mut().0.iter_mut().zip(neighbours) {
        let (left, right) =
            ((3 * own + before + rounding[0]) >> 4, (3 * own + after + rounding[1]) >> 4);
        *pair = (left | right << 8).to_le_bytes();
    }
}

/// The pixels of `part`, from one grey plane or from the three of YCbCr.
pub(super) fn pixels(planes: &[&Plane], part: Rect) -> Result<Picture<'static>> {
    let width = part.size.width;
    let space = || Stretched { sums: vec![0; width / 2 + 4], samples: vec![0; width + 4] };
    let (mut blues, mut reds) = (space(), space());
    Picture::filled(part.size, Pixel::of_bytes(planes.len()), |out| {
        for (y, out) in (part.top..).zip(out.chunks_exact_mut(width * planes.len())) {
            let luma = planes[0].stored(y, part.left..part.right());
            match planes {
                [_, blue, red] => {
                    let (blue, red) =
                        (blue.line(y, part, &mut blues), red.line(y, part, &mut reds));
                    KERNELS.ycbcr_to_rgb_row(luma, blue, red, out, width);
                }
                _ => out.copy_from_slice(luma),
            }
        }
        Ok(())
    })
}
