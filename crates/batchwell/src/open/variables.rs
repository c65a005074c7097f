//! Joins files that each hold some variables for some years. The files of one set of variables go
//! end to end, and the sets go side by side.

use batchwell_column::{Result, bail, ensure, text};
use batchwell_engine::{ColumnOf, Scanner};

use super::{
    alignment_checks, coordinates,
    join::Joined,
    parts::{File, Taker},
};
use crate::{Dataset, Open, dataset::Origin};

/// A column that several sets have is compared if its rows are at most this large.
const MOST_COMPARED_BYTES: f64 = 256.0;

/// The wanted columns that a file has, apart from the coordinate of its rows.
fn variables(file: &File) -> Vec<String> {
    let coordinate = file.row_coordinate.as_ref().map(|column| &column.field.name);
    let own = file.names.iter().filter(|(name, stored)| {
        Some(stored) != coordinate && file.parts[0].names().any(|own| own == name)
    });
    let mut names: Vec<String> = own.map(|(name, _)| name.clone()).collect();
    names.sort_unstable();
    names
}

/// The files of each set of variables, under the names of those.
type Sets = Vec<(Vec<String>, Vec<File>)>;

fn sets(files: Vec<File>) -> Result<Sets> {
    let is_nowhere =
        |name: &String| files.iter().all(|file| file.lacking.iter().any(|(own, _)| own == name));
    if let Some((_, failure)) = files[0].lacking.iter().find(|(name, _)| is_nowhere(name)) {
        return Err(failure.clone().in_file(files[0].store.name()));
    }
    let mut sets = Sets::new();
    for mut file in files {
        let (own, lacking) = (variables(&file), std::mem::take(&mut file.lacking));
        file.names.retain(|(name, _)| lacking.iter().all(|(other, _)| other != name));
        match sets.iter_mut().find(|(names, _)| *names == own) {
            Some((_, files)) => files.push(file),
            None if own.is_empty() => {}
            None => sets.push((own, vec![file])),
        }
    }
    Ok(sets)
}

fn check_same_rows(sets: &[(Dataset, String)]) -> Result<()> {
    let labels = |dataset: &Dataset| {
        dataset.row_labels().map(|own| own.coordinate()).transpose().map(Option::flatten)
    };
    let first = labels(&sets[0].0)?;
    for (dataset, name) in &sets[1..] {
        if let Some((own, first)) =
            labels(dataset)?.zip(first.as_ref()).filter(|(own, first)| own != *first)
        {
            bail!(
                Value,
                suggest = ["coords", "columns"],
                "variables go side by side only if they have the same rows, but the files of {name} ({}) have {}, and those of {} have {}; add the missing files, or take the common part with coords=",
                text::list(dataset.files().take(3)),
                own.extent(),
                sets[0].1,
                first.extent()
            );
        }
    }
    Ok(())
}

/// The columns of all sets. One that several have, such as the bounds of time, is taken once.
fn columns(sets: &[(Dataset, String)]) -> Result<Vec<ColumnOf>> {
    let coordinate = sets[0].0.row_labels().and_then(|labels| labels.coordinate_name());
    let mut all: Vec<ColumnOf> = Vec::new();
    for (dataset, column) in sets.iter().flat_map(|(own, _)| {
        ColumnOf::all(own.reader()).into_iter().map(move |column| (own, column))
    }) {
        let name = &column.field.name;
        let Some(known) = all.iter().find(|known| known.field.name == *name) else {
            all.push(column);
            continue;
        };
        let values = |column: &ColumnOf| Scanner::all(&column.clone().alone()?);
        let is_small = column.reader.cost(column.column).row_bytes <= MOST_COMPARED_BYTES;
        ensure!(
            coordinate.as_ref() == Some(name)
                || column.field.kind == known.field.kind
                    && is_small
                    && values(known)? == values(&column)?,
            Value,
            file = dataset.files().next().unwrap_or_default(),
            suggest = ["columns"],
            "files with other variables have {name:?} for the same rows too; leave it out of columns=, or open the files side by side with a dict"
        );
    }
    Ok(all)
}

impl Open {
    /// Whether files with different variables cover the same rows.
    pub(super) fn are_split_by_variable(&self, files: &[File]) -> Result<bool> {
        let first = variables(&files[0]);
        if self.ignores_coordinates && self.fills_missing_columns
            || files.iter().any(|file| file.comparable_coordinate().is_none())
            || files.iter().all(|file| variables(file) == first)
        {
            return Ok(false);
        }
        let mut spans = Vec::new();
        for file in files {
            spans.extend(coordinates::span(file)?.map(|span| (span, variables(file))));
        }
        spans.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        Ok(spans.windows(2).any(|pair| pair[1].0.0 <= pair[0].0.1 && pair[0].1 != pair[1].1))
    }

    pub(super) fn join_variables(&self, files: Vec<File>, taker: &Taker) -> Result<Joined> {
        let sets = sets(files)?;
        let served: Vec<String> =
            sets.iter().flat_map(|(_, files)| files[0].parts[0].names().cloned()).collect();
        let join = |(names, files): (Vec<String>, Vec<File>)| {
            let is_for_others = |name: &String| {
                served.contains(name) && !files[0].parts[0].names().any(|own| own == name)
            };
            let types =
                self.types.iter().filter(|(name, _)| !is_for_others(name)).cloned().collect();
            let (joined, _) = Self { types, ..self.clone() }.join_files(files, taker, None)?;
            Ok((joined.dataset(None)?, text::names(names)))
        };
        let sets: Vec<(Dataset, String)> = sets.into_iter().map(join).collect::<Result<_>>()?;
        check_same_rows(&sets)?;
        let mut origin = Origin::of_both(sets.iter().map(|(dataset, _)| dataset));
        if !self.ignores_coordinates {
            origin.warnings.extend(alignment_checks::check(&sets, &vec![false; sets.len()])?);
        }
        origin.warnings.dedup();
        Joined::with_rows_of(&sets[0].0, columns(&sets)?, origin)
    }
}
