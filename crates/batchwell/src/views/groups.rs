//! Rows that share the value of a column.

use std::{collections::HashMap, ops::Range};

use batchwell_column::{Column, DType, Kind, Result, Values, bail, ensure};
use batchwell_engine::{Reader, Scanner};

/// The rows of a column, grouped by value. Missing values are one group, and so are NaNs.
#[derive(Default)]
pub(crate) struct Groups {
    /// Consecutive rows with the number of their group. Groups are numbered as they first appear.
    pub(crate) runs: Vec<(Range<u64>, usize)>,
    /// The rows in each group.
    pub(crate) sizes: Vec<u64>,
}

impl Groups {
    /// Reads the one column of `reader`.
    pub(crate) fn of(reader: &Reader) -> Result<Self> {
        let field = &reader.fields()[0];
        let is_single = match &field.kind {
            Kind::Dense(_, shape) => shape.iter().product::<usize>() == 1,
            kind => matches!(kind, Kind::Text | Kind::Bytes),
        };
        let (name, kind) = (&field.name, &field.kind);
        ensure!(
            is_single,
            Type,
            "rows cannot be grouped by {name:?}: it is {kind}, not one value a row"
        );
        let mut groups = Self::default();
        let (mut numbers, mut missing) = (HashMap::<Vec<u8>, usize>::new(), None);
        Scanner::each(reader, |_, column| {
            let mut previous = None;
            for row in 0..column.rows() {
                if row % (1 << 16) == 0 {
                    batchwell_store::check_interrupt()?;
                }
                let (key, next) = (key(&column, row)?, groups.sizes.len());
                let group = match (key, previous) {
                    (key, Some((same, group))) if key == same => group,
                    (None, _) => *missing.get_or_insert(next),
                    (Some(key), _) => match numbers.get(key) {
                        Some(&group) => group,
                        None => *numbers.entry(key.into()).or_insert(next),
                    },
                };
                previous = Some((key, group));
                groups.push(group);
            }
            Ok(())
        })?;
        Ok(groups)
    }

    fn push(&mut self, group: usize) {
        self.sizes.resize(self.sizes.len().max(group + 1), 0);
        self.sizes[group] += 1;
        match self.runs.last_mut() {
            Some((rows, last)) if *last == group => rows.end += 1,
            last => {
                let row = last.map_or(0, |(rows, _)| rows.end);
                self.runs.push((row..row + 1, group));
            }
        }
    }
}

/// Bytes that are equal where values are.
fn key(column: &Column, row: usize) -> Result<Option<&[u8]>> {
    if column.missing.as_ref().is_some_and(|mask| mask.bytes()[row] != 0) {
        return Ok(None);
    }
    let dense = match &column.values {
        Values::Strings(strings) => return Ok(Some(strings.get(row))),
        Values::Dense(dense) => dense,
        _ => bail!(Internal, "only single values have a key"),
    };
    let bytes = &dense.bytes()[row * dense.row_bytes()..][..dense.row_bytes()];
    let infinity: u64 = match dense.dtype() {
        DType::F16 => 0x7c00,
        DType::F32 => f32::INFINITY.to_bits().into(),
        DType::F64 => f64::INFINITY.to_bits(),
        _ => return Ok(Some(bytes)),
    };
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(match bits & !(1 << (8 * bytes.len() - 1)) {
        0 => Some(&[]),
        magnitude => (magnitude <= infinity).then_some(bytes),
    })
}
