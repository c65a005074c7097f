//! CNTK Text Format. Each line has a sample for some streams, and lines with one id are a sequence.
//!
//! ```text
//! 7 |word 12:1 |# a comment |pose 0.5 1.5
//! 7 |word 30:1
//! ```

mod parse;
mod streams;

use std::ops::Range;

use batchwell_column::{Context, Result, bail, ensure, error};
pub(super) use parse::parser;
pub(super) use streams::Streams;

use super::{Dialect, Found, Schema, Stream, TextOptions, contents::Survey};

/// Streams are found by linear search, and real files have only a few.
const MOST_STREAMS: usize = 1000;
/// Bounds the list of a sequence's samples, whose entries are many times larger than their text.
const MOST_SAMPLES: usize = 1 << 22;
pub(super) const KEY: &str = "key";
pub(super) const SAMPLES: &str = "samples";

fn shown(text: &[u8]) -> String {
    format!("{:.40}", String::from_utf8_lossy(text))
}

/// The sequence id, which is the text before the first bar.
fn id_of(line: &[u8]) -> &[u8] {
    line[..memchr::memchr(b'|', line).unwrap_or(line.len())].trim_ascii()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The name and values of each sample. A bar inside a comment is escaped as `|#`, which reads as
/// another comment.
fn samples(line: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let named = |sample| {
        <[u8]>::split_at(
            sample,
            <[u8]>::iter(sample).position(u8::is_ascii_whitespace).unwrap_or(<[u8]>::len(sample)),
        )
    };
    line.split(|&byte| byte == b'|').skip(1).filter(|sample| !sample.starts_with(b"#")).map(named)
}

fn index(text: &[u8]) -> Option<i64> {
    let digit = |value: i64, digit: &u8| {
        value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    };
    text.iter().try_fold(0, digit).filter(|_| !text.is_empty())
}

/// A value, with its index if it is sparse.
#[inline]
fn entry<T: fast_float2::FastFloat>(word: &[u8]) -> Option<(Option<i32>, T)> {
    match word.iter().position(|&byte| byte == b':') {
        Some(colon) => Some((
            Some(index(&word[..colon]).filter(|&index| index < i32::MAX.into())? as i32),
            fast_float2::parse(&word[colon + 1..]).ok()?,
        )),
        None => Some((None, fast_float2::parse(word).ok()?)),
    }
}

pub(super) fn recognises(head: &[u8]) -> bool {
    let is_sample = |(name, values): (&[u8], &[u8])| {
        !name.is_empty() && words(values).take(8).all(|word| entry::<f32>(word).is_some())
    };
    let is_line = |line: &&[u8]| {
        (id_of(line).is_empty() || index(id_of(line)).is_some())
            && line.contains(&b'|')
            && samples(line).all(is_sample)
    };
    let lines: Vec<&[u8]> = head
        .split(|byte| b"\r\n".contains(byte))
        .filter(|line| !line.trim_ascii().is_empty())
        .take(3)
        .collect();
    let has_value = |line: &&[u8]| {
        samples(line).any(|(name, values)| {
            name[..].first().is_some_and(u8::is_ascii_alphabetic) && words(values).next().is_some()
        })
    };
    lines.first().is_some_and(is_line) && lines.iter().any(|line| is_line(line) && has_value(line))
}

pub(super) struct Ctf {
    newline: u8,
    has_ids: bool,
    given: Vec<(String, Stream)>,
}

struct Sample<'a> {
    name: &'a [u8],
    /// This is `None` for an empty sample, which could be dense or sparse.
    is_sparse: Option<bool>,
    count: usize,
    width: usize,
    is_large: bool,
    /// The offset at which the sample's line starts.
    offset: usize,
}

impl Ctf {
    pub(super) fn new(head: &[u8], newline: u8, options: &TextOptions) -> Self {
        let first = head
            .split(|&byte| byte == newline)
            .find(|line| !id_of(line).is_empty() || samples(line).next().is_some());
        Self {
            newline,
            has_ids: first.is_some_and(|line| !id_of(line).is_empty()),
            given: options.streams.clone(),
        }
    }

