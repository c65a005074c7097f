//! Where readers write rows: the memory of a batch, or of a shuffle window.

use std::{
    future::{Ready, ready},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use batchwell_column::{
    Buffer, Buffers, Canvas, Column, Conversion, DType, Dense, Field, Kind, Lease, Reservation,
    Result, Shape, Span, Values, contention::SharedLock, ensure, error, interleave, zeros,
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Either},
};

use crate::{Context, Pick, stripes::write_in_stripes};

/// Rows that are being gathered. Most are ready at once, and then the future allocates nothing.
pub type Gathering<'a> = Either<Ready<Result<Column>>, BoxFuture<'a, Result<Column>>>;

/// One column of rows that have been read, in numbered slots.
pub trait Buffered: Send + Sync {
    /// The rows in `slots`, in that order. Costly rows may be made on several threads.
    fn gather<'a>(&'a self, slots: &'a [u64], cx: &'a Context) -> Gathering<'a>;

    /// Every row, with no copy where they already lie in order.
    fn into_column(self: Box<Self>, cx: &Context) -> Gathering<'_>;

    /// The rows, if they are one array from which a batch is only a copy.
    fn as_array(&self) -> Option<&Column> {
        None
    }
}

impl Buffered for Column {
    fn gather<'a>(&'a self, slots: &'a [u64], cx: &'a Context) -> Gathering<'a> {
        ready(self.take(slots, cx.buffers())).left_future()
    }

    fn into_column(self: Box<Self>, _: &Context) -> Gathering<'_> {
        ready(Ok(*self)).left_future()
    }

    fn as_array(&self) -> Option<&Column> {
        matches!(self.values, Values::Dense(_)).then_some(self)
    }
}

/// Slots for one column, which many threads fill at once.
#[derive(Clone)]
pub struct Output {
    slots: Arc<Slots>,
    /// Takes values from the type that the writer has to the type of the slots.
    conversion: Conversion,
}

struct Slots {
    rows: usize,
    kind: Kind,
    buffers: Buffers,
    form: Form,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each output, on the heap")]
enum Form {
    /// Rows of one size are written in place.
    Dense {
        dtype: DType,
        row_shape: Shape,
        canvas: Canvas,
        mask_shape: Shape,
        mask: OnceLock<Canvas>,
    },
    /// Other rows stay in the columns that they came in.
    Parts(Mutex<Parts>),
}

#[derive(Default)]
struct Parts {
    columns: Vec<Column>,
    /// The column and row for each slot.
    places: Vec<(u32, u32)>,
    reservations: Vec<Reservation>,
}

fn lock(parts: &Mutex<Parts>) -> MutexGuard<'_, Parts> {
    parts.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Output {
    /// Slots for `rows` rows of `field`.
    pub fn new(field: &Field, rows: usize, buffers: &Buffers) -> Result<Self> {
        let form = match &field.kind {
            Kind::Dense(dtype, row_shape) => Form::Dense {
                dtype: *dtype,
                canvas: Canvas::new(Dense::blank(*dtype, rows, row_shape, buffers)?.into_buffer()),
                row_shape: row_shape.clone(),
                mask_shape: field.mask_shape.clone(),
                mask: OnceLock::new(),
            },
            _ => {
                ensure!(u32::try_from(rows).is_ok(), Memory, "{rows} rows are too many at once");
                Form::Parts(Mutex::new(Parts { places: zeros(rows)?, ..Parts::default() }))
            }
        };
        let slots = Slots { rows, kind: field.kind.clone(), buffers: buffers.clone(), form };
        Ok(Self { slots: Arc::new(slots), conversion: Conversion::default() })
    }

    /// The same slots, for a writer whose values need `first` to become what this one's are.
    pub fn converting(&self, first: &Conversion) -> Self {
        Self { slots: self.slots.clone(), conversion: first.then(&self.conversion) }
    }

    /// What a writer must apply to the values that it writes through [`Output::lease`].
    pub fn conversion(&self) -> &Conversion {
        &self.conversion
    }

    /// Whether strings must be UTF-8. A writer that checks them itself can say where they are not.
    pub fn wants_text(&self) -> bool {
        *self.slots.kind.innermost() == Kind::Text
    }

    /// Bytes in one value of a slot, after conversion.
    pub fn value_bytes(&self) -> usize {
        self.slots.kind.dtype().map_or(1, DType::size)
    }

    /// The bytes of some slots of a dense column. Hold one lease at a time.
    pub fn lease(&self, slots: Range<usize>) -> Result<Lease<'_>> {
        let in_row = self.slots.kind.dense_bytes().unwrap_or(0) / self.value_bytes();
        self.lease_values(slots.start * in_row..slots.end * in_row)
    }

