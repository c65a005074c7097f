//! Reads any indices along the axes of a variable, from only the chunks that hold them.

use std::sync::Arc;

use batchwell_column::{Kind, Result, bail};
use batchwell_engine::{Arranged, ColumnOf, Placement, Selection, Subset};

use crate::{Array, Axis};

/// With more boxes than this in a row, the one box around them all is read.
const MOST_BOXES: usize = 256;

/// The indices that `coords=` takes of one axis.
#[derive(Clone)]
pub(super) struct Chosen {
    pub(super) indices: Arc<[u64]>,
    pub(super) is_dropped: bool,
}

/// Evenly spaced indices, and where some of them go: a position among them, and one in the result.
type Stride = (Axis, Vec<(usize, usize)>);

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// Groups indices so that no two groups share a chunk, and none reads a chunk in vain.
fn strides(axis: Axis, indices: &[u64], chunk: u64) -> Vec<Stride> {
    let mut sorted: Vec<(u64, usize)> = indices.iter().copied().zip(0..).collect();
    sorted.sort_unstable();
    let is_even = sorted.windows(3).all(|three| three[2].0 - three[1].0 == three[1].0 - three[0].0);
    let stride = |group: &[(u64, usize)]| {
        let start = group[0].0;
        let step =
            group.iter().fold(0, |step, (index, _)| common_divisor(index - start, step)).max(1);
        let mut moves: Vec<_> =
            group.iter().map(|&(index, to)| (((index - start) / step) as usize, to)).collect();
        moves.sort_unstable_by_key(|&(_, to)| to);
        (Axis { start, step, len: (group[group.len() - 1].0 - start) / step + 1, ..axis }, moves)
    };
    sorted.chunk_by(|a, b| is_even || b.0 / chunk <= a.0 / chunk + 1).map(stride).collect()
}

fn is_unmoved((axis, moves): &Stride) -> bool {
    moves.len() as u64 == axis.len && moves.iter().all(|(from, to)| from == to)
}

/// Where the values of one box go in a row of `shape`. Each element has `unit` values.
fn placements(strides: &[&Stride], shape: &[usize], unit: usize) -> Vec<Placement> {
    let (mut runs, mut from_stride, mut to_stride) =
        (vec![Placement { from: 0, to: 0, len: unit, standardised: None }], unit, unit);
    for ((axis, moves), len) in strides.iter().zip(shape).rev() {
        let mut wider: Vec<Placement> = Vec::new();
        for (&(from, to), run) in
            moves.iter().flat_map(|own| runs.iter().map(move |run| (own, run)))
        {
            let (from, to) = (run.from + from * from_stride, run.to + to * to_stride);
            match wider.last_mut() {
                Some(last) if (last.from + last.len, last.to + last.len) == (from, to) => {
                    last.len += run.len
                }
                _ => wider.push(Placement { from, to, ..*run }),
            }
        }
        (runs, from_stride, to_stride) = (wider, from_stride * axis.len as usize, to_stride * len);
    }
    runs
}

/// The column of `view`, with only the `chosen` indices of each axis of the array. `read` makes the
/// column of a plain view.
pub(super) fn column(
    array: &Array,
    view: Vec<Axis>,
    chosen: &[Option<Chosen>],
    read: impl Fn(Vec<Axis>) -> Result<ColumnOf>,
) -> Result<ColumnOf> {
    let of = |axis: &Axis| chosen.get(axis.axis).and_then(Option::as_ref);
    let column = match view[1..].iter().any(|axis| of(axis).is_some()) {
        true => rows_of(array, &view, &view[1..].iter().map(of).collect::<Vec<_>>(), read)?,
        false => read(view.clone())?,
    };
    let Some(rows) = of(&view[0]) else { return Ok(column) };
    let rows = Selection::of_rows(rows.indices.iter().copied());
    Ok(ColumnOf::new(Subset::of(column.alone()?, &Some(rows.into())), 0))
}

fn rows_of(
    array: &Array,
    view: &[Axis],
    chosen: &[Option<&Chosen>],
    read: impl Fn(Vec<Axis>) -> Result<ColumnOf>,
) -> Result<ColumnOf> {
    let grouped = |chunk: &dyn Fn(usize) -> u64| {
        let of_axis = |(&axis, chosen): (&Axis, &Option<&Chosen>)| match chosen {
            Some(own) => strides(axis, &own.indices, chunk(axis.axis)),
            None => vec![(axis, (0..axis.len as usize).map(|at| (at, at)).collect())],
        };
        view[1..].iter().zip(chosen).map(of_axis).collect::<Vec<_>>()
    };
    let unchunked = |axis| if axis + 1 == view.len() { u64::MAX } else { 1 };
    let mut all = grouped(&|axis| array.chunks().map_or(unchunked(axis), |chunks| chunks[axis]));
    if all.iter().fold(1, |boxes, own| own.len().saturating_mul(boxes)) > MOST_BOXES {
        all = grouped(&|_| u64::MAX);
    }
    let read = |strides: &[&Stride]| {
        read([view[0]].into_iter().chain(strides.iter().map(|own| own.0)).collect())
    };
    let is_kept = |nth: &usize| chosen[*nth].is_none_or(|own| !own.is_dropped);
    let boxes = all.iter().fold(vec![Vec::new()], |boxes: Vec<Vec<&Stride>>, own| {
        boxes
            .iter()
            .flat_map(|start| own.iter().map(move |next| [&start[..], &[next]].concat()))
            .collect()
    });
    let first = read(&boxes[0])?;
    if boxes.len() == 1
        && boxes[0].iter().all(|own| is_unmoved(own))
        && (0..chosen.len()).all(|nth| is_kept(&nth))
    {
        return Ok(first);
    }
    let Kind::Dense(dtype, own_shape) = &first.field.kind else {
        bail!(
            Value,
            suggest = ["coords"],
            "coords= can only take a range of the strings in {:?}",
            array.name()
        );
    };
    let inner = &own_shape[chosen.len()..];
    let shape: Vec<usize> =
        all.iter().map(|own| own.iter().map(|(_, moves)| moves.len()).sum()).collect();
    let kept = (0..shape.len()).filter(is_kept).map(|nth| shape[nth]).chain(inner.iter().copied());
    let source = |strides: &Vec<&Stride>| {
        Ok((read(strides)?, placements(strides, &shape, inner.iter().product())))
    };
    Arranged::column(
        first.field.with_kind(Kind::Dense(*dtype, kept.collect())),
        boxes.iter().map(source).collect::<Result<_>>()?,
    )
}
