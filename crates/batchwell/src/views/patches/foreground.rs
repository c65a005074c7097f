//! Finds where a mask is set, so that patches can be centred there without reading it again.

use batchwell_column::{DType, Result};
use batchwell_engine::{Reader, Scanner};
use batchwell_order::Key;

use super::reader::numbers;
use crate::{Dataset, dataset::Saved};

/// The positions that are kept of one row, and of all rows together.
const MOST_IN_A_ROW: u64 = 10_000;
const MOST_IN_ALL: u64 = 1 << 24;

/// Calls `visit` with the position of each value that is neither 0 nor NaN.
fn each_set(values: &[u8], dtype: DType, visit: impl FnMut(u64)) {
    fn each<const N: usize>(
        values: &[u8],
        is_set: impl Fn([u8; N]) -> bool,
        visit: impl FnMut(u64),
    ) {
        values
            .as_chunks()
            .0
            .iter()
            .zip(0..)
            .filter(|(value, _)| is_set(**value))
            .map(|(_, at)| at)
            .for_each(visit);
    }
    match (dtype, dtype.size()) {
        (DType::F16, _) => {
            each(values, |bytes| half::f16::from_le_bytes(bytes).to_f32().abs() > 0.0, visit)
        }
        (DType::F32, _) => each(values, |bytes| f32::from_le_bytes(bytes).abs() > 0.0, visit),
        (DType::F64, _) => each(values, |bytes| f64::from_le_bytes(bytes).abs() > 0.0, visit),
        (_, 1) => each(values, |bytes| bytes != [0], visit),
        (_, 2) => each(values, |bytes| bytes != [0; 2], visit),
        (_, 4) => each(values, |bytes| bytes != [0; 4], visit),
        (_, 8) => each(values, |bytes| bytes != [0; 8], visit),
        _ => each(values, |bytes| bytes != [0; 16], visit),
    }
}

/// Up to `most` of the set positions, each of which is equally likely to be among them.
fn sample(values: &[u8], dtype: DType, most: u64, key: Key) -> Vec<u64> {
    let (mut kept, mut seen) = (Vec::new(), 0);
    each_set(values, dtype, |at| {
        seen += 1;
        if seen <= most {
            kept.push(at);
        } else if let Some(replaced) = kept.get_mut(key.with(seen).below(seen) as usize) {
            *replaced = at;
        }
    });
    kept
}

impl Dataset {
    /// For each row of `mask`, some of the positions at which it is set. They are saved in the cache.
    pub(super) fn foreground(&self, mask: &Reader) -> Result<Vec<Vec<u64>>> {
        let most = (MOST_IN_ALL / mask.rows().max(1)).clamp(4, MOST_IN_A_ROW);
        let dtype = mask.fields()[0].kind.dtype().unwrap_or(DType::U8);
        let find = || {
            let mut all = Vec::new();
            Scanner::each(mask, |_, rows| {
                for row in 0..rows.rows() {
                    let key = Key::new(all.len() as u64, "foreground");
                    all.push(sample(numbers(&rows.values, row..row + 1)?, dtype, most, key));
                }
                Ok(())
            })
            .map(|()| all)
        };
        Saved::remember(
            Saved::new("foreground", 1, std::slice::from_ref(mask), &self.table().origin)?,
            find,
        )
    }
}
