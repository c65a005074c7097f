//! Matrix products, dense and sparse.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;

use batchwell_column::{Result, Shape, ensure};
use gemm_common::Parallelism;
use serde::Deserialize;

use super::{Back, Rule};
use crate::{
    Tensor, Value,
    lanes::Float,
    run::Env,
    tensor::{common_float, with_float},
    value::Pattern,
    view::View,
};

/// A product with fewer multiplications is not worth another thread.
const PART_WORK: usize = 1 << 21;

/// `a @ b`, as in NumPy. `a` may be sparse or ragged. Stacks of matrices need the same leading axes.
#[derive(Clone, Debug, Deserialize)]
pub struct MatMul {
    /// Whether `b` has a row for each output, as the weight of a linear layer does.
    pub is_transposed: bool,
}

/// A matrix in C order, or its transpose.
#[derive(Clone, Copy)]
struct Matrix<'a, T> {
    values: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    /// The `nth` of a stack of matrices.
    fn new(stack: &'a [T], nth: usize, shape: [usize; 2]) -> Self {
        Self {
            values: &stack[nth * shape[0] * shape[1]..][..shape[0] * shape[1]],
            shape,
            strides: [shape[1], 1],
        }
    }

    fn transposed_if(self, is_transposed: bool) -> Self {
        let swapped = |[a, b]: [usize; 2]| if is_transposed { [b, a] } else { [a, b] };
        Self { shape: swapped(self.shape), strides: swapped(self.strides), ..self }
    }
}

/// Computes `out = alpha * out + beta * left * right`. The arguments are those of `gemm::gemm`.
#[rustfmt::skip]
type GemmKernel<T> = unsafe fn(
    usize, usize, usize,        // Rows, columns and inner length.
    *mut T, isize, isize, bool, // `out`, its column and row strides, and whether to read it.
    *const T, isize, isize,     // `left`, and its column and row strides.
    *const T, isize, isize,     // `right`, and its column and row strides.
    T, T,                       // `alpha` and `beta`.
    bool, bool, bool,           // Whether to conjugate each matrix.
    Parallelism,
);

/// A float that has a matrix kernel. The kernels' crates are used directly, since the `gemm` crate
/// that wraps them always compiles its kernels for complex numbers too.
trait Gemm: Float {
    /// The best kernel for this CPU.
    fn kernel() -> GemmKernel<Self>;
}

impl Gemm for f32 {
    fn kernel() -> GemmKernel<Self> {
        gemm_f32::gemm::f32::get_gemm_fn()
    }
}

impl Gemm for f64 {
    fn kernel() -> GemmKernel<Self> {
        gemm_f64::gemm::f64::get_gemm_fn()
    }
}

fn product<T: Gemm>(
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    out: &mut [T],
    env: &Env<'_>,
) -> Result<()> {
    let ([rows, inner], columns) = (a.shape, b.shape[1]);
    ensure!(
        inner == b.shape[0] && out.len() == rows * columns,
        Internal,
        "the matrices do not fit"
    );
    if inner == 0 {
        out.fill(T::default());
        return Ok(());
    }
    let parts = (rows / 128).clamp(2, 16).min(rows * inner * columns / PART_WORK).max(1);
    env.in_parts(out, rows.div_ceil(parts).next_multiple_of(16) * columns, &|start, out| {
        let rows = out.len() / columns;
        let a = Matrix {
            values: &a.values[start / columns * a.strides[0]..],
            shape: [rows, inner],
            ..a
        };
        // The kernels are fastest on a column-major result. A result in C order is the column-major
        // form of its transpose, which is the product of the transposed operands in reverse order.
        let (left, right) = match columns > 1 {
            true => (b.transposed_if(true), a.transposed_if(true)),
            false => (a, b),
        };
        let [left_strides, right_strides] =
            [left, right].map(|matrix| matrix.strides.map(|stride| stride as isize));
        // SAFETY: a `Matrix` has all the values that its shape and strides name, the shapes were just
        // checked, and `out` is whole rows of the result, which nothing else refers to.
        unsafe {
            T::kernel()(
                left.shape[0],
                right.shape[1],
                inner,
                out.as_mut_ptr(),
                columns as isize,
                1,
                false,
                left.values.as_ptr(),
                left_strides[1],
                left_strides[0],
                right.values.as_ptr(),
                right_strides[1],
                right_strides[0],
                T::of(0.0),
                T::of(1.0),
                false,
                false,
                false,
                Parallelism::None,
            );
        }
        Ok(())
    })
}

#[inline(always)]
pub(super) fn add_scaled<T: Float>(to: &mut [T], row: &[T], scale: T) {
    to.iter_mut().zip(row).for_each(|(to, &value)| *to += scale * value);
}

/// Sparse rows times a table that has a row for each place; or with `is_back`, their transpose times one that has a row for each of them.
pub(super) fn sparse_product(
    pattern: &Pattern,
    stored: &Tensor,
    table: &Tensor,
    (rows, is_back): (usize, bool),
    env: &Env<'_>,
) -> Result<Tensor> {
    let (dtype, width) = (common_float(&[stored, table])?, table.rows()?.1);
    with_float!(dtype, T => Tensor::from_zeros(dtype, &table.shape_with_rows(rows), env.buffers, |out: &mut [T]| {
        let (stored, table) = (stored.to::<T>()?, table.to::<T>()?);
        let entries = |row: usize| pattern.indices()[pattern.offsets.row(row)].iter().map(|&at| at as usize).zip(&stored[pattern.offsets.row(row)]);
        if is_back {
            for row in 0..pattern.offsets.rows() {
                entries(row).for_each(|(at, &value)| add_scaled(&mut out[at * width..][..width], &table[row * width..], value));
            }
            return Ok(());
        }
        env.in_rows(out, width, |row, out| {
            entries(row).for_each(|(at, &value)| add_scaled(out, &table[at * width..], value));
            Ok(())
        })
    }))
}

