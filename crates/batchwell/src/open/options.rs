//! The options of a dataset that is yet to be opened, and their typed setters.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use batchwell_column::media::{Image, Media};
use batchwell_formats::{FormatOptions, Hint, Selector, Slice, TextOptions};
use batchwell_store::{Recorder, StorageOptions};

use super::{
    codes::Categories,
    genes::Genes,
    types::{Casts, Target, Type},
};

type Progress = Arc<dyn Fn(usize, usize) + Send + Sync>;

/// How files are opened.
///
/// ```no_run
/// let dataset = batchwell::Open::new().column_as("label", "meta/y").dataset("parts/*.h5")?;
/// # Ok::<(), batchwell::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Open {
    /// Each new name, with the name in the file.
    pub(super) columns: Option<Vec<(String, String)>>,
    pub(super) types: Casts,
    pub(super) cache_dir: Option<PathBuf>,
    pub(super) format: FormatOptions,
    pub(super) genes: Option<Genes>,
    pub(super) dense: bool,
    pub(super) fills_missing_genes: bool,
    pub(super) rows_are_files: bool,
    pub(super) rows_are_steps: bool,
    /// The files of fields that have no rows.
    pub(super) constants: Vec<PathBuf>,
    /// Whether other sources lie beside this one, and may have the dimensions that it lacks.
    pub(super) has_neighbours: bool,
    pub(super) ignores_coordinates: bool,
    pub(super) partitions: Option<bool>,
    pub(super) split: Option<String>,
    pub(super) fills_missing_columns: bool,
    pub(super) progress: Option<Progress>,
    pub(super) storage: StorageOptions,
    pub(super) index: Option<PathBuf>,
    pub(super) recorder: Option<Arc<Recorder>>,
}

