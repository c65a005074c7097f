//! Delta Lake tables. Their log says which Parquet files are live.
//!
//! The layout is that of the Delta transaction log protocol, at https://github.com/delta-io/delta.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Context, ErrorKind, Result, ensure, error};
use batchwell_engine::Scanner;
use batchwell_formats::{FormatOptions, OpenedFile, Opener};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{Found, name_of};
use crate::dataset::labels;

/// The state of a table after some of its commits.
#[derive(Default)]
struct Snapshot {
    /// The path of each live file as the log spells it, and whether it has a deletion vector.
    live: HashMap<String, bool>,
    maps_columns: bool,
    text_columns: Vec<String>,
}

/// The fields of a commit's line that matter here. The rest, such as statistics, is never held.
#[derive(Deserialize)]
struct Action {
    add: Option<DataFile>,
    remove: Option<DataFile>,
    #[serde(rename = "metaData")]
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataFile {
    path: String,
    deletion_vector: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    schema_string: Option<String>,
    configuration: Option<Configuration>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(rename = "delta.columnMapping.mode")]
    column_mapping: Option<String>,
}

const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
const MOST_COMMIT_BYTES: u64 = 1 << 30;
const MOST_CHECKPOINT_ROWS: u64 = 1 << 24;
const MOST_SCHEMA_BYTES: usize = 16 << 20;

impl Snapshot {
    fn set_schema(&mut self, text: &str) -> Result<()> {
        ensure!(
            text.len() <= MOST_SCHEMA_BYTES,
            Format,
            reason = Unsupported,
            "the table's schema is over the limit of 16 MiB; pass a list of the table's live files"
        );
        let schema: Value = serde_json::from_str(text).unwrap_or_default();
        let fields = schema["fields"].as_array().into_iter().flatten();
        let texts = fields.filter(|field| field["type"] == "string");
        self.text_columns =
            texts.filter_map(|field| field["name"].as_str().map(String::from)).collect();
        Ok(())
    }

    fn apply_commit(&mut self, text: &[u8]) -> Result<()> {
        // One commit may remove a file and add it again with another deletion vector, in any order.
        let mut added = HashMap::new();
        for action in serde_json::Deserializer::from_slice(text).into_iter() {
            let Action { add, remove, metadata } = action.map_err(|cause| {
                error!(Format, "it is not valid JSON for a Delta commit ({cause})")
            })?;
            added.extend(add.map(|file| (file.path, file.deletion_vector.is_some())));
            if let Some(file) = remove {
                self.live.remove(&file.path);
            }
            if let Some(Metadata { schema_string, configuration }) = metadata {
                let mode = configuration.and_then(|settings| settings.column_mapping);
                self.maps_columns = mode.is_some_and(|mode| mode != "none");
                self.set_schema(&schema_string.unwrap_or_default())?;
            }
        }
        self.live.extend(added);
        Ok(())
    }

    fn apply_checkpoint(&mut self, file: &Path, opener: &Arc<Opener>) -> Result<()> {
        let contents = OpenedFile::new(opener.store(file)?, opener)?.contents;
        let texts = |name: &str| match contents.columns(&[name.into()]) {
            Err(failure) if failure.kind() == ErrorKind::Key => Ok(Vec::new()),
            columns => {
                let stored = columns?.remove(0);
                ensure!(
                    stored.rows() <= MOST_CHECKPOINT_ROWS,
                    Format,
                    reason = Unsupported,
                    "this Delta checkpoint has over {MOST_CHECKPOINT_ROWS} rows, which is the limit; write it in several parts"
                );
                let column = Scanner::all(&stored.alone()?)?;
                let text = |row| {
                    Ok(labels::key(&column, row)?
                        .map(|text| String::from_utf8_lossy(text).into_owned()))
                };
                (0..column.rows()).map(text).collect::<Result<Vec<_>>>()
            }
        };
        ensure!(
            texts("sidecar/path")?.iter().all(Option::is_none),
            Format,
            reason = Unsupported,
            "this Delta checkpoint has sidecar files, which are not supported; pass a list of the table's live files"
        );
        let vectors = texts("add/deletionVector/storageType")?;
        for (row, path) in texts("add/path")?.into_iter().enumerate() {
            let has_vector = vectors
                .get(row)
                .is_some_and(|kind| kind.as_ref().is_some_and(|kind| !kind.is_empty()));
            self.live.extend(path.map(|path| (path, has_vector)));
        }
        for schema in texts("metaData/schemaString")?.into_iter().flatten() {
            self.set_schema(&schema)?;
        }
        for pairs in texts("metaData/configuration")?.into_iter().flatten() {
            let pairs: Vec<(String, Option<String>)> =
                serde_json::from_str(&pairs).unwrap_or_default();
            self.maps_columns = pairs
                .iter()
                .any(|(key, mode)| key == COLUMN_MAPPING && mode.as_deref() != Some("none"));
        }
        Ok(())
    }

