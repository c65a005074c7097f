//! Takes the wanted columns from one file, as one part or as a part for each episode.

use std::{fmt, sync::Arc};

use batchwell_column::{Context, Error, ErrorKind, Field, Result, ensure, text};
use batchwell_engine::ColumnOf;
use batchwell_formats::{Contents, CoordinatesAndConstants, OpenedFile, Opener, Skipped};
use batchwell_store::Store;

use super::{
    categories,
    columns::{self, Names},
    coordinates::Coordinates,
    episodes, steps,
};
use crate::{
    Open,
    dataset::{FileConstants, RowLabel},
};

/// One column in every part, each with the name of its part.
pub(super) type Across<'a> = Vec<(&'a PartName, &'a mut ColumnOf)>;

/// How messages name a part.
#[derive(Clone)]
pub(super) enum PartName {
    /// By its file, and by its episode if it is one.
    File(Arc<dyn Store>, Option<String>),
    Dataset(String),
}

impl PartName {
    /// Puts this name before the error's message, and records the file.
    pub(super) fn locate(&self, error: Error) -> Error {
        match self {
            Self::File(store, _) => error.at(self).about_file(store.name()),
            Self::Dataset(_) => error.at(self),
        }
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(store, None) => f.write_str(store.name()),
            Self::File(store, Some(episode)) => write!(f, "{} ({episode})", store.name()),
            Self::Dataset(name) => f.write_str(name),
        }
    }
}

/// The rows of one file, or of one episode in a file.
pub(super) struct Part {
    pub(super) episode: Option<String>,
    pub(super) name: PartName,
    /// With `rows="file"`, the columns that are already single values.
    pub(super) scalars: Vec<String>,
    /// The columns that the file lacks, which hold only missing values.
    pub(super) filled: Vec<String>,
    pub(super) columns: Vec<ColumnOf>,
    /// The rows in the file, which are known even if it has none of the wanted columns.
    pub(super) stored_rows: u64,
    /// With `rows="steps"`, the rows of each trajectory.
    pub(super) steps: Option<u64>,
}

impl Part {
    pub(super) fn rows(&self) -> u64 {
        self.columns.first().map_or(self.stored_rows, ColumnOf::rows)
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
    /// Each name that is wanted of its first part, with the name in the file.
    pub(super) names: Names,
    /// The wanted names that it lacks, each with the error that says so.
    pub(super) lacking: Vec<(String, Error)>,
    /// See [`Contents::implicit_columns`].
    pub(super) implicit: Vec<ColumnOf>,
    pub(super) row_label: Option<RowLabel>,
    pub(super) row_dimension: Option<String>,
    /// The coordinate of the rows as it is served.
    pub(super) row_coordinate: Option<ColumnOf>,
    pub(super) is_plain_container: bool,
    /// A video is an episode.
    pub(super) is_video: bool,
    pub(super) skipped: (Vec<Skipped>, u64),
    pub(super) coordinates: Coordinates,
    pub(super) constants: Option<FileConstants>,
}

impl File {
    pub(super) fn rows(&self) -> u64 {
        self.parts.iter().map(Part::rows).sum()
    }

