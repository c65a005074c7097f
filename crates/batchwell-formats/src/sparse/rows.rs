//! Reading rows of a CSR matrix: first their pointers, then the indices and values between those.

use std::sync::Arc;

use batchwell_column::{Column, Field, Kind, Offsets, Result, Sparse, ensure};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, read_only,
};
use futures_util::{FutureExt, future::try_join};

use super::Compressed;

/// Reading a row's indices and values costs at least as much as reading this many bytes.
const LEAST_READ_BYTES: f64 = 16.0 * 1024.0;

struct Rows {
    matrix: Arc<Compressed>,
    field: [Field; 1],
    cost: Cost,
}

pub(super) fn column(name: &str, matrix: Compressed) -> Result<ColumnOf> {
    let [pointers, indices, values] =
        [&matrix.pointers, &matrix.indices, &matrix.values].map(|of| of.cost(0));
    let in_row = matrix.values.rows() as f64 / matrix.pointers.rows() as f64;
    let row_bytes = 8.0 + in_row * (indices.row_bytes + values.row_bytes);
    let encoded = indices.encoded || values.encoded;
    let block_rows = match encoded {
        true => indices.block_rows.max(values.block_rows) as f64 / in_row.max(1e-9),
        false => LEAST_READ_BYTES / row_bytes,
    };
    let cost = Cost {
        buffered_bytes: row_bytes + 16.0,
        peak: matrix.peak.over(row_bytes),
        decoded_bytes: pointers.decoded_bytes + indices.decoded_bytes + values.decoded_bytes,
        lookup_bytes: pointers.decoded_bytes,
        block_rows: (block_rows.round() as u64).clamp(1, matrix.pointers.rows()),
        band_bytes: indices.band_bytes + values.band_bytes,
        encoded,
        aligned: false,
        ..Cost::free(row_bytes)
    };
    let field = Field::new(name, Kind::Sparse(matrix.dtype(), matrix.width as usize));
    Ok(ColumnOf::only(Rows { matrix: Arc::new(matrix), field: [field], cost }))
}

async fn read_one(
    reader: &Reader,
    picks: &Picks,
    keep: bool,
    cx: &Context,
) -> Result<batchwell_column::Dense> {
    read_only(&**reader, picks, keep, cx).await?.into_dense()
}

/// The largest index, compared as unsigned so that a negative one exceeds all others.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn largest(indices: &[i32]) -> u32 {
    indices.iter().fold(0, |largest, &index| largest.max(index as u32))
}

impl Compressed {
    async fn read(&self, picks: &Picks, keep: bool, cx: &Context) -> Result<Column> {
        let around = Picks::from_runs(picks.iter().map(|pick| pick.row..pick.rows().end + 1));
        let pointers = read_one(&self.pointers, &around, true, cx).await?;
        let (mut pointers, mut offsets) =
            (pointers.as_slice::<i64>()?, Offsets::with_capacity(picks.rows()));
        let mut entries = Picks::default();
        for pick in picks.iter() {
            let own;
            (own, pointers) = pointers.split_at(pick.len + 1);
            let is_sound = own.is_sorted()
                && own[0] >= 0
                && own[pick.len] as u64 <= self.values.rows().min(self.indices.rows());
            ensure!(
                is_sound,
                Stale,
                location = &self.location,
                "its pointers changed after it was opened"
            );
            entries.push(own[0] as u64..own[pick.len] as u64, offsets.items());
            own.windows(2).for_each(|ends| offsets.push((ends[1] - ends[0]) as usize));
        }
        let _room = cx.buffers().reserve(|| offsets.items() * (4 + self.dtype().size()))?;
        let checked = async {
            let indices = read_one(&self.indices, &entries, keep, cx).await?;
            let all = indices.as_slice::<i32>()?;
            if u64::from(largest(all)) >= self.width
                && let Some(at) =
                    all.iter().position(|&index| u64::from(index as u32) >= self.width)
            {
                let nth = offsets.as_slice().partition_point(|&start| start as usize <= at) - 1;
                return Err(
                    self.out_of_range(picks.each().nth(nth).map_or(0, |(row, _)| row), all[at])
                );
            }
            Ok(indices)
        };
        let (indices, values) =
            try_join(checked, read_one(&self.values, &entries, keep, cx)).await?;
        Ok(Sparse::new(offsets, indices, values, self.width as usize)?.into())
    }
}

impl ColumnReader for Rows {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.matrix.pointers.rows() - 1
    }

    fn cost(&self, _: usize) -> Cost {
        self.cost
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        [&self.matrix.pointers, &self.matrix.indices, &self.matrix.values]
            .iter()
            .for_each(|of| of.describe(0, to));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (matrix, targets) = (self.matrix.clone(), targets.to_vec());
            async move {
                Target::put_all(
                    &targets,
                    &picks,
                    matrix.read(&picks, targets[0].wanted.keep, &cx).await?,
                )
            }
        };
        cx.in_tasks(picks, self.cost, work).boxed()
    }
}