    /// Checks the line that starts at `offset`, and adds its samples to `all`.
    fn check_line<'a>(
        &self,
        line: &'a [u8],
        offset: usize,
        all: &mut Vec<Sample<'a>>,
    ) -> Result<()> {
        let (id, before) = (id_of(line), all.len());
        match (id.is_empty(), index(id)) {
            (false, None) => {
                bail!(
                    Format,
                    "{:?} is no sequence id; a sample starts with \"|\" and its name",
                    shown(id)
                );
            }
            (false, _) if !self.has_ids => {
                bail!(Format, "it has a sequence id, and the first line has none");
            }
            _ => {}
        }
        for (name, values) in samples(line) {
            if all.len() - before > MOST_STREAMS || all.len() > MOST_SAMPLES {
                bail!(
                    Format,
                    "it has over {MOST_STREAMS} streams, or its sequence over {MOST_SAMPLES} samples; cut it up"
                );
            }
            let (stream, given) = (
                shown(name),
                self.given
                    .iter()
                    .find(|(known, _)| known.as_bytes() == name)
                    .map(|(_, stream)| *stream),
            );
            ensure!(!name.is_empty(), Format, "no name follows a \"|\"");
            let is_new = all[before..].iter().all(|sample| sample.name != name);
            ensure!(is_new, Format, "it has two samples of {stream:?}");
            if given.is_none() && !self.given.is_empty() {
                continue;
            }
            let (mut is_sparse, mut count, mut width) =
                (given.map(|stream| matches!(stream, Stream::Sparse(_))), 0, 0);
            let mut is_large = false;
            for word in words(values) {
                let (index, value) = entry::<f64>(word)
                    .filter(|(index, _)| {
                        *is_sparse.get_or_insert(index.is_some()) == index.is_some()
                    })
                    .ok_or_else(|| {
                        error!(
                            Format,
                            "{stream:?} has {:?}, which is no {}",
                            shown(word),
                            if is_sparse == Some(true) { "index:value" } else { "number" }
                        )
                    })?;
                is_large |= value.is_finite() && (value as f32).is_infinite();
                (count, width) =
                    (count + 1, width.max(index.map_or(count + 1, |index| index as usize + 1)));
            }
            if let Some(Stream::Dense(most) | Stream::Sparse(most)) = given
                && width > most
            {
                bail!(
                    Format,
                    suggest = ["streams"],
                    "a sample of {stream:?} needs {width} places, and streams= gives it {most}"
                );
            }
            all.push(Sample { name, is_sparse, count, width, is_large, offset });
        }
        Ok(())
    }

    /// Records the sequence that consists of `lines`, or rejects it.
    fn sequence(
        &self,
        lines: &[Range<usize>],
        streams: &mut Streams,
        found: &mut Found<'_>,
    ) -> Result<()> {
        let (Some(first), Some(last), text) = (lines.first(), lines.last(), &found.chunk.text)
        else {
            return Ok(());
        };
        let mut all = Vec::new();
        for line in lines {
            if let Err(reason) = found
                .check_text(line)
                .and_then(|()| self.check_line(&text[line.clone()], line.start, &mut all))
            {
                return found.reject(line.start, reason);
            }
        }
        let id = index(id_of(&text[first.clone()]));
        if all.is_empty() || self.has_ids && id.is_none() {
            return found.reject(
                first.start,
                error!(
                    Format,
                    "the sequence has no {}",
                    if all.is_empty() { "samples of any stream that is read" } else { "id" }
                ),
            );
        }
        let mut counts: Vec<(&[u8], u32)> = Vec::new();
        for Sample { name, is_sparse, count, width, is_large, offset } in all {
            streams.check_count().at(|| format!("line {}", found.line(offset)))?;
            let seen = streams.named(name);
            seen.is_large |= is_large;
            if let Some(is_sparse) = is_sparse {
                seen.forms[usize::from(is_sparse)].get_or_insert_with(|| found.sighting(offset));
            }
            if is_sparse != Some(true) && seen.shortest.as_ref().is_none_or(|(len, _)| count < *len)
            {
                seen.shortest = Some((count, found.sighting(offset)));
            }
            (seen.width, seen.samples, seen.values) =
                (seen.width.max(width), seen.samples + 1, seen.values + count as u64);
            match counts.iter_mut().find(|(known, _)| *known == name) {
                Some((_, count)) => *count += 1,
                None => counts.push((name, 1)),
            }
        }
        found.records.spans.push(first.start..last.end);
        found.records.keys.extend(id.map(|id| id as u64));
        found.records.samples.extend(counts.iter().map(|(_, count)| *count).max());
        Ok(())
    }
}

impl Dialect for Ctf {
    fn cut(&self, text: &[u8], _: bool) -> usize {
        let whole = memchr::memrchr(self.newline, text).map_or(0, |end| end + 1);
        if !self.has_ids {
            return whole;
        }
        // The last sequence may continue in the next chunk, so the cut is at its first line.
        let (mut end, mut last) = (whole, None);
        for line in text[..whole].split_inclusive(|&byte| byte == self.newline).rev() {
            end -= line.len();
            match (index(id_of(line)), last) {
                (None, _) => {}
                (Some(id), Some((known, start))) if id != known => return start,
                (Some(id), _) => last = Some((id, end)),
            }
        }
        0
    }

    fn survey(&self, found: &mut Found<'_>) -> Result<Schema> {
        let (text, mut streams) =
            (&found.chunk.text, Streams { seen: Vec::new(), is_given: !self.given.is_empty() });
        self.given.iter().for_each(|(name, _)| _ = streams.named(name.as_bytes()));
        let (mut lines, mut current) = (Vec::new(), None);
        for line in found.lines() {
            let own = &text[line.clone()];
            if id_of(own).is_empty() && samples(own).next().is_none() {
                continue;
            }
            // A line with no id continues the sequence above it.
            let id = index(id_of(own)).or(current);
            if !self.has_ids || id != current {
                self.sequence(&lines, &mut streams, found)?;
                lines.clear();
            }
            current = id;
            lines.push(line);
        }
        self.sequence(&lines, &mut streams, found).map(|()| Schema(Survey::Ctf(streams)))
    }
}
