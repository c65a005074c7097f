//! Finds the address and first row of each page, from the pages' own headers.
//!
//! The index is a frozen stored format. A change needs a new revision and a reader for the released
//! one.

use std::{
    io::{self, BufReader, Read},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use batchwell_column::{Result, ensure, error};
use batchwell_store::{ReadAt, Stream};
use bytes::Bytes;
use parquet::{
    basic::{Encoding, Type as Physical},
    column::page::{Page, PageReader},
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
};
use serde::{Deserialize, Serialize};

use crate::{Opener, bytes::Bytes as Cursor, tables::arrow::guarded};

pub(super) const REVISION: u32 = 1;

/// The pages of one leaf column in one row group.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub(super) dictionary: Range<u64>,
    /// The first row and address of each page that starts with a new row, followed by the chunk's
    /// end.
    pub(super) starts: Vec<(u64, u64)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Leaf {
    pub(super) chunks: Vec<Chunk>,
    /// The approximate size of the column's decoded values.
    pub(super) decoded_bytes: f64,
}

impl Leaf {
    pub(super) fn page_count(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.starts.len() - 1).sum()
    }
}

/// A file that records where the `parquet` crate last read a page header. The crate does not expose
/// that address.
struct Watched {
    file: Arc<dyn ReadAt>,
    header: AtomicU64,
}

struct From(Arc<dyn ReadAt>, u64);

impl Read for From {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        Stream::new(&*self.0, self.1).read(into).inspect(|&count| self.1 += count as u64)
    }
}

