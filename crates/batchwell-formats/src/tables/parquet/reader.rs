//! Reading rows from just the pages that hold them.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Column, Result, ensure, error};
use batchwell_engine::{BlockSeries, BoxFuture, ColumnOf, Context, Cost, Fingerprint, Picks};
use batchwell_order::Locator;
use futures_util::{
    FutureExt,
    future::{Shared, try_join_all},
};
use parquet::{
    arrow::{
        FieldLevels,
        arrow_reader::{ParquetRecordBatchReader, RowSelection, RowSelector},
    },
    basic::Type as Physical,
};

use super::{
    File,
    feed::{self, Group, Pages},
    layout::{self, Blocks, uses_dictionary},
    pages::{Chunk, Leaf},
    unpack::{self, ChunkPart, DictionaryPage},
};
use crate::{
    columnar::{Decode, Decoded, Deliver, block_by_block},
    tables::arrow::{self, Member, guarded},
};

/// A dictionary that is read when a page first needs it, and then serves the other blocks of a read.
type LazyDictionary = Shared<BoxFuture<'static, Result<Option<DictionaryPage>>>>;

struct Reader {
    file: Arc<File>,
    member: Member,
    levels: FieldLevels,
    /// The file's number for the leaf that `levels` counts as 0.
    first_leaf: usize,
    /// Its stored columns, each with the series of its dictionaries.
    leaves: Vec<(usize, BlockSeries)>,
    blocks: Blocks,
    block_bytes: f64,
}

pub(super) fn column(file: &Arc<File>, member: &Member) -> Result<ColumnOf> {
    let (field, places) = (member.field()?, file.leaves_of(member));
    let leaves: Vec<(usize, &Leaf)> =
        places.clone().map(|place| Ok((place, file.leaf(place)?))).collect::<Result<_>>()?;
    let &(place, largest) = leaves
        .iter()
        .max_by(|a, b| a.1.decoded_bytes.total_cmp(&b.1.decoded_bytes))
        .ok_or_else(|| error!(Format, "it has no stored column"))?;
    let chunks = |place| file.metadata.row_groups().iter().map(move |group| group.column(place));
    let blocks = Blocks::of(largest, chunks(place), field.kind.dense_bytes().is_none());
    ensure!(
        blocks.rows.total() == file.rows,
        Format,
        "its pages have {} rows, and the file {}; it is damaged",
        blocks.rows.total(),
        file.rows
    );
    let (levels, first_leaf) = feed::levels(file, member, places.clone())?;
    let bytes = leaves.iter().map(|(_, leaf)| leaf.decoded_bytes).sum();
    let cost = arrow::cost(&field, bytes, &blocks.rows, |block| blocks.shares[block].into());
    let all = leaves.iter().flat_map(|&(place, leaf)| leaf.chunks.iter().zip(chunks(place)));
    let dictionaries = layout::dictionaries(all, file.rows);
    let cost = Cost {
        decoded_bytes: cost.decoded_bytes + dictionaries.bytes,
        lookup_bytes: dictionaries.bytes,
        dictionaries,
        ..cost
    };
    let series = |leaf| (leaf, BlockSeries::new(file.metadata.num_row_groups() as u64));
    let reader = Reader {
        file: file.clone(),
        member: member.clone(),
        levels,
        first_leaf,
        leaves: places.map(series).collect(),
        blocks,
        block_bytes: cost.band_bytes,
    };
    Ok(Decoded::columns(reader, &file.store, vec![field], vec![cost]).remove(0))
}

impl File {
    fn leaf(&self, leaf: usize) -> Result<&Leaf> {
        self.leaves[leaf].as_ref().map_err(|reason| error!(Format, "{reason}"))
    }
}

impl Reader {
    /// The dictionary of each leaf in a row group.
    fn dictionaries(&self, group: usize, cx: &Context) -> Arc<[LazyDictionary]> {
        let lazy = |&(leaf, series): &(usize, BlockSeries)| {
            let (file, cx) = (self.file.clone(), cx.clone());
            let read = async move {
                let range = file.leaf(leaf)?.chunks[group].dictionary.clone();
                let about = file.metadata.row_group(group).column(leaf);
                let has_strings = about.column_type() == Physical::BYTE_ARRAY;
                unpack::dictionary(ChunkPart { file, group, leaf, range }, has_strings, series, &cx)
                    .await
            };
            read.boxed().shared()
        };
        self.leaves.iter().map(lazy).collect()
    }

