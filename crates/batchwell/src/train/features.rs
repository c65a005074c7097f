//! What a ready model learns of its columns before it trains: widths, scales and classes.

use batchwell_column::{DType, Field, Kind, Result, Values, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Task, encoding::Encoding};
use crate::{Dataset, dataset::value::Value};

/// Whole numbers beyond this are taken for amounts, not classes.
const MOST_CLASSES: f64 = 1000.0;
/// In deviations. A mean beyond this would cost folded float32 weights most of their digits.
const MOST_FOLDED_SHIFT: f64 = 1000.0;
pub(super) const MOST_WIDTH: usize = 1 << 26;

/// One column that a model reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Feature {
    pub(super) name: String,
    pub(super) width: usize,
    /// Whether it is multiplied as sparse rows.
    pub(super) is_sparse: bool,
    /// What stands in for NaN at each place.
    pub(super) fill: Option<Vec<f32>>,
    /// What is taken off each place first, where float32 weights could not do that exactly enough.
    pub(super) offset: Option<Vec<f64>>,
    /// A digest of its genes, if it has any.
    pub(super) genes: Option<String>,
    /// How it is read, unless it holds amounts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) encoding: Option<Encoding>,
}

pub(super) fn genes_of(field: &Field) -> Option<String> {
    let names = field.genes.as_ref()?.strings().ok()?.iter().collect::<Vec<_>>().join(&0);
    Some(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&names)))
}

pub(super) fn classes_of(field: &Field) -> Option<Vec<String>> {
    let all = field.categories.as_ref()?;
    let name = |row| match &all.values {
        Values::Strings(names) => String::from_utf8_lossy(names.get(row)).into(),
        _ => Value::at(all, row).map(|name| name.to_string()).unwrap_or_default(),
    };
    Some((0..all.rows()).map(name).collect())
}

pub(super) fn field_of(dataset: &Dataset, name: &str) -> Result<Field> {
    let field = crate::media::served(&dataset.table().column(name)?.field);
    ensure!(
        field.kind.dtype().is_some(),
        Type,
        suggest = ["types"],
        "{name:?} is text. As y, open it with types={{{name:?}: \"category\"}}; bag and sage take only numbers as x"
    );
    Ok(field)
}

fn all_axes(field: &Field) -> Vec<i64> {
    match field.kind.innermost() {
        Kind::Dense(_, shape) => (1..=shape.len() as i64).collect(),
        _ => vec![1],
    }
}

/// A deviation to divide by.
pub(super) fn usable(std: f64) -> f64 {
    if std > 1e-30 && std.is_finite() { std } else { 1.0 }
}

pub(super) fn tokens(dataset: &Dataset, name: &str) -> Result<Feature> {
    let kind = &field_of(dataset, name)?.kind;
    let items = if let Kind::Ragged(items) = kind { Some(&**items) } else { None };
    let width = match items {
        Some(&Kind::Sparse(_, width)) => width,
        Some(Kind::Dense(dtype, shape)) if dtype.is_integer() && shape.is_empty() => {
            dataset.stats(name, &[])?.max[0] as usize + 1
        }
        _ => bail!(
            Type,
            "bag takes sequences of token numbers, or of one-hot rows, and {name:?} is {kind}"
        ),
    };
    Ok(Feature { name: name.into(), width, ..Feature::default() })
}

/// A column of categories or of times, which comes in standard units already.
pub(super) fn encoded(dataset: &Dataset, name: &str, is_category: bool) -> Result<Option<Feature>> {
    let field = crate::media::served(&dataset.table().column(name)?.field);
    Ok(Encoding::of(dataset, &field, is_category)?.map(|encoding| Feature {
        name: name.into(),
        width: encoding.width(),
        encoding: Some(encoding),
        ..Feature::default()
    }))
}

