//! The files that Spark, Hadoop, Hugging Face and others leave beside their data.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use batchwell_column::{Context, Result, ensure, error, text};
use serde_json::Value;

use super::{Found, name_of};

const MARKERS: &[&str] = &[
    "_SUCCESS",
    "_change_data",
    "_delta_log",
    "_impala_insert_staging",
    "_spark_metadata",
    "_symlink_format_manifest",
    "_temporary",
    "__MACOSX",
    "__pycache__",
];
const MARKER_STARTS: &[&str] = &["_tmp.", "_task_tmp."];
const MARKER_ENDS: &[&str] = &["_$folder$", "._COPYING_", ".crc", ".incomplete"];

/// Not every name with an underscore in front is a marker, since ids may start with one.
pub(super) fn is_marker(name: &str) -> bool {
    MARKERS.contains(&name)
        || MARKER_STARTS.iter().any(|start| name.starts_with(start))
        || MARKER_ENDS.iter().any(|end| name.ends_with(end))
}

/// These mark something only as the names of files.
fn is_marker_file(name: &str) -> bool {
    ["_metadata", "_common_metadata"].contains(&name)
        || !name.contains('.')
            && ["_committed_", "_started_"].iter().any(|start| name.starts_with(start))
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|own| own == extension)
}

/// Drops markers and unfinished work, unless the source names their folder.
pub(super) fn drop_markers(found: &mut Found<'_>) {
    let asked: HashSet<_> = found.source.iter().collect();
    let unasked = |file: &Path, is_so: fn(&str) -> bool| {
        file.iter().any(|name| is_so(&name.to_string_lossy()) && !asked.contains(name))
    };
    found.files.retain(|file| !unasked(file, is_marker) && !is_marker_file(&name_of(file)));
    let is_private = |name: &str| name.starts_with('_') && !name.contains('=');
    let tables = || found.files.iter().filter(|file| has_extension(file, "parquet"));
    let private: Vec<_> = tables().filter(|file| unasked(file, is_private)).collect();
    if !private.is_empty() && private.len() < tables().count() {
        let names =
            text::names(private.iter().map(|file| found.below_root(file).to_string_lossy()));
        found.warn(format_args!(
            "these files are served, though Spark and pyarrow pass over names that start with _: {names}; the pattern [!_]* leaves such names out"
        ));
    }
}

/// Iceberg and Hudi list their live files in metadata that is not read.
pub(super) fn warn_of_table_formats(found: &mut Found<'_>) -> Result<()> {
    for folder in found.folders(&found.root, |file| has_extension(file, "parquet")) {
        let (storage, metadata) = (&found.opener.storage, folder.join("metadata"));
        let format = if storage.is_listed(&folder.join(".hoodie/hoodie.properties")) {
            "Hudi"
        } else if storage
            .files_in(&metadata)?
            .iter()
            .any(|file| name_of(file).ends_with(".metadata.json"))
        {
            found.files.retain(|file| !file.starts_with(&metadata));
            "Iceberg"
        } else {
            continue;
        };
        found.warn(format_args!(
            "{} is an {format} table, whose metadata is not read, so rows that it has deleted or replaced are served too; \
             pass a list of its live files to avoid that",
            folder.display()
        ));
    }
    Ok(())
}

fn json_in(found: &Found<'_>, file: &Path) -> Result<Value> {
    const MOST_BYTES: u64 = 64 << 20;
    if !found.opener.storage.is_listed(file) {
        return Ok(Value::Null);
    }
    let parsed = serde_json::from_slice(&found.read(file, MOST_BYTES)?);
    parsed
        .map_err(|cause| error!(Format, "it is not valid JSON ({cause})"))
        .in_file(|| file.display())
}

/// Keeps of each folder from `save_to_disk` only the shards that its `state.json` lists. Returns the
/// folders of the splits that a `dataset_dict.json` lists.
pub(super) fn drop_hugging_face(found: &mut Found<'_>) -> Result<BTreeSet<PathBuf>> {
    const METADATA: [&str; 3] = ["state.json", "dataset_info.json", "dataset_dict.json"];
    let (mut live, mut described, mut dictionaries) =
        (HashMap::new(), HashSet::new(), HashSet::new());
    let mut splits = BTreeSet::new();
    for folder in found.folders(&found.root, |file| has_extension(file, "arrow")) {
        if let Some(names) = json_in(found, &folder.join("dataset_dict.json"))?["splits"].as_array()
        {
            splits.extend(names.iter().filter_map(Value::as_str).map(|name| folder.join(name)));
            dictionaries.insert(folder.clone());
        }
        if found.opener.storage.is_listed(&folder.join("dataset_info.json")) {
            described.insert(folder.clone());
        }
        if let Some(shards) = json_in(found, &folder.join("state.json"))?["_data_files"].as_array()
        {
            let names = shards.iter().filter_map(|shard| shard["filename"].as_str());
            let shards: HashSet<PathBuf> = names.map(|name| folder.join(name)).collect();
            for shard in &shards {
                ensure!(
                    !found.is_folder || found.opener.storage.is_listed(shard),
                    NotFound,
                    file = shard.display(),
                    "state.json lists this shard, and it is not there; copy or save the dataset again"
                );
            }
            live.insert(folder, shards);
        }
    }
    let is_dead = |file: &PathBuf| {
        let folder = file.parent().unwrap_or(file);
        let is_old_split = folder.parent().is_some_and(|above| dictionaries.contains(above))
            && live.contains_key(folder)
            && !splits.contains(folder);
        let is_saved = live.contains_key(folder)
            || described.contains(folder)
            || dictionaries.contains(folder);
        is_old_split
            || is_saved && METADATA.contains(&&*name_of(file))
            || has_extension(file, "arrow")
                && match live.get(folder) {
                    Some(shards) => !shards.contains(file),
                    // `map` and `filter` leave their results beside the data.
                    None => is_saved && name_of(file).starts_with("cache-"),
                }
    };
    // A pattern that matches nothing else asks for these very files.
    if !found.files.iter().all(is_dead) {
        found.files.retain(|file| !is_dead(file));
    }
    Ok(splits)
}