    /// The coordinate of the rows, in a form that can be compared with that of other files.
    pub(super) fn comparable_coordinate(&self) -> Option<&ColumnOf> {
        if let Some(RowLabel::Coordinate(column)) = &self.row_label { Some(column) } else { None }
    }
}

/// Takes the same columns from each file.
#[derive(Clone)]
pub(super) struct Taker {
    pub(super) open: Open,
    pub(super) opener: Arc<Opener>,
    pub(super) named: Option<Names>,
    /// If no columns are named and the file has a column of this name, only that one is taken.
    pub(super) preferred: Option<String>,
    pub(super) is_alone: bool,
    /// See [`super::listing::Listed::text_partitions`].
    pub(super) text_partitions: Vec<String>,
}

impl Taker {
    /// The episode and the column names of each part of the file.
    fn names(&self, file: &OpenedFile) -> Result<Vec<(Option<String>, Names)>> {
        let has = |name: &&String| file.contents.entries().iter().any(|entry| entry.name == **name);
        let names = match (&self.named, self.preferred.as_ref().filter(has)) {
            (Some(names), _) => names,
            (None, Some(name)) => return Ok(vec![(None, vec![(name.clone(), name.clone())])]),
            (None, None) if self.open.rows_are_steps => {
                return Ok(vec![(None, steps::defaults(&*file.contents)?)]);
            }
            (None, None) => {
                let names = columns::defaults(file, &self.opener, self.open.rows_are_files)?;
                return Ok(vec![(None, self.open.with_structs_as_media(file, names, true))]);
            }
        };
        let names = &self.open.with_structs_as_media(file, names.clone(), false);
        let matches = episodes::matches(names, &*file.contents)?;
        if file.contents.is_plain_container()
            && !self.open.rows_are_steps
            && matches.iter().any(Option::is_some)
        {
            if !self.open.columns.iter().flatten().any(|(_, stored)| stored == "@episode") {
                episodes::warn_of_siblings(names, &matches, &self.opener);
            }
            return Ok(episodes::find(names, &matches)?
                .into_iter()
                .map(|(path, names)| (Some(path), names))
                .collect());
        }
        Ok(vec![(None, episodes::expand(names, matches)?)])
    }

