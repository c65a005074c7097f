//! `batchwell.Plan`.

use std::path::PathBuf;

use batchwell::{Column, Field, Kind, PictureLayout};
use batchwell_column::error;
use batchwell_tape::{Op, Run, Slots, Tape, Tensor, Value, Var, Weights};
use pyo3::{
    prelude::*,
    types::{PyDict, PyTuple},
};

use crate::{
    error::{OrRaise, detached},
    memory, values,
};

/// Names, each with a value as `_tape.given` makes it.
pub(crate) type Named<'py> = Vec<(String, Given<'py>)>;

/// The parts of a value; whether it has no axes, and so is given as one row; and whether it is a plain number.
#[derive(FromPyObject)]
pub(crate) struct Given<'py>(Bound<'py, PyAny>, bool, bool);

impl Given<'_> {
    fn value(&self) -> PyResult<Value> {
        let (&Self(ref parts, is_single, is_weak), py) = (self, self.0.py());
        let mut value = Value::try_from(memory::values(parts)?).or_raise(py)?;
        if is_single {
            let single = value.data.reshaped(&[]).or_raise(py)?;
            value.data = if is_weak { single.weakened() } else { single };
        }
        Ok(value)
    }

    fn tensor(&self) -> PyResult<Tensor> {
        self.value()?.dense().cloned().or_raise(self.0.py())
    }
}

pub(crate) fn tensors<'a>(named: &'a Named<'_>) -> PyResult<Vec<(&'a str, Tensor)>> {
    named.iter().map(|(name, given)| Ok((name.as_str(), given.tensor()?))).collect()
}

pub(crate) fn feeds(
    py: Python<'_>,
    plan: &batchwell_tape::Plan,
    named: &Named<'_>,
) -> PyResult<Slots> {
    let values = named.iter().map(|(name, given)| Ok((name.as_str(), given.value()?)));
    plan.feeds(values.collect::<PyResult<Vec<_>>>()?).or_raise(py)
}

pub(crate) fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let is_single = value.is_dense() && value.data.shape().is_empty();
    let made = values::values(py, value.into_values().or_raise(py)?)?;
    if is_single { made.call_method1("reshape", (PyTuple::empty(py),)) } else { Ok(made) }
}

pub(crate) fn by_name<'py, V: Into<Value>>(
    py: Python<'py>,
    named: impl IntoIterator<Item = (String, V)>,
) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    named
        .into_iter()
        .try_for_each(|(name, value)| all.set_item(name, to_python(py, value.into())?))?;
    Ok(all)
}

/// The seed, the positions, the step, and whether it is training.
#[derive(FromPyObject)]
pub(crate) struct Draws(u64, Vec<u64>, u64, bool);

impl Draws {
    pub(crate) fn run(&self) -> Run<'_> {
        Run { seed: self.0, positions: &self.1, step: self.2, is_training: self.3 }
    }
}

#[derive(FromPyObject)]
enum Node<'py> {
    Apply(String, Vec<usize>),
    Load(String, String, Option<Given<'py>>),
}

/// A column's name; for pictures, whether the channels come first and whether it is a mask; and for
/// sound, its rate.
type MediaColumn = (String, Option<(bool, bool)>, Option<u32>);

fn fields_of(columns: Vec<MediaColumn>) -> Vec<Field> {
    let field = |(name, layout, rate): MediaColumn| {
        let mut field = Field::new(name, Kind::Bytes);
        field.picture =
            layout.map(|(is_channels_first, is_mask)| PictureLayout { is_channels_first, is_mask });
        field.rate = rate;
        field
    };
    columns.into_iter().map(field).collect()
}

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Plan(pub(crate) batchwell_tape::Plan);

