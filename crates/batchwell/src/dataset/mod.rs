//! A dataset: named columns that have the same number of rows.

pub(crate) mod axis_labels;
mod category_names;
mod constants;
mod counts;
mod derived;
mod groups;
pub(crate) mod labels;
mod memory;
mod reading;
mod row_labels;
mod saved;
pub(crate) mod tally;
pub(crate) mod value;

use std::{
    any::Any,
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::{Error, ErrorKind, Field, Result, ensure, error, text};
use batchwell_engine::{
    Batch, Beside, ColumnOf, Fingerprint, Picks, Reader, Resources, Runtime, Selection, Subset,
};
use batchwell_store::{SharedIndex, Stamps, Store, block_on, default_threads};
use serde::Serialize;

pub(crate) use category_names::spell_out;
pub use constants::Constant;
pub(crate) use constants::{Constants, FileConstants};
pub(crate) use counts::Counts;
pub(crate) use derived::{Cover, Derived, Leak, at_anchors};
pub(crate) use groups::Groups;
pub(crate) use reading::Reading;
pub(crate) use row_labels::{RowLabel, RowLabels};
pub(crate) use saved::{FileCache, Saved};
pub use value::Literal;

use crate::{
    Skipped,
    media::{BatchDecoder, decoded_column, served},
};

/// The memory for the files that one call decodes at the same time.
const WORKING_BYTES: u64 = 512 << 20;

/// A lookup table that a view builds for one column on first use. The dataset only keeps it.
type KeyTable = Arc<dyn Any + Send + Sync>;

/// What a dataset and its views have in common.
#[derive(Default)]
pub(crate) struct Origin {
    pub(crate) stores: Vec<Arc<dyn Store>>,
    /// The shared index of a source of many files. It remembers fingerprints.
    pub(crate) shared_index: Option<Arc<SharedIndex>>,
    /// How many of the files each source of paths gave, in the order of the sources.
    pub(crate) listings: Vec<usize>,
    pub(crate) warnings: Vec<String>,
    pub(crate) cache_dir: Option<std::path::PathBuf>,
    /// The options that decide the values, to tell packed copies apart.
    pub(crate) options: String,
    /// Of each of the sources side by side.
    pub(crate) constants: Vec<Constants>,
    /// The names of the dimensions in the files.
    pub(crate) dimensions: std::collections::BTreeSet<String>,
    /// Why a shuffled split of one of those sources would leak, if it would.
    pub(crate) leak: Option<Leak>,
    /// The bad records that were left out, as far as they are listed, and how many there are.
    pub(crate) skipped: (Vec<Skipped>, u64),
    /// A digest of the names of the categories that were given in memory.
    pub(crate) category_names: Option<u128>,
    /// Where to save what is later derived from single files.
    pub(crate) file_caches: Vec<Arc<FileCache>>,
    /// Whether the rows are cut from a stream anew in each shuffled epoch.
    pub(crate) is_recut: bool,
    pub(crate) reading: Reading,
}

impl Origin {
    /// Adds the dataset's file to an out-of-memory error, since the code that allocates seldom
    /// knows it.
    pub(crate) fn naming_files(&self, failure: Error) -> Error {
        let files = || self.stores.iter().map(|store| store.name());
        let is_named = || files().any(|file| failure.file() == Some(file));
        match files().next() {
            Some(first) if failure.kind() == ErrorKind::Memory && !is_named() => {
                match files().len() {
                    1 => failure.in_file(first),
                    _ => failure.at(format!("{first} and others")),
                }
            }
            _ => failure,
        }
    }

    /// Of a dataset whose columns come from all of these.
    pub(crate) fn of_both<'a>(datasets: impl IntoIterator<Item = &'a Dataset>) -> Self {
        let mut all = Self::default();
        for (dataset, own) in datasets.into_iter().map(|dataset| (dataset, &dataset.table().origin))
        {
            all.stores.extend(own.stores.iter().cloned());
            all.shared_index = all.shared_index.or(own.shared_index.clone());
            all.listings.extend(&own.listings);
            all.warnings.extend(own.warnings.iter().cloned());
            all.constants.extend(own.constants.iter().cloned());
            all.dimensions.extend(own.dimensions.iter().cloned());
            all.cache_dir = all.cache_dir.or(own.cache_dir.clone());
            all.options += &own.options;
            all.file_caches.extend(own.file_caches.iter().cloned());
            all.is_recut |= own.is_recut;
            all.leak = all.leak.or(dataset.leak());
            all.skipped.0.extend(own.skipped.0.iter().cloned());
            all.skipped.1 += own.skipped.1;
            let names = all.category_names.into_iter().chain(own.category_names);
            all.category_names = names.reduce(|earlier, later| earlier.rotate_left(1) ^ later);
        }
        all
    }
}

