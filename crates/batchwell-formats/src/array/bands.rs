//! Caches whole bands in the order of their rows, for an array whose blocks hold a few bytes of each row.
//!
//! From cached blocks of h5py's automatic shape, each row of each batch would be put together
//! from dozens of places. From a cached band it is one copy.

use std::{collections::BTreeMap, sync::Arc};

use batchwell_column::{Context as _, Dense, Result};
use batchwell_engine::{
    BlockSource, BoxFuture, Caches, Context, MemoryCache, Miss, Output, Picks, Reader, Target,
    WantedBlock, read_only,
};
use batchwell_store::Task;
use futures_util::FutureExt;

use super::{Axis, geometry::Geometry, tiles::Segment};

/// A larger band would keep the first batch waiting, and seldom fits a cache.
const MOST_BAND_BYTES: u64 = 256 << 20;

/// One read from the bands of an array.
struct Bands {
    geometry: Arc<Geometry>,
    /// Reads the array block by block.
    reader: Reader,
    caches: Caches<Dense>,
    output: Output,
}

impl Geometry {
    /// Whether a band is worth caching whole. Its bytes must be those of the blocks, in another order.
    pub(super) fn has_bands_to_cache(&self) -> bool {
        let Self { array, tiles, parts } = self;
        let [part] = &parts[..] else { return false };
        let row_bytes = part.field.kind.dense_bytes().unwrap_or(0) as u64;
        self.has_narrow_blocks()
            && array.is_encoded()
            && array.is_complete
            && tiles.view == Axis::all(&array.shape)
            && part.conversion.is_identity()
            && part.inner.is_empty()
            && part.bytes == array.element_bytes
            && (1..=MOST_BAND_BYTES).contains(&row_bytes.saturating_mul(tiles.band_rows))
    }
}

/// Serves `picks` from cached bands, and reads those that are missing with `reader`.
pub(super) async fn read(
    geometry: &Arc<Geometry>,
    reader: Reader,
    picks: &Picks,
    output: &Output,
    cx: &Context,
) -> Result<()> {
    let Geometry { array, tiles, parts } = &**geometry;
    let caches =
        Caches::default().in_memory(array.band_series, MemoryCache::Whole, &*array.objects, cx)?;
    let mut by_band = BTreeMap::<u64, Vec<Segment>>::new();
    for segment in picks.iter().flat_map(|&pick| tiles.segments(pick)) {
        by_band.entry(segment.band).or_default().push(segment);
    }
    let row_bytes = parts[0].field.kind.dense_bytes().unwrap_or(0) as u64;
    let wanted = |(number, need): (u64, Vec<Segment>)| WantedBlock {
        number,
        decoded_bytes: geometry.rows_of(number).count() as u64 * row_bytes,
        copied_bytes: need.iter().map(|segment| segment.len as u64 * row_bytes).sum(),
        is_worth_caching: true,
        need,
    };
    let bands = Bands { geometry: geometry.clone(), reader, caches, output: output.clone() };
    cx.blocks(&Arc::new(bands), by_band.into_iter().map(wanted).collect()).await
}

impl Bands {
    async fn decode_band(self: Arc<Self>, miss: Miss<Self>, cx: Context) -> Result<()> {
        let rows = self.geometry.rows_of(miss.number);
        let Some(claim) = miss.claim() else {
            let mut picks = Picks::default();
            for segment in &miss.need {
                let first = rows.start + segment.row as u64;
                picks.push(first..first + segment.len as u64, segment.slot);
            }
            let wanted = batchwell_engine::Wanted { column: 0, keep: false };
            return self
                .reader
                .read(&picks, &[Target { wanted, output: self.output.clone() }], &cx)
                .await;
        };
        let band =
            read_only(&*self.reader, &Picks::from_runs([rows]), false, &cx.in_passing()).await?;
        let band = band.into_dense()?;
        self.deliver(&miss.need, &band, &cx).map(|()| claim.keep(band))
    }
}

impl BlockSource for Bands {
    type Block = Dense;
    type Need = Vec<Segment>;

    fn caches(&self, _: &Self::Need) -> &Caches<Dense> {
        &self.caches
    }

    fn deliver(&self, need: &Self::Need, band: &Dense, _: &Context) -> Result<()> {
        let (from_bytes, output) = (band.row_bytes(), &self.output);
        let to_bytes = from_bytes / band.dtype().size() * output.value_bytes();
        output.lease_each(need, Segment::slots, |segments, first_slot, slots| {
            segments.iter().try_for_each(|segment| {
                let from = &band.bytes()[segment.row * from_bytes..][..segment.len * from_bytes];
                let to =
                    &mut slots[(segment.slot - first_slot) * to_bytes..][..segment.len * to_bytes];
                output
                    .conversion()
                    .apply(from, to)
                    .at(|| self.geometry.place_of(0, segment))
                    .in_file(|| self.geometry.array.objects.name())
            })
        })
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        let start = |miss| cx.spawn(self.clone().decode_band(miss, cx.clone()));
        Task::in_order(misses.into_iter().map(start).collect()).map(|all| all.map(drop)).boxed()
    }
}
