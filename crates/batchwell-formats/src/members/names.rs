//! A column of text that is made from an index, such as the paths of files.

use batchwell_column::{Field, Kind, Result, Strings};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target,
};
use futures_util::FutureExt;

type Name = Box<dyn Fn(u64) -> String + Send + Sync>;
type Describe = Box<dyn Fn(&mut Fingerprint) + Send + Sync>;

pub(super) struct Names {
    field: [Field; 1],
    rows: u64,
    name: Name,
    /// It leaves out where the files lie, so that a state still resumes after they have moved.
    describe: Describe,
}

impl Names {
    pub(super) fn column(called: &str, rows: u64, name: Name, describe: Describe) -> ColumnOf {
        ColumnOf::only(Self { field: [Field::new(called, Kind::Text)], rows, name, describe })
    }
}

impl ColumnReader for Names {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    /// The real lengths would make the chosen order depend on where the files lie.
    fn cost(&self, _: usize) -> Cost {
        Cost::free(128.0)
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        (self.describe)(to);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        _: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let names = Strings::from_bytes(picks.each().map(|(row, _)| (self.name)(row)));
        std::future::ready(Target::put_all(targets, picks, names.into())).boxed()
    }
}
