//! Derives columns from the schema, and parses records into them.

use std::{borrow::Cow, ops::Range};

use batchwell_column::{Column, DType, Error, Field, Kind, Result, TimeUnit, bail, error};
use jiter::{Jiter, Peek};

use super::{
    invalid, mend,
    node::{Class, Members, Node},
    reading,
};
use crate::{
    FormatOptions, Hint,
    text::{
        Parse, Parser,
        cells::{Cells, integer_among_floats, parsed_as},
        spelling::{Moment, Number, is_counted},
    },
};

/// The type of a column's innermost values.
#[derive(Clone, Copy, PartialEq)]
enum Leaf {
    Number(DType),
    /// Strings are served as they are, and any other value as its JSON text.
    Text,
    Json,
}

struct Wanted {
    name: String,
    keys: Vec<String>,
    /// The keys that lead on from the objects of a list.
    inner_keys: Vec<String>,
    /// The number of lists around the leaves.
    depth: usize,
    leaf: Leaf,
    kind: Kind,
}

/// Each column's name, and whether it is taken by default. An object is left out if its members are
/// taken.
pub(in crate::text) fn names(object: &Node, options: &FormatOptions) -> Vec<(String, bool)> {
    fn list(
        object: &Node,
        prefix: &str,
        is_default: bool,
        options: &FormatOptions,
        names: &mut Vec<(String, bool)>,
    ) {
        for (key, node) in &object.members.list {
            let name = format!("{prefix}{key}");
            let is_opened = node.classes().count() == 1 && !node.members.list.is_empty();
            let is_whole = !is_opened || options.hint(&name).is_some();
            names.push((name.clone(), is_default && is_whole));
            if is_opened {
                list(node, &(name + "/"), is_default && !is_whole, options, names);
            }
        }
    }
    let mut names = Vec::new();
    list(object, "", true, options, &mut names);
    names
}

fn only_class(node: &Node) -> Result<Option<Class>, ()> {
    let mut classes = node.classes().map(|(class, _)| class);
    let first = classes.next();
    classes.next().map_or(Ok(first), |_| Err(()))
}

/// The nesting depth of a column's lists, and the type of its leaves.
fn shape(
    name: &str,
    top: &Node,
    hint: Option<Hint>,
    warn: &dyn Fn(String),
) -> Result<(usize, Leaf)> {
    let (mut depth, mut node, mut has_null_list) = (0, top, false);
    while let (Ok(Some(Class::List)), Some(items), false) =
        (only_class(node), &node.items, node.is_opaque)
    {
        has_null_list |= depth > 0 && node.has_null;
        (depth, node) = (depth + 1, items);
    }
    let integers =
        node.is_unsigned().map(|is_unsigned| if is_unsigned { DType::U64 } else { DType::I64 });
    let leaf = match (hint, only_class(node)) {
        (Some(Hint::Json), _) => Leaf::Json,
        (Some(Hint::Text), Ok(None | Some(Class::Text)))
            if !(has_null_list || depth > 0 && node.has_null) =>
        {
            Leaf::Text
        }
        (Some(Hint::Text), _) => return Ok((0, Leaf::Text)),
        (Some(Hint::Number(DType::DateTime(unit))), class)
            if matches!(class, Ok(None | Some(Class::Text))) || !is_counted(unit) =>
        {
            return Ok((
                depth,
                Leaf::Number(DType::DateTime(if unit.nanoseconds().is_some() {
                    unit
                } else {
                    TimeUnit::Days
                })),
            ));
        }
        (Some(Hint::Number(to)), _) => {
            return Ok((
                depth,
                Leaf::Number(
                    parsed_as(to)
                        .or(integers.filter(|_| !to.is_float() && !node.has_float))
                        .unwrap_or(DType::F64),
                ),
            ));
        }
        (_, Err(())) if depth == 0 => {
            let mut seen =
                node.classes().map(|(class, sighting)| format!("{} on {sighting}", class.noun()));
            let [first, second] = [(); 2].map(|()| seen.next().unwrap_or_default());
            bail!(
                Format,
                suggest = ["types", "columns"],
                "{name:?} is {first}, but {second}; pass types={{{name:?}: \"json\"}} or \"str\", or leave it out of columns="
            );
        }
        (_, Ok(Some(Class::Number))) if !node.has_float => {
            integers.map_or(Leaf::Json, Leaf::Number)
        }
        (_, Ok(Some(Class::Number))) if node.inexact.is_some() => {
            let leaf = integers.filter(|_| !node.has_fraction).map_or(Leaf::Json, Leaf::Number);
            if let (Some(seen), Leaf::Json) = (&node.inexact, leaf) {
                warn(integer_among_floats(name, seen, "nested values"));
            }
            leaf
        }
        (_, Ok(None)) if depth > 0 && node.has_null => Leaf::Json,
        (_, Ok(None | Some(Class::Number))) => Leaf::Number(DType::F64),
        (_, Ok(Some(Class::Bool))) => Leaf::Number(DType::Bool),
        (_, Ok(Some(Class::Text))) => Leaf::Text,
        (_, _) => Leaf::Json,
    };
    // Only a float can stand for a null inside a list.
    let is_lossy = has_null_list || depth > 0 && node.has_null && leaf != Leaf::Number(DType::F64);
    Ok(if leaf == Leaf::Json || is_lossy { (0, Leaf::Json) } else { (depth, leaf) })
}

