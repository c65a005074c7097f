//! Copies pieces of documents out of a ragged column.

use std::sync::Arc;

use batchwell_column::{Column, DType, Field, Kind, Result, Values, bail, ensure};
use batchwell_engine::{
    Beside, BlockSeries, BlockSource, BoxFuture, Caches, ColumnOf, Context, Cost, EndToEnd, Flat,
    MemoryCache, Miss, Output, Picks, Reader, Subset, Target, Wanted, WantedBlock, read_columns,
};
use batchwell_store::{MemoryStore, OneObject};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{
    cast,
    layout::{Groups, Piece},
};
use crate::{Dataset, dataset::Counts};

/// What a token takes while its document is read: as text, and as ids in several forms.
const TOKEN_BYTES: usize = 16;

/// A piece, and the slot that its first token goes to.
pub(super) type Placed = (Piece, usize);

/// The ids of some documents as `int32`, and their labels if they have any.
pub(super) struct Documents {
    pub(super) counts: Arc<Counts>,
    /// Reads whole documents.
    pub(super) reader: Reader,
    /// Reads any tokens of the parts whose tokens lie in one array, end to end.
    flat_tokens: Reader,
    /// Where each such part starts there.
    flat_starts: Vec<Option<u64>>,
}

/// What reading documents costs, in tokens.
pub(super) struct TokenCost {
    pub(super) source: Cost,
    /// Reading one token costs as much as reading this many neighbours.
    pub(super) block_tokens: f64,
    /// The same, if any compressed stream were unpacked.
    pub(super) unpacked_block_tokens: f64,
}

fn token_fields(count: usize) -> Vec<Field> {
    vec![Field::new("tokens", Kind::scalar(DType::I32)); count]
}

impl Documents {
    pub(super) fn new(dataset: &Dataset, columns: &[ColumnOf]) -> Result<Self> {
        let parts: Vec<Vec<ColumnOf>> =
            columns.iter().map(ColumnOf::parts).collect::<Result<_>>()?;
        let counts = Arc::new(Counts::new(dataset, &parts[0])?);
        let are_cut_alike = super::are_cut_alike(&parts);
        let (mut flat_parts, mut flat_starts, mut start) = (Vec::new(), Vec::new(), 0);
        for nth in 0..parts[0].len() {
            let of_column =
                |own: &Vec<ColumnOf>| own.get(nth).and_then(|part| part.reader.flat(part.column));
            let flats =
                parts.iter().map(of_column).collect::<Option<Vec<Flat>>>().filter(|flats| {
                    are_cut_alike
                        && flats.iter().all(|flat| Arc::ptr_eq(&flat.offsets, &flats[0].offsets))
                });
            flat_starts.push(flats.as_ref().map(|_| start));
            if let Some(flats) = flats {
                let tokens = flats[0].items.rows();
                let items =
                    flats.into_iter().map(|flat| cast(ColumnOf::new(flat.items, 0), DType::I32));
                flat_parts.push(Beside::new(tokens, items.collect::<Result<_>>()?)?);
                start += tokens;
            }
        }
        let narrow = columns.iter().map(|own| match own.reader.counted_as(own.column) {
            // A tokenizer's ids are made as `int32`, and need not be widened and narrowed again.
            Some(_) => Ok(ColumnOf::new(own.reader.clone(), own.column)),
            None => cast(own.clone(), DType::I32),
        });
        let all = Beside::new(dataset.table().rows, narrow.collect::<Result<_>>()?)?;
        Ok(Self {
            counts,
            reader: Subset::of(all, dataset.selection()),
            flat_tokens: Arc::new(EndToEnd::new(token_fields(columns.len()), flat_parts)?),
            flat_starts,
        })
    }

    pub(super) fn columns(&self) -> usize {
        self.reader.fields().len()
    }

    /// Whether every document is read whole, so that its tokens are worth caching.
    pub(super) fn are_read_whole(&self) -> bool {
        self.flat_starts.iter().all(Option::is_none)
    }

    pub(super) fn cost(&self) -> TokenCost {
        let is_flat = self.flat_starts.iter().all(Option::is_some);
        let (reader, tokens_in_row) = match is_flat {
            true => (&self.flat_tokens, 1.0),
            false => (&self.reader, self.counts.total() as f64 / self.counts.rows().max(1) as f64),
        };
        let mut source = reader.cost(0);
        source.decoded_bytes =
            (0..self.columns()).map(|column| reader.cost(column).decoded_bytes).sum();
        let [block_tokens, unpacked_block_tokens] =
            [source, source.unpacked()].map(|cost| cost.block_rows as f64 * tokens_in_row);
        TokenCost { source, block_tokens, unpacked_block_tokens }
    }

