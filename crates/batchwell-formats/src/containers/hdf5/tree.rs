//! Finding objects by path, through hard, soft and external links.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{Context, Result, ensure, error};
use batchwell_store::{Index, IndexKey, Io, Store, natural_order};

use super::{
    catalogue::{Body, Catalogue, Link, Object, REVISION},
    metadata,
};
use crate::{Attributes, Entry, Opener, array::Cells, captures, format::AllowedFolders};

/// HDF5's own limit on the links that one path may pass through.
const MOST_LINKS: u32 = 16;

pub(super) struct File {
    pub(super) store: Arc<dyn Store>,
    pub(super) index: Index,
    pub(super) catalogue: Catalogue,
    pub(super) opener: Arc<Opener>,
    pub(super) allowed_folders: AllowedFolders,
    /// The cells of each opened dataset, by its position. The fields of a compound share them.
    pub(super) cells: Mutex<HashMap<usize, Arc<dyn Cells>>>,
    /// The files that external links name.
    linked: Mutex<HashMap<String, Node>>,
}

/// An object in a file.
#[derive(Clone)]
pub(crate) struct Node {
    pub(super) file: Arc<File>,
    pub(super) position: usize,
}

impl Node {
    /// The root group of the file in `store`.
    pub(crate) fn root(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Self> {
        Self::open(store, opener, AllowedFolders::of(store.name(), opener))
    }

    fn open(
        store: &Arc<dyn Store>,
        opener: &Arc<Opener>,
        allowed_folders: AllowedFolders,
    ) -> Result<Self> {
        let key = IndexKey { source: &**store, kind: "hdf5", revision: REVISION };
        let index =
            opener.cache.get_or_build(key, |to| metadata::build(store.open(&Io::new())?, to))?;
        let catalogue: Catalogue = index.catalogue()?;
        let is_sound = |object: &Object| match &object.body {
            Body::Group(links) => links
                .iter()
                .all(|(_, link)| !matches!(link, Link::Hard(at) if *at >= catalogue.objects.len())),
            _ => true,
        };
        ensure!(
            !catalogue.objects.is_empty() && catalogue.objects.iter().all(is_sound),
            Format,
            "its index is damaged"
        );
        let (store, opener, cells, linked) =
            (store.clone(), opener.clone(), Mutex::default(), Mutex::default());
        Ok(Self {
            file: Arc::new(File {
                store,
                index,
                catalogue,
                opener,
                allowed_folders,
                cells,
                linked,
            }),
            position: 0,
        })
    }

    pub(super) fn object(&self) -> &Object {
        &self.file.catalogue.objects[self.position]
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        &self.object().attributes
    }

    /// The address that references to this object hold.
    pub(crate) fn address(&self) -> u64 {
        self.object().address
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.file.store
    }

    pub(crate) fn is_group(&self) -> bool {
        matches!(self.object().body, Body::Group(_))
    }

    fn links(&self) -> &[(String, Link)] {
        match &self.object().body {
            Body::Group(links) => links,
            _ => &[],
        }
    }

    /// The names of a group's members, in natural order.
    pub(crate) fn members(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.links().iter().map(|(name, _)| name.as_str()).collect();
        names.sort_by(|a, b| natural_order(a, b));
        names
    }

    /// The object at `path`. A path that starts with a slash counts from the root.
    pub(crate) fn get(&self, path: &str) -> Result<Option<Self>> {
        Ok(self.descend(path, &mut 0)?.and_then(|(node, rest)| rest.is_empty().then_some(node)))
    }

    /// Follows `path` until it ends or reaches a dataset. Returns the object and the rest of the
    /// path.
    pub(super) fn descend<'a>(
        &self,
        path: &'a str,
        followed: &mut u32,
    ) -> Result<Option<(Self, &'a str)>> {
        let mut node = Self {
            position: if path.starts_with('/') { 0 } else { self.position },
            ..self.clone()
        };
        let mut rest = path.trim_start_matches('/');
        loop {
            if let Body::Refused(refusal) = &node.object().body {
                return Err(refusal.to_error());
            }
            if rest.is_empty() || !node.is_group() {
                return Ok(Some((node, rest)));
            }
            let (name, after) = rest.split_once('/').unwrap_or((rest, ""));
            rest = after.trim_start_matches('/');
            match node.links().binary_search_by(|(known, _)| known.as_str().cmp(name)) {
                Ok(at) => node = node.follow(&node.links()[at].1, followed)?,
                Err(_) if name == "." => {}
                Err(_) => return Ok(None),
            }
        }
    }

