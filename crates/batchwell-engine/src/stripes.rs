//! Lets many threads write scattered rows into one large output at the same time.

use std::ops::Range;

use batchwell_column::{Canvas, Lease, Result, contention::SharedLock};

/// A writer locks about one part in this many of the output at a time.
const STRIPES: usize = 32;
/// Fewer bytes than this are written sooner than they are sorted.
const LEAST_BYTES: usize = 1024;

/// Calls `write` with groups of `pieces`, each with the first byte of its lease and that lease.
/// `bytes` gives the bytes of the canvas that a piece lies in.
///
/// One lease from the first piece to the last would make all writers of a shuffle window take turns.
pub(crate) fn write_in_stripes<P: Clone>(
    canvas: &Canvas,
    pieces: &[P],
    bytes: impl Fn(&P) -> Range<usize>,
    mut write: impl FnMut(&[P], usize, &mut Lease<'_>) -> Result<()>,
) -> Result<()> {
    let spanned = |pieces: &[P]| {
        let ranges = pieces.iter().map(&bytes);
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    };
    let (all, own) =
        (spanned(pieces), pieces.iter().map(|piece| bytes(piece).len()).sum::<usize>());
    if all.len() < Canvas::SHARED_BYTES.max(own + 1) {
        return write(pieces, all.start, &mut canvas.lease(all)?);
    }
    let mut locked = |pieces: &[P]| {
        let span = spanned(pieces);
        let mut lease = canvas.lease(span.clone())?;
        let _held = SharedLock::OutputRanges.holding_part(span.len() as f64 / all.len() as f64);
        write(pieces, span.start, &mut lease)
    };
    let stripes = (own / LEAST_BYTES).min(STRIPES);
    if stripes <= 1 {
        return locked(pieces);
    }
    let shift = all.len().div_ceil(stripes).next_power_of_two().ilog2();
    let stripe = |piece: &P| (bytes(piece).start - all.start) >> shift;
    // A counting sort, since comparing would cost more than copying small rows does.
    let mut ends = [0; STRIPES + 1];
    pieces.iter().for_each(|piece| ends[stripe(piece)] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut sorted = pieces.to_vec();
    for piece in pieces {
        let end = &mut ends[stripe(piece)];
        (sorted[*end], *end) = (piece.clone(), *end + 1);
    }
    let groups = [0].into_iter().chain(ends).zip(ends).filter(|(start, end)| start < end);
    groups.into_iter().try_for_each(|(start, end)| locked(&sorted[start..end]))
}