    /// Like [`Output::lease`], for values that are counted through all slots in C order.
    pub fn lease_values(&self, values: Range<usize>) -> Result<Lease<'_>> {
        self.canvas()?.lease(values.start * self.value_bytes()..values.end * self.value_bytes())
    }

    /// Lends the slots of `pieces`, which may lie anywhere, in a way that leaves most of the output
    /// to other writers. `write` gets some of the pieces, the first slot that is lent, and the bytes.
    pub fn lease_each<P: Clone>(
        &self,
        pieces: &[P],
        slots: impl Fn(&P) -> Range<usize>,
        mut write: impl FnMut(&[P], usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let row_bytes = self.slots.kind.dense_bytes().unwrap_or(0);
        let bytes = |piece: &P| slots(piece).start * row_bytes..slots(piece).end * row_bytes;
        write_in_stripes(self.canvas()?, pieces, bytes, |pieces, first_byte, lease| {
            write(pieces, first_byte / row_bytes.max(1), lease)
        })
    }

    fn canvas(&self) -> Result<&Canvas> {
        match &self.slots.form {
            Form::Dense { canvas, .. } => Ok(canvas),
            Form::Parts(_) => Err(error!(Internal, "only dense rows can be written in place")),
        }
    }

    /// Takes the rows of `column`, in order, for the slots of `picks`.
    pub fn put(&self, picks: &[Pick], mut column: Column) -> Result<()> {
        let rows: usize = picks.iter().map(|pick| pick.len).sum();
        ensure!(rows == column.rows(), Internal, "{} rows came for {rows} slots", column.rows());
        let Slots { kind, buffers, form, .. } = &*self.slots;
        match form {
            Form::Dense { canvas, mask_shape, mask, .. } => {
                if !self.conversion.is_identity()
                    && column.dense()?.dtype().is_float()
                    && kind.dtype().is_some_and(|to| to.is_integer() || to == DType::Bool)
                {
                    column.zero_missing();
                }
                let values = column.dense()?;
                let row_bytes = values.row_shape().iter().product::<usize>() * self.value_bytes();
                scatter(values, picks, canvas, row_bytes, |from, to| {
                    self.conversion.apply(from, to)
                })?;
                if let Some(missing) = &column.missing {
                    // What stood for a null in the old type is a value in the new.
                    if !self.conversion.is_identity()
                        && mask_shape.is_empty()
                        && kind.dtype().is_some_and(|dtype| !dtype.is_integer())
                    {
                        let blank = kind
                            .dtype()
                            .map(DType::missing_value)
                            .unwrap_or_default()
                            .repeat(row_bytes / self.value_bytes());
                        for (slot, _) in picks
                            .iter()
                            .flat_map(Pick::slots)
                            .zip(missing.bytes())
                            .filter(|(_, flag)| **flag != 0)
                        {
                            self.lease(slot..slot + 1)?.copy_from_slice(&blank);
                        }
                    }
                    let width: usize = mask_shape.iter().product();
                    let blank = Buffer::zeroed(self.slots.rows * width)?;
                    let mask = mask.get_or_init(|| Canvas::new(blank));
                    scatter(missing, picks, mask, width, |from, to| {
                        Conversion::default().apply(from, to)
                    })?;
                }
            }
            Form::Parts(parts) => {
                if let Some(dtype) = kind.dtype().filter(|_| !self.conversion.is_identity()) {
                    let convert = |dense: Dense| dense.converted(&self.conversion, dtype, buffers);
                    column.values = column.values.map_numbers(convert)?;
                }
                if kind.dtype().is_none() {
                    column.values = column.values.with_strings_as_text(self.wants_text()).map_err(|_| {
                        error!(Format, suggest = ["types"], "a value is not valid text; give the column the type \"bytes\" in types=")
                    })?;
                }
                let room = buffers.reserve(|| column.values.bytes())?;
                let mut parts = lock(parts);
                let _held = SharedLock::OutputParts.holding();
                parts.reservations.push(room);
                let part = parts.columns.len() as u32;
                for (slot, row) in picks.iter().flat_map(Pick::slots).zip(0..) {
                    parts.places[slot] = (part, row);
                }
                parts.columns.push(column);
            }
        }
        Ok(())
    }

    /// The rows, once every slot is written.
    pub fn finish(&self) -> Result<Box<dyn Buffered>> {
        let Slots { rows, kind, form, .. } = &*self.slots;
        Ok(match form {
            Form::Dense { dtype, row_shape, canvas, mask_shape, mask } => {
                let flags =
                    |mask: &Canvas| Dense::new(DType::Bool, *rows, mask_shape, mask.finish()?);
                let values = Dense::new(*dtype, *rows, row_shape, canvas.finish()?)?.into();
                Box::new(Column { values, missing: mask.get().map(flags).transpose()? })
            }
            Form::Parts(parts) => {
                let mut parts = std::mem::take(&mut *lock(parts));
                let written: usize = parts.columns.iter().map(Column::rows).sum();
                ensure!(written == *rows, Internal, "{written} of {rows} rows were read");
                if parts.columns.is_empty() {
                    parts.columns.push(kind.empty()?.into());
                }
                Box::new(parts)
            }
        })
    }
}

