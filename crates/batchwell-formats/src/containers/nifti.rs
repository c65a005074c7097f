//! NIfTI 1 and 2: a header, and then a volume whose first axis runs fastest. Values and affines
//! are those that nibabel gives.

use std::{io::Read, sync::Arc};

use batchwell_column::{Cast, Conversion, DType, Result, bail, ensure, error};
use batchwell_store::{Io, MemoryStore, OneObject, Store, Stream};

use crate::{
    Array, Attributes, Contents, Entry, Opener,
    array::{Blocks, Element, Meaning, StoredArray, WholeFile, scaling},
    filters::Filter,
    format::{AllowedFolders, Format, Role, extension, no_such_column},
};

const VOLUME: &str = "volume";
const AFFINE: &str = "affine";
/// The sizes of the headers of versions 1 and 2, which are also their first fields.
const HEADER_BYTES: [usize; 2] = [348, 540];

pub(crate) const FORMAT: Format = Format {
    name: "nifti",
    extensions: &["nii", "hdr"],
    score: |probe| {
        probe.by_content(Header::new(probe.head).is_some() || extension(probe.path) == "nii")
    },
    open,
    role: Role::Members,
};

struct Header<'a> {
    bytes: &'a [u8],
    is_version_2: bool,
    is_big_endian: bool,
    /// Whether the volume is in an `.img` file beside this one.
    is_pair: bool,
}

