//! One object, whose every read is pinned to the version that was opened.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Buffer, Result, ensure, error};
use futures_util::{
    FutureExt, TryStreamExt,
    future::{BoxFuture, try_join_all},
};
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Remote,
    address::Address,
    clients::Client,
    reader::Reader,
    retry::{Failure, replaced, status},
};
use crate::{DiskCache, Io, ReadAt, Store, block_on};

/// A longer range is cut into requests, since one connection is slow.
const REQUEST_BYTES: u64 = 4 << 20;

struct Known {
    remote: Arc<Remote>,
    address: Address,
    meta: ObjectMeta,
    /// Tells these bytes from any others, in caches.
    id: u128,
}

#[derive(Clone)]
pub(super) struct Object(Arc<Known>);

/// Listings and answers differ in the quotes around a tag, and in the precision of a time.
pub(super) fn version(meta: &ObjectMeta) -> String {
    let tag =
        meta.e_tag.as_ref().map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned());
    format!(
        "{} {}",
        meta.size,
        tag.or(meta.version.clone()).unwrap_or_else(|| meta.last_modified.timestamp().to_string())
    )
}

impl Object {
    /// Asks for the first byte, since a signed URL allows nothing but GET.
    pub(super) fn find(remote: &Remote, address: &Address) -> Result<ObjectMeta> {
        let key = Address::key_of(&address.key)?;
        block_on(remote.clients()?.request(address, move |client| {
            let (key, store) = (key.clone(), client.objects);
            async move {
                match store
                    .get_opts(
                        &key,
                        GetOptions { range: Some((0..1).into()), ..GetOptions::default() },
                    )
                    .await
                {
                    // Reading the body lets the connection be used again.
                    Ok(found) => Ok((found.meta.clone(), found.bytes().await?).0),
                    Err(cause) if status(&cause) == Some(416) => Ok(store.head(&key).await?),
                    Err(cause) => Err(cause.into()),
                }
            }
        }))
    }

    pub(super) fn new(remote: Arc<Remote>, address: Address, meta: ObjectMeta) -> Result<Self> {
        ensure!(
            meta.e_tag.is_some() || meta.version.is_some() || meta.last_modified.timestamp() != 0,
            Io,
            file = address.name,
            "the server gives no ETag and no Last-Modified, so a change would go unnoticed; download the file, or use another server"
        );
        // A tag may be only a size and a time, so the server and the query count too.
        let parts = [remote.server(), address.name.clone(), address.choice(), version(&meta)];
        let id = xxh3_128(parts.join("\0").as_bytes());
        Ok(Self(Arc::new(Known { remote, address, meta, id })))
    }

    pub(super) fn id(&self) -> u128 {
        self.0.id
    }

    pub(super) fn remote(&self) -> &Remote {
        &self.0.remote
    }

    async fn request(&self, range: Range<u64>) -> Result<Buffer> {
        let (Known { remote, address, meta, .. }, key) =
            (&*self.0, Address::key_of(&self.0.address.key)?);
        let (pinned, if_match) =
            (version(meta), meta.e_tag.clone().filter(|tag| !tag.starts_with("W/")));
        let attempt = move |Client { objects: store, .. }| {
            let options = GetOptions {
                range: Some(range.clone().into()),
                if_match: if_match.clone(),
                ..GetOptions::default()
            };
            let (key, pinned, len) =
                (key.clone(), pinned.clone(), (range.end - range.start) as usize);
            async move {
                let answer = store.get_opts(&key, options).await.map_err(|cause| {
                    if status(&cause) == Some(416) {
                        Failure::Lasting(replaced())
                    } else {
                        cause.into()
                    }
                })?;
                // Not every server heeds the condition.
                if version(&answer.meta) != pinned {
                    return Err(Failure::Lasting(replaced()));
                }
                let (mut bytes, mut filled, mut body) =
                    (Buffer::zeroed(len).map_err(Failure::Lasting)?, 0, answer.into_stream());
                while let Some(part) = body.try_next().await? {
                    bytes
                        .get_mut(filled..filled + part.len())
                        .ok_or(Failure::ShortBody)?
                        .copy_from_slice(&part);
                    filled += part.len();
                }
                if filled == len { Ok(bytes) } else { Err(Failure::ShortBody) }
            }
        };
        remote.clients()?.request(address, attempt).await
    }

