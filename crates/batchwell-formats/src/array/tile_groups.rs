//! Collects the decoded blocks that hold neighbouring parts of the same rows.
//!
//! h5py's automatic chunks hold only a few bytes of each of many rows. Copied one by one, they
//! would each load every cache line of those rows. Copied together, they write each line once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use batchwell_column::{Allowance, Buffer, Buffers, Reservation, Result};
use batchwell_engine::Context;

use super::{geometry::Geometry, tiles::Need};

/// A group stays within the CPU's last cache.
const MOST_GROUP_BYTES: u64 = 4 << 20;

/// A decoded block that waits for the rest of its group.
pub(super) struct Waiting {
    pub(super) need: Need,
    pub(super) bytes: Buffer,
    _room: Reservation,
}

/// The memory for waiting blocks, which all reads of a pass share.
#[derive(Clone)]
struct Memory(Buffers, Arc<Allowance>);

/// The number of a group's blocks that have been decoded, and those of them that wait.
type Group = (usize, Vec<Waiting>);

pub(super) struct TileGroups {
    tiles_in_band: usize,
    tiles_in_group: usize,
    memory: Memory,
    /// By the first segment of their band, and their number in it.
    open: Mutex<HashMap<(usize, usize), Group>>,
}

impl TileGroups {
    /// Gives `None` where grouping would gain nothing.
    pub(super) fn new(geometry: &Geometry, cx: &Context) -> Option<Self> {
        let Geometry { array, tiles, .. } = geometry;
        let (block_bytes, room) = (array.block_bytes().max(1), cx.resources().in_flight_bytes / 2);
        let most = (MOST_GROUP_BYTES.min(room / 2) / block_bytes) as usize;
        if most < 2 || !geometry.has_narrow_blocks() {
            return None;
        }
        let fresh = || Memory(Buffers::pooled(room as usize), Allowance::new(room as usize));
        Some(Self {
            tiles_in_band: tiles.count,
            tiles_in_group: tiles.count.div_ceil(tiles.count.div_ceil(most)),
            memory: cx.scratch::<OnceLock<Memory>>().get_or_init(fresh).clone(),
            open: Mutex::default(),
        })
    }

    /// Memory in which a block can wait, unless too many are waiting already.
    pub(super) fn room_for(&self, need: &Need, bytes: usize) -> Result<Option<Waiting>> {
        let Memory(buffers, allowance) = &self.memory;
        let Ok(_room) = allowance.reserve(bytes) else { return Ok(None) };
        Ok(Some(Waiting { need: need.clone(), bytes: buffers.get(bytes)?, _room }))
    }

    /// Counts a block, which is `waiting` or was copied on its own. If it is the last of its group,
    /// this returns the group's waiting blocks.
    pub(super) fn arrive(&self, need: &Need, waiting: Option<Waiting>) -> Vec<Waiting> {
        let nth = need.tile / self.tiles_in_group;
        let size = self.tiles_in_group.min(self.tiles_in_band - nth * self.tiles_in_group);
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let (arrived, all) = open.entry((need.segments.start, nth)).or_default();
        *arrived += 1;
        all.extend(waiting);
        if *arrived == size { std::mem::take(all) } else { Vec::new() }
    }

    /// The groups that are left at the end of a read, since some of their blocks came another way.
    pub(super) fn incomplete(&self) -> Vec<Vec<Waiting>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.drain().map(|(_, (_, waiting))| waiting).collect()
    }
}
