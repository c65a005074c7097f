//! The interface of one file or object.

use std::{any::Any, ops::Range, path::Path, sync::Arc};

use batchwell_column::{Buffer, Result};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{DiskCache, Io, ReadAt};

/// One file or object, as it was when it was opened.
pub trait Store: Any + Send + Sync {
    /// The name that messages use. For a file, it is the absolute path.
    fn name(&self) -> &str;

    /// The path or URL, which differs from the name where it is not UTF-8.
    fn path(&self) -> &Path {
        Path::new(self.name())
    }

    /// Its length in bytes.
    fn size(&self) -> u64;

    /// Text that differs once the contents have changed.
    fn version(&self) -> String;

    /// Like [`Store::version`], but found at once. It may differ where nothing has changed.
    fn quick_version(&self) -> String {
        self.version()
    }

    /// Like [`Store::version`], but equal for a faithful copy in another place.
    fn portable_version(&self) -> String {
        self.version()
    }

    /// Whether each read is a request over a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Where its decoded blocks may be kept, if the user asked for that.
    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        None
    }

    /// A handle for blocking reads.
    fn open(&self, io: &Io) -> Result<Arc<dyn ReadAt>>;

    /// Fails if the contents have changed, where that can be told without a request or a descriptor.
    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }

    /// Whether reads are likely to return at once, so that a decoding thread may make them itself.
    fn is_quick(&self, io: &Io) -> bool;

    /// Reading this many unwanted bytes costs less than another request.
    fn merge_gap_bytes(&self) -> u64 {
        4096
    }

    /// Reads all `ranges` at once, apart from the decoding threads.
    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
        io: &Io,
    ) -> BoxFuture<'static, Result<Vec<Buffer>>> {
        let start = |range: Range<u64>| {
            let store = self.clone();
            io.in_background(move |io| {
                let file = store.open(io)?;
                let mut bytes = Buffer::zeroed((range.end - range.start) as usize)?;
                file.read_into(range.start, &mut bytes)?;
                file.verify().map(|()| bytes)
            })
        };
        futures_util::future::try_join_all(ranges.into_iter().map(start)).boxed()
    }
}