/// The columns of a dataset, before a selection removes any rows.
#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) rows: u64,
    /// The columns of a batch.
    pub(crate) columns: Vec<ColumnOf>,
    /// The virtual columns, which are served only if they are selected by name.
    pub(crate) hidden: Vec<ColumnOf>,
    pub(crate) origin: Arc<Origin>,
    /// The first row of each sequence, in ascending order. No window crosses the start of a
    /// sequence.
    pub(crate) cuts: Arc<[u64]>,
    pub(crate) derived: Option<Arc<Derived>>,
    pub(crate) row_labels: Option<RowLabels>,
}

impl Table {
    /// A table whose rows are one sequence. `columns` must not be empty.
    pub(crate) fn new(columns: Vec<ColumnOf>, origin: Origin) -> Self {
        let (hidden, cuts, derived, row_labels) = Default::default();
        Self {
            rows: columns[0].rows(),
            columns,
            hidden,
            origin: Arc::new(origin),
            cuts,
            derived,
            row_labels,
        }
    }

    pub(crate) fn column(&self, name: &str) -> Result<&ColumnOf> {
        let all = || self.columns.iter().chain(&self.hidden);
        all().find(|column| column.field.name == name).ok_or_else(|| {
            let mut seen = std::collections::HashSet::new();
            let names = all().map(|column| &column.field.name).filter(|name| seen.insert(*name));
            let known = text::names(names.collect::<Vec<_>>());
            error!(Key, "the dataset has no column {name:?}; it has {known}")
        })
    }
}

struct Inner {
    table: Table,
    selection: Option<Arc<Selection>>,
    reader: Reader,
    fields: Arc<[Field]>,
    fingerprint: OnceLock<u128>,
    /// A lookup table for each column, served or virtual.
    keys: Vec<OnceLock<KeyTable>>,
    /// The served columns in the order of their names.
    by_name: Vec<usize>,
}

/// Rows of named columns, read in place from their files. It never changes, and clones are cheap.
#[derive(Clone)]
pub struct Dataset(Arc<Inner>, Option<Arc<str>>);

/// The cost of reading one column.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ReadCost {
    /// Mean bytes in a row.
    pub row_bytes: f64,
    /// Bytes of all blocks, once decoded.
    pub decoded_bytes: f64,
    /// Reading one row costs as much as reading this many neighbours.
    pub block_rows: u64,
    /// Whether blocks must be decoded whole.
    pub encoded: bool,
}

impl Dataset {
    pub(crate) fn new(table: Table, selection: Option<Arc<Selection>>) -> Result<Self> {
        let (name, mut by_name) = (
            |column: usize| &table.columns[column].field.name,
            Vec::from_iter(0..table.columns.len()),
        );
        by_name.sort_unstable_by_key(|&column| name(column));
        if let Some(pair) = by_name.windows(2).find(|pair| name(pair[0]) == name(pair[1])) {
            return Err(error!(
                Value,
                "two columns are called {:?}; name each once",
                name(pair[0])
            ));
        }
        let reader = Subset::of(Beside::new(table.rows, table.columns.clone())?, &selection);
        let (fields, fingerprint) = (reader.fields().iter().map(served).collect(), OnceLock::new());
        let keys = table.columns.iter().chain(&table.hidden).map(|_| OnceLock::new()).collect();
        Ok(Self(
            Arc::new(Inner { table, selection, reader, fields, fingerprint, keys, by_name }),
            None,
        ))
    }

