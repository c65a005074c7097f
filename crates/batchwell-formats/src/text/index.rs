//! The record index.
//!
//! ```text
//! blocks    first row u64, address u64         for each block, and once more for the end
//! spans     offset u32 in its block, size u32  for each record
//! samples   u32, keys u64                      for each record of CTF
//! ```
//!
//! A block ends before the record that would take it past its bound, gaps included, so that an
//! offset never overflows. A record larger than the bound has a block of its own.
//!
//! These tables and [`Catalogue`], with the types in it, are a frozen stored format. A change needs
//! a new revision and a reader for the released one.

use std::{cell::RefCell, sync::Arc};

use batchwell_column::{Context, Reason, Result, error};
use batchwell_engine::Peak;
use batchwell_store::{IndexWriter, ReadAt, TableRef};
use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};

use super::{
    Dialect, Family, Schema, csv, ctf,
    encoding::{self, Text},
    json, lines,
    scan::{Chunk, Records, Scan},
};
use crate::{
    Opener,
    compressed::{EntryPoints, Noted},
    unpacked::{Unpacked, UnpackedWriter},
};

/// Raise this whenever the stored types change, or what a dialect puts in them.
pub(super) const REVISION: u32 = 4;
const BLOCK_BYTES: u64 = 64 << 10;
/// Bad records beyond this many are counted but not listed.
const MOST_LISTED: usize = 100_000;

/// Where the text is read from.
#[derive(Serialize, Deserialize)]
pub(super) enum Place {
    /// The text is in the file, from this byte on.
    File(u64),
    /// The text is copied into the index, since the file has this compression or encoding.
    Copy(Unpacked, String),
    /// The text is what the file decompresses to, from this byte on.
    Compressed(EntryPoints, u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub(super) place: Place,
    pub(super) blocks: TableRef,
    pub(super) spans: Unpacked,
    pub(super) keys: Unpacked,
    pub(super) samples: Unpacked,
    pub(super) peak: Peak,
    pub(super) schema: Schema,
    pub(super) csv: Option<csv::Layout>,
    pub(super) skipped: Vec<(u64, String)>,
    pub(super) skipped_count: u64,
    /// Warnings about what the scan assumed. They are repeated at every open.
    pub(super) warnings: Vec<String>,
}

struct Builder {
    block_bytes: u64,
    blocks: Vec<u64>,
    rows: u64,
    /// The offset at which the last record ends.
    end: u64,
    streams: [UnpackedWriter; 4],
    peak: Peak,
    schema: Option<Schema>,
    skipped: Vec<(u64, String)>,
    skipped_count: u64,
}

impl Builder {
    fn add(
        &mut self,
        chunk: &Chunk,
        records: Records,
        schema: Schema,
        writer: &mut IndexWriter,
    ) -> Result<()> {
        let mut words = Vec::with_capacity(records.spans.len());
        for span in &records.spans {
            let (start, end) = (chunk.address + span.start as u64, chunk.address + span.end as u64);
            if self.blocks.last().is_none_or(|address| end - address > self.block_bytes) {
                self.blocks.extend([self.rows, start]);
            }
            let size = u32::try_from(span.len())
                .map_err(|_| error!(Format, "record {} has over 4 GiB", self.rows))?;
            words.push((start - self.blocks[self.blocks.len() - 1]) | u64::from(size) << 32);
            self.peak.add(1, f64::from(size));
            (self.rows, self.end) = (self.rows + 1, end);
        }
        let parts = [
            bytemuck::cast_slice(&words),
            bytemuck::cast_slice(&records.keys),
            bytemuck::cast_slice(&records.samples),
        ];
        self.streams
            .iter_mut()
            .zip(parts)
            .try_for_each(|(stream, bytes)| stream.push(bytes, writer))?;
        self.skipped_count += records.skipped.len() as u64;
        self.skipped.extend(records.skipped.into_iter().take(MOST_LISTED - self.skipped.len()));
        match &mut self.schema {
            Some(known) => known.merge(&schema),
            none => *none = Some(schema),
        }
        Ok(())
    }
}

pub(super) struct Source<'a> {
    pub(super) file: &'a dyn ReadAt,
    pub(super) name: &'a str,
    pub(super) family: Family,
    pub(super) opener: &'a Opener,
}

