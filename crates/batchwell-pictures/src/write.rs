//! The last pass over a picture, which flips it, normalises it and lays out its channels at once.

use batchwell_column::{Cast, Conversion, DType, Result};

use crate::{Picture, Pixel, Scratch};

/// Each value becomes `value * scale + offset`, with a pair for each channel.
pub(crate) type Affine = Vec<(f32, f32)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Finish {
    pub(crate) mirrors_width: bool,
    pub(crate) mirrors_height: bool,
    pub(crate) affine: Option<Affine>,
    pub(crate) is_channels_first: bool,
}

impl Finish {
    /// A changed copy of the picture. The channels must stay last.
    pub(crate) fn apply(&self, picture: &Picture<'_>) -> Result<Picture<'static>> {
        let dtype = if self.affine.is_some() { DType::F32 } else { picture.pixel.dtype };
        let pixel = Pixel { dtype, ..picture.pixel };
        Picture::filled(picture.size(), pixel, |out| self.write(picture, out))
    }

    pub(crate) fn write(&self, picture: &Picture<'_>, out: &mut [u8]) -> Result<()> {
        let (size, pixel) = (picture.size(), picture.pixel);
        if out.is_empty() {
            return Ok(());
        }
        let planes = if self.is_channels_first { pixel.channels } else { 1 };
        let (plane_bytes, line_bytes) = (out.len() / planes, size.width * pixel.bytes());
        let out_line_bytes = plane_bytes / size.height;
        let (mut mirrored, mut separated) = (Scratch::new(line_bytes)?, Scratch::new(line_bytes)?);
        let scaling = self.affine.as_ref().map(|affine| Scaling::new(affine, picture, planes));
        let scaling = scaling.transpose()?;
        for y in 0..size.height {
            let mut line = picture.line(if self.mirrors_height { size.height - 1 - y } else { y });
            if self.mirrors_width {
                mirror(line, pixel.bytes(), &mut mirrored);
                line = &mirrored;
            }
            if planes > 1 {
                separate(line, pixel, &mut separated);
                line = &separated;
            }
            for (plane, from) in line.chunks_exact(line_bytes / planes).enumerate() {
                let to = &mut out[plane * plane_bytes + y * out_line_bytes..][..out_line_bytes];
                match &scaling {
                    Some(scaling) => scaling.apply(plane, from, to)?,
                    None => to.copy_from_slice(from),
                }
            }
        }
        Ok(())
    }
}

/// The scale and the offset of each value of a line, in the order in which it is written.
struct Scaling {
    scales: Vec<f32>,
    offsets: Vec<f32>,
    /// To float32, unless the values are bytes.
    cast: Option<Conversion>,
}

impl Scaling {
    fn new(affine: &Affine, picture: &Picture<'_>, planes: usize) -> Result<Self> {
        let (width, Pixel { dtype, channels }) = (picture.size().width, picture.pixel);
        let of_place = |at: usize| affine[if planes > 1 { at / width } else { at % channels }];
        let (scales, offsets) = (0..width * channels).map(of_place).unzip();
        let cast = (dtype != DType::U8).then(|| Cast::between(dtype, DType::F32)).transpose()?;
        Ok(Self { scales, offsets, cast })
    }

    fn apply(&self, plane: usize, from: &[u8], to: &mut [u8]) -> Result<()> {
        let start = plane * to.len() / 4;
        let (scales, offsets) = (&self.scales[start..], &self.offsets[start..]);
        let Some(cast) = &self.cast else {
            scale_bytes(from, scales, offsets, bytemuck::cast_slice_mut(to));
            return Ok(());
        };
        cast.apply(from, to)?;
        let values: &mut [f32] = bytemuck::cast_slice_mut(to);
        for ((value, scale), offset) in values.iter_mut().zip(scales).zip(offsets) {
            *value = *value * scale + offset;
        }
        Ok(())
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn scale_bytes(from: &[u8], scales: &[f32], offsets: &[f32], out: &mut [f32]) {
    for (((to, &from), scale), offset) in out.iter_mut().zip(from).zip(scales).zip(offsets) {
        *to = f32::from(from) * scale + offset;
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn mirror(line: &[u8], pixel_bytes: usize, out: &mut [u8]) {
    #[inline(always)]
    fn fixed<const N: usize>(line: &[u8], out: &mut [u8]) {
        for (to, from) in out.as_chunks_mut::<N>().0.iter_mut().zip(line.as_chunks().0.iter().rev())
        {
            *to = *from;
        }
    }
    match pixel_bytes {
        1 => fixed::<1>(line, out),
        3 => fixed::<3>(line, out),
        4 => fixed::<4>(line, out),
        12 => fixed::<12>(line, out),
        bytes => {
            for (to, from) in out.chunks_exact_mut(bytes).zip(line.chunks_exact(bytes).rev()) {
                to.copy_from_slice(from);
            }
        }
    }
}

/// Writes the line one channel after another.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn separate(line: &[u8], pixel: Pixel, out: &mut [u8]) {
    #[inline(always)]
    fn three<T: bytemuck::Pod>(line: &[u8], out: &mut [u8]) {
        let pixels: &[[T; 3]] = bytemuck::cast_slice(line);
        let (red, rest) = bytemuck::cast_slice_mut::<u8, T>(out).split_at_mut(pixels.len());
        let (green, blue) = rest.split_at_mut(pixels.len());
        for (((red, green), blue), pixel) in red.iter_mut().zip(green).zip(blue).zip(pixels) {
            (*red, *green, *blue) = (pixel[0], pixel[1], pixel[2]);
        }
    }
    match (pixel.channels, pixel.dtype.size()) {
        (3, 1) => three::<u8>(line, out),
        (3, 4) => three::<u32>(line, out),
        (channels, number) => {
            for (channel, plane) in out.chunks_exact_mut(line.len() / channels).enumerate() {
                for (to, from) in
                    plane.chunks_exact_mut(number).zip(line.chunks_exact(pixel.bytes()))
                {
                    to.copy_from_slice(&from[channel * number..][..number]);
                }
            }
        }
    }
}
