//! The operations on pictures, and their random draws. Both have torchvision's meaning.

use batchwell_column::{DType, Result, ensure};
use batchwell_order::Key;
use serde::Deserialize;

use crate::{Filter, Pixel, Rect, Size, color::Adjustment, write::Affine};

/// The least and the greatest value of a uniform draw.
type Bounds = [f64; 2];

/// An operation on one picture.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Step {
    /// Resizes to this size.
    Resize { size: Size, filter: Filter },
    /// Resizes the shorter side to `len`, or less where the longer side would exceed `max_len`.
    ResizeShorter { len: usize, max_len: Option<usize>, filter: Filter },
    /// Takes the middle, with zeros around a picture that is too small.
    CenterCrop(Size),
    /// Takes any part of this size, which may reach `padding` past each edge.
    RandomCrop { size: Size, padding: usize },
    /// Takes a part with `scale` of the area and a `ratio` of width to height, and resizes it.
    RandomResizedCrop { size: Size, scale: Bounds, ratio: Bounds, filter: Filter },
    /// Mirrors the width with this chance.
    RandomHorizontalFlip(f64),
    /// Mirrors the height with this chance.
    RandomVerticalFlip(f64),
    /// Changes the brightness, contrast, saturation and hue, in a random order.
    ColorJitter([Option<Bounds>; 4]),
    /// With the chance `p`, makes the picture grey. By default it keeps its number of channels.
    Grayscale { channels: Option<usize>, p: f64 },
    /// With the chance `p`, blurs by a drawn `sigma`.
    GaussianBlur { kernel: Size, sigma: Bounds, p: f64 },
    /// With the chance `p`, paints over a part with `scale` of the area.
    RandomErase { p: f64, scale: Bounds, ratio: Bounds, value: Erased },
    /// Gives float32 `(value - mean) / std`, after it has divided bytes by 255.
    Normalize { mean: Vec<f64>, std: Vec<f64> },
    /// Puts the channels before the height and the width.
    ChannelsFirst,
}

/// What an erased part is painted with.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Erased {
    /// One value, or one for each channel.
    Values(Vec<f64>),
    /// Standard normal noise.
    Noise,
}

/// A step with its draws made.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Crop(Rect),
    /// Puts the picture at this part of a canvas of zeros.
    Pad(Rect, Size),
    Resize(Size, Filter),
    MirrorWidth,
    MirrorHeight,
    Adjust(Vec<Adjustment>),
    Grayscale(usize),
    Blur(Size, f64),
    Erase(Rect, Erased, Key),
    Scale(Affine),
}

/// The draws of one step for one picture.
struct Draws {
    key: Key,
    count: u64,
}

impl Draws {
    fn next(&mut self) -> Key {
        self.count += 1;
        self.key.with(self.count - 1)
    }

    fn uniform(&mut self, [low, high]: Bounds) -> f64 {
        low + (high - low) * self.next().fraction()
    }

    fn up_to(&mut self, most: usize) -> usize {
        self.next().below(most as u64 + 1) as usize
    }

    fn place(&mut self, size: Size, within: Size) -> Rect {
        let top = self.up_to(within.height - size.height);
        Rect { top, left: self.up_to(within.width - size.width), size }
    }

    /// Two lengths with `scale` of the area of `whole`, of which the first is `ratio` times the second.
    fn lengths(&mut self, whole: Size, scale: Bounds, ratio: Bounds) -> [usize; 2] {
        let area = whole.area() as f64 * self.uniform(scale);
        let ratio = libm::exp(self.uniform(ratio.map(libm::log)));
        [area * ratio, area / ratio].map(|square| rounded(square.sqrt()))
    }

    /// After ten tries that do not fit, the part is the middle, as large as `ratio` allows.
    fn resized_part(&mut self, whole: Size, scale: Bounds, ratio: Bounds) -> Rect {
        for _ in 0..10 {
            let [width, height] = self.lengths(whole, scale, ratio);
            if (1..=whole.width).contains(&width) && (1..=whole.height).contains(&height) {
                return self.place(Size::new(height, width), whole);
            }
        }
        let size = Size::new(
            rounded(whole.width as f64 / ratio[0]).clamp(1, whole.height),
            rounded(whole.height as f64 * ratio[1]).clamp(1, whole.width),
        );
        Rect { top: (whole.height - size.height) / 2, left: (whole.width - size.width) / 2, size }
    }

    fn erased_part(&mut self, whole: Size, scale: Bounds, ratio: Bounds) -> Option<Rect> {
        let [height, width] = (0..10)
            .map(|_| self.lengths(whole, scale, ratio))
            .find(|&[height, width]| height < whole.height && width < whole.width)?;
        Some(self.place(Size::new(height, width), whole))
    }

