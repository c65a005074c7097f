//! CSV and its relatives, including the irregular files that spreadsheets and people write.

mod fields;
mod infer;
mod sniff;
mod tally;

use batchwell_column::{Column, DType, Error, Field, Kind, Result, bail, ensure, error};
use fields::{Cell, Syntax};
use infer::Reading;
use serde::{Deserialize, Serialize};
pub(super) use sniff::Sample;
use tally::Traits;
pub(super) use tally::{Tallies, is_missing};

use super::{
    Dialect, Found, Parse, Parser, Schema,
    cells::Cells,
    contents::Survey,
    spelling::{Moment, Number},
};
use crate::{FormatOptions, Hint};

/// How one file is laid out. The index stores it, so the type's layout is frozen.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    syntax: Syntax,
    /// Each column's name, and whether the name came from the file.
    names: Vec<(String, bool)>,
    /// Rows that start before this byte are the title and the header.
    data_start: usize,
}

pub(super) struct Csv {
    layout: Layout,
    options: FormatOptions,
}

impl Csv {
    pub(super) fn new(layout: Layout, options: &FormatOptions) -> Self {
        Self { layout, options: options.clone() }
    }

    fn check(&self, cells: &[Cell<'_>], required: &[(usize, Vec<Reading>)]) -> Result<()> {
        let (names, separator) = (&self.layout.names, char::from(self.layout.syntax.separator));
        let least =
            names.iter().rposition(|(_, is_given)| *is_given).map_or(names.len(), |last| last + 1);
        if cells.len() < least || cells.iter().skip(names.len()).any(|cell| !cell.is_blank()) {
            ensure!(
                !cells[0].raw.starts_with(b"```"),
                Format,
                "it is a Markdown code fence; delete it"
            );
            bail!(
                Format,
                suggest = ["separator", "skip_lines"],
                "it has {} fields between {separator:?}, and the table has {least}; mend it, or pass separator= or skip_lines=",
                cells.len()
            );
        }
        let is_unfit = |(position, readings): &&(usize, Vec<Reading>)| {
            let cell = cells.get(*position).map_or(&[][..], |cell| tally::trimmed(cell.raw));
            !is_missing(cell, &self.options.text.na_values)
                && !readings.iter().any(|reading| {
                    reading.push(cell, &mut Cells::new(&reading.kind(), 1)).is_some()
                })
        };
        match required.iter().find(is_unfit) {
            Some((position, _)) => Err(error!(
                Format,
                "{:?} is {:?}, which does not fit its type",
                names[*position].0,
                cells[*position].shown()
            )),
            None => Ok(()),
        }
    }
}

impl Dialect for Csv {
    fn cut(&self, text: &[u8], is_first: bool) -> usize {
        let start = if is_first { self.layout.data_start } else { 0 };
        start + self.layout.syntax.cut(&text[start..])
    }

    fn survey(&self, found: &mut Found<'_>) -> Result<Schema> {
        let (Layout { syntax, names, data_start }, options, chunk) =
            (&self.layout, &self.options.text, found.chunk);
        let requirement =
            |(position, (name, _)): (usize, &(String, bool))| match self.options.hint(name)? {
                Hint::Number(dtype) if found.skips_errors => {
                    Some((position, Reading::all_for(dtype, options)))
                }
                _ => None,
            };
        let required: Vec<_> = names.iter().enumerate().filter_map(requirement).collect();
        let (mut tallies, mut cells) = (Tallies::new(names, syntax.separator), Vec::new());
        let (mut start, mut last) = (if chunk.address == 0 { *data_start } else { 0 }, None);
        while start < chunk.text.len() {
            let (record, outcome) = syntax.record(&chunk.text, &mut start, &mut cells);
            let is_unwanted = !options.skip_lines.is_empty() && {
                let line = found.line(record.start);
                options.skip_lines.iter().any(|lines| lines.contains(&line))
            };
            if is_unwanted {
                continue;
            }
            if outcome.is_ok() && fields::is_empty_row(&cells) {
                // In a table of one column, a blank line is how a missing value is written.
                let may_be_row = cells.len() > 1 || names.len() == 1;
                match options.keep_empty_rows.filter(|_| may_be_row) {
                    Some(true) => {}
                    None if may_be_row => {
                        tallies.empty_row.get_or_insert_with(|| found.sighting(record.start));
                        continue;
                    }
                    _ => continue,
                }
            }
            let has_rows = |cell: &Cell<'_>| {
                cell.is_quoted && cell.raw.contains(&b'\n') && cell.raw.contains(&b'\t')
            };
            if syntax.separator == b'\t' && options.quotes.is_none() && cells.iter().any(has_rows) {
                tallies.long_quote.get_or_insert_with(|| found.sighting(record.start));
            }
            match outcome
                .and_then(|()| found.check_text(&record))
                .and_then(|()| self.check(&cells, &required))
            {
                Ok(()) => {
                    tallies.add(&cells, &options.na_values, &mut || found.sighting(record.start));
                    last = cells
                        .iter()
                        .find(|cell| !cell.is_blank())
                        .map(|cell| (record.start, cell.raw));
                    found.records.spans.push(record);
                }
                Err(reason) => found.reject(record.start, reason)?,
            }
        }
        let is_total = |label: &[u8]| {
            ["total", "totals", "grand total", "sum"].iter().any(|word| {
                label
                    .strip_suffix(b":")
                    .unwrap_or(label)
                    .trim_ascii()
                    .eq_ignore_ascii_case(word.as_bytes())
            })
        };
        tallies.total = last
            .filter(|(_, label)| chunk.is_last && is_total(label))
            .map(|(start, _)| found.sighting(start));
        Ok(Schema(Survey::Csv(tallies)))
    }
}

