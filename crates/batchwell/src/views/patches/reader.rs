//! Reading patches: each on its own, or cut from whole rows where that decodes less.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Column, DType, Dense, Field, Kind, Result, Shape, Values, bail};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, Wanted,
    read_only,
};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Placer;
use crate::dataset::Cover;

/// Rows are read whole only up to this size at a time.
const WHOLE_BYTES: f64 = 32.0 * 1024.0 * 1024.0;
const PATCHES_AT_ONCE: usize = 32;

struct Cutter {
    source: Reader,
    placer: Arc<Placer>,
    field: [Field; 1],
    /// About how many bytes are decoded to read one patch on its own.
    touched_bytes: f64,
}

struct Patched(Arc<Cutter>);

/// Patches of the one column of `source`, whose first row has this shape.
pub(super) fn column(source: Reader, placer: Arc<Placer>, shape: &Shape) -> Result<ColumnOf> {
    let (whole, patch) = (&source.fields()[0], placer.how.of(shape));
    let mut field =
        whole.with_kind(Kind::Dense(whole.kind.dtype().unwrap_or(DType::U8), patch.clone()));
    (field.mask_shape, field.rows_are_arrays, field.genes) =
        (patch[..whole.mask_shape.len()].into(), false, None);
    if placer.is_padded {
        field.mask_shape = patch;
    }
    if whole.marks_missing {
        field = field.marking_missing();
    }
    let probe = match source.rows() {
        0 => None,
        _ => {
            let region = placer.region(shape, &placer.origin(0, 0)).into_iter().zip(shape);
            source.crop(
                0,
                0,
                &region.map(|(own, &len)| own.start..own.end.min(len as u64)).collect::<Vec<_>>(),
            )?
        }
    };
    let touched_bytes = match probe.map(|(part, _)| part.reader.cost(part.column)) {
        Some(cost) if cost.encoded => cost.band_bytes,
        Some(cost) => cost.row_bytes,
        None => f64::INFINITY,
    };
    Ok(ColumnOf::only(Patched(Arc::new(Cutter { source, placer, field: [field], touched_bytes }))))
}

/// Appends the box `region` of an array of `shape`, whose values are `size` bytes each. What lies
/// past the array's end is made of the byte `fill`.
fn copy_box(
    from: &[u8],
    shape: &[usize],
    region: &[Range<u64>],
    (size, fill): (usize, u8),
    to: &mut Vec<u8>,
) {
    let Some((range, inner)) = region.split_first() else {
        return to.extend_from_slice(&from[..size]);
    };
    let stride = shape[1..].iter().product::<usize>() * size;
    let end = to.len()
        + region.iter().map(|own| (own.end - own.start) as usize).product::<usize>() * size;
    let inside = range.start as usize..shape[0].min(range.end as usize);
    match inner.is_empty() {
        true => to.extend_from_slice(&from[inside.start * stride..inside.end * stride]),
        false => inside
            .for_each(|at| copy_box(&from[at * stride..], &shape[1..], inner, (size, fill), to)),
    }
    to.resize(end, fill);
}

fn reaches_past(region: &[Range<u64>], shape: &[usize]) -> bool {
    region.iter().zip(shape).any(|(own, &len)| own.end > len as u64)
}

/// The numbers of one row, in C order.
pub(super) fn numbers(values: &Values, rows: Range<usize>) -> Result<&[u8]> {
    match values {
        Values::Dense(dense) => {
            Ok(&dense.bytes()[rows.start * dense.row_bytes()..rows.end * dense.row_bytes()])
        }
        Values::Ragged(ragged) => numbers(ragged.items(), ragged.offsets().span(rows)),
        _ => bail!(Internal, "only arrays have patches"),
    }
}

impl Cutter {
    fn place(&self, patch: u64, cx: &Context) -> (u64, Shape, Vec<Range<u64>>) {
        let row = self.placer.anchor(patch);
        let shape = self.source.row_shape(0, row).unwrap_or_default();
        let region = self.placer.region(&shape, &self.placer.origin(patch, cx.epoch()));
        (row, shape, region)
    }

    /// Reads patches, each given with its slot, out of whole rows. They are sorted.
    async fn cut_from_rows(
        &self,
        patches: &[(u64, usize)],
        targets: &[Target],
        cx: &Context,
    ) -> Result<()> {
        let mut rows: Vec<u64> =
            patches.iter().map(|&(patch, _)| self.placer.anchor(patch)).collect();
        rows.dedup();
        let keep = targets[0].wanted.keep;
        let whole = read_only(&*self.source, &Picks::from_rows(&rows), keep, cx).await?;
        let Field { kind: Kind::Dense(dtype, patch_shape), mask_shape, .. } = &self.field[0] else {
            bail!(Internal, "a patch is dense")
        };
        for &(patch, slot) in patches {
            let (row, shape, region) = self.place(patch, cx);
            let nth = rows.partition_point(|&known| known < row);
            let cut = |from: &[u8], dtype: DType, to: &Shape, fill: u8| {
                let mut bytes = Vec::with_capacity(Dense::bytes_for(dtype, to)?);
                copy_box(
                    from,
                    &shape[..to.len()],
                    &region[..to.len()],
                    (dtype.size(), fill),
                    &mut bytes,
                );
                Dense::new(dtype, 1, to, batchwell_column::Buffer::copy_of(&bytes))
            };
            let values = cut(numbers(&whole.values, nth..nth + 1)?, *dtype, patch_shape, 0)?.into();
            let own = whole
                .missing
                .as_ref()
                .map(|mask| &mask.bytes()[nth * mask.row_bytes()..][..mask.row_bytes()]);
            let missing = own.or(reaches_past(&region, &shape).then_some(&[0])).map(|flags| {
                // With padding, a patch has a flag for each value, where its row may have fewer.
                let each = shape[..mask_shape.len()].iter().product::<usize>() / flags.len().max(1);
                let flags: Vec<u8> =
                    flags.iter().flat_map(|&flag| std::iter::repeat_n(flag, each)).collect();
                cut(&flags, DType::Bool, mask_shape, 1)
            });
            let mut place = Picks::default();
            place.push(patch..patch + 1, slot);
            Target::put_all(targets, &place, Column { values, missing: missing.transpose()? })?;
        }
        Ok(())
    }

