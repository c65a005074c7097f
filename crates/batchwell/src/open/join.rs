//! Files end to end.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use batchwell_column::{Context, Field, Kind, Result, ensure};
use batchwell_engine::{Beside, ColumnOf, EndToEnd, OneRow, Reader, Selection};
use batchwell_formats::{InferredTypes, OpenedFile, Opener, captures, is_named_as_scan};
use batchwell_store::{Manifest, Threads, default_threads};

use super::{
    agree, calendars, categories,
    columns::Names,
    coordinates, densify, dimensions, genes,
    listing::{self, Listed},
    lists,
    parts::{Across, File, Part, Taker},
    summary::{self, Summary},
    types, untyped, videos, widen,
};
use crate::{
    Dataset, Open,
    dataset::Constants,
    dataset::{FileCache, Origin, RowLabels, Table},
    media::probed,
    views::{EPISODE, PartCodes, STEP},
};

const FILE: &str = "@file";

pub(super) fn is_virtual(name: &str) -> bool {
    [FILE, EPISODE, STEP].contains(&name)
}

fn parts(files: &[File]) -> impl Iterator<Item = (&File, &Part)> {
    files.iter().flat_map(|file| file.parts.iter().map(move |part| (file, part)))
}

/// The virtual columns of files that are each given with their name and number of rows.
pub(super) fn virtual_columns(files: &[(&str, u64)], episodes: &[(&str, u64)]) -> Vec<ColumnOf> {
    vec![
        PartCodes::column(FILE, files.iter().copied()),
        PartCodes::column(EPISODE, episodes.iter().copied()),
        PartCodes::steps(episodes.iter().map(|(_, rows)| *rows)),
    ]
}

/// The virtual columns, and the rows at which episodes begin.
fn files_and_episodes(files: &[File]) -> (Vec<ColumnOf>, Arc<[u64]>) {
    let (mut row, mut cuts, mut episodes) = (0u64, Vec::new(), Vec::new());
    for (file, part) in parts(files) {
        let own: Vec<(Option<String>, u64)> = match part.steps.filter(|&steps| steps > 0) {
            Some(steps) => {
                (0..part.rows() / steps).map(|nth| (Some(nth.to_string()), steps)).collect()
            }
            None => vec![(part.episode.clone(), part.rows())],
        };
        for (episode, rows) in own {
            cuts.extend((episode.is_some() || file.is_video && rows > 0).then_some(row));
            row = row.saturating_add(rows);
            let label = match episode {
                Some(episode) if files.len() == 1 => episode,
                Some(episode) => format!("{}:{episode}", file.store.name()),
                None => file.store.name().into(),
            };
            episodes.push((label, rows));
        }
    }
    let columns = virtual_columns(
        &files.iter().map(|file| (file.store.name(), file.rows())).collect::<Vec<_>>(),
        &episodes.iter().map(|(label, rows)| (&**label, *rows)).collect::<Vec<_>>(),
    );
    (columns, cuts.into())
}

/// The files of a source as one table.
#[derive(Default)]
pub(super) struct Joined {
    pub(super) columns: Vec<ColumnOf>,
    pub(super) hidden: Vec<ColumnOf>,
    pub(super) cuts: Arc<[u64]>,
    pub(super) row_labels: Option<RowLabels>,
    pub(super) origin: Origin,
}

impl Joined {
    pub(super) fn dataset(self, selection: Option<Arc<Selection>>) -> Result<Dataset> {
        let Self { columns, hidden, cuts, row_labels, origin } = self;
        Dataset::new(Table { hidden, cuts, row_labels, ..Table::new(columns, origin) }, selection)
    }

    /// A table of `columns`, with the virtual columns, sequences and labels of `dataset`.
    pub(super) fn with_rows_of(
        dataset: &Dataset,
        columns: Vec<ColumnOf>,
        origin: Origin,
    ) -> Result<Self> {
        let row_labels = dataset.row_labels().map(RowLabels::opened);
        Ok(Self {
            columns,
            hidden: dataset.hidden_columns()?,
            cuts: dataset.cuts().into(),
            row_labels,
            origin,
        })
    }

