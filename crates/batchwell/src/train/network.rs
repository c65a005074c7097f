//! The tapes of the ready models. Parameters are named as in the matching torch modules.

use batchwell_column::{DType, Result};
use batchwell_order::Key;
use batchwell_tape::{
    Function, Plan, Tape, Tensor, Var,
    ops::{
        Concatenate, Draw, Grouping, Index, Layout, Lookup, Loss, MatMul, Random, Reduce,
        Reduction, Segment, Structure,
    },
};

use super::{
    encoding::input_name,
    model::{Architecture, Spec, Task},
};

/// The mean and the deviation of each input and of each output. The layers work in standard units.
#[derive(Clone)]
pub(super) struct Scaling {
    pub(super) inputs: Vec<(f64, f64)>,
    pub(super) outputs: Vec<(f64, f64)>,
}

#[derive(Clone)]
pub(super) struct Network {
    pub(super) training: Plan,
    /// Gives the scores.
    pub(super) predicting: Plan,
    /// Gives the scores and the targets.
    pub(super) testing: Plan,
    /// Gives the targets of plain rows.
    pub(super) labelling: Plan,
    scaling: Option<Scaling>,
}

/// The names of a layer's weights, and of its bias.
fn names(spec: &Spec, layer: usize) -> (Vec<String>, String) {
    let prefix = match spec.architecture {
        Architecture::Linear => String::new(),
        Architecture::Mlp => format!("{}.", 2 * layer),
        Architecture::Bag => "linear.".into(),
        Architecture::Sage => format!("convs.{layer}.lin_l."),
    };
    let own =
        (spec.architecture == Architecture::Sage).then(|| format!("convs.{layer}.lin_r.weight"));
    ([format!("{prefix}weight")].into_iter().chain(own).collect(), format!("{prefix}bias"))
}

fn embedding_name(column: usize) -> String {
    format!("embeddings.{column}.weight")
}

struct Recorder<'a> {
    tape: Tape,
    spec: &'a Spec,
    seed: u64,
}

