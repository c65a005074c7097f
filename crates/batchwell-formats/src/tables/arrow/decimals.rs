//! Reads decimals as integers or text, which keep them exact where a float would not.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, UInt64Array};
use arrow_schema::DataType;
use batchwell_column::{DType, Kind, Result, error};

use super::values::decimal;
use crate::Hint;

/// The exact kind that a column of this type is read as, if there is one.
pub(super) fn exact_kind(of: &DataType, hint: Option<Hint>) -> Option<Kind> {
    use DataType::*;
    let (Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale)) =
        of
    else {
        return None;
    };
    match hint {
        Some(Hint::Text) => Some(Kind::Text),
        Some(Hint::Number(DType::U64)) => Some(Kind::scalar(DType::U64)),
        Some(Hint::Number(to)) if to.is_integer() => Some(Kind::scalar(DType::I64)),
        None if *scale == 0 => Some(Kind::scalar(DType::I64)),
        _ => None,
    }
}

/// Rewrites scientific notation such as `-50e-2` as `-0.50`.
fn written(scientific: &str) -> Option<String> {
    let (digits, exponent) = scientific.split_once('e')?;
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let exponent: i32 = exponent.parse().ok()?;
    let places = exponent.unsigned_abs() as usize;
    if exponent >= 0 {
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