    fn keeping(self, rows: Option<Arc<Selection>>) -> Result<Self> {
        if rows.is_none() {
            return Ok(self);
        }
        let view = self.dataset(rows)?;
        Self::with_rows_of(&view, ColumnOf::all(view.reader()), Origin::of_both([&view]))
    }
}

impl Open {
    /// Opens every file, and makes their columns agree. `sources` has the source of each file.
    ///
    /// With a `key`, it also sums the files up, if they are so alike that each can be opened alone.
    fn join_all(
        &self,
        manifest: &Arc<Manifest>,
        (sources, threads): (&[usize], usize),
        taker: &Taker,
        key: Option<u128>,
    ) -> Result<(Joined, Option<Summary>)> {
        let (opener, own) = (&taker.opener, taker.clone());
        let mut opened = self.each_in(manifest, threads, opener, |file| file)?;
        if !self.has_neighbours {
            let owner = if opened.len() == 1 { "the file has" } else { "the files have" };
            self.check_dimensions(&opener.dimensions(), owner)
                .in_file(|| opened[0].store.name())?;
        }
        let inferred = OpenedFile::share_schemas(&mut opened);
        let has_one_format = opened.iter().all(|file| file.format == opened[0].format);
        let mut files =
            Threads::new("batchwell-open", threads).map(opened, move |file| own.take(file))?;
        files.iter_mut().zip(sources).for_each(|(file, source)| file.source = *source);
        videos::add_labels(&mut files, taker)?;
        let key = key.filter(|_| has_one_format && summary::are_alike(&files, taker));
        if self.are_split_by_variable(&files)? {
            return Ok((self.join_variables(files, taker)?, None));
        }
        self.join_files(files, taker, key.map(|key| (key, &inferred[..])))
    }

    /// Puts files end to end. `alike` has the key of their summary, and the types that they share.
    pub(super) fn join_files(
        &self,
        mut files: Vec<File>,
        taker: &Taker,
        alike: Option<(u128, &[Arc<dyn InferredTypes>])>,
    ) -> Result<(Joined, Option<Summary>)> {
        let opener = &taker.opener;
        coordinates::put_in_order(&mut files, opener)?;
        let chosen = self.chosen_rows(&files)?;
        let aligned = self.align(&mut files, taker)?;
        let alike = alike.filter(|_| !aligned.has_partitions);
        let labels = files.iter_mut().map(|file| file.row_label.take()).collect::<Option<_>>();
        types::check_names(
            &self.types,
            &[&files[0].parts[0].columns[..], &aligned.hidden].concat(),
        )?;
        let mut constants = Constants::new(
            files.iter_mut().map(|file| (file.store.clone(), file.constants.take())),
        );
        let fields = self.reconcile(&mut files, &aligned.names, &mut constants, opener)?;

        let (mut hidden, cuts) = files_and_episodes(&files);
        hidden.extend(aligned.hidden.into_iter().chain(dimensions::row_coordinate(&files, opener)));
        let count = files.iter().map(|file| file.skipped.1).sum();
        let origin = Origin {
            stores: files.iter().map(|file| file.store.clone()).collect(),
            skipped: (
                files.iter_mut().flat_map(|file| std::mem::take(&mut file.skipped.0)).collect(),
                count,
            ),
            warnings: opener.take_warnings(),
            constants: vec![constants],
            ..Origin::default()
        };
        let mut parts: Vec<Part> = files.into_iter().flat_map(|file| file.parts).collect();
        let mut joined = Joined {
            hidden,
            cuts,
            row_labels: labels.map(RowLabels::new),
            origin,
            columns: Vec::new(),
        };
        if parts.len() == 1 {
            joined.columns = parts.remove(0).columns;
            return Ok((joined.keeping(chosen)?, None));
        }
        let rows: Vec<u64> = parts.iter().map(Part::rows).collect();
        let readers = parts.into_iter().map(|part| Beside::new(part.rows(), part.columns));
        let all = EndToEnd::new(fields, readers.collect::<Result<_>>()?)?;
        let all: Reader = Arc::new(match alike {
            Some((key, _)) => all.known_as(key),
            None if aligned.has_partitions => all.describing_used_parts(),
            None => all,
        });
        let summary = alike.map(|(key, inferred)| {
            Summary::new(key, &*all, rows, inferred, &joined.origin.warnings)
        });
        joined.columns = ColumnOf::all(&all);
        Ok((joined.keeping(chosen)?, summary))
    }

