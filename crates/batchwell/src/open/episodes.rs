//! Column names with `*`. In a plain container the matches are episodes, which are joined end to
//! end. In other formats they are separate columns.

use std::collections::{BTreeMap, HashMap};

use batchwell_column::{Result, bail, ensure, error, text};
use batchwell_formats::{Contents, Opener, captures};
use batchwell_store::natural_order;

use super::columns::Names;

/// The columns that each of `names` matches. It is `None` for a name that has no `*`, or that the
/// file has literally.
pub(super) fn matches(names: &Names, contents: &dyn Contents) -> Result<Vec<Option<Vec<String>>>> {
    let of = |(_, stored): &(String, String)| {
        if !stored.contains('*') {
            return Ok(None);
        }
        let found = contents.matches(stored.trim_start_matches('/'))?;
        let known = || text::names(contents.entries().iter().map(|entry| &entry.name));
        ensure!(!found.is_empty(), Key, "no column matches {stored:?}; the file has {}", known());
        Ok((!found.contains(stored)).then_some(found))
    };
    names.iter().map(of).collect()
}

/// `names`, with each pattern replaced by the columns that match it.
pub(super) fn expand(names: &Names, matches: Vec<Option<Vec<String>>>) -> Result<Names> {
    let mut expanded = Names::new();
    for ((name, stored), found) in names.iter().zip(matches) {
        ensure!(
            found.is_none() || name == stored,
            Value,
            "{stored:?} stands for several columns, so it cannot be renamed to {name:?}"
        );
        match found {
            Some(found) => expanded.extend(found.into_iter().map(|name| (name.clone(), name))),
            None => expanded.push((name.clone(), stored.clone())),
        }
    }
    Ok(expanded)
}

/// Each episode's path and columns, in natural order.
pub(super) fn find(names: &Names, matches: &[Option<Vec<String>>]) -> Result<Vec<(String, Names)>> {
    let mut found: Vec<HashMap<Vec<&str>, &str>> = Vec::new();
    for ((_, pattern), paths) in names.iter().zip(matches) {
        let Some(paths) = paths else {
            bail!(
                Value,
                "{pattern:?} has no *, but other columns do; open it apart, and put the two datasets side by side"
            );
        };
        found.push(
            paths
                .iter()
                .filter_map(|path| {
                    Some((captures(pattern.trim_start_matches('/'), path)?, &**path))
                })
                .collect(),
        );
    }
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

/// Warns where a last `*` stands for names, such as those of cameras, and not for numbers.
pub(super) fn warn_of_siblings(names: &Names, matches: &[Option<Vec<String>>], opener: &Opener) {
    for ((_, pattern), paths) in names.iter().zip(matches) {
        let is_named = |path: &&String| {
            let last =
                captures(pattern.trim_start_matches('/'), path).and_then(|mut all| all.pop());
            last.is_some_and(|last| !last.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let paths = paths.as_deref().unwrap_or_default();
        if pattern.rsplit('/').next().is_some_and(|last| last.contains('*'))
            && paths.len() > 1
            && paths.iter().any(|path| is_named(&path))
        {
            opener.warn(format!(
                "{pattern:?} joins {} end to end, as the episodes of one column; for a column each, name them in columns=, and naming \"@episode\" there silences this",
                text::names(paths.iter().take(4))
            ));
        }
    }
}

/// Patterns for arrays that lie in numbered groups, such as `data/demo_0/actions`, if these are such.
pub(super) fn likely_patterns(shapes: &[(&str, Vec<u64>)]) -> Option<Vec<String>> {
    let mut rows = BTreeMap::<String, BTreeMap<&str, u64>>::new();
    for (name, shape) in shapes {
        let mut parts: Vec<&str> = name.split('/').collect();
        let is_numbered = |part: &&str| part.ends_with(|last: char| last.is_ascii_digit());
        if let Some(group) = parts[..parts.len() - 1].iter().position(is_numbered) {
            let episode = std::mem::replace(&mut parts[group], "*");
            rows.entry(parts.join("/")).or_default().insert(episode, shape[0]);
        }
    }
    let longest = rows.values().max_by_key(|episodes| {
        episodes.values().fold(0, |all: u64, &rows| all.saturating_add(rows))
    });
    let longest = longest.filter(|episodes| episodes.len() > 1)?;
    Some(
        rows.iter()
            .filter(|(_, episodes)| *episodes == longest)
            .map(|(pattern, _)| pattern.clone())
            .collect(),
    )
}
