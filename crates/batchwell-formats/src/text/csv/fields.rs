//! Splits text into records and fields. A quote counts only at the start of a field, as in Python.

use std::{borrow::Cow, ops::Range};

use batchwell_column::{Error, Result, error};
use serde::{Deserialize, Serialize};

/// Bounds the list of a record's fields. A field may be one byte, and its entry is many times that.
const MOST_FIELDS: usize = 1 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Syntax {
    /// A space stands for any run of spaces and tabs.
    pub(super) separator: u8,
    /// Whether spaces after a separator belong to it.
    pub(super) skips_spaces: bool,
    pub(super) has_quotes: bool,
    /// It comes from the options, which are in the index's key.
    #[serde(skip)]
    pub(super) escape: Option<Escape>,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    /// The field without its enclosing quotes. Quotes inside it are still doubled.
    pub(super) raw: &'a [u8],
    pub(super) is_quoted: bool,
    escape: Option<Escape>,
}

/// A sign that makes the next byte plain text, if that is a quote, a separator, a line end or the sign itself.
#[derive(Clone, Copy)]
pub(super) struct Escape {
    pub(super) sign: u8,
    pub(super) separator: u8,
}

impl Escape {
    fn starts(self, text: &[u8]) -> bool {
        matches!(text, [sign, next, ..] if *sign == self.sign
            && [b'"', b'\n', b'\r', self.separator, self.sign].contains(next))
    }

    /// The offset of the first byte from `at` on that is not escaped and for which `is_end` holds.
    fn find(self, text: &[u8], mut at: usize, is_end: impl Fn(&u8) -> bool) -> Option<usize> {
        loop {
            match self.starts(&text[at..]) {
                true => at += 2,
                false if is_end(text.get(at)?) => return Some(at),
                false => at += 1,
            }
        }
    }

    fn undo(self, mut raw: &[u8], is_quoted: bool) -> Vec<u8> {
        let mut text = Vec::with_capacity(raw.len());
        while !raw.is_empty() {
            let skipped = usize::from(self.starts(raw) || is_quoted && raw.starts_with(b"\"\""));
            text.push(raw[skipped]);
            raw = &raw[skipped + 1..];
        }
        text
    }
}

impl<'a> Cell<'a> {
    pub(super) fn is_blank(&self) -> bool {
        self.raw.trim_ascii().is_empty()
    }

    #[inline]
    pub(super) fn text(&self) -> Cow<'a, [u8]> {
        if let Some(escape) = self.escape {
            return escape.undo(self.raw, self.is_quoted).into();
        }
        if !self.is_quoted || memchr::memchr(b'"', self.raw).is_none() {
            return self.raw.into();
        }
        let mut is_second = false;
        let is_kept = |byte: &u8| {
            is_second = *byte == b'"' && !is_second;
            *byte != b'"' || is_second
        };
        self.raw.iter().copied().filter(is_kept).collect()
    }

    pub(super) fn shown(&self) -> String {
        format!("{:.40}", String::from_utf8_lossy(&self.text()))
    }
}

