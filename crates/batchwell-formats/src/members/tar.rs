//! Tar files. A plain one is read in place. The members of a compressed one are copied into the cache.

use std::{
    io::{self, BufReader, Read, Seek, SeekFrom},
    sync::Arc,
};

use batchwell_column::{Error, Result, ensure, error};
use batchwell_store::{IndexKey, IndexWriter, Io, ReadAt, Store, Stream, check_interrupt};
use tar::{Archive, Entries, EntryType};

use super::{
    archive,
    reader::Member,
    samples::{Catalogue, Samples, split_name},
};
use crate::{
    Contents, Opener,
    format::{Format, Role},
    text::unpacked,
};

const BLOCK_BYTES: u64 = 512;
/// The longest name, or block of attributes, that a member may have.
const MOST_HEADER_BYTES: u64 = 1 << 20;

pub(crate) const TAR: Format = Format {
    name: "tar",
    extensions: &["tar", "tgz"],
    score: |probe| {
        probe.by_content(probe.head.get(257..262) == Some(b"ustar") && probe.head.contains(&0))
    },
    open,
    role: Role::Members,
};

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let key = IndexKey { source: &**store, kind: "tar", revision: 1 };
    let index = opener.cache.get_or_build(key, |writer| {
        let file = store.open(&Io::new())?;
        let catalogue = build(&*file, writer, opener);
        file.verify().and(catalogue)
    })?;
    archive::open(store, &index, opener)
}

fn damaged(cause: io::Error) -> Error {
    cause
        .downcast()
        .unwrap_or_else(|cause| error!(Format, "the archive is cut short or damaged ({cause})"))
}

/// Counts what is read, and bounds what the library reads by itself, which it holds in memory.
struct Watched<'a, R> {
    inner: R,
    position: &'a std::cell::Cell<u64>,
    limit: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(into)?;
        self.position.set(self.position.get() + len as u64);
        // Zeros end an archive, and any number of them may pad it.
        if len as u64 == BLOCK_BYTES
            && into[..len].iter().all(|&byte| byte == 0)
            && self.position.get().is_multiple_of(BLOCK_BYTES)
        {
            self.limit.set(self.limit.get().saturating_add(BLOCK_BYTES));
        }
        if self.position.get() > self.limit.get() {
            return Err(io::Error::other("a member's name or attributes take more than 1 MiB"));
        }
        Ok(len)
    }
}

impl<R: Seek> Seek for Watched<'_, BufReader<R>> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(by) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.inner.seek_relative(by)?;
        self.position.set(self.position.get().saturating_add_signed(by));
        Ok(self.position.get())
    }
}

fn build(file: &dyn ReadAt, writer: &mut IndexWriter, opener: &Opener) -> Result<Catalogue> {
    let (mut samples, (bytes, compression, _)) = (Samples::default(), unpacked(file, None)?);
    let (position, limit) = (&0.into(), &MOST_HEADER_BYTES.into());
    let mut scan = Scan { samples: &mut samples, limit, opener, end: 0 };
    // Archives that were joined with `cat` have zeros between them.
    let size = match compression {
        None => {
            let inner = BufReader::with_capacity(4096, Stream::new(file, 0));
            let mut archive = Archive::new(Watched { inner, position, limit });
            archive.set_ignore_zeros(true);
            scan.run(archive.entries_with_seek().map_err(damaged)?, None)?;
            file.size()
        }
        Some(_) => {
            let mut archive = Archive::new(Watched { inner: bytes, position, limit });
            archive.set_ignore_zeros(true);
            scan.run(archive.entries().map_err(damaged)?, Some(writer))?;
            position.get()
        }
    };
    ensure!(
        scan.end.saturating_add(BLOCK_BYTES) <= size,
        Format,
        "the archive is cut short: it has {size} bytes, and its members and its end mark need {}; copy it again",
        scan.end.saturating_add(BLOCK_BYTES)
    );
    let end = scan.end;
    samples.note_gap(end, size);
    samples.unpacked = compression.map(|name| (name.into(), size));
    Ok(samples.finish(writer))
}

struct Scan<'a> {
    samples: &'a mut Samples,
    limit: &'a std::cell::Cell<u64>,
    opener: &'a Opener,
    /// Where the last member ends.
    end: u64,
}

impl Scan<'_> {
    /// With a `copy`, each member is written there, under a checksum.
    fn run<R: Read>(
        &mut self,
        entries: Entries<'_, R>,
        mut copy: Option<&mut IndexWriter>,
    ) -> Result<()> {
        for entry in entries {
            check_interrupt().and_then(|()| self.opener.check_wanted())?;
            let mut entry = entry.map_err(damaged)?;
            let (start, kind) = (entry.raw_file_position(), entry.header().entry_type());
            let stored = if kind.is_gnu_sparse() {
                entry.header().entry_size().map_err(damaged)?
            } else {
                entry.size()
            };
            self.samples.note_gap(self.end, start);
            self.end = start
                .saturating_add(stored)
                .checked_next_multiple_of(BLOCK_BYTES)
                .unwrap_or(u64::MAX);
            self.limit.set(self.end.saturating_add(MOST_HEADER_BYTES));
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let Some(name) = split_name(&path).filter(|_| !kind.is_dir()) else { continue };
            if !matches!(kind, EntryType::Regular | EntryType::Continuous)
                || path.contains("GNUSparseFile.")
            {
                self.samples.pass_over(&path);
                continue;
            }
            let mut member = Member {
                object: 0,
                range: start..start.saturating_add(stored),
                inflated: None,
                crc: None,
            };
            match &mut copy {
                Some(writer) if stored <= u32::MAX.into() => {
                    let mut contents = batchwell_column::zeros(stored as usize)?;
                    entry.read_exact(&mut contents).map_err(damaged)?;
                    let address = writer.bulk(&contents)?;
                    (member.range, member.crc) =
                        (address..address + stored, Some(libdeflater::crc32(&contents)));
                    self.samples.add(name, &member, &contents[..])?;
                }
                _ => self.samples.add(name, &member, entry)?,
            }
        }
        Ok(())
    }
}
