//! The first pass of a build sorts each range of edges into buckets of consecutive nodes. SortedRange
//! ranges spill to a temporary file once the memory budget is used up.

use std::{
    fs::File,
    path::Path,
    sync::{Mutex, OnceLock, PoisonError},
};

use batchwell_column::{Arena, Buffer, Error, Piece, Result};
use batchwell_store::{FileExt, in_parallel};
use bytemuck::Pod;

use crate::{Build, Edges, Side, Stretch};

/// A bucket of this many records is sorted within the CPU's cache.
const BUCKET_RECORDS: u64 = 1 << 15;
const MAX_BUCKETS: u64 = 1024;
/// The memory that one edge takes while its range is read and sorted.
const EDGE_BYTES: u64 = 192;

fn spill_error(cause: std::io::Error) -> Error {
    Error::from(cause)
        .at("sorting edges in a temporary file (free some space, or set cache_dir=)")
        .suggesting(&["cache_dir"])
}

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

enum Storage {
    Memory(Piece),
    File(u64),
}

/// The records of one range of edges, and where each bucket starts among them.
struct SortedRange {
    storage: Storage,
    starts: Vec<u32>,
}

/// Records, grouped by bucket. A *record* is a node and one entry of its list. Within a bucket,
/// records are in the order of their edges.
pub(crate) struct Buckets {
    /// A node's bucket is its number without this many low bits.
    pub(crate) shift: u32,
    pub(crate) count: usize,
    ranges: Vec<SortedRange>,
    file: OnceLock<Result<File>>,
}

impl Buckets {
    pub(crate) fn new<W: Word, const N: usize>(
        build: &Build,
        edges: Edges<'_>,
        folder: &Path,
    ) -> Result<Self> {
        let wanted = (build.edges / BUCKET_RECORDS).min(MAX_BUCKETS).max(build.nodes >> 20).max(1);
        let shift = build.nodes.div_ceil(wanted).next_power_of_two().ilog2();
        let count = build.nodes.div_ceil(1 << shift) as usize;
        let affordable =
            (build.memory_bytes / 4 / EDGE_BYTES / build.threads as u64).clamp(1 << 12, 1 << 24);
        let step = (build.edges / 1024).max(1 << 17).min(affordable);

        let mut buckets = Self { shift, count, ranges: Vec::new(), file: OnceLock::new() };
        let used = Mutex::new((Arena::default(), 0, 0));
        let sort = |nth: u64| {
            let numbers = nth * step..build.edges.min((nth + 1) * step);
            let range = edges(numbers.clone())?;
            let mut starts = vec![0u32; count + 2];
            let tally = |[node, ..]: [u64; 3], _| starts[(node >> shift) as usize + 2] += 1;
            each_record(&range, numbers.start, build.side, tally)?;
            (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
            let bytes = starts[count + 1] as usize * size_of::<[W; N]>();

            let mut storage = {
                let (arena, sorted_bytes, spilled) =
                    &mut *used.lock().unwrap_or_else(PoisonError::into_inner);
                *sorted_bytes += bytes as u64;
                match *sorted_bytes <= build.memory_bytes * 2 / 5 {
                    true => Storage::Memory(arena.cut(bytes)?),
                    false => Storage::File(std::mem::replace(spilled, *spilled + bytes as u64)),
                }
            };
            let mut spill_buffer =
                Buffer::zeroed(if matches!(storage, Storage::File(_)) { bytes } else { 0 })?;
            let records: &mut [[W; N]] = bytemuck::cast_slice_mut(match &mut storage {
                Storage::Memory(piece) => piece,
                Storage::File(_) => &mut spill_buffer,
            });
            each_record(&range, numbers.start, build.side, |words, at| {
                let next = &mut starts[(words[0] >> shift) as usize + 1];
                let record = &mut records[*next as usize];
                record[..3].copy_from_slice(&words.map(W::of));
                if N > 3 {
                    let second = (words[2] & 1) as usize
                        * (range.times.len().saturating_sub(range.sources.rows()));
                    let time = range.times.get(at + second).map_or(0, |&time| time as u64);
                    let weight = range.weights.get(at).map_or(0, |weight| weight.to_bits());
                    record[3..].copy_from_slice(bytemuck::cast_slice(&[time, weight]));
                }
                *next += 1;
            })?;
            if let Storage::File(address) = storage {
                let make = || {
                    tempfile::tempfile_in(folder)
                        .or_else(|_| tempfile::tempfile())
                        .map_err(spill_error)
                };
                let file = buckets.file.get_or_init(make).as_ref().map_err(Clone::clone)?;
                file.write_all_at(&spill_buffer, address).map_err(spill_error)?;
            }
            Ok(SortedRange { storage, starts })
        };
        buckets.ranges = in_parallel(build.threads, 0..build.edges.div_ceil(step), sort)?;
        Ok(buckets)
    }

    /// Gives `visit` the records of a bucket, some at a time.
    pub(crate) fn each<R: Pod>(&self, bucket: usize, mut visit: impl FnMut(&[R])) -> Result<()> {
        let mut read = Vec::new();
        for SortedRange { storage, starts } in &self.ranges {
            let own = starts[bucket] as usize..starts[bucket + 1] as usize;
            match (storage, self.file.get()) {
                (Storage::Memory(piece), _) => visit(&bytemuck::cast_slice(piece)[own]),
                (Storage::File(address), Some(Ok(file))) => {
                    read.resize(own.len(), R::zeroed());
                    let address = address + (own.start * size_of::<R>()) as u64;
                    file.read_exact_at(bytemuck::cast_slice_mut(&mut read), address)
                        .map_err(spill_error)?;
                    visit(&read);
                }
                (Storage::File(_), _) => {
                    batchwell_column::bail!(Internal, "sorted edges were lost")
                }
            }
        }
        Ok(())
    }
}

/// Gives `visit` the node, neighbour and flagged number of each record, and the index of its
/// edge in `range`.
#[inline(always)]
fn each_record(
    range: &Stretch,
    first: u64,
    side: Side,
    mut visit: impl FnMut([u64; 3], usize),
) -> Result<()> {
    let ends = range.sources.as_slice::<i64>()?.iter().zip(range.targets.as_slice::<i64>()?);
    for (at, (&source, &target)) in ends.enumerate() {
        if source | target < 0 {
            continue;
        }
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
