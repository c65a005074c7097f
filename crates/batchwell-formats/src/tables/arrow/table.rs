//! What Parquet and Arrow files have in common: a table whose columns are read one by one.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::Schema;
use batchwell_column::{Column, Context, Result, bail};
use batchwell_engine::ColumnOf;

use super::{Member, members, metadata};
use crate::{Array, Contents, Entry, Opener, format::no_such_column};

/// A file with columns of Arrow's types.
pub(crate) trait Columnar: Send + Sync {
    fn rows(&self) -> u64;

    fn entry(&self, member: &Member) -> Entry;

    fn column(&self, member: &Member) -> Result<ColumnOf>;
}

pub(crate) struct Table<F> {
    file: F,
    members: Vec<Member>,
    /// The first member of each name.
    by_name: HashMap<String, usize>,
    class_names: HashMap<String, Arc<Column>>,
    range_indexes: Vec<ColumnOf>,
    opener: Arc<Opener>,
}

impl<F: Columnar> Table<F> {
    pub(crate) fn new(file: F, schema: &Schema, opener: &Arc<Opener>) -> Self {
        let members = members(schema.fields(), &opener.options);
        let names = members.iter().enumerate().map(|(nth, member)| (member.name.clone(), nth));
        Self {
            by_name: names.rev().collect(),
            members,
            class_names: metadata::class_names(schema).into_iter().rev().collect(),
            range_indexes: metadata::range_indexes(schema, file.rows()),
            file,
            opener: opener.clone(),
        }
    }

    fn column(&self, name: &str) -> Result<ColumnOf> {
        let listed = self.by_name.get(name).map(|&nth| self.members[nth].clone());
        let in_list =
            || self.members.iter().find_map(|list| list.inside_lists(name, &self.opener.options));
        let Some(mut member) = listed.or_else(in_list) else {
            let index = self.range_indexes.iter().find(|index| index.field.name == name);
            return index.cloned().ok_or_else(|| no_such_column(name, self));
        };
        member.class_names = self.class_names.get(name).cloned();
        if member.may_round() {
            self.opener.warn(format!(
                "{name:?} may have decimals of over 15 digits, which are rounded to float64; types={{{name:?}: \"str\"}} keeps every digit, and \"float64\" silences this"
            ));
        }
        if member.extension.as_deref() == Some("pandas.period") && member.hint.is_none() {
            self.opener.warn(format!(
                "{name:?} holds pandas periods, which are served as counts of periods since 1970; types={{{name:?}: \"int64\"}} silences this"
            ));
        }
        self.file.column(&member).at(|| format!("{name:?} cannot be read"))
    }
}

impl<F: Columnar> Contents for Table<F> {
    fn entries(&self) -> Vec<Entry> {
        self.members.iter().map(|member| self.file.entry(member)).collect()
    }

    fn implicit_columns(&self) -> Vec<ColumnOf> {
        self.range_indexes.clone()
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
