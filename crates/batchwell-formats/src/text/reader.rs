//! Reading records: first where they are, then their bytes, and then only the wanted columns of them.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Context as _, DType, Field, Result, ensure, error};
use batchwell_engine::{
    BoxFuture, ColumnOf, Context, Cost, Fingerprint, Picks, Reader, Rest, read_only,
};
use batchwell_order::Locator;
use batchwell_store::{Store, Table};
use futures_util::FutureExt;

use super::{Parse, Parser, contents::RecordFile, index::Place};
use crate::{
    Array,
    columnar::{CACHED_OVERHEAD_BYTES, Decode, Decoded, Deliver},
    compressed::Decompressed,
};

/// Reading fewer bytes than this costs as much as reading this many.
const LEAST_READ_BYTES: f64 = 4096.0;
/// A gap this short, such as a line end, is read with the records around it.
const GAP_BYTES: u64 = 256;
/// Columns that take this many times the size of their text, as those of sparse records do, are
/// parsed again sooner than they are cached.
const MOST_CACHED_GROWTH: f64 = 32.0;
/// Up to this size they are cached all the same.
const ALWAYS_CACHED_BYTES: f64 = 1024.0 * 1024.0;

const DAMAGED_INDEX: &str = "its index does not fit it; build that again";

enum Supply {
    /// This column of the parser.
    Parsed(usize),
    Stored(Reader),
}

struct Records {
    store: Arc<dyn Store>,
    /// Bytes.
    text: Reader,
    spans: Reader,
    table: Table,
    blocks: Locator,
    /// In a compressed file, the blocks of one span are cached together. This has the rows of each
    /// such group, and its first block.
    groups: Option<(Locator, Vec<usize>)>,
    parser: Box<dyn Parse>,
    columns: Vec<(String, Supply)>,
}

/// The bytes from the first record to the last.
pub(super) fn text_bytes(file: &RecordFile) -> Result<f64> {
    let table = file.index.table(file.catalogue.blocks)?;
    Ok((table[table.len() - 1] - table[1]) as f64)
}

/// A checksum vouches only for what was written. These numbers size allocations, so they must fit the text.
fn check_blocks(table: &[u64], text_bytes: u64, rows: u64) -> Result<()> {
    let blocks = table.as_chunks::<2>().0;
    let is_sound = blocks.first().is_some_and(|first| first[0] == 0)
        && blocks.last().is_some_and(|last| last[0] == rows && last[1] <= text_bytes)
        && blocks.windows(2).all(|pair| pair[0][0] <= pair[1][0] && pair[0][1] <= pair[1][1])
        && rows <= text_bytes + 1;
    ensure!(is_sound, Format, "{DAMAGED_INDEX}");
    Ok(())
}

