//! Several fields on one grid, and their levels, as the channels of one column.

use batchwell_column::{
    Buffers, Cast, Column, DType, Dense, Field, Kind, Result, bail, ensure, text,
};
use batchwell_engine::{Arranged, ColumnOf, Fingerprint, MapRows, Mapped, Placement, Repeated};

use crate::{Dataset, dataset::Table, dataset::value::Value};

/// The usual names of a vertical axis, in lower case.
const VERTICAL: [&str; 10] = [
    "level",
    "lev",
    "plev",
    "pressure_level",
    "model_level",
    "isobaricinhpa",
    "hybrid",
    "depth",
    "height",
    "altitude",
];

/// Which fields are stacked, and how.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Stack {
    name: String,
    columns: Vec<String>,
    grid_axes: Option<usize>,
    /// The mean and the deviation of each channel.
    moments: Option<Vec<(f32, f32)>>,
}

impl Stack {
    /// The column `name`, from these columns and constants in their order.
    pub fn new(
        name: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self { name: name.into(), columns, grid_axes: None, moments: None }
    }

    /// How many of the last axes are the grid. By default they are two, or fewer if a field has
    /// fewer after its vertical axis.
    pub fn grid_axes(self, count: usize) -> Self {
        Self { grid_axes: Some(count), ..self }
    }

    /// Takes its mean from each channel, and divides by its deviation unless that is 0.
    pub fn standardized(self, mean: &[f64], deviation: &[f64]) -> Self {
        let pair = |(&mean, &deviation): (&f64, &f64)| {
            (
                if mean.is_nan() { 0.0 } else { mean as f32 },
                if deviation as f32 > 0.0 { deviation as f32 } else { 1.0 },
            )
        };
        Self { moments: Some(mean.iter().zip(deviation).map(pair).collect()), ..self }
    }
}

/// Turns numbers into float32, with NaN for those that are missing.
struct MissingAsNan;

impl MapRows for MissingAsNan {
    fn map(&self, rows: Column, _: &Buffers) -> Result<Column> {
        let dense = rows.dense()?;
        let mut values = dense.to_vec::<f32>()?;
        if let Some(mask) = rows.missing.as_ref().map(Dense::bytes).filter(|_| !values.is_empty()) {
            let each = values.len() / mask.len();
            values
                .chunks_mut(each)
                .zip(mask)
                .filter(|(_, flag)| **flag != 0)
                .for_each(|(gap, _)| gap.fill(f32::NAN));
        }
        Ok(Dense::from_slice(&values).reshaped(dense.rows(), dense.row_shape())?.into())
    }

