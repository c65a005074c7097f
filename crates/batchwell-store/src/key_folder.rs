//! A folder or a prefix whose files are found by their names, and are never listed as a whole.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Instant, SystemTime},
};

use batchwell_column::{Buffers, Context, Result, bail, ensure};
use futures_util::{FutureExt, future::BoxFuture};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::{
    DiskCache, Found, Io, MemoryStore, ReadAt, Storage, Store, Wanted, check_interrupt,
    os::{self, FileExt},
    remote::Remote,
    url_of,
};

/// Looking at more files than this takes too long for what a saved result is worth.
const MOST_SURVEYED_FILES: usize = 1_000_000;

thread_local! {
    /// Fresh pages for each chunk would cost half as much as decoding it.
    static STORED: Buffers = Buffers::pooled(4 << 20);
}

/// The values of a folder, by their paths in it. As a [`Store`], it has no bytes of its own.
#[derive(Clone)]
pub struct KeyFolder {
    root: PathBuf,
    name: String,
    /// For a signed URL, the query that every request carries, with its question mark.
    query: String,
    remote: Option<Arc<Remote>>,
    disk_cache: Option<Arc<DiskCache>>,
    /// Seconds and nanoseconds since 1970.
    opened: (i64, i64),
    /// Tells a local folder from another that is moved into its place.
    identity: Option<u64>,
    version: Arc<OnceLock<String>>,
}

impl KeyFolder {
    /// Notes where the folder is. It reads nothing.
    pub fn new(folder: &Path, storage: &Storage) -> Result<Self> {
        let (root, query): (PathBuf, _) = match url_of(folder) {
            Some(url) => {
                let end = url.find('?').filter(|_| url.starts_with("http"));
                let (name, query) = url.split_at(end.unwrap_or(url.len()));
                (name.trim_end_matches('/').into(), query)
            }
            None => (std::path::absolute(Path::new(".").join(folder))?.components().collect(), ""),
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Self {
            name: root.display().to_string(),
            query: query.into(),
            remote: url_of(folder).map(|_| storage.remote().cloned()).transpose()?,
            disk_cache: storage.disk_cache().cloned(),
            opened: (now.as_secs() as i64, now.subsec_nanos().into()),
            identity: os::inode_at(&root),
            version: Arc::default(),
            root,
        })
    }

    /// The bytes of a key, or `None` if there is no such key. Any other failure is an error.
    pub fn get(
        &self,
        key: &str,
        wanted: Wanted,
        io: &Io,
    ) -> BoxFuture<'static, Result<Option<Found>>> {
        if let Some(remote) = &self.remote {
            return remote.get(&self.name, key, &self.query, wanted);
        }
        let (path, opened, io) = (self.root.join(key), self.opened, io.view());
        let (root, known) = (self.root.clone(), self.identity);
        let read = move |io: &Io| {
            let found = read(&path, &wanted, opened, io).in_file(|| path.display())?;
            ensure!(
                os::inode_at(&root) == known,
                Stale,
                file = root.display(),
                "it was replaced or deleted after it was opened; open it again"
            );
            Ok(found)
        };
        async move { if io.is_quick() { read(&io) } else { io.in_background(read).await } }.boxed()
    }

    /// The names of the folders directly in each of `folders`, or `None` if those cannot be listed.
    pub fn folders_in(&self, folders: &[String]) -> Result<Option<Vec<Vec<String>>>> {
        if let Some(remote) = &self.remote {
            return remote.folders_in(&self.name, folders);
        }
        let inside = |folder: &String| {
            let (path, mut names) = (self.root.join(folder), Vec::new());
            for entry in fs::read_dir(&path).in_file(|| path.display())? {
                let entry = entry.in_file(|| path.display())?;
                names
                    .extend(entry.file_name().into_string().ok().filter(|_| entry.path().is_dir()));
            }
            Ok(names)
        };
        folders.iter().map(inside).collect::<Result<_>>().map(Some)
    }

    /// A digest of the name, size and times of every file, unless there are too many.
    fn survey(&self) -> Option<u64> {
        let (mut folders, mut count, mut sum) = (vec![self.root.clone()], 0, 0u64);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).ok()? {
                let path = entry.ok()?.path();
                count += 1;
                check_interrupt().ok().filter(|()| count <= MOST_SURVEYED_FILES)?;
                let facts = path.metadata().ok()?;
                let stamp = (&path, facts.len(), os::modified(&facts), os::changed(&facts));
                sum = sum.wrapping_add(xxh3_64(format!("{stamp:?}").as_bytes()));
                folders.extend(facts.is_dir().then_some(path));
            }
        }
        Some(sum)
    }
}

fn read(path: &Path, wanted: &Wanted, opened: (i64, i64), io: &Io) -> Result<Option<Found>> {
    let started = Instant::now();
    let file = match File::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            if path.ancestors().any(|own| own.is_symlink() && !own.exists()) {
                bail!(NotFound, "a link on the way to it leads nowhere; fetch what it points to");
            }
            return Ok(None);
        }
        file => file?,
    };
    let size = file.metadata()?.len();
    let range = wanted.within(size);
    let mut bytes = STORED.with(|pool| pool.get((range.end - range.start) as usize))?;
    let (outcome, facts) = (file.read_exact_at(&mut bytes, range.start), file.metadata()?);
    // A file may be dated in the future, and a change of its permissions moves the other time.
    ensure!(
        os::modified(&facts).min(os::changed(&facts)) <= opened,
        Stale,
        "it was written after its store was opened; open the store again"
    );
    outcome?;
    io.latency().record(started.elapsed(), bytes.len());
    Ok(Some(Found { bytes, size, version: format!("{size} {:?}", os::modified(&facts)) }))
}

impl Store for KeyFolder {
    fn name(&self) -> &str {
        &self.name
    }

    fn path(&self) -> &Path {
        &self.root
    }

    fn size(&self) -> u64 {
        0
    }

    /// Where the files cannot all be looked at, no other open has the same version.
    fn version(&self) -> String {
        let surveyed = || self.remote.is_none().then(|| self.survey())?;
        let find = || surveyed().map_or_else(|| self.quick_version(), |sum| format!("{sum:x}"));
        self.version.get_or_init(find).clone()
    }

    fn quick_version(&self) -> String {
        let unique = (self.opened, std::process::id(), os::host_name());
        format!("{:x}", xxh3_128(format!("{unique:?}").as_bytes()))
    }

    /// The fingerprint of the data is all that tells a changed folder from a copy.
    fn portable_version(&self) -> String {
        "folder".into()
    }

    fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.disk_cache.as_ref()
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        MemoryStore::new(&self.name, Vec::new()).open(io)
    }

    fn is_quick(&self, io: &Io) -> bool {
        self.remote.is_none() && io.is_quick()
    }
}
