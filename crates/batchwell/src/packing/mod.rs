//! Columns of strings that are packed once into the cache, and served from there.

mod packer;
mod strings;

use std::ops::Range;

use batchwell_column::{
    Context as _, Field, Result, ensure,
    packed::{Packed, Segment},
};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
};
use batchwell_store::{Index, IndexWriter, Threads, default_threads};
use futures_util::FutureExt;
pub use strings::PackedStrings;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Dataset,
    dataset::Saved,
    dataset::{Origin, Table},
};

const MEMORY_BYTES: u64 = 1 << 30;
const REVISION: u32 = 1;

/// Where each segment is in the index, with its checksum.
type Catalogue = Vec<(Range<usize>, u64)>;

struct PackedColumn {
    packed: Packed,
    source: Reader,
    /// The index whose file is mapped, if there is one.
    index: Option<Index>,
}

impl ColumnReader for PackedColumn {
    fn fields(&self) -> &[Field] {
        self.source.fields()
    }

    fn rows(&self) -> u64 {
        self.packed.rows()
    }

    fn cost(&self, _: usize) -> Cost {
        let row_bytes = 8.0 + self.packed.decoded_bytes() as f64 / self.rows().max(1) as f64;
        Cost {
            buffered_bytes: row_bytes + 16.0,
            peak: self.source.cost(0).peak,
            ..Cost::free(row_bytes)
        }
    }

    /// The values are the same, so a saved state holds for both.
    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
    }

    fn packed(&self, _: usize) -> Option<&Packed> {
        Some(&self.packed)
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let rows: Vec<u64> = picks.each().map(|(row, _)| row).collect();
        let checked = self.index.iter().try_for_each(Index::check_bulk);
        let taken = checked.and_then(|()| cx.decoding(|| self.packed.take(&rows, cx.buffers())));
        std::future::ready(taken.and_then(|column| Target::put_all(targets, picks, column))).boxed()
    }
}

fn segments(index: &Index) -> Result<Vec<Segment>> {
    let catalogue: Catalogue = index.catalogue()?;
    if catalogue.is_empty() {
        return Ok(Vec::new());
    }
    let bytes = index.mapped_bulk()?;
    Threads::new("batchwell-pack", default_threads()).map(catalogue, move |(place, checksum)| {
        let is_whole =
            (*bytes).as_ref().get(place.clone()).is_some_and(|own| xxh3_64(own) == checksum);
        ensure!(is_whole, Format, "its packed copy in the cache is damaged");
        Segment::load(bytes.clone(), place)
    })
}

/// The column packed, from the cache if it is there and its files have not changed.
fn cached(
    source: &Reader,
    origin: &Origin,
    memory_bytes: u64,
) -> Result<(PackedColumn, Option<String>)> {
    let is_text = strings::check_kind(&source.fields()[0])?;
    let kind = format!("packed {:?}", source.fields()[0].name);
    let Some(saved) = Saved::new(&kind, REVISION, std::slice::from_ref(source), origin)? else {
        let packed = PackedStrings::of_reader(source, |_, _| {})?.0;
        return Ok((PackedColumn { packed, source: source.clone(), index: None }, None));
    };
    let build = |writer: &mut IndexWriter| {
        let mut catalogue = Catalogue::new();
        packer::pack(
            source,
            memory_bytes,
            |_, _| {},
            |bytes| {
                let start = writer.bulk(&bytes)? as usize;
                catalogue.push((start..start + bytes.len(), xxh3_64(&bytes)));
                Ok(())
            },
        )?;
        Ok(catalogue)
    };
    let (segments, index) =
        saved.get(build, |index| Ok((segments(index)?, Some(index.clone()))))?;
    let packed = Packed::new(segments, is_text);
    Ok((PackedColumn { packed, source: source.clone(), index }, saved.warning()))
}

impl Dataset {
    /// A view that serves these columns of strings from a packed copy in the cache, mapped into memory.
    ///
    /// The copy is built, within `memory_bytes` (1 GiB by default), unless it is there and the files
    /// have not changed. It has the rows that a view left out too, so that all views share it.
    pub fn pack(
        &self,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
        memory_bytes: Option<u64>,
    ) -> Result<Self> {
        ensure!(
            memory_bytes.is_none_or(|bytes| bytes >= 1 << 16),
            Value,
            "memory_bytes must be at least 64 KiB"
        );
        let (mut table, mut note): (Table, _) = (self.table().clone(), None);
        for name in columns {
            let name = name.as_ref();
            let source =
                crate::media::decoded_column(self.table().column(name)?.clone())?.alone()?;
            if self.packed(name).is_none() {
                let (packed, warning) =
                    cached(&source, &table.origin, memory_bytes.unwrap_or(MEMORY_BYTES))
                        .at(|| format!("packing {name:?}"))?;
                let column = ColumnOf::only(packed);
                table
                    .columns
                    .iter_mut()
                    .filter(|own| own.field.name == name)
                    .for_each(|own| *own = column.clone());
                note = note.or(warning);
            }
        }
        Ok(note.into_iter().fold(Self::new(table, self.selection().clone())?, Self::noting))
    }

    /// The packed form of a column, if it is served from one. It has the rows that a view left out too.
    pub fn packed(&self, name: &str) -> Option<PackedStrings> {
        let column = self.table().column(name).ok()?;
        column.reader.packed(column.column).cloned().map(PackedStrings)
    }

    /// Packs the rows of a column in memory.
    pub fn pack_in_memory(&self, name: &str) -> Result<PackedStrings> {
        PackedStrings::of_reader(&self.column_reader(name)?, |_, _| {})
    }
}