    /// The pages of one leaf that hold `rows`, and the size of the longest string in their dictionary.
    async fn pages(
        &self,
        (group, leaf): (usize, usize),
        dictionary: LazyDictionary,
        rows: &Range<u64>,
        cx: &Context,
    ) -> Result<((usize, Pages), usize)> {
        let Chunk { starts, .. } = &self.file.leaf(leaf)?.chunks[group];
        let first = starts[starts.partition_point(|&(row, _)| row <= rows.start).max(1) - 1];
        let end = starts[starts.partition_point(|&(row, _)| row < rows.end).min(starts.len() - 1)];
        let part = ChunkPart { file: self.file.clone(), group, leaf, range: first.1..end.1 };
        let mut data = part.pages(cx).await?;
        data.retain(|page| page.num_values() > 0);
        let is_coded = data.iter().any(|page| uses_dictionary(page.encoding()));
        let dictionary = if is_coded { dictionary.await? } else { None };
        let longest = dictionary.as_ref().map_or(0, |own| own.longest_string);
        let (dictionary, rows_before) = (dictionary.map(|own| own.page), first.0 as usize);
        Ok(((leaf - self.first_leaf, Pages { dictionary, rows_before, data }), longest))
    }

    /// Consecutive rows of one block, in pieces.
    async fn rows(
        self: Arc<Self>,
        (block, rows): (usize, Range<u64>),
        dictionaries: Arc<[LazyDictionary]>,
        cx: Context,
    ) -> Result<impl Iterator<Item = Result<Column>>> {
        let (group, first) = self.blocks.places[block];
        let (rows, len) = (first + rows.start..first + rows.end, (rows.end - rows.start) as usize);
        let located = move |reader: &Self, failure: batchwell_column::Error| {
            let place =
                reader.member.place(reader.file.store.name(), reader.blocks.rows.range(block));
            failure.located(&place)
        };
        let start = async {
            let of_leaf = |(&(leaf, _), dictionary): (&(usize, _), &LazyDictionary)| {
                self.pages((group, leaf), dictionary.clone(), &rows, &cx)
            };
            let leaves: Vec<_> = self.leaves.iter().zip(&*dictionaries).map(of_leaf).collect();
            let (pages, longest): (_, Vec<usize>) = try_join_all(leaves).await?.into_iter().unzip();
            // A small page of codes can stand for a great many copies of a long string.
            let piece_rows =
                (cx.bytes_at_once() / longest.iter().sum::<usize>().max(1)).clamp(1, len);
            let group = Group { metadata: &self.file.metadata, group, pages };
            let selection = [RowSelector::skip(rows.start as usize), RowSelector::select(len)];
            let selection = Some(RowSelection::from(selection.to_vec()));
            guarded(|| {
                ParquetRecordBatchReader::try_new_with_row_groups(
                    &self.levels,
                    &group,
                    piece_rows,
                    selection,
                )
            })
        };
        let (mut tables, mut left) = (start.await.map_err(|failure| located(&self, failure))?, len);
        Ok(std::iter::from_fn(move || {
            let piece = (left > 0).then(|| cx.decoding(|| self.next_piece(&mut tables, &mut left)));
            Some(piece?.map_err(|failure| located(&self, failure)))
        }))
    }

    fn next_piece(
        &self,
        tables: &mut ParquetRecordBatchReader,
        left: &mut usize,
    ) -> Result<Column> {
        let table = guarded(|| tables.next().transpose())?;
        let top = table.and_then(|table| table.columns().first().cloned());
        let top = top.filter(|top| (1..=*left).contains(&top.len()));
        let top = top.ok_or_else(|| error!(Format, "its pages end early; the file is damaged"))?;
        *left -= top.len();
        // Each struct on the way has only the member that was asked for.
        self.member.column(&top, self.member.path[1..].iter().map(|_| 0))
    }
}

impl Decode for Reader {
    fn is_worth_caching_on_disk(&self) -> bool {
        true
    }

    fn stored_name(&self, _: usize) -> String {
        format!("{:?}", self.member.path)
    }

    fn bounds(&self, _: usize) -> Option<(i128, i128)> {
        super::bounds::of(&self.file, &self.member)
    }

    fn blocks(&self) -> &Locator {
        &self.blocks.rows
    }

    fn share(&self, block: usize) -> f64 {
        self.blocks.shares[block].into()
    }

    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        deliver: &'a Deliver,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut latest = None;
            let decode = |block: usize, rows| {
                let group = self.blocks.places[block].0;
                latest.take_if(|(known, _)| *known != group);
                let (_, dictionaries) =
                    latest.get_or_insert_with(|| (group, self.dictionaries(group, cx)));
                self.clone().rows((block, rows), Arc::clone(dictionaries), cx.clone())
            };
            let blocks = (&self.blocks.rows, self.block_bytes);
            block_by_block(blocks, picks, (deliver, columns.len()), cx, decode).await
        }
        .boxed()
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.text(&self.member.name);
        for (leaf, _) in &self.leaves {
            let bytes = |group: u64| {
                self.file.metadata.row_group(group as usize).column(*leaf).byte_range()
            };
            to.stream((0..self.file.metadata.num_row_groups() as u64).map(|group| bytes(group).1));
            to.sample(&self.file.store, self.file.metadata.num_row_groups() as u64, |group| {
                bytes(group).0..bytes(group).0 + bytes(group).1
            });
        }
    }
}
