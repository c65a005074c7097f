//! Decoded pictures in the disk cache. A picture is found by a digest of its file's bytes, so a
//! changed file can never be served from it.

use batchwell_column::{
    Result,
    media::{Image, Media},
};
use batchwell_pictures::{File, Job, Picture, Rect, Scratch, Size, Source};
use batchwell_store::DiskCache;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

const PAGE: usize = DiskCache::PAGE_BYTES as usize;

pub(super) struct CachedPicture<'a> {
    cache: &'a DiskCache,
    key: u128,
    file: &'a File<'a>,
    /// Makes the cached picture from the file.
    job: Job,
}

impl<'a> CachedPicture<'a> {
    pub(super) fn new(
        cache: &'a DiskCache,
        (bytes, image): (&[u8], &Image),
        file: &'a File<'a>,
        job: Job,
    ) -> Self {
        // The release is part of the key, so that the output of a faulty decoder does not outlive it.
        let settings = format!("{} {}", Media::Image(*image), env!("CARGO_PKG_VERSION"));
        Self { cache, key: xxh3_128_with_seed(bytes, xxh3_64(settings.as_bytes())), file, job }
    }
}

impl Source for CachedPicture<'_> {
    /// Reads only the pages that hold the lines of `part`.
    fn read(&self, part: Rect, _shrink: usize) -> Result<Picture<'_>> {
        let (size, pixel) = (self.job.size(), self.file.pixel());
        let line_bytes = size.width * pixel.bytes();
        let (start, end) = (part.top * line_bytes, (part.top + part.size.height) * line_bytes);
        let first = start / PAGE * PAGE;
        let mut pages = Scratch::new(end.next_multiple_of(PAGE).min(self.job.bytes()) - first)?;
        if self.cache.read(self.key, first as u64, &mut pages).is_none() {
            let lines = Picture::owned_from(
                pages,
                start - first,
                Size::new(part.size.height, size.width),
                pixel,
            );
            return Ok(lines.cropped(Rect { top: 0, ..part }));
        }
        drop(pages);
        let whole = Picture::filled(size, pixel, |out| {
            self.job.run(self.file, false, out).map(|()| self.cache.write(self.key, 0, out))
        })?;
        Ok(whole.cropped(part))
    }
}
