//! Gives a column one type in every file, or explains why it cannot have one.

use batchwell_column::{Cast, DType, Field, Kind, Result, error};
use batchwell_formats::Opener;

use super::parts::Across;

/// The field of the joined column. Parts whose fields disagree are refused.
pub(super) fn field(across: &Across<'_>, opener: &Opener) -> Result<Field> {
    let (other, first) = (across[0].0, &across[0].1.field);
    for (part, column) in across {
        let (Field { name, kind, units, .. }, expected) = (&column.field, &first.kind);
        if column.field.encoded != first.encoded {
            let [own, theirs] = [&column.field, first].map(|field| {
                let (served, encoded) = (crate::media::served(field), field.encoded.as_deref());
                let rate = served
                    .rate
                    .filter(|&rate| rate > 0)
                    .map_or(String::new(), |rate| format!(" at {rate} Hz"));
                let skips = if encoded.is_some_and(|own| own.skips_errors) {
                    " that skips errors"
                } else {
                    ""
                };
                let media =
                    encoded.map_or(String::new(), |own| format!(" of the type \"{}\"", own.media));
                format!("{}{rate}{media}{skips}", served.type_name())
            });
            return Err(part.locate(error!(
                Value,
                suggest = ["types"],
                "{name:?} is {own}, but in {other} it is {theirs}; give it one type in types="
            )));
        }
        if let Some((own, theirs)) = column
            .field
            .channels
            .as_ref()
            .zip(first.channels.as_ref())
            .filter(|(own, theirs)| own != theirs)
        {
            let [own, theirs] =
                [own, theirs].map(|names| batchwell_column::text::names(names.iter()));
            return Err(part.locate(error!(Value, "{name:?} has the channels {own}, but in {other} it has {theirs}; stack the same columns in one order")));
        }
        if kind != expected {
            let castable = expected.dtype().zip(kind.dtype()).and_then(|(a, b)| {
                let reaches =
                    |to: &DType| [a, b].iter().all(|&from| Cast::between(from, *to).is_ok());
                a.common(b)
                    .into_iter()
                    .chain([DType::I64, DType::F64])
                    .find(reaches)
                    .filter(|_| kind.with_dtype(a) == *expected)
            });
            let is_list = |kind: &Kind| matches!(kind, Kind::Ragged(_)) && kind.dtype().is_some();
            let is_array = |kind: &Kind| matches!(kind, Kind::Dense(_, shape) if !shape.is_empty());
            let (fix, options): (_, &[_]) = match castable.is_some() {
                true => {
                    let to = castable.unwrap_or(DType::F64);
                    (
                        format!("cast them to one type, as with types={{{name:?}: \"{to}\"}}"),
                        &["types"],
                    )
                }
                false
                    if is_list(kind) && is_array(expected)
                        || is_array(kind) && is_list(expected) =>
                {
                    (format!("pass types={{{name:?}: \"dense\"}}"), &["types"])
                }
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
    if let Some((_, masked)) = across.iter().find(|(_, column)| !column.field.mask_shape.is_empty())
    {
        field.mask_shape = masked.field.mask_shape.clone();
    }
    Ok(field)
}
