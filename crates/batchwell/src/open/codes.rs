//! Codes that do not depend on the data: those of a fixed list of categories, and hashes.

use std::{collections::HashMap, sync::Arc};

use batchwell_column::{
    Buffers, Column, DType, Dense, Field, Kind, Ragged, Result, Strings, Values, bail, ensure,
    error,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};
use serde_json::json;

use crate::{Literal, dataset::value::Value};

/// A fixed list of categories. Each is served as its position in the list.
#[derive(Clone, Debug, PartialEq)]
pub struct Categories {
    names: Vec<Literal>,
    unknown_is_missing: bool,
    is_ordered: bool,
}

impl Categories {
    /// Categories with these names, which are all text or all integers.
    pub fn new(names: impl IntoIterator<Item = impl Into<Literal>>) -> Self {
        Self {
            names: names.into_iter().map(Into::into).collect(),
            unknown_is_missing: false,
            is_ordered: false,
        }
    }

    /// Whether a value that is not in the list is missing. By default it is an error when it is read.
    pub fn unknown_as_missing(self, unknown_is_missing: bool) -> Self {
        Self { unknown_is_missing, ..self }
    }

    /// Whether filters compare the categories by their order in the list, and not by their names.
    pub fn ordered(self, is_ordered: bool) -> Self {
        Self { is_ordered, ..self }
    }

    pub(super) fn are_text(&self) -> bool {
        self.names.iter().all(|name| matches!(name, Literal::Text(_)))
    }

    pub(super) fn to_value(&self) -> serde_json::Value {
        let name = |name: &Literal| match name {
            Literal::Text(text) => json!(String::from_utf8_lossy(text)),
            Literal::Integer(number) => json!(i64::try_from(*number).ok()),
            _ => json!(null),
        };
        let unknown = if self.unknown_is_missing { "missing" } else { "error" };
        json!([self.names.iter().map(name).collect::<Vec<_>>(), unknown, self.is_ordered])
    }

    pub(super) fn from_value(value: serde_json::Value) -> Result<Self> {
        let (names, unknown, is_ordered): (Vec<serde_json::Value>, String, bool) =
            serde_json::from_value(value)
                .map_err(|cause| error!(Value, "this is no list of categories: {cause}"))?;
        let name = |name: &serde_json::Value| {
            name.as_str().map(Literal::from).or(name.as_i64().map(Literal::from))
        };
        let names = names.iter().map(name).collect::<Option<_>>().ok_or_else(mixed_names)?;
        Ok(Self { names, unknown_is_missing: unknown == "missing", is_ordered })
    }

    fn column(&self) -> Result<Column> {
        let text = |name: &Literal| {
            if let Literal::Text(text) = name { String::from_utf8(text.clone()).ok() } else { None }
        };
        let integer = |name: &Literal| {
            if let Literal::Integer(number) = name { i64::try_from(*number).ok() } else { None }
        };
        if let Some(texts) = self.names.iter().map(text).collect::<Option<Vec<_>>>() {
            return Ok(Strings::from_text(texts.iter().map(String::as_str)).into());
        }
        let integers: Vec<i64> =
            self.names.iter().map(integer).collect::<Option<_>>().ok_or_else(mixed_names)?;
        Ok(Dense::from_slice(&integers).into())
    }
}

fn mixed_names() -> batchwell_column::Error {
    error!(Value, "the names of categories must be all text, or all integers of 64 bits")
}

/// Calls `with` on the text of a value. A whole number has its digits, so that 7, 7.0 and "7" agree.
fn spelled<T>(value: Value<'_>, with: impl FnOnce(&[u8]) -> T) -> T {
    match value {
        Value::Text(text) => with(text),
        Value::Integer(number) => with(number.to_string().as_bytes()),
        Value::Float(number) => with((number + 0.0).to_string().as_bytes()),
    }
}

/// `text` without a fraction of zeros, which pandas writes in a column of integers that has gaps.
fn without_zero_fraction(text: &[u8]) -> &[u8] {
    let Some(point) = text.iter().position(|&byte| byte == b'.') else { return text };
    let (whole, fraction) = (&text[..point], &text[point + 1..]);
    let digits = whole.strip_prefix(b"-").unwrap_or(whole);
    let is_whole = !digits.is_empty()
        && !fraction.is_empty()
        && digits.iter().all(u8::is_ascii_digit)
        && fraction.iter().all(|&digit| digit == b'0');
    if is_whole { whole } else { text }
}

enum Rule {
    Listed { codes: HashMap<Vec<u8>, i64>, names: Arc<Column>, unknown_is_missing: bool },
    Hashed(u64),
}

struct ToCodes {
    name: String,
    rule: Rule,
    /// What the stored integers stand for, if they are codes themselves.
    stored_names: Option<Arc<Column>>,
    /// The words that mean a missing value.
    missing: Vec<String>,
}

