//! Matching the positions along an axis by their labels, such as the genes of a matrix.

use std::collections::HashMap;

use batchwell_column::{Result, Strings, ensure, text};

/// The labels, quoted for a message.
pub(crate) fn shown<'a>(labels: impl IntoIterator<Item = &'a [u8]>) -> String {
    text::names(labels.into_iter().map(String::from_utf8_lossy))
}

/// For each label in `own`, its position in `wanted`, or -1 if it is not there.
pub(crate) fn positions_in(own: &Strings, wanted: &Strings) -> Result<Vec<i32>> {
    if own == wanted {
        return Ok((0..own.iter().len() as i32).collect());
    }
    let known: HashMap<&[u8], i32> = wanted.iter().zip(0..).collect();
    let mut is_taken = vec![false; wanted.iter().len()];
    let position = |label| {
        let Some(&position) = known.get(label) else { return Ok(-1) };
        ensure!(
            !std::mem::replace(&mut is_taken[position as usize], true),
            Value,
            suggest = ["genes", "genes_by"],
            "it has the gene {} twice, so it cannot be matched by name; leave it out of genes=, or match by another column of var with genes_by=",
            shown([label])
        );
        Ok(position)
    };
    own.iter().map(position).collect()
}
