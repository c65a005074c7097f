//! Joins the small graphs of a batch into one graph.

use batchwell_column::{
    Buffers, Column, DType, Dense, Error, Field, GraphPart, Offsets, Result, Values, bail, ensure,
    error, text,
};
use batchwell_engine::Batch;

use super::small::unnested;
use crate::{Dataset, dataset::value::Value};

/// Puts the place of one of a batch's graphs before an error.
type Locate<'a> = &'a dyn Fn(Error, usize) -> Error;

/// The row that has `item`.
fn row_of(offsets: &Offsets, item: usize) -> usize {
    offsets.as_slice().partition_point(|&start| start as usize <= item) - 1
}

/// Nested lists as arrays of `shape`, or else the first item that has another shape.
fn as_arrays(items: Values, shape: &[usize]) -> Result<Result<Values, usize>> {
    let [len, inner @ ..] = shape else { return Ok(Ok(items)) };
    let (offsets, inside) = unnested(items)?;
    if let Some(item) = (0..offsets.rows()).find(|&item| offsets.row(item).len() != *len) {
        return Ok(Err(item));
    }
    Ok(match as_arrays(inside, inner)? {
        Ok(inside) => {
            let inside = Column::from(inside).into_dense()?;
            let shape = [&[*len], inside.row_shape()].concat();
            Ok(inside.reshaped(offsets.rows(), &shape)?.into())
        }
        Err(item) => Err(item / len),
    })
}

/// The items of all graphs end to end, and where those of each graph start.
fn end_to_end(
    (field, Column { values, missing }): (&Field, Column),
    shape: &[usize],
    locate: Locate<'_>,
) -> Result<(Offsets, Field, Column)> {
    let (offsets, items) = unnested(values)?;
    let values = as_arrays(items, shape)?.map_err(|item| {
        let (graph, shape) = (row_of(&offsets, item), text::shape(shape));
        let (name, item) = (&field.name, item - offsets.row(graph).start);
        let failure = error!(
            Value,
            "item {item} of {name:?} does not have the shape {shape}, as the column's first has; correct that graph, or leave it out"
        );
        locate(failure, graph)
    })?;
    let of_items = |mask: Dense| match mask.row_shape() {
        [] => {
            let each = |graph| offsets.row(graph).map(move |_| graph);
            let graphs = (0..offsets.rows()).flat_map(each);
            Ok(Dense::from_flags(&Vec::from_iter(graphs.map(|graph| mask.bytes()[graph] != 0))))
        }
        _ => Column::from(unnested(mask.into())?.1).into_dense(),
    };
    let column = Column { values, missing: missing.map(of_items).transpose()? };
    let mut joined = Field::of(&field.name, &column);
    (joined.graph_part, joined.categories) = (field.graph_part.clone(), field.categories.clone());
    joined.mask_shape = field.mask_shape.iter().skip(1).copied().collect();
    Ok((offsets, joined, column))
}

/// Lists of node numbers.
struct Lists(Offsets, Vec<i64>);

impl Lists {
    fn of(lists: Values) -> Result<Self> {
        let (offsets, numbers) = unnested(lists)?;
        Ok(Self(offsets, Column::from(numbers).dense()?.to_vec()?))
    }

    fn get(&self, list: usize) -> &[i64] {
        &self.1[self.0.row(list)]
    }
}

/// The edges of all graphs, in the numbers of their own nodes.
struct Edges {
    offsets: Offsets,
    ends: [Vec<i64>; 2],
}

impl Edges {
    fn push(&mut self, sources: &[i64], targets: &[i64]) -> Result<()> {
        ensure!(
            sources.len() == targets.len(),
            Value,
            "the graph has {} sources and {} targets; correct it, or leave it out",
            sources.len(),
            targets.len()
        );
        self.offsets.push(sources.len());
        self.ends[0].extend_from_slice(sources);
        self.ends[1].extend_from_slice(targets);
        Ok(())
    }

    fn of(mut columns: Vec<(Field, Column)>, locate: Locate<'_>) -> Result<Self> {
        columns.sort_by_key(|(field, _)| field.graph_part == Some(GraphPart::Targets));
        let mut edges = Self { offsets: Offsets::with_capacity(0), ends: Default::default() };
        let mut columns = columns.into_iter();
        let (field, first) = match (columns.next(), columns.next(), columns.next()) {
            (Some(only), None, _) => only,
            (Some((field, sources)), Some((_, targets)), None)
                if field.graph_part == Some(GraphPart::Sources) =>
            {
                let [sources, targets] = [Lists::of(sources.values)?, Lists::of(targets.values)?];
                for graph in 0..sources.0.rows() {
                    let pushed = edges.push(sources.get(graph), targets.get(graph));
                    pushed.map_err(|failure| locate(failure, graph))?;
                }
                return Ok(edges);
            }
            _ => bail!(Value, "the dataset has its edges more than once; keep one with select()"),
        };
        let (graphs, lists) = unnested(first.values)?;
        let (lists, has_pairs) =
            (Lists::of(lists)?, field.graph_part == Some(GraphPart::EdgePairs));
        for graph in 0..graphs.rows() {
            let own = graphs.row(graph);
            let pushed = match own.len() {
                0 => edges.push(&[], &[]),
                2 if !has_pairs => edges.push(lists.get(own.start), lists.get(own.start + 1)),
                _ if has_pairs && own.clone().all(|edge| lists.get(edge).len() == 2) => {
                    edges.offsets.push(own.len());
                    for (end, ends) in edges.ends.iter_mut().enumerate() {
                        ends.extend(own.clone().map(|edge| lists.get(edge)[end]));
                    }
                    Ok(())
                }
                _ => Err(error!(
                    Value,
                    "{:?} does not have the shape {}, as in the other graphs; correct it, or leave that graph out",
                    field.name,
                    if has_pairs { "[E, 2]" } else { "[2, E]" }
                )),
            };
            pushed.map_err(|failure| locate(failure, graph))?;
        }
        Ok(edges)
    }

