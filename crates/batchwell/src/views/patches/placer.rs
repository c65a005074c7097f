//! Where patches lie: at random, around a mask, or on a grid.

use std::{ops::Range, sync::Arc};

use batchwell_column::{DType, Dense, Field, Kind, Result, Shape, error};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use batchwell_order::{Key, Locator};
use futures_util::FutureExt;

use super::Patches;
use crate::dataset::{Cover, Leak};

pub(super) enum Places {
    Anywhere,
    /// For each row, some positions in C order at which this mask is set, and the share of
    /// the patches that are centred on one.
    Around(Vec<Vec<u64>>, Reader, f64),
    /// The tiles of each row, and the distance between neighbours along each axis.
    Grid(Locator, Vec<u64>),
}

/// Along each cut axis of a row, the last position at which a patch can start.
fn room(how: &Patches, leader: &Reader, row: u64) -> Vec<u64> {
    let shape = leader.row_shape(0, row).unwrap_or_default();
    let lengths = shape[how.axes(shape.len())].iter().zip(&how.shape);
    lengths.map(|(len, wanted)| len.saturating_sub(*wanted) as u64).collect()
}

impl Places {
    pub(super) fn grid(how: &Patches, overlap: f64, leader: &Reader) -> Self {
        let steps: Vec<u64> = how
            .shape
            .iter()
            .map(|&len| ((len as f64 * (1.0 - overlap) + 1e-9) as u64).max(1))
            .collect();
        let tiles = |row| {
            room(how, leader, row)
                .iter()
                .zip(&steps)
                .map(|(room, step)| room.div_ceil(*step) + 1)
                .product::<u64>()
        };
        Self::Grid(Locator::new((0..leader.rows()).map(tiles)), steps)
    }
}

/// The index along each axis of the `flat`th element in C order.
fn unravel(mut flat: u64, lengths: impl DoubleEndedIterator<Item = u64>) -> Vec<u64> {
    let index = |len: u64| (flat % len, flat /= len).0;
    let mut indices: Vec<u64> = lengths.rev().map(index).collect();
    indices.reverse();
    indices
}

pub(super) struct Placer {
    pub(super) how: Patches,
    /// A column that is cut. All have the same lengths along the cut axes.
    pub(super) leader: Reader,
    pub(super) places: Places,
    /// Whether some row is smaller than a patch.
    pub(super) is_padded: bool,
    /// Whether the rows are NIfTI files, which are decoded whole if they are gzipped.
    pub(super) is_of_scans: bool,
    /// Differs for patches of patches.
    pub(super) key: Key,
}

impl Placer {
    pub(super) fn origin(&self, patch: u64, epoch: u64) -> Vec<u64> {
        let (row, key) = (self.anchor(patch), self.key.with(epoch).with(patch));
        let room = room(&self.how, &self.leader, row);
        let is_drawn =
            |share: f64| (key.with(u64::MAX).below(1 << 32) as f64) < share * (1u64 << 32) as f64;
        match &self.places {
            Places::Grid(tiles, steps) => {
                let counts = room.iter().zip(steps).map(|(room, step)| room.div_ceil(*step) + 1);
                let indices = unravel(tiles.locate(patch).1, counts);
                (0..room.len()).map(|axis| room[axis].min(indices[axis] * steps[axis])).collect()
            }
            Places::Around(set, mask, share)
                if !set[row as usize].is_empty() && is_drawn(*share) =>
            {
                let (set, shape) = (&set[row as usize], mask.row_shape(0, row).unwrap_or_default());
                let flat = set[key.with(u64::MAX - 1).below(set.len() as u64) as usize];
                let centre =
                    &unravel(flat, shape.iter().map(|&len| len as u64))[self.how.axes(shape.len())];
                (0..room.len())
                    .map(|axis| {
                        room[axis].min(centre[axis].saturating_sub(self.how.shape[axis] as u64 / 2))
                    })
                    .collect()
            }
            _ => room.iter().zip(0..).map(|(room, axis)| key.with(axis).below(room + 1)).collect(),
        }
    }

    /// The box of a row of this shape. It reaches past the end of a row that is too small.
    pub(super) fn region(&self, row: &Shape, origin: &[u64]) -> Vec<Range<u64>> {
        let mut region: Vec<Range<u64>> = row.iter().map(|&len| 0..len as u64).collect();
        for (axis, (&start, &len)) in
            self.how.axes(row.len()).zip(origin.iter().zip(&self.how.shape))
        {
            region[axis] = start..start + len as u64;
        }
        region
    }

    /// The patches of a row, on average.
    pub(super) fn per_row(&self) -> u64 {
        if self.leader.rows() == 0 { self.how.per_row } else { self.rows() / self.leader.rows() }
    }

    /// The virtual columns with the row that each patch is cut from, and with its first corner.
    pub(super) fn columns(self: &Arc<Self>) -> Vec<ColumnOf> {
        let corner = Kind::Dense(DType::I64, [self.how.shape.len()].into_iter().collect());
        let fields = [Field::new("@row", Kind::scalar(DType::I64)), Field::new("@origin", corner)];
        fields.map(|field| ColumnOf::only(Whereabouts(self.clone(), [field]))).into()
    }
}

impl Cover for Placer {
    fn rows(&self) -> u64 {
        if let Places::Grid(tiles, _) = &self.places {
            tiles.total()
        } else {
            self.leader.rows() * self.how.per_row
        }
    }

    fn anchor(&self, patch: u64) -> u64 {
        if let Places::Grid(tiles, _) = &self.places {
            tiles.locate(patch).0 as u64
        } else {
            patch / self.how.per_row
        }
    }

    fn span(&self, patch: u64) -> Range<u64> {
        self.anchor(patch)..self.anchor(patch) + 1
    }

    fn leak(&self) -> Option<Leak> {
        (self.how.per_row > 1 || self.rows() > self.leader.rows()).then_some(|| error!(Value, suggest = ["by"], "a shuffled split would put patches of one row in several parts; split before patches(), or pass by="))
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.numbers(&[self.how.per_row, self.how.seed, self.how.first_axes.into()]);
        match &self.places {
            Places::Anywhere => {}
            Places::Around(set, _, share) => {
                to.stream(set.iter().flatten().copied().chain([share.to_bits()]))
            }
            Places::Grid(_, steps) => to.numbers(steps),
        }
    }
}

/// One of [`Placer::columns`].
struct Whereabouts(Arc<Placer>, [Field; 1]);

impl ColumnReader for Whereabouts {
    fn fields(&self) -> &[Field] {
        &self.1
    }

    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(self.1[0].kind.dense_bytes().unwrap_or(0) as f64)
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
        let shape = if let Kind::Dense(_, shape) = &self.1[0].kind { &shape[..] } else { &[] };
        let own = |(patch, _)| {
            if shape.is_empty() {
                vec![self.0.anchor(patch)]
            } else {
                self.0.origin(patch, cx.epoch())
            }
        };
        let values: Vec<i64> = picks.each().flat_map(own).map(|at| at as i64).collect();
        let values = Dense::from_slice(&values).reshaped(picks.rows(), shape);
        std::future::ready(values.and_then(|values| Target::put_all(targets, picks, values.into())))
            .boxed()
    }
}
