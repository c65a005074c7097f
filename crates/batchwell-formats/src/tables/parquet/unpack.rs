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

#[derive(Clone)]
pub(super) struct DictionaryPage {
    pub(super) page: Page,
    /// The size of its longest entry, or 0 if the entries are numbers.
    pub(super) longest_string: usize,
}

/// The longest of some strings, each of which follows its length.
fn longest_string(mut entries: &[u8]) -> usize {
    let mut longest = 0;
    while let Some((len, rest)) = entries.split_first_chunk() {
        let len = (u32::from_le_bytes(*len) as usize).min(rest.len());
        (longest, entries) = (longest.max(len), &rest[len..]);
    }
    longest
}

/// The dictionary page in `part`, if there is one. `series` numbers a column's dictionaries by row group.
pub(super) async fn dictionary(
    part: ChunkPart,
    has_strings: bool,
    series: BlockSeries,
    cx: &Context,
) -> Result<Option<DictionaryPage>> {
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
    let source = Arc::new(Dictionary { part, has_strings, caches, page: OnceLock::new() });
    cx.blocks(&source, vec![wanted]).await?;
    Ok(source.page.get().cloned())
}

/// One read of a dictionary page.
struct Dictionary {
    part: ChunkPart,
    has_strings: bool,
    caches: Caches<DictionaryPage>,
    page: OnceLock<DictionaryPage>,
}

impl BlockSource for Dictionary {
    type Block = DictionaryPage;
    type Need = ();

    fn caches(&self, (): &()) -> &Caches<DictionaryPage> {
        &self.caches
    }

    fn deliver(&self, (): &(), page: &DictionaryPage, _: &Context) -> Result<()> {
        self.page.get_or_init(|| page.clone());
        Ok(())
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        async move {
            let Some(page) = self.part.pages(cx).await?.pop_front() else { return Ok(()) };
            let longest_string = if self.has_strings { longest_string(page.buffer()) } else { 0 };
            let (bytes, page) = (page.buffer().len(), DictionaryPage { page, longest_string });
            for claim in misses.iter().filter_map(Miss::claim) {
                claim.keep_if_fits(page.clone(), bytes as u64);
            }
            self.deliver(&(), &page, cx)
        }
        .boxed()
    }
}
