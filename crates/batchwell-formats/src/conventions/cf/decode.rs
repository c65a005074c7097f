//! The CF conventions: missing values, `_Unsigned`, packing and times. Types follow xarray's.

use std::ops::{Add, Mul};

use batchwell_column::{
    Cast, Conversion, Convert, DType, Dense, Kind, NOT_A_TIME, Result, Scalar, bail, ensure,
    map_scalars,
};
use batchwell_engine::{ColumnOf, Scanner};

use super::{
    ModelTime, Netcdf, missing,
    time::{Clock, Times, UNWRITTEN},
};
use crate::array::scaling;
use crate::{Array, Attribute, Attributes, format::Variable};

/// A time variable with at most this many values is read, to choose a unit that holds them.
const PROBED_VALUES: u64 = 1 << 22;

/// Converts stored numbers to floats, with NaN for those that mark a missing value.
struct Unpack {
    from: DType,
    to: DType,
    /// The stored values that mark a missing value, as concatenated bytes.
    marks: Vec<u8>,
    /// `scale_factor` and `add_offset`.
    packing: Option<(f64, f64)>,
}

trait Float: Scalar + Add<Output = Self> + Mul<Output = Self> {
    fn near(value: f64) -> Self;
}

impl Float for f32 {
    fn near(value: f64) -> Self {
        value as Self
    }
}

impl Float for f64 {
    fn near(value: f64) -> Self {
        value
    }
}

