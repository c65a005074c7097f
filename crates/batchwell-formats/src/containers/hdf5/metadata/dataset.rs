//! A dataset's shape, type, fill value and layout.

use batchwell_column::{Result, bail, ensure, error};
use batchwell_store::IndexWriter;
use hdf5_reader::messages::{
    MSG_DATA_LAYOUT, MSG_DATASPACE, MSG_DATATYPE, MSG_EXTERNAL_FILES, MSG_FILL_VALUE,
    MSG_FILL_VALUE_OLD, MSG_FILTER_PIPELINE,
    dataspace::{self, DataspaceType},
    external_files, filter_pipeline,
};

use super::{
    File,
    chunks::{ChunkIndex, Chunking},
    header::Header,
};
use crate::{
    array::BlockTable,
    bytes::Bytes,
    containers::hdf5::{
        catalogue::{Dataset, FilterSpec, Storage},
        datatype::Datatype,
    },
};

const MOST_AXES: usize = 32;

enum Layout {
    Compact(Vec<u8>),
    Contiguous(u64),
    Chunked(Chunking),
    /// The heap object that holds the mappings.
    Virtual {
        address: u64,
        number: usize,
    },
}

impl File {
    /// Parses a dataspace into its shape, which is `None` for a null one, and its maximum shape.
    pub(super) fn space(&self, message: &[u8]) -> Result<(Option<Vec<u64>>, Vec<u64>)> {
        let space = self.parse("shape", message, dataspace::parse)?;
        ensure!(space.dims.len() <= MOST_AXES, Format, "it has over {MOST_AXES} axes");
        let max_shape = space.max_dims.unwrap_or_else(|| space.dims.clone());
        Ok(((space.dataspace_type != DataspaceType::Null).then_some(space.dims), max_shape))
    }

    pub(super) fn dataset(&self, header: &Header, writer: &mut IndexWriter) -> Result<Dataset> {
        let needed = |kind| {
            header.first(kind, self)?.ok_or_else(|| error!(Format, "its header is incomplete"))
        };
        let (shape, max_shape) = self.space(&needed(MSG_DATASPACE)?)?;
        let datatype = Datatype::parse(&needed(MSG_DATATYPE)?)?;
        let fill = self.fill(header)?;
        ensure!(
            [0, datatype.bytes].contains(&fill.len()),
            Format,
            "its fill value has the wrong size"
        );
        let mut stored_bytes =
            shape.iter().flatten().fold(datatype.bytes as u64, |a, &b| a.saturating_mul(b));

        let storage = match (
            self.layout(&needed(MSG_DATA_LAYOUT)?)?,
            header.first(MSG_EXTERNAL_FILES, self)?,
        ) {
            (_, Some(message)) => {
                let files =
                    self.parse("list of external files", &message, external_files::parse)?;
                let name_at = self.local_heap(files.heap_address)?;
                let ranges = files
                    .slots
                    .iter()
                    .map(|slot| Ok((name_at(slot.name_offset)?, slot.offset, slot.size)));
                Storage::External(ranges.collect::<Result<_>>()?)
            }
            (Layout::Compact(bytes), _) => Storage::Compact(bytes),
            (Layout::Contiguous(address) | Layout::Virtual { address, .. }, _)
                if !self.is_defined(address) =>
            {
                Storage::Unwritten
            }
            (Layout::Contiguous(address), _) => {
                Storage::Contiguous(address.saturating_add(self.addressing.base))
            }
            (Layout::Virtual { address, number }, _) => {
                let (bytes, objects) =
                    &*self.collection(address.saturating_add(self.addressing.base))?;
                Storage::Virtual(bytes[objects.object(number)?].to_vec())
            }
            (Layout::Chunked(chunking), _) => {
                let chunks = self.chunks(
                    &chunking,
                    shape.as_deref().unwrap_or_default(),
                    &max_shape,
                    datatype.bytes,
                )?;
                stored_bytes =
                    chunks.iter().fold(0, |sum, (_, block)| block.size.saturating_add(sum));
                let table = writer.table(&BlockTable::encode(chunks)?);
                Storage::Chunked { shape: chunking.shape, filters: self.filters(header)?, table }
            }
        };
        if matches!(storage, Storage::Unwritten | Storage::Virtual(_)) {
            stored_bytes = 0;
        }
        let unlimited = u64::MAX >> (64 - 8 * self.addressing.length_bytes.clamp(1, 8));
        Ok(Dataset {
            shape,
            is_unlimited: max_shape.first().is_some_and(|&max_shape| max_shape >= unlimited),
            datatype,
            fill,
            storage,
            stored_bytes,
        })
    }

