//! Column names with `*`, which stands for any part of one name in a path.

use std::collections::HashMap;

use batchwell_column::{Result, bail, ensure, error, text};
use batchwell_formats::Entry;
use batchwell_store::natural_order;

use super::columns::Names;

/// What each `*` of `pattern` stands for in `name`, if it matches.
pub(super) fn captures<'a>(pattern: &str, name: &'a str) -> Option<Vec<&'a str>> {
    let Some((before, after)) = pattern.split_once('*') else {
        return (pattern == name).then(Vec::new);
    };
    let rest = name.strip_prefix(before)?;
    let most = rest.find('/').unwrap_or(rest.len());
    (0..=most).filter(|&end| rest.is_char_boundary(end)).find_map(|end| {
        let mut later = captures(after, &rest[end..])?;
        later.insert(0, &rest[..end]);
        Some(later)
    })
}

/// Whether `stored` is a pattern: it has a `*`, and nothing in the file has just that name.
pub(super) fn is_pattern(stored: &str, entries: &[Entry]) -> bool {
    stored.contains('*') && entries.iter().all(|entry| entry.name != stored)
}

/// The names that match `pattern`, each with what the stars stand for.
fn matches<'a>(pattern: &str, entries: &'a [Entry]) -> Result<Vec<(Vec<&'a str>, &'a str)>> {
    let found = |entry: &'a Entry| {
        Some((captures(pattern.trim_start_matches('/'), &entry.name)?, &*entry.name))
    };
    let found: Vec<_> = entries.iter().filter_map(found).collect();
    ensure!(
        !found.is_empty(),
        Key,
        "no column matches {pattern:?}; the file has {}",
        text::names(entries.iter().map(|entry| &entry.name))
    );
    Ok(found)
}

/// `names`, with each pattern replaced by the columns that match it.
pub(super) fn expand(names: &Names, entries: &[Entry]) -> Result<Names> {
    let mut expanded = Names::new();
    for (name, stored) in names {
        if !is_pattern(stored, entries) {
            expanded.push((name.clone(), stored.clone()));
            continue;
        }
        ensure!(
            name == stored,
            Value,
            "{stored:?} stands for several columns, so it cannot be renamed to {name:?}"
        );
        expanded.extend(
            matches(stored, entries)?.into_iter().map(|(_, found)| (found.into(), found.into())),
        );
    }
    Ok(expanded)
}

/// Each episode's path and columns, in natural order. Every name is a pattern.
pub(super) fn find(names: &Names, entries: &[Entry]) -> Result<Vec<(String, Names)>> {
    if let Some((_, stored)) = names.iter().find(|(_, stored)| !is_pattern(stored, entries)) {
        bail!(
            Value,
            "{stored:?} has no *, but other columns do; open it apart, and put the two datasets side by side"
        );
    }
    let found: Vec<HashMap<_, _>> = names
        .iter()
        .map(|(_, pattern)| Ok(matches(pattern, entries)?.into_iter().collect()))
        .collect::<Result<_>>()?;
    let mut keys: Vec<&Vec<&str>> = found.iter().flat_map(HashMap::keys).collect();
    keys.sort_by(|a, b| {
        a.iter()
            .zip(*b)
            .map(|(a, b)| natural_order(a, b))
            .find(|order| order.is_ne())
            .unwrap_or(a.len().cmp(&b.len()))
    });
    keys.dedup();
    let depth = names[0]
        .1
        .trim_start_matches('/')
        .rsplit_once('*')
        .map_or(0, |(before, _)| before.matches('/').count())
        + 1;
    let episode = |key: &Vec<&str>| {
        let column = |((name, pattern), found): (&(String, String), &HashMap<Vec<&str>, &str>)| {
            match found.get(key) {
                Some(stored) => Ok((name.clone(), stored.to_string())),
                None => Err(error!(
                    Key,
                    "the episode {:?} has nothing that matches {pattern:?}; each needs every column",
                    key.join("/")
                )),
            }
        };
        let columns: Names = names.iter().zip(&found).map(column).collect::<Result<_>>()?;
        Ok((columns[0].1.split('/').take(depth).collect::<Vec<_>>().join("/"), columns))
    };
    keys.into_iter().map(episode).collect()
}