/// The sizes of a product.
struct Sizes {
    stack: usize,
    rows: usize,
    inner: usize,
    columns: usize,
    result: Shape,
}

impl MatMul {
    fn sizes(&self, operands: &[&Value]) -> Result<Sizes> {
        let (a, b) = (operands[0], &operands[1].dense()?.shape);
        let shape: Shape = a
            .form
            .sparse
            .as_ref()
            .map_or(a.data.shape.clone(), |pattern| pattern.shape()[..].into());
        ensure!(
            shape.len() > usize::from(!a.form.levels.is_empty()) && !b.is_empty(),
            Value,
            "it takes vectors and matrices"
        );
        let (leading, own) = b.split_at(b.len().saturating_sub(2));
        let (inner, columns) = match *own {
            [columns, inner] if self.is_transposed => (inner, Some(columns)),
            _ => (own[0], own.get(1).copied()),
        };
        let (outer, last) = (&shape[..shape.len() - 1], shape[shape.len() - 1]);
        ensure!(last == inner, Value, "the inner lengths, {last} and {inner}, differ");
        ensure!(
            leading.is_empty()
                || a.is_dense() && outer.len() == leading.len() + 1 && outer.starts_with(leading),
            Value,
            "stacks of matrices need the same leading axes"
        );
        let (stack, rows) = (leading.iter().product(), outer[leading.len()..].iter().product());
        Ok(Sizes {
            stack,
            rows,
            inner,
            columns: columns.unwrap_or(1),
            result: outer.iter().copied().chain(columns).collect(),
        })
    }

    /// `b` with a row for each inner place, if it has not; or the other way round.
    fn untransposed(&self, b: &Tensor, env: &Env<'_>) -> Result<Tensor> {
        let mut view = View::whole(&b.shape);
        view.axes[..if self.is_transposed { b.shape.len() } else { 0 }].reverse();
        view.gather(b, env.buffers)
    }

    /// The product, or with `back` the gradient of one operand.
    fn dense(&self, operands: &[&Value], back: Option<&Back<'_>>, env: &Env<'_>) -> Result<Tensor> {
        let (Sizes { stack, rows, inner, columns, result }, [a, b]) =
            (self.sizes(operands)?, [0, 1].map(|nth| &operands[nth].data));
        let (dtype, shape) =
            (common_float(&[a, b])?, back.map_or(&result, |back| &operands[back.which].data.shape));
        with_float!(dtype, T => Tensor::filled(dtype, shape, env.buffers, |out: &mut [T]| {
            let (a, b, gradient) = (a.to::<T>()?, b.to::<T>()?, back.map(|back| back.gradient.data.to::<T>()).transpose()?);
            let stored = if self.is_transposed { [columns, inner] } else { [inner, columns] };
            for (nth, out) in out.chunks_mut((shape.iter().product::<usize>() / stack.max(1)).max(1)).enumerate() {
                let (a, b) = (Matrix::new(&a, nth, [rows, inner]), Matrix::new(&b, nth, stored).transposed_if(self.is_transposed));
                match back.zip(gradient.as_ref()).map(|(back, gradient)| (back.which, Matrix::new(gradient, nth, [rows, columns]))) {
                    None => product(a, b, out, env),
                    Some((0, gradient)) => product(gradient, b.transposed_if(true), out, env),
                    Some((_, gradient)) if self.is_transposed => product(gradient.transposed_if(true), a, out, env),
                    Some((_, gradient)) => product(a.transposed_if(true), gradient, out, env),
                }?;
            }
            Ok(())
        }))
    }
}

/// The gradient of the stored values of sparse rows that were multiplied by `table`.
pub(super) fn sparse_gradient(
    pattern: &Pattern,
    table: &Tensor,
    gradient: &Tensor,
) -> Result<Tensor> {
    let (width, table, gradient) = (table.rows()?.1, table.to::<f64>()?, gradient.to::<f64>()?);
    let dot = |(row, at): (usize, usize)| {
        gradient[row * width..][..width].iter().zip(&table[at * width..]).map(|(a, b)| a * b).sum()
    };
    Tensor::of(&[pattern.offsets.items()], &pattern.places().map(dot).collect::<Vec<f64>>())
}

impl Rule for MatMul {
    fn name(&self) -> String {
        if self.is_transposed { "linear" } else { "matmul" }.into()
    }

    fn operands(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let a = operands[0];
        Ok(a.form.around_items(match &a.form.sparse {
            Some(pattern) => {
                let rows = self.sizes(operands)?.rows;
                sparse_product(
                    pattern,
                    &a.data,
                    &self.untransposed(&operands[1].data, env)?,
                    (rows, false),
                    env,
                )?
            }
            None => self.dense(operands, None, env)?,
        }))
    }

    fn has_gradient(&self, _: usize) -> bool {
        true
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        let (a, gradient) = (back.operands[0], &back.gradient.data);
        match (&a.form.sparse, back.which) {
            (None, _) => self.dense(back.operands, Some(back), env),
            (Some(pattern), 0) => {
                sparse_gradient(pattern, &self.untransposed(&back.operands[1].data, env)?, gradient)
            }
            (Some(pattern), _) => self.untransposed(
                &sparse_product(pattern, &a.data, gradient, (pattern.width, true), env)?,
                env,
            ),
        }
        .map(Value::from)
    }
}
