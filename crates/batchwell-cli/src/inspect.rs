//! `inspect`.

use batchwell::{Dataset, Entry, FileInfo, Kind, Result, Spread};
use batchwell_column::text;
use serde_json::{Value, json};

use crate::{screen::Screen, source::Typed};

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
            "type": entry.media.map(|media| media.to_string()).or(entry.kind.as_ref().ok().map(ToString::to_string)),
            "is_category": entry.is_category,
        "is_nested": entry.is_json,
        "shape": entry.shape,
        "dimensions": entry.dimensions,
            "chunks": entry.chunks,
            "filters": entry.filters,
            "stored_bytes": (!entry.is_size_unknown).then_some(entry.stored_bytes),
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
            if let Some(media) = entry.media {
                media.to_string()
            } else if entry.is_category {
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
        if entry.is_size_unknown { "not listed".into() } else { text::bytes(entry.stored_bytes) },
        or_dash(exact_shuffle_factor(entry).map(cost)),
    ]
}

fn media_as_json(dataset: &Dataset) -> Result<Value> {
    let classes =
        dataset.class_counts()?.into_iter().map(|(name, rows)| json!({"name": name, "rows": rows}));
    let columns =
        dataset.media_summaries()?.into_iter().map(|(name, summary)| (name, json!(summary)));
    Ok(
        json!({"rows": dataset.len(), "classes": classes.collect::<Value>(), "columns": Value::Object(columns.collect())}),
    )
}

fn show_media(dataset: &Dataset, screen: &mut Screen) -> Result<()> {
    let classes = dataset.class_counts()?;
    let counts = || classes.iter().map(|(_, rows)| *rows);
    if let Some((fewest, most)) = counts().min().zip(counts().max()) {
        let each = text::list(classes.iter().map(|(name, rows)| format!("{name:?} {rows}")));
        screen.line(format!(
            "{} rows in {} classes, of {fewest} to {most} rows each: {each}",
            dataset.len(),
            classes.len()
        ))?;
    }
    for (name, summary) in dataset.media_summaries()? {
        let kinds = text::list(summary.kinds.iter().map(|(kind, count)| format!("{count} {kind}")));
        screen.line(format!("{name:?}, in a sample of {} files: {kinds}", summary.sampled))?;
        for (measure, Spread { least, median, greatest }) in summary.sizes {
            let [least, median, greatest] =
                [least, median, greatest].map(|size| (size * 100.0).round() / 100.0);
            screen.line(format!("  {measure}: {least} to {greatest}, median {median}"))?;
        }
    }
    Ok(())
}

pub(crate) fn inspect(source: &Typed, screen: &mut Screen) -> Result<()> {
    let (files, outcome) = source.files.inspect()?;
    let has_media = source.has_types()
        || files.iter().flat_map(|file| &file.entries).any(|entry| entry.media.is_some());
    // Files that cannot be joined into one dataset are still listed.
    let media = (has_media && outcome.is_ok())
        .then(|| source.options()?.dataset(source.files.paths.clone()))
        .transpose();
    let (media, outcome) = (media.clone().ok().flatten(), outcome.and(media.map(drop)));
    if screen.json {
        let mut report = json!({"files": files.iter().map(as_json).collect::<Vec<_>>()});
        if let Some(dataset) = &media {
            report["media"] = media_as_json(dataset)?;
        }
        return screen.value(&report).and(outcome);
    }
    for file in &files {
        // A Zarr store has no size, since its chunks are never listed.
        let size = (file.bytes > 0).then(|| format!(", {}", text::bytes(file.bytes)));
        screen.line(format!("{} ({}{})", file.path, file.format, size.unwrap_or_default()))?;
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
    media.iter().try_for_each(|dataset| show_media(dataset, screen)).and(outcome)
}
