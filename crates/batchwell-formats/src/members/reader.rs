//! Reads columns whose cells are members: whole files, or byte ranges of an archive.
//!
//! The members of all wanted columns are fetched in one call, so that neighbours share a request.
//! Local members are read again in each epoch, since the system caches them. Remote ones are cached
//! in blocks of rows, if all of them fit the budget.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use batchwell_column::{
    Buffers, Canvas, Column, Error, Field, Lease, Offsets, Result, Strings, bail, media::Cell,
};
use batchwell_engine::{
    BlockSeries, BlockSink, BlockSource, BoxFuture, Caches, ColumnOf, ColumnReader, Context, Cost,
    Fingerprint, MemoryCache, Miss, Peak, Picks, Reader, Request, Target, WantedBlock,
};
use batchwell_store::Objects;
use futures_util::FutureExt;

use super::form::Form;

/// One request to an object store takes as long as this many more bytes in a request do.
const REQUEST_BYTES: f64 = 1024.0 * 1024.0;

/// Where the bytes of one cell are.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) object: u64,
    pub(crate) range: Range<u64>,
    /// Its size once it is inflated, if it is deflated.
    pub(crate) inflated: Option<u64>,
    pub(crate) crc: Option<u32>,
}

impl Member {
    fn len(&self) -> usize {
        self.inflated.unwrap_or(self.range.end - self.range.start) as usize
    }
}

/// The members of some columns.
pub(super) trait Members: Send + Sync + 'static {
    fn rows(&self) -> u64;

    /// `None` for a cell that is missing.
    fn member(&self, column: usize, row: u64) -> Option<Member>;

    /// What messages call a member.
    fn name(&self, column: usize, row: u64) -> String;

    /// Is told of a read that failed.
    fn note_failure(&self, _failure: &Error) {}
}

/// Where the members lie.
pub(super) struct Place {
    pub(super) objects: Arc<dyn Objects>,
    pub(super) is_remote: bool,
}

struct Shared {
    members: Box<dyn Members>,
    place: Place,
    forms: Vec<Form>,
    /// The rows that one request should bring.
    block_rows: u64,
    /// The stored size of a mean row, with all its columns.
    row_bytes: f64,
}

pub(super) struct MemberReader {
    shared: Arc<Shared>,
    fields: Vec<Field>,
    costs: Vec<Cost>,
    series: Vec<BlockSeries>,
}

impl MemberReader {
    pub(super) fn columns(
        members: impl Members,
        place: Place,
        columns: Vec<(Field, Form)>,
    ) -> Vec<ColumnOf> {
        let (rows, (fields, forms)): (_, (Vec<_>, Vec<_>)) =
            (members.rows(), columns.into_iter().unzip());
        let stored: u64 = (0..place.objects.count()).map(|object| place.objects.size(object)).sum();
        let row_bytes = stored as f64 / rows.max(1) as f64;
        let has_runs = place.is_remote && place.objects.count() == 1;
        let block_rows =
            if has_runs { ((REQUEST_BYTES / row_bytes) as u64).clamp(1, rows.max(1)) } else { 1 };
        let cost = |column: usize| {
            let (mut peak, mut total) = (Peak::default(), 0.0);
            for row in 0..rows {
                let bytes = members.member(column, row).map_or(0, |member| member.len()) as f64;
                peak.add(1, bytes);
                total += bytes + 8.0;
            }
            let mean = total / rows.max(1) as f64;
            let free =
                Cost { peak: peak.over(mean), buffered_bytes: mean + 160.0, ..Cost::free(mean) };
            let overhead = BlockSeries::overhead_bytes::<Column>() + 160 * block_rows;
            let decoded_bytes = total + (rows.div_ceil(block_rows) * overhead) as f64;
            match place.is_remote {
                true => {
                    Cost { decoded_bytes, block_rows, band_bytes: mean * block_rows as f64, ..free }
                }
                false => free,
            }
        };
        let costs = (0..fields.len()).map(cost).collect();
        let series = fields.iter().map(|_| BlockSeries::new(rows.div_ceil(block_rows))).collect();
        let shared =
            Shared { members: Box::new(members), place, forms, block_rows, row_bytes }.into();
        ColumnOf::all(&(Arc::new(Self { shared, fields, costs, series }) as Reader))
    }
}

