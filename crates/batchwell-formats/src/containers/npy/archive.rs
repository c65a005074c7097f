//! `.npz`: a zip archive of `.npy` files.
//!
//! An uncompressed member is read in place. A compressed member is one deflate stream, which can be
//! read only from its start. A small one is a single block, and a large one is unpacked once into
//! the cache.

use std::{
    io::{BufReader, Read},
    sync::Arc,
};

use batchwell_column::{Context, ErrorKind, Result, bail, ensure, error, text, zeros};
use batchwell_store::{
    Index, IndexKey, IndexWriter, Io, OneObject, ReadAt, Store, Stream, TableRef,
};
use flate2::{CrcReader, read::DeflateDecoder};
use serde::{Deserialize, Serialize};
use zip::{CompressionMethod, ZipArchive};

use super::{Arrays, Header, Stored};
use crate::{
    Contents, Opener,
    array::{Block, BlockTable, Blocks, StoredArray},
    filters::{Filter, fletcher32},
    stored_error::StoredError,
};

/// A compressed member up to this size is decoded whole whenever it is needed.
const SINGLE_BLOCK_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Member {
    header: Header,
    stored_bytes: u64,
    data: Data,
}

#[derive(Serialize, Deserialize)]
enum Data {
    InPlace { address: u64 },
    SingleBlock { table: TableRef, crc: u32 },
    Unpacked { table: TableRef, block_shape: Vec<u64> },
}

/// The index of an archive: each member, or the error that refuses it.
///
/// This is a frozen stored format, with the types in it. A change needs a new revision and a reader
/// for the released one.
type Catalogue = Vec<(String, Result<Member, StoredError>)>;

pub(super) fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let key = IndexKey { source: &**store, kind: "npz", revision: 2 };
    let index = opener.cache.get_or_build(key, |writer| build(store, writer, opener))?;
    let stored = |(name, member): (String, Result<Member, StoredError>)| {
        let member = member.map_err(|refusal| refusal.to_error());
        let stored = member.and_then(|member| member.stored(&name, store, &index));
        (name, stored)
    };
    Ok(Box::new(Arrays(index.catalogue::<Catalogue>()?.into_iter().map(stored).collect())))
}

impl Member {
    fn stored(self, name: &str, store: &Arc<dyn Store>, index: &Index) -> Result<Stored> {
        let Self { header, stored_bytes, data } = self;
        let shape = header.cell_shape();
        let listed = |store, table, block_shape, filters| {
            let chunks = Arc::new(BlockTable::new(index.table(table)?, shape.len())?);
            let blocks = Blocks::Listed { chunks, filters, fill: zeros(header.element_bytes()?)? };
            let shapes = (shape.clone(), block_shape);
            StoredArray::listed(
                name,
                OneObject::of(store),
                shapes,
                header.element_bytes()?,
                header.fortran,
                blocks,
            )
        };
        let cells = match data {
            Data::InPlace { address } => header.plain(name, store.clone(), address)?,
            Data::SingleBlock { table, crc } => {
                let member = Filter::ZipMember { header_bytes: header.bytes as usize, crc };
                listed(store.clone(), table, shape.clone(), vec![member, Filter::Deflate])?
            }
            Data::Unpacked { table, block_shape } => {
                // The disk cache can serve a few pages of a block, where the copy is read and checked whole.
                listed(
                    index.bulk_cached_in(store.disk_cache())?,
                    table,
                    block_shape,
                    vec![Filter::Fletcher32],
                )?
            }
        };
        Ok(Stored { header, cells: Arc::new(cells), stored_bytes })
    }
}

/// A member's entry in the archive's directory.
struct Listed {
    address: u64,
    stored_bytes: u64,
    bytes: u64,
    crc: u32,
    is_compressed: bool,
}