/// The keys that lead to a column, those that lead on from the objects of a list, and its node.
fn find<'a>(root: &'a Node, name: &str) -> Option<(Vec<&'a str>, Vec<&'a str>, Cow<'a, Node>)> {
    let direct = root.path(name).map(|(keys, node)| (keys, Vec::new(), Cow::Borrowed(node)));
    direct.or_else(|| {
        root.list_member(name).map(|(outer, inner, node)| (outer, inner, Cow::Owned(node)))
    })
}

/// A parser for the named columns. Their types come from the `joint` schema of all files, and their
/// sizes from the file's `own`.
pub(in crate::text) fn parser(
    joint: &Node,
    own: &Node,
    names: &[String],
    options: &FormatOptions,
    warn: &dyn Fn(String),
) -> Result<Parser> {
    let (mut columns, mut fields) = (Vec::new(), Vec::new());
    for name in names {
        let (keys, inner_keys, node) =
            find(joint, name).ok_or_else(|| error!(Key, "there is no column {name:?}"))?;
        let (depth, leaf) = shape(name, &node, options.hint(name), warn)?;
        let inner = if let Leaf::Number(dtype) = leaf { Kind::scalar(dtype) } else { Kind::Text };
        let mut field =
            Field::new(name, (0..depth).fold(inner, |kind, _| Kind::Ragged(kind.into())));
        field.is_json = leaf == Leaf::Json;
        let own = find(own, name).map(|(.., node)| node);
        let levels =
            std::iter::successors(own.as_deref(), |node| node.items.as_deref()).take(depth + 1);
        let bytes = |(level, node): (usize, &Node)| {
            8 * node.count * u64::from(level > 0)
                + match leaf {
                    _ if level < depth => 0,
                    Leaf::Number(_) if depth == 0 => 8 * node.count,
                    Leaf::Number(_) => 0,
                    _ => node.bytes,
                }
        };
        columns.push(Wanted {
            name: name.clone(),
            keys: keys.into_iter().map(String::from).collect(),
            inner_keys: inner_keys.into_iter().map(String::from).collect(),
            depth,
            leaf,
            kind: field.kind.clone(),
        });
        fields.push((field, levels.enumerate().map(bytes).sum::<u64>() as f64));
    }
    Ok((Box::new(Objects { columns, day_first: options.text.day_first }), fields))
}

struct Objects {
    columns: Vec<Wanted>,
    day_first: Option<bool>,
}