impl Unpack {
    #[inline(always)]
    fn run<A: Scalar, B: Float>(&self, from: &[u8], to: &mut [u8], widen: impl Fn(A) -> B) {
        let marks: Vec<A> = bytemuck::pod_collect_to_vec(&self.marks);
        let (factor, offset) =
            self.packing.map_or((B::near(1.0), B::near(-0.0)), |(a, b)| (B::near(a), B::near(b)));
        let value = |stored: A, is_missing: bool| {
            if is_missing { B::near(f64::NAN) } else { widen(stored) * factor + offset }
        };
        match marks[..] {
            [] => map_scalars(from, to, |stored: A| value(stored, false)),
            // One or two marks are the usual case, so it is written for the compiler to vectorise.
            [one] | [one, _] => {
                let other = marks[marks.len() - 1];
                map_scalars(from, to, |stored: A| {
                    value(stored, (stored == one) | (stored == other))
                });
            }
            _ => map_scalars(from, to, |stored: A| value(stored, marks.contains(&stored))),
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn unpack(how: &Unpack, from: &[u8], to: &mut [u8]) {
    macro_rules! each {
        ($($dtype:ident $rust:ty),*) => {
            match (how.from, how.to) {
                $((DType::$dtype, DType::F32) => how.run(from, to, |stored: $rust| stored as f32),
                (DType::$dtype, _) => how.run(from, to, |stored: $rust| stored as f64),)*
                _ => {}
            }
        };
    }
    each!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64);
}

impl Convert for Unpack {
    fn sizes(&self) -> (usize, usize) {
        (self.from.size(), self.to.size())
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        if self.packing.is_none() && matches!(self.from, DType::I64 | DType::U64) {
            for stored in from.as_chunks::<8>().0 {
                let value = if self.from == DType::I64 {
                    i64::from_le_bytes(*stored).into()
                } else {
                    i128::from(u64::from_le_bytes(*stored))
                };
                let is_exact = value as f64 as i128 == value
                    || self.marks.chunks(8).any(|mark| mark == stored);
                ensure!(
                    is_exact,
                    Value,
                    suggest = ["decode"],
                    "the value {value} does not fit the float64 that its fill value calls for; pass decode=False"
                );
            }
        }
        unpack(self, from, to);
        Ok(())
    }
}

/// The values that mark a missing value, as bytes of `dtype`. A mark that the type cannot hold is
/// ignored.
fn marks(attributes: &Attributes, stored: DType, dtype: DType) -> Result<Vec<u8>> {
    let mut marks = Vec::new();
    for name in ["_FillValue", "missing_value"] {
        let all = match attributes.get(name) {
            Some(numbers @ Attribute::Numbers(..)) => numbers.dense()?,
            Some(other) => Dense::from_slice(
                other.text().and_then(|text| text.trim().parse::<f64>().ok()).as_slice(),
            ),
            None => continue,
        };
        for (value, near) in all.bytes().chunks(all.dtype().size()).zip(all.to_vec::<f64>()?) {
            let mut mark = vec![0; dtype.size()];
            let mut fits = |to: DType| {
                Cast::between(all.dtype(), to).and_then(|cast| cast.apply(value, &mut mark)).is_ok()
            };
            if (dtype.is_float() || near.fract() == 0.0) && (fits(stored) || fits(dtype)) {
                marks.extend(mark);
            }
        }
    }
    Ok(marks)
}

/// The value of a packing attribute, and its type.
fn packing(attributes: &Attributes, name: &str) -> Result<Option<(f64, DType)>> {
    let Some(attribute) = attributes.get(name) else { return Ok(None) };
    let from_text = attribute.text().and_then(|text| text.trim().parse().ok());
    match (from_text, attribute.dense()) {
        (Some(value), _) => Ok(Some((value, DType::F64))),
        (_, Ok(dense)) if dense.rows() == 1 => Ok(Some((dense.to_vec()?[0], dense.dtype()))),
        _ => bail!(
            Format,
            suggest = ["decode"],
            "its {name} is not one number; pass decode=False for the stored values"
        ),
    }
}

impl Netcdf {
    /// The coordinate whose cells have `array` as their bounds.
    fn bounded_by(&self, array: &Array) -> Option<Array> {
        let bounds = self.variable(array.name()).ok()?;
        let (_, axes) =
            bounds.dimensions.split_last().filter(|_| array.shape().last() == Some(&2))?;
        let is_alike = |variable: &&Variable| {
            variable.group() == bounds.group()
                && variable.dimensions.iter().map(|d| &d.name).eq(axes.iter().map(|d| &d.name))
        };
        let names_bounds = |coordinate: &Array| {
            let named = ["bounds", "climatology"].map(|key| coordinate.attributes().text(key));
            named.contains(&array.name().rsplit('/').next())
        };
        let alike = self.variables.iter().filter(is_alike);
        alike.filter_map(|variable| variable.open().ok()).find(names_bounds)
    }

    /// The units and calendar of a variable. Bounds take from their coordinate whichever they lack.
    fn clock_text(&self, array: &Array) -> Option<(String, String)> {
        let coordinate = self.bounded_by(array);
        let text = |key| {
            array
                .attributes()
                .text(key)
                .or(coordinate.as_ref().and_then(|of| of.attributes().text(key)))
        };
        Some((text("units")?.to_owned(), text("calendar").unwrap_or("standard").to_lowercase()))
    }

    /// Opens a whole coordinate. Times in a model calendar become days since one origin, so that
    /// files can be compared.
    pub(super) fn comparable(&self, coordinate: &Variable) -> Result<ColumnOf> {
        let (column, _) = self.column(coordinate, Some(0), true, false)?;
        let Some((clock, from)) = ModelTime::of(&column.field).zip(column.field.kind.dtype())
        else {
            return Ok(column);
        };
        let (mut field, (factor, offset)) =
            (column.field.with_kind(Kind::scalar(DType::F64)), clock.to_days());
        field.units = field
            .calendar
            .map(|calendar| format!("days since 0001-01-01, in the {calendar} calendar"));
        Ok(column
            .converted(&Cast::between(from, DType::F64)?.then(&scaling(factor, offset)), field))
    }

    /// Decodes the stored values in `column` by the attributes of `array`. With `warns`, times that
    /// must stay numbers give a warning.
    pub(super) fn decode(&self, column: ColumnOf, array: &Array, warns: bool) -> Result<ColumnOf> {
        let (attributes, mut field) = (array.attributes(), column.field.clone());
        let Kind::Dense(stored, _) = field.kind else {
            let is_string = *field.kind.innermost() == Kind::Bytes
                && !array.is_characters()
                && array.is_in_heap();
            field.kind = if is_string { field.kind.with_innermost(Kind::Text) } else { field.kind };
            return missing::strings(column.converted(&Conversion::default(), field), attributes);
        };
        if !stored.is_integer() && ![DType::F32, DType::F64].contains(&stored) {
            return Ok(column);
        }
        let letter = match attributes.text("_Unsigned").map(str::to_lowercase).as_deref() {
            Some("true") if stored.is_integer() => 'u',
            Some("false") if stored.is_integer() => 'i',
            _ => ' ',
        };
        let from = DType::from_letter(letter, stored.size()).unwrap_or(stored);
        let marks = marks(attributes, stored, from)?;
        let (factor, offset) =
            (packing(attributes, "scale_factor")?, packing(attributes, "add_offset")?);
        let is_narrow = from.size() <= 2 || from == DType::F32;
        let to = match (factor, offset) {
            (None, None) | (Some((_, DType::F32)), None | Some((_, DType::F32))) if is_narrow => {
                DType::F32
            }
            _ => DType::F64,
        };
        let packing =
            factor.or(offset).map(|_| (factor.map_or(1.0, |f| f.0), offset.map_or(-0.0, |o| o.0)));
        let unpacked = |to| Conversion::of(Unpack { from, to, marks: marks.clone(), packing });
        let typed = |dtype| field.with_kind(field.kind.with_dtype(dtype));

        let clock_text = self.clock_text(array);
        if let Some((units, calendar)) =
            clock_text.as_ref().filter(|(units, _)| units.contains(" since "))
        {
            let counts = column.clone().converted(&unpacked(DType::F64), typed(DType::F64));
            let is_whole = packing.is_none() && from.is_integer() && from != DType::U64;
            let times = Clock::parse(units, calendar)
                .and_then(|clock| clock.fitted(range_of(array, counts)));
            match times {
                Ok(clock) if is_whole => {
                    let marks = Dense::new(
                        from,
                        marks.len() / from.size(),
                        &[],
                        batchwell_column::Buffer::copy_of(&marks),
                    )?;
                    let times = Conversion::of(Times { clock, whole_marks: Some(marks.to_vec()?) });
                    return Ok(column.converted(
                        &Cast::between(from, DType::I64)?.then(&times),
                        typed(clock.dtype()).marking_missing(),
                    ));
                }
                Ok(clock) => {
                    let times = unpacked(DType::F64)
                        .then(&Conversion::of(Times { clock, whole_marks: None }));
                    return Ok(column.converted(&times, typed(clock.dtype()).marking_missing()));
                }
                Err(reason) if warns && self.opener.options.hint(array.name()).is_none() => {
                    let advice = ModelTime::parse(units, calendar).map(|_| {
                        format!("; filters and coords= take dates all the same, and types={{{:?}: \"str\"}} serves them", array.name())
                    });
                    self.opener.warn(format!(
                        "{:?} stays as numbers, in the units that the schema gives: {reason}{}",
                        array.name(),
                        advice.unwrap_or_default()
                    ))
                }
                Err(_) => {}
            }
        }
        let (conversion, mut field) = match (marks.is_empty(), packing) {
            (true, None) => (Conversion::default(), typed(from)),
            (true, Some(_)) => (unpacked(to), typed(to)),
            (false, None) if marks == from.missing_value() && from.is_float() => {
                (Conversion::default(), typed(from).marking_missing())
            }
            (false, _) => (unpacked(to), typed(to).marking_missing()),
        };
        let clock =
            clock_text.as_ref().and_then(|(units, calendar)| ModelTime::parse(units, calendar));
        field.calendar = clock.and_then(|clock| clock.calendar.0);
        field.units = clock_text.map(|(units, _)| units);
        missing::durations(column.converted(&conversion, field))
    }
}

/// The least and the greatest of a small variable's `counts`, which are float64.
fn range_of(array: &Array, counts: ColumnOf) -> Option<(f64, f64)> {
    (array.shape().iter().product::<u64>() <= PROBED_VALUES).then_some(())?;
    let values = Scanner::all(&counts.alone().ok()?).ok()?.dense().ok()?.to_vec::<f64>().ok()?;
    values
        .into_iter()
        .filter(|count| count.abs() < UNWRITTEN && *count != NOT_A_TIME as f64)
        .map(|count| (count, count))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