    fn adjustments(&mut self, bounds: &[Option<Bounds>; 4]) -> Vec<Adjustment> {
        use Adjustment::{Brightness, Contrast, Hue, Saturation};
        let mut drawn = Vec::new();
        for (make, bounds) in [Brightness, Contrast, Saturation, Hue].into_iter().zip(bounds) {
            if let Some(bounds) = bounds {
                drawn.insert(self.up_to(drawn.len()), make(self.uniform(*bounds) as f32));
            }
        }
        drawn
    }
}

fn rounded(value: f64) -> usize {
    value.round_ties_even() as usize
}

/// The actions that cut out `size` at this top and left, with zeros where that is outside `whole`.
fn cut(whole: Size, [top, left]: [isize; 2], size: Size) -> Vec<Action> {
    let inside = |start: isize, len: usize, all: usize| {
        let [first, end] = [start, start + len as isize].map(|at| at.clamp(0, all as isize));
        (first as usize, (end - first) as usize, (first - start).clamp(0, len as isize) as usize)
    };
    let (top, height, above) = inside(top, size.height, whole.height);
    let (left, width, before) = inside(left, size.width, whole.width);
    let part = Rect { top, left, size: Size::new(height, width) };
    let pad = Action::Pad(Rect { top: above, left: before, size: part.size }, size);
    [Action::Crop(part)].into_iter().chain((part.size != size).then_some(pad)).collect()
}

fn for_each_channel(name: &str, values: &[f64], pixel: Pixel) -> Result<()> {
    ensure!(
        values.len() == 1 || values.len() == pixel.channels,
        Value,
        "{name} has {} values, and the pictures have {} channels",
        values.len(),
        pixel.channels
    );
    Ok(())
}