/// Writes fetched members into the buffers of their columns.
struct Sink {
    shared: Arc<Shared>,
    canvases: Vec<Canvas>,
}

/// A member, and the bytes of its cell in one of the canvases.
struct Item {
    member: Member,
    cell: (usize, u64),
    canvas: usize,
    place: Range<usize>,
}

impl BlockSink<Item> for Sink {
    fn accept(
        &self,
        Item { member, cell: (column, row), canvas, place }: &Item,
        bytes: &[u8],
        _: &Context,
    ) -> Result<()> {
        let mut cell = self.canvases[*canvas].lease(place.clone())?;
        let contents = &mut cell[..member.len()];
        let is_whole = match member.inflated {
            Some(_) => {
                libdeflater::Decompressor::new().deflate_decompress(bytes, contents)
                    == Ok(member.len())
            }
            None => {
                contents.copy_from_slice(bytes);
                true
            }
        };
        if is_whole && member.crc.is_none_or(|crc| crc == libdeflater::crc32(contents)) {
            return Ok(());
        }
        let reason = "its bytes in the archive are damaged";
        match self.shared.forms[*column] {
            Form::Media(_) => Cell::spoil(&mut cell, member.len(), reason),
            _ => bail!(Format, "{}: {reason}", self.shared.members.name(*column, *row)),
        }
        Ok(())
    }

    fn in_place(&self, item: &Item) -> Result<Option<Lease<'_>>> {
        self.canvases[item.canvas]
            .lease(item.place.start..item.place.start + item.member.len())
            .map(Some)
    }
}

impl Shared {
    /// For each of `wanted`, which is a column and some rows, the values of those rows.
    async fn read(
        self: &Arc<Self>,
        wanted: &[(usize, Vec<u64>)],
        buffers: &Buffers,
        cx: &Context,
    ) -> Result<Vec<Column>> {
        let (mut requests, mut canvases, mut layouts, mut room) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (column, rows) in wanted {
            let members: Vec<_> =
                rows.iter().map(|&row| self.members.member(*column, row)).collect();
            let trailer = |(member, &row): (&Option<Member>, &u64)| {
                let mut trailer = Vec::new();
                if let (Some(_), Form::Media(_)) = (member, &self.forms[*column]) {
                    Cell::finish(&mut trailer, &self.members.name(*column, row));
                }
                trailer
            };
            let trailers: Vec<Vec<u8>> = members.iter().zip(rows).map(trailer).collect();
            let len = |(member, trailer): (&Option<Member>, &Vec<u8>)| {
                member.as_ref().map_or(0, Member::len) + trailer.len()
            };
            let offsets = Offsets::from_lengths(members.iter().zip(&trailers).map(len));
            room.push(buffers.reserve(|| offsets.items())?);
            let mut data = buffers.get(offsets.items())?;
            let missing: Vec<bool> = members.iter().map(Option::is_none).collect();
            for (nth, (member, trailer)) in members.into_iter().zip(trailers).enumerate() {
                let (Some(member), place) = (member, offsets.row(nth)) else { continue };
                data[place.end - trailer.len()..place.end].copy_from_slice(&trailer);
                requests.push(Request {
                    object: member.object,
                    range: member.range.clone(),
                    work_bytes: member.len() as u64,
                    // Members that are read in place cannot share a request.
                    in_place: member.crc.is_none() && !self.place.is_remote,
                    item: Item {
                        member,
                        cell: (*column, rows[nth]),
                        canvas: canvases.len(),
                        place,
                    },
                });
            }
            canvases.push(Canvas::new(data));
            layouts.push((offsets, missing));
        }
        let sink = Arc::new(Sink { shared: self.clone(), canvases });
        let fetched = cx.fetch(&self.place.objects, requests, self.row_bytes, &sink).await;
        fetched.inspect_err(|failure| self.members.note_failure(failure))?;
        let filled = wanted.iter().zip(&sink.canvases).zip(layouts);
        filled
            .map(|(((column, rows), canvas), (offsets, missing))| {
                let members = Strings::new(offsets, canvas.finish()?)?;
                self.forms[*column]
                    .column(members, &missing, |nth| self.members.name(*column, rows[nth]))
            })
            .collect()
    }
}

