//! An open text file, and the schema of its records.

use std::{any::Any, sync::Arc};

use batchwell_column::{DType, Field, Kind, Result, bail};
use batchwell_engine::ColumnOf;
use batchwell_store::{Index, IndexKey, Io, Store};
use serde::{Deserialize, Serialize};

use super::{
    Family, Parser, csv, ctf, edges,
    index::{Catalogue, Place, REVISION, Source},
    json, lines, reader,
};
use crate::{
    Array, Contents, Entry, InferredTypes, Opener, Skipped, extension, format::no_such_column,
};

/// The columns and types that were found in the records of one or more files. The index stores it,
/// so its layout is frozen.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Schema(pub(super) Survey);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Survey {
    /// JSON as revision 2 stored it. It becomes [`Survey::Json`] when the index is opened.
    ReleasedJson(json::ReleasedNode),
    Csv(csv::Tallies),
    Ctf(ctf::Streams),
    Lines,
    /// An edge list as revision 2 stored it. It becomes [`Survey::Edges`] when the index is opened.
    ReleasedEdges(Vec<edges::Class>),
    Edges(edges::Columns),
    Json(json::Node),
}

impl Schema {
    /// Merges in the schema of other records, if they are of the same format.
    pub(crate) fn merge(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (Survey::Json(own), Survey::Json(other)) => own.merge(other),
            (Survey::Csv(own), Survey::Csv(other)) => own.merge(other),
            (Survey::Ctf(own), Survey::Ctf(other)) => own.merge(other),
            (Survey::Edges(own), Survey::Edges(other)) => own.merge(other),
            _ => {}
        }
    }

    /// Checks the limits on columns again after a merge, since chunks that are each within them may
    /// exceed them together.
    pub(super) fn check_width(&self) -> Result<()> {
        match &self.0 {
            Survey::Json(node) => node.check_keys(),
            Survey::Ctf(streams) => streams.check_count(),
            _ => Ok(()),
        }
    }

    fn of(types: &dyn InferredTypes) -> Option<&Self> {
        (types as &dyn Any).downcast_ref()
    }
}

impl InferredTypes for Schema {
    fn is_like(&self, other: &dyn InferredTypes) -> bool {
        let variant = |schema: &Self| std::mem::discriminant(&schema.0);
        Self::of(other).map(variant) == Some(variant(self))
    }

    fn merge_from(&mut self, other: &dyn InferredTypes) {
        Self::of(other).into_iter().for_each(|other| self.merge(other));
    }

    fn boxed(&self) -> Box<dyn InferredTypes> {
        Box::new(self.clone())
    }

