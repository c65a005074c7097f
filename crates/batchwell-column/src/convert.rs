//! Value-by-value changes that are made while rows are copied: byte order, casts, scaling.

use std::sync::Arc;

use bytemuck::Pod;

use crate::{Error, Result};

/// One change to each value. Neither slice need be aligned.
pub trait Convert: Send + Sync {
    /// Bytes in a value before and after.
    fn sizes(&self) -> (usize, usize);

    /// Writes the changed values of `from` to `to`, which has room for exactly those.
    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()>;
}

/// Applies `change` to each value of `from`, in a loop that the compiler can vectorise.
#[inline(always)]
pub fn map_scalars<A: Pod, B: Pod>(from: &[u8], to: &mut [u8], mut change: impl FnMut(A) -> B) {
    for (from, to) in from.chunks_exact(size_of::<A>()).zip(to.chunks_exact_mut(size_of::<B>())) {
        to.copy_from_slice(bytemuck::bytes_of(&change(bytemuck::pod_read_unaligned(from))));
    }
}

/// Any number of changes, one after another.
#[derive(Clone, Default)]
pub struct Conversion(Vec<Arc<dyn Convert>>);

impl Conversion {
    /// One change.
    pub fn of(step: impl Convert + 'static) -> Self {
        Self(vec![Arc::new(step)])
    }

    /// These changes, then `later`.
    pub fn then(&self, later: &Self) -> Self {
        Self(self.0.iter().chain(&later.0).cloned().collect())
    }

    /// The same changes, with `explain` applied to any error.
    pub fn explaining(self, explain: impl Fn(Error) -> Error + Send + Sync + 'static) -> Self {
        match (self.0.first(), self.0.last()) {
            (Some(first), Some(last)) => {
                let sizes = (first.sizes().0, last.sizes().1);
                Self::of(Explained { inner: self, sizes, explain: Box::new(explain) })
            }
            _ => self,
        }
    }

    /// Whether values stay as they are.
    pub fn is_identity(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes the changed values of `from` to `to`, which has room for exactly those.
    pub fn apply(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        /// Few enough values to stay in the first-level cache between steps.
        const RUN: usize = 1024;
        match &self.0[..] {
            [] => to.copy_from_slice(from),
            [only] => only.convert(from, to)?,
            [first, middle @ .., last] => {
                let (from_size, to_size) = (first.sizes().0, last.sizes().1);
                let (mut current, mut next) = (Vec::new(), Vec::new());
                for (from, to) in from.chunks(RUN * from_size).zip(to.chunks_mut(RUN * to_size)) {
                    let count = from.len() / from_size;
                    current.resize(count * first.sizes().1, 0);
                    first.convert(from, &mut current)?;
                    for step in middle {
                        next.resize(count * step.sizes().1, 0);
                        step.convert(&current, &mut next)?;
                        std::mem::swap(&mut current, &mut next);
                    }
                    last.convert(&current, to)?;
                }
            }
        }
        Ok(())
    }
}

struct Explained {
    inner: Conversion,
    sizes: (usize, usize),
    explain: Box<dyn Fn(Error) -> Error + Send + Sync>,
}

impl Convert for Explained {
    fn sizes(&self) -> (usize, usize) {
        self.sizes
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        self.inner.apply(from, to).map_err(&self.explain)
    }
}

/// Reverses the bytes of each value.
pub struct SwapBytes {
    /// Bytes in a value.
    pub size: usize,
    /// Bytes in each number of the value: half of `size` for complex numbers.
    pub unit: usize,
}

impl Convert for SwapBytes {
    fn sizes(&self) -> (usize, usize) {
        (self.size, self.size)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        swap(from, to, self.unit);
        Ok(())
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn swap(from: &[u8], to: &mut [u8], unit: usize) {
    match unit {
        2 => map_scalars(from, to, u16::swap_bytes),
        4 => map_scalars(from, to, u32::swap_bytes),
        8 => map_scalars(from, to, u64::swap_bytes),
        _ => {
            to.copy_from_slice(from);
            to.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        }
    }
}
