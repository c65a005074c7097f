//! Rows that are random boxes of another dataset's rows.

mod foreground;
mod pictures;
mod placer;
mod reader;

use std::{ops::Range, sync::Arc};

use batchwell_column::{Field, Kind, Result, Shape, ensure, error, text};
use batchwell_engine::Reader;
use batchwell_formats::is_named_as_scan;
use batchwell_order::Key;
use placer::{Placer, Places};

use crate::Dataset;
use crate::dataset::{Cover, Derived, at_anchors};

/// How patches are cut.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Patches {
    shape: Vec<usize>,
    per_row: u64,
    seed: u64,
    first_axes: bool,
    columns: Option<Vec<String>>,
    #[serde(default)]
    pad: bool,
    /// A mask, and the share of the patches that are centred on it.
    #[serde(default)]
    around: Option<(String, f64)>,
    /// For tiles, the share of each that the next one covers too.
    #[serde(default)]
    overlap: Option<f64>,
}

impl Patches {
    /// One patch of this shape from each row, along the last axes of every column that has enough.
    pub fn new(shape: impl Into<Vec<usize>>) -> Self {
        Self {
            shape: shape.into(),
            per_row: 1,
            seed: 0,
            first_axes: false,
            columns: None,
            pad: false,
            around: None,
            overlap: None,
        }
    }

    /// Tiles of this shape that cover each row, in place of random patches. Neighbours share at
    /// least `overlap` of their length, and a row that is too small is padded.
    pub fn tiles(shape: impl Into<Vec<usize>>, overlap: f64) -> Self {
        Self { pad: true, overlap: Some(overlap), ..Self::new(shape) }
    }

    /// Fills a row that is smaller than a patch with zeros at its end, which are marked as missing.
    pub fn pad(self, pad: bool) -> Self {
        Self { pad, ..self }
    }

    /// Centres this share of the patches on a value of `mask` that is not 0.
    pub fn around(self, mask: impl Into<String>, share: f64) -> Self {
        Self { around: Some((mask.into(), share)), ..self }
    }

    /// The patches from each row.
    pub fn per_row(self, per_row: u64) -> Self {
        Self { per_row, ..self }
    }

    /// With the epoch, this decides where patches lie.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Cuts the first axes of a row, as for images whose channels come last.
    pub fn first_axes(self, first_axes: bool) -> Self {
        Self { first_axes, ..self }
    }

    /// Cuts only these columns. The others come whole.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The axes that are cut, in a row of `rank` axes.
    fn axes(&self, rank: usize) -> Range<usize> {
        if self.first_axes { 0..self.shape.len() } else { rank - self.shape.len()..rank }
    }

    /// The shape of a patch of a row of this shape.
    fn of(&self, row: &Shape) -> Shape {
        let mut shape = row.clone();
        shape[self.axes(row.len())].copy_from_slice(&self.shape);
        shape
    }
}

/// The shape of a row of the one column of `reader`, if its rows are arrays.
fn shape_of(reader: &Reader, row: u64) -> Option<Shape> {
    match &reader.fields()[0] {
        Field { kind: Kind::Dense(_, shape), .. } => Some(shape.clone()),
        Field { rows_are_arrays: true, .. } if row < reader.rows() => reader.row_shape(0, row),
        // With no rows, only the number of axes is known.
        Field { rows_are_arrays: true, kind, .. } => {
            let depth = std::iter::successors(Some(kind), |kind| {
                if let Kind::Ragged(items) = kind { Some(&**items) } else { None }
            })
            .count()
                - 1;
            let Kind::Dense(_, inner) = kind.innermost() else { return None };
            Some(std::iter::repeat_n(0, depth).chain(inner.iter().copied()).collect())
        }
        _ => None,
    }
}

/// Refuses columns that have no room for a patch, or in which one origin would mean different places.
/// Returns whether some row must be padded.
fn check(cut: &[&Reader], how: &Patches) -> Result<bool> {
    let mut is_padded = false;
    let varies = cut.iter().any(|reader| reader.fields()[0].rows_are_arrays);
    let (first, wanted) = (&cut[0].fields()[0].name, text::shape(&how.shape));
    for row in 0..if varies { cut[0].rows() } else { 1 } {
        let shape = |reader, row| shape_of(reader, row).unwrap_or_default();
        let lengths = |shape: &Shape| shape[how.axes(shape.len())].to_vec();
        for reader in cut {
            let (name, own, theirs) =
                (&reader.fields()[0].name, shape(reader, row), shape(cut[0], row));
            let found = format!("row {row} of {name:?} has the shape {}", text::shape(&own));
            ensure!(
                lengths(&own) == lengths(&theirs),
                Value,
                suggest = ["columns", "axes"],
                "{found}, and of {first:?} {}; say which to cut with columns=, or which axes with axes=",
                text::shape(&theirs)
            );
            is_padded |= lengths(&own).iter().zip(&how.shape).any(|(len, wanted)| len < wanted);
            ensure!(
                how.pad || !is_padded,
                Value,
                suggest = ["axes", "pad"],
                "{found}, too small for a patch of {wanted}; pass pad=True, leave it out with subset, or say which axes with axes="
            );
            ensure!(
                how.of(&own) == how.of(&shape(reader, 0)),
                Value,
                "{found}, which differs from row 0 along an axis that is not cut"
            );
        }
    }
    Ok(is_padded)
}

