//! CNTK Text Format. Each line has a sample for some streams, and lines with one id are a sequence.
//!
//! ```text
//! 7 |word 12:1 |# a comment |pose 0.5 1.5
//! 7 |word 30:1
//! ```

use std::{ops::Range, sync::Arc};

use batchwell_column::{Column, DType, Field, Kind, Result, bail, ensure, error};
use serde::{Deserialize, Serialize};

use super::{
    Dialect, Found, Parse, Parser, Schema, Sighting, Stream, TextOptions, cells::Cells,
    contents::Survey,
};
use crate::{FormatOptions, Hint};

pub(super) const KEY: &str = "key";
pub(super) const SAMPLES: &str = "samples";

fn shown(text: &[u8]) -> String {
    format!("{:.40}", String::from_utf8_lossy(text))
}

/// What stands before the first bar.
fn id_of(line: &[u8]) -> &[u8] {
    line[..memchr::memchr(b'|', line).unwrap_or(line.len())].trim_ascii()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The name and the values of each sample. A bar inside a comment is escaped as `|#`, so it starts just another.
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

/// What has been seen of one stream.
#[derive(Clone, Serialize, Deserialize)]
struct Seen {
    name: String,
    /// The first dense sample and the first sparse one.
    forms: [Option<Sighting>; 2],
    width: usize,
    /// The shortest dense sample.
    shortest: Option<(usize, Sighting)>,
    samples: u64,
    values: u64,
    /// Whether a value is beyond float32.
    is_large: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Streams {
    seen: Vec<Seen>,
    /// Whether only the streams in `streams=` are here.
    is_given: bool,
}

impl Streams {
    fn named(&mut self, name: &[u8]) -> &mut Seen {
        let place =
            self.seen.iter().position(|seen| seen.name.as_bytes() == name).unwrap_or_else(|| {
                self.seen.push(Seen {
                    name: String::from_utf8_lossy(name).into(),
                    forms: [None, None],
                    width: 0,
                    shortest: None,
                    samples: 0,
                    values: 0,
                    is_large: false,
                });
                self.seen.len() - 1
            });
        &mut self.seen[place]
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for theirs in &other.seen {
            let own = self.named(theirs.name.as_bytes());
            own.forms
                .iter_mut()
                .zip(&theirs.forms)
                .for_each(|(own, theirs)| *own = own.take().or_else(|| theirs.clone()));
            own.is_large |= theirs.is_large;
            own.shortest = own
                .shortest
                .take()
                .into_iter()
                .chain(theirs.shortest.clone())
                .min_by_key(|(len, _)| *len);
            (own.width, own.samples, own.values) = (
                own.width.max(theirs.width),
                own.samples + theirs.samples,
                own.values + theirs.values,
            );
        }
    }

    pub(super) fn set_file(&mut self, file: &Arc<str>) {
        for Seen { forms, shortest, .. } in &mut self.seen {
            forms
                .iter_mut()
                .flatten()
                .chain(shortest.as_mut().map(|(_, seen)| seen))
                .for_each(|seen| seen.file = Some(file.clone()));
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = (String, bool)> {
        self.seen.iter().map(|seen| (seen.name.clone(), true))
    }
}

pub(super) struct Ctf {
    newline: u8,
    has_ids: bool,
    given: Vec<(String, Stream)>,
}

struct Sample<'a> {
    name: &'a [u8],
    /// An empty one may be either.
    is_sparse: Option<bool>,
    count: usize,
    width: usize,
    is_large: bool,
    /// Where its line starts.
    place: usize,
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

    /// Checks a line, which starts at `place`, and adds its samples to `all`.
    fn check_line<'a>(
        &self,
        line: &'a [u8],
        place: usize,
        all: &mut Vec<Sample<'a>>,
    ) -> Result<(), String> {
        let (id, before) = (id_of(line), all.len());
        match (id.is_empty(), index(id)) {
            (false, None) => {
                return Err(format!(
                    "{:?} is no sequence id; a sample starts with \"|\" and its name",
                    shown(id)
                ));
            }
            (false, _) if !self.has_ids => {
                return Err("it has a sequence id, and the first line has none".into());
            }
            _ => {}
        }
        for (name, values) in samples(line) {
            let (stream, given) = (
                shown(name),
                self.given
                    .iter()
                    .find(|(known, _)| known.as_bytes() == name)
                    .map(|(_, stream)| *stream),
            );
            if name.is_empty() || all[before..].iter().any(|sample| sample.name == name) {
                return Err(if name.is_empty() {
                    "no name follows a \"|\"".into()
                } else {
                    format!("it has two samples of {stream:?}")
                });
            }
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
                        format!(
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
                return Err(format!(
                    "a sample of {stream:?} needs {width} places, and streams= gives it {most}"
                ));
            }
            all.push(Sample { name, is_sparse, count, width, is_large, place });
        }
        Ok(())
    }

    /// Takes or rejects the sequence that is made of `lines`.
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
                format!(
                    "the sequence has no {}",
                    if all.is_empty() { "samples of any stream that is read" } else { "id" }
                ),
            );
        }
        let mut counts: Vec<(&[u8], u32)> = Vec::new();
        for Sample { name, is_sparse, count, width, is_large, place } in all {
            let seen = streams.named(name);
            seen.is_large |= is_large;
            if let Some(is_sparse) = is_sparse {
                seen.forms[usize::from(is_sparse)].get_or_insert_with(|| found.sighting(place));
            }
            if is_sparse != Some(true) && seen.shortest.as_ref().is_none_or(|(len, _)| count < *len)
            {
                seen.shortest = Some((count, found.sighting(place)));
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
        // The last sequence may go on, so the cut is at its first line.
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
            // A line with no id goes on with the sequence above it.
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

/// The name and the kind of each stream.
struct Sequences(Vec<(String, Kind)>);

pub(super) fn parser(
    joint: &Streams,
    own: &Streams,
    names: &[String],
    options: &FormatOptions,
    warn: &dyn Fn(String),
) -> Result<Parser> {
    let (mut streams, mut fields) = (Vec::new(), Vec::new());
    for name in names {
        let seen = joint
            .seen
            .iter()
            .find(|seen| seen.name == *name)
            .ok_or_else(|| error!(Key, "there is no stream {name:?}"))?;
        ensure!(
            seen.samples > 0 || !joint.is_given,
            Key,
            "streams= names {name:?}, but no line has it"
        );
        let given =
            options.text.streams.iter().find(|(known, _)| known == name).map(|(_, stream)| *stream);
        let dtype = if seen.is_large || options.hint(name) == Some(Hint::Number(DType::F64)) {
            DType::F64
        } else {
            DType::F32
        };
        let sample = match (given, &seen.forms) {
            (Some(Stream::Dense(width)), _) => Kind::Dense(dtype, [width].into_iter().collect()),
            (Some(Stream::Sparse(width)), _) => Kind::Sparse(dtype, width),
            (None, [Some(dense), Some(sparse)]) => bail!(
                Format,
                "{name:?} is dense on {dense}, but sparse on {sparse}; say which is right with streams="
            ),
            (None, [Some(_), None]) => Kind::Dense(dtype, [seen.width].into_iter().collect()),
            (None, _) => Kind::Sparse(dtype, seen.width),
        };
        if let (Kind::Dense(_, shape), Some((len, place))) = (&sample, &seen.shortest)
            && *len < shape[0]
        {
            warn(format!(
                "a sample of {name:?} has {len} values on {place}; as in CNTK, zeros fill it to {}",
                shape[0]
            ));
        }
        let (samples, values) = own
            .seen
            .iter()
            .find(|seen| seen.name == *name)
            .map_or((0, 0), |seen| (seen.samples, seen.values));
        let bytes = sample
            .dense_bytes()
            .map_or(8 * samples + (4 + dtype.size() as u64) * values, |bytes| {
                samples * bytes as u64
            });
        let kind = Kind::Ragged(sample.into());
        fields.push((Field::new(name, kind.clone()), bytes as f64));
        streams.push((name.clone(), kind));
    }
    Ok((Box::new(Sequences(streams)), fields))
}

fn push_sample<T: fast_float2::FastFloat + bytemuck::Pod>(
    values: &[u8],
    kind: &Kind,
    cells: &mut Cells,
) -> Option<()> {
    let mut count = 0;
    for word in words(values) {
        let (index, value) = entry::<T>(word)?;
        if let Kind::Sparse(_, width) = kind {
            cells.push_index(index.filter(|&index| (index as usize) < *width)?);
        }
        cells.push(value);
        count += 1;
    }
    match kind {
        Kind::Dense(_, shape) => {
            (0..shape[0].checked_sub(count)?).for_each(|_| cells.push(T::zeroed()))
        }
        _ => cells.end_sparse_row(),
    }
    Some(())
}

impl Parse for Sequences {
    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, String)> {
        let wanted: Vec<&(String, Kind)> = columns.iter().map(|&column| &self.0[column]).collect();
        let mut all: Vec<(Cells, usize)> =
            wanted.iter().map(|(_, kind)| (Cells::new(kind, records.len()), 0)).collect();
        for (row, record) in records.iter().enumerate() {
            for (name, values) in
                record.split(|byte| matches!(byte, b'\n' | b'\r')).flat_map(samples)
            {
                for ((known, kind), (cells, count)) in
                    wanted.iter().zip(&mut all).filter(|((known, _), _)| known.as_bytes() == name)
                {
                    let push = if kind.dtype() == Some(DType::F64) {
                        push_sample::<f64>
                    } else {
                        push_sample::<f32>
                    };
                    push(values, kind.innermost(), cells).ok_or_else(|| {
                        (row, format!("a sample of {known:?} is no {}", kind.innermost()))
                    })?;
                    *count += 1;
                }
            }
            all.iter_mut().for_each(|(cells, count)| cells.end_list(0, std::mem::take(count)));
        }
        Cells::finish(all.into_iter().map(|(cells, _)| cells).collect())
    }
}
