//! Results go to standard output; progress, warnings and errors to standard error.

use std::io::{self, BufWriter, Stdout, Write};

use batchwell::{Error, Result};
use batchwell_column::text;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::notes;

pub(crate) struct Screen {
    pub(crate) json: bool,
    out: BufWriter<Stdout>,
    is_closed: bool,
}

impl Screen {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, out: BufWriter::new(io::stdout()), is_closed: false }
    }

    /// Whether the reader has gone, as `head` does when it has enough.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn checked(&mut self, written: io::Result<()>) -> Result<()> {
        self.is_closed |= written.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
        Ok(written?)
    }

    /// Text for people. Names in it come from files, so control codes are escaped.
    pub(crate) fn line(&mut self, line: impl AsRef<str>) -> Result<()> {
        let written = writeln!(self.out, "{}", text::printable(line.as_ref()));
        self.checked(written)
    }

    pub(crate) fn value(&mut self, value: &serde_json::Value) -> Result<()> {
        // JSON leaves the control codes above 126 as they are.
        let mut line = String::new();
        for letter in value.to_string().chars() {
            match text::is_command(letter) {
                true => line += &format!("\\u{:04x}", u32::from(letter)),
                false => line.push(letter),
            }
        }
        let written = writeln!(self.out, "{line}");
        self.checked(written)
    }

    /// Rows of cells, in aligned columns.
    pub(crate) fn table<const N: usize>(&mut self, rows: &[[String; N]]) -> Result<()> {
        // One long name does not widen every row.
        const MOST_PADDED: usize = 200;
        let cell = text::printable;
        let width = |at: usize| {
            rows.iter()
                .map(|row| cell(&row[at]).chars().count())
                .filter(|&len| len <= MOST_PADDED)
                .max()
        };
        let widths: [usize; N] = std::array::from_fn(|at| width(at).unwrap_or(0));
        rows.iter().try_for_each(|row| {
            let padded =
                row.iter().zip(widths).map(|(text, width)| format!("  {:width$}", cell(text)));
            self.line(padded.collect::<String>().trim_end())
        })
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let flushed = self.out.flush();
        self.checked(flushed)
    }
}

fn tell(label: &str, message: &str, notes: &[String]) {
    let _ = writeln!(io::stderr(), "{label}: {}", text::printable(message));
    for note in notes {
        let _ = writeln!(io::stderr(), "note: {note}");
    }
}

pub(crate) fn report(error: &Error) {
    tell("error", &error.to_string(), &notes::for_error(error));
}

pub(crate) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| tell("warning", warning, &notes::for_warning(warning)));
}

/// A bar that shows only on a terminal, and clears itself when it is dropped.
pub(crate) fn progress(work: &'static str, unit: &str, total: u64) -> ProgressBar {
    let template = format!(
        "{{spinner}} {{msg}} [{{wide_bar}}] {{human_pos}}/{{human_len}} {unit}, {{elapsed}}"
    );
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total).with_style(style.progress_chars("=> ")).with_message(work);
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Makes long work in the library, such as counting tokens, show a bar where there is a terminal.
pub fn show_progress_bars() {
    batchwell::set_progress_bars(|work, rows| {
        // The ranks of a machine share a terminal, so only the first draws.
        let is_first = std::env::var("LOCAL_RANK").ok().is_none_or(|rank| rank == "0");
        let bar = if is_first { progress(work, "rows", rows) } else { ProgressBar::hidden() };
        Box::new(move |done| bar.inc(done))
    });
}
