//! What each row is, such as its time or the name of its cell. Sources side by side must agree on it.

use std::sync::Arc;

use batchwell_column::{Buffers, Column, DType, Dense, Field, Kind, Result};
use batchwell_engine::{
    ColumnOf, EndToEnd, Fingerprint, MapRows, Mapped, Reader, Selection, Subset,
};
use batchwell_formats::{Contents, Labels};

use super::{Dataset, spell_out, value::Value};

/// The labels of one file's rows.
pub(crate) enum RowLabel {
    Coordinate(Box<ColumnOf>),
    /// A column that is opened only if it is needed.
    Names(Arc<dyn Contents>, String),
}

#[derive(Clone)]
pub(crate) struct RowLabels {
    files: Arc<[RowLabel]>,
    /// The selections that lead from the rows of the files to those of the table.
    selections: Vec<Arc<Selection>>,
    /// How many of those were made as the files were opened, and so by no view.
    at_opening: usize,
}

/// Turns numbers into float64, and times into seconds.
struct ToFloats;

impl MapRows for ToFloats {
    fn map(&self, rows: Column, _: &Buffers) -> Result<Column> {
        let is_time = matches!(rows.dense()?.dtype(), DType::DateTime(_));
        let float = |row| match Value::at(&rows, row) {
            Some(Value::Integer(value)) => value as f64 / if is_time { 1e9 } else { 1.0 },
            Some(Value::Float(value)) => value,
            _ => f64::NAN,
        };
        Ok(Dense::from_slice(&(0..rows.rows()).map(float).collect::<Vec<_>>()).into())
    }

    fn row_bytes(&self, _: f64) -> f64 {
        8.0
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

impl RowLabel {
    /// The labels as text or as floats. Times get the unit [`RowLabels::SECONDS`].
    fn column(&self) -> Result<ColumnOf> {
        let column = match self {
            Self::Coordinate(column) => ColumnOf::clone(column),
            Self::Names(contents, name) => spell_out(contents.whole(name)?.0)?,
        };
        let Kind::Dense(dtype, _) = column.field.kind else { return Ok(column) };
        let mut field = Field::new(&column.field.name, Kind::scalar(DType::F64));
        field.units = match dtype {
            DType::DateTime(_) => Some(RowLabels::SECONDS.into()),
            _ => column.field.units.clone(),
        };
        Mapped::column(column, field, ToFloats)
    }
}

impl RowLabels {
    pub(crate) const SECONDS: &str = "seconds since 1970";

    pub(crate) fn new(files: Arc<[RowLabel]>) -> Self {
        Self { files, selections: Vec::new(), at_opening: 0 }
    }

    /// The same labels, for rows that no view has selected yet.
    pub(crate) fn opened(self) -> Self {
        Self { at_opening: self.selections.len(), ..self }
    }

    /// The name of the coordinate, if the labels are one.
    pub(crate) fn coordinate_name(&self) -> Option<String> {
        if let RowLabel::Coordinate(column) = &self.files[0] {
            Some(column.field.name.clone())
        } else {
            None
        }
    }

    /// Reads the coordinate, if the labels are one.
    pub(crate) fn coordinate(&self) -> Result<Option<Labels>> {
        let own = |label: &RowLabel| {
            if let RowLabel::Coordinate(column) = label {
                Some(ColumnOf::clone(column))
            } else {
                None
            }
        };
        let Some(parts) = self.files.iter().map(own).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        Ok(Some(
            self.selections
                .iter()
                .fold(Labels::read(&parts)?, |all, rows| all.take(rows.runs().flatten())),
        ))
    }

    /// Whether these are the names of cells, and not a coordinate.
    pub(crate) fn are_names(&self) -> bool {
        matches!(self.files[0], RowLabel::Names(..))
    }

    /// Whether a view has left out or reordered rows.
    pub(crate) fn are_selected(&self) -> bool {
        self.selections.len() > self.at_opening
    }

    /// A reader of the labels, unless the files label their rows in different ways.
    pub(crate) fn reader(&self) -> Result<Option<Reader>> {
        let columns: Vec<ColumnOf> =
            self.files.iter().map(RowLabel::column).collect::<Result<_>>()?;
        let field = columns[0].field.clone();
        if columns.iter().any(|own| own.field.kind != field.kind || own.field.units != field.units)
        {
            return Ok(None);
        }
        let parts = columns.into_iter().map(ColumnOf::alone).collect::<Result<_>>()?;
        let all: Reader = Arc::new(EndToEnd::new(vec![field], parts)?);
        Ok(Some(self.selections.iter().fold(all, |all, rows| Subset::of(all, &Some(rows.clone())))))
    }
}

impl Dataset {
    pub(crate) fn row_labels(&self) -> Option<RowLabels> {
        let mut labels = self.table().row_labels.clone()?;
        labels.selections.extend(self.selection().clone());
        Some(labels)
    }
}
