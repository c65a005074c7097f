//! Opens several sources with the same rows, and puts their columns side by side.

use std::collections::BTreeSet;

use batchwell_column::{Context, Result, ensure, text};
use batchwell_engine::ColumnOf;

use batchwell_formats::Hint;

use super::{coordinates::Grid, types};
use crate::{
    Dataset, Open, Source,
    dataset::{Origin, Table},
};

impl Open {
    /// The columns of the source `name` that are asked for as `name/column`.
    fn wanted_inside(&self, name: &str) -> BTreeSet<&str> {
        let asked = self.columns.iter().flatten();
        asked.filter_map(|(_, stored)| stored.strip_prefix(name)?.strip_prefix('/')).collect()
    }

    /// Opens sources side by side. A source's only column takes the source's name, and otherwise
    /// columns are called `name/column`.
    pub(super) fn beside(&self, sources: Vec<(String, Source)>) -> Result<Dataset> {
        ensure!(!sources.is_empty(), Value, "no sources were given");
        let plain = Self { columns: None, types: Vec::new(), ..self.clone() };
        let mut grids: Vec<(Grid, String)> = Vec::new();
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
                    let (dataset, grid) =
                        plain.join(&paths, Some(&name)).at(|| format!("the source {name:?}"))?;
                    grids
                        .iter()
                        .try_for_each(|(known, other)| grid.check_like(known, [other, &name]))?;
                    grids.push((grid, name.clone()));
                    dataset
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
        let rows_of = |(dataset, name): &(Dataset, String)| {
            format!("{name:?} ({}) has {}", text::list(dataset.files().take(3)), dataset.len())
        };
        ensure!(
            datasets.iter().all(|(dataset, _)| dataset.len() == first.len()),
            Value,
            "sources side by side need one number of rows, but {}",
            text::list(datasets.iter().map(rows_of))
        );

        let (mut columns, origin) =
            (Vec::new(), Origin::of_both(datasets.iter().map(|(dataset, _)| dataset)));
        for (dataset, name) in &datasets {
            let is_alone = dataset.fields().len() == 1 && self.wanted_inside(name).is_empty();
            columns.extend(ColumnOf::all(dataset.reader()).into_iter().map(|column| {
                let own = &column.field.name;
                let name = if is_alone { name.clone() } else { format!("{name}/{own}") };
                column.renamed(name)
            }));
        }
        let hidden =
            first.table().hidden.iter().map(|column| first.column_reader(&column.field.name));
        let hidden = hidden.map(|reader| Ok(ColumnOf::new(reader?, 0))).collect::<Result<_>>()?;
        let cuts: BTreeSet<u64> = datasets.iter().flat_map(|(dataset, _)| dataset.cuts()).collect();

        let mut table =
            Table { hidden, cuts: cuts.into_iter().collect(), ..Table::new(columns, origin) };
        if let Some(names) = &self.columns {
            table = Dataset::new(table, None)?.select_as(names)?.table().clone();
        }
        types::check_names(&self.types, &table.columns)?;
        table.columns = table
            .columns
            .into_iter()
            .map(|column| types::cast_if_named(&self.types, column))
            .collect::<Result<_>>()?;
        Dataset::new(table, None)
    }
}
