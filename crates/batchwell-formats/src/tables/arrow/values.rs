//! Converts Arrow arrays to columns.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array, new_null_array, types};
use arrow_buffer::NullBuffer;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType, TimeUnit as ArrowUnit};
use batchwell_column::{
    Buffer, Buffers, Column, DType, Dense, Field, Kind, Offsets, Ragged, Result, Span, Strings,
    TimeUnit, Values, bail, ensure, error, interleave,
};

use super::guarded;

fn unit(of: &ArrowUnit) -> TimeUnit {
    match of {
        ArrowUnit::Second => TimeUnit::Seconds,
        ArrowUnit::Millisecond => TimeUnit::Milliseconds,
        ArrowUnit::Microsecond => TimeUnit::Microseconds,
        ArrowUnit::Nanosecond => TimeUnit::Nanoseconds,
    }
}

/// The kind of a type, unless it can only be served as JSON.
pub(super) fn kind(of: &DataType) -> Option<Kind> {
    use DataType::*;
    let size = of.primitive_width().unwrap_or(0);
    let dtype = match of {
        Utf8 | LargeUtf8 | Utf8View => return Some(Kind::Text),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => return Some(Kind::Bytes),
        Dictionary(_, values) => return kind(values),
        List(items) | LargeList(items) | ListView(items) | LargeListView(items) => {
            return Some(Kind::Ragged(kind(items.data_type())?.into()));
        }
        FixedSizeList(items, len) => {
            return Some(match kind(items.data_type())? {
                Kind::Dense(dtype, shape) => Kind::Dense(
                    dtype,
                    [usize::try_from(*len).ok()?].into_iter().chain(shape).collect(),
                ),
                other => Kind::Ragged(other.into()),
            });
        }
        Boolean => DType::Bool,
        Null | Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => DType::F64,
        Date32 => DType::DateTime(TimeUnit::Days),
        Date64 => DType::DateTime(TimeUnit::Milliseconds),
        Timestamp(of, _) => DType::DateTime(unit(of)),
        Time32(of) | Time64(of) | Duration(of) => DType::TimeDelta(unit(of)),
        _ if of.is_signed_integer() => DType::from_letter('i', size)?,
        _ if of.is_unsigned_integer() => DType::from_letter('u', size)?,
        _ if of.is_floating() => DType::from_letter('f', size)?,
        _ => return None,
    };
    Some(Kind::scalar(dtype))
}

pub(super) fn is_untyped(of: &DataType) -> bool {
    match of {
        DataType::List(items) | DataType::LargeList(items) => is_untyped(items.data_type()),
        other => other.is_null(),
    }
}

/// The type of the items, if `of` is a list.
pub(super) fn item_type(of: &DataType) -> Option<&DataType> {
    use DataType::*;
    match of {
        List(items)
        | LargeList(items)
        | ListView(items)
        | LargeListView(items)
        | FixedSizeList(items, _) => Some(items.data_type()),
        _ => None,
    }
}

/// The same kind of list as `of`, with other items.
pub(super) fn with_items(of: &DataType, items: DataType) -> DataType {
    use DataType::*;
    let items = arrow_schema::Field::new_list_field(items, true).into();
    match of {
        LargeList(_) => LargeList(items),
        ListView(_) => ListView(items),
        LargeListView(_) => LargeListView(items),
        FixedSizeList(_, len) => FixedSizeList(items, *len),
        _ => List(items),
    }
}

/// The same lists, with their items changed one for one.
pub(super) fn with_changed_items(
    lists: &ArrayRef,
    change: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = lists.to_data();
    let items = data.child_data().first().ok_or_else(|| error!(Format, "a list has no items"))?;
    let items = change(&make_array(items.clone()))?;
    let changed =
        data.into_builder().data_type(with_items(lists.data_type(), items.data_type().clone()));
    guarded(|| changed.child_data(vec![items.to_data()]).build()).map(make_array)
}

/// The rows of `array` in each range, and a null for each `None`.
///
/// The crate `arrow-select` can do this too, but takes long to optimise for every type, so it is built unoptimised.
fn take(
    array: &dyn Array,
    pieces: &mut dyn Iterator<Item = Option<Range<usize>>>,
) -> Result<ArrayRef> {
    guarded(|| {
        let data = array.to_data();
        let mut taken = MutableArrayData::new(vec![&data], true, pieces.size_hint().0);
        for piece in pieces {
            match piece {
                Some(rows) => taken.try_extend(0, rows.start, rows.end)?,
                None => taken.try_extend_nulls(1)?,
            }
        }
        Ok::<_, ArrowError>(make_array(taken.freeze()))
    })
}

