//! Reads the frames of a video. The frames that are decoded from one keyframe are a block.
//!
//! A frame that does not decode becomes a cell that says so. The error is raised when a batch is
//! made of it, where a loader may serve a filler instead.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{
    Buffer, Buffers, Column, Context as _, Field, Offsets, Result, Strings, error,
    media::{Cell, Image, Media},
};
use batchwell_engine::{
    BlockSeries, BlockSink, BlockSource, BoxFuture, Caches, ColumnOf, ColumnReader, Context, Cost,
    DiskBlocks, Fingerprint, MemoryCache, Miss, Picks, Request, Target, WantedBlock,
};
use batchwell_store::{Objects, OneObject, Store};
use futures_util::FutureExt;

use super::{
    group::{self, Cells},
    track::Track,
};

/// About what a cell takes beside its frame.
const CELL_OVERHEAD_BYTES: f64 = 256.0;
/// Where a keyframe only begins a gradual refresh, decoding starts up to this many keyframes earlier.
const MOST_STEPS_BACK: usize = 2;

struct Video {
    store: Arc<dyn Store>,
    objects: Arc<dyn Objects>,
    track: Arc<Track>,
    cells: Cells,
}

struct Frames {
    video: Arc<Video>,
    field: [Field; 1],
    image: Image,
    series: BlockSeries,
}

pub(super) fn column(
    field: Field,
    store: &Arc<dyn Store>,
    track: &Arc<Track>,
    image: Image,
) -> ColumnOf {
    let (cells, objects) = (Cells::new(track, image, store.name()), OneObject::of(store.clone()));
    let video = Video { store: store.clone(), objects, track: track.clone(), cells }.into();
    ColumnOf::only(Frames {
        video,
        field: [field],
        image,
        series: BlockSeries::new(track.keys.len() as u64),
    })
}

/// The cell of each of some rows.
type Block = BTreeMap<u64, Column>;

fn as_column(cell: Buffer) -> Result<Column> {
    Ok(Strings::new(Offsets::from_lengths([cell.len()]), cell)?.into())
}

/// One read of a video.
struct Reading {
    video: Arc<Video>,
    targets: Vec<Target>,
    caches: Caches<Block>,
    /// The attempts whose frames did not all come, and that start again at an earlier keyframe.
    again: Mutex<Vec<Attempt>>,
}

struct Attempt {
    miss: Arc<Miss<Reading>>,
    samples: Range<u32>,
    steps_back: usize,
}

impl Reading {
    /// The rows to decode for a miss, and where their memory comes from. A cached block has all of its rows.
    fn rows_for(&self, miss: &Miss<Self>, cx: &Context) -> (Vec<u64>, Buffers) {
        match miss.claim() {
            Some(_) => {
                (self.video.track.groups.range(miss.number as usize).collect(), Buffers::unpooled())
            }
            None => (miss.need.each().map(|(row, _)| row).collect(), cx.buffers().clone()),
        }
    }

    fn put(&self, (row, slot): (u64, usize), cell: Column) -> Result<()> {
        let mut place = Picks::default();
        place.push(row..row + 1, slot);
        Target::put_all(&self.targets, &place, cell)
    }

    fn settle(&self, miss: &Miss<Self>, mut block: Block, cx: &Context) -> Result<()> {
        if miss.claim().is_none() && block.len() == miss.need.rows() {
            let mut each = miss.need.each();
            return each.try_for_each(|pick| {
                block.remove(&pick.0).map_or(Ok(()), |cell| self.put(pick, cell))
            });
        }
        let outcome = self.deliver(&miss.need, &block, cx);
        let bytes = block.values().map(|cell| cell.values.bytes() as u64).sum();
        miss.claim()
            .into_iter()
            .zip([block])
            .for_each(|(claim, block)| claim.keep_if_fits(block, bytes));
        outcome
    }
}

impl BlockSink<Attempt> for Reading {
    fn accept(&self, attempt: &Attempt, bytes: &[u8], cx: &Context) -> Result<()> {
        let (Video { store, track, cells, .. }, Attempt { miss, samples, steps_back }) =
            (&*self.video, attempt);
        let (mut rows, buffers) = self.rows_for(miss, cx);
        rows.sort_unstable();
        rows.dedup();
        let sample_of = |row: &u64| track.shown[*row as usize];
        let decoded = group::decode(
            (track, cells),
            (samples.clone(), bytes),
            rows.iter().map(sample_of),
            &buffers,
            cx,
        );
        let mut decoded = decoded.in_file(|| store.name())?;
        let is_incomplete =
            *steps_back < MOST_STEPS_BACK && decoded.values().any(|cell| matches!(cell, Err(None)));
        if let Some(key) = track.key_before(samples.start).filter(|_| is_incomplete) {
            let again = Attempt {
                miss: miss.clone(),
                samples: key..samples.end,
                steps_back: steps_back + 1,
            };
            self.again.lock().unwrap_or_else(PoisonError::into_inner).push(again);
            return Ok(());
        }
        let mut block = Block::new();
        for (nth, row) in rows.iter().enumerate() {
            // An edit list may show a frame twice.
            let is_last_use =
                rows[nth + 1..].iter().all(|later| sample_of(later) != sample_of(row));
            let cell = if is_last_use {
                decoded.remove(&sample_of(row))
            } else {
                decoded.get(&sample_of(row)).cloned()
            };
            let cell = match cell.unwrap_or(Err(None)) {
                Ok(cell) => {
                    if let Some((disk, frame)) = self.caches.disk().zip(Cell::parse(&cell)) {
                        let frame = frame.contents()?;
                        // Frames of the usual size lie end to end, which fills the cache evenly.
                        match frame.len() == cells.bytes() {
                            true => disk.write(*row, frame),
                            false => disk.write_record(*row, |record| {
                                record.extend_from_slice(frame);
                                Ok(())
                            })?,
                        }
                    }
                    cell
                }
                Err(cause) => {
                    let cause =
                        cause.map_or("the decoder left it out".into(), |own| own.to_string());
                    let failure = error!(Format, "frame {row} does not decode: {cause}");
                    Buffer::copy_of(&Cell::unreadable(store.name(), &failure))
                }
            };
            block.insert(*row, as_column(cell)?);
        }
        self.settle(miss, block, cx)
    }
}