impl Step {
    /// The name of the operation in Python.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Resize { .. } | Self::ResizeShorter { .. } => "resize",
            Self::CenterCrop(_) => "center_crop",
            Self::RandomCrop { .. } => "random_crop",
            Self::RandomResizedCrop { .. } => "random_resized_crop",
            Self::RandomHorizontalFlip(_) => "random_horizontal_flip",
            Self::RandomVerticalFlip(_) => "random_vertical_flip",
            Self::ColorJitter(_) => "color_jitter",
            Self::Grayscale { .. } => "grayscale",
            Self::GaussianBlur { .. } => "gaussian_blur",
            Self::RandomErase { .. } => "random_erase",
            Self::Normalize { .. } => "normalize",
            Self::ChannelsFirst => "channels_first",
        }
    }

    /// Whether the step passes over masks.
    pub(crate) fn changes_values(&self) -> bool {
        use Step::{ColorJitter, GaussianBlur, Grayscale, Normalize, RandomErase};
        matches!(
            self,
            ColorJitter(_)
                | Grayscale { .. }
                | GaussianBlur { .. }
                | RandomErase { .. }
                | Normalize { .. }
        )
    }

    /// The size of the result, if it is known. `before` is `None` for pictures of differing sizes.
    pub fn size_after(&self, before: Option<Size>) -> Option<Size> {
        match *self {
            Self::Resize { size, .. }
            | Self::CenterCrop(size)
            | Self::RandomCrop { size, .. }
            | Self::RandomResizedCrop { size, .. } => Some(size),
            Self::ResizeShorter { len, max_len, .. } => before.map(|Size { height, width }| {
                let mut short = len;
                let mut long = len.saturating_mul(height.max(width)) / height.min(width).max(1);
                if let Some(most) = max_len.filter(|&most| long > most) {
                    (short, long) = ((most.saturating_mul(short) / long).max(1), most);
                }
                if width <= height { Size::new(long, short) } else { Size::new(short, long) }
            }),
            _ => before,
        }
    }

    /// The pixels of the result, or why the step cannot take these.
    pub fn pixel_after(&self, pixel: Pixel, is_mask: bool) -> Result<Pixel> {
        let Pixel { dtype, channels } = pixel;
        let is_real = dtype.is_integer() || dtype.is_float() || dtype == DType::Bool;
        ensure!(is_real && channels > 0, Type, "it takes pixels of real numbers");
        match self {
            _ if is_mask => return Ok(pixel),
            Self::ColorJitter(_) | Self::Grayscale { .. } => {
                ensure!(
                    matches!(dtype, DType::U8 | DType::F32),
                    Type,
                    "it takes uint8, or float32 from 0 to 1, and not {dtype}"
                );
                ensure!(
                    matches!(channels, 1 | 3),
                    Value,
                    "it takes 1 or 3 channels on the last axis, not {channels}"
                );
            }
            Self::RandomErase { value: Erased::Values(values), .. } => {
                for_each_channel("value", values, pixel)?;
            }
            Self::RandomErase { value: Erased::Noise, .. } => {
                ensure!(
                    dtype.is_float(),
                    Type,
                    "normal noise needs floats, not {dtype}; normalize the pictures first"
                );
            }
            Self::Normalize { mean, std } => {
                for_each_channel("mean", mean, pixel).and(for_each_channel("std", std, pixel))?;
                return Ok(Pixel { dtype: DType::F32, channels });
            }
            _ => {}
        }
        match *self {
            Self::Grayscale { channels: Some(wanted), p } => {
                let fits = matches!(wanted, 1 | 3) && (p >= 1.0 || wanted == channels);
                ensure!(fits, Value, "it cannot give {wanted} channels to only some pictures");
                Ok(Pixel { dtype, channels: wanted })
            }
            _ => Ok(pixel),
        }
    }

    /// What the step does to one picture. Pictures of one size get the same draws from one key.
    pub(crate) fn actions(&self, key: Key, whole: Size, pixel: Pixel) -> Result<Vec<Action>> {
        let mut draws = Draws { key, count: 0 };
        let happens = |chance: f64| key.fraction() < chance;
        let after = self.size_after(Some(whole)).unwrap_or(whole).checked();
        let after = after.map_err(|failure| batchwell_column::error!(Value, "{failure}"))?;
        Ok(match self {
            Self::Resize { filter, .. } | Self::ResizeShorter { filter, .. } => {
                vec![Action::Resize(after, *filter)]
            }
            Self::CenterCrop(size) => {
                let start = |len: usize, all: usize| match all.checked_sub(len) {
                    Some(spare) => rounded(spare as f64 / 2.0) as isize,
                    None => -(((len - all) / 2) as isize),
                };
                cut(
                    whole,
                    [start(size.height, whole.height), start(size.width, whole.width)],
                    *size,
                )
            }
            &Self::RandomCrop { size, padding } => {
                ensure!(padding < 1 << 32, Value, "the padding {padding} is too large");
                let padded = Size::new(whole.height + 2 * padding, whole.width + 2 * padding);
                ensure!(
                    size.height <= padded.height && size.width <= padded.width,
                    Value,
                    "the crop is {size}, but a picture is only {whole}; resize first, or add padding"
                );
                let Rect { top, left, .. } = draws.place(size, padded);
                cut(whole, [top, left].map(|at| at as isize - padding as isize), size)
            }
            &Self::RandomResizedCrop { size, scale, ratio, filter } => {
                vec![
                    Action::Crop(draws.resized_part(whole, scale, ratio)),
                    Action::Resize(size, filter),
                ]
            }
            &Self::RandomHorizontalFlip(p) if happens(p) => vec![Action::MirrorWidth],
            &Self::RandomVerticalFlip(p) if happens(p) => vec![Action::MirrorHeight],
            Self::ColorJitter(bounds) => vec![Action::Adjust(draws.adjustments(bounds))],
            &Self::Grayscale { channels, p } if happens(p) => {
                vec![Action::Grayscale(channels.unwrap_or(pixel.channels))]
            }
            &Self::GaussianBlur { kernel, sigma, p } => {
                ensure!(
                    kernel.area() % 2 == 1
                        && kernel.height / 2 < whole.height
                        && kernel.width / 2 < whole.width,
                    Value,
                    "the kernel is {kernel}; it must be odd, and less than twice a picture, which is {whole}"
                );
                happens(p).then(|| Action::Blur(kernel, draws.uniform(sigma))).into_iter().collect()
            }
            Self::RandomErase { p, scale, ratio, value } if happens(*p) => {
                let part = draws.erased_part(whole, *scale, *ratio);
                part.map(|part| Action::Erase(part, value.clone(), draws.next()))
                    .into_iter()
                    .collect()
            }
            Self::Normalize { mean, std } => {
                let unit = if pixel.dtype == DType::U8 { 255.0 } else { 1.0 };
                let of_channel = |at: usize| {
                    let (mean, std) = (mean[at % mean.len()], std[at % std.len()]);
                    ((1.0 / (unit * std)) as f32, (-mean / std) as f32)
                };
                vec![Action::Scale((0..pixel.channels).map(of_channel).collect())]
            }
            _ => Vec::new(),
        })
    }
}
