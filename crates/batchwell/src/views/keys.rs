//! Finding rows by the value of a column.

use std::{cmp::Ordering, sync::Arc};

use batchwell_column::{Column, Result, bail, error};
use batchwell_engine::{Batch, Scanner};

use super::filter::Comparable;
use crate::{Dataset, Literal, value::Value};

/// The keys of a dataset, sorted for a binary search. A missing one matches nothing.
pub(crate) struct Keys {
    pub(super) column: Comparable,
    values: Column,
    /// The digest of each key, with its row.
    sorted: Vec<(u64, u64)>,
}

impl Keys {
    fn build(dataset: &Dataset, name: &str) -> Result<Self> {
        let column = Comparable::of(dataset, name, "rows cannot be looked up by")?;
        let values = Scanner::all(&column.reader)?;
        let mut sorted: Vec<(u64, u64)> = (0..values.rows())
            .filter_map(|row| Some((Value::at(&values, row)?.digest(), row as u64)))
            .collect();
        sorted.sort_unstable();
        let keys = Self { column, values, sorted };
        for &(_, row) in
            keys.sorted.windows(2).filter(|pair| pair[0].0 == pair[1].0).map(|pair| &pair[1])
        {
            let key = Value::at(&keys.values, row as usize);
            if let Some((key, first)) =
                key.and_then(|key| Some((key, keys.find(key).filter(|&first| first != row)?)))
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
    pub(super) fn find(&self, key: Value<'_>) -> Option<u64> {
        let digest = key.digest();
        let alike = self.sorted[self.sorted.partition_point(|&(known, _)| known < digest)..]
            .iter()
            .take_while(|(known, _)| *known == digest);
        alike.map(|&(_, row)| row).find(|&row| {
            Value::at(&self.values, row as usize).and_then(|own| own.compare(key))
                == Some(Ordering::Equal)
        })
    }
}

impl Dataset {
    /// The column is read at the first call, and then kept with the dataset.
    pub(super) fn keys(&self, name: &str) -> Result<Arc<Keys>> {
        let slot = self.keys_slot(name)?;
        match slot.get() {
            Some(known) => Ok(known.clone()),
            None => Keys::build(self, name).map(|keys| slot.get_or_init(|| keys.into()).clone()),
        }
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