fn scatter(
    rows: &Dense,
    picks: &[Pick],
    canvas: &Canvas,
    row_bytes: usize,
    write: impl Fn(&[u8], &mut [u8]) -> Result<()>,
) -> Result<()> {
    let (mut rest, from_bytes) = (rows.bytes(), rows.row_bytes());
    let piece = |pick: &Pick| {
        let from;
        (from, rest) = rest.split_at(pick.len * from_bytes);
        (from, pick.slot * row_bytes..pick.slots().end * row_bytes)
    };
    let pieces: Vec<_> = picks.iter().map(piece).collect();
    write_in_stripes(
        canvas,
        &pieces,
        |(_, to)| to.clone(),
        |pieces, first, lease| {
            pieces
                .iter()
                .try_for_each(|(from, to)| write(from, &mut lease[to.start - first..][..to.len()]))
        },
    )
}

impl Parts {
    fn interleave(&self, places: impl Iterator<Item = (u32, u32)>, to: &Buffers) -> Result<Column> {
        let mut spans: Vec<Span> = places
            .map(|(part, row)| Span { part: part as usize, start: row as usize, len: 1 })
            .collect();
        if self.columns.len() <= spans.len() || spans.is_empty() {
            return interleave(&self.columns.iter().collect::<Vec<_>>(), &spans, to);
        }
        // With more parts than rows, naming each row's own is the shorter list.
        let own =
            |(nth, span): (usize, &mut Span)| &self.columns[std::mem::replace(&mut span.part, nth)];
        let columns: Vec<&Column> = spans.iter_mut().enumerate().map(own).collect();
        interleave(&columns, &spans, to)
    }
}

impl Buffered for Parts {
    fn gather<'a>(&'a self, slots: &'a [u64], cx: &'a Context) -> Gathering<'a> {
        let places = slots.iter().map(|&slot| self.places[slot as usize]);
        ready(self.interleave(places, cx.buffers())).left_future()
    }

    fn into_column(mut self: Box<Self>, cx: &Context) -> Gathering<'_> {
        let column = match self.columns.len() == 1 && self.places.is_sorted() {
            true => Ok(self.columns.remove(0)),
            false => self.interleave(self.places.iter().copied(), cx.buffers()),
        };
        ready(column).left_future()
    }
}
