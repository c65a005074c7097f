//! Element-wise functions on plain slices: their type rules, and the loops that compute them.
//!
//! `ops::function` adds broadcasting, sparse and ragged operands, and the gradients.

use batchwell_column::{DType, Result, ensure};
use serde::Deserialize;

use crate::{
    lanes::{Float, Lane, lane_of},
    tensor::{float_for, promote},
};

/// A lane in which every [`Function`] can be computed.
pub(crate) trait Kernel: Lane {
    /// Computes `function`. A function with fewer than three operands ignores the rest.
    fn apply(function: Function, operands: [Self; 3]) -> Self;
}

/// The rule that gives the type of a function's result.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TypeRule {
    /// Integers become int64, so that small ones never wrap around.
    Arithmetic,
    /// Integers become floats.
    Real,
    /// The result is one of the operands, and so has their type.
    Choice,
    /// The result is a boolean.
    Test,
}

macro_rules! functions {
    ($($operands:literal $rule:ident: $($name:ident)*;)*) => {
        /// An element-wise function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        #[expect(missing_docs)]
        pub enum Function {
            $($($name,)*)*
        }

        impl Function {
            /// The number of operands, and the rule for the type of the result.
            pub(crate) fn signature(self) -> (usize, TypeRule) {
                match self {
                    $($(Self::$name)|* => ($operands, TypeRule::$rule),)*
                }
            }

            /// Fills `out`, with the widest vector instructions that the CPU has.
            pub(crate) fn apply_to_slices<T: Kernel>(self, operands: [&[T]; 3], out: &mut [T]) {
                match self {
                    $($(Self::$name => each(|values| T::apply(Self::$name, values), operands, out),)*)*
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
fn each<T: Kernel>(function: impl Fn([T; 3]) -> T, [a, b, c]: [&[T]; 3], out: &mut [T]) {
    for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *out = function([a, b, c]);
    }
}

/// Computes the functions whose code is the same in every lane.
/// A NaN wins a minimum or a maximum, as in NumPy.
#[inline(always)]
#[expect(clippy::eq_op, reason = "only NaN differs from itself")]
fn in_any_lane<T: Kernel>(function: Function, [a, b, c]: [T; 3], one: T) -> T {
    let zero = T::default();
    let flag = |holds: bool| if holds { one } else { zero };
    let (min, max) = (
        |a: T, b: T| if (a < b) | (a != a) { a } else { b },
        |a: T, b: T| if (a > b) | (a != a) { a } else { b },
    );
    match function {
        Function::Relu => max(a, zero),
        Function::Minimum => min(a, b),
        Function::Maximum => max(a, b),
        Function::Clip => min(max(a, b), c),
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
        // The remaining functions, such as `Floor`, leave an integer unchanged.
        _ => a,
    }
}

impl Kernel for i64 {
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
        impl Kernel for $float {
            #[inline(always)]
            fn apply(function: Function, [a, b, c]: [Self; 3]) -> Self {
                use std::$float::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
                type Maths = libm::Libm<$float>;
                let normal_cdf = || 0.5 * Maths::erfc(-a * FRAC_1_SQRT_2);
                let needs_floor = || a % b != 0.0 && (a < 0.0) != (b < 0.0);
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
                    Function::FloorDivide => ((a - a % b) / b).round_ties_even() - if needs_floor() { 1.0 } else { 0.0 },
                    Function::Remainder => if needs_floor() { a % b + b } else { a % b },
                    Function::Power => Maths::pow(a, b),
                    Function::Exp => a.exponential(),
                    Function::Log => a.logarithm(),
                    Function::Log1p => {
                        // The second term restores the rounding error of the sum.
                        let sum = 1.0 + a;
                        sum.logarithm() + if (sum > 0.0) & (sum < Self::MAX) { (a - (sum - 1.0)) / sum } else { 0.0 }
                    }
                    Function::Sqrt => a.sqrt(),
                    Function::Sin => Maths::sin(a),
                    Function::Cos => Maths::cos(a),
                    Function::Tanh => Maths::tanh(a),
                    Function::Sigmoid => 1.0 / (1.0 + (-a).exponential()),
                    Function::Gelu => a * normal_cdf(),
                    Function::GeluSlope => normal_cdf() + a * (-0.5 * a * a).exponential() * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2),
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
    /// Returns the lane to compute in and the type of the result. Each operand is given as its
    /// type and whether it is weak.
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
            !is_logic || operands.iter().all(|operand| operand.0 == DType::Bool),
            Type,
            "it takes bool; compare the numbers with something"
        );
        // The replacement for NaN must not promote integers, since they hold no NaN.
        let promoted = promote(
            operands[..if self == Self::NanToNum { 1 } else { operands.len() }].iter().copied(),
        )?;
        Ok(match self.signature().1 {
            TypeRule::Arithmetic => (lane_of(promoted), lane_of(promoted)),
            TypeRule::Real => (float_for(promoted), float_for(promoted)),
            TypeRule::Choice => (lane_of(promoted), promoted),
            TypeRule::Test => (lane_of(promoted), DType::Bool),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_log_are_within_a_few_units_in_the_last_place() {
        let extremes = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 88.72, 88.73];
        for x in (0..u32::MAX).step_by(40_009).map(f32::from_bits).chain(extremes) {
            let wide = f64::from(x);
            let log1p = f32::apply(Function::Log1p, [x; 3]);
            for (ours, exact) in [
                (x.exponential(), wide.exp() as f32),
                (x.logarithm(), wide.ln() as f32),
                (log1p, wide.ln_1p() as f32),
            ] {
                let is_close = ours == exact
                    || exact.is_finite() && ours.to_bits().abs_diff(exact.to_bits()) <= 3;
                assert!(is_close || ours.is_nan() && exact.is_nan(), "{x}: {ours} is not {exact}");
            }
        }
    }
}
