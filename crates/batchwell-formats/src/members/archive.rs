//! The columns of a tar or zip file that has been indexed.

use std::{any::Any, collections::BTreeSet, sync::Arc};

use batchwell_column::{DType, Dense, Field, Kind, Result, Strings, bail, ensure, text};
use batchwell_engine::{ColumnOf, Repeated};
use batchwell_store::{Index, OneObject, Store, Table};
use serde::{Deserialize, Serialize};

use super::{
    form::{Arrays, Form},
    names::Names,
    reader::{Member, MemberReader, Members, Place},
    samples::{CELL_WORDS, Catalogue, Ending, member_of},
};
use crate::{Array, Contents, Entry, InferredTypes, Opener, format::no_such_column};

const KEY: &str = "__key__";
const FOLDER: &str = "__folder__";
/// Tar pads an archive to a multiple of 10 KiB.
const USUAL_GAP_BYTES: u64 = 16 << 10;

/// The endings of one or more archives, in the order of their first appearance.
#[derive(Clone, Serialize, Deserialize)]
struct Endings(Vec<(String, Option<Arrays>)>);

impl Endings {
    fn of(types: &dyn InferredTypes) -> Option<&Self> {
        (types as &dyn Any).downcast_ref()
    }
}

impl InferredTypes for Endings {
    fn is_like(&self, other: &dyn InferredTypes) -> bool {
        Self::of(other).is_some()
    }