impl<'a> Header<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let first = u32::from_le_bytes(*bytes.first_chunk()?);
        let is_size = |size: usize| [first, first.swap_bytes()].contains(&(size as u32));
        let is_version_2 = HEADER_BYTES.into_iter().position(is_size)? == 1;
        let (at, digit) = if is_version_2 { (4, b'2') } else { (344, b'1') };
        let &[b'n', sign @ (b'+' | b'i'), version] = bytes.get(at..at + 3)? else { return None };
        (version == digit).then_some(Self {
            bytes,
            is_version_2,
            is_big_endian: first > 0xffff,
            is_pair: sign == b'i',
        })
    }

    /// The `nth` number of a field, whose offset and size are given for both versions.
    fn word(&self, places: [(usize, usize); 2], nth: usize) -> (u64, usize) {
        let (offset, size) = places[usize::from(self.is_version_2)];
        let bytes = self.bytes[offset + nth * size..][..size].iter();
        let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        (if self.is_big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) }, size)
    }

    fn integer(&self, places: [(usize, usize); 2], nth: usize) -> i64 {
        let (word, size) = self.word(places, nth);
        (word << (64 - 8 * size)) as i64 >> (64 - 8 * size)
    }

    fn float(&self, offsets: [usize; 2], nth: usize) -> f64 {
        match self.word([(offsets[0], 4), (offsets[1], 8)], nth) {
            (word, 4) => f32::from_bits(word as u32).into(),
            (word, _) => f64::from_bits(word),
        }
    }

    fn shape(&self) -> Result<Vec<u64>> {
        let dim = |nth| self.integer([(40, 2), (16, 8)], nth);
        let shape = (1..=7)
            .contains(&dim(0))
            .then(|| (1..=dim(0) as usize).map(|nth| dim(nth).try_into().ok()).collect());
        shape.flatten().ok_or_else(|| {
            error!(Format, "its header is damaged: a shape has 1 to 7 axes, none of them negative")
        })
    }

    fn address(&self) -> u64 {
        let stated = match self.is_version_2 {
            true => self.integer([(168, 8); 2], 0) as u64,
            false => self.float([108; 2], 0) as u64,
        };
        // Four bytes after the header say whether it has extensions.
        if self.is_pair {
            stated
        } else {
            stated.max(HEADER_BYTES[usize::from(self.is_version_2)] as u64 + 4)
        }
    }

    /// The type of a value, and the values in a voxel.
    fn voxel(&self) -> Result<(DType, usize)> {
        Ok(match self.integer([(70, 2), (12, 2)], 0) {
            2 => (DType::U8, 1),
            4 => (DType::I16, 1),
            8 => (DType::I32, 1),
            16 => (DType::F32, 1),
            32 => (DType::Complex64, 1),
            64 => (DType::F64, 1),
            128 => (DType::U8, 3),
            256 => (DType::I8, 1),
            512 => (DType::U16, 1),
            768 => (DType::U32, 1),
            1024 => (DType::I64, 1),
            1280 => (DType::U64, 1),
            1792 => (DType::Complex128, 1),
            2304 => (DType::U8, 4),
            code => bail!(
                Format,
                reason = Unsupported,
                "the NIfTI type {code} is not supported; save it as another"
            ),
        })
    }

    /// The slope and the intercept, unless they change nothing.
    fn scale(&self) -> Option<(f64, f64)> {
        let (slope, intercept) = (self.float([112, 176], 0), self.float([112, 176], 1));
        let scale = (slope, if intercept.is_finite() { intercept } else { 0.0 });
        (slope.is_finite() && slope != 0.0 && scale != (1.0, 0.0)).then_some(scale)
    }

    /// From the indices of a voxel to millimetres: the sform, or else the qform, or else the spacing.
    fn affine(&self, shape: &[u64]) -> [[f64; 4]; 4] {
        let is_set = |nth| self.integer([(252, 2), (344, 4)], nth) != 0;
        let (spacing, quaternion) =
            (|nth| self.float([76, 104], nth), |nth| self.float([256, 352], nth));
        let zoom =
            |axis: usize| Some(spacing(axis + 1).abs()).filter(|&own| own != 0.0).unwrap_or(1.0);
        let [b, c, d] = [0, 1, 2].map(quaternion);
        let a = Some(1.0 - (b * b + c * c + d * d))
            .filter(|&square| square > 3.0 * f64::from(f32::EPSILON))
            .map_or(0.0, f64::sqrt);
        let twice = 2.0 / (a * a + b * b + c * c + d * d);
        let rotation = [
            [1.0 - twice * (c * c + d * d), twice * (b * c - a * d), twice * (b * d + a * c)],
            [twice * (b * c + a * d), 1.0 - twice * (b * b + d * d), twice * (c * d - a * b)],
            [twice * (b * d - a * c), twice * (c * d + a * b), 1.0 - twice * (b * b + c * c)],
        ];
        let entry = |row: usize, column: usize| {
            let step = if row == 0 {
                -zoom(0)
            } else if row < shape.len() {
                zoom(row)
            } else {
                1.0
            };
            match (row, column) {
                (3, _) => f64::from(column == 3),
                _ if is_set(1) => self.float([280, 400], 4 * row + column),
                (_, 3) if is_set(0) => quaternion(3 + row),
                (_, 2) if is_set(0) && spacing(0) < 0.0 => -rotation[row][2] * zoom(2),
                _ if is_set(0) => rotation[row][column] * zoom(column),
                (_, 3) => -step * (shape.get(row).map_or(1.0, |&len| len as f64) - 1.0) / 2.0,
                _ => {
                    if row == column {
                        step
                    } else {
                        0.0
                    }
                }
            }
        };
        std::array::from_fn(|row| std::array::from_fn(|column| entry(row, column)))
    }
}

/// The first bytes of a file, once it is unpacked, and whether it is gzipped.
fn start_of(store: &dyn Store) -> Result<(Vec<u8>, bool)> {
    let (file, mut start) = (store.open(&Io::new())?, Vec::new());
    let (stream, most) = (Stream::new(&*file, 0), HEADER_BYTES[1] as u64);
    let is_gzipped = file.read(0..file.size().min(2))? == [0x1f, 0x8b];
    let read = match is_gzipped {
        true => flate2::read::MultiGzDecoder::new(stream).take(most).read_to_end(&mut start),
        false => stream.take(most).read_to_end(&mut start),
    };
    file.verify()?;
    read.map(|_| (start, is_gzipped))
        .map_err(|cause| error!(Format, "it is damaged or cut short ({cause})"))
}

fn array(name: &str, cells: StoredArray, element: Element) -> Array {
    Array {
        name: name.into(),
        cells: Arc::new(cells),
        is_scalar: false,
        element,
        attributes: Attributes::default(),
    }
}