impl Dataset {
    fn places(&self, how: &Patches, leader: &Reader) -> Result<Places> {
        if let Some(overlap) = how.overlap {
            ensure!(
                (0.0..1.0).contains(&overlap),
                Value,
                suggest = ["overlap"],
                "overlap must be at least 0 and below 1, not {overlap}"
            );
            ensure!(
                how.per_row == 1 && how.around.is_none(),
                Value,
                "tiles take neither per_row nor around"
            );
            return Ok(Places::grid(how, overlap, leader));
        }
        let Some((name, share)) = &how.around else { return Ok(Places::Anywhere) };
        ensure!(
            (0.0..=1.0).contains(share),
            Value,
            suggest = ["share"],
            "share must be from 0 to 1, not {share}"
        );
        let mask = self.measured_reader(name)?;
        let has_axes = shape_of(&mask, 0).is_some_and(|shape| shape.len() >= how.shape.len());
        ensure!(
            has_axes,
            Value,
            suggest = ["around"],
            "around= needs a mask with the axes that are cut, and {name:?} is {}",
            mask.fields()[0].type_name()
        );
        check(&[leader, &mask], how)?;
        Ok(Places::Around(self.foreground(&mask)?, mask, *share))
    }

    /// A view whose rows are tiles that cover these rows; see [`Patches::tiles`]. The columns `@row`
    /// and `@origin` say where each lies.
    pub fn tiles(&self, shape: impl Into<Vec<usize>>, overlap: f64) -> Result<Self> {
        self.patches(&Patches::tiles(shape, overlap))
    }

    /// A view with `per_row` random patches of each row, which lie elsewhere in each epoch.
    pub fn patches(&self, how: &Patches) -> Result<Self> {
        let rank = how.shape.len();
        ensure!(
            rank > 0 && !how.shape.contains(&0),
            Value,
            "a patch needs one or more lengths, each at least 1"
        );
        ensure!(
            how.per_row > 0 && self.len().saturating_mul(how.per_row) <= 1 << 62,
            Value,
            suggest = ["per_row"],
            "per_row={} is impossible",
            how.per_row
        );
        let readers: Vec<Reader> = self
            .fields()
            .iter()
            .map(|field| {
                match how.columns.as_ref().is_none_or(|names| names.contains(&field.name)) {
                    true if field.picture.is_some() => self.measured_reader(&field.name),
                    _ => self.encoded_reader(&field.name),
                }
            })
            .collect::<Result<_>>()?;
        let has_axes =
            |reader: &Reader| shape_of(reader, 0).is_some_and(|shape| shape.len() >= rank);
        for name in how.columns.iter().flatten() {
            ensure!(
                has_axes(&self.measured_reader(name)?),
                Value,
                "{name:?} is no array of {rank} or more axes, so it cannot be cut"
            );
        }
        let is_cut = |reader: &&Reader| {
            has_axes(reader)
                && how.columns.as_ref().is_none_or(|names| names.contains(&reader.fields()[0].name))
        };
        let cut: Vec<&Reader> = readers.iter().filter(is_cut).collect();
        let leader = cut.first().ok_or_else(|| {
            error!(Value, "no column is an array of {rank} or more axes, in {self:?}")
        })?;
        // The last axis of a picture is its channels.
        let pictures = || cut.iter().filter(|reader| reader.fields()[0].picture.is_some());
        let how = &how.clone().first_axes(how.first_axes || pictures().next().is_some());
        ensure!(
            rank > 2
                || pictures()
                    .all(|reader| shape_of(reader, 0).is_some_and(|shape| shape.len() == 3)),
            Value,
            "a patch of a window of pictures needs three lengths: frames, height and width"
        );
        let is_padded = check(&cut, how)?;

        let placer = Arc::new(Placer {
            how: how.clone(),
            leader: (*leader).clone(),
            places: self.places(how, leader)?,
            is_padded,
            is_of_scans: self.paths().any(is_named_as_scan),
            key: Key::new(how.seed, "patch").with(
                std::iter::successors(self.table().derived.as_ref(), |derived| {
                    derived.base.table().derived.as_ref()
                })
                .count() as u64,
            ),
        });
        let cover: Arc<dyn Cover> = placer.clone();
        let column = |reader: &Reader| {
            let column = match shape_of(reader, 0).filter(|_| is_cut(&reader)) {
                Some(shape) => reader::column(reader.clone(), placer.clone(), &shape)?,
                None => at_anchors(reader.clone(), &cover),
            };
            Ok((column, reader.fields()[0].name.clone()))
        };
        let mut sources: Vec<_> = readers.iter().map(column).collect::<Result<_>>()?;
        let hidden = placer.columns();
        if how.overlap.is_some() {
            sources.retain(|(_, name)| hidden.iter().all(|own| own.field.name != *name));
            sources.extend(hidden.iter().map(|own| (own.clone(), own.field.name.clone())));
        }
        Derived { base: self.clone(), cover, sources }.dataset(hidden, Arc::default())
    }
}
