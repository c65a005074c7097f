//! The options for text formats. A format infers those that are not set from the file.

use batchwell_column::{Result, ensure};

/// Where the names of a CSV file's columns are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Header {
    /// In its first row.
    FirstRow,
    /// Nowhere: they are `column_0` and so on.
    None,
    /// Here, and the file has none.
    Names(Vec<String>),
}

/// A stream of a CTF file, with the length of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Stream {
    Dense(usize),
    Sparse(usize),
}

/// The options for text formats.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TextOptions {
    /// A label such as `utf-8`, `windows-1252` or `shift_jis`.
    pub encoding: Option<String>,
    /// Whether bad records are left out. Otherwise the first is an error.
    pub skips_errors: bool,
    /// The most bytes in a block of several records; 64 KiB by default.
    pub block_bytes: Option<u64>,
    /// CSV and edge lists: what stands between fields. A space means any run of spaces and tabs.
    pub separator: Option<char>,
    /// CSV and edge lists: whether a quote at the start of a field quotes it, as by default, or is text.
    pub quotes: Option<bool>,
    /// CSV: whether a row of bare separators is a row of missing values. By default it is left out, with a warning.
    pub keep_empty_rows: Option<bool>,
    /// CSV: `.` or `,`.
    pub decimal: Option<char>,
    /// CSV: where the names of the columns are.
    pub header: Option<Header>,
    /// CSV: lines to leave out, counted from 1.
    pub skip_lines: Vec<std::ops::Range<u64>>,
    /// Whether `01/02/2024` is in February.
    pub day_first: Option<bool>,
    /// CSV: more cells that mean a missing number.
    pub na_values: Vec<String>,
    /// CSV: the character that escapes a quote, in files that do not double it.
    pub escape: Option<char>,
    /// JSON: the key under which one document has its array of records.
    pub field: Option<String>,
    /// CTF: the streams to take.
    pub streams: Vec<(String, Stream)>,
}

impl TextOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let is_separator = |sign: char| sign.is_ascii() && !['"', '\n', '\r'].contains(&sign);
        ensure!(
            self.separator.is_none_or(is_separator),
            Value,
            "separator must be one ASCII character, and no quote or line end"
        );
        ensure!(
            self.escape.is_none_or(|sign| is_separator(sign) && Some(sign) != self.separator),
            Value,
            "escape must be one ASCII character, and no separator, quote or line end; doubled quotes need no escape"
        );
        ensure!(
            self.decimal.is_none_or(|sign| ['.', ','].contains(&sign)),
            Value,
            "decimal must be \".\" or \",\""
        );
        ensure!(
            self.block_bytes.is_none_or(|bytes| (1..=u32::MAX.into()).contains(&bytes)),
            Value,
            "block_bytes must be from 1 to 2**32 - 1"
        );
        for (name, Stream::Dense(len) | Stream::Sparse(len)) in &self.streams {
            ensure!(
                (1..=i32::MAX as usize).contains(len),
                Value,
                "the stream {name:?} needs a length from 1 to 2**31 - 1"
            );
        }
        Ok(())
    }
}