fn volume(
    header: &Header<'_>,
    store: Arc<dyn Store>,
    is_gzipped: bool,
    opener: &Opener,
) -> Result<Array> {
    let (shape, address, (dtype, channels)) = (header.shape()?, header.address(), header.voxel()?);
    let mut element = Element::whole(dtype.size(), Meaning::number(dtype, header.is_big_endian));
    element.inner.extend((channels > 1).then_some((channels, 1)));
    if let (Some((slope, intercept)), Meaning::Number(_, stored), 1) =
        (header.scale().filter(|_| !opener.options.undecoded), &element.meaning, channels)
    {
        let conversion: Conversion = stored.then(&Cast::between(dtype, DType::F64)?);
        element.meaning = Meaning::Number(DType::F64, conversion.then(&scaling(slope, intercept)));
    }
    let size = dtype.size() * channels;
    let strides = StoredArray::packed_strides(&shape, size, true)?;
    if !is_gzipped {
        return Ok(array(
            VOLUME,
            StoredArray::plain(VOLUME, store, address, shape, size, strides)?,
            element,
        ));
    }
    // The file is one block, in which every value lies after the header.
    ensure!(
        address < 1 << 30,
        Format,
        "its volume starts at byte {address}, and the limit for header extensions is 1 GiB; write it without them"
    );
    element.offset = address as usize;
    let chunks = Arc::new(WholeFile { size: store.size(), axes: shape.len() });
    let blocks = Blocks::Listed { chunks, filters: vec![Filter::gzip_file()], fill: Vec::new() };
    let block_shape = shape.iter().map(|&len| len.max(1)).collect();
    let cells = StoredArray::new(
        VOLUME,
        OneObject::of(store),
        shape,
        size + element.offset,
        block_shape,
        strides,
        blocks,
    )?;
    Ok(array(VOLUME, cells.chunked(), element))
}

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let (start, mut is_gzipped) = start_of(&**store)?;
    let is_whole = |own: &Header<'_>| start.len() >= HEADER_BYTES[usize::from(own.is_version_2)];
    let header = Header::new(&start).filter(is_whole).ok_or_else(|| {
        error!(Format, "it has no whole header of NIfTI 1 or 2; Analyze 7.5 files are not read")
    })?;
    let mut data = store.clone();
    if header.is_pair {
        let name = store.name().rsplit('/').next().unwrap_or_default();
        let (stem, ending) = name.rsplit_once(".hdr").unwrap_or((name, ""));
        data = AllowedFolders::of(store.name(), opener)
            .open(store.name(), &format!("{stem}.img{ending}"))?;
        is_gzipped = ending == ".gz";
    }
    let affine = header.affine(&header.shape()?);
    let affine = Arc::new(MemoryStore::new(store.name(), bytemuck::bytes_of(&affine)));
    let affine = StoredArray::plain(AFFINE, affine, 0, vec![4, 4], 8, vec![32, 8])?;
    Ok(Box::new(Scan {
        stored_bytes: data.size(),
        arrays: [
            volume(&header, data, is_gzipped, opener)?,
            array(AFFINE, affine, Element::whole(8, Meaning::number(DType::F64, false))),
        ],
    }))
}

struct Scan {
    arrays: [Array; 2],
    stored_bytes: u64,
}

impl Contents for Scan {
    fn entries(&self) -> Vec<Entry> {
        let entry = |array: &Array| Entry {
            stored_bytes: if array.name == VOLUME { self.stored_bytes } else { 0 },
            chunks: array.chunks().map(Vec::from),
            filters: array.chunks().map(|_| "gzip".into()).into_iter().collect(),
            ..Entry::new(&array.name, array.shape().into(), Ok(array.kind()))
        };
        self.arrays.iter().map(entry).collect()
    }

    fn array(&self, name: &str) -> Result<Array> {
        let found = self.arrays.iter().find(|array| array.name == name);
        found.cloned().ok_or_else(|| no_such_column(name, self))
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
