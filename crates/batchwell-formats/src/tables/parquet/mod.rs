//! Parquet, a page at a time. The `parquet` crate decodes the pages that the index finds.

mod bounds;
mod feed;
mod layout;
mod nesting;
mod pages;
mod reader;
mod unpack;

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_schema::{DataType, Fields, TimeUnit};
use batchwell_column::{Context, Reason, Result, ensure};
use batchwell_engine::ColumnOf;
use batchwell_store::{IndexKey, Io, ReadAt, Store};
use pages::Leaf;
use parquet::{
    arrow::parquet_to_arrow_schema,
    basic::Type as Physical,
    file::metadata::{
        ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
        ParquetStatisticsPolicy::SkipAll,
    },
};

use crate::{
    Contents, Entry, Opener,
    format::{Format, Role},
    tables::arrow::{Columnar, Member, ORDERED, Table, guarded},
};

pub(crate) const FORMAT: Format = Format {
    name: "parquet",
    extensions: &["parquet", "pq", "parq"],
    score: |probe| {
        let ends_with_magic = || tail(probe.file).is_ok_and(|tail| tail.ends_with(b"PAR1"));
        probe.by_content(probe.head.starts_with(b"PAR1") && ends_with_magic())
    },
    open,
    role: Role::Binary,
};

struct File {
    store: Arc<dyn Store>,
    metadata: ParquetMetaData,
    fields: Fields,
    /// For each leaf column, its pages, or a message that says why they cannot be found.
    leaves: Vec<Result<Leaf, String>>,
    /// The first leaf under each path of positions.
    first_leaves: HashMap<Vec<usize>, usize>,
    rows: u64,
}

fn tail(file: &dyn ReadAt) -> Result<Vec<u8>> {
    file.read(file.size().saturating_sub(8)..file.size())
}

fn children(of: &DataType) -> &[arrow_schema::FieldRef] {
    use DataType::*;
    match of {
        Struct(members) => members,
        List(items)
        | LargeList(items)
        | ListView(items)
        | LargeListView(items)
        | FixedSizeList(items, _)
        | Map(items, _) => std::slice::from_ref(items),
        _ => &[],
    }
}

fn leaf_count(of: &DataType) -> usize {
    if of.is_nested() {
        children(of).iter().map(|child| leaf_count(child.data_type())).sum()
    } else {
        1
    }
}

/// Notes the first leaf under each of `fields`, which lie at `path`, and under their members.
fn number_leaves(
    fields: &[arrow_schema::FieldRef],
    path: &[usize],
    next: &mut usize,
    firsts: &mut HashMap<Vec<usize>, usize>,
) {
    for (position, field) in fields.iter().enumerate() {
        let path = [path, &[position]].concat();
        firsts.insert(path.clone(), *next);
        number_leaves(children(field.data_type()), &path, next, firsts);
        *next += usize::from(!field.data_type().is_nested());
    }
}

/// Changes a field to the type that it is decoded as. Dictionaries are dropped. INT96 times become
/// microseconds, since nanoseconds would overflow for the year 9999, which tables often have.
fn adjusted(
    field: &arrow_schema::Field,
    leaves: &mut impl Iterator<Item = Physical>,
) -> arrow_schema::FieldRef {
    use DataType::*;
    let mut inner = |items: &arrow_schema::FieldRef| adjusted(items, leaves);
    let data_type = match field.data_type() {
        Struct(members) => Struct(members.iter().map(inner).collect()),
        List(items) | ListView(items) => List(inner(items)),
        LargeList(items) | LargeListView(items) => LargeList(inner(items)),
        FixedSizeList(items, len) => FixedSizeList(inner(items), *len),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        other => match (leaves.next(), other) {
            (Some(Physical::INT96), _) => Timestamp(TimeUnit::Microsecond, None),
            (_, Dictionary(_, values)) => (**values).clone(),
            _ => other.clone(),
        },
    };
    let mut adjusted = field.clone().with_data_type(data_type);
    if field.dict_is_ordered() == Some(true) {
        adjusted.metadata_mut().insert(ORDERED.to_owned(), String::new());
    }
    adjusted.into()
}

