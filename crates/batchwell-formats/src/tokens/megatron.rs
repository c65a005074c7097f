//! Megatron's `.idx` file, which says where the documents are in the `.bin` file beside it.
//!
//! ```text
//! magic | version u64 | type u8 | sequences u64 | bounds u64
//! length of each sequence i32 | its offset in the .bin i64 | the sequences that bound the documents i64
//! ```

use std::{
    io::{BufReader, Read},
    sync::Arc,
};

use batchwell_column::{Context, DType, Result, bail, check_room, ensure, error};
use batchwell_engine::Flat;
use batchwell_store::{IndexKey, IndexWriter, Io, ReadAt, Store, Stream, TableRef};

use super::COLUMN;
use crate::{Array, Opener};

pub(super) const MAGIC: &[u8] = b"MMIDIDX\0\0";
const HEADER_BYTES: u64 = 34;
const REVISION: u32 = 1;
const MOST_SEQUENCES: u64 = 1 << 32;

fn dtype_of(code: u8) -> Result<DType> {
    Ok(match code {
        1 => DType::U8,
        2 => DType::I8,
        3 => DType::I16,
        4 => DType::I32,
        5 => DType::I64,
        8 => DType::U16,
        _ => bail!(
            Format,
            reason = Unsupported,
            "its type code is {code}, which is no type of token ids"
        ),
    })
}

fn next<const N: usize>(from: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    Ok(from.read_exact(&mut bytes).map(|()| bytes)?)
}

/// The type code, and a table of the token at which each document starts and the last one ends.
fn index(file: &dyn ReadAt, writer: &mut IndexWriter) -> Result<(u8, TableRef)> {
    let from = |offset| BufReader::with_capacity(1 << 20, Stream::new(file, offset));
    let mut header = &file.read(MAGIC.len() as u64..HEADER_BYTES)?[..];
    let (version, [code]) = (u64::from_le_bytes(next(&mut header)?), next(&mut header)?);
    ensure!(
        version == 1,
        Format,
        reason = Unsupported,
        "it has version {version}, and only 1 is known"
    );
    let token_bytes = dtype_of(code)?.size() as u64;
    let (sequences, bounds) =
        (u64::from_le_bytes(next(&mut header)?), u64::from_le_bytes(next(&mut header)?));
    ensure!(
        u128::from(sequences) * 12 + u128::from(bounds) * 8
            <= u128::from(file.size() - HEADER_BYTES),
        Format,
        "it is too short for its {sequences} sequences; it is damaged or cut short"
    );
    ensure!(
        sequences.max(bounds.saturating_sub(1)) <= MOST_SEQUENCES,
        Format,
        reason = Unsupported,
        "it counts over {MOST_SEQUENCES} sequences or documents, which is the limit; write it as several files"
    );
    let [mut lengths, mut addresses, mut ends] =
        [0, 4, 12].map(|bytes_before| from(HEADER_BYTES + bytes_before * sequences));
    // The table is held here, in the writer, and in the bytes that are saved.
    check_room(3 * 8 * bounds as usize)?;
    let (mut offsets, mut sequence, mut tokens) = (Vec::with_capacity(bounds as usize), 0, 0u64);
    for bound in 0..bounds {
        let end = u64::from_le_bytes(next(&mut ends)?);
        let is_in_order = (sequence..=if bound == 0 { 0 } else { sequences }).contains(&end);
        ensure!(
            is_in_order,
            Format,
            "document {bound} starts at sequence {end}, which is out of order; the file is damaged"
        );
        for nth in std::mem::replace(&mut sequence, end)..end {
            let length = i32::from_le_bytes(next(&mut lengths)?);
            let follows =
                u64::from_le_bytes(next(&mut addresses)?) == tokens.saturating_mul(token_bytes);
            ensure!(
                length >= 0 && follows,
                Format,
                "sequence {nth} does not follow the one before; the file is damaged"
            );
            tokens = tokens.saturating_add(length as u64);
        }
        offsets.push(tokens);
    }
    ensure!(
        sequence == sequences && bounds > 0,
        Format,
        "its documents hold only {sequence} of its {sequences} sequences; write it with end_document()"
    );
    file.verify()?;
    Ok((code, writer.table(&offsets)))
}

pub(super) fn open(store: &Arc<dyn Store>, opener: &Opener) -> Result<Flat> {
    let key = IndexKey { source: &**store, kind: "Megatron", revision: REVISION };
    let saved =
        opener.cache.get_or_build(key, |writer| index(&*store.open(&Io::new())?, writer))?;
    let (code, table): (u8, TableRef) = saved.catalogue()?;
    let (dtype, offsets) = (dtype_of(code)?, saved.table(table)?);
    let tokens = *offsets.last().ok_or_else(|| error!(Format, "its saved index is damaged"))?;
    let bin = opener.store(&store.path().with_extension("bin")).at(|| "its tokens")?;
    let (size, expected) = (bin.size(), tokens.saturating_mul(dtype.size() as u64));
    ensure!(
        size == expected,
        Format,
        file = bin.name(),
        "it has {size} bytes, but its index lists {tokens} tokens in {expected} bytes; it is cut short, or belongs to another index"
    );
    Ok(Flat { items: Array::vector(COLUMN, bin, 0..size, dtype)?, offsets: Arc::new(offsets) })
}
