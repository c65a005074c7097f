//! What is taken from one file.

use std::sync::Arc;

use batchwell_column::{Context, Result};
use batchwell_engine::{ColumnOf, OneRow};
use batchwell_formats::{Contents, OpenedFile, Opener, Surroundings};
use batchwell_store::Store;

use super::{
    columns::{self, Names},
    coordinates::Coordinates,
    episodes, types,
};
use crate::Open;

/// One column in every part, each with the name of its file.
pub(super) type Across<'a> = Vec<(&'a str, &'a mut ColumnOf)>;

/// Rows that lie together: a file's, or an episode's.
pub(super) struct Part {
    pub(super) episode: Option<String>,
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
    /// Which of the paths that were given named it.
    pub(super) source: usize,
    pub(super) parts: Vec<Part>,
    /// Each served name of its first part, with the name in the file.
    pub(super) names: Names,
    pub(super) is_bare: bool,
    pub(super) coordinates: Coordinates,
    /// Its constants, and what reads them.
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
    /// Without names, a column of this name is taken alone.
    pub(super) preferred: Option<String>,
    pub(super) is_alone: bool,
}

impl Taker {
    /// The names for each part of the file.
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
        let has_stars = names.iter().any(|(_, stored)| stored.contains('*'));
        let entries = if has_stars { file.contents.entries() } else { Vec::new() };
        if file.contents.is_bare()
            && names.iter().any(|(_, stored)| episodes::is_pattern(stored, &entries))
        {
            return Ok(episodes::find(names, &entries)?
                .into_iter()
                .map(|(path, names)| (Some(path), names))
                .collect());
        }
        Ok(vec![(None, episodes::expand(names, &entries)?)])
    }

    fn columns(&self, file: &OpenedFile, names: &Names) -> Result<Vec<ColumnOf>> {
        let one_row = |(name, stored): &(String, String)| match file.contents.whole(stored)? {
            (column, true) => Ok(column.renamed(name)),
            (column, false) => OneRow::column(column.renamed(name)),
        };
        let columns = match self.open.rows_are_files {
            true => names.iter().map(one_row).collect::<Result<_>>()?,
            false => columns::named(file, names)?,
        };
        types::before_joining(&self.open.types, columns)
    }

    fn take_unnamed(&self, file: OpenedFile) -> Result<File> {
        let mut all = self.names(&file)?;
        let part = |(episode, names): &(Option<String>, Names)| {
            Ok(Part { episode: episode.clone(), columns: self.columns(&file, names)? })
        };
        let parts = all.iter().map(part).collect::<Result<_>>()?;
        let names = all.swap_remove(0).1;
        let stored: Vec<String> = names.iter().map(|(_, stored)| stored.clone()).collect();
        let around = if self.open.rows_are_files {
            Surroundings::default()
        } else {
            file.contents.surroundings(&stored)?
        };
        let coordinates = match self.open.ignores_coordinates {
            true => Coordinates::default(),
            false => Coordinates::read(&*file.contents, &around, self.is_alone)?,
        };
        let is_bare = file.contents.is_bare();
        let constants =
            (!around.constants.is_empty()).then(|| (around.constants, file.contents.into()));
        Ok(File { store: file.store, source: 0, parts, names, is_bare, coordinates, constants })
    }

    pub(super) fn take(&self, file: OpenedFile) -> Result<File> {
        let store = file.store.clone();
        self.take_unnamed(file).at(|| store.name())
    }
}