/// One read that goes through the block cache.
struct Cached {
    shared: Arc<Shared>,
    targets: Vec<(Target, Caches<Column>)>,
}

impl BlockSource for Cached {
    type Block = Column;
    /// A target, and the rows that it wants from the block.
    type Need = (usize, Picks);

    fn caches(&self, need: &Self::Need) -> &Caches<Column> {
        &self.targets[need.0].1
    }

    fn deliver(&self, (target, picks): &Self::Need, block: &Column, cx: &Context) -> Result<()> {
        let rows: Vec<u64> = picks.each().map(|(row, _)| row % self.shared.block_rows).collect();
        self.targets[*target].0.output.put(picks, block.take(&rows, cx.buffers())?)
    }

    fn decode(self: Arc<Self>, misses: Vec<Miss<Self>>, cx: &Context) -> BoxFuture<'_, Result<()>> {
        async move {
            let Shared { members, block_rows, .. } = &*self.shared;
            let block = |miss: &Miss<Self>| {
                let rows =
                    miss.number * block_rows..members.rows().min((miss.number + 1) * block_rows);
                (self.targets[miss.need.0].0.wanted.column, rows.collect())
            };
            let wanted: Vec<_> = misses.iter().map(block).collect();
            for (miss, block) in
                misses.iter().zip(self.shared.read(&wanted, &Buffers::unpooled(), cx).await?)
            {
                let (outcome, bytes) =
                    (self.deliver(&miss.need, &block, cx), block.values.bytes() as u64);
                if let Some(claim) = miss.claim() {
                    claim.keep_if_fits(block, bytes);
                }
                outcome?;
            }
            Ok(())
        }
        .boxed()
    }
}

impl MemberReader {
    async fn read_through_cache(
        &self,
        picks: &Picks,
        targets: &[Target],
        cx: &Context,
    ) -> Result<()> {
        let mut by_block = BTreeMap::<u64, Picks>::new();
        for (row, slot) in picks.each() {
            by_block.entry(row / self.shared.block_rows).or_default().push(row..row + 1, slot);
        }
        let (mut cached, mut wanted) =
            (Cached { shared: self.shared.clone(), targets: Vec::new() }, Vec::new());
        for (nth, target) in targets.iter().enumerate() {
            let (series, cost) =
                (self.series[target.wanted.column], self.costs[target.wanted.column]);
            let caches = Caches::default().in_memory(
                series,
                MemoryCache::Whole,
                &*self.shared.place.objects,
                cx,
            )?;
            cached.targets.push((target.clone(), caches));
            wanted.extend(by_block.iter().map(|(&number, picks)| WantedBlock {
                number,
                decoded_bytes: cost.band_bytes as u64,
                copied_bytes: picks.rows() as u64 * cost.row_bytes as u64,
                is_worth_caching: true,
                need: (nth, picks.clone()),
            }));
        }
        cx.blocks(&Arc::new(cached), wanted).await
    }
}

impl ColumnReader for MemberReader {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.shared.members.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        self.costs[column]
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        let member = |row| self.shared.members.member(column, row);
        to.stream((0..self.rows()).map(|row| member(row).map_or(u64::MAX, |own| own.len() as u64)));
        let place = |row| member(row).map_or((0, 0..0), |own| (own.object, own.range));
        to.sample_objects(&self.shared.place.objects, self.rows(), &place);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            // A small column that was cached by itself would cost a request for each of its members.
            if self.shared.place.is_remote && targets.iter().all(|target| target.wanted.keep) {
                return self.read_through_cache(picks, targets, cx).await;
            }
            let rows: Vec<u64> = picks.each().map(|(row, _)| row).collect();
            let wanted: Vec<_> =
                targets.iter().map(|target| (target.wanted.column, rows.clone())).collect();
            let columns = self.shared.read(&wanted, cx.buffers(), cx).await?;
            targets
                .iter()
                .zip(columns)
                .try_for_each(|(target, column)| target.output.put(picks, column))
        }
        .boxed()
    }
}
