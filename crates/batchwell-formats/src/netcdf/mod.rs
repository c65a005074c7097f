//! NetCDF: named dimensions and CF decoding, over classic files and over HDF5.

mod cf;
mod classic;
mod enhanced;
mod time;

use std::sync::Arc;

use batchwell_column::{Context, Kind, Result, bail, ensure, text};
use batchwell_engine::ColumnOf;

use crate::{
    Array, Axis, Contents, Entry, Opener, Surroundings,
    contents::no_such_column,
    hdf5::{self, Node},
    registry::{Flavour, Format},
};

pub(crate) const FORMAT: Format = Format {
    name: "netcdf",
    extensions: &["nc", "nc4", "cdf", "netcdf"],
    recognises: |head, _| classic::version(head).is_some(),
    open: |store, opener| match hdf5::has_signature(&*store.open(&batchwell_store::Io::new())?) {
        true => enhanced::open(Node::root(store, opener)?, opener),
        false => classic::open(store, opener),
    },
    flavour: Some(Flavour { recognises: enhanced::recognises, open: enhanced::open }),
};

#[derive(Clone)]
struct Dimension {
    name: String,
    is_unlimited: bool,
}

struct Variable {
    /// As it is stored.
    entry: Entry,
    dimensions: Vec<Dimension>,
}

impl Variable {
    fn axis_of(&self, dimension: &str) -> Option<usize> {
        self.dimensions.iter().position(|known| known.name == dimension)
    }

    fn is_coordinate_of(&self, dimension: &str) -> bool {
        self.entry.name.rsplit('/').next() == Some(dimension)
            && self.dimensions.len() == 1
            && self.axis_of(dimension).is_some()
    }
}

type FindArray = Box<dyn Fn(&str) -> Result<Array> + Send + Sync>;

struct Netcdf {
    file: String,
    variables: Vec<Variable>,
    find: FindArray,
    opener: Arc<Opener>,
}

impl Netcdf {
    fn open(
        file: &str,
        variables: Vec<Variable>,
        find: FindArray,
        opener: &Arc<Opener>,
    ) -> Result<Box<dyn Contents>> {
        let mut known: Vec<&str> =
            variables.iter().flat_map(|v| &v.dimensions).map(|d| &*d.name).collect();
        known.sort_unstable();
        known.dedup();
        let options = &opener.options;
        for name in options.dim.iter().chain(options.region.iter().map(|(name, _)| name)) {
            ensure!(
                known.contains(&&**name),
                Key,
                "there is no dimension {name:?}; the file has {}",
                text::names(&known)
            );
        }
        Ok(Box::new(Self { file: file.into(), variables, find, opener: opener.clone() }))
    }

    fn variable(&self, name: &str) -> Result<&Variable> {
        let name = name.trim_start_matches('/');
        self.variables
            .iter()
            .find(|known| known.entry.name == name)
            .ok_or_else(|| no_such_column(name, self))
    }

    /// The dimension that `dim=` names, else one that is unlimited, else time, else the first of
    /// the largest variable. Of the `named` variables, if there are any, all must have it.
    fn row_dimension<'a>(&'a self, named: &[&'a Variable]) -> Option<&'a str> {
        let all: Vec<&Variable> =
            if named.is_empty() { self.variables.iter().collect() } else { named.into() };
        let size = |variable: &&&Variable| {
            variable.entry.shape.iter().fold(1u64, |all, &len| all.saturating_mul(len.max(1)))
        };
        let mut by_size: Vec<&&Variable> = all.iter().collect();
        by_size.sort_by_key(|variable| std::cmp::Reverse(size(variable)));
        let shared = || {
            let dimensions = by_size.iter().flat_map(|variable| &variable.dimensions);
            dimensions
                .filter(|dimension| named.iter().all(|v| v.axis_of(&dimension.name).is_some()))
        };
        let is_time = |dimension: &&Dimension| {
            ["time", "valid_time"].contains(&&*dimension.name.to_lowercase())
        };
        let found = shared()
            .find(|d| d.is_unlimited)
            .or_else(|| shared().find(is_time))
            .or_else(|| shared().next());
        let any = || by_size.first()?.dimensions.first();
        self.opener.options.dim.as_deref().or(found.or_else(any).map(|dimension| &*dimension.name))
    }

    /// The variable within `region=`, with `row_axis` first.
    fn view(&self, variable: &Variable, array: &Array, row_axis: usize) -> Result<Vec<Axis>> {
        let mut view = array.whole();
        for (dimension, axis) in variable.dimensions.iter().zip(&mut view) {
            if let Some((_, slice)) =
                self.opener.options.region.iter().find(|(name, _)| *name == dimension.name)
            {
                *axis = slice.of(*axis).at(|| format!("region= for {:?}", dimension.name))?;
            }
        }
        view[..=row_axis].rotate_right(1);
        Ok(view)
    }

    /// The decoded variable along `row_axis`, and whether it has no axis left to count rows.
    fn column(
        &self,
        variable: &Variable,
        row_axis: usize,
        decode: bool,
        notes: bool,
    ) -> Result<(ColumnOf, bool)> {
        let name = &variable.entry.name;
        let array = (self.find)(name)?;
        let view = self.view(variable, &array, row_axis)?;
        let is_last_axis =
            |view: &[Axis]| view[view.len() - 1].axis + 1 == variable.dimensions.len();
        if decode && array.is_characters() && is_last_axis(&view) && (view.len() > 1 || !notes) {
            let place = format!("{}: {name:?}", self.file);
            return Ok((array.characters_as_text(&view, place)?, view.len() == 1));
        }
        let stored = array.stepped(view)?;
        let column = match decode {
            true => self.decode(stored, &array, notes).at(|| format!("{name:?}"))?,
            false => stored,
        };
        Ok((column, variable.dimensions.is_empty()))
    }

    fn named<'a>(&'a self, names: &[String]) -> Result<(Vec<&'a Variable>, &'a str)> {
        let named: Vec<&Variable> =
            names.iter().map(|name| self.variable(name)).collect::<Result<_>>()?;
        match self.row_dimension(&named) {
            Some(rows) => Ok((named, rows)),
            None => bail!(
                Value,
                "{} has no dimension; read it from ds.constants, or with bw.array",
                text::names(names)
            ),
        }
    }
}

