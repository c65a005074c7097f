//! Copying chosen rows into new columns.

use crate::{
    Buffers, Column, DType, Dense, Offsets, Ragged, Result, Sparse, Strings, Values, bail, error,
    raw::prefetch,
};

/// Consecutive rows of one of several columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Which column.
    pub part: usize,
    /// The first row.
    pub start: usize,
    /// How many rows.
    pub len: usize,
}

impl Column {
    /// The given rows, in the given order.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn take(&self, rows: &[u64], buffers: &Buffers) -> Result<Self> {
        if let (Values::Dense(dense), None) = (&self.values, &self.missing) {
            return take_dense(dense, rows, buffers).map(Self::from);
        }
        let span = |&row: &u64| Span { part: 0, start: row as usize, len: 1 };
        interleave(&[self], &rows.iter().map(span).collect::<Vec<_>>(), buffers)
    }

    /// The rows of one or more columns of one kind, end to end.
    pub fn concatenate(mut parts: Vec<Self>, buffers: &Buffers) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let whole = |(part, column): (usize, &Self)| Span { part, start: 0, len: column.rows() };
        let spans: Vec<Span> = parts.iter().enumerate().map(whole).collect();
        interleave(&parts.iter().collect::<Vec<_>>(), &spans, buffers)
    }
}

/// The copy prefetches this many rows ahead, and at most this many bytes of each row. The CPU
/// prefetches the rest of a long row by itself.
const AHEAD_ROWS: usize = 12;
const AHEAD_BYTES: usize = 512;

/// Fills `out` with `row(0)`, `row(1)` and so on, each of `row_bytes`, hiding memory latency.
#[inline]
fn copy_rows<'a>(out: &mut [u8], row_bytes: usize, row: impl Fn(usize) -> &'a [u8]) {
    /// With a constant size the copy is a register move, and loads overlap without help.
    fn small<'a, const N: usize>(out: &mut [u8], row: impl Fn(usize) -> &'a [u8]) {
        for (at, to) in out.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            to.copy_from_slice(&row(at)[..N]);
        }
    }
    match row_bytes {
        0 => {}
        1 => small::<1>(out, row),
        2 => small::<2>(out, row),
        4 => small::<4>(out, row),
        8 => small::<8>(out, row),
        16 => small::<16>(out, row),
        64..=AHEAD_BYTES => copy_lines(out, row_bytes, row),
        _ => copy_pieces(out, out.len() / row_bytes, |at| &row(at)[..row_bytes]),
    }
}

/// Rows of a few cache lines are copied in line, since a call to `memcpy` would cost as much.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn copy_lines<'a>(out: &mut [u8], row_bytes: usize, row: impl Fn(usize) -> &'a [u8]) {
    let count = out.len() / row_bytes;
    (0..count.min(AHEAD_ROWS)).for_each(|at| prefetch(row(at), row_bytes));
    for (at, to) in out.chunks_exact_mut(row_bytes).enumerate() {
        if at + AHEAD_ROWS < count {
            prefetch(row(at + AHEAD_ROWS), row_bytes);
        }
        let from = &row(at)[..row_bytes];
        for line in (0..row_bytes).step_by(64) {
            // The last line overlaps the one before.
            let line = line.min(row_bytes - 64);
            to[line..][..64].copy_from_slice(&from[line..][..64]);
        }
    }
}

#[inline]
fn copy_pieces<'a>(mut out: &mut [u8], count: usize, piece: impl Fn(usize) -> &'a [u8]) {
    (0..count.min(AHEAD_ROWS)).for_each(|at| prefetch(piece(at), AHEAD_BYTES));
    for at in 0..count {
        if at + AHEAD_ROWS < count {
            prefetch(piece(at + AHEAD_ROWS), AHEAD_BYTES);
        }
        let from = piece(at);
        let (to, rest) = out.split_at_mut(from.len());
        to.copy_from_slice(from);
        out = rest;
    }
}

