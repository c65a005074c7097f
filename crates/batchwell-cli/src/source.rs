//! The arguments that say what to open.

use std::path::PathBuf;

use batchwell::{
    Dataset, EdgeType, FileInfo, Genes, Graph, GraphOptions, NodeType, Open, Result, Slice,
};
use batchwell_column::error;

use crate::screen;

#[derive(clap::Args)]
pub(crate) struct Files {
    /// Files, folders, globs or URLs, joined end to end
    #[arg(required = true, value_name = "SOURCE")]
    pub(crate) paths: Vec<PathBuf>,
    /// Read the files as this format, whatever they look like
    #[arg(long)]
    format: Option<String>,
    /// Keep indexes here, and not in $BATCHWELL_CACHE or the user's cache folder
    #[arg(long, value_name = "FOLDER")]
    pub(crate) cache_dir: Option<PathBuf>,
    /// Let links in the files lead into this folder too
    #[arg(long, value_name = "FOLDER")]
    allow_folder: Vec<PathBuf>,
    /// NetCDF: the dimension that counts rows
    #[arg(long, value_name = "NAME")]
    dim: Option<String>,
    /// NetCDF: give stored values, with no CF decoding
    #[arg(long)]
    no_decode: bool,
    /// An option for object stores, as in anonymous=true; keep secrets in the environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = |text: &str| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it needs an ="))]
    storage_option: Vec<(String, String)>,
    /// Keep up to this much of decoded chunks and fetched objects on disk, as in 20G
    #[arg(long, value_name = "SIZE", value_parser = crate::bench::parse_bytes)]
    disk_cache_bytes: Option<u64>,
    /// Take indexes from the file or object that `index --out` wrote
    #[arg(long, value_name = "PLACE")]
    index: Option<PathBuf>,
    #[command(flatten)]
    text: crate::text::Arguments,
}

#[derive(clap::Args)]
pub(crate) struct Columns {
    #[command(flatten)]
    files: Files,
    /// The columns to take, with commas between them; NEW=OLD renames one [default: all]
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    columns: Vec<String>,
    /// Cast columns, as in x=float32
    #[arg(long, value_delimiter = ',', value_name = "NAME=TYPE")]
    types: Vec<String>,
    /// NetCDF: take some indices of dimensions, as in lat=10:50
    #[arg(long, value_delimiter = ',', value_name = "DIM=START:STOP[:STEP]", value_parser = region)]
    region: Vec<(String, Slice)>,
    /// NetCDF: join files as they are, whatever their coordinates
    #[arg(long)]
    no_check_coordinates: bool,
    /// Match genes by name: intersection, union, or names with commas between them
    #[arg(long, value_delimiter = ',')]
    genes: Vec<String>,
    /// Take the names of genes from this column of var
    #[arg(long, value_name = "COLUMN")]
    genes_by: Option<String>,
    /// Give sparse rows as dense ones
    #[arg(long)]
    dense: bool,
    /// Make each file one row
    #[arg(long)]
    row_per_file: bool,
}

fn region(text: &str) -> Result<(String, Slice), String> {
    let parse = || {
        let (name, indices) = text.rsplit_once('=')?;
        let number = |text: &str| {
            if text.is_empty() { Some(None) } else { text.parse::<i64>().ok().map(Some) }
        };
        let (start, stop, step) =
            match indices.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
                [start, stop] => (start, stop, None),
                [start, stop, step] => (start, stop, step),
                _ => return None,
            };
        Some((name.into(), Slice { start, stop, step: step.unwrap_or(1).try_into().ok()? }))
    };
    parse().ok_or("it should look like lat=10:50".into())
}

impl Files {
    fn options(&self) -> Open {
        let bar = screen::progress("indexing", "files", self.paths.len() as u64);
        self.quiet_options().progress(move |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        })
    }

    pub(crate) fn quiet_options(&self) -> Open {
        let open = self.format.iter().fold(Open::new().decode(!self.no_decode), Open::format);
        let open = self.dim.iter().fold(open, Open::dim).text(|options| self.text.set(options));
        let open = self
            .storage_option
            .iter()
            .fold(open, |open, (name, value)| open.storage_option(name, value));
        let open = self
            .index
            .iter()
            .fold(open, Open::index)
            .disk_cache_bytes(self.disk_cache_bytes.unwrap_or(0));
        let open = self.cache_dir.iter().fold(open, Open::cache_dir);
        self.allow_folder.iter().fold(open, Open::allow_folder)
    }

    /// The files that could be opened, and an error if some could not. Those are told of here.
    pub(crate) fn inspect(&self) -> Result<(Vec<FileInfo>, Result<()>)> {
        let (files, warnings) = self.options().inspect(&self.paths)?;
        screen::warn(&warnings);
        let mut failures: Vec<_> =
            files.iter().filter_map(|file| file.as_ref().err().cloned()).collect();
        let last = failures.pop();
        failures.iter().for_each(|failure| screen::tell("error", &failure.to_string()));
        match (files.into_iter().flatten().collect::<Vec<_>>(), last) {
            (none, Some(failure)) if none.is_empty() => Err(failure),
            (opened, last) => Ok((opened, last.map_or(Ok(()), Err))),
        }
    }
}

impl Columns {
    pub(crate) fn open(&self) -> Result<Dataset> {
        self.open_for(&[], None)
    }

    /// The graph whose edges are in the same files as `nodes`.
    pub(crate) fn graph(
        &self,
        edges: &[String],
        nodes: &Dataset,
        undirected: bool,
    ) -> Result<Graph> {
        let ends = self.files.quiet_options().edges(self.files.paths.clone(), edges)?;
        let (mut node_type, mut options) = (NodeType::default(), GraphOptions::default());
        (node_type.features, options.undirected) = (Some(nodes.clone()), undirected);
        Graph::new(vec![node_type], vec![EdgeType::new(Default::default(), ends)], options)
    }

    /// Opens these columns, if any are given, and one of them as a category. `--columns` may rename them.
    pub(crate) fn open_for(&self, wanted: &[&str], category: Option<&str>) -> Result<Dataset> {
        let mut open = self
            .files
            .options()
            .dense(self.dense)
            .rows_are_files(self.row_per_file)
            .check_coordinates(!self.no_check_coordinates);
        open = self.region.iter().fold(open, |open, (name, indices)| open.region(name, *indices));
        open = self.genes_by.iter().fold(open, Open::genes_by);
        open = match &self.genes[..] {
            [] => open,
            [word] if word == "intersection" => open.genes(Genes::Intersection),
            [word] if word == "union" => open.genes(Genes::Union),
            names => open.genes(Genes::Named(names.into())),
        };
        let mut columns: Vec<_> = self
            .columns
            .iter()
            .map(|column| column.split_once('=').unwrap_or((column, column)))
            .collect();
        for &name in wanted {
            if columns.iter().all(|&(known, _)| known != name) {
                columns.push((name, name));
            }
        }
        open = columns.into_iter().fold(open, |open, (name, stored)| open.column_as(name, stored));
        open = category
            .into_iter()
            .fold(open, |open, name| open.cast(name, batchwell::Type::Category));
        for cast in &self.types {
            let parts = cast.rsplit_once('=');
            let (name, to) =
                parts.ok_or_else(|| error!(Value, "--types takes NAME=TYPE, not {cast:?}"))?;
            open = open.cast(name, to.parse::<batchwell::Type>()?);
        }
        let dataset = open.dataset(self.files.paths.clone())?;
        drop(open);
        screen::warn(dataset.warnings());
        Ok(dataset)
    }
}
