//! Arrays that do not run along the rows, such as a grid's latitudes or the annotations of genes.

use std::{collections::HashSet, sync::Arc};

use batchwell_column::{
    Buffers, Column, Context, DType, Field, Result, Span, bail, ensure, interleave, text,
};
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

/// What the names of a matrix's gene annotations start with, before `var`.
fn prefix_of(matrix: &str) -> &str {
    matrix.find("layers/").map(|at| &matrix[..at]).or(matrix.strip_suffix('X')).unwrap_or_default()
}

impl Constants {
    pub(crate) fn read(contents: &dyn Contents, name: &str) -> Result<Constant> {
        let (column, is_scalar) = contents.whole(name)?;
        Ok(Constant { values: Scanner::all(&spell_out(column)?.alone()?)?, is_scalar })
    }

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
            .map(|name| Ok((name.clone(), Self::read(&*self.files[0].1, name)?.values)))
            .collect()
    }

    /// Makes the gene annotations of the matrix `stored` follow the genes that it is served with.
    pub(crate) fn follow_genes(&mut self, stored: &str, genes: Option<Arc<Column>>) {
        self.genes.extend(genes.map(|genes| (prefix_of(stored).into(), genes)));
    }

    /// The genes that `mask` marks, unless it belongs to another modality than the matrix `stored`.
    pub(crate) fn marked_genes(&self, stored: &str, mask: &str) -> Result<Option<Vec<String>>> {
        let prefix = mask.split_once("var/").map_or("", |(prefix, _)| prefix);
        let is_known = self.names.iter().any(|name| name == mask);
        let masks = || text::names(self.names.iter().filter(|name| name.contains("var/")));
        ensure!(
            is_known,
            Key,
            suggest = ["genes"],
            "genes= names the mask {mask:?}, but the annotations that all files have are [{}]",
            masks()
        );
        if prefix_of(stored).trim_end_matches("raw/") != prefix.trim_end_matches("raw/") {
            return Ok(None);
        }
        let marked = |(store, contents): &(Arc<dyn Store>, Arc<dyn Contents>)| {
            let read = |name: &str| Self::read(&**contents, name).in_file(|| store.name());
            let (flags, names) = (read(mask)?.values, read(&format!("{prefix}var_names"))?.values);
            let Some(flags) = flags.dense().ok().filter(|flags| flags.dtype() == DType::Bool)
            else {
                bail!(
                    Type,
                    file = store.name(),
                    suggest = ["genes"],
                    "{mask:?} does not hold booleans, so it is no mask; pass the names of the genes"
                );
            };
            let names = names.strings()?.iter().zip(flags.bytes()).filter(|(_, flag)| **flag != 0);
            Ok(names
                .map(|(name, _)| String::from_utf8_lossy(name).into_owned())
                .collect::<Vec<_>>())
        };
        let first = marked(&self.files[0])?;
        for file in &self.files[1..] {
            ensure!(
                HashSet::<&String>::from_iter(&marked(file)?) == HashSet::from_iter(&first),
                Value,
                file = file.0.name(),
                suggest = ["genes"],
                "its {mask:?} marks other genes than that of {}; pass the names of the genes",
                self.files[0].0.name()
            );
        }
        Ok(Some(first))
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
            Self::read(&*self.files[nth].1, name).in_file(|| self.files[nth].0.name())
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
        if name.ends_with("var_names") {
            return Ok(Constant { values: Column::clone(genes), is_scalar: false });
        }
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
        let blank = Span { part: columns.len(), start: 0, len: 1 };
        if spans.iter().any(Option::is_none) {
            columns.push(Field::of(name, &columns[0]).blank()?);
        }
        let spans: Vec<Span> = spans.into_iter().map(|span| span.unwrap_or(blank)).collect();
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

    /// The names of the axes of a constant, if its file has them.
    pub(crate) fn axes_of_constant(&self, name: &str) -> Option<Vec<String>> {
        let has_it = |source: &&Constants| source.names.iter().any(|known| known == name);
        self.table().origin.constants.iter().find(has_it)?.files[0].1.axis_names(name)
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
