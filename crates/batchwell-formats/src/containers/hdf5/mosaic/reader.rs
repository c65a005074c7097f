//! Reading rows of a mosaic from its pieces.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::{Buffers, Dense, Field, Kind, Result, bail};
use batchwell_engine::{
    Beside, BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, OneRow, Picks, Reader,
    Target, read_only,
};
use batchwell_order::Locator;
use futures_util::{FutureExt, future::try_join_all};

use super::{Mosaic, Piece, mappings::Indices};
use crate::array::{Axis, Element, Meaning, Part};

/// The part of a piece that lies inside a view.
struct Tile {
    /// Reads the smallest box of the source that holds all elements that the view takes.
    source: Reader,
    /// The source's row for each of the mosaic's rows. If this is `None`, the whole box is one row.
    rows: Option<Indices>,
    /// For each axis but the rows, pairs of element offsets: one in the view and one in the box.
    offsets: Vec<Vec<(usize, usize)>>,
    /// Whether a row of the box is exactly a row of the view.
    is_whole: bool,
}

/// The indices of `view` that are also in `filled`, each with its position in `filled`.
fn overlap(view: &Axis, filled: &Indices) -> Vec<(usize, u64)> {
    let first_from =
        |index: u64| index.saturating_sub(view.start).div_ceil(view.step).min(view.len);
    let within = |(run, position): (Range<u64>, u64)| {
        let pair =
            move |nth: u64| (nth as usize, position + view.start + nth * view.step - run.start);
        (first_from(run.start)..first_from(run.end)).map(pair)
    };
    filled.runs().flat_map(within).collect()
}

impl Tile {
    fn new(piece: &Piece, view: &[Axis], part: &Part) -> Result<Option<Self>> {
        let single =
            |(axis, taken): (usize, &Indices)| Axis { axis, start: taken.nth(0), step: 1, len: 1 };
        let mut singles: Vec<Axis> = piece.taken.iter().enumerate().map(single).collect();
        let (mut boxed, mut pairs) = (Vec::<Axis>::new(), Vec::new());
        for axis in &view[1..] {
            let (filled, along) = &piece.filled[axis.axis];
            let index = |position| along.map_or(0, |along| piece.taken[along].nth(position));
            let met: Vec<(usize, u64)> =
                overlap(axis, filled).into_iter().map(|(to, at)| (to, index(at))).collect();
            let (Some(&(_, start)), Some(&(_, last))) = (met.first(), met.last()) else {
                return Ok(None);
            };
            let step = met.get(1).map_or(1, |second| second.1 - start);
            // The first axis may become the source's rows, which have no step.
            let is_even =
                !boxed.is_empty() && met.iter().all(|(_, from)| (from - start) % step == 0);
            let step = if is_even { step } else { 1 };
            let len = (last - start) / step + 1;
            boxed.extend(along.map(|axis| Axis { axis, start, step, len }));
            pairs.push((
                met.iter()
                    .map(|&(to, from)| (to, ((from - start) / step) as usize))
                    .collect::<Vec<_>>(),
                len,
            ));
        }
        let along = piece.filled[view[0].axis].1;
        singles.retain(|single| {
            Some(single.axis) != along && boxed.iter().all(|b| b.axis != single.axis)
        });
        let rows =
            along.map(|axis| Axis { axis, start: 0, step: 1, len: piece.source.shape()[axis] });
        let source_view: Vec<Axis> = rows.into_iter().chain(boxed).chain(singles).collect();

        let is_whole = pairs
            .iter()
            .zip(&view[1..])
            .all(|((met, len), axis)| met.len() as u64 == axis.len && *len == axis.len);
        let (mut to_stride, mut from_stride, mut offsets) = (1, 1, Vec::new());
        for ((met, len), axis) in pairs.iter().zip(&view[1..]).rev() {
            offsets.insert(
                0,
                met.iter().map(|(to, from)| (to * to_stride, from * from_stride)).collect(),
            );
            (to_stride, from_stride) = (to_stride * axis.len as usize, from_stride * *len as usize);
        }
        let source = Self::source(piece, source_view, along.is_some(), part)?;
        Ok(Some(Self {
            source,
            rows: along.map(|axis| piece.taken[axis].clone()),
            offsets,
            is_whole,
        }))
    }

