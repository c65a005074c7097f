//! Columns side by side: chosen from any readers, renamed and converted.

use std::{collections::HashMap, ops::Range, sync::Arc};

use batchwell_column::{Field, Result, Shape, ensure};
use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};

use crate::{
    Buffered, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, Wanted,
    hold_as_served, reader::Runs,
};

impl ColumnOf {
    /// A reader of this column alone.
    pub fn alone(self) -> Result<Reader> {
        Beside::new(self.reader.rows(), vec![self])
    }
}

/// Columns with one number of rows.
pub struct Beside {
    rows: u64,
    fields: Vec<Field>,
    columns: Vec<ColumnOf>,
    /// For each column, the first column that has the same reader.
    first_with_reader: Vec<usize>,
}

impl Beside {
    /// A reader of `columns`, each of which has `rows` rows.
    #[expect(clippy::new_ret_no_self, reason = "it is only ever used as a shared reader")]
    pub fn new(rows: u64, columns: Vec<ColumnOf>) -> Result<Reader> {
        ensure!(columns.iter().all(|c| c.reader.rows() == rows), Internal, "rows disagree");
        let mut first_with = HashMap::new();
        let first = |(nth, column): (usize, &ColumnOf)| {
            *first_with.entry(Arc::as_ptr(&column.reader).cast::<()>()).or_insert(nth)
        };
        let first_with_reader = columns.iter().enumerate().map(first).collect();
        let fields = columns.iter().map(|column| column.field.clone()).collect();
        Ok(Arc::new(Self { rows, fields, columns, first_with_reader }))
    }

    /// The places in `columns`, ordered so that those which share a reader are neighbours.
    fn by_reader(&self, columns: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
        let mut places: Vec<_> =
            columns.map(|column| self.first_with_reader[column]).zip(0..).collect();
        places.sort_unstable();
        places
    }

    async fn hold_each(
        &self,
        picks: &Picks,
        wanted: &[Wanted],
        cx: &Context,
    ) -> Result<Vec<Box<dyn Buffered>>> {
        let places = self.by_reader(wanted.iter().map(|wanted| wanted.column));
        let hold = |group: &[(usize, usize)]| {
            let inner = |&(_, at): &(usize, usize)| Wanted {
                column: self.columns[wanted[at].column].column,
                ..wanted[at]
            };
            let (reader, inner) = (&self.columns[group[0].0].reader, group.iter().map(inner));
            let inner: Vec<Wanted> = inner.collect();
            let own: Vec<Wanted> = group.iter().map(|&(_, at)| wanted[at]).collect();
            async move {
                match own.iter().all(|wanted| self.columns[wanted.column].is_unconverted()) {
                    true => reader.hold(picks, &inner, cx).await,
                    false => hold_as_served(self, picks, &own, cx).await,
                }
            }
        };
        let holds: Vec<_> = places.chunk_by(|a, b| a.0 == b.0).map(hold).collect();
        let buffered = try_join_all(holds).await?.into_iter().flatten();
        let mut buffered: Vec<_> = places.iter().map(|&(_, at)| at).zip(buffered).collect();
        buffered.sort_unstable_by_key(|(at, _)| *at);
        Ok(buffered.into_iter().map(|(_, buffered)| buffered).collect())
    }
}

impl ColumnReader for Beside {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn cost(&self, column: usize) -> Cost {
        let ColumnOf { reader, column, field, .. } = &self.columns[column];
        let size = |field: &Field| field.kind.dtype().map_or(1.0, |dtype| dtype.size() as f64);
        let (cost, growth) = (reader.cost(*column), size(field) / size(&reader.fields()[*column]));
        Cost {
            row_bytes: cost.row_bytes * growth,
            buffered_bytes: cost.buffered_bytes * growth,
            halo_bytes: cost.halo_bytes * growth,
            ..cost
        }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.columns[column].reader.describe(self.columns[column].column, to);
    }

    fn describe_for(&self, column: usize, runs: Runs<'_>, to: &mut Fingerprint) {
        self.columns[column].reader.describe_for(self.columns[column].column, runs, to);
    }

    fn parts(&self, column: usize) -> Result<Option<Vec<ColumnOf>>> {
        Ok(Some(vec![self.columns[column].clone()]))
    }

    fn row_shape(&self, column: usize, row: u64) -> Option<Shape> {
        self.columns[column].reader.row_shape(self.columns[column].column, row)
    }

    fn crop(
        &self,
        column: usize,
        row: u64,
        region: &[Range<u64>],
    ) -> Result<Option<(ColumnOf, u64)>> {
        let own = &self.columns[column];
        let converted = |(part, row): (ColumnOf, u64)| {
            let mut field = part.field.clone();
            field.kind = own
                .field
                .kind
                .dtype()
                .map_or(field.kind.clone(), |dtype| field.kind.with_dtype(dtype));
            (part.converted(&own.conversion, field), row)
        };
        Ok(own.reader.crop(own.column, row, region)?.map(converted))
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let places = self.by_reader(targets.iter().map(|target| target.wanted.column));
        let read = |group: &[(usize, usize)]| {
            let inner = |&(_, at): &(usize, usize)| {
                let (target, of) = (&targets[at], &self.columns[targets[at].wanted.column]);
                Target {
                    output: target.output.converting(&of.conversion),
                    ..target.from_column(of.column)
                }
            };
            let (reader, inner) = (&self.columns[group[0].0].reader, group.iter().map(inner));
            let inner: Vec<Target> = inner.collect();
            async move { reader.read(picks, &inner, cx).await }
        };
        let reads: Vec<_> = places.chunk_by(|a, b| a.0 == b.0).map(read).collect();
        async { try_join_all(reads).await.map(drop) }.boxed()
    }

    fn hold<'a>(
        &'a self,
        picks: &'a Picks,
        wanted: &'a [Wanted],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Box<dyn Buffered>>>> {
        self.hold_each(picks, wanted, cx).boxed()
    }
}
