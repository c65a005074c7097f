//! The `batchwell` command, as a library so that the Python wheel can install it too.

mod bench;
mod cache;
mod fit;
mod flag_values;
mod flags;
mod head;
mod index;
mod inspect;
mod json;
mod notes;
mod pack;
mod predict;
mod preview;
mod screen;
mod source;
mod verify;

use std::ffi::OsString;

use batchwell::ErrorKind;
use clap::{Parser, Subcommand};
use screen::Screen;
pub use screen::show_progress_bars;

const BAD_DATA: u8 = 1;
const BAD_CALL: u8 = 2;

/// Shuffled, resumable training batches, straight from the files that you have.
///
/// Exits 1 for bad data, and 2 for a bad call.
#[derive(Parser)]
#[command(name = "batchwell", bin_name = "batchwell", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List columns, shapes, chunks and filters, and what an exact shuffle would cost
    Inspect(source::Typed),
    /// Build and save the indexes, so that a job starts at once
    Index(index::Arguments),
    /// Print the first rows as JSON Lines
    Head(head::Arguments),
    /// Draw some pictures with their labels, as a contact sheet
    Preview(preview::Arguments),
    /// Decode every block, picture and sound file, and list the damaged ones with their rows
    Verify(source::Typed),
    /// Pack columns of strings into the cache, for ds.pack to find
    Pack(pack::Arguments),
    /// Measure rows a second and mixing, and say where the time goes
    Bench(bench::Arguments),
    /// Train a baseline model, and test it on held-out rows
    Fit(fit::Arguments),
    /// Write what a trained model predicts for each row
    Predict(predict::Arguments),
    /// List or delete saved indexes
    Cache(cache::Arguments),
}

/// Runs the command line, whose first word is the program's name, and gives the exit code.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, json } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(message) => {
            let _ = message.print();
            return if message.use_stderr() { BAD_CALL } else { 0 };
        }
    };
    show_progress_bars();
    let mut screen = Screen::new(json);
    let outcome = match &command {
        Command::Inspect(files) => inspect::inspect(files, &mut screen),
        Command::Index(arguments) => index::run(arguments, &mut screen),
        Command::Head(arguments) => head::run(arguments, &mut screen),
        Command::Preview(arguments) => preview::run(arguments, &mut screen),
        Command::Verify(files) => verify::run(files, &mut screen),
        Command::Pack(arguments) => pack::run(arguments, &mut screen),
        Command::Bench(arguments) => bench::run(arguments, &mut screen),
        Command::Fit(arguments) => fit::run(arguments, &mut screen),
        Command::Predict(arguments) => predict::run(arguments, &mut screen),
        Command::Cache(arguments) => cache::run(arguments, &mut screen),
    };
    match screen.flush().and(outcome) {
        Ok(()) => 0,
        Err(_) if screen.is_closed() => 0,
        Err(error) => {
            screen::report(&error);
            match error.kind() {
                ErrorKind::Key | ErrorKind::Value | ErrorKind::Type | ErrorKind::Index => BAD_CALL,
                _ => BAD_DATA,
            }
        }
    }
}