/// The array, with a dictionary's codes replaced by their values.
pub(super) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    let Some(coded) = array.as_any_dictionary_opt() else { return Ok(array.clone()) };
    if coded.values().is_empty() {
        return Ok(new_null_array(coded.values().data_type(), array.len()));
    }
    let mut codes = coded
        .normalized_keys()
        .into_iter()
        .enumerate()
        .map(|(row, code)| array.is_valid(row).then_some(code..code + 1));
    take(coded.values(), &mut codes)
}

/// All items of a list or map array, and the range of them that belongs to `row`.
pub(super) fn items(array: &dyn Array, row: usize) -> Option<(&dyn Array, Range<usize>)> {
    macro_rules! between {
        ($list:expr, $items:ident) => {
            (
                $list.$items() as &dyn Array,
                $list.value_offsets()[row] as usize..$list.value_offsets()[row + 1] as usize,
            )
        };
    }
    macro_rules! viewed {
        ($list:expr) => {
            (
                $list.values() as &dyn Array,
                $list.value_offset(row) as usize
                    ..($list.value_offset(row) + $list.value_size(row)) as usize,
            )
        };
    }
    Some(match array.data_type() {
        DataType::List(_) => between!(array.as_list::<i32>(), values),
        DataType::LargeList(_) => between!(array.as_list::<i64>(), values),
        DataType::Map(..) => between!(array.as_map(), entries),
        DataType::ListView(_) => viewed!(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => viewed!(array.as_list_view::<i64>()),
        DataType::FixedSizeList(_, len) => {
            (array.as_fixed_size_list().values(), row * *len as usize..(row + 1) * *len as usize)
        }
        _ => return None,
    })
}

/// A decimal, as digits and an exponent.
pub(super) fn decimal(array: &dyn Array, row: usize) -> Option<String> {
    Some(match array.data_type() {
        DataType::Decimal32(_, scale) => format!(
            "{}e{}",
            array.as_primitive::<types::Decimal32Type>().value(row),
            -i32::from(*scale)
        ),
        DataType::Decimal64(_, scale) => format!(
            "{}e{}",
            array.as_primitive::<types::Decimal64Type>().value(row),
            -i32::from(*scale)
        ),
        DataType::Decimal128(_, scale) => format!(
            "{}e{}",
            array.as_primitive::<types::Decimal128Type>().value(row),
            -i32::from(*scale)
        ),
        DataType::Decimal256(_, scale) => format!(
            "{}e{}",
            array.as_primitive::<types::Decimal256Type>().value(row),
            -i32::from(*scale)
        ),
        _ => return None,
    })
}

/// Copies an array of scalars. The value under a null is arbitrary.
pub(super) fn numbers(array: &dyn Array, dtype: DType) -> Result<Dense> {
    let (rows, size) = (array.len(), array.data_type().primitive_width().unwrap_or(0));
    let stored = || array.to_data().buffers()[0].slice_with_length(0, rows * size);
    let data = match array.data_type() {
        DataType::Null => Buffer::zeroed(8 * rows)?,
        DataType::Boolean => {
            Buffer::copy_of(&array.as_boolean().values().iter().map(u8::from).collect::<Vec<_>>())
        }
        DataType::Date32 | DataType::Time32(_) => Buffer::copy_of(bytemuck::cast_slice(
            &stored().typed_data::<i32>().iter().map(|&count| i64::from(count)).collect::<Vec<_>>(),
        )),
        of if of.is_decimal() => {
            let nearest =
                |row| decimal(array, row).and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
            Buffer::copy_of(bytemuck::cast_slice(&(0..rows).map(nearest).collect::<Vec<f64>>()))
        }
        _ => Buffer::copy_of(&stored()),
    };
    Dense::new(dtype, rows, &[], data)
}

fn blank_nulls(dense: &mut Dense, nulls: &NullBuffer) {
    let blank = dense.dtype().missing_value();
    let cells = dense.bytes_mut().chunks_exact_mut(blank.len()).zip(nulls);
    cells.filter(|(_, is_valid)| !is_valid).for_each(|(cell, _)| cell.copy_from_slice(&blank));
}

fn strings(array: &dyn Array) -> Result<Strings> {
    macro_rules! packed {
        ($strings:expr) => {{
            let ends = $strings.value_offsets();
            let data = &$strings.value_data()[ends[0] as usize..ends[ends.len() - 1] as usize];
            Strings::new(
                Offsets::from_lengths(ends.windows(2).map(|ends| (ends[1] - ends[0]) as usize)),
                Buffer::copy_of(data),
            )
        }};
    }
    match array.data_type() {
        DataType::Utf8 => packed!(array.as_string::<i32>()),
        DataType::LargeUtf8 => packed!(array.as_string::<i64>()),
        DataType::Binary => packed!(array.as_binary::<i32>()),
        DataType::LargeBinary => packed!(array.as_binary::<i64>()),
        DataType::Utf8View => Ok(Strings::from_bytes(array.as_string_view().bytes_iter())),
        DataType::BinaryView => Ok(Strings::from_bytes(array.as_binary_view().bytes_iter())),
        DataType::FixedSizeBinary(_) => Ok(Strings::from_bytes(
            (0..array.len()).map(|row| array.as_fixed_size_binary().value(row)),
        )),
        other => bail!(Internal, "{other} is no string"),
    }
}

/// The values of an array whose rows are not null.
fn values(array: &ArrayRef, of: &Kind) -> Result<Values> {
    if array.is_empty() {
        return of.empty();
    }
    let Some((all, _)) = items(array, 0) else {
        return Ok(match of {
            Kind::Dense(dtype, _) => numbers(array, *dtype)?.into(),
            Kind::Text => strings(array)?
                .into_text()
                .map_err(|_| error!(Format, reason = NotUtf8, "a string is not UTF-8"))?
                .into(),
            _ => strings(array)?.into(),
        });
    };
    let rows: Vec<Range<usize>> =
        (0..array.len()).filter_map(|row| Some(items(array, row)?.1)).collect();
    let inner = plain(&match rows.is_sorted_by(|a, b| a.end == b.start) {
        true => all.slice(rows[0].start, rows[rows.len() - 1].end - rows[0].start),
        false => take(all, &mut rows.iter().cloned().map(Some))?,
    })?;
    let kind =
        kind(inner.data_type()).ok_or_else(|| error!(Internal, "a list has items of no kind"))?;
    let mut inside = values(&inner, &kind)?;
    if let Some(nulls) = inner.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        match &mut inside {
            Values::Dense(dense)
                if dense.row_shape().is_empty()
                    && dense.dtype().missing_value().iter().any(|&byte| byte != 0) =>
            {
                blank_nulls(dense, &nulls)
            }
            _ => bail!(
                Format,
                suggest = ["types"],
                "a list has a null item, which {kind} cannot hold; give the column the type \"json\" in types="
            ),
        }
    }
    Ok(match (inside, of) {
        (Values::Dense(dense), Kind::Dense(_, shape)) => dense.reshaped(array.len(), shape)?.into(),
        (inside, _) => {
            Ragged::new(Offsets::from_lengths(rows.iter().map(Range::len)), inside)?.into()
        }
    })
}