    async fn read_alone(
        &self,
        (patch, slot): (u64, usize),
        targets: &[Target],
        cx: &Context,
    ) -> Result<()> {
        let (row, shape, region) = self.place(patch, cx);
        let part =
            if reaches_past(&region, &shape) { None } else { self.source.crop(0, row, &region)? };
        let Some((part, row)) = part else {
            return self.cut_from_rows(&[(patch, slot)], targets, cx).await;
        };
        let mut place = Picks::default();
        place.push(row..row + 1, slot);
        part.alone()?.read(&place, targets, cx).await
    }

    /// Whether each row is one block, so that its patches are best read one after another.
    fn is_gzipped_scan(&self) -> bool {
        self.placer.is_of_scans && self.source.cost(0).encoded
    }

    /// Reads patches of one row from the same decoded block, without laying out the whole row.
    async fn read_together(
        &self,
        patches: &[(u64, usize)],
        targets: &[Target],
        cx: &Context,
    ) -> Result<()> {
        let cx = if targets[0].wanted.keep { cx.clone() } else { cx.with_own_cache(u64::MAX / 4) };
        let keeping = |target: &Target| Target {
            wanted: Wanted { keep: true, ..target.wanted },
            ..target.clone()
        };
        let targets: Vec<Target> = targets.iter().map(keeping).collect();
        for &patch in patches {
            self.read_alone(patch, &targets, &cx).await?;
        }
        Ok(())
    }

    /// Whether `patches` patches, of `rows` rows that share blocks, are best cut from whole rows.
    fn prefers_rows(&self, patches: u64, rows: u64) -> bool {
        let source = self.source.cost(0);
        let whole_bytes =
            if source.encoded { source.band_bytes } else { rows as f64 * source.row_bytes };
        self.touched_bytes.is_infinite()
            || patches > 1
                && patches as f64 * self.touched_bytes > whole_bytes
                && source.row_bytes <= WHOLE_BYTES
    }

    async fn read(&self, picks: &Picks, targets: &[Target], cx: &Context) -> Result<()> {
        let (source, mut patches, mut alone) =
            (self.source.cost(0), picks.each().collect::<Vec<_>>(), Vec::new());
        patches.sort_unstable();
        if self.is_gzipped_scan() {
            for of_row in
                patches.chunk_by(|a, b| self.placer.anchor(a.0) == self.placer.anchor(b.0))
            {
                self.read_together(of_row, targets, cx).await?;
            }
            return Ok(());
        }
        let rows = source.block_rows.min((WHOLE_BYTES / source.row_bytes) as u64).max(1);
        let group = |&(patch, _): &(u64, usize)| self.placer.anchor(patch) / rows;
        for together in patches.chunk_by(|a, b| group(a) == group(b)) {
            match self.prefers_rows(together.len() as u64, rows)
                && (!targets[0].wanted.keep || self.touched_bytes.is_infinite())
            {
                true => self.cut_from_rows(together, targets, cx).await?,
                false => alone.extend_from_slice(together),
            }
        }
        stream::iter(alone)
            .map(|patch| self.read_alone(patch, targets, cx))
            .buffer_unordered(PATCHES_AT_ONCE)
            .try_collect()
            .await
    }
}

impl ColumnReader for Patched {
    fn fields(&self) -> &[Field] {
        &self.0.field
    }

    fn rows(&self) -> u64 {
        self.0.placer.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let (source, row_bytes) =
            (self.0.source.cost(0), self.0.field[0].kind.dense_bytes().unwrap_or(0) as f64);
        let sharing = source.block_rows.saturating_mul(self.0.placer.per_row());
        let block_rows = if self.0.is_gzipped_scan()
            || source.encoded && self.0.prefers_rows(sharing, source.block_rows)
        {
            sharing
        } else {
            1
        };
        Cost {
            row_bytes,
            buffered_bytes: row_bytes,
            halo_bytes: 0.0,
            peak: 1.0,
            block_rows,
            ..source
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.0.source.describe(0, to);
        self.0.placer.describe(to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (cutter, targets) = (self.0.clone(), targets.to_vec());
            async move { cutter.read(&picks, &targets, &cx).await }
        };
        cx.in_tasks(picks, self.cost(0), work).boxed()
    }
}
