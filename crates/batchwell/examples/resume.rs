//! Shuffles an `.npy` file, stops in the middle of the epoch, and resumes in a new loader.
//!
//! Run it with `cargo run --example resume`.

use batchwell::{Loader, LoaderOptions, Open, Shuffle, State};

const ROWS: i64 = 1000;

fn write_npy(path: &std::path::Path) -> std::io::Result<()> {
    let header = format!("{{'descr': '<i8', 'fortran_order': False, 'shape': ({ROWS},)}}");
    let mut bytes = b"\x93NUMPY\x01\x00\x76\x00".to_vec();
    bytes.extend(format!("{header:117}\n").bytes());
    bytes.extend((0..ROWS).flat_map(i64::to_le_bytes));
    std::fs::write(path, bytes)
}

fn main() -> batchwell::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("numbers.npy");
    write_npy(&path)?;

    let dataset = Open::new().column_as("n", "data").dataset(&path)?;
    let options = LoaderOptions::new(64).shuffle(Shuffle::Auto).seed(7);
    let mut seen = Vec::new();

    let loader = Loader::new(&dataset, options.clone())?;
    for batch in loader.iter().take(5) {
        seen.extend_from_slice(batch?.values::<i64>("n")?);
    }
    let saved = loader.state()?.to_json();
    println!("stopped after {} rows, at {saved}", seen.len());

    let loader = Loader::new(&dataset, options)?;
    loader.restore(&State::from_json(&saved)?)?;
    for batch in &loader {
        seen.extend_from_slice(batch?.values::<i64>("n")?);
    }
    println!("the first rows were {:?}", &seen[..8]);
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..ROWS));
    println!("resumed, and served each of the {ROWS} rows once");
    Ok(())
}
