//! Element-wise functions as operations, with NumPy's broadcasting. `kernels` has their loops.

use std::ops::RangeInclusive;

use batchwell_column::{Buffers, DType, Result, ensure};
use smallvec::SmallVec;

use super::{Function, GradientNodes, Internal, Recorder, Rule};
use crate::{
    Tensor, Value, fused,
    kernels::Kernel,
    lanes::with_lane,
    run::Env,
    tensor::broadcast,
    value::Pattern,
    view::{View, with_word},
};

impl Function {
    fn types_of(self, operands: &[&Tensor]) -> Result<(DType, DType)> {
        self.types(
            &operands
                .iter()
                .map(|operand| (operand.dtype, operand.is_weak))
                .collect::<SmallVec<[_; 3]>>(),
        )
    }

    /// Computes the function with the vectorised loops.
    pub(crate) fn compute(self, operands: &[&Tensor], env: &Env<'_>) -> Result<Tensor> {
        let shape = broadcast(operands.iter().map(|operand| operand.shape()))?;
        fused::run(
            &[(self, (0..operands.len()).collect())],
            operands,
            self.types_of(operands)?,
            &shape,
            env,
        )
    }

    /// Computes the function one value at a time, as a reference for the vectorised loops.
    pub(super) fn compute_reference(self, operands: &[&Tensor]) -> Result<Tensor> {
        let (shape, (lane, dtype)) =
            (broadcast(operands.iter().map(|operand| operand.shape()))?, self.types_of(operands)?);
        with_lane!(lane, T => {
            let stretched = |operand: &&Tensor| Ok((operand.to::<T>()?.into_owned(), View::stretched(&operand.shape, &shape)));
            let operands: Vec<_> = operands.iter().map(stretched).collect::<Result<_>>()?;
            let value = |nth| T::apply(self, [0, 1, 2].map(|at| operands.get(at).map_or(T::default(), |(values, view)| values[view.place(nth)])));
            Tensor::of(&shape, &(0..shape.iter().product()).map(value).collect::<Vec<_>>())?.cast(dtype, &Buffers::unpooled())
        })
    }

    /// Applies `compute` to the stored numbers of sparse or ragged operands.
    ///
    /// With `is_checked`, it is an error if the implicit zeros of a sparse operand would change.
    pub(super) fn on_stored(
        self,
        operands: &[&Value],
        is_checked: bool,
        env: &Env<'_>,
        compute: impl Fn(&[&Tensor]) -> Result<Tensor>,
    ) -> Result<Value> {
        let Some(first) = operands.iter().find(|operand| !operand.is_dense()) else {
            let mut result = compute(
                &operands.iter().map(|operand| &operand.data).collect::<SmallVec<[_; 3]>>(),
            )?;
            result.is_weak = operands.iter().all(|operand| operand.data.is_weak);
            return Ok(result.into());
        };
        let is_alike = |other: &&Value| {
            other.is_dense()
                || other.form == first.form && other.data.shape.len() == first.data.shape.len()
        };
        ensure!(
            operands.iter().all(is_alike),
            Value,
            "their structures differ; use to_dense or padded"
        );
        let stored = |operand: &&Value| match &first.form.sparse {
            _ if !operand.is_dense() || operand.data.shape.is_empty() => Ok(operand.data.clone()),
            Some(pattern) => at_stored_positions(&operand.data, pattern, env),
            None => {
                ensure!(
                    operand.data.shape.len() < first.data.shape.len(),
                    Value,
                    "an array goes with each item of a ragged value, and so cannot have more axes than one"
                );
                Ok(operand.data.clone())
            }
        };
        let all = |tensors: &[Tensor]| compute(&tensors.iter().collect::<SmallVec<[_; 3]>>());
        let result = all(&operands.iter().map(stored).collect::<Result<Vec<_>>>()?)?;
        // As in SciPy, scaling leaves the zeros alone whatever the factor.
        let is_scaling = self == Self::Multiply || self == Self::Divide && operands[1].is_dense();
        if is_checked && first.form.sparse.is_some() && !is_scaling {
            let zero = |operand: &&Value| {
                if operand.is_dense() {
                    Ok(operand.data.clone())
                } else {
                    Tensor::zeros(operand.data.dtype, &[])
                }
            };
            let of_zeros = all(&operands.iter().map(zero).collect::<Result<Vec<_>>>()?)?;
            ensure!(
                of_zeros.to::<f64>()?.iter().all(|&value| value == 0.0),
                Value,
                "the result would not be sparse; use to_dense first"
            );
        }
        Ok(first.form.around(result))
    }

