//! Rows as JSON.

use batchwell::{Batch, Column, DType, Dense, Field, NOT_A_TIME, TimeUnit, Values};
use jiff::{SignedDuration, civil};
use serde_json::{Value, json};

/// One row of a batch, as an object.
pub(crate) fn row(batch: &Batch, row: usize) -> Value {
    let member =
        |(field, column): (&Field, &Column)| (field.name.clone(), cell(field, column, row));
    Value::Object(batch.fields.iter().zip(&batch.columns).map(member).collect())
}

fn cell(field: &Field, column: &Column, row: usize) -> Value {
    let mut value = item(&column.values, row);
    if field.is_json {
        value = unquoted(value);
    }
    if let Some((categories, code)) = field.categories.as_ref().zip(value.as_u64()) {
        value = item(&categories.values, code as usize);
    }
    if let Some(mask) = &column.missing {
        blank(&mut value, &item_of(mask, row));
    }
    value
}

/// JSON text as its value. Text that only Python reads, such as `[NaN]`, stays text.
fn unquoted(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(unquoted).collect(),
        Value::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
        other => other,
    }
}

/// Makes null what `mask`, which has the shape of the leading axes, marks.
fn blank(value: &mut Value, mask: &Value) {
    match (value, mask) {
        (value, Value::Bool(true)) => *value = Value::Null,
        (Value::Array(values), Value::Array(flags)) => {
            values.iter_mut().zip(flags).for_each(|(value, flag)| blank(value, flag));
        }
        _ => {}
    }
}

fn item(values: &Values, row: usize) -> Value {
    match values {
        Values::Dense(dense) => item_of(dense, row),
        Values::Sparse(sparse) => {
            let part = |of| sparse.offsets().row(row).map(|at| item_of(of, at)).collect::<Value>();
            json!({"indices": part(sparse.indices()), "data": part(sparse.data())})
        }
        Values::Ragged(ragged) => {
            ragged.offsets().row(row).map(|at| item(ragged.items(), at)).collect()
        }
        Values::Strings(strings) => match std::str::from_utf8(strings.get(row)) {
            Ok(text) => text.into(),
            Err(_) => {
                json!({"hex": strings.get(row).iter().map(|b| format!("{b:02x}")).collect::<String>()})
            }
        },
        _ => Value::Null,
    }
}

fn item_of(dense: &Dense, row: usize) -> Value {
    nested(
        dense.dtype(),
        dense.row_shape(),
        &dense.bytes()[row * dense.row_bytes()..][..dense.row_bytes()],
    )
}

fn nested(dtype: DType, shape: &[usize], bytes: &[u8]) -> Value {
    let Some((&len, inner)) = shape.split_first() else { return number(dtype, bytes) };
    let size = bytes.len() / len.max(1);
    (0..len).map(|at| nested(dtype, inner, &bytes[at * size..][..size])).collect()
}

fn number(dtype: DType, bytes: &[u8]) -> Value {
    if let Some(part) = dtype.complex_part() {
        return nested(part, &[2], bytes);
    }
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let spare = 64 - 8 * bytes.len();
    let signed = (bits << spare) as i64 >> spare;
    // Through text, so that float32's 0.1 stays 0.1.
    let short = |value: f32| float(value.to_string().parse().unwrap_or(f64::NAN));
    match dtype {
        DType::Bool => (bits != 0).into(),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => bits.into(),
        DType::F16 => short(half::f16::from_bits(bits as u16).into()),
        DType::F32 => short(f32::from_bits(bits as u32)),
        DType::F64 => float(f64::from_bits(bits)),
        DType::DateTime(_) | DType::TimeDelta(_) if signed == NOT_A_TIME => Value::Null,
        DType::DateTime(unit) => date(signed, unit).map_or(signed.into(), Value::from),
        _ => signed.into(),
    }
}

/// JSON has no infinity, and its null stands for NaN.
fn float(value: f64) -> Value {
    if value.is_infinite() { value.to_string().into() } else { value.into() }
}

fn date(count: i64, unit: TimeUnit) -> Option<String> {
    let epoch = civil::date(1970, 1, 1).at(0, 0, 0, 0);
    let time = match unit.nanoseconds() {
        Some(length) => {
            let nanoseconds = i128::from(count) * i128::from(length);
            let seconds = (nanoseconds / 1_000_000_000).try_into().ok()?;
            epoch.checked_add(SignedDuration::new(seconds, (nanoseconds % 1_000_000_000) as i32))
        }
        None => {
            let months = count.checked_mul(if unit == TimeUnit::Years { 12 } else { 1 })?;
            epoch.checked_add(jiff::Span::new().try_months(months).ok()?)
        }
    };
    time.ok().map(|time| time.to_string())
}
