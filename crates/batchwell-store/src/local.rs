//! Files, read with positioned reads and never mapped, so that one cut short gives an error.

use std::{
    fs::{File, Metadata},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use batchwell_column::{Context, Error, Result, bail, ensure, error};

use crate::{
    DiskCache, Io, ReadAt, Store,
    io::ReadLatency,
    os::{self, FileExt, modified},
};

/// A file on this machine. It holds no descriptor: those belong to an [`Io`].
#[derive(Clone)]
pub struct LocalFile {
    id: u64,
    path: PathBuf,
    known: Arc<Known>,
    /// A rebuilt index costs little, so this also counts changes that keep size and time.
    version: String,
    /// A file with no name cannot be opened again.
    held: Option<Arc<File>>,
    disk_cache: Option<Arc<DiskCache>>,
}

struct Known {
    name: String,
    size: u64,
    modified: (i64, i64),
}

impl Known {
    fn check(&self, now: &Metadata) -> Result<()> {
        let change = match now.len() {
            size if size != self.size => format!("it had {} bytes and has {size}", self.size),
            _ if modified(now) != self.modified => "its modification time differs".into(),
            _ => return Ok(()),
        };
        bail!(
            Stale,
            file = self.name,
            "the file changed after it was opened ({change}); open it again"
        )
    }
}

impl LocalFile {
    /// Notes the size and time of the file at `path`.
    pub fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).in_file(|| path.display())?;
        let metadata = path.metadata().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => error!(NotFound, file = path.display(), "no such file"),
            _ => Error::from(cause).in_file(path.display()),
        })?;
        ensure!(metadata.is_file(), Value, file = path.display(), "this is not a regular file");
        Ok(Self::with_metadata(path, &metadata))
    }

    pub(crate) fn with_metadata(path: PathBuf, metadata: &Metadata) -> Self {
        Self::as_listed(path, metadata.len(), modified(metadata), os::changed(metadata))
    }

    /// The file that had this size and these times.
    pub(crate) fn as_listed(
        path: PathBuf,
        size: u64,
        modified: (i64, i64),
        changed: (i64, i64),
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            version: format!("{size} {modified:?} {} {}", changed.0, changed.1),
            known: Arc::new(Known { name: path.display().to_string(), size, modified }),
            path,
            held: None,
            disk_cache: None,
        }
    }

    pub(crate) fn unnamed(file: File, name: &str) -> Result<Self> {
        let noted = Self::with_metadata(name.into(), &file.metadata()?);
        Ok(Self { held: Some(Arc::new(file)), ..noted })
    }

    pub(crate) fn cached_in(self, disk_cache: Option<Arc<DiskCache>>) -> Self {
        Self { disk_cache, ..self }
    }

    /// The path from the root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file, if it is still as it was.
    pub(crate) fn checked_file(&self) -> Result<Arc<File>> {
        let file = self.open_file()?;
        self.known.check(&file.metadata()?).map(|()| file)
    }

    fn open_file(&self) -> Result<Arc<File>> {
        if let Some(file) = &self.held {
            return Ok(file.clone());
        }
        File::open(&self.path).map(Arc::new).map_err(|cause| self.unreachable(cause))
    }

    fn unreachable(&self, cause: io::Error) -> Error {
        let error = match cause.kind() {
            io::ErrorKind::NotFound => {
                error!(NotFound, "the file was moved or deleted after it was opened")
            }
            _ => Error::from(cause),
        };
        error.in_file(&self.known.name)
    }
}

impl Store for LocalFile {
    fn name(&self) -> &str {
        &self.known.name
    }

    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> u64 {
        self.known.size
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn portable_version(&self) -> String {
        format!("{} {} {}", self.known.size, self.known.modified.0, self.known.modified.1)
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        io.descriptor(self.id, || {
            let file = OpenFile {
                file: self.open_file()?,
                known: self.known.clone(),
                latency: io.latency(),
            };
            file.verify()?;
            Ok(Arc::new(file))
        })
    }

    fn check_unchanged(&self) -> Result<()> {
        let now = self.held.as_ref().map_or_else(|| self.path.metadata(), |file| file.metadata());
        self.known.check(&now.map_err(|cause| self.unreachable(cause))?)
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.disk_cache.as_ref()
    }

    fn is_quick(&self, io: &Io) -> bool {
        io.is_quick()
    }
}

struct OpenFile {
    file: Arc<File>,
    known: Arc<Known>,
    latency: Arc<ReadLatency>,
}

impl ReadAt for OpenFile {
    fn size(&self) -> u64 {
        self.known.size
    }

    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let started = Instant::now();
        if let Err(cause) = self.file.read_exact_at(into, offset) {
            self.verify()?;
            let error = match cause.kind() {
                io::ErrorKind::UnexpectedEof => error!(Format, "the file ends"),
                _ => Error::from(cause),
            };
            let place = format!("reading {} bytes at {offset}", into.len());
            return Err(error.at(place).in_file(&self.known.name));
        }
        self.latency.record(started.elapsed(), into.len());
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        self.known.check(&self.file.metadata().in_file(|| &self.known.name)?)
    }
}
