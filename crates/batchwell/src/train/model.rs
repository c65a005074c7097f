//! The ready models, their defaults and their files.

use std::path::Path;

use batchwell_column::{Context, Result, ensure, error};
use batchwell_tape::{Method, Optimizer, Plan, Tensor, Weights};
use serde::{Deserialize, Serialize};

use super::{
    Fit,
    encoding::{Encoder, Encoding},
    features::{
        Feature, MOST_WIDTH, classes_of, encoded, field_of, genes_of, numbers, outputs, tokens,
    },
    network::{Network, Scaling},
};
use crate::Dataset;

/// By default a model trains for about this many steps, in whole epochs.
const USUAL_STEPS: u64 = 2000;

/// Which model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Architecture {
    /// One linear layer.
    Linear,
    /// Linear layers with ReLU between them.
    Mlp,
    /// The mean of the embeddings of tokens, and a linear layer.
    Bag,
    /// GraphSAGE with mean aggregation.
    Sage,
}

/// What a model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// One of some classes.
    Classify,
    /// One or more numbers.
    Regress,
}

/// What is chosen about a model. The rest follows from the data.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Which model.
    pub architecture: Architecture,
    /// The columns to predict from, side by side.
    pub x: Vec<String>,
    /// The column to predict.
    pub y: String,
    /// The width of each hidden layer.
    pub hidden: Option<Vec<usize>>,
    /// The chance of dropout after each.
    pub dropout: Option<f64>,
    /// By default, categories, small whole numbers and one-hot rows are classes.
    pub task: Option<Task>,
    /// Decides the first weights.
    pub seed: u64,
    /// The columns of `x` whose numbers are categories. Text and category columns always are.
    #[serde(default)]
    pub categories: Vec<String>,
}

impl ModelOptions {
    /// The defaults.
    pub fn new(architecture: Architecture, x: Vec<String>, y: String) -> Self {
        Self {
            architecture,
            x,
            y,
            hidden: None,
            dropout: None,
            task: None,
            seed: 0,
            categories: Vec::new(),
        }
    }
}

/// What a model is, apart from its weights. Its file holds this as JSON, so this is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Spec {
    pub(super) architecture: Architecture,
    pub(super) x: Vec<Feature>,
    pub(super) y: String,
    /// Of the input, of each hidden layer, and of the output.
    pub(super) widths: Vec<usize>,
    pub(super) dropout: f64,
    pub(super) task: Task,
    seed: u64,
    /// What each class is called, where `y` is a category.
    classes: Option<Vec<String>>,
}

/// A ready model with its weights.
#[derive(Clone)]
pub struct Model {
    pub(super) spec: Spec,
    pub(super) network: Network,
    pub(super) encoder: Encoder,
}

impl Spec {
    /// The place in `x` of each column of categories, and the rows of its embedding.
    pub(super) fn embeddings(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let rows = |feature: &Feature| feature.encoding.as_ref().and_then(Encoding::embedding_rows);
        self.x.iter().enumerate().filter_map(move |(nth, feature)| Some((nth, rows(feature)?)))
    }

    /// The number of weights, apart from the biases.
    fn size(&self) -> usize {
        let embedded: usize = self.embeddings().map(|(_, rows)| rows * self.widths[1]).sum();
        embedded + self.widths.windows(2).map(|pair| pair[0] * pair[1]).sum::<usize>()
    }

    fn check(&self) -> Result<()> {
        let layers = self.widths.len().saturating_sub(1);
        let allowed = match self.architecture {
            Architecture::Linear => 1..=1,
            Architecture::Bag => 2..=2,
            _ => 1..=64,
        };
        ensure!(
            allowed.contains(&layers),
            Value,
            "this model cannot have {} hidden layers",
            layers.saturating_sub(1)
        );
        let least = |layer: usize| usize::from(layer > 0 || self.embeddings().next().is_none());
        let is_sound =
            |(layer, width): (usize, &usize)| (least(layer)..=MOST_WIDTH).contains(width);
        ensure!(
            self.widths.iter().enumerate().all(is_sound)
                && self.widths.windows(2).all(|pair| pair[0] * pair[1] <= 1 << 30),
            Value,
            "the widths {:?} are impossible, or too large",
            self.widths
        );
        for (nth, rows) in self.embeddings() {
            ensure!(
                rows * self.widths[1] <= MOST_WIDTH,
                Value,
                "{:?} has too many categories for a first layer of {}; leave it out of x, or make that layer narrower",
                self.x[nth].name,
                self.widths[1]
            );
        }
        ensure!(self.dropout == 0.0 || layers > 1, Value, "dropout needs a hidden layer");
        ensure!(
            (0.0..1.0).contains(&self.dropout),
            Value,
            "dropout must be at least 0 and below 1"
        );
        Ok(())
    }
}

