//! `pack`.

use batchwell::{Kind, Result};
use batchwell_column::{ensure, text};
use serde_json::json;

use crate::{
    flags::MEMORY_BYTES_ID,
    screen::{self, Screen},
    source::Budgeted,
};

#[derive(clap::Args)]
#[command(mut_arg(MEMORY_BYTES_ID, |arg| arg.help("The budget for packing, such as 512MiB [default: 1GiB]")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    source: Budgeted,
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    let dataset = arguments.source.columns().open()?;
    let names: Vec<&String> = dataset
        .fields()
        .iter()
        .filter(|field| matches!(field.kind, Kind::Text | Kind::Bytes))
        .map(|field| &field.name)
        .collect();
    ensure!(!names.is_empty(), Value, "there are no strings to pack in {dataset:?}");
    let (bar, mut sizes) = (screen::progress("packing", "columns", names.len() as u64), Vec::new());
    for name in bar.wrap_iter(names.into_iter()) {
        let view = dataset.pack([name], arguments.source.given_budget())?;
        screen::warn(view.note().map(String::from).as_slice());
        sizes
            .extend(view.packed(name).map(|packed| (name, packed.decoded_bytes(), packed.bytes())));
    }
    drop(bar);
    if screen.json {
        let columns = sizes.iter().map(|(name, plain, packed)| json!({"name": name, "plain_bytes": plain, "packed_bytes": packed}));
        return screen
            .value(&json!({"rows": dataset.len(), "columns": columns.collect::<Vec<_>>()}));
    }
    sizes.iter().try_for_each(|(name, plain, packed)| {
        screen.line(format!(
            "{name:?}: {} rows of {} are packed in {}",
            dataset.len(),
            text::bytes(*plain),
            text::bytes(*packed)
        ))
    })
}
