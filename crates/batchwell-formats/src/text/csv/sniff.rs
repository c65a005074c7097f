//! Detects the separator, the title and the header from the start of a file.

use std::collections::{HashMap, HashSet};

use batchwell_column::{Result, bail, ensure};

use super::{Cell, Layout, Syntax, Traits, fields::is_empty_row};
use crate::text::{Header, MOST_COLUMNS, TextOptions};

const SAMPLED_ROWS: usize = 200;
/// The header must be within this many rows of the start.
const MOST_TITLE_ROWS: usize = 50;
/// Among separators that fit equally well the first wins, as it is the least likely to occur by
/// chance.
const SEPARATORS: [u8; 4] = *b"\t;|,";

struct Row<'a> {
    line: u64,
    start: usize,
    /// Where the next record starts.
    next: usize,
    cells: Vec<Cell<'a>>,
    follows_gap: bool,
    na_values: &'a [String],
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_blank()).count()
    }

    fn traits(&self, position: usize) -> Traits {
        self.cells
            .get(position)
            .map_or(Traits::MISSING, |cell| Traits::of(cell.raw, self.na_values))
    }
}

pub(in crate::text) struct Sample<'a> {
    pub(in crate::text) head: &'a [u8],
    pub(in crate::text) is_all: bool,
    pub(in crate::text) newline: u8,
    pub(in crate::text) name: &'a str,
    pub(in crate::text) options: &'a TextOptions,
}

/// The most common number of fields, and how many rows have it.
fn usual_width(rows: &[Row<'_>]) -> (usize, usize) {
    let mut counts = HashMap::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).unwrap_or((0, 0))
}

/// Whether each row has a name of its own before its `named` fields.
fn have_row_names(rows: &[Row<'_>], named: usize) -> bool {
    let mut seen = HashSet::new();
    let has_name = |row: &Row<'_>| {
        row.cells.len() == named + 1 && (row.cells[0].is_quoted || !row.traits(0).is_value())
    };
    rows.iter().all(|row| has_name(row) && seen.insert(row.cells[0].raw))
        && rows.iter().any(|row| !row.cells[named].is_blank())
}