impl Model {
    /// An untrained model that fits the columns of `dataset`. It reads them once for their statistics.
    pub fn new(dataset: &Dataset, options: &ModelOptions) -> Result<Self> {
        let ModelOptions { architecture, ref x, ref y, .. } = *options;
        ensure!(
            !x.is_empty() && !x.contains(y),
            Value,
            "x must name some columns, and not y among them"
        );
        ensure!(
            architecture != Architecture::Bag || x.len() == 1,
            Value,
            "bag takes one column of tokens"
        );
        let feature = |name: &String| match architecture {
            Architecture::Bag => Ok((tokens(dataset, name)?, Vec::new())),
            Architecture::Sage => numbers(dataset, name, (x.len() == 1, true)),
            _ => match encoded(dataset, name, options.categories.contains(name))? {
                Some(feature) => Ok((feature.clone(), vec![(0.0, 1.0); feature.width])),
                None => numbers(dataset, name, (x.len() == 1, false)),
            },
        };
        let (x, inputs): (Vec<Feature>, Vec<_>) = x.iter().map(feature).collect::<Result<_>>()?;
        let mut inputs = inputs.concat();
        if architecture == Architecture::Sage {
            // A shift cannot be folded into weights where the mean of no neighbours is zero.
            inputs.iter_mut().for_each(|(mean, std)| (*mean, *std) = (0.0, std.hypot(*mean)));
        }
        let (task, outputs) = outputs(dataset, y, options.task)?;
        let (hidden, dropout) = match architecture {
            Architecture::Linear => (vec![], 0.0),
            Architecture::Mlp => (vec![256, 256], 0.0),
            Architecture::Bag => (vec![64], 0.0),
            Architecture::Sage => (vec![128], 0.5),
        };
        let widths = [
            &[x.iter().map(|feature| feature.width).sum()],
            &options.hidden.as_ref().unwrap_or(&hidden)[..],
            &[outputs.len()],
        ]
        .concat();
        let classes = classes_of(&field_of(dataset, y)?).filter(|_| task == Task::Classify);
        let spec = Spec {
            architecture,
            x,
            y: y.clone(),
            widths,
            dropout: options.dropout.unwrap_or(dropout),
            task,
            seed: options.seed,
            classes,
        };
        spec.check()?;
        let network = Network::new(&spec, Some(Scaling { inputs, outputs }), options.seed)?;
        Ok(Self { encoder: Encoder::new(&spec.x), spec, network })
    }

    /// Which model it is.
    pub fn architecture(&self) -> Architecture {
        self.spec.architecture
    }

    /// What it predicts.
    pub fn task(&self) -> Task {
        self.spec.task
    }

    /// The width of the input, of each hidden layer, and of the output.
    pub fn widths(&self) -> &[usize] {
        &self.spec.widths
    }

    /// The columns that it predicts from, and the one that it predicts.
    pub fn columns(&self) -> (Vec<&str>, &str) {
        (self.spec.x.iter().map(|feature| &*feature.name).collect(), &self.spec.y)
    }

    /// What each class is called, if it was trained on a category.
    pub fn classes(&self) -> Option<&[String]> {
        self.spec.classes.as_deref()
    }

    /// The columns that it reads as categories.
    pub fn category_columns(&self) -> Vec<&str> {
        self.spec.embeddings().map(|(nth, _)| &*self.spec.x[nth].name).collect()
    }

    /// Those of them that held text in training. Where the types of a file are inferred, they
    /// should be opened as text, so that "1.10" does not become 1.1.
    pub fn text_columns(&self) -> Vec<&str> {
        let is_text = |own: &&Feature| {
            matches!(own.encoding, Some(Encoding::Categories { is_text: true, .. }))
        };
        self.spec.x.iter().filter(is_text).map(|feature| &*feature.name).collect()
    }

    /// Adds the inputs that the model makes of categories and times. Batches must go through this
    /// before they are trained on, as with [`Fit::run_with`].
    pub fn encode(&self, batch: crate::Batch) -> Result<crate::Batch> {
        self.encoder.encode(batch)
    }

    /// The plan to train. Its output is `loss`.
    pub fn plan(&self) -> &Plan {
        &self.network.training
    }

    /// The optimiser that suits it, for so many rows to train on.
    pub fn optimizer(&self, rows: u64) -> Optimizer {
        let decoupled = |lr| Optimizer {
            method: Method::Adam { betas: [0.9, 0.999], eps: 1e-8, is_decoupled: true },
            lr,
            weight_decay: 0.01,
        };
        match self.spec.architecture {
            // That is the penalty of scikit-learn's logistic regression.
            Architecture::Linear => Optimizer::adam(0.02, 1.0 / rows.max(1) as f64),
            Architecture::Mlp => decoupled(0.002),
            Architecture::Bag => decoupled(0.02),
            Architecture::Sage => Optimizer::adam(0.01, 0.1 / rows.max(1) as f64),
        }
    }

