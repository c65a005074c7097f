//! Gives every file the same columns, in the same order.

use std::collections::{HashMap, HashSet};

use batchwell_column::{DType, Error, Field, Kind, Result, ensure, error, text};
use batchwell_engine::{ColumnOf, Repeated};
use batchwell_formats::Hint;

use super::{
    columns::Names,
    partitions::{self, Key},
    parts::{File, Part, Taker},
};
use crate::Open;

const FILL_ADVICE: &str = "missing_columns=\"null\" serves missing values in its place";

/// The columns that all files now have.
pub(super) struct Aligned {
    pub(super) names: Names,
    /// The partition columns that `columns=` leaves out. They can still be filtered by and selected.
    pub(super) hidden: Vec<ColumnOf>,
    pub(super) has_partitions: bool,
}

/// pandas stores an index that has no name under this one, but only if it is no plain range.
fn is_unnamed_index(name: &str) -> bool {
    name.strip_prefix("__index_level_").is_some_and(|rest| rest.ends_with("__"))
}

/// A column of missing values, which later takes the type that the other files have.
fn all_missing(name: &str, rows: u64) -> Result<ColumnOf> {
    let mut field = Field::new(name, Kind::scalar(DType::F64));
    field.is_untyped = true;
    Ok(Repeated::column(field.clone(), field.blank()?, [rows]))
}

impl Open {
    /// The names of all files, in the order of their first appearance.
    fn wanted(&self, files: &[File], keys: &[Key], are_named: bool) -> Names {
        let (mut names, mut counts) = (Names::new(), HashMap::<&str, usize>::new());
        for pair in files.iter().flat_map(|file| &file.names) {
            let count = counts.entry(&pair.0).or_default();
            names.extend((*count == 0).then(|| pair.clone()));
            *count += 1;
        }
        if !are_named {
            names.retain(|(name, _)| !is_unnamed_index(name) || counts[&**name] == files.len());
        }
        let asked: Vec<&String> = self.columns.iter().flatten().map(|(_, stored)| stored).collect();
        if self.partitions == Some(true) && asked.is_empty() {
            let new = keys.iter().filter(|key| !counts.contains_key(&*key.name));
            names.extend(new.map(|key| (key.name.clone(), key.name.clone())));
        }
        names
    }

    /// Fills in the columns that a file lacks, from its metadata, from its folders or with missing values.
    pub(super) fn align(&self, files: &mut [File], taker: &Taker) -> Result<Aligned> {
        let (are_named, opener) = (taker.named.is_some(), &taker.opener);
        let keys = partitions::keys(files.iter().map(|file| file.store.name()));
        ensure!(
            self.partitions != Some(true) || !keys.is_empty(),
            Value,
            file = files[0].store.name(),
            suggest = ["partitions"],
            "it is in no folder whose name has an equals sign; leave partitions= out"
        );
        let names = self.wanted(files, &keys, are_named);
        let declared = taker.text_partitions.iter().map(|name| (name.clone(), Hint::Text));
        let hints: HashMap<_, _> = declared.chain(self.hints()).collect();
        let typed = |key: &Key| key.typed(hints.get(&key.name).copied());
        let is_wanted = |key: &&Key| names.iter().any(|(_, stored)| *stored == key.name);
        let (mut values, mut has_partitions) = (HashMap::new(), self.partitions == Some(true));
        let mut lacking = Vec::new();
        for (nth, file) in files.iter_mut().enumerate() {
            for part in &mut file.parts {
                if part.names().eq(names.iter().map(|(name, _)| name)) {
                    continue;
                }
                let mut own: HashMap<String, ColumnOf> = part
                    .columns
                    .drain(..)
                    .map(|column| (column.field.name.clone(), column))
                    .collect();
                for (name, stored) in &names {
                    if let Some(column) = own.remove(name) {
                        part.columns.push(column);
                        continue;
                    }
                    let rows = if self.rows_are_files { 1 } else { part.stored_rows };
                    let implicit = file.implicit.iter().find(|column| column.field.name == *stored);
                    let column = match (
                        implicit,
                        keys.iter().find(|key| key.name == *stored && key.is_in(nth)),
                    ) {
                        (Some(column), _) if !self.rows_are_files => column.clone(),
                        (_, Some(key)) => {
                            has_partitions = true;
                            if !values.contains_key(stored) {
                                values.insert(stored, typed(key)?);
                            }
                            values[stored].of_file(nth, rows)?
                        }
                        _ => {
                            lacking.push((nth, name));
                            part.filled.push(name.clone());
                            part.columns.push(all_missing(name, rows)?);
                            continue;
                        }
                    };
                    part.scalars.push(name.clone());
                    part.columns.extend(self.cast_before_joining(vec![column.renamed(name)])?);
                }
            }
        }
        self.check_lacking(files, &lacking)?;

        let unserved = || keys.iter().filter(|key| !is_wanted(key));
        let mut hidden = Vec::new();
        if self.partitions == Some(true) {
            let rows = |file: &File| {
                if self.rows_are_files { 1 } else { file.parts.iter().map(Part::rows).sum() }
            };
            for key in unserved() {
                hidden.push(self.cast_whole(typed(key)?.of_all(files.iter().map(rows)))?);
            }
        } else if let (None, Some(folder)) =
            (self.partitions, unserved().find_map(Key::varying_example))
            && !has_partitions
        {
            opener.warn(format!(
                "the names of folders such as {folder:?} are not served as columns; partitions=True serves them, and False silences this"
            ));
        }
        Ok(Aligned { names, hidden, has_partitions })
    }

    /// Refuses a column that some file lacks, unless that is allowed, and one that every file lacks.
    fn check_lacking(&self, files: &[File], lacking: &[(usize, &String)]) -> Result<()> {
        let mut without = HashMap::<&String, HashSet<usize>>::new();
        for &(nth, name) in lacking {
            without.entry(name).or_default().insert(nth);
        }
        let unknown = |nth: usize, name: &String| {
            let found = files[nth].lacking.iter().find(|(known, _)| known == name);
            found.map(|(_, failure)| failure.clone().in_file(files[nth].store.name()))
        };
        let nowhere = lacking.iter().find(|(_, name)| without[name].len() == files.len());
        if let Some(failure) = nowhere.and_then(|&(nth, name)| unknown(nth, name)) {
            return Err(failure);
        }
        let Some(&(nth, name)) = lacking.first().filter(|_| !self.fills_missing_columns) else {
            return Ok(());
        };
        let other = (0..files.len()).find(|other| !without[name].contains(other)).unwrap_or(0);
        let (file, other) = (&files[nth], &files[other]);
        let failure: Error = match unknown(nth, name) {
            Some(failure) => error!(
                Key,
                from = &failure,
                "{failure}. {} has it, and {FILL_ADVICE}",
                other.store.name()
            ),
            None => {
                let [own, theirs] =
                    [file, other].map(|file| text::names(file.names.iter().map(|(name, _)| name)));
                error!(
                    Value,
                    file = file.store.name(),
                    suggest = ["columns"],
                    "it has the columns {own}, but {} has {theirs}; pass those that all files have as columns=, or for {name:?}, {FILL_ADVICE}",
                    other.store.name()
                )
            }
        };
        Err(failure.suggesting(&["missing_columns"]))
    }
}
