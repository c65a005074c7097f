//! Reading edges into an adjacency, which is saved in the cache and mapped from there.

use std::{ops::Range, sync::OnceLock};

use batchwell_column::{Error, Result, ensure, error, text};
use batchwell_engine::{Reader, Resources, Scanner};
use batchwell_graph::{Adjacency, Build, Layout, Side, Stretch};
use batchwell_store::IndexWriter;

use super::{Inner, Relation, clock::Clock};
use crate::{Dataset, dataset::Origin, dataset::Saved, dataset::value::Value, views::Comparable};

const REVISION: u32 = 1;

/// The only column of `dataset`, which has a value for each of `rows` things.
pub(super) fn one_each(dataset: &Dataset, rows: u64, what: &str) -> Result<Reader> {
    ensure!(
        dataset.fields().len() == 1,
        Value,
        "{what} must be one column, not {dataset:?}; use select"
    );
    ensure!(
        dataset.len() == rows,
        Value,
        "{rows} {what} are needed, and there are {}",
        dataset.len()
    );
    Ok(Comparable::of(dataset, &dataset.fields()[0].name, &format!("{what} cannot be"))?.reader)
}

/// What an adjacency holds beside the ends of its edges.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras<'a> {
    pub(super) times: Option<&'a Dataset>,
    pub(super) weights: Option<&'a Dataset>,
    /// Of the sources and of the targets. An edge that leads to a node is no earlier than that node.
    pub(super) node_times: [Option<&'a Dataset>; 2],
}

impl Extras<'_> {
    pub(super) fn is_timed(self) -> bool {
        self.times.is_some() || self.node_times.iter().any(Option::is_some)
    }
}

/// Puts the files, the column and the row of an edge or a node before the error's message.
pub(super) fn locate(
    error: Error,
    dataset: &Dataset,
    column: &Reader,
    (what, row): (&str, u64),
) -> Error {
    let files = dataset.files().map(|file| format!("{file}: ")).take(3).collect::<String>();
    let name = text::names([&column.fields()[0].name]);
    let error = error.at(format!("{files}{name}, {what} {row} (from 0)"));
    match dataset.files().next() {
        Some(only) if dataset.files().len() == 1 => error.about_file(only),
        _ => error,
    }
}

fn node_ticks(given: &Dataset, column: &Reader) -> Result<Vec<i64>> {
    let (clock, mut ticks) = (Clock::of(&column.fields()[0])?, Vec::new());
    Scanner::each(column, |first, times| {
        (0..times.rows()).try_for_each(|at| {
            let tick = clock.tick(&times, at).map(|tick| ticks.push(tick));
            tick.map_err(|error| locate(error, given, column, ("node", first + at as u64)))
        })
    })?;
    Ok(ticks)
}

/// Gives each edge a time for each way: the later of its own and that of the node it leads to.
fn add_node_times(stretch: &mut Stretch, ticks: &[Vec<i64>; 2]) -> Result<()> {
    let own = std::mem::take(&mut stretch.times);
    for (nodes, ticks) in [&stretch.sources, &stretch.targets].into_iter().zip(ticks) {
        let later = |(at, &node): (usize, &i64)| {
            *own.get(at).max(ticks.get(node as usize)).unwrap_or(&i64::MIN)
        };
        stretch.times.extend(nodes.as_slice::<i64>()?.iter().enumerate().map(later));
    }
    Ok(())
}