    fn saved(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    fn restored(&self, saved: &[u8]) -> Option<Arc<dyn InferredTypes>> {
        Some(Arc::new(postcard::from_bytes::<Self>(saved).ok()?))
    }
}

pub(super) struct RecordFile {
    pub(super) store: Arc<dyn Store>,
    pub(super) index: Index,
    pub(super) catalogue: Catalogue,
    rows: u64,
    /// The merged schema of all files that are joined with this one.
    joint: Option<Arc<Schema>>,
    pub(super) opener: Arc<Opener>,
}

pub(super) fn open(
    store: &Arc<dyn Store>,
    opener: &Arc<Opener>,
    family: Family,
) -> Result<Box<dyn Contents>> {
    let (options, name) = (&opener.options, store.name());
    options.text.check()?;
    // Only in an edge list, or where records are skipped, does a column's type decide which there are.
    let uses_types = options.text.skips_errors || family == Family::Edges;
    let family_key = match family {
        Family::Json => "Json",
        Family::Csv => "Csv",
        Family::Lines => "Lines",
        Family::Ctf => "Ctf",
        Family::Edges => "Edges",
    };
    let kind = options.text_index_key(family_key, uses_types);
    let build = |writer: &mut _| {
        Source { file: &*store.open(&Io::new())?, name, family, opener }.index(writer)
    };
    let index = opener
        .cache
        .get_or_build(IndexKey { source: &**store, kind: &kind, revision: REVISION }, build)?;
    let mut catalogue: Catalogue = index.catalogue()?;
    catalogue.schema.0 = match catalogue.schema.0 {
        Survey::ReleasedJson(node) => Survey::Json(node.upgraded()),
        Survey::ReleasedEdges(classes) => Survey::Edges(edges::Columns::released(&classes)),
        present => present,
    };
    match &mut catalogue.schema.0 {
        Survey::Json(node) => node.set_file(&name.into()),
        Survey::Csv(tallies) => tallies.set_file(&name.into()),
        Survey::Ctf(streams) => streams.set_file(&name.into()),
        Survey::Edges(columns) => columns.set_file(&name.into()),
        _ => {}
    }
    catalogue.warnings.iter().for_each(|warning| opener.warn(format!("{name}: {warning}")));
    if let Place::Copy(copy, form) = &catalogue.place {
        opener.note_unpacked(name, form, copy.bytes());
    }
    if let Some((line, reason)) = catalogue.skipped.first() {
        let count = catalogue.skipped_count;
        opener.warn(format!("{name}: bad records are left out, {count} in all, and ds.skipped lists them. The first is on line {line}: {reason}"));
    }
    let rows = catalogue.spans.bytes() / 8;
    Ok(Box::new(RecordFile {
        store: store.clone(),
        index,
        catalogue,
        rows,
        joint: None,
        opener: opener.clone(),
    }))
}

impl RecordFile {
    fn joint(&self) -> &Survey {
        &self.joint.as_deref().unwrap_or(&self.catalogue.schema).0
    }

    /// Each column's name, and whether it is taken by default.
    fn names(&self) -> Vec<(String, bool)> {
        match (self.joint(), &self.catalogue.schema.0) {
            (Survey::Json(root), _) => json::names(root, &self.opener.options),
            (Survey::Ctf(streams), _) => {
                let key = (self.catalogue.keys.bytes() > 0).then(|| (ctf::KEY.into(), true));
                key.into_iter()
                    .chain(streams.names())
                    .chain([(ctf::SAMPLES.into(), false)])
                    .collect()
            }
            (_, Survey::Csv(own)) => own.names(),
            (_, Survey::Edges(own)) => (0..own.len()).map(|at| (edges::name(at), true)).collect(),
            _ => vec![(lines::COLUMN.into(), true)],
        }
    }

    /// A parser for the named columns. Warnings about them go to `warn`.
    fn parser(&self, names: &[String], warn: &dyn Fn(String)) -> Result<Parser> {
        let options = &self.opener.options;
        match (self.joint(), &self.catalogue.schema.0, &self.catalogue.csv) {
            (Survey::Json(joint), Survey::Json(own), _) => {
                json::parser(joint, own, names, options, warn)
            }
            (Survey::Csv(joint), Survey::Csv(own), Some(layout)) => {
                csv::parser(layout, (joint, own), names, options, warn)
            }
            (Survey::Ctf(joint), Survey::Ctf(own), _) => {
                ctf::parser(joint, own, names, options, warn)
            }
            (Survey::Edges(joint), Survey::Edges(own), _) => {
                edges::parser((joint, own), names, options, reader::text_bytes(self)?, warn)
            }
            _ => Ok(lines::parser(names, reader::text_bytes(self)?)),
        }
    }

    fn columns_named(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        let known: std::collections::HashSet<String> =
            self.names().into_iter().map(|(name, _)| name).collect();
        let is_in_list = |name: &str| matches!(self.joint(), Survey::Json(root) if root.list_member(name).is_some());
        if let Some(unknown) = names.iter().find(|name| !known.contains(*name) && !is_in_list(name))
        {
            return Err(no_such_column(unknown, self));
        }
        let parsed: Vec<String> =
            names.iter().filter(|name| self.stored(name).is_none()).cloned().collect();
        let parser = self.parser(&parsed, &|warning| self.opener.warn(warning))?;
        let stored = |name: &String| {
            self.stored(name).map(|(stream, dtype)| stream.numbers(&self.index, dtype)).transpose()
        };
        reader::columns(
            self,
            parser,
            names.iter().map(|name| Ok((name.clone(), stored(name)?))).collect::<Result<_>>()?,
        )
    }