/// Whether all cells are blank. A quoted `""` is an empty value, so a row with one is not empty.
pub(super) fn is_empty_row(cells: &[Cell<'_>]) -> bool {
    cells.iter().all(|cell| cell.is_blank() && !cell.is_quoted)
}

/// The offset of the quote that closes the field whose text starts at `start`.
fn closing_quote(text: &[u8], mut start: usize, escape: Option<Escape>) -> Option<usize> {
    loop {
        start = match escape {
            None => start + memchr::memchr(b'"', &text[start..])?,
            Some(escape) => escape.find(text, start, |&byte| byte == b'"')?,
        };
        if text.get(start + 1) != Some(&b'"') {
            return Some(start);
        }
        start += 2;
    }
}

#[cold]
fn unclosed_quote() -> Error {
    error!(
        Format,
        suggest = ["quotes"],
        "a quote is opened and never closed; quotes=False takes quotes as text"
    )
}

#[cold]
fn text_after_quote() -> Error {
    error!(
        Format,
        suggest = ["escape", "quotes"],
        "text follows a closing quote; a quote inside quotes must be doubled, unless escape=\"\\\\\" says that a backslash escapes it, and quotes=False takes quotes as text"
    )
}

#[cold]
fn too_many_fields() -> Error {
    error!(
        Format,
        suggest = ["separator"],
        "it has over a million fields; mend its line ends, or pass separator="
    )
}

impl Syntax {
    pub(super) fn escaped_by(self, sign: Option<char>) -> Self {
        Self {
            escape: sign.map(|sign| Escape { sign: sign as u8, separator: self.separator }),
            ..self
        }
    }

    #[inline]
    fn is_separator(self, byte: u8) -> bool {
        byte == self.separator || self.separator == b' ' && byte == b'\t'
    }

    #[inline]
    fn is_skipped(self, byte: u8) -> bool {
        self.skips_spaces && byte == b' ' || self.separator == b' ' && self.is_separator(byte)
    }

    /// Puts the first `most` fields of the record at `at` into `cells`. Returns the offset where it
    /// stopped, or the offset of a syntax error.
    pub(super) fn fields<'a>(
        self,
        text: &'a [u8],
        mut at: usize,
        most: usize,
        cells: &mut Vec<Cell<'a>>,
    ) -> Result<usize, (usize, Error)> {
        let ends = |byte: &u8| self.is_separator(*byte) || matches!(byte, b'\n' | b'\r');
        cells.clear();
        loop {
            at += text[at..].iter().take_while(|&&byte| self.is_skipped(byte)).count();
            if self.has_quotes && text.get(at) == Some(&b'"') {
                let end = closing_quote(text, at + 1, self.escape)
                    .ok_or_else(|| (at, unclosed_quote()))?;
                cells.push(Cell { raw: &text[at + 1..end], is_quoted: true, escape: self.escape });
                let opened = at;
                at = end
                    + 1
                    + text[end + 1..]
                        .iter()
                        .take_while(|&&byte| byte == b' ' && !self.is_separator(byte))
                        .count();
                if !text.get(at).is_none_or(ends) {
                    return Err((opened, text_after_quote()));
                }
            } else {
                // Most fields are so short that a plain loop beats the setup of `memchr`.
                let rest = &text[at..];
                let len = match rest
                    .iter()
                    .take(if self.separator == b' ' { usize::MAX } else { 16 })
                    .position(ends)
                {
                    _ if self.escape.is_some() => {
                        self.escape.and_then(|escape| escape.find(rest, 0, ends))
                    }
                    None if self.separator != b' ' => {
                        memchr::memchr3(self.separator, b'\n', b'\r', rest)
                    }
                    near => near,
                };
                let raw = &rest[..len.unwrap_or(rest.len())];
                if !(raw.is_empty() && self.separator == b' ' && !cells.is_empty()) {
                    cells.push(Cell { raw, is_quoted: false, escape: self.escape });
                }
                at += raw.len();
            }
            if cells.len() >= most || !text.get(at).is_some_and(|&byte| self.is_separator(byte)) {
                return Ok(at);
            }
            at += 1;
        }
    }

    /// Reads the record at `start`, and moves `start` past its line end. A bad record ends with the
    /// line that has the error.
    pub(super) fn record<'a>(
        self,
        text: &'a [u8],
        start: &mut usize,
        cells: &mut Vec<Cell<'a>>,
    ) -> (Range<usize>, Result<()>) {
        let (end, outcome) = match self.fields(text, *start, MOST_FIELDS, cells).and_then(|end| {
            if cells.len() < MOST_FIELDS { Ok(end) } else { Err((end, too_many_fields())) }
        }) {
            Ok(end) => (end, Ok(())),
            Err((at, reason)) => (
                memchr::memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |len| at + len),
                Err(reason),
            ),
        };
        let next = (end + 1 + usize::from(text[end..].starts_with(b"\r\n"))).min(text.len());
        (std::mem::replace(start, next)..end, outcome)
    }

    /// Like [`Syntax::cut`]. Any line end may be escaped, so every record is read.
    fn cut_escaped(self, text: &[u8]) -> usize {
        let (mut cut, mut cells) = (0, Vec::new());
        loop {
            let mut next = cut;
            let (record, outcome) = self.record(text, &mut next, &mut cells);
            let is_open = |(at, _): (usize, Error)| {
                text.get(at) == Some(&b'"') && closing_quote(text, at + 1, self.escape).is_none()
            };
            if record.end == text.len()
                || outcome.is_err()
                    && self.fields(text, cut, MOST_FIELDS, &mut cells).is_err_and(is_open)
            {
                return cut;
            }
            cut = next;
        }
    }

    /// The end of the last complete record. To find it, only quotes need to be followed.
    pub(super) fn cut(self, text: &[u8]) -> usize {
        // A carriage return at the very end may be half of a line end.
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if self.escape.is_some() {
            return self.cut_escaped(text);
        }
        let (mut at, mut cut) = (0, 0);
        loop {
            let quote =
                memchr::memchr(b'"', &text[at..]).filter(|_| self.has_quotes).map(|gap| at + gap);
            cut = memchr::memrchr2(b'\n', b'\r', &text[at..quote.unwrap_or(text.len())])
                .map_or(cut, |end| at + end + 1);
            let Some(quote) = quote else { return cut };
            let before = text[..quote]
                .iter()
                .rfind(|&&byte| !self.is_skipped(byte) || self.is_separator(byte));
            at = quote + 1;
            if before.is_none_or(|&byte| self.is_separator(byte) || matches!(byte, b'\n' | b'\r')) {
                let Some(end) = closing_quote(text, at, None).filter(|end| end + 1 < text.len())
                else {
                    return cut;
                };
                let after =
                    text[end + 1..].iter().find(|&&byte| byte != b' ' || self.is_separator(byte));
                at = match after
                    .is_none_or(|&byte| self.is_separator(byte) || matches!(byte, b'\n' | b'\r'))
                {
                    true => end + 1,
                    // A bad record ends with this line, as it does in `record`.
                    false => memchr::memchr2(b'\n', b'\r', &text[quote..])
                        .map_or(text.len(), |len| quote + len),
                };
            }
        }
    }
}
