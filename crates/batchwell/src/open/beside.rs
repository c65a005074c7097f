//! Opens several sources with the same rows, and puts their columns side by side.

use std::collections::BTreeSet;

use batchwell_column::{Context, Result, ensure, text};
use batchwell_engine::ColumnOf;

use batchwell_formats::Hint;

use super::{alignment_checks, types};
use crate::{
    Dataset, Open, Source,
    dataset::{Origin, Table},
    media::probed,
};

impl Open {
    /// The columns of the source `name` that are asked for as `name/column`.
    fn wanted_inside(&self, name: &str) -> BTreeSet<&str> {
        let asked = self.columns.iter().flatten();
        asked.filter_map(|(_, stored)| stored.strip_prefix(name)?.strip_prefix('/')).collect()
    }

    /// Warnings for the options that read files, where a source is a dataset that is open already.
    fn unapplied_options(&self, sources: &[(String, Source)]) -> Result<Vec<String>> {
        const FOR_ANY_FILE: [&str; 5] =
            ["format", "rows", "partitions", "split", "missing_columns"];
        let is_open = |(_, source): &&(String, Source)| matches!(source, Source::Dataset(_));
        let Some((name, _)) = sources.iter().find(is_open) else { return Ok(Vec::new()) };
        let has_paths = sources.iter().filter(is_open).count() < sources.len();
        let mut warnings = Vec::new();
        for spec in Self::options() {
            // Beside a path, an option that says how to parse a file is plainly meant for that one.
            let is_meant = ["region", "coords", "constants", "genes", "dense"].contains(&spec.name)
                || !has_paths && (!spec.formats.is_empty() || FOR_ANY_FILE.contains(&spec.name));
            if is_meant && self.get(spec.name)? != Self::new().get(spec.name)? {
                warnings.push(format!(
                    "{}= does not apply to the source {name:?}, which is open already; pass it where that dataset is opened",
                    spec.name
                ));
            }
        }
        Ok(warnings)
    }

    /// Opens sources side by side. A source's only column takes the source's name, and otherwise
    /// columns are called `name/column`.
    pub(super) fn beside(&self, sources: Vec<(String, Source)>) -> Result<Dataset> {
        ensure!(!sources.is_empty(), Value, "no sources were given");
        let mut plain =
            Self { columns: None, types: Default::default(), has_neighbours: true, ..self.clone() };
        plain.format.expects_media |= self.has_media_types();
        let mut warnings = self.unapplied_options(&sources)?;
        // With region=, one grid is plainly meant for all sources.
        let has_region = self.named_dimensions().next().is_some();
        let has_paths = sources.iter().any(|(_, source)| !matches!(source, Source::Dataset(_)));
        let may_differ =
            |(_, source): &(_, Source)| matches!(source, Source::Dataset(_)) && !has_region;
        let may_differ: Vec<bool> = sources.iter().map(may_differ).collect();
        let open = |(name, source): (String, Source)| {
            let (inside, mut plain) = (self.wanted_inside(&name), plain.clone());
            let own = |(stored, hint): (String, Hint)| {
                Some((
                    if stored == name {
                        &stored
                    } else {
                        stored.strip_prefix(&name)?.strip_prefix('/')?
                    }
                    .to_owned(),
                    hint,
                ))
            };
            plain.format.types = self.hints().filter_map(own).collect();
            let dataset = match source {
                Source::Paths(paths) => {
                    let plain = if inside.is_empty() { plain } else { plain.columns(inside) };
                    plain.join(&paths, Some(&name)).at(|| format!("the source {name:?}"))?
                }
                Source::Beside(sources) => {
                    plain.beside(sources).at(|| format!("the source {name:?}"))?
                }
                Source::Dataset(dataset) if inside.is_empty() => {
                    dataset.select([&name]).unwrap_or(dataset)
                }
                Source::Dataset(dataset) => dataset,
            };
            Ok((dataset, name))
        };
        let datasets: Vec<(Dataset, String)> =
            sources.into_iter().map(open).collect::<Result<_>>()?;
        let first = &datasets[0].0;
        if has_paths && !self.has_neighbours {
            let known = datasets
                .iter()
                .flat_map(|(dataset, _)| dataset.table().origin.dimensions.iter().cloned());
            self.check_dimensions(&known.collect(), "the sources have")?;
        }
        let rows_of = |(dataset, name): &(Dataset, String)| {
            format!("{name:?} ({}) has {}", text::list(dataset.files().take(3)), dataset.len())
        };
        ensure!(
            datasets.iter().all(|(dataset, _)| dataset.len() == first.len()),
            Value,
            "sources side by side need one number of rows, but {}",
            text::list(datasets.iter().map(rows_of))
        );

        if !self.ignores_coordinates {
            let checked = alignment_checks::check(&datasets, &may_differ);
            let cause = warnings.first().cloned();
            warnings.extend(checked.map_err(|failure| {
                cause.iter().fold(failure, |failure, cause| failure.at(cause))
            })?);
        }

        let (mut columns, mut origin) =
            (Vec::new(), Origin::of_both(datasets.iter().map(|(dataset, _)| dataset)));
        origin.warnings.extend(warnings);
        let row_labels = datasets.iter().find_map(|(dataset, _)| dataset.row_labels());
        for (dataset, name) in &datasets {
            let is_alone = dataset.fields().len() == 1 && self.wanted_inside(name).is_empty();
            columns.extend(ColumnOf::all(dataset.reader()).into_iter().map(|column| {
                let own = &column.field.name;
                let name = if is_alone { name.clone() } else { format!("{name}/{own}") };
                column.renamed(name)
            }));
        }
        let mut hidden = first.hidden_columns()?;
        let coordinate = row_labels.as_ref().and_then(|labels| labels.coordinate_name());
        if let Some(name) =
            coordinate.filter(|name| hidden.iter().all(|own| own.field.name != *name))
        {
            let found = datasets.iter().find_map(|(dataset, _)| dataset.column_reader(&name).ok());
            hidden.extend(found.map(|reader| ColumnOf::new(reader, 0)));
        }
        let cuts: BTreeSet<u64> = datasets.iter().flat_map(|(dataset, _)| dataset.cuts()).collect();

        let mut table = Table {
            hidden,
            cuts: cuts.into_iter().collect(),
            row_labels,
            ..Table::new(columns, origin)
        };
        if let Some(names) = &self.columns {
            table = Dataset::new(table, None)?.select_as(names)?.table().clone();
        }
        types::check_names(&self.types, &table.columns)?;
        table.columns = table
            .columns
            .into_iter()
            .map(|column| self.cast_whole(column).and_then(probed))
            .collect::<Result<_>>()?;
        Dataset::new(table, None)
    }
}
