//! The engine's interfaces, tested with doubles: a variable-length reader that needs two rounds of reads,
//! a slow store, and a sampler whose batches vary in size.

use std::{
    ops::Range,
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use batchwell_column::{Buffer, Field, Kind, Result, Strings, error};
use batchwell_engine::*;
use batchwell_order::{Epoch, Order, Share, Split, Window};
use batchwell_store::{Io, MemoryStore, ReadAt, Store};
use futures_util::FutureExt;

const ROWS: u64 = 3000;

fn text_of(row: u64) -> String {
    format!("{row};").repeat(row as usize % 7 * 40)
}

/// The file is a table of `ROWS + 1` addresses, then the rows.
fn file() -> MemoryStore {
    let mut addresses = vec![8 * (ROWS + 1)];
    (0..ROWS).for_each(|row| addresses.push(addresses[row as usize] + text_of(row).len() as u64));
    let mut bytes: Vec<u8> = addresses.iter().flat_map(|address| address.to_le_bytes()).collect();
    bytes.extend((0..ROWS).flat_map(|row| text_of(row).into_bytes()));
    MemoryStore::new("double", bytes)
}

struct TwoRounds {
    store: Arc<dyn Store>,
    fields: [Field; 1],
}

impl ColumnReader for TwoRounds {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        ROWS
    }

    fn cost(&self, _: usize) -> Cost {
        Cost { decoded_bytes: 1e12, block_rows: 8, encoded: true, ..Cost::free(600.0) }
    }

    fn describe(&self, _: usize, _: &mut Fingerprint) {}

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        to: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let entries: Vec<_> = picks.each().map(|(row, _)| 8 * row..8 * row + 16).collect();
            let address = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().unwrap());
            let entries = cx.fetch_bytes(&self.store, &entries).await?;
            let ranges: Vec<_> =
                entries.iter().map(|e| address(&e[..8])..address(&e[8..])).collect();
            let rows: Strings = cx.fetch_bytes(&self.store, &ranges).await?;
            to[0].output.put(picks, rows.into())
        }
        .boxed()
    }
}

/// Answers nothing until `crowd` reads are in flight, so a pipeline that has fewer times out.
struct SlowStore {
    file: MemoryStore,
    crowd: usize,
    in_flight: Arc<(Mutex<usize>, Condvar)>,
}

impl Store for SlowStore {
    fn name(&self) -> &str {
        "slow"
    }

    fn size(&self) -> u64 {
        Store::size(&self.file)
    }

    fn version(&self) -> String {
        self.file.version()
    }

    fn open(&self, _: &Io) -> Result<Arc<dyn ReadAt>> {
        Err(error!(Internal, "a decoding thread tried to block on a slow store"))
    }

    fn is_quick(&self, _: &Io) -> bool {
        false
    }

    fn merge_gap_bytes(&self) -> u64 {
        0
    }

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
        _: &Io,
    ) -> BoxFuture<'static, Result<Vec<Buffer>>> {
        let (answer, answered) = futures_channel::oneshot::channel();
        *self.in_flight.0.lock().unwrap() += ranges.len();
        self.in_flight.1.notify_all();
        std::thread::spawn(move || {
            let (count, changed) = &*self.in_flight;
            let patience = Duration::from_secs(20);
            let waited =
                changed.wait_timeout_while(count.lock().unwrap(), patience, |n| *n < self.crowd);
            let read = |range| Ok(Buffer::copy_of(&self.file.read(range)?));
            answer.send(match waited.unwrap().1.timed_out() {
                true => Err(error!(Io, "too few reads were in flight")),
                false => ranges.into_iter().map(read).collect(),
            })
        });
        answered.map(|answer| answer.unwrap()).boxed()
    }
}

/// Step `n` serves `n` rows, so the first is a filler and later ones span many windows.
struct Growing(Share);

impl Sampler for Growing {
    fn steps(&self) -> u64 {
        78
    }

    fn places(&self, step: u64) -> Range<u64> {
        let end = step * (step + 1) / 2;
        end - step..end.min(ROWS)
    }

    fn filler(&self) -> u64 {
        self.0.filler()
    }

    fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.0.rows(places)
    }

    fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        self.0.places_around(place, run_rows, scattered_rows)
    }

    fn window(&self, places: Range<u64>) -> Arc<Window> {
        self.0.window(places)
    }
}

const SPLIT: Split = Split { ranks: 1, batch_size: 16, drop_last: false };

fn share(order: Order) -> Share {
    Epoch::new(ROWS, order, 7, 0).share(SPLIT, 0)
}

/// Serves a pass, and checks each batch against the sampler and each row against the file.
fn check_pass(
    store: Arc<dyn Store>,
    sampler: Arc<dyn Sampler>,
    order: Order,
    memory: u64,
    threads: usize,
) {
    let reader = Arc::new(TwoRounds { store, fields: [Field::new("text", Kind::Bytes)] });
    let plan = Plan::new(&[reader.cost(0)], ROWS, order, SPLIT, memory, threads);
    let source = Source { reader, sampler: sampler.clone() };
    let mut pipeline =
        Pipeline::start(source, Arc::new(Ok), 0, plan, Resources::transient(threads));
    let mut served = Vec::new();
    for step in 0..sampler.steps() {
        pipeline.wait().unwrap();
        let batch: Batch = pipeline.take().unwrap().unwrap();
        let expected = Strings::from_bytes(batch.rows.iter().map(|&row| text_of(row)));
        assert_eq!(batch.column("text").unwrap().strings().unwrap(), &expected);
        assert_eq!(batch.is_filler, sampler.places(step).is_empty());
        if !batch.is_filler {
            assert_eq!(batch.rows, sampler.rows(sampler.places(step)));
            served.extend(batch.rows);
        }
    }
    pipeline.wait().unwrap();
    assert!(pipeline.take().is_none());
    served.sort_unstable();
    assert_eq!(served, (0..ROWS).collect::<Vec<_>>());
}

#[test]
fn a_two_round_reader_is_served_in_any_order_memory_and_batch_sizes() {
    let store = Arc::new(file());
    for order in [Order::Sequential, Order::Exact, Order::Blocks { rows: 8, mix: 200 }] {
        for (memory, threads) in [(1, 1), (30_000, 3), (1 << 20, 2), (1 << 60, 8)] {
            check_pass(store.clone(), Arc::new(share(order)), order, memory, threads);
            check_pass(store.clone(), Arc::new(Growing(share(order))), order, memory, threads);
        }
    }
}

#[test]
fn one_decoding_thread_keeps_hundreds_of_reads_in_flight() {
    let order = Order::Blocks { rows: 2, mix: 1000 };
    // One job makes at most 128 reads, so this takes several jobs at once.
    let store = SlowStore { file: file(), crowd: 300, in_flight: Arc::default() };
    check_pass(Arc::new(store), Arc::new(share(order)), order, 64 << 20, 1);
}
