//! The list of formats, and how a file finds its own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Context, Result, bail, ensure, text};
use batchwell_store::{Io, ReadAt, Store};

use crate::{
    Contents, Opener, Schema, anndata, arrow,
    hdf5::{self, Node},
    netcdf, npy, parquet, records,
};

/// The first that recognises a file reads it.
const FORMATS: &[Format] = &[
    npy::NPY,
    npy::NPZ,
    netcdf::FORMAT,
    anndata::H5AD,
    anndata::TENX,
    parquet::FORMAT,
    arrow::FORMAT,
    hdf5::FORMAT,
    records::JSON,
    records::CTF,
    records::CSV,
    records::LINES,
    records::EDGES,
];

type Open = fn(&Arc<dyn Store>, &Arc<Opener>) -> Result<Box<dyn Contents>>;

type OpenRoot = fn(Node, &Arc<Opener>) -> Result<Box<dyn Contents>>;

pub(crate) struct Format {
    pub(crate) name: &'static str,
    pub(crate) extensions: &'static [&'static str],
    /// Whether the content is of this format, given the first bytes and the whole file.
    pub(crate) recognises: fn(&[u8], &dyn ReadAt) -> bool,
    pub(crate) open: Open,
    pub(crate) flavour: Option<Flavour>,
}

/// How a format that is built on HDF5 is told from the others, and opened.
pub(crate) struct Flavour {
    pub(crate) recognises: fn(&Node, &Opener) -> bool,
    pub(crate) open: OpenRoot,
}

/// In lower case, and without an ending such as `.gz` after it.
fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let unpacked = [".gz", ".zst", ".zstd"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(&name);
    unpacked.rsplit_once('.').map_or(String::new(), |(_, extension)| extension.into())
}

impl Format {
    fn is_named_like(&self, path: &Path) -> bool {
        self.extensions.contains(&&*extension(path))
    }
}

/// The names that `format=` takes.
pub fn format_names() -> Vec<&'static str> {
    FORMATS.iter().map(|format| format.name).collect()
}

/// Whether a file is named as text, in which no bytes mean no rows rather than damage.
pub fn is_named_as_text(path: &Path) -> bool {
    [records::JSON, records::CSV, records::CTF, records::LINES, records::EDGES]
        .iter()
        .any(|format| format.is_named_like(path))
}

/// Hugging Face's `map` and `filter` leave their results beside the data.
fn is_leftover(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("cache-"))
        && file.with_file_name("dataset_info.json").exists()
}

/// The files of a folder that are taken to be its data, and those of known formats that are not.
///
/// Text beside data is mostly notes or labels, so it counts only where there is nothing better.
/// `format=` narrows the files to its own extensions.
pub fn data_files(mut files: Vec<PathBuf>, format: Option<&str>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let format = format.and_then(named).filter(|format| !format.extensions.is_empty());
    files.retain(|file| {
        format.map_or(FORMATS, std::slice::from_ref).iter().any(|format| format.is_named_like(file))
    });
    let rank = |file: &PathBuf| match &*extension(file) {
        "arrow" if is_leftover(file) => 4,
        "txt" | "text" => 3,
        "json" => 2,
        _ => usize::from(is_named_as_text(file)),
    };
    let best = files.iter().map(rank).min();
    files.into_iter().partition(|file| Some(rank(file)) == best)
}

/// The format that has this name, or this extension.
fn named(name: &str) -> Option<&'static Format> {
    let by_extension = || FORMATS.iter().find(|format| format.extensions.contains(&name));
    FORMATS.iter().find(|format| format.name == name).or_else(by_extension)
}

/// A file, indexed and ready to give readers.
pub struct OpenedFile {
    /// Its bytes.
    pub store: Arc<dyn Store>,
    /// What it holds.
    pub contents: Box<dyn Contents>,
    /// The name of its format.
    pub format: &'static str,
}

impl OpenedFile {
    /// Gives the files whose types come from their values the types that fit them all.
    pub fn share_schemas(files: &mut [Self]) {
        let mut joint: Vec<Schema> = Vec::new();
        for own in
            files.iter().filter(|_| files.len() > 1).filter_map(|file| file.contents.schema())
        {
            match joint.iter_mut().find(|known| known.is_like(own)) {
                Some(known) => known.merge(own),
                None => joint.push(own.clone()),
            }
        }
        for schema in joint.into_iter().map(Arc::new) {
            let alike = files
                .iter_mut()
                .filter(|file| file.contents.schema().is_some_and(|own| own.is_like(&schema)));
            alike.for_each(|file| file.contents.adopt(&schema));
        }
    }

    /// Opens `store` as the format that was asked for, else by its content, else by its extension.
    pub fn new(store: Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Self> {
        let file = store.open(&Io::new())?;
        let opened = open(&store, &*file, opener);
        // Whatever went wrong, a file that changed meanwhile is the better explanation.
        file.verify()?;
        let (format, contents) = opened.at(|| store.name())?;
        Ok(Self { contents, store, format })
    }
}

fn open(
    store: &Arc<dyn Store>,
    file: &dyn ReadAt,
    opener: &Arc<Opener>,
) -> Result<(&'static str, Box<dyn Contents>)> {
    let path = Path::new(store.name());
    let format = choose(file, path, opener)?;
    if format.name == hdf5::FORMAT.name && opener.options.format.is_none() {
        let root = Node::root(store, opener)?;
        for (format, flavour) in
            FORMATS.iter().filter_map(|format| Some((format, format.flavour.as_ref()?)))
        {
            // Nothing but its name may tell an old NetCDF-4 file from HDF5.
            if (flavour.recognises)(&root, opener)
                || format.name == netcdf::FORMAT.name && format.is_named_like(path)
            {
                opener.options.check_for(format.name)?;
                return Ok((format.name, (flavour.open)(root, opener)?));
            }
        }
    }
    opener.options.check_for(format.name)?;
    Ok((format.name, (format.open)(store, opener)?))
}

fn choose(file: &dyn ReadAt, path: &Path, opener: &Opener) -> Result<&'static Format> {
    let known = text::names(format_names());
    ensure!(file.size() > 0, Format, "the file is empty");
    if let Some(name) = &opener.options.format {
        match named(name) {
            Some(format) => return Ok(format),
            None => bail!(Value, "format={name:?} is not known; use one of {known}"),
        }
    }
    let head = file.read(0..file.size().min(512))?;
    // A table with bars between its fields can pass for CTF.
    let is_likely =
        |format: &&Format| format.name != records::CTF.name || !records::CSV.is_named_like(path);
    let by_content =
        FORMATS.iter().filter(is_likely).find(|format| (format.recognises)(&head, file));
    match by_content.or_else(|| FORMATS.iter().find(|format| format.is_named_like(path))) {
        found
            if opener.options.expects_edges
                && found.is_none_or(|format| format.name == records::LINES.name) =>
        {
            Ok(&records::EDGES)
        }
        Some(format) => Ok(format),
        None => {
            bail!(
                Format,
                "neither its content nor its name is that of a known format; pass one of {known} as format="
            )
        }
    }
}
