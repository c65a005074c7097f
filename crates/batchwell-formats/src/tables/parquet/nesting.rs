//! Checks the depth of a footer's schema before the `parquet` crate builds it by recursion.
//!
//! The footer is a struct in Thrift's compact encoding. Its field 2 lists the nodes of the schema
//! depth first, and field 5 of each is its number of children.

use batchwell_column::{Result, ensure};

use crate::bytes::Bytes;

const MOST_DEPTH: usize = 64;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

struct Thrift<'a>(Bytes<'a>);

impl Thrift<'_> {
    fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.0.u8().ok()?;
            number |= u64::from(byte & 127) << shift;
            if byte < 128 {
                return Some(number);
            }
        }
        None
    }

    /// The number and type of the field after `last`. Type 0 ends the struct.
    fn field(&mut self, last: u64) -> Option<(u64, u8)> {
        let head = self.0.u8().ok()?;
        match head >> 4 {
            0 if head != 0 => Some((self.unsigned()? / 2, head)),
            step => Some((last.wrapping_add(step.into()), head & 15)),
        }
    }

    /// The length of a list, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = self.0.u8().ok()?;
        Some((if head >> 4 == 15 { self.unsigned()? } else { u64::from(head >> 4) }, head & 15))
    }

    /// Walks the fields of a struct. `read` returns true if it consumed a field's value, which is
    /// otherwise skipped.
    fn fields(
        &mut self,
        depth: usize,
        mut read: impl FnMut(&mut Self, u64) -> Option<bool>,
    ) -> Option<()> {
        let mut last = 0;
        while let (number, kind @ 1..) = self.field(last)? {
            // Types 1 and 2 are the booleans, whose value is in the type.
            if !read(self, number)? && kind > 2 {
                self.skip(kind, depth)?;
            }
            last = number;
        }
        Some(())
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let depth = (depth < MOST_DEPTH).then_some(depth + 1)?;
        let len = match kind {
            1..=3 => 1,
            4..=6 => return self.unsigned().map(drop),
            7 => 8,
            8 => self.unsigned()?,
            LIST => {
                let (len, items) = self.list()?;
                return (0..len).try_for_each(|_| self.skip(items, depth));
            }
            STRUCT => return self.fields(depth, |_, _| Some(false)),
            _ => return None,
        };
        self.0.take(len as usize).ok().map(drop)
    }

    /// The depth of the schema whose list of nodes comes next.
    fn depth(&mut self) -> Option<usize> {
        let (mut unfinished, mut deepest) = (Vec::<u64>::new(), 0);
        for _ in 0..self.list()?.0 {
            while unfinished.pop_if(|children| *children == 0).is_some() {}
            unfinished.last_mut().into_iter().for_each(|children| *children -= 1);
            let mut children = 0;
            self.fields(0, |node, number| match number {
                5 => node.unsigned().map(|zigzag| children = zigzag / 2).map(|()| true),
                _ => Some(false),
            })?;
            deepest = deepest.max(unfinished.len());
            unfinished.push(children);
        }
        Some(deepest)
    }
}

/// Refuses a schema that nests too deep, or that cannot be parsed to its end.
pub(super) fn check(footer: &[u8]) -> Result<()> {
    let mut depth = None;
    // Only the schema matters, so the walk stops after it.
    Thrift(Bytes(footer)).fields(0, |footer, number| match number {
        2 => {
            depth = footer.depth();
            None
        }
        _ => Some(false),
    });
    ensure!(depth.is_some(), Format, "its schema is damaged");
    ensure!(
        depth <= Some(MOST_DEPTH),
        Format,
        "its columns nest over {MOST_DEPTH} deep; flatten them"
    );
    Ok(())
}
