//! The tape, which checks operations and records them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use batchwell_column::{DType, Result, ensure};

use crate::{
    Op, Plan, Slots, Tensor, Value,
    ops::Recorder,
    record::{Record, Table},
};

/// A value that a tape will compute.
#[derive(Clone, Copy, Debug)]
pub struct Var {
    tape: u64,
    node: usize,
}

/// Records operations until it is compiled.
pub struct Tape {
    id: u64,
    record: Record,
    is_sealed: bool,
}

impl Default for Tape {
    fn default() -> Self {
        Self::new()
    }
}

impl Tape {
    /// An empty tape.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let record = Record {
            nodes: Vec::new(),
            tables: ["input", "parameter", "constant"].map(Slots::new),
        };
        Self { id: NEXT.fetch_add(1, Relaxed), record, is_sealed: false }
    }

    fn add(&mut self, add: impl FnOnce(&mut Record) -> usize) -> Result<Var> {
        ensure!(
            !self.is_sealed,
            Value,
            "the tape was compiled, and so is sealed; record everything first, or start another"
        );
        Ok(Var { tape: self.id, node: add(&mut self.record) })
    }

    fn named(&mut self, table: Table, name: &str, value: Option<Value>) -> Result<Var> {
        let is_new = self.record.tables[..2].iter().all(|slots| slots.find(name).is_err());
        ensure!(is_new, Value, "the tape has an input or a parameter called {name:?} already");
        self.add(|record| record.load(table, name, value))
    }

    fn nodes(&self, purpose: &str, vars: impl Iterator<Item = Var>) -> Result<Vec<usize>> {
        vars.map(|var| {
            ensure!(var.tape == self.id, Value, "{purpose} was given a value from another tape");
            Ok(var.node)
        })
        .collect()
    }

    /// A value that comes from a feed, else from the batch's column of this name, else from `default`.
    pub fn input(&mut self, name: &str, default: Option<Value>) -> Result<Var> {
        self.named(Table::Inputs, name, default)
    }

    /// A value that is trained.
    pub fn parameter(&mut self, name: &str, initial: Tensor) -> Result<Var> {
        let is_float = matches!(initial.dtype, DType::F32 | DType::F64);
        ensure!(
            is_float,
            Type,
            "the parameter {name:?} must be float32 or float64, not {}",
            initial.dtype
        );
        self.named(Table::Parameters, name, Some(initial.reshaped(&initial.shape)?.into()))
    }

    /// A value that never changes.
    pub fn constant(&mut self, value: impl Into<Value>) -> Result<Var> {
        self.add(|record| record.load(Table::Constants, "", Some(value.into())))
    }

    /// The result of an operation.
    pub fn record(&mut self, op: impl Into<Op>, operands: &[Var]) -> Result<Var> {
        let op = op.into();
        let (name, count) = (op.rule().name(), operands.len());
        ensure!(op.rule().operands().contains(&count), Value, "{name} cannot take {count} values");
        let operands = self.nodes(&name, operands.iter().copied())?;
        self.add(|record| record.record(op, &operands))
    }

    /// Seals the tape, and gives the plan that computes these values.
    pub fn compile(&mut self, outputs: &[(&str, Var)]) -> Result<Plan> {
        ensure!(!outputs.is_empty(), Value, "name at least one output, as in compile(x=x)");
        let nodes = self.nodes("compile", outputs.iter().map(|&(_, var)| var))?;
        self.is_sealed = true;
        Plan::new(
            self.record.clone(),
            outputs.iter().map(|&(name, _)| name.into()).collect(),
            nodes,
        )
    }
}
