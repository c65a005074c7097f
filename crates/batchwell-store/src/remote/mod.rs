//! Objects in S3, Google Cloud Storage and Azure, and behind HTTP.

mod address;
mod azure;
mod clients;
mod google;
mod keys;
mod listing;
mod object;
mod profile;
mod reader;
mod retry;
mod s3;
mod settings;
mod transport;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use address::Address;
use batchwell_column::{Context, ErrorKind, Result, ensure};
use clients::Clients;
use listing::Known;
use object::Object;
use object_store::{ObjectMeta, ObjectStoreExt, WriteMultipart};
use reader::Extents;

use crate::{
    DiskCache, Listing, PerProcess, StorageOptions, Store, block_on,
    pattern::{PATTERN_SIGNS, Pattern},
};

/// Larger files are uploaded in parts.
const PART_BYTES: usize = 64 << 20;

/// What the objects of one dataset share.
pub(crate) struct Remote {
    options: StorageOptions,
    disk_cache: Option<Arc<DiskCache>>,
    clients: PerProcess<Result<Clients>>,
    extents: PerProcess<Extents>,
    known: Mutex<Known>,
}

impl Remote {
    pub(crate) fn new(
        options: &StorageOptions,
        disk_cache: Option<Arc<DiskCache>>,
    ) -> Result<Arc<Self>> {
        let (clients, extents, known) = Default::default();
        Ok(Arc::new(Self { options: options.clone(), disk_cache, clients, extents, known }))
    }

    /// The settings that decide which server a bucket's name means.
    fn server(&self) -> String {
        let variables = std::env::vars_os()
            .map(|(name, value)| {
                (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
            })
            .filter(|(name, _)| {
                ["AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_"]
                    .iter()
                    .any(|cloud| name.starts_with(cloud))
            });
        let decides = |name: &str| {
            ["endpoint", "base_url", "account_name", "profile", "connection_string", "emulator"]
                .iter()
                .any(|part| name.to_lowercase().contains(part))
                || name == "AZURE_STORAGE_ACCOUNT"
        };
        let mut all: Vec<_> = variables
            .chain(self.options.settings.iter().cloned())
            .filter(|(name, _)| decides(name))
            .collect();
        all.sort();
        format!("{all:?}")
    }

    fn clients(&self) -> Result<&Clients> {
        self.clients.get_or(|| Clients::new(&self.options)).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn is_empty(&self, url: &str) -> bool {
        self.listed(url).is_some_and(|object| object.size == 0)
    }

    /// Whether a bucket has this object. One that may not be listed counts as absent.
    pub(crate) fn is_listed(&self, url: &str) -> bool {
        if let Ok(bucket) = Address::parse(url)
            && !bucket.is_http()
            && self.listed(url).is_none()
        {
            let _ = self.learn(&bucket, vec![(url.into(), false)]);
        }
        self.listed(url).is_some()
    }

    fn listed(&self, url: &str) -> Option<ObjectMeta> {
        self.known().objects.get(url).cloned()
    }

    /// The size and version of an object. They are asked for once.
    fn find(&self, url: &str, address: &Address) -> Result<ObjectMeta> {
        let meta = self.listed(url).map_or_else(|| Object::find(self, address), Ok)?;
        self.known().objects.insert(url.into(), meta.clone());
        Ok(meta)
    }

    pub(crate) fn open(self: &Arc<Self>, url: &str) -> Result<Arc<dyn Store>> {
        let address = Address::parse(url)?;
        let meta = self.find(url, &address)?;
        Ok(Arc::new(Object::new(self.clone(), address, meta)?))
    }

    pub(crate) fn list(self: &Arc<Self>, url: &str) -> Result<Listing> {
        let address = Address::parse(url)?;
        let (key, itself) = (&address.key, || Ok(Listing::File(url.into())));
        let wild = key.find(PATTERN_SIGNS);
        if address.is_http() {
            ensure!(
                !address.name.contains('*'),
                Value,
                file = address.name,
                "HTTP has no listings, and so no patterns; pass a list of URLs"
            );
            return self.find(url, &address).and(itself());
        }
        // A name with brackets may be an object's own.
        if !key.is_empty() && !key.ends_with('/') && !key.contains('*') {
            match self.find(url, &address) {
                Ok(found) if found.size > 0 => return itself(),
                // Some tools mark a folder with an empty object of its name.
                Ok(_) => {
                    let inside = self.matches(&address, key, &Pattern::new("**")?);
                    let inside = inside.ok().filter(|files| !files.is_empty());
                    return inside.map_or_else(itself, |files| Ok(Listing::Folder(files)));
                }
                Err(failure) if failure.kind() != ErrorKind::NotFound => return Err(failure),
                Err(_) => {}
            }
        }
        let prefix =
            wild.map_or(&key[..], |at| key[..at].rsplit_once('/').map_or("", |(folder, _)| folder));
        let below = wild.map_or("**", |_| &key[prefix.len()..]);
        let files = self.matches(&address, prefix, &Pattern::new(below).in_file(|| url)?)?;
        match wild {
            Some(_) => {
                ensure!(!files.is_empty(), NotFound, file = url, "no object matches this pattern");
                Ok(Listing::Glob(files))
            }
            None => {
                ensure!(
                    !files.is_empty(),
                    NotFound,
                    file = url,
                    "there is no such object or folder"
                );
                Ok(Listing::Folder(files))
            }
        }
    }

    pub(crate) fn files_in(&self, url: &str) -> Result<Vec<PathBuf>> {
        let address = Address::parse(url)?;
        self.matches(&address, &address.key, &Pattern::new("*")?)
    }

    /// Replaces an object, in one step.
    pub(crate) fn upload(
        &self,
        url: &str,
        bytes: batchwell_column::packed::SharedBytes,
    ) -> Result<()> {
        let address = Address::parse(url)?;
        let key = Address::key_of(&address.key)?;
        block_on(self.clients()?.request(&address, move |client| {
            let (key, bytes, store) = (key.clone(), bytes.clone(), client.objects);
            async move {
                let bytes = (*bytes).as_ref();
                if bytes.len() <= PART_BYTES {
                    return Ok(store.put(&key, bytes.to_vec().into()).await.map(drop)?);
                }
                let mut upload = WriteMultipart::new_with_chunk_size(
                    store.put_multipart(&key).await?,
                    PART_BYTES / 4,
                );
                for part in bytes.chunks(PART_BYTES / 4) {
                    upload.wait_for_capacity(4).await?;
                    upload.write(part);
                }
                Ok(upload.finish().await.map(drop)?)
            }
        }))
    }
}