/// Copies each piece to its offset in `out`, hiding memory latency.
pub fn scatter_pieces(out: &mut [u8], pieces: &[(&[u8], usize)]) {
    pieces.iter().take(AHEAD_ROWS).for_each(|(piece, _)| prefetch(piece, AHEAD_BYTES));
    for (at, &(piece, offset)) in pieces.iter().enumerate() {
        if let Some((later, _)) = pieces.get(at + AHEAD_ROWS) {
            prefetch(later, AHEAD_BYTES);
        }
        out[offset..][..piece.len()].copy_from_slice(piece);
    }
}

fn take_dense(from: &Dense, rows: &[u64], buffers: &Buffers) -> Result<Dense> {
    let mut out = Dense::blank(from.dtype(), rows.len(), from.row_shape(), buffers)?;
    let (bytes, size) = (from.bytes(), from.row_bytes());
    match rows.first() {
        Some(&first) if rows.iter().zip(first..).all(|(&row, next)| row == next) => {
            out.bytes_mut().copy_from_slice(&bytes[first as usize * size..][..rows.len() * size]);
        }
        _ => copy_rows(out.bytes_mut(), size, |at| &bytes[rows[at] as usize * size..]),
    }
    Ok(out)
}

/// A column made of spans of `parts`, which are one or more columns of one kind.
pub fn interleave(parts: &[&Column], spans: &[Span], buffers: &Buffers) -> Result<Column> {
    let values: Vec<&Values> = parts.iter().map(|part| &part.values).collect();
    let bytes = |span: &Span| values[span.part].bytes_of(span.start..span.start + span.len);
    let _room = match values.first() {
        Some(Values::Dense(_)) => None,
        _ => Some(buffers.reserve(|| spans.iter().map(bytes).sum())?),
    };
    Ok(Column { values: self::values(&values, spans, buffers)?, missing: masks(parts, spans)? })
}

fn masks(parts: &[&Column], spans: &[Span]) -> Result<Option<Dense>> {
    let Some(template) = parts.iter().find_map(|part| part.missing.as_ref()) else {
        return Ok(None);
    };
    let (rows, size) = (spans.iter().map(|span| span.len).sum(), template.row_bytes());
    let mut out =
        Dense::new(DType::Bool, rows, template.row_shape(), crate::Buffer::zeroed(rows * size)?)?;
    let mut at = 0;
    for span in spans {
        if let Some(mask) = &parts[span.part].missing {
            let from = &mask.bytes()[span.start * size..][..span.len * size];
            out.bytes_mut()[at..][..from.len()].copy_from_slice(from);
        }
        at += span.len * size;
    }
    Ok(Some(out))
}

fn values(parts: &[&Values], spans: &[Span], buffers: &Buffers) -> Result<Values> {
    macro_rules! all {
        ($kind:ident) => {
            parts
                .iter()
                .map(|part| match part {
                    Values::$kind(part) => Ok(part),
                    _ => Err(error!(Internal, "columns of different kinds were joined")),
                })
                .collect::<Result<Vec<_>>>()?
        };
    }
    Ok(match parts.first() {
        None => bail!(Internal, "there are no columns to join"),
        Some(Values::Dense(_)) => dense(&all!(Dense), spans, buffers)?.into(),
        Some(Values::Sparse(first)) => {
            let parts = all!(Sparse);
            let (offsets, items) = item_spans(spans, |part| &parts[part].offsets);
            let indices: Vec<&Dense> = parts.iter().map(|part| &part.indices).collect();
            let data: Vec<&Dense> = parts.iter().map(|part| &part.data).collect();
            let (indices, data) =
                (dense(&indices, &items, buffers)?, dense(&data, &items, buffers)?);
            Sparse::new(offsets, indices, data, first.width)?.into()
        }
        Some(Values::Ragged(_)) => {
            let parts = all!(Ragged);
            let (offsets, items) = item_spans(spans, |part| &parts[part].offsets);
            let inner: Vec<&Values> = parts.iter().map(|part| &*part.items).collect();
            Ragged::new(offsets, values(&inner, &items, buffers)?)?.into()
        }
        Some(Values::Strings(_)) => {
            let parts = all!(Strings);
            let (offsets, items) = item_spans(spans, |part| &parts[part].offsets);
            let mut data = buffers.get(offsets.items())?;
            let bytes: Vec<&[u8]> = parts.iter().map(|part| &*part.data).collect();
            copy_spans(&mut data, &bytes, &items, 1);
            Strings { offsets, data, is_text: parts.iter().all(|part| part.is_text) }.into()
        }
    })
}

