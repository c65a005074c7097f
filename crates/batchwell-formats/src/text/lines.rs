//! Plain text, with one row for each line.

use batchwell_column::{Column, Error, Field, Kind, Result};

use super::{Dialect, Found, Parse, Parser, Schema, cells::Cells, contents::Survey};

pub(super) const COLUMN: &str = "text";

/// Lines that end with this byte.
pub(super) struct Lines(pub(super) u8);

impl Dialect for Lines {
    fn cut(&self, text: &[u8], _: bool) -> usize {
        memchr::memrchr(self.0, text).map_or(0, |end| end + 1)
    }

    fn survey(&self, found: &mut Found<'_>) -> Result<Schema> {
        for line in found.lines() {
            match found.check_text(&line) {
                Ok(()) => found.records.spans.push(line),
                Err(reason) => found.reject(line.start, reason)?,
            }
        }
        Ok(Schema(Survey::Lines))
    }
}

struct Whole;

impl Parse for Whole {
    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, Error)> {
        let mut all: Vec<Cells> =
            columns.iter().map(|_| Cells::new(&Kind::Text, records.len())).collect();
        all.iter_mut().for_each(|cells| records.iter().for_each(|line| cells.push_text(line)));
        Cells::finish(all)
    }
}

pub(super) fn parser(names: &[String], bytes: f64) -> Parser {
    (Box::new(Whole), names.iter().map(|name| (Field::new(name, Kind::Text), bytes)).collect())
}