impl Recorder<'_> {
    fn parameter(&mut self, name: &str, shape: &[usize], bound: f64) -> Result<Var> {
        let key = Key::new(self.seed, name);
        let values = (0..shape.iter().product::<usize>() as u64)
            .map(|nth| (bound * (2.0 * key.with(nth).fraction() - 1.0)) as f32);
        self.tape.parameter(name, Tensor::of(shape, &values.collect::<Vec<_>>())?)
    }

    fn with(&mut self, function: Function, value: Var, numbers: &[f64]) -> Result<Var> {
        let numbers = self.tape.constant(Tensor::of(&[numbers.len()], numbers)?)?;
        self.tape.record(function, &[value, numbers])
    }

    /// Standardises in float64, which a large mean needs, and gives float32.
    fn standardised(&mut self, mut value: Var, scaling: &[(f64, f64)]) -> Result<Var> {
        let (means, deviations): (Vec<f64>, Vec<f64>) = scaling.iter().copied().unzip();
        if means.iter().any(|&mean| mean != 0.0) {
            value = self.with(Function::Subtract, value, &means)?;
        }
        if deviations.iter().any(|&deviation| deviation != 1.0) {
            value = self.with(
                Function::Multiply,
                value,
                &deviations.iter().map(|deviation| deviation.recip()).collect::<Vec<_>>(),
            )?;
        }
        self.tape.record(Structure::Cast(DType::F32), &[value])
    }

    /// A column as a matrix with a row for each row.
    fn matrix(&mut self, column: Var) -> Result<Var> {
        let single = self.tape.record(Structure::Single, &[column])?;
        let dense = self.tape.record(Structure::ToDense, &[single])?;
        self.tape.record(Layout::Flatten(1), &[dense])
    }

    /// The input of the first layer, unless there are only categories.
    fn features(&mut self, mut scaling: &[(f64, f64)]) -> Result<Option<Var>> {
        let mut parts = Vec::new();
        for feature in self.spec.x.iter().filter(|feature| feature.width > 0) {
            let encoded = feature.encoding.as_ref().map(|_| input_name(&feature.name));
            let mut value = self.tape.input(encoded.as_ref().unwrap_or(&feature.name), None)?;
            if self.spec.architecture == Architecture::Bag {
                let table = self.parameter("embedding.weight", &self.spec.widths[..2], 0.1)?;
                let rows = self.tape.record(Lookup::Embedding, &[value, table])?;
                return self
                    .tape
                    .record(Segment { how: Reduction::Mean, by: Grouping::Sequences }, &[rows])
                    .map(Some);
            }
            value = if feature.is_sparse {
                self.tape.record(Structure::Single, &[value])?
            } else {
                self.matrix(value)?
            };
            if let Some(offset) = &feature.offset {
                value = self.with(Function::Subtract, value, offset)?;
            }
            if let Some(fill) = &feature.fill {
                let fill = self.tape.constant(Tensor::of(&[fill.len()], fill)?)?;
                value = self.tape.record(Function::NanToNum, &[value, fill])?;
            }
            parts.push(
                self.standardised(value, scaling.split_off(..feature.width).unwrap_or_default())?,
            );
        }
        if parts.len() < 2 {
            Ok(parts.pop())
        } else {
            self.tape.record(Concatenate(1), &parts).map(Some)
        }
    }

    fn layer(&mut self, layer: usize, inputs: &[Var]) -> Result<Var> {
        let ((weights, bias), [from, to]) =
            (names(self.spec, layer), [0, 1].map(|end| self.spec.widths[layer + end]));
        let bound = if self.spec.architecture == Architecture::Linear {
            0.0
        } else {
            (from.max(1) as f64).sqrt().recip()
        };
        let mut sum = self.parameter(&bias, &[to], bound)?;
        for (name, &input) in weights.iter().zip(inputs) {
            let weight = self.parameter(name, &[to, from], bound)?;
            let product = self.tape.record(MatMul { is_transposed: true }, &[input, weight])?;
            sum = self.tape.record(Function::Add, &[product, sum])?;
        }
        // An embedding is what the first layer would make of a one-hot row. It starts at zero, and
        // so a category that training never saw has no effect.
        for (nth, rows) in self.spec.embeddings().filter(|_| layer == 0) {
            let codes = self.tape.input(&input_name(&self.spec.x[nth].name), None)?;
            let table = self.parameter(&embedding_name(nth), &[rows, to], 0.0)?;
            let embedded = self.tape.record(Lookup::Embedding, &[codes, table])?;
            sum = self.tape.record(Function::Add, &[embedded, sum])?;
        }
        Ok(sum)
    }

    /// The outputs in standard units; and for a graph, the number of seeds.
    fn layers(
        &mut self,
        features: Option<Var>,
        mut scaling: &[(f64, f64)],
    ) -> Result<(Var, Option<Var>)> {
        let first = usize::from(self.spec.architecture == Architecture::Bag || features.is_none());
        let mut value = features.map_or_else(|| self.layer(0, &[]), Ok)?;
        let (layers, mut seeds) = (self.spec.widths.len() - 1, None);
        let graph = match self.spec.architecture {
            Architecture::Sage => Some([
                self.tape.input("edge_index", None)?,
                self.tape.input("num_sampled_nodes", None)?,
            ]),
            _ => None,
        };
        for layer in first..layers {
            if layer > 0 {
                if self.spec.architecture != Architecture::Bag {
                    value = self.tape.record(Function::Relu, &[value])?;
                }
                let chance = self.tape.constant(Tensor::weak(self.spec.dropout))?;
                value = self.tape.record(
                    Random { draw: Draw::Dropout, stream: layer as u64 },
                    &[value, chance],
                )?;
            }
            let Some([edges, by_hop]) = graph else {
                value = self.layer(layer, &[value])?;
                continue;
            };
            // Only the nodes within as many hops as there are layers left can reach a seed.
            let near = self.tape.record(
                Layout::Slice(vec![Index::Range(None, Some((layers - layer) as i64), 1)]),
                &[by_hop],
            )?;
            let count = self
                .tape
                .record(Reduce { how: Reduction::Sum, axes: None, keeps_axes: false }, &[near])?;
            let around = self.tape.record(
                Segment { how: Reduction::Mean, by: Grouping::Edges },
                &[value, edges, count],
            )?;
            let own = self.tape.record(Layout::Head, &[value, count])?;
            // Scaling after the mean gives the same, on a tenth of the rows.
            let inputs = [
                self.standardised(around, scaling)?,
                self.standardised(own, std::mem::take(&mut scaling))?,
            ];
            (value, seeds) = (self.layer(layer, &inputs)?, Some(count));
        }
        Ok((value, seeds))
    }
}

