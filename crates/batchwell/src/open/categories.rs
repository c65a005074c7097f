//! Creates category columns, and gives each category the same code in every file.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use batchwell_column::{
    Buffers, Cast, Column, DType, Dense, Field, Kind, Recode, Result, Strings, Values, error, text,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped, Scanner};

use batchwell_formats::Opener;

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
/// them. The words in `missing` are no categories.
pub(super) fn categorize(column: ColumnOf, missing: &[String]) -> Result<ColumnOf> {
    if column.field.categories.is_some() {
        return Ok(column);
    }
    labels::check_single(&column.field, "there can be no categories of")?;
    let buffers = Buffers::unpooled();
    let missing = missing
        .iter()
        .filter(|_| column.field.kind == Kind::Text)
        .map(|word| word.as_bytes().to_vec());
    let (mut seen, mut found) = (
        missing.clone().collect::<HashSet<Vec<u8>>>(),
        vec![Column::from(column.field.kind.empty()?)],
    );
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
    let mut codes = ToCodes((0..categories.rows()).map(code).collect::<Result<_>>()?);
    codes.0.extend(missing.map(|word| (word, -1)));
    let field = Field::category(&column.field.name, categories.into());
    Mapped::column(column, field, codes)
}

/// A category that many programs write for a missing value, if the column has one.
pub(super) fn missing_word(field: &Field) -> Option<&'static str> {
    let names = field.categories.as_ref()?.strings().ok()?;
    let words = ["NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"];
    words.into_iter().find(|word| names.iter().any(|name| name == word.as_bytes()))
}

/// Makes a column of single integer labels a category column, if the file names its classes.
pub(super) fn of_class_names(column: ColumnOf) -> ColumnOf {
    match (column.field.class_names.clone(), column.field.kind == Kind::scalar(DType::I64)) {
        (Some(names), true) => {
            let (checked, name) =
                (Recode::by((0..names.rows() as i64).collect()), column.field.name.clone());
            column.converted(&checked, Field::category(name, names))
        }
        _ => column,
    }
}

/// Gives each class one number in all parts. The first part keeps its numbers.
pub(super) fn unify_class_names(across: &mut Across<'_>, opener: &Opener) -> Result<()> {
    let lists: Vec<Option<Arc<Column>>> =
        across.iter().map(|(_, column)| column.field.class_names.clone()).collect();
    let Some(first) = lists.iter().flatten().next() else { return Ok(()) };
    let (mut codes, mut all) = (HashMap::new(), Vec::new());
    for ((_, column), list) in across.iter_mut().zip(&lists) {
        let (Some(list), Some(dtype)) = (list, column.field.kind.dtype()) else { continue };
        let mut table = Vec::new();
        for name in list.strings()?.iter() {
            table.push(*codes.entry(name).or_insert_with(|| {
                all.push(name);
                all.len() as i64 - 1
            }));
        }
        if list != first && !table.iter().copied().eq(0..table.len() as i64) {
            let field = column.field.with_kind(column.field.kind.with_dtype(DType::I64));
            **column = column
                .clone()
                .converted(&Cast::between(dtype, DType::I64)?.then(&Recode::by(table)), field);
        }
    }
    if lists.iter().flatten().all(|list| list.rows() < all.len()) {
        opener.warn(format!(
            "the files list different classes for {0:?}, so it now has these {1}, numbered from 0: {2}; open the files apart if some of those mean the same",
            across[0].1.field.name,
            all.len(),
            text::names(all.iter().map(|name| String::from_utf8_lossy(name)))
        ));
    }
    let names = match lists.iter().flatten().all(|list| list == first) {
        true => first.clone(),
        false => Arc::new(
            Strings::from_bytes(all)
                .into_text()
                .map_err(|_| error!(Internal, "a class name is no text"))?
                .into(),
        ),
    };
    for (_, column) in across.iter_mut().filter(|(_, column)| column.field.categories.is_none()) {
        column.field.class_names = Some(names.clone());
    }
    Ok(())
}

/// Gives all parts the same categories. If their lists differ, the codes are mapped to the union.
pub(super) fn unify(across: &mut Across<'_>, opener: &Opener) -> Result<()> {
    if across.iter().all(|(_, column)| column.field.categories.is_none()) {
        return Ok(());
    }
    let mut lists = Vec::new();
    for (_, column) in across.iter_mut() {
        **column = categorize(column.clone(), &[])?;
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
            dense.converted(&Cast::exact(dense.dtype(), to)?, to, &buffers).map(Column::from)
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
    let mut positions = positions.into_iter();
    let tables: Vec<Vec<i64>> =
        lists.iter().map(|list| positions.by_ref().take(list.rows()).collect()).collect();
    let mut field = Field::category(&across[0].1.field.name, union.clone().into());
    if across.iter().any(|(_, column)| column.field.is_ordered) {
        field.is_ordered = tables.iter().all(|table| table.is_sorted())
            && tables.iter().any(|table| table.len() == union.rows());
        if !field.is_ordered {
            opener.warn(format!(
                "the files order the categories of {0:?} differently, so filters compare their names; types={{{0:?}: bw.Category([...], ordered=True)}} gives them one order",
                field.name
            ));
        }
    }
    for ((_, column), table) in across.iter_mut().zip(tables) {
        **column = column.clone().converted(&Recode::by(table), field.clone());
    }
    Ok(())
}