    async fn download(&self, range: Range<u64>) -> Result<Buffer> {
        let parts = range
            .clone()
            .step_by(REQUEST_BYTES as usize)
            .map(|start| self.request(start..range.end.min(start + REQUEST_BYTES)));
        let mut parts = try_join_all(parts).await?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut whole = Buffer::zeroed((range.end - range.start) as usize)?;
        whole
            .chunks_mut(REQUEST_BYTES as usize)
            .zip(parts)
            .for_each(|(to, part)| to.copy_from_slice(&part));
        Ok(whole)
    }

    /// Takes the pages that the disk cache has, and fetches the range in which it lacks some.
    async fn through_cache(self, range: Range<u64>) -> Result<Buffer> {
        let start = range.start / DiskCache::PAGE_BYTES * DiskCache::PAGE_BYTES;
        let mut pages = Buffer::zeroed(
            (range.end.next_multiple_of(DiskCache::PAGE_BYTES).min(self.size()) - start) as usize,
        )?;
        let (own, lost) = (self.clone(), |_| error!(Io, "the disk cache was stopped"));
        let look = move || {
            (
                own.remote()
                    .disk_cache
                    .as_ref()
                    .and_then(|cache| cache.read(own.id(), start, &mut pages)),
                pages,
            )
        };
        let (lacking, mut pages) = tokio::task::spawn_blocking(look).await.map_err(lost)?;
        if let Some(lacking) = lacking {
            let (first, own) = (start + lacking.start as u64, self.clone());
            let fetched = self.download(first..start + lacking.end as u64).await?;
            pages[lacking].copy_from_slice(&fetched);
            let keep = move || {
                own.remote()
                    .disk_cache
                    .iter()
                    .for_each(|cache| cache.write(own.id(), first, &fetched))
            };
            tokio::task::spawn_blocking(keep).await.map_err(lost)?;
        }
        pages.copy_within((range.start - start) as usize.., 0);
        pages.truncate((range.end - range.start) as usize);
        Ok(pages)
    }

    /// The bytes of each range, all asked for at once.
    pub(super) async fn ranges(self, ranges: Vec<Range<u64>>) -> Result<Vec<Buffer>> {
        let (own, clients) = (&self, self.remote().clients()?);
        let one = |range: Range<u64>| match own.remote().disk_cache.is_some() && !range.is_empty() {
            true => clients.spawn(own.clone().through_cache(range)),
            false => own.download(range).boxed(),
        };
        try_join_all(ranges.into_iter().map(one).collect::<Vec<_>>()).await
    }
}

impl Store for Object {
    fn name(&self) -> &str {
        &self.0.address.name
    }

    fn size(&self) -> u64 {
        self.0.meta.size
    }

    fn version(&self) -> String {
        format!("{:x}", self.0.id)
    }

    fn portable_version(&self) -> String {
        let (version, choice) = (version(&self.0.meta), self.0.address.stored_choice());
        if choice.is_empty() {
            version
        } else {
            format!("{version} {:x}", xxh3_128(choice.as_bytes()))
        }
    }

    fn open(&self, _: &Io) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(Reader::new(self.clone())))
    }

    fn is_quick(&self, _: &Io) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        self.remote().disk_cache.as_ref()
    }

    fn merge_gap_bytes(&self) -> u64 {
        64 << 10
    }

    fn fetch(
        self: Arc<Self>,
        ranges: Vec<Range<u64>>,
        _: &Io,
    ) -> BoxFuture<'static, Result<Vec<Buffer>>> {
        Self::clone(&self).ranges(ranges).boxed()
    }
}
