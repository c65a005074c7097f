//! The NetCDF data model and the CF conventions: named dimensions, coordinates and decoding.

mod calendar;
mod decode;
mod labels;
mod missing;
mod select;
mod time;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Context, Kind, Location, Result, bail, ensure, text};
use batchwell_engine::ColumnOf;
use batchwell_store::Io;
pub use calendar::ModelTime;
pub use labels::Labels;
use select::Chosen;

use crate::{
    Array, Axis, Contents, CoordinatesAndConstants, Entry, Opener, Selector,
    containers::{hdf5, netcdf3},
    format::{Convention, Dimension, Format, Group, Role, Variable, extension, no_such_column},
};

const EXTENSIONS: &[&str] = &["nc", "nc4", "cdf", "netcdf"];

pub(crate) const FORMAT: Format = Format {
    name: "netcdf",
    extensions: EXTENSIONS,
    score: |probe| probe.by_content(netcdf3::version(probe.head).is_some()),
    open: |store, opener| match hdf5::has_signature(&*store.open(&Io::new())?) {
        true => open(hdf5::root(store, opener)?, opener),
        false => open(netcdf3::root(store)?, opener),
    },
    role: Role::Convention(Convention {
        // An old NetCDF-4 file may differ from plain HDF5 in nothing but its extension.
        recognises: |root, path, options| {
            options.dim.is_some()
                || EXTENSIONS.contains(&&*extension(path))
                || root.names_dimensions()
                || hdf5::is_netcdf4(root)
        },
        open,
    }),
};

impl Variable {
    fn axis_of(&self, dimension: &str) -> Option<usize> {
        self.dimensions.iter().position(|known| known.name == dimension)
    }

    /// The path of the variable's group, with a slash at its end unless it is the root.
    fn group(&self) -> &str {
        &self.entry.name[..self.entry.name.rfind('/').map_or(0, |slash| slash + 1)]
    }

    fn is_coordinate_of(&self, dimension: &str) -> bool {
        self.entry.name.rsplit('/').next() == Some(dimension)
            && self.dimensions.len() == 1
            && self.axis_of(dimension).is_some()
    }
}

struct Netcdf {
    file: String,
    variables: Vec<Variable>,
    opener: Arc<Opener>,
    /// What `coords=` takes of each coordinate, by its name, once that was read.
    chosen: Mutex<HashMap<String, Chosen>>,
}

pub(super) fn open(root: Arc<dyn Group>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let variables = root.variables()?;
    let mut known: Vec<&str> =
        variables.iter().flat_map(|v| &v.dimensions).map(|d| &*d.name).collect();
    known.sort_unstable();
    known.dedup();
    opener.dimensions().extend(known.iter().map(|name| name.to_string()));
    if let Some(name) = &opener.options.dim {
        ensure!(
            known.contains(&&**name),
            Key,
            "there is no dimension {name:?}; the file has {}",
            text::names(&known)
        );
    }
    Ok(Box::new(Netcdf {
        file: root.store().name().into(),
        variables,
        opener: opener.clone(),
        chosen: Mutex::default(),
    }))
}

fn is_time(dimension: &Dimension) -> bool {
    ["time", "valid_time"].contains(&&*dimension.name.to_lowercase())
}

impl Netcdf {
    fn variable(&self, name: &str) -> Result<&Variable> {
        let name = name.trim_start_matches('/');
        self.variables
            .iter()
            .find(|known| known.entry.name == name)
            .ok_or_else(|| no_such_column(name, self))
    }

    /// The coordinate of one of a variable's dimensions. It is in the same group, or in the nearest one above.
    fn coordinate(&self, of: &Variable, dimension: &str) -> Option<&Variable> {
        let visible = self.variables.iter().filter(|variable| {
            variable.is_coordinate_of(dimension) && of.group().starts_with(variable.group())
        });
        visible.max_by_key(|variable| variable.group().len())
    }