    /// Warns if a `.json` file is one document that seems to hold a whole table.
    fn warn_of_document(&self) {
        let (options, name) = (&self.opener.options, self.store.name());
        let is_document = self.rows == 1
            && self.joint.is_none()
            && options.format.is_none()
            && options.text.field.is_none()
            && extension(name.as_ref()) == "json";
        if let (Survey::Json(root), true) = (self.joint(), is_document)
            && let Some(advice) = json::advice_for_document(root)
        {
            self.opener.warn(format!(
                "{name} is one JSON document, and so one row; {advice}, and format=\"jsonl\" silences this"
            ));
        }
    }

    /// The values of a column that the index stores, so that it needs no parsing.
    fn stored(&self, name: &str) -> Option<(&crate::unpacked::Unpacked, DType)> {
        match (self.joint(), name) {
            (Survey::Ctf(streams), _) if streams.names().any(|(known, _)| known == name) => None,
            (Survey::Ctf(_), ctf::KEY) => Some((&self.catalogue.keys, DType::I64)),
            (Survey::Ctf(_), ctf::SAMPLES) => Some((&self.catalogue.samples, DType::I32)),
            _ => None,
        }
    }
}

impl Contents for RecordFile {
    fn entries(&self) -> Vec<Entry> {
        let names = self.names();
        let field = |name: &String| match self.stored(name) {
            Some((_, dtype)) => Ok((Field::new(name, Kind::scalar(dtype)), 0.0)),
            None => self
                .parser(std::slice::from_ref(name), &drop)
                .map(|(_, mut columns)| columns.remove(0)),
        };
        let entry = |(name, is_default): &(String, bool)| {
            let found = field(name);
            let (is_json, stored_bytes) =
                found.as_ref().map_or((false, 0), |(field, bytes)| (field.is_json, *bytes as u64));
            Entry {
                is_default: *is_default,
                is_json,
                stored_bytes,
                ..Entry::new(name, vec![self.rows], found.map(|(field, _)| field.kind))
            }
        };
        names.iter().map(entry).collect()
    }

    fn default_columns(&self) -> Option<Vec<String>> {
        Some(
            self.names()
                .into_iter()
                .filter(|(_, is_default)| *is_default)
                .map(|(name, _)| name)
                .collect(),
        )
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "it holds records, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        self.warn_of_document();
        self.columns_named(names)
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.columns_named(&[name.into()])?.remove(0), false))
    }

    fn is_plain_container(&self) -> bool {
        false
    }

    fn borrows(&self, name: &str) -> bool {
        let is_absent =
            |own: &json::Node| own.list_member(name).is_none() && own.path(name).is_none();
        self.rows > 0 && matches!(&self.catalogue.schema.0, Survey::Json(own) if is_absent(own))
    }

    fn inferred_types(&self) -> Option<&dyn InferredTypes> {
        Some(&self.catalogue.schema)
    }

    fn adopt(&mut self, joint: &Arc<dyn InferredTypes>) {
        self.joint = (joint.clone() as Arc<dyn Any + Send + Sync>).downcast().ok();
    }

    fn skipped(&self) -> (Vec<Skipped>, u64) {
        let file: Arc<str> = self.store.name().into();
        let each = self.catalogue.skipped.iter().map(|(line, reason)| Skipped {
            file: file.clone(),
            line: *line,
            reason: reason.clone(),
        });
        (each.collect(), self.catalogue.skipped_count)
    }
}
