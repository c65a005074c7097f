//! A path-free digest of a dataset's schema, layout and sampled bytes.
//!
//! Saved loader states hold it, so what goes into it, here and in each reader, is a stored format.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Column, Error, Result, Values};
use batchwell_store::{Objects, OneObject, Store, check_interrupt};
use futures_util::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use xxhash_rust::xxh3::Xxh3;

use crate::Context;

/// With more stored arrays than this, the others give two samples each.
const FULLY_SAMPLED_ARRAYS: usize = 64;
const READS_AT_ONCE: usize = 64;
const SAMPLES: u64 = 32;
const SAMPLE_BYTES: u64 = 2048;

/// The bytes to sample of one stored array, each range with its object.
type Sample = (Arc<dyn Objects>, Vec<(u64, Range<u64>)>);

/// Reads the samples of an array whose blocks are not listed.
type Sampler = Box<dyn FnOnce(Context) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync>;

/// Collects what readers say about their data.
#[derive(Default)]
pub struct Fingerprint {
    hash: Xxh3,
    samples: Vec<Sample>,
    samplers: Vec<Sampler>,
    /// Whether stored arrays are told apart by where they lie, in place of samples.
    is_by_place: bool,
    /// Whether a reader may give a key that stands for all that it would add.
    pub(crate) takes_keys: bool,
    /// Why some reader could not describe its data.
    failure: Option<Error>,
}

impl Fingerprint {
    /// A collector that tells stored arrays apart by where they lie, and takes no samples.
    pub(crate) fn by_place() -> Self {
        Self { is_by_place: true, ..Self::default() }
    }

    /// A collector for [`Fingerprint::inputs`], which takes keys in place of long descriptions.
    pub(crate) fn by_keys() -> Self {
        Self { takes_keys: true, ..Self::default() }
    }

    /// Makes [`Fingerprint::finish`] fail.
    pub fn fail(&mut self, failure: Error) {
        self.text(&failure.to_string());
        self.failure.get_or_insert(failure);
    }

    /// The digest of what was added, without the sampled bytes.
    pub fn digest(&self) -> u128 {
        self.hash.digest128()
    }

    /// Cuts the samples down, if there are too many arrays to sample each in full.
    pub(crate) fn thinned(mut self) -> Self {
        let apart = self.samples.len().div_ceil(FULLY_SAMPLED_ARRAYS);
        for (nth, (_, ranges)) in self.samples.iter_mut().enumerate() {
            let step = if nth % apart == 0 { 1 } else { ranges.len() / 2 + 1 };
            *ranges = ranges.iter().step_by(step).cloned().collect();
        }
        let apart = self.samplers.len().div_ceil(FULLY_SAMPLED_ARRAYS).max(1);
        self.samplers = self.samplers.into_iter().step_by(apart).collect();
        self
    }

    /// A digest of what was added, and of the name and version of each sampled file.
    pub(crate) fn inputs(&self) -> u128 {
        let mut inputs = Self { hash: self.hash.clone(), ..Self::default() };
        for (objects, ranges) in &self.samples {
            inputs.text(objects.name());
            inputs.text(&objects.quick_version());
            inputs.stream(
                ranges.iter().flat_map(|(object, range)| [*object, range.start, range.end]),
            );
        }
        inputs.digest()
    }

    /// A digest that tells a column from the others in its files, wherever those lie, and the names
    /// of the files. It reads none of them.
    pub fn within_files(describe: impl FnOnce(&mut Self)) -> (u128, Vec<String>) {
        let mut print = Self::default();
        describe(&mut print);
        let mut files = Vec::new();
        for (objects, ranges) in std::mem::take(&mut print.samples) {
            print.stream(
                ranges.iter().flat_map(|(object, range)| [*object, range.start, range.end]),
            );
            files.push(objects.name().into());
        }
        files.dedup();
        (print.digest(), files)
    }