impl ToCodes {
    fn code(&self, value: Value<'_>) -> Result<i64> {
        let value = match (&self.stored_names, value) {
            (_, Value::Float(number)) if number.is_nan() => None,
            (_, Value::Text(text)) if self.missing.iter().any(|word| word.as_bytes() == text) => {
                None
            }
            (Some(_), Value::Integer(-1)) => None,
            (Some(names), Value::Integer(code)) if (0..names.rows() as i128).contains(&code) => {
                Value::at(names, code as usize)
            }
            _ => Some(value),
        };
        let Some(value) = value else { return Ok(-1) };
        match &self.rule {
            Rule::Hashed(codes) => {
                let hash = |text: &[u8]| xxhash_rust::xxh3::xxh3_64(without_zero_fraction(text));
                Ok((spelled(value, hash) % codes) as i64)
            }
            Rule::Listed { codes, unknown_is_missing, .. } => {
                match spelled(value, |text| codes.get(text).copied()) {
                    Some(code) => Ok(code),
                    None if *unknown_is_missing => Ok(-1),
                    None => bail!(
                        Value,
                        suggest = ["types"],
                        "{:?} has the value {value}, which is not among its categories in types=; add it, or give bw.Category the argument unknown = \"missing\"",
                        self.name
                    ),
                }
            }
        }
    }

    /// `missing` marks rows of `values`, whose items then all get the code -1.
    fn codes(&self, values: Values, missing: Option<&Dense>) -> Result<Values> {
        let (rows, mut shape) = (values.rows(), Vec::new());
        let items = Column::from(match values {
            Values::Ragged(lists) => {
                let (offsets, items) = lists.into_parts();
                return Ok(Ragged::new(offsets, self.codes(items, None)?)?.into());
            }
            Values::Dense(dense) => {
                shape.extend_from_slice(dense.row_shape());
                dense.reshaped(rows * shape.iter().product::<usize>(), &[])?.into()
            }
            other => other,
        });
        let flags = missing.map_or(&[][..], Dense::bytes);
        let code = |item: usize| match flags.get(item * flags.len() / items.rows()) {
            Some(1..) => Ok(-1),
            _ => Value::at(&items, item).map_or(Ok(-1), |value| self.code(value)),
        };
        let codes: Vec<i64> = (0..items.rows()).map(code).collect::<Result<_>>()?;
        Ok(Dense::from_slice(&codes).reshaped(rows, &shape)?.into())
    }
}

impl MapRows for ToCodes {
    fn map(&self, rows: Column, _: &Buffers) -> Result<Column> {
        let mut codes = Column {
            values: self.codes(rows.values, rows.missing.as_ref())?,
            missing: rows.missing,
        };
        if let Some(single) = codes.dense().ok().filter(|dense| dense.row_shape().is_empty()) {
            let flags: Vec<bool> = single.as_slice::<i64>()?.iter().map(|&code| code < 0).collect();
            codes.missing = flags.contains(&true).then(|| Dense::from_flags(&flags));
        }
        Ok(codes)
    }

    fn row_bytes(&self, before: f64) -> f64 {
        before.max(8.0)
    }

    fn describe(&self, to: &mut Fingerprint) {
        match &self.rule {
            Rule::Hashed(codes) => to.numbers(&[*codes]),
            Rule::Listed { names, .. } => to.column(names),
        }
    }
}

/// The field of the codes of `of`, which has the same lists and shapes.
fn field_of_codes(of: &Field) -> Result<Field> {
    let inner = match of.kind.innermost() {
        Kind::Text | Kind::Bytes if !of.is_json => Kind::scalar(DType::I64),
        Kind::Dense(dtype, shape)
            if dtype.is_integer() || dtype.is_float() || *dtype == DType::Bool =>
        {
            Kind::Dense(DType::I64, shape.clone())
        }
        _ => bail!(Type, "only text and numbers can have codes, and this is {}", of.type_name()),
    };
    let mut field = Field::new(&of.name, of.kind.with_innermost(inner));
    field.mask_shape = of.mask_shape.clone();
    Ok(field)
}

pub(super) fn fixed(
    column: ColumnOf,
    categories: &Categories,
    missing: &[String],
) -> Result<ColumnOf> {
    let (names, mut codes) = (Arc::new(categories.column()?), HashMap::new());
    for (name, code) in categories.names.iter().zip(0..) {
        let is_new = spelled(name.value(), |text| codes.insert(text.to_vec(), code)).is_none();
        ensure!(is_new, Value, "the category {} is listed twice", name.value());
    }
    let (own, mut field) = (&column.field, field_of_codes(&column.field)?);
    if field.kind == Kind::scalar(DType::I64) {
        field = field.marking_missing();
    }
    (field.categories, field.is_ordered) = (Some(names.clone()), categories.is_ordered);
    // Labels are matched by their class names, unless the list has none of those.
    let is_listed = |classes: &Arc<Column>| {
        classes.strings().is_ok_and(|classes| classes.iter().any(|name| codes.contains_key(name)))
    };
    let classes =
        own.class_names.clone().filter(|classes| categories.are_text() && is_listed(classes));
    let stored_names = own.categories.clone().or(classes);
    let rule = Rule::Listed { codes, names, unknown_is_missing: categories.unknown_is_missing };
    let change = ToCodes { name: own.name.clone(), rule, stored_names, missing: missing.into() };
    Mapped::column(column, field, change)
}

pub(super) fn hashed(column: ColumnOf, codes: u64, missing: &[String]) -> Result<ColumnOf> {
    ensure!(
        (1..=1 << 63).contains(&codes),
        Value,
        "a hash needs from 1 to 2**63 codes, not {codes}"
    );
    let (own, field) = (&column.field, field_of_codes(&column.field)?);
    let stored_names = own.categories.clone().or(own.class_names.clone());
    let change = ToCodes {
        name: own.name.clone(),
        rule: Rule::Hashed(codes),
        stored_names,
        missing: missing.into(),
    };
    Mapped::column(column, field, change)
}
