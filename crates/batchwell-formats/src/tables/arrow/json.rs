//! Serves nested values as JSON text, so that nothing in them is lost.

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use batchwell_column::{Column, DType, Kind, NOT_A_TIME, Result, Strings, bail};

use jiff::SignedDuration;

use super::{
    decimals::written,
    values::{self, decimal, items, kind},
};

/// Refuses a type that JSON cannot hold.
pub(super) fn check(of: &DataType) -> Result<()> {
    use DataType::*;
    match of {
        Struct(members) => members.iter().try_for_each(|member| check(member.data_type())),
        List(items)
        | LargeList(items)
        | ListView(items)
        | LargeListView(items)
        | FixedSizeList(items, _)
        | Map(items, _) => check(items.data_type()),
        Dictionary(_, values) => check(values),
        _ if kind(of) == Some(Kind::Bytes) => {
            bail!(Format, reason = Unsupported, "bytes inside a nested type are not supported")
        }
        _ if kind(of).is_none() => {
            bail!(Format, reason = Unsupported, "the type {of} is not supported")
        }
        _ => Ok(()),
    }
}

fn quoted(text: &str, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// A date, a time of day or a duration as ISO 8601 text.
fn iso_8601(nanoseconds: i128, of: &DataType) -> String {
    const DAY: i128 = 86_400_000_000_000;
    /// The calendar repeats after 400 years, so any date can be found from one that `jiff` holds.
    const CYCLE: i128 = 146_097 * DAY;
    let after_1970 = |span| jiff::Timestamp::UNIX_EPOCH + SignedDuration::from_nanos_i128(span);
    match of {
        DataType::Time32(_) | DataType::Time64(_) if (0..DAY).contains(&nanoseconds) => {
            after_1970(nanoseconds).to_string()[11..].trim_end_matches('Z').into()
        }
        DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) => {
            SignedDuration::from_nanos_i128(nanoseconds).to_string()
        }
        _ => {
            let text = after_1970(nanoseconds.rem_euclid(CYCLE)).to_string();
            let year = text[..4].parse::<i128>().unwrap_or(0) + 400 * nanoseconds.div_euclid(CYCLE);
            match year {
                0..=9999 => format!("{year:04}{}", &text[4..]),
                _ => format!("{year:+07}{}", &text[4..]),
            }
        }
    }
}

fn scalar(array: &dyn Array, row: usize, dtype: DType) -> Result<String> {
    let one = values::numbers(&array.slice(row, 1), dtype)?;
    Ok(match dtype {
        DType::Bool => (one.bytes()[0] != 0).to_string(),
        DType::U64 => one.as_slice::<u64>()?[0].to_string(),
        // JSON has no infinity or NaN, so these are spelled as Python reads them.
        _ if dtype.is_float() => {
            format!("{:?}", one.to_vec::<f64>()?[0]).replace("inf", "Infinity")
        }
        DType::DateTime(unit) | DType::TimeDelta(unit) => match one.as_slice::<i64>()?[0] {
            NOT_A_TIME => "null".into(),
            count => {
                let nanoseconds = i128::from(count) * i128::from(unit.nanoseconds().unwrap_or(1));
                format!("\"{}\"", iso_8601(nanoseconds, array.data_type()))
            }
        },
        _ => one.to_vec::<i64>()?[0].to_string(),
    })
}

/// Writes `parts` between two brackets, with commas.
fn listed<T>(
    brackets: &[u8; 2],
    parts: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    mut each: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for (nth, part) in parts.enumerate() {
        out.extend((nth > 0).then_some(b','));
        each(part, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}

fn write(array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Result<()> {
    match array.data_type() {
        of if of.is_null() || array.is_null(row) => out.extend(b"null"),
        DataType::Utf8 => quoted(array.as_string::<i32>().value(row), out),
        DataType::LargeUtf8 => quoted(array.as_string::<i64>().value(row), out),
        DataType::Utf8View => quoted(array.as_string_view().value(row), out),
        DataType::Dictionary(..) => write(&values::plain(&array.slice(row, 1))?, 0, out)?,
        DataType::Struct(members) => listed(
            b"{}",
            members.iter().zip(array.as_struct().columns()),
            out,
            |(member, values), out| {
                quoted(member.name(), out);
                out.push(b':');
                write(values, row, out)
            },
        )?,
        // A map is written as a list of pairs, since its keys need not be text.
        DataType::Map(..) => listed(
            b"[]",
            items(array, row).into_iter().flat_map(|(_, entries)| entries),
            out,
            |entry, out| {
                listed(b"[]", array.as_map().entries().columns().iter(), out, |half, out| {
                    write(half, entry, out)
                })
            },
        )?,
        of => {
            match (items(array, row), decimal(array, row), kind(of).and_then(|kind| kind.dtype())) {
                (Some((all, rows)), ..) => {
                    listed(b"[]", rows, out, |item, out| write(all, item, out))?
                }
                (_, Some(number), _) => out.extend(written(&number).unwrap_or(number).bytes()),
                (.., Some(dtype)) => out.extend(scalar(array, row, dtype)?.bytes()),
                _ => bail!(Format, reason = Unsupported, "the type {of} is not supported"),
            }
        }
    }
    Ok(())
}

pub(super) fn column(array: &ArrayRef, nulls: Option<NullBuffer>) -> Result<Column> {
    let (mut text, mut offsets) =
        (Vec::new(), batchwell_column::Offsets::with_capacity(array.len()));
    for row in 0..array.len() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(array, row, &mut text)?;
        }
        offsets.push(text.len() - offsets.items());
    }
    let strings = Strings::new(offsets, batchwell_column::Buffer::copy_of(&text))?;
    let Ok(strings) = strings.into_text() else {
        bail!(Format, reason = NotUtf8, "a string is not UTF-8")
    };
    Ok(Column { values: strings.into(), missing: nulls.as_ref().map(values::mask) })
}
