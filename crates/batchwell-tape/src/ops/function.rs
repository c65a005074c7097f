//! Element-wise functions, with NumPy's broadcasting.

use std::ops::RangeInclusive;

use batchwell_column::{Buffers, DType, Result, ensure};
use serde::Deserialize;
use smallvec::SmallVec;

use super::{Internal, Rule};
use crate::{
    Tensor, Value, fused,
    gradient::Around,
    lanes::{Float, Lane, lane_of, with_lane},
    run::Env,
    tape::Record,
    tensor::{broadcast, float_for, promote},
    value::Pattern,
    view::{View, with_word},
};

/// What a function does to types.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Integers become int64, so that small ones never wrap around.
    Arithmetic,
    /// Integers become floats.
    Real,
    /// The result is one of the operands, and so has their type.
    Choice,
    Test,
}

macro_rules! functions {
    ($($operands:literal $class:ident: $($name:ident)*;)*) => {
        /// An element-wise function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        #[expect(missing_docs)]
        pub enum Function {
            $($($name,)*)*
        }

        impl Function {
            fn signature(self) -> (usize, Class) {
                match self {
                    $($(Self::$name)|* => ($operands, Class::$class),)*
                }
            }

            /// Fills `out`, with the widest vector instructions that the CPU has.
            pub(crate) fn over<T: Lane>(self, operands: [&[T]; 3], out: &mut [T]) {
                match self {
                    $($(Self::$name => each(|own| T::apply(Self::$name, own), operands, out),)*)*
                }
            }
        }
    };
}
functions! {
    1 Arithmetic: Negative Abs Sign;
    2 Arithmetic: Add Subtract Multiply FloorDivide Remainder;
    1 Real: Exp Log Log1p Sqrt Sin Cos Tanh Sigmoid Gelu GeluSlope;
    2 Real: Divide Power;
    1 Choice: Relu Floor Round;
    2 Choice: Minimum Maximum NanToNum;
    3 Choice: Where Clip;
    1 Test: IsNan Not;
    2 Test: Less LessEqual Equal NotEqual And Or;
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512dq+avx512bw+avx512vl", "x86_64+avx2"))]
fn each<T: Lane>(function: impl Fn([T; 3]) -> T, [a, b, c]: [&[T]; 3], out: &mut [T]) {
    for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *out = function([a, b, c]);
    }
}

/// The functions that are the same in every lane. A NaN wins a minimum or a maximum, as in NumPy.
#[inline(always)]
#[expect(clippy::eq_op, reason = "only NaN differs from itself")]
fn in_any_lane<T: Lane>(function: Function, [a, b, c]: [T; 3], one: T) -> T {
    let zero = T::default();
    let flag = |holds: bool| if holds { one } else { zero };
    let (least, most) = (
        |a: T, b: T| if (a < b) | (a != a) { a } else { b },
        |a: T, b: T| if (a > b) | (a != a) { a } else { b },
    );
    match function {
        Function::Relu => most(a, zero),
        Function::Minimum => least(a, b),
        Function::Maximum => most(a, b),
        Function::Clip => least(most(a, b), c),
        Function::Where if a != zero => b,
        Function::Where => c,
        Function::IsNan => flag(a != a),
        Function::Not => flag(a == zero),
        Function::Less => flag(a < b),
        Function::LessEqual => flag(a <= b),
        Function::Equal => flag(a == b),
        Function::NotEqual => flag(a != b),
        Function::And => flag((a != zero) & (b != zero)),
        Function::Or => flag((a != zero) | (b != zero)),
        // What is left does nothing to an integer.
        _ => a,
    }
}

