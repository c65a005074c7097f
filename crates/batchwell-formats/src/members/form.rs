//! What the bytes of a member are served as.

use batchwell_column::{
    Buffer, Column, DType, Dense, Field, Kind, Offsets, Ragged, Result, Strings, Values, bail,
    ensure, error, media::Media, text,
};
use serde::{Deserialize, Serialize};

use crate::{FormatOptions, Hint, containers::npy::Numbers};

/// The endings that WebDataset reads as integers.
const INTEGERS: [&str; 7] = ["cls", "cls2", "class", "count", "index", "inx", "id"];

/// The type and the shape of the arrays of one column. An axis that varies has no length.
///
/// An archive's index stores this type, so its layout is frozen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Arrays {
    Alike(DType, Vec<Option<usize>>),
    /// Why they cannot be one column.
    Unlike(String),
}

impl Arrays {
    pub(super) fn of(header: Result<Numbers>, member: &str) -> Self {
        match header {
            Ok(Numbers { dtype, shape, .. }) => {
                Self::Alike(dtype, shape.into_iter().map(Some).collect())
            }
            Err(failure) => {
                Self::Unlike(format!("{member:?} cannot be read as an array: {failure}"))
            }
        }
    }

    /// Widens this to hold the arrays of `other` too.
    pub(super) fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Unlike(_), _) => {}
            (_, Self::Unlike(_)) => *self = other.clone(),
            (Self::Alike(dtype, shape), Self::Alike(theirs, other))
                if dtype == theirs && shape.len() == other.len() =>
            {
                shape
                    .iter_mut()
                    .zip(other)
                    .for_each(|(own, other)| *own = own.filter(|_| own == other));
            }
            (Self::Alike(dtype, shape), Self::Alike(theirs, other)) => {
                *self = Self::Unlike(format!(
                    "some arrays are {dtype} with {} axes, and others {theirs} with {}",
                    shape.len(),
                    other.len()
                ));
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Media(Media),
    Bytes,
    Text,
    Json,
    Integer,
    /// The first axes vary in length, and the others have this shape.
    Array {
        dtype: DType,
        varying: usize,
        shape: Vec<usize>,
    },
}

/// What follows the last dot of an ending such as `seg.png`.
pub(super) fn last_part(ending: &str) -> &str {
    ending.rsplit('.').next().unwrap_or(ending)
}

impl Form {
    /// The form of the members with this ending.
    pub(super) fn of(
        ending: &str,
        arrays: Option<&Arrays>,
        options: &FormatOptions,
    ) -> Result<Self> {
        Ok(match (options.hint(ending), last_part(ending), arrays) {
            (Some(Hint::Text), ..) => Self::Bytes,
            (_, _, Some(Arrays::Unlike(reason))) => bail!(
                Format,
                suggest = ["types"],
                "{reason}; types={{{ending:?}: \"bytes\"}} serves the files as they are"
            ),
            (_, _, Some(Arrays::Alike(dtype, axes))) => {
                let varying = axes.iter().rposition(Option::is_none).map_or(0, |last| last + 1);
                Self::Array {
                    dtype: *dtype,
                    varying,
                    shape: axes[varying..].iter().flatten().copied().collect(),
                }
            }
            (Some(Hint::Json), ..) | (_, "json" | "jsn", _) => Self::Json,
            (_, "txt" | "text" | "transcript", _) => Self::Text,
            (_, last, _) if INTEGERS.contains(&last) => Self::Integer,
            (_, last, _) => Media::for_ending(last).map_or(Self::Bytes, Self::Media),
        })
    }

    pub(super) fn field(&self, name: &str, options: &FormatOptions) -> Field {
        let mut field = match self {
            Self::Media(media) => return Field::media(name, *media, options.text.skips_errors),
            Self::Bytes => Field::new(name, Kind::Bytes),
            Self::Text | Self::Json => Field::new(name, Kind::Text),
            Self::Integer => Field::new(name, Kind::scalar(DType::I64)),
            Self::Array { dtype, varying, shape } => {
                let inner = Kind::Dense(*dtype, shape[..].into());
                Field::new(name, (0..*varying).fold(inner, |kind, _| Kind::Ragged(kind.into())))
            }
        };
        field.is_json = matches!(self, Self::Json);
        field.rows_are_arrays = matches!(self, Self::Array { varying: 1.., .. });
        field
    }

