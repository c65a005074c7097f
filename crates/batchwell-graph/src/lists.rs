//! The second pass of a build sorts each bucket by node, and writes the adjacency lists.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
};

use batchwell_column::{Buffer, Buffers, Canvas, Result, error};
use batchwell_store::in_parallel;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Adjacency, Build, Edges, Layout, Side,
    buckets::{Buckets, Word, extras},
};

/// Writes bytes at an offset. Many threads call it at once.
type Write<'a> = &'a (dyn Fn(u64, &[u8]) -> Result<()> + Sync);

/// Passes the index of its first entry to the next bucket. If it is dropped without an index,
/// this bucket has failed, and the next one stops waiting.
struct Handover<'a>(&'a OnceLock<Option<u64>>);

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        let _ = self.0.set(None);
    }
}

struct Sorter<'a> {
    build: &'a Build,
    layout: &'a Layout,
    buckets: Buckets,
    /// The first entry of each bucket, which is known once the previous bucket is sorted.
    first_entries: Vec<OnceLock<Option<u64>>>,
    buffers: Buffers,
    write: Write<'a>,
}

impl Build {
    /// Builds the adjacency in this process's own memory.
    pub fn in_memory(&self, edges: Edges<'_>) -> Result<Adjacency> {
        let canvas = Canvas::new(Buffer::zeroed(self.layout().bytes() as usize)?);
        let write = |at: u64, bytes: &[u8]| {
            canvas
                .lease(at as usize..at as usize + bytes.len())
                .map(|mut to| to.copy_from_slice(bytes))
        };
        let layout =
            Layout { pieces: Vec::new(), ..self.write(edges, &std::env::temp_dir(), &write)? };
        Adjacency::load(Arc::new(canvas.finish()?), 0, &layout, 1)
    }

    /// Builds the adjacency through `write`. What does not fit in memory is sorted in `folder`.
    pub fn write(&self, edges: Edges<'_>, folder: &Path, write: Write<'_>) -> Result<Layout> {
        self.write_as(self.layout(), edges, folder, write)
    }

    fn write_as(
        &self,
        layout: Layout,
        edges: Edges<'_>,
        folder: &Path,
        write: Write<'_>,
    ) -> Result<Layout> {
        let sort = match (layout.is_wide, self.is_timed || self.is_weighted) {
            (false, false) => Self::sort::<u32, 3>,
            (false, true) => Self::sort::<u32, 7>,
            (true, false) => Self::sort::<u64, 3>,
            (true, true) => Self::sort::<u64, 5>,
        };
        Ok(Layout { pieces: sort(self, &layout, edges, folder, write)?, ..layout })
    }

    fn sort<W: Word, const N: usize>(
        &self,
        layout: &Layout,
        edges: Edges<'_>,
        folder: &Path,
        write: Write<'_>,
    ) -> Result<Vec<(Range<u64>, u64)>> {
        let buckets = Buckets::new::<W, N>(self, edges, folder)?;
        let first_entries = (0..buckets.count).map(|_| OnceLock::new());
        let first_entries = std::iter::once(Some(0).into()).chain(first_entries).collect();
        let buffers = Buffers::pooled((self.memory_bytes / 4).min(64 << 20) as usize);
        let sorter = Sorter { build: self, layout, buckets, first_entries, buffers, write };
        let first = sorter.put(0, &[0u64])?;
        let rest =
            in_parallel(self.threads, 0..sorter.buckets.count, |nth| sorter.bucket::<W, N>(nth))?;
        Ok(std::iter::once(first).chain(rest.into_iter().flatten()).collect())
    }
}