    fn filters(&self, header: &Header) -> Result<Vec<FilterSpec>> {
        let Some(message) = header.first(MSG_FILTER_PIPELINE, self)? else { return Ok(Vec::new()) };
        let filters = self.parse("list of filters", &message, filter_pipeline::parse)?.filters;
        ensure!(filters.len() <= 32, Format, "it has over 32 filters");
        Ok(filters
            .into_iter()
            .map(|f| FilterSpec { id: f.id, name: f.name, settings: f.client_data })
            .collect())
    }

    /// The fill value. It is empty if unwritten elements read as zeros, as they do in h5py when
    /// filling is turned off.
    fn fill(&self, header: &Header) -> Result<Vec<u8>> {
        const NEVER: u8 = 1;
        let value = |mut rest: Bytes<'_>| match rest.count(4)? {
            len if len > i32::MAX as usize => Ok(Vec::new()),
            len => rest.take(len).map(Vec::from),
        };
        let Some(message) = header.first(MSG_FILL_VALUE, self)? else {
            return header
                .first(MSG_FILL_VALUE_OLD, self)?
                .map_or(Ok(Vec::new()), |old| value(Bytes(&old)));
        };
        let mut message = Bytes(&message);
        let (when, is_defined) = match message.u8()? {
            1 | 2 => message.take(3).map(|fields| (fields[1], fields[2] != 0))?,
            3 => message.u8().map(|flags| (flags >> 2 & 3, flags & 0x20 != 0))?,
            version => bail!(Format, "its fill value is of the unknown version {version}"),
        };
        if is_defined && when != NEVER { value(message) } else { Ok(Vec::new()) }
    }

    /// Parses a layout message. `hdf5-reader` knows neither virtual layouts nor unfiltered edge
    /// chunks.
    fn layout(&self, message: &[u8]) -> Result<Layout> {
        let (mut from, offsets) = (Bytes(message), usize::from(self.addressing.offset_bytes));
        let sizes = |from: &mut Bytes<'_>, count: usize, width| -> Result<Vec<u64>> {
            (0..count).map(|_| from.le(width)).collect()
        };
        let tree = |address, sizes| {
            Layout::Chunked(Chunking::new(address, sizes, ChunkIndex::TreeV1, true))
        };
        let version = from.u8()?;
        ensure!(
            (1..=5).contains(&version),
            Format,
            "its layout is of the unknown version {version}"
        );
        if version < 3 {
            let (rank, class) = (from.count(1)?, from.take(6)?[0]);
            let address = from.le(if class == 0 { 0 } else { offsets })?;
            let sizes = sizes(&mut from, rank, 4)?;
            return Ok(match class {
                0 => Layout::Compact(from.count(4).and_then(|len| from.take(len))?.into()),
                1 => Layout::Contiguous(address),
                _ => tree(address, sizes),
            });
        }
        Ok(match from.u8()? {
            0 => Layout::Compact(from.count(2).and_then(|len| from.take(len))?.into()),
            1 => Layout::Contiguous(from.le(offsets)?),
            2 if version == 3 => {
                let (rank, address) = (from.count(1)?, from.le(offsets)?);
                tree(address, sizes(&mut from, rank, 4)?)
            }
            2 => {
                let (flags, rank, width) = (from.u8()?, from.count(1)?, from.count(1)?);
                let sizes = sizes(&mut from, rank, width)?;
                let index = match from.u8()? {
                    1 if flags & 2 == 0 => ChunkIndex::Single { size: 0, filter_mask: 0 },
                    1 => {
                        let size = from.le(self.addressing.length_bytes.into())?;
                        ChunkIndex::Single { size, filter_mask: from.le(4)? as u32 }
                    }
                    2 => ChunkIndex::Implicit,
                    3 => from.take(1).map(|_| ChunkIndex::FixedArray)?,
                    4 => from.take(5).map(|_| ChunkIndex::ExtensibleArray)?,
                    5 => from.take(6).map(|_| ChunkIndex::TreeV2)?,
                    kind => bail!(Format, "its chunk index is of the unknown kind {kind}"),
                };
                Layout::Chunked(Chunking::new(from.le(offsets)?, sizes, index, flags & 1 == 0))
            }
            3 => Layout::Virtual { address: from.le(offsets)?, number: from.count(4)? },
            class => bail!(Format, "its layout is of the unknown class {class}"),
        })
    }
}
