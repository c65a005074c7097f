//! Files end to end.

use std::{path::PathBuf, sync::Arc};

use batchwell_column::{Context, Field, Kind, Result, bail, ensure, text};
use batchwell_engine::{Beside, ColumnOf, EndToEnd, Reader};
use batchwell_formats::OpenedFile;
use batchwell_store::Store;

use super::{
    columns::{self, Names},
    source, types,
};
use crate::{
    Dataset, Open,
    dataset::{Origin, Table},
    views::PartCodes,
};

const FILE: &str = "@file";
const EPISODE: &str = "@episode";

pub(super) fn is_virtual(name: &str) -> bool {
    [FILE, EPISODE].contains(&name)
}

/// The chosen columns of one file.
struct Part {
    store: Arc<dyn Store>,
    columns: Vec<ColumnOf>,
}

impl Part {
    fn rows(&self) -> u64 {
        self.columns[0].rows()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|column| &column.field.name)
    }

    /// Refuses a part that cannot follow `first`.
    fn check_like(&self, first: &Self) -> Result<()> {
        let other = first.store.name();
        ensure!(
            self.names().eq(first.names()),
            Value,
            "it has the columns {}, but {other} has {}; pass those that all files have as columns=",
            text::names(self.names()),
            text::names(first.names())
        );
        for (own, theirs) in self.columns.iter().zip(&first.columns) {
            let (Field { name, kind, .. }, expected) = (&own.field, &theirs.field.kind);
            if kind != expected {
                let fix = match expected.dtype().is_some_and(|t| kind.with_dtype(t) == *expected) {
                    true => format!("cast them to one type with types={{{name:?}: ...}}"),
                    false
                        if [kind, expected]
                            .iter()
                            .all(|k| matches!(k, Kind::Text | Kind::Bytes)) =>
                    {
                        format!("pass types={{{name:?}: \"str\"}}")
                    }
                    false => "open these files apart, or leave the column out".into(),
                };
                bail!(Value, "a row of {name:?} is {kind}, but in {other} it is {expected}; {fix}");
            }
        }
        Ok(())
    }
}

impl Open {
    /// Joins the files of `paths`. Without `columns=`, one called `preferred` is taken alone.
    pub(super) fn join(&self, paths: &[PathBuf], preferred: Option<&str>) -> Result<Dataset> {
        let stored = |names: &Names| -> Names {
            names.iter().filter(|(_, stored)| !is_virtual(stored)).cloned().collect()
        };
        let named = self.columns.as_ref().map(stored).filter(|names| !names.is_empty());
        let (opener, casts, preferred) =
            (self.opener(), self.types.clone(), preferred.map(String::from));
        let warner = opener.clone();
        let part = move |file: Result<OpenedFile>| {
            let file = file?;
            let has =
                |name: &String| file.contents.entries().iter().any(|entry| entry.name == *name);
            let names = match (&named, preferred.clone().filter(has)) {
                (Some(names), _) => Ok(names.clone()),
                (None, Some(name)) => Ok(vec![(name.clone(), name)]),
                (None, None) => columns::defaults(&file, &warner),
            };
            let columns =
                names.and_then(|names| types::apply(&casts, columns::named(&file, &names)?));
            Ok(Part { columns: columns.at(|| file.store.name())?, store: file.store })
        };
        let mut parts = self.each_file(source::list(paths, self)?, &opener, part)?;
        let order: Vec<String> = parts[0].names().cloned().collect();
        for part in &mut parts {
            part.columns
                .sort_by_key(|column| order.iter().position(|name| *name == column.field.name));
        }
        types::check_names(&self.types, &parts[0].columns)?;
        parts[1..]
            .iter()
            .try_for_each(|part| part.check_like(&parts[0]).at(|| part.store.name()))?;

        let stores: Vec<_> = parts.iter().map(|part| part.store.clone()).collect();
        let codes =
            |name| PartCodes::column(name, parts.iter().map(|p| (p.store.name(), p.rows())));
        let hidden = vec![codes(FILE), codes(EPISODE)];
        let columns = end_to_end(parts)?;
        let origin = Origin {
            listings: vec![stores.len()],
            stores,
            warnings: opener.take_warnings(),
            ..Origin::default()
        };
        let table = Table { rows: columns[0].rows(), columns, hidden, origin: Arc::new(origin) };
        let dataset = Dataset::new(table, None)?;
        let present = |(name, stored): &(String, String)| {
            (name.clone(), if is_virtual(stored) { stored } else { name }.clone())
        };
        match &self.columns {
            Some(names) => dataset.select_as(&names.iter().map(present).collect::<Vec<_>>()),
            None => Ok(dataset),
        }
    }
}

fn end_to_end(mut parts: Vec<Part>) -> Result<Vec<ColumnOf>> {
    if parts.len() == 1 {
        return Ok(parts.remove(0).columns);
    }
    let fields = parts[0].columns.iter().map(|column| column.field.clone()).collect();
    let readers = parts.into_iter().map(|part| Beside::new(part.rows(), part.columns));
    let joined: Reader = Arc::new(EndToEnd::new(fields, readers.collect::<Result<_>>()?)?);
    Ok(ColumnOf::all(&joined))
}
