//! Changing category codes.

use crate::{Conversion, Convert, Result, error, map_scalars};

/// Looks int64 codes up in a table. -1, which means missing, stays.
pub struct Recode(Vec<i64>);

impl Recode {
    /// The conversion from each code to its entry in `table`.
    pub fn by(table: Vec<i64>) -> Conversion {
        Conversion::of(Self(table))
    }
}

impl Convert for Recode {
    fn sizes(&self) -> (usize, usize) {
        (8, 8)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        let mut unknown = None;
        map_scalars(from, to, |code: i64| match self.0.get(code as usize) {
            Some(&new) => new,
            None if code == -1 => code,
            None => *unknown.insert(code),
        });
        let count = self.0.len();
        unknown.map_or(Ok(()), |code| {
            Err(error!(Format, "it has the code {code}, but only {count} categories"))
        })
    }
}