/// A tree of the wanted keys, with the output columns that each key feeds.
#[derive(Default)]
struct Route {
    outputs: Vec<usize>,
    /// The outputs of all keys below this one.
    inner: Vec<usize>,
    members: Members<Route>,
}

impl Route {
    /// Finds the wanted values of an object. As in Python, the last of a repeated key counts.
    fn locate(
        &self,
        json: &mut Jiter<'_>,
        found: &mut [Option<Range<usize>>],
    ) -> Result<(), jiter::JiterError> {
        let (mut guess, mut next) = (0, json.known_object()?.map(|key| self.members.find(key, 0)));
        while let Some(position) = next {
            let (peek, route) =
                (json.peek()?, position.map(|position| &self.members.list[position].1));
            let start = json.current_index();
            route.iter().flat_map(|route| &route.inner).for_each(|&output| found[output] = None);
            match (peek, route) {
                (Peek::Object, Some(route)) if !route.inner.is_empty() => {
                    route.locate(json, found)?
                }
                (Peek::String, _) => json.known_bytes().map(drop)?,
                _ if peek.is_num() => json.known_number_bytes(peek).map(drop)?,
                _ => json.known_skip(peek)?,
            }
            for &output in route.iter().flat_map(|route| &route.outputs) {
                found[output] = (peek != Peek::Null).then(|| start..json.current_index());
            }
            guess = position.map_or(guess, |position| position + 1);
            next = json.next_key()?.map(|key| self.members.find(key, guess));
        }
        Ok(())
    }
}

fn integer(text: &[u8]) -> Option<i128> {
    let digits = text.strip_prefix(b"-");
    let magnitude = digits.unwrap_or(text).iter().try_fold(0u64, |value, digit| {
        value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    })?;
    Some(if digits.is_some() { -i128::from(magnitude) } else { magnitude.into() })
}

impl Objects {
    /// Parses `text` and adds it to `cells`. Returns `None` if it does not fit `dtype`.
    #[inline]
    fn number(&self, text: &[u8], dtype: DType, cells: &mut Cells) -> Option<()> {
        let quoted = text.strip_prefix(b"\"").map(|rest| rest[..rest.len() - 1].trim_ascii());
        let whole = || match (text, quoted) {
            (b"true" | b"false", _) => Some((text == b"true").into()),
            (_, Some(quoted)) => Number::read(quoted, b'.')?.truncated(),
            _ => integer(text).or_else(|| Number::read(text, b'.')?.truncated()),
        };
        match dtype {
            DType::Bool => cells.push(u8::from(text == b"true")),
            DType::F32 | DType::F64 if text == b"null" => cells.push_float(f64::NAN, dtype)?,
            DType::F32 | DType::F64 => {
                let spelled = || Number::read(quoted?, b'.')?.float();
                let value = fast_float2::parse(quoted.unwrap_or(text)).ok().or_else(spelled);
                cells.push_float(value.or_else(|| Some(whole()? as f64))?, dtype)?
            }
            _ if dtype.is_integer() => cells.push_integer(whole()?, dtype)?,
            _ => {
                let unescaped = match quoted {
                    Some(_) => reading(text).next_str().ok()?.to_owned(),
                    None => String::from_utf8_lossy(text).into(),
                };
                let read =
                    |day_first| Moment::read(unescaped.trim().as_bytes(), day_first)?.count(dtype);
                cells.push(self.day_first.map_or_else(
                    || read(true).filter(|&count| Some(count) == read(false)),
                    read,
                )?);
            }
        }
        Some(())
    }

    #[inline]
    fn leaf(&self, text: &[u8], leaf: Leaf, cells: &mut Cells) -> Option<()> {
        match (leaf, text) {
            (Leaf::Number(dtype), _) => return self.number(text, dtype, cells),
            (Leaf::Text, [b'"', inner @ .., b'"']) if memchr::memchr(b'\\', inner).is_none() => {
                cells.push_text(inner)
            }
            (Leaf::Text, [b'"', ..]) => cells.push_text(reading(text).next_str().ok()?.as_bytes()),
            _ => cells.push_text(text),
        }
        Some(())
    }

