//! The parts of CF decoding that change whole rows: missing strings and durations, and `_Encoding`.

use batchwell_column::{
    Buffers, Column, Conversion, DType, Dense, Field, Kind, NOT_A_TIME, Ragged, Result, Span,
    Strings, Values, error, interleave,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};
use encoding_rs::{Encoding, UTF_8};

use super::time;
use crate::{Array, Attribute, Attributes};

/// A change that keeps the size of rows, and that the file's own bytes decide.
struct Change<F>(F);

impl<F: Fn(Column, &Buffers) -> Result<Column> + Send + Sync + 'static> MapRows for Change<F> {
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column> {
        self.0(rows, buffers)
    }

    fn row_bytes(&self, before: f64) -> f64 {
        before
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

/// Marks the strings that equal `_FillValue` or `missing_value` as missing.
pub(super) fn strings(column: ColumnOf, attributes: &Attributes) -> Result<ColumnOf> {
    let mut marks: Vec<Vec<u8>> = Vec::new();
    for name in ["_FillValue", "missing_value"] {
        if let Some(Attribute::Strings(_, strings)) = attributes.get(name) {
            marks.extend(strings.iter().cloned());
        }
    }
    if marks.is_empty() || !matches!(column.field.kind, Kind::Text | Kind::Bytes) {
        return Ok(column);
    }
    let (field, blank) = (column.field.clone(), column.field.blank()?);
    let mark = move |rows: Column, buffers: &Buffers| {
        let span = |(row, text): (usize, &[u8])| match marks.iter().any(|mark| mark == text) {
            true => Span { part: 1, start: 0, len: 1 },
            false => Span { part: 0, start: row, len: 1 },
        };
        let spans: Vec<Span> = rows.strings()?.iter().enumerate().map(span).collect();
        interleave(&[&rows, &blank], &spans, buffers)
    };
    Mapped::column(column, field, Change(mark))
}

/// Marks the durations that xarray wrote for NaT as missing. They have no fill value.
pub(super) fn durations(column: ColumnOf) -> Result<ColumnOf> {
    let mut field = column.field.clone();
    let Kind::Dense(DType::I64, shape) = &field.kind else { return Ok(column) };
    if field.units.as_deref().and_then(time::unit).is_none() {
        return Ok(column);
    }
    field.mask_shape = shape.clone();
    let mark = |mut rows: Column, _: &Buffers| {
        let counts = rows.dense()?;
        let flags: Vec<bool> =
            counts.as_slice::<i64>()?.iter().map(|&count| count == NOT_A_TIME).collect();
        if flags.contains(&true) {
            rows.missing =
                Some(Dense::from_flags(&flags).reshaped(counts.rows(), counts.row_shape())?);
            rows.zero_missing();
        }
        Ok(rows)
    };
    Mapped::column(column, field, Change(mark))
}

fn decoded(values: Values, decode: &dyn Fn(&[u8]) -> Option<String>) -> Option<Values> {
    Some(match values {
        Values::Ragged(lists) => {
            let (offsets, items) = lists.into_parts();
            Ragged::new(offsets, decoded(items, decode)?).ok()?.into()
        }
        Values::Strings(strings) => {
            let texts: Vec<String> = strings.iter().map(decode).collect::<Option<_>>()?;
            Strings::from_text(texts.iter().map(String::as_str)).into()
        }
        other => other,
    })
}

/// Decodes the characters in `column` by the `_Encoding` of `array`.
pub(super) fn transcoded(column: ColumnOf, array: &Array) -> Result<ColumnOf> {
    let label = array.attributes().text("_Encoding").unwrap_or("utf-8").to_owned();
    let Some(encoding) = crate::text::encoding(&label).ok().filter(|&found| found != UTF_8) else {
        return Ok(column);
    };
    // The web's rules, which `Encoding` follows, read Latin-1 as Windows-1252.
    let is_latin1 = encoding == encoding_rs::WINDOWS_1252 && !label.contains("1252");
    let decode = move |bytes: &[u8]| match is_latin1 {
        true => Some(encoding_rs::mem::decode_latin1(bytes).into_owned()),
        false => Encoding::decode_without_bom_handling_and_without_replacement(encoding, bytes)
            .map(String::from),
    };
    let (field, name) = (column.field.clone(), array.name().to_owned());
    let stored = Field::new(&field.name, field.kind.with_innermost(Kind::Bytes));
    let change = move |rows: Column, _: &Buffers| {
        let unfit = || {
            error!(
                Format,
                suggest = ["decode"],
                "{name:?} is not in its _Encoding, {label:?}; pass decode=False for its bytes"
            )
        };
        decoded(rows.values, &decode).map(Column::from).ok_or_else(unfit)
    };
    Mapped::column(column.converted(&Conversion::default(), stored), field, Change(change))
}