/// The column, and the shift and the divisor that standardise each of its places.
pub(super) fn numbers(
    dataset: &Dataset,
    name: &str,
    (is_alone, is_graph): (bool, bool),
) -> Result<(Feature, Vec<(f64, f64)>)> {
    let field = &field_of(dataset, name)?;
    ensure!(
        field.categories.is_none(),
        Type,
        "{name:?} is a category, whose codes are no amounts, and sage takes only those; leave it out of x"
    );
    let (each, whole) = (dataset.stats(name, &all_axes(field))?, dataset.stats(name, &[])?);
    ensure!(
        whole.min[0].is_finite() && whole.max[0].is_finite(),
        Value,
        "{name:?} has infinities, or no values at all"
    );
    let (is_sparse, width) = (matches!(field.kind.innermost(), Kind::Sparse(..)), each.mean.len());
    let mean = |at: usize| if each.mean[at].is_nan() { 0.0 } else { each.mean[at] };
    let scaling = |at: usize| match () {
        _ if is_sparse => (0.0, whole.std[0].max(1.0)),
        _ if width > 1 && whole.min[0] >= 0.0 && whole.max[0] <= 1.0 => (0.0, 1.0),
        // The pixels of an image share their scale.
        _ if each.shape.len() > 1 || field.kind.dtype() == Some(DType::U8) => {
            (whole.mean[0], usable(whole.std[0]))
        }
        _ => (mean(at), usable(each.std[at])),
    };
    // All nodes of a graph have been seen, and filling them would be a large part of a step.
    let may_have_gaps =
        !is_sparse && (!is_graph || each.count.iter().any(|&count| count < dataset.len()));
    let mut scaling: Vec<(f64, f64)> = (0..width).map(scaling).collect();
    let offset: Vec<f64> = scaling
        .iter_mut()
        .map(
            |(mean, std)| {
                if mean.abs() > MOST_FOLDED_SHIFT * *std { std::mem::take(mean) } else { 0.0 }
            },
        )
        .collect();
    let fill = may_have_gaps.then(|| (0..width).map(|at| (mean(at) - offset[at]) as f32).collect());
    let offset = offset.iter().any(|&offset| offset != 0.0).then_some(offset);
    let feature = Feature {
        name: name.into(),
        width,
        is_sparse: is_sparse && is_alone && !is_graph,
        fill,
        offset,
        genes: genes_of(field),
        encoding: None,
    };
    Ok((feature, scaling))
}

/// The task, and the mean and the deviation of each output.
pub(super) fn outputs(
    dataset: &Dataset,
    name: &str,
    task: Option<Task>,
) -> Result<(Task, Vec<(f64, f64)>)> {
    let field = &field_of(dataset, name)?;
    let found = dataset.stats(name, &all_axes(field))?;
    let (least, most) = (
        found.min.iter().copied().fold(f64::NAN, f64::min),
        found.max.iter().copied().fold(f64::NAN, f64::max),
    );
    ensure!(
        least.is_finite() && most.is_finite(),
        Value,
        "{name:?} has infinities, or no values at all"
    );
    let is_one_hot = found.mean.len() > 1
        && (least, most) == (0.0, 1.0)
        && (found.mean.iter().sum::<f64>() - 1.0).abs() < 1e-6;
    let is_counted = found.mean.len() == 1
        && field.kind.dtype().is_some_and(|dtype| !dtype.is_float())
        && (-1.0..=1.0).contains(&least)
        && most < MOST_CLASSES;
    let usual = if field.categories.is_some() || is_one_hot || is_counted {
        Task::Classify
    } else {
        Task::Regress
    };
    if task.unwrap_or(usual) == Task::Regress {
        return Ok((
            Task::Regress,
            found.mean.iter().zip(&found.std).map(|(&mean, &std)| (mean, usable(std))).collect(),
        ));
    }
    ensure!(
        least >= 0.0 && most < MOST_WIDTH as f64,
        Value,
        suggest = ["types", "task"],
        "classes are numbered from 0, and {name:?} goes from {least} to {most}; open it with types={{{name:?}: \"category\"}}, or take it as amounts with task=\"regress\""
    );
    ensure!(
        found.mean.len() == 1 || is_one_hot,
        Value,
        "the rows of {name:?} are not one-hot, so they are no classes"
    );
    let counted = if found.mean.len() > 1 { found.mean.len() } else { most as usize + 1 };
    Ok((
        Task::Classify,
        vec![(0.0, 1.0); field.categories.as_ref().map_or(counted, |names| names.rows())],
    ))
}
