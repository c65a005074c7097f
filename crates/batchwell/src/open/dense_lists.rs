//! Serves lists that all have one shape as arrays.

use batchwell_column::{
    Buffers, Column, Error, Field, Kind, Result, Shape, Span, Values, bail, ensure, interleave,
    text,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped, Scanner};

use super::densify;

/// The shape of the first row that is not missing, if there is one.
pub(super) fn first_shape(column: &ColumnOf) -> Result<Option<Shape>> {
    match &column.field.kind {
        Kind::Dense(_, shape) if !column.field.is_untyped => return Ok(Some(shape.clone())),
        Kind::Ragged(_) => {}
        _ => return Ok(None),
    }
    let (reader, scanner) = (column.clone().alone()?, Scanner::default());
    let all = Scanner::row_ranges(&reader);
    for rows in std::iter::once(0..reader.rows().min(1)).chain(all) {
        let rows = scanner.read(&reader, rows)?;
        let Some(row) = (0..rows.rows()).find(|&row| !is_missing(&rows, row)) else { continue };
        let (first, mut shape) = (rows.take(&[row as u64], &Buffers::unpooled())?, Shape::new());
        let mut values = &first.values;
        while let Values::Ragged(lists) = values {
            shape.push(if lists.offsets().rows() > 0 { lists.offsets().row(0).len() } else { 0 });
            values = lists.items();
        }
        if let Values::Dense(items) = values {
            shape.extend_from_slice(items.row_shape());
        }
        return Ok(Some(shape));
    }
    Ok(None)
}

fn is_missing(rows: &Column, row: usize) -> bool {
    rows.missing
        .as_ref()
        .is_some_and(|mask| mask.bytes()[row * mask.row_bytes()..][..mask.row_bytes()].contains(&1))
}

struct ToArrays {
    field: Field,
    shape: Shape,
    locate: Box<dyn Fn(Error) -> Error + Send + Sync>,
}

impl ToArrays {
    fn arrays(&self, lists: Column) -> Result<Column> {
        let (rows, mut values, mut axes) = (lists.rows(), lists.values, self.shape.iter());
        let differs = |found: String| {
            let (name, shape) = (&self.field.name, text::shape(&self.shape));
            let advice = "leave its type out of types= to get ragged rows";
            (self.locate)(batchwell_column::error!(
                Value,
                suggest = ["types"],
                "the first row of {name:?} has the shape {shape}, but another has {found}; {advice}"
            ))
        };
        while let Values::Ragged(level) = values {
            let (offsets, wanted) = (level.offsets(), axes.next());
            if let Some(len) = (0..offsets.rows())
                .map(|row| offsets.row(row).len())
                .find(|len| Some(len) != wanted)
            {
                return Err(differs(format!("a list of {len}")));
            }
            values = level.into_parts().1;
        }
        let items = Column::from(values).into_dense()?;
        if !items.row_shape().iter().eq(axes) {
            return Err(differs(format!("items of the shape {}", text::shape(items.row_shape()))));
        }
        Ok(items.reshaped(rows, &self.shape)?.into())
    }
}

impl MapRows for ToArrays {
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column> {
        let present: Vec<u64> =
            (0..rows.rows()).filter(|&row| !is_missing(&rows, row)).map(|row| row as u64).collect();
        if present.len() == rows.rows() {
            return self.arrays(rows);
        }
        let mut spans = vec![Span { part: 1, start: 0, len: 1 }; rows.rows()];
        present
            .iter()
            .enumerate()
            .for_each(|(start, &row)| spans[row as usize] = Span { part: 0, start, len: 1 });
        interleave(
            &[&self.arrays(rows.take(&present, buffers)?)?, &self.field.blank()?],
            &spans,
            buffers,
        )
    }

    fn row_bytes(&self, before: f64) -> f64 {
        self.field.kind.dense_bytes().map_or(before, |bytes| bytes as f64)
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

/// The column as arrays of `shape`. `locate` adds the file to the error for a row of another shape.
pub(super) fn column(
    lists: ColumnOf,
    shape: Option<&Shape>,
    locate: impl Fn(Error) -> Error + Send + Sync + 'static,
) -> Result<ColumnOf> {
    let kind = &lists.field.kind;
    let dtype = match (kind, kind.innermost()) {
        (Kind::Dense(..) | Kind::Sparse(..), _) => return densify::column(lists),
        (_, Kind::Dense(dtype, _)) => *dtype,
        _ => bail!(
            Type,
            "only lists of numbers can be dense, and this is {}",
            lists.field.type_name()
        ),
    };
    ensure!(
        shape.is_some() || lists.rows() == 0,
        Value,
        "every row is missing, so there is no shape to give it"
    );
    let shape = shape.cloned().unwrap_or_default();
    let mut field = lists.field.with_kind(Kind::Dense(dtype, shape.clone()));
    (field.mask_shape, field.rows_are_arrays) = (Shape::new(), false);
    Mapped::column(lists, field.clone(), ToArrays { field, shape, locate: Box::new(locate) })
}
