//! Row stages: where they run, how they are split, and what their keys depend on.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
    time::Duration,
};

use batchwell_column::{Column, DType, Dense, Field, Kind, Result, ensure};
use batchwell_engine::*;
use batchwell_order::{Epoch, Key, Order, Split};
use batchwell_store::block_on;

const ROWS: u64 = 500;

#[derive(Default)]
struct Seen {
    runs: AtomicU64,
    threads: Mutex<HashSet<ThreadId>>,
    thread_arrived: Condvar,
}

/// Turns a number into that number and its key. No row finishes until `crowd` threads have one.
struct WithKey {
    cost: StageCost,
    crowd: usize,
    seen: Arc<Seen>,
}

impl RowStage for WithKey {
    fn cost(&self, _: Cost) -> StageCost {
        self.cost
    }

    fn run(&self, input: &Column, row: usize, key: Key, out: &mut [u8]) -> Result<()> {
        self.seen.runs.fetch_add(1, Relaxed);
        let mut threads = self.seen.threads.lock().unwrap();
        threads.insert(thread::current().id());
        self.seen.thread_arrived.notify_all();
        let is_too_few = |threads: &mut HashSet<_>| threads.len() < self.crowd;
        let waited = self.seen.thread_arrived.wait_timeout_while(
            threads,
            Duration::from_secs(20),
            is_too_few,
        );
        ensure!(
            !waited.unwrap().1.timed_out(),
            Internal,
            "the batch was not split over the threads"
        );
        let value = input.dense()?.as_slice::<u64>()?[row];
        out.copy_from_slice(&[value.to_le_bytes(), key.bits().to_le_bytes()].concat());
        Ok(())
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

fn staged(nanoseconds: f64, crowd: usize) -> (Reader, Arc<Seen>) {
    let numbers =
        Column::from(Dense::from_slice(&(0..ROWS).map(|row| 3 * row).collect::<Vec<_>>()));
    let input = InMemory::column(Field::of("n", &numbers), numbers);
    let (field, seen) = (
        Field::new("n", Kind::Dense(DType::U64, [2].into_iter().collect())),
        Arc::<Seen>::default(),
    );
    let stage =
        WithKey { cost: StageCost { nanoseconds, scratch_bytes: 0.0 }, crowd, seen: seen.clone() };
    (Staged::column(input, field, stage).unwrap().reader, seen)
}

#[test]
fn one_costly_batch_uses_every_thread_and_a_cheap_one_uses_one() {
    for (nanoseconds, threads) in [(5e6, 8), (10.0, 1)] {
        let ((reader, seen), runtime) =
            (staged(nanoseconds, threads), Runtime::new(Resources::transient(8)));
        let picks = Picks::from_runs(std::iter::once(0..64));
        block_on(read_only(&*reader, &picks, false, runtime.context())).unwrap();
        assert_eq!(seen.threads.lock().unwrap().len(), threads);
    }
}

#[test]
fn a_window_buffers_the_inputs_and_only_gathered_rows_are_staged() {
    let ((reader, seen), runtime) = (staged(5e6, 1), Runtime::new(Resources::transient(2)));
    assert_eq!((reader.cost(0).buffered_bytes, reader.cost(0).row_bytes), (8.0, 16.0));
    let (picks, cx) = (Picks::from_runs([400..500, 0..100]), runtime.context());
    let window = block_on(reader.hold(&picks, &[Wanted { column: 0, keep: false }], cx)).unwrap();
    assert_eq!(seen.runs.load(Relaxed), 0);
    let batch = block_on(window[0].gather(&[150, 2], cx)).unwrap();
    let values = batch.dense().unwrap().as_slice::<u64>().unwrap();
    assert_eq!((values[0], values[2], seen.runs.load(Relaxed)), (3 * 50, 3 * 402, 2));
}

/// The key of each row, as all ranks of a loader see it.
fn keys(
    (seed, epoch): (u64, u64),
    order: Order,
    split: Split,
    has_windows: bool,
) -> BTreeMap<u64, u64> {
    let (reader, mut keys) = (staged(1e5, 1).0, BTreeMap::new());
    for rank in 0..split.ranks {
        let threads = 1 + rank as usize;
        let sampler = Arc::new(Epoch::new(ROWS, order, seed, epoch).share(split, rank));
        let mut plan = Plan::new(&[reader.cost(0)], ROWS, order, split, 1 << 20, threads);
        plan.window_rows = has_windows.then_some((100, 100));
        let (source, resources) = (
            Source { reader: reader.clone(), sampler },
            Resources { seed, epoch, ..Resources::transient(threads) },
        );
        let mut pipeline = Pipeline::<Batch>::start(source, Arc::new(Ok), 0, plan, resources);
        while let Some(batch) = pipeline.wait().map(|()| pipeline.take()).unwrap() {
            let batch = batch.unwrap();
            for (&row, made) in batch.rows.iter().zip(batch.values::<u64>("n").unwrap().chunks(2)) {
                assert_eq!(made[0], 3 * row);
                keys.insert(row, made[1]);
            }
        }
    }
    keys
}

#[test]
fn keys_depend_on_the_seed_the_epoch_and_the_row_alone() {
    let [one, three] =
        [(1, 32), (3, 7)].map(|(ranks, batch_size)| Split { ranks, batch_size, drop_last: false });
    let expected = keys((1, 0), Order::Sequential, one, false);
    assert_eq!(expected.values().collect::<HashSet<_>>().len() as u64, ROWS);
    assert_eq!(keys((1, 0), Order::Exact, three, false), expected);
    assert_eq!(keys((1, 0), Order::Exact, one, true), expected);
    assert_eq!(keys((1, 0), Order::Blocks { rows: 10, mix: 100 }, three, true), expected);
    for other in [(2, 0), (1, 1)] {
        let other = keys(other, Order::Sequential, one, false);
        assert!(other.values().zip(expected.values()).all(|(a, b)| a != b));
    }
}
