//! The indexes of many files in one file, which can be shipped with them. This is a stored format.
//!
//! ```text
//! magic "BWPORT01" | index files, each from a multiple of 64 | directory | its length u64 | its XXH3 u64
//! ```
//!
//! The directory is a `Vec<Member>` in postcard encoding. Beside its indexes, a member has the few
//! bytes that opening the file reads, so that opening it makes no request.

use std::{
    collections::HashMap,
    fs::File,
    io::Write,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Buffer, Result, ensure, error, packed::SharedBytes};
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Index, IndexKey, IndexWriter, Io, ReadAt, Store, index::Part};

const MAGIC: &[u8; 8] = b"BWPORT01";
const COPIED_BYTES: u64 = 16 << 20;
/// Larger reads of data are left to the file itself.
const MOST_NOTED_BYTES: usize = 128 << 10;

/// Bytes of a file, each range with its offset.
type Spans = Vec<(u64, Vec<u8>)>;

#[derive(Default, Serialize, Deserialize)]
struct Member {
    name: String,
    version: String,
    /// A digest of its first and last bytes, by which it is known in another place.
    ends: u64,
    /// The kind and the revision of each index, and where it is.
    indexes: Vec<(String, u32, Range<usize>)>,
    spans: Spans,
}

fn ends(store: &dyn Store) -> Result<u64> {
    let (file, size) = (store.open(&Io::new())?, store.size());
    Ok(xxh3_64(
        &[file.read(0..size.min(4096))?, file.read(size.saturating_sub(4096)..size)?].concat(),
    ))
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// A portable index, mapped from a copy in the cache.
pub struct Portable {
    bytes: SharedBytes,
    /// By the last part of their names, and their versions.
    members: HashMap<(String, String), Vec<Arc<Member>>>,
}

impl Portable {
    /// Whether a file starts as a portable index does, of any release.
    pub fn recognises(store: &dyn Store) -> Result<bool> {
        Ok(store.open(&Io::new())?.read(0..store.size().min(6))?[..] == MAGIC[..6])
    }

    /// Copies the portable index in `store` into a local index, and returns where it lies there.
    pub(crate) fn copy(store: &dyn Store, writer: &mut IndexWriter) -> Result<Range<usize>> {
        let (file, size) = (store.open(&Io::new())?, store.size());
        let head = file.read(0..size.min(COPIED_BYTES))?;
        ensure!(
            head.starts_with(&MAGIC[..6]),
            Format,
            "it is not a portable index; `batchwell index SOURCE --out PLACE` writes one"
        );
        ensure!(head.starts_with(MAGIC), Format, "a later release wrote it; upgrade batchwell");
        let address = writer.bulk(&head)?;
        for start in (COPIED_BYTES..size).step_by(COPIED_BYTES as usize) {
            writer.bulk(&file.read(start..size.min(start + COPIED_BYTES))?)?;
        }
        file.verify().map(|()| address as usize..(address + size) as usize)
    }

    /// Opens the copy that [`Portable::copy`] made.
    pub(crate) fn from_copy(copy: &Index) -> Result<Self> {
        Self::parse(Arc::new(Part::of(copy.mapped_bulk()?, copy.catalogue()?)?))
    }

    fn parse(bytes: SharedBytes) -> Result<Self> {
        let damaged =
            || error!(Format, "it is damaged or cut short; write it again with `batchwell index`");
        let (rest, tail) = (*bytes).as_ref().split_last_chunk::<16>().ok_or_else(damaged)?;
        let [len, checksum]: [u64; 2] = bytemuck::pod_read_unaligned(tail);
        let directory = rest
            .len()
            .checked_sub(len as usize)
            .map(|start| &rest[start..])
            .filter(|own| xxh3_64(own) == checksum);
        let mut members = HashMap::<_, Vec<_>>::new();
        for member in postcard::from_bytes::<Vec<Member>>(directory.ok_or_else(damaged)?)
            .map_err(|_| damaged())?
        {
            members
                .entry((last_part(&member.name).into(), member.version.clone()))
                .or_default()
                .push(Arc::new(member));
        }
        Ok(Self { bytes, members })
    }

    /// A file that was moved must keep its last name and its version, and be the only one with those and its ends.
    fn member(&self, store: &dyn Store) -> Option<&Arc<Member>> {
        let alike =
            self.members.get(&(last_part(store.name()).into(), store.portable_version()))?;
        // A local file's time proves less than an object's tag, and its ends cost little to read.
        let own = alike.iter().find(|member| member.name == store.name());
        own.filter(|own| store.is_remote() || ends(store).is_ok_and(|ends| ends == own.ends))
            .or_else(|| {
                let ends = ends(store).ok()?;
                let mut moved = alike.iter().filter(|member| member.ends == ends);
                moved.next().filter(|_| moved.next().is_none())
            })
    }

    pub(crate) fn index(&self, wanted: IndexKey<'_>) -> Option<Index> {
        let (.., place) =
            self.member(wanted.source)?.indexes.iter().find(|(kind, revision, _)| {
                // Each format still reads its released revisions.
                kind == wanted.kind && *revision <= wanted.revision
            })?;
        Index::parse(Part::of(self.bytes.clone(), place.clone()).ok()?).ok()
    }

    /// The store, answering from this what it can.
    pub fn remembering(&self, store: Arc<dyn Store>) -> Arc<dyn Store> {
        match self.member(&*store).filter(|member| store.is_remote() && member.name == store.name())
        {
            Some(member) => Arc::new(Noted { notes: Notes::Read(member.clone()), inner: store }),
            None => store,
        }
    }
}

/// Collects a portable index while files are opened.
#[derive(Default)]
pub struct Recorder {
    files: Mutex<std::collections::BTreeMap<String, Recorded>>,
}

#[derive(Default)]
struct Recorded {
    member: Member,
    indexes: Vec<(String, u32, Index)>,
    spans: Arc<Mutex<Spans>>,
}

impl Recorder {
    fn with<T>(&self, store: &dyn Store, change: impl FnOnce(&mut Recorded) -> T) -> Result<T> {
        let files = || self.files.lock().unwrap_or_else(PoisonError::into_inner);
        if !files().contains_key(store.name()) {
            let member = Member {
                name: store.name().into(),
                version: store.portable_version(),
                ends: ends(store)?,
                ..Member::default()
            };
            files()
                .entry(store.name().into())
                .or_insert(Recorded { member, ..Recorded::default() });
        }
        let mut files = files();
        let own = files.entry(store.name().into()).or_default();
        ensure!(
            own.member.version == store.portable_version(),
            Stale,
            "it changed while it was indexed"
        );
        Ok(change(own))
    }

    pub(crate) fn add(&self, key: IndexKey<'_>, index: &Index) -> Result<()> {
        self.with(key.source, |own| {
            own.indexes.retain(|(kind, ..)| kind != key.kind);
            own.indexes.push((key.kind.into(), key.revision, index.clone()));
        })
    }

    /// Adds all that the portable index in `bytes` holds.
    pub fn add_portable(&self, bytes: SharedBytes) -> Result<()> {
        let portable = Portable::parse(bytes)?;
        for member in portable.members.values().flatten() {
            let Member { name, version, ends, indexes, spans } = &**member;
            let parsed = |(kind, revision, place): &(String, u32, Range<usize>)| {
                let index = Index::parse(Part::of(portable.bytes.clone(), place.clone())?)?;
                Ok((kind.clone(), *revision, index))
            };
            let (name, version) = (name.clone(), version.clone());
            let recorded = Recorded {
                member: Member { name: name.clone(), version, ends: *ends, ..Member::default() },
                indexes: indexes.iter().map(parsed).collect::<Result<_>>()?,
                spans: Arc::new(spans.clone().into()),
            };
            self.files.lock().unwrap_or_else(PoisonError::into_inner).insert(name, recorded);
        }
        Ok(())
    }

    /// The store, noting the small reads that are made of it.
    pub fn noting(&self, store: Arc<dyn Store>) -> Result<Arc<dyn Store>> {
        let spans = self.with(&*store, |own| own.spans.clone())?;
        Ok(if store.is_remote() {
            Arc::new(Noted { notes: Notes::Written(spans), inner: store })
        } else {
            store
        })
    }

    /// Writes all that was collected, and gives its size.
    pub fn write(&self, file: &mut File) -> Result<u64> {
        let (mut members, mut end) = (Vec::new(), MAGIC.len());
        file.write_all(MAGIC)?;
        for Recorded { mut member, indexes, spans } in
            std::mem::take(&mut *self.files.lock().unwrap_or_else(PoisonError::into_inner))
                .into_values()
        {
            for (kind, revision, index) in indexes {
                let start = end.next_multiple_of(64);
                file.write_all(&[0; 64][..start - end])?;
                end = start + index.write_to(file)?;
                member.indexes.push((kind, revision, start..end));
            }
            member.spans =
                std::mem::take(&mut spans.lock().unwrap_or_else(PoisonError::into_inner));
            member.spans.sort();
            members.push(member);
        }
        let directory =
            postcard::to_stdvec(&members).map_err(|cause| error!(Internal, "{cause}"))?;
        file.write_all(
            &[&directory[..], bytemuck::bytes_of(&[directory.len() as u64, xxh3_64(&directory)])]
                .concat(),
        )?;
        Ok((end + directory.len() + 16) as u64)
    }
}

#[derive(Clone)]
enum Notes {
    Read(Arc<Member>),
    Written(Arc<Mutex<Spans>>),
}

fn within(spans: &Spans, offset: u64, len: usize) -> Option<&[u8]> {
    spans
        .iter()
        .find_map(|(start, bytes)| bytes.get(offset.checked_sub(*start)? as usize..)?.get(..len))
}

impl Notes {
    fn find(&self, offset: u64, len: usize) -> Option<&[u8]> {
        if let Self::Read(member) = self { within(&member.spans, offset, len) } else { None }
    }

    fn note(&self, offset: u64, bytes: &[u8]) {
        if let Self::Written(spans) = self {
            let spans = &mut *spans.lock().unwrap_or_else(PoisonError::into_inner);
            if spans.len() < 256 && within(spans, offset, bytes.len()).is_none() {
                spans.push((offset, bytes.into()));
            }
        }
    }
}

/// A store or a handle of one, with its notes.
struct Noted<T> {
    inner: T,
    notes: Notes,
}

impl Store for Noted<Arc<dyn Store>> {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn version(&self) -> String {
        self.inner.version()
    }

    fn portable_version(&self) -> String {
        self.inner.portable_version()
    }

    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(Noted { inner: self.inner.open(io)?, notes: self.notes.clone() }))
    }

    fn check_unchanged(&self) -> Result<()> {
        self.inner.check_unchanged()
    }

    fn is_quick(&self, _: &Io) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn disk_cache(&self) -> Option<&Arc<crate::DiskCache>> {
        self.inner.disk_cache()
    }

    fn merge_gap_bytes(&self) -> u64 {
        self.inner.merge_gap_bytes()
    }

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
        io: &Io,
    ) -> BoxFuture<'static, Result<Vec<Buffer>>> {
        let known = ranges.iter().map(|range| {
            self.notes.find(range.start, (range.end - range.start) as usize).map(Buffer::copy_of)
        });
        if let Some(all) = known.collect() {
            return std::future::ready(Ok(all)).boxed();
        }
        let fetching = self.inner.clone().fetch(ranges.clone(), io);
        async move {
            let fetched = fetching.await?;
            ranges
                .iter()
                .zip(&fetched)
                .filter(|(_, bytes)| bytes.len() <= MOST_NOTED_BYTES)
                .for_each(|(range, bytes)| self.notes.note(range.start, bytes));
            Ok(fetched)
        }
        .boxed()
    }
}

impl ReadAt for Noted<Arc<dyn ReadAt>> {
    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        match self.notes.find(offset, into.len()) {
            Some(known) => into.copy_from_slice(known),
            None => self.inner.read_into(offset, into).map(|()| self.notes.note(offset, into))?,
        }
        Ok(())
    }

    fn prefetch(&self, ranges: &[Range<u64>]) -> Result<()> {
        self.inner.prefetch(ranges)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn verify(&self) -> Result<()> {
        self.inner.verify()
    }
}
