//! Stores whose values are ranges of other files: zip files, and the references of Kerchunk.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::{Buffer, Context, Result, ensure, error};
use batchwell_engine::BoxFuture;
use batchwell_store::{Found, IndexKey, Io, Store, Wanted};
use futures_util::FutureExt;
use serde_json::Value;

use super::{MARKERS, json, keys::Keys};
use crate::{
    Opener,
    filters::{self, Filter},
    format::AllowedFolders,
    zip_directory::{ZipMember, zip_directory, zip_member},
};

/// A file of references is parsed whole.
const MOST_REFERENCE_BYTES: u64 = 1 << 30;

/// A file that references lead to. It is opened when it is first read.
struct Target {
    open: Box<dyn Fn() -> Result<Arc<dyn Store>> + Send + Sync>,
    opened: OnceLock<Arc<dyn Store>>,
}

#[derive(Clone)]
enum Reference {
    Inline(Arc<[u8]>),
    /// A range of a file, or all of it.
    Range(Arc<Target>, Option<Range<u64>>),
    Member(ZipMember),
}

pub(super) struct References {
    store: Arc<dyn Store>,
    /// What stands for the store in caches, where its own version does not cover its values.
    stand_in: Option<Arc<dyn Store>>,
    values: BTreeMap<String, Reference>,
}

/// The members of a zip file by their keys, if it holds a Zarr store, perhaps in one folder.
fn zipped(store: &Arc<dyn Store>, opener: &Opener) -> Result<Vec<(String, ZipMember)>> {
    let key = IndexKey { source: &**store, kind: "zarr in a zip", revision: 1 };
    let index = opener.cache.get_or_build(key, |_| {
        let file = store.open(&Io::new())?;
        let mut archive = zip_directory(&*file)?;
        let is_root = |name: &&str| {
            MARKERS.iter().any(|marker| {
                *marker == *name || name.split_once('/').is_some_and(|(_, rest)| rest == *marker)
            })
        };
        let marker = archive.file_names().filter(is_root).min_by_key(|name| name.contains('/'));
        let Some(root) =
            marker.map(|name| name[..name.find('/').map_or(0, |at| at + 1)].to_owned())
        else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for nth in 0..archive.len() {
            opener.check_wanted()?;
            if let Some((path, member)) = zip_member(&mut archive, nth, file.size())?
                && let Some((key, own)) = path.strip_prefix(&root).zip(member)
            {
                found.push((key.to_owned(), own));
            }
        }
        file.verify().map(|()| found)
    })?;
    index.catalogue()
}

pub(crate) fn is_zipped_store(store: &Arc<dyn Store>, opener: &Opener) -> Result<bool> {
    Ok(!zipped(store, opener)?.is_empty())
}

/// Whether JSON that starts with `head` maps the keys of a Zarr store to references.
pub(super) fn is_kerchunk(head: &[u8]) -> bool {
    let head: Vec<u8> = head.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let has = |text: &str| memchr::memmem::find(&head, text.as_bytes()).is_some();
    let names_metadata =
        [".zgroup\":", ".zattrs\":", ".zarray\":", "zarr.json\":"].into_iter().any(has);
    let starts = |text: &str| head.starts_with(text.as_bytes());
    // Some writers put the chunks first, each under a key such as `t/0.0`.
    let first_key = head
        .strip_prefix(b"{\"version\":1,\"refs\":{\"")
        .and_then(|rest| rest.split(|&byte| byte == b'"').next());
    let is_chunk_first = first_key
        .is_some_and(|key| key.contains(&b'/') && key.last().is_some_and(u8::is_ascii_digit));
    (starts("{\"version\":1,") || starts("{\"refs\":{"))
        && (has("\"templates\":{") || has("\"refs\":{") && names_metadata)
        || is_chunk_first
        || starts("{\".z") && names_metadata
}

impl References {
    pub(super) fn of_zip(store: &Arc<dyn Store>, opener: &Opener) -> Result<Self> {
        let members = zipped(store, opener)?;
        ensure!(!members.is_empty(), Format, "this zip file holds no Zarr store");
        let values = members.into_iter().map(|(key, member)| (key, Reference::Member(member)));
        Ok(Self { store: store.clone(), stand_in: None, values: values.collect() })
    }

