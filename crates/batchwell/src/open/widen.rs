//! Gives the numbers of a column one type in every file, which changes none of them.
//!
//! `DType::common` has the rules. Where the common type cannot hold every value of a file's type, the
//! values decide: the file's statistics are asked, or else that one column is read.

use batchwell_column::{Cast, DType, ErrorKind, Kind, Result, error};
use batchwell_engine::{ColumnOf, Scanner};

use super::{
    parts::{Across, PartName},
    types::nan_as_missing,
};

/// The types that may hold all values of these, from the best to the worst.
fn candidates(dtypes: &[DType]) -> Vec<DType> {
    let common = dtypes[1..].iter().try_fold(dtypes[0], |all, &dtype| all.common(dtype));
    match common {
        Some(to) if dtypes.iter().all(|&dtype| to.holds(dtype)) => vec![to],
        Some(DType::DateTime(_) | DType::TimeDelta(_)) => {
            let mut finest_first = dtypes.to_vec();
            finest_first.sort_by_key(|&own| {
                dtypes.iter().filter(|&&other| own.common(other) != Some(own)).count()
            });
            finest_first
        }
        _ if dtypes
            .iter()
            .all(|dtype| dtype.is_integer() || dtype.is_float() || *dtype == DType::Bool) =>
        {
            common.into_iter().chain([DType::I64, DType::U64]).collect()
        }
        _ => Vec::new(),
    }
}

/// The column as `to`. A value that this would change is an error when it is read.
fn exactly(part: &PartName, column: &ColumnOf, to: DType) -> Result<ColumnOf> {
    let (part, name) = (part.clone(), column.field.name.clone());
    let from = column.field.kind.dtype().unwrap_or(to);
    let column = if from.is_float() && to.is_integer() {
        nan_as_missing(column.clone())?
    } else {
        column.clone()
    };
    let rounding = match to {
        DType::DateTime(_) | DType::TimeDelta(_) => from,
        _ => DType::F64,
    };
    let conversion = Cast::exact(from, to)?.explaining(move |failure| {
        part.locate(error!(
            Value,
            suggest = ["types"],
            "{name:?} has no type that holds the values of all files: {failure}; open the files apart, or pass types={{{name:?}: \"{rounding}\"}}, which rounds"
        ))
    });
    let field = column.field.with_kind(column.field.kind.with_dtype(to));
    Ok(column.converted(&conversion, field))
}

/// Fails if `to` cannot hold some value of some part.
fn check(across: &Across<'_>, to: DType) -> Result<()> {
    for (part, column) in across {
        let from = column.field.kind.dtype().unwrap_or(to);
        if !to.holds(from) && !column.bounds().is_some_and(|bounds| to.holds_range(from, bounds)) {
            Scanner::each(&exactly(part, column, to)?.alone()?, |_, _| Ok(()))?;
        }
    }
    Ok(())
}

/// The first of `candidates` that holds all values, or the reason why the best does not.
fn choose(across: &Across<'_>, candidates: &[DType]) -> Result<DType> {
    let Err(best) = check(across, candidates[0]) else { return Ok(candidates[0]) };
    let mut failure = best.clone();
    for &to in &candidates[1..] {
        if failure.kind() != ErrorKind::Value {
            return Err(failure);
        }
        match check(across, to) {
            Ok(()) => return Ok(to),
            Err(next) => failure = next,
        }
    }
    Err(best)
}

pub(super) fn unify(across: &mut Across<'_>) -> Result<()> {
    let (first, mut dtypes) = (across[0].1.field.kind.clone(), Vec::new());
    for (_, column) in across.iter() {
        let Some(dtype) = column.field.kind.dtype() else { return Ok(()) };
        dtypes.extend((!dtypes.contains(&dtype)).then_some(dtype));
    }
    let mut candidates = if dtypes.len() > 1 { candidates(&dtypes) } else { Vec::new() };
    candidates.retain(|&to| dtypes.iter().all(|&from| Cast::exact(from, to).is_ok()));
    // Matrices and gridded fields are too large to read at every open. Their values are checked as they are served.
    let is_small = match first.innermost() {
        Kind::Dense(_, shape) => shape.iter().product::<usize>() <= 2,
        _ => false,
    };
    let to = match candidates[..] {
        [] => return Ok(()),
        [_, _, ..] if is_small => choose(across, &candidates)?,
        [best, ..] => best,
    };
    for (part, column) in across {
        **column = exactly(part, column, to)?;
    }
    Ok(())
}
