//! A path-free digest of a dataset's schema, layout and sampled bytes.
//!
//! Saved loader states hold it, so what goes into it, here and in each reader, is a stored format.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Column, Result, Values};
use batchwell_store::Store;
use futures_util::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::Xxh3;

use crate::{ColumnReader, Context};

/// With more stored arrays than this, the others give two samples each.
const FULLY_SAMPLED_ARRAYS: usize = 64;
const READS_AT_ONCE: usize = 64;
const SAMPLES: u64 = 32;
const SAMPLE_BYTES: u64 = 2048;

/// The bytes to sample of one stored array.
type Sample = (Arc<dyn Store>, Vec<Range<u64>>);

/// Collects what readers say about their data.
#[derive(Default)]
pub struct Fingerprint {
    hash: Xxh3,
    samples: Vec<Sample>,
    /// Whether stored arrays are told apart by where they lie, in place of samples.
    is_by_place: bool,
}

impl Fingerprint {
    /// The fingerprint of every column of `reader`.
    pub async fn of(reader: &dyn ColumnReader, cx: &Context) -> Result<u128> {
        let mut print = Self::default();
        print.numbers(&[reader.rows()]);
        for (column, field) in reader.fields().iter().enumerate() {
            print.text(&field.name);
            print.text(&field.kind.to_string());
            reader.describe(column, &mut print);
        }
        let Self { mut hash, samples, .. } = print;
        let apart = samples.len().div_ceil(FULLY_SAMPLED_ARRAYS);
        let read = |(nth, (store, ranges)): (usize, Sample)| async move {
            let step = if nth % apart == 0 { 1 } else { ranges.len() / 2 + 1 };
            cx.fetch_bytes(&store, &ranges.into_iter().step_by(step).collect::<Vec<_>>()).await
        };
        let mut samples = stream::iter(samples).enumerate().map(read).buffered(READS_AT_ONCE);
        while let Some(sample) = samples.try_next().await? {
            sample.iter().for_each(|bytes| hash.update(bytes));
        }
        Ok(hash.digest128())
    }

    /// Which stored arrays a column is made of, and how. Unlike samples, that tells apart two that are nearly equal.
    pub fn of_place(reader: &dyn ColumnReader, column: usize) -> u128 {
        let mut print = Self { is_by_place: true, ..Self::default() };
        reader.describe(column, &mut print);
        print.hash.digest128()
    }

    /// Adds values, and which of them are missing.
    pub fn column(&mut self, column: &Column) {
        describe(&column.values, self);
        column
            .missing
            .iter()
            .filter(|mask| mask.bytes().contains(&1))
            .for_each(|mask| self.bytes(mask.bytes()));
    }

    /// Adds bytes.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.hash.update(&(bytes.len() as u64).to_le_bytes());
        self.hash.update(bytes);
    }

    /// Adds text.
    pub fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    /// Adds numbers.
    pub fn numbers(&mut self, numbers: &[u64]) {
        self.stream(numbers.iter().copied());
    }

    /// Adds numbers, one by one.
    pub fn stream(&mut self, numbers: impl Iterator<Item = u64>) {
        let mut count = 0u64;
        for number in numbers {
            self.hash.update(&number.to_le_bytes());
            count += 1;
        }
        self.hash.update(&count.to_le_bytes());
    }

    /// Adds evenly spread samples of the `blocks` blocks of one stored array: all of a small one.
    pub fn sample(
        &mut self,
        store: &Arc<dyn Store>,
        blocks: u64,
        block: impl Fn(u64) -> Range<u64>,
    ) {
        if self.is_by_place {
            self.text(store.name());
            return self.stream((0..blocks).map(block).flat_map(|range| [range.start, range.end]));
        }
        let sampled = blocks.min(SAMPLES);
        let spread = |nth: u64, of: u64, last: u64| {
            (u128::from(nth) * u128::from(last) / u128::from(of.max(2) - 1)) as u64
        };
        let mut ranges = Vec::new();
        for nth in 0..sampled {
            let (range, pieces) = (block(spread(nth, sampled, blocks - 1)), SAMPLES / sampled);
            let len = range.end - range.start;
            if len <= pieces * SAMPLE_BYTES {
                ranges.push(range);
            } else {
                let start = |piece| range.start + spread(piece, pieces, len - SAMPLE_BYTES);
                ranges.extend((0..pieces).map(|piece| start(piece)..start(piece) + SAMPLE_BYTES));
            }
        }
        self.samples.push((store.clone(), ranges));
    }
}

fn describe(values: &Values, to: &mut Fingerprint) {
    match values {
        Values::Dense(dense) => to.bytes(dense.bytes()),
        Values::Sparse(rows) => {
            to.stream(rows.offsets().as_slice().iter().map(|&offset| offset as u64));
            [rows.indices(), rows.data()].iter().for_each(|part| to.bytes(part.bytes()));
        }
        Values::Ragged(rows) => {
            to.stream(rows.offsets().as_slice().iter().map(|&offset| offset as u64));
            describe(rows.items(), to);
        }
        Values::Strings(strings) => strings.iter().for_each(|row| to.bytes(row)),
        _ => {}
    }
}
