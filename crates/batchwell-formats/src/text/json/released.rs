//! The schema of JSON records as revision 2 of the index stored it. Portable indexes may still have it.

use serde::{Deserialize, Serialize};

use super::node::{Members, Node};
use crate::text::Sighting;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::text) struct ReleasedNode {
    seen: [Option<Sighting>; 5],
    has_null: bool,
    has_float: bool,
    has_negative: bool,
    has_large: bool,
    has_huge: bool,
    is_opaque: bool,
    items: Option<Box<ReleasedNode>>,
    members: Members<ReleasedNode>,
    count: u64,
    bytes: u64,
}

impl ReleasedNode {
    pub(in crate::text) fn upgraded(&self) -> Node {
        let mut members = Members::default();
        for (name, member) in &self.members.list {
            let position = members.find_or_add(name, 0);
            members.list[position].1 = member.upgraded();
        }
        Node {
            seen: self.seen.clone(),
            has_null: self.has_null,
            has_float: self.has_float,
            has_negative: self.has_negative,
            has_large: self.has_large,
            has_huge: self.has_huge,
            is_opaque: self.is_opaque,
            items: self.items.as_ref().map(|items| items.upgraded().into()),
            members,
            count: self.count,
            bytes: self.bytes,
            has_fraction: self.has_float,
            inexact: None,
        }
    }
}
