//! The arguments that say what to open.

use std::path::PathBuf;

use batchwell::{Dataset, FileInfo, Open, Result};
use batchwell_column::error;

use crate::screen;

#[derive(clap::Args)]
pub(crate) struct Files {
    /// Files, folders or globs, joined end to end
    #[arg(required = true, value_name = "SOURCE")]
    paths: Vec<PathBuf>,
    /// Read the files as this format, whatever they look like
    #[arg(long)]
    format: Option<String>,
    /// Keep indexes here, and not in $BATCHWELL_CACHE or the user's cache folder
    #[arg(long, value_name = "FOLDER")]
    pub(crate) cache_dir: Option<PathBuf>,
    /// Let links in the files lead into this folder too
    #[arg(long, value_name = "FOLDER")]
    allow_folder: Vec<PathBuf>,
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
}

impl Files {
    fn options(&self) -> Open {
        let bar = screen::progress("indexing", "files", self.paths.len() as u64);
        let open = Open::new().progress(move |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        });
        let open = self.format.iter().fold(open, Open::format);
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
        let mut open = self.files.options();
        for column in &self.columns {
            let (name, stored) = column.split_once('=').unwrap_or((column, column));
            open = open.column_as(name, stored);
        }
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