impl Source<'_> {
    pub(super) fn index(&self, writer: &mut IndexWriter) -> Result<Catalogue> {
        let encoding =
            self.opener.options.text.encoding.as_deref().map(encoding::encoding).transpose()?;
        let [noted, noted_again] = Default::default();
        let text = Text::open(self.file, encoding, Some(&noted))?;
        let may_be_western = self.may_be_western(&text);
        match self.index_text(text, &noted, writer) {
            Err(failure) if may_be_western && failure.reason() == Some(Reason::NotUtf8) => {
                let western = encoding::western(self.file)?;
                let text = Text::open(self.file, western.or(Some(UTF_8)), Some(&noted_again))?;
                let mut catalogue = self.index_text(text, &noted_again, writer)?;
                let warning = "it is not UTF-8, and is read as Windows-1252; encoding= says otherwise, or silences this";
                catalogue.warnings.extend(western.map(|_| warning.into()));
                Ok(catalogue)
            }
            outcome => outcome,
        }
    }

    /// Whether Windows-1252 is tried if the text turns out not to be UTF-8.
    fn may_be_western(&self, text: &Text<'_>) -> bool {
        text.is_assumed && [Family::Csv, Family::Lines, Family::Edges].contains(&self.family)
    }

    fn index_text(
        &self,
        text: Text<'_>,
        noted: &RefCell<Noted>,
        writer: &mut IndexWriter,
    ) -> Result<Catalogue> {
        let may_be_western = self.may_be_western(&text);
        let (Text { mut bytes, mut origin, codec, .. }, options) = (text, &self.opener.options);
        let mut first_line = 1;
        if let Some(key) = &options.text.field {
            let array = json::ArrayUnderKey::find(bytes, key)?;
            (origin, first_line) = (origin.map(|start| start + array.start), array.line);
            bytes = Box::new(array);
        }
        let (scan, mut warnings, mut layout) = (Scan::start(bytes, first_line)?, Vec::new(), None);
        let mut lone_surrogate = None;
        let ((head, is_all), newline) = (scan.head(), scan.newline);
        let dialect: Arc<dyn Dialect> = match self.family {
            Family::Json => Arc::new(json::Json::new(head, newline, options)),
            Family::Lines => Arc::new(lines::Lines(newline)),
            Family::Edges => Arc::new(super::edges::EdgeList::new(
                (head, is_all),
                newline,
                options,
                &mut warnings,
            )),
            Family::Ctf => Arc::new(ctf::Ctf::new(head, newline, &options.text)),
            Family::Csv => {
                let sample =
                    csv::Sample { head, is_all, newline, name: self.name, options: &options.text };
                Arc::new(csv::Csv::new(
                    layout.insert(sample.layout(&mut warnings)?).clone(),
                    options,
                ))
            }
        };
        let mut builder = Builder {
            block_bytes: options.text.block_bytes.unwrap_or(BLOCK_BYTES),
            blocks: Vec::new(),
            rows: 0,
            end: 0,
            streams: std::array::from_fn(|_| UnpackedWriter::inline_if_small()),
            peak: Peak::default(),
            schema: None,
            skipped: Vec::new(),
            skipped_count: 0,
        };
        scan.run(dialect, may_be_western, self.opener, |chunk, records, schema| {
            if origin.is_err() {
                builder.streams[3].push(&chunk.text, writer)?;
            }
            noted.borrow_mut().write(writer)?;
            lone_surrogate = lone_surrogate.or(records.lone_surrogate);
            builder.add(&chunk, records, schema, writer)?;
            builder.schema.iter().try_for_each(|schema| {
                schema.check_width().at(|| format!("near line {}", chunk.first_line))
            })
        })?;
        self.file.verify()?;
        warnings.extend(lone_surrogate.map(|line| {
            format!("line {line} has half of a surrogate pair, which is no character; each such half is served as U+FFFD")
        }));

        let Builder {
            mut blocks,
            rows,
            end,
            streams: [spans, keys, samples, copy],
            peak,
            schema,
            skipped,
            skipped_count,
            ..
        } = builder;
        blocks.extend([rows, end]);
        Ok(Catalogue {
            place: match (origin, codec) {
                (Ok(start), None) => Place::File(start),
                (Ok(start), Some(codec)) => {
                    Place::Compressed(noted.take().finish(codec, self.file.size(), writer)?, start)
                }
                (Err(form), _) => Place::Copy(copy.finish(writer)?, form),
            },
            blocks: writer.table(&blocks),
            spans: spans.finish(writer)?,
            keys: keys.finish(writer)?,
            samples: samples.finish(writer)?,
            peak,
            schema: schema.ok_or_else(|| error!(Internal, "a scan had no chunk"))?,
            csv: layout,
            skipped,
            skipped_count,
            warnings,
        })
    }
}
