//! Sparse rows as dense ones. They stay sparse in a shuffle window, and are scattered into the batch.

use std::ops::AddAssign;

use batchwell_column::{
    Buffers, Column, DType, Dense, Field, Kind, Result, Scalar, Sparse, Values, bail,
};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Held, Picks, Reader, Target,
    Wanted, read_held,
};
use futures_util::FutureExt;

struct Densified {
    source: Reader,
    field: [Field; 1],
}

/// A sparse column as a dense one. Any other stays as it is.
pub(super) fn column(source: ColumnOf) -> Result<ColumnOf> {
    let Kind::Sparse(dtype, width) = source.field.kind else { return Ok(source) };
    let field = [source.field.with_kind(Kind::Dense(dtype, [width].into_iter().collect()))];
    Ok(ColumnOf::only(Densified { source: source.alone()?, field }))
}

/// Repeated indices add up, as in SciPy. `parts` is 2 for complex numbers.
fn scatter<T: Scalar>(
    rows: &Sparse,
    out: &mut Dense,
    parts: usize,
    add: impl Fn(&mut T, T),
) -> Result<()> {
    let (indices, values) =
        (rows.indices().as_slice::<i32>()?, bytemuck::cast_slice::<u8, T>(rows.data().bytes()));
    for (row, out) in bytemuck::cast_slice_mut::<u8, T>(out.bytes_mut())
        .chunks_mut((rows.width() * parts).max(1))
        .enumerate()
    {
        out.fill(T::zeroed());
        for part in 0..parts {
            for entry in rows.offsets().row(row) {
                add(&mut out[indices[entry] as usize * parts + part], values[entry * parts + part]);
            }
        }
    }
    Ok(())
}

fn densify(column: Column, buffers: &Buffers) -> Result<Column> {
    let Values::Sparse(rows) = &column.values else { bail!(Internal, "these rows are not sparse") };
    let dtype = rows.data().dtype();
    let mut out = Dense::blank(dtype, column.rows(), &[rows.width()], buffers)?;
    match (dtype, dtype.size()) {
        (DType::F16, _) => scatter(rows, &mut out, 1, <half::f16 as AddAssign>::add_assign),
        (DType::F32, _) => scatter(rows, &mut out, 1, <f32 as AddAssign>::add_assign),
        (DType::F64, _) => scatter(rows, &mut out, 1, <f64 as AddAssign>::add_assign),
        (DType::Complex64, _) => scatter(rows, &mut out, 2, <f32 as AddAssign>::add_assign),
        (DType::Complex128, _) => scatter(rows, &mut out, 2, <f64 as AddAssign>::add_assign),
        (DType::Bool, _) => scatter(rows, &mut out, 1, |sum: &mut u8, value| *sum |= value),
        (_, 1) => scatter(rows, &mut out, 1, |sum: &mut u8, value| *sum = sum.wrapping_add(value)),
        (_, 2) => scatter(rows, &mut out, 1, |sum: &mut u16, value| *sum = sum.wrapping_add(value)),
        (_, 4) => scatter(rows, &mut out, 1, |sum: &mut u32, value| *sum = sum.wrapping_add(value)),
        _ => scatter(rows, &mut out, 1, |sum: &mut u64, value| *sum = sum.wrapping_add(value)),
    }?;
    Ok(Column { values: out.into(), missing: column.missing })
}

struct StillSparse(Box<dyn Held>);

impl Held for StillSparse {
    fn gather(&self, slots: &[u64], buffers: &Buffers) -> Result<Column> {
        densify(self.0.gather(slots, buffers)?, buffers)
    }

    fn into_column(self: Box<Self>, buffers: &Buffers) -> Result<Column> {
        densify(self.0.into_column(buffers)?, buffers)
    }
}

impl ColumnReader for Densified {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.source.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        Cost {
            row_bytes: self.field[0].kind.dense_bytes().unwrap_or(0) as f64,
            ..self.source.cost(0)
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        read_held(self, picks, targets, cx).boxed()
    }

    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Held>>>> {
        let wrap = |held| Box::new(StillSparse(held)) as Box<dyn Held>;
        async move { Ok(self.source.hold(picks, wanted, cx).await?.into_iter().map(wrap).collect()) }.boxed()
    }
}
