//! Reading rows from just the pages that hold them.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use batchwell_column::{Column, Result, ensure, error};
use batchwell_engine::{BlockSeries, BoxFuture, ColumnOf, Context, Cost, Fingerprint, Picks};
use batchwell_order::Locator;
use futures_util::{FutureExt, future::try_join_all};
use parquet::{
    arrow::{
        FieldLevels, ProjectionMask,
        arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector},
        parquet_to_arrow_field_levels,
    },
    column::page::{Page, PageIterator, PageMetadata, PageReader},
    errors::ParquetError,
    file::metadata::{ParquetMetaData, RowGroupMetaData},
};

use super::{
    File,
    pages::{Chunk, Leaf},
    unpack::{self, ChunkPart},
};
use crate::{
    columnar::{Decode, Decoded, block_by_block},
    tables::arrow::{self, Member, guarded},
};

/// Pages are joined into a block until it has this many stored bytes, or this many rows.
const LEAST_BLOCK: (u64, u64) = (16 << 10, 4096);

struct Reader {
    file: Arc<File>,
    member: Member,
    levels: FieldLevels,
    /// Its stored columns, each with the series of its dictionaries.
    leaves: Vec<(usize, BlockSeries)>,
    blocks: Locator,
    block_bytes: f64,
    /// For each block, its row group and its first row there.
    places: Vec<(usize, u64)>,
}

pub(super) fn column(file: &Arc<File>, member: &Member) -> Result<ColumnOf> {
    let (field, places) = (member.field()?, file.leaves_of(member));
    let leaves: Vec<&Leaf> = file.leaves[places.clone()]
        .iter()
        .map(|leaf| leaf.as_ref().map_err(|reason| error!(Format, "{reason}")))
        .collect::<Result<_>>()?;
    let largest = leaves
        .iter()
        .max_by(|a, b| a.decoded_bytes.total_cmp(&b.decoded_bytes))
        .ok_or_else(|| error!(Format, "it has no stored column"))?;
    let (mut lengths, mut block_places) = (Vec::new(), Vec::new());
    for (group, Chunk { starts, .. }) in largest.chunks.iter().enumerate() {
        let mut first = starts[0];
        for (nth, &(row, address)) in starts.iter().enumerate().skip(1) {
            if nth + 1 == starts.len()
                || address - first.1 >= LEAST_BLOCK.0
                || row - first.0 >= LEAST_BLOCK.1
            {
                lengths.push(row - first.0);
                block_places.push((group, first.0));
                first = (row, address);
            }
        }
    }
    let (schema, blocks) = (file.metadata.file_metadata().schema_descr(), Locator::new(lengths));
    ensure!(
        blocks.total() == file.rows,
        Format,
        "its pages have {} rows, and the file {}; it is damaged",
        blocks.total(),
        file.rows
    );
    let levels = guarded(|| {
        parquet_to_arrow_field_levels(
            schema,
            ProjectionMask::leaves(schema, places.clone()),
            Some(&file.fields),
        )
    })?;
    let cost = arrow::cost(&field, leaves.iter().map(|leaf| leaf.decoded_bytes).sum(), &blocks);
    // Dictionaries are cached too, and seldom compress to less than a third.
    let dictionaries = leaves
        .iter()
        .flat_map(|leaf| &leaf.chunks)
        .map(|chunk| 3.0 * (chunk.dictionary.end - chunk.dictionary.start) as f64);
    let cost = Cost {
        decoded_bytes: cost.decoded_bytes + dictionaries.sum::<f64>().min(cost.decoded_bytes / 2.0),
        ..cost
    };
    let leaves = places
        .map(|leaf| (leaf, BlockSeries::new(file.metadata.num_row_groups() as u64)))
        .collect();
    let reader = Reader {
        file: file.clone(),
        member: member.clone(),
        levels,
        leaves,
        blocks,
        block_bytes: cost.band_bytes,
        places: block_places,
    };
    Ok(Decoded::columns(reader, &file.store, vec![field], vec![cost]).remove(0))
}

