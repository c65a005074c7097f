//! Packed strings on their own, outside a dataset.

use std::{fs::File, io::Read, ops::Range, path::Path, sync::Arc};

use batchwell_column::{
    Buffer, Buffers, Column, Context, Field, Kind, Result, ensure,
    packed::{Match, Packed, Pattern, Search, Segment},
};
use batchwell_engine::{InMemory, Reader};
use batchwell_store::{Threads, default_threads};

use super::{MEMORY_BYTES, packer};

/// Rows that one task searches.
const TASK_ROWS: u64 = 1 << 16;

/// Text or bytes, with nulls, in about a third of the memory. Any row decodes alone. Clones are cheap.
#[derive(Clone)]
pub struct PackedStrings(pub(crate) Packed);

pub(super) fn check_kind(field: &Field) -> Result<bool> {
    batchwell_column::ensure!(
        field.categories.is_none(),
        Type,
        suggest = ["types"],
        "{0:?} is a category, whose rows are codes; types={{{0:?}: \"str\"}} makes it strings",
        field.name
    );
    ensure!(
        matches!(field.kind, Kind::Text | Kind::Bytes),
        Type,
        "only strings can be packed, and {:?} is {}",
        field.name,
        field.kind
    );
    Ok(field.kind == Kind::Text)
}

impl PackedStrings {
    /// Packs a column of strings.
    pub fn pack(column: Column) -> Result<Self> {
        Self::of_reader(&InMemory::column(Field::of("values", &column), column).alone()?, |_, _| {})
    }

    pub(crate) fn of_reader(reader: &Reader, see: impl FnMut(u64, &Column)) -> Result<Self> {
        let (is_text, mut segments) = (check_kind(&reader.fields()[0])?, Vec::new());
        packer::pack(reader, MEMORY_BYTES, see, |bytes| {
            Segment::from_encoded(&bytes).map(|segment| segments.push(segment))
        })?;
        Ok(Self(Packed::new(segments, is_text)))
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.0.rows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the rows are UTF-8.
    pub fn is_text(&self) -> bool {
        self.0.is_text()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// The bytes of the rows, once they are decoded.
    pub fn decoded_bytes(&self) -> u64 {
        self.0.decoded_bytes()
    }

    /// The given rows, in any order, as plain strings.
    pub fn take(&self, rows: &[u64]) -> Result<Column> {
        self.0.take(rows, &Buffers::unpooled())
    }

    /// These rows and then those of `other`, with nothing decoded.
    pub fn followed_by(&self, other: &Self) -> Result<Self> {
        self.0.followed_by(&other.0).map(Self)
    }

    /// Whether each row matches. A null gives `None`.
    pub fn search(&self, how: Match, pattern: &[u8]) -> Result<Vec<Option<bool>>> {
        self.search_in(std::iter::once(0..self.len()), Pattern::new(how, pattern))
    }

    pub(crate) fn search_in(
        &self,
        runs: impl Iterator<Item = Range<u64>>,
        pattern: Pattern,
    ) -> Result<Vec<Option<bool>>> {
        let (mut tasks, mut room) = (Vec::<Vec<Range<u64>>>::new(), 0);
        for mut rows in runs {
            while !rows.is_empty() {
                if room == 0 {
                    tasks.push(Vec::new());
                    room = TASK_ROWS;
                }
                let len = room.min(rows.end - rows.start);
                tasks
                    .last_mut()
                    .into_iter()
                    .for_each(|task| task.push(rows.start..rows.start + len));
                (rows.start, room) = (rows.start + len, room - len);
            }
        }
        let search = Arc::new(Search::new(self.0.clone(), pattern));
        match &tasks[..] {
            [only] => search.rows(only),
            _ => Ok(Threads::new("batchwell-search", default_threads())
                .map(tasks, move |runs| search.rows(&runs))?
                .concat()),
        }
    }

    /// The bytes of a saved file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.write_to(&mut bytes).map(|()| bytes)
    }

    /// Checks and takes the bytes of a saved file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Packed::from_bytes(Buffer::copy_of(bytes)).map(Self)
    }

    /// Writes a file, which takes the place of any old one only once it is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        batchwell_store::replace_file(path.as_ref(), |file| self.0.write_to(file))
    }

    /// Reads and checks what [`PackedStrings::save`] wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let load = |path: &Path| {
            let mut file = File::open(path)?;
            let mut bytes = Buffer::zeroed(file.metadata()?.len() as usize)?;
            file.read_exact(&mut bytes)?;
            Packed::from_bytes(bytes).map(Self)
        };
        load(path.as_ref()).in_file(|| path.as_ref().display())
    }
}
