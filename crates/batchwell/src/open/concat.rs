//! Open datasets end to end.

use std::sync::Arc;

use batchwell_column::{Field, Result, ensure, text};
use batchwell_engine::{Beside, ColumnOf, EndToEnd, Reader, Selection};
use batchwell_formats::Opener;

use super::{
    agree, categories, genes,
    parts::{Across, PartName},
    untyped, widen,
};
use crate::{
    Dataset, Open,
    dataset::{Origin, Table},
};

/// The column `name` of each dataset, with one type for all.
fn agreeing(name: &str, parts: &[(PartName, &Dataset)], opener: &Opener) -> Result<Vec<ColumnOf>> {
    let columns = parts.iter().map(|(_, dataset)| dataset.column(name).cloned());
    let mut columns: Vec<ColumnOf> = columns.collect::<Result<_>>()?;
    ensure!(
        columns.iter().all(|column| column.field.graph_part == columns[0].field.graph_part),
        Value,
        "{name:?} is not the same part of a graph, of the same shape, in all datasets; call graphs() alike on each"
    );
    let graph_part = columns[0].field.graph_part.clone();
    let mut across: Across<'_> = parts.iter().map(|(part, _)| part).zip(&mut columns).collect();
    untyped::unify(&mut across)?;
    super::calendars::unify(&mut across)?;
    categories::unify_class_names(&mut across, opener)?;
    categories::unify(&mut across, opener)?;
    genes::unify(&mut across, None, false, opener)?;
    widen::unify(&mut across)?;
    let mut field = agree::field(&across, opener)?;
    field.graph_part = graph_part;
    field.filler = columns.iter().find_map(|column| column.field.filler);
    columns.iter_mut().for_each(|column| column.field = field.clone());
    Ok(columns)
}

fn end_to_end(tables: &[&Table], columns: fn(&Table) -> &[ColumnOf]) -> Result<Vec<ColumnOf>> {
    let fields: Vec<Field> = columns(tables[0]).iter().map(|column| column.field.clone()).collect();
    let parts = tables.iter().map(|table| Beside::new(table.rows, columns(table).into()));
    let all: Reader = Arc::new(EndToEnd::new(fields, parts.collect::<Result<_>>()?)?.of_views());
    Ok(ColumnOf::all(&all))
}

impl Dataset {
    /// The datasets with the same columns, of the same types, and any warnings. Each is given with the
    /// words by which messages name it.
    pub(crate) fn made_alike(given: &[(String, &Self)]) -> Result<(Vec<Self>, Vec<String>)> {
        let names = |dataset: &Self| {
            Vec::from_iter(dataset.fields().iter().map(|field| field.name.clone()))
        };
        let sorted = |dataset: &Self| std::collections::BTreeSet::from_iter(names(dataset));
        let (first_name, first) = &given[0];
        for (name, dataset) in given {
            let apart =
                Vec::from_iter(sorted(first).symmetric_difference(&sorted(dataset)).cloned());
            ensure!(
                apart.is_empty(),
                Value,
                "{name} and {first_name} need the same columns, but only one of them has {}; choose the columns with select()",
                text::names(apart)
            );
        }
        super::alignment_checks::check_axis_orders(given)?;
        let opener = Open::new().opener()?;
        let parts: Vec<_> = given
            .iter()
            .map(|(name, dataset)| (PartName::Dataset(name.clone()), *dataset))
            .collect();
        let blank = |(_, dataset): &(_, &Self)| Table {
            columns: Vec::new(),
            hidden: Vec::new(),
            ..dataset.table().clone()
        };
        let mut tables: Vec<Table> = parts.iter().map(blank).collect();
        for name in names(first) {
            let columns = agreeing(&name, &parts, &opener)?;
            tables.iter_mut().zip(columns).for_each(|(table, column)| table.columns.push(column));
        }
        // A virtual column stays only if all have it.
        for virtual_column in &first.table().hidden {
            let columns = agreeing(&virtual_column.field.name, &parts, &opener).unwrap_or_default();
            tables.iter_mut().zip(columns).for_each(|(table, column)| table.hidden.push(column));
        }
        let alike = |(table, (_, dataset)): (Table, &(_, &Self))| {
            Self::new(table, dataset.selection().clone())
        };
        Ok((
            tables.into_iter().zip(&parts).map(alike).collect::<Result<_>>()?,
            opener.take_warnings(),
        ))
    }

    /// Joins what [`Dataset::made_alike`] gave.
    pub(crate) fn joined(alike: &[Self]) -> Result<Self> {
        let tables: Vec<&Table> = alike.iter().map(Self::table).collect();
        let has_sequences = tables.iter().any(|table| !table.cuts.is_empty());
        let (mut first, mut runs, mut cuts) = (0, Vec::new(), Vec::new());
        let columns = end_to_end(&tables, |table| &table.columns)?;
        for (dataset, table) in alike.iter().zip(&tables) {
            match dataset.selection() {
                Some(rows) => {
                    runs.extend(rows.runs().map(|run| first + run.start..first + run.end))
                }
                None => runs.push(first..first + table.rows),
            }
            cuts.extend(has_sequences.then_some(first));
            cuts.extend(table.cuts.iter().map(|cut| first + cut));
            first += table.rows;
        }
        cuts.dedup();
        // The constants of one dataset may be wrong for the rows of another.
        let origin = Origin { constants: Vec::new(), ..Origin::of_both(alike) };
        let hidden = end_to_end(&tables, |table| &table.hidden)?;
        let has_selection = alike.iter().any(|dataset| dataset.selection().is_some());
        Self::new(
            Table { hidden, cuts: cuts.into(), ..Table::new(columns, origin) },
            has_selection.then(|| Selection::new(runs).into()),
        )
    }

    /// Datasets or views end to end. As with files, their columns must agree, numbers widen and
    /// categories are united.
    pub fn concat(datasets: &[Self]) -> Result<Self> {
        ensure!(!datasets.is_empty(), Value, "concat needs at least one dataset");
        let named = datasets.iter().enumerate().map(|(nth, own)| (format!("dataset {nth}"), own));
        let (alike, warnings) = Self::made_alike(&named.collect::<Vec<_>>())?;
        let joined = Self::joined(&alike)?;
        Ok(if warnings.is_empty() { joined } else { joined.noting(warnings.join(". ")) })
    }
}
