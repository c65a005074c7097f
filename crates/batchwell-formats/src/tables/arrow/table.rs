//! What Parquet and Arrow files have in common: a table whose columns are read one by one.

use batchwell_column::{Context, Result, bail};
use batchwell_engine::ColumnOf;

use super::Member;
use crate::{Array, Contents, Entry, format::no_such_column};

/// A file with columns of Arrow's types.
pub(crate) trait Columnar: Send + Sync {
    fn entry(&self, member: &Member) -> Entry;

    fn column(&self, member: &Member) -> Result<ColumnOf>;
}

pub(crate) struct Table<F>(pub(crate) F, pub(crate) Vec<Member>);

impl<F: Columnar> Table<F> {
    fn column(&self, name: &str) -> Result<ColumnOf> {
        let member = self.1.iter().find(|member| member.name == name);
        let member = member.ok_or_else(|| no_such_column(name, self))?;
        self.0.column(member).at(|| format!("{name:?} cannot be read"))
    }
}

impl<F: Columnar> Contents for Table<F> {
    fn entries(&self) -> Vec<Entry> {
        self.1.iter().map(|member| self.0.entry(member)).collect()
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "it holds a table, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        names.iter().map(|name| self.column(name)).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.column(name)?, false))
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