    /// The column of these members. `name` tells which member a row is, for an error.
    pub(super) fn column(
        &self,
        members: Strings,
        missing: &[bool],
        name: impl Fn(usize) -> String,
    ) -> Result<Column> {
        let present = || {
            members
                .iter()
                .enumerate()
                .map(|(row, bytes)| (row, Some(bytes).filter(|_| !missing[row])))
        };
        let not = |what: &str, row: usize| {
            error!(
                Format,
                suggest = ["types"],
                "{}: it is not {what}; the type \"bytes\" in types= serves it as it is",
                name(row)
            )
        };
        let values: Values = match self {
            Self::Media(_) | Self::Bytes => members.into(),
            Self::Text => members.into_text().map_err(|row| not("UTF-8 text", row))?.into(),
            Self::Json => {
                for (row, json) in present().filter_map(|(row, bytes)| Some((row, bytes?))) {
                    let mut parser = jiter::Jiter::new(json).with_allow_inf_nan();
                    parser
                        .next_skip()
                        .and_then(|()| parser.finish())
                        .map_err(|_| not("valid JSON", row))?;
                }
                members.into_text().map_err(|row| not("UTF-8 text", row))?.into()
            }
            Self::Integer => {
                let parse =
                    |bytes: &[u8]| std::str::from_utf8(bytes).ok()?.trim().parse::<i64>().ok();
                let numbers = present().map(|(row, bytes)| {
                    bytes.map_or(Some(0), parse).ok_or_else(|| not("an integer", row))
                });
                Dense::from_slice(&numbers.collect::<Result<Vec<_>>>()?).into()
            }
            Self::Array { dtype, varying, shape } => {
                let mut stack = Stack {
                    dtype: *dtype,
                    shape,
                    levels: vec![Offsets::with_capacity(0); *varying],
                    data: Vec::new(),
                };
                present().try_for_each(|(row, bytes)| {
                    stack.push(bytes).map_err(|failure| failure.at(name(row)))
                })?;
                stack.finish(missing.len())?
            }
        };
        Ok(Column { values, missing: missing.contains(&true).then(|| Dense::from_flags(missing)) })
    }
}

/// Collects `.npy` files as the rows of a column.
struct Stack<'a> {
    dtype: DType,
    shape: &'a [usize],
    levels: Vec<Offsets>,
    data: Vec<u8>,
}

impl Stack<'_> {
    fn push(&mut self, file: Option<&[u8]>) -> Result<()> {
        let Some(mut values) = file else {
            match self.levels.first_mut() {
                Some(rows) => rows.push(0),
                None => {
                    self.data.extend(self.dtype.missing_value().repeat(self.shape.iter().product()))
                }
            }
            return Ok(());
        };
        let Numbers { dtype, shape, is_fortran } = Numbers::read(&mut values)?;
        let fits = dtype == self.dtype && shape.get(self.levels.len()..) == Some(self.shape);
        let lines = shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len.max(1)));
        ensure!(
            fits && Dense::bytes_for(dtype, &shape)? == values.len()
                && lines.is_some_and(|lines| lines <= values.len().max(1 << 20)),
            Format,
            "its {} bytes do not fit {dtype} {}",
            values.len(),
            text::shape(&shape)
        );
        for (axis, level) in self.levels.iter_mut().enumerate() {
            (0..shape[..axis].iter().product()).for_each(|_: usize| level.push(shape[axis]));
        }
        if !is_fortran {
            self.data.extend_from_slice(values);
            return Ok(());
        }
        for nth in 0..values.len() / dtype.size() {
            let step = |(rest, place): (usize, usize), &len: &usize| {
                (rest / len, place * len + rest % len)
            };
            let (_, place) = shape.iter().rev().fold((nth, 0), step);
            self.data.extend_from_slice(&values[place * dtype.size()..][..dtype.size()]);
        }
        Ok(())
    }

    fn finish(self, rows: usize) -> Result<Values> {
        let items = self.levels.last().map_or(rows, Offsets::items);
        let numbers =
            Dense::new(self.dtype, items, self.shape, Buffer::copy_of(&self.data))?.into();
        self.levels
            .into_iter()
            .rev()
            .try_fold(numbers, |items, level| Ok(Ragged::new(level, items)?.into()))
    }
}