impl BlockSource for Reading {
    type Block = Block;
    type Need = Picks;

    fn caches(&self, _: &Picks) -> &Caches<Block> {
        &self.caches
    }

    fn deliver(&self, need: &Picks, block: &Block, cx: &Context) -> Result<()> {
        need.each().try_for_each(|pick| self.put(pick, block[&pick.0].take(&[0], cx.buffers())?))
    }

    fn restore(&self, miss: &Miss<Self>, disk: &DiskBlocks, cx: &Context) -> Result<bool> {
        let ((rows, buffers), mut block) = (self.rows_for(miss, cx), Block::new());
        let cell = |frame: &[u8]| {
            self.video.cells.filled(frame.len(), &buffers, |out| {
                out.copy_from_slice(frame);
                Ok(())
            })
        };
        for row in rows {
            let (cells, mut is_there) = (&self.video.cells, false);
            let usual = cells.filled(cells.bytes(), &buffers, |out| {
                is_there = disk.read(row, 0, out);
                Ok(())
            })?;
            let found = if is_there { Some(usual) } else { disk.read_record(row, cell)? };
            let Some(cell) = found else { return Ok(false) };
            block.insert(row, as_column(cell)?);
        }
        self.settle(miss, block, cx).map(|()| true)
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        async move {
            let Video { store, objects, track, cells } = &*self.video;
            let first = |miss: Miss<Self>| {
                let key = track.keys[miss.number as usize];
                let last = self
                    .rows_for(&miss, cx)
                    .0
                    .into_iter()
                    .map(|row| track.shown[row as usize])
                    .max();
                Attempt { samples: key..last.unwrap_or(key) + 1, miss: miss.into(), steps_back: 0 }
            };
            let request = |attempt: Attempt| Request {
                object: 0,
                range: track.bytes_of(attempt.samples.clone()),
                // Decoding a byte of video takes far longer than writing one.
                work_bytes: 8 * (attempt.samples.len() * cells.bytes()) as u64,
                in_place: false,
                item: attempt,
            };
            let (mut attempts, row_bytes) = (
                Vec::from_iter(misses.into_iter().map(first)),
                store.size() as f64 / track.rows() as f64,
            );
            while !attempts.is_empty() {
                cx.fetch(objects, attempts.into_iter().map(request).collect(), row_bytes, &self)
                    .await?;
                attempts =
                    std::mem::take(&mut *self.again.lock().unwrap_or_else(PoisonError::into_inner));
            }
            Ok(())
        }
        .boxed()
    }
}

impl ColumnReader for Frames {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.video.track.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let Video { track, cells, .. } = &*self.video;
        let (bytes, block_rows) =
            (cells.bytes() as f64 + CELL_OVERHEAD_BYTES, track.mean_group_rows());
        Cost {
            decoded_bytes: bytes * track.rows() as f64,
            block_rows,
            band_bytes: bytes * block_rows as f64,
            encoded: true,
            aligned: (0..track.keys.len())
                .all(|nth| track.groups.range(nth).start == nth as u64 * block_rows),
            ..Cost::free(bytes)
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        let Video { store, track, .. } = &*self.video;
        to.stream(track.shown.iter().map(|&sample| {
            u64::from(sample) << 32 | u64::from(track.samples[sample as usize].size)
        }));
        to.numbers(&[track.description.orientation.into()]);
        to.sample(store, track.samples.len() as u64, |nth| {
            track.bytes_of(nth as u32..nth as u32 + 1)
        });
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let (Video { objects, track, cells, .. }, mut by_group) =
                (&*self.video, BTreeMap::<usize, Picks>::new());
            for (row, slot) in picks.each() {
                by_group.entry(track.groups.locate(row).0).or_default().push(row..row + 1, slot);
            }
            let (mut caches, bytes) = (Caches::default(), cells.bytes() as u64);
            if targets.iter().any(|target| target.wanted.keep) {
                caches = caches.in_memory(self.series, MemoryCache::Whole, &**objects, cx)?;
            }
            let caches = caches.on_disk(
                &**objects,
                bytes,
                || format!("frames {}", Media::Image(self.image)),
                cx,
            )?;
            let wanted = |(group, need): (usize, Picks)| WantedBlock {
                number: group as u64,
                decoded_bytes: bytes * track.groups.range(group).count() as u64,
                copied_bytes: bytes * need.rows() as u64,
                is_worth_caching: true,
                need,
            };
            let reading = Reading {
                video: self.video.clone(),
                targets: targets.into(),
                caches,
                again: Mutex::default(),
            };
            cx.blocks(&Arc::new(reading), by_group.into_iter().map(wanted).collect()).await
        }
        .boxed()
    }
}
