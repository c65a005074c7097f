//! The options for JSON, CSV, plain text, CTF and edge lists.

use serde_json::{Value, from_value, json};

use crate::{
    format::{
        declaration::{Accessor, Declaration, Effect, OptionKind, is_choice},
        options::FormatOptions,
        text_options::{Header, Stream},
    },
    option_field,
};

const ANY_TEXT: &[&str] = &["jsonl", "csv", "text", "ctf", "edgelist"];
const SKIPPING: &[&str] = &[
    "jsonl", "csv", "text", "ctf", "edgelist", "images", "audio", "video", "lerobot", "tar", "zip",
];
const CSV: &[&str] = &["csv"];
const SEPARATED: &[&str] = &["csv", "edgelist"];

const ON_ERROR: Accessor<FormatOptions> = Accessor {
    get: |options| json!(if options.text.skips_errors { "skip" } else { "raise" }),
    set: |options, value| is_choice(value, "skip").map(|skips| options.text.skips_errors = skips),
};

const HEADER: Accessor<FormatOptions> = Accessor {
    get: |options| match &options.text.header {
        None => Value::Null,
        Some(Header::FirstRow) => json!(true),
        Some(Header::None) => json!(false),
        Some(Header::Names(names)) => json!(names),
    },
    set: |options, value| {
        options.text.header = match value {
            Value::Null => None,
            Value::Bool(true) => Some(Header::FirstRow),
            Value::Bool(false) => Some(Header::None),
            names => Some(Header::Names(from_value(names)?)),
        };
        Ok(())
    },
};

const SKIP_LINES: Accessor<FormatOptions> = Accessor {
    get: |options| {
        options.text.skip_lines.iter().map(|lines| json!([lines.start, lines.end])).collect()
    },
    set: |options, value| {
        let lines = from_value::<Vec<(u64, u64)>>(value)?.into_iter();
        options.text.skip_lines = lines.map(|(start, end)| start..end).collect();
        Ok(())
    },
};

const STREAMS: Accessor<FormatOptions> = Accessor {
    get: |options| {
        let stream = |(name, stream): &(String, Stream)| match stream {
            Stream::Dense(len) => json!([name, false, len]),
            Stream::Sparse(len) => json!([name, true, len]),
        };
        options.text.streams.iter().map(stream).collect()
    },
    set: |options, value| {
        let stream = |(name, is_sparse, len)| {
            (name, if is_sparse { Stream::Sparse(len) } else { Stream::Dense(len) })
        };
        options.text.streams = from_value::<Vec<_>>(value)?.into_iter().map(stream).collect();
        Ok(())
    },
};

/// Every option for text changes the index, which holds the records' positions and types.
const fn declare(
    name: &'static str,
    kind: OptionKind,
    formats: &'static [&'static str],
    accessor: Accessor<FormatOptions>,
) -> Declaration<FormatOptions> {
    Declaration::new(name, kind, accessor)
        .only_for(formats)
        .changes(Effect::Index)
        .heading("Text formats")
}

pub(super) const OPTIONS: &[Declaration<FormatOptions>] = &[
    declare("encoding", OptionKind::Text, ANY_TEXT, option_field!(text.encoding))
        .help("Such as utf-8, windows-1252 or shift_jis")
        .advised_value("NAME"),
    declare("on_error", OptionKind::Choice(&["raise", "skip"]), SKIPPING, ON_ERROR)
        .help("Leave bad records out, and serve fillers for pictures and sound that cannot be decoded")
        .advised_value("skip"),
    declare("block_bytes", OptionKind::Bytes(0), ANY_TEXT, option_field!(text.block_bytes))
        .help("The most bytes in a block of several records [default: 64KiB]")
        .value_name("SIZE"),
    declare("separator", OptionKind::Character, SEPARATED, option_field!(text.separator))
        .help(r"CSV and edge lists: what stands between fields; \t is a tab")
        .advised_value("SIGN"),
    declare("quotes", OptionKind::Boolean, SEPARATED, option_field!(text.quotes))
        .help("CSV and edge lists: false takes quotes as text"),
    declare("escape", OptionKind::Character, CSV, option_field!(text.escape))
        .help("CSV: the character that escapes a quote, in files that do not double it")
        .advised_value("SIGN"),
    declare("field", OptionKind::Text, &["jsonl"], option_field!(text.field))
        .help("JSON: the key under which one document has its array of records")
        .advised_value("KEY"),
    declare("keep_empty_rows", OptionKind::Boolean, CSV, option_field!(text.keep_empty_rows))
        .help("CSV: whether a row of bare separators, or a blank line in one column, is a row of missing values"),
    declare("decimal", OptionKind::Character, CSV, option_field!(text.decimal))
        .help("CSV: the decimal sign")
        .advised_value("SIGN"),
    declare("header", OptionKind::Header, CSV, HEADER)
        .help("CSV: true, false, or the names of a file that has none, with commas between them")
        .advised_value("true|false|NAMES"),
    declare("skip_lines", OptionKind::Lines, CSV, SKIP_LINES)
        .help("CSV: lines to leave out, counted from 1, as in 1-3,250")
        .value_name("LINES")
        .advised_value("FIRST-LAST,LINE"),
    declare("day_first", OptionKind::Boolean, &["csv", "jsonl"], option_field!(text.day_first))
        .help("Whether 01/02/2024 is in February"),
    declare("na_values", OptionKind::Texts, CSV, option_field!(text.na_values))
        .help("CSV: more cells that mean a missing number")
        .advised_value("A,B"),
    declare("streams", OptionKind::Streams, &["ctf"], STREAMS)
        .help("CTF: the streams to take, as in S0=sparse:943")
        .value_name("NAME=KIND:LENGTH"),
];
