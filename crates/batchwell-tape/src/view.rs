//! Strided boxes of an array, through which every slice, transpose, flip and broadcast is copied.

use batchwell_column::{Buffers, Result, Shape};
use smallvec::SmallVec;

use crate::Tensor;

/// Runs `$body` with `$T` as the unsigned integer that has the size of a [`batchwell_column::DType`].
macro_rules! with_word {
    ($dtype:expr, $T:ident => $body:expr) => {
        crate::view::with_word!($dtype, $T => $body; 1 u8, 2 u16, 4 u32, 8 u64, 16 u128)
    };
    ($dtype:expr, $T:ident => $body:expr; $($size:literal $word:ty),*) => {
        match $dtype.size() {
            $($size => { type $T = $word; $body })*
            size => Err(batchwell_column::error!(Internal, "a value has {size} bytes")),
        }
    };
}
pub(crate) use with_word;

/// Some values of an array. Offsets and strides count values.
#[derive(Clone, Debug, Default)]
pub(crate) struct View {
    pub(crate) offset: isize,
    /// The length and the stride of each axis.
    pub(crate) axes: SmallVec<[(usize, isize); 6]>,
}

impl View {
    /// All of an array.
    pub(crate) fn whole(shape: &[usize]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        Self { offset: 0, axes: (0..shape.len()).map(|axis| (shape[axis], stride(axis))).collect() }
    }

    /// An array, stretched to a shape that it broadcasts to.
    pub(crate) fn stretched(own: &[usize], shape: &[usize]) -> Self {
        let (whole, added) = (Self::whole(own), shape.len() - own.len());
        let stride = |axis: usize| {
            axis.checked_sub(added).filter(|&at| own[at] != 1).map_or(0, |at| whole.axes[at].1)
        };
        Self { offset: 0, axes: (0..shape.len()).map(|axis| (shape[axis], stride(axis))).collect() }
    }

    pub(crate) fn shape(&self) -> Shape {
        self.axes.iter().map(|&(len, _)| len).collect()
    }

    /// Keeps `len` places of an axis, from `start` on and `step` apart.
    pub(crate) fn narrow(&mut self, axis: usize, start: usize, step: isize, len: usize) {
        let stride = self.axes[axis].1;
        self.offset += start as isize * stride;
        self.axes[axis] = (len, if len > 1 { stride * step } else { stride });
    }

    /// The same values in the same order, with the fewest axes, and at least one.
    pub(crate) fn merged(&self) -> Self {
        let mut axes = SmallVec::<[(usize, isize); 6]>::new();
        for &(len, stride) in self.axes.iter().filter(|(len, _)| *len != 1) {
            match axes.last_mut() {
                Some(last) if last.1 == len as isize * stride => *last = (last.0 * len, stride),
                _ => axes.push((len, stride)),
            }
        }
        axes.extend(axes.is_empty().then_some((1, 1)));
        Self { offset: self.offset, axes }
    }

    /// The place in the array of the `nth` value of the view.
    #[inline]
    pub(crate) fn place(&self, mut nth: usize) -> usize {
        let step = |&(len, stride): &(usize, isize)| {
            let within = nth % len;
            nth /= len;
            within as isize * stride
        };
        (self.offset + self.axes.iter().rev().map(step).sum::<isize>()) as usize
    }

    /// Copies the values of a merged view, from its `first` on, until `out` is full.
    pub(crate) fn read<T: Copy>(&self, from: &[T], mut first: usize, mut out: &mut [T]) {
        let (len, stride) = self.axes[self.axes.len() - 1];
        while !out.is_empty() {
            let (start, run);
            (start, (run, out)) =
                (self.place(first), out.split_at_mut((len - first % len).min(out.len())));
            match stride {
                0 => run.fill(from[start]),
                1 => run.copy_from_slice(&from[start..][..run.len()]),
                _ => run
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(to, nth)| *to = from[start.wrapping_add_signed(nth * stride)]),
            }
            first += run.len();
        }
    }

    /// Copies `values` into the places of the view.
    pub(crate) fn write<T: Copy>(&self, values: &[T], to: &mut [T]) {
        let view = self.merged();
        let (len, stride) = view.axes[view.axes.len() - 1];
        for (nth, run) in values.chunks_exact(len.max(1)).enumerate() {
            let start = view.place(nth * len);
            match stride {
                1 => to[start..][..len].copy_from_slice(run),
                _ => run
                    .iter()
                    .zip(0..)
                    .for_each(|(&value, nth)| to[start.wrapping_add_signed(nth * stride)] = value),
            }
        }
    }

    /// A copy of these values of `of`.
    pub(crate) fn gather(&self, of: &Tensor, from: &Buffers) -> Result<Tensor> {
        let view = self.merged();
        if view.offset == 0 && view.axes[..] == [(of.len(), 1)] {
            return of.reshaped(&self.shape());
        }
        with_word!(of.dtype, T => Tensor::filled(of.dtype, &self.shape(), from, |out| {
            view.read(of.values::<T>(), 0, out);
            Ok(())
        }))
    }

    /// An array of `shape` with `values` in these places, and zeros elsewhere.
    pub(crate) fn scatter(
        &self,
        values: &Tensor,
        shape: &[usize],
        from: &Buffers,
    ) -> Result<Tensor> {
        with_word!(values.dtype, T => Tensor::from_zeros(values.dtype, shape, from, |out| {
            self.write(values.values::<T>(), out);
            Ok(())
        }))
    }
}
