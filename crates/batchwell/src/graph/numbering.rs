//! From the ids that edges use to the numbers of nodes.

use std::collections::HashSet;

use batchwell_column::{
    Column, DType, Dense, Error, Field, Kind, Result, Strings, bail, ensure, error, text,
};
use batchwell_engine::{Reader, Scanner};
use batchwell_graph::{CompactIds, Id};
use batchwell_store::in_parallel;
use serde::{Serialize, de::DeserializeOwned};

use super::{Inner, NodeType, Relation};
use crate::{Dataset, Literal, dataset::labels, dataset::value::Value, views::Comparable};

/// With more nodes than this, ids that leave most of them unused are refused.
const MOST_UNUSED: u64 = 1 << 24;
/// Ids that are collected before their repeats are dropped.
const PENDING_IDS: usize = 1 << 21;

pub(super) struct Numbering {
    pub(super) count: u64,
    /// One column: the id of each node, where that is not its number.
    pub(super) keys: Option<Dataset>,
    /// A quicker table, where the keys allow it.
    integers: Option<CompactIds<i64>>,
}

/// A column of sources or of targets.
type End<'a> = (&'a Relation, &'a Reader);

fn is_narrow_integer(column: &Column) -> bool {
    let is_whole = column.missing.as_ref().is_none_or(|mask| !mask.bytes().contains(&1));
    is_whole
        && column.dense().is_ok_and(|ids| ids.dtype().is_integer() && ids.dtype() != DType::U64)
}

/// An id, unless it is null or NaN.
pub(super) fn id_at(ids: &Column, row: usize) -> Option<Value<'_>> {
    Value::at(ids, row).filter(|id| !matches!(id, Value::Float(id) if id.is_nan()))
}

fn as_i64(ids: Column) -> Result<Dense> {
    let ids = ids.into_dense()?;
    Ok(if ids.dtype() == DType::I64 { ids } else { Dense::from_slice(&ids.to_vec::<i64>()?) })
}

impl Numbering {
    pub(super) fn plain(count: u64) -> Self {
        Self { count, keys: None, integers: None }
    }

    fn keyed(keys: Dataset, threads: usize) -> Result<Self> {
        let name = &keys.fields()[0].name;
        let reader = Comparable::of(&keys, name, "nodes cannot be named by")?.reader;
        let all = reader.fields()[0].kind.dtype().map(|_| Scanner::all(&reader)).transpose()?;
        let integers = all.filter(is_narrow_integer).map(as_i64).transpose()?;
        let integers = integers
            .and_then(|ids| CompactIds::new(ids.as_slice().ok()?, ids.rows(), threads).ok());
        if integers.is_none() {
            // This also says which key is repeated.
            keys.keys(name)?;
        }
        Ok(Self { count: keys.len(), keys: Some(keys), integers })
    }

    /// The node that each id names, as int64, or -1 where the id is missing. `locate` adds an id's
    /// origin to an error.
    pub(super) fn numbers(
        &self,
        ids: Column,
        locate: impl Fn(Error, usize) -> Error,
    ) -> Result<Dense> {
        if is_narrow_integer(&ids) && (self.keys.is_none() || self.integers.is_some()) {
            let ids = as_i64(ids)?;
            let values = ids.as_slice::<i64>()?;
            return match &self.integers {
                Some(table) => {
                    let mut numbers = ids.clone();
                    table.map_into(values, numbers.as_mut_slice()?).map_err(|at| {
                        locate(self.unknown(Value::Integer(values[at].into())), at)
                    })?;
                    Ok(numbers)
                }
                None => match values
                    .chunks(4096)
                    .all(|run| run.iter().fold(true, |all, &id| all & ((id as u64) < self.count)))
                {
                    true => Ok(ids),
                    false => self.one_by_one(&ids.into(), locate),
                },
            };
        }
        self.one_by_one(&ids, locate)
    }

    fn one_by_one(&self, ids: &Column, locate: impl Fn(Error, usize) -> Error) -> Result<Dense> {
        let known = self.keys.as_ref().map(|keys| keys.keys(&keys.fields()[0].name)).transpose()?;
        let number = |row: usize| {
            let Some(id) = id_at(ids, row) else { return Ok(-1) };
            let found = match (&known, id) {
                (Some(known), _) => known.find(id),
                (None, Value::Integer(id)) => u64::try_from(id).ok(),
                (None, Value::Float(id)) => (id.fract() == 0.0 && id >= 0.0).then_some(id as u64),
                (None, Value::Text(_)) => None,
            };
            Ok::<_, Error>(
                found.filter(|&node| node < self.count).ok_or_else(|| self.unknown(id))? as i64,
            )
        };
        let numbers = (0..ids.rows()).map(|row| number(row).map_err(|error| locate(error, row)));
        Ok(Dense::from_slice(&numbers.collect::<Result<Vec<_>>>()?))
    }