    pub(super) fn of_kerchunk(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Self> {
        ensure!(
            store.size() <= MOST_REFERENCE_BYTES,
            Format,
            reason = Unsupported,
            "Kerchunk references of over 1 GiB are not read; write one file of them for each year"
        );
        let all = json::parse(&store.open(&Io::new())?.read(0..store.size())?)?;
        ensure!(
            all["gen"].as_array().is_none_or(Vec::is_empty),
            Format,
            reason = Unsupported,
            "Kerchunk references that are generated (\"gen\") are not read; write them out"
        );
        let (allowed, mut targets) = (AllowedFolders::of(store.name(), opener), HashMap::new());
        let mut target = |url: &str| {
            let templates = all["templates"].as_object().into_iter().flatten();
            let url = templates.fold(url.to_owned(), |url, (name, text)| {
                url.replace(&format!("{{{{{name}}}}}"), text.as_str().unwrap_or_default())
            });
            if !targets.contains_key(&url) {
                let path =
                    allowed.resolve(store.name(), url.strip_prefix("file://").unwrap_or(&url))?;
                let opener = opener.clone();
                let open = Box::new(move || opener.storage.open(&path));
                targets.insert(url.clone(), Arc::new(Target { open, opened: OnceLock::new() }));
            }
            Ok::<_, batchwell_column::Error>(targets[&url].clone())
        };
        let (mut values, damaged) =
            (BTreeMap::new(), || error!(Format, "its reference is damaged"));
        let listed = all.get("refs").unwrap_or(&all).as_object().ok_or_else(damaged)?;
        for (key, value) in listed {
            let mut reference = || {
                Ok(match (value, value.as_array().map(Vec::as_slice)) {
                    (Value::String(text), _) => {
                        Reference::Inline(match text.strip_prefix("base64:") {
                            Some(encoded) => {
                                json::base64(&encoded.into()).ok_or_else(damaged)?.into()
                            }
                            None => text.as_bytes().into(),
                        })
                    }
                    (Value::Object(_), _) => Reference::Inline(value.to_string().as_bytes().into()),
                    (_, Some([Value::String(url)])) => Reference::Range(target(url)?, None),
                    (_, Some([Value::String(url), start, len])) => {
                        let (start, len) = start.as_u64().zip(len.as_u64()).ok_or_else(damaged)?;
                        Reference::Range(target(url)?, Some(start..start.saturating_add(len)))
                    }
                    _ => return Err(damaged()),
                })
            };
            values.insert(key.clone(), reference().at(|| format!("the key {key:?}"))?);
        }
        opener.note_link();
        // No saved result may outlive a change to the files that are referred to.
        let stand_in = batchwell_store::KeyFolder::new(store.path(), &opener.storage)?;
        Ok(Self { store: store.clone(), stand_in: Some(Arc::new(stand_in)), values })
    }
}

async fn read(store: Arc<dyn Store>, range: Range<u64>, io: &Io) -> Result<Buffer> {
    ensure!(
        range.end <= store.size(),
        Format,
        file = store.name(),
        "bytes {range:?} are needed, but the file has only {}; it is damaged or cut short",
        store.size()
    );
    if range.is_empty() || !store.is_quick(io) {
        return store.fetch(vec![range], io).await.map(|mut all| all.remove(0));
    }
    let (file, mut bytes) = (store.open(io)?, Buffer::zeroed((range.end - range.start) as usize)?);
    file.read_into(range.start, &mut bytes).and_then(|()| file.verify()).map(|()| bytes)
}

fn part_of(value: &[u8], wanted: &Wanted) -> Found {
    let (size, range) = (value.len() as u64, wanted.within(value.len() as u64));
    let bytes = Buffer::copy_of(&value[range.start as usize..range.end as usize]);
    Found { bytes, size, version: String::new() }
}

async fn follow(
    reference: Reference,
    zip: Arc<dyn Store>,
    wanted: Wanted,
    io: Io,
) -> Result<Found> {
    let (store, range) = match reference {
        Reference::Inline(value) => return Ok(part_of(&value, &wanted)),
        Reference::Member(ZipMember { range, inflated, crc })
            if inflated.is_some() || matches!(wanted, Wanted::All | Wanted::AllUpTo(_)) =>
        {
            let size = inflated.unwrap_or(range.end - range.start);
            if wanted.declines(size) {
                return Ok(Found { bytes: Buffer::copy_of(&[]), size, version: String::new() });
            }
            let stored = read(zip, range, &io).await?;
            let filters = [Filter::ZipMember { header_bytes: 0, crc }, Filter::Deflate];
            let mut value = Buffer::zeroed(size as usize)?;
            filters::decode(
                &filters[..1 + usize::from(inflated.is_some())],
                0,
                &stored,
                &mut value,
            )?;
            return Ok(part_of(&value, &wanted));
        }
        Reference::Member(member) => (zip, member.range),
        Reference::Range(target, range) => {
            let store = match target.opened.get() {
                Some(store) => store.clone(),
                None => {
                    let open = move |_: &Io| {
                        Ok((target.open)().map(|store| target.opened.get_or_init(|| store).clone()))
                    };
                    io.in_background(open).await??
                }
            };
            let range = range.unwrap_or(0..store.size());
            (store, range)
        }
    };
    let size = range.end - range.start;
    let part = wanted.within(size);
    let bytes = read(store, range.start + part.start..range.start + part.end, &io).await?;
    Ok(Found { bytes, size, version: String::new() })
}

impl Keys for References {
    fn store(self: Arc<Self>) -> Arc<dyn Store> {
        self.stand_in.clone().unwrap_or_else(|| self.store.clone())
    }

    fn get(&self, key: &str, wanted: Wanted, io: &Io) -> BoxFuture<'static, Result<Option<Found>>> {
        let (reference, store, io) = (self.values.get(key).cloned(), self.store.clone(), io.view());
        let place = format!("{}: the key {key:?}", store.name());
        async move {
            let Some(reference) = reference else { return Ok(None) };
            follow(reference, store, wanted, io).await.at(|| place).map(Some)
        }
        .boxed()
    }

    fn folders_in(&self, folders: &[String]) -> Result<Option<Vec<Vec<String>>>> {
        let inside = |folder: &String| {
            let keys =
                self.values.range(folder.clone()..).map_while(|(key, _)| key.strip_prefix(folder));
            let mut names: Vec<&str> =
                keys.filter_map(|key| Some(key.split_once('/')?.0)).collect();
            names.dedup();
            names.into_iter().map(String::from).collect()
        };
        Ok(Some(folders.iter().map(inside).collect()))
    }
}
