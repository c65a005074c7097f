//! Chains of element-wise functions, run a block at a time so that what lies between them stays in the CPU's cache.

use batchwell_column::{Cast, DType, Result, Shape};
use smallvec::SmallVec;

use crate::{
    Tensor,
    kernels::{Function, Kernel},
    lanes::{Lane, with_lane},
    run::{Env, PART_VALUES},
    tensor::broadcast,
    view::View,
};

const BLOCK: usize = 512;

/// A function, and the registers of its operands. The leaves have the first registers, and each link the next.
pub(crate) type Link = (Function, SmallVec<[usize; 3]>);

/// Runs `links`, unless they need more than one lane or fail to fit; then each must be run alone.
pub(crate) fn chain(links: &[Link], leaves: &[&Tensor], env: &Env<'_>) -> Option<Result<Tensor>> {
    let mut types: SmallVec<[_; 12]> =
        leaves.iter().map(|leaf| (leaf.dtype, leaf.is_weak)).collect();
    let mut joint = None;
    for (function, operands) in links {
        let (lane, dtype) = function
            .types(&operands.iter().map(|&at| types[at]).collect::<SmallVec<[_; 3]>>())
            .ok()?;
        // A narrow integer is checked when it is stored, and a plain number keeps its own precision.
        let is_plain =
            operands.iter().all(|&at| types[at].1) || dtype.is_integer() && dtype != DType::I64;
        let is_logic =
            dtype == DType::Bool && operands.iter().all(|&at| types[at].0 == DType::Bool);
        if is_plain || !is_logic && *joint.get_or_insert(lane) != lane {
            return None;
        }
        types.push((dtype, false));
    }
    let shape = broadcast(leaves.iter().map(|leaf| leaf.shape())).ok()?;
    Some(run(links, leaves, (joint.unwrap_or(DType::I64), types.last()?.0), &shape, env))
}

/// Runs `links` in a lane, for a result of a type.
pub(crate) fn run(
    links: &[Link],
    leaves: &[&Tensor],
    (lane, dtype): (DType, DType),
    shape: &Shape,
    env: &Env<'_>,
) -> Result<Tensor> {
    with_lane!(lane, T => run_in::<T>(links, leaves, dtype, shape, env))
}

/// How the blocks of a leaf get into its register.
enum Supply<'a, T: Lane> {
    /// It has a value for each of the result's, which may need a cast.
    Whole(&'a Tensor, batchwell_column::Conversion),
    /// It repeats after so many values, and is written out for a block more than that.
    Periodic(Vec<T>, usize),
    Stretched(std::borrow::Cow<'a, [T]>, View),
}

impl<'a, T: Lane> Supply<'a, T> {
    fn new(leaf: &'a Tensor, shape: &[usize]) -> Result<Self> {
        let (view, period) = (View::stretched(&leaf.shape, shape).merged(), leaf.len());
        Ok(match view.axes[..] {
            [(_, 1)] => Self::Whole(leaf, Cast::between(leaf.dtype, T::DTYPE)?),
            [(_, 0)] | [(_, 0), (_, 1)] if period <= BLOCK => {
                Self::Periodic(leaf.to::<T>()?.repeat(BLOCK / period.max(1) + 2), period)
            }
            _ => Self::Stretched(leaf.to()?, view),
        })
    }

    /// The values from `start` on: where they lie, or else none, and they are in `register`.
    fn block(&self, start: usize, register: &mut [T]) -> Result<Option<&[T]>> {
        let len = register.len();
        match self {
            Self::Whole(leaf, _) if leaf.dtype == T::DTYPE => {
                return Ok(Some(&leaf.values()[start..][..len]));
            }
            Self::Periodic(values, period) => return Ok(Some(&values[start % period..][..len])),
            Self::Whole(leaf, cast) => {
                let size = leaf.dtype.size();
                cast.apply(
                    &leaf.bytes()[start * size..][..len * size],
                    bytemuck::cast_slice_mut(register),
                )?;
            }
            Self::Stretched(values, view) => view.read(values, start, register),
        }
        Ok(None)
    }
}

fn run_in<T: Kernel>(
    links: &[Link],
    leaves: &[&Tensor],
    dtype: DType,
    shape: &Shape,
    env: &Env<'_>,
) -> Result<Tensor> {
    let supplies: Vec<Supply<'_, T>> =
        leaves.iter().map(|leaf| Supply::new(leaf, shape)).collect::<Result<_>>()?;
    let (store, size) = (Cast::between(T::DTYPE, dtype)?, dtype.size());
    let part = |start: usize, out: &mut [u8]| {
        let block = BLOCK.min(out.len() / size);
        let mut registers = vec![T::default(); (leaves.len() + links.len()) * block];
        for (nth, out) in out.chunks_mut(block * size).enumerate() {
            let (start, len) = (start / size + nth * block, out.len() / size);
            let (mut free, mut filled) = (
                registers.chunks_mut(block).map(|register| &mut register[..len]),
                SmallVec::<[&[T]; 16]>::new(),
            );
            for (supply, register) in supplies.iter().zip(&mut free) {
                let found = supply.block(start, register)?;
                filled.push(found.unwrap_or(register));
            }
            for ((function, operands), register) in links.iter().zip(free) {
                let operands = [0, 1, 2].map(|nth| filled[operands[nth.min(operands.len() - 1)]]);
                if dtype == T::DTYPE && filled.len() + 1 == leaves.len() + links.len() {
                    function.apply_to_slices(operands, bytemuck::cast_slice_mut(out));
                } else {
                    function.apply_to_slices(operands, register);
                    filled.push(register);
                }
            }
            if dtype != T::DTYPE {
                store.apply(bytemuck::cast_slice(filled[filled.len() - 1]), out)?;
            }
        }
        Ok(())
    };
    Tensor::filled(dtype, shape, env.buffers, |out| env.in_parts(out, PART_VALUES * size, &part))
}