    fn unknown(&self, id: Value<'_>) -> Error {
        match self.keys.as_ref().map(|keys| &keys.fields()[0]) {
            Some(Field { name, kind, .. }) => {
                error!(Key, "no node has the id {id} in {name:?}, which is {kind}")
            }
            None => error!(
                Index,
                suggest = ["key", "compact"],
                "the id {id} is out of range: there are {} nodes, numbered from 0; other ids need key= or compact=True in the graph",
                self.count
            ),
        }
    }

    pub(super) fn find(&self, ids: &[Literal]) -> Result<Vec<u64>> {
        let Some(keys) = &self.keys else {
            bail!(Value, "the graph's ids are the numbers of its nodes already")
        };
        let known = keys.keys(&keys.fields()[0].name)?;
        let number = |id: &Literal| {
            known.find(known.column.literal(id)?.value()).ok_or_else(|| self.unknown(id.value()))
        };
        ids.iter().map(number).collect()
    }
}

impl Inner {
    pub(super) fn numbering(&self, node_type: usize, given: &NodeType) -> Result<Numbering> {
        let ends = self.relations.iter().flat_map(|relation| {
            [0, 1].map(|end| {
                (relation.node_types[end] == node_type).then(|| (relation, &relation.ends[end]))
            })
        });
        let ends: Vec<End<'_>> = ends.flatten().collect();
        let has_text = ends.iter().any(|(_, ids)| ids.fields()[0].kind.dtype().is_none());
        let numbering = match (&given.key, &given.features) {
            (Some(key), Some(features)) => {
                Numbering::keyed(features.select([key])?, self.threads())?
            }
            (Some(key), None) => {
                bail!(
                    Value,
                    suggest = ["key", "nodes"],
                    "key={key:?} names a column of nodes=, which is not given"
                )
            }
            (None, Some(_)) if has_text || self.options.compact => {
                bail!(
                    Value,
                    suggest = ["nodes", "key"],
                    "these ids are not the row numbers of nodes=, so name the column that has them with key="
                )
            }
            (None, Some(features)) => Numbering::plain(features.len()),
            (None, None) if has_text || self.options.compact && !ends.is_empty() => {
                Numbering::keyed(self.distinct(&ends)?, self.threads())?
            }
            (None, None) => {
                Numbering::plain(given.count.map_or_else(|| self.implied_count(&ends), Ok)?)
            }
        };
        let (found, wanted) = (numbering.count, given.count.unwrap_or(numbering.count));
        ensure!(
            found == wanted,
            Value,
            suggest = ["num_nodes"],
            "num_nodes is {wanted}, but there are {found} nodes; leave it out"
        );
        ensure!(
            found < 1 << 40,
            Value,
            suggest = ["compact"],
            "{found} nodes are too many; ids that leave most numbers unused need compact=True"
        );
        Ok(numbering)
    }

    /// What `find` gives, from the cache if the edges have not changed.
    fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        ends: &[End<'_>],
        find: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let (datasets, columns): (Vec<_>, Vec<_>) =
            ends.iter().map(|&(relation, ids)| (&relation.given.ends, ids.clone())).unzip();
        crate::dataset::Saved::remember(self.saved(kind, &columns, datasets)?, find)
    }

    /// Whether each edge has both of its ends, unless all have.
    pub(super) fn present_edges(&self, relation: &Relation) -> Result<Option<Vec<bool>>> {
        let each_absent = |visit: &mut dyn FnMut(u64)| {
            relation.ends.iter().try_for_each(|reader| {
                Scanner::each(reader, |first, ids| {
                    let rows = if is_narrow_integer(&ids) { 0 } else { ids.rows() };
                    let absent = (0..rows).filter(|&row| id_at(&ids, row).is_none());
                    absent.for_each(|row| visit(first + row as u64));
                    Ok(())
                })
            })
        };
        let has_absent = || {
            let mut found = false;
            each_absent(&mut |_| found = true).map(|()| found)
        };
        let ends = relation.ends.each_ref().map(|ids| (relation, ids));
        if !self.remembered("absent edges", &ends, has_absent)? {
            return Ok(None);
        }
        let mut present = vec![true; relation.given.ends.len() as usize];
        each_absent(&mut |edge| present[edge as usize] = false).map(|()| Some(present))
    }

