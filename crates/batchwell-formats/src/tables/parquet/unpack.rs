//! Fetching and decompressing pages, and caching the dictionary pages that many data pages share.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::Result;
use batchwell_engine::{
    BlockSeries, BlockSource, BoxFuture, Caches, Context, MemoryCache, Miss, WantedBlock,
};
use batchwell_store::OneObject;
use bytes::Bytes;
use futures_util::FutureExt;
use parquet::{column::page::Page, file::serialized_reader::SerializedPageReader};

use super::File;
use crate::tables::arrow::guarded;

/// Whole pages of one column chunk.
pub(super) struct ChunkPart {
    pub(super) file: Arc<File>,
    pub(super) group: usize,
    pub(super) leaf: usize,
    pub(super) range: Range<u64>,
}

impl ChunkPart {
    /// The pages, decompressed and with their checksums verified.
    pub(super) async fn pages(&self, cx: &Context) -> Result<VecDeque<Page>> {
        let stored = cx.fetch_bytes(&self.file.store, std::slice::from_ref(&self.range)).await?;
        let stored = Bytes::from_owner(stored.into_parts().1);
        let column =
            self.file.metadata.row_group(self.group).column(self.leaf).clone().into_builder();
        let alone = column
            .set_dictionary_page_offset(None)
            .set_data_page_offset(0)
            .set_total_compressed_size(stored.len() as i64);
        let pages: VecDeque<Page> = cx.decoding(|| {
            guarded(|| {
                SerializedPageReader::new(Arc::new(stored), &alone.build()?, 0, None)?.collect()
            })
        })?;
        cx.count_decoded(pages.iter().map(|page| page.buffer().len()).sum());
        Ok(pages)
    }
}

/// The dictionary page in `part`, if there is one. `series` numbers a column's dictionaries by row group.
pub(super) async fn dictionary(
    part: ChunkPart,
    series: BlockSeries,
    cx: &Context,
) -> Result<Option<Page>> {
    if part.range.is_empty() {
        return Ok(None);
    }
    let file = OneObject::of(part.file.store.clone());
    let caches = Caches::default().in_memory(series, MemoryCache::Whole, &*file, cx)?;
    let wanted = WantedBlock {
        number: part.group as u64,
        // The true size is known only once the page is decompressed.
        decoded_bytes: part.range.end - part.range.start,
        copied_bytes: 0,
        is_worth_caching: true,
        need: (),
    };
    let source = Arc::new(Dictionary { part, caches, page: OnceLock::new() });
    cx.blocks(&source, vec![wanted]).await?;
    Ok(source.page.get().cloned())
}

/// One read of a dictionary page.
struct Dictionary {
    part: ChunkPart,
    caches: Caches<Page>,
    page: OnceLock<Page>,
}

impl BlockSource for Dictionary {
    type Block = Page;
    type Need = ();

    fn caches(&self, (): &()) -> &Caches<Page> {
        &self.caches
    }

    fn deliver(&self, (): &(), page: &Page, _: &Context) -> Result<()> {
        self.page.get_or_init(|| page.clone());
        Ok(())
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        async move {
            let Some(page) = self.part.pages(cx).await?.pop_front() else { return Ok(()) };
            for claim in misses.iter().filter_map(Miss::claim) {
                claim.keep_if_fits(page.clone(), page.buffer().len() as u64);
            }
            self.deliver(&(), &page, cx)
        }
        .boxed()
    }
}
