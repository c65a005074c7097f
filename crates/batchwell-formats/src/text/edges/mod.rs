//! Edge lists: a line for each edge, with its source, its target and any further fields.

mod columns;
mod syntax;

use batchwell_column::{Column, DType, Error, Field, Kind, Result, bail, ensure, error};
pub(super) use columns::{Class, Columns};
use syntax::Syntax;

use super::{
    Dialect, Found, MOST_COLUMNS, Parse, Parser, Schema,
    cells::{Cells, integer_among_floats},
    contents::Survey,
    csv::is_missing,
    lines::Lines,
};
use crate::{FormatOptions, Hint};

/// The layout is inferred from this many lines.
const SAMPLED_LINES: usize = 1000;

/// Parses a plain integer. `007` and `+7` are not parsed, since as ids they differ from `7`.
fn integer(field: &[u8]) -> Option<i64> {
    let digits = field.strip_prefix(b"-").unwrap_or(field);
    let is_plain = matches!(digits, [b'1'..=b'9', ..]) || field == b"0";
    std::str::from_utf8(field).ok().filter(|_| is_plain)?.parse().ok()
}

/// An id may be written as a float too, as `numpy.savetxt` does.
fn id(field: &[u8]) -> Option<i64> {
    let whole = || {
        fast_float2::parse::<f64, _>(field)
            .ok()
            .filter(|id| id.fract() == 0.0 && id.abs() < 9e15 && field.contains(&b'.'))
    };
    integer(field).or_else(|| whole().map(|id| id as i64))
}

pub(super) fn name(column: usize) -> String {
    ["source", "target"].get(column).map_or_else(|| format!("column_{column}"), |&name| name.into())
}

pub(super) struct EdgeList {
    lines: Lines,
    syntax: Syntax,
    /// The number of fields in an edge.
    count: usize,
    /// Whether the sources, and the targets, are integers.
    is_numbered: [bool; 2],
}

impl EdgeList {
    /// Infers the layout that most of the first lines have, so that a bad line is reported even if
    /// it is the first.
    pub(super) fn new(
        (head, is_all): (&[u8], bool),
        newline: u8,
        options: &FormatOptions,
        warnings: &mut Vec<String>,
    ) -> Self {
        let whole_lines =
            if is_all { head } else { &head[..memchr::memrchr(newline, head).unwrap_or(0)] };
        let syntax =
            Syntax::of(&mut whole_lines.split(|&byte| byte == newline), &options.text, warnings);
        let edges = head
            .split(|&byte| byte == newline)
            .map(|line| syntax.fields(line))
            .filter(|edge| edge.len() >= 2);
        let edges: Vec<_> = edges.take(SAMPLED_LINES).collect();
        let as_long = |count: &usize| edges.iter().filter(|edge| edge.len() == *count).count();
        let is_numbered = |end: usize| {
            let integers = edges.iter().filter(|edge| id(edge[end]).is_some()).count();
            let is_text = (0..2).any(|end| options.hint(&name(end)) == Some(Hint::Text));
            2 * integers >= edges.len() && !is_text
        };
        let count = edges.iter().map(|edge| edge.len()).rev().max_by_key(as_long).unwrap_or(2);
        Self { lines: Lines(newline), syntax, count, is_numbered: [0, 1].map(is_numbered) }
    }

    fn check(&self, edge: &[&[u8]]) -> Result<()> {
        let quoted =
            |field: &[u8]| format!("{:?}", format!("{:.60}", String::from_utf8_lossy(field)));
        if edge.len() != self.count {
            let (line, count) = (quoted(&edge.join(&b' ')), self.count);
            let problem = format!("an edge needs {count} fields, and {line} has {}", edge.len());
            ensure!(
                !edge[0].iter().any(|byte| b",;".contains(byte)),
                Format,
                suggest = ["separator", "format"],
                "{problem}; pass its separator=, or for a table with a header, format=\"csv\""
            );
            bail!(Format, "{problem}");
        }
        let is_called = |names: &[&str; 2]| {
            (0..2).all(|end| edge[end].eq_ignore_ascii_case(names[end].as_bytes()))
        };
        if [["source", "target"], ["src", "dst"], ["from", "to"]].iter().any(is_called) {
            bail!(
                Format,
                suggest = ["format"],
                "it is a heading; start it with #, or pass format=\"csv\""
            );
        }
        match (0..2).find(|&end| self.is_numbered[end] && id(edge[end]).is_none()) {
            None => Ok(()),
            Some(end) => Err(error!(
                Format,
                suggest = ["types"],
                "the {} {} is not an integer, as the others are; start a heading with #, or take ids as names with types={{\"source\": \"str\"}}",
                name(end),
                quoted(edge[end])
            )),
        }
    }
}

