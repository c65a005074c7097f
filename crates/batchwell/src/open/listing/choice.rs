//! Chooses the data among the files of a folder.

use std::path::{Path, PathBuf};

use batchwell_column::{Result, ensure, text};
use batchwell_formats::{
    extension, format_names, is_named_as_archive, is_named_as_data, is_named_as_scan,
    is_named_as_text, is_named_as_video,
};

use super::{Found, name_of};

/// Files with these extensions, or with these names and none, are never taken for data.
const NOTES: &[&str] = &[
    "bib", "cfg", "doc", "docx", "html", "index", "ini", "ipynb", "lock", "log", "md", "md5",
    "pdf", "py", "pyc", "r", "rst", "sh", "sha256", "toml", "yaml", "yml",
];
const NOTE_NAMES: &[&str] = &[
    "authors",
    "changelog",
    "citation",
    "copying",
    "licence",
    "license",
    "makefile",
    "notice",
    "readme",
];

pub(super) fn is_note(file: &Path) -> bool {
    NOTES.contains(&&*extension(file)) || NOTE_NAMES.contains(&&*name_of(file).to_lowercase())
}

/// Text beside data is mostly notes or labels, so it counts only where there is nothing better.
/// A lower rank is better.
fn rank(file: &Path, format: Option<&str>) -> Option<u8> {
    match &*extension(file) {
        _ if format == Some("files") => Some(0),
        "" if format.is_some() && !is_note(file) => Some(4),
        // Version 0.1.0 left archives out of a folder, whose rows must stay the same.
        _ if format.is_none() && is_named_as_archive(file) => Some(6),
        _ if format.is_none() && is_named_as_scan(file) => Some(7),
        _ if format.is_none() && is_named_as_video(file) => Some(8),
        _ if !is_named_as_data(file, format) => None,
        // Version 0.1.0 left these out of a folder, whose rows must stay the same.
        _ if file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xz")) => Some(5),
        "txt" | "text" => Some(3),
        "json" => Some(2),
        _ => Some(is_named_as_text(file).into()),
    }
}

/// Leaves out the files that belong to a scan of the same name: its JSON, and the volume of a header.
fn drop_companions(files: &mut Vec<PathBuf>) {
    let stem = |file: &PathBuf| {
        file.with_file_name(name_of(file).trim_end_matches(".gz")).with_extension("")
    };
    let scans: std::collections::HashSet<PathBuf> =
        files.iter().filter(|file| is_named_as_scan(file)).map(stem).collect();
    files.retain(|file| {
        scans.is_empty()
            || !["json", "img"].contains(&&*extension(file))
            || !scans.contains(&stem(file))
    });
}

pub(super) fn keep_data(found: &mut Found<'_>, format: Option<&str>) -> Result<()> {
    if format.is_none() {
        drop_companions(&mut found.files);
    }
    let ranks: Vec<Option<u8>> = found.files.iter().map(|file| rank(file, format)).collect();
    let best = ranks.iter().flatten().min().copied();
    ensure!(
        best.is_some(),
        NotFound,
        file = found.source.display(),
        suggest = ["format"],
        "no file in this folder has the extension of {}; name the files with a pattern, such as \"{}\", or pass format=",
        format.map_or_else(
            || format!(
                "a known format ({})",
                text::list(format_names().into_iter().filter(|name| *name != "files"))
            ),
            String::from
        ),
        found.source.join("*").display()
    );
    // With a format, a file of another one is plainly not wanted, but `a.csv.xz` may be.
    let may_be_data = |file: &PathBuf, rank: Option<u8>| match format {
        Some(_) => rank.is_some() || is_named_as_data(&file.with_extension(""), format),
        None => !is_note(file),
    };
    let (mut taken, mut others) = (Vec::new(), Vec::new());
    for (file, rank) in std::mem::take(&mut found.files).into_iter().zip(ranks) {
        if rank == best {
            taken.push(file);
        } else if may_be_data(&file, rank) {
            others.push(file);
        }
    }
    if !others.is_empty() {
        let names = text::names(others.iter().map(|file| found.below_root(file).to_string_lossy()));
        let silencer = if format.is_some() { "a pattern" } else { "a pattern or format=" };
        let other_format = |file: &PathBuf| match is_named_as_archive(file) {
            true => Some(if extension(file) == "zip" { "zip" } else { "tar" }),
            false if is_named_as_scan(file) => Some("nifti"),
            false if is_named_as_video(file) => Some(batchwell_formats::VIDEO),
            false => super::media::kind_of(file).map(|(name, _)| name),
        };
        let advice = others
            .iter()
            .find_map(other_format)
            .map(|name| format!(", and format={name:?} reads them instead"));
        found.warn(format_args!(
            "left out, since they seem to be notes or leftovers, or are of no known format: {names}; {silencer} silences this{}",
            advice.unwrap_or_default()
        ));
    }
    found.files = taken;
    Ok(())
}
