//! Choosing the columns of one file.

use batchwell_column::{Error, ErrorKind, Result, bail, ensure, error, text};
use batchwell_engine::ColumnOf;
use batchwell_formats::{Entry, OpenedFile, Opener};

/// Each new name, with the name in the file.
pub(super) type Names = Vec<(String, String)>;

/// PyTables keeps the index of a table `t` in the hidden group `_i_t`.
fn is_pytables_index(name: &str) -> bool {
    name.rsplit_once('/')
        .is_some_and(|(groups, _)| groups.split('/').any(|group| group.starts_with("_i_")))
}

/// The columns that are taken when none are named.
pub(super) fn defaults(file: &OpenedFile, opener: &Opener, as_one_row: bool) -> Result<Names> {
    if let Some(names) = file.contents.default_columns() {
        ensure!(!names.is_empty(), Format, "it holds no record with a field");
        return Ok(names.into_iter().map(|name| (name.clone(), name)).collect());
    }
    let entries = file.contents.entries();
    // An error that an option caused is returned, and does not merely leave the column out.
    if let Some(mistake) = entries.iter().filter(|entry| entry.is_default).find_map(|entry| {
        entry.kind.as_ref().err().filter(|e| [ErrorKind::Value, ErrorKind::Key].contains(&e.kind()))
    }) {
        return Err(mistake.clone());
    }
    let (readable, refused): (Vec<&Entry>, Vec<&Entry>) = entries
        .iter()
        .filter(|entry| !is_pytables_index(&entry.name))
        .filter(|entry| entry.is_default || as_one_row && entry.shape.is_empty())
        .partition(|entry| entry.kind.is_ok());
    let refusals = text::list(refused.iter().filter_map(|entry| {
        entry.kind.as_ref().err().map(|reason| format!("{:?} ({reason})", entry.name))
    }));
    match (readable.is_empty(), refused.is_empty()) {
        (true, true) => bail!(Format, "it holds no array with rows"),
        (true, false) => {
            let causes: Vec<&Error> =
                refused.iter().filter_map(|entry| entry.kind.as_ref().err()).collect();
            return Err(summary(
                error!(Format, "none of its arrays can be read: {refusals}"),
                &causes,
            ));
        }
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

/// Gives `error` the suggested options of all its causes, and their reason if they agree on one.
fn summary(error: Error, causes: &[&Error]) -> Error {
    let error =
        causes.iter().fold(error, |error, cause| error.suggesting(cause.suggested_options()));
    match causes[0].reason() {
        Some(reason) if causes.iter().all(|cause| cause.reason() == Some(reason)) => {
            error.because(reason)
        }
        _ => error,
    }
}

/// The error for arrays with different numbers of rows. It suggests those that agree with the
/// largest array.
fn rows_disagree(shapes: Vec<(&str, Vec<u64>)>) -> Error {
    let values = |shape: &[u64]| shape.iter().fold(1u64, |all, &len| all.saturating_mul(len));
    let largest = shapes.iter().max_by_key(|(_, shape)| values(shape)).map(|(_, shape)| shape[0]);
    let agreeing = shapes.iter().filter(|(_, shape)| Some(shape[0]) == largest);
    let together = super::episodes::likely_patterns(&shapes)
        .unwrap_or_else(|| agreeing.map(|(name, _)| name.to_string()).collect());
    error!(
        Value,
        suggest = ["columns"],
        "its arrays have different numbers of rows: {}; pass those that belong together, such as columns=[{}]",
        text::list(shapes.iter().map(|(name, shape)| format!("{name:?} {}", text::shape(shape)))),
        text::names(together.iter().take(20))
    )
}

/// The named columns of `file`, which must have one number of rows.
pub(super) fn named(file: &OpenedFile, names: &Names) -> Result<Vec<ColumnOf>> {
    let stored: Vec<String> = names.iter().map(|(_, stored)| stored.clone()).collect();
    if stored.is_empty() {
        return Ok(Vec::new());
    }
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