#[pymethods]
impl Plan {
    /// A node is an operation as JSON with its operands; or a table, a name and a value.
    #[new]
    fn new(py: Python<'_>, nodes: Vec<Node<'_>>, outputs: Vec<(String, usize)>) -> PyResult<Self> {
        let (mut tape, mut vars) = (Tape::new(), Vec::<Var>::new());
        let var = |vars: &[Var], at: usize| {
            vars.get(at)
                .copied()
                .ok_or_else(|| error!(Value, "the tape has no node {at}"))
                .or_raise(py)
        };
        for node in nodes {
            let made = match node {
                Node::Apply(op, operands) => {
                    let operands = operands
                        .into_iter()
                        .map(|at| var(&vars, at))
                        .collect::<PyResult<Vec<_>>>()?;
                    let parsed = serde_json::from_str::<Op>(&op)
                        .map_err(|cause| error!(Value, "{op} is no operation ({cause})"));
                    parsed.and_then(|op| tape.record(op, &operands))
                }
                Node::Load(table, name, Some(given)) if table == "parameter" => {
                    tape.parameter(&name, given.tensor()?)
                }
                Node::Load(table, _, Some(given)) if table == "constant" => {
                    tape.constant(given.value()?)
                }
                Node::Load(_, name, default) => {
                    tape.input(&name, default.as_ref().map(Given::value).transpose()?)
                }
            };
            vars.push(made.or_raise(py)?);
        }
        let outputs = outputs.iter().map(|(name, at)| Ok((name.as_str(), var(&vars, *at)?)));
        tape.compile(&outputs.collect::<PyResult<Vec<_>>>()?).map(Self).or_raise(py)
    }

    fn inputs(&self) -> Vec<&String> {
        self.0.used_inputs().map(|(_, name)| name).collect()
    }

    fn steps(&self) -> Vec<String> {
        self.0.steps()
    }

    fn describe(&self) -> String {
        format!("{:?}", self.0)
    }

    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, Weights::of(self.0.parameters(), String::new()).tensors)
    }

    fn with_parameters(&self, py: Python<'_>, given: Named<'_>) -> PyResult<Self> {
        self.0.with_parameters(tensors(&given)?).map(Self).or_raise(py)
    }

    fn for_columns(&self, py: Python<'_>, columns: Vec<MediaColumn>) -> PyResult<Self> {
        self.0.for_columns(&fields_of(columns)).map(Self).or_raise(py)
    }

    fn check_columns(&self, py: Python<'_>, columns: Vec<MediaColumn>) -> PyResult<()> {
        self.0.check_columns(&fields_of(columns)).or_raise(py)
    }

    fn interpreted(&self) -> Self {
        Self(self.0.interpreted())
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || Weights::of(self.0.parameters(), String::new()).save(&path))
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        given: Named<'_>,
        draws: Draws,
    ) -> PyResult<Bound<'py, PyDict>> {
        let inputs = feeds(py, &self.0, &given)?;
        let outputs = detached(py, move || self.0.run(&inputs, &draws.run()))?;
        let all = PyDict::new(py);
        for ((name, contents), value) in self.0.outputs().iter().zip(self.0.contents()).zip(outputs)
        {
            if contents.picture.is_none() || value.is_dense() {
                all.set_item(name, to_python(py, value)?)?;
                continue;
            }
            let column = Column::from(value.into_values().or_raise(py)?);
            let mut field = Field::of(name, &column);
            field.picture = contents.picture;
            all.set_item(name, values::as_pictures(values::values(py, column.values)?, &field)?)?;
        }
        Ok(all)
    }

    fn gradients<'py>(
        &self,
        py: Python<'py>,
        loss: &str,
        given: Named<'_>,
        draws: Draws,
    ) -> PyResult<Bound<'py, PyDict>> {
        let inputs = feeds(py, &self.0, &given)?;
        let gradients = detached(py, || self.0.gradients(loss, &inputs, &draws.run()))?;
        by_name(py, self.0.parameters().names().iter().cloned().zip(gradients))
    }
}

#[pyfunction]
pub(crate) fn load_weights(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    by_name(py, detached(py, || Weights::load(&path))?.tensors)
}
