//! Matrices of cells by genes, in the layouts of AnnData and of 10x Genomics.

mod h5ad;
mod item;
mod nullable;
mod tenx;

use std::sync::Arc;

use batchwell_column::{Result, ensure, error, text};
use batchwell_engine::ColumnOf;
use item::Item;

use crate::{
    Array, Contents, CoordinatesAndConstants, Entry, Opener, captures,
    containers::hdf5,
    format::no_such_column,
    format::{Convention, Format, Group, Role},
};

pub(crate) const H5AD: Format = Format {
    name: "h5ad",
    extensions: &["h5ad"],
    score: |probe| probe.by_name(),
    open: |store, opener| h5ad::open(hdf5::root(store, opener)?, opener),
    role: Role::Convention(Convention {
        recognises: |root, _, _| h5ad::recognises(root),
        open: h5ad::open,
    }),
};

pub(crate) const TENX: Format = Format {
    name: "10x",
    extensions: &[],
    score: |probe| probe.by_name(),
    open: |store, opener| tenx::open(hdf5::root(store, opener)?, opener),
    role: Role::Convention(Convention {
        recognises: |root, _, _| !tenx::matrices(root).is_empty(),
        open: tenx::open,
    }),
};

/// Items by name, each with an error if it is known to be unreadable.
type Items = Vec<(String, Result<Item>)>;

/// The item that names the genes: the column of `var` that `genes_by=` names, or else `index`.
fn gene_names(index: Result<Item>, var: &Items, opener: &Opener) -> Result<Item> {
    let Some(wanted) = &opener.options.genes_by else { return index };
    let names = || var.iter().filter_map(|(name, item)| Some((name.rsplit_once('/')?.1, item)));
    let found = names().find(|(name, _)| *name == wanted.trim_start_matches("var/"));
    found
        .ok_or_else(|| {
            error!(
                Key,
                suggest = ["genes_by"],
                "genes_by={wanted:?} is not in var, which has {}",
                text::names(names().map(|(name, _)| name))
            )
        })?
        .1
        .clone()
}

struct Annotated {
    root: Arc<dyn Group>,
    opener: Arc<Opener>,
    /// The items that have a row for each cell.
    columns: Items,
    /// The items that have a value for each gene.
    constants: Items,
}

impl Annotated {
    fn column(&self, name: &str) -> Result<ColumnOf> {
        if name.starts_with("obsp/") && matches!(self.root.get(name), Ok(Some(_))) {
            let matrix = h5ad::item(&*self.root, name, false)?;
            return Ok(matrix.column(name, &*self.root, &self.opener)?.renamed(name));
        }
        let found = self
            .columns
            .iter()
            .chain(&self.constants)
            .find(|(known, _)| known == name.trim_start_matches('/'));
        let item = found.ok_or_else(|| no_such_column(name, self))?.1.as_ref();
        let item =
            item.map_err(|refusal| refusal.clone().at(format!("{name:?} cannot be read")))?;
        Ok(item.column(name, &*self.root, &self.opener)?.renamed(name))
    }
}

impl Contents for Annotated {
    fn entries(&self) -> Vec<Entry> {
        let entry = |(name, item): &(String, Result<Item>), is_default| {
            let described =
                item.as_ref().map_err(Clone::clone).and_then(|item| item.entry(&*self.root));
            let entry =
                described.unwrap_or_else(|refusal| Entry::new(name, Vec::new(), Err(refusal)));
            Entry { name: name.clone(), is_default, ..entry }
        };
        let columns = self.columns.iter().map(|item| entry(item, true));
        columns.chain(self.constants.iter().map(|item| entry(item, false))).collect()
    }

    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        // The name of a column of `obs` may have slashes of its own.
        let is_match = |name: &&String| {
            captures(pattern, name).is_some() || pattern == "obs/*" && name.starts_with("obs/")
        };
        Ok(self
            .columns
            .iter()
            .chain(&self.constants)
            .map(|(name, _)| name)
            .filter(is_match)
            .cloned()
            .collect())
    }

    fn unlisted(&self) -> Vec<Entry> {
        let items =
            self.columns.iter().chain(&self.constants).filter_map(|(_, item)| item.as_ref().ok());
        let paths: Vec<&str> = items.flat_map(Item::paths).collect();
        let is_inside = |name: &str, path: &str| {
            name.strip_prefix(path)
                .is_some_and(|rest| ["", "/data", "/indices", "/indptr"].contains(&rest))
        };
        self.root
            .entries()
            .into_iter()
            .filter(|entry| !paths.iter().any(|path| is_inside(&entry.name, path)))
            .collect()
    }

    fn array(&self, name: &str) -> Result<Array> {
        self.root.array(name)?.ok_or_else(|| no_such_column(name, self))
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        let column = |name: &String| {
            let is_constant = self.constants.iter().any(|(known, _)| known == name);
            ensure!(
                !is_constant,
                Value,
                "{name:?} has a value for each gene, not each cell; read it from ds.constants"
            );
            self.column(name)
        };
        names.iter().map(column).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.column(name)?, false))
    }

    fn coordinates_and_constants(&self, _: &[String]) -> Result<CoordinatesAndConstants> {
        Ok(CoordinatesAndConstants {
            constants: self.constants.iter().map(|(name, _)| name.clone()).collect(),
            row_names: self
                .columns
                .iter()
                .map(|(name, _)| name)
                .find(|name| *name == "obs_names")
                .cloned(),
            ..CoordinatesAndConstants::default()
        })
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