impl Network {
    pub(super) fn new(spec: &Spec, scaling: Option<Scaling>, seed: u64) -> Result<Self> {
        let mut own = Recorder { tape: Tape::new(), spec, seed };
        let (inputs, outputs) = scaling
            .as_ref()
            .map_or((&[][..], &[][..]), |scaling| (&scaling.inputs, &scaling.outputs));
        let features =
            own.features(if spec.architecture == Architecture::Sage { &[] } else { inputs })?;
        let ((standard, seeds), y) =
            (own.layers(features, inputs)?, own.tape.input(&spec.y, None)?);
        let mut targets = match spec.task {
            Task::Classify => own
                .tape
                .record(Structure::Single, &[y])
                .and_then(|single| own.tape.record(Structure::Classes, &[single]))?,
            Task::Regress => own.matrix(y)?,
        };
        let labels = targets;
        if let Some(seeds) = seeds {
            targets = own.tape.record(Layout::Head, &[targets, seeds])?;
        }
        let (mut scores, mut loss) =
            (standard, own.tape.record(Loss::CrossEntropy, &[standard, targets])?);
        if spec.task == Task::Regress {
            // A missing target adds nothing to the loss.
            let wanted = own.standardised(targets, outputs)?;
            let is_missing = own.tape.record(Function::IsNan, &[wanted])?;
            let wanted = own.tape.record(Function::Where, &[is_missing, standard, wanted])?;
            loss = own.tape.record(Loss::SquaredError, &[standard, wanted])?;
            if !outputs.is_empty() {
                let (means, deviations): (Vec<f64>, Vec<f64>) = outputs.iter().copied().unzip();
                scores = own
                    .with(Function::Multiply, standard, &deviations)
                    .and_then(|scaled| own.with(Function::Add, scaled, &means))?;
            }
        }
        Ok(Self {
            training: own.tape.compile(&[("loss", loss)])?,
            predicting: own.tape.compile(&[("scores", scores)])?,
            testing: own.tape.compile(&[("scores", scores), ("targets", targets)])?,
            labelling: own.tape.compile(&[("targets", labels)])?,
            scaling,
        })
    }

    pub(super) fn with_parameters<'a>(
        &self,
        given: impl Iterator<Item = (&'a str, Tensor)>,
    ) -> Result<Self> {
        let given: Vec<_> = given.collect();
        let with = |plan: &Plan| plan.with_parameters(given.iter().cloned());
        Ok(Self {
            training: with(&self.training)?,
            predicting: with(&self.predicting)?,
            testing: with(&self.testing)?,
            labelling: self.labelling.clone(),
            scaling: self.scaling.clone(),
        })
    }

    /// The parameters for plain inputs and outputs: the first layer takes over the one scaling, and the last the other.
    pub(super) fn folded(&self, spec: &Spec) -> Result<Vec<(String, Tensor)>> {
        let parameters = self.training.parameters();
        let mut all: Vec<Vec<f64>> = parameters
            .iter()
            .map(|(_, value)| Ok(value.data.to()?.into_owned()))
            .collect::<Result<_>>()?;
        if let Some(Scaling { inputs, outputs }) = &self.scaling {
            let (weights, bias) = names(spec, 0);
            for name in weights.iter().filter(|_| !inputs.is_empty()) {
                let (weight, bias) = (parameters.find(name)?, parameters.find(&bias)?);
                for (at, (mean, deviation)) in (0..all[weight].len()).zip(inputs.iter().cycle()) {
                    all[weight][at] /= deviation;
                    all[bias][at / inputs.len()] -= all[weight][at] * mean;
                }
            }
            let (weights, bias) = names(spec, spec.widths.len() - 2);
            for (nth, _) in spec.embeddings().filter(|_| spec.widths.len() == 2) {
                let table = all[parameters.find(&embedding_name(nth))?].iter_mut();
                table
                    .zip(outputs.iter().cycle())
                    .for_each(|(weight, (_, deviation))| *weight *= deviation);
            }
            for name in weights.iter().filter(|_| spec.widths[spec.widths.len() - 2] > 0) {
                let rows =
                    all[parameters.find(name)?].chunks_mut(spec.widths[spec.widths.len() - 2]);
                rows.zip(outputs).for_each(|(row, (_, deviation))| {
                    row.iter_mut().for_each(|weight| *weight *= deviation)
                });
            }
            all[parameters.find(&bias)?]
                .iter_mut()
                .zip(outputs)
                .for_each(|(bias, (mean, deviation))| *bias = *bias * deviation + mean);
        }
        let narrow = |((name, like), values): ((&String, &batchwell_tape::Value), Vec<f64>)| {
            Ok((
                name.clone(),
                Tensor::of(like.data.shape(), &values)?.cast(DType::F32, &Default::default())?,
            ))
        };
        parameters.iter().zip(all).map(narrow).collect()
    }
}
