//! Reading windows. The rows under them are read and held once, however much they overlap.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use batchwell_column::{Buffer, Column, DType, Dense, Field, Kind, Result, check_room, ensure};
use batchwell_engine::{
    BoxFuture, Buffered, ColumnOf, ColumnReader, Context, Cost, Dictionaries, Fingerprint,
    Gathering, OneRow, Picks, Reader, Selection, Target, Wanted, read_buffered, stack,
};
use futures_util::{FutureExt, future::try_join_all};

use super::{Anchors, nearest, offsets::Offsets};
use crate::{Dataset, dataset::Cover};

/// What each row of a batch of windows takes in the lists that gather it.
const LISTED_BYTES: usize = 32;

/// Runs of consecutive offsets, rising, each as its first and last.
type Clusters = Vec<(i64, i64)>;

struct Output {
    /// The column of the base.
    source: usize,
    offsets: Offsets,
}

pub(super) struct Windowed {
    base: Reader,
    anchors: Arc<Anchors>,
    fields: Vec<Field>,
    outputs: Vec<Output>,
    /// For each column of the base, the outputs that are made of it.
    by_source: Vec<Vec<usize>>,
}

impl Windowed {
    pub(super) fn new(
        of: &Dataset,
        anchors: Arc<Anchors>,
        wanted: &[(String, String, Offsets)],
    ) -> Result<Self> {
        let mut sources: Vec<&String> = wanted.iter().map(|(_, source, _)| source).collect();
        sources.sort();
        sources.dedup();
        let base = of.select(&sources)?.reader().clone();
        let (mut fields, mut outputs) = (Vec::new(), Vec::new());
        let mut by_source = vec![Vec::new(); sources.len()];
        for (name, source, offsets) in wanted {
            let source = sources.partition_point(|known| *known < source);
            let field = base.fields()[source].stacked(offsets.len()).renamed(name);
            ensure!(
                !matches!(field.kind, Kind::Dense(..)) || field.kind.dense_bytes().is_some(),
                Memory,
                "a window of {name:?} is too large"
            );
            by_source[source].push(outputs.len());
            fields.push(field);
            outputs.push(Output { source, offsets: offsets.clone() });
        }
        Ok(Self { base, anchors, fields, outputs, by_source })
    }

    fn clusters<'a>(outputs: impl Iterator<Item = &'a Output>) -> Clusters {
        let mut runs: Clusters = outputs.flat_map(|output| output.offsets.runs()).collect();
        runs.sort_unstable();
        runs.dedup_by(|later, kept| {
            let touches = later.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(later.1) } else { kept.1 };
            touches
        });
        runs
    }

    /// The rows of the base under the picked windows, each once.
    fn rows_under(&self, picks: &Picks, clusters: &Clusters) -> Vec<Range<u64>> {
        let (Anchors { sequences, windows, lead, stride, .. }, mut runs) =
            (&*self.anchors, Vec::new());
        for (sequence, nth) in picks.iter().flat_map(|pick| windows.cut(pick.rows())) {
            let (sequence, anchor) =
                (&sequences[sequence], |nth: u64| sequences[sequence].start + lead + nth * stride);
            for &(least, greatest) in clusters {
                let under = |first, last| {
                    nearest(anchor(first), least, sequence)
                        ..nearest(anchor(last), greatest, sequence) + 1
                };
                match greatest.abs_diff(least) + 1 >= *stride {
                    true => runs.push(under(nth.start, nth.end - 1)),
                    false => runs.extend(nth.clone().map(|nth| under(nth, nth))),
                }
            }
        }
        runs.sort_unstable_by_key(|rows| rows.start);
        runs.dedup_by(|later, kept| {
            let touches = later.start <= kept.end;
            kept.end = if touches { kept.end.max(later.end) } else { kept.end };
            touches
        });
        runs
    }

    async fn hold_all(
        &self,
        picks: &Picks,
        wanted: &[Wanted],
        cx: &Context,
    ) -> Result<Vec<Box<dyn Buffered>>> {
        let mut by_source: BTreeMap<usize, (bool, Vec<&Output>)> = BTreeMap::new();
        for wanted in wanted {
            let (keep, outputs) = by_source.entry(self.outputs[wanted.column].source).or_default();
            *keep |= wanted.keep;
            outputs.push(&self.outputs[wanted.column]);
        }
        // Columns with the same rows are read together, since they may share blocks.
        let mut by_rows: BTreeMap<Clusters, Vec<Wanted>> = BTreeMap::new();
        for (column, (keep, outputs)) in by_source {
            by_rows
                .entry(Self::clusters(outputs.into_iter()))
                .or_default()
                .push(Wanted { column, keep });
        }
        let hold = async |(clusters, sources): (Clusters, Vec<Wanted>)| {
            let runs = Arc::new(Picks::from_runs(self.rows_under(picks, &clusters)));
            let held = self.base.hold(&runs, &sources, cx).await?;
            let each = sources.iter().zip(held).map(|(source, held)| {
                (source.column, (Arc::<dyn Buffered>::from(held), runs.clone()))
            });
            Ok::<_, batchwell_column::Error>(each.collect::<Vec<_>>())
        };
        let holds: Vec<_> = by_rows.into_iter().map(hold).collect();
        let held: BTreeMap<usize, _> = try_join_all(holds).await?.into_iter().flatten().collect();
        let mut by_slot = picks.to_vec();
        by_slot.sort_unstable_by_key(|pick| pick.slot);
        let windows = Arc::new(Selection::new(by_slot.iter().map(|pick| pick.rows())));
        let output = |wanted: &Wanted| {
            let Output { source, offsets } = &self.outputs[wanted.column];
            let ((rows, runs), mask_shape) =
                (held[source].clone(), self.base.fields()[*source].mask_shape.to_vec());
            Box::new(BufferedWindows {
                rows,
                runs,
                windows: windows.clone(),
                anchors: self.anchors.clone(),
                offsets: offsets.clone(),
                mask_shape,
            }) as Box<dyn Buffered>
        };
        Ok(wanted.iter().map(output).collect())
    }
}