fn build(store: &Arc<dyn Store>, writer: &mut IndexWriter, opener: &Opener) -> Result<Catalogue> {
    let file = store.open(&Io::new())?;
    let unreadable = |cause| error!(Format, "the archive is damaged or cut short ({cause})");
    let mut archive =
        ZipArchive::new(BufReader::new(Stream::new(&*file, 0))).map_err(unreadable)?;
    let mut catalogue = Catalogue::new();
    for nth in 0..archive.len() {
        let entry = archive.by_index_raw(nth).map_err(unreadable)?;
        let Some(name) = entry.name().strip_suffix(".npy") else { continue };
        let listed = Listed {
            address: entry.data_start().unwrap_or_default(),
            stored_bytes: entry.compressed_size(),
            bytes: entry.size(),
            crc: entry.crc32(),
            is_compressed: entry.compression() != CompressionMethod::STORE,
        };
        let is_known = !listed.is_compressed || entry.compression() == CompressionMethod::DEFLATE;
        let member = match is_known && !entry.encrypted() {
            true => member(&*file, &listed, writer),
            false => Err(error!(Format, "it is encrypted, or compressed with other than deflate")),
        };
        if let Ok(Member { data: Data::Unpacked { .. }, .. }) = member {
            opener.warn(format!(
                "{}: {name:?} is compressed as one stream, so its {} were unpacked into the cache, once",
                store.name(),
                text::bytes(listed.bytes)
            ));
        }
        match member {
            Err(failure) if failure.kind() != ErrorKind::Format => return Err(failure),
            member => catalogue.push((name.into(), member.map_err(StoredError::from))),
        }
    }
    file.verify().map(|()| catalogue)
}

fn member(file: &dyn ReadAt, listed: &Listed, writer: &mut IndexWriter) -> Result<Member> {
    let stored = Stream::new(file, listed.address).take(listed.stored_bytes);
    let mut bytes = CrcReader::new(match listed.is_compressed {
        true => Box::new(DeflateDecoder::new(stored)) as Box<dyn Read>,
        false => Box::new(stored),
    });
    let header = Header::read(&mut bytes)?;
    let (shape, element_bytes) = (header.cell_shape(), header.element_bytes()? as u64);
    let data_bytes = shape.iter().try_fold(element_bytes, |bytes, &len| bytes.checked_mul(len));
    let is_whole = data_bytes.is_some() && data_bytes == listed.bytes.checked_sub(header.bytes);
    ensure!(
        is_whole,
        Format,
        "its {} bytes do not fit its shape {}",
        listed.bytes,
        text::shape(&shape)
    );

    let data = if !listed.is_compressed || shape.contains(&0) {
        Data::InPlace { address: listed.address + header.bytes }
    } else if listed.bytes <= SINGLE_BLOCK_BYTES {
        let block = Block { address: listed.address, size: listed.stored_bytes, filter_mask: 0 };
        let table = writer.table(&BlockTable::encode(vec![(vec![0; shape.len()], block)])?);
        Data::SingleBlock { table, crc: listed.crc }
    } else {
        let data = unpack(&header, &mut bytes, writer)?;
        ensure!(bytes.crc().sum() == listed.crc, Format, "its CRC-32 checksum does not match");
        data
    };
    Ok(Member { header, stored_bytes: listed.stored_bytes, data })
}

/// Decompresses a member into the index, in blocks that are each a byte range of the stream.
fn unpack(header: &Header, bytes: &mut impl Read, writer: &mut IndexWriter) -> Result<Data> {
    let (shape, element_bytes) = (header.cell_shape(), header.element_bytes()?);
    let block_shape = StoredArray::handy_block(&shape, &header.strides()?);
    let mut fastest_first: Vec<usize> = (0..shape.len()).collect();
    if !header.fortran {
        fastest_first.reverse();
    }
    let block_bytes = block_shape.iter().product::<u64>() as usize * element_bytes;
    let mut block = batchwell_column::Buffer::zeroed(block_bytes + 4)?;
    let (mut chunks, mut offset) = (Vec::new(), vec![0; shape.len()]);
    loop {
        let elements: u64 =
            (0..shape.len()).map(|a| block_shape[a].min(shape[a] - offset[a])).product();
        let (filled, padding) =
            block[..block_bytes].split_at_mut(elements as usize * element_bytes);
        padding.fill(0);
        if let Err(cause) = bytes.read_exact(filled) {
            bail!(Format, "its compressed bytes are damaged ({cause})");
        }
        let checksum = fletcher32(&block[..block_bytes]);
        block[block_bytes..].copy_from_slice(&checksum.to_le_bytes());
        let address = writer.bulk(&block).at(|| "unpacking it")?;
        chunks.push((offset.clone(), Block { address, size: block.len() as u64, filter_mask: 0 }));

        let advanced = fastest_first.iter().any(|&axis| {
            offset[axis] =
                Some(offset[axis] + block_shape[axis]).filter(|&at| at < shape[axis]).unwrap_or(0);
            offset[axis] > 0
        });
        if !advanced {
            return Ok(Data::Unpacked {
                table: writer.table(&BlockTable::encode(chunks)?),
                block_shape,
            });
        }
    }
}