impl Lane for i64 {
    #[inline(always)]
    fn apply(function: Function, [a, b, c]: [Self; 3]) -> Self {
        let rest = || {
            a.checked_rem(b)
                .map_or(0, |rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
        };
        match function {
            Function::Negative => a.wrapping_neg(),
            Function::Abs => a.wrapping_abs(),
            Function::Sign => a.signum(),
            Function::Add => a.wrapping_add(b),
            Function::Subtract => a.wrapping_sub(b),
            Function::Multiply => a.wrapping_mul(b),
            Function::FloorDivide if b == 0 => 0,
            Function::FloorDivide => a.wrapping_div(b) - Self::from(rest() != a.wrapping_rem(b)),
            Function::Remainder => rest(),
            other => in_any_lane(other, [a, b, c], 1),
        }
    }
}

macro_rules! float_lanes {
    ($($float:ident),*) => {$(
        impl Lane for $float {
            #[inline(always)]
            fn apply(function: Function, [a, b, c]: [Self; 3]) -> Self {
                use std::$float::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
                type Maths = libm::Libm<$float>;
                let below = || 0.5 * Maths::erfc(-a * FRAC_1_SQRT_2);
                let is_short = || a % b != 0.0 && (a < 0.0) != (b < 0.0);
                match function {
                    Function::Negative => -a,
                    Function::Abs => a.abs(),
                    Function::Sign if a == 0.0 => a,
                    Function::Sign => a.signum(),
                    Function::Add => a + b,
                    Function::Subtract => a - b,
                    Function::Multiply => a * b,
                    Function::Divide => a / b,
                    Function::FloorDivide if b == 0.0 => a / b,
                    Function::FloorDivide => ((a - a % b) / b).round_ties_even() - if is_short() { 1.0 } else { 0.0 },
                    Function::Remainder => if is_short() { a % b + b } else { a % b },
                    Function::Power => Maths::pow(a, b),
                    Function::Exp => a.exponential(),
                    Function::Log => a.logarithm(),
                    Function::Log1p => {
                        // What the sum rounded away is added back.
                        let sum = 1.0 + a;
                        sum.logarithm() + if (sum > 0.0) & (sum < Self::MAX) { (a - (sum - 1.0)) / sum } else { 0.0 }
                    }
                    Function::Sqrt => a.sqrt(),
                    Function::Sin => Maths::sin(a),
                    Function::Cos => Maths::cos(a),
                    Function::Tanh => Maths::tanh(a),
                    Function::Sigmoid => 1.0 / (1.0 + (-a).exponential()),
                    Function::Gelu => a * below(),
                    Function::GeluSlope => below() + a * (-0.5 * a * a).exponential() * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2),
                    Function::Floor => a.floor(),
                    Function::Round => a.round_ties_even(),
                    Function::NanToNum if a.is_nan() => b,
                    Function::NanToNum => a.clamp(Self::MIN, Self::MAX),
                    other => in_any_lane(other, [a, b, c], 1.0),
                }
            }
        }
    )*};
}
float_lanes!(f32, f64);

impl Function {
    /// The lane and the type of the result, for operands of these types, each with whether it is weak.
    pub(crate) fn types(self, operands: &[(DType, bool)]) -> Result<(DType, DType)> {
        let mut operands = operands;
        if self == Self::Where {
            ensure!(
                operands[0].0 == DType::Bool,
                Type,
                "the condition must be bool; compare it with something"
            );
            operands = &operands[1..];
        }
        let is_logic = matches!(self, Self::And | Self::Or | Self::Not);
        ensure!(
            !is_logic || operands.iter().all(|own| own.0 == DType::Bool),
            Type,
            "it takes bool; compare the numbers with something"
        );
        // What replaces NaN has no say in the type of integers, which have none.
        let joint = promote(
            operands[..if self == Self::NanToNum { 1 } else { operands.len() }].iter().copied(),
        )?;
        Ok(match self.signature().1 {
            Class::Arithmetic => (lane_of(joint), lane_of(joint)),
            Class::Real => (float_for(joint), float_for(joint)),
            Class::Choice => (lane_of(joint), joint),
            Class::Test => (lane_of(joint), DType::Bool),
        })
    }

    fn types_of(self, operands: &[&Tensor]) -> Result<(DType, DType)> {
        self.types(
            &operands
                .iter()
                .map(|operand| (operand.dtype, operand.is_weak))
                .collect::<SmallVec<[_; 3]>>(),
        )
    }

    pub(crate) fn quickly(self, operands: &[&Tensor], env: &Env<'_>) -> Result<Tensor> {
        let shape = broadcast(operands.iter().map(|operand| operand.shape()))?;
        fused::run(
            &[(self, (0..operands.len()).collect())],
            operands,
            self.types_of(operands)?,
            &shape,
            env,
        )
    }

    pub(super) fn plainly(self, operands: &[&Tensor]) -> Result<Tensor> {
        let (shape, (lane, dtype)) =
            (broadcast(operands.iter().map(|operand| operand.shape()))?, self.types_of(operands)?);
        with_lane!(lane, T => {
            let stretched = |operand: &&Tensor| Ok((operand.to::<T>()?.into_owned(), View::stretched(&operand.shape, &shape)));
            let operands: Vec<_> = operands.iter().map(stretched).collect::<Result<_>>()?;
            let value = |nth| T::apply(self, [0, 1, 2].map(|at| operands.get(at).map_or(T::default(), |(values, view)| values[view.place(nth)])));
            Tensor::of(&shape, &(0..shape.iter().product()).map(value).collect::<Vec<_>>())?.cast(dtype, &Buffers::unpooled())
        })
    }

    /// Applies `compute` to the numbers that are stored. With `is_checked`, a sparse value's zeros must stay zeros.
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
            Some(pattern) => at_places(&operand.data, pattern, env),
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
        record: &mut Record,
        which: usize,
        Around { operands, output, gradient }: Around<'_>,
    ) -> Option<usize> {
        use Function::*;
        let [a, b, c] = [0, 1, 2].map(|nth| operands[nth.min(operands.len() - 1)]);
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|number| record.number(number));
        let record = std::cell::RefCell::new(record);
        let f = |function, operands: &[usize]| {
            record.borrow_mut().apply(Internal::Anywhere(function), operands)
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

/// The values of an array, stretched over sparse rows, at the places that those store.
pub(super) fn at_places(of: &Tensor, pattern: &Pattern, env: &Env<'_>) -> Result<Tensor> {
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
        self.on_stored(operands, true, env, |dense| self.quickly(dense, env))
    }
}
