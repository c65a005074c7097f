//! Writes a portable index for `tests/save_release.py`, with options that `batchwell index` lacks.
//!
//! The arguments are the index, the options of `bw.open` as JSON, and the sources.

use std::path::PathBuf;

use batchwell::{Header, Open, Stream, Type};
use serde_json::{Map, Value};

fn read<T: serde::de::DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

fn with_option(open: Open, (name, value): (&String, &Value)) -> Open {
    let entries = || read::<Map<_, _>>(value).into_iter();
    match name.as_str() {
        "columns" => open.columns(read::<Vec<String>>(value)),
        "format" => open.format(read::<String>(value)),
        "types" => entries().fold(open, |open, (column, to)| {
            open.cast(column, read::<String>(&to).parse::<Type>().unwrap())
        }),
        // These leave the index as it is.
        "decode" | "dense" | "dim" | "genes" | "rows" => open,
        name => open.text(|text| match name {
            "block_bytes" => text.block_bytes = read(value),
            "day_first" => text.day_first = read(value),
            "decimal" => text.decimal = read(value),
            "encoding" => text.encoding = read(value),
            "keep_empty_rows" => text.keep_empty_rows = read(value),
            "na_values" => text.na_values = read(value),
            "on_error" => text.skips_errors = value == "skip",
            "quotes" => text.quotes = read(value),
            "separator" => text.separator = read(value),
            "header" => {
                text.header = Some(match value.as_bool() {
                    Some(true) => Header::FirstRow,
                    Some(false) => Header::None,
                    None => Header::Names(read(value)),
                })
            }
            "skip_lines" => {
                text.skip_lines = match value.as_u64() {
                    Some(count) => vec![1..count + 1],
                    None => read::<Vec<u64>>(value).into_iter().map(|n| n..n + 1).collect(),
                }
            }
            "streams" => {
                for (stream, form) in entries() {
                    let (kind, len): (String, usize) = read(&form);
                    let form = if kind == "sparse" { Stream::Sparse } else { Stream::Dense };
                    text.streams.push((stream, form(len)));
                }
            }
            _ => panic!("there is no option {name}"),
        }),
    }
}

fn main() -> batchwell::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let options: Map<_, _> = serde_json::from_str(&arguments[2]).unwrap();
    let sources: Vec<PathBuf> = arguments[3..].iter().map(PathBuf::from).collect();
    let open = options.iter().fold(Open::new(), with_option);
    open.write_index(&sources, arguments[1].as_ref()).map(drop)
}
