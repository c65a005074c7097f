//! Runs the steps for one picture. A first crop is left to the source, and the flips and the
//! normalising at the end are left to the write.

use batchwell_column::{Cast, Context, DType, Result};
use batchwell_order::Key;

use crate::{
    Erased, Filter, Picture, Pixel, Rect, Size, Step, blur, color,
    resize::{Extent, resize},
    step::Action,
    write::Finish,
};

/// Where the pixels of a picture come from.
pub trait Source {
    /// A part of the picture, after that is made `shrink` times smaller. `shrink` is 1 unless the
    /// job was told that it [may shrink](Job::allow_shrinking).
    fn read(&self, part: Rect, shrink: usize) -> Result<Picture<'_>>;
}

impl Source for Picture<'_> {
    fn read(&self, part: Rect, _shrink: usize) -> Result<Picture<'_>> {
        Ok(self.view().cropped(part))
    }
}

/// The work on one picture.
#[derive(Clone, Debug)]
pub struct Job {
    source_size: Size,
    is_mask: bool,
    may_shrink: bool,
    actions: Vec<Action>,
    size: Size,
    pixel: Pixel,
}

impl Job {
    /// A job that changes nothing in a picture of this size.
    pub fn new(size: Size, pixel: Pixel, is_mask: bool) -> Self {
        Self { source_size: size, is_mask, may_shrink: false, actions: Vec::new(), size, pixel }
    }

    /// Lets the source scale the picture down by 2, 4 or 8, where a resize would do that anyway.
    pub fn allow_shrinking(&mut self) {
        self.may_shrink = true;
    }

    /// Adds a step, whose draws come from `key`.
    pub fn push(&mut self, step: &Step, key: Key) -> Result<()> {
        let pixel = step.pixel_after(self.pixel, self.is_mask).at(|| step.name())?;
        if !(self.is_mask && step.changes_values()) {
            let actions = step.actions(key, self.size, self.pixel).at(|| step.name())?;
            self.actions.extend(actions.into_iter().map(|action| match action {
                Action::Resize(size, _) if self.is_mask => Action::Resize(size, Filter::Nearest),
                other => other,
            }));
            // A first resize to the size that the picture has would keep a later crop from the source.
            if matches!(self.actions[..], [Action::Resize(size, _)] if size == self.source_size) {
                self.actions.clear();
            }
        }
        (self.size, self.pixel) = (step.size_after(Some(self.size)).unwrap_or(self.size), pixel);
        Ok(())
    }

    /// The size of the result.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The bytes of the result.
    pub fn bytes(&self) -> usize {
        self.pixel.bytes_in(self.size)
    }

    /// The part of the source that is needed, and the actions after the crops that chose it.
    fn first_part(&self) -> (Rect, &[Action]) {
        let (mut part, mut rest) = (Rect::from(self.source_size), &self.actions[..]);
        while let [Action::Crop(crop), later @ ..] = rest {
            part = Rect { top: part.top + crop.top, left: part.left + crop.left, size: crop.size };
            rest = later;
        }
        (part, rest)
    }

    /// How many times smaller the source is asked to make the picture.
    pub fn shrink(&self) -> usize {
        match self.first_part() {
            (part, [Action::Resize(size, filter), ..])
                if self.may_shrink && *filter != Filter::Nearest =>
            {
                let most = (part.size.height / size.height).min(part.size.width / size.width);
                1 << most.clamp(1, 8).ilog2()
            }
            _ => 1,
        }
    }

    /// The whole pixels that cover `part` in the shrunk source, and where `part` lies in them.
    fn shrunk(&self, part: Rect, shrink: usize) -> (Rect, Extent) {
        let (whole, small) = (self.source_size, self.source_size.shrunk(shrink));
        let along = |start: usize, len: usize, whole: usize, small: usize| {
            let (first, end) = (start * small / whole, ((start + len) * small).div_ceil(whole));
            let scaled = |at: usize| (at * small - first * whole) as f64 / whole as f64;
            // Rounding must not carry the far edge past the last pixel.
            (
                first,
                end - first,
                scaled(start),
                (scaled(start + len) - scaled(start)) * (1.0 - 1e-12),
            )
        };
        let (top, height, y, dy) = along(part.top, part.size.height, whole.height, small.height);
        let (left, width, x, dx) = along(part.left, part.size.width, whole.width, small.width);
        (Rect { top, left, size: Size::new(height, width) }, [x, y, dx, dy])
    }

