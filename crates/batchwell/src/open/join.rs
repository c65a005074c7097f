//! Files end to end.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use batchwell_column::{Field, Kind, Result, ensure, text};
use batchwell_engine::{Beside, ColumnOf, EndToEnd, OneRow, Reader};
use batchwell_formats::{OpenedFile, Opener, captures};
use batchwell_store::{Threads, default_threads};

use super::{
    agree, categories,
    columns::Names,
    coordinates::{self, Grid},
    densify, genes, lists,
    parts::{Across, File, Part, Taker},
    source, types, untyped,
};
use crate::{
    Dataset, Open,
    dataset::Constants,
    dataset::{Origin, Table},
    views::PartCodes,
};

const FILE: &str = "@file";
const EPISODE: &str = "@episode";

fn is_virtual(name: &str) -> bool {
    [FILE, EPISODE].contains(&name)
}

fn parts(files: &[File]) -> impl Iterator<Item = (&File, &Part)> {
    files.iter().flat_map(|file| file.parts.iter().map(move |part| (file, part)))
}

/// Puts the columns of every part in the order of the first, and refuses a part that has others.
fn align(files: &mut [File]) -> Result<()> {
    let (other, order) =
        (files[0].store.clone(), files[0].parts[0].names().cloned().collect::<Vec<_>>());
    let places: HashMap<&String, usize> = order.iter().zip(0..).collect();
    for File { store, parts, .. } in files {
        for part in parts {
            part.columns.sort_by_cached_key(|column| places.get(&column.field.name));
            ensure!(
                part.names().eq(&order),
                Value,
                file = store.name(),
                suggest = ["columns"],
                "it has the columns {}, but {} has {}; pass those that all files have as columns=",
                text::names(part.names()),
                other.name(),
                text::names(&order)
            );
        }
    }
    Ok(())
}

/// The virtual columns, and the rows at which episodes begin.
fn virtual_columns(files: &[File]) -> (Vec<ColumnOf>, Arc<[u64]>) {
    let label = |(file, part): (&File, &Part)| match &part.episode {
        Some(episode) if files.len() == 1 => episode.clone(),
        Some(episode) => format!("{}:{episode}", file.store.name()),
        None => file.store.name().into(),
    };
    let labels: Vec<String> = parts(files).map(label).collect();
    let columns = vec![
        PartCodes::column(FILE, files.iter().map(|file| (file.store.name(), file.rows()))),
        PartCodes::column(
            EPISODE,
            labels.iter().zip(parts(files)).map(|(label, (_, part))| (&**label, part.rows())),
        ),
    ];
    let (mut row, mut cuts) = (0u64, Vec::new());
    for (_, part) in parts(files) {
        cuts.extend(part.episode.as_ref().map(|_| row));
        row = row.saturating_add(part.rows());
    }
    (columns, cuts.into())
}

