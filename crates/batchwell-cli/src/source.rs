//! The arguments that say what to open.

use std::path::PathBuf;

use batchwell::{
    Dataset, EdgeType, FileInfo, Graph, GraphOptions, Media, NodeType, Open, Result, Type,
};
use serde_json::{Value, json};

use crate::{
    flags::{ForDataset, ForFiles},
    screen,
};

#[derive(Clone, clap::Args)]
pub(crate) struct Files {
    /// Files, folders, globs or URLs, joined end to end
    #[arg(required = true, value_name = "SOURCE")]
    pub(crate) paths: Vec<PathBuf>,
    #[command(flatten)]
    given: ForFiles,
}

#[derive(Clone, clap::Args)]
pub(crate) struct Columns {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    given: ForDataset,
}

/// Files, and which of their columns are pictures or sound.
#[derive(clap::Args)]
pub(crate) struct Typed {
    #[command(flatten)]
    pub(crate) files: Files,
    /// The columns that are pictures or sound, as in photo=image or clip=audio
    #[arg(long, value_name = "NAME=TYPE", value_delimiter = ',', value_parser = media_type)]
    types: Vec<(String, Media)>,
}

fn media_type(text: &str) -> Result<(String, Media), String> {
    let (name, media) = text.rsplit_once('=').ok_or("it should look like photo=image")?;
    Ok((name.into(), media.parse().map_err(|failure: batchwell::Error| failure.to_string())?))
}

impl Typed {
    pub(crate) fn has_types(&self) -> bool {
        !self.types.is_empty()
    }

    pub(crate) fn options(&self) -> Result<Open> {
        let cast =
            |open: Open, (name, media): &(String, Media)| open.cast(name, Type::Media(*media));
        Ok(self.types.iter().fold(self.files.quiet_options()?, cast))
    }
}

/// The source of a command in which `--memory-bytes` is also the budget of a loader, or for packing.
#[derive(clap::Args)]
pub(crate) struct Budgeted {
    #[command(flatten)]
    columns: Columns,
}

impl Files {
    fn options(&self) -> Result<Open> {
        let bar = screen::progress("indexing", "files", self.paths.len() as u64);
        Ok(self.quiet_options()?.progress(move |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }))
    }

    pub(crate) fn quiet_options(&self) -> Result<Open> {
        self.given.apply_to(Open::new())
    }

    pub(crate) fn cache_dir(&self) -> Option<PathBuf> {
        self.given
            .0
            .get("cache_dir")
            .and_then(|folder| batchwell::path_from_value(folder.clone()).ok())
    }

    /// The files that could be opened, and an error if some could not. All failures but the last are printed here.
    pub(crate) fn inspect(&self) -> Result<(Vec<FileInfo>, Result<()>)> {
        let (files, warnings) = self.options()?.inspect(&self.paths)?;
        screen::warn(&warnings);
        let mut failures: Vec<_> =
            files.iter().filter_map(|file| file.as_ref().err().cloned()).collect();
        let last = failures.pop();
        failures.iter().for_each(screen::report);
        match (files.into_iter().flatten().collect::<Vec<_>>(), last) {
            (none, Some(failure)) if none.is_empty() => Err(failure),
            (opened, last) => Ok((opened, last.map_or(Ok(()), Err))),
        }
    }
}

impl Columns {
    pub(crate) fn open(&self) -> Result<Dataset> {
        self.open_for(&[], &[])
    }

    /// The graph whose edges are in the same files as `nodes`.
    pub(crate) fn graph(
        &self,
        edges: &[String],
        nodes: &Dataset,
        undirected: bool,
    ) -> Result<Graph> {
        let ends = self.files.quiet_options()?.edges(self.files.paths.clone(), edges)?;
        let (mut node_type, mut options) = (NodeType::default(), GraphOptions::default());
        (node_type.features, options.undirected) = (Some(nodes.clone()), undirected);
        Graph::new(vec![node_type], vec![EdgeType::new(Default::default(), ends)], options)
    }

    /// Opens these columns alone. In CSV, those in `texts` stay as they are spelled.
    pub(crate) fn open_as_written(&self, wanted: &[&str], texts: &[&str]) -> Result<Dataset> {
        let is_csv = || {
            let (files, _) = self.files.quiet_options()?.inspect(&self.files.paths)?;
            Ok::<_, batchwell::Error>(files.iter().flatten().any(|file| file.format == "csv"))
        };
        let texts = if !texts.is_empty() && is_csv()? { texts } else { &[] };
        let types = Vec::from_iter(texts.iter().map(|&name| (name, "str")));
        self.open_for(wanted, &types)?.select(wanted)
    }

    /// Opens these columns, if any are given, with a type for some. `--columns` may rename them.
    pub(crate) fn open_for(&self, wanted: &[&str], types: &[(&str, &str)]) -> Result<Dataset> {
        let mut given = self.given.clone();
        for &name in wanted {
            if let Value::Array(columns) = given.0.entry("columns").or_insert(json!([]))
                && columns.iter().all(|column| column[0] != name)
            {
                columns.push(json!([name, name]));
            }
        }
        // The last cast of a column wins, so one in `--types` overrides these.
        for cast in types {
            if let Value::Array(casts) = given.0.entry("types").or_insert(json!([])) {
                casts.insert(0, json!(cast));
            }
        }
        let dataset = given.apply_to(self.files.options()?)?.dataset(self.files.paths.clone())?;
        screen::warn(dataset.warnings());
        Ok(dataset)
    }
}

impl Budgeted {
    pub(crate) fn given_budget(&self) -> Option<u64> {
        self.columns.files.given.0.get("memory_bytes").and_then(Value::as_u64)
    }

    pub(crate) fn within_budget(
        &self,
        options: batchwell::LoaderOptions,
    ) -> batchwell::LoaderOptions {
        self.given_budget().into_iter().fold(options, batchwell::LoaderOptions::memory_bytes)
    }

    /// The budget can raise the one for indexing. A small one for the loader must not make indexing fail.
    pub(crate) fn columns(&self) -> Columns {
        let mut columns = self.columns.clone();
        let for_indexing = Open::new().get("memory_bytes").ok().and_then(|bytes| bytes.as_u64());
        if self.given_budget() < for_indexing {
            columns.files.given.0.remove("memory_bytes");
        }
        columns
    }
}
