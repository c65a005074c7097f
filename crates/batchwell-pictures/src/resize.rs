//! Resizing with antialiasing, as Pillow and torchvision do it.

use std::cell::RefCell;

use batchwell_column::{DType, Result, error};
use fast_image_resize::{
    FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer,
    images::{TypedCroppedImage, TypedImage, TypedImageRef},
    pixels::{F32, U8, U8x3},
};

use crate::{Picture, Pixel, Scratch, Size, write::Finish};

/// The most working memory that a thread keeps for its next resize.
const KEPT_BYTES: usize = 2 << 20;

thread_local! {
    static RESIZER: RefCell<Resizer> = RefCell::new(Resizer::new());
}

/// How the pixels between the stored ones are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Filter {
    /// The stored pixel that is nearest to the centre of the new one.
    Nearest,
    /// A weighted mean of the pixels around it.
    Bilinear,
    /// A cubic curve through the pixels around it, which is sharper.
    Bicubic,
}

/// The left, top, width and height of the part to resize, where its edges cut through pixels.
pub(crate) type Extent = [f64; 4];

pub(crate) fn resize(
    picture: &Picture<'_>,
    extent: Option<Extent>,
    size: Size,
    filter: Filter,
) -> Result<Picture<'static>> {
    let curve = match filter {
        Filter::Nearest => return nearest(picture, size),
        Filter::Bilinear => FilterType::Bilinear,
        Filter::Bicubic => FilterType::CatmullRom,
    };
    let (options, from) =
        (ResizeOptions::new().resize_alg(ResizeAlg::Convolution(curve)), picture.size());
    let [left, top, width, height] =
        extent.unwrap_or([0.0, 0.0, from.width as f64, from.height as f64]);
    if (picture.pixel.dtype, picture.pixel.channels % 2) != (DType::U8, 1) {
        return passes(picture, &options.crop(left, top, width, height), size);
    }
    // Each pass rounds to whole levels. Pillow mostly resizes the width first, and the library the height.
    let across = options.crop(left, 0.0, width, from.height as f64);
    let narrow = passes(picture, &across, Size::new(from.height, size.width))?;
    passes(&narrow, &options.crop(0.0, top, size.width as f64, height), size)
}

fn passes(picture: &Picture<'_>, options: &ResizeOptions, size: Size) -> Result<Picture<'static>> {
    let pixel = picture.pixel;
    match (pixel.dtype, pixel.channels) {
        (DType::U8, 3) => {
            Picture::filled(size, pixel, |out| convolve::<U8x3>(picture, options, size, out))
        }
        (DType::U8, 1) => {
            Picture::filled(size, pixel, |out| convolve::<U8>(picture, options, size, out))
        }
        _ => channel_by_channel(picture, options, size),
    }
}

fn convolve<P: PixelTrait>(
    picture: &Picture<'_>,
    options: &ResizeOptions,
    size: Size,
    out: &mut [u8],
) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| error!(Internal, "a resize failed ({cause})");
    let (whole, window) = (picture.whole, picture.window);
    let all =
        TypedImageRef::<P>::from_buffer(whole.width as u32, whole.height as u32, picture.memory());
    let [left, top, width, height] =
        [window.left, window.top, window.size.width, window.size.height].map(|len| len as u32);
    let from =
        TypedCroppedImage::new(all.map_err(|cause| failed(&cause))?, left, top, width, height)
            .map_err(|cause| failed(&cause))?;
    let mut to = TypedImage::<P>::from_buffer(size.width as u32, size.height as u32, out)
        .map_err(|cause| failed(&cause))?;
    // The library allocates the picture between its two passes, and could not report a failure.
    batchwell_column::check_room(
        size_of::<P>() * (size.height.max(height as usize)) * size.width.max(width as usize),
    )?;
    RESIZER.with_borrow_mut(|resizer| {
        let outcome = resizer.resize_typed(&from, &mut to, options);
        if resizer.size_of_internal_buffers() > KEPT_BYTES {
            resizer.reset_internal_buffers();
        }
        outcome.map_err(|cause| failed(&cause))
    })
}

/// Any type and any number of channels, in float32.
fn channel_by_channel(
    picture: &Picture<'_>,
    options: &ResizeOptions,
    size: Size,
) -> Result<Picture<'static>> {
    let (grey, floats) =
        (Pixel { dtype: DType::F32, channels: 1 }, Pixel { dtype: DType::F32, ..picture.pixel });
    let mut planes = Scratch::new(floats.bytes_in(picture.size()))?;
    Finish { is_channels_first: true, ..Finish::default() }
        .write(&picture.cast(DType::F32)?, &mut planes)?;
    let mut resized = Scratch::new(floats.bytes_in(size))?;
    let pairs = planes
        .chunks_exact(grey.bytes_in(picture.size()))
        .zip(resized.chunks_exact_mut(grey.bytes_in(size)));
    for (from, to) in pairs {
        convolve::<F32>(&Picture::borrowed(from, picture.size(), grey), options, size, to)?;
    }
    let joined = Picture::from_planes(&resized, size, floats)?;
    Picture::from_floats(joined.into_bytes()?, size, picture.pixel)
}

fn nearest(picture: &Picture<'_>, size: Size) -> Result<Picture<'static>> {
    let (from, bytes) = (picture.size(), picture.pixel.bytes());
    let source = |at: usize, old: usize, new: usize| (2 * at + 1) * old / (2 * new);
    let starts: Vec<usize> =
        (0..size.width).map(|x| source(x, from.width, size.width) * bytes).collect();
    Picture::filled(size, picture.pixel, |out| {
        for (y, out) in out.chunks_exact_mut(size.width * bytes).enumerate() {
            let line = picture.line(source(y, from.height, size.height));
            match bytes {
                1 => out.iter_mut().zip(&starts).for_each(|(to, &start)| *to = line[start]),
                _ => out
                    .chunks_exact_mut(bytes)
                    .zip(&starts)
                    .for_each(|(to, &start)| to.copy_from_slice(&line[start..][..bytes])),
            }
        }
        Ok(())
    })
}
