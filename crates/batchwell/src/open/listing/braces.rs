//! Braces in a path, as in `shard-{000..099}.tar` and `{train,test}/*.csv`.

use std::path::{Path, PathBuf};

use batchwell_column::{Context, Result, ensure};
use batchwell_store::url_of;

const MOST_PATHS: u64 = 1_000_000;

/// The paths that the braces in `path` stand for, if it has any that expand.
pub(super) fn expand(path: &Path) -> Result<Option<Vec<PathBuf>>> {
    let Some(text) = path.to_str().filter(|text| text.contains('{')) else { return Ok(None) };
    // The name of a folder that exists is never a pattern.
    let folder = path.ancestors().find(|folder| url_of(path).is_none() && folder.is_dir());
    let (start, mut rest) = text.split_at(folder.map_or(0, |folder| folder.as_os_str().len()));
    let (mut paths, mut has_expanded) = (vec![start.to_owned()], false);
    while let Some(close) = rest.find('}') {
        let open = rest[..close].rfind('{');
        let choices = open.map(|open| choices(&rest[open + 1..close], paths.len() as u64));
        let (before, choices) = match open.zip(choices.transpose().in_file(|| text)?.flatten()) {
            Some((open, choices)) => {
                has_expanded = true;
                (&rest[..open], choices)
            }
            None => (&rest[..=close], vec![String::new()]),
        };
        let longer = |path: &String| {
            choices.iter().map(|choice| format!("{path}{before}{choice}")).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(longer).collect();
        rest = &rest[close + 1..];
    }
    Ok(has_expanded.then(|| paths.into_iter().map(|path| (path + rest).into()).collect()))
}

/// What the text between two braces stands for. `paths` counts those of the braces before it.
fn choices(inside: &str, paths: u64) -> Result<Option<Vec<String>>> {
    let check = |count: u64| {
        ensure!(
            count.saturating_mul(paths) <= MOST_PATHS,
            Value,
            "its braces stand for over {MOST_PATHS} paths; use a * or a folder"
        );
        Ok(())
    };
    if inside.contains(',') {
        check(inside.split(',').count() as u64)?;
        return Ok(Some(inside.split(',').map(String::from).collect()));
    }
    let Some((first, last)) = inside.split_once("..") else { return Ok(None) };
    let (Ok(from), Ok(to)) = (first.parse::<u64>(), last.parse::<u64>()) else { return Ok(None) };
    check(from.abs_diff(to).saturating_add(1))?;
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()).min(255) } else { 0 };
    let number = |step| if from <= to { from + step } else { from - step };
    Ok(Some((0..=from.abs_diff(to)).map(|step| format!("{:0width$}", number(step))).collect()))
}
