//! Turning the values that stand for "missing" into a mask.

use crate::{Buffer, Column, DType, Dense, Field, NOT_A_TIME, Result, Values};

impl Column {
    /// Overwrites each missing number with zero, so that NaN does not stop a cast to integers.
    pub fn zero_missing(&mut self) {
        let (Values::Dense(values), Some(mask)) = (&mut self.values, &self.missing) else { return };
        let bytes_for_each_flag = (values.bytes().len() / mask.bytes().len().max(1)).max(1);
        let parts = values.bytes_mut().chunks_mut(bytes_for_each_flag).zip(mask.bytes());
        parts.filter(|(_, flag)| **flag != 0).for_each(|(part, _)| part.fill(0));
    }

    /// Adds to the mask the values that `field` says are marks of missing ones.
    pub fn mask_marked(&mut self, field: &Field) -> Result<()> {
        let (true, Values::Dense(values)) = (field.marks_missing, &self.values) else {
            return Ok(());
        };
        let mask = &mut self.missing;
        match values.dtype() {
            DType::F16 => add(mask, values, |value: half::f16| value.is_nan()),
            DType::F32 => add(mask, values, f32::is_nan),
            DType::F64 => add(mask, values, f64::is_nan),
            DType::DateTime(_) | DType::TimeDelta(_) => add(mask, values, |t: i64| t == NOT_A_TIME),
            DType::I64 if field.categories.is_some() => add(mask, values, |code: i64| code < 0),
            _ => Ok(()),
        }
    }
}

fn add<T: bytemuck::Pod>(
    mask: &mut Option<Dense>,
    values: &Dense,
    is_mark: impl Fn(T) -> bool,
) -> Result<()> {
    let scalars: &[T] = bytemuck::cast_slice(values.bytes());
    // A fold without an early exit is what the compiler vectorises.
    let has_mark = |run: &[T]| run.iter().fold(false, |any, &value| any | is_mark(value));
    if !scalars.chunks(4096).any(has_mark) {
        return Ok(());
    }
    let mut flags = match mask.take() {
        Some(flags) => flags,
        None => Dense::new(
            DType::Bool,
            values.rows(),
            values.row_shape(),
            Buffer::zeroed(scalars.len())?,
        )?,
    };
    for (flag, &value) in flags.bytes_mut().iter_mut().zip(scalars) {
        *flag |= u8::from(is_mark(value));
    }
    *mask = Some(flags);
    Ok(())
}