    /// Chooses the dimension that counts rows. It is the one that `dim=` names, or else an
    /// unlimited one, or else time, or else the first of the largest variable. A dimension that all
    /// `named` variables have is preferred.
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
        let found = shared()
            .find(|d| d.is_unlimited)
            .or_else(|| shared().find(|d| is_time(d)))
            .or_else(|| shared().next());
        let any = || by_size.first()?.dimensions.first();
        self.opener.options.dim.as_deref().or(found.or_else(any).map(|dimension| &*dimension.name))
    }

    /// The axes of the variable within `region=`, with `row_axis` first.
    fn view(&self, variable: &Variable, array: &Array, row_axis: usize) -> Result<Vec<Axis>> {
        let mut view = array.whole();
        for (dimension, axis) in variable.dimensions.iter().zip(&mut view) {
            if let Some((_, slice)) =
                self.opener.options.region.iter().find(|(name, _)| *name == dimension.name)
            {
                if let Some(stop) = slice.stop.filter(|&stop| stop > axis.len as i64) {
                    self.opener.warn(format!(
                        "region= counts indices, not coordinates, and {:?} has only {}, so the stop {stop} is taken as its end; a stop of None silences this",
                        dimension.name, axis.len
                    ));
                }
                *axis = slice.of(*axis).map_err(|failure| {
                    failure.at(format!("region= for {:?}", dimension.name)).suggesting(&["region"])
                })?;
            }
        }
        view[..=row_axis].rotate_right(1);
        Ok(view)
    }

    /// What `coords=` takes of one axis of a variable.
    fn chosen(&self, variable: &Variable, axis: usize) -> Result<Option<Chosen>> {
        let (options, dimension) = (&self.opener.options, &variable.dimensions[axis]);
        if options.is_static && is_time(dimension) && variable.entry.shape[axis] == 1 {
            return Ok(Some(Chosen { indices: [0].into(), is_dropped: true }));
        }
        let Some((name, selector)) =
            options.coords.iter().find(|(name, _)| *name == dimension.name)
        else {
            return Ok(None);
        };
        ensure!(
            options.region.iter().all(|(other, _)| other != name),
            Value,
            suggest = ["coords", "region"],
            "coords= and region= both name {name:?}; use one of them"
        );
        let fits = |own: &&Variable| own.entry.shape == [variable.entry.shape[axis]];
        let Some(coordinate) = self.coordinate(variable, name).filter(fits) else {
            bail!(
                Key,
                suggest = ["coords", "region"],
                "{name:?} has no coordinate for coords= to look in; region= takes its indices"
            );
        };
        let known = || self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(chosen) = known().get(&coordinate.entry.name) {
            return Ok(Some(chosen.clone()));
        }
        let indices = Labels::read(&[self.comparable(coordinate)?])?.select(selector)?;
        let is_dropped = matches!(selector, Selector::One(_)) && indices.len() == 1;
        let chosen = Chosen { indices: indices.into(), is_dropped };
        known().insert(coordinate.entry.name.clone(), chosen.clone());
        Ok(Some(chosen))
    }

    /// Opens the variable. Its rows lie along `row_axis`, which the dataset selects from once its
    /// files are joined, or else along its first axis. The flag is true if it has no axis left for
    /// rows, and so is a single value.
    fn column(
        &self,
        variable: &Variable,
        row_axis: Option<usize>,
        decode: bool,
        warns: bool,
    ) -> Result<(ColumnOf, bool)> {
        let (name, array) = (&variable.entry.name, variable.open()?);
        let of_axis =
            |axis| if Some(axis) == row_axis { Ok(None) } else { self.chosen(variable, axis) };
        let chosen = (0..variable.dimensions.len()).map(of_axis).collect::<Result<Vec<_>>>()?;
        let is_kept = |axis: &usize| chosen[*axis].as_ref().is_none_or(|own| !own.is_dropped);
        let row_axis = row_axis.or((0..chosen.len()).find(is_kept));
        let view = self.view(variable, &array, row_axis.unwrap_or(0))?;
        let is_last_axis = view[view.len() - 1].axis + 1 == variable.dimensions.len();
        if decode && array.is_characters() && is_last_axis && (view.len() > 1 || !warns) {
            let (is_single, location) = (view.len() == 1, Location::of_column(&self.file, name));
            let text = select::column(&array, view, &chosen, |view| {
                array.characters_as_text(&view, location.clone())
            })?;
            return Ok((
                missing::strings(missing::transcoded(text, &array)?, array.attributes())?,
                is_single,
            ));
        }
        let axes = view
            .iter()
            .skip(1)
            .map(|own| own.axis)
            .filter(|axis| *axis < chosen.len() && is_kept(axis));
        let axes = axes.map(|axis| variable.dimensions[axis].name.clone()).collect();
        let mut stored = select::column(&array, view, &chosen, |view| array.stepped(view))?;
        stored.field.axes = Some(axes);
        let column = match decode {
            true => self.decode(stored, &array, warns).at(|| format!("{name:?}"))?,
            false => stored,
        };
        Ok((column, row_axis.is_none()))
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
                let decodes = !self.opener.options.undecoded;
                let is_chosen = |axis: &usize| {
                    self.opener
                        .options
                        .coords
                        .iter()
                        .any(|(name, _)| *name == variable.dimensions[*axis].name)
                };
                let decoded = self
                    .column(variable, row_axis.filter(is_chosen), decodes, false)
                    .map(|(column, _)| column.field.kind.dtype());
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
        self.variable(name)?.open()
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        let ((named, rows), options) = (self.named(names)?, &self.opener.options);
        ensure!(
            options.region.iter().all(|(name, _)| name != rows),
            Value,
            suggest = ["region"],
            "region= cannot cut {rows:?}, which counts the rows; use subset"
        );
        let column = |variable: &&Variable| {
            let Variable { entry: Entry { name, kind, .. }, dimensions, .. } = variable;
            kind.clone().at(|| format!("{name:?} cannot be read"))?;
            let Some(axis) = variable.axis_of(rows) else {
                let own = text::list(dimensions.iter().map(|dimension| &dimension.name));
                bail!(
                    Value,
                    suggest = ["dim"],
                    "{name:?} ({own}) lacks the rows' dimension {rows:?}; read it from ds.constants, or pass another dim="
                );
            };
            Ok(self.column(variable, Some(axis), !options.undecoded, true)?.0)
        };
        named.iter().map(column).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        self.column(self.variable(name)?, None, !self.opener.options.undecoded, false)
    }

    fn axis_names(&self, name: &str) -> Option<Vec<String>> {
        let variable = self.variable(name).ok()?;
        let is_kept =
            |axis: &usize| !matches!(self.chosen(variable, *axis), Ok(Some(own)) if own.is_dropped);
        Some(
            (0..variable.dimensions.len())
                .filter(is_kept)
                .map(|axis| variable.dimensions[axis].name.clone())
                .collect(),
        )
    }

    fn steps(&self, name: &str) -> Result<ColumnOf> {
        let (array, options) = (self.array(name)?, &self.opener.options);
        ensure!(
            options.coords.is_empty() && options.region.is_empty(),
            Value,
            suggest = ["rows", "coords", "region"],
            "rows=\"steps\" cannot be combined with coords= or region=; use patches()"
        );
        if options.undecoded { array.steps() } else { self.decode(array.steps()?, &array, true) }
    }

    fn coordinates_and_constants(&self, names: &[String]) -> Result<CoordinatesAndConstants> {
        let (named, rows) = self.named(names)?;
        let readable = || self.variables.iter().filter(|variable| variable.entry.kind.is_ok());
        let constants = || readable().filter(|variable| variable.axis_of(rows).is_none());
        // The latitudes of a curvilinear grid have two axes, so only an attribute marks them as
        // coordinates.
        let listed = |variable: &&Variable| {
            Some(variable.open().ok()?.attributes().text("coordinates")?.to_owned())
        };
        let auxiliary: Vec<String> = named.iter().filter_map(listed).collect();
        let is_axis = |constant: &&Variable| {
            let is_coordinate_for = |variable: &&Variable| {
                variable.dimensions.iter().any(|dimension| {
                    constant.is_coordinate_of(&dimension.name)
                        && self
                            .coordinate(variable, &dimension.name)
                            .is_some_and(|own| std::ptr::eq(own, *constant))
                })
            };
            named.iter().any(is_coordinate_for)
                || !constant.dimensions.is_empty()
                    && auxiliary
                        .iter()
                        .flat_map(|names| names.split(' '))
                        .any(|name| name == constant.entry.name)
        };
        let name = |variable: &Variable| variable.entry.name.clone();
        let all: Vec<&Variable> = self.variables.iter().collect();
        let coordinate = (if named.is_empty() { &all } else { &named })
            .iter()
            .find_map(|variable| self.coordinate(variable, rows))
            .filter(|variable| variable.entry.kind.is_ok());
        let served =
            |variable| self.column(variable, Some(0), !self.opener.options.undecoded, false);
        let dimensions = |variable: &&Variable| {
            let mut names: Vec<String> =
                variable.dimensions.iter().map(|dimension| dimension.name.clone()).collect();
            variable.axis_of(rows).inspect(|&axis| names[..=axis].rotate_right(1));
            names
        };
        Ok(CoordinatesAndConstants {
            constants: constants().map(name).collect(),
            axes: constants().filter(is_axis).map(name).collect(),
            dimensions: named.iter().map(dimensions).collect(),
            coordinate: coordinate.map(|variable| self.comparable(variable)).transpose()?,
            served_coordinate: coordinate.map(served).transpose()?.map(|(column, _)| column),
            row_dimension: Some(rows.into()),
            row_names: None,
        })
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
