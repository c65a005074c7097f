//! Some rows of every column.

use std::sync::Arc;

use batchwell_column::{
    Buffers, Column, DType, Dense, Field, Result, Scalar, Span, Values, check_room, error,
    interleave, text,
};

/// Some rows of every column. It owns its memory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// The name and type of each column.
    pub fields: Arc<[Field]>,
    /// The values of each column.
    pub columns: Vec<Column>,
    /// The position of each row in the dataset or view.
    pub rows: Vec<u64>,
    pub(crate) positions: Option<Vec<u64>>,
    /// Whether this rank had no rows left, and repeats a real one to keep step with the others.
    pub is_filler: bool,
    /// The rows at the end that only make the batch as long as the others.
    pub(crate) padding: usize,
    /// The places of the rows that could not be decoded, and that repeat another row.
    pub(crate) skipped: Vec<usize>,
    /// The step within the epoch, counted from the last change of ranks or batch size.
    pub step: u64,
}

impl Batch {
    /// Rows that were read outside a loader.
    pub fn new(fields: Arc<[Field]>, mut columns: Vec<Column>, rows: Vec<u64>) -> Result<Self> {
        columns
            .iter_mut()
            .zip(&*fields)
            .try_for_each(|(column, field)| column.mask_marked(field))?;
        let (positions, is_filler, padding, skipped, step) = Default::default();
        Ok(Self { fields, columns, rows, positions, is_filler, padding, skipped, step })
    }

    /// Whether a row is real, and no filler.
    pub fn is_valid(&self, row: usize) -> bool {
        row < self.valid_rows() && !self.skipped.contains(&row)
    }

    /// The places of the fillers that stand for pictures or sound that could not be decoded.
    pub fn skipped(&self) -> &[usize] {
        &self.skipped
    }

    /// Puts the one row of `filler` in each of `places`.
    pub fn skip(&mut self, places: &[usize], filler: &Self, buffers: &Buffers) -> Result<()> {
        let span = |row| match places.contains(&row) {
            true => Span { part: 1, start: 0, len: 1 },
            false => Span { part: 0, start: row, len: 1 },
        };
        let spans: Vec<Span> = (0..self.rows.len()).map(span).collect();
        for (column, filler) in self.columns.iter_mut().zip(&filler.columns) {
            *column = interleave(&[column, filler], &spans, buffers)?;
        }
        for &place in places {
            self.rows[place] = filler.rows[0];
            if self.is_valid(place) {
                self.skipped.push(place);
            }
        }
        Ok(())
    }

    /// How many rows come before the filler rows at the end. All of them are real, except any that
    /// are [skipped](Batch::skipped).
    pub fn valid_rows(&self) -> usize {
        if self.is_filler { 0 } else { self.rows.len() - self.padding }
    }

    /// Repeats the last row as a filler, until the batch has `rows` rows.
    pub fn pad_to(&mut self, rows: usize, buffers: &Buffers) -> Result<()> {
        let count = self.rows.len();
        if count == 0 || count >= rows {
            return Ok(());
        }
        check_room(rows.saturating_mul(64))?;
        let taken: Vec<u64> = (0..rows).map(|row| row.min(count - 1) as u64).collect();
        for column in &mut self.columns {
            *column = column.take(&taken, buffers)?;
        }
        for numbers in self.positions.iter_mut().chain([&mut self.rows]) {
            numbers.resize(rows, numbers[count - 1]);
        }
        self.padding += rows - count;
        Ok(())
    }

    /// Gives the filler rows their own value, in each column that has one.
    pub fn mark_fillers(&mut self) -> Result<()> {
        let valid_rows = self.valid_rows();
        if valid_rows == self.rows.len() {
            return Ok(());
        }
        for (column, field) in self.columns.iter_mut().zip(&*self.fields) {
            let Some(filler) = field.filler.filter(|_| field.kind.dtype() == Some(DType::I64))
            else {
                continue;
            };
            let first = match &column.values {
                Values::Ragged(rows) => rows.offsets().as_slice()[valid_rows] as usize,
                _ => valid_rows,
            };
            let mark = |mut values: Dense| {
                let first = first * values.row_shape().iter().product::<usize>();
                values.as_mut_slice()?[first..].fill(filler);
                Ok(values)
            };
            column.values = column.values.clone().map_numbers(mark)?;
        }
        Ok(())
    }

    /// For each row, a number that no other row of the epoch has, a repeated one neither. It does not
    /// depend on the ranks or the batch size.
    pub fn positions(&self) -> &[u64] {
        self.positions.as_deref().unwrap_or(&self.rows)
    }

    /// The column called `name`.
    pub fn column(&self, name: &str) -> Result<&Column> {
        let found = self.fields.iter().position(|field| field.name == name);
        found.map(|at| &self.columns[at]).ok_or_else(|| {
            let known = text::names(self.fields.iter().map(|field| &field.name));
            error!(Key, "the batch has no column {name:?}; it has {known}")
        })
    }

    /// The values of a dense column, in C order.
    pub fn values<T: Scalar>(&self, name: &str) -> Result<&[T]> {
        self.column(name)?.dense()?.as_slice()
    }
}
