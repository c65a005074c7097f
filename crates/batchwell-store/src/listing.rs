//! From a path, folder or glob to files in natural order.

use std::{
    cmp::Ordering,
    fs, io,
    path::{Path, PathBuf},
};

use batchwell_column::{Context, Result, ensure};

use crate::{
    check_interrupt,
    pattern::{PATTERN_SIGNS, Pattern, Progress, pattern_root},
};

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
pub(crate) fn list_files(source: &Path) -> Result<Listing> {
    let name = source.display().to_string();
    if source.is_dir() {
        return Ok(Listing::Folder(matches(source, "**")?));
    }
    if source.exists() || !name.contains(PATTERN_SIGNS) {
        return Ok(Listing::File(source.into()));
    }
    let root = pattern_root(source);
    let below = source.strip_prefix(&root).unwrap_or(source).to_string_lossy();
    let files = matches(&root, &below).in_file(|| &name)?;
    ensure!(!files.is_empty(), NotFound, file = name, "no file matches this pattern");
    Ok(Listing::Glob(files))
}

/// The files below `root` that match `pattern`.
pub(crate) fn matches(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut walk = Walk { pattern: Pattern::new(pattern)?, files: Vec::new(), links: Vec::new() };
    walk.folder(root, &walk.pattern.start())?;
    Ok(sorted(walk.files))
}

struct Walk {
    pattern: Pattern,
    files: Vec<PathBuf>,
    /// The targets of the links that lead to the present folder. Meeting one again is a loop.
    links: Vec<PathBuf>,
}

impl Walk {
    fn folder(&mut self, folder: &Path, progress: &Progress) -> Result<()> {
        check_interrupt()?;
        if let Some(name) = self.pattern.only_next(progress) {
            let (path, next) = (folder.join(name), self.pattern.after(progress, name));
            let Ok(facts) = path.symlink_metadata() else { return Ok(()) };
            return self.entry(path, facts.file_type(), &next);
        }
        let entries = match fs::read_dir(Path::new(".").join(folder)) {
            Err(cause)
                if [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory]
                    .contains(&cause.kind()) =>
            {
                return Ok(());
            }
            entries => entries.in_file(|| folder.display())?,
        };
        // No descriptor stays open while the folders below are read.
        for entry in entries
            .map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))))
            .collect::<Vec<_>>()
        {
            let (name, kind) = entry.in_file(|| folder.display())?;
            let next = self.pattern.after(progress, &name.to_string_lossy());
            if !next.is_empty() {
                self.entry(folder.join(name), kind, &next)?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, path: PathBuf, kind: fs::FileType, progress: &Progress) -> Result<()> {
        // A broken link counts as a file, to be reported when it is opened.
        if !(kind.is_dir() || kind.is_symlink() && path.is_dir()) {
            self.files.extend(self.pattern.is_complete(progress).then_some(path));
            return Ok(());
        }
        if !self.pattern.may_continue(progress) {
            return Ok(());
        }
        if !kind.is_symlink() {
            return self.folder(&path, progress);
        }
        let target = path.canonicalize().in_file(|| path.display())?;
        let holder = Path::new(".").join(&path).parent().map(Path::canonicalize).transpose()?;
        if self.links.contains(&target) || holder.is_some_and(|own| own.starts_with(&target)) {
            return Ok(());
        }
        self.links.push(target);
        let outcome = self.folder(&path, progress);
        self.links.pop();
        outcome
    }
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