    fn part(&self, file: &OpenedFile, (episode, names): &(Option<String>, Names)) -> Result<Part> {
        let (mut columns, mut scalars) = (Vec::new(), Vec::new());
        let mut steps = None;
        if self.open.rows_are_steps {
            (columns, steps) = steps::columns(&*file.contents, names)
                .map(|(columns, steps)| (columns, Some(steps)))?;
        } else if self.open.rows_are_files {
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
        let as_media = |(column, (_, stored)): (ColumnOf, &(String, String))| {
            self.open.as_media(column, stored, file, &self.opener)
        };
        let columns: Vec<ColumnOf> =
            columns.into_iter().zip(names).map(as_media).collect::<Result<_>>()?;
        let loses_order = |field: &&Field| {
            field.is_ordered
                && field.categories.is_none()
                && self.open.finds_categories(&field.name)
        };
        for Field { name, .. } in columns.iter().map(|column| &column.field).filter(loses_order) {
            self.opener.warn(format!(
                "the file gives {name:?} an order of its own, but \"category\" sorts by name; types={{{name:?}: bw.Category([...], ordered=True)}} gives that order"
            ));
        }
        let stored_rows = columns.first().map_or(0, ColumnOf::rows);
        Ok(Part {
            stored_rows,
            steps,
            episode: episode.clone(),
            name: PartName::File(file.store.clone(), episode.clone()),
            scalars,
            filled: Vec::new(),
            columns: self.open.cast_before_joining(columns)?,
        })
    }

    /// The part of a file that lacks some of `names`, and the error for each of those.
    fn partial(&self, file: &OpenedFile, names: &Names) -> Result<(Part, Vec<(String, Error)>)> {
        let (mut present, mut lacking) = (Names::new(), Vec::new());
        for pair in names {
            match self.part(file, &(None, vec![pair.clone()])) {
                Err(failure) if failure.kind() == ErrorKind::Key => {
                    lacking.push((pair.0.clone(), failure))
                }
                outcome => present.push(outcome.map(|_| pair.clone())?),
            }
        }
        let mut part = self.part(file, &(None, present))?;
        if part.columns.is_empty() {
            let entries = file.contents.entries();
            let mut rows = entries
                .iter()
                .filter(|entry| entry.is_default)
                .filter_map(|entry| entry.shape.first());
            part.stored_rows = *rows
                .next()
                .filter(|&first| rows.all(|other| other == first))
                .ok_or_else(|| lacking[0].1.clone())?
                * part.steps.unwrap_or(1);
        }
        Ok((part, lacking))
    }

    fn warn_of_values(&self, file: &OpenedFile, part: &Part, stored: &[String]) {
        let borrowed = stored.iter().filter(|name| file.contents.borrows(name));
        if self.named.is_some()
            && !self.open.fills_missing_columns
            && borrowed.clone().next().is_some()
        {
            self.opener.warn(format!(
                "{}: no record has {}, so it is missing in all of this file's rows; missing_columns=\"null\" silences this",
                file.store.name(),
                text::names(borrowed)
            ));
        }
        let absent =
            |name| Some((name, file.contents.absent_members(name))).filter(|(_, count)| *count > 0);
        if let Some((name, count)) = stored
            .iter()
            .map(String::as_str)
            .find_map(absent)
            .filter(|_| !self.open.fills_missing_columns)
        {
            self.opener.warn(format!(
                "{}: {count} of its {} samples have no member that ends in {name:?}, so zeros are served there, and batch.missing marks them. \
                 The members of a sample must follow each other, as `tar --sort=name` writes them; missing_columns=\"null\" silences this",
                file.store.name(),
                part.rows()
            ));
        }
        if file.format == "csv" && self.open.format.text.na_values.is_empty() {
            let found =
                part.columns.iter().filter(|column| self.open.finds_categories(&column.field.name));
            for (name, word) in found.filter_map(|column| {
                Some((&column.field.name, categories::missing_word(&column.field)?))
            }) {
                self.opener.warn(format!(
                    "{name:?} has the category {word:?}, which many programs write for a missing value; na_values=[{word:?}] makes it missing, and [\"\"] silences this"
                ));
            }
        }
    }

    fn take_unnamed(&self, file: OpenedFile) -> Result<File> {
        let mut all = self.names(&file)?;
        let (parts, lacking) = match all.iter().map(|names| self.part(&file, names)).collect() {
            Err::<Vec<Part>, Error>(failure)
                if failure.kind() == ErrorKind::Key && all[0].0.is_none() =>
            {
                self.partial(&file, &all[0].1).map(|(part, lacking)| (vec![part], lacking))?
            }
            parts => (parts?, Vec::new()),
        };
        let names = all.swap_remove(0).1;
        let is_present =
            |(name, _): &&(String, String)| lacking.iter().all(|(known, _)| known != name);
        let stored: Vec<String> =
            names.iter().filter(is_present).map(|(_, stored)| stored.clone()).collect();
        self.warn_of_values(&file, &parts[0], &stored);
        let mut layout = CoordinatesAndConstants::default();
        match stored.is_empty() {
            _ if self.open.rows_are_files || self.open.rows_are_steps => {}
            // The coordinate tells whether this file holds other variables for the same rows.
            true => {
                if let Ok(all) = file.contents.coordinates_and_constants(&[]) {
                    (layout.coordinate, layout.served_coordinate, layout.row_dimension) =
                        (all.coordinate, all.served_coordinate, all.row_dimension);
                }
            }
            false => layout = file.contents.coordinates_and_constants(&stored)?,
        }
        let coordinates = match self.open.ignores_coordinates {
            true => Coordinates::default(),
            false => Coordinates::read(&*file.contents, &layout, &stored, self.is_alone)?,
        };
        let (
            OpenedFile { store, contents, format },
            CoordinatesAndConstants {
                constants,
                axes,
                coordinate,
                served_coordinate,
                row_dimension,
                row_names,
                ..
            },
        ) = (file, layout);
        let contents: Arc<dyn Contents> = contents.into();
        let named = row_names.map(|name| RowLabel::Names(contents.clone(), name));
        Ok(File {
            store,
            source: 0,
            parts,
            names,
            lacking,
            implicit: contents.implicit_columns(),
            row_label: coordinate.map(|column| RowLabel::Coordinate(column.into())).or(named),
            row_dimension,
            row_coordinate: served_coordinate,
            is_video: format == batchwell_formats::VIDEO,
            is_plain_container: contents.is_plain_container(),
            skipped: contents.skipped(),
            coordinates,
            constants: (!constants.is_empty()).then_some(FileConstants {
                names: constants,
                axes,
                contents,
            }),
        })
    }

    pub(super) fn take(&self, file: OpenedFile) -> Result<File> {
        let store = file.store.clone();
        self.take_unnamed(file).in_file(|| store.name())
    }
}
