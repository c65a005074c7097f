//! Text with a record for each row: JSON, CSV, plain lines, edge lists and CNTK's text format.
//!
//! One parallel scan finds the records and their schema. A [`Dialect`] says where records end and
//! what is in them, and a [`Parse`] turns some of them into columns.

mod cells;
mod contents;
mod csv;
mod ctf;
mod edges;
mod encoding;
mod index;
mod json;
mod lines;
mod reader;
mod scan;
mod spelling;

use std::sync::Arc;

use batchwell_column::{Column, Error, Field, Result};
use contents::Schema;
pub(crate) use encoding::{encoding, refuse_other_compression, unpacked};
use scan::Found;
use serde::{Deserialize, Serialize};

use crate::format::{Format, Header, Match, Role, Stream, TextOptions};

/// Bounds the columns, since each one costs time in every chunk of a scan and in every batch.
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
    score: |probe| probe.by_content(json::recognises(&encoding::head(probe.file))),
    open: |store, opener| contents::open(store, opener, Family::Json),
    role: Role::Text,
};

pub(crate) const CTF: Format = Format {
    name: "ctf",
    extensions: &["ctf"],
    // A table with bars between its fields can look like CTF.
    score: |probe| {
        probe.by_content(
            !CSV.is_named_like(probe.path) && ctf::recognises(&encoding::head(probe.file)),
        )
    },
    open: |store, opener| contents::open(store, opener, Family::Ctf),
    role: Role::Text,
};

pub(crate) const CSV: Format = Format {
    name: "csv",
    extensions: &["csv", "tsv", "tab", "psv"],
    score: |probe| probe.by_name(),
    open: |store, opener| contents::open(store, opener, Family::Csv),
    role: Role::Text,
};

pub(crate) const LINES: Format = Format {
    name: "text",
    extensions: &["txt", "text"],
    score: |probe| if probe.options.expects_edges { Match::No } else { probe.by_name() },
    open: |store, opener| contents::open(store, opener, Family::Lines),
    role: Role::Text,
};

pub(crate) const EDGES: Format = Format {
    name: "edgelist",
    extensions: &["edgelist", "edges", "el", "cites"],
    score: |probe| match probe.by_name() {
        Match::No if probe.options.expects_edges => Match::Expected,
        by_name => by_name,
    },
    open: |store, opener| contents::open(store, opener, Family::Edges),
    role: Role::Text,
};

/// The syntax of one file's records.
trait Dialect: Send + Sync + 'static {
    /// The end of the last record that is certainly complete, or 0. `text` starts between records.
    fn cut(&self, text: &[u8], is_first: bool) -> usize;

    /// Finds the records of a chunk, and returns their schema.
    fn survey(&self, found: &mut Found<'_>) -> Result<Schema>;
}

/// Parses records into columns.
trait Parse: Send + Sync + 'static {
    /// An error comes with the position in `records` of the record that caused it.
    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, Error)>;

    /// Names a non-default parsing rule, such as a decimal comma. The name is part of the fingerprint.
    fn parse_variant(&self, _column: usize) -> Option<&'static str> {
        None
    }
}

/// A parser, with each column's field and its total bytes in the file.
type Parser = (Box<dyn Parse>, Vec<(Field, f64)>);

/// The line on which something was first seen, for messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sighting {
    line: u64,
    /// The index does not store the file, so it is set when the index is opened.
    #[serde(skip)]
    file: Option<Arc<str>>,
}

impl std::fmt::Display for Sighting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}", self.line)?;
        self.file.iter().try_for_each(|file| write!(f, " of {file}"))
    }
}