    /// Slots for `tokens` tokens of each column.
    pub(super) fn outputs(&self, tokens: usize, cx: &Context) -> Result<Arc<[Output]>> {
        token_fields(self.columns())
            .iter()
            .map(|field| Output::new(field, tokens, cx.buffers()))
            .collect()
    }

    /// Writes the tokens of each piece to `outputs`. `keep` is for the blocks of the files.
    pub(super) async fn copy(
        self: &Arc<Self>,
        mut pieces: Vec<Placed>,
        outputs: &Arc<[Output]>,
        keep: bool,
        cx: &Context,
    ) -> Result<()> {
        pieces.sort_unstable_by_key(|(piece, _)| (piece.document, piece.skipped));
        let mut flat = Picks::default();
        pieces.retain(|&(Piece { document, skipped, length }, slot)| {
            let (part, tokens) = self.counts.in_part(document);
            let first = self.flat_starts[part].map(|start| start + tokens.start + skipped);
            first.map(|first| flat.push(first..first + length, slot)).is_none()
        });
        if !flat.is_empty() {
            let target = |(column, output): (usize, &Output)| Target {
                wanted: Wanted { column, keep },
                output: output.clone(),
            };
            let targets: Vec<Target> = outputs.iter().enumerate().map(target).collect();
            self.flat_tokens.read(&flat, &targets, cx).await?;
        }
        let start = |pieces: Vec<Placed>| {
            let (own, outputs, cx) = (self.clone(), outputs.clone(), cx.in_passing());
            cx.clone().spawn(async move { own.copy_from_whole(&pieces, &outputs, keep, &cx).await })
        };
        let at_once = cx.resources().threads + if cx.resources().is_remote { 16 } else { 1 };
        stream::iter(self.in_rounds(pieces, cx))
            .map(start)
            .buffered(at_once)
            .boxed()
            .try_collect()
            .await
    }

    /// Cuts sorted pieces into lists whose documents are few enough to be read at once.
    fn in_rounds(&self, pieces: Vec<Placed>, cx: &Context) -> Vec<Vec<Placed>> {
        let (TokenCost { source, unpacked_block_tokens, .. }, usual) =
            (self.cost(), (cx.bytes_at_once() / TOKEN_BYTES) as u64);
        // A cut inside a block has it decoded twice, so such cuts are further apart.
        let most = if source.encoded { 4 * unpacked_block_tokens as u64 } else { 0 };
        let most = most.min(cx.resources().in_flight_bytes / 8).max(usual);
        let (mut rounds, mut tokens, mut last) = (Vec::<Vec<Placed>>::new(), u64::MAX, None::<u64>);
        for placed @ (Piece { document, .. }, _) in pieces {
            if last != Some(document) {
                let is_apart = last.is_none_or(|last| document > last + source.block_rows);
                if tokens >= if is_apart { usual } else { most } {
                    rounds.push(Vec::new());
                    tokens = 0;
                }
                (tokens, last) = (tokens + self.counts.length(document), Some(document));
            }
            rounds.last_mut().into_iter().for_each(|round| round.push(placed));
        }
        rounds
    }

    async fn copy_from_whole(
        &self,
        pieces: &[Placed],
        outputs: &[Output],
        keep: bool,
        cx: &Context,
    ) -> Result<()> {
        let by_document = || pieces.chunk_by(|a, b| a.0.document == b.0.document);
        let picks =
            Picks::from_rows(&by_document().map(|own| own[0].0.document).collect::<Vec<_>>());
        let wanted: Vec<Wanted> =
            (0..outputs.len()).map(|column| Wanted { column, keep }).collect();
        let columns = read_columns(&*self.reader, &picks, &wanted, cx).await?;
        for (nth, (column, output)) in columns.iter().zip(outputs).enumerate() {
            let Values::Ragged(rows) = &column.values else { bail!(Internal, "no ragged rows") };
            let Values::Dense(items) = rows.items() else { bail!(Internal, "no tokens") };
            for (row, own) in by_document().enumerate() {
                let (document, tokens) =
                    (own[0].0.document, &items.as_slice::<i32>()?[rows.offsets().row(row)]);
                let (found, counted) = (tokens.len() as u64, self.counts.length(document));
                ensure!(
                    found == counted || nth > 0,
                    Stale,
                    "row {document} has {found} tokens, but {counted} were counted; run `batchwell cache --clear`, and write any portable index again"
                );
                ensure!(
                    found == counted,
                    Value,
                    "row {document} has {counted} input_ids, but {found} labels"
                );
                own.iter().try_for_each(|placed| write(tokens, placed, output))?;
            }
        }
        Ok(())
    }
}

