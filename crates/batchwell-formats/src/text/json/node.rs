//! The schema of JSON records, as a tree with a node for each key path.
//!
//! The index stores these types, so their layout is frozen.

use std::{collections::HashMap, sync::Arc};

use batchwell_column::{Result, ensure, float_keeps_digits};
use jiter::{Jiter, Peek};
use serde::{Deserialize, Serialize};

use super::invalid;
use crate::text::{MOST_COLUMNS, Sighting};

/// A nested object with more keys than this is a map, whose keys are data and not columns.
const MOST_INNER_KEYS: usize = 1000;
/// Values that are nested deeper than this are not inspected.
const MOST_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Bool,
    Number,
    Text,
    List,
    Object,
}

impl Class {
    const ALL: [Self; 5] = [Self::Bool, Self::Number, Self::Text, Self::List, Self::Object];

    pub(super) fn noun(self) -> &'static str {
        ["a boolean", "a number", "a string", "a list", "an object"][self as usize]
    }
}

/// Values by name, in order of first appearance. Most records have their keys in that order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Members<T> {
    pub(super) list: Vec<(String, T)>,
    positions: HashMap<String, usize>,
}

impl<T: Default> Members<T> {
    #[inline]
    pub(super) fn find(&self, name: &str, guess: usize) -> Option<usize> {
        match self.list.get(guess) {
            Some((known, _)) if known == name => Some(guess),
            _ if self.list.len() <= 8 => self.list.iter().position(|(known, _)| known == name),
            _ => self.positions.get(name).copied(),
        }
    }

