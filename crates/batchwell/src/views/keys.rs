//! Finding rows by the value of a column.

use std::{cmp::Ordering, sync::Arc};

use batchwell_column::{Column, Result, bail, check_room, error};
use batchwell_engine::{Batch, Scanner, Selection};
use batchwell_store::interruptibly;

use super::filter::Comparable;
use crate::{
    Dataset, Literal, PackedStrings,
    dataset::value::{Family, Value},
};

/// The keys of a dataset, sorted for a binary search. A missing one matches nothing.
pub(crate) struct Keys {
    pub(crate) column: Comparable,
    values: KeyValues,
    /// The digest of each key, with its row.
    sorted: Vec<(u64, u64)>,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each key column")]
enum KeyValues {
    Numbers(Column),
    /// With the rows of it that the dataset has, unless that is all.
    Strings(PackedStrings, Option<Arc<Selection>>),
}

impl Keys {
    fn build(dataset: &Dataset, name: &str) -> Result<Self> {
        check_room((dataset.len() as usize).saturating_mul(size_of::<(u64, u64)>()))?;
        let (column, mut sorted) =
            (Comparable::of(dataset, name, "rows cannot be looked up by")?, Vec::new());
        let mut note = |first: u64, rows: &Column| {
            sorted.extend(
                (0..rows.rows())
                    .filter_map(|row| Some((Value::at(rows, row)?.digest(), first + row as u64))),
            )
        };
        let values = match (column.family, dataset.packed(name)) {
            (_, Some(packed)) => {
                Scanner::each(&column.reader, |first, rows| {
                    note(first, &rows);
                    Ok(())
                })?;
                KeyValues::Strings(packed, dataset.selection().clone())
            }
            (Family::Text, None) => {
                KeyValues::Strings(PackedStrings::of_reader(&column.reader, note)?, None)
            }
            _ => KeyValues::Numbers(Scanner::all(&column.reader).inspect(|all| note(0, all))?),
        };
        let sorted = interruptibly(move || {
            sorted.sort_unstable();
            sorted
        })?;
        let (keys, scanner) = (Self { column, values, sorted }, Scanner::default());
        for &(_, row) in
            keys.sorted.windows(2).filter(|pair| pair[0].0 == pair[1].0).map(|pair| &pair[1])
        {
            let own = scanner.read(&keys.column.reader, row..row + 1)?;
            if let Some((key, first)) = Value::at(&own, 0)
                .and_then(|key| Some((key, keys.find(key).filter(|&first| first != row)?)))
            {
                let files = batchwell_column::text::list(dataset.files().take(3));
                bail!(
                    Value,
                    "the key {key} is in rows {first} and {row} of {name:?} ({files}); keys that are looked up must be unique, so leave repeats out with subset"
                );
            }
        }
        Ok(keys)
    }

    /// The first row with this key.
    pub(crate) fn find(&self, key: Value<'_>) -> Option<u64> {
        let digest = key.digest();
        let alike = self.sorted[self.sorted.partition_point(|&(known, _)| known < digest)..]
            .iter()
            .take_while(|(known, _)| *known == digest);
        alike.map(|&(_, row)| row).find(|&row| match (&self.values, key) {
            (KeyValues::Numbers(all), _) => {
                Value::at(all, row as usize).and_then(|own| own.compare(key))
                    == Some(Ordering::Equal)
            }
            (KeyValues::Strings(all, rows), Value::Text(text)) => {
                all.0.row_equals(rows.as_ref().map_or(row, |rows| rows.row(row)), text)
            }
            _ => false,
        })
    }
}

impl Dataset {
    /// The column is read at the first call, and then kept with the dataset.
    pub(crate) fn keys(&self, name: &str) -> Result<Arc<Keys>> {
        let slot = self.keys_slot(name)?;
        let table = match slot.get() {
            Some(known) => known,
            None => Keys::build(self, name).map(|keys| slot.get_or_init(|| Arc::new(keys)))?,
        };
        table.clone().downcast().map_err(|_| error!(Internal, "a key table has the wrong type"))
    }

    /// The rows whose column `on` has these keys, in their order.
    pub fn lookup(&self, keys: &[Literal], on: &str) -> Result<Batch> {
        let known = self.keys(on)?;
        let row = |key: &Literal| {
            let key = known.column.literal(key)?;
            known
                .find(key.value())
                .ok_or_else(|| error!(Key, "no row has the key {} in {on:?}", key.value()))
        };
        self.take(&keys.iter().map(row).collect::<Result<Vec<_>>>()?)
    }
}
