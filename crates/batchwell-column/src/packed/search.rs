//! Equality, prefix and substring tests, on plain strings and on codes.

use std::{ops::Range, sync::OnceLock};

use memchr::memmem::Finder;
use onpair::search::{self, ContainsTable, PrefixQuery};

use super::{
    Packed,
    segment::{Parts, TOKEN_BYTES},
};
use crate::Result;

/// The crate's automaton has a byte for its state.
const MOST_PATTERN_BYTES: usize = 255;
/// Rows whose codes are unpacked together.
const RUN_ROWS: usize = 512;

/// How a string is to match a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Match {
    Equals,
    StartsWith,
    Contains,
}

/// A test of strings, byte for byte.
#[derive(Clone)]
pub struct Pattern(Match, Finder<'static>);

impl Pattern {
    /// The test for this pattern.
    pub fn new(how: Match, pattern: &[u8]) -> Self {
        Self(how, Finder::new(pattern).into_owned())
    }

    /// Whether a plain string passes.
    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        match self.0 {
            Match::Equals => text == self.1.needle(),
            Match::StartsWith => text.starts_with(self.1.needle()),
            Match::Contains => self.1.find(text).is_some(),
        }
    }
}

/// A pattern in the terms of one dictionary.
enum Query {
    Equals(Vec<u16>),
    StartsWith(PrefixQuery),
    Contains(ContainsTable),
    /// Rows are decoded.
    Plain,
}

/// A test of a packed column, which many threads may run on different rows.
pub struct Search {
    column: Packed,
    pattern: Pattern,
    queries: Vec<OnceLock<Result<Query>>>,
}

impl Search {
    /// Does nothing until rows are asked about.
    pub fn new(column: Packed, pattern: Pattern) -> Self {
        Self { queries: column.segments.iter().map(|_| OnceLock::new()).collect(), column, pattern }
    }

    fn query(&self, parts: Parts<'_>) -> Result<Query> {
        let Pattern(how, finder) = &self.pattern;
        Ok(match (how, finder.needle()) {
            _ if parts.width == 0 => Query::Plain,
            (Match::Equals, pattern) => {
                Query::Equals(search::tokenize(pattern, parts.dictionary()?))
            }
            (Match::StartsWith, pattern) => {
                Query::StartsWith(PrefixQuery::new(pattern, parts.dictionary()?))
            }
            (_, pattern) if pattern.len() > MOST_PATTERN_BYTES => Query::Plain,
            (_, pattern) => Query::Contains(ContainsTable::new(pattern, parts.dictionary()?)),
        })
    }

    /// Whether each row of `runs`, which are in range, passes. A null gives `None`.
    pub fn rows(&self, runs: &[Range<u64>]) -> Result<Vec<Option<bool>>> {
        let mut found =
            Vec::with_capacity(runs.iter().map(|rows| (rows.end - rows.start) as usize).sum());
        let (mut codes, mut ends, mut text) = (Vec::new(), Vec::new(), Vec::new());
        for (segment, rows) in runs.iter().flat_map(|rows| self.column.cut(rows.clone())) {
            let parts = self.column.segments[segment].parts();
            let query = self.queries[segment]
                .get_or_init(|| self.query(parts))
                .as_ref()
                .map_err(Clone::clone)?;
            if let Query::Plain = query {
                found.extend(rows.map(|row| {
                    text.resize(text.len().max(parts.len(row) + TOKEN_BYTES), 0);
                    parts.decode(parts.span(row), &mut text);
                    (!parts.is_null(row)).then(|| self.pattern.matches(&text[..parts.len(row)]))
                }));
                continue;
            }
            for first in rows.clone().step_by(RUN_ROWS) {
                ends.clear();
                ends.extend(
                    (first..=rows.end.min(first + RUN_ROWS)).map(|row| parts.starts.get(row)),
                );
                codes.clear();
                codes.extend((ends[0]..ends[ends.len() - 1]).map(|at| parts.code(at) as u16));
                let each = ends.windows(2).zip(first..).map(|(own, row)| {
                    (!parts.is_null(row)).then(|| &codes[own[0] - ends[0]..own[1] - ends[0]])
                });
                match query {
                    Query::Equals(pattern) => {
                        found.extend(each.map(|row| Some(search::equals(row?, pattern))))
                    }
                    Query::StartsWith(prefix) => {
                        found.extend(each.map(|row| Some(search::starts_with(row?, prefix))))
                    }
                    Query::Contains(table) => {
                        found.extend(each.map(|row| Some(search::contains(row?, table))))
                    }
                    Query::Plain => {}
                }
            }
        }
        Ok(found)
    }
}
