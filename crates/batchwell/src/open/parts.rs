//! Takes the wanted columns from one file, as one part or as a part for each episode.

use std::{fmt, sync::Arc};

use batchwell_column::{Context, Error, Result, ensure, text};
use batchwell_engine::ColumnOf;
use batchwell_formats::{Contents, CoordinatesAndConstants, OpenedFile, Opener, Skipped};
use batchwell_store::Store;

use super::{
    columns::{self, Names},
    coordinates::Coordinates,
    episodes, types,
};
use crate::Open;

/// One column in every part, each with the name of its part.
pub(super) type Across<'a> = Vec<(&'a PartName, &'a mut ColumnOf)>;

/// How messages name a part: by its file, and by its episode if it is one.
pub(super) struct PartName {
    store: Arc<dyn Store>,
    episode: Option<String>,
}

impl PartName {
    /// Puts this name before the error's message, and records the file.
    pub(super) fn locate(&self, error: Error) -> Error {
        error.at(self).about_file(self.store.name())
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.store.name())?;
        self.episode.iter().try_for_each(|episode| write!(f, " ({episode})"))
    }
}

/// The rows of one file, or of one episode in a file.
pub(super) struct Part {
    pub(super) episode: Option<String>,
    pub(super) name: PartName,
    /// With `rows="file"`, the columns that are already single values.
    pub(super) scalars: Vec<String>,
    pub(super) columns: Vec<ColumnOf>,
}

impl Part {
    pub(super) fn rows(&self) -> u64 {
        self.columns[0].rows()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|column| &column.field.name)
    }
}

pub(super) struct File {
    pub(super) store: Arc<dyn Store>,
    /// The position of the path or pattern that named this file, among those given.
    pub(super) source: usize,
    pub(super) parts: Vec<Part>,
    /// Each served name of its first part, with the name in the file.
    pub(super) names: Names,
    pub(super) is_plain_container: bool,
    pub(super) skipped: (Vec<Skipped>, u64),
    pub(super) coordinates: Coordinates,
    /// The names of the file's constants, and the contents to read them from.
    pub(super) constants: Option<(Vec<String>, Arc<dyn Contents>)>,
}

impl File {
    pub(super) fn rows(&self) -> u64 {
        self.parts.iter().map(Part::rows).sum()
    }
}

/// Takes the same columns from each file.
pub(super) struct Taker {
    pub(super) open: Open,
    pub(super) opener: Arc<Opener>,
    pub(super) named: Option<Names>,
    /// If no columns are named and the file has a column of this name, only that one is taken.
    pub(super) preferred: Option<String>,
    pub(super) is_alone: bool,
}

impl Taker {
    /// The episode and the column names of each part of the file.
    fn names(&self, file: &OpenedFile) -> Result<Vec<(Option<String>, Names)>> {
        let has = |name: &&String| file.contents.entries().iter().any(|entry| entry.name == **name);
        let names = match (&self.named, self.preferred.as_ref().filter(has)) {
            (Some(names), _) => names,
            (None, Some(name)) => return Ok(vec![(None, vec![(name.clone(), name.clone())])]),
            (None, None) => {
                return Ok(vec![(
                    None,
                    columns::defaults(file, &self.opener, self.open.rows_are_files)?,
                )]);
            }
        };
        let matches = episodes::matches(names, &*file.contents)?;
        if file.contents.is_plain_container() && matches.iter().any(Option::is_some) {
            return Ok(episodes::find(names, &matches)?
                .into_iter()
                .map(|(path, names)| (Some(path), names))
                .collect());
        }
        Ok(vec![(None, episodes::expand(names, matches)?)])
    }

    fn part(&self, file: &OpenedFile, (episode, names): &(Option<String>, Names)) -> Result<Part> {
        let (mut columns, mut scalars) = (Vec::new(), Vec::new());
        if self.open.rows_are_files {
            for (name, stored) in names {
                let (column, is_scalar) = file.contents.whole(stored)?;
                columns.push(column.renamed(name));
                scalars.extend(is_scalar.then(|| name.clone()));
            }
        } else if let Some(episode) = episode {
            let stored = file
                .contents
                .columns(&names.iter().map(|(_, stored)| stored.clone()).collect::<Vec<_>>())?;
            let lengths = || {
                text::list(
                    stored
                        .iter()
                        .map(|column| format!("{:?} has {}", column.field.name, column.rows())),
                )
            };
            let is_even = stored.iter().all(|column| column.rows() == stored[0].rows());
            ensure!(
                is_even,
                Value,
                "the columns of the episode {episode:?} need one number of rows, but {}; open them apart",
                lengths()
            );
            columns.extend(
                stored.into_iter().zip(names).map(|(column, (name, _))| column.renamed(name)),
            );
        } else {
            columns = columns::named(file, names)?;
        }
        Ok(Part {
            episode: episode.clone(),
            name: PartName { store: file.store.clone(), episode: episode.clone() },
            scalars,
            columns: types::before_joining(&self.open.types, columns)?,
        })
    }

    fn take_unnamed(&self, file: OpenedFile) -> Result<File> {
        let mut all = self.names(&file)?;
        let parts = all.iter().map(|names| self.part(&file, names)).collect::<Result<_>>()?;
        let names = all.swap_remove(0).1;
        let stored: Vec<String> = names.iter().map(|(_, stored)| stored.clone()).collect();
        let layout = if self.open.rows_are_files {
            CoordinatesAndConstants::default()
        } else {
            file.contents.coordinates_and_constants(&stored)?
        };
        let coordinates = match self.open.ignores_coordinates {
            true => Coordinates::default(),
            false => Coordinates::read(&*file.contents, &layout, &stored, self.is_alone)?,
        };
        let (is_plain_container, skipped) =
            (file.contents.is_plain_container(), file.contents.skipped());
        let constants =
            (!layout.constants.is_empty()).then(|| (layout.constants, file.contents.into()));
        Ok(File {
            store: file.store,
            source: 0,
            parts,
            names,
            is_plain_container,
            skipped,
            coordinates,
            constants,
        })
    }

    pub(super) fn take(&self, file: OpenedFile) -> Result<File> {
        let store = file.store.clone();
        self.take_unnamed(file).in_file(|| store.name())
    }
}
