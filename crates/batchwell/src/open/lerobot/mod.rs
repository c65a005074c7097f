//! LeRobot's datasets: tables of states and actions, beside a video for each camera.

mod cameras;
mod metadata;

use std::path::PathBuf;

use batchwell_column::{Field, Kind, Result, bail, ensure, media::Image, text};
use batchwell_engine::ColumnOf;
use metadata::{INFO, Metadata, numbers};

use super::{columns::Names, join::is_virtual, types};
use crate::{
    Dataset, Episodes, Open, Type,
    dataset::{Origin, Table, spell_out},
    media::probed,
};

const TASK: &str = "task";
const KEYS: [&str; 3] = ["episode_index", "timestamp", "task_index"];

/// The dataset's folder. A pickle names all of its files instead.
fn root_of(paths: &[PathBuf]) -> Result<&std::path::Path> {
    match (
        paths.iter().find(|path| path.ends_with(INFO)).and_then(|info| info.ancestors().nth(2)),
        paths,
    ) {
        (Some(root), _) => Ok(root),
        (None, [root]) => Ok(root),
        _ => bail!(
            Value,
            suggest = ["format"],
            "format=\"lerobot\" takes one folder; join several with bw.concat"
        ),
    }
}

/// The text of each row's task.
fn tasks(keys: &Dataset, metadata: &Metadata) -> Result<ColumnOf> {
    let (texts, indices) = (metadata.tasks()?, numbers(keys, KEYS[2])?);
    let unknown = indices.iter().position(|index| !(0.0..texts.rows() as f64).contains(index));
    if let Some(row) = unknown {
        bail!(
            Format,
            file = metadata.store.name(),
            "row {row} has the task {}, but the dataset lists {} tasks",
            indices[row],
            texts.rows()
        );
    }
    let mut codes = keys.column(KEYS[2])?.clone();
    codes.field = Field::category(TASK, texts.into());
    spell_out(codes)
}

impl Open {
    /// The options that say where files and indexes are, and no others.
    fn for_inner_files(&self) -> Self {
        let Self { cache_dir, storage, index, recorder, .. } = self.clone();
        let mut plain =
            Self { cache_dir, storage, index, recorder, partitions: Some(false), ..Self::new() };
        plain.format.memory_bytes = self.format.memory_bytes;
        plain
    }

    /// The wanted columns of the tables. Lists become arrays, and pictures get their type.
    fn lerobot_tables(
        &self,
        metadata: &Metadata,
        names: &Names,
        files: &[PathBuf],
    ) -> Result<Dataset> {
        let (mut open, stored) =
            (self.for_inner_files(), self.for_inner_files().dataset(files[0].clone())?);
        for (name, own) in names {
            let feature = metadata
                .features
                .iter()
                .find(|(known, _)| known == own)
                .map(|(_, feature)| feature);
            let is_list =
                stored.column(own).is_ok_and(|column| matches!(column.field.kind, Kind::Ragged(_)));
            open = match (self.media_type(name), feature.map(|own| (&*own.dtype, &own.shape[..]))) {
                (Some(media), _) => open.cast(name, Type::Media(media)),
                (_, Some(("image", &[3, height, width] | &[height, width, 3]))) => {
                    let mut image = Image::default();
                    image.size = Some([height, width]);
                    open.cast(name, image)
                }
                (_, Some(("image", _))) => open.cast(name, Image::default()),
                _ if is_list => open.cast(name, Type::Dense),
                _ => open,
            };
        }
        open.format.text.skips_errors = self.format.text.skips_errors && open.has_media_types();
        Self { columns: Some(names.clone()), ..open }.join(files, None)
    }

    pub(super) fn lerobot(&self, paths: &[PathBuf]) -> Result<Dataset> {
        self.format.check_for(batchwell_formats::LEROBOT)?;
        ensure!(
            self.split.is_none()
                && !self.rows_are_files
                && !self.rows_are_steps
                && self.constants.is_empty(),
            Value,
            suggest = ["split", "rows", "constants"],
            "a LeRobot dataset opens whole, so leave out split=, rows= and constants=; choose episodes with filter() or split()"
        );
        let metadata = Metadata::read(root_of(paths)?, self.for_inner_files())?;
        let known = || metadata.features.iter().map(|(name, _)| name.as_str()).chain([TASK]);
        let wanted = self
            .columns
            .clone()
            .unwrap_or_else(|| known().map(|name| (name.into(), name.into())).collect());
        if let Some((_, name)) =
            wanted.iter().find(|(_, name)| !is_virtual(name) && known().all(|own| own != name))
        {
            bail!(
                Key,
                file = metadata.store.name(),
                "there is no column {name:?}; the dataset has {}",
                text::names(known())
            );
        }
        let is_camera = |name: &String| {
            metadata.features.iter().any(|(own, feature)| own == name && feature.dtype == "video")
        };
        let mut files: Vec<PathBuf> =
            metadata.files(None)?.into_values().map(|(path, _)| path).collect();
        files.dedup();
        ensure!(
            !files.is_empty(),
            Format,
            file = metadata.store.name(),
            "the dataset has no episodes"
        );
        let keys = self
            .for_inner_files()
            .columns(KEYS)
            .cast(KEYS[2], crate::DType::I64)
            .join(&files, None)?;
        let (episodes, timestamps) = (numbers(&keys, KEYS[0])?, numbers(&keys, KEYS[1])?);
        metadata.check_lengths(&episodes)?;

        let (mut columns, mut sources, mut in_tables) =
            (Vec::new(), vec![keys.clone()], Names::new());
        for (name, stored) in wanted.iter().filter(|(_, stored)| !is_virtual(stored)) {
            if is_camera(stored) {
                let mut open = self
                    .for_inner_files()
                    .columns(["frame", "time"])
                    .skip_errors(self.format.text.skips_errors);
                open = self
                    .media_type(name)
                    .into_iter()
                    .fold(open, |open, media| open.cast("frame", Type::Media(media)));
                let rows = episodes.iter().copied().zip(timestamps.iter().copied());
                let (videos, frames) =
                    cameras::column(&open, &metadata.files(Some(stored))?, rows)?;
                columns.push(frames.renamed(name));
                sources.push(videos);
            } else if stored == TASK {
                columns.push(tasks(&keys, &metadata)?.renamed(name));
            } else {
                in_tables.push((name.clone(), stored.clone()));
            }
        }
        if !in_tables.is_empty() {
            columns.extend(ColumnOf::all(
                self.lerobot_tables(&metadata, &in_tables, &files)?.reader(),
            ));
        }
        types::check_names(&self.types, &columns)?;
        let cast = |column| self.cast_whole(column).and_then(probed);
        let mut columns: Vec<ColumnOf> = columns.into_iter().map(cast).collect::<Result<_>>()?;

        let marked = keys.named_episodes(&Episodes::By(KEYS[0].into()), |_, first_row| {
            format!("{}: {}", metadata.root.display(), episodes[first_row as usize])
        })?;
        for (name, stored) in wanted.iter().filter(|(_, stored)| is_virtual(stored)) {
            columns.push(marked.column(stored)?.clone().renamed(name));
        }
        let mut origin = Origin::of_both(&sources);
        origin.stores.insert(0, metadata.store.clone());
        (origin.listings, origin.shared_index) = (vec![origin.stores.len()], None);
        let Table { hidden, cuts, .. } = marked.table().clone();
        Dataset::new(Table { hidden, cuts, ..Table::new(columns, origin) }, None)?
            .select(wanted.iter().map(|(name, _)| name))
    }
}
