//! What the folder `meta` of a LeRobot dataset says: its features, episodes, files and tasks.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Column, Context, Result, bail, ensure, error};
use batchwell_engine::Scanner;
use batchwell_store::{Io, Store};
use serde::Deserialize;

use crate::{Dataset, Open};

pub(super) const INFO: &str = "meta/info.json";
const MOST_INFO_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
pub(super) struct Feature {
    pub(super) dtype: String,
    #[serde(default)]
    pub(super) shape: Vec<usize>,
}

#[derive(Deserialize)]
struct Info {
    codebase_version: String,
    chunks_size: u64,
    data_path: String,
    video_path: Option<String>,
    features: serde_json::Map<String, serde_json::Value>,
}

pub(super) struct Metadata {
    pub(super) root: PathBuf,
    info: Info,
    /// Reads the tables in `meta`.
    open: Open,
    pub(super) store: Arc<dyn Store>,
    pub(super) features: Vec<(String, Feature)>,
}

pub(super) fn values(table: &Dataset, name: &str) -> Result<Column> {
    Scanner::all(&table.column_reader(name)?)
}

pub(super) fn numbers(table: &Dataset, name: &str) -> Result<Vec<f64>> {
    values(table, name)?.dense().and_then(|own| own.to_vec()).at(|| format!("{name:?}"))
}

/// Fills in a template of Python's, such as `chunk-{chunk_index:03d}`.
fn filled(template: &str, key: &str, numbers: &[(&str, u64)]) -> Option<String> {
    let mut parts = template.split('{');
    let mut path = parts.next()?.to_owned();
    for (field, rest) in parts.map(|part| part.split_once('}')).collect::<Option<Vec<_>>>()? {
        let (name, form) = field.split_once(':').unwrap_or((field, "0"));
        let width = usize::from(form.trim_end_matches('d').parse::<u8>().ok()?);
        let number =
            || Some(format!("{:0width$}", numbers.iter().find(|(own, _)| *own == name)?.1));
        path = path + &if name == "video_key" { key.into() } else { number()? } + rest;
    }
    Some(path)
}

impl Metadata {
    pub(super) fn read(root: &Path, open: Open) -> Result<Self> {
        let store = open.opener()?.store(&root.join(INFO))?;
        let parse = || {
            ensure!(store.size() <= MOST_INFO_BYTES, Format, "it is over the limit of 64 MiB");
            let unfit = |cause| error!(Format, "it does not describe a LeRobot dataset: {cause}");
            let info: Info =
                serde_json::from_slice(&store.open(&Io::new())?.read(0..store.size())?)
                    .map_err(unfit)?;
            let version = &info.codebase_version;
            ensure!(
                ["v2.0", "v2.1", "v3.0"].contains(&&**version),
                Format,
                reason = Unsupported,
                "LeRobot {version} is not read; versions 2.0, 2.1 and 3.0 are"
            );
            let feature = |(name, own): (&String, _)| {
                Ok((name.clone(), Feature::deserialize(own).map_err(unfit)?))
            };
            Ok((info.features.iter().map(feature).collect::<Result<_>>()?, info))
        };
        let (features, info) = parse().in_file(|| store.name())?;
        Ok(Self { root: root.into(), info, open, store, features })
    }

    fn shares_files(&self) -> bool {
        self.info.codebase_version == "v3.0"
    }

    /// These columns of the list of episodes.
    fn episodes(&self, columns: &[String]) -> Result<Dataset> {
        let path =
            if self.shares_files() { "meta/episodes/*/*.parquet" } else { "meta/episodes.jsonl" };
        self.open.clone().columns(columns).dataset(self.root.join(path))
    }

    /// Refuses tables that do not have the listed rows of each episode. `of_rows` is each row's episode.
    pub(super) fn check_lengths(&self, of_rows: &[f64]) -> Result<()> {
        let (names, mut found) = (["episode_index", "length"], BTreeMap::new());
        of_rows.iter().for_each(|&episode| *found.entry(episode as u64).or_insert(0.0) += 1.0);
        let listed = self.episodes(&names.map(String::from))?;
        for (episode, length) in
            numbers(&listed, names[0])?.into_iter().zip(numbers(&listed, names[1])?)
        {
            let rows = found.get(&(episode as u64)).copied().unwrap_or(0.0);
            ensure!(
                rows == length,
                Format,
                file = self.store.name(),
                "episode {episode} is listed with {length} rows, but its table has {rows}; fetch or write the dataset again"
            );
        }
        Ok(())
    }

    fn path(&self, template: &str, key: &str, numbers: &[(&str, u64)]) -> Result<PathBuf> {
        let is_inside = |path: &String| {
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        match filled(template, key, numbers).filter(is_inside) {
            Some(path) => Ok(self.root.join(path)),
            None => bail!(
                Format,
                file = self.store.name(),
                "{template:?} does not give a path inside the dataset's folder"
            ),
        }
    }

    /// For each episode by its index, its table or the video of `camera`, and the second of that
    /// video at which it starts.
    pub(super) fn files(&self, camera: Option<&str>) -> Result<BTreeMap<u64, (PathBuf, f64)>> {
        let (template, key) = match camera {
            Some(key) => (self.info.video_path.as_deref().unwrap_or_default(), key),
            None => (&*self.info.data_path, ""),
        };
        let mut names = vec!["episode_index".to_owned()];
        if self.shares_files() {
            let start = camera.map_or("data".into(), |key| format!("videos/{key}"));
            let fields =
                ["chunk_index", "file_index"].into_iter().chain(camera.map(|_| "from_timestamp"));
            names.extend(fields.map(|field| format!("{start}/{field}")));
        }
        let table = self.episodes(&names)?;
        let columns = names.iter().map(|name| numbers(&table, name)).collect::<Result<Vec<_>>>()?;
        let episode = |row: usize| {
            let at = |column: usize| columns.get(column).map_or(0.0, |own| own[row]);
            let index = at(0) as u64;
            let numbers = [
                ("episode_index", index),
                ("episode_chunk", index / self.info.chunks_size.max(1)),
                ("chunk_index", at(1) as u64),
                ("file_index", at(2) as u64),
            ];
            Ok((index, (self.path(template, key, &numbers)?, at(3))))
        };
        (0..table.len() as usize).map(episode).collect()
    }

    /// The text of each task, by its index.
    pub(super) fn tasks(&self) -> Result<Column> {
        let path = self.root.join(if self.shares_files() {
            "meta/tasks.parquet"
        } else {
            "meta/tasks.jsonl"
        });
        let table = self.open.dataset(path.clone())?;
        // Version 3 keeps the text as the index of a data frame, whose name varies.
        let text = table.fields().iter().find(|field| field.kind == crate::Kind::Text);
        let text =
            text.ok_or_else(|| error!(Format, file = path.display(), "it has no column of text"))?;
        let indices = numbers(&table, "task_index")?;
        let mut order: Vec<u64> = (0..table.len()).collect();
        order.sort_by(|&a, &b| indices[a as usize].total_cmp(&indices[b as usize]));
        let is_whole =
            order.iter().zip(0..).all(|(&row, nth)| indices[row as usize] == f64::from(nth));
        ensure!(
            is_whole,
            Format,
            file = path.display(),
            "its tasks are not numbered from 0 without gaps"
        );
        values(&table.subset(&order)?, &text.name)
    }
}
