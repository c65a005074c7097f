//! Reorders, drops and adds the positions along the one axis of a dense or sparse row.

use batchwell_column::{
    Buffers, Cast, Column, DType, Dense, Kind, Offsets, Result, Sparse, Values, bail, ensure,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};

/// Moves each value of a row to its entry in `positions`, or drops it if that is negative.
///
/// The new rows have `width` values, of which `found` come from `column`. The others are 0 in a
/// sparse column or with `fills_zeros`, and otherwise NaN.
pub(super) fn reindexed(
    mut column: ColumnOf,
    positions: Vec<i32>,
    (width, found): (usize, usize),
    fills_zeros: bool,
) -> Result<ColumnOf> {
    let kind = match column.field.kind.clone() {
        Kind::Sparse(dtype, _) => Kind::Sparse(dtype, width),
        Kind::Dense(dtype, _) if found == width || fills_zeros || dtype.is_float() => {
            Kind::Dense(dtype, [width].into_iter().collect())
        }
        Kind::Dense(dtype, shape) => {
            let floats = column.field.with_kind(Kind::Dense(DType::F64, shape));
            column = column.converted(&Cast::between(dtype, DType::F64)?, floats);
            Kind::Dense(DType::F64, [width].into_iter().collect())
        }
        other => bail!(Internal, "{other} has no axis to reindex"),
    };
    let share = if matches!(kind, Kind::Sparse(..)) { found } else { width } as f64
        / positions.len().max(1) as f64;
    let field = column.field.with_kind(kind);
    Mapped::column(
        column,
        field,
        Reindex {
            is_served: positions.iter().map(|&position| position >= 0).collect(),
            positions,
            width,
            share,
            fills_zeros,
        },
    )
}

struct Reindex {
    positions: Vec<i32>,
    /// Whether each value is served. Unlike `positions`, this fits the first-level cache.
    is_served: Vec<bool>,
    width: usize,
    /// The ratio of a new row's size to an old row's.
    share: f64,
    fills_zeros: bool,
}

impl Reindex {
    /// Writes every entry, but advances only past served ones. A branch would often be mispredicted.
    fn sparse<const N: usize>(&self, rows: &Sparse, buffers: &Buffers) -> Result<Sparse> {
        let (indices, values) =
            (rows.indices().as_slice::<i32>()?, rows.data().bytes().as_chunks::<N>().0);
        let (mut offsets, mut sources, mut served) =
            (Offsets::with_capacity(rows.offsets().rows()), buffers.get(4 * indices.len())?, 0);
        ensure!(
            u32::try_from(indices.len()).is_ok(),
            Memory,
            "{} values are too many at once",
            indices.len()
        );
        let (sources, is_served) =
            (bytemuck::cast_slice_mut::<u8, u32>(&mut sources), &self.is_served[..]);
        for row in (0..rows.offsets().rows()).map(|row| rows.offsets().row(row)) {
            for (source, &index) in (row.start as u32..).zip(&indices[row]) {
                sources[served] = source;
                served += usize::from(is_served[index as usize]);
            }
            offsets.push(served - offsets.items());
        }
        let blank = |dtype| Dense::blank(dtype, served, &[], buffers);
        let (mut positions, mut data) = (blank(DType::I32)?, blank(rows.data().dtype())?);
        let entries = positions
            .as_mut_slice::<i32>()?
            .iter_mut()
            .zip(data.bytes_mut().as_chunks_mut::<N>().0);
        for ((position, value), &source) in entries.zip(&*sources) {
            (*position, *value) =
                (self.positions[indices[source as usize] as usize], values[source as usize]);
        }
        Sparse::new(offsets, positions, data, self.width)
    }

    fn dense<const N: usize>(&self, rows: &Dense, buffers: &Buffers) -> Result<Dense> {
        let mut out = Dense::blank(rows.dtype(), rows.rows(), &[self.width], buffers)?;
        let (blank, to) = (rows.dtype().missing_value(), out.bytes_mut().as_chunks_mut::<N>().0);
        to.fill(std::array::from_fn(|byte| if self.fills_zeros { 0 } else { blank[byte] }));
        let pairs: Vec<(usize, usize)> = self
            .positions
            .iter()
            .enumerate()
            .filter_map(|(from, &to)| Some((from, to.try_into().ok()?)))
            .collect();
        for (from, to) in rows
            .bytes()
            .as_chunks::<N>()
            .0
            .chunks(self.positions.len().max(1))
            .zip(to.chunks_mut(self.width))
        {
            pairs.iter().for_each(|&(source, position)| to[position] = from[source]);
        }
        Ok(out)
    }

    fn sized<const N: usize>(&self, rows: &Column, buffers: &Buffers) -> Result<Column> {
        match &rows.values {
            Values::Sparse(rows) => self.sparse::<N>(rows, buffers).map(Column::from),
            _ => self.dense::<N>(rows.dense()?, buffers).map(Column::from),
        }
    }
}

impl MapRows for Reindex {
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column> {
        let dtype = if let Values::Sparse(rows) = &rows.values {
            rows.data().dtype()
        } else {
            rows.dense()?.dtype()
        };
        match dtype.size() {
            1 => self.sized::<1>(&rows, buffers),
            2 => self.sized::<2>(&rows, buffers),
            4 => self.sized::<4>(&rows, buffers),
            8 => self.sized::<8>(&rows, buffers),
            _ => self.sized::<16>(&rows, buffers),
        }
    }

    fn row_bytes(&self, before: f64) -> f64 {
        // Users tend to choose the fuller positions, such as genes that are often expressed.
        before * self.share.max(self.share.sqrt())
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.stream(self.positions.iter().map(|&position| position as u64));
    }
}
