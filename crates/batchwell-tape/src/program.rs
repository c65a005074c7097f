//! The two ways to run a record: a plain interpreter, and a compiled program.

use batchwell_column::{Result, error};
use smallvec::SmallVec;

use crate::{
    Op, Slots, Value,
    fused::{self, Link},
    record::{Node, Record, Table},
    run::Env,
};

/// Longer chains would push their registers out of the CPU's cache.
const MAX_LINKS: usize = 12;

/// The inputs, the parameters and the constants.
pub(crate) type Tables<'a> = [&'a Slots; 3];

fn operands<'a>(values: &'a [Option<Value>], places: &[usize]) -> Result<SmallVec<[&'a Value; 4]>> {
    places
        .iter()
        .map(|&at| {
            values[at].as_ref().ok_or_else(|| error!(Internal, "a value was dropped too early"))
        })
        .collect()
}

/// The reference: each needed node in turn, a value at a time, with every result kept.
pub(crate) fn interpret(
    record: &Record,
    roots: &[usize],
    tables: Tables<'_>,
    env: &Env<'_>,
) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    for (node, is_needed) in record.nodes.iter().zip(record.needed(roots)) {
        values.push(match node {
            _ if !is_needed => None,
            Node::Load(table, slot) => Some(tables[*table as usize].get(*slot)?.clone()),
            Node::Apply(op, places) => {
                Some(op.compute_reference(&operands(&values, places)?, env)?)
            }
        });
    }
    Ok(operands(&values, roots)?.into_iter().cloned().collect())
}

enum Work {
    Load(Table, usize),
    Apply(Op),
    /// The links, and the operation of each.
    Chain(Vec<Link>, Vec<Op>),
}

struct Step {
    work: Work,
    operands: Vec<usize>,
    node: usize,
    /// The values that no later step needs. Their memory goes back to the pool.
    last_uses: Vec<usize>,
}

/// The needed nodes, with element-wise chains fused.
pub(crate) struct Program {
    steps: Vec<Step>,
    roots: Vec<usize>,
    nodes: usize,
}

impl Program {
    pub(crate) fn new(record: &Record, roots: &[usize]) -> Self {
        let (nodes, needed) = (&record.nodes, record.needed(roots));
        let function = |at: usize| match &nodes[at] {
            Node::Apply(op, _) => op.function().map(|function| (function, op.clone())),
            Node::Load(..) => None,
        };
        // A function joins the chain that all its users are in, if there is just one.
        let (mut users, mut chains) =
            (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
        for at in (0..nodes.len()).rev().filter(|&at| needed[at]) {
            let only = users[at]
                .first()
                .copied()
                .filter(|first| users[at].iter().all(|other| other == first));
            let joins = |&end: &usize| {
                function(at).and(function(end)).is_some()
                    && !roots.contains(&at)
                    && chains[end].len() < MAX_LINKS
            };
            let end = only.filter(joins).unwrap_or(at);
            chains[end].insert(0, at);
            nodes[at].operands().iter().for_each(|&operand| users[operand].push(end));
        }
        let step = |(node, members): (usize, &Vec<usize>)| {
            let (work, operands) = match &nodes[node] {
                Node::Load(table, slot) => (Work::Load(*table, *slot), Vec::new()),
                Node::Apply(op, operands) if members.len() == 1 => {
                    (Work::Apply(op.clone()), operands.clone())
                }
                Node::Apply(..) => {
                    let mut leaves: Vec<usize> = members
                        .iter()
                        .flat_map(|&at| nodes[at].operands())
                        .copied()
                        .filter(|at| !members.contains(at))
                        .collect();
                    leaves.sort_unstable();
                    leaves.dedup();
                    let register = |at: &usize| {
                        leaves.iter().chain(members).take_while(|known| *known != at).count()
                    };
                    let link = |&at: &usize| {
                        function(at).map(|(function, op)| {
                            ((function, nodes[at].operands().iter().map(register).collect()), op)
                        })
                    };
                    let (links, ops) = members.iter().filter_map(link).unzip();
                    (Work::Chain(links, ops), leaves)
                }
            };
            let is_last_use =
                |at: &usize| users[*at].iter().max() == Some(&node) && !roots.contains(at);
            Step {
                work,
                last_uses: operands.iter().copied().filter(is_last_use).collect(),
                operands,
                node,
            }
        };
        let steps = chains
            .iter()
            .enumerate()
            .filter(|(_, members)| !members.is_empty())
            .map(step)
            .collect();
        Self { steps, roots: roots.into(), nodes: nodes.len() }
    }

    /// What each step that computes does. The functions of a chain are joined by `+`.
    pub(crate) fn describe(&self) -> Vec<String> {
        let name = |step: &Step| match &step.work {
            Work::Load(..) => None,
            Work::Apply(op) => Some(op.rule().name()),
            Work::Chain(_, ops) => {
                Some(ops.iter().map(|op| op.rule().name()).collect::<Vec<_>>().join("+"))
            }
        };
        self.steps.iter().filter_map(name).collect()
    }

    pub(crate) fn run(&self, tables: Tables<'_>, env: &Env<'_>) -> Result<Vec<Value>> {
        let mut values = vec![None; self.nodes];
        for step in &self.steps {
            let result = {
                let given = operands(&values, &step.operands)?;
                match &step.work {
                    Work::Load(table, slot) => tables[*table as usize].get(*slot)?.clone(),
                    Work::Apply(op) => op.apply(&given, env)?,
                    Work::Chain(links, ops) => run_chain(links, ops, &given, env)?,
                }
            };
            values[step.node] = Some(result);
            step.last_uses.iter().for_each(|&at| values[at] = None);
        }
        Ok(operands(&values, &self.roots)?.into_iter().cloned().collect())
    }
}

fn run_chain(links: &[Link], ops: &[Op], leaves: &[&Value], env: &Env<'_>) -> Result<Value> {
    let dense: Option<SmallVec<[_; 8]>> =
        leaves.iter().map(|leaf| leaf.is_dense().then_some(&leaf.data)).collect();
    if let Some(Ok(result)) = dense.and_then(|dense| fused::chain(links, &dense, env)) {
        return Ok(result.into());
    }
    // One by one, which also blames the right function for an error.
    let mut values: Vec<_> = leaves.iter().map(|&leaf| Some(leaf.clone())).collect();
    for ((_, places), op) in links.iter().zip(ops) {
        let result = op.apply(&operands(&values, places)?, env)?;
        values.push(Some(result));
    }
    values.pop().flatten().ok_or_else(|| error!(Internal, "a chain is empty"))
}
