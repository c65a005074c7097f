//! Objects that are read by name, with no request for their size or version first.

use std::sync::Arc;

use batchwell_column::{Buffer, ErrorKind, Result};
use futures_util::{FutureExt, TryStreamExt, future::BoxFuture};
use object_store::{GetOptions, GetRange};

use super::{
    Remote,
    address::Address,
    clients::Client,
    object::version,
    retry::{Failure, status},
};
use crate::{Found, Wanted};

async fn attempt(
    client: Client,
    key: object_store::path::Path,
    wanted: Wanted,
) -> Result<Found, Failure> {
    let range = match wanted.clone() {
        Wanted::All | Wanted::AllUpTo(_) => None,
        Wanted::Range(range) => Some(GetRange::Bounded(range)),
        Wanted::Last(len) => Some(GetRange::Suffix(len)),
    };
    let get = |range| client.objects.get_opts(&key, GetOptions { range, ..GetOptions::default() });
    let head = || client.objects.get_opts(&key, GetOptions { head: true, ..GetOptions::default() });
    let mut most = u64::MAX;
    let answer = match (get(range.clone()).await, range) {
        // Azure takes no range that counts from the end.
        (Err(object_store::Error::NotSupported { .. }), Some(GetRange::Suffix(len))) => {
            let size = head().await?.meta.size;
            get(Some(GetRange::Offset(size.saturating_sub(len)))).await?
        }
        // A server without ranges sends the whole object, whose start is then taken.
        (Err(object_store::Error::NotSupported { .. }), Some(GetRange::Bounded(range)))
            if range.start == 0 =>
        {
            most = range.end;
            get(None).await?
        }
        (Err(cause), _) if status(&cause) == Some(416) => {
            let meta = head().await?.meta;
            return Ok(Found {
                bytes: Buffer::copy_of(&[]),
                size: meta.size,
                version: version(&meta),
            });
        }
        (answer, _) => answer?,
    };
    let (size, version) = (answer.meta.size, version(&answer.meta));
    if wanted.declines(size) {
        most = 0;
    }
    let len = (answer.range.end - answer.range.start).min(most) as usize;
    let (mut bytes, mut filled) = (Buffer::zeroed(len).map_err(Failure::Lasting)?, 0);
    let mut body = answer.into_stream();
    while let Some(mut part) = body.try_next().await?.filter(|_| (filled as u64) < most) {
        part.truncate((most - filled as u64) as usize);
        let place = bytes.get_mut(filled..filled + part.len()).ok_or(Failure::ShortBody)?;
        place.copy_from_slice(&part);
        filled += part.len();
    }
    if filled == len { Ok(Found { bytes, size, version }) } else { Err(Failure::ShortBody) }
}

impl Remote {
    /// The bytes of the object `key` under `folder`, or `None` if the server has no such object.
    pub(crate) fn get(
        self: &Arc<Self>,
        folder: &str,
        key: &str,
        query: &str,
        wanted: Wanted,
    ) -> BoxFuture<'static, Result<Option<Found>>> {
        let (remote, url, key) = (self.clone(), format!("{folder}{query}"), key.to_owned());
        async move {
            // All keys share the folder's client.
            let mut address = Address::parse(&url)?;
            let path = Address::key_of(&format!("{}/{key}", address.key))?;
            address.name = format!("{}/{key}", address.name);
            let work = move |client| attempt(client, path.clone(), wanted.clone());
            match remote.clients()?.request(&address, work).await {
                Err(failure) if failure.kind() == ErrorKind::NotFound => Ok(None),
                found => found.map(Some),
            }
        }
        .boxed()
    }
}
