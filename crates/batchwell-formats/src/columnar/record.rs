//! A decoded column as bytes, for the disk cache. The cache's keys include the release, so this
//! is not a stored format.

use batchwell_column::{
    Buffer, Column, Dense, Offsets, Ragged, Result, Strings, Values, bail, error,
};

use crate::bytes::Bytes;

const DENSE: u8 = 0;
const RAGGED: u8 = 1;
const BYTES: u8 = 2;
const TEXT: u8 = 3;

pub(super) fn encode(column: &Column, to: &mut Vec<u8>) -> Result<()> {
    to.push(column.missing.is_some().into());
    column.missing.iter().for_each(|mask| put_dense(mask, to));
    put_values(&column.values, to)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Column> {
    let from = &mut Bytes(bytes);
    let missing = (from.u8()? != 0).then(|| take_dense(from)).transpose()?;
    Ok(Column { values: take_values(from)?, missing })
}

fn put(bytes: &[u8], to: &mut Vec<u8>) {
    to.extend_from_slice(&bytes.len().to_le_bytes());
    to.extend_from_slice(bytes);
}

fn take<'a>(from: &mut Bytes<'a>) -> Result<&'a [u8]> {
    let len = from.count(size_of::<usize>())?;
    from.take(len)
}

fn put_dense(dense: &Dense, to: &mut Vec<u8>) {
    put(dense.dtype().to_string().as_bytes(), to);
    put(bytemuck::cast_slice(dense.shape()), to);
    put(dense.bytes(), to);
}

fn take_dense(from: &mut Bytes<'_>) -> Result<Dense> {
    let dtype = String::from_utf8_lossy(take(from)?).parse()?;
    let shape: Vec<usize> = bytemuck::pod_collect_to_vec(take(from)?);
    Dense::new(dtype, shape[0], &shape[1..], Buffer::copy_of(take(from)?))
}

fn take_offsets(from: &mut Bytes<'_>) -> Result<Offsets> {
    let offsets: Vec<usize> = bytemuck::pod_collect_to_vec(take(from)?);
    Ok(Offsets::from_lengths(offsets.windows(2).map(|pair| pair[1] - pair[0])))
}

fn put_values(values: &Values, to: &mut Vec<u8>) -> Result<()> {
    match values {
        Values::Dense(dense) => {
            to.push(DENSE);
            put_dense(dense, to);
        }
        Values::Ragged(rows) => {
            to.push(RAGGED);
            put(bytemuck::cast_slice(rows.offsets().as_slice()), to);
            put_values(rows.items(), to)?;
        }
        Values::Strings(strings) => {
            to.push(if strings.is_text() { TEXT } else { BYTES });
            let offsets = Offsets::from_lengths(strings.iter().map(<[u8]>::len));
            put(bytemuck::cast_slice(offsets.as_slice()), to);
            strings.iter().for_each(|row| to.extend_from_slice(row));
        }
        _ => bail!(Internal, "sparse rows have no form in the disk cache"),
    }
    Ok(())
}

fn take_values(from: &mut Bytes<'_>) -> Result<Values> {
    match from.u8()? {
        DENSE => take_dense(from).map(Values::from),
        RAGGED => Ragged::new(take_offsets(from)?, take_values(from)?).map(Values::from),
        tag => {
            let offsets = take_offsets(from)?;
            let data = Buffer::copy_of(from.take(offsets.items())?);
            Values::from(Strings::new(offsets, data)?)
                .with_strings_as_text(tag == TEXT)
                .map_err(|_| error!(Internal, "text in the disk cache is not UTF-8"))
        }
    }
}
