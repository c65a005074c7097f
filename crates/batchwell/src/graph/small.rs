//! A view whose rows are small graphs, such as molecules.

use batchwell_column::{
    Column, Field, GraphPart, Kind, Offsets, Result, Shape, Values, bail, ensure,
};
use batchwell_engine::{ColumnOf, Scanner};

use crate::{Dataset, dataset::Table};

/// The first look at a column reads this many rows, and each further look twice as many.
const FIRST_LOOK: u64 = 16;
const LONGEST_LOOK: u64 = 1 << 14;

/// Which columns hold the parts of each row's graph. All others have a value for each graph.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SmallGraphs {
    /// The columns that have an item for each node.
    pub nodes: Vec<String>,
    /// One column of `[2, E]` or `[E, 2]` node numbers, or a column of sources and one of targets.
    pub edges: Vec<String>,
    /// The columns that have an item for each edge.
    pub edge_features: Vec<String>,
}

impl SmallGraphs {
    /// Graphs with these node columns, whose edges are in `edge_index`.
    pub fn new(nodes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let nodes = nodes.into_iter().map(Into::into).collect();
        Self { nodes, edges: vec!["edge_index".into()], edge_features: Vec::new() }
    }
}

/// The items of all rows, and where each row starts. An array's items lie along its first axis.
pub(super) fn unnested(rows: Values) -> Result<(Offsets, Values)> {
    match rows {
        Values::Ragged(lists) => Ok(lists.into_parts()),
        Values::Dense(arrays) if !arrays.row_shape().is_empty() => {
            let (count, shape) = (arrays.rows(), arrays.row_shape().to_vec());
            let offsets = Offsets::from_lengths(std::iter::repeat_n(shape[0], count));
            Ok((offsets, arrays.reshaped(count * shape[0], &shape[1..])?.into()))
        }
        _ => bail!(Internal, "a part of a graph is no list"),
    }
}

/// How many axes a row has.
fn rank(kind: &Kind) -> usize {
    kind.depth() + if let Kind::Dense(_, shape) = kind.innermost() { shape.len() } else { 0 }
}

/// The first answer that `tell` has for some rows of the column.
fn first_answer<T>(
    column: &ColumnOf,
    tell: impl Fn(Column) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let reader = column.clone().alone()?;
    let scanner = Scanner::new(batchwell_engine::Resources::transient(1));
    let (mut first, mut step) = (0, FIRST_LOOK);
    while first < reader.rows() {
        batchwell_store::check_interrupt()?;
        let end = reader.rows().min(first + step);
        if let Some(answer) = tell(scanner.read(&reader, first..end)?)? {
            return Ok(Some(answer));
        }
        (first, step) = (end, LONGEST_LOOK.min(2 * step));
    }
    Ok(None)
}

/// The lengths of the lists of numbers within the column's first item.
fn item_shape(column: &ColumnOf) -> Result<Shape> {
    let Field { name, kind, is_json, encoded, .. } = &column.field;
    ensure!(
        rank(kind) > 0 && !is_json && encoded.is_none(),
        Type,
        suggest = ["nodes", "edge_features"],
        "{name:?} is {}, and needs a list or an array in each row; leave a column with one value for each graph out of nodes= and edge_features=",
        column.field.type_name()
    );
    if kind.depth() < 2 || !matches!(kind.innermost(), Kind::Dense(..)) {
        return Ok(Shape::new());
    }
    let of_first = |rows: Column| {
        let (mut items, mut shape) = (unnested(rows.values)?.1, Shape::new());
        let has_items = items.rows() > 0;
        while let Values::Ragged(lists) = items {
            shape.push(if lists.offsets().rows() > 0 { lists.offsets().row(0).len() } else { 0 });
            items = lists.into_parts().1;
        }
        Ok(has_items.then_some(shape))
    };
    Ok(first_answer(column, of_first)?.unwrap_or_else(|| (1..kind.depth()).map(|_| 0).collect()))
}

fn check_edges(
    Field { name, kind, is_untyped, categories, .. }: &Field,
    axes: usize,
) -> Result<()> {
    let has_integers = kind.dtype().is_some_and(|dtype| dtype.is_integer()) && categories.is_none();
    ensure!(
        rank(kind) == axes && (has_integers || *is_untyped),
        Type,
        suggest = ["edges"],
        "{name:?} is {kind}; edges= takes one column with [2, E] or [E, 2] integers in each row, or two columns with E integers"
    );
    Ok(())
}

/// Tells `[2, E]` from `[E, 2]` by the first graph that does not have exactly two edges.
fn edge_layout(column: &ColumnOf) -> Result<GraphPart> {
    check_edges(&column.field, 2)?;
    let tell = |rows: Column| {
        let (outer, lists) = unnested(rows.values)?;
        let inner = unnested(lists)?.0;
        Ok((0..outer.rows()).map(|row| outer.row(row)).find_map(|own| match own.len() {
            0 => None,
            2 => (inner.row(own.start).len() != 2).then_some(GraphPart::EdgeIndex),
            _ if inner.row(own.start).len() == 2 => Some(GraphPart::EdgePairs),
            _ => None,
        }))
    };
    Ok(first_answer(column, tell)?.unwrap_or(GraphPart::EdgeIndex))
}

impl Dataset {
    /// A view whose batches are one graph each, made of the graphs of their rows.
    ///
    /// The columns of nodes and of edges are joined end to end. A batch also has `edge_index`,
    /// `batch` and `ptr`, as in PyG. A loader by length counts nodes, and pads nothing.
    pub fn graphs(&self, how: &SmallGraphs) -> Result<Self> {
        ensure!(
            !how.nodes.is_empty(),
            Value,
            suggest = ["nodes"],
            "nodes= needs a column with an item for each node"
        );
        let mut parts = Vec::new();
        for name in &how.nodes {
            parts.push((name, GraphPart::Nodes(item_shape(self.column(name)?)?)));
        }
        for name in &how.edge_features {
            parts.push((name, GraphPart::EdgeFeatures(item_shape(self.column(name)?)?)));
        }
        match &how.edges[..] {
            [both] => parts.push((both, edge_layout(self.column(both)?)?)),
            [sources, targets] => {
                for (name, part) in [(sources, GraphPart::Sources), (targets, GraphPart::Targets)] {
                    check_edges(&self.column(name)?.field, 1)?;
                    parts.push((name, part));
                }
            }
            _ => {
                bail!(Value, suggest = ["edges"], "edges= takes the name of one column, or of two")
            }
        }
        let mut columns = self.table().columns.clone();
        for ColumnOf { field, .. } in &mut columns {
            let mut own = parts.iter().filter(|(name, _)| **name == field.name);
            field.graph_part = own.next().map(|(_, part)| part.clone());
            ensure!(own.next().is_none(), Value, "graphs() is given {:?} twice", field.name);
        }
        let view = Self::new(Table { columns, ..self.table().clone() }, self.selection().clone())?;
        view.take(&[]).map(|_| view)
    }

    /// The first column of nodes, if the rows are small graphs. A view that has lost its edges or
    /// all of its nodes has plain rows again.
    pub fn node_column(&self) -> Option<&Field> {
        let has = |part: GraphPart| {
            self.fields().iter().any(|field| field.graph_part.as_ref() == Some(&part))
        };
        let is_of_nodes = |field: &&Field| matches!(field.graph_part, Some(GraphPart::Nodes(_)));
        self.fields().iter().find(is_of_nodes).filter(|_| {
            has(GraphPart::EdgeIndex)
                || has(GraphPart::EdgePairs)
                || has(GraphPart::Sources) && has(GraphPart::Targets)
        })
    }
}
