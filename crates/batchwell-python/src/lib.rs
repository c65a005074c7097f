//! `batchwell._native`. The package in `python/` checks the arguments; this module converts them,
//! and releases the GIL around all work.

mod array;
mod compact;
mod condition;
mod dataset;
mod error;
mod graph;
mod loader;
mod memory;
mod mixture;
mod ndarray;
mod open;
mod packed;
mod pass;
mod plan;
mod preview;
mod strings;
mod tokenizer;
mod train;
mod transform;
mod values;

use pyo3::prelude::*;

/// Runs the command line, and gives its exit code.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| batchwell_cli::run(arguments))
}

/// Switches the measuring of contention on or off, and gives the totals so far as JSON.
#[pyfunction]
fn measure_contention(is_on: bool) -> String {
    serde_json::json!(batchwell_column::contention::measure(is_on)).to_string()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    batchwell::set_interrupt_check(error::check_signals);
    batchwell_cli::show_progress_bars();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<array::Array>()?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<compact::CompactIds>()?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<loader::Loader>()?;
    module.add_class::<mixture::Mixture>()?;
    module.add_class::<tokenizer::Tokenizer>()?;
    module.add_function(wrap_pyfunction!(dataset::concat, module)?)?;
    module.add_function(wrap_pyfunction!(tokenizer::tokenizer_files, module)?)?;
    module.add_class::<packed::Packed>()?;
    module.add_class::<ndarray::PageKeeper>()?;
    module.add_function(wrap_pyfunction!(measure_contention, module)?)?;
    module.add_function(wrap_pyfunction!(pass::count_fork, module)?)?;
    module.add_class::<values::PackedAbout>()?;
    module.add_class::<pass::Pass>()?;
    module.add_class::<plan::Plan>()?;
    module.add_class::<train::Model>()?;
    module.add_class::<train::Trainer>()?;
    module.add_function(wrap_pyfunction!(error::printable, module)?)?;
    module.add_function(wrap_pyfunction!(plan::load_weights, module)?)?;
    module.add_function(wrap_pyfunction!(preview::contact_sheet, module)?)?;
    module.add_function(wrap_pyfunction!(strings::strings_search, module)?)?;
    module.add_class::<open::Open>()?;
    module.add_function(wrap_pyfunction!(open::open_options, module)?)?;
    module.add_function(wrap_pyfunction!(open::set_ffmpeg_folder, module)?)?;
    module.add_function(wrap_pyfunction!(memory::from_columns, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(strings::strings_to_arrow, module)?)?;
    module.add_function(wrap_pyfunction!(strings::strings_to_list, module)?)?;
    module.add_function(wrap_pyfunction!(transform::stop_transforms, module)?)
}
