//! Times of any type as int64 ticks, which keep their order.

use batchwell_column::{Column, DType, Field, Result, bail, ensure, error};

use crate::{
    Literal,
    dataset::value::{Family, Value},
};

/// The type of the edges' times.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Clock(DType);

fn ordered(time: f64) -> i64 {
    // Adding zero makes -0 equal to 0.
    let bits = (time + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn time_at(times: &Column, row: usize) -> Result<Value<'_>> {
    let time =
        Value::at(times, row).filter(|time| !matches!(time, Value::Float(time) if time.is_nan()));
    time.ok_or_else(|| error!(Value, "the time is missing"))
}

impl Clock {
    pub(super) fn of(field: &Field) -> Result<Self> {
        match field.kind.dtype().filter(|_| Family::of(&field.kind).is_some()) {
            Some(dtype) => Ok(Self(dtype)),
            None => bail!(
                Type,
                suggest = ["types"],
                "times must be numbers or dates, and {:?} is {}; use types=",
                field.name,
                field.kind
            ),
        }
    }

    /// Refuses times of seeds that cannot be compared with these.
    pub(super) fn check_like(self, seeds: &Field) -> Result<()> {
        let is_alike = Family::of(&seeds.kind) == Family::of(&crate::Kind::scalar(self.0));
        ensure!(
            is_alike,
            Type,
            "the graph's times are {}, and those of the seeds are {}",
            self.0,
            seeds.kind
        );
        Ok(())
    }

    /// The tick of an edge's time.
    pub(super) fn tick(self, times: &Column, row: usize) -> Result<i64> {
        let tick = self.cutoff(times, row, false)?;
        ensure!(tick < i64::MAX, Value, "the time is too large; it must be below 2**63 - 1");
        Ok(tick)
    }

    /// The first tick that is not before a time; with `includes_equal`, the first that is after it.
    pub(super) fn cutoff(self, times: &Column, row: usize, includes_equal: bool) -> Result<i64> {
        let unit = match self.0 {
            DType::DateTime(unit) | DType::TimeDelta(unit) => unit.nanoseconds().unwrap_or(1),
            _ => 1,
        };
        let (floor, is_exact) = match time_at(times, row)? {
            time if self.0.is_float() => {
                let is_whole = matches!(time, Value::Integer(_));
                let given = match time {
                    Value::Integer(time) => time as f64,
                    Value::Float(time) => time,
                    Value::Text(_) => bail!(Type, "the time is text"),
                };
                // As float32, 0.7 is less than as float64, and must not count as earlier.
                let Literal::Float(time) =
                    Literal::Float(given).meant_for(&crate::Kind::scalar(self.0))
                else {
                    bail!(Internal, "a float became something else")
                };
                // An integer is exact, so an edge at the float above it is later.
                (
                    i128::from(ordered(time))
                        - i128::from(is_whole && time > given && includes_equal),
                    true,
                )
            }
            Value::Integer(time) => (time.div_euclid(unit.into()), time % i128::from(unit) == 0),
            Value::Float(time) => (time.floor() as i128, time.fract() == 0.0),
            Value::Text(_) => bail!(Type, "the time is text"),
        };
        let cutoff = floor.saturating_add((includes_equal || !is_exact).into());
        Ok(cutoff.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}
