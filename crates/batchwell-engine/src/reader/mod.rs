//! The one trait that formats and views implement.

mod column_of;

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use batchwell_column::{Column, Field, Kind, Result, Shape, check_room, packed::Packed};
pub use column_of::ColumnOf;
use futures_util::{FutureExt, future::BoxFuture};

use crate::{Buffered, Context, Cost, Fingerprint, Output, Picks};

/// A shared [`ColumnReader`].
pub type Reader = Arc<dyn ColumnReader>;

/// Runs of consecutive rows.
pub(crate) type Runs<'a> = &'a mut dyn Iterator<Item = Range<u64>>;

/// A column that is wanted from a reader.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// Its place among the reader's fields.
    pub column: usize,
    /// Whether its decoded blocks should go into the block cache.
    pub keep: bool,
}

/// A wanted column, and where its rows go.
#[derive(Clone)]
pub struct Target {
    /// The column.
    pub wanted: Wanted,
    /// Where its rows go.
    pub output: Output,
}

impl Target {
    /// Gives the rows of `column` to each of `targets`, which all want it.
    pub fn put_all(targets: &[Self], picks: &Picks, column: Column) -> Result<()> {
        let Some((last, others)) = targets.split_last() else { return Ok(()) };
        others.iter().try_for_each(|target| target.output.put(picks, column.clone()))?;
        last.output.put(picks, column)
    }

    /// The same output, filled from another reader's `column`.
    pub fn from_column(&self, column: usize) -> Self {
        Self { wanted: Wanted { column, ..self.wanted }, output: self.output.clone() }
    }
}

/// A ragged column whose items lie end to end in one array, so that any of them can be read alone.
#[derive(Clone)]
pub struct Flat {
    /// A column of single numbers.
    pub items: Reader,
    /// Where each row starts among the items, and where the last one ends.
    pub offsets: Arc<dyn Deref<Target = [u64]> + Send + Sync>,
}

/// Reads any rows of some columns. One reader has several columns where they share blocks or rows.
pub trait ColumnReader: Send + Sync + 'static {
    /// The columns.
    fn fields(&self) -> &[Field];

    /// The number of rows.
    fn rows(&self) -> u64;

    /// The sizes and row boundaries of a column.
    fn cost(&self, column: usize) -> Cost;

    /// Adds what tells a column's data from other data, wherever its files lie.
    fn describe(&self, column: usize, to: &mut Fingerprint);

    /// Like [`ColumnReader::describe`], for a view that has only these runs of rows.
    fn describe_for(&self, column: usize, _runs: Runs<'_>, to: &mut Fingerprint) {
        self.describe(column, to);
    }

    /// The least and the greatest integer or time in a column, if the file states them.
    fn bounds(&self, _column: usize) -> Option<(i128, i128)> {
        None
    }

    /// Writes the picked rows, which are in range, to every target.
    ///
    /// It fetches blocks through `cx`, in as many rounds as it needs, and each block once.
    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>>;

    /// Buffers rows, whose slots count from zero, so that batches can be gathered from them later.
    ///
    /// A reader that makes large rows from small ones, such as a decoder, buffers the small ones.
    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Buffered>>>> {
        hold_as_served(self, picks, wanted, cx).boxed()
    }

    /// The columns that this one is made of, end to end, unless it is all of a piece.
    fn parts(&self, _column: usize) -> Result<Option<Vec<ColumnOf>>> {
        Ok(None)
    }

    /// The items of a ragged column, if they lie in one array. Ask one of [`ColumnOf::parts`].
    fn flat(&self, _column: usize) -> Option<Flat> {
        None
    }

    /// For a ragged column that is costly to make, a column whose rows are each shorter by a fixed
    /// number of items, and that number. The saved lengths of that column then serve this one too.
    /// A row that would be an error here is missing there.
    fn counted_as(&self, _column: usize) -> Option<(ColumnOf, u64)> {
        None
    }

    /// All rows of a column, if they are packed strings, which can be searched as they are.
    fn packed(&self, _column: usize) -> Option<&Packed> {
        None
    }

    /// The shape of one row, if it is an array.
    fn row_shape(&self, column: usize, _row: u64) -> Option<Shape> {
        match &self.fields()[column].kind {
            Kind::Dense(_, shape) => Some(shape.clone()),
            _ => None,
        }
    }

    /// A dense column, and the row of it that is a box of `row` here. It reads only the blocks that
    /// the box touches. `None` means that the caller must read the whole row.
    fn crop(
        &self,
        _column: usize,
        _row: u64,
        _region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        Ok(None)
    }
}