fn footer(file: &dyn ReadAt) -> Result<Vec<u8>> {
    let tail = tail(file)?;
    ensure!(
        !tail.ends_with(b"PARE"),
        Format,
        reason = Unsupported,
        "encrypted Parquet is not supported"
    );
    ensure!(
        tail.len() == 8 && tail.ends_with(b"PAR1"),
        Format,
        "it does not end as Parquet does; it is cut short, or of another format"
    );
    let len = u64::from(bytemuck::pod_read_unaligned::<u32>(&tail[..4]));
    ensure!(len + 12 <= file.size(), Format, "its footer is longer than the file; it is damaged");
    let footer = file.read(file.size() - 8 - len..file.size() - 8)?;
    nesting::check(&footer).at(|| "its footer")?;
    Ok(footer)
}

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let file = store.open(&Io::new())?;
    let footer = footer(&*file)?;
    // Only the statistics of sizes and encodings are needed, and some writers get even those wrong.
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(SkipAll)
        .with_encoding_stats_as_mask(false);
    let decode = |options| {
        guarded(|| ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options)))
    };
    let metadata = decode(options.clone())
        .or_else(|_| {
            decode(options.with_size_stats_policy(SkipAll).with_encoding_stats_policy(SkipAll))
        })
        .at(|| "its footer (if pyarrow reads the file, write it again with that)")?;
    let (schema, notes) =
        (metadata.file_metadata().schema_descr(), metadata.file_metadata().key_value_metadata());
    let mut written = guarded(|| {
        parquet_to_arrow_schema(schema, notes).or_else(|_| parquet_to_arrow_schema(schema, None))
    })?;
    let mut physical = schema.columns().iter().map(|column| column.physical_type());
    written.fields = written.fields.iter().map(|field| adjusted(field, &mut physical)).collect();
    let is_sound =
        metadata.row_groups().iter().all(|group| (0..1 << 40).contains(&group.num_rows()));
    ensure!(is_sound, Format, "a row group has an impossible number of rows; the file is damaged");

    let key = IndexKey { source: &**store, kind: "parquet", revision: pages::REVISION };
    let leaves =
        opener.cache.get_or_build(key, |_| pages::index(&file, &metadata, opener))?.catalogue()?;
    let rows = metadata.row_groups().iter().map(|group| group.num_rows() as u64).sum();
    let (fields, mut first_leaves) = (written.fields.clone(), HashMap::new());
    number_leaves(&fields, &[], &mut 0, &mut first_leaves);
    let file = File { store: store.clone(), metadata, fields, leaves, first_leaves, rows };
    Ok(Box::new(Table::new(Arc::new(file), &written, opener)))
}

impl File {
    /// The leaf columns that make up a member.
    fn leaves_of(&self, member: &Member) -> Range<usize> {
        let first = self.first_leaves[&member.path];
        first..(first + leaf_count(&member.data_type)).min(self.leaves.len())
    }

    /// The column chunks of a member, in all row groups.
    fn chunks_of(&self, member: &Member) -> impl Iterator<Item = &ColumnChunkMetaData> + Clone {
        let (leaves, groups) = (self.leaves_of(member), self.metadata.row_groups().iter());
        groups.flat_map(move |group| group.columns().get(leaves.clone()).unwrap_or_default())
    }
}

impl Columnar for Arc<File> {
    fn rows(&self) -> u64 {
        self.rows
    }

    fn entry(&self, member: &Member) -> Entry {
        let chunks = self.chunks_of(member);
        let pages = self.leaves[self.leaves_of(member)].iter().flatten().map(Leaf::page_count);
        let codec = chunks.clone().next().map(|chunk| {
            chunk.compression().to_string().split('(').next().unwrap_or_default().to_lowercase()
        });
        Entry {
            chunks: Some(vec![self.rows.div_ceil(pages.fold(1, Ord::max) as u64)]),
            filters: codec.into_iter().collect(),
            stored_bytes: chunks.map(|chunk| chunk.compressed_size().max(0) as u64).sum(),
            ..member.entry(self.rows)
        }
    }

    fn column(&self, member: &Member) -> Result<ColumnOf> {
        // The index stores only the message of an error, so its reason is found again here.
        let is_elsewhere = || self.chunks_of(member).any(|chunk| chunk.file_path().is_some());
        reader::column(self, member).map_err(|failure| match is_elsewhere() {
            true => failure.because(Reason::Unsupported),
            false => failure,
        })
    }
}
