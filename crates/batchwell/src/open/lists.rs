//! Serves arrays whose shapes differ from file to file as nested sequences.

use batchwell_column::{Buffers, Column, Kind, Offsets, Ragged, Result, Values, ensure};
use batchwell_engine::{Fingerprint, MapRows, Mapped};

use super::parts::Across;

/// Turns this many leading axes of a row into sequences.
struct MakeRagged(usize);

impl MapRows for MakeRagged {
    fn map(&self, rows: Column, _: &Buffers) -> Result<Column> {
        let has_nulls = rows.missing.as_ref().is_some_and(|mask| mask.bytes().contains(&1));
        let dense = rows.into_dense()?;
        ensure!(
            !has_nulls || dense.dtype().is_float(),
            Value,
            suggest = ["types"],
            "arrays of differing shapes have no mask for their nulls; make them NaN with a float type in types="
        );
        let shape = dense.shape().to_vec();
        let count = |axes: usize| shape[..axes].iter().product();
        let mut values: Values = dense.reshaped(count(self.0 + 1), &shape[self.0 + 1..])?.into();
        for axis in (1..=self.0).rev() {
            values = Ragged::new(
                Offsets::from_lengths(std::iter::repeat_n(shape[axis], count(axis))),
                values,
            )?
            .into();
        }
        Ok(values.into())
    }

    fn row_bytes(&self, before: f64) -> f64 {
        before + 8.0
    }

    fn describe(&self, _: &mut Fingerprint) {}

    fn keeps_arrays(&self) -> bool {
        true
    }
}

/// If the parts' arrays have one rank but different shapes, makes the differing axes ragged.
pub(super) fn unify(across: &mut Across<'_>) -> Result<()> {
    let shapes = across.iter().map(|(_, column)| match &column.field.kind {
        Kind::Dense(_, shape) => Some(shape.clone()),
        _ => None,
    });
    let Some(shapes) = shapes
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.iter().all(|shape| shape.len() == all[0].len()))
    else {
        return Ok(());
    };
    let Some(last) = (0..shapes[0].len())
        .rfind(|&axis| shapes.iter().any(|shape| shape[axis] != shapes[0][axis]))
    else {
        return Ok(());
    };
    for (_, column) in across {
        let Kind::Dense(dtype, shape) = &column.field.kind else { continue };
        let kind = (0..=last).fold(Kind::Dense(*dtype, shape[last + 1..].into()), |kind, _| {
            Kind::Ragged(kind.into())
        });
        let mut field = column.field.with_kind(kind);
        (field.rows_are_arrays, field.mask_shape) = (true, Default::default());
        **column = Mapped::column(column.clone(), field, MakeRagged(last + 1))?;
    }
    Ok(())
}
