//! Arrays that do not run along the rows, such as a grid's latitudes or the annotations of genes.

use std::sync::Arc;

use batchwell_column::{Buffers, Column, Context, Result, Span, bail, ensure, interleave, text};
use batchwell_engine::Scanner;
use batchwell_formats::Contents;
use batchwell_store::Store;

use super::{Dataset, axis_labels::positions_in, labels, spell_out};

/// The values of a constant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Constant {
    /// The array, with its first axis as the rows.
    pub values: Column,
    /// Whether the constant is a single value, which `values` holds as one row.
    pub is_scalar: bool,
}

/// The constants of one file.
pub(crate) struct FileConstants {
    pub(crate) names: Vec<String>,
    /// Those that label an axis of the columns.
    pub(crate) axes: Vec<String>,
    pub(crate) contents: Arc<dyn Contents>,
}

/// The constants that all files of one source have.
#[derive(Clone, Default)]
pub(crate) struct Constants {
    names: Vec<String>,
    axes: Vec<String>,
    files: Vec<(Arc<dyn Store>, Arc<dyn Contents>)>,
    /// For each matrix whose genes were selected or reordered, the prefix of its constants' names
    /// and its genes.
    genes: Vec<(String, Arc<Column>)>,
}

fn read(contents: &dyn Contents, name: &str) -> Result<Constant> {
    let (column, is_scalar) = contents.whole(name)?;
    Ok(Constant { values: Scanner::all(&spell_out(column)?.alone()?)?, is_scalar })
}

impl Constants {
    pub(crate) fn new(
        files: impl Iterator<Item = (Arc<dyn Store>, Option<FileConstants>)>,
    ) -> Self {
        let mut all = Self::default();
        for (store, constants) in files {
            let Some(FileConstants { names, axes, contents }) = constants else {
                return Self::default();
            };
            match all.files.is_empty() {
                true => (all.names, all.axes) = (names, axes),
                false => all.names.retain(|name| names.contains(name)),
            }
            all.files.push((store, contents));
        }
        all
    }

    /// Reads the coordinates of the columns' axes, from the first file.
    pub(crate) fn axes(&self) -> Result<Vec<(String, Column)>> {
        self.axes
            .iter()
            .map(|name| Ok((name.clone(), read(&*self.files[0].1, name)?.values)))
            .collect()
    }

    /// Makes the gene annotations of the matrix `stored` follow the genes that it is served with.
    pub(crate) fn follow_genes(&mut self, stored: &str, genes: Option<Arc<Column>>) {
        let prefix =
            stored.strip_suffix('X').filter(|_| !stored.starts_with("layers/")).unwrap_or_default();
        self.genes.extend(genes.map(|genes| (prefix.into(), genes)));
    }

    fn differs(&self, name: &str, files: [usize; 2]) -> batchwell_column::Error {
        let [other, file] = files.map(|nth| self.files[nth].0.name());
        batchwell_column::error!(
            Value,
            file = file,
            "its {name:?} differs from that of {other}, so it is no constant; open one file to read it"
        )
    }

    fn get(&self, name: &str) -> Result<Constant> {
        let own = |nth: usize, name: &str| {
            read(&*self.files[nth].1, name).in_file(|| self.files[nth].0.name())
        };
        let is_of = |prefix: &str| {
            name.strip_prefix(prefix)
                .is_some_and(|rest| rest == "var_names" || rest.starts_with("var/"))
        };
        let Some((prefix, genes)) = self.genes.iter().find(|(prefix, _)| is_of(prefix)) else {
            let first = own(0, name)?;
            for nth in 1..self.files.len() {
                if own(nth, name)?.values != first.values {
                    return Err(self.differs(name, [0, nth]));
                }
            }
            return Ok(first);
        };
        let (mut columns, mut spans) = (Vec::<Column>::new(), vec![None::<Span>; genes.rows()]);
        for part in 0..self.files.len() {
            columns.push(own(part, name)?.values);
            let is_alike = columns[0].dense().ok().map(|dense| dense.dtype())
                == columns[part].dense().ok().map(|dense| dense.dtype());
            let positions = positions_in(
                own(part, &format!("{prefix}var_names"))?.values.strings()?,
                genes.strings()?,
            )?;
            ensure!(
                positions.len() == columns[part].rows(),
                Format,
                "{name:?} does not have a value for each gene"
            );
            for (start, position) in
                positions.into_iter().enumerate().filter(|(_, position)| *position >= 0)
            {
                let known = *spans[position as usize].get_or_insert(Span { part, start, len: 1 });
                if !is_alike
                    || labels::key(&columns[known.part], known.start)?
                        != labels::key(&columns[part], start)?
                {
                    return Err(self.differs(name, [if is_alike { known.part } else { 0 }, part]));
                }
            }
        }
        let spans: Vec<Span> = spans.into_iter().flatten().collect();
        Ok(Constant {
            values: interleave(&columns.iter().collect::<Vec<_>>(), &spans, &Buffers::unpooled())?,
            is_scalar: false,
        })
    }
}

impl Dataset {
    /// The names that [`Dataset::constant`] takes.
    pub fn constant_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for name in self.table().origin.constants.iter().flat_map(|source| &source.names) {
            if !names.contains(&&**name) {
                names.push(&**name);
            }
        }
        names
    }

    /// Reads an array that does not run along the rows. It must be the same in every file.
    pub fn constant(&self, name: &str) -> Result<Constant> {
        let sources = self
            .table()
            .origin
            .constants
            .iter()
            .filter(|source| source.names.iter().any(|known| known == name));
        let mut found = sources.map(|source| source.get(name)).collect::<Result<Vec<_>>>()?;
        let Some(last) = found.pop() else {
            bail!(
                Key,
                "there is no constant {name:?}; the dataset has [{}]",
                text::names(self.constant_names())
            );
        };
        let agree = found.iter().all(|other| other.values == last.values);
        ensure!(
            agree,
            Value,
            "{name:?} differs between the sources that are side by side; open one to read it"
        );
        Ok(last)
    }
}
