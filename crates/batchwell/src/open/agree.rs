//! Gives a column one type in every file, or explains why it cannot have one.

use batchwell_column::{Cast, Field, Kind, Result, error};
use batchwell_formats::Opener;

use super::parts::Across;

/// Widens numbers to a type that holds those of every file, if there is one.
pub(super) fn widen(across: &mut Across<'_>) -> Result<()> {
    let mut dtypes = across.iter().map(|(_, column)| column.field.kind.dtype());
    let Some(to) = dtypes
        .next()
        .flatten()
        .and_then(|first| dtypes.try_fold(first, |all, dtype| all.common(dtype?)))
    else {
        return Ok(());
    };
    for (_, column) in across {
        let (field, from) =
            (column.field.with_kind(column.field.kind.with_dtype(to)), column.field.kind.dtype());
        **column = column.clone().converted(&Cast::between(from.unwrap_or(to), to)?, field);
    }
    Ok(())
}

/// The field of the joined column. Parts whose fields disagree are refused.
pub(super) fn field(across: &Across<'_>, opener: &Opener) -> Result<Field> {
    let (other, first) = (across[0].0, &across[0].1.field);
    for (part, column) in across {
        let (Field { name, kind, units, .. }, expected) = (&column.field, &first.kind);
        if kind != expected {
            let (fix, options): (_, &[_]) = match expected
                .dtype()
                .is_some_and(|t| kind.with_dtype(t) == *expected)
            {
                true => (format!("cast them to one type with types={{{name:?}: ...}}"), &["types"]),
                false if [kind, expected].iter().all(|k| matches!(k, Kind::Text | Kind::Bytes)) => {
                    (format!("pass types={{{name:?}: \"str\"}}"), &["types"])
                }
                false
                    if matches!(kind, Kind::Sparse(..)) != matches!(expected, Kind::Sparse(..)) =>
                {
                    ("pass dense=True".into(), &["dense"])
                }
                false => ("open these apart, or leave the column out".into(), &[]),
            };
            let mismatch = error!(
                Value,
                "a row of {name:?} is {kind}, but in {other} it is {expected}; {fix}"
            );
            return Err(part.locate(mismatch.suggesting(options)));
        }
        if column.field.is_json != first.is_json {
            return Err(part.locate(error!(
                Value,
                "{name:?} is nested in one of this and {other}, and text in the other; leave it out"
            )));
        }
        if let Some((own, theirs)) =
            units.as_ref().zip(first.units.as_ref()).filter(|(own, theirs)| own != theirs)
        {
            let difference = format!("{name:?} is in {own:?}, but in {other} it is in {theirs:?}");
            if own.contains(" since ") {
                return Err(part.locate(error!(
                    Value,
                    suggest = ["decode"],
                    "{difference}; leave the column out, or pass decode=False"
                )));
            }
            opener.warn(format!("{part}: {difference}; units are not converted"));
        }
    }
    let marks_missing = across.iter().any(|(_, column)| column.field.marks_missing);
    let mut field = if marks_missing { first.clone().marking_missing() } else { first.clone() };
    field.marks_missing = marks_missing;
    Ok(field)
}
