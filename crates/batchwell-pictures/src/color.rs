//! Changes of colour, with the formulas and the rounding of torchvision's tensor transforms.

use batchwell_column::{DType, Result};

use crate::{Picture, Pixel, Scratch, write::Finish};

/// One change, with its drawn amount.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Adjustment {
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    Hue(f32),
}

/// Bytes run to 255, and are cut to whole numbers after each change. Floats run to 1.
#[derive(Clone, Copy)]
struct Range {
    is_bytes: bool,
}

impl Range {
    #[inline(always)]
    fn top(self) -> f32 {
        if self.is_bytes { 255.0 } else { 1.0 }
    }

    #[inline(always)]
    fn cut(self, value: f32) -> f32 {
        if self.is_bytes { value.floor() } else { value }
    }

    #[inline(always)]
    fn blend(self, value: f32, other: f32, factor: f32) -> f32 {
        self.cut((value * factor + other * (1.0 - factor)).clamp(0.0, self.top()))
    }

    #[inline(always)]
    fn grey(self, red: f32, green: f32, blue: f32) -> f32 {
        self.cut(red * 0.2989 + green * 0.587 + blue * 0.114)
    }
}

/// The picture as float32, one channel after another, so that the loops use vector instructions.
fn planes_of(picture: &Picture<'_>) -> Result<Scratch> {
    let mut planes = Scratch::new(4 * picture.pixel.channels * picture.size().area())?;
    let affine = Some(vec![(1.0, 0.0); picture.pixel.channels]);
    Finish { affine, is_channels_first: true, ..Finish::default() }.write(picture, &mut planes)?;
    Ok(planes)
}

/// A picture like `like`, with `channels` channels. A single plane fills all of them.
fn joined(planes: &[f32], like: &Picture<'_>, channels: usize) -> Result<Picture<'static>> {
    let (area, pixel) = (like.size().area(), Pixel { channels, ..like.pixel });
    let mut floats = Scratch::new(4 * channels * area)?;
    let plane = |channel: usize| &planes[channel * area % planes.len()..][..area];
    match channels {
        1 => floats.floats().copy_from_slice(plane(0)),
        _ => {
            let pixels = floats.floats().as_chunks_mut().0.iter_mut();
            for (((to, red), green), blue) in pixels.zip(plane(0)).zip(plane(1)).zip(plane(2)) {
                *to = [*red, *green, *blue];
            }
        }
    }
    Picture::from_floats(floats, like.size(), pixel)
}

#[inline(always)]
fn pixels(planes: &mut [f32]) -> impl Iterator<Item = [&mut f32; 3]> {
    let (red, rest) = planes.split_at_mut(planes.len() / 3);
    let (green, blue) = rest.split_at_mut(red.len());
    red.iter_mut().zip(green).zip(blue).map(|((red, green), blue)| [red, green, blue])
}

pub(crate) fn grayscale(picture: &Picture<'_>, channels: usize) -> Result<Picture<'static>> {
    let (mut planes, range) =
        (planes_of(picture)?, Range { is_bytes: picture.pixel.dtype == DType::U8 });
    if picture.pixel.channels == 3 {
        pixels(planes.floats()).for_each(|[r, g, b]| *r = range.grey(*r, *g, *b));
    }
    joined(&planes.floats()[..picture.size().area()], picture, channels)
}

pub(crate) fn adjust(picture: &Picture<'_>, changes: &[Adjustment]) -> Result<Picture<'static>> {
    let (mut planes, range) =
        (planes_of(picture)?, Range { is_bytes: picture.pixel.dtype == DType::U8 });
    for &change in changes {
        adjust_planes(planes.floats(), picture.pixel.channels == 3, change, range);
    }
    joined(planes.floats(), picture, picture.pixel.channels)
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn adjust_planes(planes: &mut [f32], has_colors: bool, change: Adjustment, range: Range) {
    match change {
        Adjustment::Brightness(factor) => {
            planes.iter_mut().for_each(|value| *value = range.blend(*value, 0.0, factor));
        }
        Adjustment::Contrast(factor) => {
            let mean = match has_colors {
                true => mean(
                    &pixels(planes).map(|[r, g, b]| range.grey(*r, *g, *b)).collect::<Vec<_>>(),
                ),
                false => mean(planes),
            };
            planes.iter_mut().for_each(|value| *value = range.blend(*value, mean, factor));
        }
        Adjustment::Saturation(factor) if has_colors => pixels(planes).for_each(|[r, g, b]| {
            let grey = range.grey(*r, *g, *b);
            (*r, *g, *b) = (
                range.blend(*r, grey, factor),
                range.blend(*g, grey, factor),
                range.blend(*b, grey, factor),
            );
        }),
        Adjustment::Hue(turn) if has_colors => pixels(planes).for_each(|[r, g, b]| {
            [*r, *g, *b] = turned([*r, *g, *b], turn, range);
        }),
        Adjustment::Saturation(_) | Adjustment::Hue(_) => {}
    }
}

#[inline(always)]
fn mean(values: &[f32]) -> f32 {
    let (groups, rest) = values.as_chunks::<8>();
    let mut sums = [0.0f64; 8];
    for group in groups {
        sums.iter_mut().zip(group).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    let sum = sums.iter().sum::<f64>() + rest.iter().copied().map(f64::from).sum::<f64>();
    (sum / values.len() as f64) as f32
}

/// The colour with its hue moved by `turn` of a whole circle.
#[inline(always)]
fn turned([red, green, blue]: [f32; 3], turn: f32, range: Range) -> [f32; 3] {
    let (most, least) = (red.max(green).max(blue), red.min(green).min(blue));
    let spread = most - least;
    let (difference, sector) = if most == red {
        (green - blue, 0.0)
    } else if most == green {
        (blue - red, 2.0)
    } else {
        (red - green, 4.0)
    };
    let sixths = difference / spread.max(f32::MIN_POSITIVE) + sector + 6.0 * turn;
    // Torchvision scales a fraction to a byte by just under 256, and then cuts it.
    let scale = if range.is_bytes { 255.999 / 255.0 } else { 1.0 };
    let channel = |offset: f32| {
        let place = sixths + offset;
        let place = place - 6.0 * (place / 6.0).floor();
        range.cut((most - spread * place.min(4.0 - place).clamp(0.0, 1.0)) * scale)
    };
    [channel(5.0), channel(3.0), channel(1.0)]
}
