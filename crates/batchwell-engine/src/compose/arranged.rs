//! Dense rows that are put together from runs of the values of other columns' rows.

use std::sync::Arc;

use batchwell_column::{Field, Result, ensure};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, read_only};

/// Consecutive values of a source's row, and where they go in the new row. All count values.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The first value in the source's row.
    pub from: usize,
    /// Its position in the new row.
    pub to: usize,
    /// The number of values.
    pub len: usize,
    /// For float32 values, a mean to take off and a deviation to divide by.
    pub standardised: Option<(f32, f32)>,
}

/// A column whose rows each have values from the same row of several sources.
pub struct Arranged {
    sources: Arc<[(Reader, Vec<Placement>)]>,
    field: [Field; 1],
}

impl Arranged {
    /// The sources have the value type of `field`, and their placements fill a row of it.
    pub fn column(field: Field, sources: Vec<(ColumnOf, Vec<Placement>)>) -> Result<ColumnOf> {
        let size = field.kind.dtype().map_or(0, |dtype| dtype.size());
        let placed: usize = sources.iter().flat_map(|(_, runs)| runs).map(|run| run.len).sum();
        ensure!(
            !sources.is_empty() && field.kind.dense_bytes() == Some(placed * size),
            Internal,
            "the parts of {:?} do not fill it",
            field.name
        );
        let alone = |(column, runs): (ColumnOf, _)| Ok((column.alone()?, runs));
        let sources = sources.into_iter().map(alone).collect::<Result<_>>()?;
        Ok(ColumnOf::only(Self { sources, field: [field] }))
    }
}

fn standardise(from: &[u8], to: &mut [u8], (mean, deviation): (f32, f32)) {
    batchwell_column::map_scalars(from, to, |value: f32| (value - mean) / deviation);
}

/// Writes the values that `runs` take from the picked rows of `source`.
async fn place(
    (source, runs): &(Reader, Vec<Placement>),
    row_len: usize,
    picks: &Picks,
    targets: &[Target],
    cx: &Context,
) -> Result<()> {
    let keep = targets.iter().all(|target| target.wanted.keep);
    let rows = read_only(&**source, &picks.packed(), keep, cx).await?;
    let (rows, mut staged) = (rows.dense()?, Vec::new());
    let size = rows.dtype().size();
    cx.gathering(|| {
        for (Target { output, .. }, (row, (_, slot))) in
            targets.iter().flat_map(|to| picks.each().enumerate().map(move |pick| (to, pick)))
        {
            let (row, to_size) = (&rows.bytes()[row * rows.row_bytes()..], output.value_bytes());
            let mut lease = output.lease_values(slot * row_len..(slot + 1) * row_len)?;
            for run in runs {
                let from = &row[run.from * size..][..run.len * size];
                let to = &mut lease[run.to * to_size..][..run.len * to_size];
                match run.standardised {
                    None => output.conversion().apply(from, to)?,
                    Some(by) if output.conversion().is_identity() => standardise(from, to, by),
                    Some(by) => {
                        staged.resize(from.len(), 0);
                        standardise(from, &mut staged, by);
                        output.conversion().apply(&staged, to)?;
                    }
                }
            }
        }
        Ok(())
    })
}

impl ColumnReader for Arranged {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.sources[0].0.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let costs: Vec<Cost> = self.sources.iter().map(|(source, _)| source.cost(0)).collect();
        let sum = |of: fn(&Cost) -> f64| costs.iter().map(of).sum();
        let block_rows = costs.iter().map(|cost| cost.block_rows).max().unwrap_or(1);
        Cost {
            decoded_bytes: sum(|cost| cost.decoded_bytes),
            band_bytes: sum(|cost| cost.band_bytes),
            block_rows,
            encoded: costs.iter().any(|cost| cost.encoded),
            aligned: costs.iter().all(|cost| cost.aligned && block_rows % cost.block_rows == 0),
            is_scattered: costs.iter().any(|cost| cost.is_scattered),
            parts: costs.iter().map(|cost| cost.parts).max().unwrap_or(1),
            ..Cost::free(self.field[0].kind.dense_bytes().unwrap_or(0) as f64)
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        for (source, runs) in &*self.sources {
            source.describe(0, to);
            to.stream(runs.iter().flat_map(|run| {
                let (mean, deviation) = run.standardised.unwrap_or((0.0, 1.0));
                let bits = u64::from(mean.to_bits()) << 32 | u64::from(deviation.to_bits());
                [run.from as u64, run.to as u64, run.len as u64, bits]
            }));
        }
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let row_len = self.sources.iter().flat_map(|(_, runs)| runs).map(|run| run.len).sum();
        let of_source = move |nth: usize| {
            let work = move |picks: Picks, cx: Context| {
                let (sources, targets) = (self.sources.clone(), targets.to_vec());
                async move { place(&sources[nth], row_len, &picks, &targets, &cx).await }
            };
            cx.in_tasks(picks, self.sources[nth].0.cost(0), work)
        };
        let all = futures_util::future::try_join_all((0..self.sources.len()).map(of_source));
        all.map(|outcome| outcome.map(drop)).boxed()
    }
}
