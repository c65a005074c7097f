//! Hive's partition columns, whose values are in the names of folders such as `day=2024-01-31`.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use batchwell_column::{
    Column, DType, Dense, Field, NOT_A_TIME, Result, Strings, TimeUnit, error, float_keeps_digits,
};
use batchwell_engine::{ColumnOf, Repeated};
use batchwell_formats::Hint;
use percent_encoding::percent_decode_str;

use crate::Literal;

/// How Hive spells a missing value.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// How older versions of DuckDB spell one. Among text, it is text.
const NULL_AMONG_NUMBERS: &str = "NULL";

/// One partition column.
pub(super) struct Key {
    pub(super) name: String,
    /// For each file, the value, which is `None` if it is null. The outer `None` is a file with no such folder.
    values: Vec<Option<Option<String>>>,
}

/// The keys in the paths of `files`, in the order of their first folders.
pub(super) fn keys<'a>(files: impl ExactSizeIterator<Item = &'a str>) -> Vec<Key> {
    let (count, mut keys) = (files.len(), Vec::<Key>::new());
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    for (nth, file) in files.enumerate().filter(|(_, file)| file.contains('=')) {
        let folders = Path::new(file).parent().into_iter().flatten();
        for (name, value) in folders.filter_map(|folder| folder.to_str()?.split_once('=')) {
            let name = decoded(name);
            let position = keys.iter().position(|key| key.name == name).unwrap_or_else(|| {
                keys.push(Key { name, values: vec![None; count] });
                keys.len() - 1
            });
            keys[position].values[nth] = Some((value != NULL).then(|| decoded(value)));
        }
    }
    keys
}

/// Parses every value, or none. A null becomes `null`.
fn all<T: Copy>(
    texts: &[Option<&str>],
    null: T,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<Vec<T>> {
    texts.iter().map(|text| text.map_or(Some(null), &parse)).collect()
}

fn times(texts: &[Option<&str>]) -> Option<Dense> {
    let nanoseconds = |text: &str| {
        Literal::time_of(text).filter(|_| text.len() >= 10 && text.as_bytes()[4] == b'-')
    };
    let has_time = texts.iter().flatten().any(|text| text.len() > 10);
    let units = if has_time {
        &[TimeUnit::Microseconds, TimeUnit::Nanoseconds][..]
    } else {
        &[TimeUnit::Days]
    };
    units.iter().find_map(|&unit| {
        let length = i128::from(unit.nanoseconds()?);
        let count = |text: &str| {
            (nanoseconds(text).filter(|time| time % length == 0)? / length).try_into().ok()
        };
        let counts = Dense::from_slice(&all(texts, NOT_A_TIME, count)?);
        Dense::new(DType::DateTime(unit), texts.len(), &[], counts.into_buffer()).ok()
    })
}

/// Whether two spellings stand for one number, as the versions `1.1` and `1.10` would.
fn merges(texts: &[Option<&str>], values: &[f64]) -> bool {
    let mut spellings = HashMap::new();
    texts
        .iter()
        .zip(values)
        .any(|(text, value)| *spellings.entry(value.to_bits()).or_insert(text) != text)
}

/// The values as the first type that holds them all. Unless a type is `asked`, `007` is text.
fn numbers(texts: &[Option<&str>], asked: Option<DType>) -> Option<Dense> {
    if let Some(DType::DateTime(_)) = asked {
        return times(texts);
    }
    let is_asked = asked.is_some();
    let is_plain = |text: &str| {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        is_asked || matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..])
    };
    let float = |text: &str| {
        let value = text.parse().ok().filter(|_| is_plain(text))?;
        let is_float = match text.parse::<i128>() {
            Ok(_) => {
                asked.is_some_and(DType::is_float) || float_keeps_digits(value, text.as_bytes())
            }
            Err(_) => is_asked || text.contains('.'),
        };
        is_float.then_some(value)
    };
    let floats = || all(texts, f64::NAN, float).filter(|values| is_asked || !merges(texts, values));
    let flag = |text: &str| text.to_lowercase().parse().ok();
    let signed = all(texts, 0i64, |text| text.parse().ok().filter(|_| is_plain(text)));
    let unsigned = || all(texts, 0u64, |text| text.parse().ok().filter(|_| is_plain(text)));
    signed
        .map(|values| Dense::from_slice(&values))
        .or_else(|| Some(Dense::from_slice(&unsigned()?)))
        .or_else(|| Some(Dense::from_slice(&floats()?)))
        .or_else(|| Some(Dense::from_flags(&all(texts, false, flag)?)))
        .or_else(|| times(texts))
}

impl Key {
    pub(super) fn is_in(&self, file: usize) -> bool {
        self.values[file].is_some()
    }

    /// The name of a folder that shows the key, if its value differs between files.
    pub(super) fn varying_example(&self) -> Option<String> {
        let distinct: HashSet<_> = self.values.iter().collect();
        let value = self.values.iter().flatten().flatten().next().filter(|_| distinct.len() > 1)?;
        Some(format!("{}={value}", self.name))
    }

    /// The value in each file, with the type that `hint` asks for or that fits them all.
    pub(super) fn typed(&self, hint: Option<Hint>) -> Result<Values> {
        let texts: Vec<Option<&str>> =
            self.values.iter().map(|value| value.as_ref()?.as_deref()).collect();
        let known: Vec<Option<&str>> =
            texts.iter().map(|text| text.filter(|text| *text != NULL_AMONG_NUMBERS)).collect();
        let numbers = match hint {
            Some(Hint::Text | Hint::Json | Hint::Cells) => None,
            None => numbers(&known, None),
            Some(Hint::Number(to)) => Some(numbers(&known, Some(to)).ok_or_else(|| {
                error!(
                    Value,
                    suggest = ["types"],
                    "the folders of {:?} have a value that is no {to}; change types=",
                    self.name
                )
            })?),
        };
        let texts = if numbers.is_some() { known } else { texts };
        let flags: Vec<bool> = texts.iter().map(Option::is_none).collect();
        let text = || Strings::from_text(texts.iter().map(|text| text.unwrap_or_default())).into();
        let values = Column {
            values: numbers.map_or_else(text, Into::into),
            missing: flags.contains(&true).then(|| Dense::from_flags(&flags)),
        };
        Ok(Values { field: Field::of(&self.name, &values), values })
    }
}

/// The typed value of one key in each file.
pub(super) struct Values {
    field: Field,
    values: Column,
}

impl Values {
    /// The column of one file, which has this many rows.
    pub(super) fn of_file(&self, file: usize, rows: u64) -> Result<ColumnOf> {
        let value = self.values.take(&[file as u64], &batchwell_column::Buffers::unpooled())?;
        Ok(Repeated::column(self.field.clone(), value, [rows]))
    }

    /// The column of all files, which have these numbers of rows.
    pub(super) fn of_all(self, rows: impl IntoIterator<Item = u64>) -> ColumnOf {
        Repeated::column(self.field, self.values, rows)
    }
}
