//! Any file as one row, which has its bytes and its path.

use std::sync::Arc;

use batchwell_column::{Column, Field, Kind, Result, Strings, bail};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target,
};
use batchwell_store::Store;
use futures_util::FutureExt;

use crate::{
    Array, Contents, Entry,
    format::{Format, Match, Role, no_such_column},
};

pub(crate) const FORMAT: Format = Format {
    name: "files",
    extensions: &[],
    score: |_| Match::No,
    open: |store, _| Ok(Box::new(WholeFile(store.clone()))),
    role: Role::Binary,
};

const COLUMNS: [(&str, Kind); 2] = [("bytes", Kind::Bytes), ("path", Kind::Text)];

struct WholeFile(Arc<dyn Store>);

impl Contents for WholeFile {
    fn entries(&self) -> Vec<Entry> {
        let entry = |(name, kind): (&str, Kind)| Entry {
            stored_bytes: if kind == Kind::Bytes { self.0.size() } else { 0 },
            ..Entry::new(name, vec![1], Ok(kind))
        };
        COLUMNS.map(entry).into()
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "this format gives a row for each file, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        names.iter().map(|name| Ok(self.whole(name)?.0)).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        let found = COLUMNS.into_iter().find(|(known, _)| *known == name);
        let (_, kind) = found.ok_or_else(|| no_such_column(name, self))?;
        Ok((ColumnOf::only(Row { field: [Field::new(name, kind)], store: self.0.clone() }), true))
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}

/// One of the two columns of the file's row.
struct Row {
    field: [Field; 1],
    store: Arc<dyn Store>,
}

impl Row {
    fn is_path(&self) -> bool {
        self.field[0].kind == Kind::Text
    }
}

impl ColumnReader for Row {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        1
    }

    fn cost(&self, _: usize) -> Cost {
        let bytes = if self.is_path() { self.store.name().len() as u64 } else { self.store.size() };
        let row_bytes = bytes as f64 + 8.0;
        Cost { buffered_bytes: row_bytes + 16.0, ..Cost::free(row_bytes) }
    }

    /// The path is left out, so that a state still resumes after the files have moved.
    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.numbers(&[self.store.size()]);
        if !self.is_path() {
            to.sample(&self.store, 1, |_| 0..self.store.size());
        }
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut row = Column::from(match self.is_path() {
                true => Strings::from_text([self.store.name()]),
                false => {
                    cx.fetch_bytes(&self.store, std::slice::from_ref(&(0..self.store.size())))
                        .await?
                }
            });
            if picks.rows() != 1 {
                row = row.take(&vec![0; picks.rows()], cx.buffers())?;
            }
            Target::put_all(targets, picks, row)
        }
        .boxed()
    }
}
