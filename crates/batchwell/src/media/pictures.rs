//! Decodes pictures straight into their batch, through the first steps of a plan.

use std::sync::Arc;

use batchwell_column::{
    Buffers, Canvas, Offsets, Result, Strings, Values, ensure,
    media::{Cell, Image, Samples},
};
use batchwell_order::Key;
use batchwell_pictures::{File, Filter, Job, Pixel, Size, Step, values_of};
use batchwell_store::DiskCache;
use batchwell_tape::Run;

use super::{column::CellDecoder, pixel_cache::CachedPicture};

/// What is done to the pictures of one column as they are decoded.
#[derive(Clone, Copy, Default)]
pub(super) struct Augmentation<'a> {
    /// Each step, with the stream of its draws.
    pub(super) steps: &'a [(Step, u64)],
    pub(super) run: Run<'a>,
    pub(super) disk_cache: Option<&'a Arc<DiskCache>>,
}

/// The work on one file.
struct Planned {
    /// From the file to the result.
    whole: Job,
    /// From the picture that the disk cache holds, which has the column's own size.
    from_cache: Job,
    working_bytes: usize,
    /// The stream of each random crop, and the size that it is drawn for.
    crops: Vec<(u64, Size)>,
}

/// The results of a column's pictures, before any is decoded.
pub(super) struct Layout {
    image: Image,
    /// For each cell that is not missing.
    plans: Vec<Option<Result<Planned>>>,
    sizes: Vec<Size>,
    fixed: Option<Size>,
    pixel: Pixel,
    is_channels_first: bool,
}

/// The step that gives a picture the column's own size.
fn sizing(image: &Image) -> Option<Step> {
    image.size.map(|[height, width]| Step::Resize {
        size: Size::new(height, width),
        filter: Filter::Bilinear,
    })
}

fn sized(file: &File<'_>, image: &Image) -> Result<Job> {
    let mut job = Job::new(file.size(), file.pixel(), image.mask);
    sizing(image).iter().try_for_each(|step| job.push(step, Key::new(0, ""))).map(|()| job)
}

impl Layout {
    /// Reads only the headers. `rows` has the row of each cell.
    pub(super) fn new(
        image: Image,
        Samples { dtype, channels, .. }: Samples,
        (cells, rows): (&Strings, &[usize]),
        how: &Augmentation<'_>,
    ) -> Result<Self> {
        let (steps, expected) =
            (|| how.steps.iter().map(|(step, _)| step), Pixel { dtype, channels });
        let first = sizing(&image);
        let fixed = first.iter().chain(steps()).fold(None, |size, step| step.size_after(size));
        let pixel = steps().try_fold(expected, |pixel, step| {
            step.pixel_after(pixel, image.mask).map_err(|failure| failure.at(step.name()))
        })?;
        let keys: Vec<_> = how
            .steps
            .iter()
            .map(|&(_, stream)| how.run.keys(stream, how.run.positions.len()))
            .collect();
        let plan = |cell: Cell<'_>, row: usize| {
            let file = File::open(cell.contents()?, &image)?;
            let own = file.pixel();
            ensure!(
                own == expected,
                Value,
                suggest = ["types"],
                "it has {} channel(s) of {}, but the first picture has {channels} of {dtype}; a mode such as bw.Image(\"RGB\") in types makes them alike",
                own.channels,
                own.dtype
            );
            let mut whole = sized(&file, &image)?;
            let mut from_cache = Job::new(whole.size(), own, image.mask);
            if file.may_shrink() {
                whole.allow_shrinking();
            }
            let mut crops = Vec::new();
            for ((step, stream), key) in how.steps.iter().zip(&keys) {
                crops.extend(
                    matches!(step, Step::RandomResizedCrop { .. }).then(|| (*stream, whole.size())),
                );
                whole.push(step, key(row)).and_then(|()| from_cache.push(step, key(row)))?;
            }
            Ok(Planned {
                working_bytes: file.working_bytes(whole.shrink()),
                whole,
                from_cache,
                crops,
            })
        };
        let plans: Vec<_> = cells
            .iter()
            .zip(rows)
            .map(|(cell, &row)| Some(plan(Cell::parse(cell)?, row)))
            .collect();
        let size = |plan: &Option<Result<Planned>>| {
            fixed.or_else(|| Some(plan.as_ref()?.as_ref().ok()?.whole.size()))
        };
        let sizes = plans.iter().map(|plan| size(plan).unwrap_or_default()).collect();
        let is_channels_first = steps().any(|step| matches!(step, Step::ChannelsFirst));
        Ok(Self { image, plans, sizes, fixed, pixel, is_channels_first })
    }

    pub(super) fn bytes(&self) -> usize {
        self.sizes.iter().fold(0, |sum, &size| self.pixel.bytes_in(size).saturating_add(sum))
    }
}

pub(super) struct Pictures {
    layout: Layout,
    /// Where each picture lies in the canvas.
    places: Offsets,
    canvas: Canvas,
    disk_cache: Option<Arc<DiskCache>>,
}

impl Pictures {
    pub(super) fn new(
        image: Image,
        samples: Samples,
        cells: (&Strings, &[usize]),
        how: &Augmentation<'_>,
        buffers: &Buffers,
    ) -> Result<Self> {
        let layout = Layout::new(image, samples, cells, how)?;
        // A pool would keep large buffers whose sizes do not come again.
        let buffers = if layout.fixed.is_some() { buffers.clone() } else { buffers.without_pool() };
        let canvas = Canvas::new(buffers.get(layout.bytes())?);
        let places =
            Offsets::from_lengths(layout.sizes.iter().map(|&size| layout.pixel.bytes_in(size)));
        Ok(Self { layout, places, canvas, disk_cache: how.disk_cache.cloned() })
    }
}

impl CellDecoder for Pictures {
    fn working_bytes(&self, nth: usize, _: Cell<'_>) -> usize {
        self.layout.plans[nth].iter().flatten().map(|plan| plan.working_bytes).sum()
    }

    fn crops(&self, nth: usize) -> &[(u64, Size)] {
        self.layout.plans[nth].iter().flatten().next().map_or(&[], |plan| &plan.crops)
    }

    fn decode(&self, nth: usize, cell: Option<Cell<'_>>) -> Result<()> {
        let (Layout { image, plans, is_channels_first, .. }, mut out) =
            (&self.layout, self.canvas.lease(self.places.row(nth))?);
        let (Some(cell), Some(plan)) = (cell, &plans[nth]) else {
            out.fill(0);
            return Ok(());
        };
        let (plan, bytes) = (plan.as_ref().map_err(Clone::clone)?, cell.contents()?);
        let file = File::open(bytes, image)?;
        // A video caches its own frames, in half the room.
        let is_cached = plan.whole.shrink() == 1 && !batchwell_pictures::HeldFrame::is_in(bytes);
        match self.disk_cache.as_deref().filter(|_| is_cached) {
            Some(cache) => {
                let source = CachedPicture::new(cache, (bytes, image), &file, sized(&file, image)?);
                plan.from_cache.run(&source, *is_channels_first, &mut out)
            }
            None => plan.whole.run(&file, *is_channels_first, &mut out),
        }
    }

    fn finish(&self, _: &Buffers) -> Result<Values> {
        let Layout { sizes, fixed, pixel, is_channels_first, .. } = &self.layout;
        values_of(self.canvas.finish()?, sizes, *fixed, *pixel, *is_channels_first)
    }
}
