//! Zarr's metadata is JSON as Python writes it, with NaN and the infinities.

use base64::{Engine, engine::general_purpose::STANDARD};
use batchwell_column::{DType, Result, check_room, error};
use jiter::{Jiter, Peek};
use serde_json::{Map, Number, Value};

use crate::{Attribute, Attributes};

const MOST_DEPTH: usize = 100;

/// A float that is not finite becomes the string that Zarr uses for such a fill value.
pub(super) fn parse(bytes: &[u8]) -> Result<Value> {
    // An upper bound: each value follows one of these, and a growing list may take twice its room.
    let values = memchr::memchr3_iter(b',', b'[', b':', bytes).count();
    check_room(2 * values * size_of::<Value>())?;
    let mut parser = Jiter::new(bytes).with_allow_inf_nan();
    let value = parser.peek().ok().and_then(|first| value(&mut parser, first, 0));
    value
        .filter(|_| parser.finish().is_ok())
        .ok_or_else(|| error!(Format, "it is not valid JSON, near byte {}", parser.current_index()))
}

fn value(parser: &mut Jiter<'_>, first: Peek, depth: usize) -> Option<Value> {
    (depth < MOST_DEPTH).then_some(())?;
    Some(match first {
        Peek::Null => parser.known_null().map(|()| Value::Null).ok()?,
        Peek::True | Peek::False => parser.known_bool(first).ok()?.into(),
        Peek::String => parser.known_str().ok()?.into(),
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), parser.known_array().ok()?);
            while let Some(first) = next {
                items.push(value(parser, first, depth + 1)?);
                next = parser.array_step().ok()?;
            }
            items.into()
        }
        Peek::Object => {
            let (mut members, mut next) =
                (Map::new(), parser.known_object().ok()?.map(String::from));
            while let Some(name) = next {
                let first = parser.peek().ok()?;
                members.insert(name, value(parser, first, depth + 1)?);
                next = parser.next_key().ok()?.map(String::from);
            }
            members.into()
        }
        _ => {
            let text = std::str::from_utf8(parser.next_number_bytes().ok()?).ok()?;
            let whole = text.parse().ok().and_then(Number::from_i128);
            let number = whole.or_else(|| Number::from_f64(text.parse().ok()?));
            number.map_or_else(|| text.into(), Value::Number)
        }
    })
}

pub(super) fn float(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(text @ ("NaN" | "Infinity" | "-Infinity")) => text.parse().ok(),
        _ => value.as_f64(),
    }
}

pub(super) fn base64(value: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(value.as_str()?).ok()
}

pub(super) fn attribute(value: &Value) -> Attribute {
    let (shape, items) = match value {
        Value::Null => return Attribute::Empty,
        Value::Object(_) => return Attribute::Record(attributes(value).0),
        Value::Array(items) => (vec![items.len() as u64], &items[..]),
        one => (Vec::new(), std::slice::from_ref(one)),
    };
    let numbers = |dtype: DType, of: fn(&Value) -> Option<u64>| {
        let words = items.iter().map(of).collect::<Option<Vec<_>>>()?;
        let bytes = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(dtype.size()));
        Some(Attribute::Numbers(dtype, shape.clone(), bytes.collect()))
    };
    let strings = || {
        let texts = items.iter().map(|item| Some(item.as_str()?.into())).collect::<Option<_>>()?;
        Some(Attribute::Strings(shape.clone(), texts))
    };
    numbers(DType::I64, |item| Some(item.as_i64()? as u64))
        .or_else(|| numbers(DType::U64, Value::as_u64))
        .or_else(|| numbers(DType::F64, |item| Some(float(item)?.to_bits())))
        .or_else(|| numbers(DType::Bool, |item| Some(item.as_bool()?.into())))
        .or_else(strings)
        .unwrap_or_else(|| Attribute::Lists(items.iter().map(attribute).collect()))
}

pub(super) fn attributes(object: &Value) -> Attributes {
    let members = object.as_object().into_iter().flatten();
    Attributes(members.map(|(name, value)| (name.clone(), attribute(value))).collect())
}