impl Fingerprint {
    /// Collects what every column of `reader` says about its data. It reads no file.
    pub fn describing(reader: &dyn ColumnReader) -> Self {
        Self::collected(Self::default(), reader)
    }

    /// A digest of all that the fingerprint of `reader` depends on. It opens no file, and it differs
    /// if any sampled file has another name or version.
    pub fn inputs_of(reader: &dyn ColumnReader) -> u128 {
        Self::collected(Self::by_keys(), reader).inputs()
    }

    fn collected(mut print: Self, reader: &dyn ColumnReader) -> Self {
        print.numbers(&[reader.rows()]);
        for (column, field) in reader.fields().iter().enumerate() {
            print.text(&field.name);
            print.text(&field.kind.to_string());
            field.encoded.iter().for_each(|encoded| print.text(&encoded.media.to_string()));
            reader.describe(column, &mut print);
        }
        print.thinned()
    }

    /// The fingerprint of every column of `reader`.
    pub async fn of(reader: &dyn ColumnReader, cx: &Context) -> Result<u128> {
        Self::describing(reader).finish(cx).await
    }

    /// A digest of which stored arrays a column is made of, and how. Unlike samples, it tells
    /// apart two columns that are nearly equal.
    pub fn of_place(reader: &dyn ColumnReader, column: usize) -> u128 {
        let mut print = Self::by_place();
        reader.describe(column, &mut print);
        print.digest()
    }
}

/// What [`ColumnReader::hold`] does by default.
pub async fn hold_as_served(
    reader: &(impl ColumnReader + ?Sized),
    picks: &Picks,
    wanted: &[Wanted],
    cx: &Context,
) -> Result<Vec<Box<dyn Buffered>>> {
    let target = |&wanted: &Wanted| {
        let output = Output::new(&reader.fields()[wanted.column], picks.rows(), cx.buffers())?;
        Ok(Target { wanted, output })
    };
    let targets: Vec<Target> = wanted.iter().map(target).collect::<Result<_>>()?;
    if !picks.is_empty() && !targets.is_empty() {
        reader.read(picks, &targets, cx).await?;
    }
    targets.iter().map(|target| target.output.finish()).collect()
}

/// The picked rows, whose slots count from zero, as columns.
pub async fn read_columns(
    reader: &(impl ColumnReader + ?Sized),
    picks: &Picks,
    wanted: &[Wanted],
    cx: &Context,
) -> Result<Vec<Column>> {
    let buffered = reader.hold(picks, wanted, cx).await?;
    let mut columns = Vec::with_capacity(buffered.len());
    for buffered in buffered {
        columns.push(buffered.into_column(cx).await?);
    }
    Ok(columns)
}

/// [`ColumnReader::read`] for a reader that does its work in [`ColumnReader::hold`].
pub async fn read_buffered(
    reader: &impl ColumnReader,
    picks: &Picks,
    targets: &[Target],
    cx: &Context,
) -> Result<()> {
    let wanted: Vec<Wanted> = targets.iter().map(|target| target.wanted).collect();
    let columns = read_columns(reader, &picks.packed(), &wanted, cx).await?;
    targets.iter().zip(columns).try_for_each(|(target, column)| target.output.put(picks, column))
}

/// Like [`read_columns`], for a reader with one column.
pub async fn read_only(
    reader: &dyn ColumnReader,
    picks: &Picks,
    keep: bool,
    cx: &Context,
) -> Result<Column> {
    Ok(read_columns(reader, picks, &[Wanted { column: 0, keep }], cx).await?.remove(0))
}

/// Fails at once where so many rows cannot fit. Rows that differ in size are put together with
/// allocations that would end the process, and are in memory twice meanwhile.
pub fn check_fit(reader: &dyn ColumnReader, rows: u64) -> Result<()> {
    let bytes = |(column, field): (usize, &Field)| match field.kind.dense_bytes() {
        Some(bytes) => bytes as f64,
        None => 2.0 * (reader.cost(column).row_bytes + 16.0),
    };
    let row_bytes: f64 = reader.fields().iter().enumerate().map(bytes).sum();
    // Each row is also listed, with its number and its place.
    check_room((rows as f64 * (row_bytes + 32.0)) as usize)
}
