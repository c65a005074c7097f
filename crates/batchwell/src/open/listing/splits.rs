//! The splits of a dataset, which Hugging Face marks in the names of files and folders.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use batchwell_column::{Result, ensure, text};

use super::{Found, name_of};

/// The usual splits, each with the words that stand for it.
const USUAL: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("validation", &["validation", "valid", "val", "dev"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

/// The usual split that `word` stands for.
pub(super) fn exactly(word: &str) -> Option<&'static str> {
    USUAL.iter().find(|(_, known)| known.contains(&word)).map(|found| found.0)
}

/// The usual split that a word in `name` stands for. Of several, as in `eval_train`, the earliest split wins.
fn usual(name: &str) -> Option<&'static str> {
    let words = || name.split(|sign: char| "-._ ".contains(sign) || sign.is_ascii_digit());
    USUAL.iter().find(|(_, known)| words().any(|word| known.contains(&word))).map(|found| found.0)
}

/// The split that the name of a file or a folder shows by itself.
fn shown_by(name: &str) -> Option<&str> {
    let name = name.strip_prefix("split=").unwrap_or(name);
    before_shard_number(name).or(usual(name).filter(|_| !name.contains('=')))
}

/// The split in a name such as `train_sft-00000-of-00003.parquet`.
fn before_shard_number(name: &str) -> Option<&str> {
    let (split, number) = name.split_once("-of-")?.0.rsplit_once('-')?;
    (number.len() == 5 && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(split)
}

/// Whether `wanted` names the split `label`.
fn is_called(label: &str, wanted: &str) -> bool {
    label == wanted
        || USUAL.iter().any(|(_, words)| words.contains(&label) && words.contains(&wanted))
}

pub(super) fn is_folder_of(folder: &Path, split: &str) -> bool {
    let name = name_of(folder);
    name == split || shown_by(&name).is_some_and(|label| is_called(label, split))
}

/// Refuses a file that was named by itself, unless its name or else its folder's shows `split`.
pub(super) fn check_named(file: &Path, split: &str) -> Result<()> {
    let is_shown = match shown_by(&name_of(file)) {
        Some(label) if is_called(label, split) => true,
        Some(label) if usual(label).is_some() => false,
        _ => file.parent().is_some_and(|folder| is_folder_of(folder, split)),
    };
    ensure!(
        is_shown,
        Value,
        file = file.display(),
        suggest = ["split"],
        "its path does not show the split {split:?}; leave split= out, or name a folder that has splits"
    );
    Ok(())
}

/// The split of each file. A whole name says more than a word in one, and a folder more than a file.
fn labels(found: &Found<'_>, listed: &BTreeSet<PathBuf>, is_asked: bool) -> Vec<Option<String>> {
    let in_folders = |file: &Path, find: fn(&str) -> Option<&'static str>| {
        let mut folders = found.below_root(file).parent()?.iter().filter_map(|name| name.to_str());
        folders.find_map(|name| match name.split_once('=') {
            // A partition is a column, which has a warning of its own.
            Some((key, value)) => find(value).filter(|_| is_asked && key == "split"),
            None => find(name),
        })
    };
    // A word in a folder says nothing if every file has it and their names tell them apart.
    let differ = |label: &dyn Fn(&PathBuf) -> Option<&'static str>| {
        let mut labels = found.files.iter().filter_map(label);
        labels.next().is_some_and(|first| labels.any(|other| other != first))
    };
    let names_decide = !differ(&|file| in_folders(file, usual))
        && differ(&|file| in_folders(file, usual).and(usual(&name_of(file))));
    let label = |file: &PathBuf| {
        if let Some(folder) = file.parent().filter(|folder| listed.contains(*folder)) {
            return Some(name_of(folder).into_owned());
        }
        let name = name_of(file);
        let numbered = before_shard_number(&name);
        numbered
            .filter(|split| usual(split).is_some())
            .or_else(|| in_folders(file, exactly))
            .or_else(|| exactly(name.split('.').next()?))
            .or_else(|| in_folders(file, usual).filter(|_| !names_decide))
            .or_else(|| usual(&name))
            .or(numbered)
            .map(String::from)
    };
    found.files.iter().map(label).collect()
}

/// Keeps the files of the split `wanted`. Without one, it warns if several splits are joined.
///
/// `listed` has the folders that a `dataset_dict.json` calls splits.
pub(super) fn choose(
    found: &mut Found<'_>,
    listed: &BTreeSet<PathBuf>,
    wanted: Option<&str>,
) -> Result<()> {
    let labels = labels(found, listed, wanted.is_some());
    let all: BTreeSet<&String> = labels.iter().flatten().collect();
    let Some(wanted) = wanted else {
        if all.len() > 1 && (!listed.is_empty() || all.iter().any(|split| usual(split).is_some())) {
            let example = all.iter().find(|split| **split == "train").or(all.first());
            found.warn(format_args!(
                "it has the splits {}, and they are joined; split={:?} takes one, and a list with a pattern for each silences this",
                text::names(&all),
                example.map_or("", |split| split.as_str())
            ));
        }
        return Ok(());
    };
    let is_wanted = |label: &str| {
        if all.iter().any(|known| *known == wanted) {
            label == wanted
        } else {
            is_called(label, wanted)
        }
    };
    if !all.iter().any(|label| is_wanted(label)) {
        // The source itself may be the folder of that split.
        if all.iter().all(|label| usual(label).is_none()) && is_folder_of(&found.root, wanted) {
            return Ok(());
        }
        let has = if all.is_empty() {
            "no name in it shows one, so leave split= out".into()
        } else {
            format!("it has {}", text::names(&all))
        };
        return Err(batchwell_column::error!(
            Key,
            file = found.source.display(),
            suggest = ["split"],
            "there is no split {wanted:?}; {has}"
        ));
    }
    let mut keeps = labels.iter().map(|label| label.as_deref().is_some_and(is_wanted));
    found.files.retain(|_| keeps.next() == Some(true));
    Ok(())
}
