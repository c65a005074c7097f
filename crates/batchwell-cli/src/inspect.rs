//! `inspect`.

use batchwell::{Entry, FileInfo, Kind, Result};
use batchwell_column::text;
use serde_json::{Value, json};

use crate::{screen::Screen, source::Files};

/// How many rows are decoded for each one that an exact shuffle serves, where none stay in memory.
fn exact_shuffle_factor(entry: &Entry) -> Option<u64> {
    let rows = *entry.shape.first().filter(|_| entry.kind.is_ok())?;
    let chunk_rows = entry.chunks.as_ref().map_or(rows, |chunks| chunks[0].min(rows));
    // In a raw chunk, a row's part is worth a read of its own from 4 KiB on.
    let value_bytes = entry.kind.as_ref().ok().and_then(Kind::dense_bytes).unwrap_or(1) as u64;
    let piece = entry
        .chunks
        .as_ref()
        .filter(|chunks| chunks[1..].iter().zip(&entry.shape[1..]).any(|(a, b)| a < b));
    let piece_bytes = piece
        .map(|chunks| chunks[1..].iter().fold(value_bytes, |all, &len| all.saturating_mul(len)));
    let raw = piece_bytes.map_or(1, |bytes| 4096 / bytes.max(1));
    Some(if entry.filters.is_empty() { raw.min(chunk_rows) } else { chunk_rows }.max(1))
}

fn as_json(file: &FileInfo) -> Value {
    let column = |entry: &Entry| {
        json!({
            "name": entry.name,
            "type": entry.kind.as_ref().ok().map(ToString::to_string),
            "is_category": entry.is_category,
        "is_nested": entry.is_json,
        "shape": entry.shape,
        "dimensions": entry.dimensions,
            "chunks": entry.chunks,
            "filters": entry.filters,
            "stored_bytes": entry.stored_bytes,
            "exact_shuffle_factor": exact_shuffle_factor(entry),
            "refused": entry.kind.as_ref().err().map(ToString::to_string),
        })
    };
    let columns: Vec<Value> = file.entries.iter().map(column).collect();
    json!({"path": file.path, "format": file.format, "bytes": file.bytes, "columns": columns})
}

fn as_row(entry: &Entry) -> [String; 7] {
    let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or("-".into());
    let cost = |factor| match factor {
        1 => "no waste".into(),
        factor => format!("decodes up to {factor}x"),
    };
    [
        entry.name.clone(),
        entry.kind.as_ref().map_or("refused".into(), |kind| {
            if entry.is_category {
                "category".into()
            } else if entry.is_json {
                "nested".into()
            } else {
                kind.to_string()
            }
        }),
        match entry.dimensions.len() == entry.shape.len() {
            true => text::shape(
                &entry
                    .dimensions
                    .iter()
                    .zip(&entry.shape)
                    .map(|(name, len)| format!("{name}: {len}"))
                    .collect::<Vec<_>>(),
            ),
            false => text::shape(&entry.shape),
        },
        or_dash(entry.chunks.as_deref().map(text::shape)),
        or_dash(Some(entry.filters.join("+"))),
        text::bytes(entry.stored_bytes),
        or_dash(exact_shuffle_factor(entry).map(cost)),
    ]
}

pub(crate) fn inspect(files: &Files, screen: &mut Screen) -> Result<()> {
    let (files, outcome) = files.inspect()?;
    if screen.json {
        return screen
            .value(&json!({"files": files.iter().map(as_json).collect::<Vec<_>>()}))
            .and(outcome);
    }
    for file in &files {
        screen.line(format!("{} ({}, {})", file.path, file.format, text::bytes(file.bytes)))?;
        let heading = ["column", "type", "shape", "chunks", "filters", "stored", "exact shuffle"];
        let rows = [heading.map(String::from)].into_iter().chain(file.entries.iter().map(as_row));
        screen.table(&rows.collect::<Vec<_>>())?;
        for entry in &file.entries {
            if let Err(reason) = &entry.kind {
                screen.line(format!("  {:?} is refused: {reason}", entry.name))?;
            }
        }
    }
    let mut entries = files.iter().flat_map(|file| &file.entries);
    if entries.any(|entry| exact_shuffle_factor(entry) > Some(1)) {
        screen.line("What fits in memory_bytes is decoded once. For the rest, shuffle=True picks a block shuffle.")?;
    }
    outcome
}