impl Inner {
    pub(super) fn saved<'a>(
        &self,
        kind: &str,
        columns: &[Reader],
        datasets: impl IntoIterator<Item = &'a Dataset>,
    ) -> Result<Option<Saved>> {
        let mut origin = Origin::of_both(datasets);
        origin.cache_dir = self.options.cache_dir.clone().or(origin.cache_dir);
        Saved::new(&format!("graph {kind}"), REVISION, columns, &origin)
    }

    /// Reads with buffers that are used again, since page faults would be a third of a build.
    pub(super) fn scanner(&self) -> Scanner {
        let buffers = batchwell_column::Buffers::pooled(self.options.memory_bytes as usize / 8);
        Scanner::new(Resources { buffers, ..Resources::transient(self.threads()) })
    }

    pub(super) fn adjacency(
        &self,
        relation: &Relation,
        side: Side,
        extras: Extras<'_>,
    ) -> Result<Adjacency> {
        let numberings = relation.node_types.map(|nth| &self.nodes[nth].numbering);
        self.build(relation, numberings, side, extras)
    }

    pub(super) fn build(
        &self,
        relation: &Relation,
        numberings: [&super::Numbering; 2],
        side: Side,
        extras: Extras<'_>,
    ) -> Result<Adjacency> {
        let Extras { times, weights, node_times } = extras;
        let (ends, own) = (&relation.given.ends, usize::from(side != Side::Outgoing));
        let build = Build {
            nodes: numberings[own].count,
            neighbours: numberings[1 - own].count,
            edges: ends.len(),
            side,
            is_timed: extras.is_timed(),
            is_weighted: weights.is_some(),
            memory_bytes: self.options.memory_bytes,
            threads: self.threads(),
        };
        let column = |given: Option<&Dataset>, what| {
            given.map(|given| one_each(given, ends.len(), what)).transpose()
        };
        let (time, weight) = (column(times, "edge times")?, column(weights, "edge weights")?);
        let of_nodes = |end: usize| {
            node_times[end]
                .map(|given| one_each(given, numberings[end].count, "node times"))
                .transpose()
        };
        let (node_columns, ticks) = ([of_nodes(0)?, of_nodes(1)?], OnceLock::new());
        let ticks_of = |end: usize| {
            let given = node_times[end].zip(node_columns[end].as_ref());
            given.map_or(Ok(Vec::new()), |(given, column)| node_ticks(given, column))
        };
        let scanner = self.scanner();
        let read = |rows: Range<u64>| {
            let end = |nth: usize| {
                let ids = &relation.ends[nth];
                numberings[nth].numbers(scanner.read(ids, rows.clone())?, |error, at| {
                    locate(error, ends, ids, ("edge", rows.start + at as u64))
                })
            };
            let mut stretch = Stretch {
                sources: end(0)?,
                targets: end(1)?,
                times: Vec::new(),
                weights: Vec::new(),
            };
            let [sources, targets] =
                [stretch.sources.as_slice::<i64>()?, stretch.targets.as_slice()?];
            let is_absent = |at: usize| sources[at] | targets[at] < 0;
            if let Some((given, column)) = times.zip(time.as_ref()) {
                let (clock, values) =
                    (Clock::of(&column.fields()[0])?, scanner.read(column, rows.clone())?);
                let tick = |(at, row)| match is_absent(at) {
                    true => Ok(0),
                    false => clock
                        .tick(&values, at)
                        .map_err(|error| locate(error, given, column, ("edge", row))),
                };
                stretch.times = rows.clone().enumerate().map(tick).collect::<Result<_>>()?;
            }
            if let Some((given, column)) = weights.zip(weight.as_ref()) {
                let values = scanner.read(column, rows.clone())?;
                let weigh = |(at, row)| match is_absent(at) {
                    true => Ok(0.0),
                    false => weight_of(Value::at(&values, at))
                        .map_err(|error| locate(error, given, column, ("edge", row))),
                };
                stretch.weights = rows.enumerate().map(weigh).collect::<Result<_>>()?;
            }
            if node_times.iter().any(Option::is_some) {
                let ticks: &Result<_> = ticks.get_or_init(|| Ok([ticks_of(0)?, ticks_of(1)?]));
                add_node_times(&mut stretch, ticks.as_ref().map_err(Clone::clone)?)?;
            }
            Ok(stretch)
        };

        let keys = numberings.iter().flat_map(|numbering| &numbering.keys);
        let mut columns: Vec<Reader> =
            relation.ends.iter().chain(&time).chain(&weight).cloned().collect();
        columns.extend(
            keys.clone()
                .map(|keys| one_each(keys, keys.len(), "keys"))
                .collect::<Result<Vec<_>>>()?,
        );
        columns.extend(node_columns.iter().flatten().cloned());
        let mut kind = format!(
            "{side:?} {:?}",
            (
                build.nodes,
                build.neighbours,
                build.is_timed,
                build.is_weighted,
                numberings.map(|of| of.keys.is_some())
            )
        );
        if node_times.iter().any(Option::is_some) {
            kind += &format!("{:?}", (times.is_some(), node_times.map(|times| times.is_some())));
        }
        let Some(saved) = self.saved(
            &kind,
            &columns,
            [ends]
                .into_iter()
                .chain(times)
                .chain(weights)
                .chain(keys)
                .chain(node_times.into_iter().flatten()),
        )?
        else {
            return build.in_memory(&read);
        };
        let write = |writer: &mut IndexWriter| {
            let region = writer.region(build.layout().bytes())?;
            Ok((
                region.address,
                build.write(&read, saved.folder(), &|at, bytes| region.write(at, bytes))?,
            ))
        };
        let adjacency = saved.get(write, |index| {
            let (address, layout): (u64, Layout) = index.catalogue()?;
            Adjacency::load(index.mapped_bulk()?, address, &layout, build.threads)
        });
        self.warn(saved.warning());
        adjacency
    }
}

fn weight_of(value: Option<Value<'_>>) -> Result<f64> {
    let weight = match value.ok_or_else(|| error!(Value, "the weight is missing"))? {
        Value::Integer(weight) => weight as f64,
        Value::Float(weight) => weight,
        text => batchwell_column::bail!(Type, "the weight {text} is not a number"),
    };
    ensure!(
        weight.is_finite() && weight >= 0.0,
        Value,
        "the weight is {weight}; weights must be finite, and at least 0"
    );
    Ok(weight)
}
