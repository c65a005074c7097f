//! Lists the chosen files under a folder with their sizes and times, quickly enough for millions.

use std::{
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use batchwell_column::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{default_threads, in_parallel, os};

/// Looking at a file mostly waits for a disk or a network, so there are more threads than CPUs.
const LEAST_THREADS: usize = 8;
const FILES_IN_A_TASK: usize = 512;
/// A warning names no more files than this.
const NAMED_STRAYS: usize = 20;

/// What a listing does with a file or a folder, given its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The file is listed. The number says of which kind it is.
    Take(u8),
    /// The file is left out, and counted.
    Stray,
    /// The file or the folder is left out.
    Ignore,
    /// The listing is given up, since the folder holds data of another kind.
    GiveUp,
}

pub(crate) type Choose<'a> = &'a (dyn Fn(&OsStr) -> Choice + Sync);

/// What a listing found beside its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The names of the folders directly under the root, sorted.
    pub top_folders: Vec<String>,
    /// A bit for each kind of file that was taken.
    pub kinds: u8,
    /// The first few of the strays.
    pub strays: Vec<String>,
    /// How many strays there are.
    pub stray_count: u64,
    /// Each folder that was read, with its time. A file that comes or goes changes that.
    pub(super) times: Vec<(Vec<u8>, (i64, i64))>,
}

impl Survey {
    pub(super) fn note(&mut self, choice: Choice, path: impl FnOnce() -> PathBuf) {
        match choice {
            Choice::Take(kind) => self.kinds |= 1 << kind,
            Choice::Stray => {
                self.stray_count += 1;
                self.strays.extend(
                    (self.strays.len() < NAMED_STRAYS).then(|| path().display().to_string()),
                );
            }
            Choice::Ignore | Choice::GiveUp => {}
        }
    }
}

/// The chosen files of one folder, each with its size and its time.
pub(super) struct Folder {
    /// Its path from the root.
    pub(super) path: PathBuf,
    pub(super) files: Vec<(OsString, u64, (i64, i64))>,
}

/// A folder that is yet to be read, and the targets of the links that lead to it.
struct Pending {
    path: PathBuf,
    links: Vec<PathBuf>,
}

struct Read {
    folder: Folder,
    time: (i64, i64),
    others: Vec<(OsString, Choice)>,
    below: Vec<Pending>,
}

struct Walk<'a> {
    root: &'a Path,
    choose: Choose<'a>,
    is_given_up: AtomicBool,
}

impl Walk<'_> {
    fn read(&self, Pending { path, links }: Pending, threads: usize) -> Result<Read> {
        let folder = self.root.join(&path);
        let time = os::modified(&folder.metadata()?);
        let (mut taken, mut others, mut below) = (Vec::new(), Vec::new(), Vec::new());
        for entry in fs::read_dir(&folder)?.take_while(|_| !self.is_given_up.load(Relaxed)) {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let choice = (self.choose)(&name);
            if kind.is_dir() || kind.is_symlink() && entry.path().is_dir() {
                let target = kind.is_symlink().then(|| entry.path().canonicalize()).transpose()?;
                let is_loop = |target: &PathBuf| {
                    links.contains(target)
                        || folder.canonicalize().is_ok_and(|own| own.starts_with(target))
                };
                if !is_hidden(&name) && !target.as_ref().is_some_and(is_loop) {
                    let links = links.iter().cloned().chain(target).collect();
                    below.push(Pending { path: path.join(name), links });
                }
                continue;
            }
            match choice {
                _ if is_hidden(&name) => continue,
                Choice::GiveUp => self.is_given_up.store(true, Relaxed),
                Choice::Take(_) => taken.push((name.clone(), entry, kind.is_symlink())),
                Choice::Stray | Choice::Ignore => {}
            }
            if choice == Choice::Stray || others.iter().take(8).all(|(_, known)| *known != choice) {
                others.push((name, choice));
            }
        }
        let look = |(name, entry, is_link): &(OsString, fs::DirEntry, bool)| {
            let facts = if *is_link { entry.path().metadata() } else { entry.metadata() };
            // A broken link is listed as empty, and so is reported when it is read.
            let facts = facts.ok().filter(fs::Metadata::is_file);
            facts.map_or((name.clone(), 0, (0, 0)), |facts| {
                (name.clone(), facts.len(), os::modified(&facts))
            })
        };
        let parts = taken.chunks(FILES_IN_A_TASK).take_while(|_| !self.is_given_up.load(Relaxed));
        let parts =
            in_parallel(threads, parts, |part| Ok(part.iter().map(look).collect::<Vec<_>>()))?;
        let mut files: Vec<_> = parts.into_iter().flatten().collect();
        files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        others.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Read { folder: Folder { path, files }, time, others, below })
    }
}

/// Whether a file or a folder is hidden, or is one of macOS's copies of attributes.
pub(super) fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX" || name == "__pycache__"
}

/// The folders under `root`, or `None` if the listing was given up.
pub(super) fn walk(root: &Path, choose: Choose<'_>) -> Result<Option<(Vec<Folder>, Survey)>> {
    let (walk, threads) =
        (Walk { root, choose, is_given_up: false.into() }, default_threads().max(LEAST_THREADS));
    let (mut folders, mut survey) = (Vec::new(), Survey::default());
    let mut level = vec![Pending { path: PathBuf::new(), links: Vec::new() }];
    while !level.is_empty() {
        level.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let threads_for_each = threads.div_ceil(level.len());
        let read = |pending: Pending| {
            let place = root.join(&pending.path);
            walk.read(pending, threads_for_each).in_file(|| place.display())
        };
        let found = in_parallel(threads, std::mem::take(&mut level).into_iter(), read);
        if walk.is_given_up.load(Relaxed) {
            return Ok(None);
        }
        for Read { folder, time, others, below } in found? {
            others
                .iter()
                .for_each(|(name, choice)| survey.note(*choice, || folder.path.join(name)));
            survey.times.push((folder.path.as_os_str().as_encoded_bytes().into(), time));
            if folder.path.components().count() == 1 {
                survey.top_folders.push(folder.path.display().to_string());
            }
            folders.push(folder);
            level.extend(below);
        }
    }
    Ok(Some((folders, survey)))
}