impl Sorter<'_> {
    fn put<T: bytemuck::Pod>(&self, at: u64, items: &[T]) -> Result<(Range<u64>, u64)> {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        (self.write)(at, bytes).map(|()| (at..at + bytes.len() as u64, xxh3_64(bytes)))
    }

    /// Sorts and writes a bucket, as many nodes at a time as fit in memory.
    fn bucket<W: Word, const N: usize>(&self, bucket: usize) -> Result<Vec<(Range<u64>, u64)>> {
        let (handover, build) = (Handover(&self.first_entries[bucket + 1]), self.build);
        let base = (bucket as u64) << self.buckets.shift;
        let mut degrees = vec![0u64; (build.nodes - base).min(1 << self.buckets.shift) as usize];
        self.buckets.each(bucket, |records: &[[W; N]]| {
            records.iter().for_each(|record| degrees[(record[0].into() - base) as usize] += 1);
        })?;
        let max_records = build.memory_bytes / 8 / (build.threads * size_of::<[W; N]>()) as u64;
        let (mut pieces, mut node, mut written, mut rest) = (Vec::new(), base, 0, &mut degrees[..]);
        while !rest.is_empty() {
            let mut total = 0;
            let within = rest.iter().take_while(|&degree| {
                total += degree;
                total <= max_records.max(1 << 12)
            });
            let (count, ends);
            count = within.count().max(1);
            (ends, rest) = rest.split_at_mut(count);
            let sorted = self.lists::<W, N>(bucket, node, ends)?;
            let records: &[[W; N]] = bytemuck::cast_slice(&sorted);

            let stopped = || error!(Internal, "an earlier bucket failed");
            let first = self.first_entries[bucket].wait().ok_or_else(stopped)? + written;
            written += records.len() as u64;
            if rest.is_empty() {
                let _ = handover.0.set(Some(first + records.len() as u64));
            }
            ends.iter_mut().for_each(|end| *end += first);
            let [_, entries, times, weights, _] = self.layout.starts();
            pieces.push(self.put(8 * (node + 1), ends)?);
            pieces.push(self.column(entries, first, records, |record| [record[1], record[2]])?);
            for (nth, start) in [(0, times), (1, weights)] {
                if [build.is_timed, build.is_weighted][nth] {
                    pieces.push(self.column(start, first, records, |record| extras(record)[nth])?);
                }
            }
            node += count as u64;
        }
        Ok(pieces)
    }

    fn column<R, T: bytemuck::Pod>(
        &self,
        start: u64,
        first: u64,
        records: &[R],
        part: impl Fn(&R) -> T,
    ) -> Result<(Range<u64>, u64)> {
        let mut bytes = self.buffers.get(records.len() * size_of::<T>())?;
        bytemuck::cast_slice_mut(&mut bytes)
            .iter_mut()
            .zip(records)
            .for_each(|(to, record)| *to = part(record));
        self.put(start + first * size_of::<T>() as u64, &bytes)
    }

    /// Sorts the records of the nodes from `first` on into one list for each node.
    ///
    /// On entry `ends` holds the degree of each node, and on return the end of its list.
    fn lists<W: Word, const N: usize>(
        &self,
        bucket: usize,
        first: u64,
        ends: &mut [u64],
    ) -> Result<Buffer> {
        let total =
            ends.iter_mut().fold(0, |start, degree| start + std::mem::replace(degree, start));
        let mut sorted = self.buffers.get(total as usize * size_of::<[W; N]>())?;
        let all: &mut [[W; N]] = bytemuck::cast_slice_mut(&mut sorted);
        self.buckets.each(bucket, |records: &[[W; N]]| {
            for record in records {
                if let Some(next) = ends.get_mut(record[0].into().wrapping_sub(first) as usize) {
                    all[*next as usize] = *record;
                    *next += 1;
                }
            }
        })?;
        if self.build.side != Side::Undirected && !self.build.is_timed {
            return Ok(sorted);
        }
        let (mut start, mut kept) = (0, 0);
        for end in ends {
            let list = &mut all[start..*end as usize];
            let len =
                if self.build.side == Side::Undirected { drop_mirrored(list) } else { list.len() };
            if self.build.is_timed {
                list[..len].sort_unstable_by_key(|record| (extras(record)[0] as i64, record[2]));
            }
            all.copy_within(start..start + len, kept);
            (start, kept) = (*end as usize, kept + len);
            *end = kept as u64;
        }
        sorted.truncate(kept * size_of::<[W; N]>());
        Ok(sorted)
    }
}

