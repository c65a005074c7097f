//! Writing a file that users keep, so that it is never seen half written.

use std::{
    fs::{self, File},
    path::Path,
};

use batchwell_column::{Context, Result};

use crate::draft::Draft;

/// Replaces the file at `path` with what `write` writes. What a killed writer leaves, the next one reuses.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let replace = || {
        let path = std::path::absolute(path)?;
        let (folder, name) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default());
        fs::metadata(folder)?;
        let mut draft = Draft::lock(&folder.join(format!(".{}.new", name.display())))?;
        write(&mut draft.file)?;
        draft.file.sync_data()?;
        draft.publish(&path)
    };
    replace().at(|| path.display())
}