    /// The latest state, or `None` if `log` has no commits.
    fn read(log: &[PathBuf], found: &Found<'_>) -> Result<Option<Self>> {
        let (mut commits, mut checkpoints) =
            (BTreeMap::new(), BTreeMap::<(u64, u64), Vec<&PathBuf>>::new());
        for file in log {
            let name = name_of(file);
            let parts: Vec<&str> = name.split('.').collect();
            // Versions are signed 64-bit numbers.
            let Ok(Ok(version)) = parts[0].parse::<i64>().map(u64::try_from) else { continue };
            match parts[1..] {
                ["json"] => drop(commits.insert(version, file)),
                ["checkpoint", "parquet"] | ["checkpoint", _, "parquet"] => {
                    checkpoints.entry((version, 1)).or_default().push(file)
                }
                ["checkpoint", _, count, "parquet"] => {
                    checkpoints
                        .entry((version, count.parse().unwrap_or(0)))
                        .or_default()
                        .push(file);
                }
                _ => {}
            }
        }
        let whole =
            checkpoints.into_iter().rfind(|((_, count), parts)| parts.len() as u64 == *count);
        let (mut snapshot, mut next) = (Self::default(), 0);
        if let Some(((version, _), parts)) = &whole {
            let opener = found.opener.with_options(FormatOptions::default());
            for part in parts {
                snapshot.apply_checkpoint(part, &opener).in_file(|| part.display())?;
            }
            next = version + 1;
        }
        for (&version, file) in commits.range(next..) {
            ensure!(
                version == next,
                Format,
                file = file.display(),
                "the Delta log lacks version {next}, and has no checkpoint in Parquet after it; pass a list of the table's live files"
            );
            let commit = found.read(file, MOST_COMMIT_BYTES)?;
            snapshot.apply_commit(&commit).in_file(|| file.display())?;
            next += 1;
        }
        Ok((next > 0).then_some(snapshot))
    }
}

/// Drops the files that the log of their table does not hold to be live.
pub(super) fn keep_live(found: &mut Found<'_>) -> Result<()> {
    // The source may be one partition of a table.
    let top = found
        .root
        .ancestors()
        .find(|folder| !name_of(folder).contains('='))
        .unwrap_or(&found.root)
        .to_owned();
    let is_parquet = |file: &Path| file.extension().is_some_and(|own| own == "parquet");
    for table in &found.folders(&top, is_parquet) {
        let log = match found.opener.storage.files_in(&table.join("_delta_log")) {
            Err(failure)
                if failure.kind() == ErrorKind::Permission && !table.starts_with(&found.root) =>
            {
                continue;
            }
            log => log?,
        };
        let Some(snapshot) = Snapshot::read(&log, found)? else { continue };
        keep_in_table(found, table, snapshot)?;
    }
    Ok(())
}

fn keep_in_table(found: &mut Found<'_>, table: &Path, snapshot: Snapshot) -> Result<()> {
    let decoded = |path: &str| table.join(&*percent_decode_str(path).decode_utf8_lossy());
    let live: HashMap<PathBuf, bool> =
        snapshot.live.iter().map(|(path, has_vector)| (decoded(path), *has_vector)).collect();
    found.files.retain(|file| !file.starts_with(table) || live.contains_key(file));
    ensure!(
        !(live.is_empty() && found.files.is_empty()),
        NotFound,
        file = table.display(),
        "this Delta table has no rows at its latest version"
    );
    found.text_partitions.extend(snapshot.text_columns);
    let listed: HashSet<&PathBuf> = found.files.iter().collect();
    for (file, has_vector) in &live {
        ensure!(
            listed.contains(file) || !(found.is_folder && file.starts_with(&found.root)),
            NotFound,
            file = file.display(),
            "the Delta log holds this file to be live, and it is not there; copy the whole table again"
        );
        ensure!(
            !(*has_vector && listed.contains(file)),
            Format,
            reason = Unsupported,
            file = file.display(),
            "the Delta log deletes some of its rows through a deletion vector, which is not supported; \
             rewrite the table with REORG TABLE ... APPLY (PURGE)"
        );
    }
    if snapshot.maps_columns {
        found.warn(format_args!(
            "this Delta table uses column mapping, so its columns have the names in its files, and dropped ones are served too"
        ));
    }
    Ok(())
}
