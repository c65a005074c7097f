//! Builds a CSR copy of a CSC matrix in the cache, within the memory budget.
//!
//! One pass counts each row's entries. A second spills the entries to a temporary file, grouped
//! into bands of rows that fit in memory. Each band is then sorted by row and written out.

use std::fs::File;

use batchwell_column::{DType, Error, Result, text, zeros};
use batchwell_engine::{Peak, Scanner};
use batchwell_store::{FileExt, IndexKey, IndexWriter};
use serde::{Deserialize, Serialize};

use super::Compressed;
use crate::{
    Opener,
    unpacked::{Unpacked, UnpackedWriter},
};

/// A spilled entry starts with its row and column, four bytes each. Its value follows.
const COORDINATE_BYTES: usize = 8;

/// The index of a transposed copy. This is a frozen stored format, so a change needs a new revision
/// and a reader for the released one.
#[derive(Serialize, Deserialize)]
struct Saved {
    pointers: Unpacked,
    indices: Unpacked,
    values: Unpacked,
    peak: Peak,
}

/// A band of rows, with the entries that wait to be written to its part of the temporary file.
struct Band {
    first_row: usize,
    address: u64,
    pending: Vec<u8>,
}

impl Band {
    fn flush(&mut self, file: &File) -> Result<()> {
        file.write_all_at(&self.pending, self.address).map_err(|cause| {
            Error::from(cause)
                .at("writing to the cache (free some space, or set cache_dir=)")
                .suggesting(&["cache_dir"])
        })?;
        self.address += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

impl Compressed {
    pub(super) fn transposed(self, key: IndexKey<'_>, opener: &Opener) -> Result<Self> {
        let index = opener.cache.get_or_build(key, |writer| self.write_by_rows(writer, opener))?;
        let Saved { pointers, indices, values, peak } = index.catalogue()?;
        opener.warn(format!(
            "{} is stored by columns (CSC), so its rows come from a transposed copy of {} in the cache",
            self.location,
            text::bytes(pointers.bytes() + indices.bytes() + values.bytes())
        ));
        Ok(Self {
            line: "row",
            pointers: pointers.numbers(&index, DType::I64)?,
            indices: indices.numbers(&index, DType::I32)?,
            values: values.numbers(&index, self.dtype())?,
            width: self.pointers.rows() - 1,
            location: self.location,
            peak,
        })
    }

    /// Visits each entry with its row, its column and, if `with_values`, its value.
    fn each_entry(
        &self,
        with_values: bool,
        mut visit: impl FnMut(usize, u32, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (scanner, ends) =
            (Scanner::default(), Scanner::all(&self.pointers)?.dense()?.to_vec::<u64>()?);
        let (mut column, size) = (0, if with_values { self.dtype().size() } else { 0 });
        let total = ends[ends.len() - 1];
        for entries in
            Scanner::row_ranges(&self.indices).take_while(|entries| entries.start < total)
        {
            let entries = entries.start..entries.end.min(total);
            let rows = scanner.read(&self.indices, entries.clone())?.into_dense()?;
            let values = scanner
                .read(&self.values, if with_values { entries.clone() } else { 0..0 })?
                .into_dense()?;
            for (nth, (entry, &row)) in entries.zip(rows.as_slice::<i32>()?).enumerate() {
                while ends[column + 1] <= entry {
                    column += 1;
                }
                if u64::from(row as u32) >= self.width {
                    return Err(self.out_of_range(column as u64, row));
                }
                visit(row as usize, column as u32, &values.bytes()[nth * size..][..size])?;
            }
        }
        Ok(())
    }

    fn write_by_rows(&self, writer: &mut IndexWriter, opener: &Opener) -> Result<Saved> {
        let (rows, value_bytes) = (self.width as usize, self.dtype().size());
        let (entry_bytes, mut starts, mut peak) =
            (COORDINATE_BYTES + value_bytes, zeros::<usize>(rows + 1)?, Peak::default());
        self.each_entry(false, |row, _, _| {
            starts[row + 1] += 1;
            Ok(())
        })?;
        for row in 0..rows {
            peak.add(1, (starts[row + 1] * (4 + value_bytes)) as f64);
            starts[row + 1] += starts[row];
        }
        // A band is in memory twice, unsorted and sorted, beside the blocks that are being read.
        let band_bytes = opener.options.memory_bytes as usize / 4;
        let mut bands: Vec<Band> = Vec::new();
        for row in 0..rows {
            if bands.last().is_none_or(|band| {
                (starts[row + 1] - starts[band.first_row]) * entry_bytes > band_bytes
            }) {
                bands.push(Band {
                    first_row: row,
                    address: (starts[row] * entry_bytes) as u64,
                    pending: Vec::new(),
                });
            }
        }
        let in_cache =
            opener.cache.folder().ok().and_then(|folder| tempfile::tempfile_in(folder).ok());
        let spilled = in_cache.map_or_else(tempfile::tempfile, Ok)?;
        let pending_bytes = (band_bytes / bands.len().max(1)).min(1 << 20);
        self.each_entry(true, |row, column, value| {
            let band = bands.partition_point(|band| band.first_row <= row) - 1;
            let band = &mut bands[band];
            [&(row as u32).to_le_bytes()[..], &column.to_le_bytes(), value]
                .iter()
                .for_each(|part| band.pending.extend_from_slice(part));
            if band.pending.len() >= pending_bytes { band.flush(&spilled) } else { Ok(()) }
        })?;
        bands.iter_mut().try_for_each(|band| band.flush(&spilled))?;
        let edges: Vec<usize> =
            bands.into_iter().map(|band| band.first_row).chain([rows]).collect();

        let [mut pointers, mut indices, mut values] = [(); 3].map(|()| UnpackedWriter::default());
        pointers.push(bytemuck::cast_slice(&starts), writer)?;
        for band in edges.windows(2) {
            let (first, count) = (starts[band[0]], starts[band[1]] - starts[band[0]]);
            let mut entries = zeros(count * entry_bytes)?;
            spilled.read_exact_at(&mut entries, (first * entry_bytes) as u64)?;
            let (mut columns, mut numbers) = (zeros(count * 4)?, zeros(count * value_bytes)?);
            for entry in entries.chunks_exact(entry_bytes) {
                let next = &mut starts[bytemuck::pod_read_unaligned::<u32>(&entry[..4]) as usize];
                columns[(*next - first) * 4..][..4].copy_from_slice(&entry[4..COORDINATE_BYTES]);
                numbers[(*next - first) * value_bytes..][..value_bytes]
                    .copy_from_slice(&entry[COORDINATE_BYTES..]);
                *next += 1;
            }
            indices.push(&columns, writer)?;
            values.push(&numbers, writer)?;
        }
        Ok(Saved {
            pointers: pointers.finish(writer)?,
            indices: indices.finish(writer)?,
            values: values.finish(writer)?,
            peak,
        })
    }
}
