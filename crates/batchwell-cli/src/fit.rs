//! `fit`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use batchwell::{
    Architecture, ChosenColumns, Dataset, Graph, Loader, LoaderOptions, Model, ModelOptions,
    NodeSeeds, Result, Sampling, Shares, Shuffle, SplitOptions, Task, tape::Trainer,
};
use batchwell_column::{ensure, text};
use serde_json::json;

use crate::{
    flags::MEMORY_BYTES_ID,
    screen::{self, Screen},
    source::Budgeted,
};

/// The neighbours that are drawn at the first hop of training, and at each later one.
const FAN_OUT: [i64; 2] = [15, 10];
/// Enough that few nodes lose any when a model is tested.
const TEST_FAN_OUT: i64 = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    Linear,
    Mlp,
    Bag,
    Sage,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Aim {
    Classify,
    Regress,
}

/// What `fit` and `predict` both take.
#[derive(clap::Args)]
#[command(mut_arg(MEMORY_BYTES_ID, |arg| arg.help("The loader's budget, as in 256MiB or 2G [default: 1GiB]")))]
pub(crate) struct Data {
    #[command(flatten)]
    pub(crate) source: Budgeted,
    /// For sage: the [2, E] array of edges [default: edge_index]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    edges: Vec<String>,
    /// For sage: make each edge go both ways
    #[arg(long)]
    undirected: bool,
    /// Rows in a batch [default: 64, or 256 from 20,000 rows on]
    #[arg(short, long)]
    batch_size: Option<u64>,
    /// Threads, which never change the result [default: the CPUs]
    #[arg(long)]
    threads: Option<usize>,
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    data: Data,
    /// The columns to predict from, with commas between them [default: all others but ids]
    #[arg(long, value_delimiter = ',', value_name = "COL")]
    x: Vec<String>,
    /// The column to predict
    #[arg(long, value_name = "COL")]
    y: String,
    /// Which model
    #[arg(long, default_value = "linear")]
    model: Name,
    /// A column that marks the rows to train on [default: 80% at random, or those not in --test]
    #[arg(long, value_name = "MASK")]
    train: Option<String>,
    /// A column that marks the rows to test on [default: the others]
    #[arg(long, value_name = "MASK")]
    test: Option<String>,
    /// Passes over the training rows [default: about 2,000 steps' worth]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    epochs: Option<u64>,
    /// Decides the split, the first weights and the order
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Save the weights here, as safetensors
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep a checkpoint here, and go on from it if it is there
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The learning rate at the start; it falls to zero
    #[arg(long)]
    lr: Option<f64>,
    /// The widths of the hidden layers, with commas between them
    #[arg(long, value_delimiter = ',', value_name = "WIDTHS")]
    hidden: Option<Vec<usize>>,
    /// The chance of dropout after each hidden layer
    #[arg(long)]
    dropout: Option<f64>,
    /// What y is [default: classes if it is text, or whole numbers from 0 or 1 to below 1,000]
    #[arg(long)]
    task: Option<Aim>,
}

impl Data {
    pub(crate) fn graph(
        &self,
        architecture: Architecture,
        nodes: &Dataset,
    ) -> Result<Option<Graph>> {
        let is_graph = architecture == Architecture::Sage;
        ensure!(
            is_graph || self.edges.is_empty() && !self.undirected,
            Value,
            "--edges and --undirected are for the model sage"
        );
        is_graph
            .then(|| self.source.columns().graph(&self.edges, nodes, self.undirected))
            .transpose()
    }

