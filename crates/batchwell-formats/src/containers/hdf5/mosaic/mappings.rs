//! The mappings of a virtual dataset, as HDF5 encodes them.

use std::{collections::BTreeSet, ops::Range};

use batchwell_column::{Result, bail, ensure, error};
use batchwell_order::{Locator, push_run};

use crate::bytes::Bytes;

const UNLIMITED: u64 = u64::MAX;
const MOST_RUNS: u64 = 1 << 24;

/// Ascending indices along one axis.
#[derive(Clone)]
pub(super) struct Indices {
    runs: Vec<Range<u64>>,
    positions: Locator,
}

impl Indices {
    fn new(all: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut runs = Vec::new();
        all.into_iter().for_each(|run| push_run(&mut runs, run));
        Self { positions: Locator::new(runs.iter().map(|run| run.end - run.start)), runs }
    }

    pub(super) fn len(&self) -> u64 {
        self.positions.total()
    }

    pub(super) fn end(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.end)
    }

    pub(super) fn nth(&self, position: u64) -> u64 {
        let (run, offset) = self.positions.locate(position);
        self.runs[run].start + offset
    }

    /// The runs of indices at these positions in the list.
    pub(super) fn at(&self, positions: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        self.positions
            .cut(positions)
            .map(|(run, at)| self.runs[run].start + at.start..self.runs[run].start + at.end)
    }

    /// Each run, with the position of its first index in the list.
    pub(super) fn runs(&self) -> impl Iterator<Item = (Range<u64>, u64)> + '_ {
        self.runs
            .iter()
            .enumerate()
            .map(|(nth, run)| (run.clone(), self.positions.range(nth).start))
    }
}

/// One axis of a hyperslab: `count` runs of `block` indices, `stride` apart. Either `count` or
/// `block` may be unlimited.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    start: u64,
    stride: u64,
    count: u64,
    block: u64,
}

impl Slab {
    fn is_unlimited(&self) -> bool {
        self.count == UNLIMITED || self.block == UNLIMITED
    }

    /// The first `most` indices that are below `end`.
    fn indices(self, end: u64, mut most: u64) -> Result<Indices> {
        let Self { start, stride, count, block } = self;
        let (count, block) =
            if stride == block { (1, block.saturating_mul(count)) } else { (count, block) };
        ensure!(count <= 1 || stride > block, Format, "a selection is damaged");
        let mut runs = Vec::new();
        for nth in 0..count {
            let first = start.saturating_add(nth.saturating_mul(stride));
            let len = block.min(most).min(end.min(1 << 62).saturating_sub(first));
            if len == 0 {
                break;
            }
            ensure!(
                nth < MOST_RUNS,
                Format,
                reason = Unsupported,
                "a selection of over {MOST_RUNS} runs is not supported"
            );
            runs.push(first..first + len);
            most -= len;
        }
        Ok(Indices::new(runs))
    }
}

pub(super) enum Selection {
    All,
    Regular(Vec<Slab>),
    Listed(Vec<Indices>),
}

impl Selection {
    fn parse(from: &mut Bytes<'_>) -> Result<Self> {
        let (kind, version) = (from.le(4)?, from.le(4)?);
        let (is_regular, width) = match (kind, version) {
            (0 | 3, _) => {
                return from
                    .take(8)
                    .map(|_| if kind == 3 { Self::All } else { Self::Listed(Vec::new()) });
            }
            (2, 1) => from.take(8).map(|_| (false, 4))?,
            (2, 2) => from.take(5).map(|head| (head[0] & 1 == 1, 8))?,
            (2, 3) => from.take(2).map(|head| (head[0] & 1 == 1, usize::from(head[1])))?,
            _ => bail!(
                Format,
                reason = Unsupported,
                "a selection of kind {kind}, version {version}, is not supported"
            ),
        };
        let rank = from.count(4)?;
        ensure!(
            (1..=32).contains(&rank) && [2, 4, 8].contains(&width),
            Format,
            "a selection is damaged"
        );
        if is_regular {
            let mut next = || {
                from.le(width)
                    .map(|n| if n == UNLIMITED >> (64 - 8 * width) { UNLIMITED } else { n })
            };
            let slab =
                |_| Ok(Slab { start: next()?, stride: next()?, count: next()?, block: next()? });
            return (0..rank).map(slab).collect::<Result<_>>().map(Self::Regular);
        }
        // The selection is a list of boxes, each given by two corners. It is read only if the boxes
        // form a grid, as they do for slices and lists.
        let (count, mut sides) = (from.le(width)?, vec![BTreeSet::new(); rank]);
        for _ in 0..count {
            let corners: Vec<u64> = (0..2 * rank).map(|_| from.le(width)).collect::<Result<_>>()?;
            for (axis, sides) in sides.iter_mut().enumerate() {
                sides.insert((corners[axis], corners[rank + axis].min(1 << 62) + 1));
            }
        }
        let is_apart = |sides: &BTreeSet<(u64, u64)>| {
            sides.iter().flat_map(|side| [side.0, side.1]).is_sorted()
        };
        let crossings =
            sides.iter().try_fold(1u64, |all, sides| all.checked_mul(sides.len() as u64));
        ensure!(
            crossings == Some(count) && sides.iter().all(is_apart),
            Format,
            reason = Unsupported,
            "a selection that is not a grid is not supported"
        );
        Ok(Self::Listed(
            sides
                .iter()
                .map(|sides| Indices::new(sides.iter().map(|side| side.0..side.1)))
                .collect(),
        ))
    }

