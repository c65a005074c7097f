//! Lists the objects that a pattern can reach, a folder at a time, and remembers what it has seen.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
    sync::{MutexGuard, PoisonError},
};

use batchwell_column::{ErrorKind, Result, error};
use futures_util::future::try_join_all;
use object_store::{ListResult, ObjectMeta, list::PaginatedListOptions};

use super::{Remote, address::Address, object::Object, retry::Failure};
use crate::{
    block_on,
    listing::sorted,
    pattern::{Pattern, Progress},
};

/// What is known of the buckets. All names are URLs, and a folder's ends in a slash.
#[derive(Default)]
pub(super) struct Known {
    /// The size and version of each object, so that opening it takes no request.
    pub(super) objects: BTreeMap<String, ObjectMeta>,
    folders: BTreeSet<String>,
    /// Each prefix that was listed, and whether that went down into its folders.
    listed: HashMap<String, bool>,
}

/// A prefix, and whether the folders under it are wanted too.
type Query = (String, bool);

impl Known {
    fn answers(&self, (prefix, is_deep): &Query) -> bool {
        let ends = (0..=prefix.len()).filter(|&end| prefix.is_char_boundary(end));
        let mut earlier = ends.filter_map(|end| Some((end, *self.listed.get(&prefix[..end])?)));
        earlier.any(|(end, was_deep)| match prefix[end..].find('/') {
            _ if was_deep => true,
            Some(slash) => !self.folders.contains(&prefix[..=end + slash]),
            None => !is_deep,
        })
    }
}

/// The names that start with `folder`, without it.
fn below<'a>(
    names: impl Iterator<Item = &'a String>,
    folder: &'a str,
) -> impl Iterator<Item = &'a str> {
    names.map_while(move |name| name.strip_prefix(folder))
}

impl Remote {
    pub(super) fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Every page of one listing. Each page is retried by itself.
    async fn pages(&self, bucket: &Address, (prefix, is_deep): &Query) -> Result<Vec<ListResult>> {
        let (mut pages, mut page_token) = (Vec::new(), None);
        let prefix = prefix[bucket.root.len() + 1..].to_owned();
        loop {
            let (prefix, delimiter) = (prefix.clone(), (!is_deep).then(|| "/".into()));
            let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
            let page = self.clients()?.request(bucket, move |client| {
                let (prefix, options) = (prefix.clone(), options.clone());
                async move {
                    let none = || Failure::Lasting(error!(Value, "HTTP has no listings"));
                    let prefix = Some(&*prefix).filter(|prefix| !prefix.is_empty());
                    Ok(client.listings.ok_or_else(none)?.list_paginated(prefix, options).await?)
                }
            });
            let page = page.await?;
            pages.push(page.result);
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(pages);
            }
        }
    }

    /// Makes those listings whose answers are not known yet, all at once.
    pub(super) fn learn(&self, bucket: &Address, mut queries: Vec<Query>) -> Result<()> {
        queries.retain(|query| !self.known().answers(query));
        let answers =
            block_on(try_join_all(queries.iter().map(|query| self.pages(bucket, query))))?;
        for ((prefix, is_deep), pages) in queries.into_iter().zip(answers) {
            let (mut objects, mut folders) = (Vec::new(), BTreeSet::new());
            for page in pages {
                let url = |key: &dyn std::fmt::Display| format!("{}/{key}", bucket.root);
                folders.extend(page.common_prefixes.iter().map(|folder| url(folder) + "/"));
                objects.extend(page.objects.into_iter().map(|own| (url(&own.location), own)));
            }
            let holders = objects
                .iter()
                .flat_map(|(url, _)| url.match_indices('/').map(|(slash, _)| &url[..=slash]));
            folders.extend(holders.collect::<BTreeSet<_>>().into_iter().map(String::from));
            let mut files = Vec::new();
            for (url, object) in objects {
                let is_marker = object.size == 0
                    && (url.len() < prefix.len()
                        || folders.contains(&format!("{url}/"))
                        || is_deep && self.marks_an_empty_folder(&url)?);
                files.extend((!is_marker).then_some((url, object)));
            }
            let known = &mut *self.known();
            known.objects.extend(files);
            known.folders.extend(folders);
            *known.listed.entry(prefix).or_default() |= is_deep;
        }
        Ok(())
    }

    /// Consoles mark a folder with an empty object whose name ends in a slash. `object_store` drops
    /// that slash, so only asking for the object tells it from an empty file.
    fn marks_an_empty_folder(&self, url: &str) -> Result<bool> {
        let name = url.rsplit('/').next().unwrap_or_default();
        if name.contains('.') || name.starts_with('_') {
            return Ok(false);
        }
        match Object::find(self, &Address::parse(url)?) {
            Err(failure) if failure.kind() == ErrorKind::NotFound => Ok(true),
            outcome => outcome.map(|_| false),
        }
    }

    /// The names of the folders directly in each of `folders`, which are empty or end in a slash.
    pub(crate) fn folders_in(
        &self,
        root: &str,
        folders: &[String],
    ) -> Result<Option<Vec<Vec<String>>>> {
        let bucket = Address::parse(root)?;
        if bucket.is_http() {
            return Ok(None);
        }
        let urls = || folders.iter().map(|folder| format!("{root}/{folder}"));
        self.learn(&bucket, urls().map(|url| (url, false)).collect())?;
        let known = self.known();
        let inside = |url: String| {
            let names = below(known.folders.range(url.clone()..), &url);
            let names = names.filter_map(|name| name.strip_suffix('/'));
            names.filter(|name| !name.contains('/')).map(String::from).collect()
        };
        Ok(Some(urls().map(inside).collect()))
    }

    /// The objects below `folder` that match `pattern`.
    pub(super) fn matches(
        &self,
        bucket: &Address,
        folder: &str,
        pattern: &Pattern,
    ) -> Result<Vec<PathBuf>> {
        let root = format!("{}/{}", bucket.root, Address::key_of(folder)?);
        let root = format!("{}/", root.trim_end_matches('/'));
        let (mut files, mut level) = (Vec::new(), vec![(root, pattern.start())]);
        // Lower folders are listed whole, which also answers the search for the marks of a table.
        let mut start = pattern.fixed_start();
        while !level.is_empty() {
            let query = |(folder, progress): &(String, Progress)| {
                (format!("{folder}{start}"), pattern.has_any_depth(progress))
            };
            self.learn(bucket, level.iter().map(query).collect())?;
            let (known, mut next) = (self.known(), Vec::new());
            for (folder, progress) in &level {
                let objects = known.objects.range(folder.clone()..).map(|(url, _)| url);
                let is_deep = pattern.has_any_depth(progress);
                let names = below(objects, folder).filter(|name| is_deep || !name.contains('/'));
                let matching = names.filter(|name| pattern.matches_from(progress, name));
                files.extend(matching.map(|name| PathBuf::from(format!("{folder}{name}"))));
                let folders = below(known.folders.range(folder.clone()..), folder);
                for name in folders.filter(|_| !is_deep).filter_map(|name| name.strip_suffix('/')) {
                    let progress = pattern.after(progress, name);
                    if !name.contains('/') && pattern.may_continue(&progress) {
                        next.push((format!("{folder}{name}/"), progress));
                    }
                }
            }
            (level, start) = (next, "");
        }
        Ok(sorted(files))
    }
}
