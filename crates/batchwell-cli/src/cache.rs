//! `cache`.

use std::path::{Path, PathBuf};

use batchwell::{CacheEntry, IndexCache, Result};
use batchwell_column::text;
use serde_json::json;

use crate::screen::Screen;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The cache, in place of $BATCHWELL_CACHE or the user's cache folder
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// Delete every index
    #[arg(long)]
    clear: bool,
    /// Delete the indexes that are damaged, or whose files are gone
    #[arg(long, conflicts_with = "clear")]
    prune: bool,
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    let cache = IndexCache::new(arguments.cache_dir.as_deref());
    let mut entries = cache.entries()?;
    if arguments.prune {
        entries.retain(|entry| {
            entry
                .source
                .as_ref()
                .is_none_or(|file| !file.contains("://") && !Path::new(file).exists())
        });
    }
    let deletes = arguments.clear || arguments.prune;
    if deletes {
        entries.iter().try_for_each(|entry| cache.remove(entry))?;
    }
    let folder = cache.folder()?.display().to_string();
    let bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
    if screen.json {
        let entry = |e: &CacheEntry| json!({"path": e.path.display().to_string(), "bytes": e.bytes, "source": e.source});
        let indexes: Vec<_> = entries.iter().map(entry).collect();
        return screen.value(
            &json!({"cache_dir": folder, "bytes": bytes, "deleted": deletes, "indexes": indexes}),
        );
    }
    let row = |entry: &CacheEntry| {
        [text::bytes(entry.bytes), entry.source.clone().unwrap_or("(damaged or unfinished)".into())]
    };
    if !deletes {
        screen.table(&entries.iter().map(row).collect::<Vec<_>>())?;
    }
    let (verb, plural) =
        (if deletes { "deleted " } else { "" }, if entries.len() == 1 { "" } else { "es" });
    screen.line(format!(
        "{verb}{} index{plural}, {}, in {folder}",
        entries.len(),
        text::bytes(bytes)
    ))
}