impl Open {
    /// The defaults: every column, in the format that the content shows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds columns under their own names.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let same = |name: String| (name.clone(), name);
        self.columns.get_or_insert_default().extend(names.into_iter().map(Into::into).map(same));
        self
    }

    /// Adds the column `stored`, and calls it `name`.
    pub fn column_as(mut self, name: impl Into<String>, stored: impl Into<String>) -> Self {
        self.columns.get_or_insert_default().push((name.into(), stored.into()));
        self
    }

    /// Casts the column that is served as `name`.
    pub fn cast(mut self, name: impl Into<String>, to: impl Into<Type>) -> Self {
        self.types.push((name.into(), Target::Type(to.into())));
        self
    }

    /// Serves the column `name` as codes of these categories.
    pub fn categories(mut self, name: impl Into<String>, categories: Categories) -> Self {
        self.types.push((name.into(), Target::Categories(categories.into())));
        self
    }

    /// Whether the names of Hive's partition folders, such as `day=2024-01-31`, become columns.
    pub fn partitions(self, are_columns: bool) -> Self {
        Self { partitions: Some(are_columns), ..self }
    }

    /// Takes one split of a Hugging Face folder, such as `train`.
    pub fn split(self, name: impl Into<String>) -> Self {
        Self { split: Some(name.into()), ..self }
    }

    /// Whether a column that a file lacks is missing in that file's rows. By default it is an error.
    pub fn missing_columns_as_null(self, fills_missing_columns: bool) -> Self {
        Self { fills_missing_columns, ..self }
    }

    /// Reads the files as this format, whatever they look like.
    pub fn format(mut self, name: impl Into<String>) -> Self {
        self.format.format = Some(name.into());
        self
    }

    /// Keeps indexes in this folder.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(folder.into());
        self
    }

    /// Lets links in the files lead into this folder too.
    pub fn allow_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.format.allow_folders.push(folder.into());
        self
    }

    /// Bounds the memory for building an index or a copy in the cache; 256 MiB by default.
    pub fn memory_bytes(mut self, bytes: u64) -> Self {
        self.format.memory_bytes = bytes;
        self
    }

    /// Whether bad records are left out, and pictures and sound that cannot be decoded become fillers.
    pub fn skip_errors(self, skips: bool) -> Self {
        self.text(|text| text.skips_errors = skips)
    }

    /// NetCDF: the dimension that counts rows.
    pub fn dim(mut self, name: impl Into<String>) -> Self {
        self.format.dim = Some(name.into());
        self
    }

    /// NetCDF: takes only these indices of a dimension.
    pub fn region(mut self, dimension: impl Into<String>, indices: impl Into<Slice>) -> Self {
        self.format.region.push((dimension.into(), indices.into()));
        self
    }

    /// NetCDF: takes a part of a dimension by the values of its coordinate.
    pub fn coords(mut self, dimension: impl Into<String>, selector: Selector) -> Self {
        self.format.coords.push((dimension.into(), selector));
        self
    }

    /// Adds the arrays of this file to the constants, such as a mask of land and sea.
    pub fn constants(mut self, file: impl Into<PathBuf>) -> Self {
        self.constants.push(file.into());
        self
    }

    /// NetCDF: whether to decode by the CF conventions, as by default.
    pub fn decode(mut self, decode: bool) -> Self {
        self.format.undecoded = !decode;
        self
    }

    /// NetCDF: whether to order and check files by their coordinates, as by default.
    pub fn check_coordinates(self, check: bool) -> Self {
        Self { ignores_coordinates: !check, ..self }
    }

    /// Which genes matrices have, matched by name.
    pub fn genes(self, genes: Genes) -> Self {
        Self { genes: Some(genes), ..self }
    }

    /// Whether a gene that a file lacks is 0 in its cells, even if no file has that gene.
    pub fn missing_genes_as_zero(self, fills_missing_genes: bool) -> Self {
        Self { fills_missing_genes, ..self }
    }

    /// Takes the names of genes from this column of `var`, such as `gene_ids`.
    pub fn genes_by(mut self, column: impl Into<String>) -> Self {
        self.format.genes_by = Some(column.into());
        self
    }

    /// Changes the options for JSON, CSV, plain text and CTF.
    pub fn text(mut self, change: impl FnOnce(&mut TextOptions)) -> Self {
        change(&mut self.format.text);
        self
    }

    /// Serves sparse columns as dense ones.
    pub fn dense(self, dense: bool) -> Self {
        Self { dense, ..self }
    }

    /// Makes each file one row.
    pub fn rows_are_files(self, rows_are_files: bool) -> Self {
        Self { rows_are_files, rows_are_steps: self.rows_are_steps && !rows_are_files, ..self }
    }

    /// Counts rows along the first two axes, which are trajectories and their steps.
    pub fn rows_are_steps(self, rows_are_steps: bool) -> Self {
        Self { rows_are_steps, rows_are_files: self.rows_are_files && !rows_are_steps, ..self }
    }

    /// Calls `report` after each file, with the number of files that are done and their total.
    pub fn progress(mut self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(report));
        self
    }

    /// Sets an option for object stores, such as `endpoint`, `access_key_id` or `anonymous`.
    pub fn storage_option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.storage.settings.push((name.into(), value.into()));
        self
    }

    /// Keeps up to so many bytes of decoded chunks and fetched objects in the cache folder, for all processes of the machine.
    pub fn disk_cache_bytes(mut self, bytes: u64) -> Self {
        self.storage.disk_cache_bytes = bytes;
        self
    }

    /// Takes indexes from the file or object that [`Open::write_index`] wrote.
    pub fn index(self, place: impl Into<PathBuf>) -> Self {
        Self { index: Some(place.into()), ..self }
    }

    /// The key of the options that can change values without changing the fingerprint.
    pub(super) fn value_options(&self) -> String {
        let casts: Vec<_> = self.types.iter().map(|(name, to)| (&**name, cast_key(to))).collect();
        let fingerprint_shows_casts = !self.format.text.skips_errors
            && self.types.iter().all(|(_, to)| matches!(to, Target::Type(Type::Number(_))));
        let key = self.format.values_key((!fingerprint_shows_casts).then_some(&casts));
        if self.fills_missing_genes { key + " missing_genes" } else { key }
    }

    /// What `types=` asks for, by the name in the file.
    fn stored_types(&self) -> impl Iterator<Item = (String, &Target)> {
        let renamed = self.columns.iter().flatten().rev().map(|(new, stored)| (new, stored));
        let renamed: HashMap<&String, &String> = renamed.collect();
        self.types
            .iter()
            .map(move |(name, to)| (renamed.get(name).copied().unwrap_or(name).clone(), to))
    }

    pub(super) fn hints(&self) -> impl Iterator<Item = (String, Hint)> {
        self.stored_types().filter_map(|(name, to)| Some((name, to.hint()?)))
    }

    /// The columns that are asked for as pictures, unless they are taken twice and so may differ.
    pub(super) fn images(&self) -> impl Iterator<Item = (String, Image)> {
        let is_once = |name: &String| {
            self.columns.iter().flatten().filter(|(_, stored)| stored == name).count() <= 1
        };
        self.stored_types().filter_map(move |(name, to)| match to {
            Target::Type(Type::Media(Media::Image(image))) if is_once(&name) => {
                Some((name, *image))
            }
            _ => None,
        })
    }
}

/// Saved results are found by this text, so it never changes.
fn cast_key(to: &Target) -> String {
    let Target::Type(to) = to else { return to.to_value().to_string() };
    match *to {
        Type::Dense => "Dense".into(),
        Type::Hashed(codes) => format!("Hashed({codes})"),
        Type::Number(dtype) => Hint::Number(dtype).key(),
        Type::Text => Hint::Text.key(),
        Type::Json => Hint::Json.key(),
        Type::Bytes => "Bytes".into(),
        Type::Category => "Category".into(),
        Type::Media(media) => media.to_string(),
    }
}