    /// Joins the files of `paths`. Without `columns=`, one called `preferred` is taken alone.
    pub(super) fn join(&self, paths: &[PathBuf], preferred: Option<&str>) -> Result<Dataset> {
        if self.format.format.as_deref() == Some(batchwell_formats::LEROBOT) {
            return self.lerobot(paths);
        }
        let stored = |names: &Names| -> Names {
            names.iter().filter(|(_, stored)| !is_virtual(stored)).cloned().collect()
        };
        let opener = self.opener()?;
        let Listed { files: listings, text_partitions } = listing::list(paths, self, &opener)?;
        if !self.rows_are_files
            && !self.rows_are_steps
            && self.format.format.is_none()
            && listings.iter().flatten().all(|file| is_named_as_scan(file))
        {
            return self.clone().rows_are_files(true).join(paths, preferred);
        }
        let listing_warnings = opener.take_warnings();
        let sources: Vec<usize> = listings
            .iter()
            .enumerate()
            .flat_map(|(nth, files)| std::iter::repeat_n(nth, files.len()))
            .collect();
        let taker = Taker {
            open: self.clone(),
            opener: opener.clone(),
            named: self.columns.as_ref().map(stored).filter(|names| !names.is_empty()),
            preferred: preferred.map(String::from),
            is_alone: sources.len() == 1,
            text_partitions,
        };
        let threads = super::threads_for(paths, default_threads());
        let files = listings.into_iter().flatten().collect();
        let ((mut joined, summary), shared_index) =
            opener.with_manifest(files, threads, |manifest| {
                let key = summary::key(manifest, &taker)?;
                let summary = key.and_then(|key| opener.shared_index()?.summary::<Summary>(key));
                match summary.and_then(|summary| summary.joined(manifest, &taker).ok()) {
                    Some(joined) => Ok((joined, None)),
                    None => self.join_all(manifest, (&sources, threads), &taker, key),
                }
            })?;
        if let Some((shared, summary)) = shared_index.as_ref().zip(summary) {
            shared.save_summary(summary.key, &summary);
        }

        self.add_static_fields(&mut joined, &opener)?;
        let Joined { mut columns, hidden, cuts, row_labels, origin } = joined;
        let probed = |column| probed(column).map_err(|failure| origin.naming_files(failure));
        columns = columns.into_iter().map(probed).collect::<Result<_>>()?;
        if self.dense {
            columns = columns.into_iter().map(densify::column).collect::<Result<_>>()?;
        }
        let mut warnings = [listing_warnings, origin.warnings].concat();
        for late in opener.take_warnings() {
            warnings.extend((!warnings.contains(&late)).then_some(late));
        }
        let origin = Origin {
            listings: vec![origin.stores.len()],
            file_caches: vec![Arc::new(FileCache {
                stores: origin.stores.clone(),
                cache: opener.cache_for_later(),
                options: self.value_options(),
            })],
            dimensions: opener.dimensions().clone(),
            shared_index,
            warnings,
            cache_dir: self.cache_dir.clone(),
            options: self.value_options(),
            ..origin
        };
        let dataset = Joined { columns, hidden, cuts, row_labels, origin }.dataset(None)?;
        let Some(names) = &self.columns else { return Ok(dataset) };
        let served = || dataset.fields().iter().map(|field| &field.name);
        let known: HashSet<&String> = served().collect();
        let present = |(name, stored): &(String, String)| {
            match is_virtual(stored) {
                true => vec![(name.clone(), stored.clone())],
                false if known.contains(name) => {
                    vec![(name.clone(), name.clone())]
                }
                false => served()
                    .filter(|known| {
                        // A last `*` may have matched a name that has slashes of its own.
                        let is_below =
                            name.strip_suffix('*').is_some_and(|start| known.starts_with(start));
                        let is_asked =
                            || names.iter().any(|(other, _)| captures(other, known).is_some());
                        captures(name, known).is_some() || is_below && !is_asked()
                    })
                    .map(|known| (known.clone(), known.clone()))
                    .collect(),
            }
        };
        dataset.select_as(&names.iter().flat_map(present).collect::<Vec<_>>())
    }