/// Writes a piece of the document that `tokens` starts with.
fn write(
    tokens: &[i32],
    &(Piece { skipped, length, .. }, slot): &Placed,
    to: &Output,
) -> Result<()> {
    let own = &tokens[skipped as usize..][..length as usize];
    to.lease(slot..slot + own.len())
        .map(|mut lease| lease.copy_from_slice(bytemuck::cast_slice(own)))
}

/// One read of pieces, through a cache of whole groups of documents.
pub(super) struct CachedGroups {
    documents: Arc<Documents>,
    groups: Arc<Groups>,
    caches: Caches<Vec<Column>>,
    outputs: Arc<[Output]>,
}

impl CachedGroups {
    /// Like [`Documents::copy`]. `series` has a block for each group.
    pub(super) async fn copy(
        (documents, groups, series): (&Arc<Documents>, &Arc<Groups>, BlockSeries),
        mut pieces: Vec<Placed>,
        outputs: &Arc<[Output]>,
        cx: &Context,
    ) -> Result<()> {
        let no_file = OneObject::of(Arc::new(MemoryStore::new("tokens", Vec::new())));
        let caches = Caches::default().in_memory(series, MemoryCache::Whole, &*no_file, cx)?;
        let own = Self {
            documents: documents.clone(),
            groups: groups.clone(),
            caches,
            outputs: outputs.clone(),
        };
        let group = |(piece, _): &Placed| groups.of_document(piece.document);
        pieces.sort_unstable_by_key(|(piece, _)| piece.document);
        let token_bytes = 4 * outputs.len() as u64;
        let block = |pieces: &[Placed]| {
            let (number, counts) = (group(&pieces[0]), &groups.counts);
            let all = groups.documents(number);
            WantedBlock {
                number,
                decoded_bytes: token_bytes * (counts.start(all.end) - counts.start(all.start)),
                copied_bytes: token_bytes
                    * pieces.iter().map(|(piece, _)| piece.length).sum::<u64>(),
                is_worth_caching: true,
                need: (counts.start(all.start), pieces.to_vec()),
            }
        };
        let wanted = pieces.chunk_by(|a, b| group(a) == group(b)).map(block).collect();
        cx.blocks(&Arc::new(own), wanted).await
    }

    async fn decode_one(&self, miss: Miss<Self>, cx: &Context) -> Result<()> {
        let keep = self.documents.reader.cost(0).encoded;
        let Some(claim) = miss.claim() else {
            return self.documents.copy(miss.need.1, &self.outputs, keep, cx).await;
        };
        let (counts, all) = (&self.groups.counts, self.groups.documents(miss.number));
        let outputs = self
            .documents
            .outputs((counts.start(all.end) - miss.need.0) as usize, &cx.in_passing())?;
        let whole = |document| {
            let piece = Piece { document, skipped: 0, length: counts.length(document) };
            (piece, (counts.start(document) - miss.need.0) as usize)
        };
        self.documents.copy(all.map(whole).collect(), &outputs, keep, cx).await?;
        let block = finish(&outputs, cx).await?;
        self.deliver(&miss.need, &block, cx).map(|()| claim.keep(block))
    }
}

/// The tokens of each column, once they are written.
pub(super) async fn finish(outputs: &[Output], cx: &Context) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for output in outputs {
        columns.push(output.finish()?.into_column(cx).await?);
    }
    Ok(columns)
}

impl BlockSource for CachedGroups {
    type Block = Vec<Column>;
    /// The tokens before the group, and the pieces that are wanted of it.
    type Need = (u64, Vec<Placed>);

    fn caches(&self, _: &Self::Need) -> &Caches<Self::Block> {
        &self.caches
    }

    fn deliver(
        &self,
        (before, pieces): &Self::Need,
        block: &Self::Block,
        _: &Context,
    ) -> Result<()> {
        for (column, output) in block.iter().zip(&*self.outputs) {
            let tokens = column.dense()?.as_slice::<i32>()?;
            for placed in pieces {
                let first = self.groups.counts.start(placed.0.document) - before;
                write(&tokens[first as usize..], placed, output)?;
            }
        }
        Ok(())
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        let start = move |miss| {
            let (own, task_cx) = (self.clone(), cx.clone());
            cx.spawn(async move { own.decode_one(miss, &task_cx).await })
        };
        stream::iter(misses).map(start).buffered(cx.resources().threads).try_collect().boxed()
    }
}
