//! `preview`.

use std::{io::Write, path::PathBuf};

use batchwell::{Result, replace_file};
use batchwell_column::ensure;
use serde_json::json;

use crate::{screen::Screen, source::Columns};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    source: Columns,
    /// The PNG file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How many pictures, evenly spread over the rows
    #[arg(short = 'n', long, default_value_t = 32)]
    rows: u64,
}

pub(crate) fn run(Arguments { source, out, rows }: &Arguments, screen: &mut Screen) -> Result<()> {
    let is_png = out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("png"));
    ensure!(is_png, Value, "the sheet is a PNG file, so --out must end in .png");
    let dataset = source.open()?;
    let sheet = dataset.contact_sheet(*rows)?;
    replace_file(out, |file| Ok(file.write_all(&sheet)?))?;
    let (shown, out) = (dataset.len().min(*rows), out.display().to_string());
    match screen.json {
        true => screen.value(&json!({"out": out, "rows": shown})),
        false => screen.line(format!("drew {shown} of {} rows in {out}", dataset.len())),
    }
}
