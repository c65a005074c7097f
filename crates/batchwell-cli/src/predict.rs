//! `predict`.

use std::{
    io::{BufWriter, Write},
    path::PathBuf,
};

use batchwell::{Dataset, Loader, LoaderOptions, Model, Result, Task, tape::Tensor};
use batchwell_column::{ensure, text};
use serde_json::{Value, json};

use crate::{
    fit::Data,
    screen::{self, Screen},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    data: Data,
    /// The weights that `fit --out` saved
    #[arg(long, visible_alias = "weights", value_name = "FILE")]
    model: PathBuf,
    /// A .npy or a .csv file [default: CSV on standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Give the probability of each class, in place of the likeliest class
    #[arg(long)]
    probabilities: bool,
    /// Columns to copy into the CSV before each prediction, such as an id
    #[arg(long, value_delimiter = ',', value_name = "COL")]
    keep: Vec<String>,
}

/// A cell that a spreadsheet shows as this text, and never runs as a formula.
fn cell(text: &str) -> String {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite) && !text.starts_with('+');
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number
        || text.starts_with(['\t', '\r'])
    {
        "'"
    } else {
        ""
    };
    match text.is_empty() || text.contains([',', ';', '"', '\t', '\n', '\r']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}

/// For each row, its cells in CSV, each with a comma after it.
fn kept_cells(kept: &Dataset) -> Result<impl Iterator<Item = Result<String>> + use<>> {
    let batches = Loader::new(kept, LoaderOptions::new(4096).world_size(1))?.iter();
    let of_row = |batch: &batchwell::Batch, row: usize| {
        let values = crate::json::row(batch, row);
        let text = |field: &batchwell::Field| match &values[&field.name] {
            Value::Null => ",".into(),
            Value::String(text) => cell(text) + ",",
            other => cell(&other.to_string()) + ",",
        };
        batch.fields.iter().map(text).collect()
    };
    Ok(batches.flat_map(move |batch| match batch {
        Ok(batch) => (0..batch.rows.len()).map(|row| Ok(of_row(&batch, row))).collect(),
        Err(failure) => vec![Err(failure)],
    }))
}

/// What is written for each row.
struct Results<'a> {
    model: &'a Model,
    loader: Loader,
    kept: Option<Dataset>,
    gives_classes: bool,
    width: usize,
}

impl Results<'_> {
    fn each(&self, mut take: impl FnMut(&Tensor) -> Result<()>) -> Result<()> {
        let bar = screen::progress("predicting", "rows", self.loader.dataset().len());
        self.model.predict(&self.loader, Model::columns_as_inputs, |rows, scores| {
            screen::warn(&self.loader.take_warnings());
            bar.inc(rows.len() as u64);
            if self.gives_classes {
                return take(&Tensor::of(&[rows.len()], &self.model.best(scores)?)?);
            }
            let mut numbers = scores.to::<f32>()?.into_owned();
            for row in
                numbers.chunks_mut(self.width).filter(|_| self.model.task() == Task::Classify)
            {
                let highest = row.iter().copied().fold(f32::MIN, f32::max);
                let sum: f32 = row.iter().map(|score| (score - highest).exp()).sum();
                row.iter_mut().for_each(|score| *score = (*score - highest).exp() / sum);
            }
            take(&Tensor::of(scores.shape(), &numbers)?)
        })
    }

    fn class(&self, class: usize) -> String {
        self.model
            .classes()
            .and_then(|names| names.get(class))
            .map_or_else(|| class.to_string(), |name| cell(name))
    }

    fn csv(&self, mut write: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let names = self.kept.iter().flat_map(|kept| kept.fields().iter());
        let names: String = names.map(|field| cell(&field.name) + ",").collect();
        let rows = self.kept.as_ref().map(kept_cells).transpose()?;
        let mut starts = [Ok(names)].into_iter().chain(rows.into_iter().flatten());
        let mut line = |rest: &str| write(&(starts.next().transpose()?.unwrap_or_default() + rest));
        let heading = |at| {
            if self.model.task() == Task::Classify {
                self.class(at)
            } else {
                format!("prediction_{at}")
            }
        };
        line(&if self.width == 1 {
            "prediction".into()
        } else {
            (0..self.width).map(heading).collect::<Vec<_>>().join(",")
        })?;
        self.each(|values| match self.gives_classes {
            true => {
                values.to::<i64>()?.iter().try_for_each(|&class| line(&self.class(class as usize)))
            }
            false => values.to::<f32>()?.chunks(self.width).try_for_each(|row| {
                line(&row.iter().map(f32::to_string).collect::<Vec<_>>().join(","))
            }),
        })
    }

    fn npy(&self, file: &mut impl Write) -> Result<()> {
        let shape = [self.loader.dataset().len() as usize, self.width];
        let (dtype, shape) = (
            if self.gives_classes { "<i8" } else { "<f4" },
            text::shape(&shape[..self.width.min(2)]),
        );
        // Version 1, with a header of 118 bytes, so that the values start at 128.
        file.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
        writeln!(
            file,
            "{:117}",
            format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}")
        )?;
        self.each(|values| Ok(file.write_all(values.bytes())?))
    }
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    let (model, data) = (Model::load(&arguments.model)?, &arguments.data);
    ensure!(
        !arguments.probabilities || model.task() == Task::Classify,
        Value,
        "the model predicts amounts, which have no probabilities"
    );
    let (source, keep) =
        (data.source.columns(), Vec::from_iter(arguments.keep.iter().map(String::as_str)));
    let dataset = source.open_as_written(&model.columns().0, &model.text_columns())?;
    let kept = (!keep.is_empty()).then(|| source.open_as_written(&keep, &keep)).transpose()?;
    let loader =
        data.loader(&model, &dataset, data.graph(model.architecture(), &dataset)?.as_ref(), None)?;
    let gives_classes = model.task() == Task::Classify && !arguments.probabilities;
    let width = if gives_classes { 1 } else { model.widths()[model.widths().len() - 1] };
    let results = Results { model: &model, loader, kept, gives_classes, width };

    let Some(path) = &arguments.out else {
        ensure!(!screen.json, Value, "with --json, the predictions need --out");
        return results.csv(|line| screen.line(line));
    };
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(ending == "npy" || ending == "csv", Value, "--out must end in .npy or .csv");
    ensure!(
        ending == "csv" || arguments.keep.is_empty(),
        Value,
        "with --keep, --out must end in .csv"
    );
    crate::fit::check_out(path, &dataset)?;
    batchwell::replace_file(path, |file| {
        let mut file = BufWriter::new(file);
        if ending == "npy" {
            results.npy(&mut file)
        } else {
            results.csv(|line| Ok(writeln!(file, "{line}")?))
        }?;
        Ok(file.flush()?)
    })?;
    match screen.json {
        true => screen.value(&json!({"rows": dataset.len(), "out": path.display().to_string(), "classes": model.classes()})),
        false => screen.line(format!("wrote {} rows to {}", dataset.len(), path.display())),
    }
}
