//! Glob patterns, matched one name of a path at a time. Disks and buckets share this rule.

use std::path::{Path, PathBuf};

use batchwell_column::{Result, error};

pub(crate) const PATTERN_SIGNS: [char; 3] = ['*', '?', '['];

/// The deepest folder of a pattern whose name has no wildcard.
pub fn pattern_root(pattern: &Path) -> PathBuf {
    let is_plain = |folder: &&Path| !folder.to_string_lossy().contains(PATTERN_SIGNS);
    pattern.ancestors().find(is_plain).unwrap_or(Path::new("")).into()
}

enum Part {
    /// `**`: any number of folders.
    Folders,
    Literal(String),
    Wildcard(glob::Pattern),
}

/// A pattern for the paths below one folder. A wildcard never matches a hidden name.
pub(crate) struct Pattern(Vec<Part>);

/// The parts of a pattern that the next name of a path may match.
pub(crate) type Progress = Vec<usize>;

impl Pattern {
    /// Parses `text`. A last `**` matches every file at any depth.
    pub(crate) fn new(text: &str) -> Result<Self> {
        let part = |name: &str| match name {
            "**" => Ok(Part::Folders),
            _ if !name.contains(PATTERN_SIGNS) => Ok(Part::Literal(name.into())),
            _ => glob::Pattern::new(name)
                .map(Part::Wildcard)
                .map_err(|cause| error!(Value, "{}", cause.msg)),
        };
        let mut names: Vec<&str> = text.split('/').filter(|name| !name.is_empty()).collect();
        names.extend((names.last() == Some(&"**")).then_some("*"));
        names.into_iter().map(part).collect::<Result<_>>().map(Self)
    }

    /// Adds `part`, and those after it if it may match nothing.
    fn reach(&self, part: usize, progress: &mut Progress) {
        if !progress.contains(&part) {
            progress.push(part);
            if matches!(self.0.get(part), Some(Part::Folders)) {
                self.reach(part + 1, progress);
            }
        }
    }

    pub(crate) fn start(&self) -> Progress {
        let mut progress = Progress::new();
        self.reach(0, &mut progress);
        progress
    }

    pub(crate) fn after(&self, progress: &Progress, name: &str) -> Progress {
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let mut next = Progress::new();
        for &part in progress {
            match self.0.get(part) {
                Some(Part::Folders) if !name.starts_with('.') => self.reach(part, &mut next),
                Some(Part::Literal(own)) if own == name => self.reach(part + 1, &mut next),
                Some(Part::Wildcard(own)) if own.matches_with(name, options) => {
                    self.reach(part + 1, &mut next);
                }
                _ => {}
            }
        }
        next
    }

    pub(crate) fn is_complete(&self, progress: &Progress) -> bool {
        progress.contains(&self.0.len())
    }

    /// Whether a longer path could still match.
    pub(crate) fn may_continue(&self, progress: &Progress) -> bool {
        progress.iter().any(|&part| part < self.0.len())
    }

    /// The one name that can come next, if there is only one.
    pub(crate) fn only_next(&self, progress: &Progress) -> Option<&str> {
        match (&progress[..], progress.first().and_then(|&part| self.0.get(part))) {
            ([_], Some(Part::Literal(name))) => Some(name),
            _ => None,
        }
    }
}

/// What only the listing of a bucket needs.
#[cfg(feature = "remote")]
impl Pattern {
    /// The text that the first name of every match starts with.
    pub(crate) fn fixed_start(&self) -> &str {
        match self.0.first() {
            Some(Part::Literal(name)) => name,
            Some(Part::Wildcard(own)) => own.as_str().split(PATTERN_SIGNS).next().unwrap_or(""),
            _ => "",
        }
    }

    /// Whether a match may lie any number of folders further down.
    pub(crate) fn has_any_depth(&self, progress: &Progress) -> bool {
        progress.iter().any(|&part| matches!(self.0.get(part), Some(Part::Folders)))
    }

    /// Whether `path` completes a match.
    pub(crate) fn matches_from(&self, progress: &Progress, path: &str) -> bool {
        let names = path.split('/').filter(|name| !name.is_empty());
        self.is_complete(
            &names.fold(progress.clone(), |progress, name| self.after(&progress, name)),
        )
    }
}
