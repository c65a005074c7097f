//! JSON Lines, and objects that span lines: in one array, or one after another.

mod document;
mod mend;
mod node;
mod parse;
mod released;

use std::ops::Range;

use batchwell_column::{Error, Result, bail, ensure, error};
pub(super) use document::{ArrayUnderKey, advice_for_document};
use jiter::{Jiter, JiterError, Peek};
pub(super) use node::Node;
pub(super) use parse::{names, parser};
pub(super) use released::ReleasedNode;

use super::{Dialect, Found, Parse, Schema, contents::Survey};
use crate::FormatOptions;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Lines,
    Array,
    Objects,
}

pub(super) struct Json {
    form: Form,
    newline: u8,
    /// With `on_error="skip"`, a record that does not fit `types=` is skipped too.
    options: FormatOptions,
}

/// A parser that also accepts `NaN` and `Infinity`, which Python writes though JSON lacks them.
fn reading(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

fn invalid(failure: JiterError) -> Error {
    error!(
        Format,
        "it is not valid JSON ({} at byte {} of the record)",
        failure.error_type,
        failure.index + 1
    )
}

/// Whether the text starts with a non-empty object, or with an array of those.
pub(super) fn recognises(head: &[u8]) -> bool {
    let text = head.trim_ascii_start();
    matches!(reading(text.strip_prefix(b"[").unwrap_or(text)).next_object(), Ok(Some(_)))
}

/// The end of the string that opens at `start`.
fn string_end(text: &[u8], mut start: usize) -> Option<usize> {
    loop {
        start += 1 + memchr::memchr2(b'"', b'\\', text.get(start + 1..)?)?;
        if text[start] == b'"' {
            return Some(start + 1);
        }
        start += 1;
    }
}

/// The end of the object or array that opens at `start`, going by its brackets alone.
fn value_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0usize;
    loop {
        match text.get(at)? {
            b'"' => at = string_end(text, at)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn skip_space(text: &[u8], at: usize) -> usize {
    text.len() - text[at..].trim_ascii_start().len()
}

impl Json {
    pub(super) fn new(head: &[u8], newline: u8, options: &FormatOptions) -> Self {
        let text = head.trim_ascii_start();
        let mut lines = text.split(|&byte| byte == newline).map(<[u8]>::trim_ascii);
        let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let form = match first {
            _ if options.text.field.is_some() => Form::Array,
            [b'[', ..]
                if matches!(text[1..].trim_ascii_start(), [b'{' | b']', ..])
                    && !second.starts_with(b"[") =>
            {
                Form::Array
            }
            // A first line that is merely cut short is followed by whole records.
            [b'{', ..]
                if value_end(first, 0).is_none()
                    && (second.starts_with(b"\"")
                        || second.ends_with(b",")
                        || reading(text).next_skip().is_ok()) =>
            {
                Form::Objects
            }
            _ => Form::Lines,
        };
        Self { form, newline, options: options.clone() }
    }

    /// Finds the objects in a chunk that is not JSON Lines. An error between objects cannot be
    /// skipped.
    fn objects(&self, found: &mut Found<'_>) -> Result<Vec<Range<usize>>> {
        let (chunk, in_array) = (found.chunk, self.form == Form::Array);
        let (text, mut objects) = (&chunk.text[..], Vec::new());
        let mut at = if chunk.address == 0 && in_array { skip_space(text, 0) + 1 } else { 0 };
        loop {
            at = skip_space(text, at);
            match text.get(at) {
                None if in_array && chunk.is_last => bail!(
                    Format,
                    "line {}: the array is not closed; the file is cut short",
                    found.line(at)
                ),
                None => return Ok(objects),
                Some(b']') if in_array => {
                    let after = skip_space(text, at + 1);
                    ensure!(
                        after == text.len() && chunk.is_last,
                        Format,
                        "line {}: there is more after the end of the array",
                        found.line(after)
                    );
                    return Ok(objects);
                }
                Some(sign) if in_array && (chunk.address > 0 || !objects.is_empty()) => {
                    ensure!(
                        *sign == b',',
                        Format,
                        "line {}: it is not valid JSON (a comma is missing)",
                        found.line(at)
                    );
                    at = skip_space(text, at + 1);
                    ensure!(
                        text.get(at) != Some(&b']'),
                        Format,
                        "line {}: it is not valid JSON (a comma follows the last item)",
                        found.line(at)
                    );
                }
                _ => {}
            }
            ensure!(
                text.get(at).is_none_or(|&sign| sign == b'{'),
                Format,
                "line {}: a row must be an object, in braces",
                found.line(at)
            );
            let Some(end) = value_end(text, at) else {
                bail!(
                    Format,
                    "line {}: an object is not closed; the file is cut short",
                    found.line(at)
                );
            };
            objects.push(std::mem::replace(&mut at, end)..end);
        }
    }

    fn observe(root: &mut Node, record: &Range<usize>, found: &mut Found<'_>) -> Result<()> {
        found.check_text(record)?;
        let text = &found.chunk.text[record.clone()];
        let Err(failure) = Self::observe_text(root, text, record.start, found) else {
            return Ok(());
        };
        // Where bad records are skipped, these always were, and saved states count on that.
        let mended =
            mend::without_lone_surrogates(text).filter(|_| !found.skips_errors).ok_or(failure)?;
        let line = found.line(record.start);
        found.records.lone_surrogate.get_or_insert(line);
        Self::observe_text(root, &mended, record.start, found)
    }

    fn observe_text(
        root: &mut Node,
        text: &[u8],
        start: usize,
        found: &mut Found<'_>,
    ) -> Result<()> {
        let mut json = reading(text);
        match json.peek().map_err(invalid)? {
            Peek::Object => root.observe(&mut json, Peek::Object, 0, &mut || found.sighting(start)),
            _ if text.starts_with(b"```") => {
                Err(error!(Format, "it is a Markdown code fence, and not JSON; delete it"))
            }
            _ if text.starts_with(b"//") || text.starts_with(b"#") => {
                Err(error!(Format, "it is a comment, which JSON does not have; delete it"))
            }
            _ => json
                .next_skip()
                .map_err(invalid)
                .and(Err(error!(Format, "a row must be an object, in braces"))),
        }?;
        json.finish().map_err(invalid)
    }
}

impl Dialect for Json {
    fn cut(&self, text: &[u8], is_first: bool) -> usize {
        if self.form == Form::Lines {
            return memchr::memrchr(self.newline, text).map_or(0, |end| end + 1);
        }
        let (mut at, mut cut) =
            (if is_first && self.form == Form::Array { skip_space(text, 0) + 1 } else { 0 }, 0);
        while let Some(end) =
            memchr::memchr(b'{', &text[at..]).and_then(|gap| value_end(text, at + gap))
        {
            (at, cut) = (end, end);
        }
        cut
    }

    fn survey(&self, found: &mut Found<'_>) -> Result<Schema> {
        let (text, mut root) = (&found.chunk.text, Node::default());
        let records = match self.form {
            Form::Lines => {
                found.lines().filter(|line| !text[line.clone()].trim_ascii().is_empty()).collect()
            }
            _ => self.objects(found)?,
        };
        for record in records {
            // A skipped record must not change the schema, so each is first tried on an empty one.
            let tried = || {
                let mut trial = Node::default();
                Self::observe(&mut trial, &record, found)?;
                let typed: Vec<String> = self
                    .options
                    .types
                    .iter()
                    .map(|(name, _)| name.clone())
                    .filter(|name| trial.path(name).is_some())
                    .collect();
                let (parser, _): (Box<dyn Parse>, _) =
                    parser(&trial, &trial, &typed, &self.options, &drop)?;
                parser
                    .parse(&[&text[record.clone()]], &(0..typed.len()).collect::<Vec<_>>())
                    .map(drop)
                    .map_err(|(_, reason)| reason)
            };
            let mut tried = tried;
            let outcome = if self.options.text.skips_errors { tried() } else { Ok(()) };
            match outcome.and_then(|()| Self::observe(&mut root, &record, found)) {
                Ok(()) => found.records.spans.push(record),
                Err(reason) => found.reject(record.start, reason)?,
            }
        }
        Ok(Schema(Survey::Json(root)))
    }
}
