//! Rows that are random boxes of another dataset's rows.

mod pictures;
mod reader;

use std::{ops::Range, sync::Arc};

use batchwell_column::{DType, Dense, Field, Kind, Result, Shape, ensure, error, text};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use batchwell_order::Key;
use futures_util::FutureExt;

use crate::Dataset;
use crate::dataset::{Cover, Derived, Leak, at_anchors};

/// How patches are cut.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Patches {
    shape: Vec<usize>,
    per_row: u64,
    seed: u64,
    first_axes: bool,
    columns: Option<Vec<String>>,
}

impl Patches {
    /// One patch of this shape from each row, along the last axes of every column that has enough.
    pub fn new(shape: impl Into<Vec<usize>>) -> Self {
        Self { shape: shape.into(), per_row: 1, seed: 0, first_axes: false, columns: None }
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

/// Where patches lie.
struct Placer {
    how: Patches,
    /// A column that is cut. All have the same lengths along the cut axes.
    leader: Reader,
    /// Differs for patches of patches.
    key: Key,
}

impl Placer {
    fn origin(&self, patch: u64, epoch: u64) -> Vec<u64> {
        let row = self.leader.row_shape(0, self.anchor(patch)).unwrap_or_default();
        let key = self.key.with(epoch).with(patch);
        let room = row[self.how.axes(row.len())]
            .iter()
            .zip(&self.how.shape)
            .map(|(len, wanted)| (len - wanted + 1) as u64);
        room.zip(0..).map(|(room, axis)| key.with(axis).below(room)).collect()
    }

    /// The box of a row of this shape.
    fn region(&self, row: &Shape, origin: &[u64]) -> Vec<Range<u64>> {
        let mut region: Vec<Range<u64>> = row.iter().map(|&len| 0..len as u64).collect();
        for (axis, (&start, &len)) in
            self.how.axes(row.len()).zip(origin.iter().zip(&self.how.shape))
        {
            region[axis] = start..start + len as u64;
        }
        region
    }
}

impl Cover for Placer {
    fn rows(&self) -> u64 {
        self.leader.rows() * self.how.per_row
    }

    fn anchor(&self, patch: u64) -> u64 {
        patch / self.how.per_row
    }

    fn span(&self, patch: u64) -> Range<u64> {
        self.anchor(patch)..self.anchor(patch) + 1
    }

    fn leak(&self) -> Option<Leak> {
        (self.how.per_row > 1).then_some(|| error!(Value, suggest = ["by"], "a shuffled split would put patches of one row in several parts; split before patches(), or pass by="))
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.numbers(&[self.how.per_row, self.how.seed, self.how.first_axes.into()]);
    }
}

/// The virtual column with the first corner of each patch.
struct Origins(Arc<Placer>, [Field; 1]);

impl ColumnReader for Origins {
    fn fields(&self) -> &[Field] {
        &self.1
    }

    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(8.0 * self.0.how.shape.len() as f64)
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.0.describe(to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let origins: Vec<i64> = picks
            .each()
            .flat_map(|(patch, _)| self.0.origin(patch, cx.epoch()))
            .map(|at| at as i64)
            .collect();
        let origins = Dense::from_slice(&origins).reshaped(picks.rows(), &[self.0.how.shape.len()]);
        std::future::ready(
            origins.and_then(|origins| Target::put_all(targets, picks, origins.into())),
        )
        .boxed()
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
fn check(cut: &[&Reader], how: &Patches) -> Result<()> {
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
            ensure!(
                lengths(&own).iter().zip(&how.shape).all(|(len, wanted)| len >= wanted),
                Value,
                suggest = ["axes"],
                "{found}, too small for a patch of {wanted}; leave it out with subset, or say which axes with axes="
            );
            ensure!(
                how.of(&own) == how.of(&shape(reader, 0)),
                Value,
                "{found}, which differs from row 0 along an axis that is not cut"
            );
        }
    }
    Ok(())
}

impl Dataset {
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
        check(&cut, how)?;

        let placer = Arc::new(Placer {
            how: how.clone(),
            leader: (*leader).clone(),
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
        let sources = readers.iter().map(column).collect::<Result<_>>()?;
        let origins = Origins(
            placer,
            [Field::new("@origin", Kind::Dense(DType::I64, [rank].into_iter().collect()))],
        );
        Derived { base: self.clone(), cover, sources }
            .dataset(vec![ColumnOf::only(origins)], Arc::default())
    }
}
