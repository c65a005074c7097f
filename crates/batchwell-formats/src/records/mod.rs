//! Text with a record for each row: JSON, CSV, plain lines, edge lists and CNTK's text format.
//!
//! One parallel scan finds the records and their schema. A [`Dialect`] says where records end and
//! what is in them, and a [`Parse`] turns some of them into columns.

mod cells;
mod contents;
mod csv;
mod ctf;
mod edges;
mod index;
mod json;
mod lines;
mod options;
mod reader;
mod scan;
mod spelling;
mod text;

use std::sync::Arc;

use batchwell_column::{Column, Field, Result};
pub use contents::{Schema, Skipped};
pub use options::{Header, Stream, TextOptions};
use scan::Found;
use serde::{Deserialize, Serialize};

use crate::registry::Format;

/// Each column has a cost in every chunk of a scan, and in every batch.
const MOST_COLUMNS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Json,
    Csv,
    Lines,
    Ctf,
    Edges,
}

pub(crate) const JSON: Format = Format {
    name: "jsonl",
    extensions: &["jsonl", "ndjson", "json"],
    recognises: |_, file| json::recognises(&text::head(file)),
    open: |store, opener| contents::open(store, opener, Family::Json),
    flavour: None,
};

pub(crate) const CTF: Format = Format {
    name: "ctf",
    extensions: &["ctf"],
    recognises: |_, file| ctf::recognises(&text::head(file)),
    open: |store, opener| contents::open(store, opener, Family::Ctf),
    flavour: None,
};

pub(crate) const CSV: Format = Format {
    name: "csv",
    extensions: &["csv", "tsv", "tab", "psv"],
    recognises: |_, _| false,
    open: |store, opener| contents::open(store, opener, Family::Csv),
    flavour: None,
};

pub(crate) const LINES: Format = Format {
    name: "text",
    extensions: &["txt", "text"],
    recognises: |_, _| false,
    open: |store, opener| contents::open(store, opener, Family::Lines),
    flavour: None,
};

pub(crate) const EDGES: Format = Format {
    name: "edgelist",
    extensions: &["edgelist", "edges", "el", "cites"],
    recognises: |_, _| false,
    open: |store, opener| contents::open(store, opener, Family::Edges),
    flavour: None,
};

/// How one file's text is laid out.
trait Dialect: Send + Sync + 'static {
    /// Where the last record ends that is surely whole, or 0. `text` starts where a record may.
    fn cut(&self, text: &[u8], is_first: bool) -> usize;

    /// Finds the records of a chunk, and what they hold.
    fn survey(&self, found: &mut Found<'_>) -> Result<Schema>;
}

/// Makes columns of records.
trait Parse: Send + Sync + 'static {
    /// The error has the place of the record that it is about.
    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, String)>;

    /// What sets a column's reading apart from the usual one of the same text.
    fn habit(&self, _column: usize) -> Option<&'static str> {
        None
    }
}

/// What parses some columns, with the field of each and its bytes in the whole file.
type Parser = (Box<dyn Parse>, Vec<(Field, f64)>);

/// Where something was first seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sighting {
    line: u64,
    /// Known once the index is open.
    #[serde(skip)]
    file: Option<Arc<str>>,
}

impl std::fmt::Display for Sighting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}", self.line)?;
        self.file.iter().try_for_each(|file| write!(f, " of {file}"))
    }
}