    /// The edges as `[2, E]`, in the numbers of the batch's nodes.
    fn index(&self, nodes: &Offsets, locate: Locate<'_>, buffers: &Buffers) -> Result<Dense> {
        let count = self.offsets.items();
        let mut index = Dense::blank(DType::I64, 2, &[count], buffers)?;
        for (shifted, ends) in index.as_mut_slice::<i64>()?.chunks_mut(count.max(1)).zip(&self.ends)
        {
            for graph in 0..nodes.rows() {
                let (own, edges) = (nodes.row(graph), self.offsets.row(graph));
                let ends = &ends[edges.clone()];
                if let Some(edge) = ends.iter().position(|&end| end as u64 >= own.len() as u64) {
                    let failure = error!(
                        Index,
                        "edge {edge} names the node {}, but its graph has {} nodes; number the nodes of each graph from 0",
                        ends[edge],
                        own.len()
                    );
                    return Err(locate(failure, graph));
                }
                for (shifted, end) in shifted[edges].iter_mut().zip(ends) {
                    *shifted = end + own.start as i64;
                }
            }
        }
        Ok(index)
    }
}

/// Refuses a column whose graphs do not have as many items as those of `wanted`.
fn check_counts(
    (name, found): (&str, &Offsets),
    (what, wanted): (&str, &Offsets),
    locate: Locate<'_>,
) -> Result<()> {
    let Some(graph) = (0..wanted.rows()).find(|&graph| found.row(graph) != wanted.row(graph))
    else {
        return Ok(());
    };
    let [found, wanted] = [found, wanted].map(|offsets| offsets.row(graph).len());
    let failure = error!(
        Value,
        "{name:?} has {found} items, but the graph has {wanted} {what}; correct it, or leave that graph out"
    );
    Err(locate(failure, graph))
}

impl Dataset {
    /// Puts the file and the row before an error.
    fn at_row(&self, failure: Error, row: u64) -> Error {
        let read = |name: &str| {
            let column = self.select([name]).ok()?.take_apart(&[row]).ok()?;
            let Value::Integer(number) = Value::at(&column.columns[0], 0)? else { return None };
            Some((number as u64, column.fields[0].categories.clone()))
        };
        let file = read("@file").and_then(|(code, names)| {
            Some(String::from_utf8_lossy(names?.strings().ok()?.get(code as usize)).into_owned())
        });
        let count = |name| Some(self.column(name).ok()?.field.categories.as_ref()?.rows());
        let step =
            read("@step").filter(|_| count("@episode") == count("@file")).map(|(step, _)| step);
        let failure = match step.filter(|&step| step != row) {
            Some(step) => {
                failure.at(format!("row {step} (from 0), which is row {row} of the dataset"))
            }
            None => failure.at(format!("row {row} (from 0) of the dataset")),
        };
        file.into_iter().fold(failure, |failure, file| failure.in_file(&file))
    }

    /// Makes one graph of a batch of this dataset, whose rows must be small graphs.
    pub(crate) fn join_graphs(&self, mut batch: Batch, buffers: &Buffers) -> Result<Batch> {
        let rows = batch.rows.clone();
        let locate = &|failure, graph: usize| self.at_row(failure, rows[graph]);
        let (mut all, mut ends, mut of_nodes, mut of_edges) = (vec![], vec![], vec![], vec![]);
        for (field, column) in batch.fields.iter().zip(std::mem::take(&mut batch.columns)) {
            let (shape, counted) = match &field.graph_part {
                Some(GraphPart::Nodes(shape)) => (shape, &mut of_nodes),
                Some(GraphPart::EdgeFeatures(shape)) => (shape, &mut of_edges),
                part => {
                    if part.is_some() { &mut ends } else { &mut all }.push((field.clone(), column));
                    continue;
                }
            };
            let (offsets, joined, column) = end_to_end((field, column), shape, locate)?;
            counted.push((&*field.name, offsets));
            all.push((joined, column));
        }
        let (edges, (first, nodes)) = (Edges::of(ends, locate)?, &of_nodes[0]);
        for (name, found) in &of_nodes[1..] {
            check_counts((name, found), (&format!("nodes in {first:?}"), nodes), locate)?;
        }
        for (name, found) in &of_edges {
            check_counts((name, found), ("edges", &edges.offsets), locate)?;
        }
        let owners =
            (0..nodes.rows()).flat_map(|graph| nodes.row(graph).map(move |_| graph as i64));
        for (name, part, values) in [
            ("edge_index", GraphPart::EdgeIndex, edges.index(nodes, locate, buffers)?),
            (
                "batch",
                GraphPart::Nodes(Default::default()),
                Dense::from_slice(&Vec::from_iter(owners)),
            ),
            ("ptr", GraphPart::Starts, Dense::from_slice(nodes.as_slice())),
        ] {
            ensure!(
                all.iter().all(|(field, _)| field.name != name),
                Value,
                "a batch of graphs has its own {name:?}; rename that column with select(), or leave it out"
            );
            let column = Column::from(values);
            let mut field = Field::of(name, &column);
            field.graph_part = Some(part);
            all.push((field, column));
        }
        let (fields, columns): (Vec<Field>, _) = all.into_iter().unzip();
        (batch.fields, batch.columns) = (fields.into(), columns);
        Ok(batch)
    }
}
