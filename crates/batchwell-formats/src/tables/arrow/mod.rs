//! Arrow's types as columns, for Parquet, for Arrow's own files and for data in memory.

mod decimals;
mod ipc;
mod json;
mod table;
mod values;

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
};

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Fields};
use batchwell_column::{
    Buffers, Column, Context, Error, ErrorKind, Field, Kind, Location, Result, error,
};
use batchwell_engine::Cost;
use batchwell_order::Locator;
pub(crate) use ipc::FORMAT;
pub(crate) use table::{Columnar, Table};

use crate::{Entry, FormatOptions, Hint, columnar::CACHED_OVERHEAD_BYTES};

/// Runs a call into a library, which may panic on damaged bytes.
pub(crate) fn guarded<T, E: Display>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.map_err(|cause| {
            error!(Format, "it is damaged, or uses a feature that is not supported ({cause})")
        }),
        Err(panic) => Err(Error::from_panic(ErrorKind::Format, &*panic).at("it is damaged")),
    }
}

/// A column: a field of a table, or a member of a struct in one.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) name: String,
    /// The column's position in the table, followed by its position in each nested struct.
    pub(crate) path: Vec<usize>,
    pub(crate) data_type: DataType,
    /// Whether it is taken by default. A struct is left out if its members are taken.
    pub(crate) is_default: bool,
    as_json: bool,
    /// The kind of a decimal column that is not read as floats.
    exact: Option<Kind>,
}

pub(crate) fn members(fields: &Fields, options: &FormatOptions) -> Vec<Member> {
    fn list(
        fields: &Fields,
        parent: Option<(&Member, bool)>,
        options: &FormatOptions,
        all: &mut Vec<Member>,
    ) {
        for (position, field) in fields.iter().enumerate() {
            let name = parent.map_or(field.name().clone(), |(parent, _)| {
                format!("{}/{}", parent.name, field.name())
            });
            let path = parent
                .iter()
                .flat_map(|(parent, _)| parent.path.clone())
                .chain([position])
                .collect();
            let (is_default, as_json) = (
                parent.is_none_or(|(_, is_default)| is_default),
                options.hint(&name) == Some(Hint::Json),
            );
            let inner =
                if let DataType::Struct(inner) = field.data_type() { Some(inner) } else { None };
            let member = Member {
                exact: decimals::exact_kind(field.data_type(), options.hint(&name)),
                name,
                path,
                data_type: field.data_type().clone(),
                is_default: is_default && (inner.is_none() || as_json),
                as_json,
            };
            all.push(member.clone());
            inner.iter().for_each(|inner| {
                list(inner, Some((&member, is_default && !as_json)), options, all)
            });
        }
    }
    let mut all = Vec::new();
    list(fields, None, options, &mut all);
    all
}

impl Member {
    pub(crate) fn field(&self) -> Result<Field> {
        let kind = self.exact.clone().or_else(|| values::kind(&self.data_type));
        // A text column with the type "json" is assumed to hold JSON already.
        let is_json = self.as_json || kind.is_none();
        if is_json && kind != Some(Kind::Text) {
            json::check(&self.data_type)?;
        }
        let mut field = Field::new(&self.name, kind.filter(|_| !is_json).unwrap_or(Kind::Text));
        (field.is_json, field.is_untyped) =
            (is_json, !is_json && values::is_untyped(&self.data_type));
        Ok(field)
    }

    /// The location of some of the column's rows, for an error.
    pub(crate) fn place(&self, file: &str, rows: std::ops::Range<u64>) -> Location {
        Location::of_column(file, &self.name).and(format_args!(
            "rows {} to {}",
            rows.start,
            rows.end - 1
        ))
    }

    pub(crate) fn entry(&self, rows: u64) -> Entry {
        let field = self.field();
        let is_json = field.as_ref().is_ok_and(|field| field.is_json);
        Entry {
            is_default: self.is_default,
            is_json,
            ..Entry::new(&self.name, vec![rows], field.map(|field| field.kind))
        }
    }

    /// Extracts the column from `top`, the array of a table's field. `path` leads through nested
    /// structs.
    pub(crate) fn column(
        &self,
        top: &ArrayRef,
        path: impl Iterator<Item = usize>,
    ) -> Result<Column> {
        let (mut array, mut nulls) = (top, None);
        for position in path {
            let parent = array
                .as_struct_opt()
                .filter(|parent| position < parent.num_columns())
                .ok_or_else(|| error!(Format, "a struct lacks a member"))?;
            (array, nulls) =
                (parent.column(position), NullBuffer::union(nulls.as_ref(), parent.nulls()));
        }
        let (field, mut array) = (self.field()?, values::plain(array)?);
        if let Some(kind) = &self.exact {
            array = decimals::exactly(&array, kind)?;
        }
        let nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref())
            .filter(|nulls| nulls.null_count() > 0);
        match field.is_json && values::kind(array.data_type()) != Some(Kind::Text) {
            true => json::column(&array, nulls),
            false => values::column(&array, nulls, &field),
        }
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
/// arrays.
pub(crate) fn cost(field: &Field, bytes: f64, blocks: &Locator) -> Cost {
    let (rows, count) = (blocks.total().max(1) as f64, blocks.parts().max(1) as f64);
    // JSON text adds keys and quotes to the values.
    let varying = 8.0 + bytes / rows * if field.is_json { 1.5 } else { 1.0 };
    let row_bytes = field.kind.dense_bytes().map_or(varying, |bytes| bytes as f64);
    let block_rows = (rows / count).ceil() as u64;
    let first = if blocks.parts() > 0 { blocks.range(0).end.max(1) } else { 1 };
    let aligned = (0..blocks.parts())
        .all(|block| blocks.range(block).start == block as u64 * first)
        && blocks.total() <= count as u64 * first;
    Cost {
        buffered_bytes: row_bytes + if field.kind.dense_bytes().is_some() { 1.0 } else { 16.0 },
        decoded_bytes: rows * (row_bytes + 1.0) + count * CACHED_OVERHEAD_BYTES,
        block_rows: if aligned { first } else { block_rows },
        band_bytes: rows * row_bytes / count,
        encoded: true,
        aligned,
        ..Cost::free(row_bytes)
    }
}