    fn list(
        &self,
        json: &mut Jiter<'_>,
        level: usize,
        wanted: &Wanted,
        cells: &mut Cells,
    ) -> Option<()> {
        let (mut next, mut count) = (json.next_array().ok()?, 0);
        while let Some(peek) = next {
            let start = json.current_index();
            match peek {
                _ if level + 1 < wanted.depth => self.list(json, level + 1, wanted, cells)?,
                _ if peek.is_num() => {
                    self.leaf(json.known_number_bytes(peek).ok()?, wanted.leaf, cells)?
                }
                _ => json
                    .known_skip(peek)
                    .ok()
                    .and_then(|()| self.leaf(json.slice_to_current(start), wanted.leaf, cells))?,
            }
            (next, count) = (json.array_step().ok()?, count + 1);
        }
        cells.end_list(level, count);
        Some(())
    }
}

impl Parse for Objects {
    fn parse_variant(&self, column: usize) -> Option<&'static str> {
        let is_date = matches!(self.columns[column].leaf, Leaf::Number(DType::DateTime(_)));
        (is_date && self.day_first == Some(false)).then_some("month first")
    }

    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, Error)> {
        self.parse_sound(records, columns).or_else(|_| {
            let mended: Vec<_> =
                records.iter().map(|record| mend::without_lone_surrogates(record)).collect();
            let records = mended
                .iter()
                .zip(records)
                .map(|(mended, record)| mended.as_deref().unwrap_or(record));
            self.parse_sound(&records.collect::<Vec<_>>(), columns)
        })
    }
}

impl Objects {
    fn parse_sound(
        &self,
        records: &[&[u8]],
        columns: &[usize],
    ) -> Result<Vec<Column>, (usize, Error)> {
        let (wanted, mut root) = (
            columns.iter().map(|&column| &self.columns[column]).collect::<Vec<_>>(),
            Route::default(),
        );
        for (output, column) in wanted.iter().enumerate() {
            let mut route = &mut root;
            for key in &column.keys {
                route.inner.push(output);
                let position = route.members.find_or_add(key, 0);
                route = &mut route.members.list[position].1;
            }
            route.outputs.push(output);
        }
        let mut all: Vec<Cells> =
            wanted.iter().map(|column| Cells::new(&column.kind, records.len())).collect();
        let (mut found, mut members) = (vec![None; wanted.len()], Vec::new());
        for (row, record) in records.iter().enumerate() {
            let mut json = reading(record.trim_ascii_start());
            let record = record.trim_ascii_start();
            root.locate(&mut json, &mut found).map_err(|failure| (row, invalid(failure)))?;
            for ((column, cells), found) in wanted.iter().zip(&mut all).zip(&mut found) {
                let Some(mut text) = found.take().map(|range| &record[range]) else {
                    cells.push_missing(row);
                    continue;
                };
                if !column.inner_keys.is_empty() {
                    members.clear();
                    mend::members_alone(&mut reading(text), &column.inner_keys, &mut members)
                        .map_err(|failure| (row, invalid(failure)))?;
                    text = &members;
                }
                let fits = if column.depth == 0 {
                    self.leaf(text, column.leaf, cells)
                } else {
                    self.list(&mut reading(text), 0, column, cells)
                };
                if fits.is_none() {
                    let (Wanted { name, kind, .. }, text) = (column, String::from_utf8_lossy(text));
                    let (hint, options) = match column.leaf {
                        Leaf::Number(DType::DateTime(_)) => {
                            (", pass day_first=", &["types", "day_first", "on_error"][..])
                        }
                        _ => ("", &["types", "on_error"][..]),
                    };
                    let unfit = error!(
                        Format,
                        "{name:?} is {text:.60}, which is no {kind}; change types={hint}, or pass on_error=\"skip\""
                    );
                    return Err((row, unfit.suggesting(options)));
                }
            }
        }
        Cells::finish(all)
    }
}
