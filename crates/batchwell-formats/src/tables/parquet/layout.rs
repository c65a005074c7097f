//! The blocks of a column, which are made of whole pages, and the sizes of its dictionaries.

use batchwell_engine::Dictionaries;
use batchwell_order::Locator;
use parquet::{
    basic::{Encoding, PageType},
    file::metadata::ColumnChunkMetaData,
};

use super::pages::{Chunk, Leaf};

/// Pages are joined into a block until it has this many stored bytes, or this many rows.
const LEAST_BLOCK: (u64, u64) = (16 << 10, 4096);

pub(super) struct Blocks {
    pub(super) rows: Locator,
    /// For each block, its row group and its first row there.
    pub(super) places: Vec<(usize, u64)>,
    /// Roughly the fraction of the decoded bytes that is in each block.
    pub(super) shares: Vec<f32>,
}

pub(super) fn uses_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

impl Blocks {
    /// Joins the pages of `leaf`, which `chunks` describe. Where rows differ in size, the sizes of
    /// the row groups say how the bytes are spread.
    pub(super) fn of<'a>(
        leaf: &Leaf,
        chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
        is_uneven: bool,
    ) -> Self {
        let (mut lengths, mut places, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        for (group, (Chunk { starts, dictionary }, about)) in
            leaf.chunks.iter().zip(chunks).enumerate()
        {
            let (mut first, last) = (starts[0], starts[starts.len() - 1]);
            let bytes =
                about.unencoded_byte_array_data_bytes().unwrap_or(about.uncompressed_size());
            for (nth, &(row, address)) in starts.iter().enumerate().skip(1) {
                let (rows, stored) = (row - first.0, address - first.1);
                if nth + 1 == starts.len() || stored >= LEAST_BLOCK.0 || rows >= LEAST_BLOCK.1 {
                    let fraction = match dictionary.is_empty() {
                        true => stored as f64 / (last.1 - starts[0].1).max(1) as f64,
                        false => rows as f64 / last.0.max(1) as f64,
                    };
                    sizes.push(if is_uneven {
                        fraction * bytes.max(0) as f64
                    } else {
                        rows as f64
                    });
                    lengths.push(rows);
                    places.push((group, first.0));
                    first = (row, address);
                }
            }
        }
        let total = sizes.iter().sum::<f64>().max(1.0);
        let shares = sizes.into_iter().map(|bytes| (bytes / total) as f32).collect();
        Self { rows: Locator::new(lengths), places, shares }
    }
}

/// The dictionaries of these column chunks, in a file of `rows` rows. A writer stops using one that
/// has grown too large, so often only the first pages of a chunk need it.
pub(super) fn dictionaries<'a>(
    chunks: impl Iterator<Item = (&'a Chunk, &'a ColumnChunkMetaData)>,
    rows: u64,
) -> Dictionaries {
    let mut all = Dictionaries::default();
    for (Chunk { dictionary, starts }, about) in
        chunks.filter(|(own, _)| !own.dictionary.is_empty())
    {
        let coded_pages = about.page_encoding_stats().map_or(usize::MAX, |kinds| {
            let data = kinds.iter().filter(|kind| kind.page_type != PageType::DICTIONARY_PAGE);
            let coded = data.filter(|kind| uses_dictionary(kind.encoding));
            coded.map(|kind| kind.count.max(0) as usize).sum()
        });
        let growth =
            about.uncompressed_size().max(1) as f64 / about.compressed_size().max(1) as f64;
        all.count += 1;
        all.bytes += growth * (dictionary.end - dictionary.start) as f64;
        all.row_share += starts[coded_pages.min(starts.len() - 1)].0 as f64 / rows.max(1) as f64;
    }
    all
}