    fn row_bytes(&self, before: f64) -> f64 {
        before
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

fn shape_of(field: &Field) -> &[usize] {
    if let Kind::Dense(_, shape) = &field.kind { shape } else { &[] }
}

/// The axes of a field that are its grid, unless the user says otherwise.
fn usual_grid_axes(field: &Field) -> Result<usize> {
    let rank = shape_of(field).len();
    let is_vertical = |axis: &String| VERTICAL.contains(&&*axis.to_lowercase());
    let after = field.axes.as_ref().and_then(|axes| axes.iter().rev().position(is_vertical));
    ensure!(
        after != Some(0) || rank == 1,
        Value,
        suggest = ["coords", "grid_axes"],
        "the levels of {:?} are its last axis, and channels come before the grid; take one level with coords=, or pass grid_axes=",
        field.name
    );
    Ok(after.unwrap_or(rank).min(2))
}

impl Dataset {
    /// A constant as a column that has it in every row.
    fn repeated_constant(&self, name: &str) -> Result<ColumnOf> {
        let crate::Constant { values, is_scalar } = self.constant(name)?;
        let mut values = MissingAsNan.map(values, &Buffers::unpooled())?.into_dense()?;
        if !is_scalar {
            let shape = [&[values.rows()], values.row_shape()].concat();
            values = values.reshaped(1, &shape)?;
        }
        let has_gaps = values.as_slice::<f32>()?.iter().any(|value| value.is_nan());
        let (values, rows) = (Column::from(values), [self.table().rows]);
        let mut field = Field::of(name, &values);
        field.axes = self
            .axes_of_constant(name)
            .filter(|axes| axes.len() == shape_of(&field).len())
            .map(Into::into);
        Ok(Repeated::column(if has_gaps { field.marking_missing() } else { field }, values, rows))
    }

    /// A column or a constant as float32, in which NaN stands for any missing value.
    fn as_float32(&self, name: &str) -> Result<ColumnOf> {
        if self.column(name).is_err() && self.constant_names().contains(&name) {
            return self.repeated_constant(name);
        }
        let column = crate::media::decoded_column(self.column(name)?.clone())?;
        let is_real = |dtype: DType| dtype.is_float() || dtype.is_integer() || dtype == DType::Bool;
        let from = match column.field.kind {
            Kind::Dense(dtype, _) if is_real(dtype) && column.field.categories.is_none() => dtype,
            _ => bail!(
                Type,
                "stack() takes arrays of real numbers, and {name:?} is {}",
                column.field.type_name()
            ),
        };
        let field = column.field.with_kind(column.field.kind.with_dtype(DType::F32));
        // A padded window repeats real values, which only its mask tells apart. A padded patch has zeros.
        let is_patch = self.column("@origin").is_ok()
            && column.field.mask_shape[..] == *shape_of(&column.field);
        match from.is_float() && self.table().derived.is_none() || is_patch {
            true => Ok(column.converted(&Cast::between(from, DType::F32)?, field)),
            false => Mapped::column(column, field.marking_missing(), MissingAsNan),
        }
    }

    /// The name of each channel of a field, whose first `outer` axes are not its grid.
    fn channel_names(&self, field: &Field, outer: usize) -> Vec<String> {
        let mut names = vec![field.name.clone()];
        for (axis, &len) in shape_of(field)[..outer].iter().enumerate() {
            let coordinate =
                field.axes.as_ref().and_then(|axes| self.constant(axes.get(axis)?).ok());
            let coordinate = coordinate.map(|own| own.values).filter(|own| own.rows() == len);
            let is_float32 = coordinate
                .as_ref()
                .is_some_and(|own| own.dense().is_ok_and(|own| own.dtype() == DType::F32));
            let label = |at: usize| match coordinate.as_ref().and_then(|own| Value::at(own, at)) {
                Some(Value::Text(text)) => String::from_utf8_lossy(text).into(),
                Some(Value::Float(number)) if is_float32 => (number as f32).to_string(),
                number => number.map_or(at.to_string(), |number| number.to_string()),
            };
            let labels: Vec<String> = (0..len).map(label).collect();
            names = names
                .iter()
                .flat_map(|name| labels.iter().map(move |label| format!("{name}_{label}")))
                .collect();
        }
        names
    }

    /// A view in which some columns are replaced by one of float32, as `[channel, grid...]`.
    pub fn stack(&self, how: &Stack) -> Result<Self> {
        ensure!(!how.columns.is_empty(), Value, "stack() needs at least one column");
        let columns: Vec<ColumnOf> =
            how.columns.iter().map(|name| self.as_float32(name)).collect::<Result<_>>()?;
        let usual = || {
            columns.iter().try_fold(usize::MAX, |least, own| {
                usual_grid_axes(&own.field).map(|own| least.min(own))
            })
        };
        let of_scans = self
            .paths()
            .any(batchwell_formats::is_named_as_scan)
            .then(|| shape_of(&columns[0].field).len());
        let rank = how.grid_axes.or(of_scans).map_or_else(usual, Result::Ok)?;
        let first = columns[0].field.clone();
        let grid = &shape_of(&first)[shape_of(&first).len().saturating_sub(rank)..];
        let grid_names = |field: &Field| {
            field
                .axes
                .as_ref()
                .and_then(|axes| Some(axes[axes.len().checked_sub(rank)?..].to_vec()))
        };
        let (len, mut channels, mut sources) =
            (grid.iter().product::<usize>(), Vec::new(), Vec::new());
        let marks_missing = columns.iter().any(|column| column.field.marks_missing);
        for column in columns {
            let (field, shape) = (&column.field, shape_of(&column.field));
            let described = |field: &Field| {
                grid_names(field).map_or(text::shape(shape_of(field)), |names| {
                    format!("{} on {}", text::shape(shape_of(field)), text::shape(&names))
                })
            };
            ensure!(
                grid.len() == rank
                    && shape.ends_with(grid)
                    && (rank > 0 || how.grid_axes.is_some() || shape.len() <= 1)
                    && grid_names(field)
                        .zip(grid_names(&first))
                        .is_none_or(|(own, theirs)| own == theirs),
                Value,
                suggest = ["grid_axes"],
                "stack() needs one grid in the last axes, but {:?} is {} and {:?} is {}; grid_axes= says how many axes the grid has",
                field.name,
                described(field),
                first.name,
                described(&first)
            );
            let names = self.channel_names(field, shape.len() - rank);
            let place = |nth: usize| {
                let standardised =
                    how.moments.as_ref().and_then(|all| all.get(channels.len() + nth).copied());
                Placement { from: nth * len, to: (channels.len() + nth) * len, len, standardised }
            };
            sources.push((column, (0..names.len()).map(place).collect()));
            channels.extend(names);
        }
        if let Some(moments) = &how.moments {
            ensure!(
                moments.len() == channels.len(),
                Value,
                suggest = ["normalize"],
                "normalize= has {} channels, and the stack has {}",
                moments.len(),
                channels.len()
            );
        }
        let shape = [channels.len()].into_iter().chain(grid.iter().copied()).collect();
        let mut field = Field::new(&how.name, Kind::Dense(DType::F32, shape));
        field.channels = Some(channels.into());
        let stacked =
            Arranged::column(if marks_missing { field.marking_missing() } else { field }, sources)?;
        let others =
            self.table().columns.iter().filter(|column| !how.columns.contains(&column.field.name));
        let columns = [stacked].into_iter().chain(others.cloned()).collect();
        Self::new(Table { columns, ..self.table().clone() }, self.selection().clone())
    }
}