    fn follow(&self, link: &Link, followed: &mut u32) -> Result<Self> {
        let (from, path) = match link {
            Link::Hard(position) => return Ok(Self { position: *position, ..self.clone() }),
            Link::Refused(refusal) => return Err(refusal.to_error()),
            Link::Soft(path) => (self.clone(), path),
            Link::External { file, path } => (self.linked_file(file)?, path),
        };
        *followed += 1;
        ensure!(
            *followed <= MOST_LINKS,
            Format,
            "it is a loop, or a chain of over {MOST_LINKS} links"
        );
        match from.descend(path, followed)? {
            Some((node, "")) => Ok(node),
            _ => Err(error!(
                Format,
                "it links to {path:?} in {}, which is not there",
                from.file.store.name()
            )),
        }
    }

    /// The root of another file that this one names.
    pub(super) fn linked_file(&self, name: &str) -> Result<Self> {
        let File { store, opener, allowed_folders, linked, .. } = &*self.file;
        let mut linked = linked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(root) = linked.get(name) {
            return Ok(root.clone());
        }
        let other = allowed_folders.open(store.name(), name)?;
        let root = Self::open(&other, opener, allowed_folders.clone()).in_file(|| other.name())?;
        Ok(linked.entry(name.into()).or_insert(root).clone())
    }

    /// The datasets that match `pattern`, through any links. This object is at `path`, and `rest`
    /// is the part of the pattern that is still to be matched.
    pub(super) fn matches(&self, pattern: &str, path: &str, rest: &str) -> Result<Vec<String>> {
        if !self.is_group() {
            let names =
                self.own_entries(path.trim_end_matches('/')).into_iter().map(|entry| entry.name);
            return Ok(names.filter(|name| captures(pattern, name).is_some()).collect());
        }
        let ((wanted, rest), mut found) = (rest.split_once('/').unwrap_or((rest, "")), Vec::new());
        for (name, _) in self.links().iter().filter(|(name, _)| captures(wanted, name).is_some()) {
            let path = format!("{path}{name}");
            if let Some(member) = self.get(name).at(|| format!("{path:?} cannot be read"))? {
                found.extend(member.matches(pattern, &(path + "/"), rest)?);
            }
        }
        Ok(found)
    }

    /// Every dataset under this group with its path, or the reason why a path leads nowhere.
    ///
    /// A group that several links lead to is listed once. A hard link's path is preferred.
    pub(crate) fn datasets(&self) -> Vec<(String, Result<Self>)> {
        let identity = |node: &Self| (node.file.store.name().to_owned(), node.position);
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let mut groups = std::collections::VecDeque::from([(String::new(), self.clone())]);
        while let Some((prefix, group)) = groups.pop_front() {
            if !seen.insert(identity(&group)) {
                continue;
            }
            for (name, link) in group.links() {
                let path = format!("{prefix}{name}");
                match group.follow(link, &mut 0) {
                    Ok(node) => match &node.object().body {
                        Body::Group(_) if matches!(link, Link::Hard(_)) => {
                            groups.push_front((path + "/", node))
                        }
                        Body::Group(_) => groups.push_back((path + "/", node)),
                        Body::Dataset(_) => found.push((path, Ok(node))),
                        Body::Refused(refusal) => found.push((path, Err(refusal.to_error()))),
                        Body::NamedType => {}
                    },
                    failure => found.push((path, failure)),
                }
            }
        }
        found.sort_by(|a, b| natural_order(&a.0, &b.0));
        found
    }

    /// An entry for every dataset under this group, and for each field of a compound one.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let of = |(path, node): (String, Result<Self>)| match node {
            Ok(node) => node.own_entries(&path),
            Err(refusal) => vec![Entry::new(path, Vec::new(), Err(refusal))],
        };
        self.datasets().into_iter().flat_map(of).collect()
    }
}