/// Each of `named` comes from its reader, or else is the next column of `parser`.
pub(super) fn columns(
    file: &RecordFile,
    (parser, parsed): Parser,
    named: Vec<(String, Option<Reader>)>,
) -> Result<Vec<ColumnOf>> {
    let (RecordFile { store, index, catalogue, .. }, stored_bytes) = (file, text_bytes(file)?);
    let mut stream = None;
    let text = match &catalogue.place {
        Place::Compressed(entry_points, start) => {
            let cache = file.opener.cache.without_portable();
            let text = Decompressed::new(store, (index, *entry_points), *start, cache)?;
            stream.insert(Arc::new(text)).clone()
        }
        Place::File(start) => {
            Array::vector("its text", store.clone(), *start..store.size(), DType::U8)?
        }
        Place::Copy(copy, _) => copy.numbers(index, DType::U8)?,
    };
    let (spans, table) =
        (catalogue.spans.numbers(index, DType::U64)?, index.table(catalogue.blocks)?);
    check_blocks(&table, text.rows(), spans.rows())?;
    let blocks =
        Locator::new(table.as_chunks::<2>().0.windows(2).map(|pair| pair[1][0] - pair[0][0]));
    let groups = stream.map(|stream| {
        let span = |block: usize| stream.span_of(table[2 * block + 1]);
        let is_first = |&block: &usize| block == 0 || span(block) != span(block - 1);
        let firsts: Vec<usize> =
            (0..blocks.parts()).filter(is_first).chain([blocks.parts()]).collect();
        (
            Locator::new(firsts.windows(2).map(|pair| table[2 * pair[1]] - table[2 * pair[0]])),
            firsts,
        )
    });
    let cached_blocks = groups.as_ref().map_or(&blocks, |(groups, _)| groups).parts();
    let (rows, bytes, lookup) = (blocks.total().max(1) as f64, text.cost(0), spans.cost(0));
    let stored_row_bytes = (stored_bytes / rows).max(1.0);
    let lookup_bytes = if lookup.encoded { lookup.decoded_bytes / named.len() as f64 } else { 0.0 };
    let rows_in = |bytes: u64| {
        ((bytes as f64).max(LEAST_READ_BYTES) / stored_row_bytes).ceil().min(rows) as u64
    };
    let cost = |field: &Field, bytes_in_all: f64| {
        let row_bytes =
            field.kind.dense_bytes().map_or(8.0 + bytes_in_all / rows, |bytes| bytes as f64);
        let is_fixed = field.kind.dense_bytes().is_some();
        Cost {
            buffered_bytes: row_bytes + if is_fixed { 1.0 } else { 16.0 },
            peak: if is_fixed { 1.0 } else { catalogue.peak.over(stored_row_bytes) },
            decoded_bytes: lookup_bytes
                + rows * (row_bytes + 1.0)
                + blocks.parts() as f64 * CACHED_OVERHEAD_BYTES,
            lookup_bytes,
            block_rows: rows_in(bytes.block_rows),
            unpacked_block_rows: bytes.unpacked_block_rows.map(rows_in),
            band_bytes: row_bytes * rows / cached_blocks.max(1) as f64,
            encoded: bytes.encoded,
            aligned: false,
            ..Cost::free(row_bytes)
        }
    };
    let (mut fields, mut costs, mut columns, mut next) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (name, stored) in named {
        let ((field, bytes), supply) = match stored {
            Some(reader) => ((reader.fields()[0].renamed(&name), 0.0), Supply::Stored(reader)),
            None => (parsed[next].clone(), Supply::Parsed(next)),
        };
        next += usize::from(matches!(supply, Supply::Parsed(_)));
        costs.push(cost(&field, bytes));
        fields.push(field);
        columns.push((name, supply));
    }
    Ok(Decoded::columns(
        Records { store: store.clone(), text, spans, table, blocks, groups, parser, columns },
        store,
        fields,
        costs,
    ))
}

impl Records {
    /// The address and the size of each picked record.
    async fn locate(&self, picks: &Picks, cx: &Context) -> Result<Vec<(u64, u64)>> {
        let spans =
            read_only(&*self.spans, &picks.packed(), self.spans.cost(0).encoded, cx).await?;
        let addresses = picks.iter().flat_map(|pick| self.blocks.cut(pick.rows()));
        let addresses =
            addresses.flat_map(|(block, rows)| rows.map(move |_| self.table[2 * block + 1]));
        let span = |(address, &word): (u64, &u64)| (address + u64::from(word as u32), word >> 32);
        Ok(addresses.zip(spans.dense()?.as_slice::<u64>()?).map(span).collect())
    }

    /// The ranges of the text that hold the first of `spans`, up to about `most_bytes`, and the place
    /// of each of those records among their bytes.
    fn next_round(
        &self,
        spans: &[(u64, u64)],
        most_bytes: usize,
    ) -> Result<(Picks, Vec<Range<usize>>)> {
        let (mut ranges, mut places, mut end) = (Picks::default(), Vec::new(), u64::MAX);
        for &(start, size) in spans {
            if ranges.rows() >= most_bytes {
                break;
            }
            let is_near = start.checked_sub(end).is_some_and(|gap| gap <= GAP_BYTES);
            let from = if is_near { end } else { start };
            end = start + size;
            ensure!(end <= self.text.rows(), Format, file = self.store.name(), "{DAMAGED_INDEX}");
            ranges.push(from..end, ranges.rows());
            places.push(ranges.rows() - size as usize..ranges.rows());
        }
        Ok((ranges, places))
    }

