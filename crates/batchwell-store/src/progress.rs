//! Progress bars for long work. The front end decides how they look, and whether they show.

use std::sync::OnceLock;

/// Moves a bar on by a number of rows. Dropping it removes the bar.
pub type ProgressBar = Box<dyn Fn(u64) + Send + Sync>;

type Start = fn(&'static str, u64) -> ProgressBar;

static START: OnceLock<Start> = OnceLock::new();

/// Sets, once, the function that starts a bar. It is given the name of the work, and its rows.
pub fn set_progress_bars(start: Start) {
    START.get_or_init(|| start);
}

/// Starts a bar for `rows` rows of `work`.
pub fn progress_bar(work: &'static str, rows: u64) -> ProgressBar {
    START.get().map_or_else(|| Box::new(drop) as ProgressBar, |start| start(work, rows))
}
