//! Arrow's types as columns, for Parquet, for Arrow's own files and for data in memory.

mod decimals;
mod ipc;
mod json;
mod member;
mod metadata;
mod table;
mod tensor;
mod values;

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
};

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use batchwell_column::{Buffers, Column, Context, Error, ErrorKind, Field, Result, error};
use batchwell_engine::{Cost, Peak};
use batchwell_order::Locator;
pub(crate) use ipc::FORMAT;
use member::members;
pub(crate) use member::{Member, ORDERED};
pub(crate) use table::{Columnar, Table};

use crate::{FormatOptions, columnar::CACHED_OVERHEAD_BYTES};

/// Runs a call into a library, which may panic on damaged bytes.
pub(crate) fn guarded<T, E: Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.map_err(|cause| {
            error!(Format, "it is damaged, or uses a feature that is not supported ({cause})")
        }),
        Err(panic) => Err(Error::from_panic(ErrorKind::Format, &*panic).at("it is damaged")),
    }
}

/// The columns of an Arrow array that is given in one or more pieces. A struct gives one for each member.
pub fn from_arrow(name: &str, pieces: &[ArrayRef]) -> Result<Vec<(Field, Column)>> {
    let data_type =
        pieces.first().ok_or_else(|| error!(Value, "{name:?} has no array"))?.data_type();
    let fields = match data_type {
        DataType::Struct(fields) if name.is_empty() => fields.clone(),
        _ => vec![arrow_schema::Field::new(name, data_type.clone(), true)].into(),
    };
    let column = |member: &Member| {
        let path = || member.path.iter().copied().skip(usize::from(!name.is_empty()));
        let parts =
            pieces.iter().map(|piece| member.column(piece, path())).collect::<Result<_>>()?;
        Ok::<_, Error>((member.field()?, Column::concatenate(parts, &Buffers::unpooled())?))
    };
    let all = members(&fields, &FormatOptions::default());
    all.iter()
        .filter(|member| member.is_default)
        .map(|member| column(member).at(|| format!("{:?}", member.name)))
        .collect()
}

/// The cost of a column whose blocks are decoded whole. Its values take about `bytes` as Arrow
/// arrays, of which `share` gives the fraction in each block.
pub(crate) fn cost(
    field: &Field,
    bytes: f64,
    blocks: &Locator,
    share: impl Fn(usize) -> f64,
) -> Cost {
    let (rows, count) = (blocks.total().max(1) as f64, blocks.parts().max(1) as f64);
    // JSON text adds keys and quotes to the values.
    let varying = 8.0 + bytes / rows * if field.is_json { 1.5 } else { 1.0 };
    let row_bytes = field.kind.dense_bytes().map_or(varying, |bytes| bytes as f64);
    let block_rows = (rows / count).ceil() as u64;
    let first = if blocks.parts() > 0 { blocks.range(0).end.max(1) } else { 1 };
    let aligned = (0..blocks.parts())
        .all(|block| blocks.range(block).start == block as u64 * first)
        && blocks.total() <= count as u64 * first;
    let mut peak = Peak::default();
    for block in (0..blocks.parts()).filter(|_| field.kind.dense_bytes().is_none()) {
        let own = blocks.range(block).count() as f64;
        peak.add(own as u64, 8.0 * own + (varying - 8.0) * rows * share(block));
    }
    Cost {
        peak: peak.over(row_bytes),
        buffered_bytes: row_bytes + if field.kind.dense_bytes().is_some() { 1.0 } else { 16.0 },
        decoded_bytes: rows * (row_bytes + 1.0) + count * CACHED_OVERHEAD_BYTES,
        block_rows: if aligned { first } else { block_rows },
        band_bytes: rows * row_bytes / count,
        encoded: true,
        aligned,
        ..Cost::free(row_bytes)
    }
}