    /// Like [`Table::column`], with no search through all columns.
    pub(crate) fn column(&self, name: &str) -> Result<&ColumnOf> {
        let Inner { table, by_name, .. } = &*self.0;
        match by_name.binary_search_by_key(&name, |&column| &table.columns[column].field.name) {
            Ok(nth) => Ok(&table.columns[by_name[nth]]),
            Err(_) => table.column(name),
        }
    }

    pub(crate) fn noting(self, note: String) -> Self {
        Self(self.0, Some(note.into()))
    }

    /// What the user should know about how this view was made.
    pub fn note(&self) -> Option<&str> {
        self.1.as_deref()
    }

    pub(crate) fn keys_slot(&self, name: &str) -> Result<&OnceLock<KeyTable>> {
        let (table, column) = (self.table(), self.table().column(name)?);
        Ok(&self.0.keys[table
            .columns
            .iter()
            .chain(&table.hidden)
            .take_while(|known| !std::ptr::eq(*known, column))
            .count()])
    }

    pub(crate) fn table(&self) -> &Table {
        &self.0.table
    }

    pub(crate) fn selection(&self) -> &Option<Arc<Selection>> {
        &self.0.selection
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.0.reader
    }

    /// A reader of one column, served or virtual. Pictures and sound are decoded.
    pub(crate) fn column_reader(&self, name: &str) -> Result<Reader> {
        Ok(Subset::of(decoded_column(self.column(name)?.clone())?.alone()?, self.selection()))
    }

    /// Like [`Dataset::column_reader`], but pictures and sound stay encoded.
    pub(crate) fn encoded_reader(&self, name: &str) -> Result<Reader> {
        Ok(Subset::of(self.column(name)?.clone().alone()?, self.selection()))
    }

    /// The virtual columns, with the rows of this view.
    pub(crate) fn hidden_columns(&self) -> Result<Vec<ColumnOf>> {
        let selected = |column: &ColumnOf| {
            Ok(ColumnOf::new(Subset::of(column.clone().alone()?, self.selection()), 0))
        };
        self.table().hidden.iter().map(selected).collect()
    }

    /// Whether some column is read as encoded pictures or sound.
    pub(crate) fn has_media(&self) -> bool {
        self.reader().fields().iter().any(|field| field.encoded.is_some())
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.reader().rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name and type of each column.
    pub fn fields(&self) -> &Arc<[Field]> {
        &self.0.fields
    }

    /// The cost of reading each column.
    pub fn costs(&self) -> Vec<ReadCost> {
        let cost = |column| {
            let batchwell_engine::Cost { row_bytes, decoded_bytes, block_rows, encoded, .. } =
                self.reader().cost(column);
            ReadCost { row_bytes, decoded_bytes, block_rows, encoded }
        };
        (0..self.fields().len()).map(cost).collect()
    }

    /// The files, in the order of their rows.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &str> {
        self.table().origin.stores.iter().map(|store| store.name())
    }

