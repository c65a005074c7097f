//! Reads decimals as integers or text, which keep them exact where a float would not.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, UInt64Array};
use arrow_schema::DataType;
use batchwell_column::{DType, Kind, Result, error};

use super::values::{decimal, item_type, with_changed_items, with_items};
use crate::Hint;

/// A float64 keeps this many decimal digits.
const FLOAT_DIGITS: u8 = 15;

/// The precision and the scale of decimals, inside any lists.
fn digits(of: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    match of {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => Some((*precision, *scale)),
        _ => digits(item_type(of)?),
    }
}

pub(super) fn exceed_floats(of: &DataType) -> bool {
    digits(of).is_some_and(|(precision, _)| precision > FLOAT_DIGITS)
}

/// The exact kind that the decimals in a column of this type are read as, if there is one.
pub(super) fn exact_kind(of: &DataType, hint: Option<Hint>) -> Option<Kind> {
    let (_, scale) = digits(of)?;
    match hint {
        Some(Hint::Text) => Some(Kind::Text),
        Some(Hint::Number(DType::U64)) => Some(Kind::scalar(DType::U64)),
        Some(Hint::Number(to)) if to.is_integer() => Some(Kind::scalar(DType::I64)),
        None if scale == 0 && (of.is_decimal() || exceed_floats(of)) => {
            Some(Kind::scalar(DType::I64))
        }
        _ => None,
    }
}

/// The type of what [`exactly`] returns.
pub(super) fn exact_type(of: &DataType, kind: &Kind) -> DataType {
    match (item_type(of), kind.dtype()) {
        (Some(items), _) => with_items(of, exact_type(items, kind)),
        (_, None) => DataType::Utf8,
        (_, Some(DType::U64)) => DataType::UInt64,
        _ => DataType::Int64,
    }
}

/// Rewrites scientific notation such as `-50e-2` as `-0.50`.
pub(super) fn written(scientific: &str) -> Option<String> {
    let (digits, exponent) = scientific.split_once('e')?;
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let exponent: i32 = exponent.parse().ok()?;
    let places = exponent.unsigned_abs() as usize;
    if exponent >= 0 {
        let places = if digits == "0" { 0 } else { places };
        return Some(format!("{sign}{digits}{}", "0".repeat(places)));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}

/// Converts decimals to `kind`. An integer drops the fraction, as in any cast.
pub(super) fn exactly(array: &ArrayRef, kind: &Kind) -> Result<ArrayRef> {
    fn whole<T: TryFrom<i128>>(text: Option<String>, kind: &Kind) -> Result<Option<T>> {
        let parse = |text: &str| text.split('.').next()?.parse::<i128>().ok()?.try_into().ok();
        let unfit = |text: &str| {
            error!(
                Format,
                suggest = ["types"],
                "the decimal {text} does not fit {kind}; give the column the type \"str\" or \"float64\" in types="
            )
        };
        text.map(|text| parse(&text).ok_or_else(|| unfit(&text))).transpose()
    }
    if item_type(array.data_type()).is_some() {
        return with_changed_items(array, |items| exactly(items, kind));
    }
    let texts =
        (0..array.len()).map(|row| written(&decimal(array, row).filter(|_| array.is_valid(row))?));
    Ok(match kind.dtype() {
        None => Arc::new(texts.collect::<StringArray>()),
        Some(DType::U64) => {
            Arc::new(texts.map(|text| whole::<u64>(text, kind)).collect::<Result<UInt64Array>>()?)
        }
        Some(_) => {
            Arc::new(texts.map(|text| whole::<i64>(text, kind)).collect::<Result<Int64Array>>()?)
        }
    })
}
