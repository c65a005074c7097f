//! The operations on pictures. The last axes of a value are a picture's, and the pictures of one
//! row, such as the frames of a clip, share their draws.

use std::{ops::RangeInclusive, sync::Arc};

use batchwell_column::{Dense, Offsets, Result, bail, ensure, media::PictureLayout};
use batchwell_pictures::{self as pictures, Job, Pixel, Size, Step};
use serde::Deserialize;

use super::{Back, Rule, random::chance};
use crate::{Value, run::Env};

/// An operation on pictures. A flip may take its chance from a second operand.
#[derive(Clone, Debug, Deserialize)]
pub struct Picture {
    /// What is done to each picture.
    pub step: Step,
    /// Tells its draws from those of the tape's other operations.
    pub stream: u64,
    /// The layout of the operand, which the compiler fills in.
    #[serde(skip)]
    pub(crate) layout: PictureLayout,
}

impl Picture {
    /// An operation. Two with one stream make the same draws.
    pub fn new(step: Step, stream: u64) -> Self {
        Self { step, stream, layout: PictureLayout::default() }
    }

    pub(crate) fn layout_after(&self) -> PictureLayout {
        let is_channels_first =
            self.layout.is_channels_first || matches!(self.step, Step::ChannelsFirst);
        PictureLayout { is_channels_first, ..self.layout }
    }
}

/// The pictures in a value.
pub(crate) struct Gallery<'a> {
    /// The sequences around the pictures.
    levels: &'a [Arc<Offsets>],
    /// The axes before those of a picture, inside the sequences.
    leading: Vec<usize>,
    pub(crate) sizes: Vec<Size>,
    pub(crate) fixed: Option<Size>,
    pub(crate) pixel: Pixel,
    has_channel_axis: bool,
}

impl<'a> Gallery<'a> {
    pub(crate) fn of(value: &'a Value, layout: PictureLayout) -> Result<Self> {
        let (data, levels) = (value.items()?, &value.form.levels[..]);
        let fixed = |leading: &[usize], height, width, channels, has_channel_axis| Self {
            levels,
            leading: leading.into(),
            sizes: vec![Size::new(height, width); leading.iter().product()],
            fixed: Some(Size::new(height, width)),
            pixel: Pixel { dtype: data.dtype, channels },
            has_channel_axis,
        };
        let (outer, heights, widths, channels) =
            match (&data.shape[..], levels, layout.is_channels_first) {
                (&[rows, height, width], ..) => return Ok(fixed(&[rows], height, width, 1, false)),
                ([leading @ .., height, width, channels], _, false)
                | ([leading @ .., channels, height, width], _, true) => {
                    return Ok(fixed(leading, *height, *width, *channels, true));
                }
                (&[_, channels], [outer @ .., heights, widths], false) => {
                    (outer, heights, widths, channels)
                }
                ([_], [outer @ .., planes, heights, widths], true) => {
                    (outer, heights, widths, planes.items().checked_div(planes.rows()).unwrap_or(1))
                }
                _ => bail!(Value, "it takes rows of height x width x channels"),
            };
        let size = |nth: usize| {
            let mut lens = heights.row(nth).map(|line| widths.row(line).len());
            let size = Size::new(lens.len(), lens.next().unwrap_or(0));
            ensure!(
                lens.all(|len| len == size.width),
                Value,
                "the lines of a picture differ in length"
            );
            Ok(size)
        };
        let planes = if layout.is_channels_first { channels.max(1) } else { 1 };
        let sizes: Vec<Size> =
            (0..heights.rows()).step_by(planes).map(size).collect::<Result<_>>()?;
        let pixel = Pixel { dtype: data.dtype, channels };
        Ok(Self {
            levels: outer,
            leading: vec![sizes.len()],
            sizes,
            fixed: None,
            pixel,
            has_channel_axis: true,
        })
    }