    /// A loader of `part`, which is a view of the graph's nodes if there is one. With a seed, it is for training.
    pub(crate) fn loader(
        &self,
        model: &Model,
        part: &Dataset,
        graph: Option<&Graph>,
        seed: Option<u64>,
    ) -> Result<Loader> {
        let usual = if part.len() < 20_000 && seed.is_some() { 64 } else { 256 };
        let options = LoaderOptions::new(self.batch_size.unwrap_or(usual)).world_size(1);
        let mut options = self.source.within_budget(options);
        options = seed
            .into_iter()
            .fold(options, |options, seed| options.seed(seed).shuffle(Shuffle::Auto));
        options.threads = self.threads;
        let Some(graph) = graph else { return Loader::new(part, options) };
        let fan_out = |hop: usize| if seed.is_some() { FAN_OUT[hop.min(1)] } else { TEST_FAN_OUT };
        let mut seeds = NodeSeeds::default();
        seeds.nodes = Some(part.source_rows().collect());
        graph.node_loader(
            &seeds,
            &Sampling::new(&(0..model.widths().len() - 1).map(fan_out).collect::<Vec<_>>()),
            options,
        )
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let resolved = |path: &Path| {
        let unwritten = || {
            Some(
                std::path::absolute(path)
                    .ok()?
                    .parent()?
                    .canonicalize()
                    .ok()?
                    .join(path.file_name()?),
            )
        };
        path.canonicalize().ok().or_else(unwritten)
    };
    resolved(a).is_some_and(|a| Some(a) == resolved(b))
}

pub(crate) fn check_out(out: &Path, data: &Dataset) -> Result<()> {
    ensure!(
        !data.files().any(|file| is_same_file(file.as_ref(), out)),
        Value,
        "--out would replace the data"
    );
    Ok(())
}

fn mask(dataset: &Dataset, name: &str) -> Result<Vec<bool>> {
    let (column, mut flags) = (dataset.select([name])?, Vec::new());
    let is_flat = column.fields()[0].kind.dtype().map(|dtype| dtype.size())
        == column.fields()[0].kind.dense_bytes();
    for batch in &Loader::new(&column, LoaderOptions::new(1 << 16).world_size(1))? {
        let numbers = batch?.columns[0]
            .dense()
            .ok()
            .filter(|_| is_flat)
            .map(|dense| dense.to_vec::<f64>())
            .transpose()?;
        let numbers =
            numbers.filter(|numbers| numbers.iter().all(|&flag| flag == 0.0 || flag == 1.0));
        ensure!(
            numbers.is_some() && column.fields()[0].categories.is_none(),
            Value,
            "{name:?} is no mask: it must be true or false for each row"
        );
        flags.extend(numbers.into_iter().flatten().map(|flag| flag == 1.0));
    }
    Ok(flags)
}

fn split(dataset: &Dataset, arguments: &Arguments) -> Result<[Dataset; 2]> {
    let [train, test] = [&arguments.train, &arguments.test]
        .map(|name| name.as_ref().map(|name| mask(dataset, name)).transpose());
    let others = |flags: &[bool]| flags.iter().map(|flag| !flag).collect();
    let (train, test) = match (train?, test?) {
        (Some(train), Some(test)) => (train, test),
        (Some(train), None) => (train.clone(), others(&train)),
        (None, Some(test)) => (others(&test), test),
        (None, None) => {
            let mut options = SplitOptions::default();
            options.seed = arguments.seed;
            let parts = dataset.split(&Shares::Fractions(vec![0.8, 0.2]), &options)?;
            return Ok([parts[0].clone(), parts[1].clone()]);
        }
    };
    let shared = train.iter().zip(&test).filter(|(train, test)| **train && **test).count();
    screen::warn(&Vec::from_iter(
        (shared > 0).then(|| format!("{shared} rows are in both masks, so the test is too easy")),
    ));
    Ok([dataset.masked(&train)?, dataset.masked(&test)?])
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    let (Arguments { data, x, y, .. }, started) = (arguments, Instant::now());
    for path in arguments.out.iter().chain(&arguments.checkpoint) {
        let is_placed = !path.is_dir()
            && std::path::absolute(path)?.parent().is_some_and(|folder| folder.is_dir());
        ensure!(is_placed, Value, "{} must be a file in a folder that exists", path.display());
    }
    ensure!(
        arguments
            .out
            .as_ref()
            .zip(arguments.checkpoint.as_ref())
            .is_none_or(|(out, checkpoint)| !is_same_file(out, checkpoint)),
        Value,
        "--out and --checkpoint must be two files"
    );
    let architecture =
        [Architecture::Linear, Architecture::Mlp, Architecture::Bag, Architecture::Sage]
            [arguments.model as usize];
    ensure!(
        !x.is_empty() || matches!(architecture, Architecture::Linear | Architecture::Mlp),
        Value,
        "bag and sage need --x, the columns to predict from"
    );
    let others: Vec<&str> = [y]
        .into_iter()
        .chain(&arguments.train)
        .chain(&arguments.test)
        .map(String::as_str)
        .collect();
    let mut wanted: Vec<&str> = x.iter().map(String::as_str).collect();
    wanted.extend(others.iter().filter(|_| !x.is_empty()));
    let mut whole = data.source.columns().open_for(&wanted, &[])?;
    if whole.select([y])?.fields()[0].kind.dtype().is_none() {
        whole = data.source.columns().open_for(&wanted, &[(y, "category")])?;
    }
    arguments.out.iter().try_for_each(|out| check_out(out, &whole))?;
    let [train, test] = split(&whole, arguments)?;
    ensure!(
        !train.is_empty() && !test.is_empty(),
        Value,
        "there are {} rows to train on and {} to test on",
        train.len(),
        test.len()
    );

    let mut chosen = ChosenColumns::default();
    match x.is_empty() {
        true => chosen = Model::choose_columns(&whole, &train, &others)?,
        false => chosen.x.clone_from(x),
    }
    let (x, left_out) = (&chosen.x, &chosen.left_out);
    let reasons = left_out.iter().map(|(name, reason)| format!("{name:?} is left out: {reason}"));
    let reasons: Vec<String> = reasons.collect();
    ensure!(
        !x.is_empty(),
        Value,
        "no column is left to predict from, so name some with --x{}",
        reasons.iter().map(|reason| format!(". {reason}")).collect::<String>()
    );
    if !screen.json {
        reasons.iter().try_for_each(|reason| screen.line(reason))?;
    }
    let used: Vec<&String> = x.iter().chain([y]).collect();
    let [whole, train, test] = [whole.select(&used)?, train.select(&used)?, test.select(&used)?];

    let mut options = ModelOptions::new(architecture, x.clone(), y.clone());
    options.categories.clone_from(&chosen.categories);
    (options.hidden, options.dropout, options.seed) =
        (arguments.hidden.clone(), arguments.dropout, arguments.seed);
    options.task = arguments.task.map(|aim| [Task::Classify, Task::Regress][aim as usize]);
    // Tokens and neighbours may come from any row. Scales must not be learnt from the test's.
    let model = Model::new(
        if matches!(architecture, Architecture::Bag | Architecture::Sage) {
            &whole
        } else {
            &train
        },
        &options,
    )?;
    let graph = data.graph(architecture, &whole)?;
    let loader = data.loader(&model, &train, graph.as_ref(), Some(arguments.seed))?;
    let (mut schedule, mut optimizer) =
        (model.schedule(loader.steps()?), model.optimizer(train.len()));
    (schedule.epochs, schedule.checkpoint) =
        (arguments.epochs.unwrap_or(schedule.epochs), arguments.checkpoint.clone());
    optimizer.lr = arguments.lr.unwrap_or(optimizer.lr);

    let mut trainer = Trainer::new(
        model.plan(),
        "loss",
        optimizer,
        data.threads.unwrap_or_else(batchwell::default_threads),
    )?;
    let bar = screen::progress("training", "steps", 0);
    let untrained = Arc::new(model.clone());
    let inputs =
        move |batch, _| batchwell::batch_inputs(untrained.plan(), untrained.encode(batch)?);
    let losses = schedule.run_with(&mut trainer, &loader, inputs, |progress| {
        screen::warn(&loader.take_warnings());
        bar.set_length(progress.total_steps);
        bar.set_position(progress.steps);
        bar.set_message(format!("training, loss {:.3}", progress.loss));
        Ok(())
    })?;
    drop(bar);
    let model = model.trained(trainer.plan())?;
    arguments.out.iter().try_for_each(|path| model.weights()?.save(path))?;
    let metric = model
        .evaluate(&data.loader(&model, &test, graph.as_ref(), None)?, Model::columns_as_inputs)?;
    let baseline = model.baseline(&train, &test)?;

    let (loss, seconds) =
        (losses.last().copied().unwrap_or(f64::NAN), started.elapsed().as_secs_f64());
    if screen.json {
        let mut result = json!({"model": architecture, "task": model.task(), "widths": model.widths(), "train_rows": train.len(), "test_rows": test.len(),
            "epochs": losses.len(), "train_loss": loss, "seconds": seconds,
            "x": x, "categories": model.category_columns(), "left_out": BTreeMap::from_iter(left_out.iter().cloned())});
        result[format!("baseline_{}", metric.name)] = baseline.into();
        result[format!("test_{}", metric.name)] = metric.value.into();
        return screen.value(&result);
    }
    let outputs = model.widths()[model.widths().len() - 1];
    let aim = if model.task() == Task::Classify {
        format!("one of {outputs} classes")
    } else {
        "an amount".into()
    };
    screen.line(format!(
        "{y:?} as {aim}, from {}, with widths {:?}",
        x.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", "),
        model.widths()
    ))?;
    if !model.category_columns().is_empty() {
        screen.line(format!("read as categories: {}", text::names(model.category_columns())))?;
    }
    let guess = if model.task() == Task::Classify { "the commonest class" } else { "the mean" };
    screen.line(format!(
        "trained on {} rows for {} epochs in {seconds:.1} s, to a loss of {loss:.4}",
        train.len(),
        losses.len()
    ))?;
    screen.line(format!("always guessing {guess} gives {baseline:.4}"))?;
    screen.line(format!("test {} {:.4}, on {} rows", metric.name, metric.value, test.len()))
}
