//! `head`.

use batchwell::Result;

use crate::{json, screen::Screen, source::Columns};

/// Bytes of rows that are read at a time.
const STEP_BYTES: f64 = 4.0 * 1024.0 * 1024.0;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    source: Columns,
    /// How many rows
    #[arg(short = 'n', long, default_value_t = 10)]
    rows: u64,
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    let dataset = arguments.source.open()?;
    let end = arguments.rows.min(dataset.len());
    let row_bytes: f64 = dataset.costs().iter().map(|cost| cost.row_bytes + 8.0).sum();
    let step = ((STEP_BYTES / row_bytes) as u64).max(1);
    for first in (0..end).step_by(step as usize) {
        let batch = dataset.take(&(first..end.min(first + step)).collect::<Vec<_>>())?;
        (0..batch.rows.len()).try_for_each(|row| screen.value(&json::row(&batch, row)))?;
    }
    Ok(())
}
