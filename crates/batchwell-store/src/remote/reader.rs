//! Blocking reads of an object, for indexing. They are many and small, so each brings more than it needs.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use batchwell_column::{Buffer, Error, Result, ensure};

use super::object::Object;
use crate::{ReadAt, Store, block_on};

const LEAST_BYTES: u64 = 64 << 10;
const MOST_AHEAD_BYTES: u64 = 16 << 20;
/// What is kept of all objects together.
const KEPT_EXTENTS: usize = 1024;

/// Some bytes of an object.
#[derive(Clone)]
struct Extent {
    object: u128,
    start: u64,
    bytes: Arc<Buffer>,
}

impl Extent {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn has(&self, object: u128, offset: u64) -> bool {
        self.object == object && (self.start..self.end()).contains(&offset)
    }
}

/// The latest small extents, which spare each step of opening a file the requests of the step before.
#[derive(Default)]
pub(super) struct Extents(Mutex<VecDeque<Extent>>);

pub(super) struct Reader {
    object: Object,
    /// The latest extent that this fetched.
    latest: Mutex<Option<Extent>>,
    /// Formats may take a failed read for a damaged part, and that must not reach an index.
    failure: OnceLock<Error>,
}

impl Reader {
    pub(super) fn new(object: Object) -> Self {
        Self { object, latest: Mutex::default(), failure: OnceLock::new() }
    }

    fn kept(&self) -> MutexGuard<'_, VecDeque<Extent>> {
        self.object
            .remote()
            .extents
            .get_or(Extents::default)
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn fetch(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Extent>> {
        let fetched = block_on(self.object.clone().ranges(ranges.clone()))
            .inspect_err(|failure| _ = self.failure.set(failure.clone()))?;
        let extent = |(range, bytes): (Range<u64>, Buffer)| Extent {
            object: self.object.id(),
            start: range.start,
            bytes: bytes.into(),
        };
        let (extents, mut kept): (Vec<Extent>, _) =
            (ranges.into_iter().zip(fetched).map(extent).collect(), self.kept());
        extents
            .iter()
            .filter(|extent| extent.bytes.len() as u64 <= LEAST_BYTES)
            .for_each(|extent| kept.push_front(extent.clone()));
        kept.truncate(KEPT_EXTENTS);
        Ok(extents)
    }

    /// An extent with the byte at `offset`. While reads follow one another, each is twice as long as the last.
    fn extent(&self, offset: u64, wanted: u64) -> Result<Extent> {
        let lock = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (latest, size) = (lock().clone(), self.size());
        if let Some(found) =
            latest.iter().chain(&*self.kept()).find(|extent| extent.has(self.object.id(), offset))
        {
            return Ok(found.clone());
        }
        let ahead = latest
            .filter(|latest| latest.end() == offset)
            .map_or(0, |latest| 2 * latest.bytes.len() as u64);
        let len = ahead.clamp(LEAST_BYTES, MOST_AHEAD_BYTES).max(wanted);
        // A footer is read from its end backward.
        let start = offset.min(size.saturating_sub(LEAST_BYTES));
        let fetched =
            self.fetch(std::iter::once(start..size.min(offset + len)).collect())?.remove(0);
        Ok(lock().insert(fetched).clone())
    }
}

impl ReadAt for Reader {
    fn size(&self) -> u64 {
        self.object.size()
    }

    fn read_into(&self, mut offset: u64, mut into: &mut [u8]) -> Result<()> {
        let is_inside = offset.checked_add(into.len() as u64).is_some_and(|end| end <= self.size());
        ensure!(
            is_inside,
            Format,
            "{}: reading {} bytes at {offset}: the object ends",
            self.object.name(),
            into.len()
        );
        while !into.is_empty() {
            self.verify()?;
            let extent = self.extent(offset, into.len() as u64)?;
            let (there, part) =
                (&extent.bytes[(offset - extent.start) as usize..], std::mem::take(&mut into));
            let filled;
            (filled, into) = part.split_at_mut(there.len().min(part.len()));
            filled.copy_from_slice(&there[..filled.len()]);
            offset += filled.len() as u64;
        }
        Ok(())
    }

    fn prefetch(&self, ranges: &[Range<u64>]) -> Result<()> {
        let inside = ranges
            .iter()
            .map(|range| range.start..range.end.min(self.size()))
            .filter(|range| !range.is_empty());
        self.fetch(inside.collect()).map(drop)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn verify(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}
