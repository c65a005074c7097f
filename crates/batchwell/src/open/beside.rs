//! Sources side by side.

use std::collections::BTreeSet;

use batchwell_column::{Context, Result, ensure, text};
use batchwell_engine::ColumnOf;

use super::types;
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

    /// A source with one column gives it its own name. Otherwise its columns are `name/column`.
    pub(super) fn beside(&self, sources: Vec<(String, Source)>) -> Result<Dataset> {
        ensure!(!sources.is_empty(), Value, "no sources were given");
        let plain = Self { columns: None, types: Vec::new(), ..self.clone() };
        let open = |(name, source): (String, Source)| {
            let inside = self.wanted_inside(&name);
            let dataset = match source {
                Source::Paths(paths) if inside.is_empty() => plain.join(&paths, Some(&name)),
                Source::Paths(paths) => plain.clone().columns(inside).join(&paths, None),
                Source::Beside(sources) => plain.beside(sources),
                Source::Dataset(dataset) if inside.is_empty() => {
                    Ok(dataset.select([&name]).unwrap_or(dataset))
                }
                Source::Dataset(dataset) => Ok(dataset),
            };
            Ok((dataset.at(|| format!("the source {name:?}"))?, name))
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

        let (mut columns, mut origin) = (Vec::new(), Origin::default());
        for (dataset, name) in &datasets {
            let is_alone = dataset.fields().len() == 1 && self.wanted_inside(name).is_empty();
            columns.extend(ColumnOf::all(dataset.reader()).into_iter().map(|column| {
                let own = &column.field.name;
                let name = if is_alone { name.clone() } else { format!("{name}/{own}") };
                column.renamed(name)
            }));
            origin.stores.extend(dataset.table().origin.stores.iter().cloned());
            origin.listings.extend(dataset.files_by_source());
            origin.warnings.extend(dataset.warnings().iter().cloned());
            origin.constants.extend(dataset.table().origin.constants.iter().cloned());
        }
        let hidden =
            first.table().hidden.iter().map(|column| first.column_reader(&column.field.name));
        let hidden = hidden.map(|reader| Ok(ColumnOf::new(reader?, 0))).collect::<Result<_>>()?;
        let cuts: BTreeSet<u64> = datasets.iter().flat_map(|(dataset, _)| dataset.cuts()).collect();
        let leak = datasets.iter().find_map(|(dataset, _)| dataset.leak());
        let mut table = Table {
            hidden,
            cuts: cuts.into_iter().collect(),
            ..Table::new(columns, Origin { leak, ..origin })
        };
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
