//! The length of every row, for batches by length.

use std::sync::Arc;

use batchwell_column::{Result, Values, bail, check_room, ensure};
use batchwell_engine::Scanner;

use crate::Dataset;

/// What the plan of an epoch takes for each row.
const PLANNING_BYTES: usize = 20;

/// Where the length of each row comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lengths {
    /// The items of a ragged column, the bytes of a text column, or the values of an integer one.
    Column(String),
    /// One for each row.
    Rows(Arc<[u32]>),
}

impl Lengths {
    pub(super) fn of(&self, dataset: &Dataset) -> Result<Arc<[u32]>> {
        let name = match self {
            Self::Column(name) => name,
            Self::Rows(lengths) => {
                let (count, rows) = (lengths.len() as u64, dataset.len());
                ensure!(
                    count == rows,
                    Value,
                    "there are {count} lengths, but the dataset has {rows} rows"
                );
                return Ok(lengths.clone());
            }
        };
        check_room((dataset.len() as usize).saturating_mul(PLANNING_BYTES))?;
        if let Some(counts) = dataset.counts_if_cheaper(name)? {
            let length = |row| u32::try_from(counts.length(row)).unwrap_or(u32::MAX);
            return Ok((0..dataset.len()).map(length).collect());
        }
        let (reader, mut lengths) =
            (dataset.column_reader(name)?, Vec::with_capacity(dataset.len() as usize));
        let (field, narrow) =
            (&reader.fields()[0], |len: usize| u32::try_from(len).unwrap_or(u32::MAX));
        Scanner::each(&reader, |_, rows| {
            match &rows.values {
                Values::Ragged(ragged) => lengths
                    .extend((0..rows.rows()).map(|row| narrow(ragged.offsets().row(row).len()))),
                Values::Strings(strings) => {
                    lengths.extend(strings.iter().map(|row| narrow(row.len())))
                }
                Values::Dense(arrays) if field.graph_part.is_some() => {
                    lengths.extend(std::iter::repeat_n(narrow(arrays.row_shape()[0]), rows.rows()))
                }
                Values::Dense(dense)
                    if dense.row_shape().is_empty()
                        && dense.dtype().is_integer()
                        && field.categories.is_none() =>
                {
                    lengths.extend(dense.to_vec::<u32>().map_err(|failure| {
                        failure.at(format!("length={name:?}")).suggesting(&["length"])
                    })?);
                }
                _ => bail!(
                    Type,
                    suggest = ["length"],
                    "length={name:?} is {}; name a ragged, text or integer column, or give an array",
                    field.kind
                ),
            }
            Ok(())
        })?;
        Ok(lengths.into())
    }
}
