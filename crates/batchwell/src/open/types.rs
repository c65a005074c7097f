//! Casting columns as they are opened.

use std::str::FromStr;

use batchwell_column::{Cast, Conversion, DType, Error, Field, Kind, Result, bail, ensure, text};
use batchwell_engine::ColumnOf;

use batchwell_formats::Hint;

use super::{categories, untyped};
use crate::dataset::spell_out;

/// What a column can be cast to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// Numbers of this type. A value that does not fit is an error when it is read.
    Number(DType),
    /// UTF-8 text, from bytes.
    Text,
    /// Bytes, from text.
    Bytes,
    /// Codes of the distinct values, which are sorted. The column is read once to find them.
    Category,
    /// Values of any structure, each as its JSON text.
    Json,
}

impl Type {
    pub(super) fn hint(self) -> Option<Hint> {
        match self {
            Self::Number(dtype) => Some(Hint::Number(dtype)),
            Self::Text | Self::Bytes => Some(Hint::Text),
            Self::Json => Some(Hint::Json),
            Self::Category => None,
        }
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self::Number(dtype)
    }
}

/// Reads `"str"`, `"bytes"`, `"category"`, `"json"` or NumPy's name for a type.
impl FromStr for Type {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "str" => Ok(Self::Text),
            "bytes" => Ok(Self::Bytes),
            "category" => Ok(Self::Category),
            "json" => Ok(Self::Json),
            _ => name.parse().map(Self::Number),
        }
    }
}

fn cast(column: ColumnOf, to: Type) -> Result<ColumnOf> {
    let inner = match to {
        Type::Number(dtype) => Kind::scalar(dtype),
        _ => Kind::Text,
    };
    let typed = Field::new(&column.field.name, column.field.kind.with_innermost(inner));
    let column = untyped::adopt(column, &typed)?;
    let column = match to {
        Type::Category => return categories::categorize(column),
        // Text categories cannot be cast to numbers, so the cast applies to their codes.
        Type::Number(_)
            if column.field.categories.as_ref().is_some_and(|names| names.strings().is_ok()) =>
        {
            column
        }
        _ => spell_out(column)?,
    };
    let mut field = column.field.clone();
    let conversion = match (field.kind.dtype(), to) {
        (Some(from), Type::Number(to)) => {
            field.kind = field.kind.with_dtype(to);
            Cast::between(from, to)?
        }
        (None, Type::Text | Type::Bytes | Type::Json) => {
            field.is_json = to == Type::Json;
            let strings = if to == Type::Bytes { Kind::Bytes } else { Kind::Text };
            field.kind = field.kind.with_innermost(strings);
            Conversion::default()
        }
        (Some(_), _) => bail!(Type, "{} cannot be cast to strings", field.kind),
        (None, _) => bail!(Type, "{} cannot be cast to numbers", field.kind),
    };
    Ok(column.converted(&conversion, field))
}

/// Refuses a type for a column that is not among `columns`.
pub(super) fn check_names(types: &[(String, Type)], columns: &[ColumnOf]) -> Result<()> {
    let names = || columns.iter().map(|column| &column.field.name);
    for (name, _) in types {
        let known = text::names(names());
        ensure!(
            names().any(|n| n == name),
            Key,
            suggest = ["types"],
            "types= names {name:?}, but the columns are {known}"
        );
    }
    Ok(())
}

/// Casts `column`, if `types` names it.
pub(super) fn cast_if_named(types: &[(String, Type)], column: ColumnOf) -> Result<ColumnOf> {
    match types.iter().rfind(|(name, _)| *name == column.field.name) {
        Some((name, to)) => cast(column, *to)
            .map_err(|failure| failure.at(format!("types= for {name:?}")).suggesting(&["types"])),
        None => Ok(column),
    }
}

/// Applies the casts that add or remove categories. They come before the join, since all files must
/// agree on categories.
pub(super) fn before_joining(
    types: &[(String, Type)],
    columns: Vec<ColumnOf>,
) -> Result<Vec<ColumnOf>> {
    let early = |column: ColumnOf| match types.iter().rfind(|(name, _)| *name == column.field.name)
    {
        Some((_, Type::Number(_)))
            if column.field.categories.as_ref().is_none_or(|names| names.strings().is_ok()) =>
        {
            Ok(column)
        }
        _ => cast_if_named(types, column),
    };
    columns.into_iter().map(early).collect()
}
