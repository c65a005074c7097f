//! Times in the calendars of climate models: one origin for all files, and casts to dates.

use batchwell_column::{
    Buffers, Cast, Column, DType, Dense, Field, Kind, NOT_A_TIME, Result, Strings, TimeUnit,
    ensure, error,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};
use batchwell_formats::ModelTime;

use super::parts::Across;

/// What counts of time are turned into.
enum Form {
    Counts(ModelTime, DType),
    Dates(TimeUnit),
    Text,
}

struct Recount(ModelTime, Form, Option<String>);

impl MapRows for Recount {
    fn map(&self, rows: Column, _: &Buffers) -> Result<Column> {
        let (clock, dense) = (self.0, rows.dense()?);
        let counts = dense.to_vec::<f64>()?.into_iter();
        let shaped = |dtype, bytes: &[u8]| {
            Dense::new(
                dtype,
                dense.rows(),
                dense.row_shape(),
                batchwell_column::Buffer::copy_of(bytes),
            )
        };
        let values = match self.1 {
            Form::Counts(other, DType::I64) => {
                let counts: Vec<i64> =
                    counts.map(|count| clock.recount(count, other) as i64).collect();
                shaped(DType::I64, bytemuck::cast_slice(&counts))?.into()
            }
            Form::Counts(other, dtype) => {
                let counts: Vec<f64> = counts.map(|count| clock.recount(count, other)).collect();
                shaped(dtype, bytemuck::cast_slice(&counts))?.into()
            }
            Form::Dates(unit) => {
                let date = |count: f64| {
                    let Some(text) = clock.text(count) else { return Ok(NOT_A_TIME) };
                    let ticks = clock
                        .gregorian(count)
                        .zip(unit.nanoseconds())
                        .map(|(own, unit)| own.div_euclid(unit.into()));
                    ticks.and_then(|ticks| ticks.try_into().ok()).ok_or_else(|| {
                        error!(
                            Value,
                            suggest = ["types"],
                            "{} has no date {text}; cast it to \"str\"",
                            DType::DateTime(unit)
                        )
                    })
                };
                shaped(
                    DType::DateTime(unit),
                    bytemuck::cast_slice(&counts.map(date).collect::<Result<Vec<i64>>>()?),
                )?
                .into()
            }
            Form::Text => {
                let dates: Vec<String> =
                    counts.map(|count| clock.text(count).unwrap_or_default()).collect();
                Strings::from_text(dates.iter().map(String::as_str)).into()
            }
        };
        Ok(Column { values, missing: rows.missing })
    }

    fn row_bytes(&self, before: f64) -> f64 {
        before.max(if matches!(self.1, Form::Text) { 27.0 } else { 8.0 })
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.stream(self.2.iter().flat_map(|units| units.bytes()).map(u64::from));
    }
}

fn recounted(column: ColumnOf, field: Field, clock: ModelTime, form: Form) -> Result<ColumnOf> {
    let units = column.field.units.clone();
    Mapped::column(column, field, Recount(clock, form, units))
}

/// Makes every file count time as the first one does, if all have the same calendar.
pub(super) fn unify(across: &mut Across<'_>) -> Result<()> {
    let first = across[0].1.field.clone();
    let clock = |(_, column): &(_, &mut ColumnOf)| {
        ModelTime::of(&column.field).filter(|_| column.field.calendar == first.calendar)
    };
    let Some(clocks) = across.iter().map(clock).collect::<Option<Vec<_>>>() else { return Ok(()) };
    if clocks.iter().all(|own| *own == clocks[0]) {
        return Ok(());
    }
    let is_integer =
        across.iter().all(|(_, column)| column.field.kind.dtype().is_some_and(DType::is_integer));
    let dtype = if is_integer && clocks.iter().all(|own| own.stays_whole_in(clocks[0])) {
        DType::I64
    } else {
        DType::F64
    };
    for ((_, column), clock) in across.iter_mut().zip(&clocks) {
        let mut field = column.field.with_kind(column.field.kind.with_dtype(dtype));
        field.units.clone_from(&first.units);
        **column = match column.field.kind.dtype() {
            Some(from) if *clock == clocks[0] => {
                column.clone().converted(&Cast::between(from, dtype)?, field)
            }
            _ => recounted(column.clone(), field, *clock, Form::Counts(clocks[0], dtype))?,
        };
    }
    Ok(())
}

/// Serves times as the Gregorian dates that are written the same, or with no `unit` as text.
pub(super) fn dates(
    column: ColumnOf,
    clock: ModelTime,
    unit: Option<TimeUnit>,
) -> Result<ColumnOf> {
    let Field { name, kind, mask_shape, .. } = &column.field;
    let is_single = matches!(kind, Kind::Dense(_, shape) if shape.is_empty());
    ensure!(unit.is_some() || is_single, Type, "{kind} cannot be cast to strings");
    let mut field =
        Field::new(name, unit.map_or(Kind::Text, |unit| kind.with_dtype(DType::DateTime(unit))));
    field.mask_shape.clone_from(mask_shape);
    recounted(column, field, clock, unit.map_or(Form::Text, Form::Dates))
}
