//! A compiled tape.

use std::sync::{Arc, OnceLock};

use batchwell_column::{Buffers, Field, Result, ensure, error, text};

use crate::{
    Contents, Decoding, Run, Slots, Tensor, Value,
    program::{Program, interpret},
    record::{Node, Record, Table},
    run::Env,
};

/// The most memory that a plan keeps for its next run.
const POOL_BYTES: usize = 256 << 20;

/// A record with the nodes that are wanted of it.
pub(crate) struct Compiled {
    record: Arc<Record>,
    roots: Vec<usize>,
    program: Program,
}

impl Compiled {
    fn new(record: Arc<Record>, roots: Vec<usize>) -> Self {
        Self { program: Program::new(&record, &roots), record, roots }
    }

    fn run(
        &self,
        [inputs, parameters]: [&Slots; 2],
        is_interpreted: bool,
        env: &Env<'_>,
    ) -> Result<Vec<Value>> {
        let tables = [inputs, parameters, &self.record.tables[Table::Constants as usize]];
        if is_interpreted {
            interpret(&self.record, &self.roots, tables, env)
        } else {
            self.program.run(tables, env)
        }
    }
}

/// A loss and its gradients, and whether each parameter has one.
type Backward = (Compiled, Vec<bool>);

struct Shared {
    names: Vec<String>,
    forward: Compiled,
    /// For each output.
    backward: Vec<OnceLock<Result<Backward>>>,
    is_used: Vec<bool>,
    /// For each output.
    contents: Vec<Contents>,
    buffers: Buffers,
}

/// Computes the outputs of a tape. It never changes, and any number of threads may run it.
#[derive(Clone)]
pub struct Plan {
    shared: Arc<Shared>,
    pub(crate) parameters: Slots,
    is_interpreted: bool,
}

impl Plan {
    pub(crate) fn new(mut record: Record, names: Vec<String>, roots: Vec<usize>) -> Result<Self> {
        let contents = record.trace_contents(&[])?;
        Ok(Self::of_traced(record.into(), &contents, names, roots))
    }

    fn of_traced(
        record: Arc<Record>,
        contents: &[Contents],
        names: Vec<String>,
        roots: Vec<usize>,
    ) -> Self {
        let contents = roots.iter().map(|&root| contents[root]).collect();
        let needed = record.needed(&roots);
        let is_used = record.tables[Table::Inputs as usize]
            .nodes()
            .iter()
            .map(|&node| needed[node])
            .collect();
        let (parameters, backward) = (
            record.tables[Table::Parameters as usize].clone(),
            names.iter().map(|_| OnceLock::new()).collect(),
        );
        let shared = Shared {
            names,
            forward: Compiled::new(record, roots),
            backward,
            is_used,
            contents,
            buffers: Buffers::pooled(POOL_BYTES),
        };
        Self { shared: Arc::new(shared), parameters, is_interpreted: false }
    }

    /// The same plan for these columns, which tell it where the pictures and the sound are.
    pub fn for_columns(&self, fields: &[Field]) -> Result<Self> {
        Ok(self.for_decoder(fields, &[])?.0)
    }

    /// Like [`Plan::for_columns`], but without the first steps on each of the pictures `decoded`.
    /// Those steps are returned, and the caller runs them while it decodes.
    pub fn for_decoder(&self, fields: &[Field], decoded: &[&str]) -> Result<(Self, Vec<Decoding>)> {
        let field = |name: &String| fields.iter().find(|field| field.name == *name);
        let inputs: Vec<Contents> = self
            .inputs()
            .names()
            .iter()
            .map(|name| field(name).map(Contents::of).unwrap_or_default())
            .collect();
        if inputs.iter().all(|own| *own == Contents::default()) {
            return Ok((self.clone(), vec![Vec::new(); decoded.len()]));
        }
        let Compiled { record, roots, .. } = &self.shared.forward;
        let mut record = Record::clone(record);
        let contents = record.trace_contents(&inputs)?;
        // A column that no output replaces stays in the batch, and so is needed whole.
        let is_taken =
            |name: &str| !self.is_interpreted && self.outputs().iter().any(|own| own == name);
        let steps = decoded.iter().map(|name| match self.inputs().find(name) {
            Ok(slot) if is_taken(name) => record.take_decoding(slot, roots),
            _ => Vec::new(),
        });
        let steps = steps.collect();
        let plan = Self::of_traced(record.into(), &contents, self.outputs().into(), roots.clone());
        Ok((Self { shared: plan.shared, ..self.clone() }, steps))
    }

    /// Refuses columns of pictures that the plan would misread without [`Plan::for_columns`].
    pub fn check_columns(&self, fields: &[Field]) -> Result<()> {
        if fields.iter().all(|field| Contents::of(field) == Contents::default()) {
            return Ok(());
        }
        let steps = |plan: &Self| format!("{:?}", plan.shared.forward.record.nodes);
        ensure!(
            steps(self) == steps(&self.for_columns(fields)?),
            Value,
            "a plan that is trained does not know the layout of pictures; flip, crop and resize them in the loader's transform"
        );
        Ok(())
    }