/// Removes each outgoing edge that mirrors an incoming edge with the same neighbour and time.
/// Returns the new length of the list.
fn drop_mirrored<W: Word, const N: usize>(list: &mut [[W; N]]) -> usize {
    let pair = |record: &[W; N]| (record[1], extras(record)[0]);
    list.sort_unstable_by_key(|record| (pair(record), record[2].into().rotate_right(1)));
    let (mut kept, mut incoming) = (0, None);
    for at in 0..list.len() {
        let record = list[at];
        if record[2].into() & 1 == 0 {
            incoming = Some(pair(&record));
        } else if incoming == Some(pair(&record)) {
            continue;
        }
        list[kept] = record;
        kept += 1;
    }
    kept
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use batchwell_column::Dense;
    use batchwell_order::Key;

    use super::*;
    use crate::Stretch;

    #[test]
    fn lists_are_the_same_at_any_width_budget_and_number_of_threads() {
        let (nodes, count) = (700, 70_000);
        // A fifth of the edges end at one node, whose list alone exceeds the small budget.
        let end = |edge: u64, side: u64| {
            Key::new(edge, "end").with(side).below(nodes)
                * u64::from(side == 0 || !edge.is_multiple_of(5))
        };
        let time = |edge: u64| Key::new(edge, "time").below(9) as i64 - 4;
        let edges = |numbers: Range<u64>| {
            let ends = |side| {
                Dense::from_slice(
                    &numbers.clone().map(|edge| end(edge, side) as i64).collect::<Vec<_>>(),
                )
            };
            let (times, weights) = numbers.clone().map(|edge| (time(edge), edge as f64)).unzip();
            Ok(Stretch { sources: ends(0), targets: ends(1), times, weights })
        };
        for (is_wide, is_timed, memory_bytes, threads) in [
            (false, false, 1 << 30, 1),
            (true, false, 1 << 16, 3),
            (false, true, 1 << 20, 2),
            (true, true, 1 << 16, 2),
        ] {
            let build = Build {
                nodes,
                neighbours: nodes,
                edges: count,
                side: Side::Incoming,
                is_timed,
                is_weighted: is_timed,
                memory_bytes,
                threads,
            };
            let layout = Layout { is_wide, ..build.layout() };
            let bytes = Mutex::new(Buffer::zeroed(layout.bytes() as usize).unwrap());
            let write = |at: u64, piece: &[u8]| {
                bytes.lock().unwrap()[at as usize..][..piece.len()].copy_from_slice(piece);
                Ok(())
            };
            let layout = build.write_as(layout, &edges, &std::env::temp_dir(), &write).unwrap();
            let mut bytes = bytes.into_inner().unwrap();
            let adjacency = Adjacency::load(Arc::new(bytes.clone()), 0, &layout, 2).unwrap();
            let lists = adjacency.lists();

            let mut expected: Vec<u64> = (0..count).collect();
            expected.sort_by_key(|&edge| (end(edge, 1), is_timed.then(|| time(edge))));
            let found =
                (0..nodes).flat_map(|node| lists.of(node).map(move |at| (node, lists.entry(at))));
            assert!(
                found.eq(expected.iter().map(|&edge| (end(edge, 1), (end(edge, 0), 2 * edge))))
            );
            if is_timed {
                assert!(lists.times.iter().copied().eq(expected.iter().map(|&edge| time(edge))));
                assert!(lists.weights.iter().map(|&weight| weight as u64).eq(expected));
            }
            bytes[layout.bytes() as usize / 2] ^= 1;
            assert!(Adjacency::load(Arc::new(bytes), 0, &layout, 2).is_err());
        }
    }
}
