//! Reads the metadata of every group and array in a store. It lists no array's chunks.

use std::{collections::BTreeMap, sync::Arc};

use batchwell_column::{Context, Result, bail, ensure};
use batchwell_store::{Found, Io, Wanted, block_on, check_interrupt};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::{Value, json};

use super::{json, keys::Keys};

const MOST_NODES: usize = 1_000_000;
const MOST_DEPTH: usize = 32;
const MOST_DOCUMENT_BYTES: u64 = 256 << 20;
const NODES_AT_ONCE: usize = 32;

/// A group or an array.
pub(super) struct Described {
    /// Its path with a slash at its end, or nothing for the root.
    pub(super) folder: String,
    /// A key that exists for as long as it does.
    pub(super) key: String,
    /// It is null for a folder that is a group only because of what is in it.
    pub(super) metadata: Value,
    pub(super) attributes: Value,
}

impl Described {
    pub(super) fn is_array(&self) -> bool {
        self.metadata.get("shape").is_some() || self.key.ends_with(".zarray")
    }

    fn of_version_3(folder: String, metadata: Value) -> Self {
        let (key, attributes) = (format!("{folder}zarr.json"), metadata["attributes"].clone());
        Self { folder, key, metadata, attributes }
    }
}

async fn document(keys: &dyn Keys, key: String, io: &Io) -> Result<Option<Value>> {
    let parse = |found: Found| {
        ensure!(
            found.size <= MOST_DOCUMENT_BYTES,
            Format,
            reason = Unsupported,
            "this metadata is over the limit of 256 MiB; keep long lists in arrays, not in \
             attributes, and if it is consolidated, open the groups inside it one by one"
        );
        json::parse(&found.bytes)
    };
    let found = keys.get(&key, Wanted::AllUpTo(MOST_DOCUMENT_BYTES), io).await?;
    found.map(parse).transpose().at(|| format!("the key {key:?}"))
}

/// Where a folder has metadata of both versions, that of version 3 counts.
async fn describe(keys: &dyn Keys, folder: String, io: &Io) -> Result<Described> {
    if let Some(metadata) = document(keys, format!("{folder}zarr.json"), io).await? {
        return Ok(Described::of_version_3(folder, metadata));
    }
    let reads =
        [".zarray", ".zgroup", ".zattrs"].map(|name| document(keys, format!("{folder}{name}"), io));
    let mut found = try_join_all(reads).await?;
    let key = format!("{folder}{}", if found[0].is_some() { ".zarray" } else { ".zgroup" });
    let (metadata, attributes) = (found[0].take().or(found[1].take()), found[2].take());
    Ok(Described {
        folder,
        key,
        metadata: metadata.unwrap_or_default(),
        attributes: attributes.unwrap_or_default(),
    })
}

/// A path from a file must not lead out of the store.
fn is_inside(path: &str) -> bool {
    let parts = || path.split('/');
    parts().all(|part| !["", ".", ".."].contains(&part)) && parts().count() <= MOST_DEPTH
}

/// The nodes below the root, if its writer listed them all in one document.
fn consolidated(keys: &dyn Keys, root: &Described, io: &Io) -> Result<Option<Vec<Described>>> {
    if root.metadata["zarr_format"] == 3 {
        let Some(listed) = root.metadata["consolidated_metadata"]["metadata"].as_object() else {
            return Ok(None);
        };
        let node = |(path, own): (&String, &Value)| {
            Described::of_version_3(format!("{path}/"), own.clone())
        };
        return Ok(Some(listed.iter().filter(|(path, _)| is_inside(path)).map(node).collect()));
    }
    let all = block_on(document(keys, ".zmetadata".into(), io))?.unwrap_or_default();
    let Some(listed) = all["metadata"].as_object() else { return Ok(None) };
    let node = |(key, metadata): (&String, &Value)| {
        let path = key
            .strip_suffix("/.zarray")
            .or(key.strip_suffix("/.zgroup"))
            .filter(|path| is_inside(path))?;
        let attributes = listed.get(&format!("{path}/.zattrs")).cloned().unwrap_or(json!({}));
        Some(Described {
            folder: format!("{path}/"),
            key: key.clone(),
            metadata: metadata.clone(),
            attributes,
        })
    };
    Ok(Some(listed.iter().filter_map(node).collect()))
}

/// The levels of an OME-Zarr image, which can be found where nothing can be listed.
fn levels(group: &Described) -> Vec<String> {
    let attributes = group.attributes.get("ome").unwrap_or(&group.attributes);
    let datasets = attributes["multiscales"][0]["datasets"].as_array().into_iter().flatten();
    datasets
        .filter_map(|own| own["path"].as_str())
        .filter(|path| is_inside(path))
        .map(String::from)
        .collect()
}

/// Every node by its folder.
pub(super) fn read(keys: &Arc<dyn Keys>) -> Result<BTreeMap<String, Described>> {
    let (io, is_remote, keys) = (Io::new(), keys.clone().store().is_remote(), &**keys);
    let (mut all, mut level) = (Vec::new(), vec![block_on(describe(keys, String::new(), &io))?]);
    // On a disk the nodes' own metadata is as quick to read, and cannot be out of date.
    if is_remote
        && !level[0].is_array()
        && let Some(below) = consolidated(keys, &level[0], &io)?
    {
        all = level.drain(..).chain(below).collect();
    }
    for depth in 0.. {
        let groups: Vec<&Described> = level.iter().filter(|node| !node.is_array()).collect();
        if groups.is_empty() {
            break;
        }
        let folders: Vec<String> = groups.iter().map(|group| group.folder.clone()).collect();
        let inside = match keys.folders_in(&folders)? {
            Some(listed) => listed,
            None if depth > 0 || !levels(groups[0]).is_empty() => {
                groups.iter().copied().map(levels).collect()
            }
            None if groups[0].metadata.is_null() => vec![Vec::new()],
            None => bail!(
                Format,
                "HTTP has no listings, and this Zarr group has no consolidated metadata; write that with zarr.consolidate_metadata, or give the URL of one array"
            ),
        };
        let below = |(folder, names): (&String, Vec<String>)| {
            let shown =
                names.into_iter().filter(|name| !name.starts_with('.') && name != "__MACOSX");
            shown.map(|name| format!("{folder}{name}/")).collect::<Vec<_>>()
        };
        let next: Vec<String> = folders.iter().zip(inside).flat_map(below).collect();
        all.append(&mut level);
        check_interrupt()?;
        ensure!(
            next.is_empty() || depth < MOST_DEPTH && all.len() + next.len() <= MOST_NODES,
            Format,
            reason = Unsupported,
            "a Zarr store may have {MOST_NODES} groups and arrays, {MOST_DEPTH} deep; open one group of it"
        );
        let reads = stream::iter(next).map(|folder| describe(keys, folder, &io));
        level = block_on(reads.buffered(NODES_AT_ONCE).try_collect())?;
    }
    all.append(&mut level);
    ensure!(
        all.iter().any(|node| !node.metadata.is_null()),
        NotFound,
        "there is no Zarr store here: it has no zarr.json, .zgroup or .zarray"
    );
    Ok(all.into_iter().map(|node| (node.folder.clone(), node)).collect())
}
