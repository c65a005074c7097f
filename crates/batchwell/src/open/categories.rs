//! Creates category columns, and gives each category the same code in every file.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use batchwell_column::{Buffers, Cast, Column, DType, Dense, Field, Recode, Result, Values, error};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped, Scanner};

use super::parts::Across;
use crate::dataset::labels::{self, key};

struct ToCodes(HashMap<Vec<u8>, i64>);

impl MapRows for ToCodes {
    fn map(&self, rows: Column, _: &Buffers) -> Result<Column> {
        let code = |row| match key(&rows, row)? {
            Some(key) => self
                .0
                .get(key)
                .copied()
                .ok_or_else(|| error!(Stale, "a value changed after its file was opened")),
            None => Ok(-1),
        };
        Ok(Dense::from_slice(&(0..rows.rows()).map(code).collect::<Result<Vec<_>>>()?).into())
    }

    fn row_bytes(&self, _: f64) -> f64 {
        8.0
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

/// Replaces a column with codes into its sorted distinct values. The column is read once to find
/// them.
pub(super) fn categorize(column: ColumnOf) -> Result<ColumnOf> {
    if column.field.categories.is_some() {
        return Ok(column);
    }
    labels::check_single(&column.field, "there can be no categories of")?;
    let buffers = Buffers::unpooled();
    let (mut seen, mut found) =
        (HashSet::<Vec<u8>>::new(), vec![Column::from(column.field.kind.empty()?)]);
    Scanner::each(&column.clone().alone()?, |_, rows| {
        let mut new = Vec::new();
        for row in 0..rows.rows() {
            if let Some(key) = key(&rows, row)?.filter(|key| !seen.contains(*key)) {
                seen.insert(key.into());
                new.push(row as u64);
            }
        }
        found.push(rows.take(&new, &buffers)?);
        Ok(())
    })?;
    let mut categories = labels::sorted_distinct(&Column::concatenate(found, &buffers)?)?.0;
    if let Values::Dense(dense) = categories.values {
        let rows = dense.rows();
        categories = dense.reshaped(rows, &[])?.into();
    }
    let code = |row| Ok((key(&categories, row)?.unwrap_or_default().to_vec(), row as i64));
    let codes = ToCodes((0..categories.rows()).map(code).collect::<Result<_>>()?);
    let field = Field::category(&column.field.name, categories.into());
    Mapped::column(column, field, codes)
}

/// Gives all parts the same categories. If their lists differ, the codes are mapped to the union.
pub(super) fn unify(across: &mut Across<'_>) -> Result<()> {
    if across.iter().all(|(_, column)| column.field.categories.is_none()) {
        return Ok(());
    }
    let mut lists = Vec::new();
    for (_, column) in across.iter_mut() {
        **column = categorize(column.clone())?;
        lists.extend(column.field.categories.clone());
    }
    let filled = || lists.iter().zip(across.iter()).filter(|(list, _)| list.rows() > 0);
    let Some((first, (first_part, _))) = filled().next() else { return Ok(()) };
    if filled().all(|(list, _)| list == first) {
        across.iter_mut().for_each(|(_, column)| {
            column.field.categories = lists.iter().find(|list| list.rows() > 0).cloned()
        });
        return Ok(());
    }
    let dtype_of = |list: &Column| list.dense().ok().map(Dense::dtype);
    let mut dtype: Option<DType> = dtype_of(first);
    for (list, (part, column)) in filled() {
        dtype = match (dtype, dtype_of(list)) {
            (None, None) => None,
            (Some(a), Some(b)) if a.common(b).is_some() => a.common(b),
            _ => return Err(part.locate(error!(
                Value,
                "the categories of {:?} are of another type than in {first_part}; leave the column out",
                column.field.name
            ))),
        };
    }
    let buffers = Buffers::unpooled();
    let alike = |list: &Column| match (list.dense(), dtype) {
        (Ok(dense), Some(to)) => {
            dense.converted(&Cast::between(dense.dtype(), to)?, to, &buffers).map(Column::from)
        }
        _ => Ok(list.clone()),
    };
    let all = filled().map(|(list, _)| alike(list)).collect::<Result<_>>()?;
    let (mut union, mut positions) = labels::sorted_distinct(&Column::concatenate(all, &buffers)?)?;
    // If one list has every category, its order is kept, since the categories may be ordered.
    let starts = lists
        .iter()
        .scan(0, |start, list| Some((std::mem::replace(start, *start + list.rows()), list.rows())));
    let own = starts.filter(|(_, len)| *len == union.rows()).map(|(start, len)| {
        positions[start..][..len].iter().map(|&position| position as u64).collect::<Vec<_>>()
    });
    if let Some(order) = own.into_iter().find(|order| {
        order.iter().collect::<HashSet<_>>().len() == order.len() && !order.contains(&u64::MAX)
    }) {
        let mut codes = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&position, code)| codes[position as usize] = code);
        positions
            .iter_mut()
            .filter(|position| **position >= 0)
            .for_each(|position| *position = codes[*position as usize]);
        union = union.take(&order, &buffers)?;
    }
    let (union, mut positions) = (Arc::new(union), positions.into_iter());
    for ((_, column), list) in across.iter_mut().zip(&lists) {
        let recode = Recode::by(positions.by_ref().take(list.rows()).collect());
        **column =
            column.clone().converted(&recode, Field::category(&column.field.name, union.clone()));
    }
    Ok(())
}
