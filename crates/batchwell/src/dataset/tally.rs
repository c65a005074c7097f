//! Reads a ragged column once, file by file, and saves where each row starts among its items.

use std::{
    cell::Cell,
    collections::HashMap,
    ops::{Deref, Range},
    sync::Arc,
};

use batchwell_column::{Buffers, Column, DType, Error, Field, Result, Values, bail, error};
use batchwell_engine::{
    Beside, ColumnOf, Context, InMemory, Picks, Reader, Scanner, Wanted, read_columns, read_only,
};
use batchwell_formats::{Unpacked, UnpackedWriter};
use batchwell_order::Key;
use batchwell_store::{
    Index, IndexKey, IndexWriter, ProgressBar, Store, TableRef, Threads, block_on, default_threads,
    progress_bar,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{FileCache, Origin, Saved};

const REVISION: u32 = 1;

/// One part of a column that is to be counted.
pub(crate) struct Job {
    /// The first is counted. Where items are kept, all are `int32` and have the same lengths.
    pub(crate) columns: Vec<ColumnOf>,
    /// A column that gives the error for each row that is missing in the first, if those are errors.
    pub(crate) strict: Option<ColumnOf>,
    /// The rows that the dataset has, by their starts. An error in any other row does not matter.
    pub(crate) used: Vec<Range<u64>>,
    pub(crate) keeps_items: bool,
}

pub(crate) struct Tally {
    /// Where each row starts among the items, and where the last one ends.
    pub(crate) offsets: Arc<dyn Deref<Target = [u64]> + Send + Sync>,
    /// The sum of the squares of the lengths.
    pub(crate) squares: f64,
    /// The rows that are errors, and were counted as empty.
    pub(crate) failed_rows: Vec<u64>,
    /// The items of each column, if they were kept.
    pub(crate) items: Vec<Reader>,
}

/// The catalogue of a saved tally. Portable indexes hold it, so this is a stored format.
#[derive(Serialize, Deserialize)]
struct Stored {
    offsets: TableRef,
    squares: f64,
    failed_rows: Vec<u64>,
    items: Vec<Unpacked>,
}

struct Scan {
    offsets: Vec<u64>,
    squares: f64,
    failed_rows: Vec<u64>,
}

type CachedFile = (Arc<dyn Store>, Arc<FileCache>);

/// What the jobs of one call share.
struct Counter {
    origin: Arc<Origin>,
    /// The cache of each file by its name, unless the file was opened in two ways.
    files: HashMap<String, Option<CachedFile>>,
    cx: Context,
    bar: ProgressBar,
}

impl Job {
    /// The first of `rows`, which rise, that the dataset has.
    fn first_used(&self, rows: &[u64]) -> Option<u64> {
        let first_in = |used: &Range<u64>| {
            rows.get(rows.partition_point(|&row| row < used.start))
                .filter(|&row| used.contains(row))
        };
        self.used.iter().take_while(|_| !rows.is_empty()).find_map(first_in).copied()
    }

    fn error_in(&self, row: u64, cx: &Context) -> Result<()> {
        self.strict.iter().try_for_each(|strict| {
            block_on(read_only(&*strict.clone().alone()?, &Picks::from_rows(&[row]), false, cx))
                .map(drop)
        })
    }
}

impl Counter {
    /// Reads all rows, and hands the items of each column to `keep`, with the column's number.
    fn scan(&self, job: &Job, keep: &mut dyn FnMut(usize, Values) -> Result<()>) -> Result<Scan> {
        let reader = Beside::new(job.columns[0].rows(), job.columns.clone())?;
        let wanted: Arc<[Wanted]> =
            (0..job.columns.len()).map(|column| Wanted { column, keep: false }).collect();
        let start = |rows: Range<u64>| {
            let (reader, wanted, cx) = (reader.clone(), wanted.clone(), self.cx.clone());
            self.cx.spawn(async move {
                read_columns(&*reader, &Picks::from_runs([rows]), &wanted, &cx).await
            })
        };
        let ranges = stream::iter(Scanner::row_ranges(&reader));
        let mut reads = ranges.map(start).buffered(2 * self.cx.resources().threads);
        let mut scan = Scan { offsets: vec![0], squares: 0.0, failed_rows: Vec::new() };
        while let Some(columns) = block_on(reads.try_next())? {
            let (first, known) = (scan.offsets.len() as u64 - 1, scan.failed_rows.len());
            let mask = columns[0].missing.as_ref().filter(|_| job.strict.is_some());
            let flags = mask.into_iter().flat_map(|mask| mask.bytes()).zip(first..);
            scan.failed_rows.extend(flags.filter(|(flag, _)| **flag != 0).map(|(_, row)| row));
            if let Some(row) = job.first_used(&scan.failed_rows[known..]) {
                job.error_in(row, &self.cx)?;
                bail!(
                    Value,
                    "row {row} could be tokenised once and not twice, so its ids do not repeat"
                );
            }
            (self.bar)(columns[0].rows() as u64);
            for (nth, column) in columns.into_iter().enumerate() {
                let Values::Ragged(rows) = column.values else { bail!(Internal, "no ragged rows") };
                let (offsets, items) = rows.into_parts();
                for row in 0..if nth == 0 { offsets.rows() } else { 0 } {
                    let length = offsets.row(row).len() as u64;
                    scan.offsets.push(scan.offsets[scan.offsets.len() - 1] + length);
                    scan.squares += (length as f64).powi(2);
                }
                if job.keeps_items {
                    keep(nth, items)?;
                }
            }
        }
        Ok(scan)
    }

    fn in_memory(&self, job: &Job) -> Result<Tally> {
        let none = || vec![Column::from(crate::Dense::from_slice::<i32>(&[]))];
        let mut kept: Vec<_> =
            job.columns.iter().filter(|_| job.keeps_items).map(|_| none()).collect();
        let Scan { offsets, squares, failed_rows } = self.scan(job, &mut |nth, items| {
            kept[nth].push(items.into());
            Ok(())
        })?;
        let reader = |parts| {
            let items = Column::concatenate(parts, &Buffers::unpooled())?;
            InMemory::column(Field::of("items", &items), items).alone()
        };
        let items = kept.into_iter().map(reader).collect::<Result<_>>()?;
        Ok(Tally { offsets: Arc::new(offsets), squares, failed_rows, items })
    }

    fn build(&self, job: &Job, writer: &mut IndexWriter) -> Result<Stored> {
        let kept = job.columns.iter().filter(|_| job.keeps_items);
        let mut copies: Vec<_> = kept.map(|_| UnpackedWriter::default()).collect();
        let Scan { offsets, squares, failed_rows } = self.scan(job, &mut |nth, items| {
            copies[nth].push(Column::from(items).dense()?.bytes(), writer)
        })?;
        let items = copies.into_iter().map(|copy| copy.finish(writer)).collect::<Result<_>>()?;
        Ok(Stored { offsets: writer.table(&offsets), squares, failed_rows, items })
    }

    /// An index that does not serve this job is a `Format` error.
    fn load(&self, job: &Job, index: &Index) -> Result<Tally> {
        let Stored { offsets, squares, failed_rows, items } = index.catalogue()?;
        let unfit =
            || error!(Format, "the saved token counts are damaged; run `batchwell cache --clear`");
        if let Some(row) = job.first_used(&failed_rows) {
            return job.error_in(row, &self.cx).and(Err(unfit()));
        }
        let offsets = index.table(offsets)?;
        offsets.check()?;
        if offsets.len() as u64 != job.columns[0].rows() + 1 {
            return Err(unfit());
        }
        let items = items.iter().map(|items| items.numbers(index, DType::I32));
        let items = items.collect::<Result<_>>()?;
        Ok(Tally { offsets: Arc::new(offsets), squares, failed_rows, items })
    }

    /// The tally, and a warning if it could not be saved or was not in the portable index.
    fn run(&self, job: &Job) -> Result<(Tally, Option<String>)> {
        let (digest, files) = job.columns[0].within_files();
        if files.is_empty() {
            return Ok((self.in_memory(job)?, None));
        }
        let (kind, is_built) =
            (if job.keeps_items { "items" } else { "lengths" }, Cell::new(false));
        let build = |writer: &mut IndexWriter| {
            is_built.set(true);
            self.build(job, writer)
        };
        let done = match self.files.get(&files[0]).filter(|_| files.len() == 1) {
            Some(Some((store, file_cache))) => {
                let FileCache { cache, options, .. } = &**file_cache;
                store.check_unchanged()?;
                let kind = format!("{kind} {digest:x} {options}");
                let (key, own) = (
                    IndexKey { source: &**store, kind: &kind, revision: REVISION },
                    cache.without_portable(),
                );
                let is_unfit = |outcome: &Result<Tally>| {
                    !is_built.get() && outcome.as_ref().is_err_and(is_format_error)
                };
                let first = if job.keeps_items { &own } else { cache };
                let mut outcome = self.load(job, &first.get_or_build(key, build)?);
                for discards in [false, true] {
                    if is_unfit(&outcome) {
                        discards.then(|| own.discard(key));
                        outcome = self.load(job, &own.get_or_build(key, build)?);
                    }
                }
                (outcome?, first.warning().map(String::from))
            }
            _ => {
                match Saved::new(kind, REVISION, &[job.columns[0].clone().alone()?], &self.origin)?
                {
                    Some(saved) => {
                        (saved.get(build, |index| self.load(job, index))?, saved.warning())
                    }
                    None => return Ok((self.in_memory(job)?, None)),
                }
            }
        };
        if !is_built.get() {
            (self.bar)(job.columns[0].rows());
        }
        Ok(done)
    }
}

fn is_format_error(failure: &Error) -> bool {
    failure.kind() == batchwell_column::ErrorKind::Format
}

/// The tally of each job, and a warning if any could not be saved.
pub(crate) fn tally(jobs: Vec<Job>, origin: &Arc<Origin>) -> Result<(Vec<Tally>, Option<String>)> {
    if jobs.is_empty() {
        return Ok((Vec::new(), None));
    }
    let mut files = HashMap::<_, Option<(_, Arc<FileCache>)>>::new();
    for cache in &origin.file_caches {
        for store in &cache.stores {
            let known =
                files.entry(store.name().into()).or_insert(Some((store.clone(), cache.clone())));
            known.take_if(|(_, other)| other.options != cache.options);
        }
    }
    let (scanner, threads) = (Scanner::default(), default_threads());
    let bar = progress_bar("counting tokens", jobs.iter().map(|job| job.columns[0].rows()).sum());
    let counter =
        Arc::new(Counter { origin: origin.clone(), files, cx: scanner.context().clone(), bar });

    // Ranks that start together each take the files in their own order, and so share the work.
    let (key, mut jobs) =
        (Key::new(std::process::id().into(), "files"), Vec::from_iter((0..).zip(jobs)));
    jobs.sort_by_key(|(nth, _)| key.with(*nth).bits());
    // A large file keeps all threads busy alone, and a kill then loses the work on only one.
    let (large, small) = jobs.into_iter().partition(|(_, job): &(u64, Job)| {
        job.columns[0]
            .clone()
            .alone()
            .is_ok_and(|reader| Scanner::row_ranges(&reader).nth(2 * threads).is_some())
    });
    let mut done = Vec::new();
    for (jobs, at_once) in [(small, threads), (large, 1)] {
        let counter = counter.clone();
        let run = move |(nth, job): (u64, Job)| Ok((nth, counter.run(&job)?));
        done.extend(Threads::new("batchwell-count", at_once).map(jobs, run)?);
    }
    done.sort_by_key(|(nth, _)| *nth);
    let warning = done.iter().find_map(|(_, (_, warning))| warning.clone());
    Ok((done.into_iter().map(|(_, (tally, _))| tally).collect(), warning))
}
