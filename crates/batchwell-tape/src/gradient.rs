//! Reverse-mode differentiation. A gradient is recorded as more nodes, and so is compiled like any value.

use batchwell_column::{Result, ensure};

use crate::{
    Function,
    ops::{GradientNodes, Internal, Recorder},
    record::{Node, Record, Table},
};

impl Record {
    /// Records the gradient of `loss` for each parameter. The result is `None` for a
    /// parameter that `loss` does not depend on.
    pub(crate) fn differentiate(&mut self, loss: usize) -> Result<Vec<Option<usize>>> {
        let parameters = self.tables[Table::Parameters as usize].clone();
        ensure!(
            !parameters.names().is_empty(),
            Value,
            "the tape has no parameter to differentiate by"
        );
        let mut is_trained = vec![false; loss + 1];
        for at in 0..=loss {
            is_trained[at] = parameters.slot_of(at).is_some()
                || self.nodes[at].operands().iter().any(|&operand| is_trained[operand]);
        }
        let mut gradients = vec![None; self.nodes.len()];
        gradients[loss] = Some(self.record(Internal::One.into(), &[loss]));
        for output in (0..=loss).rev() {
            let (Node::Apply(op, operands), Some(gradient)) =
                (self.nodes[output].clone(), gradients[output])
            else {
                continue;
            };
            for (which, &operand) in
                operands.iter().enumerate().filter(|&(_, &operand)| is_trained[operand])
            {
                if let Some(part) = op.gradient(
                    self,
                    which,
                    GradientNodes { operands: &operands, output, gradient },
                ) {
                    let sum = |earlier| {
                        self.record(Internal::Anywhere(Function::Add).into(), &[earlier, part])
                    };
                    gradients[operand] = Some(gradients[operand].map_or(part, sum));
                }
            }
        }
        Ok(parameters.nodes().iter().map(|&node| gradients[node]).collect())
    }
}
