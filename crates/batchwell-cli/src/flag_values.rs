//! How the value of each kind of option is spelled on the command line.

use batchwell::{OptionKind, path_to_value};
use clap::{
    Arg, ArgAction,
    builder::{BoolValueParser, PathBufValueParser, PossibleValuesParser, TypedValueParser},
};
use serde_json::{Value, json};

type Parse = fn(&str) -> Result<Value, &'static str>;

/// Makes `flag` read values of this kind, each as JSON. A list is read one item at a time.
pub(crate) fn taking(flag: Arg, kind: OptionKind) -> Arg {
    let path = || PathBufValueParser::new().map(|path| path_to_value(&path));
    let one = |flag: Arg, parse: Parse| flag.value_parser(parse);
    let repeated = |flag, parse| one(flag, parse).action(ArgAction::Append);
    let with_commas = |flag, parse| repeated(flag, parse).value_delimiter(',');
    match kind {
        OptionKind::Boolean => flag.value_parser(BoolValueParser::new().map(Value::Bool)),
        OptionKind::Choice(words) => {
            flag.value_parser(PossibleValuesParser::new(words).map(Value::String))
        }
        OptionKind::Path => flag.value_parser(path()),
        OptionKind::Paths => flag.value_parser(path()).action(ArgAction::Append),
        OptionKind::Bytes(_) => one(flag, bytes),
        OptionKind::Text => one(flag, text),
        OptionKind::Character => one(flag, character),
        OptionKind::Settings => repeated(flag, setting),
        OptionKind::Texts => with_commas(flag, text).allow_hyphen_values(true),
        OptionKind::Genes | OptionKind::Header => with_commas(flag, text),
        OptionKind::Columns => with_commas(flag, column),
        OptionKind::Types => with_commas(flag, cast),
        OptionKind::Region => with_commas(flag, region),
        OptionKind::Coords => with_commas(flag, coords),
        OptionKind::Lines => with_commas(flag, lines),
        OptionKind::Streams => with_commas(flag, stream),
        // A kind with no spelling of its own is given as JSON.
        _ => one(flag, |text| text.parse().map_err(|_| "it should be JSON")),
    }
}

/// The value of an option whose flag read these items.
pub(crate) fn list(kind: OptionKind, mut items: Vec<Value>) -> Value {
    let only_word = if items.len() == 1 { items[0].as_str() } else { None };
    match (kind, only_word) {
        (OptionKind::Genes, Some("intersection" | "union")) => items.remove(0),
        (OptionKind::Genes, Some(mask)) if mask.contains("var/") => items.remove(0),
        (OptionKind::Header, Some(word @ ("true" | "false"))) => json!(word == "true"),
        _ => Value::Array(items),
    }
}

fn text(text: &str) -> Result<Value, &'static str> {
    Ok(text.into())
}

fn character(text: &str) -> Result<Value, &'static str> {
    let parsed = text.replace(r"\t", "\t").parse::<char>();
    parsed.map(|sign| json!(sign)).map_err(|_| "it must be one character")
}

fn bytes(word: &str) -> Result<Value, &'static str> {
    let lower = word.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['i', 'b']));
    let bytes = power.zip(number.trim().parse::<f64>().ok());
    bytes
        .map(|(power, count)| json!((count * 1024f64.powi(power as i32)) as u64))
        .ok_or("use a size such as 256MiB")
}

fn setting(text: &str) -> Result<Value, &'static str> {
    text.split_once('=').map(|(name, value)| json!([name, value])).ok_or("it needs an =")
}

fn column(text: &str) -> Result<Value, &'static str> {
    let (name, stored) = text.split_once('=').unwrap_or((text, text));
    Ok(json!([name, stored]))
}

fn cast(text: &str) -> Result<Value, &'static str> {
    let (name, to) = text.rsplit_once('=').ok_or("it should look like x=float32")?;
    Ok(match to.strip_prefix("category:") {
        Some(names) => json!([name, [names.split('|').collect::<Vec<_>>(), "error", false]]),
        None => json!([name, to]),
    })
}

fn region(text: &str) -> Result<Value, &'static str> {
    let parse = || {
        let (name, indices) = text.rsplit_once('=')?;
        let number = |text: &str| {
            if text.is_empty() { Some(None) } else { text.parse::<i64>().ok().map(Some) }
        };
        let (start, stop, step) =
            match indices.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
                [start, stop] => (start, stop, None),
                [start, stop, step] => (start, stop, step),
                _ => return None,
            };
        Some(json!([name, start, stop, u64::try_from(step.unwrap_or(1)).ok()?]))
    };
    parse().ok_or("it should look like lat=10:50")
}

fn coords(text: &str) -> Result<Value, &'static str> {
    let (name, values) =
        text.split_once('=').ok_or("it should look like level=500|850 or lat=30..60")?;
    // A year alone looks like a number.
    let is_time = name.to_lowercase().contains("time");
    let value = |text: &str| match text.parse::<f64>() {
        _ if text.is_empty() => Value::Null,
        Ok(number) if !(is_time && text.len() == 4) => json!(number),
        _ => json!(text),
    };
    Ok(match values.split_once("..") {
        Some((low, high)) => json!([name, "range", [value(low), value(high)]]),
        None if values.contains('|') => {
            json!([name, "list", values.split_terminator('|').map(value).collect::<Vec<_>>()])
        }
        None => json!([name, "one", [value(values)]]),
    })
}

fn lines(text: &str) -> Result<Value, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ends = first.parse::<u64>().ok().zip(last.parse::<u64>().ok());
    ends.map(|(first, last)| json!([first, last.saturating_add(1)]))
        .ok_or("it should look like 1-3 or 250")
}

fn stream(text: &str) -> Result<Value, &'static str> {
    let parse = || {
        let (name, form) = text.rsplit_once('=')?;
        let (kind @ ("dense" | "sparse"), len) = form.split_once(':')? else { return None };
        Some(json!([name, kind == "sparse", len.parse::<usize>().ok()?]))
    };
    parse().ok_or("it should look like S0=sparse:943")
}