    /// Makes each column alike in all files, and gives its field.
    pub(super) fn reconcile(
        &self,
        files: &mut [File],
        names: &Names,
        constants: &mut Constants,
        opener: &Opener,
    ) -> Result<Vec<Field>> {
        let is_plain_container = files.iter().all(|file| file.is_plain_container);
        let mut columns: Vec<Across<'_>> =
            files[0].parts[0].columns.iter().map(|_| Vec::new()).collect();
        let mut scalars = HashSet::new();
        let mut fillers: Vec<Across<'_>> = columns.iter().map(|_| Vec::new()).collect();
        for Part { name, scalars: own, filled, columns: theirs, .. } in
            files.iter_mut().flat_map(|file| &mut file.parts)
        {
            for (nth, column) in theirs.iter_mut().enumerate() {
                // The shape of a row that is a whole file is known only after the others are joined.
                if self.rows_are_files && filled.contains(&column.field.name) {
                    fillers[nth].push((&*name, column));
                    continue;
                }
                scalars
                    .extend(own.contains(&column.field.name).then_some((nth, columns[nth].len())));
                columns[nth].push((&*name, column));
            }
        }
        let has_genes = columns.iter().any(|across| across[0].1.field.genes.is_some());
        ensure!(
            self.genes.is_none() || has_genes,
            Value,
            suggest = ["genes"],
            "genes= needs a matrix with gene names, such as \"X\" in an AnnData file"
        );
        let matrices =
            names.iter().zip(&columns).filter(|(_, across)| across[0].1.field.genes.is_some());
        let modalities: HashSet<_> = matrices
            .filter_map(|((_, stored), _)| stored.strip_prefix("mod/")?.split('/').next())
            .collect();
        ensure!(
            modalities.len() < 2 || !matches!(self.genes, Some(genes::Genes::Named(_))),
            Value,
            suggest = ["genes"],
            "a list in genes= would apply to the matrices of all modalities; open each modality by itself, and put the datasets side by side"
        );
        let mut fields = Vec::new();
        for (nth, (mut across, mut fillers)) in columns.into_iter().zip(fillers).enumerate() {
            untyped::unify(&mut across)?;
            calendars::unify(&mut across)?;
            videos::unify_sizes(&mut across);
            categories::unify_class_names(&mut across, opener)?;
            self.cast_classes(&mut across)?;
            categories::unify(&mut across, opener)?;
            let wanted = match &self.genes {
                Some(genes::Genes::Mask(mask)) if across[0].1.field.genes.is_some() => {
                    constants.marked_genes(&names[nth].1, mask)?.map(genes::Genes::Named)
                }
                other => other.clone(),
            };
            if genes::unify(&mut across, wanted.as_ref(), self.fills_missing_genes, opener)? {
                constants.follow_genes(&names[nth].1, across[0].1.field.genes.clone());
            }
            let is_mixed = self.rows_are_files
                || across.iter().any(|(_, column)| !matches!(column.field.kind, Kind::Sparse(..)));
            self.cast_after_joining(&mut across)?;
            for (_, column) in &mut across {
                if self.dense && is_mixed {
                    **column = densify::column(column.clone())?;
                }
            }
            if !is_plain_container {
                widen::unify(&mut across)?;
            }
            if self.rows_are_files {
                for (part, (_, column)) in across.iter_mut().enumerate() {
                    if !scalars.contains(&(nth, part)) {
                        **column = OneRow::column(column.clone())?;
                    }
                }
                lists::unify(&mut across)?;
                for (_, column) in &mut fillers {
                    **column = untyped::adopt(column.clone(), &across[0].1.field)?;
                }
                across.extend(fillers);
            }
            fields.push(agree::field(&across, opener)?);
        }
        Ok(fields)
    }
}