    /// What each output holds.
    pub fn contents(&self) -> &[Contents] {
        &self.shared.contents
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> &[String] {
        &self.shared.names
    }

    /// The inputs with their defaults. A clone of this, with some values set, feeds a run.
    pub fn inputs(&self) -> &Slots {
        &self.shared.forward.record.tables[Table::Inputs as usize]
    }

    /// The slot and the name of each input that some output needs.
    pub fn used_inputs(&self) -> impl Iterator<Item = (usize, &String)> {
        self.inputs().names().iter().enumerate().filter(|&(slot, _)| self.shared.is_used[slot])
    }

    /// The defaults, overlaid with these values.
    pub fn feeds<'a>(
        &self,
        given: impl IntoIterator<Item = (&'a str, impl Into<Value>)>,
    ) -> Result<Slots> {
        let mut inputs = self.inputs().clone();
        for (name, value) in given {
            inputs.set(inputs.find(name)?, value.into());
        }
        Ok(inputs)
    }

    /// The parameters that it runs with.
    pub fn parameters(&self) -> &Slots {
        &self.parameters
    }

    /// The same plan with other values for some parameters, which keep their shapes and types.
    pub fn with_parameters<'a>(
        &self,
        given: impl IntoIterator<Item = (&'a str, Tensor)>,
    ) -> Result<Self> {
        let mut parameters = self.parameters.clone();
        for (name, value) in given {
            let slot = parameters.find(name)?;
            let known = &parameters.get(slot)?.data;
            ensure!(
                value.shape == known.shape,
                Value,
                "the parameter {name:?} is {known}, and cannot be {value}"
            );
            parameters.set(slot, value.cast(known.dtype, &Buffers::unpooled())?.into());
        }
        Ok(Self { parameters, ..self.clone() })
    }

    /// The same plan, run by the plain interpreter that the compiled one is checked against.
    pub fn interpreted(&self) -> Self {
        Self { is_interpreted: true, ..self.clone() }
    }

    /// What each step does. The functions of a fused chain are joined by `+`.
    pub fn steps(&self) -> Vec<String> {
        self.shared.forward.program.describe()
    }

    /// Whether an output has each value of an input where it was, changed by nothing but functions.
    pub fn is_in_place(&self, output: usize, slot: usize) -> bool {
        let Compiled { record, roots, .. } = &self.shared.forward;
        let mut is_so = vec![false; record.nodes.len()];
        for (at, node) in record.nodes.iter().enumerate() {
            is_so[at] = match node {
                Node::Load(..) => at == self.inputs().nodes()[slot],
                Node::Apply(op, operands) => {
                    op.preserves_positions() && operands.iter().any(|&operand| is_so[operand])
                }
            };
        }
        is_so[roots[output]]
    }

    pub(crate) fn env<'a>(&'a self, run: &Run<'a>, is_pooled: bool) -> Env<'a> {
        Env { run: *run, buffers: &self.shared.buffers, is_pooled }
    }

    /// The outputs, for inputs that came from [`Plan::inputs`] or [`Plan::feeds`].
    pub fn run(&self, inputs: &Slots, run: &Run<'_>) -> Result<Vec<Value>> {
        self.check(inputs)?;
        self.shared.forward.run(
            [inputs, &self.parameters],
            self.is_interpreted,
            &self.env(run, false),
        )
    }

    fn check(&self, inputs: &Slots) -> Result<()> {
        ensure!(
            inputs.names() == self.inputs().names(),
            Value,
            "these inputs are those of another tape"
        );
        Ok(())
    }

    pub(crate) fn backward(&self, loss: &str) -> Result<&Backward> {
        let Shared { names, forward, backward, .. } = &*self.shared;
        let output = names.iter().position(|name| name == loss);
        let output = output.ok_or_else(|| {
            error!(Key, "the plan has no output {loss:?}; it has {}", text::names(names))
        })?;
        let compile = || {
            let mut record = Record::clone(&forward.record);
            let gradients = record.differentiate(forward.roots[output])?;
            let roots = [forward.roots[output]]
                .into_iter()
                .chain(gradients.iter().flatten().copied())
                .collect();
            Ok((
                Compiled::new(record.into(), roots),
                gradients.iter().map(Option::is_some).collect(),
            ))
        };
        backward[output].get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// The loss, and its gradient for each parameter that it depends on.
    pub(crate) fn descend(
        &self,
        loss: &str,
        inputs: &Slots,
        env: &Env<'_>,
    ) -> Result<(f64, Vec<Option<Tensor>>)> {
        self.check(inputs)?;
        let (compiled, has_gradient) = self.backward(loss)?;
        let mut results = compiled
            .run([inputs, &self.parameters], self.is_interpreted, env)?
            .into_iter()
            .map(|value| value.data);
        let loss = results.next().map_or(Ok(0.0), |loss| loss.number())?;
        Ok((
            loss,
            has_gradient.iter().map(|&has| if has { results.next() } else { None }).collect(),
        ))
    }

    /// The gradient of an output, which is one number, for each parameter.
    pub fn gradients(&self, loss: &str, inputs: &Slots, run: &Run<'_>) -> Result<Vec<Tensor>> {
        let (_, gradients) = self.descend(loss, inputs, &self.env(run, false))?;
        let or_zeros = |(gradient, (_, like)): (Option<Tensor>, (_, &Value))| {
            gradient.map_or_else(|| Tensor::zeros(like.data.dtype, &like.data.shape), Ok)
        };
        gradients.into_iter().zip(self.parameters.iter()).map(or_zeros).collect()
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let inputs = text::names(self.used_inputs().map(|(_, name)| name));
        write!(
            f,
            "Plan(inputs=[{inputs}], parameters=[{}], outputs=[{}])",
            text::names(self.parameters.names()),
            text::names(self.outputs())
        )
    }
}
