//! From whole numbers to rows.

use std::ops::RangeInclusive;

use batchwell_column::{DType, Result, bail, ensure};
use serde::Deserialize;

use super::{
    Back, Rule,
    matmul::{add_scaled, sparse_gradient, sparse_product},
};
use crate::{Tensor, Value, run::Env, tensor::with_float};

/// Gives each id, in an array or in sequences, a row.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lookup {
    /// That row of the table which is the second operand. Sparse one-hot rows stand for ids too.
    Embedding,
    /// A float32 row of this length with a one at its place. The missing category, -1, has none.
    OneHot(usize),
}

fn checked(ids: &Value, least: i64, count: usize) -> Result<std::borrow::Cow<'_, [i64]>> {
    let ids = ids.items()?.integers("ids")?;
    if let Some(id) = ids.iter().find(|&&id| id < least || id >= count as i64) {
        bail!(Index, "the id {id} is out of range: there are {count}");
    }
    Ok(ids)
}

impl Rule for Lookup {
    fn name(&self) -> String {
        super::snake_case(self)
    }

    fn operands(&self) -> RangeInclusive<usize> {
        if matches!(self, Self::Embedding) { 2..=2 } else { 1..=1 }
    }

    fn forward(&self, operands: &[&Value], env: &Env<'_>) -> Result<Value> {
        let ids = operands[0];
        let rows = match (self, &ids.form.sparse) {
            (&Self::OneHot(count), _) => Tensor::from_zeros(
                DType::F32,
                &[&ids.data.shape[..], &[count]].concat(),
                env.buffers,
                |out| {
                    checked(ids, -1, count)?
                        .iter()
                        .enumerate()
                        .filter(|(_, id)| **id >= 0)
                        .for_each(|(nth, &id)| out[nth * count + id as usize] = 1f32);
                    Ok(())
                },
            )?,
            (Self::Embedding, Some(pattern)) => {
                let (table, count) = (operands[1].dense()?, operands[1].dense()?.rows()?.0);
                ensure!(
                    pattern.indices().iter().all(|&id| (id as usize) < count),
                    Index,
                    "an id is out of range: there are {count}"
                );
                sparse_product(pattern, &ids.data, table, (pattern.offsets.rows(), false), env)?
            }
            (Self::Embedding, None) => {
                let (table, (count, width)) = (operands[1].dense()?, operands[1].dense()?.rows()?);
                let (shape, size) =
                    ([&ids.data.shape[..], &table.shape[1..]].concat(), width * table.dtype.size());
                let ids = checked(ids, 0, count)?;
                Tensor::filled(table.dtype, &shape, env.buffers, |out| {
                    env.in_rows(out, size, |nth, out: &mut [u8]| {
                        out.copy_from_slice(&table.bytes()[ids[nth] as usize * size..][..size]);
                        Ok(())
                    })
                })?
            }
        };
        Ok(ids.form.around_items(rows))
    }

    fn has_gradient(&self, _: usize) -> bool {
        matches!(self, Self::Embedding)
    }

    fn backward(&self, back: &Back<'_>, env: &Env<'_>) -> Result<Value> {
        let (ids, table, gradient) =
            (back.operands[0], &back.operands[1].data, &back.gradient.data);
        let (count, width) = table.rows()?;
        match (&ids.form.sparse, back.which) {
            (Some(pattern), 0) => sparse_gradient(pattern, table, gradient),
            (None, 0) => Tensor::zeros(gradient.dtype, &ids.data.shape),
            (Some(pattern), _) => sparse_product(pattern, &ids.data, gradient, (count, true), env),
            (None, _) => with_float!(gradient.dtype, T => Tensor::from_zeros(gradient.dtype, &table.shape, env.buffers, |out: &mut [T]| {
                for (nth, &id) in checked(ids, 0, count)?.iter().enumerate() {
                    add_scaled(&mut out[id as usize * width..][..width], &gradient.values()[nth * width..], 1.0);
                }
                Ok(())
            })),
        }
        .map(Value::from)
    }
}
