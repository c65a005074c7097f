//! The offsets of a window's rows from its anchor.

use std::sync::Arc;

/// Offsets in their order, as runs of consecutive ones, so that a long window takes no long list.
#[derive(Clone)]
pub(super) struct Offsets {
    /// The first and the last of each run.
    runs: Arc<[(i64, i64)]>,
    len: usize,
}

impl Offsets {
    /// The offsets from 0 up to `length`, which is at least 1.
    pub(super) fn up_to(length: u64) -> Self {
        Self { runs: [(0, length as i64 - 1)].into(), len: length as usize }
    }

    pub(super) fn listed(offsets: &[i64]) -> Self {
        let runs = offsets.chunk_by(|a, b| a.checked_add(1) == Some(*b));
        Self { runs: runs.map(|run| (run[0], run[run.len() - 1])).collect(), len: offsets.len() }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = (i64, i64)> + '_ {
        self.runs.iter().copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> + '_ {
        self.runs().flat_map(|(first, last)| first..last + 1)
    }
}