    #[inline]
    pub(super) fn find_or_add(&mut self, name: &str, guess: usize) -> usize {
        self.find(name, guess).unwrap_or_else(|| {
            self.positions.insert(name.into(), self.list.len());
            self.list.push((name.into(), T::default()));
            self.list.len() - 1
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::text) struct Node {
    pub(super) seen: [Option<Sighting>; 5],
    pub(super) has_null: bool,
    pub(super) has_float: bool,
    pub(super) has_negative: bool,
    /// Whether an integer overflows int64. A huge one overflows uint64 too.
    pub(super) has_large: bool,
    pub(super) has_huge: bool,
    /// Whether values here are served whole, so that their insides are not inspected.
    pub(super) is_opaque: bool,
    pub(super) items: Option<Box<Node>>,
    pub(super) members: Members<Node>,
    pub(super) count: u64,
    /// The total size of the values' JSON text.
    pub(super) bytes: u64,
    /// Whether a float is anything but a small whole number, such as `5.0`.
    pub(super) has_fraction: bool,
    /// The first integer that a float64 would round.
    pub(super) inexact: Option<Sighting>,
}

impl Node {
    pub(super) fn classes(&self) -> impl Iterator<Item = (Class, &Sighting)> {
        Class::ALL
            .into_iter()
            .zip(&self.seen)
            .filter_map(|(class, seen)| Some((class, seen.as_ref()?)))
    }

    /// Whether its integers need uint64, or `None` if no type holds them all.
    pub(super) fn is_unsigned(&self) -> Option<bool> {
        (!(self.has_huge || self.has_large && self.has_negative)).then_some(self.has_large)
    }

    /// The keys that lead to the column `name`, and its node. A key may have slashes of its own.
    pub(in crate::text) fn path(&self, name: &str) -> Option<(Vec<&str>, &Self)> {
        let ends = std::iter::once(name.len()).chain(name.match_indices('/').map(|(end, _)| end));
        ends.into_iter().find_map(|end| {
            let (key, node) = &self.members.list[self.members.find(&name[..end], 0)?];
            let (mut keys, node) =
                if end == name.len() { (Vec::new(), node) } else { node.path(&name[end + 1..])? };
            keys.insert(0, key);
            Some((keys, node))
        })
    }

    /// The column `name`, if it is a member of the objects in a list. The result has the keys that
    /// lead to the list, those that lead on from its objects, and a list node of the members alone.
    pub(in crate::text) fn list_member(&self, name: &str) -> Option<(Vec<&str>, Vec<&str>, Self)> {
        name.match_indices('/').find_map(|(end, _)| {
            let (outer, list) = self.path(&name[..end]).filter(|(_, list)| list.items.is_some())?;
            let (inner, members) = list.members_in_items(&name[end + 1..])?;
            Some((outer, inner, members))
        })
    }

    fn members_in_items(&self, name: &str) -> Option<(Vec<&str>, Self)> {
        let items = self.items.as_deref()?;
        let through_list = || {
            let (outer, inner, list) = items.list_member(name)?;
            Some(([outer, inner].concat(), list))
        };
        let direct = items.path(name).map(|(keys, member)| (keys, member.clone()));
        let (keys, mut member) =
            direct.or_else(through_list).or_else(|| items.members_in_items(name))?;
        member.has_null |= member.count < items.count;
        let (seen, items) = (self.seen.clone(), Some(member.into()));
        Some((
            keys,
            Self { seen, items, has_null: self.has_null, count: self.count, ..Self::default() },
        ))
    }

    /// Adds the next value to the schema. `depth` counts the lists and objects around it.
    pub(super) fn observe(
        &mut self,
        json: &mut Jiter<'_>,
        peek: Peek,
        depth: usize,
        here: &mut dyn FnMut() -> Sighting,
    ) -> Result<()> {
        let start = json.current_index();
        self.is_opaque |= depth >= MOST_DEPTH;
        let class = match peek {
            Peek::Null => {
                self.has_null = true;
                json.known_null().map(|()| None)
            }
            Peek::True | Peek::False => json.known_bool(peek).map(|_| Some(Class::Bool)),
            Peek::String => json.known_str().map(|_| Some(Class::Text)),
            Peek::Array | Peek::Object if self.is_opaque => json
                .known_skip(peek)
                .map(|()| Some(if peek == Peek::Array { Class::List } else { Class::Object })),
            Peek::Array => Ok(self.observe_list(json, depth, here).map(|()| Some(Class::List))?),
            Peek::Object => {
                Ok(self.observe_object(json, depth, here).map(|()| Some(Class::Object))?)
            }
            _ if peek.is_num() => json
                .known_number_bytes(peek)
                .map(|number| self.observe_number(number, here))
                .map(|()| Some(Class::Number)),
            _ => json.known_skip(peek).map(|()| None),
        };
        if let Some(class) = class.map_err(invalid)? {
            self.seen[class as usize].get_or_insert_with(here);
        }
        self.count += 1;
        self.bytes += (json.current_index() - start) as u64;
        Ok(())
    }

    #[inline]
    fn observe_number(&mut self, number: &[u8], here: &mut dyn FnMut() -> Sighting) {
        let digits = number.strip_prefix(b"-");
        self.has_negative |= digits.is_some();
        if !digits.unwrap_or(number).iter().all(u8::is_ascii_digit) {
            self.has_float = true;
            self.has_fraction |= number.len() > 17 || !number.ends_with(b".0");
        } else if number.len() > 15 {
            if fast_float2::parse(number).is_ok_and(|value| !float_keeps_digits(value, number)) {
                self.inexact.get_or_insert_with(here);
            }
            let value = std::str::from_utf8(number)
                .ok()
                .and_then(|text| text.parse::<i128>().ok())
                .unwrap_or(i128::MAX);
            self.has_large |= i64::try_from(value).is_err();
            self.has_huge |= value > u64::MAX.into();
        }
    }

    fn observe_list(
        &mut self,
        json: &mut Jiter<'_>,
        depth: usize,
        here: &mut dyn FnMut() -> Sighting,
    ) -> Result<()> {
        let (items, mut next) =
            (self.items.get_or_insert_default(), json.known_array().map_err(invalid)?);
        while let Some(peek) = next {
            items.observe(json, peek, depth + 1, here)?;
            next = json.array_step().map_err(invalid)?;
        }
        Ok(())
    }

    fn observe_object(
        &mut self,
        json: &mut Jiter<'_>,
        depth: usize,
        here: &mut dyn FnMut() -> Sighting,
    ) -> Result<()> {
        let mut next =
            json.known_object().map_err(invalid)?.map(|key| self.members.find_or_add(key, 0));
        while let Some(position) = next {
            let peek = json.peek().map_err(invalid)?;
            self.members.list[position].1.observe(json, peek, depth + 1, here)?;
            next = json
                .next_key()
                .map_err(invalid)?
                .map(|key| self.members.find_or_add(key, position + 1));
        }
        if depth == 0 {
            return self.check_keys();
        }
        self.forget_if_map();
        Ok(())
    }

    pub(in crate::text) fn check_keys(&self) -> Result<()> {
        ensure!(
            self.members.list.len() <= MOST_COLUMNS,
            Format,
            "the records have over {MOST_COLUMNS} different keys; put data in values"
        );
        Ok(())
    }

    fn forget_if_map(&mut self) {
        if self.is_opaque || self.members.list.len() > MOST_INNER_KEYS {
            (self.is_opaque, self.members) = (true, Members::default());
        }
    }

    pub(in crate::text) fn merge(&mut self, other: &Self) {
        self.seen
            .iter_mut()
            .zip(&other.seen)
            .for_each(|(own, other)| *own = own.take().or_else(|| other.clone()));
        self.has_null |= other.has_null;
        self.has_float |= other.has_float;
        self.has_fraction |= other.has_fraction;
        self.inexact = self.inexact.take().or_else(|| other.inexact.clone());
        self.has_negative |= other.has_negative;
        self.has_large |= other.has_large;
        self.has_huge |= other.has_huge;
        self.is_opaque |= other.is_opaque;
        (self.count, self.bytes) = (self.count + other.count, self.bytes + other.bytes);
        if let Some(items) = &other.items {
            let own = self.items.get_or_insert_default();
            own.merge(items);
            own.forget_if_map();
        }
        for (guess, (name, member)) in other.members.list.iter().enumerate() {
            let position = self.members.find_or_add(name, guess);
            self.members.list[position].1.merge(member);
            self.members.list[position].1.forget_if_map();
        }
    }

    pub(in crate::text) fn set_file(&mut self, file: &Arc<str>) {
        let sightings = self.seen.iter_mut().chain([&mut self.inexact]).flatten();
        sightings.for_each(|seen| seen.file = Some(file.clone()));
        self.items.iter_mut().for_each(|items| items.set_file(file));
        self.members.list.iter_mut().for_each(|(_, member)| member.set_file(file));
    }
}