    /// Reads the sampled bytes, and returns the fingerprint.
    pub async fn finish(self, cx: &Context) -> Result<u128> {
        let Self { mut hash, samples, samplers, failure, .. } = self;
        failure.map_or(Ok(()), Err)?;
        let read = |(objects, ranges): Sample| async move {
            cx.fetch_object_bytes(&objects, &ranges).await
        };
        let mut samples = stream::iter(samples).map(read).buffered(READS_AT_ONCE);
        while let Some(sample) = samples.try_next().await? {
            sample.iter().for_each(|bytes| hash.update(bytes));
        }
        let reads: Vec<_> = samplers.into_iter().map(|read| read(cx.clone())).collect();
        let mut samples = stream::iter(reads).buffered(READS_AT_ONCE);
        while let Some(sample) = samples.try_next().await? {
            hash.update(&sample);
        }
        Ok(hash.digest128())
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
        self.hash.update(bytemuck::cast_slice(numbers));
        self.hash.update(&(numbers.len() as u64).to_le_bytes());
    }

    /// Adds numbers, one by one. The digest is that of [`Fingerprint::numbers`].
    pub fn stream(&mut self, numbers: impl Iterator<Item = u64>) {
        let (mut held, mut count) = ([0; 512], 0);
        for number in numbers {
            held[count % held.len()] = number;
            count += 1;
            if count % held.len() == 0 {
                self.hash.update(bytemuck::cast_slice(&held));
                if self.failure.is_some() {
                    return;
                }
                if count % (1 << 20) == 0 {
                    check_interrupt().unwrap_or_else(|failure| self.fail(failure));
                }
            }
        }
        self.hash.update(bytemuck::cast_slice(&held[..count % held.len()]));
        self.hash.update(&(count as u64).to_le_bytes());
    }

    /// Adds evenly spread samples of the `blocks` blocks of one stored array: all of a small one.
    pub fn sample(
        &mut self,
        store: &Arc<dyn Store>,
        blocks: u64,
        block: impl Fn(u64) -> Range<u64>,
    ) {
        self.sample_objects(&OneObject::of(store.clone()), blocks, &|number| (0, block(number)));
    }

    /// Adds the samples that `read` takes of an array in `objects`, whose blocks are not listed.
    pub fn sample_by(
        &mut self,
        objects: &Arc<dyn Objects>,
        read: impl FnOnce(Context) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync + 'static,
    ) {
        self.sample_objects(objects, 0, &|_| (0, 0..0));
        self.samplers.push(Box::new(read));
    }

    /// Like [`Fingerprint::sample`], where `block` gives the object of each block too.
    pub fn sample_objects(
        &mut self,
        objects: &Arc<dyn Objects>,
        blocks: u64,
        block: &dyn Fn(u64) -> (u64, Range<u64>),
    ) {
        if self.is_by_place {
            self.text(objects.name());
            // Object 0 adds nothing, so that the digest of a single file is that of its ranges alone.
            let numbers = |(object, range): (u64, Range<u64>)| {
                (object > 0).then_some(object).into_iter().chain([range.start, range.end])
            };
            return self.stream((0..blocks).map(block).flat_map(numbers));
        }
        let sampled = blocks.min(SAMPLES);
        let spread = |nth: u64, of: u64, last: u64| {
            (u128::from(nth) * u128::from(last) / u128::from(of.max(2) - 1)) as u64
        };
        let mut ranges = Vec::new();
        for nth in 0..sampled {
            let ((object, range), pieces) =
                (block(spread(nth, sampled, blocks - 1)), SAMPLES / sampled);
            let len = range.end - range.start;
            if len <= pieces * SAMPLE_BYTES {
                ranges.push((object, range));
            } else {
                let start = |piece| range.start + spread(piece, pieces, len - SAMPLE_BYTES);
                ranges.extend(
                    (0..pieces).map(|piece| (object, start(piece)..start(piece) + SAMPLE_BYTES)),
                );
            }
        }
        self.samples.push((objects.clone(), ranges));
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