impl Length for Watched {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Watched {
    type T = BufReader<From>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.header.store(start, Relaxed);
        Ok(BufReader::with_capacity(512, From(self.file.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.file
            .read(start..start + length as u64)
            .map(Bytes::from)
            .map_err(|cause| ParquetError::General(cause.to_string()))
    }
}

/// Reads `count` repetition levels in Parquet's hybrid encoding. Returns how many start a row, and
/// whether the first one does.
fn row_starts(page: &[u8], mut count: u64, highest: i16) -> Result<(u64, bool)> {
    let (mut page, width) = (Cursor(page), u64::from(16 - highest.leading_zeros()));
    let mut levels = Cursor(page.le(4).and_then(|len| page.take(len as usize))?);
    let (mut starts, mut first) = (0, None);
    while count > 0 {
        let (mut header, mut shift) = (0, 0);
        loop {
            let byte = levels.le(1)?;
            (header, shift) = (header | (byte & 0x7f) << shift, shift + 7);
            if byte < 0x80 || shift > 35 {
                break;
            }
        }
        let run = count.min(if header & 1 == 0 { header >> 1 } else { 8 * (header >> 1) });
        if header & 1 == 0 {
            let is_start = levels.le(width.div_ceil(8) as usize)? == 0;
            starts += if is_start { run } else { 0 };
            first = first.or((run > 0).then_some(is_start));
        } else {
            let packed = levels.take(((header >> 1) * width).min(levels.0.len() as u64) as usize)?;
            ensure!(run * width <= 8 * packed.len() as u64, Format, "its levels are cut short");
            let is_start = |nth: u64| {
                (nth * width..(nth + 1) * width)
                    .all(|bit| packed[bit as usize / 8] >> (bit % 8) & 1 == 0)
            };
            starts += (0..run).filter(|&nth| is_start(nth)).count() as u64;
            first = first.or((run > 0).then(|| is_start(0)));
        }
        count -= run;
    }
    Ok((starts, first.unwrap_or(false)))
}

fn chunk(file: &Arc<Watched>, column: &ColumnChunkMetaData, rows: u64) -> Result<(Chunk, f64)> {
    ensure!(column.file_path().is_none(), Format, "columns in other files are not supported");
    let (start, len) = guarded(|| Ok::<_, ParquetError>(column.byte_range()))?;
    let mut pages =
        guarded(|| SerializedPageReader::new(file.clone(), column, rows as usize, None))?;
    let (mut chunk, mut row, mut entry_bytes) = (Chunk::default(), 0, 0.0);
    let (highest, mut is_countable) = (column.column_descr().max_rep_level(), true);
    while let Some(header) = guarded(|| pages.peek_next_page())? {
        let address = file.header.load(Relaxed);
        if chunk.starts.is_empty() && !chunk.dictionary.is_empty() {
            chunk.dictionary.end = chunk.dictionary.end.min(address);
        }
        let known = header.num_rows.or(header.num_levels.filter(|_| highest == 0));
        let wants_sizes = column.column_type() == Physical::BYTE_ARRAY
            && column.unencoded_byte_array_data_bytes().is_none();
        let must_read = if header.is_dict { wants_sizes } else { known.is_none() };
        let page = guarded(|| {
            if must_read { pages.get_next_page() } else { pages.skip_next_page().map(|()| None) }
        })?;
        if header.is_dict {
            chunk.dictionary = address..start + len;
            entry_bytes = page.map_or(0.0, |page| {
                page.buffer().len() as f64 / f64::from(page.num_values().max(1))
            });
            continue;
        }
        let (count, starts_row) = match (known, page) {
            (Some(count), _) => (count as u64, true),
            (
                _,
                Some(Page::DataPage { buf, num_values, rep_level_encoding: Encoding::RLE, .. }),
            ) => row_starts(&buf, num_values.into(), highest)?,
            _ => {
                is_countable = false;
                (0, false)
            }
        };
        if chunk.starts.is_empty() || starts_row && is_countable && count > 0 && row > 0 {
            chunk.starts.push((row, address));
        }
        row = row.saturating_add(count);
    }
    ensure!(
        row == rows || !is_countable,
        Format,
        "its pages have {row} rows, and their row group {rows}; the file is damaged"
    );
    chunk.starts.push((rows, start + len));
    let values = column.num_values().max(0) as f64;
    let bytes = match column.column_type() {
        Physical::BYTE_ARRAY => {
            let stored = (column.uncompressed_size() as f64).max(values * entry_bytes);
            column.unencoded_byte_array_data_bytes().map_or(stored, |bytes| bytes as f64)
                + if highest > 0 { 8.0 * values } else { 0.0 }
        }
        Physical::FIXED_LEN_BYTE_ARRAY => values * f64::from(column.column_descr().type_length()),
        Physical::BOOLEAN => values,
        Physical::INT32 | Physical::FLOAT => 4.0 * values,
        _ => 8.0 * values,
    };
    Ok((chunk, bytes))
}

pub(super) fn index(
    file: &Arc<dyn ReadAt>,
    metadata: &ParquetMetaData,
    opener: &Opener,
) -> Result<Vec<Result<Leaf, String>>> {
    let (groups, columns) =
        (metadata.row_groups(), metadata.file_metadata().schema_descr().num_columns());
    let find = |(position, nth): (usize, usize)| {
        opener.check_wanted()?;
        let column = groups[nth]
            .columns()
            .get(position)
            .ok_or_else(|| error!(Format, "it lacks the column"));
        let watched = Arc::new(Watched { file: file.clone(), header: 0.into() });
        let found = column.and_then(|column| match groups[nth].num_rows() {
            0 => Ok((Chunk { dictionary: 0..0, starts: vec![(0, 0)] }, 0.0)),
            rows => chunk(&watched, column, rows as u64),
        });
        Ok(found.map_err(|failure| format!("row group {nth}: {failure}")))
    };
    // Each page header locates the next, so only different column chunks can be fetched in
    // parallel.
    let all = (0..columns).flat_map(|position| (0..groups.len()).map(move |nth| (position, nth)));
    let mut found =
        batchwell_store::in_parallel(if file.is_remote() { 32 } else { 1 }, all, find)?.into_iter();
    let leaf = |_| {
        let own: Vec<_> = found.by_ref().take(groups.len()).collect();
        let (chunks, sizes): (Vec<Chunk>, Vec<f64>) =
            own.into_iter().collect::<Result<_, String>>()?;
        Ok(Leaf { chunks, decoded_bytes: sizes.iter().fold(0.0, |sum, bytes| sum + bytes) })
    };
    let leaves = (0..columns).map(leaf).collect();
    file.verify().map(|()| leaves)
}