    fn merge_from(&mut self, other: &dyn InferredTypes) {
        for (name, arrays) in Self::of(other).iter().flat_map(|other| &other.0) {
            match self.0.iter_mut().find(|(known, _)| known == name) {
                Some((_, known)) => {
                    known.iter_mut().zip(arrays).for_each(|(known, own)| known.merge(own))
                }
                None => self.0.push((name.clone(), arrays.clone())),
            }
        }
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

#[derive(Clone)]
struct Keys {
    ends: Table,
    bytes: Table,
}

impl Keys {
    fn rows(&self) -> u64 {
        self.ends.len() as u64
    }

    fn get(&self, row: u64) -> String {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        let key = self.bytes.as_ref().get(start as usize..self.ends[row as usize] as usize);
        String::from_utf8_lossy(key.unwrap_or_default()).into()
    }
}

/// Some columns of an archive. One that only other archives have has no table.
struct Cells {
    archive: String,
    keys: Keys,
    columns: Vec<(String, Option<Table>)>,
}

impl Members for Cells {
    fn rows(&self) -> u64 {
        self.keys.rows()
    }

    fn member(&self, column: usize, row: u64) -> Option<Member> {
        member_of(
            self.columns[column].1.as_ref()?.get(row as usize * CELL_WORDS..)?.get(..CELL_WORDS)?,
        )
    }

    fn name(&self, column: usize, row: u64) -> String {
        format!("{}: {}.{}", self.archive, self.keys.get(row), self.columns[column].0)
    }
}

struct Archive {
    name: String,
    /// The file itself, or the copy of its members in the cache.
    data: Arc<dyn Store>,
    keys: Keys,
    own: Vec<Ending<Table>>,
    endings: Endings,
    opener: Arc<Opener>,
}

pub(super) fn open(
    store: &Arc<dyn Store>,
    index: &Index,
    opener: &Arc<Opener>,
) -> Result<Box<dyn Contents>> {
    let Catalogue { key_ends, keys, columns, passed_over, unpacked, longest_gap: (start, len) } =
        index.catalogue()?;
    if len > USUAL_GAP_BYTES {
        opener.warn(format!(
            "{}: it has {} of zeros from byte {start} on, which is more than tar pads with; members may be lost, as after an interrupted download",
            store.name(),
            text::bytes(len)
        ));
    }
    if !passed_over.is_empty() {
        let names = text::names(&passed_over);
        opener.warn(format!(
            "{}: left out, since they are links or other special files: {names}",
            store.name()
        ));
    }
    let data = match unpacked.filter(|_| !columns.is_empty()) {
        Some((form, bytes)) => {
            opener.note_unpacked(store.name(), &form, bytes);
            index.bulk().unwrap_or_else(|_| store.clone())
        }
        None => store.clone(),
    };
    let loaded =
        |Ending { name, cells, arrays }| Ok(Ending { name, cells: index.table(cells)?, arrays });
    let own: Vec<Ending<Table>> = columns.into_iter().map(loaded).collect::<Result<_>>()?;
    Ok(Box::new(Archive {
        name: store.name().into(),
        data,
        keys: Keys { ends: index.table(key_ends)?, bytes: index.table(keys)? },
        endings: Endings(own.iter().map(|own| (own.name.clone(), own.arrays.clone())).collect()),
        own,
        opener: opener.clone(),
    }))
}

impl Archive {
    fn cells(&self, ending: &str) -> Option<&Table> {
        self.own.iter().find(|own| own.name == ending).map(|own| &own.cells)
    }

    fn form(&self, ending: &str) -> Result<(Field, Form)> {
        let found = self.endings.0.iter().find(|(known, _)| known == ending);
        let (_, arrays) = found.ok_or_else(|| no_such_column(ending, self))?;
        let form = Form::of(ending, arrays.as_ref(), &self.opener.options)?;
        Ok((form.field(ending, &self.opener.options), form))
    }

    fn key_column(&self) -> ColumnOf {
        let (named, described) = (self.keys.clone(), self.keys.clone());
        let describe = move |to: &mut batchwell_engine::Fingerprint| {
            to.numbers(&described.ends);
            to.numbers(&described.bytes);
        };
        Names::column(
            KEY,
            self.keys.rows(),
            Box::new(move |row| named.get(row)),
            Box::new(describe),
        )
    }

    /// The name of the folder that holds each sample, as a category.
    fn folder_column(&self) -> ColumnOf {
        let mut runs: Vec<(String, u64)> = Vec::new();
        for key in (0..self.keys.rows()).map(|row| self.keys.get(row)) {
            match (runs.last_mut(), key.rsplit('/').nth(1).unwrap_or_default()) {
                (Some((last, rows)), folder) if last == folder => *rows += 1,
                (_, folder) => runs.push((folder.into(), 1)),
            }
        }
        let names = Vec::from_iter(BTreeSet::from_iter(runs.iter().map(|(name, _)| &**name)));
        let codes: Vec<i64> = runs
            .iter()
            .map(|(name, _)| names.partition_point(|known| *known < &**name) as i64)
            .collect();
        let field = Field::category(FOLDER, Arc::new(Strings::from_text(names).into()));
        Repeated::column(
            field,
            Dense::from_slice(&codes).into(),
            runs.iter().map(|(_, rows)| *rows),
        )
    }
}

impl Contents for Archive {
    fn entries(&self) -> Vec<Entry> {
        let entry = |name: &str, kind| Entry::new(name, vec![self.keys.rows()], kind);
        let of_ending = |(name, _): &(String, _)| {
            let field = self.form(name).map(|(field, _)| field);
            let members = self
                .cells(name)
                .into_iter()
                .flat_map(|cells| cells.chunks(CELL_WORDS))
                .filter_map(member_of);
            Entry {
                stored_bytes: members.map(|member| member.range.end - member.range.start).sum(),
                is_json: field.as_ref().is_ok_and(|field| field.is_json),
                media: field.as_ref().ok().and_then(|field| Some(field.encoded.as_ref()?.media)),
                ..entry(name, field.map(|field| field.kind))
            }
        };
        let folder = Entry {
            is_category: true,
            is_default: false,
            ..entry(FOLDER, Ok(Kind::scalar(DType::I64)))
        };
        [entry(KEY, Ok(Kind::Text))]
            .into_iter()
            .chain(self.endings.0.iter().map(of_ending))
            .chain([folder])
            .collect()
    }

    fn absent_members(&self, name: &str) -> u64 {
        let present = |cells: &Table| cells.chunks(CELL_WORDS).filter_map(member_of).count() as u64;
        let is_ending = self.endings.0.iter().any(|(known, _)| known == name);
        if is_ending { self.keys.rows() - self.cells(name).map_or(0, present) } else { 0 }
    }

    fn inferred_types(&self) -> Option<&dyn InferredTypes> {
        Some(&self.endings)
    }

    fn adopt(&mut self, joint: &Arc<dyn InferredTypes>) {
        Endings::of(&**joint).into_iter().for_each(|joint| self.endings = joint.clone());
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "it holds samples, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        ensure!(
            !self.endings.0.is_empty(),
            Format,
            "it has no member with an extension, such as 0001.jpg, so it has no samples"
        );
        let endings = || names.iter().filter(|name| ![KEY, FOLDER].contains(&name.as_str()));
        let columns = endings().map(|name| (name.clone(), self.cells(name).cloned())).collect();
        let cells = Cells { archive: self.name.clone(), keys: self.keys.clone(), columns };
        let place =
            Place { objects: OneObject::of(self.data.clone()), is_remote: self.data.is_remote() };
        let forms = endings().map(|name| self.form(name)).collect::<Result<_>>()?;
        let mut members = MemberReader::columns(cells, place, forms).into_iter();
        let column = |name: &String| match &**name {
            KEY => Some(self.key_column()),
            FOLDER => Some(self.folder_column()),
            _ => members.next(),
        };
        Ok(names.iter().filter_map(column).collect())
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.columns(&[name.into()])?.remove(0), false))
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