    /// A reader of a box of the piece's source. Without rows, the whole box is one row.
    fn source(piece: &Piece, view: Vec<Axis>, has_rows: bool, part: &Part) -> Result<Reader> {
        let Kind::Dense(dtype, _) = part.field.kind else { bail!(Internal, "parts are dense") };
        let (bytes, conversion) =
            piece.recast.clone().unwrap_or((part.bytes, part.conversion.clone()));
        let element = Element {
            offset: part.offset,
            inner: part.inner.clone(),
            bytes,
            meaning: Meaning::Number(dtype, conversion),
        };

        let row_shape: Vec<usize> = view[1..].iter().map(|axis| axis.len as usize).collect();
        let source = piece
            .source
            .clone()
            .reader(&view, vec![element.part(&part.field.name, &row_shape)?])?;
        match has_rows {
            true => Ok(source),
            false => OneRow::column(ColumnOf::new(source, 0))?.alone(),
        }
    }

    /// Picks the source's rows at `positions` along the piece, into the slots from `slot` on.
    fn pick(&self, positions: Range<u64>, mut slot: usize, picks: &mut Picks) {
        let Some(rows) = &self.rows else { return picks.push(0..1, slot) };
        for run in rows.at(positions) {
            picks.push(run.clone(), slot);
            slot += (run.end - run.start) as usize;
        }
    }
}

fn scatter(offsets: &[Vec<(usize, usize)>], element_bytes: usize, from: &[u8], to: &mut [u8]) {
    let Some((outer, inner)) = offsets.split_first() else {
        return to[..element_bytes].copy_from_slice(&from[..element_bytes]);
    };
    // Along the last axis, neighbours are copied together.
    let follows =
        |a: &(usize, usize), b: &(usize, usize)| inner.is_empty() && (a.0 + 1, a.1 + 1) == *b;
    for run in outer.chunk_by(follows) {
        let (to, from) = (&mut to[run[0].0 * element_bytes..], &from[run[0].1 * element_bytes..]);
        scatter(inner, element_bytes * run.len(), from, to);
    }
}

struct MosaicReader {
    field: [Field; 1],
    /// One element of the fill value, as it is served.
    fill: Dense,
    tiles: Vec<Tile>,
    /// The rows, cut into ranges that the same tiles cover.
    row_ranges: Locator,
    /// For each range, its tiles, with the position of the range's first row in each.
    cover: Vec<Vec<(usize, u64)>>,
    cost: OnceLock<Cost>,
}

pub(super) fn new(mosaic: &Mosaic, view: &[Axis], parts: Vec<Part>) -> Result<Reader> {
    let column = |part: &Part| {
        MosaicReader::new(mosaic, view, part).map(|reader| ColumnOf::only(Shared(reader.into())))
    };
    Beside::new(view[0].len, parts.iter().map(column).collect::<Result<_>>()?)
}

impl MosaicReader {
    fn new(mosaic: &Mosaic, view: &[Axis], part: &Part) -> Result<Self> {
        let (rows, mut tiles, mut runs) = (view[0], Vec::new(), Vec::new());
        for piece in &mosaic.pieces {
            let Some(tile) = Tile::new(piece, view, part)? else { continue };
            for (run, position) in piece.filled[rows.axis].0.runs() {
                let [start, end] =
                    [run.start, run.end].map(|at| at.saturating_sub(rows.start).min(rows.len));
                runs.extend(
                    (start < end).then(|| {
                        (start..end, tiles.len(), position + rows.start + start - run.start)
                    }),
                );
            }
            tiles.push(tile);
        }
        let mut cuts: Vec<u64> =
            runs.iter().flat_map(|(run, ..)| [run.start, run.end]).chain([0, rows.len]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut cover = vec![Vec::new(); cuts.len() - 1];
        for (run, tile, position) in runs {
            for at in cuts.partition_point(|&cut| cut < run.start)
                ..cuts.partition_point(|&cut| cut < run.end)
            {
                if tiles[tile].is_whole {
                    cover[at].clear();
                }
                cover[at].push((tile, position + cuts[at] - run.start));
            }
        }
        let Kind::Dense(dtype, _) = part.field.kind else { bail!(Internal, "parts are dense") };
        let meaning = Meaning::Number(dtype, part.conversion.clone());
        let element =
            Element { offset: part.offset, inner: part.inner.clone(), bytes: part.bytes, meaning };
        let fill = element.extract(&mosaic.fill, 1, mosaic.fill.len())?;
        let row_ranges = Locator::new(cuts.windows(2).map(|pair| pair[1] - pair[0]));
        Ok(Self {
            field: [part.field.clone()],
            fill,
            tiles,
            row_ranges,
            cover,
            cost: OnceLock::new(),
        })
    }

    /// Splits `picks` into the source rows to read from each tile.
    fn by_tile(&self, picks: &Picks) -> BTreeMap<usize, Picks> {
        let mut by_tile: BTreeMap<usize, Picks> = BTreeMap::new();
        for (row_range, rows, slot) in self.cut(picks) {
            for &(tile, position) in &self.cover[row_range] {
                self.tiles[tile].pick(
                    position + rows.start..position + rows.end,
                    slot,
                    by_tile.entry(tile).or_default(),
                );
            }
        }
        by_tile
    }

    /// Splits `picks` by row range. Each item is a range's number, rows within it, and their first
    /// slot.
    fn cut<'a>(
        &'a self,
        picks: &'a Picks,
    ) -> impl Iterator<Item = (usize, Range<u64>, usize)> + 'a {
        picks.iter().flat_map(|pick| {
            let slot = |row_range, rows: &Range<u64>| {
                pick.slot
                    + (self.row_ranges.range(row_range).start + rows.start - pick.row) as usize
            };
            self.row_ranges
                .cut(pick.rows())
                .map(move |(row_range, rows)| (row_range, rows.clone(), slot(row_range, &rows)))
        })
    }

    fn filled(&self, rows: usize, buffers: &Buffers) -> Result<Dense> {
        let Kind::Dense(dtype, shape) = &self.field[0].kind else {
            bail!(Internal, "parts are dense")
        };
        let (mut all, fill) = (Dense::blank(*dtype, rows, shape, buffers)?, self.fill.bytes());
        all.bytes_mut()
            .chunks_exact_mut(fill.len())
            .for_each(|element| element.copy_from_slice(fill));
        Ok(all)
    }

    /// Builds rows by laying tiles over the fill value. Their slots count from zero.
    async fn patch(&self, picks: &Picks, keep: bool, cx: &Context) -> Result<Dense> {
        let mut rows = self.filled(picks.rows(), cx.buffers())?;
        let row_bytes = rows.row_bytes();
        for (tile, picks) in self.by_tile(picks) {
            let tile = &self.tiles[tile];
            let boxes = read_only(&*tile.source, &picks.packed(), keep, cx).await?.into_dense()?;
            for (from, (_, slot)) in boxes.bytes().chunks_exact(boxes.row_bytes()).zip(picks.each())
            {
                scatter(
                    &tile.offsets,
                    self.fill.bytes().len(),
                    from,
                    &mut rows.bytes_mut()[slot * row_bytes..],
                );
            }
        }
        Ok(rows)
    }
}