    /// Records the gradient of an operand, in the shape of the result.
    pub(super) fn gradient(
        self,
        recorder: &mut dyn Recorder,
        which: usize,
        GradientNodes { operands, output, gradient }: GradientNodes<'_>,
    ) -> Option<usize> {
        use Function::*;
        let [a, b, c] = [0, 1, 2].map(|nth| operands[nth.min(operands.len() - 1)]);
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|number| recorder.number(number));
        let recorder = std::cell::RefCell::new(recorder);
        let f = |function, operands: &[usize]| {
            recorder.borrow_mut().record(Internal::Anywhere(function).into(), operands)
        };
        let (times, only) =
            (|slope| f(Multiply, &[gradient, slope]), |holds| f(Where, &[holds, gradient, zero]));
        Some(match (self, which) {
            (Add, _) | (Subtract | Remainder, 0) => gradient,
            (Subtract | Negative, _) => f(Negative, &[gradient]),
            (Remainder, _) => times(f(Negative, &[f(FloorDivide, &[a, b])])),
            (Multiply, _) => times(operands[1 - which]),
            (Divide, 0) => f(Divide, &[gradient, b]),
            (Divide, _) => times(f(Negative, &[f(Divide, &[output, b])])),
            (Power, 0) => f(
                Where,
                &[
                    f(Equal, &[b, zero]),
                    zero,
                    times(f(Multiply, &[b, f(Power, &[a, f(Subtract, &[b, one])])])),
                ],
            ),
            (Power, _) => {
                f(Where, &[f(Equal, &[a, zero]), zero, times(f(Multiply, &[output, f(Log, &[a])]))])
            }
            (Abs, _) => times(f(Sign, &[a])),
            (Exp, _) => times(output),
            (Log, _) => f(Divide, &[gradient, a]),
            (Log1p, _) => f(Divide, &[gradient, f(Add, &[a, one])]),
            (Sqrt, _) => times(f(Divide, &[half, output])),
            (Sin, _) => times(f(Cos, &[a])),
            (Cos, _) => times(f(Negative, &[f(Sin, &[a])])),
            (Tanh, _) => times(f(Subtract, &[one, f(Multiply, &[output, output])])),
            (Sigmoid, _) => times(f(Multiply, &[output, f(Subtract, &[one, output])])),
            (Gelu, _) => times(f(GeluSlope, &[a])),
            (Relu, _) => only(f(Less, &[zero, output])),
            // Equal operands share the gradient.
            (Minimum | Maximum, _) => f(
                Where,
                &[f(Equal, &[a, b]), times(half), only(f(Equal, &[output, operands[which]]))],
            ),
            (NanToNum, 0) | (Clip, 0) => only(f(Equal, &[output, a])),
            (NanToNum, _) => only(f(IsNan, &[a])),
            (Clip, 1) => only(f(And, &[f(Less, &[a, b]), f(Less, &[b, c])])),
            (Clip, _) => only(f(Less, &[c, f(Maximum, &[a, b])])),
            (Where, 1) => only(a),
            (Where, 2) => f(Where, &[a, zero, gradient]),
            _ => return None,
        })
    }
}

/// Broadcasts an array over sparse rows, and returns its values at their stored positions.
pub(super) fn at_stored_positions(of: &Tensor, pattern: &Pattern, env: &Env<'_>) -> Result<Tensor> {
    let shape = pattern.shape();
    ensure!(
        broadcast([&shape[..], of.shape()].into_iter())?[..] == shape,
        Value,
        "the array is larger than the sparse value; use to_dense"
    );
    let axes = View::stretched(&of.shape, &shape).axes;
    with_word!(of.dtype, T => Tensor::filled(of.dtype, &[pattern.offsets.items()], env.buffers, |out: &mut [T]| {
        let values = pattern.places().map(|(row, at)| of.values::<T>()[row * axes[0].1 as usize + at * axes[1].1 as usize]);
        values.enumerate().for_each(|(nth, value)| out[nth] = value);
        Ok(())
    }))
}

impl Rule for Function {
    fn name(&self) -> String {
        super::snake_case(self)
    }

    fn operands(&self) -> RangeInclusive<usize> {
        self.signature().0..=self.signature().0
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        self.on_stored(operands, true, env, |dense| self.compute(dense, env))
    }
}