    async fn read(
        &self,
        picks: &Picks,
        columns: &[usize],
        deliver: &Deliver,
        cx: &Context,
    ) -> Result<()> {
        let parsed = |&column: &usize| match self.columns[column].1 {
            Supply::Parsed(nth) => Some(nth),
            Supply::Stored(_) => None,
        };
        let wanted: Vec<usize> = columns.iter().filter_map(parsed).collect();
        let (spans, mut rest) = (self.locate(picks, cx).await?, Rest::of(picks));
        let mut spans = &spans[..];
        while !spans.is_empty() {
            let (ranges, places) = self.next_round(spans, cx.bytes_at_once())?;
            let (own, mut all) = (rest.take(places.len()), Vec::new());
            spans = &spans[places.len()..];
            if !wanted.is_empty() {
                let text = read_only(&*self.text, &ranges, false, cx).await?.into_dense()?;
                let records: Vec<&[u8]> = places.into_iter().map(|at| &text.bytes()[at]).collect();
                all = cx.decoding(|| self.parser.parse(&records, &wanted)).map_err(
                    |(nth, reason)| {
                        let row = own.each().nth(nth).map_or(0, |(row, _)| row);
                        error!(
                            Format,
                            file = self.store.name(),
                            from = &reason,
                            "row {row}: {reason}"
                        )
                    },
                )?;
            }
            for (place, &column) in columns.iter().enumerate() {
                if let Supply::Stored(reader) = &self.columns[column].1 {
                    all.insert(place, read_only(&**reader, &own.packed(), false, cx).await?);
                }
            }
            deliver(&own, all)?;
        }
        Ok(())
    }
}

impl Decode for Records {
    /// A record can be parsed alone, which costs less than reading the whole of its block.
    fn is_worth_caching_on_disk(&self) -> bool {
        false
    }

    fn stored_name(&self, column: usize) -> String {
        self.columns[column].0.clone()
    }

    fn blocks(&self) -> &Locator {
        self.groups.as_ref().map_or(&self.blocks, |(groups, _)| groups)
    }

    fn share(&self, block: usize) -> f64 {
        let first = |block: usize| self.groups.as_ref().map_or(block, |(_, firsts)| firsts[block]);
        (self.table[2 * first(block + 1) + 1] - self.table[2 * first(block) + 1]) as f64
            / (self.table[self.table.len() - 1] - self.table[1]).max(1) as f64
    }

    fn stored_row_bytes(&self) -> f64 {
        // With its place in the lists of `parse`.
        64.0 + self.text.rows() as f64 / self.blocks.total().max(1) as f64
    }

    fn decode<'a>(
        self: Arc<Self>,
        picks: &'a Picks,
        columns: &'a [usize],
        deliver: &'a Deliver,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move { self.read(picks, columns, deliver, cx).await }.boxed()
    }

    fn is_worth_caching(&self, decoded_bytes: f64) -> bool {
        decoded_bytes <= ALWAYS_CACHED_BYTES.max(MOST_CACHED_GROWTH * self.text.rows() as f64)
    }

    fn check_index(&self) -> Result<()> {
        self.table.check().in_file(|| self.store.name())
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        to.text(&self.columns[column].0);
        if let Supply::Parsed(place) = self.columns[column].1 {
            self.parser
                .parse_variant(place)
                .into_iter()
                .for_each(|parse_variant| to.text(parse_variant));
        }
        to.numbers(&[self.blocks.total(), self.store.size()]);
        to.sample(&self.store, 1, |_| 0..self.store.size());
    }
}

#[cfg(test)]
mod tests {
    use super::check_blocks;

    #[test]
    fn an_index_cannot_claim_more_rows_or_bytes_than_there_are() {
        assert!(check_blocks(&[0, 2, 5, 11], 11, 5).is_ok());
        for table in
            [&[0, 2, 0xfffa_0000_0005, 11][..], &[0, 2, 5, 12], &[0, 9, 5, 3], &[1, 2, 5, 11], &[]]
        {
            assert!(check_blocks(table, 11, 5).is_err(), "{table:?}");
        }
    }
}