struct Shared(Arc<MosaicReader>);

impl Shared {
    async fn read_rows(&self, picks: &Picks, targets: &[Target], cx: &Context) -> Result<()> {
        let (own, mut direct, mut patched) = (&self.0, Picks::default(), Picks::default());
        for (row_range, rows, slot) in own.cut(picks) {
            let first = own.row_ranges.range(row_range).start;
            // A source whose rows are exactly those of the view writes straight into the output.
            let is_direct = matches!(own.cover[row_range][..], [(tile, _)]
                if own.tiles[tile].is_whole && own.tiles[tile].source.fields()[0].kind == own.field[0].kind);
            if is_direct { &mut direct } else { &mut patched }
                .push(first + rows.start..first + rows.end, slot);
        }
        let by_tile = own.by_tile(&direct);
        let reads: Vec<_> = by_tile
            .iter()
            .map(|(&tile, picks)| own.tiles[tile].source.read(picks, targets, cx))
            .collect();
        try_join_all(reads).await?;
        let patch = |picks: Picks, cx: Context| {
            let (own, targets) = (own.clone(), targets.to_vec());
            async move {
                let rows = own.patch(&picks.packed(), targets[0].wanted.keep, &cx).await?;
                Target::put_all(&targets, &picks, rows.into())
            }
        };
        if patched.is_empty() { Ok(()) } else { cx.in_tasks(&patched, self.cost(0), patch).await }
    }
}

impl ColumnReader for Shared {
    fn fields(&self) -> &[Field] {
        &self.0.field
    }

    fn rows(&self) -> u64 {
        self.0.row_ranges.total()
    }

    fn cost(&self, _: usize) -> Cost {
        *self.0.cost.get_or_init(|| {
            let of = |tile: &Tile| (tile.source.rows(), tile.source.cost(0));
            let sources = Cost::end_to_end(&self.0.tiles.iter().map(of).collect::<Vec<_>>());
            let row_bytes = self.0.field[0].kind.dense_bytes().unwrap_or(0) as f64;
            Cost {
                row_bytes,
                buffered_bytes: row_bytes,
                aligned: sources.block_rows == 1,
                ..sources
            }
        })
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.bytes(self.0.fill.bytes());
        to.stream(
            self.0.cover.iter().flatten().flat_map(|&(tile, position)| [tile as u64, position]),
        );
        self.0.tiles.iter().for_each(|tile| tile.source.describe(0, to));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        self.read_rows(picks, targets, cx).boxed()
    }
}