    fn implied_count(&self, ends: &[End<'_>]) -> Result<u64> {
        let highest = || {
            let scanner = self.scanner();
            let parts = ends
                .iter()
                .flat_map(|(_, ids)| Scanner::row_ranges(ids).map(move |rows| (ids, rows)));
            let each = in_parallel(self.threads(), parts, |(ids, rows)| {
                let ids = scanner.read(ids, rows)?;
                if is_narrow_integer(&ids) {
                    return Ok(as_i64(ids)?.as_slice::<i64>()?.iter().copied().fold(-1, i64::max));
                }
                Ok(ids.dense()?.to_vec::<f64>()?.into_iter().fold(-1.0, f64::max) as i64)
            })?;
            Ok(each.into_iter().fold(-1, i64::max))
        };
        let count = self.remembered("highest id", ends, highest)?.wrapping_add(1) as u64;
        let most_used: u64 = ends.iter().map(|(_, ids)| ids.rows()).sum();
        if count > (2 * most_used).max(1000) {
            let message = format!(
                "ids go up to {}, and the edges can use only {most_used} of them. compact=True numbers those that are used; num_nodes= keeps the others as isolated nodes",
                count - 1
            );
            ensure!(count <= MOST_UNUSED, Value, suggest = ["compact", "num_nodes"], "{message}");
            self.warn(Some(message));
        }
        Ok(count)
    }

    /// Each id once, as they first appear: among the sources, and then among the targets.
    fn distinct(&self, ends: &[End<'_>]) -> Result<Dataset> {
        let kinds: Vec<&Kind> = ends.iter().map(|(_, ids)| &ids.fields()[0].kind).collect();
        let all =
            |is_so: fn(DType) -> bool| kinds.iter().all(|kind| kind.dtype().is_some_and(is_so));
        let ids: Column = if all(|dtype| dtype == DType::U64) {
            self.distinct_integers::<u64>(ends)?.into()
        } else if all(DType::is_integer) {
            self.distinct_integers::<i64>(ends)?.into()
        } else {
            ensure!(
                kinds.iter().all(|kind| kind.dtype().is_none()),
                Type,
                suggest = ["types"],
                "ids to be compacted must all be integers or all be text, and these are {}; use types=",
                text::list(&kinds)
            );
            let ids = Strings::from_bytes(
                self.remembered("distinct ids", ends, || distinct_strings(ends))?,
            );
            let is_text = kinds.iter().all(|kind| **kind == Kind::Text);
            crate::Values::from(ids)
                .with_strings_as_text(is_text)
                .map_err(|_| error!(Format, "an id is not UTF-8"))?
                .into()
        };
        Dataset::from_columns(vec![(Field::of("id", &ids), ids)])
    }

    fn distinct_integers<T: Id + Serialize + DeserializeOwned>(
        &self,
        ends: &[End<'_>],
    ) -> Result<Dense> {
        let find = || {
            let once = |ids: &[T]| {
                Ok::<_, Error>(CompactIds::new(ids, 0, self.threads())?.unique().to_vec())
            };
            let (mut ids, mut known) = (Vec::new(), 0);
            for (_, reader) in ends {
                Scanner::each(reader, |_, more| {
                    let is_absent = |row: usize| {
                        more.missing.as_ref().is_some_and(|mask| mask.bytes()[row] != 0)
                    };
                    let all = more.dense()?.to_vec::<T>()?.into_iter().enumerate();
                    ids.extend(all.filter(|&(row, _)| !is_absent(row)).map(|(_, id)| id));
                    if ids.len() > 2 * known + PENDING_IDS {
                        ids = once(&ids)?;
                        known = ids.len();
                    }
                    Ok(())
                })?;
            }
            once(&ids)
        };
        Ok(Dense::from_slice(&self.remembered("distinct ids", ends, find)?))
    }
}

fn distinct_strings(ends: &[End<'_>]) -> Result<Vec<Vec<u8>>> {
    let (mut seen, mut ids) = (HashSet::new(), Vec::new());
    for (_, reader) in ends {
        Scanner::each(reader, |_, more| {
            for row in 0..more.rows() {
                if let Some(id) = labels::key(&more, row)?.filter(|id| !seen.contains(*id)) {
                    seen.insert(id.to_vec());
                    ids.push(id.to_vec());
                }
            }
            Ok(())
        })?;
    }
    Ok(ids)
}