impl Contents for Netcdf {
    fn entries(&self) -> Vec<Entry> {
        let rows = self.row_dimension(&[]);
        let entry = |variable: &Variable| {
            let mut entry = variable.entry.clone();
            let row_axis = rows.and_then(|rows| variable.axis_of(rows));
            entry.dimensions =
                variable.dimensions.iter().map(|dimension| dimension.name.clone()).collect();
            if let Some(axis) = row_axis {
                entry.shape[..=axis].rotate_right(1);
                entry.dimensions[..=axis].rotate_right(1);
                entry.chunks.iter_mut().for_each(|chunks| chunks[..=axis].rotate_right(1));
            }
            if let Ok(Kind::Dense(_, inner)) = &entry.kind {
                let decoded = self.whole(&entry.name).map(|(column, _)| column.field.kind.dtype());
                entry.kind = decoded.map(|dtype| {
                    dtype.map_or(Kind::Text, |dtype| Kind::Dense(dtype, inner.clone()))
                });
            }
            Entry {
                is_default: row_axis.is_some()
                    || variable.dimensions.is_empty() && entry.kind.is_err(),
                ..entry
            }
        };
        self.variables.iter().map(entry).collect()
    }

    fn array(&self, name: &str) -> Result<Array> {
        (self.find)(&self.variable(name)?.entry.name)
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        let ((named, rows), options) = (self.named(names)?, &self.opener.options);
        ensure!(
            options.region.iter().all(|(name, _)| name != rows),
            Value,
            "region= cannot cut {rows:?}, which counts the rows; use subset"
        );
        let column = |variable: &&Variable| {
            let Variable { entry: Entry { name, kind, .. }, dimensions } = variable;
            kind.clone().at(|| format!("{name:?} cannot be read"))?;
            let Some(axis) = variable.axis_of(rows) else {
                let own = text::list(dimensions.iter().map(|dimension| &dimension.name));
                bail!(
                    Value,
                    "{name:?} ({own}) lacks the rows' dimension {rows:?}; read it from ds.constants, or pass another dim="
                );
            };
            Ok(self.column(variable, axis, !options.undecoded, true)?.0)
        };
        named.iter().map(column).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        self.column(self.variable(name)?, 0, !self.opener.options.undecoded, false)
    }

    fn surroundings(&self, names: &[String]) -> Result<Surroundings> {
        let (named, rows) = self.named(names)?;
        let readable = || self.variables.iter().filter(|variable| variable.entry.kind.is_ok());
        let constants = || readable().filter(|variable| variable.axis_of(rows).is_none());
        // The latitudes of a curved grid have two axes, and are named in an attribute.
        let listed = |variable: &&Variable| {
            Some(
                (self.find)(&variable.entry.name)
                    .ok()?
                    .attributes()
                    .text("coordinates")?
                    .to_owned(),
            )
        };
        let auxiliary: Vec<String> = named.iter().filter_map(listed).collect();
        let is_axis = |constant: &&Variable| {
            named
                .iter()
                .flat_map(|variable| &variable.dimensions)
                .any(|d| constant.is_coordinate_of(&d.name))
                || !constant.dimensions.is_empty()
                    && auxiliary
                        .iter()
                        .flat_map(|names| names.split(' '))
                        .any(|name| name == constant.entry.name)
        };
        let name = |variable: &Variable| variable.entry.name.clone();
        let coordinate = |variable: &Variable| {
            self.comparable(
                self.column(variable, 0, true, false)?.0,
                &(self.find)(&variable.entry.name)?,
            )
        };
        let dimensions = |variable: &&Variable| {
            let mut names: Vec<String> =
                variable.dimensions.iter().map(|dimension| dimension.name.clone()).collect();
            variable.axis_of(rows).inspect(|&axis| names[..=axis].rotate_right(1));
            names
        };
        Ok(Surroundings {
            constants: constants().map(name).collect(),
            axes: constants().filter(is_axis).map(name).collect(),
            dimensions: named.iter().map(dimensions).collect(),
            coordinate: readable()
                .find(|variable| variable.is_coordinate_of(rows))
                .map(coordinate)
                .transpose()?,
        })
    }

    fn is_bare(&self) -> bool {
        false
    }
}
