//! Category columns: making them, naming them, and giving a category one code in every file.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use batchwell_column::{
    Buffers, Cast, Column, DType, Dense, Field, Kind, Recode, Result, Values, bail, error,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped, Scanner};

use super::parts::Across;
use crate::labels::{self, key};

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

/// The column as codes of its distinct values, which are sorted. It is read once to find them.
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

struct ToNames(Arc<Column>);

impl MapRows for ToNames {
    fn map(&self, codes: Column, buffers: &Buffers) -> Result<Column> {
        labels::named(&codes, &self.0, buffers)
    }

    fn row_bytes(&self, _: f64) -> f64 {
        self.0.values.bytes() as f64 / self.0.rows().max(1) as f64
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.column(&self.0);
    }
}

/// A category column as what its codes stand for. Any other stays as it is.
pub(crate) fn spell_out(column: ColumnOf) -> Result<ColumnOf> {
    let Some(categories) = column.field.categories.clone() else { return Ok(column) };
    let field = Field::new(
        &column.field.name,
        categories.dense().map_or(Kind::Text, |dense| Kind::scalar(dense.dtype())),
    );
    Mapped::column(column, field, ToNames(categories))
}

/// Keeps the codes where all files have one list. Otherwise codes follow the union.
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
    let Some((first, (first_file, _))) = filled().next() else { return Ok(()) };
    if filled().all(|(list, _)| list == first) {
        across.iter_mut().for_each(|(_, column)| {
            column.field.categories = lists.iter().find(|list| list.rows() > 0).cloned()
        });
        return Ok(());
    }
    let dtype_of = |list: &Column| list.dense().ok().map(Dense::dtype);
    let mut dtype: Option<DType> = dtype_of(first);
    for (list, (file, column)) in filled() {
        dtype = match (dtype, dtype_of(list)) {
            (None, None) => None,
            (Some(a), Some(b)) if a.common(b).is_some() => a.common(b),
            _ => bail!(
                Value,
                "{file}: the categories of {:?} are of another type than in {first_file}; leave the column out",
                column.field.name
            ),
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
    let (mut union, mut places) = labels::sorted_distinct(&Column::concatenate(all, &buffers)?)?;
    // A list that has them all keeps its order, which may mean something.
    let starts = lists
        .iter()
        .scan(0, |start, list| Some((std::mem::replace(start, *start + list.rows()), list.rows())));
    let own = starts.filter(|(_, len)| *len == union.rows()).map(|(start, len)| {
        places[start..][..len].iter().map(|&place| place as u64).collect::<Vec<_>>()
    });
    if let Some(order) = own.into_iter().find(|order| {
        order.iter().collect::<HashSet<_>>().len() == order.len() && !order.contains(&u64::MAX)
    }) {
        let mut codes = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&place, code)| codes[place as usize] = code);
        places
            .iter_mut()
            .filter(|place| **place >= 0)
            .for_each(|place| *place = codes[*place as usize]);
        union = union.take(&order, &buffers)?;
    }
    let (union, mut places) = (Arc::new(union), places.into_iter());
    for ((_, column), list) in across.iter_mut().zip(&lists) {
        let recode = Recode::by(places.by_ref().take(list.rows()).collect());
        **column =
            column.clone().converted(&recode, Field::category(&column.field.name, union.clone()));
    }
    Ok(())
}
