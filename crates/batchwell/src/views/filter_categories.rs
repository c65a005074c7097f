//! Makes a condition follow what the writer said of a column's categories: their names and their order.

use batchwell_column::{Column, Field, Result, bail, text};

use super::{Comparison, Condition};
use crate::{Dataset, Literal, dataset::value::Value};

/// The position of `wanted` among `names`.
fn position(names: &Column, wanted: &Literal) -> Option<usize> {
    let is_wanted =
        |name: Value<'_>| name.compare(wanted.value()).is_some_and(|order| order.is_eq());
    (0..names.rows()).find(|&row| Value::at(names, row).is_some_and(is_wanted))
}

fn is_ascending(names: &Column) -> bool {
    let values = (0..names.rows()).filter_map(|row| Value::at(names, row));
    values.is_sorted_by(|a, b| a.compare(*b).is_some_and(|order| order.is_le()))
}

fn shown(names: &Column) -> String {
    text::list((0..names.rows()).filter_map(|row| Value::at(names, row)))
}

fn literal(value: Value<'_>) -> Literal {
    match value {
        Value::Integer(number) => Literal::Integer(number),
        Value::Float(number) => Literal::Float(number),
        Value::Text(text) => Literal::Text(text.into()),
    }
}

/// The values to compare `field` with in place of `given`. A name that it does not have is noted.
fn named(field: &Field, given: &[Literal], notes: &mut Vec<String>) -> Vec<Literal> {
    let Some(names) = field.categories.as_ref().or(field.class_names.as_ref()) else {
        return given.into();
    };
    let mut note = |unknown: Vec<Value<'_>>| {
        if !unknown.is_empty() {
            let unknown = text::list(unknown);
            notes.push(format!(
                "{:?} has no category {unknown}; it has {}",
                field.name,
                shown(names)
            ));
        }
    };
    let Ok(strings) = names.strings() else {
        // Each search takes a pass over the names, so a long list is not checked.
        let checked = given.iter().filter(|_| given.len() <= 16);
        let numbers =
            checked.filter(|name| matches!(name, Literal::Integer(_) | Literal::Float(_)));
        note(numbers.filter(|name| position(names, name).is_none()).map(Literal::value).collect());
        return given.into();
    };
    let codes: std::collections::HashMap<&[u8], i128> = strings.iter().zip(0..).collect();
    let code = |name: &Literal| {
        if let Literal::Text(text) = name { Some(codes.get(&text[..]).copied()) } else { None }
    };
    note(given.iter().filter(|name| code(name) == Some(None)).map(Literal::value).collect());
    let meant = |name: &Literal| match code(name) {
        Some(code) if field.categories.is_none() => Literal::Integer(code.unwrap_or(i128::MIN)),
        _ => name.clone(),
    };
    given.iter().map(meant).collect()
}

/// A comparison by order, such as `>=`.
fn ordered(
    field: &Field,
    how: Comparison,
    given: &Literal,
    notes: &mut Vec<String>,
) -> Result<Condition> {
    let (name, is_text) = (field.name.clone(), matches!(given, Literal::Text(_)));
    match field.categories.as_ref().filter(|_| field.is_ordered).map(|names| (names, position(names, given))) {
        Some((names, Some(limit))) => {
            let passes = |&code: &usize| how.holds(Value::Integer(code as i128), Value::Integer(limit as i128));
            let passing = (0..names.rows()).filter(passes).filter_map(|code| Value::at(names, code));
            return Ok(Condition::IsIn(name, passing.map(literal).collect()));
        }
        Some((names, None)) if is_text == names.strings().is_ok() && (is_text || !is_ascending(names)) => {
            bail!(Key, "{name:?} has no category {}, so it has no place in the order {}", given.value(), shown(names));
        }
        None if field.is_ordered && is_text => notes.push(format!(
            "the file gives {name:?} an order of its own, but it is compared as text; types={{{name:?}: bw.Category([...], ordered=True)}} gives that order, and \"str\" silences this"
        )),
        _ => {}
    }
    Ok(Condition::Compare(name, how, given.clone()))
}

impl Dataset {
    pub(super) fn with_categories_resolved(
        &self,
        condition: &Condition,
        notes: &mut Vec<String>,
    ) -> Result<Condition> {
        let field = |name| self.table().column(name).map(|column| &column.field);
        let mut each = |parts: &[Condition]| {
            parts
                .iter()
                .map(|part| self.with_categories_resolved(part, notes))
                .collect::<Result<_>>()
        };
        Ok(match condition {
            Condition::All(parts) => Condition::All(each(parts)?),
            Condition::Any(parts) => Condition::Any(each(parts)?),
            Condition::Not(inner) => {
                Condition::Not(self.with_categories_resolved(inner, notes)?.into())
            }
            Condition::IsIn(name, given) => {
                Condition::IsIn(name.clone(), named(field(name)?, given, notes))
            }
            Condition::Compare(name, how @ (Comparison::Equal | Comparison::NotEqual), given) => {
                let meant = named(field(name)?, std::slice::from_ref(given), notes).remove(0);
                Condition::Compare(name.clone(), *how, meant)
            }
            Condition::Compare(name, how, given) => ordered(field(name)?, *how, given, notes)?,
            other => other.clone(),
        })
    }
}
