//! Checks that sources side by side describe the same rows and the same grid.

use batchwell_column::{Column, Error, Result, error};
use batchwell_engine::Scanner;

use super::coordinates::{SKIP_CHECK_ADVICE, is_near};
use crate::{
    Dataset,
    dataset::{RowLabels, value::Value},
};

fn differs(name: &str, [first, second]: [&str; 2]) -> Error {
    error!(
        Value,
        suggest = ["check_coordinates"],
        "{name:?} differs between the sources {first:?} and {second:?}, so their values do not belong together; or {SKIP_CHECK_ADVICE}"
    )
}

fn axes(dataset: &Dataset) -> Result<Vec<(String, Column)>> {
    let sources =
        dataset.table().origin.constants.iter().filter(|_| dataset.table().derived.is_none());
    Ok(sources.map(|source| source.axes()).collect::<Result<Vec<_>>>()?.concat())
}

/// Refuses datasets that go end to end, and that have the same values along an axis in other orders.
pub(super) fn check_axis_orders(datasets: &[(String, &Dataset)]) -> Result<()> {
    let sorted = |column: &Column| {
        let mut values = column.dense().ok()?.to_vec::<f64>().ok()?;
        values.sort_by(f64::total_cmp);
        Some(values)
    };
    let first = axes(datasets[0].1)?;
    for (source, dataset) in datasets.iter().skip(1).filter(|_| !first.is_empty()) {
        for (name, own) in axes(dataset)? {
            let is_reordered = |(known, theirs): &(String, Column)| {
                *known == name
                    && !is_near(&own, theirs)
                    && sorted(&own).is_some_and(|own| Some(own) == sorted(theirs))
            };
            if first.iter().any(is_reordered) {
                return Err(error!(
                    Value,
                    suggest = ["coords"],
                    "{source} has the values of {name:?} in another order than {}; give both the same list in coords=",
                    datasets[0].0
                ));
            }
        }
    }
    Ok(())
}

/// A warning for scans side by side whose numbers match in some rows and not in others.
fn mispaired(own: &Dataset, other: &Dataset) -> Option<String> {
    let number = |file: &str| {
        let mut runs = file.rsplit('/').next()?.split(|sign: char| !sign.is_ascii_digit());
        runs.find_map(|run| run.parse::<u64>().ok())
    };
    let is_plain = |of: &Dataset| {
        of.selection().is_none()
            && of.files().len() as u64 == of.len()
            && of.paths().all(batchwell_formats::is_named_as_scan)
    };
    let pairs = || own.files().zip(other.files());
    let has_match = is_plain(own)
        && is_plain(other)
        && pairs().any(|(a, b)| number(a).is_some() && number(a) == number(b));
    let (a, b) = pairs().find(|(a, b)| has_match && number(a) != number(b))?;
    Some(format!(
        "{a} is paired with {b}, since files side by side are paired by position; is a file missing? check_coordinates=False silences this"
    ))
}

/// The name of the labels, and the first row at which they differ.
fn first_difference(own: &RowLabels, other: &RowLabels) -> Result<Option<(String, u64)>> {
    let Some((own, other)) = own.reader()?.zip(other.reader()?) else { return Ok(None) };
    let (field, theirs) = (&own.fields()[0], &other.fields()[0]);
    if field.kind != theirs.kind || field.units != theirs.units || own.rows() != other.rows() {
        return Ok(None);
    }
    let slack = if field.units.as_deref() == Some(RowLabels::SECONDS) { 1e-3 } else { 1e-6 };
    let scanner = Scanner::default();
    for rows in Scanner::row_ranges(&own) {
        let (a, b) = (scanner.read(&own, rows.clone())?, scanner.read(&other, rows.clone())?);
        let differs = |&row: &usize| match (Value::at(&a, row), Value::at(&b, row)) {
            (Some(Value::Float(a)), Some(Value::Float(b))) => (a - b).abs() > slack,
            (Some(Value::Text(a)), Some(Value::Text(b))) => a != b,
            _ => false,
        };
        if let Some(row) = (0..a.rows()).find(differs) {
            return Ok(Some((field.name.clone(), rows.start + row as u64)));
        }
    }
    Ok(None)
}

/// Refuses sources whose coordinates differ, and returns warnings where the difference may be meant.
///
/// `may_differ` marks the sources that may be a crop or a coarser grid on purpose.
pub(super) fn check(sources: &[(Dataset, String)], may_differ: &[bool]) -> Result<Vec<String>> {
    let grids: Vec<_> = sources.iter().map(|(dataset, _)| axes(dataset)).collect::<Result<_>>()?;
    let mut warnings = Vec::new();
    for (later, earlier) in
        (0..sources.len()).flat_map(|later| (0..later).map(move |earlier| (later, earlier)))
    {
        let names = [&*sources[earlier].1, &*sources[later].1];
        warnings.extend(mispaired(&sources[earlier].0, &sources[later].0));
        for (name, own) in &grids[later] {
            let mut theirs = grids[earlier].iter().filter(|(known, _)| known == name).peekable();
            if theirs.peek().is_some() && !theirs.any(|(_, theirs)| is_near(own, theirs)) {
                if !(may_differ[earlier] || may_differ[later]) {
                    return Err(differs(name, names));
                }
                let [first, second] = names;
                warnings.push(format!(
                    "{name:?} differs between the sources {first:?} and {second:?}, so they are on different grids; check_coordinates=False silences this"
                ));
            }
        }
        let Some((own, other)) = sources[later].0.row_labels().zip(sources[earlier].0.row_labels())
        else {
            continue;
        };
        let Some((name, row)) = first_difference(&own, &other)? else { continue };
        // A view may be shifted on purpose, and two assays may name one cell differently.
        if !(own.are_names() || own.are_selected() || other.are_selected()) {
            return Err(differs(&name, names));
        }
        let [first, second] = names;
        warnings.push(format!(
            "{name:?} differs between the sources {first:?} and {second:?}, first in row {row}, and they are paired by position; \
             join() pairs rows by a key, and check_coordinates=False silences this"
        ));
    }
    Ok(warnings)
}
