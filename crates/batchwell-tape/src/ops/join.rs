//! Arrays end to end.

use std::ops::RangeInclusive;

use batchwell_column::{Result, Shape, ensure};
use serde::Deserialize;

use super::{Back, Rule};
use crate::{
    Tensor, Value,
    run::Env,
    tensor::{axis_of, promote},
    view::{View, with_word},
};

/// Joins its operands along an axis.
#[derive(Clone, Debug, Deserialize)]
pub struct Concatenate(pub i64);

impl Concatenate {
    /// The shape of the result, and the place of each operand in it.
    fn places(&self, operands: &[&Value]) -> Result<(Shape, Vec<View>)> {
        let mut shape = operands[0].dense()?.shape.clone();
        let axis = axis_of(self.0, shape.len())?;
        for operand in &operands[1..] {
            let own = &operand.dense()?.shape;
            let fits = own.len() == shape.len()
                && (0..own.len()).all(|other| other == axis || own[other] == shape[other]);
            ensure!(fits, Value, "the shapes may differ only along axis {axis}");
            shape[axis] += own[axis];
        }
        let mut start = 0;
        let place = |operand: &&Value| {
            let (mut view, len) = (View::whole(&shape), operand.data.shape[axis]);
            view.narrow(axis, start, 1, len);
            start += len;
            view
        };
        let places = operands.iter().map(place).collect();
        Ok((shape, places))
    }
}

impl Rule for Concatenate {
    fn name(&self) -> String {
        "concatenate".into()
    }

    fn operands(&self) -> RangeInclusive<usize> {
        1..=usize::MAX
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let ((shape, places), first) = (self.places(operands)?, operands[0].data.dtype);
        let types = operands.iter().map(|operand| (operand.data.dtype, false));
        let dtype = if types.clone().all(|own| own.0 == first) { first } else { promote(types)? };
        with_word!(dtype, T => Tensor::filled(dtype, &shape, env.buffers, |out: &mut [T]| {
            for (operand, place) in operands.iter().zip(&places) {
                place.write(operand.data.cast(dtype, env.buffers)?.values(), out);
            }
            Ok(())
        }))
        .map(Value::from)
    }

    fn has_gradient(&self, _: usize) -> bool {
        true
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        self.places(back.operands)?.1[back.which]
            .gather(&back.gradient.data, env.buffers)
            .map(Value::from)
    }
}