/// The pages of one leaf as the crate's reader sees them. Those that are not here pass for one to skip.
#[derive(Clone)]
struct Pages {
    dictionary: Option<Page>,
    rows_before: usize,
    data: VecDeque<Page>,
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        match self.dictionary.take() {
            None if self.rows_before > 0 => {
                Err(ParquetError::General("a page is needed that was not fetched".into()))
            }
            dictionary => Ok(dictionary.or_else(|| self.data.pop_front())),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        let (is_dict, num_rows) =
            (self.dictionary.is_some(), Some(self.rows_before).filter(|&rows| rows > 0));
        let num_levels = self.data.front().map(|page| page.num_values() as usize);
        Ok((is_dict || num_levels.is_some()).then_some(PageMetadata {
            num_rows,
            num_levels,
            is_dict,
        }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        if self.dictionary.take().is_none() && std::mem::take(&mut self.rows_before) == 0 {
            self.data.pop_front();
        }
        Ok(())
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}

impl PageIterator for OneChunk {}

struct Group<'a> {
    metadata: &'a ParquetMetaData,
    group: usize,
    pages: Vec<(usize, Pages)>,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(
            self.pages.iter().find(|(known, _)| *known == leaf).map(|(_, pages)| pages.clone()),
        )))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

impl Reader {
    async fn pages(
        &self,
        group: usize,
        (leaf, dictionaries): (usize, BlockSeries),
        rows: &Range<u64>,
        cx: &Context,
    ) -> Result<(usize, Pages)> {
        let Chunk { dictionary, starts } =
            &self.file.leaves[leaf].as_ref().map_err(|reason| error!(Format, "{reason}"))?.chunks
                [group];
        let first = starts[starts.partition_point(|&(row, _)| row <= rows.start).max(1) - 1];
        let end = starts[starts.partition_point(|&(row, _)| row < rows.end).min(starts.len() - 1)];
        let part = |range| ChunkPart { file: self.file.clone(), group, leaf, range };
        let dictionary = unpack::dictionary(part(dictionary.clone()), dictionaries, cx).await?;
        let mut data = part(first.1..end.1).pages(cx).await?;
        data.retain(|page| page.num_values() > 0);
        Ok((leaf, Pages { dictionary, rows_before: first.0 as usize, data }))
    }

    async fn rows(self: Arc<Self>, block: usize, rows: Range<u64>, cx: Context) -> Result<Column> {
        let (group, first) = self.places[block];
        let (rows, len) = (first + rows.start..first + rows.end, (rows.end - rows.start) as usize);
        let read = async {
            let pages =
                try_join_all(self.leaves.iter().map(|&leaf| self.pages(group, leaf, &rows, &cx)))
                    .await?;
            cx.decoding(|| {
                let group = Group { metadata: &self.file.metadata, group, pages };
                let selection = RowSelection::from(vec![
                    RowSelector::skip(rows.start as usize),
                    RowSelector::select(len),
                ]);
                let table = guarded(|| {
                    ParquetRecordBatchReader::try_new_with_row_groups(
                        &self.levels,
                        &group,
                        len,
                        Some(selection),
                    )?
                    .next()
                    .transpose()
                })?;
                let top = table
                    .and_then(|table| table.columns().first().cloned())
                    .filter(|top| top.len() == len);
                // Each struct on the way has only the member that was asked for.
                self.member.column(
                    &top.ok_or_else(|| error!(Format, "its pages end early; the file is damaged"))?,
                    self.member.path[1..].iter().map(|_| 0),
                )
            })
        };
        let place = || self.member.place(self.file.store.name(), self.blocks.range(block));
        read.await.map_err(|failure| failure.located(&place()))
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
        &self.blocks
    }

    fn share(&self, block: usize) -> f64 {
        let rows = self.blocks.range(block);
        (rows.end - rows.start) as f64 / self.blocks.total() as f64
    }

    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Column>>> {
        async move {
            let column =
                block_by_block((&self.blocks, self.block_bytes), picks, cx, |block, rows| {
                    self.clone().rows(block, rows, cx.clone())
                })
                .await?;
            Ok(vec![column; columns.len()])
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