impl<'a> Sample<'a> {
    /// The first rows from byte `start` on, without empty rows and skipped lines. A bad row has no
    /// cells.
    fn rows(&self, syntax: Syntax, mut start: usize) -> Vec<Row<'a>> {
        let lines = |text: &[u8]| memchr::memchr_iter(self.newline, text).count() as u64;
        let (mut rows, mut line, mut follows_gap) =
            (Vec::new(), 1 + lines(&self.head[..start]), false);
        while start < self.head.len() && rows.len() < SAMPLED_ROWS {
            let mut cells = Vec::new();
            let (record, outcome) = syntax.record(self.head, &mut start, &mut cells);
            if start == self.head.len() && !self.is_all {
                break;
            }
            let is_empty = outcome.is_ok() && is_empty_row(&cells);
            if !is_empty && !self.options.skip_lines.iter().any(|lines| lines.contains(&line)) {
                rows.push(Row {
                    line,
                    start: record.start,
                    next: start,
                    cells: outcome.map_or(Vec::new(), |()| cells),
                    follows_gap,
                    na_values: &self.options.na_values,
                });
            }
            (line, follows_gap) = (line + lines(&self.head[record.start..start]), is_empty);
        }
        rows
    }

    fn syntax(&self, separator: u8, start: usize) -> (Syntax, Vec<Row<'a>>) {
        let plain = Syntax {
            separator,
            skips_spaces: false,
            has_quotes: self.options.quotes != Some(false),
            escape: None,
        }
        .escaped_by(self.options.escape);
        let spaced = Syntax { skips_spaces: true, ..plain };
        let rows = self.rows(plain, start);
        let later = || {
            rows.iter()
                .filter(|row| row.cells.len() > 1)
                .map(|row| &row.cells[1])
                .filter(|cell| !cell.raw.is_empty())
        };
        match separator != b' '
            && later().count() > 1
            && later().all(|cell| !cell.is_quoted && cell.raw.starts_with(b" "))
        {
            true => (spaced, self.rows(spaced, start)),
            false => (plain, rows),
        }
    }

    fn separated(&self, warnings: &mut Vec<String>) -> (Syntax, Vec<Row<'a>>) {
        // Excel names the separator in a first line such as `sep=;`.
        let (named, start) = match self.head {
            [b's', b'e', b'p', b'=', sign, b'\r' | b'\n', ..] => (Some(*sign), 6),
            _ => (None, 0),
        };
        if let Some(separator) = self.options.separator.map(|sign| sign as u8).or(named) {
            return self.syntax(separator, start);
        }
        let score = |rows: &[Row<'_>]| match usual_width(rows) {
            (2.., count) => 1000 * count / rows.len(),
            _ => 0,
        };
        let mut tried: Vec<_> = SEPARATORS.map(|separator| self.syntax(separator, 0)).into();
        tried.sort_by_key(|(_, rows)| std::cmp::Reverse(score(rows)));
        let (best, other) = (score(&tried[0].1), score(&tried[1].1));
        if best == 0 {
            let spaced = self.syntax(b' ', 0);
            let is_numeric = |row: &Row<'_>| {
                (0..row.cells.len())
                    .all(|position| row.traits(position).has_any(Traits::POINT | Traits::MISSING))
            };
            let is_tabbed = self.name.to_lowercase().contains(".tsv");
            let is_table = score(&spaced.1) == 1000
                && spaced.1.len() > 1
                && spaced.1[1..].iter().all(is_numeric);
            return if is_table {
                spaced
            } else {
                self.syntax(if is_tabbed { b'\t' } else { b',' }, 0)
            };
        }
        if best == other && tried[0].0.separator != b'\t' {
            let [first, second] = [0, 1].map(|nth| char::from(tried[nth].0.separator));
            warnings.push(format!("both {first:?} and {second:?} could be its separator, and {first:?} is taken; separator= says which"));
        }
        tried.swap_remove(0)
    }

    /// The position in `rows` of the table's first row, and whether that row is a header.
    fn table_start(&self, rows: &[Row<'_>], warnings: &mut Vec<String>) -> Result<(usize, bool)> {
        let (width, below) = (
            usual_width(rows).0,
            &rows[rows.len().min(2 * MOST_TITLE_ROWS).div_ceil(2).min(rows.len() - 1)..],
        );
        let has_values = |&position: &usize| {
            let filled = || {
                below
                    .iter()
                    .map(|row| row.traits(position))
                    .filter(|&traits| traits != Traits::MISSING)
            };
            2 * filled().filter(|traits| traits.is_value()).count() > filled().count()
        };
        let typed: Vec<usize> = (0..width).filter(has_values).collect();
        let widest = rows.iter().map(Row::filled).max().unwrap_or(0).min(width);
        let is_wide = |row: &Row<'_>| {
            row.cells.len() + 1 >= width
                && (2 * row.filled() > widest || row.cells.len() == 2 && row.cells[0].is_blank())
        };
        let is_data = |row: &Row<'_>| typed.iter().any(|&position| row.traits(position).is_value());
        let is_words = |row: &Row<'_>| {
            !is_data(row) && typed.iter().any(|&position| row.traits(position) != Traits::MISSING)
        };
        let early = &rows[..rows.len().min(MOST_TITLE_ROWS)];
        let mut first = early.iter().position(is_wide).unwrap_or(0);
        // In a narrow table, a header differs from notes above it only by following a blank line
        // and having words above numbers.
        let is_header_below_gap = |row: &Row<'_>| {
            row.follows_gap
                && is_wide(row)
                && typed.iter().all(|&position| row.traits(position) == Traits::NONE)
                && is_words(row)
        };
        first = early
            .iter()
            .take(12)
            .rposition(is_header_below_gap)
            // Notes may contain a number, but two rows of values mean that the table has begun.
            .filter(|&header| {
                early[..header]
                    .iter()
                    .filter(|row| row.cells.len() == width && is_data(row))
                    .count()
                    < 2
            })
            .map_or(first, |header| header.max(first));
        if !self.options.skip_lines.is_empty()
            || self.options.header.as_ref().is_some_and(|header| *header != Header::FirstRow)
        {
            first = 0;
        }
        let Row { line, cells, .. } = &rows[first];
        if first > 0 {
            warnings.push(format!("the {} lines above line {line} are taken for a title, and left out; skip_lines={0} silences this, and skip_lines=0 keeps them", line - 1));
        }
        if let Some(header) = &self.options.header {
            return Ok((first, *header == Header::FirstRow));
        }
        if (0..cells.len()).all(|position| rows[first].traits(position) == Traits::MISSING)
            && !cells.is_empty()
        {
            let is_header = !cells.iter().all(Cell::is_blank);
            let taken = if is_header {
                "is taken for the header"
            } else {
                "the file is taken to have no header"
            };
            warnings.push(format!("line {line} has only missing values, and {taken}; header=True or header=False says which is right"));
            return Ok((first, is_header));
        }
        let choice = "pass header=True if it has the names of the columns, else header=False";
        let words = typed
            .iter()
            .filter(|&&position| {
                !rows[first].traits(position).is_value()
                    && rows[first].traits(position) != Traits::MISSING
            })
            .count();
        let number = |&position: &usize| {
            String::from_utf8_lossy(cells.get(position)?.raw).trim().parse::<i64>().ok()
        };
        let numbers: Vec<i64> = typed.iter().filter_map(number).collect();
        let is_counting =
            numbers.len() > 1 && numbers.is_sorted_by(|a, b| b.checked_sub(*a) == Some(1));
        let values =
            typed.iter().filter(|&&position| rows[first].traits(position).is_value()).count();
        ensure!(
            words == 0 || values < words || is_counting,
            Value,
            suggest = ["header"],
            "line {line} has both words and values above columns of values; {choice}"
        );
        if is_data(&rows[first]) && words == 0 {
            ensure!(
                !is_counting,
                Value,
                suggest = ["header"],
                "line {line} has numbers that count up, as years in a header do; {choice}"
            );
            ensure!(
                first == 0,
                Value,
                suggest = ["separator", "skip_lines", "header"],
                "line {line} has values, and more fields than the lines above; pass separator=, or skip_lines= and header="
            );
            warnings.push(format!("line {line} has values, so the file is taken to have no header; header=False silences this, and header=True says otherwise"));
            return Ok((first, false));
        }
        if let Some(next) = rows.get(first + 1).filter(|next| {
            is_words(next) && is_wide(next) && rows.len() > first + 2 && typed.len() > 1
        }) {
            let second = next.line;
            bail!(
                Value,
                suggest = ["skip_lines"],
                "lines {line} and {second} both look like headers, as with units or groups; leave one out with skip_lines=[{line}] or skip_lines=[{second}]"
            );
        }
        let recurs = |(position, cell): (usize, &Cell<'_>)| {
            !cell.is_blank()
                && 20
                    * rows[first + 1..]
                        .iter()
                        .filter(|row| {
                            row.cells.get(position).is_some_and(|own| own.raw == cell.raw)
                        })
                        .count()
                    > rows.len()
        };
        ensure!(
            words > 0 || !cells.iter().enumerate().any(recurs),
            Value,
            suggest = ["header"],
            "line {line} has a value that comes again below it; {choice}"
        );
        Ok((first, true))
    }

    pub(in crate::text) fn layout(&self, warnings: &mut Vec<String>) -> Result<Layout> {
        let (syntax, rows) = self.separated(warnings);
        ensure!(
            !rows.is_empty(),
            Format,
            "it has no row{}",
            if self.is_all {
                ""
            } else {
                " that ends within 1 MiB; store so wide a table as an array"
            }
        );
        let (first, has_header) = self.table_start(&rows, warnings)?;
        let Row { line, start, next, cells, .. } = &rows[first];
        ensure!(
            !cells.is_empty(),
            Format,
            suggest = ["separator", "quotes", "escape", "skip_lines"],
            "line {line}: its quotes do not pair up; mend it, or pass separator=, quotes=False, escape=\"\\\\\" or skip_lines="
        );
        let mut given: Vec<String> = match &self.options.header {
            Some(Header::Names(names)) => names.clone(),
            _ if has_header => cells
                .iter()
                .map(|cell| String::from_utf8_lossy(&cell.text()).trim().to_owned())
                .collect(),
            _ => vec![String::new(); usual_width(&rows).0],
        };
        if has_header && have_row_names(&rows[first + 1..], given.len()) {
            given.insert(0, String::new());
            warnings.push(format!(
                "the header on line {line} has one name too few, as R writes it, so the first field of each row is served as \"column_0\"; \
                 skip_lines={line} with a list in header= silences this"
            ));
        }
        ensure!(!given.is_empty(), Value, suggest = ["header"], "header= has no names");
        ensure!(
            given.len() <= MOST_COLUMNS,
            Format,
            suggest = ["separator"],
            "line {line}: it has over {MOST_COLUMNS} columns; pass the right separator=, or store so wide a table as an array"
        );
        let (mut taken, mut repeats) = (HashSet::new(), HashMap::<String, usize>::new());
        let name = |(position, given): (usize, &String)| {
            let plain = if given.is_empty() { format!("column_{position}") } else { given.clone() };
            let repeats = repeats.entry(plain.clone()).or_default();
            loop {
                let name = if *repeats == 0 { plain.clone() } else { format!("{plain}.{repeats}") };
                *repeats += 1;
                if taken.insert(name.clone()) {
                    return (name, !given.is_empty());
                }
            }
        };
        Ok(Layout {
            syntax,
            names: given.iter().enumerate().map(name).collect(),
            data_start: match has_header {
                true => *next,
                // Empty rows at the top are rows too, if empty rows are kept.
                false
                    if self.options.keep_empty_rows == Some(true)
                        && !self.head.starts_with(b"sep=")
                        && first == 0 =>
                {
                    0
                }
                false => *start,
            },
        })
    }
}
