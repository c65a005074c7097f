//! The list of nodes that a tape records, and that plans are compiled from.

use crate::{Op, Slots, Tensor, Value, ops::Recorder};

/// Which table a value is loaded from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Inputs,
    Parameters,
    Constants,
}

/// One recorded step. Its operands are earlier nodes.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    Load(Table, usize),
    Apply(Op, Vec<usize>),
}

impl Node {
    pub(crate) fn operands(&self) -> &[usize] {
        match self {
            Self::Load(..) => &[],
            Self::Apply(_, operands) => operands,
        }
    }
}

/// The nodes of a tape in the order of their recording, and the values that they load.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) nodes: Vec<Node>,
    /// The tables, indexed by [`Table`].
    pub(crate) tables: [Slots; 3],
}

impl Record {
    pub(crate) fn load(&mut self, table: Table, name: &str, value: Option<Value>) -> usize {
        let slot = self.tables[table as usize].push(name, self.nodes.len(), value);
        self.nodes.push(Node::Load(table, slot));
        self.nodes.len() - 1
    }

    /// Marks each node that is one of `roots`, or that a root depends on.
    pub(crate) fn needed(&self, roots: &[usize]) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        roots.iter().for_each(|&root| needed[root] = true);
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if needed[at] {
                node.operands().iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }
}

impl Recorder for Record {
    fn record(&mut self, op: Op, operands: &[usize]) -> usize {
        self.nodes.push(Node::Apply(op, operands.into()));
        self.nodes.len() - 1
    }

    fn number(&mut self, value: f64) -> usize {
        self.load(Table::Constants, "", Some(Tensor::weak(value).into()))
    }
}
