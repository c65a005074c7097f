//! Parses the text of CTF sequences into columns.

use batchwell_column::{Column, DType, Error, Field, Kind, Result, bail, ensure, error};

use super::{Streams, entry, samples, words};
use crate::{
    FormatOptions, Hint,
    text::{Parse, Parser, Stream, cells::Cells},
};

/// The name and the kind of each stream.
struct Sequences(Vec<(String, Kind)>);

pub(in crate::text) fn parser(
    joint: &Streams,
    own: &Streams,
    names: &[String],
    options: &FormatOptions,
    warn: &dyn Fn(String),
) -> Result<Parser> {
    let (mut streams, mut fields) = (Vec::new(), Vec::new());
    for name in names {
        let seen = joint
            .seen
            .iter()
            .find(|seen| seen.name == *name)
            .ok_or_else(|| error!(Key, "there is no stream {name:?}"))?;
        ensure!(
            seen.samples > 0 || !joint.is_given,
            Key,
            suggest = ["streams"],
            "streams= names {name:?}, but no line has it"
        );
        let given =
            options.text.streams.iter().find(|(known, _)| known == name).map(|(_, stream)| *stream);
        let dtype = if seen.is_large || options.hint(name) == Some(Hint::Number(DType::F64)) {
            DType::F64
        } else {
            DType::F32
        };
        let sample = match (given, &seen.forms) {
            (Some(Stream::Dense(width)), _) => Kind::Dense(dtype, [width].into_iter().collect()),
            (Some(Stream::Sparse(width)), _) => Kind::Sparse(dtype, width),
            (None, [Some(dense), Some(sparse)]) => bail!(
                Format,
                suggest = ["streams"],
                "{name:?} is dense on {dense}, but sparse on {sparse}; say which is right with streams="
            ),
            (None, [Some(_), None]) => Kind::Dense(dtype, [seen.width].into_iter().collect()),
            (None, _) => Kind::Sparse(dtype, seen.width),
        };
        if let (Kind::Dense(_, shape), Some((len, sighting))) = (&sample, &seen.shortest)
            && *len < shape[0]
        {
            warn(format!(
                "a sample of {name:?} has {len} values on {sighting}; as in CNTK, zeros fill it to {}",
                shape[0]
            ));
        }
        let (samples, values) = own
            .seen
            .iter()
            .find(|seen| seen.name == *name)
            .map_or((0, 0), |seen| (seen.samples, seen.values));
        let bytes = sample
            .dense_bytes()
            .map_or(8 * samples + (4 + dtype.size() as u64) * values, |bytes| {
                samples * bytes as u64
            });
        let kind = Kind::Ragged(sample.into());
        fields.push((Field::new(name, kind.clone()), bytes as f64));
        streams.push((name.clone(), kind));
    }
    Ok((Box::new(Sequences(streams)), fields))
}

fn push_sample<T: fast_float2::FastFloat + bytemuck::Pod>(
    values: &[u8],
    kind: &Kind,
    cells: &mut Cells,
) -> Option<()> {
    let mut count = 0;
    for word in words(values) {
        let (index, value) = entry::<T>(word)?;
        if let Kind::Sparse(_, width) = kind {
            cells.push_index(index.filter(|&index| (index as usize) < *width)?);
        }
        cells.push(value);
        count += 1;
    }
    match kind {
        Kind::Dense(_, shape) => {
            (0..shape[0].checked_sub(count)?).for_each(|_| cells.push(T::zeroed()))
        }
        _ => cells.end_sparse_row(),
    }
    Some(())
}

impl Parse for Sequences {
    fn parse(&self, records: &[&[u8]], columns: &[usize]) -> Result<Vec<Column>, (usize, Error)> {
        let wanted: Vec<&(String, Kind)> = columns.iter().map(|&column| &self.0[column]).collect();
        let mut all: Vec<(Cells, usize)> =
            wanted.iter().map(|(_, kind)| (Cells::new(kind, records.len()), 0)).collect();
        for (row, record) in records.iter().enumerate() {
            for (name, values) in
                record.split(|byte| matches!(byte, b'\n' | b'\r')).flat_map(samples)
            {
                for ((known, kind), (cells, count)) in
                    wanted.iter().zip(&mut all).filter(|((known, _), _)| known.as_bytes() == name)
                {
                    let push = if kind.dtype() == Some(DType::F64) {
                        push_sample::<f64>
                    } else {
                        push_sample::<f32>
                    };
                    push(values, kind.innermost(), cells).ok_or_else(|| {
                        (row, error!(Format, "a sample of {known:?} is no {}", kind.innermost()))
                    })?;
                    *count += 1;
                }
            }
            all.iter_mut().for_each(|(cells, count)| cells.end_list(0, std::mem::take(count)));
        }
        Cells::finish(all.into_iter().map(|(cells, _)| cells).collect())
    }
}
