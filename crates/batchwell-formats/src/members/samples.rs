//! Groups the members of an archive into samples by WebDataset's rule, and writes its index.
//!
//! A member's key is its path up to the first dot after the last slash. The rest, in lower case, is
//! its ending. The members of one key make a row, and each ending makes a column.

use std::{collections::HashMap, io::Read};

use batchwell_column::{Result, ensure, text};
use batchwell_store::{IndexWriter, TableRef};
use serde::{Deserialize, Serialize};

use super::{
    form::{Arrays, last_part},
    reader::Member,
};
use crate::containers::npy::Numbers;

/// An archive with more endings has names such as `cat.123.jpg`, and no samples.
const MOST_ENDINGS: usize = 256;
const MOST_MEMBER_BYTES: u64 = u32::MAX as u64;
/// The words for each cell: its address, its stored size with the flags, and its inflated size with its CRC-32.
pub(super) const CELL_WORDS: usize = 3;
const ABSENT: u64 = u64::MAX;
const IS_DEFLATED: u64 = 1 << 63;
const HAS_CRC: u64 = 1 << 62;

/// The index of an archive. Portable indexes hold it, so it is a frozen stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Catalogue {
    /// Where each key ends among the bytes of `keys`.
    pub(super) key_ends: TableRef,
    pub(super) keys: TableRef,
    pub(super) columns: Vec<Ending<TableRef>>,
    /// The members that are left out though they may be data, such as links.
    pub(super) passed_over: Vec<String>,
    /// For a compressed tar file, the compression, and the bytes of the copy in the index's bulk.
    pub(super) unpacked: Option<(String, u64)>,
    /// The place and the length of the longest run of zeros outside the members.
    pub(super) longest_gap: (u64, u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ending<Cells> {
    pub(super) name: String,
    pub(super) cells: Cells,
    pub(super) arrays: Option<Arrays>,
}

pub(super) fn member_of(cell: &[u64]) -> Option<Member> {
    let &[address, stored, inflated] = cell else { return None };
    (address != ABSENT).then(|| Member {
        object: 0,
        range: address..address.saturating_add(stored & MOST_MEMBER_BYTES),
        inflated: (stored & IS_DEFLATED != 0).then_some(inflated >> 32),
        crc: (stored & HAS_CRC != 0).then_some(inflated as u32),
    })
}

/// The key and the ending of a member, unless it is hidden, is a note or has no ending.
pub(super) fn split_name(path: &str) -> Option<(&str, String)> {
    let is_hidden =
        |part: &str| part.starts_with('.') && !matches!(part, "." | "..") || part == "__MACOSX";
    let first = path.split('/').next()?;
    if path.split('/').any(is_hidden)
        || first.len() >= 4 && first.starts_with("__") && first.ends_with("__")
    {
        return None;
    }
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    let dot = start + path[start..].find('.')?;
    let is_note = ["readme", "license", "licence"]
        .iter()
        .any(|own| path[start..dot].eq_ignore_ascii_case(own));
    (dot + 1 < path.len() && !is_note).then(|| (&path[..dot], path[dot + 1..].to_lowercase()))
}

#[derive(Default)]
pub(super) struct Samples {
    keys: Vec<u8>,
    key_ends: Vec<u64>,
    /// The row of each key, where the members of a sample need not be neighbours.
    rows: Option<HashMap<String, usize>>,
    columns: Vec<Ending<Vec<u64>>>,
    passed_over: Vec<String>,
    pub(super) unpacked: Option<(String, u64)>,
    pub(super) longest_gap: (u64, u64),
}

impl Samples {
    /// For a zip file, whose members are in no useful order.
    pub(super) fn in_any_order() -> Self {
        Self { rows: Some(HashMap::new()), ..Self::default() }
    }

    pub(super) fn pass_over(&mut self, path: &str) {
        self.passed_over.extend((self.passed_over.len() < 21).then(|| path.into()));
    }

    pub(super) fn note_gap(&mut self, start: u64, end: u64) {
        if end.saturating_sub(start) > self.longest_gap.1 {
            self.longest_gap = (start, end - start);
        }
    }

    fn row(&mut self, key: &str) -> usize {
        let count = self.key_ends.len();
        let row = match &mut self.rows {
            Some(rows) => *rows.entry(key.into()).or_insert(count),
            None => {
                let start = count.checked_sub(2).map_or(0, |before| self.key_ends[before] as usize);
                count - usize::from(count > 0 && &self.keys[start..] == key.as_bytes())
            }
        };
        if row == count {
            self.keys.extend(key.as_bytes());
            self.key_ends.push(self.keys.len() as u64);
        }
        row
    }

    /// Adds a member that [`split_name`] accepts. Only the header of an array is read from `contents`.
    pub(super) fn add(
        &mut self,
        (key, ending): (&str, String),
        member: &Member,
        mut contents: impl Read,
    ) -> Result<()> {
        let (row, stored) = (self.row(key), member.range.end - member.range.start);
        let path = format!("{key}.{ending}");
        ensure!(
            stored.max(member.inflated.unwrap_or(0)) <= MOST_MEMBER_BYTES,
            Format,
            reason = Unsupported,
            "its member {path:?} is larger than 4 GiB, which is the limit; unpack the archive"
        );
        let arrays =
            (last_part(&ending) == "npy").then(|| Arrays::of(Numbers::read(&mut contents), &path));
        let nth = self.columns.iter().position(|known| known.name == ending).unwrap_or_else(|| {
            self.columns.push(Ending { name: ending, cells: Vec::new(), arrays: arrays.clone() });
            self.columns.len() - 1
        });
        ensure!(
            self.columns.len() <= MOST_ENDINGS,
            Format,
            reason = Unsupported,
            "its members have more than {MOST_ENDINGS} extensions, such as {}. All that follows the first dot of a name is its extension; unpack the archive, and open the folder",
            text::names(self.columns.iter().rev().take(3).map(|column| &column.name))
        );
        let column = &mut self.columns[nth];
        column.arrays.iter_mut().zip(&arrays).for_each(|(known, own)| known.merge(own));
        column.cells.resize(column.cells.len().max((row + 1) * CELL_WORDS), ABSENT);
        let cell = &mut column.cells[row * CELL_WORDS..][..CELL_WORDS];
        ensure!(
            cell[0] == ABSENT,
            Format,
            "it has the member {path:?} twice in one sample; write the archive again without one"
        );
        let flags = member.inflated.map_or(0, |_| IS_DEFLATED) | member.crc.map_or(0, |_| HAS_CRC);
        let inflated = member.inflated.unwrap_or(0) << 32 | u64::from(member.crc.unwrap_or(0));
        cell.copy_from_slice(&[member.range.start, stored | flags, inflated]);
        Ok(())
    }

    pub(super) fn finish(self, writer: &mut IndexWriter) -> Catalogue {
        let Self { keys, key_ends, columns, passed_over, unpacked, longest_gap, .. } = self;
        let (keys, key_ends) =
            (writer.table(&bytemuck::pod_collect_to_vec(&keys)), writer.table(&key_ends));
        let saved = |Ending { name, cells, arrays }: Ending<Vec<u64>>| Ending {
            name,
            cells: writer.table(&cells),
            arrays,
        };
        Catalogue {
            key_ends,
            keys,
            columns: columns.into_iter().map(saved).collect(),
            passed_over,
            unpacked,
            longest_gap,
        }
    }
}
