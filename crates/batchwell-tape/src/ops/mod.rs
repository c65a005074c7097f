//! The operations. Each has its shape rule, forward pass and gradient together.
//!
//! To add one, implement `Rule` for a type that holds its settings, and list that type in `Op`.

mod function;
mod internal;
mod join;
mod layout;
mod lookup;
mod loss;
mod matmul;
mod mix;
mod picture;
mod random;
mod reduce;
mod segment;
mod sound;
mod structure;

use std::ops::RangeInclusive;

use batchwell_column::{Context, Result, bail};
pub use internal::Internal;
pub use join::Concatenate;
pub use layout::{Index, Layout};
pub use lookup::Lookup;
pub use loss::Loss;
pub use matmul::MatMul;
pub use mix::Mix;
pub use picture::Picture;
pub use random::{Draw, Random};
pub use reduce::{Reduce, Reduction};
pub use segment::{Grouping, Segment};
use serde::Deserialize;
pub use sound::Sound;
pub use structure::Structure;

pub use crate::kernels::Function;
use crate::{Value, run::Env};

/// Receives the nodes that compute a gradient. Each method returns the index of the new node.
pub(crate) trait Recorder {
    /// Appends an operation on earlier nodes.
    fn record(&mut self, op: Op, operands: &[usize]) -> usize;

    /// Appends a constant number.
    fn number(&mut self, value: f64) -> usize;
}

/// The nodes that the gradient of an operation is computed from.
#[derive(Clone, Copy)]
pub(crate) struct GradientNodes<'a> {
    pub(crate) operands: &'a [usize],
    pub(crate) output: usize,
    /// The gradient of the output.
    pub(crate) gradient: usize,
}

/// The inputs of a backward pass.
pub(crate) struct Back<'a> {
    /// The operand whose gradient is wanted.
    pub(crate) which: usize,
    pub(crate) operands: &'a [&'a Value],
    pub(crate) output: &'a Value,
    /// The gradient of the output, with the output's shape and type.
    pub(crate) gradient: &'a Value,
}

pub(crate) trait Rule {
    /// The name of the operation in Python.
    fn name(&self) -> String;

    fn operands(&self) -> RangeInclusive<usize>;

    /// Checks the operands, and computes the result.
    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value>;

    /// Whether the result changes smoothly with an operand.
    fn has_gradient(&self, which: usize) -> bool {
        which == 0
    }

    /// The gradient of an operand, in its shape.
    fn backward(&self, _back: &Back<'_>, _env: &Env<'_>) -> Result<Value> {
        bail!(Internal, "it has no gradient")
    }
}

/// The name of a variant, as Python spells it.
fn snake_case(variant: &impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphanumeric) {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

macro_rules! ops {
    ($($name:ident),*) => {
        /// An operation with its settings.
        #[derive(Clone, Debug, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        #[expect(missing_docs)]
        pub enum Op {
            $($name($name),)*
            #[serde(skip)]
            #[doc(hidden)]
            Internal(Internal),
        }

        ops!(from $($name,)* Internal);
    };
    (from $($name:ident),*) => {
        impl Op {
            pub(crate) fn rule(&self) -> &dyn Rule {
                match self {
                    $(Self::$name(op) => op,)*
                }
            }
        }

        $(impl From<$name> for Op {
            fn from(op: $name) -> Self {
                Self::$name(op)
            }
        })*
    };
}
ops!(
    Concatenate,
    Function,
    Layout,
    Lookup,
    Loss,
    MatMul,
    Mix,
    Picture,
    Random,
    Reduce,
    Segment,
    Sound,
    Structure
);

impl Op {
    /// The function, if it is element-wise.
    pub(crate) fn function(&self) -> Option<Function> {
        match self {
            Self::Function(function) | Self::Internal(Internal::Anywhere(function)) => {
                Some(*function)
            }
            _ => None,
        }
    }

    /// True if each value of the result has the position of the value that it came from.
    pub(crate) fn preserves_positions(&self) -> bool {
        matches!(
            self,
            Self::Function(_)
                | Self::Structure(Structure::Cast(_) | Structure::ToDense)
                | Self::Random(Random { draw: Draw::Dropout, .. })
        )
    }

    fn describe_call(&self, operands: &[&Value]) -> String {
        let operands: Vec<String> = operands.iter().map(ToString::to_string).collect();
        format!("{} of {}", self.rule().name(), operands.join(" and "))
    }

    pub(crate) fn apply(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        self.rule().forward(operands, env).at(|| self.describe_call(operands))
    }

    /// Like [`Op::apply`], but computes element-wise functions one value at a time.
    pub(crate) fn compute_reference(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let Some(function) = self.function() else { return self.apply(operands, env) };
        function
            .on_stored(operands, matches!(self, Self::Function(_)), env, |dense| {
                function.compute_reference(dense)
            })
            .at(|| self.describe_call(operands))
    }

    /// Records the gradient of an operand, if it has one.
    pub(crate) fn gradient(
        &self,
        recorder: &mut dyn Recorder,
        which: usize,
        nodes: GradientNodes<'_>,
    ) -> Option<usize> {
        if let Some(function) = self.function() {
            let broadcast = function.gradient(recorder, which, nodes)?;
            return Some(
                recorder.record(Internal::SumTo.into(), &[broadcast, nodes.operands[which]]),
            );
        }
        let operands = [&[nodes.gradient, nodes.output], nodes.operands].concat();
        self.rule()
            .has_gradient(which)
            .then(|| recorder.record(Internal::Back(self.clone().into(), which).into(), &operands))
    }
}
