//! Dividing a dataset into parts. Which rows a seed gives to each part never changes.

use std::ops::Range;

use batchwell_column::{Result, check_room, ensure};
use batchwell_engine::Selection;
use batchwell_order::{Key, Permutation, push_run};

use batchwell_store::check_interrupt;

use crate::Dataset;
use crate::dataset::Groups;

/// The sizes of the parts of a split.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shares {
    /// Fractions that sum to 1.
    Fractions(#[serde(with = "crate::float_text::list")] Vec<f64>),
    /// Numbers of rows that sum to the dataset's.
    Rows(Vec<u64>),
}

/// How rows are dealt to the parts of a split.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SplitOptions {
    /// Decides which rows go where.
    pub seed: u64,
    /// Rows with one value in this column stay in one part.
    pub by: Option<String>,
    /// Without it, the first part has the first rows.
    pub shuffle: bool,
    /// Each part gets its share of each combination of the values of these columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stratify: Vec<String>,
}

impl Default for SplitOptions {
    fn default() -> Self {
        Self { seed: 0, by: None, shuffle: true, stratify: Vec::new() }
    }
}

fn running_sums<T: Copy + Default + std::ops::AddAssign>(parts: &[T]) -> impl Iterator<Item = T> {
    parts.iter().scan(T::default(), |sum, &part| {
        *sum += part;
        Some(*sum)
    })
}

impl Shares {
    /// Where each part ends among `rows` rows.
    pub(crate) fn ends(&self, rows: u64) -> Result<Vec<u64>> {
        match self {
            Self::Rows(sizes) => {
                let total = sizes.iter().fold(0, |sum: u64, &size| sum.saturating_add(size));
                ensure!(
                    total == rows && !sizes.is_empty(),
                    Value,
                    "the sizes {sizes:?} sum to {total}, but the dataset has {rows} rows; \
                     give sizes that sum to that, or fractions such as [0.8, 0.2]"
                );
                Ok(running_sums(sizes).collect())
            }
            Self::Fractions(shares) => {
                let total: f64 = shares.iter().sum();
                let is_whole = (total - 1.0).abs() < 1e-6 && shares.iter().all(|&s| s >= 0.0);
                ensure!(
                    is_whole,
                    Value,
                    "the fractions {shares:?} must be at least 0 and sum to 1"
                );
                let end = |sum: f64| match sum / total {
                    fraction if fraction < 1.0 => {
                        ((fraction * rows as f64).round() as u64).min(rows)
                    }
                    _ => rows,
                };
                Ok(running_sums(shares).map(end).collect())
            }
        }
    }
}

/// What a run takes while it is dealt and then listed.
const RUN_BYTES: f64 = 48.0;

pub(crate) type Runs = Vec<Range<u64>>;

impl Dataset {
    /// Views that hold each row once between them. Within a part, rows keep their order.
    pub fn split(&self, shares: &Shares, options: &SplitOptions) -> Result<Vec<Self>> {
        self.check_rows_are_fixed()?;
        let ends = shares.ends(self.len())?;
        let key = options.shuffle.then(|| Key::new(options.seed, "split"));
        if let Some(leak) = self.leak().filter(|_| options.shuffle && options.by.is_none()) {
            return Err(leak());
        }
        let parts = match &options.by {
            _ if !options.stratify.is_empty() => self.deal_classes(options, &ends)?,
            Some(name) => deal_groups(&self.groups(name)?, name, &ends, key)?,
            None => deal_rows(self.len(), &ends, key)?,
        };
        parts
            .into_iter()
            .map(|runs| check_interrupt().and_then(|()| self.choose(Selection::new(runs))))
            .collect()
    }
}

fn deal_rows(rows: u64, ends: &[u64], key: Option<Key>) -> Result<Vec<Runs>> {
    const AT_ONCE: u64 = 4096;
    let Some(key) = key else {
        let starts = [0].into_iter().chain(ends.iter().copied());
        return Ok(starts
            .zip(ends)
            .map(|(start, &end)| std::iter::once(start..end).collect())
            .collect());
    };
    // A row starts a new run unless it goes to the same part as the row before.
    let sizes = ends.iter().scan(0, |start, &end| Some(end - std::mem::replace(start, end)));
    let same: f64 = sizes.map(|size| (size as f64 / rows.max(1) as f64).powi(2)).sum();
    check_room((rows as f64 * (1.0 - same) * RUN_BYTES) as usize)?;
    let (permutation, mut parts) = (Permutation::new(rows, key), vec![Runs::new(); ends.len()]);
    for first in (0..rows).step_by(AT_ONCE as usize) {
        let mut places: Vec<u64> = (first..rows.min(first + AT_ONCE)).collect();
        permutation.apply(&mut places);
        check_interrupt()?;
        for (row, place) in (first..).zip(places) {
            push_run(&mut parts[ends.partition_point(|&end| end <= place)], row..row + 1);
        }
    }
    Ok(parts)
}

/// Lines the groups up, and cuts the line as near to `ends` as leaves every part a group.
pub(crate) fn deal_groups(
    groups: &Groups,
    name: &str,
    ends: &[u64],
    key: Option<Key>,
) -> Result<Vec<Runs>> {
    let count = groups.sizes.len();
    let wants_rows = |&part: &usize| ends[part] > part.checked_sub(1).map_or(0, |last| ends[last]);
    let filled: Vec<usize> = (0..ends.len()).filter(wants_rows).collect();
    ensure!(
        count >= filled.len(),
        Value,
        "{name:?} has {count} distinct values, too few for {} parts; split by another column",
        filled.len()
    );
    let mut line: Vec<u64> = (0..count as u64).collect();
    if let Some(key) = key {
        Permutation::new(count as u64, key).apply(&mut line);
    }
    let (mut part_of, mut nth, mut dealt) = (vec![0; count], 0, 0);
    for (place, &group) in line.iter().enumerate() {
        let (size, later_parts) = (groups.sizes[group as usize], filled.len() - 1 - nth);
        let is_past = dealt + size / 2 >= ends[filled[nth]] || count - place == later_parts;
        nth += usize::from(place > 0 && later_parts > 0 && is_past);
        part_of[group as usize] = filled[nth];
        dealt += size;
    }
    let mut parts = vec![Runs::new(); ends.len()];
    for (rows, group) in &groups.runs {
        push_run(&mut parts[part_of[*group]], rows.clone());
    }
    Ok(parts)
}