struct Table {
    syntax: Syntax,
    na_values: Vec<String>,
    /// The name, position and reading of each column.
    columns: Vec<(String, usize, Reading)>,
}

/// A parser for the named columns. Their types come from the `joint` tallies of all files, and
/// their sizes from the file's `own`.
pub(super) fn parser(
    layout: &Layout,
    (joint, own): (&Tallies, &Tallies),
    names: &[String],
    options: &FormatOptions,
    warn: &dyn Fn(String),
) -> Result<Parser> {
    if let Some(total) = &own.total {
        warn(format!(
            "{total} looks like a row of totals, and is served as data; skip_lines=[{}] leaves it out",
            total.line
        ));
    }
    if let Some(row) = &own.empty_row {
        let rows = if layout.names.len() == 1 { "blank lines" } else { "rows of bare separators" };
        warn(format!(
            "{rows}, as on {row}, are left out; keep_empty_rows=True serves them as missing values, and False silences this"
        ));
    }
    if let Some(row) = &own.long_quote {
        warn(format!(
            "a quote on {row} takes in line ends and tabs, and so perhaps whole rows; quotes=False takes quotes as text, and True silences this"
        ));
    }
    let (mut columns, mut fields, inference) = (
        Vec::new(),
        Vec::new(),
        infer::TypeInference::new(joint, options, layout.syntax.separator, warn),
    );
    for name in names {
        let find = |tallies: &Tallies| {
            tallies.find(name).ok_or_else(|| error!(Key, "there is no column {name:?}"))
        };
        let (position, reading) = (
            find(own)?,
            inference.reading(&joint.columns[find(joint)?], &own.columns[find(own)?])?,
        );
        let mut field = Field::new(name, reading.kind());
        field.is_json = options.hint(name) == Some(Hint::Json);
        fields.push((field, own.columns[position].bytes as f64));
        columns.push((name.clone(), position, reading));
    }
    Ok((
        Box::new(Table {
            syntax: layout.syntax.escaped_by(options.text.escape),
            na_values: options.text.na_values.clone(),
            columns,
        }),
        fields,
    ))
}

impl Reading {
    fn kind(self) -> Kind {
        match self {
            Self::Number(dtype, _) | Self::Date(dtype, _) => Kind::scalar(dtype),
            Self::Bool => Kind::scalar(DType::Bool),
            Self::Text => Kind::Text,
        }
    }

    /// Parses `cell` and adds it to `cells`. Returns `None` if it does not fit this reading.
    #[inline]
    fn push(self, cell: &[u8], cells: &mut Cells) -> Option<()> {
        match self {
            Self::Number(dtype, decimal) if dtype.is_float() => {
                cells.push_float(Number::read(cell, decimal)?.float()?, dtype)?
            }
            Self::Number(dtype, decimal) => {
                let number = Number::read(cell, decimal)?;
                cells.push_integer(number.integer().or_else(|| number.truncated())?, dtype)?
            }
            Self::Date(dtype, day_first) => {
                cells.push(Moment::read(cell, day_first)?.count(dtype)?)
            }
            Self::Bool => cells.push(
                [&b"false"[..], b"true"].iter().position(|word| cell.eq_ignore_ascii_case(word))?
                    as u8,
            ),
            Self::Text => cells.push_text(cell),
        }
        Some(())
    }
}

impl Parse for Table {
    fn parse_variant(&self, column: usize) -> Option<&'static str> {
        match self.columns[column].2 {
            Reading::Number(_, b',') => Some("decimal comma"),
            Reading::Date(_, false) => Some("month first"),
            _ => None,
        }
    }

    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, Error)> {
        let wanted: Vec<_> = columns.iter().map(|&column| &self.columns[column]).collect();
        let mut all: Vec<Cells> =
            wanted.iter().map(|(.., reading)| Cells::new(&reading.kind(), records.len())).collect();
        let (mut cells, most) =
            (Vec::new(), wanted.iter().map(|(_, position, _)| position + 1).max().unwrap_or(0));
        for (row, record) in records.iter().enumerate() {
            self.syntax.fields(record, 0, most, &mut cells).map_err(|(_, reason)| (row, reason))?;
            for (&(name, position, reading), out) in wanted.iter().zip(&mut all) {
                match (cells.get(*position), reading) {
                    (Some(cell), Reading::Text) if cell.is_quoted || !cell.raw.is_empty() => {
                        out.push_text(&cell.text())
                    }
                    (Some(cell), _)
                        if *reading != Reading::Text
                            && !is_missing(tally::trimmed(cell.raw), &self.na_values) =>
                    {
                        let unfit = || {
                            (
                                row,
                                error!(
                                    Format,
                                    suggest = ["types", "on_error"],
                                    "{name:?} is {:?}, which is no {}; change types=, or pass on_error=\"skip\"",
                                    cell.shown(),
                                    reading.kind()
                                ),
                            )
                        };
                        reading.push(tally::trimmed(cell.raw), out).ok_or_else(unfit)?;
                    }
                    _ => out.push_missing(row),
                }
            }
        }
        Cells::finish(all)
    }
}
