//! Rows of one length, cut from documents. A shuffle window holds only their ids as `int32`, and the
//! four `int64` columns are made for each batch.

use std::{future::ready, sync::Arc};

use batchwell_column::{Column, DType, Dense, Field, Kind, Result, Shape, check_room};
use batchwell_engine::{
    BlockSeries, BoxFuture, Buffered, ColumnReader, Context, Cost, Fingerprint, Gathering, Picks,
    Target, Wanted, read_buffered,
};
use futures_util::FutureExt;

use super::{
    IGNORED, INPUT_IDS, LABELS, PackOptions, Packing,
    documents::{CachedGroups, Documents, TokenCost, finish},
    layout::Layout,
};
use crate::{Dataset, dataset::Saved};

/// With fewer documents, finding the number of rows again is as quick as looking it up.
const LEAST_SAVED_DOCUMENTS: u64 = 1 << 18;
const REVISION: u32 = 1;
/// What a window takes for each piece of a document, at its most.
const PIECE_BYTES: f64 = 48.0;

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Ids,
    Positions,
    Documents,
    Labels,
}

const COLUMNS: [(&str, Output); 4] = [
    (INPUT_IDS, Output::Ids),
    ("position_ids", Output::Positions),
    ("document_ids", Output::Documents),
    (LABELS, Output::Labels),
];

pub(super) struct Packed {
    fields: Vec<Field>,
    documents: Arc<Documents>,
    layout: Layout,
    options: PackOptions,
    /// The groups of the layout, as blocks of the cache.
    series: BlockSeries,
    is_remote: bool,
}

impl Packed {
    pub(super) fn new(
        dataset: &Dataset,
        documents: Documents,
        options: &PackOptions,
    ) -> Result<Self> {
        let layout = Layout::new(documents.counts.clone(), options, |count_rows| {
            let (kind, columns) =
                (format!("packed rows {}", options.length), [documents.reader.clone()]);
            let place = match dataset.len() < LEAST_SAVED_DOCUMENTS {
                true => None,
                false => Saved::new(&kind, REVISION, &columns, &dataset.table().origin)?,
            };
            Saved::remember(place, count_rows)
        })?;
        let field = |&(name, output): &(&str, Output)| {
            let mut field = Field::new(
                name,
                Kind::Dense(DType::I64, Shape::from_slice(&[options.length as usize])),
            );
            field.filler = (output == Output::Labels).then_some(IGNORED.into());
            field
        };
        Ok(Self {
            fields: COLUMNS.iter().map(field).collect(),
            documents: documents.into(),
            series: BlockSeries::new(layout.groups.count()),
            layout,
            options: options.clone(),
            is_remote: dataset.is_remote(),
        })
    }

    async fn hold_rows(&self, picks: &Picks, wanted: &[Wanted], cx: &Context) -> Result<Held> {
        let length = self.options.length as usize;
        check_room(picks.rows().saturating_mul(length).saturating_mul(4))?;
        let mut rows = vec![0; picks.rows()];
        picks.each().for_each(|(row, slot)| rows[slot] = row);
        let (mut placed, mut ends, mut slot) = (Vec::new(), vec![0; rows.len()], 0);
        self.layout.visit(rows.into_iter(), cx, |row, piece| {
            slot = slot.max(row * length);
            placed.push((piece, slot));
            (slot, ends[row]) = (slot + piece.length as usize, placed.len());
        });
        let pieces =
            placed.iter().map(|(piece, _)| (piece.document, piece.length as usize)).collect();
        let mut held =
            Held { length, pad_id: self.options.pad_id, pieces, ends, tokens: Vec::new() };
        if wanted
            .iter()
            .any(|wanted| matches!(COLUMNS[wanted.column].1, Output::Ids | Output::Labels))
        {
            let outputs = self.documents.outputs(picks.rows() * length, cx)?;
            match wanted.iter().any(|wanted| wanted.keep) {
                true if self.documents.are_read_whole() => {
                    let source = (&self.documents, &self.layout.groups, self.series);
                    CachedGroups::copy(source, placed, &outputs, cx).await?;
                }
                keep => self.documents.copy(placed, &outputs, keep, cx).await?,
            }
            held.tokens = finish(&outputs, cx).await?;
        }
        Ok(held)
    }

