//! Columns with nothing but nulls and empty lists, whose file gives them no type.

use batchwell_column::{Buffers, Column, Field, Kind, Ragged, Result, Values, ensure};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};

use super::parts::Across;

struct Retype(Field);

fn retyped(values: Values, field: &Field, buffers: &Buffers) -> Result<Column> {
    match (values, &field.kind) {
        (Values::Ragged(lists), Kind::Ragged(inner)) => {
            let (offsets, items) = lists.into_parts();
            let (count, inner) = (items.rows(), Field::new(&field.name, (**inner).clone()));
            let is_list = matches!(items, Values::Ragged(_));
            ensure!(
                count == 0 || is_list || inner.kind.dtype().is_some_and(|dtype| dtype.is_float()),
                Format,
                suggest = ["types"],
                "a list in {:?} has a null item, which {} cannot hold; give the column the type \"json\" in types=",
                field.name,
                inner.kind
            );
            Ok(Ragged::new(offsets, retyped(items, &inner, buffers)?.values)?.into())
        }
        (values, _) => field.blank()?.take(&vec![0; values.rows()], buffers),
    }
}

impl MapRows for Retype {
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column> {
        let changed = retyped(rows.values, &self.0, buffers)?;
        Ok(Column { values: changed.values, missing: changed.missing.or(rows.missing) })
    }

    fn row_bytes(&self, before: f64) -> f64 {
        self.0.kind.dense_bytes().map_or(before, |bytes| bytes as f64)
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

fn depth(kind: &Kind) -> usize {
    if let Kind::Ragged(inner) = kind { 1 + depth(inner) } else { 0 }
}

/// Gives an untyped column the type of `field`, unless the column's lists nest deeper.
pub(super) fn adopt(column: ColumnOf, field: &Field) -> Result<ColumnOf> {
    if !column.field.is_untyped || depth(&column.field.kind) > depth(&field.kind) {
        return Ok(column);
    }
    Mapped::column(column, field.clone(), Retype(field.clone()))
}

/// Gives untyped columns the type that another file has. If no file has one, they take the most
/// deeply nested type.
pub(super) fn unify(across: &mut Across<'_>) -> Result<()> {
    let fields = || across.iter().map(|(_, column)| &column.field);
    let typed = fields().find(|field| !field.is_untyped);
    let Some(field) = typed.or(fields().max_by_key(|field| depth(&field.kind))).cloned() else {
        return Ok(());
    };
    for (_, column) in across.iter_mut().filter(|(_, column)| column.field != field) {
        **column = adopt(column.clone(), &field)?;
    }
    Ok(())
}
