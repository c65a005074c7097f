//! Sparse matrices that are stored as three arrays: pointers, indices and values.

mod rows;
mod transpose;

use batchwell_column::{
    Cast, Conversion, Convert, DType, Field, Kind, Location, Result, ensure, map_scalars, text,
};
use batchwell_engine::{ColumnOf, Peak, Reader, Scanner};
use batchwell_store::{IndexKey, Store};

use crate::{Array, Opener};

/// Below this many pointers, checking them is quicker than opening a saved result.
const SAVED_CHECK_POINTERS: u64 = 1 << 18;
const REVISION: u32 = 2;

/// A matrix whose *lines* are its rows (CSR) or its columns (CSC).
pub(crate) struct Compressed {
    /// The file and the matrix, for errors.
    location: Location,
    /// The word for a line in messages: "row" or "column".
    line: &'static str,
    /// The int64 offsets of the lines, and of their end. They are checked to ascend and to stay
    /// within the values.
    pointers: Reader,
    /// The int32 indices, which are checked as they are read.
    indices: Reader,
    values: Reader,
    /// The length of a line.
    width: u64,
    peak: Peak,
}

/// Narrows indices to int32. An index that does not fit becomes negative, so that the later check
/// reports its row.
struct NarrowIndices;

impl Convert for NarrowIndices {
    fn sizes(&self) -> (usize, usize) {
        (8, 4)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        map_scalars(from, to, |index: i64| i32::try_from(index).unwrap_or(i32::MIN));
        Ok(())
    }
}

fn vector(array: &Array) -> Result<(ColumnOf, DType)> {
    let (name, shape) = (array.name(), text::shape(array.shape()));
    let dtype = array
        .kind()
        .dtype()
        .filter(|&dtype| array.kind() == Kind::scalar(dtype) && array.shape().len() == 1);
    let dtype = dtype.ok_or_else(|| {
        batchwell_column::error!(
            Format,
            "{name:?} should be a vector of numbers, and is {} {shape}",
            array.kind()
        )
    })?;
    Ok((ColumnOf::new(array.reader(array.whole())?, 0), dtype))
}

fn integers(array: &Array, to: DType) -> Result<Reader> {
    let (column, from) = vector(array)?;
    ensure!(from.is_integer(), Format, "{:?} should hold integers, not {from}", array.name());
    let conversion = match (from, to) {
        (DType::I64 | DType::U64, DType::I32) => Conversion::of(NarrowIndices),
        // An unsigned value beyond the signed range reads as negative, and is then refused.
        _ if from.size() == to.size() => Conversion::default(),
        _ => Cast::between(from, to)?,
    };
    column.converted(&conversion, Field::new(array.name(), Kind::scalar(to))).alone()
}

impl Compressed {
    /// Opens the matrix `name` from its pointers, indices and values.
    pub(crate) fn open(
        name: &str,
        [pointers, indices, values]: [Array; 3],
        shape: [u64; 2],
        by_column: bool,
        (store, opener): (&dyn Store, &Opener),
    ) -> Result<ColumnOf> {
        let [lines, width] = if by_column { [shape[1], shape[0]] } else { shape };
        let fits = |len: u64| i32::try_from(len).is_ok();
        ensure!(
            fits(shape[1]) && fits(width),
            Format,
            "{name:?} has the shape {}, and is too wide",
            text::shape(&shape)
        );
        let mut matrix = Self {
            location: Location::of_column(store.name(), name),
            line: if by_column { "column" } else { "row" },
            pointers: integers(&pointers, DType::I64)?,
            indices: integers(&indices, DType::I32)?,
            values: vector(&values)?.0.alone()?,
            width,
            peak: Peak::default(),
        };
        let count = matrix.pointers.rows();
        ensure!(
            count.checked_sub(1) == Some(lines),
            Format,
            "{name:?} has {count} pointers for {lines} {}s",
            matrix.line
        );
        let key = |kind| IndexKey { source: store, kind, revision: REVISION };
        let (checked, transposed) = (format!("pointers of {name}"), format!("rows of {name}"));
        matrix.peak = match count < SAVED_CHECK_POINTERS {
            true => matrix.check_pointers(name)?,
            false => opener
                .cache
                .get_or_build(key(&checked), |_| matrix.check_pointers(name))?
                .catalogue()?,
        };
        if by_column {
            matrix = matrix.transposed(key(&transposed), opener)?;
        }
        rows::column(name, matrix)
    }

    fn dtype(&self) -> DType {
        self.values.fields()[0].kind.dtype().unwrap_or(DType::F32)
    }

    /// One bad pointer would give its neighbours wrong values, so all are checked before any is used.
    fn check_pointers(&self, name: &str) -> Result<Peak> {
        let (stored, entry_bytes) =
            (self.indices.rows().min(self.values.rows()), 4 + self.dtype().size());
        let (mut last, mut peak) = (0, Peak::default());
        Scanner::each(&self.pointers, |first, pointers| {
            for (nth, &pointer) in (first..).zip(pointers.dense()?.as_slice::<i64>()?) {
                let (line, at) = (self.line, nth.saturating_sub(1));
                ensure!(
                    (last..=if nth == 0 { 0 } else { stored as i64 }).contains(&pointer),
                    Format,
                    "{name:?}, {line} {at}: its pointers run from {last} to {pointer}, among {stored} values; \
                     the matrix is damaged, or outgrew 32-bit pointers when it was written"
                );
                peak.add(1, ((pointer - last) as usize * entry_bytes) as f64);
                last = pointer;
            }
            Ok(())
        })?;
        Ok(peak)
    }

    /// The error for an index outside its line.
    fn out_of_range(&self, line: u64, index: i32) -> batchwell_column::Error {
        let Self { location, line: noun, width, .. } = self;
        let index = if index == i32::MIN { "beyond 32 bits".into() } else { index.to_string() };
        batchwell_column::error!(
            Format,
            location = &location.and(format_args!("{noun} {line}")),
            "it has the index {index}, but a {noun} has {width} places; the matrix is damaged"
        )
    }
}
