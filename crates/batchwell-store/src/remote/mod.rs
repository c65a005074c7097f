//! Objects in S3, Google Cloud Storage and Azure, and behind HTTP.

mod clients;
mod object;
mod profile;
mod reader;
mod retry;

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Context, ErrorKind, Result, ensure};
use clients::{Address, Clients};
use futures_util::TryStreamExt;
use object::Object;
use object_store::{ObjectMeta, ObjectStoreExt, WriteMultipart};
use reader::Extents;

use crate::{
    DiskCache, Listing, PerProcess, StorageOptions, Store, block_on,
    listing::sorted,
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
    /// The size and version of each object that was listed or opened, so that opening it takes no request.
    listed: Mutex<BTreeMap<String, ObjectMeta>>,
    /// The URLs of the folders that were listed to the bottom, each with a slash at its end.
    listed_folders: Mutex<Vec<String>>,
}

impl Remote {
    pub(crate) fn new(
        options: &StorageOptions,
        disk_cache: Option<Arc<DiskCache>>,
    ) -> Result<Arc<Self>> {
        let (clients, extents, listed, listed_folders) = Default::default();
        Ok(Arc::new(Self {
            options: options.clone(),
            disk_cache,
            clients,
            extents,
            listed,
            listed_folders,
        }))
    }

    /// The settings that decide which server a bucket's name means.
    fn server(&self) -> String {
        let variables = std::env::vars_os()
            .map(|(name, value)| {
                (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
            })
            .filter(|(name, _)| {
                ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|cloud| name.starts_with(cloud))
            });
        let decides = |name: &str| {
            ["endpoint", "base_url", "account_name", "profile"]
                .iter()
                .any(|part| name.to_lowercase().contains(part))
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

    pub(crate) fn is_listed(&self, url: &str) -> bool {
        self.listed(url).is_some()
    }

    fn listed(&self, url: &str) -> Option<ObjectMeta> {
        self.listed.lock().unwrap_or_else(PoisonError::into_inner).get(url).cloned()
    }

    pub(crate) fn open(self: &Arc<Self>, url: &str) -> Result<Arc<dyn Store>> {
        let address = Address::parse(url)?;
        let meta = self.listed(url).map_or_else(|| Object::find(self, &address), Ok)?;
        self.listed.lock().unwrap_or_else(PoisonError::into_inner).insert(url.into(), meta.clone());
        Ok(Arc::new(Object::new(self.clone(), address, meta)?))
    }

    /// The objects under `prefix`. After a failure it goes on from the last that it saw.
    fn under(&self, address: &Address, prefix: &str) -> Result<Vec<ObjectMeta>> {
        let (prefix, found) =
            (Address::key_of(prefix)?, Arc::new(Mutex::new(Vec::<ObjectMeta>::new())));
        let all = found.clone();
        block_on(self.clients()?.request(address, move |store| {
            let (found, prefix) = (found.clone(), prefix.clone());
            async move {
                let lock = || found.lock().unwrap_or_else(PoisonError::into_inner);
                let last = lock().last().map(|last| last.location.clone());
                let mut rest = last.map_or_else(
                    || store.list(Some(&prefix)),
                    |last| store.list_with_offset(Some(&prefix), &last),
                );
                let mut has_advanced = false;
                loop {
                    match rest.try_next().await {
                        Ok(Some(object)) => lock().push(object),
                        Ok(None) => return Ok(()),
                        // Progress earns a fresh try, so that a long listing outlasts rare failures.
                        Err(_) if std::mem::take(&mut has_advanced) => {
                            let last =
                                lock().last().map(|last| last.location.clone()).unwrap_or_default();
                            rest = store.list_with_offset(Some(&prefix), &last);
                            continue;
                        }
                        Err(failure) => return Err(failure.into()),
                    }
                    has_advanced = true;
                }
            }
        }))?;
        Ok(std::mem::take(&mut all.lock().unwrap_or_else(PoisonError::into_inner)))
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
            return itself();
        }
        // A name with brackets may be an object's own.
        if !key.is_empty() && !key.ends_with('/') && !key.contains('*') {
            match Object::find(self, &address) {
                Ok(found) => {
                    self.listed
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .insert(url.into(), found);
                    return itself();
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

    /// The objects below `folder` that match `pattern`. No folder is listed twice.
    fn matches(&self, address: &Address, folder: &str, pattern: &Pattern) -> Result<Vec<PathBuf>> {
        let url = format!("{}/{}", address.root, Address::key_of(folder)?);
        let url = format!("{}/", url.trim_end_matches('/'));
        let folders = || self.listed_folders.lock().unwrap_or_else(PoisonError::into_inner);
        let listed = || self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        if !folders().iter().any(|known| url.starts_with(known)) {
            let mut found = self.under(address, folder)?;
            // Consoles mark a folder with an empty object of its name.
            let marks: HashSet<String> = found
                .iter()
                .filter_map(|object| Some(object.location.as_ref().rsplit_once('/')?.0.into()))
                .collect();
            found.retain(|object| object.size > 0 || !marks.contains(object.location.as_ref()));
            let named =
                |object: ObjectMeta| (format!("{}/{}", address.root, object.location), object);
            listed().extend(found.into_iter().map(named));
            folders().push(url.clone());
        }
        let listed = listed();
        let names = listed.range(url.clone()..).map(|(name, _)| name);
        let below = names.take_while(|name| name.starts_with(&url));
        Ok(sorted(
            below.filter(|name| pattern.matches(&name[url.len()..])).map(PathBuf::from).collect(),
        ))
    }

    /// Replaces an object, in one step.
    pub(crate) fn upload(
        &self,
        url: &str,
        bytes: batchwell_column::packed::SharedBytes,
    ) -> Result<()> {
        let address = Address::parse(url)?;
        let key = Address::key_of(&address.key)?;
        block_on(self.clients()?.request(&address, move |store| {
            let (key, bytes) = (key.clone(), bytes.clone());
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
