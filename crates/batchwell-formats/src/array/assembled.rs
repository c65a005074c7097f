//! Columns whose elements are not numbers: read as bytes, then made into strings or sequences.

use std::sync::Arc;

use batchwell_column::{Dense, Field, Kind, Location, Offsets, Ragged, Result, Values, error};
use batchwell_engine::{
    BoxFuture, ColumnReader, Context, Cost, Fingerprint, Output, Picks, Reader, Target, Wanted,
};
use futures_util::{FutureExt, future::try_join_all};

/// Makes values from the stored bytes of elements.
pub(crate) trait Assemble: Send + Sync {
    /// The kind of one value.
    fn kind(&self) -> Kind;

    /// The cost of a row of `values` values, given that of their elements.
    fn cost(&self, elements: Cost, values: f64) -> Cost;

    /// Whether the elements only say where the values are.
    fn is_lookup(&self) -> bool {
        false
    }

    /// Adds to the fingerprint whatever the elements themselves do not cover.
    fn describe(&self, _to: &mut Fingerprint) {}

    /// The file and the array, for errors.
    fn location(&self) -> &Location;

    /// Makes a value from each row of bytes in `elements`. `row_of` gives an element's row, for errors.
    /// Strings are not yet checked as text.
    fn assemble<'a>(
        &'a self,
        elements: Dense,
        row_of: &'a (dyn Fn(usize) -> u64 + Sync),
        keep: bool,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Values>>;
}

pub(super) struct Assembled {
    cells: Reader,
    fields: Vec<Field>,
    /// `None` for the columns that are numbers.
    assemblers: Vec<Option<Arc<dyn Assemble>>>,
}

impl Assembled {
    pub(super) fn new(
        cells: Reader,
        columns: impl Iterator<Item = (Field, Option<Arc<dyn Assemble>>)>,
    ) -> Self {
        let (fields, assemblers) = columns.unzip();
        Self { cells, fields, assemblers }
    }

    async fn read_rows(&self, picks: &Picks, targets: &[Target], cx: &Context) -> Result<()> {
        let staged = |target: &Target| {
            let Wanted { column, keep } = target.wanted;
            let is_lookup = self.assemblers[column].as_ref().is_some_and(|a| a.is_lookup());
            let keep = keep || is_lookup && self.cells.cost(column).encoded;
            let output = Output::new(&self.cells.fields()[column], picks.rows(), cx.buffers())?;
            Ok(Target { wanted: Wanted { column, keep }, output })
        };
        let staged: Vec<Target> = targets.iter().map(staged).collect::<Result<_>>()?;
        self.cells.read(&picks.packed(), &staged, cx).await?;

        let finish = async |(target, staged): (&Target, &Target)| {
            let elements = staged.output.finish()?.into_column(cx).await?;
            let Some(assemble) = &self.assemblers[target.wanted.column] else {
                return target.output.put(picks, elements);
            };
            let elements = elements.into_dense()?;
            let mut shape = elements.shape().to_vec();
            let bytes = shape.pop().unwrap_or(0);
            let in_row: usize = shape[1..].iter().product();
            let row_of =
                |nth: usize| picks.each().nth(nth / in_row.max(1)).map_or(0, |(row, _)| row);
            let flat = elements.reshaped(shape[0] * in_row, &[bytes])?;
            let values = assemble.assemble(flat, &row_of, target.wanted.keep, cx).await?;
            let mut values =
                values.with_strings_as_text(target.output.wants_text()).map_err(|nth| {
                    error!(
                        Format,
                        reason = NotUtf8,
                        suggest = ["types"],
                        location = &assemble.location().and(format_args!("row {}", row_of(nth))),
                        "this is not valid text; give the column the type \"bytes\" in types="
                    )
                })?;
            while let (Some(len), false) = (shape.pop(), shape.is_empty()) {
                let lists = std::iter::repeat_n(len, shape.iter().product());
                values = Ragged::new(Offsets::from_lengths(lists), values)?.into();
            }
            target.output.put(picks, values.into())
        };
        let finishing: Vec<_> = targets.iter().zip(&staged).map(finish).collect();
        try_join_all(finishing).await.map(drop)
    }
}

impl ColumnReader for Assembled {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.cells.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        let elements = self.cells.cost(column);
        match (&self.assemblers[column], &self.cells.fields()[column].kind) {
            (Some(assemble), Kind::Dense(_, shape)) => {
                assemble.cost(elements, shape[..shape.len() - 1].iter().product::<usize>() as f64)
            }
            _ => elements,
        }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.cells.describe(column, to);
        self.assemblers[column].iter().for_each(|assemble| assemble.describe(to));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        self.read_rows(picks, targets, cx).boxed()
    }
}