fn dense(parts: &[&Dense], spans: &[Span], buffers: &Buffers) -> Result<Dense> {
    let (template, rows) = (parts[0], spans.iter().map(|span| span.len).sum());
    if parts
        .iter()
        .any(|part| (part.dtype(), part.row_shape()) != (template.dtype(), template.row_shape()))
    {
        bail!(Internal, "arrays of different types or shapes were joined");
    }
    let mut out = Dense::blank(template.dtype(), rows, template.row_shape(), buffers)?;
    let bytes: Vec<&[u8]> = parts.iter().map(|part| part.bytes()).collect();
    copy_spans(out.bytes_mut(), &bytes, spans, template.row_bytes());
    Ok(out)
}

fn copy_spans(out: &mut [u8], parts: &[&[u8]], spans: &[Span], row_bytes: usize) {
    copy_pieces(out, spans.len(), |at| {
        let Span { part, start, len } = spans[at];
        &parts[part][start * row_bytes..][..len * row_bytes]
    });
}

/// The offsets of the chosen rows, and the spans of their items.
fn item_spans<'a>(spans: &[Span], of: impl Fn(usize) -> &'a Offsets) -> (Offsets, Vec<Span>) {
    let mut offsets = Offsets::with_capacity(spans.len());
    let mut items: Vec<Span> = Vec::with_capacity(spans.len());
    for &Span { part, start, len } in spans {
        let from = of(part);
        (start..start + len).for_each(|row| offsets.push(from.row(row).len()));
        let range = from.span(start..start + len);
        match items.last_mut() {
            Some(last) if last.part == part && last.start + last.len == range.start => {
                last.len += range.len();
            }
            _ => items.push(Span { part, start: range.start, len: range.len() }),
        }
    }
    (offsets, items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ragged(rows: &[&[&str]], missing: Option<&[bool]>) -> Column {
        let offsets = Offsets::from_lengths(rows.iter().map(|row| row.len()));
        let items = Strings::from_text(rows.iter().flat_map(|row| row.iter().copied()));
        let values = Ragged::new(offsets, items.into()).unwrap().into();
        Column { values, missing: missing.map(Dense::from_flags) }
    }

    #[test]
    fn nested_rows_keep_their_items_and_masks() {
        let buffers = Buffers::unpooled();
        let first = ragged(&[&["a", "bc"], &[]], Some(&[false, true]));
        let both = Column::concatenate(vec![first, ragged(&[&["", "d"]], None)], &buffers).unwrap();
        let expected =
            ragged(&[&["", "d"], &[], &["a", "bc"], &[]], Some(&[false, true, false, true]));
        assert_eq!(both.take(&[2, 1, 0, 1], &buffers).unwrap(), expected);
    }

    #[test]
    fn dense_rows_of_every_small_size_are_copied_whole() {
        for size in (0..40).chain([63, 64, 65, 200, 512, 513]) {
            let bytes: Vec<u8> = (0..30 * size).map(|at| (at % 251) as u8).collect();
            let column = Column::from(Dense::from_slice(&bytes).reshaped(30, &[size]).unwrap());
            let rows: Vec<u64> = (0..45).map(|at| at * 7 % 30).collect();
            let expected: Vec<u8> = rows
                .iter()
                .flat_map(|&row| &bytes[row as usize * size..][..size])
                .copied()
                .collect();
            let taken = column.take(&rows, &Buffers::unpooled()).unwrap();
            assert_eq!(taken.dense().unwrap().bytes(), expected);
        }
    }
}
