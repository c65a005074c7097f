//! The first pass of a build: each stretch of edges is sorted into buckets of consecutive nodes,
//! and goes to a temporary file once memory is used up.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Mutex, OnceLock, PoisonError},
};

use batchwell_column::{Arena, Buffer, Context, Dense, Piece, Result};
use batchwell_store::in_parallel;
use bytemuck::Pod;

use crate::{Build, Side};

/// A bucket of this many records is sorted within the CPU's cache.
const BUCKET_RECORDS: u64 = 1 << 15;
const MOST_BUCKETS: u64 = 1024;
/// What an edge takes while its stretch is read and sorted.
const EDGE_BYTES: u64 = 192;
const SPILLING: &str = "sorting edges in a temporary file (free some space, or set cache_dir=)";

/// Consecutive edges.
pub struct Stretch {
    /// The node that each starts at, as int64, and in range.
    pub sources: Dense,
    /// The node that each ends at, likewise.
    pub targets: Dense,
    /// The time of each, for a timed build.
    pub times: Vec<i64>,
    /// The weight of each, for a weighted build.
    pub weights: Vec<f64>,
}

/// Reads the edges in a range. Many threads call it at once.
pub type Edges<'a> = &'a (dyn Fn(Range<u64>) -> Result<Stretch> + Sync);

/// An unsigned integer that holds every node and entry of a graph.
pub(crate) trait Word: Pod + Ord + Into<u64> + Send + Sync {
    fn of(value: u64) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn of(value: u64) -> Self {
        value as Self
    }
}

impl Word for u64 {
    #[inline(always)]
    fn of(value: u64) -> Self {
        value
    }
}

/// The time and the weight, in the words that follow a record's node and entry.
#[inline(always)]
pub(crate) fn extras<W: Word, const N: usize>(record: &[W; N]) -> [u64; 2] {
    if N == 3 { [0; 2] } else { bytemuck::pod_read_unaligned(bytemuck::cast_slice(&record[3..])) }
}

enum Place {
    Memory(Piece),
    File(u64),
}

/// The records of one stretch, and where each bucket starts among them.
struct Sorted {
    place: Place,
    starts: Vec<u32>,
}

/// Records of a node and an entry of its list, by bucket, and within each in the order of the edges.
pub(crate) struct Buckets {
    /// A node's bucket is its number without this many low bits.
    pub(crate) shift: u32,
    pub(crate) count: usize,
    stretches: Vec<Sorted>,
    file: OnceLock<Result<File>>,
}

impl Buckets {
    pub(crate) fn new<W: Word, const N: usize>(
        build: &Build,
        edges: Edges<'_>,
        folder: &Path,
    ) -> Result<Self> {
        let wanted = (build.edges / BUCKET_RECORDS).min(MOST_BUCKETS).max(build.nodes >> 20).max(1);
        let shift = build.nodes.div_ceil(wanted).next_power_of_two().ilog2();
        let count = build.nodes.div_ceil(1 << shift) as usize;
        let affordable =
            (build.memory_bytes / 4 / EDGE_BYTES / build.threads as u64).clamp(1 << 12, 1 << 24);
        let step = (build.edges / 1024).max(1 << 17).min(affordable);

        let mut buckets = Self { shift, count, stretches: Vec::new(), file: OnceLock::new() };
        let used = Mutex::new((Arena::default(), 0, 0));
        let sort = |nth: u64| {
            let numbers = nth * step..build.edges.min((nth + 1) * step);
            let stretch = edges(numbers.clone())?;
            let mut starts = vec![0u32; count + 2];
            let tally = |[node, ..]: [u64; 3], _| starts[(node >> shift) as usize + 2] += 1;
            each_record(&stretch, numbers.start, build.side, tally)?;
            (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
            let bytes = starts[count + 1] as usize * size_of::<[W; N]>();

            let mut place = {
                let (arena, held, spilled) =
                    &mut *used.lock().unwrap_or_else(PoisonError::into_inner);
                *held += bytes as u64;
                match *held <= build.memory_bytes * 2 / 5 {
                    true => Place::Memory(arena.cut(bytes)?),
                    false => Place::File(std::mem::replace(spilled, *spilled + bytes as u64)),
                }
            };
            let mut passing =
                Buffer::zeroed(if matches!(place, Place::File(_)) { bytes } else { 0 })?;
            let records: &mut [[W; N]] = bytemuck::cast_slice_mut(match &mut place {
                Place::Memory(piece) => piece,
                Place::File(_) => &mut passing,
            });
            each_record(&stretch, numbers.start, build.side, |words, at| {
                let next = &mut starts[(words[0] >> shift) as usize + 1];
                let record = &mut records[*next as usize];
                record[..3].copy_from_slice(&words.map(W::of));
                if N > 3 {
                    let time = stretch.times.get(at).map_or(0, |&time| time as u64);
                    let weight = stretch.weights.get(at).map_or(0, |weight| weight.to_bits());
                    record[3..].copy_from_slice(bytemuck::cast_slice(&[time, weight]));
                }
                *next += 1;
            })?;
            if let Place::File(address) = place {
                let make = || {
                    tempfile::tempfile_in(folder).or_else(|_| tempfile::tempfile()).at(|| SPILLING)
                };
                let file = buckets.file.get_or_init(make).as_ref().map_err(Clone::clone)?;
                file.write_all_at(&passing, address).at(|| SPILLING)?;
            }
            Ok(Sorted { place, starts })
        };
        buckets.stretches = in_parallel(build.threads, 0..build.edges.div_ceil(step), sort)?;
        Ok(buckets)
    }

    /// Gives `visit` the records of a bucket, some at a time.
    pub(crate) fn each<R: Pod>(&self, bucket: usize, mut visit: impl FnMut(&[R])) -> Result<()> {
        let mut read = Vec::new();
        for Sorted { place, starts } in &self.stretches {
            let own = starts[bucket] as usize..starts[bucket + 1] as usize;
            match (place, self.file.get()) {
                (Place::Memory(piece), _) => visit(&bytemuck::cast_slice(piece)[own]),
                (Place::File(address), Some(Ok(file))) => {
                    read.resize(own.len(), R::zeroed());
                    let address = address + (own.start * size_of::<R>()) as u64;
                    file.read_exact_at(bytemuck::cast_slice_mut(&mut read), address)
                        .at(|| SPILLING)?;
                    visit(&read);
                }
                (Place::File(_), _) => batchwell_column::bail!(Internal, "sorted edges were lost"),
            }
        }
        Ok(())
    }
}

/// Gives `visit` the node, neighbour and flagged number of each record, and its place in the stretch.
#[inline(always)]
fn each_record(
    stretch: &Stretch,
    first: u64,
    side: Side,
    mut visit: impl FnMut([u64; 3], usize),
) -> Result<()> {
    let ends = stretch.sources.as_slice::<i64>()?.iter().zip(stretch.targets.as_slice::<i64>()?);
    for (at, (&source, &target)) in ends.enumerate() {
        let (source, target, number) = (source as u64, target as u64, 2 * (first + at as u64));
        if side != Side::Outgoing {
            visit([target, source, number], at);
        }
        if side == Side::Outgoing || side != Side::Incoming && source != target {
            visit([source, target, number + 1], at);
        }
    }
    Ok(())
}
