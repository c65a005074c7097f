//! Reads a nullable column, which is stored as values and a mask of the missing ones.

use batchwell_column::{Column, DType, Field, Kind, Result, Values, ensure};
use batchwell_engine::{
    Beside, BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
    Wanted, read_columns,
};
use futures_util::FutureExt;

struct Nullable {
    /// The values, then the mask.
    both: Reader,
    field: [Field; 1],
}

pub(super) fn column(values: ColumnOf, mask: ColumnOf) -> Result<ColumnOf> {
    let fits = mask.field.kind == Kind::scalar(DType::Bool) && mask.rows() == values.rows();
    ensure!(
        fits,
        Format,
        "{:?} is not a flag for each of {:?}",
        mask.field.name,
        values.field.name
    );
    Ok(ColumnOf::only(Nullable {
        field: [values.field.clone()],
        both: Beside::new(values.rows(), vec![values, mask])?,
    }))
}

impl ColumnReader for Nullable {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.both.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let (values, mask) = (self.both.cost(0), self.both.cost(1));
        Cost {
            buffered_bytes: 2.0 * values.buffered_bytes + 2.0,
            decoded_bytes: values.decoded_bytes + mask.decoded_bytes,
            ..values
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        (0..2).for_each(|column| self.both.describe(column, to));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let wanted = [0, 1].map(|column| Wanted { column, keep: targets[0].wanted.keep });
            let mut both = read_columns(&*self.both, &picks.packed(), &wanted, cx).await?;
            let (mask, mut values) = (both.remove(1).into_dense()?, both.remove(0).values);
            // What is stored under a missing value is arbitrary.
            if let Values::Dense(dense) = &mut values {
                let (blank, size) = (dense.dtype().missing_value(), dense.dtype().size());
                let rows = dense.bytes_mut().chunks_exact_mut(size).zip(mask.bytes());
                rows.filter(|(_, flag)| **flag != 0)
                    .for_each(|(value, _)| value.copy_from_slice(&blank));
            }
            Target::put_all(targets, picks, Column { values, missing: Some(mask) })
        }
        .boxed()
    }
}
