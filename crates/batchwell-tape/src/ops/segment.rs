//! Reductions over groups of rows: the items of sequences, numbered segments, or the neighbours of nodes.

use std::ops::RangeInclusive;

use batchwell_column::{Offsets, Result, bail, ensure, prefetch_item};
use serde::Deserialize;

use super::{Back, Function, Reduction, Rule, matmul::add_scaled};
use crate::{
    Tensor, Value,
    kernels::Kernel,
    lanes::Float,
    run::Env,
    tensor::{common_float, with_float},
};

const AHEAD_ROWS: usize = 6;

/// Which rows of the first operand belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// The items of each innermost sequence.
    Sequences,
    /// The second operand has the segment of each row, and the third their number.
    Ids,
    /// The second operand is a [2, E] edge index, and the third the number of targets. Edges to later ones are left out.
    Edges,
}

/// The sum, mean or maximum of each group. That of an empty one is zero.
#[derive(Clone, Debug, Deserialize)]
pub struct Segment {
    /// Which.
    pub how: Reduction,
    /// Of what.
    pub by: Grouping,
}

/// The rows of each group, in their order.
struct Groups {
    offsets: Offsets,
    rows: Vec<usize>,
}

impl Groups {
    fn of(&self, group: usize) -> &[usize] {
        &self.rows[self.offsets.row(group)]
    }

    /// From pairs of a row and its group.
    fn sorted(pairs: impl Iterator<Item = (usize, usize)> + Clone, count: usize) -> Self {
        let mut sizes = vec![0; count];
        pairs.clone().for_each(|(_, group)| sizes[group] += 1);
        let offsets = Offsets::from_lengths(sizes);
        let (mut next, mut rows) = (offsets.as_slice().to_vec(), vec![0; offsets.items()]);
        for (row, group) in pairs {
            rows[next[group] as usize] = row;
            next[group] += 1;
        }
        Self { offsets, rows }
    }
}

impl Segment {
    fn groups(&self, operands: &[&Value]) -> Result<Groups> {
        ensure!(
            matches!(self.how, Reduction::Sum | Reduction::Mean | Reduction::Max),
            Value,
            "it is a sum, a mean or a maximum"
        );
        let rows = operands[0].items()?.rows()?.0;
        if self.by == Grouping::Sequences {
            let Some(offsets) = operands[0].form.levels.last() else {
                bail!(Type, "it takes a ragged value, or the segment of each row")
            };
            return Ok(Groups { offsets: Offsets::clone(offsets), rows: (0..rows).collect() });
        }
        let (_, given, count) =
            (operands[0].dense()?, operands[1].dense()?, operands[2].dense()?.count()?);
        ensure!(count < 1 << 32, Value, "{count} groups are too many");
        let ids = given.integers("ids")?;
        if self.by == Grouping::Ids {
            ensure!(given.shape[..] == [rows], Value, "it needs one segment for each row");
            ensure!(
                ids.iter().all(|&id| (id as usize) < count),
                Index,
                "a segment is out of range: there are {count}"
            );
            return Ok(Groups::sorted(ids.iter().map(|&id| id as usize).enumerate(), count));
        }
        ensure!(matches!(given.shape[..], [2, _]), Value, "the edges need the shape (2, E)");
        let (sources, targets) = ids.split_at(ids.len() / 2);
        let pairs = sources
            .iter()
            .zip(targets)
            .filter(|&(_, &target)| target < count as i64)
            .map(|(&source, &target)| (source as usize, target as usize));
        ensure!(
            pairs.clone().all(|(source, target)| source < rows && target < count),
            Index,
            "an edge has a node that is out of range"
        );
        Ok(Groups::sorted(pairs, count))
    }

    fn scale<T: Float>(&self, members: &[usize]) -> T {
        T::of(if self.how == Reduction::Mean { 1.0 / members.len() as f64 } else { 1.0 })
    }
}

impl Rule for Segment {
    fn name(&self) -> String {
        if self.by == Grouping::Edges {
            "aggregate".into()
        } else {
            format!("segment_{}", super::snake_case(&self.how))
        }
    }

    fn operands(&self) -> RangeInclusive<usize> {
        if self.by == Grouping::Sequences { 1..=1 } else { 3..=3 }
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let (groups, of) = (self.groups(operands)?, &operands[0].data);
        let (dtype, width) = (common_float(&[of])?, of.rows()?.1);
        let result = with_float!(dtype, T => {
            let values = of.to::<T>()?;
            Tensor::filled(dtype, &of.shape_with_rows(groups.offsets.rows()), env.buffers, |out| env.in_rows(out, width, |group, out: &mut [T]| {
                out.fill(0.0);
                let (members, first) = (groups.of(group), groups.offsets.row(group).start);
                for (nth, &row) in members.iter().enumerate() {
                    if let Some(later) = groups.rows.get(first + nth + AHEAD_ROWS) {
                        (0..width.min(128)).step_by(64 / size_of::<T>()).for_each(|at| prefetch_item(&values, later * width + at));
                    }
                    match self.how {
                        Reduction::Max if nth > 0 => out.iter_mut().zip(&values[row * width..]).for_each(|(out, &value)| *out = T::apply(Function::Maximum, [*out, value, value])),
                        _ => add_scaled(out, &values[row * width..], self.scale(members)),
                    }
                }
                Ok(())
            }))?
        });
        let mut form = operands[0].form.clone();
        form.levels.pop();
        Ok(form.around(result))
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        let (groups, of, gradient) =
            (self.groups(back.operands)?, &back.operands[0].data, &back.gradient.data);
        let width = of.rows()?.1;
        with_float!(gradient.dtype, T => Tensor::from_zeros(gradient.dtype, &of.shape, env.buffers, |out: &mut [T]| {
            let (values, output) = (of.to::<T>()?, back.output.data.values::<T>());
            for (group, gradient) in gradient.values::<T>().chunks_exact(width.max(1)).enumerate() {
                let members = groups.of(group);
                if self.how != Reduction::Max {
                    members.iter().for_each(|row| add_scaled(&mut out[row * width..][..width], gradient, self.scale(members)));
                    continue;
                }
                for (at, &gradient) in gradient.iter().enumerate() {
                    // Equal maxima share the gradient.
                    let winners = members.iter().map(|row| row * width + at).filter(|&place| values[place] == output[group * width + at]);
                    let share = gradient / winners.clone().count() as T;
                    winners.for_each(|place| out[place] += share);
                }
            }
            Ok(())
        }))
        .map(Value::from)
    }
}
