//! An array with each chunk in a file of its own, read through [`Objects`] and [`ChunkMap`].

use std::{fs, io::Write, path::Path, sync::Arc};

use batchwell_column::{DType, ErrorKind, Result};
use batchwell_engine::{Fingerprint, Picks, Reader, Resources, Runtime, read_only};
use batchwell_store::{Manifest, Objects, Storage, StorageOptions, block_on};

use super::{
    Array, Blocks, ChunkMap, Element, Meaning, StoredArray,
    chunk_map::{ChunkLocation, GridPoint},
};
use crate::filters::Filter;

const CHUNK_ROWS: u64 = 300;
const ROWS: u64 = 10 * CHUNK_ROWS;
/// The chunks that have a file. The others hold the fill value.
const STORED: [u64; 7] = [0, 1, 2, 4, 5, 8, 9];
const FILL: u64 = 7;

struct FileForEachChunk(Arc<dyn Objects>);

impl ChunkMap for FileForEachChunk {
    fn count(&self) -> u64 {
        self.0.count()
    }

    fn find(&self, origin: &[u64]) -> Option<u64> {
        STORED.binary_search(&(origin[0] / CHUNK_ROWS)).ok().map(|chunk| chunk as u64)
    }

    fn origin(&self, chunk: u64) -> GridPoint {
        [STORED[chunk as usize] * CHUNK_ROWS].into_iter().collect()
    }

    fn locate(&self, chunk: u64) -> ChunkLocation {
        ChunkLocation { object: chunk, size: self.0.size(chunk), ..ChunkLocation::default() }
    }
}

fn value(row: u64) -> u64 {
    if STORED.contains(&(row / CHUNK_ROWS)) { row * row } else { FILL }
}

fn write_chunks(folder: &Path, is_compressed: bool) {
    for chunk in STORED {
        let values: Vec<u64> =
            (chunk * CHUNK_ROWS..).take(CHUNK_ROWS as usize).map(value).collect();
        let file = fs::File::create(folder.join(chunk.to_string())).unwrap();
        let mut file: Box<dyn Write> = match is_compressed {
            true => Box::new(flate2::write::ZlibEncoder::new(file, flate2::Compression::fast())),
            false => Box::new(file),
        };
        file.write_all(bytemuck::cast_slice(&values)).unwrap();
    }
}

fn open(folder: &Path, is_compressed: bool) -> Reader {
    let mut options = StorageOptions::default();
    options.disk_cache_bytes = 4 << 20;
    let storage = Arc::new(Storage::new(&options, Some(&folder.join("cache"))).unwrap());
    let paths = STORED.iter().map(|chunk| folder.join(chunk.to_string())).collect();
    let objects: Arc<dyn Objects> = Arc::new(Manifest::of(storage, paths, 2).unwrap());
    assert_eq!(Path::new(objects.name()), folder);
    let blocks = Blocks::Listed {
        chunks: Arc::new(FileForEachChunk(objects.clone())),
        filters: is_compressed.then_some(Filter::Zlib).into_iter().collect(),
        fill: FILL.to_le_bytes().into(),
    };
    let shapes = (vec![ROWS], vec![CHUNK_ROWS]);
    let array = Array {
        name: "squares".into(),
        cells: Arc::new(StoredArray::listed("squares", objects, shapes, 8, false, blocks).unwrap()),
        is_scalar: false,
        element: Element::whole(8, Meaning::number(DType::U64, false)),
        attributes: Default::default(),
    };
    array.reader(array.whole()).unwrap()
}

/// The values of `rows`, and the bytes that were decoded for them.
fn read(reader: &Reader, rows: &[u64], uses_disk_cache: bool) -> Result<(Vec<u64>, u64)> {
    let resources = Resources { uses_disk_cache, ..Resources::transient(3) };
    let (counters, runtime) = (resources.counters.clone(), Runtime::new(resources));
    let column = block_on(read_only(&**reader, &Picks::from_rows(rows), false, runtime.context()))?;
    Ok((column.dense()?.to_vec()?, counters.stats().bytes_decoded))
}

fn fingerprint(reader: &Reader) -> u128 {
    block_on(Fingerprint::of(&**reader, Runtime::new(Resources::transient(2)).context())).unwrap()
}

#[test]
fn chunks_in_many_objects_give_the_right_rows() {
    let rows: Vec<u64> = (0..ROWS).map(|nth| nth * 1237 % ROWS).chain([5, 5]).collect();
    let expected: Vec<u64> = rows.iter().map(|&row| value(row)).collect();
    for is_compressed in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        write_chunks(folder.path(), is_compressed);
        let reader = open(folder.path(), is_compressed);
        assert_eq!(read(&reader, &rows, true).unwrap().0, expected);
        let (again, decoded_bytes) =
            read(&open(folder.path(), is_compressed), &rows, true).unwrap();
        assert_eq!((again, decoded_bytes == 0), (expected.clone(), is_compressed));
    }
}

#[test]
fn an_object_is_checked_when_it_is_read_and_named_when_it_is_damaged() {
    let [folder, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    [&folder, &copy].iter().for_each(|folder| write_chunks(folder.path(), true));
    let (reader, damaged) = (open(folder.path(), true), folder.path().join("4"));
    let before = fingerprint(&reader);
    assert_eq!(before, fingerprint(&open(copy.path(), true)));

    fs::write(&damaged, "this is not deflate").unwrap();
    assert_eq!(read(&reader, &[10], false).unwrap().0, [100]);
    let reopened = open(folder.path(), true);
    for (reader, kind) in [(&reader, ErrorKind::Stale), (&reopened, ErrorKind::Format)] {
        let error = read(reader, &[10, 4 * CHUNK_ROWS], false).unwrap_err();
        assert_eq!((error.kind(), error.file()), (kind, damaged.to_str()));
    }
    assert_ne!(before, fingerprint(&reopened));
}