    /// Like [`Dataset::files`], but exact where a name is not UTF-8.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &std::path::Path> {
        self.table().origin.stores.iter().map(|store| store.path())
    }

    /// Whether any of the files is in an object store, or behind HTTP.
    pub fn is_remote(&self) -> bool {
        self.table().origin.stores.iter().any(|store| store.is_remote())
    }

    /// The sizes and times that the local files had when they were opened.
    pub fn stamps(&self) -> Stamps {
        Stamps::of(&self.table().origin.stores)
    }

    /// The first file that was written to since `stamps` were taken of a dataset of the same files.
    pub fn changed_since(&self, stamps: &Stamps) -> Option<&str> {
        stamps.first_changed(&self.table().origin.stores)
    }

    /// The version of each of [`Dataset::files`] that is in an object store.
    pub fn object_versions(&self) -> Vec<String> {
        let objects = self.table().origin.stores.iter().filter(|store| store.is_remote());
        objects.map(|store| store.portable_version()).collect()
    }

    /// How many of [`Dataset::files`] came from each side-by-side source. Nested sources are listed
    /// in order.
    pub fn files_by_source(&self) -> &[usize] {
        &self.table().origin.listings
    }

    /// What the user should know about how the files were opened.
    pub fn warnings(&self) -> &[String] {
        &self.table().origin.warnings
    }

    /// The bad records that were left out, up to 100,000 for each file, and how many there are in all.
    pub fn skipped(&self) -> (&[Skipped], u64) {
        (&self.table().origin.skipped.0, self.table().origin.skipped.1)
    }

    /// A digest of the schema, the layout and sampled bytes. It does not depend on the files'
    /// paths.
    pub fn fingerprint(&self) -> Result<u128> {
        if let Some(known) = self.0.fingerprint.get() {
            return Ok(*known);
        }
        let read = || {
            let runtime = Runtime::new(Resources::transient(default_threads()));
            block_on(Fingerprint::of(&**self.reader(), runtime.context()))
        };
        let print = match &self.table().origin.shared_index {
            Some(shared) => shared.fingerprint(Fingerprint::inputs_of(&**self.reader()), read)?,
            None => read()?,
        };
        Ok(*self.0.fingerprint.get_or_init(|| print))
    }

    pub(crate) fn check_row(&self, row: u64) -> Result<()> {
        let rows = self.len();
        ensure!(row < rows, Index, "row {row} is out of range: the dataset has {rows} rows");
        Ok(())
    }

    pub(crate) fn check_range(&self, rows: &Range<u64>) -> Result<()> {
        ensure!(rows.start <= rows.end, Value, "the rows {rows:?} run backwards");
        if rows.is_empty() { Ok(()) } else { self.check_row(rows.end - 1) }
    }

    pub(crate) fn naming_files(&self, failure: Error) -> Error {
        self.table().origin.naming_files(failure)
    }

    /// The given rows, in any order, repeats allowed.
    pub fn take(&self, rows: &[u64]) -> Result<Batch> {
        let batch = self.take_apart(rows)?;
        match self.node_column() {
            Some(_) => self.join_graphs(batch, &Default::default()),
            None => Ok(batch),
        }
    }

    /// Like [`Dataset::take`], but small graphs stay as they are stored, with one in each row.
    pub fn take_apart(&self, rows: &[u64]) -> Result<Batch> {
        rows.iter().try_for_each(|&row| self.check_row(row))?;
        let read = self.table().origin.reading.read(self.reader(), &Picks::from_rows(rows));
        let columns = read.map_err(|failure| self.naming_files(failure))?;
        if !self.has_media() {
            return Batch::new(self.fields().clone(), columns, rows.into());
        }
        let mut batch = Batch::new(self.reader().fields().into(), columns, rows.into())?;
        let (decoder, runtime) = (
            BatchDecoder::new(WORKING_BYTES),
            Runtime::new(Resources::transient(default_threads())),
        );
        block_on(decoder.decode(&mut batch, Default::default(), runtime.context())).map(|_| batch)
    }

    /// A view of some columns. The virtual ones can be named too.
    pub fn select(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let same = |name: &str| (name.to_owned(), name.to_owned());
        self.select_as(&columns.into_iter().map(|name| same(name.as_ref())).collect::<Vec<_>>())
    }

    /// Like [`Dataset::select`], but renames the columns. Each pair is a new name and the present
    /// one.
    pub fn select_as(&self, columns: &[(String, String)]) -> Result<Self> {
        ensure!(!columns.is_empty(), Value, "name at least one column");
        let column = |(new, old): &(String, String)| Ok(self.column(old)?.clone().renamed(new));
        let columns = columns.iter().map(column).collect::<Result<_>>()?;
        Self::new(Table { columns, ..self.table().clone() }, self.selection().clone())
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let columns =
            self.fields().iter().map(|field| format!("{:?}: {}", field.name, field.type_name()));
        write!(f, "Dataset({} rows, {{{}}})", self.len(), text::list(columns))
    }
}