    pub(super) fn unlimited_axis(&self) -> Option<usize> {
        match self {
            Self::Regular(slabs) => slabs.iter().position(Slab::is_unlimited),
            _ => None,
        }
    }

    /// The selected indices on each axis of a source that has this shape.
    pub(super) fn within(&self, shape: &[u64]) -> Result<Vec<Indices>> {
        let taken = self.each_axis(shape, |slab, len| slab.indices(len, UNLIMITED))?;
        let fits = taken.iter().zip(shape).all(|(indices, &len)| indices.end() <= len);
        ensure!(fits, Format, "it is smaller than the part that is taken from it");
        Ok(taken)
    }

    /// The selected indices on each axis of the virtual dataset. An unlimited axis takes its `nth`
    /// run for the `nth` source of a series. Otherwise it takes `growing` indices, which is the
    /// number that the source has along its own unlimited axis.
    pub(super) fn resolve(
        &self,
        shape: &[u64],
        growing: Option<u64>,
        nth: Option<u64>,
    ) -> Result<Vec<Indices>> {
        ensure!(nth.is_none() || self.unlimited_axis().is_some(), Format, "a mapping is damaged");
        self.each_axis(shape, |slab, _| match (nth, growing) {
            (Some(nth), _) => {
                let start = slab.start.saturating_add(nth.saturating_mul(slab.stride));
                Slab { start, count: 1, ..slab }.indices(UNLIMITED, UNLIMITED)
            }
            (None, Some(len)) => slab.indices(UNLIMITED, len),
            (None, None) => Err(error!(Format, "a mapping is damaged")),
        })
    }

    fn each_axis(
        &self,
        shape: &[u64],
        unlimited: impl Fn(Slab, u64) -> Result<Indices>,
    ) -> Result<Vec<Indices>> {
        let indices = |(slab, &len): (&Slab, &u64)| match slab.is_unlimited() {
            true => unlimited(*slab, len),
            false => slab.indices(UNLIMITED, UNLIMITED),
        };
        match self {
            Self::All => {
                Ok(shape.iter().map(|&len| Indices::new(std::iter::once(0..len))).collect())
            }
            Self::Listed(axes) if axes.is_empty() => Ok(vec![Indices::new([]); shape.len()]),
            Self::Listed(axes) if axes.len() == shape.len() => Ok(axes.clone()),
            Self::Regular(slabs) if slabs.len() == shape.len() => {
                slabs.iter().zip(shape).map(indices).collect()
            }
            _ => bail!(Format, "it has {} axes, and its mapping another number", shape.len()),
        }
    }
}

pub(super) struct Mapping {
    pub(super) file: String,
    pub(super) path: String,
    pub(super) taken: Selection,
    pub(super) filled: Selection,
}

impl Mapping {
    pub(super) fn parse_all(encoded: &[u8], length_bytes: usize) -> Result<Vec<Self>> {
        const SHARED_FILE: u8 = 1;
        const SHARED_PATH: u8 = 2;
        const SAME_FILE: u8 = 4;
        let (body, checksum) = encoded.split_last_chunk().unwrap_or((&[], &[0; 4]));
        let is_whole =
            hdf5_reader::checksum::jenkins_lookup3(body) == u32::from_le_bytes(*checksum);
        ensure!(is_whole, Format, "its mappings are damaged");
        let mut from = Bytes(body);
        let version = from.u8()?;
        ensure!(version <= 1, Format, "its mappings are of the unknown version {version}");
        let mut all: Vec<Self> = Vec::new();
        for _ in 0..from.le(length_bytes)? {
            let flags = if version == 0 { 0 } else { from.u8()? };
            let mut name = |shared: u8, of: fn(&Self) -> &String| match flags & shared {
                0 => from.name(1),
                _ => all
                    .get(from.count(length_bytes)?)
                    .map(of)
                    .cloned()
                    .ok_or_else(|| error!(Format, "a mapping is damaged")),
            };
            let file =
                if flags & SAME_FILE == 0 { name(SHARED_FILE, |m| &m.file)? } else { ".".into() };
            let path = name(SHARED_PATH, |m| &m.path)?;
            all.push(Self {
                file,
                path,
                taken: Selection::parse(&mut from)?,
                filled: Selection::parse(&mut from)?,
            });
        }
        Ok(all)
    }
}