struct BufferedWindows {
    rows: Arc<dyn Buffered>,
    /// Which rows of the base those are, rising.
    runs: Arc<Picks>,
    /// The window in each slot.
    windows: Arc<Selection>,
    anchors: Arc<Anchors>,
    offsets: Offsets,
    /// Of one row of the base.
    mask_shape: Vec<usize>,
}

impl BufferedWindows {
    async fn assemble(&self, slots: &[u64], cx: &Context) -> Result<Column> {
        check_room(slots.len().saturating_mul(self.offsets.len()).saturating_mul(LISTED_BYTES))?;
        let (mut rows, mut padding) =
            (Vec::with_capacity(slots.len() * self.offsets.len()), Vec::new());
        let (mut run, mut first_slot) = (0..0, 0);
        for &slot in slots {
            let (anchor, sequence) = self.anchors.locate(self.windows.row(slot));
            for offset in self.offsets.iter() {
                let row = nearest(anchor, offset, sequence);
                if row.wrapping_sub(anchor) as i64 != offset {
                    padding.push(rows.len());
                }
                if !run.contains(&row) {
                    let pick = self.runs[self.runs.partition_point(|pick| pick.row <= row) - 1];
                    (run, first_slot) = (pick.rows(), pick.slot as u64);
                }
                rows.push(first_slot + row - run.start);
            }
        }
        let mut column = cx.gathering(|| self.rows.gather(&rows, cx)).await?;
        if !padding.is_empty() {
            let flags: usize = self.mask_shape.iter().product();
            let mask = match &mut column.missing {
                Some(mask) => mask,
                none => none.insert(Dense::new(
                    DType::Bool,
                    rows.len(),
                    &self.mask_shape,
                    Buffer::zeroed(rows.len() * flags)?,
                )?),
            };
            padding.iter().for_each(|row| mask.bytes_mut()[row * flags..][..flags].fill(1));
        }
        stack(column, slots.len(), self.offsets.len())
    }
}

impl Buffered for BufferedWindows {
    fn gather<'a>(&'a self, slots: &'a [u64], cx: &'a Context) -> Gathering<'a> {
        self.assemble(slots, cx).boxed().right_future()
    }

    fn into_column(self: Box<Self>, cx: &Context) -> Gathering<'_> {
        let slots: Vec<u64> = (0..self.windows.len()).collect();
        async move { self.assemble(&slots, cx).await }.boxed().right_future()
    }
}

impl ColumnReader for Windowed {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.anchors.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        let (Output { source, offsets }, stride) = (&self.outputs[column], self.anchors.stride);
        let sharing = || self.by_source[*source].iter().map(|&output| &self.outputs[output]);
        let (base, clusters, share) =
            (self.base.cost(*source), Self::clusters(sharing()), 1.0 / sharing().count() as f64);
        let distinct: u64 =
            clusters.iter().map(|(least, greatest)| greatest.abs_diff(*least) + 1).sum();
        // In a run of windows, each adds this many rows, and the run as a whole has a halo.
        let added = distinct.min(stride);
        let halo =
            (clusters[clusters.len() - 1].1.abs_diff(clusters[0].0) + 1).saturating_sub(stride);
        let halo = if distinct > stride { halo as f64 } else { 0.0 };
        let seams = self.anchors.sequences.len() as f64 / self.rows().max(1) as f64;
        let block_rows = match base.decoded_bytes > 0.0 {
            true => {
                base.block_rows.max(if distinct > stride { distinct } else { 1 }).div_ceil(stride)
            }
            false => 1,
        };
        Cost {
            row_bytes: base.row_bytes * offsets.len() as f64,
            buffered_bytes: share * base.buffered_bytes * (added as f64 + seams * halo),
            halo_bytes: share * (base.buffered_bytes * halo + base.halo_bytes),
            decoded_bytes: share * base.decoded_bytes,
            lookup_bytes: share * base.lookup_bytes,
            dictionaries: Dictionaries {
                bytes: share * base.dictionaries.bytes,
                ..base.dictionaries
            },
            block_rows,
            aligned: block_rows == 1,
            ..base
        }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.base.describe(self.outputs[column].source, to);
        self.anchors.describe(to);
        to.stream(self.outputs[column].offsets.iter().map(|offset| offset as u64));
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        let (Output { source, offsets }, (anchor, sequence)) =
            (&self.outputs[column], self.anchors.locate(row));
        let offsets: Vec<i64> =
            offsets.iter().take(region[0].end as usize).skip(region[0].start as usize).collect();
        let is_real = |&offset: &i64| {
            anchor.checked_add_signed(offset).is_some_and(|row| sequence.contains(&row))
        };
        if !offsets.iter().all(is_real) || !offsets.is_sorted_by(|a, b| b - a == 1) {
            return Ok(None);
        }
        match self.base.crop(*source, nearest(anchor, offsets[0], sequence), &region[1..])? {
            Some((part, first)) if first + offsets.len() as u64 <= part.rows() => {
                Ok(Some((OneRow::of(first..first + offsets.len() as u64, part)?, 0)))
            }
            _ => Ok(None),
        }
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
        self.hold_all(picks, wanted, cx).boxed()
    }
}
