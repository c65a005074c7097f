//! Splits a line of an edge list into fields.
//!
//! `#` and `%` start a comment line, and `#` at the start of a field ends a line. A field that starts
//! with `{`, as NetworkX writes attributes, takes the rest of the line.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::SAMPLED_LINES;
use crate::{TextOptions, text::MOST_COLUMNS};

/// The index stores this type, so its layout is frozen.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Syntax {
    /// Without one, any white space separates fields.
    separator: Option<u8>,
    has_quotes: bool,
}

impl Syntax {
    /// The syntax that the options give. Where they name no separator, a tab is the only one if
    /// every line has the same number of tabs, and the names between them have spaces.
    pub(super) fn of(
        lines: &mut dyn Iterator<Item = &[u8]>,
        options: &TextOptions,
        warnings: &mut Vec<String>,
    ) -> Self {
        let spaced = Self { separator: None, has_quotes: options.quotes != Some(false) };
        if let Some(sign) = options.separator {
            return Self { separator: (sign != ' ').then_some(sign as u8), ..spaced };
        }
        let tabbed = Self { separator: Some(b'\t'), ..spaced };
        let (mut first, mut varies, mut has_names) = (None, false, false);
        for line in lines.take(SAMPLED_LINES) {
            let parts = tabbed.fields_with_quotes(line);
            let parts =
                parts.iter().enumerate().filter(|(at, part)| *at < 2 || !part.starts_with(b"{"));
            let words: Vec<_> = parts.map(|(_, part)| spaced.fields(part)).collect();
            let counts: Vec<usize> = words.iter().map(|words| words.len()).collect();
            if counts.is_empty() {
                continue;
            }
            let first: &Vec<usize> = first.get_or_insert_with(|| counts.clone());
            if counts.len() < 2 || counts.len() != first.len() {
                return spaced;
            }
            varies |= counts != *first;
            let is_word = |word: &&[u8]| {
                fast_float2::parse::<f64, _>(word).is_err() && !word.starts_with(b"{")
            };
            has_names |= words.iter().any(|words| words.len() > 1 && words.iter().any(is_word));
        }
        if has_names && !varies {
            warnings.push(
                "its lines have both tabs and spaces, and both are taken to separate fields; separator=\"\\t\" keeps names with spaces whole, and separator=\" \" silences this".into(),
            );
        }
        if has_names && varies { tabbed } else { spaced }
    }

    fn ends_field(self, byte: &u8) -> bool {
        self.separator.map_or(byte.is_ascii_whitespace(), |separator| *byte == separator)
    }

    /// The length of the quoted field that `rest` starts with, if it starts with one.
    fn quoted_len(self, rest: &[u8]) -> Option<usize> {
        let len = 2 + memchr::memchr(b'"', rest.strip_prefix(b"\"").filter(|_| self.has_quotes)?)?;
        rest.get(len).is_none_or(|next| self.ends_field(next)).then_some(len)
    }

    fn fields_with_quotes(self, line: &[u8]) -> SmallVec<[&[u8]; 4]> {
        let (mut found, mut rest) = (SmallVec::new(), line.trim_ascii());
        while !rest.is_empty()
            && rest[0] != b'#'
            && !(rest[0] == b'%' && found.is_empty())
            && found.len() <= MOST_COLUMNS
        {
            let is_attributes = rest[0] == b'{' && found.len() >= 2;
            let plain =
                || rest.iter().position(|byte| self.ends_field(byte)).filter(|_| !is_attributes);
            let (field, after) =
                rest.split_at(self.quoted_len(rest).or_else(plain).unwrap_or(rest.len()));
            found.push(field.trim_ascii_end());
            rest = after.get(1..).unwrap_or_default();
            while let [b' ' | b'\t' | b'\r' | b'\x0c', later @ ..] = rest
                && Some(rest[0]) != self.separator
            {
                rest = later;
            }
        }
        found
    }

    /// The fields of a line, without their quotes. A comment or a blank line has none.
    pub(super) fn fields(self, line: &[u8]) -> SmallVec<[&[u8]; 4]> {
        let mut found = self.fields_with_quotes(line);
        for field in &mut found {
            if self.quoted_len(field) == Some(field.len()) {
                *field = &field[1..field.len() - 1];
            }
        }
        found
    }
}