    /// Writes the result, which fills `out`.
    pub fn run(&self, source: &dyn Source, is_channels_first: bool, out: &mut [u8]) -> Result<()> {
        let (mut picture, mut rest) = match (self.first_part(), self.shrink()) {
            ((part, [Action::Resize(size, filter), rest @ ..]), shrink @ 2..) => {
                let (part, extent) = self.shrunk(part, shrink);
                (resize(&source.read(part, shrink)?, Some(extent), *size, *filter)?, rest)
            }
            ((part, rest), _) => (source.read(part, 1)?, rest),
        };
        loop {
            let mut finish = Finish::default();
            let fused = rest.iter().take_while(|action| finish.absorbs(action)).count();
            let Some((action, later)) = rest[fused..].split_first() else {
                return Finish { is_channels_first, ..finish }.write(&picture, out);
            };
            if fused > 0 {
                picture = finish.apply(&picture)?;
            }
            (picture, rest) = (apply(action, picture)?, later);
        }
    }
}

impl Finish {
    /// Takes on the action, if that can be done in the same pass.
    fn absorbs(&mut self, action: &Action) -> bool {
        match action {
            Action::MirrorWidth => self.mirrors_width ^= true,
            Action::MirrorHeight => self.mirrors_height ^= true,
            Action::Scale(affine) if self.affine.is_none() => self.affine = Some(affine.clone()),
            _ => return false,
        }
        true
    }
}

fn apply<'a>(action: &Action, picture: Picture<'a>) -> Result<Picture<'a>> {
    match action {
        Action::Crop(part) => Ok(picture.cropped(*part)),
        Action::Pad(part, size) => Picture::filled(*size, picture.pixel, |canvas| {
            canvas.fill(0);
            if part.size.area() > 0 {
                picture.paste(canvas, size.width, part.top, part.left);
            }
            Ok(())
        }),
        Action::Resize(size, _) if *size == picture.size() => Ok(picture),
        Action::Resize(size, filter) => resize(&picture, None, *size, *filter),
        Action::Adjust(changes) => color::adjust(&picture, changes),
        Action::Grayscale(channels) => color::grayscale(&picture, *channels),
        Action::Blur(kernel, sigma) => blur::blur(&picture, *kernel, *sigma),
        Action::Erase(part, value, key) => erase(picture, *part, value, *key),
        Action::MirrorWidth | Action::MirrorHeight | Action::Scale(_) => {
            let mut finish = Finish::default();
            finish.absorbs(action);
            finish.apply(&picture)
        }
    }
}

fn erase(picture: Picture<'_>, part: Rect, value: &Erased, key: Key) -> Result<Picture<'static>> {
    let (size, pixel) = (picture.size(), picture.pixel);
    let number = |at: usize| match value {
        Erased::Values(values) => values[at % values.len()],
        // The Box-Muller transform.
        Erased::Noise => {
            let [radius, angle] = [0, 1].map(|nth| key.with(2 * at as u64 + nth).fraction());
            (-2.0 * libm::log(1.0 - radius)).sqrt() * libm::cos(std::f64::consts::TAU * angle)
        }
    };
    let numbers: Vec<f64> = (0..part.size.area() * pixel.channels).map(number).collect();
    let patch = Picture::filled(part.size, pixel, |out| {
        Cast::between(DType::F64, pixel.dtype)?.apply(bytemuck::cast_slice(&numbers), out)
    })
    .at(|| "the value of random_erase")?;
    let mut bytes = picture.into_bytes()?;
    patch.paste(&mut bytes, size.width, part.top, part.left);
    Ok(Picture::owned(bytes, size, pixel))
}