    /// The row of each picture, and the number of rows.
    fn rows(&self) -> (Vec<usize>, usize) {
        let rows = self.levels.first().map_or(self.leading[0], |outermost| outermost.rows());
        let each: usize = self.leading[1..].iter().product();
        let count =
            |row| self.levels.iter().fold(row..row + 1, |span, level| level.span(span)).len();
        ((0..rows).flat_map(|row| std::iter::repeat_n(row, count(row) * each)).collect(), rows)
    }
}

impl Rule for Picture {
    fn name(&self) -> String {
        self.step.name().into()
    }

    fn operands(&self) -> RangeInclusive<usize> {
        let is_flip =
            matches!(self.step, Step::RandomHorizontalFlip(_) | Step::RandomVerticalFlip(_));
        1..=1 + usize::from(is_flip)
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let step = &match (&self.step, operands.get(1)) {
            (Step::RandomHorizontalFlip(_), Some(p)) => Step::RandomHorizontalFlip(chance(p)?),
            (Step::RandomVerticalFlip(_), Some(p)) => Step::RandomVerticalFlip(chance(p)?),
            (step, _) => step.clone(),
        };
        let (gallery, is_mask) = (Gallery::of(operands[0], self.layout)?, self.layout.is_mask);
        let (pixel, fixed) =
            (step.pixel_after(gallery.pixel, is_mask)?, step.size_after(gallery.fixed));
        let (rows, row_count) = gallery.rows();
        let keys = env.run.keys(self.stream, row_count);
        // A missing picture is empty, and becomes zeros.
        let job = |(&size, row): (&Size, usize)| {
            let mut job = Job::new(size, gallery.pixel, is_mask);
            (size.area() > 0).then(|| job.push(step, keys(row)).map(|()| job)).transpose()
        };
        let jobs: Vec<Option<Job>> =
            gallery.sizes.iter().zip(rows).map(job).collect::<Result<_>>()?;
        let sizes: Vec<Size> = jobs
            .iter()
            .map(|job| fixed.or(job.as_ref().map(Job::size)).unwrap_or_default())
            .collect();
        let is_channels_first = self.layout_after().is_channels_first;
        let mut data = env
            .buffers
            .get(sizes.iter().fold(0, |sum, &size| pixel.bytes_in(size).saturating_add(sum)))?;
        let (mut from, mut to) = (operands[0].data.bytes(), &mut data[..]);
        for ((job, &before), &after) in jobs.iter().zip(&gallery.sizes).zip(&sizes) {
            let (own, out);
            ((own, from), (out, to)) = (
                from.split_at(gallery.pixel.bytes_in(before)),
                to.split_at_mut(pixel.bytes_in(after)),
            );
            let picture = match self.layout.is_channels_first {
                true => pictures::Picture::from_planes(own, before, gallery.pixel)?,
                false => pictures::Picture::borrowed(own, before, gallery.pixel),
            };
            match job {
                Some(job) => job.run(&picture, is_channels_first, out)?,
                None => out.fill(0),
            }
        }
        let mut values = match fixed {
            Some(size)
                if !gallery.has_channel_axis && pixel.channels == 1 && !is_channels_first =>
            {
                Dense::new(pixel.dtype, sizes.len(), &[size.height, size.width], data)?.into()
            }
            _ => pictures::values_of(data, &sizes, fixed, pixel, is_channels_first)?,
        };
        for axis in (1..gallery.leading.len()).rev() {
            values = pictures::grouped(
                values,
                gallery.leading[..axis].iter().product(),
                gallery.leading[axis],
            )?;
        }
        let mut value = Value::try_from(values)?;
        value.form.levels.splice(..0, gallery.levels.iter().cloned());
        Ok(value)
    }

    fn backward(&self, _back: &Back<'_>, _env: &Env<'_>) -> Result<Value> {
        bail!(Value, "{} has no gradient; apply it before any parameter", self.name())
    }
}