    /// What it costs to read the tokens, which every column that is served is made from.
    fn reading_cost(&self) -> Cost {
        let TokenCost { source, block_tokens, unpacked_block_tokens } = self.documents.cost();
        let (counts, length) = (&self.documents.counts, self.options.length as f64);
        let token_bytes = 4.0 * self.documents.columns() as f64;
        let pieces = 1.0 + length * counts.rows() as f64 / counts.total().max(1) as f64;
        // The documents of a row lie anywhere in their group, which matters where files are read in blocks.
        let scatter =
            if source.encoded || self.is_remote { self.layout.groups.tokens as f64 } else { 0.0 };
        let rows_for = |block_tokens: f64| {
            let rows = (counts.length_by_item() + scatter + block_tokens) / length;
            (rows.ceil() as u64).clamp(1, self.rows().max(1))
        };
        let (block_rows, is_read_whole) = (rows_for(block_tokens), self.documents.are_read_whole());
        let cached_tokens = if is_read_whole { token_bytes * counts.total() as f64 } else { 0.0 };
        let cached_blocks = if source.encoded || !is_read_whole {
            source.decoded_bytes
        } else {
            source.lookup_bytes
        };
        Cost {
            row_bytes: 8.0 * length,
            buffered_bytes: token_bytes * length + PIECE_BYTES * pieces.min(length),
            decoded_bytes: cached_tokens + cached_blocks,
            lookup_bytes: source.lookup_bytes,
            block_rows,
            unpacked_block_rows: source
                .unpacked_block_rows
                .map(|_| rows_for(unpacked_block_tokens - scatter)),
            band_bytes: token_bytes * length * block_rows as f64,
            encoded: source.encoded || is_read_whole,
            aligned: false,
            ..Cost::free(0.0)
        }
    }
}

impl ColumnReader for Packed {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.layout.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        match COLUMNS[column].1 {
            Output::Ids => self.reading_cost(),
            _ => Cost { buffered_bytes: 0.0, ..Cost::free(8.0 * self.options.length as f64) },
        }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        let (PackOptions { length, how, seed, pad_id }, reader) =
            (&self.options, &self.documents.reader);
        to.text(COLUMNS[column].0);
        to.numbers(&[
            *length,
            u64::from(*how == Packing::Whole),
            *seed,
            *pad_id as u64,
            self.documents.counts.total(),
        ]);
        let source =
            if COLUMNS[column].1 == Output::Labels { reader.fields().len() - 1 } else { 0 };
        reader.describe(source, to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        read_buffered(self, picks, targets, cx).boxed()
    }

    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Buffered>>>> {
        async move {
            let held = Arc::new(self.hold_rows(picks, wanted, cx).await?);
            let column =
                |wanted: &Wanted| Box::new(HeldColumn(held.clone(), COLUMNS[wanted.column].1)) as _;
            Ok(wanted.iter().map(column).collect())
        }
        .boxed()
    }
}

/// Packed rows that have been read.
struct Held {
    length: usize,
    pad_id: i64,
    /// The document and the length of each piece, row after row. The rest of a row is padding.
    pieces: Vec<(u64, usize)>,
    /// Where the pieces of each row end.
    ends: Vec<usize>,
    /// The ids, and the documents' own labels if they have any.
    tokens: Vec<Column>,
}

struct HeldColumn(Arc<Held>, Output);

impl HeldColumn {
    fn rows(&self, slots: impl ExactSizeIterator<Item = usize>, cx: &Context) -> Result<Column> {
        let (Held { length, pad_id, pieces, ends, tokens }, output) = (&*self.0, self.1);
        let tokens = if output == Output::Labels { tokens.last() } else { tokens.first() };
        let tokens: &[i32] = tokens.map_or(Ok(&[][..]), |tokens| tokens.dense()?.as_slice())?;
        let mut rows = Dense::blank(DType::I64, slots.len(), &[*length], cx.buffers())?;
        let count_up =
            |values: &mut [i64]| values.iter_mut().zip(0..).for_each(|(value, nth)| *value = nth);
        for (slot, row) in slots.zip(rows.as_mut_slice::<i64>()?.chunks_mut(*length)) {
            let mut filled = 0;
            for &(document, count) in
                &pieces[slot.checked_sub(1).map_or(0, |last| ends[last])..ends[slot]]
            {
                let piece = &mut row[filled..][..count];
                match output {
                    Output::Positions => count_up(piece),
                    Output::Documents => piece.fill(document as i64),
                    Output::Ids | Output::Labels => {
                        let own = &tokens[slot * length + filled..][..count];
                        piece.iter_mut().zip(own).for_each(|(value, &token)| *value = token.into());
                    }
                }
                if output == Output::Labels {
                    // The token before it is another document's, so nothing predicts it.
                    piece[0] = IGNORED.into();
                }
                filled += count;
            }
            match output {
                Output::Ids => row[filled..].fill(*pad_id),
                Output::Positions => count_up(&mut row[filled..]),
                Output::Documents => row[filled..].fill(-1),
                Output::Labels => row[filled..].fill(IGNORED.into()),
            }
        }
        Ok(rows.into())
    }
}

impl Buffered for HeldColumn {
    fn gather<'a>(&'a self, slots: &'a [u64], cx: &'a Context) -> Gathering<'a> {
        ready(self.rows(slots.iter().map(|&slot| slot as usize), cx)).left_future()
    }

    fn into_column(self: Box<Self>, cx: &Context) -> Gathering<'_> {
        ready(cx.gathering(|| self.rows(0..self.0.ends.len(), cx))).left_future()
    }
}
