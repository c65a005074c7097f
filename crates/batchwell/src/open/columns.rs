//! Choosing the columns of one file.

use batchwell_column::{ErrorKind, Result, bail, ensure, error, text};
use batchwell_engine::ColumnOf;
use batchwell_formats::{Entry, OpenedFile, Opener};

/// Each new name, with the name in the file.
pub(super) type Names = Vec<(String, String)>;

/// The columns that are taken when none are named.
pub(super) fn defaults(file: &OpenedFile, opener: &Opener, as_one_row: bool) -> Result<Names> {
    if let Some(names) = file.contents.default_columns() {
        ensure!(!names.is_empty(), Format, "it holds no record with a field");
        return Ok(names.into_iter().map(|name| (name.clone(), name)).collect());
    }
    let entries = file.contents.entries();
    // A wrong option is no fault of the column.
    if let Some(mistake) = entries.iter().filter(|entry| entry.is_default).find_map(|entry| {
        entry.kind.as_ref().err().filter(|e| [ErrorKind::Value, ErrorKind::Key].contains(&e.kind()))
    }) {
        return Err(mistake.clone());
    }
    let (readable, refused): (Vec<&Entry>, Vec<&Entry>) = entries
        .iter()
        .filter(|entry| entry.is_default || as_one_row && entry.shape.is_empty())
        .partition(|entry| entry.kind.is_ok());
    let refusals = text::list(refused.iter().filter_map(|entry| {
        entry.kind.as_ref().err().map(|reason| format!("{:?} ({reason})", entry.name))
    }));
    match (readable.is_empty(), refused.is_empty()) {
        (true, true) => bail!(Format, "it holds no array with rows"),
        (true, false) => bail!(Format, "none of its arrays can be read: {refusals}"),
        (false, false) => opener.warn(format!(
            "{}: left out, since they cannot be read: {refusals}; columns= silences this",
            file.store.name()
        )),
        (false, true) => {}
    }
    if !as_one_row && readable.iter().any(|entry| entry.shape[0] != readable[0].shape[0]) {
        let shapes = readable.iter().map(|entry| (entry.name.as_str(), entry.shape.clone()));
        return Err(rows_disagree(shapes.collect()));
    }
    Ok(readable.iter().map(|entry| (entry.name.clone(), entry.name.clone())).collect())
}

/// Lists the candidates, and suggests those that hold the most values.
fn rows_disagree(shapes: Vec<(&str, Vec<u64>)>) -> batchwell_column::Error {
    let values = |shape: &[u64]| shape.iter().fold(1u64, |all, &len| all.saturating_mul(len));
    let largest = shapes.iter().max_by_key(|(_, shape)| values(shape)).map(|(_, shape)| shape[0]);
    let agreeing = shapes.iter().filter(|(_, shape)| Some(shape[0]) == largest);
    error!(
        Value,
        "its arrays have different numbers of rows: {}; pass those that belong together, such as columns=[{}]",
        text::list(shapes.iter().map(|(name, shape)| format!("{name:?} {}", text::shape(shape)))),
        text::names(agreeing.take(20).map(|(name, _)| name))
    )
}

/// The named columns of `file`, which must have one number of rows.
pub(super) fn named(file: &OpenedFile, names: &Names) -> Result<Vec<ColumnOf>> {
    let stored: Vec<String> = names.iter().map(|(_, stored)| stored.clone()).collect();
    let columns = file.contents.columns(&stored)?;
    if columns.iter().any(|column| column.rows() != columns[0].rows()) {
        let shape = |column: &ColumnOf| {
            let row = match &column.field.kind {
                batchwell_column::Kind::Dense(_, shape) => &shape[..],
                _ => &[],
            };
            [column.rows()].into_iter().chain(row.iter().map(|&len| len as u64)).collect()
        };
        return Err(rows_disagree(
            stored.iter().map(String::as_str).zip(columns.iter().map(shape)).collect(),
        ));
    }
    Ok(columns.into_iter().zip(names).map(|(column, (name, _))| column.renamed(name)).collect())
}
