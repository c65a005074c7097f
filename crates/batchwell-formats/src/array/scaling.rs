//! A slope and an intercept that a file gives for its stored numbers.

use batchwell_column::{Conversion, Convert, Result};

struct Scaling {
    factor: f64,
    offset: f64,
}

impl Convert for Scaling {
    fn sizes(&self) -> (usize, usize) {
        (8, 8)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
            *to = (f64::from_le_bytes(*from) * self.factor + self.offset).to_le_bytes();
        }
        Ok(())
    }
}

/// Multiplies float64 values by `factor`, and adds `offset`.
pub(crate) fn scaling(factor: f64, offset: f64) -> Conversion {
    Conversion::of(Scaling { factor, offset })
}
