//! The arguments for text formats.

use std::ops::Range;

use batchwell::{Header, Stream, TextOptions};

#[derive(clap::Args)]
#[group(id = "text")]
#[command(next_help_heading = "Text formats")]
pub(crate) struct Arguments {
    /// Such as utf-8, windows-1252 or shift_jis
    #[arg(long)]
    encoding: Option<String>,
    /// Leave bad records out
    #[arg(long, value_parser = ["raise", "skip"])]
    on_error: Option<String>,
    /// CSV: what stands between fields; \t is a tab
    #[arg(long, value_parser = |text: &str| text.replace("\\t", "\t").parse::<char>())]
    separator: Option<char>,
    /// CSV: false takes quotes as text
    #[arg(long, value_name = "true|false")]
    quotes: Option<bool>,
    /// CSV: whether a row of bare separators is a row of missing values
    #[arg(long, value_name = "true|false")]
    keep_empty_rows: Option<bool>,
    /// CSV: the decimal sign
    #[arg(long)]
    decimal: Option<char>,
    /// CSV: true, false, or the names of a file that has none, with commas between them
    #[arg(long, value_delimiter = ',')]
    header: Vec<String>,
    /// CSV: lines to leave out, counted from 1, as in 1-3,250
    #[arg(long, value_delimiter = ',', value_name = "LINES", value_parser = lines)]
    skip_lines: Vec<Range<u64>>,
    /// Whether 01/02/2024 is in February
    #[arg(long, value_name = "true|false")]
    day_first: Option<bool>,
    /// CSV: more cells that mean a missing number
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    na_values: Vec<String>,
    /// CTF: the streams to take, as in S0=sparse:943
    #[arg(long, value_delimiter = ',', value_name = "NAME=KIND:LENGTH", value_parser = stream)]
    streams: Vec<(String, Stream)>,
}

fn lines(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..last.parse::<u64>()?.saturating_add(1))
}

fn stream(text: &str) -> Result<(String, Stream), &'static str> {
    let parse = || {
        let (name, form) = text.rsplit_once('=')?;
        match form.split_once(':')? {
            ("dense", len) => Some((name.into(), Stream::Dense(len.parse().ok()?))),
            ("sparse", len) => Some((name.into(), Stream::Sparse(len.parse().ok()?))),
            _ => None,
        }
    };
    parse().ok_or("it should look like S0=sparse:943")
}

impl Arguments {
    pub(crate) fn set(&self, options: &mut TextOptions) {
        (options.encoding, options.skips_errors) =
            (self.encoding.clone(), self.on_error.as_deref() == Some("skip"));
        (options.separator, options.decimal, options.day_first) =
            (self.separator, self.decimal, self.day_first);
        (options.skip_lines, options.na_values, options.streams) =
            (self.skip_lines.clone(), self.na_values.clone(), self.streams.clone());
        (options.quotes, options.keep_empty_rows) = (self.quotes, self.keep_empty_rows);
        options.header = match &self.header[..] {
            [] => None,
            [word] if word == "true" => Some(Header::FirstRow),
            [word] if word == "false" => Some(Header::None),
            names => Some(Header::Names(names.into())),
        };
    }
}
