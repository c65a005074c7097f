//! From a path, folder or glob to files in natural order.

use std::{
    cmp::Ordering,
    path::{Path, PathBuf},
};

use batchwell_column::{Context, Error, Result, ensure, error};

pub(crate) const PATTERN_SIGNS: [char; 3] = ['*', '?', '['];

/// The files that one source names.
#[derive(Debug, PartialEq, Eq)]
pub enum Listing {
    /// A single file.
    File(PathBuf),
    /// The files that match a pattern.
    Glob(Vec<PathBuf>),
    /// All files under a folder, whatever they hold.
    Folder(Vec<PathBuf>),
}

/// Lists `source`. A name that exists is never taken for a pattern, and hidden files are left out.
pub fn list_files(source: &Path) -> Result<Listing> {
    let name = source.display().to_string();
    if source.is_dir() {
        let pattern = Path::new(&glob::Pattern::escape(&name)).join("**/*");
        return Ok(Listing::Folder(matches(&pattern.to_string_lossy())?));
    }
    if source.exists() {
        return Ok(Listing::File(source.into()));
    }
    if !name.contains(PATTERN_SIGNS) {
        return Ok(Listing::File(source.into()));
    }
    let files = matches(&name)?;
    ensure!(!files.is_empty(), NotFound, file = name, "no file matches this pattern");
    Ok(Listing::Glob(files))
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let paths = glob::glob_with(pattern, glob::MatchOptions { case_sensitive: true, ..options })
        .map_err(|cause| error!(Value, "{pattern}: {}", cause.msg))?;
    let mut files = Vec::new();
    for path in paths {
        let path = path.map_err(|cause| Error::from(std::io::Error::from(cause))).at(|| pattern)?;
        // A broken link stays in, to be reported when it is opened.
        if !path.is_dir() {
            files.push(path);
        }
    }
    Ok(sorted(files))
}

pub(crate) fn sorted(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.sort_by(|a, b| natural_order(&a.to_string_lossy(), &b.to_string_lossy()));
    files
}

/// Compares runs of digits as numbers, so that `part-2` comes before `part-10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|piece| {
            let zeros = piece.iter().take_while(|&&byte| byte == b'0').count();
            match piece[0].is_ascii_digit() {
                true => (b'0', piece.len() - zeros, &piece[zeros..]),
                false => (piece[0], 0, piece),
            }
        })
    }
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let sorted = ["a", "p-0", "p-02", "p-2", "p-2/b", "p-10", "p-99999999999999999999999", "q"];
        let mut names = sorted;
        names.reverse();
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(names, sorted);
    }
}