pub(super) fn mask(nulls: &NullBuffer) -> Dense {
    Dense::from_flags(&nulls.iter().map(|is_valid| !is_valid).collect::<Vec<_>>())
}

pub(super) fn column(array: &ArrayRef, nulls: Option<NullBuffer>, field: &Field) -> Result<Column> {
    ensure!(
        kind(array.data_type()).as_ref() == Some(&field.kind),
        Format,
        "it is {}, and not {}",
        array.data_type(),
        field.kind
    );
    let Some(nulls) = nulls else { return values(array, &field.kind).map(Column::from) };
    if let (Kind::Dense(dtype, _), None) = (&field.kind, items(array, 0)) {
        let mut dense = numbers(array, *dtype)?;
        blank_nulls(&mut dense, &nulls);
        return Ok(Column { values: dense.into(), missing: Some(mask(&nulls)) });
    }
    // The data under a null is arbitrary, so only the valid rows are converted.
    let (present, mut next) = (
        Column::from(values(
            &take(array, &mut nulls.valid_slices().map(|(start, end)| Some(start..end)))?,
            &field.kind,
        )?),
        0,
    );
    let span = |is_valid: bool| {
        next += usize::from(is_valid);
        if is_valid {
            Span { part: 0, start: next - 1, len: 1 }
        } else {
            Span { part: 1, start: 0, len: 1 }
        }
    };
    interleave(
        &[&present, &field.blank()?],
        &nulls.iter().map(span).collect::<Vec<_>>(),
        &Buffers::unpooled(),
    )
}
