//! Chooses the columns of a table that a ready model can learn from.

use batchwell_column::{Field, Kind, Result};

use super::Model;
use crate::{
    Dataset,
    dataset::{labels, value::Family},
};

/// Whether a column's values repeat is judged from this many rows.
const JUDGED_ROWS: u64 = 100_000;
/// In fewer rows, distinct values say little.
const LEAST_JUDGED_ROWS: u64 = 20;

/// The columns that a model should read, and those that it should not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ChosenColumns {
    /// The columns to predict from.
    pub x: Vec<String>,
    /// Those of them whose numbers are no amounts, such as the number of a shop.
    pub categories: Vec<String>,
    /// The others, each with the reason.
    pub left_out: Vec<(String, String)>,
}

enum Verdict {
    Take,
    Category,
    Leave(String),
}

fn is_named_as_id(name: &str) -> bool {
    let last = name.rsplit(['/', '_', '-', ' ', '.']).next().unwrap_or(name).to_lowercase();
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    ["id", "uuid", "guid", "key", "index", "idx", "rowid"].contains(&&*last)
        || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
        || name.starts_with("Unnamed: ")
        || name.starts_with("__index_level_")
}

/// `all` has every row, where a row number has no gaps, and `train` the rows to learn from.
fn judge(all: &Dataset, train: &Dataset, field: &Field) -> Result<Verdict> {
    let (name, family) = (&field.name, Family::of(&field.kind));
    let leave = |reason: &str| Ok(Verdict::Leave(reason.into()));
    let is_single = labels::check_single(field, "").is_ok();
    let has_amounts = family == Some(Family::Number) && field.categories.is_none();
    let is_readable = match field.kind {
        Kind::Dense(..) | Kind::Sparse(..) => has_amounts || is_single && family.is_some(),
        Kind::Text => !field.is_json,
        _ => false,
    };
    if !is_readable {
        return leave(&format!("it is {}", field.type_name()));
    }
    if has_amounts {
        let found = train.stats(name, &[])?;
        if found.count[0] == 0 {
            return leave("it has no values");
        } else if !(found.min[0].is_finite() && found.max[0].is_finite()) {
            return leave("it has infinities");
        }
    }
    if !is_single || matches!(family, Some(Family::Time | Family::Duration)) {
        return Ok(Verdict::Take);
    }
    let judged = all.slice(0..all.len().min(JUDGED_ROWS))?;
    let (rows, groups) = (judged.len(), judged.classes(name)?);
    let (distinct, can_tell) = (groups.sizes.len() as u64, rows >= LEAST_JUDGED_ROWS);
    let mostly_differs = 2 * distinct > rows;
    let is_whole = field.kind.dtype().is_some_and(|dtype| dtype.is_integer());
    let counts_rows = || {
        let found = judged.stats(name, &[])?;
        Ok::<_, crate::Error>(found.max[0] - found.min[0] + 1.0 == rows as f64)
    };
    match (has_amounts, is_named_as_id(name) && (is_whole || !has_amounts)) {
        (_, true) if mostly_differs => leave("it looks like an id"),
        (true, true) if !name.to_lowercase().ends_with("index") => Ok(Verdict::Category),
        (false, _) if mostly_differs && can_tell => leave("it looks like an id, or free text"),
        (true, _) if is_whole && can_tell && distinct == rows && counts_rows()? => {
            leave("it looks like an id, since it numbers the rows")
        }
        _ => Ok(Verdict::Take),
    }
}

impl Model {
    /// Chooses among the columns of `all`, apart from those in `others`, such as the one to
    /// predict. `train` is the view of it that will be trained on.
    pub fn choose_columns(
        all: &Dataset,
        train: &Dataset,
        others: &[&str],
    ) -> Result<ChosenColumns> {
        let mut chosen = ChosenColumns::default();
        for field in all.fields().iter().filter(|field| !others.contains(&&*field.name)) {
            let name = field.name.clone();
            match judge(all, train, field)? {
                Verdict::Take => chosen.x.push(name),
                Verdict::Category => {
                    chosen.categories.push(name.clone());
                    chosen.x.push(name);
                }
                Verdict::Leave(reason) => chosen.left_out.push((name, reason)),
            }
        }
        Ok(chosen)
    }
}