impl Dialect for EdgeList {
    fn cut(&self, text: &[u8], is_first: bool) -> usize {
        self.lines.cut(text, is_first)
    }

    fn survey(&self, found: &mut Found<'_>) -> Result<Schema> {
        if self.count > MOST_COLUMNS {
            bail!(
                Format,
                "its lines have over {MOST_COLUMNS} fields; an edge list has one edge on each line"
            );
        }
        let mut columns = Columns::new(self.syntax, self.count, self.is_numbered);
        let text = &found.chunk.text;
        if found.chunk.address == 0 && text.starts_with(b"%%MatrixMarket") {
            bail!(
                Format,
                "it is a Matrix Market file, not an edge list; read it with scipy.io.mmread"
            );
        }
        for line in found.lines() {
            let edge = self.syntax.fields(&text[line.clone()]);
            if edge.is_empty() {
                continue;
            }
            match found.check_text(&line).and_then(|()| self.check(&edge)) {
                Ok(()) => {
                    columns.add(&edge, &mut || found.sighting(line.start));
                    found.records.spans.push(line);
                }
                Err(reason) => found.reject(line.start, reason)?,
            }
        }
        Ok(Schema(Survey::Edges(columns)))
    }
}

struct Fields {
    syntax: Syntax,
    /// For each column, the position of its field in a line, and its kind.
    columns: Vec<(usize, Kind)>,
}

impl Parse for Fields {
    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, Error)> {
        let mut all: Vec<Cells> = columns
            .iter()
            .map(|&column| Cells::new(&self.columns[column].1, records.len()))
            .collect();
        for (row, edge) in records.iter().map(|line| self.syntax.fields(line)).enumerate() {
            for (cells, (at, kind)) in
                all.iter_mut().zip(columns.iter().map(|&column| &self.columns[column]))
            {
                let pushed = edge.get(*at).and_then(|field| match kind.dtype() {
                    Some(_) if is_missing(field, &[]) => {
                        cells.push_missing(row);
                        Some(())
                    }
                    Some(DType::I64) => cells.push_integer(id(field)?.into(), DType::I64),
                    Some(dtype) => cells.push_float(fast_float2::parse(field).ok()?, dtype),
                    None => {
                        cells.push_text(field);
                        Some(())
                    }
                });
                pushed.ok_or_else(|| {
                    (row, error!(Format, "it is no longer the edge that was indexed"))
                })?;
            }
        }
        Cells::finish(all)
    }
}

/// A parser for the named columns. `joint` has the classes that fit all files, and `own` has this
/// file's.
pub(super) fn parser(
    (joint, own): (&Columns, &Columns),
    names: &[String],
    options: &FormatOptions,
    bytes: f64,
    warn: &dyn Fn(String),
) -> Result<Parser> {
    let column = |wanted: &String| {
        let Some(at) = (0..own.len()).find(|&at| name(at) == *wanted) else {
            bail!(Key, "its edges have no field {wanted:?}")
        };
        let kind = match (options.hint(wanted), joint.class(at)) {
            (Some(Hint::Text), _) => Kind::Text,
            (_, Class::Text) => {
                if let Some((sighting, word)) = joint.stray_word(at) {
                    warn(format!(
                        "{wanted:?} looks like numbers, but stays text since it is {word:?} on {sighting}; types={{{wanted:?}: \"str\"}} silences this"
                    ));
                }
                Kind::Text
            }
            (None, Class::Float) if joint.inexact(at).is_some() => {
                joint
                    .inexact(at)
                    .iter()
                    .for_each(|seen| warn(integer_among_floats(wanted, seen, "text")));
                Kind::Text
            }
            (_, Class::Float) => Kind::scalar(DType::F64),
            (_, Class::Integer) => Kind::scalar(DType::I64),
        };
        Ok(((at, kind.clone()), (Field::new(wanted, kind), bytes / own.len() as f64)))
    };
    let (columns, described) = names.iter().map(column).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    Ok((Box::new(Fields { syntax: own.syntax, columns }), described))
}
