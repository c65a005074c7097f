//! One column on its way from encoded cells to the values that are served.

use std::{collections::HashMap, sync::Arc};

use batchwell_column::{
    Buffers, Column, DType, Error, Field, Kind, Ragged, Result, Strings, Values, bail,
    media::{Cell, Encoded, Media, PictureLayout, Samples},
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};
use batchwell_pictures::{Pixel, Size, grouped, kind_of};

use super::{
    pictures::{Augmentation, Pictures},
    sounds::Sounds,
};

/// About how many times larger a file is once it is decoded.
const USUAL_GROWTH: f64 = 8.0;

/// Decodes the cells of one column. Any threads may work on different cells.
pub(super) trait CellDecoder: Send + Sync {
    /// About the memory that one cell needs while it is decoded.
    fn working_bytes(&self, nth: usize, cell: Cell<'_>) -> usize;

    /// The stream of each random crop of a picture, and the size that it is drawn for.
    fn crops(&self, _nth: usize) -> &[(u64, Size)] {
        &[]
    }

    /// `cell` is `None` if it is missing. The error does not name the file.
    fn decode(&self, nth: usize, cell: Option<Cell<'_>>) -> Result<()>;

    /// A row for each cell, once all are decoded.
    fn finish(&self, buffers: &Buffers) -> Result<Values>;
}

pub(super) fn samples_of(encoded: &Encoded) -> Samples {
    encoded.samples.unwrap_or(Samples { dtype: DType::U8, channels: 1, rate: 0 })
}

/// The field of a column once it is decoded. Any other column keeps its own.
pub(crate) fn served(field: &Field) -> Field {
    let Some(encoded) = field.encoded.as_deref() else { return field.clone() };
    let Samples { dtype, channels, rate } = samples_of(encoded);
    let mut served = field.clone();
    served.encoded = None;
    let inner = match encoded.media {
        Media::Image(image) => {
            served.picture = Some(PictureLayout { is_channels_first: false, is_mask: image.mask });
            served.rows_are_arrays = image.size.is_none() && field.kind.depth() == 0;
            kind_of(
                image.size.map(|[height, width]| Size::new(height, width)),
                Pixel { dtype, channels },
            )
        }
        Media::Audio(audio) => {
            served.rate = Some(rate);
            Kind::Ragged(
                Kind::Dense(DType::F32, (!audio.mono).then_some(channels).into_iter().collect())
                    .into(),
            )
        }
    };
    let stack = |kind, &len| Field::new("", kind).stacked(len).kind;
    let stacked = encoded.stacked.iter().rev().fold(inner, stack);
    served.kind = (encoded.stacked.len()..field.kind.depth())
        .fold(stacked, |kind, _| Kind::Ragged(kind.into()));
    served
}

/// The cells inside any sequences, and the row of each.
pub(crate) fn cells_of(values: &Values) -> Result<(&Strings, Vec<usize>)> {
    match values {
        Values::Strings(cells) => Ok((cells, (0..values.rows()).collect())),
        Values::Ragged(lists) => {
            let (cells, items) = cells_of(lists.items())?;
            let row_of = |item: usize| {
                lists.offsets().as_slice().partition_point(|&start| start as usize <= item) - 1
            };
            Ok((cells, items.into_iter().map(row_of).collect()))
        }
        _ => bail!(Internal, "encoded files are not bytes"),
    }
}

/// `decoded` has a row for each cell of `encoded`. This puts the sequences back around them.
fn nested(encoded: &Values, depth: usize, stacked: &[usize], decoded: Values) -> Result<Values> {
    let Values::Ragged(lists) = encoded else { return Ok(decoded) };
    let items = nested(lists.items(), depth - 1, stacked, decoded)?;
    match stacked.len().checked_sub(depth) {
        Some(level) => grouped(items, encoded.rows(), stacked[level]),
        None => Ok(Ragged::new(lists.offsets().clone(), items)?.into()),
    }
}

/// A column that is being decoded.
pub(super) struct Decoding {
    source: Arc<Column>,
    field: Field,
    /// The row of each cell.
    pub(super) rows: Vec<usize>,
    decoder: Box<dyn CellDecoder>,
}

impl Decoding {
    pub(super) fn new(
        field: &Field,
        source: Arc<Column>,
        how: &Augmentation<'_>,
        buffers: &Buffers,
    ) -> Result<Self> {
        let Some(encoded) = &field.encoded else { bail!(Internal, "the column is not encoded") };
        let ((cells, rows), samples) = (cells_of(&source.values)?, samples_of(encoded));
        let decoder: Box<dyn CellDecoder> = match encoded.media {
            Media::Image(image) => {
                Box::new(Pictures::new(image, samples, (cells, &rows), how, buffers)?)
            }
            Media::Audio(audio) => Box::new(Sounds::new(audio, samples, rows.len())),
        };
        Ok(Self { field: field.clone(), source, rows, decoder })
    }

    fn cell(&self, nth: usize) -> Option<Cell<'_>> {
        let mut values = &self.source.values;
        while let Values::Ragged(lists) = values {
            values = lists.items();
        }
        if let Values::Strings(cells) = values { Cell::parse(cells.get(nth)) } else { None }
    }

    pub(super) fn working_bytes(&self, nth: usize) -> usize {
        self.cell(nth).map_or(0, |cell| self.decoder.working_bytes(nth, cell))
    }

    /// Refuses a crop that is drawn for pictures of different sizes, which it would not cut alike.
    /// `seen` has the size for each stream and row so far.
    pub(super) fn check_crops(&self, seen: &mut HashMap<(u64, usize), Size>) -> Result<()> {
        for (nth, &row) in self.rows.iter().enumerate() {
            for &(stream, size) in self.decoder.crops(nth) {
                let other = *seen.entry((stream, row)).or_insert(size);
                if let Some(cell) = self.cell(nth).filter(|_| other != size) {
                    bail!(
                        Value,
                        file = cell.name(),
                        "it is {size}, and random_resized_crop is to cut it like a picture that is {other}; resize them to one size first"
                    );
                }
            }
        }
        Ok(())
    }

    /// The error names the file.
    pub(super) fn decode(&self, nth: usize) -> Result<()> {
        let cell = self.cell(nth);
        let named = |failure: Error| {
            cell.iter().fold(failure, |failure, cell| failure.in_file(cell.name()))
        };
        self.decoder.decode(nth, cell).map_err(named)
    }

    pub(super) fn finish(&self, buffers: &Buffers) -> Result<Column> {
        let stacked = self.field.encoded.as_ref().map_or(&[][..], |encoded| &encoded.stacked);
        let values = nested(
            &self.source.values,
            self.field.kind.depth(),
            stacked,
            self.decoder.finish(buffers)?,
        )?;
        Ok(Column { values, missing: self.source.missing.clone() })
    }
}

struct Decode(Field);

impl MapRows for Decode {
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column> {
        let decoding = Decoding::new(&self.0, rows.into(), &Augmentation::default(), buffers)?;
        (0..decoding.rows.len()).try_for_each(|nth| decoding.decode(nth))?;
        decoding.finish(buffers)
    }

    fn row_bytes(&self, before: f64) -> f64 {
        served(&self.0).kind.dense_bytes().map_or(before * USUAL_GROWTH, |bytes| bytes as f64)
    }

    fn describe(&self, to: &mut Fingerprint) {
        self.0.encoded.iter().for_each(|encoded| to.text(&encoded.media.to_string()));
    }
}

/// The column, decoded as it is read, for work that needs its values before a batch is made.
pub(crate) fn decoded_column(column: ColumnOf) -> Result<ColumnOf> {
    let field = column.field.clone();
    if field.encoded.is_some() {
        Mapped::column(column, served(&field), Decode(field))
    } else {
        Ok(column)
    }
}