impl Open {
    /// Joins the files of `paths`. Without `columns=`, one called `preferred` is taken alone.
    ///
    /// With `preferred` there are sources beside this one, and the grid is for comparing them.
    pub(super) fn join(
        &self,
        paths: &[PathBuf],
        preferred: Option<&str>,
    ) -> Result<(Dataset, Grid)> {
        let stored = |names: &Names| -> Names {
            names.iter().filter(|(_, stored)| !is_virtual(stored)).cloned().collect()
        };
        let named = self.columns.as_ref().map(stored).filter(|names| !names.is_empty());
        let opener = self.opener()?;
        let listings = source::list(paths, self, &opener)?;
        let sources: Vec<usize> = listings
            .iter()
            .enumerate()
            .flat_map(|(nth, files)| std::iter::repeat_n(nth, files.len()))
            .collect();
        let taker = Taker {
            open: self.clone(),
            opener: opener.clone(),
            named,
            preferred: preferred.map(String::from),
            is_alone: sources.len() == 1 && preferred.is_none(),
        };
        let threads = super::threads_for(paths, default_threads());
        let (mut files, shared_index) =
            opener.with_manifest(paths, listings.concat(), threads, |manifest| {
                let mut opened = self.each_in(manifest, threads, &opener, |file| file)?;
                OpenedFile::share_schemas(&mut opened);
                Threads::new("batchwell-open", threads).map(opened, move |file| taker.take(file))
            })?;
        files.iter_mut().zip(sources).for_each(|(file, source)| file.source = source);
        coordinates::put_in_order(&mut files, &opener)?;
        let grid = Grid::take(&mut files);
        align(&mut files)?;
        types::check_names(&self.types, &files[0].parts[0].columns)?;

        let mut constants = Constants::new(
            files.iter_mut().map(|file| (file.store.clone(), file.constants.take())),
        );
        let fields = self.reconcile(&mut files, &mut constants, &opener)?;
        let (stores, (hidden, cuts)) = (
            files.iter().map(|file| file.store.clone()).collect::<Vec<_>>(),
            virtual_columns(&files),
        );
        let count = files.iter().map(|file| file.skipped.1).sum();
        let skipped = (
            files.iter_mut().flat_map(|file| std::mem::take(&mut file.skipped.0)).collect(),
            count,
        );
        let mut columns =
            end_to_end(fields, files.into_iter().flat_map(|file| file.parts).collect())?;
        if self.dense {
            columns = columns.into_iter().map(densify::column).collect::<Result<_>>()?;
        }
        let origin = Origin {
            listings: vec![stores.len()],
            stores,
            shared_index,
            warnings: opener.take_warnings(),
            constants: vec![constants],
            cache_dir: self.cache_dir.clone(),
            options: self.value_options(),
            skipped,
            ..Origin::default()
        };
        let dataset = Dataset::new(Table { hidden, cuts, ..Table::new(columns, origin) }, None)?;
        let Some(names) = &self.columns else { return Ok((dataset, grid)) };
        let present = |(name, stored): &(String, String)| {
            let served = dataset.fields().iter().map(|field| &field.name);
            match is_virtual(stored) {
                true => vec![(name.clone(), stored.clone())],
                false if served.clone().any(|known| known == name) => {
                    vec![(name.clone(), name.clone())]
                }
                false => served
                    .filter(|known| captures(name, known).is_some())
                    .map(|known| (known.clone(), known.clone()))
                    .collect(),
            }
        };
        Ok((dataset.select_as(&names.iter().flat_map(present).collect::<Vec<_>>())?, grid))
    }

    /// Makes each column alike in all files, and gives its field.
    fn reconcile(
        &self,
        files: &mut [File],
        constants: &mut Constants,
        opener: &Opener,
    ) -> Result<Vec<Field>> {
        let (names, is_plain_container) =
            (files[0].names.clone(), files.iter().all(|file| file.is_plain_container));
        let mut columns: Vec<Across<'_>> =
            files[0].parts[0].columns.iter().map(|_| Vec::new()).collect();
        let mut scalars = Vec::new();
        for Part { name, scalars: own, columns: theirs, .. } in
            files.iter_mut().flat_map(|file| &mut file.parts)
        {
            columns
                .iter_mut()
                .zip(theirs)
                .for_each(|(across, column)| across.push((&*name, column)));
            scalars.push(&*own);
        }
        let has_genes = columns.iter().any(|across| across[0].1.field.genes.is_some());
        ensure!(
            self.genes.is_none() || has_genes,
            Value,
            suggest = ["genes"],
            "genes= needs a matrix with gene names, such as \"X\" in an AnnData file"
        );
        let reconcile = |(mut across, (_, stored)): (Across<'_>, &(String, String))| {
            untyped::unify(&mut across)?;
            categories::unify(&mut across)?;
            if genes::unify(&mut across, self.genes.as_ref(), opener)? {
                constants.follow_genes(stored, across[0].1.field.genes.clone());
            }
            let is_mixed = self.rows_are_files
                || across.iter().any(|(_, column)| !matches!(column.field.kind, Kind::Sparse(..)));
            for (_, column) in &mut across {
                **column = types::cast_if_named(&self.types, column.clone())?;
                if self.dense && is_mixed {
                    **column = densify::column(column.clone())?;
                }
            }
            if !is_plain_container {
                agree::widen(&mut across)?;
            }
            if self.rows_are_files {
                for ((_, column), _) in across
                    .iter_mut()
                    .zip(&scalars)
                    .filter(|((_, column), scalars)| !scalars.contains(&column.field.name))
                {
                    **column = OneRow::column(column.clone())?;
                }
                lists::unify(&mut across)?;
            }
            agree::field(&across, opener)
        };
        columns.into_iter().zip(&names).map(reconcile).collect()
    }
}

fn end_to_end(fields: Vec<Field>, mut parts: Vec<Part>) -> Result<Vec<ColumnOf>> {
    if parts.len() == 1 {
        return Ok(parts.remove(0).columns);
    }
    let readers = parts.into_iter().map(|part| Beside::new(part.rows(), part.columns));
    let joined: Reader = Arc::new(EndToEnd::new(fields, readers.collect::<Result<_>>()?)?);
    Ok(ColumnOf::all(&joined))
}