    /// The schedule that suits it, for epochs of so many steps.
    pub fn schedule(&self, epoch_steps: u64) -> Fit {
        let most = if self.spec.architecture == Architecture::Sage { 60 } else { 200 };
        let Spec { architecture, widths, dropout, seed, .. } = &self.spec;
        Fit {
            decays: true,
            label: format!("{architecture:?} {widths:?} with dropout {dropout} and seed {seed}"),
            ..Fit::new(USUAL_STEPS.div_ceil(epoch_steps.max(1)).clamp(2, most))
        }
    }

    /// The model with the parameters of `plan`, which is its own after training.
    pub fn trained(&self, plan: &Plan) -> Result<Self> {
        let parameters =
            plan.parameters().iter().map(|(name, value)| (name.as_str(), value.data.clone()));
        Ok(Self { network: self.network.with_parameters(parameters)?, ..self.clone() })
    }

    /// The weights as the matching torch module has them, with the standardising folded in.
    pub fn weights(&self) -> Result<Weights> {
        Ok(Weights {
            tensors: self.network.folded(&self.spec)?,
            about: serde_json::json!(self.spec).to_string(),
        })
    }

    /// The model that gave these [`Model::weights`].
    pub fn from_weights(weights: &Weights) -> Result<Self> {
        let spec: Spec = serde_json::from_str(&weights.about)
            .map_err(|_| error!(Format, "it does not hold one of batchwell's ready models"))?;
        spec.check()?;
        let stored: usize = weights
            .tensors
            .iter()
            .map(|(_, tensor)| tensor.shape().iter().product::<usize>())
            .sum();
        ensure!(spec.size() <= stored, Format, "it lacks some weights");
        let network = Network::new(&spec, None, 0)?;
        ensure!(
            weights.tensors.len() == network.training.parameters().names().len(),
            Format,
            "it lacks some weights"
        );
        let given = weights
            .tensors
            .iter()
            .map(|(name, tensor): &(String, Tensor)| (name.as_str(), tensor.clone()));
        Ok(Self { network: network.with_parameters(given)?, encoder: Encoder::new(&spec.x), spec })
    }

    /// Reads a file of [`Model::weights`].
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_weights(&Weights::load(path)?).in_file(|| path.display())
    }

    /// Refuses a loader of the wrong kind, or whose widths, genes or classes differ from those in training.
    pub fn check(&self, loader: &crate::Loader) -> Result<()> {
        ensure!(
            !loader.options().pad_last,
            Value,
            suggest = ["pad_last"],
            "a ready model takes batches of any size, and would count filler rows; leave pad_last out"
        );
        let layers = self.spec.widths.len() - 1;
        if self.spec.architecture == Architecture::Sage {
            ensure!(
                loader.hops() >= Some(layers),
                Value,
                "sage has {layers} layers, and so needs a NeighborLoader with {layers} hops"
            );
            return Ok(());
        }
        ensure!(
            loader.hops().is_none(),
            Value,
            "only sage takes a graph's loader; use a Loader of graph.nodes"
        );
        for field in loader.dataset().fields().iter() {
            let width = field
                .kind
                .dense_bytes()
                .zip(field.kind.dtype())
                .map(|(bytes, dtype)| bytes / dtype.size());
            if let Some((own, width)) = self
                .spec
                .x
                .iter()
                .find(|own| own.name == field.name && own.encoding.is_none())
                .zip(width)
                .filter(|_| loader.options().transform.is_none())
            {
                ensure!(
                    own.width == width,
                    Value,
                    "{:?} has {width} values a row, and the model takes {}",
                    field.name,
                    own.width
                );
            }
            let genes = self
                .spec
                .x
                .iter()
                .find(|own| own.name == field.name)
                .and_then(|own| own.genes.clone());
            let is_other = genes.zip(genes_of(field)).is_some_and(|(own, found)| own != found);
            ensure!(
                !is_other,
                Value,
                suggest = ["genes"],
                "{:?} has other genes than in training, or another order; open it with genes=",
                field.name
            );
            let classes =
                classes_of(field).zip(self.classes()).filter(|_| field.name == self.spec.y);
            ensure!(
                classes.is_none_or(|(found, own)| own.starts_with(&found)),
                Value,
                "{:?} has other categories than in training; open all files together, and split them",
                field.name
            );
        }
        Ok(())
    }
}
