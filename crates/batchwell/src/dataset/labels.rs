//! Columns of single values, by which rows are grouped, matched or sorted.

use std::cmp::Ordering;

use batchwell_column::{
    Buffers, Column, DType, Field, Kind, Result, Span, Values, bail, ensure, interleave,
};

/// Refuses a column that has more than one value a row. `purpose` starts the message.
pub(crate) fn check_single(field: &Field, purpose: &str) -> Result<()> {
    let Field { name, kind, .. } = &crate::media::served(field);
    let is_single = match kind {
        Kind::Dense(_, shape) => shape.iter().product::<usize>() == 1,
        kind => matches!(kind, Kind::Text | Kind::Bytes),
    };
    ensure!(is_single, Type, "{purpose} {name:?}: it is {kind}, not one value a row");
    Ok(())
}

/// A key for one row, which is equal for equal values of one type. A missing value or NaN has no
/// key.
pub(crate) fn key(column: &Column, row: usize) -> Result<Option<&[u8]>> {
    if column.missing.as_ref().is_some_and(|mask| mask.bytes()[row] != 0) {
        return Ok(None);
    }
    let dense = match &column.values {
        Values::Strings(strings) => return Ok(Some(strings.get(row))),
        Values::Dense(dense) => dense,
        _ => bail!(Internal, "only single values have a key"),
    };
    let bytes = &dense.bytes()[row * dense.row_bytes()..][..dense.row_bytes()];
    let infinity: u64 = match dense.dtype() {
        DType::F16 => 0x7c00,
        DType::F32 => f32::INFINITY.to_bits().into(),
        DType::F64 => f64::INFINITY.to_bits(),
        _ => return Ok(Some(bytes)),
    };
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(match bits & !(1 << (8 * bytes.len() - 1)) {
        0 => Some(&[]),
        magnitude => (magnitude <= infinity).then_some(bytes),
    })
}

/// The sorted distinct values of a column, and each row's position among them, or -1 if it is
/// missing.
pub(crate) fn sorted_distinct(column: &Column) -> Result<(Column, Vec<i64>)> {
    let mut rows: Vec<u64> = (0..column.rows() as u64).collect();
    let mut sort = |order: &dyn Fn(usize, usize) -> Ordering| {
        rows.sort_by(|&a, &b| order(a as usize, b as usize))
    };
    match &column.values {
        Values::Dense(dense) if dense.dtype().is_float() => {
            let values = dense.to_vec::<f64>()?;
            sort(&|a, b| values[a].total_cmp(&values[b]));
        }
        Values::Dense(dense) if dense.dtype() == DType::U64 => {
            let values = dense.as_slice::<u64>()?;
            sort(&|a, b| values[a].cmp(&values[b]));
        }
        Values::Dense(dense) => {
            let values = dense.to_vec::<i64>()?;
            sort(&|a, b| values[a].cmp(&values[b]));
        }
        _ => {
            let strings = column.strings()?;
            sort(&|a, b| strings.get(a).cmp(strings.get(b)));
        }
    }
    let (mut distinct, mut positions, mut last) = (Vec::new(), vec![-1; rows.len()], None);
    for row in rows {
        let Some(key) = key(column, row as usize)? else { continue };
        if last.replace(key) != Some(key) {
            distinct.push(row);
        }
        positions[row as usize] = distinct.len() as i64 - 1;
    }
    Ok((column.take(&distinct, &Buffers::unpooled())?.values.into(), positions))
}

/// Looks up int64 `codes` in `categories`. A negative code gives a missing value.
pub(crate) fn named(codes: &Column, categories: &Column, buffers: &Buffers) -> Result<Column> {
    let span = |(row, &code): (usize, &i64)| match code < 0
        || codes.missing.as_ref().is_some_and(|mask| mask.bytes()[row] != 0)
    {
        true => Span { part: 1, start: 0, len: 1 },
        false => Span { part: 0, start: code as usize, len: 1 },
    };
    let spans: Vec<Span> = codes.dense()?.as_slice::<i64>()?.iter().enumerate().map(span).collect();
    match spans.iter().any(|span| span.part == 1) {
        true => interleave(&[categories, &Field::of("", categories).blank()?], &spans, buffers),
        false => interleave(&[categories], &spans, buffers),
    }
}
