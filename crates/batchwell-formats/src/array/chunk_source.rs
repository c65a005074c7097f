//! The chunks of an array that are found only when they are read, as those of Zarr are.

use std::sync::Arc;

use batchwell_column::{Error, Result};
use batchwell_engine::{BoxFuture, Context, Fingerprint};

/// Takes the stored bytes of a chunk, or `None` for one that holds the fill value. The number is
/// the chunk's position among those that were asked for.
pub(crate) type Accept = Arc<dyn Fn(usize, Option<&[u8]>, &Context) -> Result<()> + Send + Sync>;

/// Chunks are numbered in C order, whether they are stored or not.
pub(crate) trait ChunkSource: Send + Sync + 'static {
    /// Gives each of `chunks` to `accept`, on many threads at once.
    fn fetch(
        self: Arc<Self>,
        chunks: Vec<u64>,
        accept: Accept,
        cx: Context,
    ) -> BoxFuture<'static, Result<()>>;

    /// Writes the elements of a chunk, from what [`ChunkSource::fetch`] gave.
    fn decode(&self, chunk: u64, stored: Option<&[u8]>, into: &mut [u8]) -> Result<()>;

    /// Says in `cause` which chunk is damaged.
    fn damaged(&self, chunk: u64, cause: Error) -> Error;

    /// Adds what tells these chunks from others.
    fn describe(self: Arc<Self>, to: &mut Fingerprint);
}
