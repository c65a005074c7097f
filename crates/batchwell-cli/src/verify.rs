//! `verify`.

use batchwell::{Damage, Result};
use batchwell_column::ensure;
use serde_json::json;

use crate::{
    screen::{self, Screen},
    source::Typed,
};

const STEPS: u64 = 100;

fn line(label: &str, damage: &Damage) -> String {
    let column = damage.column.as_ref().map_or(String::new(), |name| format!(" {name:?}"));
    let rows = damage
        .rows
        .as_ref()
        .map_or(String::new(), |rows| format!(", rows {} to {}", rows.start, rows.end - 1));
    format!("  {label}{column}{rows}: {}", damage.reason)
}

pub(crate) fn run(source: &Typed, screen: &mut Screen) -> Result<()> {
    let bar = screen::progress("verifying", "percent", STEPS);
    let verdicts = source
        .options()?
        .verify(&source.files.paths, |done| bar.set_position((done * STEPS as f64) as u64))?;
    drop(bar);
    if screen.json {
        screen.value(&json!({"files": verdicts}))?;
    } else {
        for verdict in &verdicts {
            let outcome = if verdict.damaged.is_empty() { "sound" } else { "DAMAGED" };
            screen.line(format!(
                "{}: {outcome}, of {} arrays decoded",
                verdict.path, verdict.columns
            ))?;
            verdict.damaged.iter().try_for_each(|damage| screen.line(line("damaged", damage)))?;
            verdict
                .unchecked
                .iter()
                .try_for_each(|damage| screen.line(line("not checked", damage)))?;
        }
    }
    let damaged = verdicts.iter().filter(|verdict| !verdict.damaged.is_empty()).count();
    ensure!(damaged == 0, Format, "{damaged} of {} files are damaged", verdicts.len());
    Ok(())
}
