//! `bench`.

use std::time::Instant;

use batchwell::{Loader, LoaderOptions, Order, Result, Shuffle};
use batchwell_column::{ensure, text};
use batchwell_order::mixing;
use serde_json::json;

use crate::{
    flags::MEMORY_BYTES_ID,
    screen::{self, Screen},
    source::Budgeted,
};

#[derive(clap::Args)]
#[command(mut_arg(MEMORY_BYTES_ID, |arg| arg.help("The loader's budget, as in 268435456, 256MiB or 2G [default: 1GiB]")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    source: Budgeted,
    /// Rows in a batch
    #[arg(short, long, default_value_t = 256)]
    batch_size: u64,
    /// true, false, exact, or ROWS:MIX for a block shuffle
    #[arg(long, default_value = "true", value_parser = parse_shuffle)]
    shuffle: Shuffle,
    /// Decoding threads [default: the CPUs]
    #[arg(long)]
    threads: Option<usize>,
    /// Epochs to run. Later ones reuse what stayed in memory
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    epochs: u64,
    /// Stop after this long
    #[arg(long, default_value_t = 10.0)]
    seconds: f64,
}

fn parse_shuffle(word: &str) -> Result<Shuffle, &'static str> {
    let blocks = || {
        let (rows, mix) = word.split_once(':')?;
        Some(Order::Blocks { rows: rows.parse().ok()?, mix: mix.parse().ok()? }.into())
    };
    match &*word.to_lowercase() {
        "true" => Ok(Shuffle::Auto),
        "false" => Ok(Order::Sequential.into()),
        "exact" => Ok(Order::Exact.into()),
        _ => blocks().ok_or("use true, false, exact, or ROWS:MIX as in 1024:65536"),
    }
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    ensure!(arguments.seconds > 0.0, Value, "--seconds must be above 0");
    let dataset = arguments.source.columns().open()?;
    let options = LoaderOptions::new(arguments.batch_size).shuffle(arguments.shuffle).world_size(1);
    let options = arguments
        .threads
        .into_iter()
        .fold(arguments.source.within_budget(options), LoaderOptions::threads);

    let bar = screen::progress("loading", "rows", dataset.len().saturating_mul(arguments.epochs));
    let started = Instant::now();
    let loader = Loader::new(&dataset, options)?;
    let mut first_batch = None;
    for batch in (0..arguments.epochs).flat_map(|_| &loader) {
        bar.inc(batch?.rows.len() as u64);
        let elapsed = started.elapsed().as_secs_f64();
        first_batch.get_or_insert(elapsed);
        if elapsed > arguments.seconds {
            break;
        }
    }
    let (seconds, stats, order) =
        (started.elapsed().as_secs_f64(), loader.stats(), loader.order()?);
    drop(bar);
    screen::warn(&loader.take_warnings());

    let (rate, mixing) =
        (stats.rows as f64 / seconds, mixing::relative_entropy(dataset.len(), order, 1));
    if screen.json {
        return screen.value(&json!({
            "rows_per_second": rate, "seconds": seconds, "first_batch_seconds": first_batch,
            "shuffle": order, "mixing": mixing, "stats": stats,
        }));
    }
    let served = text::bytes((stats.bytes_served as f64 / seconds) as u64);
    let rows = [
        ("speed", format!("{rate:.0} rows/s, {served}/s ({} rows in {seconds:.2} s)", stats.rows)),
        ("first batch", format!("{:.1} ms", 1000.0 * first_batch.unwrap_or(0.0))),
        ("shuffle", order.to_string()),
        (
            "mixing",
            format!(
                "{:.1}% of an exact shuffle's label entropy, were the rows sorted by class",
                100.0 * mixing
            ),
        ),
        (
            "reading",
            format!(
                "{:.2} s, {} in {} reads",
                stats.reading,
                text::bytes(stats.bytes_read),
                stats.reads
            ),
        ),
        ("decoding", format!("{:.2} s, {}", stats.decoding, text::bytes(stats.bytes_decoded))),
        (
            "gathering",
            format!("{:.2} s, {} served", stats.gathering, text::bytes(stats.bytes_served)),
        ),
        ("waiting", format!("{:.2} s (the times above sum over threads)", stats.waiting)),
    ];
    screen.table(&rows.map(|(name, value)| [name.into(), value]))
}
